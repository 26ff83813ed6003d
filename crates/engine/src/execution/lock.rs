//! Taking the locks that a command needs, and the checks that only hold under them.

use ruddle_keyspace::{ShardId, Wait};
use ruddle_types::table::KeyHash;

use super::{Origin, Router, ServerContext};
use crate::args::Args;
use crate::error::{Error, Result};
use crate::table::Spec;
use crate::table::flags::*;

/// A command that has had to wait more often than this takes the global lock and keeps it, and so cannot starve.
pub(super) const MOST_CONFLICTS: u8 = 3;

impl ServerContext<'_> {
    #[inline(always)]
    pub(super) fn lock_and_check(&mut self, origin: Origin, spec: &Spec, args: Args, hash: Option<KeyHash>) -> Result {
        match origin {
            // `EXEC` has locked and routed all its commands together, and a load holds every shard.
            Origin::Exec | Origin::Aof => {}
            Origin::Script => self.lock_in_script(spec, args)?,
            // Its writer has locked its shards. Its keys may have migrated while it waited.
            Origin::Waiter => {
                if let Some(router) = self.router {
                    self.slot = router.route(self, spec, args, None)?;
                }
            }
            Origin::Replication => self.lock_request(spec, args, hash)?,
            Origin::Client => {
                match self.router {
                    None => self.lock_request(spec, args, hash)?,
                    Some(router) => self.route_request(router, spec, args, hash)?,
                }
                if self.engine.conditions.any() {
                    self.admit_again(spec, args)?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn lock_request(&mut self, spec: &Spec, args: Args, hash: Option<KeyHash>) -> std::result::Result<(), Wait> {
        if let Some(hash) = hash {
            self.db.lock_key(args[1], hash)?;
        }
        if hash.is_none() || self.db.is_listened_to() { self.lock_lone(spec, args) } else { Ok(()) }
    }

    /// For a request that is no part of a transaction.
    fn lock_lone(&mut self, spec: &Spec, args: Args) -> std::result::Result<(), Wait> {
        if self.may_begin_alone(spec, args) { self.lock_keys(spec, args) } else { self.lock(spec, args) }
    }

    /// In a cluster, a request that may run has one slot, and routing locks its shard.
    #[inline(never)]
    fn route_request(&mut self, router: &dyn Router, spec: &Spec, args: Args, hash: Option<KeyHash>) -> Result {
        self.slot = match self.session.queue.take_if(|_| spec.flags.contains(RUNS_QUEUE)) {
            Some(queue) => {
                let routed = router.route_transaction(self, queue.requests());
                self.session.queue = Some(queue);
                routed?
            }
            None => router.route(self, spec, args, hash)?,
        };
        if self.db.is_listened_to() {
            self.lock_lone(spec, args)?;
        }
        Ok(())
    }

    /// Under the global lock, a script waits for each shard as it gets there. Without it, it takes the shards that are free,
    /// and for anything else that lock. Either way the routes stand still.
    #[inline]
    fn lock_in_script(&mut self, spec: &Spec, args: Args) -> Result {
        if !self.db.holds_global_lock() {
            let mut is_within_reach = !spec.reaches_other_keys(args);
            spec.for_each_key(args, |index, _| {
                is_within_reach = is_within_reach && self.db.try_lock_late(self.db.shard_of(args[index]));
            });
            if !is_within_reach {
                self.db.take_global_lock()?;
            }
        }
        spec.for_each_key(args, |index, _| self.db.catch_up_with(args[index]));
        let Some(router) = self.router.filter(|_| !self.script.is_replayed) else { return Ok(()) };
        match router.route(self, spec, args, None)? {
            Some(slot) if self.script.stays_in_one_slot && *self.slot.get_or_insert(slot) != slot => {
                Err(Error::new("ERR Script attempted to access keys that do not hash to the same slot"))
            }
            _ => Ok(()),
        }
    }

    /// Locks what a request needs, as far as it can be known before it runs.
    pub(crate) fn lock(&mut self, spec: &Spec, args: Args) -> std::result::Result<(), Wait> {
        if spec.needs_global_lock(args) {
            self.db.take_global_lock()?;
        }
        if spec.is_plain {
            self.lock_shard(self.db.shard_of(args[1]))?;
        } else if spec.flags.contains(ALL_SHARDS) && self.may_give_way() {
            ShardId::all().try_for_each(|shard| self.db.lock_or_give_way(shard))?;
        } else {
            self.lock_keys(spec, args)?;
        }
        if self.db.is_listened_to() && spec.flags.contains(WRITE) && !self.db.holds_global_lock() {
            self.reach_waiters(spec, args)?;
        }
        Ok(())
    }

    /// A client's command that waits for a slow one holds nothing meanwhile, not even the global lock.
    fn may_give_way(&self) -> bool {
        self.origin == Origin::Client && self.session.conflicts <= MOST_CONFLICTS
    }

    /// Locks a shard for a command that has not begun.
    #[inline]
    pub fn lock_shard(&mut self, shard: ShardId) -> std::result::Result<(), Wait> {
        if self.may_give_way() { self.db.lock_or_give_way(shard) } else { self.db.lock(shard) }
    }

    fn lock_keys(&mut self, spec: &Spec, args: Args) -> std::result::Result<(), Wait> {
        let mut locked = Ok(());
        spec.for_each_key(args, |index, _| {
            if locked.is_ok() {
                locked = self.lock_shard(self.db.shard_of(args[index]));
            }
        });
        locked
    }

    /// A write serves the waiters of its keys before it commits. If they need other shards, that takes the global lock.
    #[cold]
    fn reach_waiters(&mut self, spec: &Spec, args: Args) -> std::result::Result<(), Wait> {
        let mut out_of_reach = false;
        spec.for_each_key(args, |index, _| out_of_reach |= self.db.has_waiters_out_of_reach(args[index]));
        if out_of_reach { self.db.take_global_lock() } else { Ok(()) }
    }
}
