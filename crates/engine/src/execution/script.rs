//! What the commands of a running script may do, and which scripts can do without the global lock.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::Wait;

use super::{Observer, Origin, ServerContext};
use crate::args::Args;
use crate::conditions::Condition;
use crate::error::{Error, ErrorKind, Result};
use crate::table::Spec;
use crate::table::flags::*;

#[derive(Clone, Copy, Debug, Default)]
pub struct ScriptRules {
    pub is_read_only: bool,
    /// Whether its first write may be one that needs memory. After that write it must be able to make the rest.
    pub may_grow_data: bool,
    /// In a cluster: whether all its keys must have the slot of the request, or else of the first that it touches.
    pub stays_in_one_slot: bool,
    /// Whether it comes from a log, so that nothing about the server's state can refuse it.
    pub is_replayed: bool,
}

const OPEN: u8 = 0;
const HAS_WRITTEN: u8 = 1;
const KILLED: u8 = 2;

/// A script is either killed or allowed to write, never both.
pub struct ScriptFate(AtomicU8);

impl ScriptFate {
    /// Returns whether the fate is `wanted` afterwards.
    fn decide(&self, wanted: u8) -> bool {
        self.0.compare_exchange(OPEN, wanted, Relaxed, Relaxed).map_or_else(|fate| fate == wanted, |_| true)
    }

    /// Returns false if the script has written.
    pub fn kill(&self) -> bool {
        self.decide(KILLED)
    }

    pub fn is_killed(&self) -> bool {
        self.0.load(Relaxed) == KILLED
    }

    #[inline]
    pub fn has_written(&self) -> bool {
        self.0.load(Relaxed) == HAS_WRITTEN
    }
}

impl ServerContext<'_> {
    /// Runs a script, whose calls [execute](Self::execute) under `rules`.
    #[inline]
    pub fn run_script<T>(&mut self, rules: ScriptRules, script: impl FnOnce(&mut Self) -> T) -> T {
        self.script_has_written = false;
        let (outer, db) = (self.origin, self.db.db());
        (self.origin, self.script) = (Origin::Script, rules);
        let result = script(self);
        (self.origin, self.script_fate) = (outer, None);
        self.db.select(db);
        self.abandon_if_misled();
        result
    }

    /// Gives up a script that a shutdown has cut short.
    pub fn abandon_script(&mut self) {
        // Its shards are still locked, and so pass this on.
        self.engine.has_half_done_script.fetch_or(self.script_has_written, Relaxed);
        self.abandon();
    }

    /// A transaction that locks shards as it goes was admitted long ago, and may have waited for just those of such a script.
    #[inline]
    pub(super) fn abandon_if_misled(&mut self) {
        if self.engine.has_half_done_script.load(Relaxed) && !self.origin.is_replay() {
            self.abandon();
        }
    }

    pub fn script_has_written(&self) -> bool {
        self.script_has_written
    }

    /// What others can kill the running script with. A short run never needs it.
    pub fn share_script_fate(&mut self) -> Arc<ScriptFate> {
        let so_far = if self.script_has_written { HAS_WRITTEN } else { OPEN };
        Arc::clone(self.script_fate.get_or_insert_with(|| Arc::new(ScriptFate(AtomicU8::new(so_far)))))
    }

    /// Whether a client's script locks only its keys at first, and leaves it to its handler to take the global lock.
    ///
    /// It must have a key. The server's state changes only under all shards, so one of them keeps it as it was admitted.
    #[inline]
    pub fn may_begin_alone(&self, spec: &Spec, args: Args) -> bool {
        spec.flags.contains(RUNS_SCRIPT)
            && self.origin == Origin::Client
            && self.engine.runs_scripts_alone.load(Relaxed)
            && spec.keys[0].indexes(args).next().is_some()
            // A script that has to begin again must not be shown twice.
            && !self.engine.observers().contains(Observer::MONITORS)
    }

    /// A script that has written cannot begin again. So one that may write these locked keys, and no others, first takes
    /// the global lock if `EXEC` would: for clients that wait on them and need more, or for keys that they may be linked with.
    pub fn prepare_script_writes(&mut self, keys: Args) -> std::result::Result<(), Wait> {
        let has_far_waiters = self.db.is_listened_to() && keys.iter().any(|key| self.db.has_waiters_out_of_reach(key));
        if has_far_waiters || self.engine.roaming_conditions.iter().any(|roams| roams(self)) {
            self.db.take_global_lock()?;
        }
        Ok(())
    }

    /// Lets the global lock go after this command, although the next one of the batch may want it again.
    pub fn give_up_global_lock(&mut self) {
        self.keeps_global_lock = false;
    }

    #[inline]
    pub(super) fn admit_in_script(&mut self, spec: &Spec) -> Result {
        let (rules, conditions) = (self.script, &self.engine.conditions);
        if conditions.holds(Condition::Stale) && !spec.flags.contains(STALE) && !rules.is_replayed {
            return Err(Error::of(ErrorKind::Unavailable, "ERR Can not execute the command on a stale replica"));
        }
        if !spec.flags.contains(STALE) && !rules.is_replayed {
            let unfit = [Condition::DataLost, Condition::Inconsistent];
            unfit.into_iter().find_map(|condition| conditions.error(condition)).map_or(Ok(()), Err)?;
        }
        if rules.is_read_only && spec.flags.intersects(WRITE | SIDE_EFFECTS) {
            return Err(Error::new("ERR Write commands are not allowed from read-only scripts."));
        }
        if !spec.flags.contains(WRITE) || self.script_has_written {
            return Ok(());
        }
        if !rules.is_replayed {
            conditions.admit_writing()?;
        }
        if !rules.may_grow_data && spec.flags.contains(DENYOOM) {
            return Err(Error::OUT_OF_MEMORY);
        }
        self.script_has_written = self.script_fate.as_ref().is_none_or(|fate| fate.decide(HAS_WRITTEN));
        match self.script_has_written {
            true => Ok(()),
            false => Err(Error::new("ERR Script killed by user with SCRIPT KILL...")),
        }
    }
}
