//! The one barrier that everything passes on its way out of the process.
//!
//! Whatever may show a log entry, be it a reply, a message or bytes for a replica, carries that entry's number. It
//! leaves only when the entry is released, so nobody sees a write that a crash could still take back.
//!
//! On the leader of a group, output may also wait for a [`Round`], so that nobody reads from a leader that has been
//! replaced without knowing it.

use std::future::poll_fn;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release as Publish, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use arc_swap::ArcSwapOption;
use ruddle_keyspace::{EntryNumber, Keyspace, boot_ns};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Released,
    Pending,
    /// The entry cannot be made to last for now. It may yet be released, if the disk is mended.
    Lost,
}

/// One asking of a majority whether this server still leads. It proves that for all requests that came before it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Round(u64);

/// What some output waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clearance {
    pub entry: EntryNumber,
    pub round: Round,
}

impl Clearance {
    #[inline]
    pub fn covers(self, wanted: Self) -> bool {
        wanted.entry <= self.entry && wanted.round <= self.round
    }
}

/// Makes the log's entries last, and then [releases](ruddle_keyspace::Log::release) them.
pub trait Barrier: Send + Sync {
    /// Whether the entries that are still held are lost.
    fn has_failed(&self) -> bool;

    /// Works towards releasing an entry. If that stays pending, `waker` is woken when it may have changed.
    fn poll(&self, entry: EntryNumber, waker: &Waker) -> Release;

    /// The same for [confirming](Gate::confirm) a round. Only a group has any.
    fn poll_round(&self, _round: Round, _waker: &Waker) -> Release {
        Release::Released
    }
}

/// The engine's side of the barrier. For an entry that is released, and so without a barrier, it costs one comparison.
pub struct Gate {
    keyspace: Arc<Keyspace>,
    barrier: ArcSwapOption<Weak<dyn Barrier>>,
    begun_round: AtomicU64,
    confirmed_round: AtomicU64,
    /// Until this time since boot, reads need no round.
    lease_end_ns: AtomicI64,
}

impl Gate {
    pub(crate) fn new(keyspace: Arc<Keyspace>) -> Self {
        let (begun_round, confirmed_round, lease_end_ns) = Default::default();
        Self { keyspace, barrier: ArcSwapOption::empty(), begun_round, confirmed_round, lease_end_ns }
    }

    /// The one before it must hold no entry.
    pub fn set_barrier(&self, barrier: Weak<dyn Barrier>) {
        self.barrier.store(Some(Arc::new(barrier)));
    }

    fn barrier(&self) -> Option<Arc<dyn Barrier>> {
        self.barrier.load().as_ref()?.upgrade()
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

    /// What may leave now.
    #[inline]
    pub fn clearance(&self) -> Clearance {
        Clearance { entry: self.keyspace.log().released(), round: Round(self.confirmed_round.load(Acquire)) }
    }

    /// The round that the requests which have run by now must wait for.
    pub(crate) fn next_round(&self) -> Round {
        match self.lease_end_ns.load(Relaxed) {
            end_ns @ 1.. if boot_ns() < end_ns => Round::default(),
            _ => Round(self.begun_round.load(SeqCst) + 1),
        }
    }

    /// Comes before the majority is asked.
    pub fn begin_round(&self) -> Round {
        Round(self.begun_round.fetch_add(1, SeqCst) + 1)
    }

    pub fn confirm(&self, round: Round) {
        self.confirmed_round.fetch_max(round.0, Publish);
    }

    /// Spares reads their round until this [time since boot](boot_ns).
    pub fn set_lease_end(&self, end_ns: i64) {
        self.lease_end_ns.store(end_ns, Relaxed);
    }

    #[inline]
    pub(crate) fn poll_round(&self, round: Round, waker: &Waker) -> Release {
        if round <= self.clearance().round {
            return Release::Released;
        }
        self.barrier().map_or(Release::Lost, |barrier| barrier.poll_round(round, waker))
    }

    /// On the leader of a group, blocks until what has been read so far is known not to be stale, or may be.
    pub fn wait_for_round(&self) -> Release {
        let round = self.next_round();
        self.keyspace.block_on(poll_fn(|context| match self.poll_round(round, context.waker()) {
            Release::Pending => Poll::Pending,
            settled => Poll::Ready(settled),
        }))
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
