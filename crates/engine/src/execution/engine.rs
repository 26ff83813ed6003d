//! The state that all connections share.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_keyspace::{Keyspace, RunBlocking};
use ruddle_types::UnixMs;

use super::events::KeyspaceEvents;
use super::invalidation::Invalidation;
use super::monitors::Monitors;
use super::pause::Pauses;
use super::row::Behaviour;
use super::upkeep::Leftover;
use super::{ChangeListener, Commands, Host, Plugins, ServerContext, Service, Stop, StoredState};
use crate::acl::Accounts;
use crate::alarms::Alarms;
use crate::barrier::Gate;
use crate::client::Clients;
use crate::conditions::{Condition, Conditions};
use crate::defragmenter::Defragmenter;
use crate::error::{Error, ErrorKind};
use crate::memory_bounds::MemoryBounds;
use crate::pubsub::Hub;
use crate::stats::Stats;
use crate::stats::latency::Sample;
use crate::table::{Renames, Table};
use crate::tracking::Tracking;

/// The version of Redis whose behaviour Ruddle has, and which it reports to clients.
pub const REDIS_VERSION: &str = "8.8.0";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standalone,
    Cluster,
    Sentinel,
}

impl Mode {
    /// As `INFO` and `HELLO` give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Standalone => "standalone",
            Self::Cluster => "cluster",
            Self::Sentinel => "sentinel",
        }
    }
}

bitflags::bitflags! {
    /// Who wants to hear of each command. Mostly nobody does, and one load tells.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Observer: u8 {
        /// All shards record their changes for clients that cache keys. It changes only under all shards.
        const TRACKING = 1;
        const MONITORS = 2;
        /// [`ChangeListener::written`] is called whichever shards are concerned.
        const WRITES = 4;
        /// The [`UsageListener`](super::UsageListener) is called, from each connection's next batch on.
        const USAGE = 8;
    }
}

pub struct Engine {
    pub mode: Mode,
    pub table: &'static Table,
    pub(super) behaviours: &'static [Behaviour],
    /// Those of all rows that [roam](super::Row::roams_if) in some states of the server.
    pub(super) roaming_conditions: Vec<fn(&ServerContext) -> bool>,
    pub renames: Renames,
    pub keyspace: Arc<Keyspace>,
    pub gate: Gate,
    pub settings: ArcSwap<Settings>,
    /// Held while the settings are changed or written out, so that no change is lost to another.
    pub configuring: Mutex<()>,
    pub clients: Clients,
    pub memory_bounds: Arc<MemoryBounds>,
    pub accounts: Accounts,
    pub stats: Arc<Stats>,
    pub conditions: Conditions,
    pub pubsub: Hub,
    pub tracking: Tracking,
    pub defragmenter: Defragmenter,
    pub alarms: Alarms,
    /// Set once there are scripts that need no global lock.
    pub runs_scripts_alone: AtomicBool,
    /// Set once a shutdown has cut short a script that had written, so that some keys disagree with the log.
    pub(super) has_half_done_script: AtomicBool,
    pub host: Box<dyn Host>,
    pub started: Instant,
    /// Tests turn the sweep for expired keys off, or all periodic work.
    pub is_sweep_off: AtomicBool,
    pub is_upkeep_off: AtomicBool,
    /// Whether the commands that are replayed were first logged by Redis, as the last loaded snapshot has told.
    pub is_history_foreign: AtomicBool,
    pub(crate) monitors: Monitors,
    pub(super) pauses: Mutex<Pauses>,
    pub(super) leftovers: Mutex<Vec<Leftover>>,
    pub(super) duty: AtomicU8,
    observers: AtomicU8,
    plugins: OnceLock<Plugins>,
}

