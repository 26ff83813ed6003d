//! Two-phase locking without deadlock. There is one global lock, and only its holder may wait for a shard while it
//! holds another.
//!
//! Everybody else takes all the shards it needs or none. So a cycle of waiters would need two holders of the global
//! lock. Nobody starves either: that lock is first come first served, and its holder is the next to get any shard.
#![allow(unsafe_code, reason = "the lock hands out references to what it guards")]

mod global;
mod set;

use std::cell::{Cell, UnsafeCell};
use std::future::poll_fn;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::{Poll, Waker};

use crate::sync::{AtomicU8, Mutex, SPINS, spin_loop};
pub use global::{GlobalLock, GlobalMutex};
pub use set::{SHARDS, ShardId, ShardSet};

const LOCKED: u8 = 1;
/// The holder of the global lock is waiting for this lock, so nobody else may take it.
const WANTED: u8 = 2;
/// There are wakers to call on release.
const SLEEPERS: u8 = 4;

/// Why a transaction cannot go on. It has changed nothing: commit, [wait](crate::Keyspace::wait), and start again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Shard(ShardId),
    GlobalLock,
}

/// Aligned to a pair of cache lines, which processors fetch together.
#[repr(C, align(128))]
struct Lock<T> {
    state: AtomicU8,
    value: UnsafeCell<T>,
    sleepers: Mutex<Sleepers>,
}

#[derive(Default)]
struct Sleepers {
    wakers: Vec<Waker>,
    /// How often they have been woken.
    round: u64,
}

// SAFETY: as for a mutex: the value is reached only through the one `Held` that set `LOCKED`.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    #[inline]
    fn try_lock(&self) -> bool {
        self.state.compare_exchange(0, LOCKED, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn spin_lock(&self) -> bool {
        for _ in 0..SPINS {
            spin_loop();
            if self.state.load(Relaxed) == 0 && self.try_lock() {
                return true;
            }
        }
        false
    }

    fn try_lock_wanted(&self) -> bool {
        self.state
            .fetch_update(Acquire, Relaxed, |state| (state & LOCKED == 0).then_some(state & !WANTED | LOCKED))
            .is_ok()
    }

    #[inline]
    fn unlock(&self) {
        if self.state.compare_exchange(LOCKED, 0, Release, Relaxed).is_err() {
            self.unlock_contended();
        }
    }

    #[cold]
    fn unlock_contended(&self) {
        if self.state.fetch_and(WANTED, AcqRel) & SLEEPERS != 0 {
            let mut sleepers = self.sleepers.lock();
            sleepers.round += 1;
            let wakers = std::mem::take(&mut sleepers.wakers);
            drop(sleepers);
            for waker in wakers {
                waker.wake();
            }
        }
    }

    /// Completes after the next release, or at once if none of the bits in `obstacles` is set.
    ///
    /// Its task may be woken for other reasons meanwhile, but it must stay the same task.
    async fn released(&self, obstacles: u8) {
        let mut slept_in = None;
        poll_fn(|context| {
            let mut sleepers = self.sleepers.lock();
            if let Some(round) = slept_in {
                return if sleepers.round == round { Poll::Pending } else { Poll::Ready(()) };
            }
            slept_in = Some(sleepers.round);
            let announce = |state| (state & obstacles != 0).then_some(state | SLEEPERS);
            if self.state.fetch_update(AcqRel, Acquire, announce).is_err() {
                return Poll::Ready(());
            }
            sleepers.wakers.push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

/// One value and lock for each shard, and the global lock.
pub struct Shards<T> {
    locks: Box<[Lock<T>]>,
    pub global_lock: GlobalMutex,
}

impl<T> Shards<T> {
    pub fn new(values: impl Iterator<Item = T>) -> Self {
        let lock = |value| Lock {
            state: AtomicU8::new(0),
            value: UnsafeCell::new(value),
            sleepers: Mutex::new(Sleepers::default()),
        };
        Self { locks: values.take(SHARDS).map(lock).collect(), global_lock: GlobalMutex::new() }
    }

    /// The bytes that the locks and their values take, without what those point to.
    pub fn size(&self) -> usize {
        size_of_val(&*self.locks)
    }

    /// Completes when it is worth trying `shard` again.
    pub async fn released(&self, shard: ShardId) {
        self.locks[shard.index()].released(LOCKED | WANTED).await;
    }

    /// Locks a shard if it is free right now.
    #[inline]
    pub fn glance(&self, shard: ShardId) -> Option<Glance<'_, T>> {
        let lock = &self.locks[shard.index()];
        lock.try_lock().then(|| Glance(lock, PhantomData))
    }

    /// Where the shard's lock lies, for prefetching.
    #[inline]
    pub fn address(&self, shard: ShardId) -> *const u8 {
        self.locks.as_ptr().wrapping_add(shard.index()).cast()
    }
}

/// A shard that is locked only to be looked at, by somebody who waits for no other meanwhile.
pub struct Glance<'a, T>(&'a Lock<T>, NotSync);

/// A shared holder of a lock gives shared access to a value that need only be `Send`.
type NotSync = PhantomData<Cell<()>>;

impl<T> Deref for Glance<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: we hold the lock until we are dropped.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> Drop for Glance<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.unlock();
    }
}

/// In place of a shard's index.
const NO_SHARD: usize = SHARDS;

/// The locks that one transaction holds.
pub struct Held<'a, T> {
    locks: &'a [Lock<T>],
    /// Most transactions hold one shard. It is kept apart from the set, in which finding it would mispredict a branch.
    first: usize,
    others: ShardSet,
    /// False only if `others` is empty.
    has_others: bool,
    global_lock: Option<GlobalLock<'a>>,
    exclusive: NotSync,
}

