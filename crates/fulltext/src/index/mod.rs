//! An inverted index that is changed in place.
//!
//! Each document has a record of its terms and numbers, so removing it takes its postings out at once. There are no
//! tombstones to pass over or to collect, all counts are exact, and updates leave nothing behind. Postings are not
//! compressed: a cursor skips through them by galloping, and a change moves at most one block.

mod analysis;
mod numbers;
mod posting;
mod terms;

use ruddle_heap::{Heap, HeapBox, HeapVec};

use crate::{FieldKind, Paged, Schema};
pub use analysis::Analysis;
pub(crate) use numbers::{Numbers, key_of};
pub use posting::DocId;
pub(crate) use posting::{Occurrences, Place, Posting};
pub(crate) use terms::Terms;
pub use terms::{Space, TermId};

/// What scorers need of a document.
#[derive(Clone, Copy, Default)]
pub(crate) struct Norms {
    pub length: f32,
    pub highest_frequency: f32,
    pub score: f32,
}

/// The count of terms and of places, the terms, a term and a place for each occurrence that its posting lacks, in order,
/// and three words for each number: its field and its key.
struct Record(HeapBox<[u32]>);

impl Record {
    fn new(terms: &[TermId], places: &[[u32; 2]], numbers: &[(usize, u64)]) -> Self {
        let mut words = HeapVec::with_capacity_in(2 + terms.len() + 2 * places.len() + 3 * numbers.len(), Heap);
        words.extend_from_slice(&[terms.len() as u32, places.len() as u32]);
        words.extend_from_slice(terms);
        words.extend_from_slice(places.as_flattened());
        words.extend(numbers.iter().flat_map(|&(field, key)| [field as u32, (key >> 32) as u32, key as u32]));
        Self(words.into_boxed_slice())
    }

    #[inline]
    fn parts(&self) -> (&[TermId], &[[u32; 2]], &[[u32; 3]]) {
        let (terms, rest) = self.0[2..].split_at(self.0[0] as usize);
        let (places, numbers) = rest.split_at(2 * self.0[1] as usize);
        (terms, places.as_chunks().0, numbers.as_chunks().0)
    }
}

/// Counts, and the bytes that the parts of an index hold. Spare room in blocks is not among them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sizes {
    pub terms: usize,
    pub postings: usize,
    pub dictionary_bytes: usize,
    pub posting_bytes: usize,
    pub number_bytes: usize,
    pub record_bytes: usize,
}

pub struct InvertedIndex {
    pub(crate) terms: Terms,
    /// By field.
    numbers: HeapVec<Numbers>,
    /// By slot.
    pub(crate) weights: [f32; crate::MOST_TEXT_FIELDS],
    records: Paged<Option<Record>>,
    pub(crate) norms: Paged<Norms>,
    /// The upper half of the bits of each length. They stay in the processor's cache, where the norms would not.
    rough_lengths: Paged<u16>,
    /// No document has a higher score of its own.
    pub(crate) highest_score: f32,
    /// One bit for each document that exists.
    present: HeapVec<u64>,
    /// No id below this one is free.
    lowest_free: DocId,
    len: usize,
    total_length: f64,
    record_words: usize,
}

impl Default for InvertedIndex {
    fn default() -> Self {
        Self {
            terms: Terms::default(),
            numbers: HeapVec::new_in(Heap),
            weights: [1.0; _],
            records: Paged::default(),
            norms: Paged::default(),
            rough_lengths: Paged::default(),
            highest_score: 0.0,
            present: HeapVec::new_in(Heap),
            lowest_free: 1,
            len: 0,
            total_length: 0.0,
            record_words: 0,
        }
    }
}

impl InvertedIndex {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// All ids are below this.
    pub fn id_limit(&self) -> usize {
        self.records.len()
    }

    /// The first id from `from` on whose bit differs from those of `unwanted`, among the ids that have bits.
    #[inline]
    fn next_id(&self, from: DocId, unwanted: u64) -> Option<DocId> {
        let mut number = from as usize / 64;
        let mut word = (self.present.get(number)? ^ unwanted) & u64::MAX << (from % 64);
        while word == 0 {
            number += 1;
            word = self.present.get(number)? ^ unwanted;
        }
        Some(number as DocId * 64 + word.trailing_zeros())
    }

    #[inline]
    pub(crate) fn next_document(&self, from: DocId) -> Option<DocId> {
        self.next_id(from, 0)
    }

    /// Adds a document under the lowest free id.
    pub fn add(&mut self, analysis: &Analysis) -> DocId {
        let doc = self.next_id(self.lowest_free, u64::MAX).unwrap_or((self.present.len() as DocId * 64).max(1));
        self.lowest_free = doc + 1;
        if self.records.len() <= doc as usize {
            self.records.reach(doc as usize, || None);
            self.norms.reach(doc as usize, Norms::default);
            self.rough_lengths.reach(doc as usize, || 0);
            self.present.resize(doc as usize / 64 + 1, 0);
        }
        self.present[doc as usize / 64] |= 1 << (doc % 64);
        self.len += 1;
        self.link(doc, analysis);
        doc
    }

