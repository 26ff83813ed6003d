//! All that lies under an index's lock.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use ruddle_fulltext::{Analysis, DocId, InvertedIndex, Sorted};
use ruddle_heap::{Heap, HeapVec};
use ruddle_types::UnixMs;

use super::extract::Extract;
use super::stored::{NEVER, Stored};
use super::vectors::Vectors;
use crate::Definition;

pub struct Contents {
    pub words: InvertedIndex,
    /// By field, as far as documents have needed them.
    vectors: Vec<Option<Vectors>>,
    documents: HeapVec<Option<Stored>>,
    /// By the hashes of the keys.
    by_key: Sorted<(u32, DocId)>,
    hasher: RandomState,
    /// The documents that have a deadline.
    by_due: Sorted<(UnixMs, DocId)>,
    pub key_bytes: usize,
    pub column_bytes: usize,
}

impl Default for Contents {
    fn default() -> Self {
        let (words, vectors, by_key, hasher, by_due) = Default::default();
        Self { words, vectors, documents: HeapVec::new_in(Heap), by_key, hasher, by_due, key_bytes: 0, column_bytes: 0 }
    }
}

impl Contents {
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    pub fn find(&self, key: &[u8]) -> Option<DocId> {
        let hash = self.hash(key);
        let candidates = self.by_key.iter_from(|it| it.0 < hash).take_while(|it| it.0 == hash);
        candidates.map(|it| it.1).find(|&doc| self.stored(doc).key() == key)
    }

    /// Of a document that exists.
    #[inline]
    pub fn stored(&self, doc: DocId) -> &Stored {
        self.documents[doc as usize].as_ref().expect("the document exists")
    }

    pub fn all_stored(&self) -> impl Iterator<Item = &Stored> {
        self.documents.iter().flatten()
    }

    pub fn vectors(&self, field: usize) -> Option<&Vectors> {
        self.vectors.get(field)?.as_ref()
    }

    pub fn vector_bytes(&self) -> usize {
        self.vectors.iter().flatten().map(Vectors::size).sum()
    }

    pub fn table_bytes(&self) -> usize {
        let lists = self.by_key.len() * size_of::<(u32, DocId)>() + self.by_due.len() * size_of::<(UnixMs, DocId)>();
        self.documents.capacity() * size_of::<Option<Stored>>() + lists
    }

    /// The documents that have a deadline, the earliest first.
    pub fn by_due(&self) -> impl Iterator<Item = (UnixMs, DocId)> {
        self.by_due.iter()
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
                self.take_stored(doc);
                doc
            }
            None => {
                let entry = (self.hash(stored.key()), self.words.add(analysis));
                self.by_key.insert(entry, |other| *other < entry);
                self.documents.resize_with(self.words.id_limit(), || None);
                entry.1
            }
        };
        self.put_stored(doc, stored);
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
        let mut stored = self.take_stored(doc);
        stored.due = due;
        self.put_stored(doc, stored);
    }

    pub fn remove(&mut self, doc: DocId) {
        if self.words.len() == 1 {
            *self = Self::default();
            return;
        }
        self.words.remove(doc);
        let stored = self.take_stored(doc);
        let entry = (self.hash(stored.key()), doc);
        self.by_key.remove(|other| *other < entry);
        for vectors in self.vectors.iter_mut().flatten() {
            vectors.set(doc, std::iter::empty());
        }
    }

    fn put_stored(&mut self, doc: DocId, stored: Stored) {
        if stored.due != NEVER {
            self.by_due.insert((stored.due, doc), |other| *other < (stored.due, doc));
        }
        self.key_bytes += stored.key().len();
        self.column_bytes += stored.columns_len();
        self.documents[doc as usize] = Some(stored);
    }

    fn take_stored(&mut self, doc: DocId) -> Stored {
        let stored = self.documents[doc as usize].take().expect("the document exists");
        if stored.due != NEVER {
            self.by_due.remove(|other| *other < (stored.due, doc));
        }
        self.key_bytes -= stored.key().len();
        self.column_bytes -= stored.columns_len();
        stored
    }
}
