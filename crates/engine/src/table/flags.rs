//! The flags of commands and of their keys, and ACL categories. Their names in lower case are those of `COMMAND`.

/// Declares a set of flags, and each of them as a plain constant too, to keep the table's rows short.
macro_rules! flags {
    ($(#[$doc:meta])* $set:ident { $($(#[doc = $flag_doc:literal])* $flag:ident = $bit:literal),* $(,)? }) => {
        bitflags::bitflags! {
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $set: u64 { $($(#[doc = $flag_doc])* const $flag = 1 << $bit;)* }
        }
        $(pub const $flag: $set = $set::$flag;)*
    };
}

flags! {
    Flags {
        WRITE = 0,
        READONLY = 1,
        DENYOOM = 2,
        ADMIN = 3,
        PUBSUB = 4,
        NOSCRIPT = 5,
        BLOCKING = 6,
        LOADING = 7,
        STALE = 8,
        SKIP_MONITOR = 9,
        SKIP_SLOWLOG = 10,
        FAST = 11,
        NO_AUTH = 12,
        NO_MANDATORY_KEYS = 13,
        NO_ASYNC_LOADING = 14,
        NO_MULTI = 15,
        MOVABLEKEYS = 16,
        ALLOW_BUSY = 17,
        ASKING = 18,
        /// Ours: the handler touches keys that it cannot declare, so it runs under the global lock.
        GLOBAL_LOCK = 24,
        /// Ours: the handler locks shards one at a time, and needs the global lock only inside a transaction.
        ROAMS = 25,
        /// Ours: it runs at once after `MULTI`, instead of being queued.
        UNQUEUED = 26,
        /// Ours: a RESP2 client may send it while subscribed.
        SUBSCRIBER = 27,
        /// Ours: it opens a transaction.
        BEGINS_QUEUE = 28,
        /// Ours: it runs the queued commands, and so needs whatever they need.
        RUNS_QUEUE = 29,
        /// Ours: it is no write, yet has effects that a read-only script or a paused server must not cause.
        SIDE_EFFECTS = 30,
        /// Ours: watchdogs send it, so it must not succeed while writes cannot.
        HEALTH_CHECK = 31,
        /// Ours: an AOF or a replication stream may hold it, although it has no key to read or write.
        REPLAYABLE = 32,
        /// Ours: it does not count as the command that `CLIENT CACHING` was meant for.
        KEEPS_CACHING = 33,
        /// Ours: it runs on either side of a slot's migration, whichever keys are there.
        MOVES_KEYS = 35,
        /// Ours: its reply shows something that any write may have changed, so it waits for the whole log.
        SEES_ALL = 36,
        /// Ours: it counts as a write, but says nothing new about the source of a cached value.
        FILLS_CACHE = 37,
        /// Ours: in a replication stream it concerns the link and not the data.
        STEERS_STREAM = 38,
        /// Ours: it needs every shard, besides the global lock.
        ALL_SHARDS = 39,
        /// Ours: it has one key, never waits, and takes microseconds unless its request or its reply is long. So a run
        /// of it is timed as a whole.
        BRIEF = 40,
        /// Ours: it runs a script, which [may do without](crate::ServerContext::may_begin_alone) the global lock.
        RUNS_SCRIPT = 44,
        /// Ours: it is about one server, so in a group it runs on the member that the client has dialled.
        LOCAL = 48,
        /// Ours: any member of a group can run it. If it changes the session, that travels with it to the leader.
        PORTABLE = 49,
    }
}

impl Flags {
    /// The flags that `COMMAND` shows.
    pub const PUBLIC: Self = Self::from_bits_truncate((1 << 24) - 1);
}

flags! {
    /// What a command does with a key.
    KeyFlags {
        RO = 0,
        RW = 1,
        OW = 2,
        RM = 3,
        ACCESS = 4,
        UPDATE = 5,
        INSERT = 6,
        DELETE = 7,
        NOT_KEY = 8,
        INCOMPLETE = 9,
        VARIABLE_FLAGS = 10,
    }
}

bitflags::bitflags! {
    /// The ACL categories of Redis itself. The table gives the bits above them to families that bring their own.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Acl: u64 {
        const KEYSPACE = 1 << 0;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const ARRAY = 1 << 21;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
    }
}
