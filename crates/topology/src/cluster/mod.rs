//! One node's part in Redis Cluster: who is there, who owns which slot, and who takes over when a primary fails.
//!
//! The host feeds a [`Cluster`] with time, link events and operators' commands, and after each of them
//!
//! 1. saves [`Cluster::nodes_conf`] if [`Cluster::saved_version`] has moved, and only then
//! 2. carries out [`Cluster::take_actions`], so that no vote or epoch is sent which a crash could forget;
//! 3. brings its data side in line if [`Cluster::duties_version`] has moved: routing, the primary to follow, the pause.
//!
//! The third step may lag. Nothing that is sent relies on it, except for the pause, which the host confirms.

mod admin;
mod admission;
mod election;
mod failure;
mod gossip;
mod handover;
mod links;
mod migration;
mod moves;
mod node;
mod nodes_conf;
mod ownership;
pub mod packet;
pub mod report;
mod resignation;
mod seal;
mod slot_set;

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use indexmap::IndexMap;
use ruddle_resp::Slot;

pub use admin::{Failover, Refusal, SlotChange};
pub use admission::Access;
pub use links::{Direction, Link, LinkId, Published, Traffic};
pub use node::{Address, Flags, Id, Node};
pub use nodes_conf::Corrupt;
pub use seal::Password;
pub use slot_set::SlotSet;

/// How often [`Cluster::tick`] is to be called.
pub const TICK_MS: u64 = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// What this node announces. With an empty host, others take the one that its packets come from.
    pub address: Address,
    pub hostname: String,
    pub name: String,
    /// Whether the bus uses TLS.
    pub tls: bool,
    pub node_timeout_ms: u64,
    /// 0 for half the node timeout.
    pub ping_interval_ms: u64,
    pub require_full_coverage: bool,
    pub no_failover: bool,
    /// The longest that a replica may have been out of touch with its primary and still take over by itself.
    pub max_data_age_ms: Option<u64>,
    pub allow_replica_migration: bool,
    /// The working replicas that a primary keeps when another has none.
    pub migration_barrier: usize,
    pub manual_failover_timeout_ms: u64,
    /// How long a forgotten node is kept out.
    pub ban_ms: u64,
    /// The bytes that may wait on one link; 0 for any number.
    pub link_buffer_limit: usize,
}

/// The state of this node's data, as the host last reported it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Replication {
    pub offset: u64,
    /// How long a replica has not heard from its primary. `None` if it has never had that primary's data.
    pub data_age_ms: Option<u64>,
    /// Whether a replica is receiving its primary's writes.
    pub is_linked: bool,
    /// The offset after which the data has not changed. `None` if it was never shared with a primary or a replica.
    pub data_offset: Option<u64>,
    /// A replica has found that its primary has restarted with less, and keeps its data.
    pub primary_lost_data: bool,
    /// A primary has been told so by a replica.
    pub is_fenced: bool,
    /// How long the AOF's write or sync that is under way has taken.
    pub disk_wait_ms: u64,
    pub is_disk_failing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// To be answered with [`Cluster::connected`] or [`Cluster::closed`].
    Connect(LinkId, String, u16),
    /// To be answered with [`Cluster::written`].
    Send(LinkId, Arc<Vec<u8>>),
    Close(LinkId),
}

/// A slot on its way between this node and another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    MigratingTo(Id),
    ImportingFrom(Id),
}

impl Transfer {
    fn peer(&mut self) -> &mut Id {
        let (Self::MigratingTo(peer) | Self::ImportingFrom(peer)) = self;
        peer
    }
}

pub struct Cluster {
    settings: Settings,
    rng: Rng,
    /// Unix milliseconds, which never run backwards.
    now: u64,
    /// When it came back to a cluster that may have moved on.
    restarted_at: Option<u64>,
    ticks: u64,
    replication: Replication,

    myself: Id,
    /// Every id that a node, a link or a transfer refers to is in here.
    nodes: IndexMap<Id, Node, foldhash::fast::RandomState>,
    /// Forgotten nodes, and until when gossip may not bring each back.
    banned: BTreeMap<Id, u64>,
    current_epoch: u64,
    last_vote_epoch: u64,
    /// A replica has those of its primary.
    transfers: BTreeMap<Slot, Transfer>,
    moves: moves::Moves,
    /// Slots that their owner has stopped claiming. They are routed there until any other node claims them.
    disowned: SlotSet,
    /// Slots that were taken from this node, and whose keys the host has yet to drop.
    lost: SlotSet,

    health: failure::Health,
    fitness: resignation::Fitness,
    election: Option<election::Election>,
    handover: Option<handover::Handover>,

    links: BTreeMap<LinkId, Link>,
    last_link: u64,
    access: Access,
    /// When the refusal of a link was last logged.
    refused_at: Option<u64>,
    /// The number of a kind of packet that a test has this node ignore.
    ignored_kind: Option<u16>,
    traffic: Traffic,
    actions: Vec<Action>,
    has_vote_to_send: bool,
    saved_version: u64,
    duties_version: u64,
}

impl Cluster {
    /// A node that is alone and has no slots. Its id comes from `seed`.
    pub fn new(settings: Settings, seed: u64, now: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let myself = Node::new(Id::random(&mut rng), Flags::MYSELF | Flags::PRIMARY, now, &mut rng);
        let mut cluster = Self {
            settings,
            rng,
            now,
            restarted_at: None,
            ticks: 0,
            replication: Replication::default(),
            myself: myself.id,
            nodes: IndexMap::from_iter([(myself.id, myself)]),
            banned: BTreeMap::new(),
            current_epoch: 0,
            last_vote_epoch: 0,
            transfers: BTreeMap::new(),
            moves: moves::Moves::new(now),
            disowned: SlotSet::default(),
            lost: SlotSet::default(),
            health: failure::Health::default(),
            fitness: resignation::Fitness::default(),
            election: None,
            handover: None,
            links: BTreeMap::new(),
            last_link: 0,
            access: Access::default(),
            refused_at: None,
            ignored_kind: None,
            traffic: Traffic::default(),
            actions: Vec::new(),
            has_vote_to_send: false,
            saved_version: 0,
            duties_version: 0,
        };
        cluster.announce_settings();
        cluster
    }

