//! The state that all connections share, and the path that each request takes through it.

mod alarms;
mod batch;
mod blocking;
mod budget;
mod client;
mod condition;
mod context;
mod dispatch;
mod loan;
pub(crate) mod pause;
mod session;
mod stats;
pub(crate) mod ticks;
mod upkeep;
mod workers;

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use ruddle_config::{SetError, Settings};
use ruddle_keyspace::{Keyspace, RunBlocking};
use ruddle_persist::storage::{Disk, Storage};
use ruddle_types::Registry;

use crate::acl::{Accounts, Renames};
use crate::admin::Admin;
use crate::cluster::{Membership, Routing};
use crate::debug::Switches;
use crate::memory::Defragmenter;
use crate::observe::Observers;
use crate::persistence::Persistence;
use crate::pubsub::Hub;
use crate::recipes::Recipes;
use crate::replication::Replication;
use crate::scripting::Scripting;
use crate::sentinel::Watch;
use crate::tracking::Tracking;
pub use batch::{Next, Progress};
pub use blocking::{Block, Blocked};
pub(crate) use budget::registration_size;
pub use client::{Client, Clients, Peer, Tie};
pub use condition::{Condition, Conditions};
pub use context::{Caller, Context};
pub use loan::Loan;
pub(crate) use loan::SHORTEST_LOAN;
pub use pause::PauseOwner;
pub use session::{Request, Session};
pub use stats::{CommandStats, Stats, ThreadStats};
pub(crate) use upkeep::Registration;
pub use upkeep::Sweeper;
pub use workers::Workers;

/// Why the server stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Requested,
    /// A write panicked. Its data may be half changed, and must be neither served nor saved.
    Failed,
}

/// What the engine needs from the server around it.
pub trait Host: Send + Sync {
    /// Closes all connections and ends the server, soon after returning.
    fn stop(&self, reason: Stop);

    /// Puts new settings into effect where that takes more than reading them. After an error the old ones still hold.
    ///
    /// `changes` are the names and values that were given. Naming a file again has it read again.
    fn reconfigure(&self, _old: &Settings, _new: &Settings, _changes: &[(&[u8], &[u8])]) -> Result<(), SetError> {
        Ok(())
    }

    /// Connects to another server, blocking the thread. `limit` also holds for each later read and write.
    fn dial(
        &self,
        _settings: &Settings,
        _host: &str,
        _port: u16,
        _use_tls: bool,
        _limit: Duration,
    ) -> io::Result<Box<dyn BlockingLink>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// A connection to another server.
pub trait BlockingLink: io::Read + Send {
    /// Sets the time, above zero, that each read and write may take.
    fn set_timeout(&mut self, limit: Duration) -> io::Result<()>;

    /// Writes all the bytes.
    fn send(&mut self, bytes: &[u8]) -> io::Result<()>;
}

pub struct Engine {
    pub keyspace: Arc<Keyspace>,
    pub settings: ArcSwap<Settings>,
    pub clients: Clients,
    pub accounts: Accounts,
    pub(crate) renames: Renames,
    pub stats: Stats,
    pub conditions: Conditions,
    pub started: Instant,
    pub(crate) persistence: Persistence,
    pub(crate) replication: Replication,
    pub admin: Admin,
    pub(crate) defragmenter: Defragmenter,
    pub(crate) pubsub: Hub,
    pub routing: Routing,
    pub(crate) recipes: Recipes,
    pub(crate) membership: OnceLock<Membership>,
    pub(crate) scripting: Scripting,
    pub(crate) observers: Observers,
    pub(crate) tracking: Tracking,
    pub(crate) switches: Switches,
    pauses: Mutex<pause::Pauses>,
    /// Present if the server is a sentinel.
    pub sentinel: Option<Watch>,
    pub(crate) host: Box<dyn Host>,
    /// Watches and waiters to remove, whose shards were in use when their clients were done with them.
    leftovers: Mutex<Vec<Registration>>,
    alarms: alarms::Alarms,
    budget: budget::Budget,
}

impl Engine {
    pub fn new(settings: Settings, extensions: Registry, host: Box<dyn Host>, run_blocking: RunBlocking) -> Self {
        let keyspace = match settings.cluster_enabled {
            true => Keyspace::by_slot(run_blocking),
            false => Keyspace::new(settings.databases as usize, run_blocking),
        };
        let keyspace = Arc::new(keyspace.with_extensions(extensions));
        Self {
            persistence: Persistence::new(&keyspace, Arc::new(Disk)),
            replication: Replication::new(&settings),
            keyspace,
            accounts: Accounts::new(&settings.requirepass),
            renames: Renames::default(),
            budget: budget::Budget::new(&settings),
            settings: ArcSwap::from_pointee(settings),
            clients: Clients::default(),
            stats: Stats::new(),
            conditions: Conditions::default(),
            started: Instant::now(),
            admin: Admin::default(),
            defragmenter: Defragmenter::default(),
            pubsub: Hub::new(),
            routing: Routing::default(),
            recipes: Recipes::default(),
            membership: OnceLock::new(),
            scripting: Scripting::default(),
            observers: Observers::default(),
            tracking: Tracking::default(),
            switches: Switches::default(),
            pauses: Mutex::default(),
            sentinel: None,
            host,
            leftovers: Mutex::default(),
            alarms: alarms::Alarms::default(),
        }
    }

    /// Keeps the files somewhere else than on the disk, as tests of failures do.
    pub fn with_storage(self, storage: Arc<dyn Storage>) -> Self {
        Self { persistence: Persistence::new(&self.keyspace, storage), ..self }
    }

    /// The clock of the state machines, which setting the system's clock does not move.
    pub(crate) fn uptime_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// Runs no more commands, and has the server end.
    pub fn stop(&self, reason: Stop) {
        self.conditions.raise(Condition::Stopping, crate::Error::new("ERR the server is shutting down"));
        self.host.stop(reason);
    }
}
