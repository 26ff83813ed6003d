//! Settings, and the redis.conf format that holds them.
//!
//! One table describes every directive. Reading files and arguments, `CONFIG GET`, `SET` and `REWRITE`, and the
//! reference in the manual all derive from it.

#![forbid(unsafe_code)]

mod arguments;
mod choices;
mod encodings;
mod events;
mod field;
mod group;
mod line;
mod load;
mod locale;
mod manual;
mod modules;
mod names;
mod replace;
mod rewrite;
mod runtime;
mod slot_metrics;
mod syntax;
mod table;
mod time_series;
mod values;

pub use choices::{
    AppendFsync, ChannelDefault, ClientAuth, DisklessLoad, EndpointType, EvictionPolicy, GroupReads, LogFormat,
    LogLevel, Permission, PropagationErrors, RdbDialect, RedisRelease, SaveBehavior, ScorerName, Supervised,
    SyslogFacility, TimeoutPolicy, TimestampFormat, UserField,
};
pub use events::EventClasses;
pub use group::{MOST_MEMBERS, MemberAddress};
pub use line::plain_line;
pub use load::{ConfigFile, LoadError, Loaded, is_secret_setting, load, load_pairs};
pub use locale::Locale;
pub use manual::reference_tables;
pub use modules::{AssumedModules, OLD_SEARCH_NAMES};
pub use replace::replace_file;
pub use rewrite::RewriteError;
pub use runtime::{Changed, Protected, SetError};
pub use slot_metrics::SlotMetrics;
pub use table::{Settings, Unused};
pub use time_series::{Aggregator, ChunkEncoding, ChunkSize, DefaultRule, DuplicatePolicy, ValueDifference};
pub use values::{
    BindAddress, ByteShare, OutputLimit, OutputLimits, PowerOfTwo, Primary, Repeated, SaveRule, ShutdownFlags,
    parse_host,
};

/// One argument of a directive, with its quotes and escapes resolved.
type Word = Vec<u8>;
