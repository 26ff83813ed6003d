//! Bounds on the memory of clients: their input and output, a reply while it is being written, and
//! `maxmemory-clients`.
//!
//! Adding up all clients takes a walk over them, which upkeep makes on each round. In between, a client whose size has
//! moved by a few kilobytes books that against the headroom that the last walk found, and whoever uses it up walks at
//! once. An error in the books, as from a client that has left, lasts only until the next walk.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use parking_lot::Mutex;
use ruddle_config::{ByteShare, Settings};

use super::{Client, Context, Engine, Session};

/// The least that `client-query-buffer-limit` can be, and the limit before authentication.
const SMALLEST_INPUT_LIMIT: usize = 1 << 20;

const UNAUTHENTICATED_OUTPUT_LIMIT: usize = 64 << 10;

/// A lower `maxmemory-clients` counts as this, so that one can still connect to raise it.
const SMALLEST_LIMIT: usize = 128 << 10;

/// Smaller changes are not booked, which keeps ordinary requests away from the shared counter.
const BOOKING_STEP: usize = 4 << 10;

/// Roughly what it takes to register a watched key or a subscription, on the client's side and on the other.
pub(crate) fn registration_size(name: &[u8]) -> usize {
    2 * (name.len() + 48)
}

pub(super) struct Budget {
    /// In bytes, or 0 for none.
    limit: AtomicUsize,
    headroom: AtomicIsize,
    walking: Mutex<()>,
}

impl Budget {
    pub fn new(settings: &Settings) -> Self {
        Self { limit: limit_of(settings).into(), headroom: 0.into(), walking: Mutex::default() }
    }
}

fn limit_of(settings: &Settings) -> usize {
    let limit = match settings.maxmemory_clients {
        ByteShare::Bytes(bytes) => bytes,
        ByteShare::Percent(percent) => settings.maxmemory.div_ceil(100).saturating_mul(percent),
    };
    if limit == 0 { 0 } else { limit.clamp(SMALLEST_LIMIT, isize::MAX as usize) }
}

impl Engine {
    /// Notes how much of a client's input is not yet run. Returns false if that is too much, and it must go.
    #[inline]
    pub fn note_input(&self, session: &Session, len: usize) -> bool {
        let (activity, queued) = (&session.client.activity, session.queue.as_ref().map_or(0, |queue| queue.bytes));
        activity.input_len.store(len, Relaxed);
        activity.state_len.store(queued + session.watched.bytes + session.subscriptions.bytes, Relaxed);
        self.book_memory(&session.client);
        if session.client.is_killed() {
            return false;
        }
        let held = len + queued;
        if held <= SMALLEST_INPUT_LIMIT {
            return true;
        }
        let settings = self.settings.load();
        let authenticated = session.authenticated || self.accounts.is_open();
        let fits = authenticated && held <= settings.client_query_buffer_limit;
        if !fits {
            self.stats.local().query_limit_disconnections.add(1);
            let Client { id, peer, .. } = &*session.client;
            tracing::warn!("Closing client {id} at {}: it is over client-query-buffer-limit", peer.address);
        }
        fits
    }

    /// Notes how much of a client's output is unsent, and disconnects it if that is over the hard limit.
    #[inline]
    pub fn note_output(&self, session: &Session, len: usize) {
        session.client.activity.output_len.store(len, Relaxed);
        if len == 0 {
            return self.book_memory(&session.client);
        }
        let settings = self.settings.load();
        let is_stranger = !session.authenticated && !self.accounts.is_open();
        let limits = &settings.client_output_buffer_limit;
        if session.client.exceeds_hard_limit(len, limits) || is_stranger && len > UNAUTHENTICATED_OUTPUT_LIMIT {
            session.client.kill_for_output(self);
        }
        self.book_memory(&session.client);
    }

    /// Notes that a client's size may have changed, which can evict it or others.
    #[inline]
    pub(super) fn book_memory(&self, client: &Client) {
        let limit = self.budget.limit.load(Relaxed);
        if limit != 0 {
            self.book_against(client, limit);
        }
    }

    #[cold]
    fn book_against(&self, client: &Client, limit: usize) {
        let (size, activity) = (client.memory(), &client.activity);
        let must_go = size > limit && !activity.no_evict.load(Relaxed) && client.tie.get().is_none();
        if client.is_killed() || !must_go && size.abs_diff(activity.booked.load(Relaxed)) < BOOKING_STEP {
            return;
        }
        let growth = size as isize - activity.booked.swap(size, Relaxed) as isize;
        let headroom = self.budget.headroom.fetch_sub(growth, Relaxed).saturating_sub(growth);
        if must_go || growth > 0 && headroom < 0 {
            self.evict_clients();
        }
    }

    /// Disconnects the largest clients until all together are within `maxmemory-clients`.
    pub(crate) fn evict_clients(&self) {
        let _walking = self.budget.walking.lock();
        let limit = limit_of(&self.settings.load());
        self.budget.limit.store(limit, Relaxed);
        if limit == 0 {
            return;
        }
        let mut clients = self.clients.all();
        clients.retain(|client| client.tie.get().is_none());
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
        self.budget.headroom.store(limit as isize - total as isize, Relaxed);
    }

    fn evict(&self, client: &Client) {
        self.stats.local().evicted_clients.add(1);
        client.kill();
        tracing::warn!("Evicting client {} at {}: clients are over maxmemory-clients", client.id, client.peer.address);
    }
}

impl Context<'_> {
    /// The hard output limit and the limit for all clients, as far as they apply to this one.
    #[inline]
    fn reply_limits(&self) -> [usize; 2] {
        let client = &self.session.client;
        let hard = client.output_limit(&self.settings.client_output_buffer_limit).hard;
        let shared = if client.activity.no_evict.load(Relaxed) { 0 } else { self.engine.budget.limit.load(Relaxed) };
        [hard, shared].map(|limit| if limit == 0 { usize::MAX } else { limit })
    }

    /// Stops the replies from here on growing far beyond what the client may hold. A short request such as `MGET` can
    /// ask for more than the machine has, so checking afterwards would be too late.
    #[inline]
    pub(crate) fn bound_reply(&mut self) {
        let [hard, shared] = self.reply_limits();
        self.reply.allow(hard.min(shared));
    }

    #[cold]
    pub(super) fn close_for_cut_reply(&mut self) {
        let ([hard, shared], client) = (self.reply_limits(), &self.session.client);
        if hard <= shared {
            client.kill_for_output(self.engine);
        } else if !client.is_killed() {
            self.engine.evict(client);
        }
    }
}
