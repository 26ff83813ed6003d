//! The keyspace: shards, locking, expiry, the commit log and the snapshot walk.
//!
//! All access goes through a [`Txn`]. It hands out mutable values only inside an [`Edit`], so every change reaches
//! the one record from which watchers, waiters, events, counters, snapshots and the log are served.
//!
//! It has three layers, each of which uses only those before it: the shared state, which a [`Keyspace`] holds together;
//! the transactions in `txn`; and the [`Snapshot`] walk, which runs transactions of its own.

mod access;
mod clock;
mod counters;
mod dbs;
mod event;
mod eviction;
mod keyspace;
mod labels;
mod last_writes;
mod listeners;
mod lock;
mod log;
mod placement;
mod prefetch;
mod reclaim;
mod shard;
mod snapshot;
mod snapshot_backlog;
mod txn;
mod waiters;

pub use access::Tracking;
pub use clock::{DataClock, LeaseClock, Renewer, boot_ns, boot_time_ns, steady_now};
pub use counters::{Census, Counter, Totals};
pub use event::{Change, ChangeKind, Event, KeyChange};
pub use keyspace::{Keyspace, RunBlocking};
pub use labels::LabelHash;
pub use listeners::Watch;
pub use lock::{GlobalLock, SHARDS, ShardId, ShardSet, Wait};
pub use log::{EntryNumber, Log, OFFSET_MARK, Readers};
pub use placement::Placement;
pub use prefetch::Lookahead;
pub use shard::DbIndex;
pub use snapshot::Snapshot;
pub use txn::{Compacted, Edit, Eviction, Expiry, Free, NewDeadline, ShardWalk, Step, Txn, WrongType};
pub use waiters::{Awaited, Place, ReadyKey, Waiter, Waiters};

/// What `lock` is built from. The model check compiles that module against its own version of this one.
mod sync {
    pub use std::hint::spin_loop;
    pub use std::sync::atomic::AtomicU8;

    pub use parking_lot::Mutex;

    /// How often to try before giving up the thread: a few microseconds, longer than most commands hold a shard.
    pub const SPINS: u32 = 128;
}
