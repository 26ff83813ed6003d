//! The one barrier that everything passes on its way out of the process.
//!
//! Whatever may show a log entry, be it a reply, a message or bytes for a replica, carries that entry's number. It
//! leaves only when the entry is released, so nobody sees a write that a crash could still take back.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Poll, Waker};

use ruddle_keyspace::{EntryNumber, Keyspace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Released,
    Pending,
    /// The entry cannot be made to last for now. It may yet be released, if the disk is mended.
    Lost,
}

/// Makes the log's entries last, and then [releases](ruddle_keyspace::Log::release) them.
pub trait Barrier: Send + Sync {
    /// Whether the entries that are still held are lost.
    fn has_failed(&self) -> bool;

    /// Works towards releasing an entry. If that stays pending, `waker` is woken when it may have changed.
    fn poll(&self, entry: EntryNumber, waker: &Waker) -> Release;
}

/// The engine's side of the barrier. For an entry that is released, and so without a barrier, it costs one comparison.
pub struct Gate {
    keyspace: Arc<Keyspace>,
    barrier: OnceLock<Weak<dyn Barrier>>,
}

impl Gate {
    pub(crate) fn new(keyspace: Arc<Keyspace>) -> Self {
        Self { keyspace, barrier: OnceLock::new() }
    }

    pub(crate) fn set_barrier(&self, barrier: Weak<dyn Barrier>) {
        self.barrier.get_or_init(|| barrier);
    }

    fn barrier(&self) -> Option<Arc<dyn Barrier>> {
        self.barrier.get()?.upgrade()
    }

    #[inline]
    pub fn is_released(&self, entry: EntryNumber) -> bool {
        entry <= self.keyspace.log().released()
    }

    pub fn has_failed(&self) -> bool {
        self.barrier().is_some_and(|barrier| barrier.has_failed())
    }

    /// It neither waits nor writes, so it may be asked under any lock.
    pub fn status(&self, entry: EntryNumber) -> Release {
        if self.is_released(entry) {
            Release::Released
        } else if self.has_failed() {
            Release::Lost
        } else {
            Release::Pending
        }
    }

    /// As [`Barrier::poll`], which may write to a file.
    #[inline]
    pub fn poll(&self, entry: EntryNumber, waker: &Waker) -> Release {
        if self.is_released(entry) {
            return Release::Released;
        }
        self.barrier().map_or(Release::Lost, |barrier| barrier.poll(entry, waker))
    }

    /// Waits until an entry is released or lost.
    pub async fn settled(&self, entry: EntryNumber) -> Release {
        poll_fn(|context| match self.poll(entry, context.waker()) {
            Release::Pending => Poll::Pending,
            settled => Poll::Ready(settled),
        })
        .await
    }

    /// As [`Self::settled`], blocking the thread. A caller that holds a shard must hold the global lock, since a
    /// rewrite of the AOF stops the barrier until it has locked every shard.
    pub fn wait(&self, entry: EntryNumber) -> Release {
        self.keyspace.block_on(self.settled(entry))
    }
}
