//! A running node.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use openraft::type_config::alias::{CommittedLeaderIdOf, SerdeInstantOf};
use openraft::{BasicNode, ChangeMembers, Config, LogIdOptionExt, ReadPolicy, ServerState, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::net::{Network, Target};
use crate::{BoxFuture, GroupId, Links, Listener, Members, NodeId, Piece, Raft, Store, Types, Writing};

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The longest that a follower lets its leader be silent.
    pub election: Duration,
}

impl Timing {
    /// For so long after it has heard from a leader, a follower votes for nobody else. It stands for election itself
    /// after one and a half to two of these.
    pub fn lease(self) -> Duration {
        self.election / 2
    }

    fn config(self) -> Config {
        let lease_ms = self.lease().as_millis() as u64;
        Config {
            election_timeout_min: lease_ms / 2,
            election_timeout_max: lease_ms,
            heartbeat_interval: lease_ms / 7,
            enable_pre_vote: Some(true),
            // A leader that comes back would stand at once, and unseat the one that has taken its place.
            enable_leader_restore: Some(false),
            // A follower whose files have been put back to an older state is caught up again.
            allow_log_reversion: Some(true),
            // The owner of the data says when to take a snapshot and how much of the log to drop.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX,
            install_snapshot_timeout: 86_400_000,
            backoff: Some("10ms 20ms ...200ms".into()),
            ..Config::default()
        }
    }
}

/// One election that this node has won.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leadership(CommittedLeaderIdOf<Types>);

/// What a node knows at one moment.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub term: u64,
    pub leadership: Option<Leadership>,
    /// The node that leads as far as this one knows, and when this one last heard from it.
    pub leader: Option<(NodeId, Instant)>,
    /// A majority has answered a message that this leader sent at this time or later.
    pub heard_by_majority: Option<Instant>,
    pub last_index: u64,
    /// The term of the last entry, which with its index orders logs.
    pub last_term: u64,
    /// What the leader has called committed. This node may not have it all.
    pub committed_index: u64,
    pub members: Members,
    /// Whether the entry that has named the members is committed.
    pub are_members_settled: bool,
    /// On a leader, how far each node has synced its log.
    pub synced: BTreeMap<NodeId, u64>,
    /// Why the node has stopped.
    pub failure: Option<String>,
}

#[derive(Clone)]
pub struct Node {
    pub(crate) target: Target,
    pub(crate) raft: Raft,
    pub store: Store,
    writer: Arc<Mutex<Option<JoinHandle<()>>>>,
}

// These return boxed futures, so that `openraft`'s code is compiled here and not in each caller.
impl Node {
    /// It runs on the caller's runtime.
    pub fn start(
        (group, node): (GroupId, NodeId),
        (store, writing): (Store, Writing),
        timing: Timing,
        links: Arc<Links>,
        listener: Arc<dyn Listener>,
    ) -> BoxFuture<io::Result<Self>> {
        Box::pin(async move {
            let (config, network) = (Arc::new(timing.config()), Network { links, group, timing });
            let raft = Raft::new(node, config, network, writing.log, store.machine(listener)).await;
            let (raft, writer) = (raft.map_err(io::Error::other)?, Arc::new(Mutex::new(Some(writing.thread))));
            Ok(Self { target: Target { group, node }, raft, store, writer })
        })
    }

    pub fn id(&self) -> NodeId {
        self.target.node
    }

    /// Ends once the files are left alone.
    pub fn stop(&self) -> BoxFuture<()> {
        let (raft, writer, snapshots) =
            (self.raft.clone(), self.writer.lock().take(), Arc::clone(&self.store.snapshots));
        Box::pin(async move {
            // A task or thread that panicked has said so.
            _ = raft.shutdown().await;
            _ = tokio::task::spawn_blocking(move || {
                snapshots.close();
                writer.map(JoinHandle::join)
            })
            .await;
        })
    }

    pub fn view(&self) -> View {
        let instant = |time: &SerdeInstantOf<Types>| Instant::now() - openraft::Instant::elapsed(&**time);
        let last_term = self.store.log.contents.lock().last.map_or(0, |last| last.leader_id.term);
        let receiver = self.raft.metrics();
        let metrics = receiver.borrow_watched();
        let (members, is_leader) =
            (Members::of(metrics.membership_config.membership()), metrics.state == ServerState::Leader);
        let synced = metrics.replication.iter().flatten().map(|(&id, last)| (id, last.index().unwrap_or(0)));
        View {
            term: metrics.current_term,
            leadership: (is_leader && metrics.vote.committed).then_some(Leadership(metrics.vote.leader_id)),
            leader: metrics.current_leader.zip(metrics.last_leader_contact.as_ref().map(instant)),
            heard_by_majority: match members.is_sole_voter(self.id()) {
                true => Some(Instant::now()),
                false => metrics.last_quorum_acked.as_ref().map(instant),
            },
            last_index: metrics.last_log_index.unwrap_or(0),
            last_term,
            committed_index: metrics.cluster_committed.max(metrics.local_committed).index().unwrap_or(0),
            are_members_settled: metrics.membership_config.log_id() == metrics.committed_membership_config.log_id(),
            members,
            synced: synced.collect(),
            failure: metrics.running_state.as_ref().err().map(ToString::to_string),
        }
    }