    /// Tells the time and the state of the data, which hold for the inputs that follow.
    pub fn observe(&mut self, now: u64, replication: Replication) {
        self.now = self.now.max(now);
        self.replication = replication;
        self.fitness.has_foreign_data &= replication.data_age_ms.is_none();
        // Other replicas rank themselves by it.
        self.me_mut().offset = if self.fitness.has_foreign_data { 0 } else { replication.offset };
    }

    pub fn configure(&mut self, settings: Settings) {
        if settings == self.settings {
            return;
        }
        if settings.address.host.is_empty() && !self.settings.address.host.is_empty() {
            self.me_mut().address.host.clear();
        }
        self.settings = settings;
        self.announce_settings();
        self.settle();
    }

    fn announce_settings(&mut self) {
        let Settings { mut address, hostname, name, no_failover, .. } = self.settings.clone();
        let me = self.me_mut();
        if address.host.is_empty() {
            address.host = std::mem::take(&mut me.address.host);
        }
        (me.address, me.hostname, me.name) = (address, hostname, name);
        me.flags.set(Flags::NO_FAILOVER, no_failover);
        me.flags.insert(Flags::EXTENSIONS);
        self.changed();
    }

    pub fn tick(&mut self) {
        if self.ticks == 0 {
            // A server ticks once its data is loaded, and only from then on does it ask the others for news.
            self.restarted_at = self.restarted_at.map(|_| self.now);
        }
        self.ticks += 1;
        let now = self.now;
        self.banned.retain(|_, until| *until > now);
        self.tend_links();
        self.send_pings();
        self.suspect_silent_nodes();
        self.tend_handover();
        self.tend_endings();
        self.tend_fitness();
        if self.ticks.is_multiple_of(1000 / TICK_MS) {
            self.migrate_to_orphan();
        }
        self.settle();
    }

    /// Draws the consequences of an input, or of what was just observed.
    pub fn settle(&mut self) {
        self.judge_health();
        self.campaign();
        self.review_moves();
        self.judge_health();
    }

    /// Notes a change to something that is saved, and that routing or the cluster's health may depend on.
    fn changed(&mut self) {
        self.saved_version += 1;
        self.duties_version += 1;
        self.health.is_stale = true;
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        self.has_vote_to_send = false;
        std::mem::take(&mut self.actions)
    }

    /// Whether a vote is among the actions, which must never leave unless it has been saved.
    pub fn has_vote_to_send(&self) -> bool {
        self.has_vote_to_send
    }

    /// Whether [`Self::take_actions`] has any.
    pub fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    /// Grows whenever `nodes.conf` needs saving.
    pub fn saved_version(&self) -> u64 {
        self.saved_version
    }

    /// Grows whenever the nodes, the transfers, [`Self::is_up`] or [`Self::pause`] may have changed.
    pub fn duties_version(&self) -> u64 {
        self.duties_version
    }

    /// The slots whose keys are to be dropped, because another node has taken them.
    pub fn take_lost_slots(&mut self) -> SlotSet {
        let importing = self.transfers.iter().filter(|(_, transfer)| matches!(transfer, Transfer::ImportingFrom(_)));
        let importing = importing.map(|(&slot, _)| slot).collect();
        std::mem::take(&mut self.lost).without(&self.me().slots).without(&importing)
    }

    /// Takes back slots whose keys could not be dropped yet. A replica's keys are its primary's business.
    pub fn return_lost_slots(&mut self, slots: &SlotSet) {
        if self.me().primary.is_none() {
            self.lost.add_all(slots);
        }
    }

    pub fn has_lost_slots(&self) -> bool {
        !self.lost.is_empty()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn me(&self) -> &Node {
        &self.nodes[&self.myself]
    }

    fn me_mut(&mut self) -> &mut Node {
        &mut self.nodes[&self.myself]
    }

    pub fn node(&self, id: Id) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.values()
    }

    /// In the order of their ids, which is the same on all nodes.
    pub fn replicas_of(&self, primary: Id) -> impl Iterator<Item = &Node> {
        let mut replicas: Vec<_> = self.nodes().filter(|node| node.primary == Some(primary)).collect();
        replicas.sort_by_key(|node| node.id);
        replicas.into_iter()
    }

    /// The node that this one is to replicate.
    pub fn primary(&self) -> Option<&Node> {
        self.me().primary.map(|id| &self.nodes[&id])
    }

    /// The node whose slots and epoch `node` stands for: its primary, or else itself.
    pub fn head_of<'a>(&'a self, node: &'a Node) -> &'a Node {
        node.primary.map_or(node, |id| &self.nodes[&id])
    }

    pub fn owner(&self, slot: Slot) -> Option<&Node> {
        self.nodes().find(|node| node.slots.contains(slot))
    }

    pub fn transfers(&self) -> &BTreeMap<Slot, Transfer> {
        &self.transfers
    }

    pub fn current_epoch(&self) -> u64 {
        self.current_epoch
    }

    /// The time since `then`.
    fn age(&self, then: u64) -> u64 {
        self.now.saturating_sub(then)
    }

    fn timeouts(&self, count: u64) -> u64 {
        self.settings.node_timeout_ms.saturating_mul(count)
    }
}
