//! The formulas that rank documents.

use crate::index::Norms;

const K1: f64 = 1.2;
const B: f64 = 0.75;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scorer {
    #[default]
    Bm25,
    /// BM25 over the highest score among the matches. Whoever collects them divides.
    Bm25Normalized,
    /// The hyperbolic tangent of BM25 over a factor. Whoever collects the matches applies it.
    Bm25Tanh,
    /// RediSearch's first BM25, which goes by the average length of documents alone.
    OldBm25,
    TfIdf,
    TfIdfByLength,
    DisMax,
    DocumentScore,
    /// It compares payloads, which an index of words does not have.
    Hamming,
}

const NAMES: [(&str, Scorer); 9] = [
    ("BM25STD", Scorer::Bm25),
    ("BM25STD.NORM", Scorer::Bm25Normalized),
    ("BM25STD.TANH", Scorer::Bm25Tanh),
    ("BM25", Scorer::OldBm25),
    ("TFIDF", Scorer::TfIdf),
    ("TFIDF.DOCNORM", Scorer::TfIdfByLength),
    ("DISMAX", Scorer::DisMax),
    ("DOCSCORE", Scorer::DocumentScore),
    ("HAMMING", Scorer::Hamming),
];

impl Scorer {
    pub fn named(name: &[u8]) -> Option<Self> {
        NAMES.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes())).map(|it| it.1)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].0
    }

    pub(super) fn is_bm25(self) -> bool {
        matches!(self, Self::Bm25 | Self::Bm25Normalized | Self::Bm25Tanh)
    }

    /// Whether words that stand far apart lower the score.
    #[inline]
    pub(super) fn minds_distance(self) -> bool {
        matches!(self, Self::OldBm25 | Self::TfIdf | Self::TfIdfByLength)
    }
}

/// A scorer, with the figures of an index.
#[derive(Clone, Copy)]
pub(super) struct Formula {
    pub scorer: Scorer,
    documents: f64,
    average_length: f64,
    /// What each unit of a document's length adds to BM25's divisor.
    per_length: f64,
}

impl Formula {
    pub fn new(scorer: Scorer, documents: usize, average_length: f64) -> Self {
        let per_length = if average_length > 0.0 { K1 * B / average_length } else { 0.0 };
        Self { scorer, documents: documents as f64, average_length, per_length }
    }

    /// The inverse document frequency of a term that so many documents have.
    pub fn rarity(&self, count: usize) -> f64 {
        let count = count as f64;
        match self.scorer {
            Scorer::Bm25 | Scorer::Bm25Normalized | Scorer::Bm25Tanh => {
                ((self.documents - count + 0.5) / (count + 0.5)).ln_1p()
            }
            Scorer::DisMax => 1.0,
            _ => (1.0 + (self.documents + 1.0) / count).log2().floor(),
        }
    }

    #[inline(always)]
    pub fn bm25(&self, frequency: f64, length: f32) -> f64 {
        frequency * (K1 + 1.0) / (frequency + K1 * (1.0 - B) + self.per_length * f64::from(length))
    }

    /// What a term's weighted frequency in a document is worth.
    #[inline(always)]
    pub fn worth(&self, frequency: f64, norms: &Norms) -> f64 {
        let share = |whole: f32| if whole > 0.0 { frequency / f64::from(whole) } else { 0.0 };
        match self.scorer {
            Scorer::Bm25 | Scorer::Bm25Normalized | Scorer::Bm25Tanh => self.bm25(frequency, norms.length),
            // Its constant has always been one of single precision, and users compare scores exactly.
            Scorer::OldBm25 => frequency / (frequency + f64::from(K1 as f32) * (0.5 + 0.5 * self.average_length)),
            Scorer::TfIdf => share(norms.highest_frequency),
            Scorer::TfIdfByLength => share(norms.length),
            Scorer::DisMax | Scorer::DocumentScore | Scorer::Hamming => frequency,
        }
    }
}
