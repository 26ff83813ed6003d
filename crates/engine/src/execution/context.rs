//! All that the handler of a data command sees.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_config::Settings;
use ruddle_keyspace::{Txn, steady_now};
use ruddle_resp::Reply;
use ruddle_types::UnixMs;

use super::{Engine, Origin, Session};
use crate::args::Args;

/// The transaction, the reply, the settings and a way to [block](Self::block).
///
/// The fields are separate so that a handler can hold a value from `db` while it writes to `reply`.
pub struct Context<'c, 'e> {
    pub db: &'c mut Txn<'e>,
    pub reply: &'c mut Reply,
    pub settings: &'c Settings,
    pub origin: Origin,
    pub(super) engine: &'e Engine,
    pub(super) session: &'c mut Session,
}

impl Context<'_, '_> {
    /// Has a key's waiters tried again by that time, although it may not have changed. Whoever needs more must ask anew.
    pub fn set_alarm(&self, key: &[u8], time: UnixMs) {
        let delay_ms = time.0.saturating_sub(self.db.now().0);
        self.engine.alarms.set(self.db.db(), key, UnixMs(steady_now().0.saturating_add(delay_ms)));
    }

    /// The most bytes that a string may have. What a log holds was allowed once, and must load whatever the setting is.
    #[inline]
    pub fn longest_string(&self) -> usize {
        let limit = self.settings.proto_max_bulk_len;
        if self.origin.is_replay() { limit.max(u32::MAX as usize) } else { limit }
    }

    /// For a replayed command that means one thing in a log of Redis's and another in one of Ruddle's.
    pub fn is_history_foreign(&self) -> bool {
        self.engine.is_history_foreign.load(Relaxed)
    }

    /// Counts an error that the handler has written as a part of its reply.
    pub fn count_error(&self, text: &[u8]) {
        self.engine.stats.count_error(text);
    }

    /// Whether the user may read keys that the arguments of this request do not name.
    pub fn may_read_any_key(&self, args: Args) -> bool {
        let account = &self.session.account;
        account.is_unrestricted()
            || self.engine.table.find(args).is_some_and(|spec| account.user().may_read_any_key(spec, args))
    }
}
