//! Cuckoo filters, which can also delete.
//!
//! An item is kept as a fingerprint of one byte, in one of two buckets. Either bucket and the fingerprint give the other,
//! so a fingerprint can be moved to make room. When moving does not help, the filter gets another table.
//!
//! Nothing is left to chance: the fingerprints that are moved are those that Redis moves.

mod extension;
mod header;
#[cfg(test)]
mod tests;

use ruddle_heap::{Heap, HeapVec};
use ruddle_types::Extended;
use ruddle_types::murmur::murmur_64a;
use smallvec::SmallVec;

use crate::blocks::{self, Blocks, MOST_ARRAYS};
use crate::{NoRoom, Room};
pub use header::Header;

pub const MOST_TABLES: usize = MOST_ARRAYS - 1;

const EMPTY: u8 = 0;

/// A key that holds a filter.
pub type Cuckoo = Extended<Filter>;

/// The properties that a filter is created with, besides its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub bucket_size: u16,
    /// The most fingerprints that one insert moves.
    pub most_moves: u16,
    /// How many times larger each table is than the one before: a power of two, or 0 to keep to one table.
    pub expansion: u16,
}

/// Why a filter did not take an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    NoPlace,
    NoRoom(NoRoom),
}

/// A fingerprint, and a hash whose low bits are one of its buckets in any table.
#[derive(Clone, Copy)]
pub struct Tag {
    fingerprint: u8,
    hash: u64,
}

impl Tag {
    #[inline]
    pub fn of(item: &[u8]) -> Self {
        let hash = murmur_64a(item, 0);
        Self { fingerprint: (hash % 255 + 1) as u8, hash }
    }

    /// The same fingerprint in its other bucket.
    #[inline]
    fn other(self) -> Self {
        Self { hash: self.hash ^ (u64::from(self.fingerprint) * 0x5bd1_e995), ..self }
    }
}

#[derive(Clone)]
struct Table {
    /// A power of two, and no less than in the tables before.
    buckets: u64,
    bucket_size: usize,
    slots: Blocks<u8>,
}

impl Table {
    fn empty(buckets: u64, bucket_size: u16) -> Self {
        let bucket_size = bucket_size.into();
        Self { buckets, bucket_size, slots: Blocks::blank(buckets as usize * bucket_size) }
    }

    #[inline]
    fn bucket(&self, tag: Tag) -> std::ops::Range<usize> {
        let start = (tag.hash & (self.buckets - 1)) as usize * self.bucket_size;
        start..start + self.bucket_size
    }

    /// The first slot of the tag's two buckets that holds `wanted`.
    #[inline]
    fn find(&self, tag: Tag, wanted: u8) -> Option<usize> {
        let find_in = |tag| self.bucket(tag).find(|&slot| self.slots[slot] == wanted);
        find_in(tag).or_else(|| find_in(tag.other()))
    }

    /// Puts a fingerprint in a free slot of its buckets, if there is one.
    #[inline]
    fn place(&mut self, tag: Tag) -> bool {
        let Some(slot) = self.find(tag, EMPTY) else { return false };
        self.slots[slot] = tag.fingerprint;
        true
    }

    /// Puts a fingerprint in the slot of another, which goes on to its other bucket, and so on until one finds a free
    /// slot. If none does, all are put back, since the last one would otherwise be lost.
    fn displace(&mut self, mut tag: Tag, most_moves: u16) -> bool {
        let mut taken: SmallVec<[usize; 32]> = SmallVec::new();
        for turn in 0..usize::from(most_moves) {
            let slot = self.bucket(tag).start + turn % self.bucket_size;
            std::mem::swap(&mut self.slots[slot], &mut tag.fingerprint);
            taken.push(slot);
            tag = tag.other();
            if let Some(free) = self.bucket(tag).find(|&slot| self.slots[slot] == EMPTY) {
                self.slots[free] = tag.fingerprint;
                return true;
            }
        }
        for &slot in taken.iter().rev() {
            std::mem::swap(&mut self.slots[slot], &mut tag.fingerprint);
        }
        false
    }

    /// Moves as many fingerprints as fit into the `older` tables, and returns whether that was all of them.
    fn drain_into(&mut self, older: &mut [Self]) -> bool {
        let mut is_empty = true;
        for slot in 0..self.slots.len() {
            let fingerprint = self.slots[slot];
            if fingerprint == EMPTY {
                continue;
            }
            let tag = Tag { fingerprint, hash: (slot / self.bucket_size) as u64 };
            if older.iter_mut().any(|table| table.place(tag)) {
                self.slots[slot] = EMPTY;
            } else {
                is_empty = false;
            }
        }
        is_empty
    }
}

