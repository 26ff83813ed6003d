//! Dictionaries for completing what a user types.
//!
//! Suggestions lie in the order of their lower-case text, in shared blocks. So those with one prefix lie together, and a
//! write during a snapshot copies one block. Each block knows its highest score and its shortest text, which lets a
//! search pass over the blocks that cannot beat what it has.

pub(crate) mod commands;
mod complete;
mod extension;
#[cfg(test)]
mod tests;

use ruddle_heap::{Heap, HeapVec, Shared, SharedSlice};

/// In bytes.
pub const LONGEST_TEXT: usize = 1024;
const MOST_IN_BLOCK: usize = 128;

#[derive(Clone)]
pub struct Suggestion {
    /// The text in lower case, the text as given if that differs, and the payload.
    bytes: SharedSlice<u8>,
    score: f32,
    folded_len: u16,
    text_start: u16,
    text_end: u16,
    characters: u16,
}

impl Suggestion {
    fn new(text: &[u8], score: f32, payload: &[u8]) -> Self {
        let mut bytes = fold(text);
        let (folded_len, characters) = (bytes.len() as u16, characters(&bytes).count() as u16);
        let text_start = if bytes == text { 0 } else { folded_len };
        if text_start > 0 {
            bytes.extend_from_slice(text);
        }
        let text_end = bytes.len() as u16;
        bytes.extend_from_slice(payload);
        let bytes = SharedSlice::from_fn(bytes.len(), |index| bytes[index]);
        Self { bytes, score, folded_len, text_start, text_end, characters }
    }

    pub fn text(&self) -> &[u8] {
        &self.bytes[self.text_start.into()..self.text_end.into()]
    }

    /// Empty if there is none.
    pub fn payload(&self) -> &[u8] {
        &self.bytes[self.text_end.into()..]
    }

    /// In lower case.
    pub fn folded(&self) -> &[u8] {
        &self.bytes[..self.folded_len.into()]
    }

    fn key(&self) -> (&[u8], &[u8]) {
        (self.folded(), self.text())
    }
}

/// Letter by letter, so that a prefix of a text folds to a prefix.
fn fold(text: &[u8]) -> Vec<u8> {
    let mut folded = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        for letter in chunk.valid().chars().flat_map(char::to_lowercase) {
            folded.extend(letter.encode_utf8(&mut [0; 4]).bytes());
        }
        folded.extend(chunk.invalid());
    }
    folded
}

/// Each is a byte with the continuation bytes after it, so any text has some.
fn characters(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.chunk_by(|_, next| next & 0xc0 == 0x80)
}

/// Never empty.
#[derive(Clone)]
struct Block {
    suggestions: Shared<HeapVec<Suggestion>>,
    best_score: f32,
    fewest_characters: u16,
}

impl Block {
    fn new(suggestions: HeapVec<Suggestion>) -> Self {
        let mut block = Self { suggestions: Shared::new(suggestions), best_score: 0.0, fewest_characters: 0 };
        block.summarize();
        block
    }

    fn summarize(&mut self) {
        self.best_score = self.suggestions.iter().map(|it| it.score).fold(0.0, f32::max);
        self.fewest_characters = self.suggestions.iter().map(|it| it.characters).min().unwrap_or(0);
    }
}

#[derive(Clone)]
pub struct Suggestions {
    blocks: HeapVec<Block>,
    len: usize,
}

impl Default for Suggestions {
    fn default() -> Self {
        Self { blocks: HeapVec::new_in(Heap), len: 0 }
    }
}

/// A block, and a place in it.
type Place = (usize, usize);

impl Suggestions {
    pub fn count(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &Suggestion> {
        self.blocks.iter().flat_map(|block| block.suggestions.iter())
    }

    pub fn get(&self, text: &[u8]) -> Option<&Suggestion> {
        self.at(self.place_of(text)).filter(|found| found.text() == text)
    }

    pub fn has_in_any_case(&self, text: &[u8]) -> bool {
        let folded = fold(text);
        self.at(self.seek(|other| *other.folded() < *folded)).is_some_and(|found| found.folded() == folded)
    }

    /// Adds or replaces. The text has 1 to [`LONGEST_TEXT`] bytes.
    pub fn set(&mut self, text: &[u8], score: f32, payload: &[u8]) {
        let suggestion = Suggestion::new(text, score, payload);
        if self.blocks.is_empty() {
            self.blocks.push(Block::new(HeapVec::new_in(Heap)));
        }
        let (number, place) = match self.seek(|other| other.key() < suggestion.key()) {
            (number, _) if number == self.blocks.len() => (number - 1, self.blocks[number - 1].suggestions.len()),
            found => found,
        };
        let block = &mut self.blocks[number];
        let suggestions = block.suggestions.make_mut();
        if suggestions.get(place).is_some_and(|old| old.text() == text) {
            suggestions[place] = suggestion;
        } else {
            suggestions.insert(place, suggestion);
            self.len += 1;
        }
        let half = (suggestions.len() >= MOST_IN_BLOCK).then(|| suggestions.split_off(MOST_IN_BLOCK / 2));
        if half.is_some() {
            suggestions.shrink_to_fit();
        }
        block.summarize();
        if let Some(half) = half {
            self.blocks.insert(number + 1, Block::new(half));
        }
    }

    pub fn remove(&mut self, text: &[u8]) -> bool {
        let (number, place) = self.place_of(text);
        if self.at((number, place)).is_none_or(|found| found.text() != text) {
            return false;
        }
        let block = &mut self.blocks[number];
        let suggestions = block.suggestions.make_mut();
        suggestions.remove(place);
        self.len -= 1;
        if suggestions.is_empty() {
            self.blocks.remove(number);
            return true;
        }
        if suggestions.len() <= suggestions.capacity() / 4 {
            suggestions.shrink_to_fit();
        }
        block.summarize();
        true
    }

    fn place_of(&self, text: &[u8]) -> Place {
        let folded = fold(text);
        self.seek(|other| other.key() < (&folded, text))
    }

    /// The first place at which `is_before` fails.
    fn seek(&self, is_before: impl Fn(&Suggestion) -> bool) -> Place {
        let number = self.blocks.partition_point(|block| block.suggestions.last().is_some_and(&is_before));
        (number, self.blocks.get(number).map_or(0, |block| block.suggestions.partition_point(&is_before)))
    }

    fn at(&self, (number, place): Place) -> Option<&Suggestion> {
        self.blocks.get(number)?.suggestions.get(place)
    }
}
