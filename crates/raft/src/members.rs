//! Who is in a group.

use std::collections::{BTreeMap, BTreeSet};

use openraft::BasicNode;
use serde::{Deserialize, Serialize};

use crate::Membership;

/// Drawn at random for each set of files, so a node that has lost its disk is another node.
pub type NodeId = u64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    /// During a change there are two sets, the old and the new, and each decision needs a majority of both.
    pub voters: Vec<BTreeSet<NodeId>>,
    /// As `host:port`. Those who are in no set of voters are learners.
    pub addresses: BTreeMap<NodeId, String>,
}

impl Members {
    pub fn of_voters(addresses: BTreeMap<NodeId, String>) -> Self {
        Self { voters: vec![addresses.keys().copied().collect()], addresses }
    }

    pub fn is_voter(&self, id: NodeId) -> bool {
        self.voters.iter().any(|voters| voters.contains(&id))
    }

    pub fn is_sole_voter(&self, id: NodeId) -> bool {
        self.is_voter(id) && self.voters.iter().all(|voters| voters.len() == 1 && voters.contains(&id))
    }

    /// The voters that the group has, or is changing to.
    pub fn latest_voters(&self) -> BTreeSet<NodeId> {
        self.voters.last().cloned().unwrap_or_default()
    }

    /// A lost node and the one that replaces it share an address for a while.
    pub fn at<'a>(&'a self, address: &'a str) -> impl Iterator<Item = NodeId> + 'a {
        self.addresses.iter().filter(move |(_, known)| *known == address).map(|(&id, _)| id)
    }

    pub fn has_majority(&self, counts: impl Fn(NodeId) -> bool) -> bool {
        self.voters.iter().all(|voters| 2 * voters.iter().filter(|&&id| counts(id)).count() > voters.len())
    }

    pub(crate) fn of(membership: &Membership) -> Self {
        let addresses = membership.nodes().map(|(&id, node)| (id, node.addr.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), addresses }
    }

    pub(crate) fn to_membership(&self) -> Membership {
        let mut addresses = self.addresses.clone();
        // Only damaged input lacks one.
        for &id in self.voters.iter().flatten() {
            addresses.entry(id).or_default();
        }
        let nodes: BTreeMap<_, _> = addresses.into_iter().map(|(id, addr)| (id, BasicNode { addr })).collect();
        Membership::new(self.voters.clone(), nodes).expect("every voter has a node")
    }
}