/// A multiset that may hold items which were never added.
#[derive(Clone)]
pub struct Filter {
    plan: Plan,
    items: u64,
    /// Since the last compaction.
    deletes: u64,
    /// Never empty.
    tables: HeapVec<Table>,
}

impl Filter {
    /// The filter that a header describes, with no fingerprint in it.
    pub fn blank(header: &Header, room: impl Room) -> Result<Self, NoRoom> {
        room.admits(0, header.bytes().ok_or(NoRoom::TooLarge)?)?;
        let Header { plan, items, deletes, .. } = *header;
        let mut tables = HeapVec::with_capacity_in(header.tables, Heap);
        tables.extend(header.table_sizes().map(|buckets| Table::empty(buckets, plan.bucket_size)));
        Ok(Self { plan, items, deletes, tables })
    }

    /// All of the filter but its fingerprints.
    pub fn header(&self) -> Header {
        let Self { plan, items, deletes, .. } = *self;
        Header { plan, items, deletes, buckets: self.tables[0].buckets, tables: self.tables.len() }
    }

    #[inline]
    pub fn table_count(&self) -> usize {
        self.tables.len()
    }

    pub fn bytes(&self) -> usize {
        self.tables.iter().map(|table| table.slots.len()).sum()
    }

    #[inline]
    pub fn contains(&self, tag: Tag) -> bool {
        self.tables.iter().any(|table| table.find(tag, tag.fingerprint).is_some())
    }

    /// No less than the copies of the item. As in Redis, they count twice where its two buckets are the same.
    pub fn count(&self, tag: Tag) -> usize {
        let in_table = |table: &Table| {
            table
                .bucket(tag)
                .chain(table.bucket(tag.other()))
                .filter(|&slot| table.slots[slot] == tag.fingerprint)
                .count()
        };
        self.tables.iter().map(in_table).sum()
    }

    /// Adds a copy of an item. A failure leaves the filter as it was.
    pub fn insert(&mut self, tag: Tag, most_tables: usize, room: impl Room) -> Result<(), Full> {
        let is_placed = self.tables.iter_mut().rev().any(|table| table.place(tag))
            || self.tables.last_mut().expect("a filter has a table").displace(tag, self.plan.most_moves);
        if !is_placed {
            self.grow(most_tables, room)?.place(tag);
        }
        self.items = self.items.saturating_add(1);
        Ok(())
    }

    #[cold]
    fn grow(&mut self, most_tables: usize, room: impl Room) -> Result<&mut Table, Full> {
        let (Plan { bucket_size, expansion, .. }, count) = (self.plan, self.tables.len());
        if expansion == 0 || count >= most_tables.min(MOST_TABLES) {
            return Err(Full::NoPlace);
        }
        let last = &self.tables[count - 1];
        room.admits(self.bytes(), last.slots.len().saturating_mul(expansion.into())).map_err(Full::NoRoom)?;
        self.tables.push(Table::empty(last.buckets * u64::from(expansion), bucket_size));
        Ok(&mut self.tables[count])
    }

    /// Removes one copy of an item, and returns whether there was one.
    pub fn remove(&mut self, tag: Tag) -> bool {
        let found = self.tables.iter_mut().rev().find_map(|table| Some((table.find(tag, tag.fingerprint)?, table)));
        let Some((slot, table)) = found else { return false };
        table.slots[slot] = EMPTY;
        (self.items, self.deletes) = (self.items.saturating_sub(1), self.deletes.saturating_add(1));
        if self.tables.len() > 1 && self.deletes as f64 > self.items as f64 * 0.1 {
            self.drain_tables(false);
        }
        true
    }

    /// Moves fingerprints to the older tables, and frees the newest ones if that empties them.
    pub fn compact(&mut self) {
        self.drain_tables(true);
    }

    /// Goes from the newest table back. Unless it `is_thorough`, it stops at the first that does not become empty.
    fn drain_tables(&mut self, is_thorough: bool) {
        for index in (1..self.tables.len()).rev() {
            let (older, newer) = self.tables.split_at_mut(index);
            let is_empty = newer[0].drain_into(older);
            if is_empty && newer.len() == 1 {
                self.tables.pop();
            } else if !is_thorough {
                break;
            }
        }
        self.deletes = 0;
    }

    /// Up to `most` slots of one table, from `offset` in those of all tables.
    pub fn read(&self, offset: usize, most: usize) -> Vec<u8> {
        blocks::read_chunk(self.tables.iter().map(|table| &table.slots), offset, most)
    }

    pub fn write(&mut self, offset: usize, chunk: &[u8]) {
        blocks::write_chunk(self.tables.iter_mut().map(|table| &mut table.slots), offset, chunk, |_, new| new);
    }
}
