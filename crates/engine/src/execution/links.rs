//! Reaching keys that a request does not name, such as those that its keys are linked with.
//!
//! A client's command locks them before it changes anything, and is run again if one is in use. A queued command cannot
//! wait, so its row [asks for the global lock](super::Row::roams_if) ahead, as does a script that may write. One that only
//! reads can begin again. All other origins hold that lock.

use super::{Context, Origin};
use crate::args::Args;
use crate::error::Result;

impl Context<'_, '_> {
    /// Locks one more key, for reading or writing. The transaction's time may move on, so look keys up again afterwards.
    pub fn lock_also(&mut self, key: &[u8]) -> Result {
        match self.origin {
            Origin::Client => {
                self.db.lock_shard_of(key)?;
                if self.db.is_listened_to() && self.db.has_waiters_out_of_reach(key) {
                    self.db.take_global_lock()?;
                }
            }
            Origin::Script => {
                if !self.db.holds_global_lock() && !self.db.try_lock_late(self.db.shard_of(key)) {
                    self.db.take_global_lock()?;
                }
                self.db.catch_up_with(key);
            }
            _ => {}
        }
        Ok(())
    }

    /// Locks the keys that the value of a locked key names.
    pub fn lock_links(&mut self, key: &[u8]) -> Result {
        self.db.links_of(key).iter().try_for_each(|link| self.lock_also(link))
    }

    /// Tells of any key whether this request may read it, although it does not name it.
    pub fn key_reader(&self, args: Args) -> impl Fn(&[u8]) -> bool {
        let account = &self.session.account;
        let (user, spec) = ((!account.is_unrestricted()).then(|| account.user()), self.engine.table.find(args));
        move |key| user.as_ref().is_none_or(|user| spec.is_some_and(|spec| user.may_read_key(spec, args, key)))
    }
}
