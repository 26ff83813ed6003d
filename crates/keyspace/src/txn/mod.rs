//! Transactions: lock, read and change keys, commit.
//!
//! One `Txn` serves a whole batch of commands on one thread, one lock-to-commit cycle after another.

mod compact;
mod edit;
mod evict;
mod expiry;
mod hidden;
mod keys;
mod listen;
mod logging;
mod many;
mod record;
mod recorder;
mod related;
mod slots;
mod stored_locks;
mod undo;
mod whole;

use ruddle_config::EventClasses;
use ruddle_types::UnixMs;
use ruddle_types::table::KeyHash;

use crate::lock::Held;
use crate::shard::Shard;
use crate::{DbIndex, EntryNumber, GlobalLock, Keyspace, Placement, ShardId, ShardSet, Tracking, Wait};
pub use compact::{Compacted, ShardWalk, Step};
pub use edit::Edit;
pub use evict::Eviction;
pub use expiry::Expiry;
pub use keys::{NewDeadline, WrongType};
use record::Record;
pub use whole::Free;

/// How often [`Txn::lock_all`] lets its shards go to wait for another.
const MOST_RETREATS: usize = 8;

pub struct Txn<'k> {
    held: Held<'k, Shard>,
    record: Record<'k>,
    /// The address and length of the key at hand, and its hash. It is forgotten at the commit.
    hashed: Option<(usize, usize, KeyHash)>,
    /// Whether a read has met a key that is due and stays in its table.
    has_hidden_keys: bool,
}

impl<'k> Txn<'k> {
    /// Reads the clock, and holds nothing yet.
    #[inline(always)]
    pub fn new(keyspace: &'k Keyspace, db: DbIndex) -> Self {
        Self {
            held: Held::new(&keyspace.shards),
            record: Record::new(keyspace, db),
            hashed: None,
            has_hidden_keys: false,
        }
    }

