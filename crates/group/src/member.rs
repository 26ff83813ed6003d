//! The watch that a member keeps while its node runs. It begins a reign when Raft has elected it, ends the reign when
//! that no longer holds, and otherwise finds out who leads.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use ruddle_config::{GroupReads, MemberAddress, Settings};
use ruddle_durability::STALL_LIMIT;
use ruddle_engine::Condition;
use ruddle_engine::client::Activity;
use ruddle_keyspace::boot_ns;
use ruddle_raft::{GroupId, Leadership, Members, NodeId, Timing, View};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::applier::Trouble;
use crate::changes::successor;
use crate::proposer::{confirm_reads, confirm_round, propose};
use crate::reign::Reign;
use crate::sabotage::Sabotage;
use crate::standing::{CatchUp, Phase};
use crate::survey::{Sightings, is_well};
use crate::{Group, Leader, Outcome, Running};

/// How long a leader that hands over waits for the transactions that have begun.
const DRAIN: Duration = Duration::from_millis(20);

const STEP: Duration = Duration::from_millis(1);

/// A member's word that it leads counts for this long.
const FRESH: Duration = Duration::from_millis(300);

/// Why a node cannot go on.
pub enum End {
    Failed(String),
    Damaged(String),
    /// Another group has taken this one's place.
    Replaced(String),
}

pub struct Member {
    group: Arc<Group>,
    id: GroupId,
    pub running: Running,
    timing: Timing,
    reign: Option<(Arc<Reign>, [JoinHandle<()>; 2])>,
    /// A leadership that has been handed over, and is not to be used again.
    handed_over: Option<Leadership>,
    /// When this node was first seen to have its leadership.
    elected: Option<(Leadership, Instant)>,
    pub last_leader: Option<(Leader, Instant)>,
    started: Instant,
    known_members: Members,
    /// The indexes of the last two snapshots.
    snapshots: [u64; 2],
}

impl Member {
    pub fn new(group: Arc<Group>, id: GroupId, running: Running, timing: Timing) -> Self {
        let (started, known_members) = (Instant::now(), Members::default());
        let (reign, handed_over, elected, last_leader, snapshots) = Default::default();
        Self { group, id, running, timing, reign, handed_over, elected, last_leader, started, known_members, snapshots }
    }

    fn node_id(&self) -> NodeId {
        self.running.node.id()
    }

    /// Comes every few milliseconds, and whenever Raft's leader changes.
    pub async fn look(&mut self) -> Result<(), End> {
        let (view, sightings) = (self.running.node.view(), self.group.sightings());
        let is_fit = self.check_health(&view, &sightings)?;
        let knows_time = self.group.steer_clock(Some((&view.members, self.node_id())));
        self.running.node.set_standing(is_fit && !self.group.is_leaving.load(Relaxed));
        self.follow_leadership(&view, &sightings, is_fit && knows_time, is_fit).await;
        self.find_leader(&view, &sightings);
        self.note_members(&view.members);
        self.cut_log(&view, &sightings).await;

        let addresses: Vec<_> = view.members.addresses.values().map(String::as_str).collect();
        let is_led =
            self.reign.is_some() || view.leader.is_some_and(|(_, heard)| heard.elapsed() < self.timing.lease());
        let is_changing = view.members.addresses.keys().any(|&node| !view.members.is_voter(node));
        let own = view.members.addresses.get(&self.node_id()).map(String::as_str);
        self.group.survey(&addresses, own, !is_led || is_changing || !knows_time);
        self.group.note_holders(&view, &sightings);
        Ok(())
    }

    /// Returns whether this node is fit to lead.
    fn check_health(&self, view: &View, sightings: &Sightings) -> Result<bool, End> {
        if let Some(failure) = &view.failure {
            return Err(End::Failed(failure.clone()));
        }
        for (address, sighting) in sightings {
            if sighting.status.as_ref().is_ok_and(|it| it.identity.is_some_and(|it| it.recovered_from == Some(self.id)))
            {
                return Err(End::Replaced(address.clone()));
            }
        }
        let failure = match self.running.feed.trouble.lock().clone() {
            Some(Trouble::Damaged(reason)) => return Err(End::Damaged(reason)),
            Some(Trouble::Unreadable(reason)) => return Err(End::Failed(reason)),
            Some(Trouble::Unappliable(reason)) => Some(format!("{reason}. It still keeps the log, and votes")),
            None => (self.running.node.disk_wait() > STALL_LIMIT).then(|| "its disk hangs".into()),
        };
        let is_fit = failure.is_none();
        self.group.set_failure(failure);
        Ok(is_fit)
    }

