//! Directives that promise something the server does not do. Each is accepted only at a value that is true of it.

use super::directive::{Directive, Effect};
use super::{INT, PORT, row};
use crate::syntax::Syntax::*;

macro_rules! pinned {
    ($($reason:literal {
        $($($name:literal)|+: $syntax:expr, $default:literal $(or $also:literal)*, $access:ident;)+
    })+) => {
        pub(crate) static PINNED: &[Directive] = &[$($(
            row!($($name)|+: $syntax, $default, $access, Effect::Pinned { reason: $reason, also: &[$($also),*] }),
        )+)+];
    };
}

pinned! {
    "rustls reads only keys that are not encrypted" {
        "tls-key-file-pass": Text, "", Mutable;
        "tls-client-key-file-pass": Text, "", Mutable;
    }
    "rustls exchanges keys over elliptic curves only" {
        "tls-dh-params-file": Text, "", Mutable;
    }
    "a certificate does not log a client in" {
        "tls-auth-clients-user": OneOf(&["CN", "URI", "off"]), "off", Mutable;
    }
    "certificates are reloaded by CONFIG SET only" {
        "tls-auto-reload-interval": Integer(0, INT), "0", Mutable;
    }
    "only a replica leaves expiry to another server" {
        "import-mode": YesNo, "no", Mutable;
    }
    "a node of a cluster has one database, and one address for clients and other nodes" {
        "cluster-databases": Integer(1, INT), "1", Immutable;
        "cluster-announce-client-ipv4": Text, "", Mutable;
        "cluster-announce-client-ipv6": Text, "", Mutable;
        "cluster-announce-client-port": PORT, "0", Mutable;
        "cluster-announce-client-tls-port": PORT, "0", Mutable;
    }
    "Ruddle loads no modules, and accepts only [the lines for those that are built in](migrating.md#modules)" {
        "loadmodule": Words, "", FileOnly;
    }
    "Ruddle logs in Redis's format" {
        "log-format": OneOf(&["legacy", "logfmt", "json"]), "legacy", Mutable;
        "log-timestamp-format": OneOf(&["legacy", "iso8601", "milliseconds"]), "legacy", Mutable;
    }
    "Ruddle listens on plain TCP and Unix sockets only" {
        "socket-mark-id": Integer(0, u32::MAX as i128), "0", Immutable;
        "unixsocketgroup": Text, "", Immutable;
        "mptcp": YesNo, "no", Immutable;
        "rdma-port": PORT, "0", Mutable;
        "gopher-enabled": YesNo, "no", Mutable;
    }
    "Ruddle seeds its hashing at random" {
        "hash-seed": Text, "", Immutable;
    }
    "connections start in RESP2" {
        "client-default-resp": Integer(2, 3), "2", Immutable;
    }
}
