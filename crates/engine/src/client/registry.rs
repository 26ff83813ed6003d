//! The connected clients, and the bounds on their memory: output limits and `maxmemory-clients`.
//!
//! Adding up all clients takes a walk over them, which upkeep makes every so often. In between, a client whose size has
//! moved by a few kilobytes books that against the headroom that the last walk found, and whoever uses it up walks at
//! once. An error in that sum, as from a client that has left, lasts only until the next walk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicIsize, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_config::{ByteShare, OutputLimits, Settings};
use ruddle_types::UnixMs;

use super::{Client, Peer, Push, Role};
use crate::acl::Account;
use crate::memory_bounds::MemoryBounds;
use crate::stats::Stats;

/// A lower `maxmemory-clients` counts as this, so that one can still connect to raise it.
const SMALLEST_LIMIT: usize = 128 << 10;

/// Smaller changes are not booked, which keeps ordinary requests away from the shared counter.
const BOOKING_STEP: usize = 4 << 10;

/// A batch ends when its replies have grown by this much, so that they are sent while the rest is run.
const REPLY_BATCH: usize = 256 << 10;

/// Each connection that is held keeps up to a batch of replies. With more than this many, batches are short.
const MOST_HELD_WITH_LONG_BATCHES: usize = 16;
const SHORT_REPLY_BATCH: usize = 8 << 10;

/// Roughly what it takes to register a watched key or a subscription, on the client's side and on the other.
pub(crate) fn registration_size(name: &[u8]) -> usize {
    2 * (name.len() + 48)
}

fn limit_of(settings: &Settings, bounds: &MemoryBounds) -> usize {
    let limit = match settings.maxmemory_clients {
        ByteShare::Bytes(bytes) => bytes,
        ByteShare::Percent(percent) => bounds.maxmemory(settings).div_ceil(100).saturating_mul(percent),
    };
    if limit == 0 { 0 } else { limit.clamp(SMALLEST_LIMIT, isize::MAX as usize) }
}

fn lowest_output_limit(settings: &Settings) -> usize {
    let limits = &settings.client_output_buffer_limit;
    [limits.normal.hard, limits.pubsub.hard].into_iter().filter(|&limit| limit != 0).min().unwrap_or(usize::MAX)
}

pub struct Clients {
    by_id: Mutex<BTreeMap<u64, Arc<Client>>>,
    last_id: AtomicU64,
    /// `maxmemory-clients` in bytes, or 0 for none.
    limit: AtomicUsize,
    headroom: AtomicIsize,
    /// No hard limit of `client-output-buffer-limit` is lower.
    lowest_output_limit: AtomicUsize,
    walking: Mutex<()>,
    /// How many connections are held.
    held: AtomicUsize,
    pub(super) stats: Arc<Stats>,
    bounds: Arc<MemoryBounds>,
}

/// Lasts while a connection runs no requests, because its client is not reading the replies.
pub struct Hold<'a> {
    clients: &'a Clients,
    client: Arc<Client>,
}

impl Hold<'_> {
    /// Whether the client has been idle for too long. Its connection must run the requests that wait, and close.
    pub fn has_timed_out(&self) -> bool {
        self.client.has_timed_out()
    }
}

impl Client {
    pub(crate) fn has_timed_out(&self) -> bool {
        self.activity.has_timed_out.load(Acquire)
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.client.activity.is_held.store(false, Relaxed);
        self.clients.held.fetch_sub(1, Relaxed);
    }
}

impl Clients {
    pub(crate) fn new(settings: &Settings, stats: Arc<Stats>, bounds: Arc<MemoryBounds>) -> Self {
        let (by_id, walking, limit) = (Mutex::default(), Mutex::default(), limit_of(settings, &bounds).into());
        let (last_id, lowest_output_limit) = (0.into(), lowest_output_limit(settings).into());
        Self { by_id, last_id, limit, headroom: 0.into(), lowest_output_limit, walking, held: 0.into(), stats, bounds }
    }

    fn new_client(&self, id: u64, peer: Peer, account: Arc<Account>) -> Arc<Client> {
        let client = Client { counted_in: Some(Arc::clone(&self.stats)), ..Client::new(id, peer, account) };
        client.set_role(Role::Connected, true);
        Arc::new(client)
    }

