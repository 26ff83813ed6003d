//! The time of stored locks, and finding them.

use ruddle_types::table::Among;
use ruddle_types::{Entry, UnixMs, lock};

use super::Txn;
use crate::{DbIndex, ShardId};

impl Txn<'_> {
    /// The time by the [lease clock](crate::LeaseClock). Ask under the lock of a shard.
    pub fn lease_now(&self) -> UnixMs {
        self.record.keyspace.lease_clock.at(self.now())
    }

    /// The time to compare an entry's deadline with. For a lock, that is the lease clock's.
    pub fn now_for(&self, entry: &Entry) -> UnixMs {
        if lock::latest(entry).is_some() { self.lease_now() } else { self.now() }
    }

    /// The keys of the locks in a shard, from a thread that may block. It reads every key that has a deadline.
    pub fn locks_in(&mut self, shard: ShardId) -> Vec<(DbIndex, Box<[u8]>)> {
        self.visit_shard(shard, |shard| {
            let mut locks = Vec::new();
            let mut next = Some(DbIndex(0));
            while let Some(db) = next {
                next = shard.dbs.next_after(db);
                shard.db_mut(db).table.sample(Among::Timed, usize::MAX, |entry| {
                    if lock::latest(entry).is_some() {
                        locks.push((db, entry.key().into()));
                    }
                    true
                });
            }
            locks
        })
    }
}
