//! Which form of RDB each reader gets, and what no form can give it.

use std::sync::Arc;

use ruddle_config::{RdbDialect, Settings};
use ruddle_keyspace::{Census, DbIndex};
use ruddle_persist::rdb::{Dialect, Version, WriteOptions};
use ruddle_topology::replication::{Flavor, Identity, Peers, Release};
use ruddle_types::Registry;
use ruddle_types::extension::LoadedBy;

use crate::scripting::library_peers;

/// Those who read the later form of the disputed sizes in listpacks.
const UNPADDED: Peers = Peers::redis(8, 8).and_valkey(9, 1);

/// For files and payloads.
pub fn write_options(settings: &Settings) -> WriteOptions {
    let latest = WriteOptions { compress: settings.rdbcompression, ..WriteOptions::default() };
    match settings.rdb_dialect {
        RdbDialect::Redis => latest,
        RdbDialect::Valkey => WriteOptions { dialect: Dialect::Valkey, ..latest },
        RdbDialect::Redis62 => latest.for_older_redis(Version::REDIS_6_2),
        RdbDialect::Redis70 => latest.for_older_redis(Version::REDIS_7_0),
        RdbDialect::Redis72 => latest.for_older_redis(Version::COMMON),
        RdbDialect::Redis74 => latest.for_older_redis(Version::REDIS_7_4),
        RdbDialect::Redis86 => latest.for_older_redis(Version::REDIS_8_6),
    }
}

/// For the snapshot that a replica is sent.
pub fn options_for(replica: Identity, compress: bool) -> WriteOptions {
    let dialect = if replica.flavor == Flavor::Valkey { Dialect::Valkey } else { Dialect::Redis };
    WriteOptions { dialect, compress, newest: Some(newest(replica)), pads_listpacks: !replica.is_among(UNPADDED) }
}

/// Whether it is known which form of the disputed sizes the replica reads.
pub fn knows_padding(replica: Identity) -> bool {
    replica.is_exact || replica.is_among(UNPADDED)
}

pub fn newest(replica: Identity) -> Version {
    let since = |major, minor| replica.release >= Release(major, minor);
    match replica.flavor {
        Flavor::Ruddle => Version::REDIS_8_8,
        Flavor::Valkey if since(9, 0) => Version::VALKEY_9,
        Flavor::Valkey => Version::COMMON,
        Flavor::Redis if since(8, 8) => Version::REDIS_8_8,
        Flavor::Redis if since(8, 6) => Version::REDIS_8_6,
        Flavor::Redis if since(7, 4) => Version::REDIS_7_4,
        Flavor::Redis if since(7, 2) => Version::COMMON,
        Flavor::Redis if since(7, 0) => Version::REDIS_7_0,
        Flavor::Redis => Version::REDIS_6_2,
    }
}

pub fn reads(replica: Identity, version: Version) -> bool {
    let newest = newest(replica);
    version <= newest && (version <= Version::COMMON || version.dialect() == newest.dialect())
}

/// Why the replica cannot load a snapshot of such databases and libraries.
pub fn obstacle(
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
        Some(format!("it cannot load the {} in database {db}", extensions.describe(LoadedBy::Redis8)))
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
