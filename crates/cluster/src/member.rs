//! This server as a member of a cluster: the state machine behind its lock, and what it has saved.
//!
//! Commands and the bus both lock the machine, briefly. Locks are taken in this order: the global lock, shards, the
//! file, the machine, replication. The bus never takes the first two, so it answers pings however long a command runs.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use ruddle_config::{SaveBehavior, Settings};
use ruddle_engine::Engine;
use ruddle_engine::acl::DEFAULT_USER;
use ruddle_engine::pubsub::Message;
use ruddle_engine::table::{Spec, Topic};
use ruddle_topology::cluster::{Access, Action, Cluster as Machine, LinkId, Password, Published, packet};
use ruddle_types::UnixMs;

use crate::Cluster;
use crate::conf_file::ConfFile;
use crate::duties::Applied;
use crate::forwarding::HeldMessages;
use crate::settings::{bus_port, machine_settings};
use crate::slot_waiters::SlotWaiters;

pub(crate) struct Membership {
    state: Mutex<State>,
    pub duties_changed: Condvar,
    file: Mutex<ConfFile>,
    bus_port: u16,
    /// The machine's time is the Unix time at the start plus a steady clock, so that setting the clock fails no node.
    started: Instant,
    started_unix_ms: u64,
}

pub(crate) struct State {
    pub machine: Machine,
    /// Those that the machine was last given.
    pub settings: Arc<Settings>,
    pub applied: Applied,
    pub slot_waiters: SlotWaiters,
    pub held_messages: HeldMessages,
    /// The bus while it waits for news, with the last version of the state that it has tried to save.
    idle_bus: Option<(Waker, u64)>,
}

/// The locked state machine, which has been told the time, the settings and the state of replication.
pub struct Member<'a> {
    pub(crate) membership: &'a Membership,
    pub(crate) state: MutexGuard<'a, State>,
}

impl Deref for Member<'_> {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.state.machine
    }
}

impl DerefMut for Member<'_> {
    fn deref_mut(&mut self) -> &mut Machine {
        &mut self.state.machine
    }
}

/// Whoever has had the machine may have changed it, so those who wait for a change are told here.
impl Drop for Member<'_> {
    fn drop(&mut self) {
        let State { machine, idle_bus, slot_waiters, .. } = &mut *self.state;
        slot_waiters.answer_if_known(machine);
        if let Some((bus, _)) = idle_bus.take_if(|(_, seen)| has_news(machine, *seen)) {
            bus.wake();
        }
        if self.has_duties() {
            self.membership.duties_changed.notify_one();
        }
    }
}

fn has_news(machine: &Machine, seen_version: u64) -> bool {
    machine.has_actions() || machine.saved_version() != seen_version
}

impl Member<'_> {
    /// Tells the machine the passwords. They have no version to compare, so the bus does it at each tick and new link.
    pub fn update_access(&mut self, engine: &Engine) {
        let (settings, is_closed) = (&self.state.settings, !anyone_may_meet(engine));
        let access = Access {
            is_closed,
            passwords: if is_closed { passwords(engine) } else { Vec::new() },
            primary_password: (!settings.masterauth.is_empty()).then(|| Password::of(&settings.masterauth)),
            is_local_only: settings.protected_mode && !engine.accounts.default_needs_password(),
        };
        self.set_access(access);
    }

    /// Ready once there are actions, or changes beyond version `seen` to save.
    pub fn poll_news(&mut self, seen: u64, waker: &Waker) -> Poll<()> {
        if has_news(self, seen) {
            return Poll::Ready(());
        }
        self.state.idle_bus = Some((waker.clone(), seen));
        Poll::Pending
    }
}

const MEET: [&[u8]; 4] = [b"cluster", b"meet", b"", b""];

fn meet_row(engine: &Engine) -> &'static Spec {
    engine.table.find(&MEET).expect("a node of a cluster has this crate's rows")
}

/// Only then does the bus give a stranger nothing that it could not have as a client.
fn anyone_may_meet(engine: &Engine) -> bool {
    let accounts = &engine.accounts;
    accounts.is_open() && accounts.get(DEFAULT_USER).is_some_and(|user| user.check(meet_row(engine), &MEET).is_ok())
}

/// The passwords that let a node into the cluster: those of the users who could let it in by `CLUSTER MEET`.
fn passwords(engine: &Engine) -> Vec<Password> {
    engine.accounts.passwords_that_allow(meet_row(engine), &MEET).into_iter().map(Password).collect()
}

