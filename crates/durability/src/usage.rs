//! Between an entry's access bits and what `RESTORE` and RDB files say about a key's use.

use ruddle_config::EvictionPolicy::*;
use ruddle_config::Settings;
use ruddle_keyspace::{Tracking, Txn};
use ruddle_persist::rdb::Usage;
use ruddle_types::{Entry, UnixMs};

pub fn access_bits(usage: Usage, txn: &Txn) -> u32 {
    match usage {
        Usage::IdleSeconds(seconds) => txn.tracking().with_idle_seconds(seconds, txn.now()),
        Usage::Frequency(count) => txn.tracking().with_frequency(count, txn.now()),
    }
}

/// A file says it only under a policy that goes by it.
pub fn worth_saving(entry: &Entry, settings: &Settings, now: UnixMs) -> Option<Usage> {
    let (tracking, access) = (Tracking::of(settings), entry.access());
    match settings.maxmemory_policy {
        VolatileLfu | AllKeysLfu => tracking.frequency(access, now).map(Usage::Frequency),
        VolatileLru | AllKeysLru | VolatileLrm | AllKeysLrm => {
            tracking.idle_seconds(access, now).map(|seconds| Usage::IdleSeconds(seconds.into()))
        }
        VolatileRandom | AllKeysRandom | VolatileTtl | NoEviction => None,
    }
}
