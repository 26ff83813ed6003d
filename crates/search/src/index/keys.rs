//! Keys under small ids, found by name and by deadline.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use ruddle_fulltext::{DocId, Paged, Sorted};
use ruddle_types::UnixMs;

use super::stored::{NEVER, Stored};

#[derive(Default)]
pub struct Keys {
    by_id: Paged<Option<Stored>>,
    by_hash: Sorted<(u32, DocId)>,
    hasher: RandomState,
    /// Only those that have a deadline.
    by_due: Sorted<(UnixMs, DocId)>,
    pub key_bytes: usize,
    pub column_bytes: usize,
}

impl Keys {
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    pub fn len(&self) -> usize {
        self.by_hash.len()
    }

    pub fn find(&self, key: &[u8]) -> Option<DocId> {
        let hash = self.hash(key);
        let candidates = self.by_hash.iter_from(|it| it.0 < hash).take_while(|it| it.0 == hash);
        candidates.map(|it| it.1).find(|&id| self.get(id).key() == key)
    }

    #[inline]
    pub fn get(&self, id: DocId) -> &Stored {
        self.by_id[id as usize].as_ref().expect("the id is in use")
    }

    pub fn iter(&self) -> impl Iterator<Item = &Stored> {
        self.by_id.iter().flatten()
    }

    pub fn next_due(&self) -> UnixMs {
        self.by_due.iter().next().map_or(NEVER, |it| it.0)
    }

    /// The keys whose deadlines have passed.
    pub fn due(&self, now: UnixMs) -> impl Iterator<Item = &[u8]> {
        self.by_due.iter().take_while(move |it| it.0.is_past(now)).map(|it| self.get(it.1).key())
    }

    /// The id is not in use.
    pub fn insert(&mut self, id: DocId, stored: Stored) {
        let entry = (self.hash(stored.key()), id);
        self.by_hash.insert(entry, |other| *other < entry);
        if stored.due != NEVER {
            self.by_due.insert((stored.due, id), |other| *other < (stored.due, id));
        }
        self.key_bytes += stored.key().len();
        self.column_bytes += stored.columns_len();
        *self.by_id.reach(id as usize, || None) = Some(stored);
    }

    pub fn remove(&mut self, id: DocId) -> Stored {
        let stored = self.by_id[id as usize].take().expect("the id is in use");
        let entry = (self.hash(stored.key()), id);
        self.by_hash.remove(|other| *other < entry);
        if stored.due != NEVER {
            self.by_due.remove(|other| *other < (stored.due, id));
        }
        self.key_bytes -= stored.key().len();
        self.column_bytes -= stored.columns_len();
        stored
    }

    /// Without the keys and their columns.
    pub fn table_bytes(&self) -> usize {
        let lists = self.len() * size_of::<(u32, DocId)>() + self.by_due.len() * size_of::<(UnixMs, DocId)>();
        self.by_id.capacity() * size_of::<Option<Stored>>() + lists
    }
}