impl Cluster {
    /// Takes up the state in `nodes.conf`, or becomes a new node. Returns the port for the bus to listen on.
    ///
    /// It comes after the engine has its plugins, and before the first client.
    pub fn join(&self) -> Result<u16, String> {
        let settings = self.engine.settings.load_full();
        let (bus_port, path) = (bus_port(&settings)?, settings.dir.join(&settings.cluster_config_file));
        let unusable = |error: io::Error| format!("cannot use the cluster-config-file {path:?}: {error}");
        let mut file = ConfFile::claim(Arc::clone(self.durability.storage()), path.clone()).map_err(unusable)?;
        let (text, now) = (file.read().map_err(unusable)?, UnixMs::now().0.unsigned_abs());
        let seed = getrandom::u64().map_err(|error| format!("cannot choose a node id: {error}"))?;
        let machine = if text.trim_ascii().is_empty() {
            let machine = Machine::new(machine_settings(&settings, bus_port), seed, now);
            tracing::info!("No cluster configuration found, I'm {}", machine.me().id);
            machine
        } else {
            let machine = Machine::restore(&text, machine_settings(&settings, bus_port), seed, now)
                .map_err(|error| format!("cannot load {path:?}, {error}. The file was left as it is"))?;
            tracing::info!("Node configuration loaded, I'm {}", machine.me().id);
            machine
        };
        file.write(&machine.nodes_conf(), machine.saved_version()).map_err(unusable)?;
        self.membership.get_or_init(|| Membership {
            state: Mutex::new(State {
                machine,
                settings,
                applied: Applied::default(),
                slot_waiters: SlotWaiters::default(),
                held_messages: HeldMessages::default(),
                idle_bus: None,
            }),
            duties_changed: Condvar::new(),
            file: Mutex::new(file),
            bus_port,
            started: Instant::now(),
            started_unix_ms: now,
        });
        // A replica must know its role before it loads its files.
        self.engine.with_global_lock(|cx| self.do_duties(cx));
        Ok(bus_port)
    }

    fn membership(&self) -> &Membership {
        self.membership.get().expect("the node has joined")
    }

    /// Locks the state machine of a node that has [joined](Self::join).
    pub fn lock(&self) -> Member<'_> {
        let membership = self.membership();
        let mut member = Member { membership, state: membership.state.lock() };
        // Read under the lock, so that an offset from before a pause cannot overwrite the final one.
        let replication = self.replication_state(&member);
        member.observe(membership.started_unix_ms + membership.started.elapsed().as_millis() as u64, replication);
        let settings = self.engine.settings.load();
        if !Arc::ptr_eq(&settings, &member.state.settings) {
            member.configure(machine_settings(&settings, membership.bus_port));
            member.state.settings = Arc::clone(&settings);
            member.state.applied.version = None;
        }
        member
    }

    /// For what the engine or another service may call at any time.
    pub(crate) fn lock_if_joined(&self) -> Option<Member<'_>> {
        self.membership.get().map(|_| self.lock())
    }

    /// Writes `nodes.conf` if it is out of date, or `in_any_case`. It blocks the thread.
    pub(crate) fn save(&self, in_any_case: bool) -> io::Result<()> {
        let mut file = self.membership().file.lock();
        file.notice_removal();
        let member = self.lock();
        let version = member.saved_version();
        if file.version == Some(version) && !in_any_case {
            return Ok(());
        }
        let text = member.nodes_conf();
        drop(member);
        file.write(&text, version)
    }

    /// What the bus is to do, once the state that it stems from is saved. It blocks the thread.
    pub fn take_bus_actions(&self) -> Vec<Action> {
        let mut member = self.lock();
        let must_save =
            member.has_vote_to_send() || member.state.settings.cluster_config_save_behavior == SaveBehavior::Sync;
        let mut actions = member.take_actions();
        let has_resigned = member.has_resigned();
        drop(member);
        // This comes before the replicas hear of it, and needs no lock that a command may hold while it waits for the disk.
        if has_resigned {
            self.engine.disown_held_writes(None);
        }
        if self.save(false).is_err() && must_save {
            // A vote that a crash could forget must not leave. To the others, this node is down until it can save.
            let mut member = self.lock();
            member.close_links(|_| true);
            actions.extend(member.take_actions());
            actions.retain(|action| matches!(action, Action::Close(_)));
        }
        actions
    }

    /// Takes one whole packet from a link of the bus.
    pub fn receive_packet(&self, link: LinkId, bytes: &[u8]) -> Result<(), packet::Malformed> {
        let received = self.lock().receive(link, bytes)?;
        if let Some(Published { channel, message, is_sharded }) = received {
            let topic = if is_sharded { Topic::ShardChannel } else { Topic::Channel };
            self.engine.deliver_message(Message { topic, channel, payload: message });
        }
        Ok(())
    }
}