    pub(crate) fn add(&self, peer: Peer, account: Arc<Account>, most: usize) -> Option<Arc<Client>> {
        let mut by_id = self.by_id.lock();
        if by_id.len() >= most {
            return None;
        }
        let client = self.new_client(self.last_id.fetch_add(1, Relaxed) + 1, peer, account);
        by_id.insert(client.id, Arc::clone(&client));
        Some(client)
    }

    /// Puts a client of another member in the place of the link that carries it. It keeps its id, if that is free.
    pub(crate) fn replace(&self, link: &Client, id: u64, peer: Peer, account: Arc<Account>) -> Arc<Client> {
        let mut by_id = self.by_id.lock();
        by_id.remove(&link.id);
        link.set_role(Role::Uncounted, true);
        let id = match by_id.get(&id) {
            Some(other) if other.peer.address != peer.address => link.id,
            earlier => {
                earlier.inspect(|given_up| given_up.kill());
                id
            }
        };
        let client = self.new_client(id, peer, account);
        by_id.insert(id, Arc::clone(&client));
        client
    }

    /// Has the ids go on from a random number, so that no two members of a group give out the same. They stay exact in
    /// a double.
    pub(crate) fn scatter_ids(&self, random: u64) {
        self.last_id.fetch_max((random % (1 << 20) + 1) << 32, Relaxed);
    }

    pub(crate) fn remove(&self, client: &Arc<Client>) {
        client.set_role(Role::Uncounted, true);
        let mut by_id = self.by_id.lock();
        if by_id.get(&client.id).is_some_and(|listed| Arc::ptr_eq(listed, client)) {
            by_id.remove(&client.id);
        }
    }

    pub fn get(&self, id: u64) -> Option<Arc<Client>> {
        self.by_id.lock().get(&id).cloned()
    }

    /// How long upkeep should wait between two walks over all clients: a millisecond for each, and at most a second.
    pub fn pause_between_walks(&self) -> Duration {
        Duration::from_millis(self.by_id.lock().len().min(1000) as u64)
    }

    /// How many are listed, those that have been killed included.
    pub fn count(&self) -> usize {
        self.by_id.lock().len()
    }

    /// Those that are counted in a role.
    pub fn with_role(&self, role: Role) -> Vec<Arc<Client>> {
        self.by_id.lock().values().filter(|it| it.has_role(role) && !it.has_role(Role::Uncounted)).cloned().collect()
    }

    /// In order of arrival.
    pub fn all(&self) -> Vec<Arc<Client>> {
        self.by_id.lock().values().cloned().collect()
    }