    async fn follow_leadership(&mut self, view: &View, sightings: &Sightings, may_open: bool, is_fit: bool) {
        self.elected =
            view.leadership.map(|it| self.elected.filter(|(known, _)| *known == it).unwrap_or((it, Instant::now())));
        let heard = self.elected.map(|(_, since)| view.heard_by_majority.unwrap_or(since));
        let silence = heard.map_or(Duration::ZERO, |heard| heard.elapsed());
        if let Some((reign, tasks)) = &self.reign {
            if view.leadership != Some(reign.leadership) {
                self.end_reign("another member has stood for election");
            } else if silence > self.timing.election && !Sabotage::SkipConfirmation.is_on() {
                self.end_reign("it no longer hears from a majority");
            } else if tasks.iter().any(JoinHandle::is_finished) {
                self.end_reign("of an internal error");
            } else {
                // Writes that no reply waits for, such as expiries, have nobody else to ask for this.
                reign.writes_wanted.notify_one();
                self.renew_lease(view);
            }
        }
        // A follower that hears a leader without a majority would vote for nobody else, so that pauses in turns.
        let turn = silence.as_millis() / self.timing.election.as_millis();
        self.running.node.set_heartbeats(turn < 2 || turn % 3 == 1);

        let Some(leadership) = view.leadership.filter(|&it| self.handed_over != Some(it)) else { return };
        if !is_fit && let Some(target) = successor(view, self.node_id(), sightings) {
            self.end_reign("it is not fit to");
            self.handed_over = Some(leadership);
            self.running.node.transfer(target).await;
        } else if self.reign.is_none() && may_open && silence < self.timing.lease() {
            self.open_reign(leadership);
        }
    }

    /// With `group-reads lease`, reads need no round while no follower can have voted for another. A fifth of that time is
    /// left for clocks that run at different speeds.
    fn renew_lease(&self, view: &View) {
        let trusts_clocks = self.group.engine.settings.load().group_reads == GroupReads::Lease;
        let now_ns = boot_ns();
        let left = view.heard_by_majority.and_then(|heard| (self.timing.lease() * 4 / 5).checked_sub(heard.elapsed()));
        let end_ns = match left {
            _ if Sabotage::SkipConfirmation.is_on() => i64::MAX,
            Some(left) if trusts_clocks => now_ns + left.as_nanos() as i64,
            _ => 0,
        };
        self.group.engine.gate.set_lease_end(end_ns);
    }

    fn open_reign(&mut self, leadership: Leadership) {
        let (group, node) = (&self.group, &self.running.node);
        let reign = Arc::new(Reign::new(leadership, group.engine.keyspace.clock.now().0));
        group.set_barrier_reign(Some(Arc::clone(&reign)));
        group.update(|standing| standing.reign = Some((Arc::clone(&reign), Phase::Opening)));
        let tasks = [
            tokio::spawn(propose(Arc::clone(group), node.clone(), Arc::clone(&reign))),
            tokio::spawn(confirm_reads(Arc::clone(group), node.clone(), Arc::clone(&reign))),
        ];
        group.counts.reigns.fetch_add(1, Relaxed);
        self.reign = Some((reign, tasks));
    }

    /// Whoever waits for something that is not committed or confirmed by now is closed. It does not wait.
    pub fn end_reign(&mut self, reason: &str) {
        let Some((reign, tasks)) = self.reign.take() else { return };
        let (group, engine) = (&self.group, &self.group.engine);
        tasks.iter().for_each(JoinHandle::abort);
        engine.gate.set_lease_end(0);
        let has_led = group.update(|standing| {
            let has_led = standing.phase_of(&reign) != Some(Phase::Opening);
            if has_led && !reign.is_settled() {
                engine.conditions.set_delaying(Condition::Uncommitted, true);
            }
            standing.set_phase(Phase::Closing);
            has_led
        });
        if has_led {
            tracing::warn!("This server no longer leads, since {reason}");
            engine.disown_sessions();
        }
        reign.end();
        group.set_barrier_reign(None);
        group.update(|standing| {
            (standing.reign, standing.is_congested, standing.leader) = (None, false, None);
            standing.catch_up = if has_led { CatchUp::Done } else { standing.catch_up };
        });
        self.running.feed.wake();
    }