impl Engine {
    /// It fails on a `rename-command` that makes no sense. [`Self::plug_in`] must follow before any command runs.
    pub fn new(
        mode: Mode,
        commands: &'static Commands,
        settings: Settings,
        host: Box<dyn Host>,
        run_blocking: RunBlocking,
    ) -> Result<Self, String> {
        if !settings.hash_seed.is_empty() && !ruddle_types::table::fix_seed(&settings.hash_seed) {
            return Err("hash-seed holds for a whole process, and this one has used another seed already".into());
        }
        let table = &commands.table;
        let keyspace = match mode {
            Mode::Cluster => Keyspace::by_slot(run_blocking),
            Mode::Standalone | Mode::Sentinel => Keyspace::new(settings.databases as usize, run_blocking),
        };
        let keyspace = Arc::new(keyspace.with_extensions(commands.extensions));
        let stats = Arc::new(Stats::new(table.row_count()));
        let memory_bounds = Arc::<MemoryBounds>::default();
        Ok(Self {
            mode,
            table,
            behaviours: &commands.behaviours,
            roaming_conditions: commands.behaviours.iter().filter_map(|behaviour| behaviour.roams_if).collect(),
            renames: Renames::new(table, &settings.renamed_commands)?,
            gate: Gate::new(Arc::clone(&keyspace)),
            keyspace,
            configuring: Mutex::default(),
            clients: Clients::new(&settings, Arc::clone(&stats), Arc::clone(&memory_bounds)),
            memory_bounds,
            accounts: Accounts::new(table, &settings.requirepass),
            settings: ArcSwap::from_pointee(settings),
            stats,
            conditions: Conditions::default(),
            pubsub: Hub::new(),
            tracking: Tracking::default(),
            defragmenter: Defragmenter::default(),
            alarms: Alarms::default(),
            runs_scripts_alone: AtomicBool::new(false),
            has_half_done_script: AtomicBool::new(false),
            host,
            started: Instant::now(),
            is_sweep_off: AtomicBool::new(false),
            is_upkeep_off: AtomicBool::new(false),
            is_history_foreign: AtomicBool::new(false),
            monitors: Monitors::default(),
            pauses: Mutex::default(),
            leftovers: Mutex::default(),
            duty: AtomicU8::new(0),
            observers: AtomicU8::new(0),
            plugins: OnceLock::new(),
        })
    }

    pub fn plug_in(&self, mut plugins: Plugins) {
        let own: [Arc<dyn ChangeListener>; 2] = [Arc::new(Invalidation), Arc::new(KeyspaceEvents)];
        plugins.listeners.splice(0..0, own);
        if let Some(barrier) = plugins.barrier.take() {
            self.gate.set_barrier(barrier);
        }
        assert!(self.plugins.set(plugins).is_ok(), "an engine gets its plugins once");
    }

    #[inline]
    pub(super) fn plugins(&self) -> &Plugins {
        self.plugins.get().expect("the plugins come before the first command")
    }

    /// A service that this kind of server may lack.
    #[inline]
    pub fn find_service<T: Service>(&self) -> Option<Arc<T>> {
        self.plugins().service()
    }

    /// The service that a command belongs to.
    #[inline]
    pub fn service<T: Service>(&self) -> Arc<T> {
        self.find_service().expect("a service outlives the connections, and comes with its rows")
    }

    pub fn services(&self) -> impl Iterator<Item = Arc<dyn Service>> {
        self.plugins().services()
    }

    pub fn stored_states(&self) -> &[Arc<dyn StoredState>] {
        &self.plugins().stored_states
    }

    #[inline]
    pub fn observers(&self) -> Observer {
        Observer::from_bits_retain(self.observers.load(Relaxed))
    }

    pub fn set_observer(&self, observer: Observer, is_present: bool) {
        match is_present {
            true => self.observers.fetch_or(observer.bits(), Relaxed),
            false => self.observers.fetch_and(!observer.bits(), Relaxed),
        };
    }

    /// The clock of the state machines, which setting the system's clock does not move.
    pub fn uptime_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// Remembers that `event` took this long, if that counts as a spike.
    pub fn note_latency(&self, event: &'static str, duration: Duration) {
        let ms = duration.as_millis() as u64;
        if ms > 0 && (1..=ms).contains(&self.settings.load().latency_monitor_threshold) {
            let sample = Sample { second: UnixMs::now().0 / 1000, ms: ms as i64 };
            self.stats.spikes.lock().entry(event).or_default().add(sample);
        }
    }

    /// Runs the body of a thread that the server cannot do without. A panic in it stops the server.
    pub fn run_vital(&self, name: &str, work: impl FnOnce()) {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.fail(&format!("{name} thread"));
        }
    }

    /// Stops the server because a part that it cannot do without has panicked.
    pub fn fail(&self, part: &str) {
        tracing::error!("The {part} failed on an internal error. Stopping.");
        self.stop(Stop::Failed);
    }

    /// Runs no more commands, and has the server end.
    pub fn stop(&self, reason: Stop) {
        self.conditions
            .raise(Condition::Stopping, Error::of(ErrorKind::Unavailable, "ERR the server is shutting down"));
        self.host.stop(reason);
    }
}
