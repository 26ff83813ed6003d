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
    } else if let Some((loaded_by, db)) = first_unloadable(replica, sizes) {
        let need = loaded_by.peers().module().map(|module| format!(" without a recent module {}", module.name()));
        let (types, need) = (extensions.describe(loaded_by), need.unwrap_or_default());
        Some(format!("it cannot load the {types} in database {}{need}", db.0))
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

fn first_unloadable(replica: Identity, sizes: &[(DbIndex, Census)]) -> Option<(LoadedBy, DbIndex)> {
    let mut lacked = LoadedBy::all().filter(|loaded_by| !replica.is_among(loaded_by.peers()));
    lacked.find_map(|loaded_by| Some((loaded_by, sizes.iter().find(|(_, size)| size.has(loaded_by))?.0)))
}
