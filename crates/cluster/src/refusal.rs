//! Why a request is not served here, and how a client or a script is told.

use ruddle_engine::client::Client;
use ruddle_engine::{Error, ErrorKind};
use ruddle_resp::Slot;

use crate::{NodeIndex, Routes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    CrossSlot,
    Unassigned,
    Down,
    DownForWrites,
    /// Its keys are on both sides of a migration.
    Split,
    Ask(Slot, NodeIndex),
    Moved(Slot, NodeIndex),
}

impl Refusal {
    pub fn text(self, routes: &Routes, client: &Client) -> String {
        let redirect = |code, slot, NodeIndex(node)| {
            let endpoint = &routes.nodes[usize::from(node)];
            let port = if client.peer.is_tls { endpoint.tls_port } else { endpoint.port };
            format!("{code} {slot} {}:{port}", endpoint.host)
        };
        match self {
            Self::CrossSlot => "CROSSSLOT Keys in request don't hash to the same slot".into(),
            Self::Unassigned => "CLUSTERDOWN Hash slot not served".into(),
            Self::Down => "CLUSTERDOWN The cluster is down".into(),
            Self::DownForWrites => "CLUSTERDOWN The cluster is down and only accepts read commands".into(),
            Self::Split => "TRYAGAIN Multiple keys request during rehashing of slot".into(),
            Self::Ask(slot, node) => redirect("ASK", slot, node),
            Self::Moved(slot, node) => redirect("MOVED", slot, node),
        }
    }

    pub fn for_client(self, routes: &Routes, client: &Client) -> Error {
        Error::text(self.text(routes, client)).with_kind(ErrorKind::Redirected)
    }

    /// A script cannot follow a redirection, so it has errors of its own.
    pub fn for_script(self, command: &str) -> Error {
        let text = match self {
            Self::CrossSlot => {
                format!("ERR Command '{command}' in script attempted to access keys that don't hash to the same slot")
            }
            Self::Split => format!(
                "ERR Unable to execute command '{command}' in script because undeclared keys were accessed during \
                 rehashing of the slot"
            ),
            Self::Unassigned => "ERR Script attempted to access a slot not served".into(),
            Self::Down => "ERR Script attempted to execute a command while the cluster is down".into(),
            Self::DownForWrites => {
                "ERR Script attempted to execute a write command while the cluster is down and readonly".into()
            }
            Self::Ask(..) | Self::Moved(..) => {
                "ERR Script attempted to access a non local key in a cluster node".into()
            }
        };
        Error::text(text).with_kind(ErrorKind::Redirected)
    }
}