    pub fn replace(&mut self, doc: DocId, analysis: &Analysis) {
        self.unlink(doc);
        self.link(doc, analysis);
    }

    pub fn remove(&mut self, doc: DocId) {
        self.unlink(doc);
        self.present[doc as usize / 64] &= !(1 << (doc % 64));
        self.lowest_free = self.lowest_free.min(doc);
        self.len -= 1;
        if self.len == 0 {
            *self = Self::default();
        }
    }

    /// Takes up the fields that a schema has gained.
    fn follow(&mut self, schema: &Schema) {
        for field in schema.fields.iter().skip(self.numbers.len()) {
            self.numbers.push(Numbers::default());
            if let FieldKind::Text { slot, weight, .. } = field.kind {
                self.weights[usize::from(slot)] = weight;
            }
        }
    }

    fn link(&mut self, doc: DocId, analysis: &Analysis) {
        self.follow(analysis.schema);
        let (mut terms, mut places, mut highest_frequency) = (Vec::new(), Vec::new(), 0f32);
        for (text, group) in analysis.terms() {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let posting = Posting::new(doc, first.place, last.place, group.len());
            let term = self.terms.add(first.space, text, posting);
            terms.push(term);
            if !matches!(posting.occurrences(), Occurrences::Once(_) | Occurrences::Twice(..)) {
                places.extend(group.iter().map(|it| [term, it.place.0]));
            }
            if first.space.is_text() {
                highest_frequency = highest_frequency.max(group.iter().map(|it| self.weights[it.place.slot()]).sum());
            }
        }
        places.sort_unstable();
        for &(field, key) in &analysis.numbers {
            self.numbers[field].add(doc, key);
        }
        let record = Record::new(&terms, &places, &analysis.numbers);
        self.record_words += record.0.len();
        self.records[doc as usize] = Some(record);
        self.norms[doc as usize] = Norms { length: analysis.length, highest_frequency, score: analysis.score };
        self.rough_lengths[doc as usize] = (analysis.length.to_bits() >> 16) as u16;
        self.highest_score = self.highest_score.max(analysis.score);
        self.total_length += f64::from(analysis.length);
    }

    fn unlink(&mut self, doc: DocId) {
        let record = self.records[doc as usize].take().expect("the document exists");
        let (terms, _, numbers) = record.parts();
        for &term in terms {
            self.terms.remove(term, doc);
        }
        for &[field, high, low] in numbers {
            self.numbers[field as usize].remove(doc, u64::from(high) << 32 | u64::from(low));
        }
        self.record_words -= record.0.len();
        self.total_length -= f64::from(self.norms[doc as usize].length);
    }

    /// The places of a term whose posting does not have them.
    pub(crate) fn repeated_places(&self, doc: DocId, term: TermId) -> impl Iterator<Item = Place> {
        let places = self.records[doc as usize].as_ref().map_or(&[][..], |record| record.parts().1);
        let from_term = &places[places.partition_point(|it| it[0] < term)..];
        from_term.iter().take_while(move |it| it[0] == term).map(|it| Place(it[1]))
    }

    pub(crate) fn numbers(&self, field: usize) -> Option<&Numbers> {
        self.numbers.get(field)
    }

    /// A document's first value in a numeric field.
    #[inline]
    pub fn number(&self, field: usize, doc: DocId) -> Option<f64> {
        self.numbers(field)?.first(doc).map(numbers::number_of)
    }

    /// A document's length, or up to 1 % less.
    #[inline(always)]
    pub(crate) fn least_length(&self, doc: DocId) -> f32 {
        f32::from_bits(u32::from(self.rough_lengths[doc as usize]) << 16)
    }

    pub(crate) fn average_length(&self) -> f64 {
        self.total_length / self.len.max(1) as f64
    }

    /// The terms of a space, in order.
    pub fn terms(&self, space: Space) -> impl Iterator<Item = (TermId, &[u8])> {
        self.terms.walk(space, b"")
    }

    pub fn text_of(&self, term: TermId) -> &[u8] {
        self.terms.text(term)
    }

    pub fn documents_with(&self, term: TermId) -> impl Iterator<Item = DocId> {
        self.terms.postings(term).iter().map(|posting| posting.doc)
    }

    pub fn count_with(&self, term: TermId) -> usize {
        self.terms.postings(term).len()
    }

    pub fn sizes(&self) -> Sizes {
        let per_document = size_of::<Option<Record>>() + size_of::<Norms>() + size_of::<u16>();
        Sizes {
            terms: self.terms.text_terms,
            postings: self.terms.postings,
            dictionary_bytes: self.terms.size(),
            posting_bytes: self.terms.postings * size_of::<Posting>(),
            number_bytes: self.numbers.iter().map(Numbers::size).sum(),
            record_bytes: self.record_words * size_of::<u32>() + self.records.capacity() * per_document,
        }
    }
}
