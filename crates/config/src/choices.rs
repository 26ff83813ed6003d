//! The types of settings that are one of several words.

use crate::Word;
use crate::field::Field;
use crate::syntax::{Invalid, Syntax, only, position};

/// Declares an enum whose variants are spelt as the given words. The first is what `Default` gives.
macro_rules! choice {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $name:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $type {
            #[default]
            $($variant),+
        }

        impl $type {
            pub(crate) const NAMES: &[&str] = &[$($name),+];

            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }

        impl Field for $type {
            fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
                *self = [$(Self::$variant),+][position(Self::NAMES, only(words)?)?];
                Ok(())
            }

            fn text(&self, _: Syntax) -> Vec<u8> {
                self.name().into()
            }
        }
    };
}

choice! {
    /// How the leader of a group knows that it may still answer reads.
    GroupReads { Confirm = "confirm", Lease = "lease" }
}

choice! {
    /// The least severe kind of message that is logged.
    LogLevel { Debug = "debug", Verbose = "verbose", Notice = "notice", Warning = "warning", Nothing = "nothing" }
}

choice! {
    LogFormat { Legacy = "legacy", Logfmt = "logfmt", Json = "json" }
}

choice! {
    TimestampFormat { Legacy = "legacy", Iso8601 = "iso8601", Milliseconds = "milliseconds" }
}

choice! {
    /// Where a command that was logged, and fails when it is repeated, stops all that comes after it.
    PropagationErrors { StopNothing = "ignore", StopAll = "panic", StopLink = "panic-on-replicas" }
}

choice! {
    /// What clients are told as the host of a cluster's node.
    EndpointType { Ip = "ip", Hostname = "hostname", Unknown = "unknown-endpoint" }
}

choice! {
    /// Whether a cluster's node must have saved what it tells the others.
    SaveBehavior { Sync = "sync", BestEffort = "best-effort" }
}

choice! {
    /// The service manager to report to.
    Supervised { No = "no", Systemd = "systemd", Auto = "auto", Upstart = "upstart" }
}

impl Supervised {
    /// Whether systemd is to be told, and listens.
    pub fn is_in_effect(self) -> bool {
        matches!(self, Self::Systemd | Self::Auto) && std::env::var_os("NOTIFY_SOCKET").is_some()
    }
}

choice! {
    SyslogFacility {
        Local0 = "local0", Local1 = "local1", Local2 = "local2", Local3 = "local3", Local4 = "local4",
        Local5 = "local5", Local6 = "local6", Local7 = "local7", User = "user", Daemon = "daemon"
    }
}

choice! {
    /// Where a replica keeps a snapshot until all of it has arrived.
    DisklessLoad {
        Disabled = "disabled", OnEmptyDb = "on-empty-db", SwapDb = "swapdb", FlushDb = "flushdb",
        FlushBeforeLoad = "flush-before-load"
    }
}

choice! {
    /// Which clients may do something risky.
    Permission { No = "no", Yes = "yes", Local = "local" }
}

impl Permission {
    /// A local client is one on a loopback address or the Unix socket.
    pub fn allows(self, client_is_local: bool) -> bool {
        self == Permission::Yes || (self == Permission::Local && client_is_local)
    }
}

choice! {
    /// The channels that a user has before any rule names one.
    ChannelDefault { All = "allchannels", None = "resetchannels" }
}

choice! {
    /// Whether a TLS client must show a certificate.
    ClientAuth { No = "no", Yes = "yes", Optional = "optional" }
}

choice! {
    /// Where a client's certificate names a user.
    UserField { CommonName = "CN", Uri = "URI", Off = "off" }
}

choice! {
    AppendFsync { EverySecond = "everysec", Always = "always", No = "no" }
}

choice! {
    /// What a search that runs out of time answers.
    TimeoutPolicy { Auto = "auto", Return = "return", Fail = "fail" }
}

choice! {
    ScorerName {
        Bm25 = "BM25STD",
        Bm25Normalized = "BM25STD.NORM",
        Bm25Tanh = "BM25STD.TANH",
        OldBm25 = "BM25",
        TfIdf = "TFIDF",
        TfIdfByLength = "TFIDF.DOCNORM",
        DisMax = "DISMAX",
        DocumentScore = "DOCSCORE",
        Hamming = "HAMMING"
    }
}

choice! {
    /// Which keys go when memory is full. A volatile policy takes only keys with a deadline.
    EvictionPolicy {
        VolatileLru = "volatile-lru",
        VolatileLfu = "volatile-lfu",
        VolatileRandom = "volatile-random",
        VolatileTtl = "volatile-ttl",
        VolatileLrm = "volatile-lrm",
        AllKeysLru = "allkeys-lru",
        AllKeysLfu = "allkeys-lfu",
        AllKeysRandom = "allkeys-random",
        AllKeysLrm = "allkeys-lrm",
        NoEviction = "noeviction"
    }
}

choice! {
    RdbDialect {
        Redis = "redis",
        Valkey = "valkey",
        Redis62 = "redis-6.2",
        Redis70 = "redis-7.0",
        Redis72 = "redis-7.2",
        Redis74 = "redis-7.4",
        Redis86 = "redis-8.6"
    }
}

choice! {
    /// The releases of Redis that differ in what Ruddle may send them.
    RedisRelease { V62 = "6.2", V70 = "7.0", V72 = "7.2", V74 = "7.4", V82 = "8.2", V86 = "8.6", V88 = "8.8" }
}
