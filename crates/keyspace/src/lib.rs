//! The keyspace: shards, locking, expiry, the commit log and the snapshot walk.
//!
//! All access goes through a [`Txn`]. It hands out mutable values only inside an [`Edit`], so every change reaches
//! the one record from which watchers, waiters, events, counters, snapshots and the log are served.

mod access;
mod clock;
mod counters;
mod event;
mod keyspace;
mod leases;
mod listeners;
mod lock;
mod log;
mod placement;
mod prefetch;
mod reclaim;
mod shard;
mod snapshot;
mod txn;

pub use access::Tracking;
pub use clock::{LeaseClock, boot_ns, steady_now};
pub use counters::{Census, Counter, Totals};
pub use event::{Change, Event};
pub use keyspace::{Keyspace, RunBlocking};
pub use leases::Lease;
pub use listeners::{Waiter, Watch};
pub use lock::{SHARDS, ShardId, ShardSet, WideToken};
pub use log::{Log, OFFSET_MARK, Readers};
pub use placement::Placement;
pub use prefetch::Lookahead;
pub use shard::DbIndex;
pub use snapshot::Snapshot;
pub use txn::{Compacted, Edit, Eviction, Expiry, Free, NewDeadline, ShardWalk, Step, Txn, Wait, WrongType};

/// What `lock` is built from. The model check compiles that module against its own version of this one.
mod sync {
    pub use std::hint::spin_loop;
    pub use std::sync::atomic::AtomicU8;

    pub use parking_lot::Mutex;

    /// How often to try before giving up the thread: a few microseconds, longer than most commands hold a shard.
    pub const SPINS: u32 = 128;
}
