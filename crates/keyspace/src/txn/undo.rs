//! Taking back a transaction that cannot be finished, as a replica must when one of its primary's commands fails.
//!
//! The first change to a key keeps a clone of its entry. A large value shares its blocks with that clone, so changing
//! it in place then copies some of them. That must not slow a replica down, and is done only within an allowance.

use foldhash::HashMap;
use ruddle_config::EventClasses;
use ruddle_types::Entry;

use super::Txn;
use crate::reclaim::SIZE_SAMPLES;
use crate::{DbIndex, Event};

/// The least that a large value counts for, since changing even the smallest copies a block.
const LEAST_CHARGE: usize = 256 << 10;

/// Each key that the transaction has changed, with the entry that it had before.
pub(super) struct Undo {
    originals: HashMap<(DbIndex, Box<[u8]>), Option<Entry>>,
    /// How many more bytes of large values may be kept.
    allowance: usize,
    is_complete: bool,
}

impl Undo {
    /// Comes before a key is added.
    #[cold]
    pub fn keep_absence(&mut self, db: DbIndex, key: &[u8]) {
        self.originals.entry((db, key.into())).or_insert(None);
    }

    /// Comes before an entry is replaced or removed.
    #[cold]
    pub fn keep(&mut self, db: DbIndex, entry: &Entry) {
        self.originals.entry((db, entry.key().into())).or_insert_with(|| Some(entry.clone()));
    }

    /// Comes before an entry is changed in place.
    #[cold]
    pub fn keep_within_allowance(&mut self, db: DbIndex, entry: &Entry) {
        let size = entry.heap_size(SIZE_SAMPLES);
        if size > entry.own_size() && !self.originals.contains_key(&(db, entry.key().into())) {
            match self.allowance.checked_sub(size.max(LEAST_CHARGE)) {
                Some(rest) => self.allowance = rest,
                None => self.is_complete = false,
            }
        }
        if self.is_complete {
            self.keep(db, entry);
        }
    }

    /// Comes with a change that cannot be taken back, such as a flush.
    pub fn give_up(&mut self) {
        self.is_complete = false;
    }
}

impl Txn<'_> {
    /// Keeps what it takes to [roll back](Self::roll_back) the changes from here on.
    pub fn begin_undo(&mut self, allowance: usize) {
        self.record.undo = Some(Box::new(Undo { originals: HashMap::default(), allowance, is_complete: true }));
    }

    /// Lets the changes stand, and returns what is left of the allowance.
    pub fn end_undo(&mut self) -> usize {
        let Some(undo) = self.record.undo.take() else { return 0 };
        for original in undo.originals.into_values().flatten() {
            self.record.discard(original);
        }
        undo.allowance
    }

    /// Drops the log entry, and puts back what has changed since [`Self::begin_undo`].
    ///
    /// Returns false if that could not be done, so that the keys still show a part of the transaction.
    pub fn roll_back(&mut self) -> bool {
        self.record.log_entry.clear();
        let Some(undo) = self.record.undo.take().filter(|undo| undo.is_complete) else { return false };
        let (selected, published) = (self.db(), self.record.published);
        self.record.published = EventClasses::empty();
        for ((db, key), original) in undo.originals {
            self.select(db);
            if let Some(changed) = self.take(&key, Event::UNNAMED) {
                self.record.discard(changed);
            }
            if let Some(original) = original {
                self.put(original, Event::UNNAMED);
            }
        }
        self.select(selected);
        self.record.published = published;
        self.record.logged_writes = self.record.writes;
        true
    }
}
