//! Which log entry last changed a key, so that a reply waits only for the writes that it may show.
//!
//! Each shard has a small table of entry numbers, indexed by the key's hash. Keys that share a slot share a number,
//! which at worst makes a reply wait for a write that it has not seen.

use ruddle_types::table::KeyHash;

use crate::lock::SHARDS;
use crate::log::EntryNumber;

const SLOTS: usize = 128;

#[derive(Default)]
pub(crate) struct LastWrites {
    /// The highest number in the table. Mostly it is long released, and then the table is not looked at.
    highest: EntryNumber,
    /// One bit for each slot in which the running transaction may have changed a key.
    touched: [u64; SLOTS / 64],
    /// It takes memory once the log has a barrier.
    table: Option<Box<[EntryNumber; SLOTS]>>,
}

/// The lowest bits of a hash choose the shard, so the next ones choose the slot.
#[inline(always)]
fn slot(hash: KeyHash) -> usize {
    hash.0 as usize / SHARDS % SLOTS
}

impl LastWrites {
    /// Raises `seen` to the last entry that may have changed the key.
    #[inline(always)]
    pub fn see(&self, hash: KeyHash, seen: &mut EntryNumber) {
        if self.highest > *seen
            && let Some(table) = &self.table
        {
            *seen = table[slot(hash)].max(*seen);
        }
    }

    #[inline(always)]
    pub fn begin_transaction(&mut self) {
        self.touched = [0; _];
    }

    #[inline(always)]
    pub fn touch(&mut self, hash: KeyHash) {
        self.touched[slot(hash) / 64] |= 1 << (slot(hash) % 64);
    }

    pub fn touch_all(&mut self) {
        self.touched = [u64::MAX; _];
    }

    /// Notes that the changes so far are in the entry with this number.
    #[inline]
    pub fn stamp(&mut self, number: EntryNumber) {
        for (index, word) in self.touched.iter_mut().enumerate() {
            while *word != 0 {
                let table = self.table.get_or_insert_with(|| Box::new([EntryNumber::NONE; SLOTS]));
                table[index * 64 + word.trailing_zeros() as usize] = number;
                *word &= *word - 1;
                self.highest = number;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The hash of a key in shard 0. Those whose numbers differ by `SLOTS` share a slot.
    fn key(number: usize) -> KeyHash {
        KeyHash((number * SHARDS) as u64)
    }

    fn seen(writes: &LastWrites, number: usize, before: u64) -> u64 {
        let mut seen = EntryNumber(before);
        writes.see(key(number), &mut seen);
        seen.0
    }

    #[test]
    fn the_table_takes_no_memory_until_a_key_is_stamped() {
        let mut writes = LastWrites::default();
        writes.touch(key(1));
        writes.begin_transaction();
        writes.stamp(EntryNumber(1));
        assert!(writes.table.is_none());
        assert_eq!(seen(&writes, 1, 0), 0);
    }

    #[test]
    fn a_change_to_the_whole_shard_concerns_every_key() {
        let mut writes = LastWrites::default();
        writes.touch_all();
        writes.stamp(EntryNumber(7));
        assert!((0..SLOTS).all(|number| seen(&writes, number, 0) == 7));
    }

    proptest! {
        /// Each transaction touches some keys, and is logged or not.
        #[test]
        fn a_key_shows_the_last_entry_that_touched_its_slot(
            transactions in prop::collection::vec((prop::collection::vec(0..2 * SLOTS, 0..5), any::<bool>()), 0..50),
            before in 0..50u64,
        ) {
            let (mut writes, mut model) = (LastWrites::default(), [0; SLOTS]);
            for (entry, (keys, is_logged)) in (1..).zip(transactions) {
                writes.begin_transaction();
                for &number in &keys {
                    writes.touch(key(number));
                }
                if is_logged {
                    writes.stamp(EntryNumber(entry));
                    for number in keys {
                        model[number % SLOTS] = entry;
                    }
                }
            }
            for number in 0..2 * SLOTS {
                prop_assert_eq!(seen(&writes, number, before), model[number % SLOTS].max(before));
            }
        }
    }
}
