//! Reaching keys that a request does not name, and asking whether its user may.

use std::sync::Arc;

use ruddle_engine::acl::rules::User;
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::{DbIndex, ShardId};

/// As in Redis, only this database is indexed.
pub const INDEXED_DB: DbIndex = DbIndex(0);

/// Runs `work` with a shard locked and the indexed database selected. The caller holds no index's lock.
///
/// Under the global lock the shard stays locked. Without that lock, no shard is held before or after.
pub fn with_shard<T>(cx: &mut ServerContext, shard: ShardId, work: impl FnOnce(&mut ServerContext) -> T) -> T {
    let (selected, keeps_shard) = (cx.db.db(), cx.db.holds_global_lock());
    if keeps_shard {
        cx.db.ensure_locked(shard)
    } else {
        cx.db.lock_blocking(shard)
    }
    cx.db.select(INDEXED_DB);
    let result = work(cx);
    cx.db.select(selected);
    if !keeps_shard {
        cx.commit();
    }
    result
}

pub fn with_key<T>(cx: &mut ServerContext, key: &[u8], work: impl FnOnce(&mut ServerContext) -> T) -> T {
    with_shard(cx, cx.db.shard_of(key), work)
}

/// Makes the reply wait for the changes to definitions that it may show. Those hold every shard until they are logged.
pub fn see_definitions(cx: &mut ServerContext) {
    if !cx.db.holds_any_shard() {
        with_shard(cx, ShardId::from_low_bits(0), |_| {});
    }
    cx.db.see_whole_log();
}

/// Which keys the running request may touch.
pub struct Rights<'a> {
    /// Absent if it may read all.
    limited: Option<(Arc<User>, Option<&'static Spec>)>,
    args: Args<'a>,
}

impl<'a> Rights<'a> {
    pub fn of(cx: &mut ServerContext, args: Args<'a>) -> Self {
        let is_limited = !cx.data().may_read_any_key(args);
        Self { limited: is_limited.then(|| (Arc::clone(&cx.session.account.user()), cx.engine.table.find(args))), args }
    }

    #[inline]
    pub fn are_limited(&self) -> bool {
        self.limited.is_some()
    }

    pub fn may_read(&self, key: &[u8]) -> bool {
        self.limited.as_ref().is_none_or(|(user, spec)| spec.is_some_and(|it| user.may_read_key(it, self.args, key)))
    }
}
