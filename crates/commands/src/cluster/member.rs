//! This server as a member of a cluster: the state machine behind its lock, and what it has saved.
//!
//! Commands and the bus both lock the machine, briefly. Locks are taken in the order token, shards, file, machine,
//! replication. The bus never takes the first two, so it answers pings however long a command runs.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use ruddle_config::{SaveBehavior, Settings};
use ruddle_topology::cluster::{self, Access, Action, Address, Cluster, LinkId, Password, Published, packet};
use ruddle_types::UnixMs;

use super::conf_file::ConfFile;
use super::duties::Done;
use super::slot_waiters::SlotWaiters;
use crate::engine::Engine;
use crate::pubsub::Topic;

pub struct Membership {
    state: Mutex<State>,
    pub(super) duties_changed: Condvar,
    file: Mutex<ConfFile>,
    bus_port: u16,
    /// The machine's time is the Unix time at the start plus a steady clock, so that setting the clock fails no node.
    started: (u64, Instant),
}

pub(super) struct State {
    cluster: Cluster,
    /// Those that the machine was last given.
    pub settings: Arc<Settings>,
    pub done: Done,
    pub slot_waiters: SlotWaiters,
    /// Of the bus, with the version that it has last seen to saving.
    awaiting_actions: Option<(Waker, u64)>,
}

/// The locked state machine, which has been told the time, the settings and the state of replication.
pub struct Member<'a> {
    pub(super) membership: &'a Membership,
    pub(super) state: MutexGuard<'a, State>,
}

impl Deref for Member<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.state.cluster
    }
}

impl DerefMut for Member<'_> {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.state.cluster
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        let State { cluster, awaiting_actions, slot_waiters, .. } = &mut *self.state;
        slot_waiters.answer_if_known(cluster);
        let has_news = |(_, seen): &mut (Waker, u64)| cluster.has_actions() || cluster.saved_version() != *seen;
        if let Some((bus, _)) = awaiting_actions.take_if(has_news) {
            bus.wake();
        }
        if self.has_duties() {
            self.membership.duties_changed.notify_one();
        }
    }
}

impl Member<'_> {
    /// Tells the machine the passwords. They have no version to compare, so the bus does it at each tick and new link.
    pub fn update_access(&mut self, engine: &Engine) {
        let (settings, is_closed) = (&self.state.settings, !engine.accounts.is_open());
        let passwords = if is_closed { engine.accounts.cluster_passwords() } else { Vec::new() };
        let access = Access {
            is_closed,
            passwords: passwords.into_iter().map(Password).collect(),
            primary_password: (!settings.masterauth.is_empty()).then(|| Password::of(&settings.masterauth)),
            is_local_only: settings.protected_mode && !engine.accounts.default_needs_password(),
        };
        self.set_access(access);
    }

    /// Ready once there are actions, or changes beyond version `seen` to save.
    pub fn poll_news(&mut self, seen: u64, waker: &Waker) -> Poll<()> {
        if self.has_actions() || self.saved_version() != seen {
            return Poll::Ready(());
        }
        self.state.awaiting_actions = Some((waker.clone(), seen));
        Poll::Pending
    }
}

impl Engine {
    /// Takes up the state in `nodes.conf`, or becomes a new node. Returns the port for the bus to listen on.
    pub fn join_cluster(&self) -> Result<u16, String> {
        let settings = self.settings.load_full();
        let (bus_port, path) = (bus_port(&settings)?, settings.dir.join(&settings.cluster_config_file));
        let unusable = |error: io::Error| format!("cannot use the cluster-config-file {path:?}: {error}");
        let mut file = ConfFile::claim(Arc::clone(self.storage()), path.clone()).map_err(unusable)?;
        let (text, now) = (file.read().map_err(unusable)?, UnixMs::now().0.unsigned_abs());
        let seed = getrandom::u64().map_err(|error| format!("cannot choose a node id: {error}"))?;
        let cluster = if text.trim_ascii().is_empty() {
            let cluster = Cluster::new(machine_settings(&settings, bus_port), seed, now);
            tracing::info!("No cluster configuration found, I'm {}", cluster.me().id);
            cluster
        } else {
            let cluster = Cluster::restore(&text, machine_settings(&settings, bus_port), seed, now);
            let cluster =
                cluster.map_err(|error| format!("cannot load {path:?}, {error}. The file was left as it is"))?;
            tracing::info!("Node configuration loaded, I'm {}", cluster.me().id);
            cluster
        };
        file.write(&cluster.nodes_conf(), cluster.saved_version()).map_err(unusable)?;
        self.membership.get_or_init(|| Membership {
            state: Mutex::new(State {
                cluster,
                settings,
                done: Done::default(),
                slot_waiters: SlotWaiters::default(),
                awaiting_actions: None,
            }),
            duties_changed: Condvar::new(),
            file: Mutex::new(file),
            bus_port,
            started: (now, Instant::now()),
        });
        // A replica loads its files as one.
        self.with_token(|cx| cx.do_cluster_duties());
        Ok(bus_port)
    }

