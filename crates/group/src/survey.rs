//! Members keep asking each other how they are. Raft needs none of this: it is for forming a group, for finding nodes
//! that have lost their disks, for the clocks and for operators.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ruddle_keyspace::{boot_ns, boot_time_ns};
use ruddle_raft::{Identity, Members, NodeId};
use serde::{Deserialize, Serialize};

use crate::questions::Question;
use crate::{Group, Outcome};

const PERIOD: Duration = Duration::from_millis(500);
const URGENT_PERIOD: Duration = Duration::from_millis(100);
pub const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub has_loaded: bool,
    /// A server that has not set out to be a member has none.
    pub identity: Option<Identity>,
    pub has_data: bool,
    pub databases: u32,
    /// Its `group-members`.
    pub listed: Vec<String>,
    pub term: u64,
    /// The term and the index of its last entry.
    pub last_entry: (u64, u64),
    pub applied_index: u64,
    /// Only the leader says this.
    pub leading: Option<Leading>,
    pub failure: Option<String>,
    pub wall_ms: i64,
    pub sentinel_port: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leading {
    pub members: Members,
    /// How many entries each node has yet to sync.
    pub lags: BTreeMap<NodeId, u64>,
}

#[derive(Clone)]
pub struct Sighting {
    pub status: Outcome<Status>,
    /// When the question was sent.
    pub asked: Instant,
}

impl Sighting {
    /// The status, if it is that node's.
    pub fn of(&self, node: NodeId) -> Option<&Status> {
        self.status.as_ref().ok().filter(|status| status.identity.is_some_and(|identity| identity.node == node))
    }
}

/// By address.
pub type Sightings = BTreeMap<String, Sighting>;

#[derive(Default)]
pub struct Surveys {
    sightings: Sightings,
    /// When each address was last asked, and whether its answer is still to come.
    asked: BTreeMap<String, (Instant, bool)>,
}

/// Whether a member answers at its address, and can do its part.
pub fn is_well(sightings: &Sightings, members: &Members, node: NodeId) -> bool {
    let status = members.addresses.get(&node).and_then(|address| sightings.get(address)?.of(node));
    status.is_some_and(|status| status.failure.is_none() && status.identity.is_some_and(|it| it.group.is_some()))
}

impl Group {
    pub(crate) fn status(&self) -> Status {
        let (settings, standing) = (self.engine.settings.load(), self.standing.lock());
        let mut status = Status {
            has_loaded: standing.has_loaded,
            identity: standing.identity,
            databases: settings.databases,
            listed: settings.group_members.iter().map(|member| member.as_str().into()).collect(),
            failure: standing.failure.clone(),
            wall_ms: (boot_time_ns() + boot_ns()) / 1_000_000,
            sentinel_port: settings.group_sentinel_port,
            ..Status::default()
        };
        let is_leading = standing.is_leading();
        drop(standing);
        status.has_data = self.durability.holds_data();
        if let Some(running) = self.running() {
            let view = running.node.view();
            (status.term, status.last_entry) = (view.term, (view.last_term, view.last_index));
            let feed = &running.feed;
            status.applied_index = if is_leading { &feed.committed_index } else { &feed.applied_index }.load(Relaxed);
            let lags =
                view.synced.iter().map(|(&node, &synced)| (node, view.last_index.saturating_sub(synced))).collect();
            status.leading = is_leading.then_some(Leading { members: view.members, lags });
        }
        status
    }

    /// The latest word from each address that is surveyed.
    pub(crate) fn sightings(&self) -> Sightings {
        self.surveys.lock().sightings.clone()
    }

    /// Asks those of the addresses whose turn it is, and forgets all others. `own` is this server's, if that is known.
    pub(crate) fn survey(&self, addresses: &[&str], own: Option<&str>, is_urgent: bool) {
        let (mut surveys, now) = (self.surveys.lock(), Instant::now());
        surveys.sightings.retain(|address, _| addresses.contains(&&**address));
        surveys.asked.retain(|address, _| addresses.contains(&&**address));
        for &address in addresses {
            let period = if is_urgent { URGENT_PERIOD } else { PERIOD };
            if surveys.asked.get(address).is_some_and(|&(at, is_open)| is_open || now - at < period) {
                continue;
            }
            surveys.asked.insert(address.into(), (now, true));
            let (group, address, is_own) = (self.arc(), address.to_owned(), own == Some(address));
            tokio::spawn(async move {
                let status = if is_own { Ok(group.status()) } else { group.ask_status(&address).await };
                let mut surveys = group.surveys.lock();
                surveys.asked.insert(address.clone(), (now, false));
                surveys.sightings.insert(address, Sighting { status, asked: now });
            });
        }
    }

    pub(crate) async fn ask_status(&self, address: &str) -> Outcome<Status> {
        let status: Status = self.ask(address, &Question::Status, PATIENCE).await?;
        // A late answer makes its clock seem slow, which is the safe side.
        if let Some(identity) = status.identity {
            self.note_reading(identity.node, status.wall_ms, boot_ns());
        }
        Ok(status)
    }
}
