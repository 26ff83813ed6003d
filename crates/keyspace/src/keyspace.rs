//! The shared state behind all transactions.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use ruddle_types::Registry;
use thread_local::ThreadLocal;

use crate::counters::ThreadCounters;
use crate::eviction::Evictor;
use crate::lock::Shards;
use crate::reclaim::Reclaimer;
use crate::shard::Shard;
use crate::snapshot_backlog::SnapshotBacklog;
use crate::{Census, Counter, DataClock, DbIndex, GlobalLock, LeaseClock, Log, Placement, ShardId, Totals, Wait};

/// Runs something that may keep the thread for long, after handing the thread's other work to another.
pub type RunBlocking = fn(&mut dyn FnMut());

const PAUSED: u8 = 1;
const REPLICA: u8 = 2;
const FOLLOWER: u8 = 4;

pub struct Keyspace {
    pub clock: DataClock,
    pub lease_clock: LeaseClock,
    pub(crate) shards: Shards<Shard>,
    pub(crate) snapshot_backlog: SnapshotBacklog,
    pub(crate) reclaimer: Reclaimer,
    pub(crate) evictors: ThreadLocal<RefCell<Evictor>>,
    counters: ThreadLocal<ThreadCounters>,
    databases: usize,
    extensions: Registry,
    placement: Placement,
    run_blocking: RunBlocking,
    log: Log,
    /// Why this server may not remove keys of its own accord.
    restraints: AtomicU8,
    has_links: AtomicBool,
}

impl Keyspace {
    pub fn new(databases: usize, run_blocking: RunBlocking) -> Self {
        Self::with_placement(databases, Placement::ByHash, run_blocking)
    }

    /// The one database of a node in a cluster.
    pub fn by_slot(run_blocking: RunBlocking) -> Self {
        Self::with_placement(1, Placement::BySlot, run_blocking)
    }

    fn with_placement(databases: usize, placement: Placement, run_blocking: RunBlocking) -> Self {
        assert!((1..=1 << 24).contains(&databases));
        Self {
            shards: Shards::new(ShardId::all().map(|_| Shard::new(placement))),
            clock: DataClock::default(),
            lease_clock: LeaseClock::default(),
            snapshot_backlog: SnapshotBacklog::default(),
            reclaimer: Reclaimer::default(),
            evictors: ThreadLocal::new(),
            counters: ThreadLocal::new(),
            databases,
            extensions: Registry::EMPTY,
            placement,
            run_blocking,
            log: Log::default(),
            restraints: AtomicU8::new(0),
            has_links: AtomicBool::new(false),
        }
    }

    pub fn with_extensions(mut self, extensions: Registry) -> Self {
        self.extensions = extensions;
        self
    }

    /// Whether a value has ever named another key. If not, none does among the keys that the caller has locked.
    #[inline]
    pub fn has_links(&self) -> bool {
        self.has_links.load(Relaxed)
    }

    /// The shard of the value that has them is locked.
    pub(crate) fn note_links(&self) {
        if !self.has_links() {
            self.has_links.store(true, Relaxed);
        }
    }

    /// The extension types that files and payloads may hold.
    pub fn extensions(&self) -> Registry {
        self.extensions
    }

    #[inline]
    pub fn placement(&self) -> Placement {
        self.placement
    }

    /// The database with this number, if there is one.
    pub fn db(&self, number: i64) -> Option<DbIndex> {
        u32::try_from(number).ok().map(DbIndex).filter(|db| db.index() < self.databases)
    }

    /// The databases that may have keys, in order. The first is always among them.
    pub fn dbs(&self) -> impl Iterator<Item = DbIndex> + use<> {
        let mut used: Vec<_> = self.counters.iter().flat_map(ThreadCounters::changed_dbs).chain([0]).collect();
        used.sort();
        used.dedup();
        used.into_iter().map(|number| DbIndex(number as u32))
    }

    #[inline]
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Stops or resumes all removal by reads, the sweep and eviction. To stop it, hold all shards.
    pub fn pause_removals(&self, paused: bool) {
        self.restrain(PAUSED, paused);
    }

    /// The answer holds only while a shard is locked.
    pub fn are_removals_paused(&self) -> bool {
        self.restraints.load(Relaxed) & (PAUSED | FOLLOWER) != 0
    }

    /// On a replica, reads and the sweep remove nothing that is due, since the primary says when. Hold all shards.
    pub fn set_replica(&self, is_replica: bool) {
        self.restrain(REPLICA, is_replica);
    }

    /// A member of a group that does not lead is a replica that never evicts. Hold all shards.
    pub fn set_follower(&self, is_follower: bool) {
        self.restrain(FOLLOWER, is_follower);
    }

    #[inline]
    pub fn is_follower(&self) -> bool {
        self.restraints.load(Relaxed) & FOLLOWER != 0
    }

