//! Changing who is in the group, and who leads it.
//!
//! A new node starts as a learner, and votes only once it has caught up. The leader works out each next step from the
//! members and from who answers at their addresses, so whoever leads next finishes what it has begun.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ruddle_config::MOST_MEMBERS;
use ruddle_raft::{GroupId, Members, Node, NodeId, View};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::lifecycle::Order;
use crate::questions::Question;
use crate::survey::{Sightings, is_well};
use crate::{Group, Outcome, Route};

/// A learner may vote when it lacks no more entries than this.
const CAUGHT_UP: u64 = 64;

const STEP: Duration = Duration::from_millis(20);

/// How long one change may wait for a majority, and `GROUP ADD` for its node to catch up.
const PATIENCE: Duration = Duration::from_secs(5);

/// What an operator asks for, with members' addresses.
#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    Add(String),
    Remove(String),
    Transfer(Option<String>),
}

#[derive(Debug, PartialEq, Eq)]
enum Step {
    /// Makes a learner of the node that has come to a member's address.
    Admit(NodeId, String),
    RemoveLearner(NodeId),
    SetVoters(BTreeSet<NodeId>),
}

fn next_step(view: &View, group: GroupId, sightings: &Sightings) -> Option<Step> {
    let members = &view.members;
    if !view.are_members_settled {
        return None;
    } else if members.voters.len() > 1 {
        return Some(Step::SetVoters(members.latest_voters()));
    }
    for (&node, address) in &members.addresses {
        let Some(status) = sightings.get(address).and_then(|it| it.status.as_ref().ok()) else { continue };
        let Some(found) = status.identity.filter(|_| status.has_loaded) else { continue };
        // One whose list names none of the others has been started for another group.
        let lists_group = status.listed.iter().any(|listed| listed != address && members.at(listed).next().is_some());
        let is_ours = found.group.map_or(found.is_rebuilding || lists_group, |id| id == group);
        let lag = view.last_index.saturating_sub(view.synced.get(&node).copied().unwrap_or(0));
        if found.node != node && !members.is_voter(node) {
            return Some(Step::RemoveLearner(node));
        } else if is_ours && !members.addresses.contains_key(&found.node) && members.at(address).count() == 1 {
            return Some(Step::Admit(found.node, address.clone()));
        } else if !members.is_voter(node) && lag <= CAUGHT_UP && status.applied_index > 0 && status.failure.is_none() {
            let others = members.latest_voters().into_iter().filter(|voter| members.addresses[voter] != *address);
            return Some(Step::SetVoters(others.chain([node]).collect()));
        }
    }
    None
}

async fn commit(change: impl Future<Output = std::io::Result<()>>) -> Outcome {
    let outcome = timeout(PATIENCE, change).await.map_err(|_| "no majority has taken the change yet. It may still")?;
    outcome.map_err(|error| format!("the change may not have happened: {error}"))
}

/// The voter that would take over soonest.
pub fn successor(view: &View, own: NodeId, sightings: &Sightings) -> Option<NodeId> {
    let others = view.members.latest_voters().into_iter().filter(|&node| node != own);
    others.filter(|&node| is_well(sightings, &view.members, node)).max_by_key(|node| view.synced.get(node))
}

fn member_at(members: &Members, address: &str) -> Outcome<Vec<NodeId>> {
    let found: Vec<_> = members.at(address).collect();
    let all = || members.addresses.values().map(String::as_str).collect::<Vec<_>>().join(" ");
    if found.is_empty() { Err(format!("{address} is no member. The members are {}", all())) } else { Ok(found) }
}

impl Group {
    /// Runs on every member for as long as its node does.
    pub(crate) async fn tend_members(self: Arc<Self>, node: Node, id: GroupId) {
        loop {
            sleep(5 * STEP).await;
            let (view, sightings) = (node.view(), self.sightings());
            // The founder may have stopped before it had told the others.
            for (&member, address) in &view.members.addresses {
                let identity = sightings.get(address).and_then(|it| it.of(member)?.identity);
                if identity.is_some_and(|identity| identity.group.is_none()) {
                    _ = self.invite(address, Some(member)).await;
                }
            }
            let _changing = self.changing.lock().await;
            if self.standing.lock().is_leading()
                && let Some(step) = next_step(&node.view(), id, &self.sightings())
            {
                let outcome = self.take_step(&node, step).await;
                self.set_problem(outcome.err());
            }
        }
    }

    async fn take_step(&self, node: &Node, step: Step) -> Outcome {
        match step {
            Step::Admit(newcomer, address) => {
                self.invite(&address, Some(newcomer)).await.map_err(|error| format!("{address}: {error}"))?;
                tracing::warn!("{address} has lost its files, and is caught up as the new node {newcomer:016x}");
                commit(node.add_learner(newcomer, address)).await
            }
            Step::RemoveLearner(learner) => commit(node.remove_learner(learner)).await,
            Step::SetVoters(voters) => commit(node.set_voters(voters)).await,
        }
    }