    pub fn hold(&self, client: &Arc<Client>) -> Hold<'_> {
        self.held.fetch_add(1, Relaxed);
        client.activity.has_timed_out.store(false, Relaxed);
        client.activity.is_held.store(true, Relaxed);
        Hold { clients: self, client: Arc::clone(client) }
    }

    /// How many bytes of replies end a batch.
    #[inline]
    pub(crate) fn reply_batch(&self) -> usize {
        if self.held.load(Relaxed) > MOST_HELD_WITH_LONG_BATCHES { SHORT_REPLY_BATCH } else { REPLY_BATCH }
    }

    /// Queues a push. It never waits for the client: one that is too far behind is disconnected.
    #[inline]
    pub(crate) fn push(&self, client: &Client, push: Push, limits: &OutputLimits) {
        if client.is_killed() {
            return;
        }
        let len = client.enqueue(push) + client.activity.output_len.load(Relaxed);
        self.check_output(client, len, limits);
    }

    /// Whether so many unsent bytes are below every hard limit.
    #[inline]
    pub(crate) fn is_little_output(&self, len: usize) -> bool {
        len < self.lowest_output_limit.load(Relaxed)
    }

    /// Disconnects a client whose `len` unsent bytes are over the hard limit.
    #[inline]
    pub(crate) fn check_output(&self, client: &Client, len: usize, limits: &OutputLimits) {
        if client.exceeds_hard_limit(len, limits) {
            self.kill_for_output(client);
        }
        self.book_memory(client);
    }

    #[cold]
    pub(crate) fn kill_for_output(&self, client: &Client) {
        if !client.is_killed() {
            client.kill();
            self.stats.local().output_limit_disconnections.add(1);
            let Client { id, peer, .. } = client;
            tracing::warn!("Closing client {id} at {}: it is over client-output-buffer-limit", peer.address);
        }
    }

    /// Disconnects clients that have been idle or behind for too long, or take too much memory together. One for which
    /// a service is at work is not idle.
    pub fn check_all(&self, settings: &Settings, is_served: impl Fn(&Client) -> bool) {
        let now = UnixMs::now();
        for client in self.all() {
            client.wake_if_awaiting_recovery();
            // The leader times out the clients that are passed on to it.
            if client.link_to.get().is_some() || client.activity.is_attached.load(Relaxed) {
                continue;
            }
            let listens = client.is_subscriber() || client.activity.is_monitor.load(Relaxed);
            let may_time_out = settings.timeout > 0 && !listens && client.blocked().is_none();
            if may_time_out && client.activity.idle_ms(now) > i64::from(settings.timeout) * 1000 && !is_served(&client)
            {
                tracing::debug!("Closing the idle client {}", client.id);
                client.activity.has_timed_out.store(true, Release);
                if client.activity.is_held.load(Relaxed) {
                    client.wake();
                } else {
                    client.kill();
                }
            }
            self.check_soft_limit(&client, &settings.client_output_buffer_limit);
        }
        self.apply_settings(settings);
    }

    fn check_soft_limit(&self, client: &Client, limits: &OutputLimits) {
        let (len, limit) = (client.output_len(), client.output_limit(limits));
        let mut since = client.over_soft_limit.lock();
        *since = (1..=len).contains(&limit.soft).then(|| since.unwrap_or_else(Instant::now));
        if since.is_some_and(|since| since.elapsed().as_secs() > limit.soft_seconds)
            || client.exceeds_hard_limit(len, limits)
        {
            self.kill_for_output(client);
        }
    }

    /// Follows `maxmemory-clients` and `client-output-buffer-limit`.
    pub fn apply_settings(&self, settings: &Settings) {
        self.lowest_output_limit.store(lowest_output_limit(settings), Relaxed);
        self.limit.store(limit_of(settings, &self.bounds), Relaxed);
        self.evict_largest();
    }

    /// What all clients together may take, or 0 for no limit.
    #[inline]
    pub(crate) fn memory_limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// Notes that a client's size may have changed, which can evict it or others.
    #[inline]
    pub(crate) fn book_memory(&self, client: &Client) {
        let limit = self.limit.load(Relaxed);
        if limit != 0 {
            self.book_against(client, limit);
        }
    }

    #[cold]
    fn book_against(&self, client: &Client, limit: usize) {
        let (size, activity) = (client.memory(), &client.activity);
        let must_go = size > limit && !activity.no_evict.load(Relaxed) && client.link_to.get().is_none();
        if client.is_killed() || !must_go && size.abs_diff(activity.booked.load(Relaxed)) < BOOKING_STEP {
            return;
        }
        let growth = size as isize - activity.booked.swap(size, Relaxed) as isize;
        let headroom = self.headroom.fetch_sub(growth, Relaxed).saturating_sub(growth);
        if must_go || growth > 0 && headroom < 0 {
            self.evict_largest();
        }
    }

    /// Disconnects the largest clients until all together are within `maxmemory-clients`.
    fn evict_largest(&self) {
        let _walking = self.walking.lock();
        let limit = self.memory_limit();
        if limit == 0 {
            return;
        }
        let mut clients = self.all();
        clients.retain(|client| client.link_to.get().is_none());
        let mut sizes: Vec<_> = clients.iter().filter(|it| !it.is_killed()).map(|it| (it.memory(), it)).collect();
        sizes.iter().for_each(|(size, client)| client.activity.booked.store(*size, Relaxed));
        let mut total: usize = sizes.iter().map(|(size, _)| size).sum();
        if total > limit {
            sizes.retain(|(_, client)| !client.activity.no_evict.load(Relaxed));
            sizes.sort_unstable_by_key(|(size, _)| *size);
        }
        while total > limit
            && let Some((size, client)) = sizes.pop()
        {
            self.evict(client);
            total -= size;
        }
        self.headroom.store(limit as isize - total as isize, Relaxed);
    }

    pub(crate) fn evict(&self, client: &Client) {
        self.stats.local().evicted_clients.add(1);
        client.kill();
        tracing::warn!("Evicting client {} at {}: clients are over maxmemory-clients", client.id, client.peer.address);
    }
}