    fn restrain(&self, restraint: u8, holds: bool) {
        match holds {
            true => self.restraints.fetch_or(restraint, Relaxed),
            false => self.restraints.fetch_and(!restraint, Relaxed),
        };
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.restraints.load(Relaxed) & (REPLICA | FOLLOWER) != 0
    }

    /// Whether what is due stays, and is only hidden from reads.
    pub(crate) fn is_expiry_deferred(&self) -> bool {
        self.restraints.load(Relaxed) != 0
    }

    /// Waits until a transaction that got `wait` is worth another try. The caller holds no lock.
    pub async fn wait(&self, wait: Wait) -> Option<GlobalLock<'_>> {
        match wait {
            Wait::Shard(shard) => {
                self.shards.released(shard).await;
                None
            }
            Wait::GlobalLock => Some(self.shards.global_lock.take().await),
        }
    }

    /// Drops something large that is no value of the keyspace, off the workers.
    pub fn free_in_background(&self, garbage: Box<dyn Send>) {
        self.reclaimer.free(garbage, 0, 0);
    }

    /// Runs `work`, which may take long, without holding up the thread's other connections.
    pub fn run_blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        // A function pointer cannot be generic, so the work goes through it as a closure that could be called twice.
        let (mut work, mut result) = (Some(work), None);
        (self.run_blocking)(&mut || {
            if let Some(work) = work.take() {
                result = Some(work());
            }
        });
        result.expect("the work was run")
    }

    /// Waits for `future` from code that cannot yield.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        struct Unpark(Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut future = pin!(future);
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
        if let Poll::Ready(output) = poll() {
            return output;
        }
        self.run_blocking(|| {
            loop {
                match poll() {
                    Poll::Ready(output) => return output,
                    Poll::Pending => thread::park(),
                }
            }
        })
    }

    #[inline]
    pub(crate) fn thread_counters(&self) -> &ThreadCounters {
        // Only `get` is inlined.
        self.counters.get().unwrap_or_else(|| self.counters.get_or(|| ThreadCounters::new(self.databases)))
    }

    /// Adds to the totals what this thread has allocated or freed on the data heap outside a transaction.
    pub fn book_memory(&self) {
        self.thread_counters().book_memory();
    }

    /// The size of a database. It is exact when no write is under way.
    pub fn census(&self, db: DbIndex) -> Census {
        self.counters.iter().fold(Census::default(), |sum, thread| sum + thread.census(db.index()))
    }

    pub fn totals(&self) -> Totals {
        let threads: smallvec::SmallVec<[_; 16]> = self.counters.iter().map(|thread| &thread.totals).collect();
        let sum = |pick: fn(&Totals<Counter>) -> &Counter| threads.iter().map(|totals| pick(totals).get()).sum();
        let memory: i64 = sum(|totals| &totals.memory);
        Totals {
            hits: sum(|totals| &totals.hits),
            misses: sum(|totals| &totals.misses),
            expired_keys: sum(|totals| &totals.expired_keys),
            expired_fields: sum(|totals| &totals.expired_fields),
            swept_keys: sum(|totals| &totals.swept_keys),
            swept_fields: sum(|totals| &totals.swept_fields),
            evicted_keys: sum(|totals| &totals.evicted_keys),
            changes: sum(|totals| &totals.changes),
            memory: memory + self.reclaimer.progress.memory.load(Relaxed),
        }
    }

    /// The bytes that the shards take while they are empty. They lie outside the data heap.
    #[inline]
    pub fn fixed_memory(&self) -> usize {
        self.shards.size()
    }

    /// An estimate of the bytes that no key holds any more: those that wait to be freed, or for a snapshot.
    pub fn departing_memory(&self) -> i64 {
        (self.reclaimer.progress.pending_bytes.load(Acquire) + self.snapshot_backlog.held_bytes()) as i64
    }

    /// The bytes that count against a limit, as far as each thread has booked them.
    pub fn live_memory(&self) -> i64 {
        // This is read first, since memory is booked as freed before it stops counting as departing.
        let departing = self.departing_memory();
        let booked: i64 = self.counters.iter().map(|thread| thread.totals.memory.get()).sum();
        booked + self.reclaimer.progress.memory.load(Relaxed) - departing
    }

    /// How many values wait to be freed in the background.
    pub fn pending_frees(&self) -> i64 {
        self.reclaimer.progress.pending.load(Relaxed)
    }

    /// How many values were freed in the background.
    pub fn background_frees(&self) -> i64 {
        self.reclaimer.progress.freed.load(Relaxed)
    }
}

impl Drop for Keyspace {
    /// What is freed here must not be booked to the next server that this thread works for.
    fn drop(&mut self) {
        self.shards = Shards::new(std::iter::empty());
        ruddle_heap::take_metered();
    }
}