    /// Has the leader make a change, wherever it is.
    pub(crate) async fn change(&self, change: Change) -> Outcome {
        let id = self.identity().and_then(|identity| identity.group).ok_or("this server has not joined a group")?;
        let (wait, start) = (Duration::from_millis(self.engine.settings.load().group_leader_wait), Instant::now());
        loop {
            let route = self.route();
            let is_done = match route {
                Route::Here | Route::Congested => self.change_as_leader(&change).await?,
                Route::To(leader) => {
                    self.ask(&leader.address, &Question::Change(id, change.clone()), 4 * PATIENCE).await?
                }
                Route::Soon | Route::Nowhere => false,
            };
            if is_done {
                return Ok(());
            } else if start.elapsed() > wait {
                return Err("the group has no leader. If its majority is gone for good, see GROUP RECOVER".into());
            }
            sleep(STEP).await;
        }
    }

    /// Returns false if another member must make it.
    pub(crate) async fn change_as_leader(&self, change: &Change) -> Outcome<bool> {
        let changing = self.changing.lock().await;
        let Some(running) = self.running().filter(|_| self.standing.lock().is_leading()) else { return Ok(false) };
        let (node, view) = (&running.node, running.node.view());
        if !view.are_members_settled || view.members.voters.len() > 1 {
            return Ok(false);
        }
        match change {
            Change::Add(address) => {
                let newcomer = self.add(node, &view.members, address).await?;
                drop(changing);
                let start = Instant::now();
                let is_voter = |view: View| view.members.voters.len() == 1 && view.members.is_voter(newcomer);
                while !is_voter(node.view()) && start.elapsed() < PATIENCE {
                    sleep(STEP).await;
                }
            }
            Change::Remove(address) => return self.remove(node, &view, address).await,
            Change::Transfer(address) => {
                let found = address.as_ref().map(|address| member_at(&view.members, address)).transpose()?;
                let target =
                    found.map(|found| found.iter().copied().find(|&it| view.members.is_voter(it)).unwrap_or(found[0]));
                if target != Some(node.id()) {
                    self.transfer(target).await?;
                }
            }
        }
        Ok(true)
    }

    async fn add(&self, node: &Node, members: &Members, address: &str) -> Outcome<NodeId> {
        let about = |error| format!("{address} cannot join: {error}");
        let known = self.ask_status(address).await.map_err(about)?.identity.map(|identity| identity.node);
        match known.and_then(|known| Some((known, members.addresses.get(&known)?))) {
            Some((known, at)) if at == address => return Ok(known),
            Some((_, at)) => return Err(format!("{address} is a member already, as {at}")),
            None => {}
        }
        let addresses: BTreeSet<_> = members.addresses.values().map(String::as_str).chain([address]).collect();
        if addresses.len() > MOST_MEMBERS {
            return Err(format!("a group has at most {MOST_MEMBERS} members"));
        }
        let newcomer = self.invite(address, None).await.map_err(about)?;
        commit(node.add_learner(newcomer, address.into())).await?;
        tracing::info!("{address} has been added as the node {newcomer:016x}, and votes once it has caught up");
        Ok(newcomer)
    }

    async fn remove(&self, node: &Node, view: &View, address: &str) -> Outcome<bool> {
        let (members, leaving) = (&view.members, member_at(&view.members, address)?);
        let staying: BTreeSet<_> = members.latest_voters().into_iter().filter(|it| !leaving.contains(it)).collect();
        let sightings = self.sightings();
        let well = staying.iter().filter(|&&it| it == node.id() || is_well(&sightings, members, it)).count();
        if staying.is_empty() {
            return Err("the last voter cannot be removed".into());
        } else if 2 * well <= staying.len() {
            return Err(format!("without {address}, the members that answer would be no majority"));
        } else if leaving.contains(&node.id()) {
            return self.transfer(None).await.map(|()| false);
        }
        for &learner in leaving.iter().filter(|&&it| !members.is_voter(it)) {
            commit(node.remove_learner(learner)).await?;
        }
        if staying != members.latest_voters() {
            commit(node.set_voters(staying)).await?;
        }
        tracing::info!("{address} has been removed");
        Ok(true)
    }

    /// Ends when another member leads.
    pub(crate) async fn transfer(&self, target: Option<NodeId>) -> Outcome {
        let address = self.order(|reply| Order::HandOver(target, reply)).await?;
        let limit = 2 * Duration::from_millis(self.engine.settings.load().group_election_timeout);
        // It says that it leads once its first entry is committed, and it takes writes.
        let taking_over = async {
            while self.ask_status(&address).await?.leading.is_none() {
                if self.route() == Route::Here {
                    return Err("this server leads again".into());
                }
                sleep(STEP / 10).await;
            }
            _ = self.routes().wait_for(|route| matches!(route, Route::To(_))).await;
            Ok::<_, String>(())
        };
        let outcome = timeout(limit, taking_over).await.unwrap_or_else(|_| Err("it has not been elected".into()));
        outcome.map_err(|reason| format!("{address} has not taken over: {reason}"))?;
        tracing::info!("Handed over to {address}");
        Ok(())
    }
}