    #[inline]
    pub fn keyspace(&self) -> &'k Keyspace {
        self.record.keyspace
    }

    #[inline]
    pub fn db(&self) -> DbIndex {
        self.record.db
    }

    #[inline]
    pub fn select(&mut self, db: DbIndex) {
        self.record.db = db;
    }

    /// The time of the transaction. It is fixed once the declared keys are locked.
    #[inline]
    pub fn now(&self) -> UnixMs {
        UnixMs(self.record.now.0 + self.record.lateness_ms)
    }

    /// Lets the next command of a script see a key at the time of the key's shard.
    ///
    /// A script locks a key that it did not declare when it gets there. Others may have written that key since the
    /// script's time was fixed, and by that time its deadline would seem further away than it ever was.
    #[inline]
    pub fn catch_up_with(&mut self, key: &[u8]) {
        let (fixed, of_shard) = (self.record.now, self.shard_mut(self.shard_of(key)).now);
        if of_shard > fixed {
            self.record.now = of_shard;
            self.expire_if_due(key);
            self.record.now = fixed;
            self.record.lateness_ms = self.record.lateness_ms.max(of_shard.0 - fixed.0);
        }
    }

    /// Goes back to the transaction's own time.
    #[inline]
    pub fn end_catching_up(&mut self) {
        self.record.lateness_ms = 0;
    }

    /// The last log entry that the transactions so far may have seen or made, or one that is released.
    #[inline]
    pub fn seen(&self) -> EntryNumber {
        self.record.seen
    }

    /// Notes that the transaction shows a locked key that it has only [peeked](Self::peek) at.
    pub fn see_key(&mut self, key: &[u8]) {
        let hash = self.hash(key);
        self.held.get(hash.into()).last_writes.see(hash, &mut self.record.seen);
    }

    /// Notes that the transaction shows something of an entry that it has not found through a key.
    pub fn see(&mut self, entry: EntryNumber) {
        self.record.seen = self.record.seen.max(entry);
    }

    /// Notes that the transaction shows something that any entry of the log may have changed.
    pub fn see_whole_log(&mut self) {
        self.see(self.record.keyspace.log().last_held());
    }

    /// Lets the replies so far leave without waiting for the log. They must show nothing that a client could rely on.
    pub fn forget_seen(&mut self) {
        self.record.seen = EntryNumber::NONE;
    }

    /// Reads the clock again, between transactions.
    pub fn refresh_time(&mut self) {
        self.record.refresh_time();
    }

    /// Chooses which events go into the record for [`Self::take_changes`], besides those that listeners need.
    #[inline]
    pub fn set_published(&mut self, classes: EventClasses) {
        self.record.published = classes;
    }

    /// Whether lookups count as a use of the key. Returns the former state.
    #[inline]
    pub fn set_touching(&mut self, touching: bool) -> bool {
        std::mem::replace(&mut self.record.touching, touching)
    }

    /// What the access bits of entries say.
    #[inline]
    pub fn tracking(&self) -> Tracking {
        self.record.tracking
    }

    #[inline]
    pub fn set_tracking(&mut self, tracking: Tracking) {
        self.record.tracking = tracking;
    }

    /// As [`Keyspace::book_memory`]. Returns all that this thread has ever allocated, less what it has freed.
    #[inline]
    pub fn book_memory(&self) -> i64 {
        self.record.counters.book_memory();
        self.record.counters.totals.memory.get()
    }

    /// Locks a shard that is not held yet, unless it is in use. Even the holder of the global lock does not wait here.
    fn try_lock(&mut self, shard: ShardId) -> bool {
        let locked = self.held.try_lock(shard);
        if locked {
            self.enter_in_order(shard);
        }
        locked
    }

    /// Locks a shard before anything is read or changed. Without the global lock, it does not wait.
    #[inline(always)]
    pub fn lock(&mut self, shard: ShardId) -> Result<(), Wait> {
        if self.held.holds(shard) {
            return Ok(());
        }
        if !self.held.try_lock(shard) {
            if !self.held.has_global_lock() {
                return Err(Wait::Shard(shard));
            }
            self.wait_for(shard);
            self.refresh_time();
        }
        self.enter_in_order(shard);
        Ok(())
    }

    /// As [`Self::lock`], but even the holder of the global lock is told to wait, so that it can let that lock go.
    pub fn lock_or_give_way(&mut self, shard: ShardId) -> Result<(), Wait> {
        if self.held.holds(shard) || self.try_lock(shard) { Ok(()) } else { Err(Wait::Shard(shard)) }
    }

    /// Enters a shard that was just locked, at a time that is not before its last transaction.
    #[inline(always)]
    fn enter_in_order(&mut self, shard: ShardId) {
        let shard = self.held.get_mut(shard);
        // Reading the clock, rather than adopting the shard's time, lets us follow a clock that was set back.
        if shard.now > self.record.now {
            self.record.refresh_time();
        }
        self.record.enter(shard, self.record.now);
    }

    /// Locks the shard of a key whose hash is known. The key's bytes must stay where they are until the commit.
    #[inline(always)]
    pub fn lock_key(&mut self, key: &[u8], hash: KeyHash) -> Result<(), Wait> {
        self.hashed = Some((key.as_ptr().addr(), key.len(), hash));
        self.lock(hash.into())
    }

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> KeyHash {
        match self.hashed {
            Some((address, len, hash)) if (address, len) == (key.as_ptr().addr(), key.len()) => hash,
            _ => self.placement().hash(key),
        }
    }

    #[inline(always)]
    fn placement(&self) -> Placement {
        self.record.keyspace.placement()
    }

    #[inline]
    pub fn shard_of(&self, key: &[u8]) -> ShardId {
        self.placement().shard(key)
    }

    /// As [`Self::lock`], for the shard of a key.
    #[inline]
    pub fn lock_shard_of(&mut self, key: &[u8]) -> Result<(), Wait> {
        self.lock(self.shard_of(key))
    }

    /// Locks a shard in the middle of a transaction that holds the global lock. The transaction's time stays as it is.
    #[cold]
    fn lock_late(&mut self, shard: ShardId) {
        assert!(self.held.has_global_lock(), "a command touched a key that it did not declare");
        if !self.held.try_lock(shard) {
            self.wait_for(shard);
        }
        self.enter_late(shard);
    }

    /// Locks a shard in the middle of a transaction, unless that takes waiting. The transaction's time stays as it is.
    pub fn try_lock_late(&mut self, shard: ShardId) -> bool {
        if !self.held.holds(shard) && self.held.try_lock(shard) {
            self.enter_late(shard);
        }
        self.held.holds(shard)
    }

    fn enter_late(&mut self, shard: ShardId) {
        let shard = self.held.get_mut(shard);
        self.record.enter(shard, self.record.now.max(shard.now));
    }

    #[cold]
    fn wait_for(&mut self, shard: ShardId) {
        self.record.keyspace.block_on(self.held.lock(shard));
    }

    /// Locks a shard if it is not held yet, which takes the global lock. The transaction's time stays as it is.
    #[inline]
    pub fn ensure_locked(&mut self, shard: ShardId) {
        if !self.held.holds(shard) {
            self.lock_late(shard);
        }
    }

    #[inline]
    pub(crate) fn shard_mut(&mut self, shard: ShardId) -> &mut Shard {
        self.ensure_locked(shard);
        self.held.get_mut(shard)
    }

    /// Works on one shard from a thread that may block. Without the global lock, nothing is held before or after.
    pub(crate) fn visit_shard<T>(&mut self, shard: ShardId, visit: impl FnOnce(&mut Shard) -> T) -> T {
        if self.holds_global_lock() {
            return visit(self.shard_mut(shard));
        }
        self.lock_blocking(shard);
        let result = visit(self.held.get_mut(shard));
        self.commit();
        result
    }

    /// Locks one shard, holding no other, from a thread that may block.
    pub fn lock_blocking(&mut self, shard: ShardId) {
        while let Err(wait) = self.lock(shard) {
            assert!(!self.holds_any_shard(), "waiting while holding a shard takes the global lock");
            let keyspace = self.record.keyspace;
            keyspace.block_on(keyspace.wait(wait));
        }
    }

    pub fn holds_shard(&self, shard: ShardId) -> bool {
        self.held.holds(shard)
    }

    pub fn holds_any_shard(&self) -> bool {
        self.held.set() != ShardSet::EMPTY
    }

    /// Whether the transaction holds the global lock, and so locks any shard as it touches it.
    #[inline]
    pub fn holds_global_lock(&self) -> bool {
        self.held.has_global_lock()
    }

    /// Takes the global lock, if that needs no waiting.
    #[inline]
    pub fn take_global_lock(&mut self) -> Result<(), Wait> {
        if !self.holds_global_lock() {
            let global_lock = self.record.keyspace.shards.global_lock.try_take().ok_or(Wait::GlobalLock)?;
            self.set_global_lock(Some(global_lock));
        }
        Ok(())
    }

    /// Takes the global lock, holding nothing else, from a thread that may block.
    pub fn wait_for_global_lock(&mut self) {
        if self.take_global_lock().is_err() {
            let keyspace = self.record.keyspace;
            self.set_global_lock(keyspace.block_on(keyspace.wait(Wait::GlobalLock)));
            self.refresh_time();
        }
    }

    /// Hands the transaction the global lock that its caller has waited for. `None` releases it.
    #[inline]
    pub fn set_global_lock(&mut self, global_lock: Option<GlobalLock<'k>>) {
        self.held.set_global_lock(global_lock);
    }

    /// Locks every shard. The transaction holds the global lock.
    ///
    /// While it waits for one that is in use, it lets go of those that it has gathered, so that a slow command there
    /// does not stop all the others. After a few such retreats it keeps them, and so cannot starve.
    pub fn lock_all(&mut self) {
        let in_use_by_us = self.held.set();
        for _ in 0..MOST_RETREATS {
            let Some(busy) = self.lock_until_busy() else { break };
            for shard in ShardId::all().filter(|&shard| !in_use_by_us.contains(shard)) {
                self.held.release_one(shard);
            }
            self.lock_late(busy);
        }
        for shard in ShardId::all() {
            self.ensure_locked(shard);
        }
        self.see_whole_log();
    }

    /// Locks shards in order, and returns the first that is in use.
    fn lock_until_busy(&mut self) -> Option<ShardId> {
        for shard in ShardId::all() {
            if self.held.holds(shard) {
                continue;
            }
            if !self.held.try_lock(shard) {
                return Some(shard);
            }
            self.enter_late(shard);
        }
        None
    }

    /// Puts the transaction's entry into the log. Messages about its changes may be sent after this.
    #[inline]
    pub fn append_to_log(&mut self) {
        if !self.record.log_entry.is_empty() {
            self.append_entry();
        }
    }

    fn append_entry(&mut self) {
        let Some(number) = self.record.keyspace.log().append(&mut self.record.log_entry) else { return };
        self.record.seen = number;
        self.held.set().drain(|shard| self.held.get_mut(shard).last_writes.stamp(number));
    }

    /// Whether the transaction has changed or logged anything, so that a snapshot of this instant would split it.
    pub fn has_written(&self) -> bool {
        self.record.writes != self.record.committed_writes || !self.record.log_entry.is_empty()
    }

    /// Ends the transaction: logs it, tells watchers, and releases its shards. It keeps the global lock.
    #[inline(always)]
    pub fn commit(&mut self) {
        self.hashed = None;
        if self.has_changes() {
            self.take_changes();
        }
        self.append_to_log();
        self.record.listened = false;
        self.record.committed_writes = self.record.writes;
        self.held.release();
    }
}

impl Drop for Txn<'_> {
    #[inline]
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.abandon();
        }
        self.commit();
        self.record.counters.book_memory();
    }
}
