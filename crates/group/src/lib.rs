//! A server as the member of a group.
//!
//! The leader runs a command first, as any server does, and then has its effects agreed on. The group is the engine's
//! barrier, so no reply leaves before a majority has synced what it shows. The other members apply the effects once they
//! are committed, and pass their clients on to the leader.
//!
//! | where | does |
//! |---|---|
//! | `lifecycle`, `formation` | gets the server into a group, and makes it a new node when its files are damaged |
//! | `member` | follows what Raft decides: begins and ends reigns, and finds the leader |
//! | `reign`, `proposer`, `barrier` | turn the engine's log into Raft's, and commits into released replies |
//! | `applier` | loads snapshots, applies committed batches, and switches the keyspace between leading and following |
//! | `survey`, `changes`, `clock` | ask the members how they are, change who they are, and agree on the time |
//!
//! All but the applier run on the thread `group`, which never waits for the keyspace or the disk. The locks are taken in
//! this order: shards, the standing, a reign's queue, the log.

#![forbid(unsafe_code)]

mod applier;
mod barrier;
mod changes;
mod clock;
mod formation;
mod hooks;
mod lifecycle;
mod member;
mod proposer;
mod questions;
mod reign;
mod report;
mod rows;
mod sabotage;
pub mod sentinel_port;
mod standing;
mod start;
mod survey;
mod thread;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use ruddle_config::EventClasses;
use ruddle_durability::Durability;
use ruddle_engine::{Engine, Plugins};
use ruddle_raft::{Links, Node};
use ruddle_replication::Replication;
use tokio::sync::{Notify, watch};

pub use rows::{PeerLink, RELAY_REFUSED, family, peer_request, relay_request};
pub use ruddle_raft::{BoxFuture, Dial, Stream};
pub use standing::{Leader, Route};
pub use thread::Farewell;

/// An error says why, in words for an operator.
type Outcome<T = ()> = Result<T, String>;

/// Every server that holds data has one, since it can be made a member while it runs. Until then it costs nothing.
pub struct Group {
    engine: Arc<Engine>,
    durability: Arc<Durability>,
    replication: Arc<Replication>,
    own: Weak<Self>,
    links: OnceLock<Arc<Links>>,
    thread: Mutex<Option<thread::GroupThread>>,
    standing: Mutex<standing::Standing>,
    route: watch::Sender<Route>,
    running: Mutex<Option<Running>>,
    waiters: Mutex<barrier::Waiters>,
    surveys: Mutex<survey::Surveys>,
    clock: Mutex<clock::GroupClock>,
    holders: Mutex<hooks::HolderTable>,
    holders_wanted: Notify,
    /// Held during a change of the members.
    changing: tokio::sync::Mutex<()>,
    /// The `notify-keyspace-events` that the other members were last told of.
    shared_events: Mutex<EventClasses>,
    /// Set while the server is on its way to stopping, and must not be elected.
    is_leaving: AtomicBool,
    counts: report::Counts,
}

/// The node while it runs, and how far its log has reached the data.
#[derive(Clone)]
struct Running {
    node: Node,
    feed: Arc<applier::Feed>,
}

impl Group {
    pub fn new(engine: Arc<Engine>, durability: Arc<Durability>, replication: Arc<Replication>) -> Arc<Self> {
        let shared_events = Mutex::new(engine.settings.load().notify_keyspace_events);
        Arc::new_cyclic(|own| Self {
            engine,
            durability,
            replication,
            own: own.clone(),
            links: OnceLock::new(),
            thread: Mutex::default(),
            standing: Mutex::default(),
            route: watch::Sender::new(Route::Nowhere),
            running: Mutex::default(),
            waiters: Mutex::default(),
            surveys: Mutex::default(),
            clock: Mutex::default(),
            holders: Mutex::default(),
            holders_wanted: Notify::new(),
            changing: tokio::sync::Mutex::default(),
            shared_events,
            is_leaving: AtomicBool::new(false),
            counts: report::Counts::default(),
        })
    }

    pub fn plug_into(self: &Arc<Self>, plugins: &mut Plugins) {
        plugins.add_service(self);
    }

    /// Gives it the way to reach other members. It comes before the server listens.
    pub fn set_dial(&self, dial: Box<dyn Dial>) {
        self.links.get_or_init(|| Links::new(dial));
    }

    fn links(&self) -> &Arc<Links> {
        self.links.get().expect("a server that can be a member can dial")
    }

    fn arc(&self) -> Arc<Self> {
        self.own.upgrade().expect("it is in use")
    }

    fn running(&self) -> Option<Running> {
        self.running.lock().clone()
    }
}
