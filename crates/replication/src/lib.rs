//! Replication: the state machine of `ruddle_topology`, joined to the keyspace, the log and the connections.
//!
//! On a primary, writers only append to the log. Whoever next looks at the state moves that into the backlog, from
//! which each replica's connection sends what has passed the barrier (`sender`). On a replica, one thread reads the
//! link (`link`) and applies it (`apply`). A thread of its own watches the time for both (`supervise`).
//!
//! The role changes only under the global lock and all shards. A replica holds the global lock from applying a piece of
//! the stream until it has added it to the backlog, so to any other holder the data and the offset agree.
//!
//! The state's lock comes after the shards and before the log's. Nothing is waited for under it.

mod admission;
mod apply;
mod cluster;
mod connection;
mod group;
mod hooks;
mod info;
mod link;
mod links;
mod lost_data;
mod note_file;
mod own_keys;
mod psync;
mod receive;
mod role;
mod rows;
mod sender;
mod shutdown;
mod state;
mod supervise;
mod transfer;
mod wait;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;

use parking_lot::Mutex;
use ruddle_config::SetError;
use ruddle_durability::{Durability, ReplicationHooks};
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::{Engine, Plugins, ServerContext, Service};

pub use cluster::ClusterNode;
pub use group::{GroupMember, GroupRole, Holders};
pub use links::{PrimaryLink, ReplicaLink};
pub use psync::take_sender;
pub use role::{INDEFINITE, hold_everything};
pub use rows::family;
pub use ruddle_topology::replication::Address;
pub use sender::ReplicaSender;
pub use shutdown::ShutdownPause;
use state::State;
pub use supervise::Threads;

pub struct Replication {
    engine: Arc<Engine>,
    durability: Arc<Durability>,
    cluster: OnceLock<Weak<dyn ClusterNode>>,
    group: OnceLock<Weak<dyn GroupMember>>,
    state: Mutex<State>,
    /// Locked before the state.
    pending_waits: Mutex<Vec<wait::PendingWait>>,
    own_keys: Mutex<own_keys::OwnKeys>,
    note_file: Mutex<note_file::NoteFile>,
    supervisor: OnceLock<Thread>,
    has_ended: AtomicBool,
    /// How many of a primary's commands failed here without stopping the link.
    passed_over: AtomicU64,
}

impl Replication {
    /// The engine has the role that the settings name, and its conditions, from here on.
    pub fn new(engine: Arc<Engine>, durability: Arc<Durability>) -> Arc<Self> {
        let state = Mutex::new(State::new(&engine.settings.load()));
        let replication = Arc::new(Self {
            engine,
            durability,
            cluster: OnceLock::new(),
            group: OnceLock::new(),
            state,
            pending_waits: Mutex::default(),
            own_keys: Mutex::default(),
            note_file: Mutex::default(),
            supervisor: OnceLock::new(),
            has_ended: AtomicBool::new(false),
            passed_over: AtomicU64::new(0),
        });
        replication.durability.set_replication(Arc::downgrade(&replication) as Weak<dyn ReplicationHooks>);
        replication.follow_settings();
        replication
    }

    pub fn plug_into(self: &Arc<Self>, plugins: &mut Plugins) {
        plugins.add_service(self);
        plugins.listeners.push(Arc::new(own_keys::OwnWrites));
    }

    /// Takes another name for the same history, as `DEBUG CHANGE-REPL-ID` does.
    pub fn rename_history(&self) {
        self.with_state(|state, _| state.machine.rename_history());
    }
}

impl Service for Replication {
    fn report(&self, section: Section, report: &mut Report) {
        match section {
            Section::Server => self.report_shutdown(report),
            Section::Memory => self.report_memory(report),
            Section::Stats => self.report_syncs(report),
            Section::Replication => self.report_role_and_stream(report),
            _ => {}
        }
    }

    fn apply_settings(&self, _: &mut ServerContext) -> Result<(), SetError> {
        self.follow_settings();
        Ok(())
    }
}
