//! Logging a command that stores a result, which may be far larger than the command.

use ruddle_config::RdbDialect;
use ruddle_engine::prelude::*;
use ruddle_keyspace::{Readers, Txn};
use ruddle_resp::peers::{Flavor, Modules, Release};

/// The server that the AOF is written for, unless `rdb-dialect` names another.
const REFERENCE: Identity = Identity {
    flavor: Flavor::Redis,
    release: Release(8, 8),
    is_exact: true,
    databases: None,
    modules: Modules::all_of(Release(8, 8)),
};

/// Who needs the result of a command that only `peers` apply as Ruddle does.
///
/// All replicas share one stream, so a single one that needs the result decides for all. One that joins later, or
/// further down a chain, may still meet the command. So its row must not let it through to others than `peers`.
pub fn readers_of_result(cx: &Context, peers: Peers) -> Readers {
    if cx.settings.rdb_dialect != RdbDialect::Redis || !REFERENCE.is_among(peers) {
        Readers::all()
    } else if cx.db.keyspace().log().are_followers_among(peers) {
        Readers::empty()
    } else {
        Readers::REPLICAS
    }
}

/// Has `log_result` log for `readers`, and logs the command for the others.
pub fn log_either<'k>(db: &mut Txn<'k>, command: Args, readers: Readers, log_result: impl FnOnce(&mut Txn<'k>)) {
    db.log_only_for(!readers, |db| db.log_as(command));
    db.log_only_for(readers, log_result);
}
