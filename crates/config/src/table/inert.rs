//! Directives that change nothing here. Each is checked, remembered and reported, and the log gives the reason.

use super::directive::{Directive, Effect};
use super::{INT, LONG, ULONG, row};
use crate::syntax::Syntax::*;

macro_rules! inert {
    ($($reason:literal { $($($name:literal)|+: $syntax:expr, $default:literal, $access:ident;)+ })+) => {
        pub(crate) static INERT: &[Directive] = &[$($(
            row!($($name)|+: $syntax, $default, $access, Effect::Inert { reason: $reason }),
        )+)+];
    };
}

inert! {
    "Ruddle reads the RDB versions that it knows, and starts every AOF with an RDB file" {
        "rdb-version-check": OneOf(&["strict", "relaxed"]), "strict", Mutable;
        "aof-use-rdb-preamble": YesNo, "yes", Mutable;
    }
    "a replica gets snapshot and stream over one TCP connection, in writes that Ruddle gathers itself" {
        "repl-disable-tcp-nodelay": YesNo, "no", Mutable;
        "repl-mptcp": YesNo, "no", Immutable;
        "repl-rdb-channel": YesNo, "yes", Hidden;
        "dual-channel-replication-enabled": YesNo, "no", Mutable;
        "replica-full-sync-buffer-limit": Memory(0, LONG), "0", Mutable;
    }
    "the files of a full sync are never kept" {
        "rdb-del-sync-files": YesNo, "no", Mutable;
    }
    "slots move key by key, with MIGRATE" {
        "cluster-slot-migration-handoff-max-lag-bytes": Memory(0, LONG), "1048576", Mutable;
        "cluster-slot-migration-log-max-len": Integer(0, LONG), "1000", Mutable;
        "cluster-slot-migration-write-pause-timeout": Integer(0, LONG), "10000", Mutable;
        "cluster-slot-migration-max-archived-tasks": Integer(1, INT), "32", Hidden;
        "cluster-slot-migration-sync-buffer-drain-timeout": Integer(0, LONG), "60000", Hidden;
        "slot-migration-max-failover-repl-bytes": Memory(-1, ULONG), "0", Mutable;
    }
    "a heartbeat always tells of a tenth of the nodes" {
        "cluster-message-gossip-perc": Integer(1, 100), "10", Hidden;
    }
    "whoever finds a key that is due removes it" {
        "lazyexpire-nested-arbitrary-keys": YesNo, "yes", Hidden;
    }
    "Ruddle does not report it" {
        "key-memory-histograms": YesNo, "no", Mutable;
        "cluster-compatibility-sample-ratio": Integer(0, 100), "0", Mutable;
    }
    "the 'threads' setting gives the number of workers, and each does its own I/O" {
        "io-threads": Integer(1, 256), "1", Immutable;
        "io-threads-do-reads": YesNo, "no", Immutable;
        "io-threads-always-active": YesNo, "no", Hidden;
        "events-per-io-thread": Integer(0, INT), "2", Mutable;
        "lookahead": Integer(1, INT), "16", Mutable;
        "prefetch-batch-max-size": Integer(0, 128), "16", Mutable;
        "max-new-tls-connections-per-cycle": Integer(1, 1000), "1", Mutable;
        "max-new-connections-per-cycle": Integer(1, 1000), "10", Mutable;
    }
    "Ruddle paces its own background work" {
        "activerehashing": YesNo, "yes", Mutable;
        "active-expire-effort": Integer(1, 10), "1", Mutable;
        "dynamic-hz": YesNo, "yes", Mutable;
        "jemalloc-bg-thread": YesNo, "yes", Mutable;
    }
    "Ruddle decides by a value's size where to free it" {
        "lazyfree-lazy-eviction": YesNo, "no", Mutable;
        "lazyfree-lazy-expire": YesNo, "no", Mutable;
        "lazyfree-lazy-server-del": YesNo, "no", Mutable;
        "lazyfree-lazy-user-del": YesNo, "no", Mutable;
        "lazyfree-lazy-user-flush": YesNo, "no", Mutable;
        "replica-lazy-flush" | "slave-lazy-flush": YesNo, "no", Mutable;
    }
    "Ruddle always validates what it loads" {
        "sanitize-dump-payload": OneOf(&["no", "yes", "clients"]), "no", Mutable;
    }
    "a reply shares a string of 32 KB or more, and copies a shorter one" {
        "min-io-threads-avoid-copy-reply": Integer(0, INT), "7", Hidden;
        "min-string-size-avoid-copy-reply": Integer(0, INT), "16384", Hidden;
        "min-string-size-avoid-copy-reply-threaded": Integer(0, INT), "65536", Hidden;
    }
    "Ruddle does not fork to save, and leaves CPU and memory policy to the system" {
        "disable-thp": YesNo, "yes", Immutable;
        "oom-score-adj": OneOf(&["no", "yes", "relative", "absolute"]), "no", Mutable;
        "oom-score-adj-values": Words, "0 200 800", Mutable;
        "server-cpulist" | "server_cpulist": Text, "", Immutable;
        "bio-cpulist" | "bio_cpulist": Text, "", Immutable;
        "aof-rewrite-cpulist" | "aof_rewrite_cpulist": Text, "", Immutable;
        "bgsave-cpulist" | "bgsave_cpulist": Text, "", Immutable;
        "ignore-warnings": Text, "", Mutable;
    }
    "Ruddle's log has no logo or crash report" {
        "always-show-logo": YesNo, "no", Immutable;
        "crash-log-enabled": YesNo, "yes", Mutable;
        "crash-memcheck-enabled": YesNo, "yes", Mutable;
    }
    "Ruddle keeps its command line, less its secrets, as its process title" {
        "set-proc-title": YesNo, "yes", Immutable;
        "proc-title-template": Text, "{title} {listen-addr} {server-mode}", Mutable;
    }
    "Ruddle packs sparse and dense arrays alike" {
        "array-sparse-kmin": Integer(0, 256), "5", Mutable;
    }
    "Ruddle loads no modules" {
        "enable-module-command": OneOf(&["no", "yes", "local"]), "no", Immutable;
    }
    "Ruddle has no RDMA" {
        "rdma-bind": Words, "", Mutable;
        "rdma-completion-vector": Integer(-1, 1024), "-1", Immutable;
        "rdma-rx-size": Memory(0, LONG), "1048576", Immutable;
    }
    "Ruddle always presents itself as Redis" {
        "extended-redis-compatibility": YesNo, "no", Mutable;
    }
    "only Redis's own debugging uses it" {
        "aof-disable-auto-gc": YesNo, "no", Hidden;
        "loading-process-events-interval-bytes": Memory(1024, INT), "2097152", Hidden;
        "debug-context": Text, "", Hidden;
        "use-exit-on-panic": YesNo, "no", Hidden;
        "watchdog-period": Integer(0, INT), "0", Hidden;
        "enable-debug-assert": YesNo, "no", Immutable;
    }
    "a query over many time series does not go to other nodes" {
        "ts-num-threads": Integer(1, 16), "3", Mutable;
        "ts-libmr-protocol": OneOf(&["INTERNAL", "GEARS"]), "INTERNAL", Immutable;
    }
    "a search runs on the thread of its connection, and an index leaves no garbage" {
        "search-workers": Integer(0, 8192), "0", Mutable;
        "search-min-operation-workers": Integer(0, 8192), "4", Mutable;
        "search-workers-priority-bias-threshold": Integer(0, LONG), "1", Immutable;
        "search-threads": Integer(1, LONG), "20", Immutable;
        "search-io-threads": Integer(1, LONG), "1", Immutable;
        "search-bg-index-sleep-gap": Integer(1, LONG), "100", Immutable;
        "search-tiered-hnsw-buffer-limit": Integer(0, LONG), "1024", Immutable;
        "search-max-doctablesize": Integer(1, LONG), "1000000", Immutable;
        "search-union-iterator-heap": Integer(1, LONG), "20", Mutable;
        "search-vss-max-resize": Integer(0, LONG), "0", Mutable;
        "search-partial-indexed-docs": YesNo, "no", Immutable;
        "search-no-mem-pools": YesNo, "no", Immutable;
        "search-no-gc": YesNo, "no", Immutable;
        "search-gc-scan-size": Integer(1, LONG), "100", Mutable;
        "search-fork-gc-run-interval": Integer(1, LONG), "30", Mutable;
        "search-fork-gc-retry-interval": Integer(1, LONG), "5", Mutable;
        "search-fork-gc-clean-threshold": Integer(0, LONG), "100", Mutable;
        "search-fork-gc-sleep-before-exit": Integer(0, LONG), "0", Mutable;
        "search-indexer-yield-every-ops": Integer(1, LONG), "1000", Mutable;
    }
    "a search does not go to other nodes" {
        "search-conn-per-shard": Integer(0, LONG), "0", Mutable;
        "search-cursor-reply-threshold": Integer(1, LONG), "1", Mutable;
        "search-topology-validation-timeout": Integer(0, LONG), "30000", Mutable;
    }
    "it tunes a part of Redis's search that Ruddle's does not have" {
        "search-enable-unstable-features": YesNo, "no", Mutable;
        "search-min-phonetic-term-len": Integer(1, LONG), "3", Mutable;
        "search-on-oom": OneOf(&["return", "fail", "ignore"]), "return", Mutable;
        "search-raw-docid-encoding": YesNo, "no", Immutable;
        "search-_bg-index-mem-pct-thr": Integer(0, 100), "100", Hidden;
        "search-_bg-index-oom-pause-time": Integer(0, LONG), "0", Hidden;
        "search-_free-resource-on-thread": YesNo, "yes", Hidden;
        "search-_numeric-compress": YesNo, "no", Hidden;
        "search-_numeric-ranges-parents": Integer(0, 2), "0", Hidden;
        "search-_print-profile-clock": YesNo, "yes", Hidden;
        "search-_prioritize-intersect-union-children": YesNo, "no", Hidden;
    }
    "Redis itself ignores it" {
        "list-max-ziplist-entries": Text, "", FileOnly;
        "list-max-ziplist-value": Text, "", FileOnly;
        "lua-replicate-commands": Text, "", FileOnly;
    }
}
