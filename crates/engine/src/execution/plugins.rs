//! The narrow interfaces through which services join the engine. One that is absent costs a branch.

use std::any::{Any, TypeId};
use std::sync::{Arc, Weak};

use ruddle_config::{SetError, Settings};
use ruddle_keyspace::{Change, DbIndex, EntryNumber};
use ruddle_resp::Slot;
use ruddle_types::UnixMs;
use ruddle_types::table::KeyHash;

use super::{Engine, ServerContext};
use crate::args::Args;
use crate::barrier::Barrier;
use crate::error::Result;
use crate::pubsub::Message;
use crate::stats::{Report, Section};
use crate::table::{Request, Spec};

/// State that lives outside the engine. Its commands find it with [`Engine::service`].
pub trait Service: Any + Send + Sync {
    /// Adds its figures to a section of the statistics.
    fn report(&self, _section: Section, _report: &mut Report) {}

    /// `CONFIG RESETSTAT`. What it reports as a counter needs no resetting.
    fn reset_stats(&self) {}

    /// `CONFIG SET` is about to put these settings in place of the engine's, unless this refuses them.
    fn vet_settings(&self, _new: &Settings) -> std::result::Result<(), SetError> {
        Ok(())
    }

    /// The settings have changed, and `cx` has the new ones.
    fn apply_settings(&self, _cx: &mut ServerContext) -> std::result::Result<(), SetError> {
        Ok(())
    }

    /// Comes `hz` times a second. It must not wait for a lock of the keyspace.
    fn tick(&self, _cx: &mut ServerContext) {}

    /// An [alarm](super::Context::set_alarm) is due for a key, which is locked and in the selected database.
    fn alarm(&self, _cx: &mut ServerContext, _key: &[u8]) {}

    /// The ids of the clients for which it is at work, and which `timeout` must therefore spare.
    fn served_clients(&self) -> Vec<u64> {
        Vec::new()
    }
}

/// State outside the keys that must travel with them: in snapshots, in the log and in `DUMP` payloads.
pub trait StoredState: Send + Sync {
    /// The fields that a snapshot of this instant is to have. All shards are locked.
    fn properties(&self, engine: &Engine) -> Vec<(&'static str, String)>;

    /// Any field of a snapshot that is being loaded, whoever wrote it. An error says why the load cannot go on.
    fn read_property(&self, cx: &mut ServerContext, name: &[u8], value: &[u8]) -> std::result::Result<(), String>;

    /// A replica of Redis has been promised a snapshot, and will pass over these properties. This sends the replicas
    /// commands in their place, which must change nothing on those that have the state.
    fn restate(&self, _cx: &mut ServerContext) {}

    /// The message of a `PING` in an AOF or from a primary. Other servers pass over it, so it can carry a note.
    fn read_note(&self, cx: &mut ServerContext, note: &[u8]);

    /// Files or a primary's snapshot have been loaded. The transaction holds the global lock.
    ///
    /// It comes once at the start, before any data is served, even if there was no file.
    fn finish_loading(&self, cx: &mut ServerContext);

    /// `RESTORE` has made a key with this deadline.
    fn restored(&self, cx: &mut ServerContext, key: &[u8], deadline: UnixMs);
}

/// Hears of changes while their keys are still locked, whatever their origin.
///
/// It always hears of flushing and swapping. Changes to single keys, loading among them, are recorded only in the
/// shards where somebody has [asked for them](ruddle_keyspace::Txn::record_all_changes).
pub trait ChangeListener: Send + Sync {
    fn changed(&self, _cx: &mut ServerContext, _changes: &[Change]) {}

    /// A write command has run, whether or not it has changed its keys. It comes for the same shards, and for all
    /// while [`Observer::WRITES`](super::Observer::WRITES) is set.
    fn written(&self, _cx: &mut ServerContext, _spec: &Spec, _args: Args) {}

    /// This server has stopped being the one that sees every write of the chosen keys. All shards are locked.
    fn disowned(&self, _cx: &mut ServerContext, _chosen: &dyn Fn(DbIndex, &[u8]) -> bool) {}
}

/// What one request has cost.
#[derive(Clone, Copy)]
pub struct CommandUsage {
    pub ticks: u64,
    pub request_bytes: usize,
    pub reply_bytes: usize,
}

/// Hears what each command has cost, while [`Observer::USAGE`](super::Observer::USAGE) is set.
pub trait UsageListener: Send + Sync {
    fn used(&self, cx: &ServerContext, spec: &Spec, args: Args, usage: CommandUsage);
}

/// Says which keys this server serves, as a node of a cluster must.
pub trait Router: Send + Sync {
    /// Locks the shard of a command's slot, and returns that slot if the command may run here.
    ///
    /// The command comes from a client, a script or a waiter. `hash` is that of its key, if it has just one.
    fn route(&self, cx: &mut ServerContext, spec: &Spec, args: Args, hash: Option<KeyHash>) -> Result<Option<Slot>>;

    /// The same for the queued commands of an `EXEC`.
    fn route_transaction(&self, cx: &mut ServerContext, requests: &[Request]) -> Result<Option<Slot>>;

    /// Checks a request that does not run now, since it is queued or refused.
    fn check_ahead(&self, cx: &mut ServerContext, spec: &Spec, args: Args) -> Result;

    /// Whether this node has the keys of all slots, as their owner or its replica.
    fn has_every_slot(&self) -> bool;

    fn count_usage(&self, cx: &ServerContext, slot: Slot, usage: CommandUsage);

    /// Passes a published message on to the other nodes, once the entry `after` is released.
    fn forward(&self, engine: &Engine, message: Message, after: EntryNumber);

    /// How many descriptors the links to other nodes take.
    fn link_count(&self, engine: &Engine) -> usize;
}

/// Whoever assembles the server owns the services. They may hold the engine, so it holds them only weakly.
#[derive(Default)]
pub struct Plugins {
    services: Vec<(TypeId, Weak<dyn Service>)>,
    pub listeners: Vec<Arc<dyn ChangeListener>>,
    pub stored_states: Vec<Arc<dyn StoredState>>,
    pub usage_listener: Option<Arc<dyn UsageListener>>,
    pub router: Option<Arc<dyn Router>>,
    pub barrier: Option<Weak<dyn Barrier>>,
}

impl Plugins {
    pub fn add_service<T: Service>(&mut self, service: &Arc<T>) {
        self.services.push((TypeId::of::<T>(), Arc::downgrade(service) as Weak<dyn Service>));
    }

    pub(super) fn services(&self) -> impl Iterator<Item = Arc<dyn Service>> {
        self.services.iter().filter_map(|(_, service)| service.upgrade())
    }

    #[inline]
    pub(super) fn service<T: Service>(&self) -> Option<Arc<T>> {
        let (_, service) = self.services.iter().find(|(id, _)| *id == TypeId::of::<T>())?;
        (service.upgrade()? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}
