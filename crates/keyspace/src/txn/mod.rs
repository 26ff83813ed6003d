//! Transactions: lock, read and change keys, commit.
//!
//! One `Txn` serves a whole batch of commands on one thread, one lock-to-commit cycle after another.

mod compact;
mod edit;
mod evict;
mod expiry;
mod keys;
mod lease;
mod listen;
mod locks;
mod many;
mod paused;
mod record;
mod shard_sizes;
mod slots;
mod whole;

use ruddle_config::EventClasses;
use ruddle_types::UnixMs;
use ruddle_types::table::KeyHash;

use crate::lock::Held;
use crate::shard::Shard;
use crate::{DbIndex, Keyspace, Placement, ShardId, ShardSet, Tracking, WideToken};
pub use compact::{Compacted, ShardWalk, Step};
pub use edit::Edit;
pub use evict::Eviction;
pub(crate) use evict::Evictor;
pub use expiry::Expiry;
pub use keys::{NewDeadline, WrongType};
use record::Record;
pub use whole::Free;

/// Why a transaction cannot go on. It has changed nothing: commit, [wait](Keyspace::wait), and start again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Shard(ShardId),
    Token,
}

pub struct Txn<'k> {
    held: Held<'k, Shard>,
    record: Record<'k>,
    /// The address and length of the key at hand, and its hash. It is forgotten at the commit.
    hashed: Option<(usize, usize, KeyHash)>,
    remains: Option<Box<paused::Remains>>,
}

impl<'k> Txn<'k> {
    /// Reads the clock, and holds nothing yet.
    #[inline]
    pub fn new(keyspace: &'k Keyspace, db: DbIndex) -> Self {
        Self { held: Held::new(&keyspace.shards), record: Record::new(keyspace, db), hashed: None, remains: None }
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
        self.record.now
    }

    /// Reads the clock again, between transactions.
    #[cold]
    pub fn refresh_time(&mut self) {
        self.record.now = UnixMs::now();
    }

    /// Chooses which events go into the record for [`Self::take_changes`], besides those that listeners need.
    #[inline]
    pub fn set_published(&mut self, classes: EventClasses) {
        self.record.published = classes;
    }

    /// Whether lookups count as a use of the key.
    #[inline]
    pub fn set_touching(&mut self, touching: bool) {
        self.record.touching = touching;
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

    /// Books what this thread has allocated and freed, and returns the sum of all that it ever has.
    #[inline]
    pub fn book_memory(&self) -> i64 {
        self.record.counters.book_memory();
        self.record.counters.totals.memory.get()
    }

    /// Locks a shard, holding no other, unless it is in use. It does not wait even with the token.
    fn try_lock(&mut self, shard: ShardId) -> bool {
        let locked = self.held.try_lock(shard);
        if locked {
            self.enter_in_order(shard);
        }
        locked
    }

    /// Locks a shard before anything is read or changed. Without the token, it does not wait.
    #[inline(always)]
    pub fn lock(&mut self, shard: ShardId) -> Result<(), Wait> {
        if self.held.set().contains(shard) {
            return Ok(());
        }
        if !self.held.try_lock(shard) {
            if !self.held.has_token() {
                return Err(Wait::Shard(shard));
            }
            self.wait_for(shard);
            self.refresh_time();
        }
        self.enter_in_order(shard);
        Ok(())
    }

    #[inline(always)]
    fn enter_in_order(&mut self, shard: ShardId) {
        // Reading the clock, rather than adopting the shard's time, lets us follow a clock that was set back.
        if self.held.get(shard).now > self.record.now {
            self.refresh_time();
        }
        self.enter(shard, self.record.now);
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

    /// Locks a shard in the middle of a transaction that holds the token. The time stays.
    #[cold]
    fn lock_late(&mut self, shard: ShardId) {
        assert!(self.held.has_token(), "a command touched a key that it did not declare");
        if !self.held.try_lock(shard) {
            self.wait_for(shard);
        }
        self.enter(shard, self.record.now.max(self.held.get(shard).now));
    }

    #[cold]
    fn wait_for(&mut self, shard: ShardId) {
        self.record.keyspace.block_on(self.held.lock(shard));
    }

    #[inline]
    fn enter(&mut self, shard: ShardId, now: UnixMs) {
        let shard = self.held.get_mut(shard);
        shard.now = now;
        self.record.listened |= shard.listeners.is_some();
    }

    #[inline]
    fn ensure_locked(&mut self, shard: ShardId) {
        if !self.held.set().contains(shard) {
            self.lock_late(shard);
        }
    }

    #[inline]
    pub(crate) fn shard_mut(&mut self, shard: ShardId) -> &mut Shard {
        self.ensure_locked(shard);
        self.held.get_mut(shard)
    }

    /// Works on one shard from a thread that may block. Without the token, nothing is held before or after.
    pub(crate) fn visit_shard<T>(&mut self, shard: ShardId, visit: impl FnOnce(&mut Shard) -> T) -> T {
        if self.is_wide() {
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
            assert!(*self.held.set() == ShardSet::EMPTY, "only the token holder may wait while it holds a shard");
            let keyspace = self.record.keyspace;
            keyspace.block_on(keyspace.wait(wait));
        }
    }

    /// Whether the transaction holds the token, and so locks any shard as it touches it.
    #[inline]
    pub fn is_wide(&self) -> bool {
        self.held.has_token()
    }

    /// Takes the token, if that needs no waiting.
    #[inline]
    pub fn widen(&mut self) -> Result<(), Wait> {
        if !self.is_wide() {
            *self.held.token() = Some(self.record.keyspace.shards.token.try_take().ok_or(Wait::Token)?);
        }
        Ok(())
    }

    /// Takes the token, holding nothing else, from a thread that may block.
    pub fn widen_blocking(&mut self) {
        if self.widen().is_err() {
            let keyspace = self.record.keyspace;
            *self.held.token() = keyspace.block_on(keyspace.wait(Wait::Token));
            self.refresh_time();
        }
    }

    /// Gives the transaction a token that its caller waited for, or takes its token away.
    #[inline]
    pub fn set_token(&mut self, token: Option<WideToken<'k>>) {
        *self.held.token() = token;
    }

    /// Locks every shard. The transaction holds the token.
    pub fn lock_all(&mut self) {
        ShardId::all().for_each(|shard| self.ensure_locked(shard));
    }

    /// Puts the transaction's entry into the log. Messages about its changes may be sent after this.
    #[inline]
    pub fn append_to_log(&mut self) {
        if !self.record.log_entry.is_empty() {
            self.record.keyspace.log().append(&mut self.record.log_entry);
        }
    }

    /// Ends the transaction: logs it, tells watchers, and releases its shards. The token stays until it is taken away.
    #[inline(always)]
    pub fn commit(&mut self) {
        self.hashed = None;
        if self.has_changes() {
            self.take_changes();
        }
        self.append_to_log();
        self.record.listened = false;
        self.held.release();
    }
}

impl Drop for Txn<'_> {
    #[inline]
    fn drop(&mut self) {
        self.commit();
        self.record.counters.book_memory();
    }
}
