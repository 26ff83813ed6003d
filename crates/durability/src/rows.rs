//! The rows of the commands that write or read the formats of the files.

use ruddle_engine::Family;
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Group;

use crate::{dump, flush, save};

pub fn family() -> Family {
    vec![(Group::SERVER, flush::rows()), (Group::GENERIC, generic_rows()), (Group::SERVER, server_rows())]
}

fn generic_rows() -> Vec<Row> {
    vec![
        Row::server("dump", 2, READONLY, dump::dump).key(1, RO | ACCESS).tips("nondeterministic_output").doc(
            "2.6.0",
            "key",
            "Returns a value in the form that RESTORE takes.",
        ),
        // A payload may bring links, which a later command of the same transaction follows.
        Row::server("restore", -4, WRITE | DENYOOM | ROAMS, dump::restore)
            .peers_by_payload(Peers::ALL, dump::for_peer)
            .key(1, OW | UPDATE)
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .doc(
                "2.6.0",
                "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
                "Makes a key from what DUMP returned.",
            ),
        Row::server("restore-asking", -4, WRITE | DENYOOM | ASKING | ROAMS, dump::restore)
            .peers_by_payload(Peers::ALL, dump::for_peer)
            .key(1, OW | UPDATE)
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .doc(
                "3.0.0",
                "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
                "As RESTORE, also in a slot that is being imported. MIGRATE sends it.",
            ),
    ]
}

fn server_rows() -> Vec<Row> {
    let flags = ADMIN | NOSCRIPT | NO_ASYNC_LOADING | LOCAL;
    vec![
        Row::server("save", 1, flags | NO_MULTI | GLOBAL_LOCK, save::save).doc(
            "1.0.0",
            "",
            "Writes the RDB file, and replies when it is safe.",
        ),
        Row::server("bgsave", -1, flags | GLOBAL_LOCK, save::bgsave).doc(
            "1.0.0",
            "[SCHEDULE]",
            "Writes the RDB file in the background.",
        ),
        Row::server("bgrewriteaof", 1, flags, save::bgrewriteaof).doc(
            "1.0.0",
            "",
            "Rewrites the append-only file in the background.",
        ),
        Row::server("lastsave", 1, LOADING | STALE | FAST | LOCAL, save::lastsave)
            .acl(Acl::ADMIN | Acl::DANGEROUS)
            .tips("nondeterministic_output")
            .doc("1.0.0", "", "Returns the time of the last successful save."),
    ]
}
