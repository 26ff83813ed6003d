//! All that lies under an index's lock.

use ruddle_fulltext::{Analysis, DocId, InvertedIndex};
use ruddle_types::UnixMs;

use super::extract::Extract;
use super::keys::Keys;
use super::stored::Stored;
use super::vectors::Vectors;
use crate::Definition;

#[derive(Default)]
pub struct Contents {
    pub words: InvertedIndex,
    pub keys: Keys,
    /// By field, as far as documents have needed them.
    vectors: Vec<Option<Vectors>>,
    /// The hashes that were left out, and may belong in the index once a field has expired. Their ids have no gaps.
    left_out: Keys,
}

impl Contents {
    pub fn vectors(&self, field: usize) -> Option<&Vectors> {
        self.vectors.get(field)?.as_ref()
    }

    pub fn vector_bytes(&self) -> usize {
        self.vectors.iter().flatten().map(Vectors::size).sum()
    }

    pub fn next_due(&self) -> UnixMs {
        self.keys.next_due().min(self.left_out.next_due())
    }

    /// The keys that must be read again.
    pub fn due(&self, now: UnixMs) -> impl Iterator<Item = &[u8]> {
        self.keys.due(now).chain(self.left_out.due(now))
    }

    /// Adds a document, or replaces `old`, which has the same key.
    pub fn put(
        &mut self,
        old: Option<DocId>,
        stored: Stored,
        definition: &Definition,
        extract: &Extract,
        analysis: &Analysis,
    ) {
        let doc = match old {
            Some(doc) => {
                self.words.replace(doc, analysis);
                self.keys.remove(doc);
                doc
            }
            None => self.words.add(analysis),
        };
        self.keys.insert(doc, stored);
        for attribute in definition.attributes.iter().skip(self.vectors.len()) {
            self.vectors.push(attribute.vector.map(|spec| Vectors::new(spec, attribute.accessor.is_definite())));
        }
        for (field, vectors) in self.vectors.iter_mut().enumerate() {
            if let Some(vectors) = vectors {
                vectors.set(doc, extract.vectors(field));
            }
        }
    }

    pub fn set_due(&mut self, doc: DocId, due: UnixMs) {
        let mut stored = self.keys.remove(doc);
        stored.due = due;
        self.keys.insert(doc, stored);
    }

    pub fn remove(&mut self, doc: DocId) {
        if self.words.len() == 1 {
            (self.words, self.keys, self.vectors) = Default::default();
            return;
        }
        self.words.remove(doc);
        self.keys.remove(doc);
        for vectors in self.vectors.iter_mut().flatten() {
            vectors.set(doc, std::iter::empty());
        }
    }

    /// When a key that was left out is to be read again.
    pub fn second_look(&self, key: &[u8]) -> Option<UnixMs> {
        self.left_out.find(key).map(|id| self.left_out.get(id).due)
    }

    pub fn set_second_look(&mut self, key: &[u8], due: Option<UnixMs>) {
        if let Some(id) = self.left_out.find(key) {
            let last = self.left_out.remove(self.left_out.len() as DocId - 1);
            if last.key() != key {
                self.left_out.remove(id);
                self.left_out.insert(id, last);
            }
        }
        if let Some(due) = due {
            self.left_out.insert(self.left_out.len() as DocId, Stored::new(key, &[], 0, due));
        }
    }
}
