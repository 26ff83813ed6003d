//! What the commands of a running script may do.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::{Origin, ServerContext};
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

/// The running script is either killed or allowed to write, never both. There is one, since it holds the global lock.
#[derive(Default)]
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
    /// Runs a script, whose calls [execute](Self::execute) under `rules`. The transaction holds the global lock.
    #[inline]
    pub fn run_script<T>(&mut self, rules: ScriptRules, script: impl FnOnce(&mut Self) -> T) -> T {
        self.engine.script_fate.0.store(OPEN, Relaxed);
        let (outer, db) = (self.origin, self.db.db());
        (self.origin, self.script) = (Origin::Script, rules);
        let result = script(self);
        self.origin = outer;
        self.db.select(db);
        result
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
        if !spec.flags.contains(WRITE) || self.engine.script_fate.has_written() {
            return Ok(());
        }
        if !rules.is_replayed {
            conditions.admit_writing()?;
        }
        if !rules.may_grow_data && spec.flags.contains(DENYOOM) {
            return Err(Error::OUT_OF_MEMORY);
        }
        match self.engine.script_fate.decide(HAS_WRITTEN) {
            true => Ok(()),
            false => Err(Error::new("ERR Script killed by user with SCRIPT KILL...")),
        }
    }
}
