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
    "only a replica leaves expiry to another server" {
        "import-mode": YesNo, "no", Mutable;
    }
    "in cluster mode, a node has one database, and one address for clients and other nodes" {
        "cluster-databases": Integer(1, INT), "1", Immutable;
        "cluster-announce-client-ipv4": Text, "", Mutable;
        "cluster-announce-client-ipv6": Text, "", Mutable;
        "cluster-announce-client-port": PORT, "0", Mutable;
        "cluster-announce-client-tls-port": PORT, "0", Mutable;
    }
    "Ruddle loads no modules, and accepts only [the lines for those that are built in](migrating.md#modules)" {
        "loadmodule": Words, "", FileOnly;
    }
    "Ruddle's search has no extensions, and one way to split words" {
        "search-ext-load": Text, "", Immutable;
        "search-friso-ini": Text, "", Immutable;
    }
    "Ruddle listens on plain TCP and Unix sockets only" {
        "rdma-port": PORT, "0", Mutable;
        "gopher-enabled": YesNo, "no", Mutable;
    }
    "connections start in RESP2" {
        "client-default-resp": Integer(2, 3), "2", Immutable;
    }
}