    /// Changes when the vote, the leader or the members do, and when the node stops.
    pub fn changes(&self) -> watch::Receiver<()> {
        let ((changed, changes), mut metrics) = (watch::channel(()), self.raft.server_metrics());
        tokio::spawn(async move {
            let mut known = None;
            while metrics.changed().await.is_ok() {
                let now = metrics.borrow_and_update();
                let hears_leader = now.last_leader_contact.is_some();
                let now = Some((now.vote, now.state, hears_leader, *now.committed_membership_config.log_id()));
                if std::mem::replace(&mut known, now) != now && changed.send(()).is_err() {
                    return;
                }
            }
        });
        changes
    }

    /// Ends when the piece is committed, or when Raft has refused it or lost track of it. The [`Listener`] knows which.
    pub fn propose(&self, piece: Piece, leadership: Leadership) -> BoxFuture<()> {
        let raft = self.raft.clone();
        Box::pin(async move {
            let (responder, outcome) = ProgressResponder::complete_only();
            if raft.write(piece).with_leader(leadership.0).responder(responder).await.is_ok() {
                _ = outcome.await;
            }
        })
    }

    /// Whether a majority answers a message that is sent after this call, while the node still leads in that way.
    pub fn confirm(&self, leadership: Leadership) -> BoxFuture<bool> {
        let raft = self.raft.clone();
        Box::pin(async move {
            let proof = raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
            proof.is_ok_and(|proof| proof.read_log_id().log_id().leader_id == leadership.0)
        })
    }

    /// Stands for election now.
    pub fn stand(&self) -> BoxFuture<()> {
        let raft = self.raft.clone();
        async move { _ = raft.trigger().elect(true).await }.boxed()
    }

    pub fn set_standing(&self, may_stand: bool) {
        self.raft.runtime_config().elect(may_stand);
    }

    pub fn set_heartbeats(&self, are_sent: bool) {
        self.raft.runtime_config().heartbeat(are_sent);
    }

    /// Asks another voter to take over at once.
    pub fn transfer(&self, to: NodeId) -> BoxFuture<()> {
        let raft = self.raft.clone();
        async move { _ = raft.trigger().transfer_leader(to).await }.boxed()
    }

    pub fn add_learner(&self, id: NodeId, address: String) -> BoxFuture<io::Result<()>> {
        self.change(ChangeMembers::AddNodes([(id, BasicNode { addr: address })].into()))
    }

    pub fn remove_learner(&self, id: NodeId) -> BoxFuture<io::Result<()>> {
        self.change(ChangeMembers::RemoveNodes([id].into()))
    }

    /// The new voters must be members already. The old ones that are not among them leave the group.
    pub fn set_voters(&self, voters: BTreeSet<NodeId>) -> BoxFuture<io::Result<()>> {
        self.change(ChangeMembers::ReplaceAllVoters(voters))
    }

    fn change(&self, change: ChangeMembers<NodeId, BasicNode>) -> BoxFuture<io::Result<()>> {
        let raft = self.raft.clone();
        async move { raft.change_membership(change, false).await.map(drop).map_err(io::Error::other) }.boxed()
    }

    /// Tells Raft of the store's snapshot, and then drops the segments that end at or before `index`, which it covers.
    pub fn cut_log(&self, index: u64) -> BoxFuture<()> {
        let (raft, end) = (self.raft.clone(), self.store.log.end_of_segment_before(index));
        let stored = self.store.snapshot().map(|file| file.position().index);
        Box::pin(async move {
            let (known, purged) = {
                let receiver = raft.metrics();
                let metrics = receiver.borrow_watched();
                (metrics.snapshot.index(), metrics.purged.index())
            };
            // A node that has stopped needs neither.
            if known < stored {
                _ = raft.trigger().snapshot().await;
            } else if let Some(end) = end.filter(|_| end > purged) {
                _ = raft.trigger().purge_log(end).await;
            }
        })
    }

    /// How long the oldest write to the log that is not synced has waited.
    pub fn disk_wait(&self) -> Duration {
        self.store.log.stalled_for()
    }
}
