//! The words that are neither indexed nor searched for.

use super::lowercase;

const USUAL: &str = "a an and are as at be but by for if in into is it no not of on or such that the their then there \
                     these they this to was will with";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StopWords {
    /// In order, and in lower case.
    words: Vec<Vec<u8>>,
    longest: usize,
}

impl Default for StopWords {
    fn default() -> Self {
        Self::new(USUAL.split(' ').map(str::as_bytes))
    }
}

impl StopWords {
    pub fn new<'a>(words: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut words: Vec<_> = words.into_iter().map(lowercase).collect();
        words.sort();
        words.dedup();
        Self { longest: words.iter().map(Vec::len).max().unwrap_or(0), words }
    }

    pub fn contains(&self, word: &[u8]) -> bool {
        word.len() <= self.longest && self.words.binary_search_by(|known| known[..].cmp(word)).is_ok()
    }

    pub fn words(&self) -> &[Vec<u8>] {
        &self.words
    }
}