impl<'a, T> Held<'a, T> {
    #[inline]
    pub fn new(shards: &'a Shards<T>) -> Self {
        let (locks, others) = (&shards.locks, ShardSet::EMPTY);
        Self { locks, first: NO_SHARD, others, has_others: false, global_lock: None, exclusive: PhantomData }
    }

    #[inline(always)]
    pub fn holds(&self, shard: ShardId) -> bool {
        self.first == shard.index() || self.has_others && self.others.contains(shard)
    }

    #[inline]
    pub fn set(&self) -> ShardSet {
        let mut set = self.others;
        if self.first != NO_SHARD {
            set.insert(ShardId::from_low_bits(self.first as u64));
        }
        set
    }

    #[inline(always)]
    fn note_locked(&mut self, shard: ShardId) {
        if self.first == NO_SHARD {
            self.first = shard.index();
        } else {
            self.others.insert(shard);
            self.has_others = true;
        }
    }

    #[inline]
    pub fn has_global_lock(&self) -> bool {
        self.global_lock.is_some()
    }

    /// `None` releases the global lock, and with it the right to wait for shards.
    #[inline]
    pub fn set_global_lock(&mut self, global_lock: Option<GlobalLock<'a>>) {
        self.global_lock = global_lock;
    }

    /// Takes a shard that is not held yet, unless that needs more than a short spin.
    #[inline(always)]
    pub fn try_lock(&mut self, shard: ShardId) -> bool {
        let lock = &self.locks[shard.index()];
        let locked = lock.try_lock() || lock.spin_lock();
        if locked {
            self.note_locked(shard);
        }
        locked
    }

    /// Takes a shard that is not held yet, ahead of everybody else. The future must be run to its end.
    pub async fn lock(&mut self, shard: ShardId) {
        assert!(self.has_global_lock(), "waiting for a shard takes the global lock");
        let lock = &self.locks[shard.index()];
        lock.state.fetch_or(WANTED, Relaxed);
        while !lock.try_lock_wanted() {
            lock.released(LOCKED).await;
        }
        self.note_locked(shard);
    }

    #[inline]
    pub fn get(&self, shard: ShardId) -> &T {
        assert!(self.holds(shard), "the shard is not locked");
        // SAFETY: we hold the lock, and releasing it needs `&mut self`.
        unsafe { &*self.locks[shard.index()].value.get() }
    }

    #[inline]
    pub fn get_mut(&mut self, shard: ShardId) -> &mut T {
        assert!(self.holds(shard), "the shard is not locked");
        // SAFETY: we hold the lock, and are borrowed exclusively.
        unsafe { &mut *self.locks[shard.index()].value.get() }
    }

    /// Releases one shard, if it is held.
    #[inline]
    pub fn release_one(&mut self, shard: ShardId) {
        if self.first == shard.index() {
            self.first = NO_SHARD;
        } else if !self.others.remove(shard) {
            return;
        }
        self.locks[shard.index()].unlock();
    }

    /// Releases the shards, and keeps the global lock.
    #[inline(always)]
    pub fn release(&mut self) {
        if let Some(lock) = self.locks.get(std::mem::replace(&mut self.first, NO_SHARD)) {
            lock.unlock();
        }
        if self.has_others {
            self.release_others();
        }
    }

    #[inline(never)]
    fn release_others(&mut self) {
        self.has_others = false;
        self.others.drain(|shard| self.locks[shard.index()].unlock());
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
