//! Settings, and the redis.conf format that holds them.
//!
//! One table describes every directive. Reading files and arguments, `CONFIG GET`, `SET` and `REWRITE`, and the
//! reference in the manual all derive from it.

#![forbid(unsafe_code)]

mod arguments;
mod encodings;
mod events;
mod field;
mod group;
mod line;
mod load;
mod manual;
mod modules;
mod names;
mod rewrite;
mod runtime;
mod slot_metrics;
mod syntax;
mod table;
mod time_series;
mod values;

pub use events::EventClasses;
pub use group::{MOST_MEMBERS, MemberAddress};
pub use line::plain_line;
pub use load::{ConfigFile, LoadError, Loaded, is_secret_setting, load, load_pairs};
pub use manual::reference_tables;
pub use modules::{AssumedModules, OLD_SEARCH_NAMES};
pub use rewrite::{RewriteError, replace_file};
pub use runtime::{Changed, Protected, SetError};
pub use slot_metrics::SlotMetrics;
pub use table::{Settings, Unused};
pub use time_series::{Aggregator, ChunkEncoding, ChunkSize, DefaultRule, DuplicatePolicy, ValueDifference};
pub use values::{
    AppendFsync, BindAddress, ByteShare, ChannelDefault, ClientAuth, DisklessLoad, EndpointType, EvictionPolicy,
    GroupReads, LogLevel, OutputLimit, OutputLimits, Permission, PowerOfTwo, Primary, RdbDialect, RedisRelease,
    Repeated, SaveBehavior, SaveRule, ScorerName, ShutdownFlags, Supervised, SyslogFacility, TimeoutPolicy, UserField,
    parse_host,
};

/// One argument of a directive, with its quotes and escapes resolved.
type Word = Vec<u8>;
