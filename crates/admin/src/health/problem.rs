//! The things that can be wrong with a server, and what each means for its clients.

use std::borrow::Cow;

use ruddle_engine::Error;

/// From the least to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// Requests succeed, but a safeguard is gone or a limit is near.
    Risk,
    /// Some requests fail, and another server would do no better for them.
    Partial,
    NoWrites,
    /// Clients should go elsewhere, although this server would answer them `PING`.
    NoData,
    /// `PING` fails, or would give a false picture.
    NoService,
}

impl Impact {
    pub fn name(self) -> &'static str {
        match self {
            Self::Risk => "risk",
            Self::Partial => "partial",
            Self::NoWrites => "no_writes",
            Self::NoData | Self::NoService => "not_ready",
        }
    }
}

macro_rules! kinds {
    ($($kind:ident: $name:literal, $impact:ident, $code:literal, $summary:literal;)+) => {
        /// Of two with the same impact, the earlier is the one that a client would be told of.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($kind),+
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),+];

            /// Its label in the metrics.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),+ }
            }

            pub fn impact(self) -> Impact {
                match self { $(Self::$kind => Impact::$impact),+ }
            }

            fn code(self) -> &'static str {
                match self { $(Self::$kind => $code),+ }
            }

            /// It names no address and no figure.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$kind => $summary),+ }
            }
        }
    };
}

// The code is what a probe answers, so those that fail no probe have none.
kinds! {
    Stopping: "stopping", NoService, "ERR", "The server is shutting down.";
    DiskHangs: "disk_hangs", NoService, "MISCONF", "The disk hangs, so writes get no answer.";
    DiskFails: "disk_fails", NoService, "MISCONF", "The disk fails, so writes are refused.";
    RefusesStale: "refuses_stale", NoService, "MASTERDOWN", "Reads are refused while there is no link to the primary.";
    DataLost: "data_lost", NoService, "MASTERDOWN", "This primary may have lost writes in a restart, and serves no data.";
    Inconsistent: "inconsistent", NoService, "MASTERDOWN", "This replica's data is unfit, so reads are refused.";
    Loading: "loading", NoService, "LOADING", "The data is being loaded, so commands are refused.";
    Busy: "busy", NoService, "BUSY", "A script is running too long, so commands are refused.";
    NeverSynced: "never_synced", NoService, "MASTERDOWN", "This replica has never had its primary's data.";
    MemberFailed: "member_failed", NoService, "MISCONF", "This member cannot do its part.";
    NotJoined: "not_joined", NoService, "MASTERDOWN", "This server has not joined its group yet.";
    Removed: "removed", NoService, "MASTERDOWN", "This server has been removed from its group, and its data is old.";
    NoLeader: "no_leader", NoService, "MASTERDOWN", "This member has no leader, so requests wait and then fail.";
    CatchingUp: "catching_up", NoService, "LOADING", "This member is catching up with its group.";

    ClusterDown: "cluster_down", NoData, "CLUSTERDOWN", "The cluster is down, so commands on keys are refused.";
    ReplicationStopped: "replication_stopped", NoData, "MASTERDOWN", "Replication has stopped, and the data falls behind.";
    Paused: "paused", NoData, "PAUSED", "All commands are paused.";

    ClusterReadOnly: "cluster_read_only", NoWrites, "CLUSTERDOWN", "The cluster is down, so writes are refused.";
    TooFewReplicas: "too_few_replicas", NoWrites, "NOREPLICAS", "Too few replicas keep up, so writes are refused.";
    MemoryFull: "memory_full", NoWrites, "OOM", "Memory is full, so writes that add data are refused.";
    WritesPaused: "writes_paused", NoWrites, "PAUSED", "Writes are paused.";

    ClientsFull: "clients_full", Partial, "", "New connections are refused.";
    SlotsUnserved: "slots_unserved", Partial, "", "Some slots are not served, so commands on their keys fail.";
    WatchedPrimaryDown: "watched_primary_down", Partial, "", "A watched primary is down.";

    PrimaryLost: "primary_lost", Risk, "", "This replica is not following its primary, and its data may be old.";
    PrimarySilent: "primary_silent", Risk, "", "The primary is silent, and the data here may be old.";
    WritesSkipped: "writes_skipped", Risk, "", "Some of the primary's writes failed here, so the data may differ.";
    ReplicaLost: "replica_lost", Risk, "", "A replica has gone.";
    ReplicaSilent: "replica_silent", Risk, "", "A replica does not confirm what it is sent.";
    ReplicaRefused: "replica_refused", Risk, "", "A replica cannot follow this server.";
    NodeDown: "node_down", Risk, "", "Not all nodes of the cluster answer.";
    MemberDown: "member_down", Risk, "", "Not all members of the group do their part.";
    NoQuorum: "no_quorum", Risk, "", "Too few sentinels answer for a failover.";
    CannotVote: "cannot_vote", Risk, "", "This sentinel cannot write its file, and does not vote until it can.";
    Tilted: "tilted", Risk, "", "This sentinel's clock has jumped or stood still, so it takes no action for a while.";
    WatchedReplicaDown: "watched_replica_down", Risk, "", "A watched replica is down.";
    SentinelDown: "sentinel_down", Risk, "", "Another sentinel is down.";
    SaveFailed: "save_failed", Risk, "", "The last snapshot failed. The server's log says why.";
    RewriteFailed: "rewrite_failed", Risk, "", "The last rewrite of the AOF failed. The server's log says why.";
    SideFileFailed: "side_file_failed", Risk, "", "The last side file could not be kept. The server's log says why.";
    MemoryNearlyFull: "memory_nearly_full", Risk, "", "Memory is close to the limit, beyond which writes are refused.";
    ClientsNearlyFull: "clients_nearly_full", Risk, "", "Connections are close to maxclients.";
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub kind: Kind,
    /// The first word of the error that a client gets.
    pub code: Cow<'static, str>,
    /// Sentences with the addresses, figures and causes.
    pub details: Vec<String>,
}

/// At most one of each kind.
#[derive(Default)]
pub(super) struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn add(&mut self, kind: Kind) -> &mut Problem {
        let place = self.0.iter().position(|problem| problem.kind == kind).unwrap_or_else(|| {
            self.0.push(Problem { kind, code: kind.code().into(), details: Vec::new() });
            self.0.len() - 1
        });
        &mut self.0[place]
    }

    pub fn explain(&mut self, kind: Kind, detail: String) {
        self.add(kind).details.push(detail);
    }

    /// For a state whose error tells more than its kind does.
    pub fn quote(&mut self, kind: Kind, error: &Error) {
        let problem = self.add(kind);
        if let Error::Reply(_, text) = error {
            let text = String::from_utf8_lossy(text);
            problem.code = text.split(' ').next().unwrap_or_default().to_owned().into();
            problem.details.push(format!("Clients get: {text}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_each_kind_under_its_impact() {
        let manual = include_str!("../../../../docs/dashboard.md");
        for kind in Kind::ALL {
            let (impact, name) = (format!("| `{}` |", kind.impact().name()), format!("`{}`", kind.name()));
            assert!(manual.lines().any(|line| line.starts_with(&impact) && line.contains(&name)), "{name}");
            assert_eq!(kind.code().is_empty(), kind.impact() < Impact::NoWrites, "{name}");
        }
    }
}