    /// Commits all that has been run, and then asks another voter to take over. Returns its address.
    pub async fn hand_over(&mut self, target: Option<NodeId>) -> Outcome<String> {
        let (group, node) = (Arc::clone(&self.group), self.running.node.clone());
        let view = node.view();
        let reign =
            self.reign.as_ref().map(|(reign, _)| Arc::clone(reign)).filter(|_| group.standing.lock().is_leading());
        let reign = reign.ok_or("this server does not lead")?;
        let target = self.choose_successor(&view, target).await?;

        group.update(|standing| standing.set_phase(Phase::Draining));
        let has_transactions = || {
            let is_open = |activity: &Activity| activity.queued.load(Relaxed) + activity.watched.load(Relaxed) > 0;
            group.engine.clients.all().iter().any(|client| is_open(&client.activity))
        };
        until(DRAIN, || !has_transactions()).await;
        group.engine.gate.set_lease_end(0);
        group.update(|standing| standing.set_phase(Phase::Closing));
        self.running.feed.wake();
        if until(self.timing.election, || reign.is_settled()).await {
            // The second round is for the batches that were just ending when the first began.
            for _ in 0..2 {
                _ = timeout(self.timing.lease(), confirm_round(&group, &node, &reign)).await;
                sleep(STEP).await;
            }
        }
        self.end_reign("it hands over");
        self.handed_over = Some(reign.leadership);
        node.transfer(target).await;
        Ok(view.members.addresses[&target].clone())
    }

    /// The last survey may not know that a member has just stopped, so the one that is chosen is asked again.
    async fn choose_successor(&self, view: &View, wanted: Option<NodeId>) -> Outcome<NodeId> {
        let mut voters: Vec<_> = view.members.latest_voters().into_iter().filter(|&it| it != self.node_id()).collect();
        let sightings = self.group.sightings();
        voters.retain(|&voter| wanted.is_none_or(|wanted| wanted == voter));
        voters.sort_by_key(|&voter| {
            std::cmp::Reverse((is_well(&sightings, &view.members, voter), view.synced.get(&voter)))
        });
        let mut refusal =
            String::from(if wanted.is_some() { "it has yet to catch up" } else { "there is no other voter" });
        for voter in voters {
            let address = &view.members.addresses[&voter];
            let status = timeout(self.timing.lease() / 2, self.group.ask_status(address)).await;
            let fault = match status.unwrap_or_else(|_| Err("it does not answer".into())) {
                Err(error) => error,
                Ok(status) if status.identity.is_none_or(|it| it.node != voter) => "another node is there".into(),
                Ok(status) if status.applied_index == 0 => status.failure.unwrap_or("it is loading".into()),
                Ok(status) => match status.failure {
                    Some(failure) => failure,
                    None => return Ok(voter),
                },
            };
            refusal = format!("{address}: {fault}");
        }
        Err(format!("no member can take over: {refusal}"))
    }