    /// `None` outside cluster mode.
    #[inline]
    pub fn cluster(&self) -> Option<Member<'_>> {
        self.membership.get().map(|membership| membership.lock(self))
    }

    /// Writes `nodes.conf` if it is out of date, or `in_any_case`. It blocks the thread.
    pub(super) fn save_cluster(&self, in_any_case: bool) -> io::Result<()> {
        let Some(membership) = self.membership.get() else { return Ok(()) };
        let mut file = membership.file.lock();
        file.notice_removal();
        let cluster = membership.lock(self);
        let version = cluster.saved_version();
        if file.version == Some(version) && !in_any_case {
            return Ok(());
        }
        let text = cluster.nodes_conf();
        drop(cluster);
        file.write(&text, version)
    }

    /// What the bus is to do, once the state that it stems from is saved. It blocks the thread.
    pub fn take_bus_actions(&self) -> Vec<Action> {
        let Some(membership) = self.membership.get() else { return Vec::new() };
        let mut cluster = membership.lock(self);
        let must_save =
            cluster.has_vote_to_send() || cluster.state.settings.cluster_config_save_behavior == SaveBehavior::Sync;
        let mut actions = cluster.take_actions();
        drop(cluster);
        if self.save_cluster(false).is_err() && must_save {
            // A vote that a crash could forget must not leave. To the others, this node is down until it can save.
            let mut cluster = membership.lock(self);
            cluster.close_links(|_| true);
            actions.extend(cluster.take_actions());
            actions.retain(|action| matches!(action, Action::Close(_)));
        }
        actions
    }

    /// Takes one whole packet from a link of the bus.
    pub fn receive_packet(&self, link: LinkId, bytes: &[u8]) -> Result<(), packet::Malformed> {
        let received = self.cluster().map(|mut cluster| cluster.receive(link, bytes)).transpose()?;
        if let Some(Published { channel, message, is_sharded }) = received.flatten() {
            let topic = if is_sharded { Topic::ShardChannel } else { Topic::Channel };
            self.pubsub.publish(topic, channel, message, self, &self.settings.load().client_output_buffer_limit);
        }
        Ok(())
    }
}

impl Membership {
    pub(super) fn lock(&self, engine: &Engine) -> Member<'_> {
        let mut member = Member { membership: self, state: self.state.lock() };
        // Read under the lock, so that an offset from before a pause cannot overwrite the final one.
        let replication = member.replication(engine);
        member.observe(self.started.0 + self.started.1.elapsed().as_millis() as u64, replication);
        let settings = engine.settings.load();
        if !Arc::ptr_eq(&settings, &member.state.settings) {
            member.configure(machine_settings(&settings, self.bus_port));
            member.state.settings = Arc::clone(&settings);
            member.state.done.version = None;
        }
        member
    }
}

fn bus_port(settings: &Settings) -> Result<u16, String> {
    let (name, port) = if settings.tls_cluster { ("tls-port", settings.tls_port) } else { ("port", settings.port) };
    match (settings.cluster_port, port) {
        (_, 0) if settings.tls_cluster => Err("tls-cluster needs a tls-port".into()),
        (_, 0) => Err("a node of a cluster needs a port, or else tls-cluster and a tls-port".into()),
        (0, port) => port.checked_add(Address::BUS_OFFSET).ok_or_else(|| {
            format!("{name} {port} leaves no room for the cluster bus 10000 above it: lower it, or set cluster-port")
        }),
        (bus_port, _) => Ok(bus_port),
    }
}

fn machine_settings(settings: &Settings, bus_port: u16) -> cluster::Settings {
    let announced = |port, own| if port == 0 { own } else { port };
    let factor = settings.cluster_replica_validity_factor;
    // An idle primary is heard only once in a ping period.
    let idle_ms = settings.repl_ping_replica_period.saturating_mul(1000);
    let max_data_age_ms = settings.cluster_node_timeout.saturating_mul(factor).saturating_add(idle_ms);
    cluster::Settings {
        address: Address {
            host: settings.cluster_announce_ip.clone(),
            port: announced(settings.cluster_announce_port, settings.port),
            tls_port: announced(settings.cluster_announce_tls_port, settings.tls_port),
            bus_port: announced(settings.cluster_announce_bus_port, bus_port),
        },
        hostname: settings.cluster_announce_hostname.clone(),
        name: settings.cluster_announce_human_nodename.clone(),
        tls: settings.tls_cluster,
        node_timeout_ms: settings.cluster_node_timeout,
        ping_interval_ms: settings.cluster_ping_interval,
        require_full_coverage: settings.cluster_require_full_coverage,
        no_failover: settings.cluster_replica_no_failover,
        max_data_age_ms: (factor != 0).then_some(max_data_age_ms),
        allow_replica_migration: settings.cluster_allow_replica_migration,
        migration_barrier: settings.cluster_migration_barrier,
        manual_failover_timeout_ms: settings.cluster_manual_failover_timeout,
        ban_ms: settings.cluster_blacklist_ttl.saturating_mul(1000),
        link_buffer_limit: settings.cluster_link_sendbuf_limit,
    }
}
