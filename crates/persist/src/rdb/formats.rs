//! Which form of RDB each reader gets.

use ruddle_config::{RdbDialect, Settings};
use ruddle_resp::peers::{Flavor, Identity, Peers, Release};
use ruddle_types::Registry;

use super::{Dialect, Limits, ReadOptions, Version, WriteOptions};

/// Those who read the later form of the disputed sizes in listpacks.
const UNPADDED: Peers = Peers::redis(8, 8).and_valkey(9, 1);

pub fn read_options(settings: &Settings, extensions: Registry) -> ReadOptions {
    let limits = Limits {
        hash: settings.hash_limits(),
        list: settings.list_limit(),
        set: settings.set_limits(),
        sorted_set: settings.sorted_set_limits(),
    };
    ReadOptions { limits, extensions, verify_checksum: settings.rdbchecksum }
}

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
    let pads_listpacks = !replica.is_among(UNPADDED);
    WriteOptions { dialect, compress, newest: Some(newest(replica)), pads_listpacks, is_final: false }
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