    fn find_leader(&mut self, view: &View, sightings: &Sightings) {
        let own = self.node_id();
        let heard = view.leader.filter(|&(node, heard)| node != own && heard.elapsed() < self.timing.lease());
        let heard = heard.and_then(|(node, _)| Some((view.members.addresses.get(&node)?, view.term)));
        // One that cannot reach this node, or has removed it, is found by asking.
        let claims = sightings.iter().filter_map(|(address, sighting)| {
            let status = sighting.status.as_ref().ok().filter(|_| sighting.asked.elapsed() < FRESH)?;
            let is_ours = status.identity.is_some_and(|it| it.group == Some(self.id) && it.node != own);
            Some((address, status.term, status.leading.as_ref().filter(|_| is_ours && status.term >= view.term)?))
        });
        let claim = claims.max_by_key(|&(_, term, _)| term).filter(|_| heard.is_none() && self.reign.is_none());
        // A new node reads lists from before its time while it catches up.
        let has_joined = self.known_members.addresses.contains_key(&own);
        let was_removed = self.group.standing.lock().is_removed;
        let is_removed = match claim {
            Some((_, _, leading)) => !leading.members.addresses.contains_key(&own),
            None if heard.is_some() || self.reign.is_some() => has_joined && !view.members.addresses.contains_key(&own),
            None => was_removed,
        };
        let leader = heard.or(claim.map(|(address, term, _)| (address, term))).filter(|_| !is_removed);
        let leader = leader.map(|(address, term)| Leader { address: address.as_str().into(), term });
        if let Some(leader) = &leader
            && self.last_leader.replace((leader.clone(), Instant::now())).is_none_or(|(last, _)| last != *leader)
        {
            tracing::info!("{} leads the group, in term {}", leader.address, leader.term);
        }
        if is_removed {
            self.group.set_problem(Some("this server has been removed from its group".into()));
        } else if leader.is_some() || self.reign.is_some() && self.elected.is_some_and(|(_, at)| at.elapsed() < FRESH) {
            self.group.set_problem(None);
        } else if self.reign.is_none() && self.started.elapsed() > FRESH {
            self.group.set_problem(self.absences(&view.members, sightings));
        }
        let applied = &self.running.feed.applied_index;
        self.group.update(|standing| {
            standing.catch_up = match standing.catch_up {
                CatchUp::Unknown if heard.is_some() => CatchUp::Until(view.committed_index.max(1)),
                CatchUp::Until(index) if applied.load(Relaxed) >= index => CatchUp::Done,
                unchanged => unchanged,
            };
            (standing.leader, standing.is_removed) = (leader, is_removed);
        });
    }

    /// Why the other members are of no help in an election.
    fn absences(&self, members: &Members, sightings: &Sightings) -> Option<String> {
        let absences = members.addresses.iter().filter_map(|(&node, address)| {
            let status = match &sightings.get(address)?.status {
                Ok(status) => status,
                Err(error) => return Some(format!("{address}: {error}")),
            };
            let what = match status.identity {
                Some(it) if it.group.is_some_and(|group| group != self.id) => {
                    "is in another group than the one that this server's folder is from"
                }
                Some(it) if it.node == node => return None,
                _ if status.has_loaded => "has lost its files",
                _ => return None,
            };
            Some(format!("{address} {what}"))
        });
        Some(absences.collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
    }

    /// Keeps `group-members` current, for `CONFIG GET` and `CONFIG REWRITE`.
    fn note_members(&mut self, members: &Members) {
        let engine = &self.group.engine;
        if *members == self.known_members || !members.addresses.contains_key(&self.node_id()) {
            return;
        }
        let Some(_configuring) = engine.configuring.try_lock() else { return };
        self.known_members = members.clone();
        let mut group_members: Vec<_> =
            members.addresses.values().filter_map(|it| MemberAddress::parse(it.as_bytes()).ok()).collect();
        group_members.sort();
        group_members.dedup();
        let old = engine.settings.load();
        if group_members.len() != old.group_members.len()
            || !group_members.iter().all(|it| old.group_members.contains(it))
        {
            let names: Vec<_> = group_members.iter().map(MemberAddress::as_str).collect();
            tracing::warn!("The group's members are {}. That replaces group-members", names.join(" "));
            engine.settings.store(Arc::new(Settings { group_members, ..Settings::clone(&old) }));
        }
    }

    /// Drops what the snapshot covers. A leader keeps what a member that answers still needs, back to the snapshot before.
    async fn cut_log(&mut self, view: &View, sightings: &Sightings) {
        let Some(index) = self.running.node.store.snapshot().map(|file| file.position().index) else { return };
        if index != self.snapshots[1] {
            self.snapshots = [self.snapshots[1], index];
        }
        let needs = view.synced.iter().filter(|(node, _)| is_well(sightings, &view.members, **node));
        let needed = needs.map(|(_, &synced)| synced).min().unwrap_or(index);
        self.running.node.cut_log(needed.clamp(self.snapshots[0], index)).await;
    }

    /// Ends the reign and the applier's work. The node goes on.
    pub fn close(&mut self) {
        self.end_reign("its node stops");
        self.running.feed.is_stopping.store(true, Release);
        self.running.feed.wake();
        self.group.update(|standing| (standing.leader, standing.catch_up) = (None, CatchUp::Unknown));
    }
}

/// Returns whether the condition has come true in time.
async fn until(limit: Duration, condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() >= limit {
            return false;
        }
        sleep(STEP).await;
    }
    true
}
