//! What no form of RDB can give a replica.

use std::sync::Arc;

use ruddle_keyspace::{Census, DbIndex};
use ruddle_resp::peers::{Identity, Peers};
use ruddle_scripting::library_peers;
use ruddle_types::Registry;
use ruddle_types::extension::LoadedBy;

/// Why the replica cannot load a snapshot of such databases and libraries.
pub(crate) fn obstacle(
    replica: Identity,
    sizes: &[(DbIndex, Census)],
    libraries: &[Arc<[u8]>],
    extensions: Registry,
) -> Option<String> {
    let first_with = |count: fn(&Census) -> i64| sizes.iter().find(|(_, size)| count(size) > 0).map(|(db, _)| db.0);
    if !replica.is_among(Peers::ALL) {
        Some("it is older than Redis 6.2".into())
    } else if let Some(db) = first_with(|size| size.of_own_type).filter(|_| !replica.is_among(Peers::NONE)) {
        Some(format!("it cannot load the {} in database {db}", extensions.describe(LoadedBy::RuddleOnly)))
    } else if let Some(db) = first_with(|size| size.of_redis_8_type).filter(|_| !replica.is_among(Peers::redis(8, 0))) {
        Some(format!("it cannot load the values of modules in database {db}"))
    } else if let Some(db) = first_with(|size| size.with_field_deadline)
        && !replica.is_among(Peers::EXPIRING_FIELDS)
    {
        Some(format!("it cannot load the hash fields that expire in database {db}"))
    } else if let Some((db, _)) = sizes.iter().find(|(db, size)| size.keys > 0 && !replica.has_database(db.0.into())) {
        Some(format!("it has no database {}", db.0))
    } else if !libraries.is_empty() && !replica.is_among(Peers::FUNCTIONS) {
        Some("it cannot load functions".into())
    } else {
        let is_loadable = libraries.iter().all(|source| replica.is_among(library_peers(source)));
        (!is_loadable).then(|| "it cannot load a library that calls server.register_function".into())
    }
}
