//! The AOF as the engine's barrier: an entry is released once it is written, or under `appendfsync always`, synced.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use ruddle_engine::Condition;
use ruddle_engine::barrier::{Barrier, Release};
use ruddle_keyspace::{EntryNumber, Keyspace};
use ruddle_persist::aof::{CommitLog, Unwritten};

use crate::Durability;

/// After a write or sync has hung for this long, health checks wait for it too.
pub const STALL_LIMIT: Duration = Duration::from_secs(3);

/// The AOF's lane of the log, as the journal reads it.
pub struct AofLane(pub Arc<Keyspace>);

impl CommitLog for AofLane {
    fn last(&self) -> u64 {
        self.0.log().last_for_aof().0
    }

    fn take(&self, into: &mut Vec<u8>) -> u64 {
        self.0.log().take(into).0
    }

    fn release(&self, entry: u64) {
        self.0.log().release(EntryNumber(entry));
    }
}

impl Barrier for Durability {
    fn has_failed(&self) -> bool {
        self.journal.has_failed()
    }

    fn poll(&self, entry: EntryNumber, waker: &Waker) -> Release {
        // No write would ever release an entry beyond the last that is held.
        let entry = entry.min(self.engine.keyspace.log().last_held());
        match self.journal.poll_released(entry.0, waker) {
            Poll::Ready(Ok(())) => Release::Released,
            Poll::Pending => {
                if self.journal.releases_after_sync() {
                    self.wake_sync_thread();
                }
                Release::Pending
            }
            Poll::Ready(Err(Unwritten)) => {
                if !self.engine.conditions.holds(Condition::DiskFailure) {
                    self.update_policy();
                }
                Release::Lost
            }
        }
    }
}

impl Durability {
    /// A server whose disk hangs must not go on answering `PING`, or no sentinel would replace it.
    pub(crate) fn check_for_stall(&self) {
        self.engine.conditions.set_delaying(Condition::Stalled, self.aof_stalled_for() > STALL_LIMIT);
    }
}
