//! The rows of the commands of replication.

use ruddle_engine::Family;
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Group;

use crate::{info, psync, role, wait};

pub fn family() -> Family {
    vec![(Group::GENERIC, generic_rows()), (Group::SERVER, server_rows())]
}

fn generic_rows() -> Vec<Row> {
    let tips = "request_policy:all_shards response_policy:agg_min";
    let wait = |name, arity, handler| Row::server(name, arity, BLOCKING, handler).acl(Acl::CONNECTION).tips(tips);
    vec![
        wait("wait", 3, wait::wait).doc(
            "3.0.0",
            "numreplicas timeout",
            "Waits until replicas have the connection's writes.",
        ),
        wait("waitaof", 4, wait::wait_aof).doc(
            "7.2.0",
            "numlocal numreplicas timeout",
            "Waits until the connection's writes are synced to the append-only file.",
        ),
    ]
}

fn server_rows() -> Vec<Row> {
    let follow =
        |name| Row::server(name, 3, ADMIN | NOSCRIPT | STALE | NO_ASYNC_LOADING | GLOBAL_LOCK | LOCAL, role::replicaof);
    let (primary, sync) = ("<host port|NO ONE>", ADMIN | NOSCRIPT | NO_ASYNC_LOADING | NO_MULTI | GLOBAL_LOCK);
    vec![
        follow("replicaof").doc("5.0.0", primary, "Makes the server a replica of another, or a primary again."),
        follow("slaveof").doc("1.0.0", primary, "The old name of REPLICAOF."),
        Row::server("failover", -1, ADMIN | NOSCRIPT | STALE | GLOBAL_LOCK | LOCAL, role::failover).doc(
            "6.2.0",
            "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
            "Trades roles with a replica, without losing a write.",
        ),
        Row::server("role", 1, NOSCRIPT | LOADING | STALE | FAST | LOCAL, info::role)
            .acl(Acl::ADMIN | Acl::DANGEROUS)
            .doc("2.8.12", "", "Returns the server's part in replication."),
        Row::server("replconf", -1, ADMIN | NOSCRIPT | LOADING | STALE | ALLOW_BUSY | STEERS_STREAM, psync::replconf)
            .peers(Peers::ALL)
            .doc("3.0.0", "", "Describes a replica to its primary."),
        Row::server("psync", -3, sync, psync::psync).doc(
            "2.8.0",
            "replicationid offset",
            "Asks for the stream of writes from an offset on, or else for a snapshot and the stream.",
        ),
        Row::server("sync", 1, sync, psync::sync).doc("1.0.0", "", "Asks for a snapshot and the stream of writes."),
    ]
}

/// Whether a command on a link concerns neither the data nor a transaction: `REPLCONF`, and the `CLUSTER SETSLOT` with
/// which Valkey tells of its slots that are moving.
pub fn is_about_link(spec: &Spec) -> bool {
    spec.flags.contains(STEERS_STREAM) && !spec.flags.intersects(BEGINS_QUEUE | RUNS_QUEUE)
}
