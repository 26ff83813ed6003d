//! Bounds on one connection's input and output, and on a reply while it is being written.

use std::sync::atomic::Ordering::Relaxed;

use super::{Engine, ServerContext, Session};
use crate::client::Client;

/// The least that `client-query-buffer-limit` can be, and the limit before authentication.
const SMALLEST_INPUT_LIMIT: usize = 1 << 20;

const UNAUTHENTICATED_OUTPUT_LIMIT: usize = 64 << 10;

impl Engine {
    /// Notes how much of a client's input is not yet run. Returns false if that is too much, and it must go.
    #[inline]
    pub fn note_input(&self, session: &Session, len: usize) -> bool {
        let (activity, queued) = (&session.client.activity, session.queue.as_ref().map_or(0, |queue| queue.bytes));
        activity.input_len.store(len, Relaxed);
        activity.state_len.store(queued + session.watched.bytes + session.subscriptions.bytes, Relaxed);
        self.clients.book_memory(&session.client);
        if session.client.is_killed() {
            return false;
        }
        if let Some(blocked) = session.blocked.as_ref().filter(|_| len > 0) {
            blocked.note_request_behind(&self.stats);
        }
        len + queued <= SMALLEST_INPUT_LIMIT || self.allows_input(session, len + queued)
    }

    #[cold]
    fn allows_input(&self, session: &Session, held: usize) -> bool {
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

    /// The largest of the output limits that apply to a client, or 0. Up to there its requests run whether or not it
    /// reads, so that a limit closes the clients that it is meant for.
    pub fn output_limit(&self, session: &Session) -> usize {
        if !session.authenticated && !self.accounts.is_open() {
            return UNAUTHENTICATED_OUTPUT_LIMIT;
        }
        let settings = self.settings.load();
        let limit = session.client.output_limit(&settings.client_output_buffer_limit);
        limit.hard.max(limit.soft)
    }

    /// Notes how much of a client's output is unsent and how much of that is lent, and disconnects the client if that
    /// is over the hard limit.
    #[inline]
    pub fn note_output(&self, session: &Session, len: usize, lent: usize) {
        session.client.activity.output_len.store(len, Relaxed);
        session.client.activity.lent_len.store(lent, Relaxed);
        if len <= UNAUTHENTICATED_OUTPUT_LIMIT && self.clients.is_little_output(len) {
            self.clients.book_memory(&session.client);
        } else {
            self.check_output(session, len);
        }
    }

    fn check_output(&self, session: &Session, len: usize) {
        let settings = self.settings.load();
        let is_stranger = !session.authenticated && !self.accounts.is_open();
        if is_stranger && len > UNAUTHENTICATED_OUTPUT_LIMIT {
            self.clients.kill_for_output(&session.client);
        }
        self.clients.check_output(&session.client, len, &settings.client_output_buffer_limit);
    }
}

impl ServerContext<'_> {
    /// The hard output limit and the limit for all clients, as far as they apply to this one.
    #[inline]
    fn reply_limits(&self) -> [usize; 2] {
        let client = &self.session.client;
        let hard = client.output_limit(&self.settings.client_output_buffer_limit).hard;
        let shared = if client.activity.no_evict.load(Relaxed) { 0 } else { self.engine.clients.memory_limit() };
        [hard, shared].map(|limit| if limit == 0 { usize::MAX } else { limit })
    }

    /// Stops the replies from here on growing far beyond what the client may hold. A short request such as `MGET` can
    /// ask for more than the machine has, so checking afterwards would be too late.
    #[inline]
    pub fn bound_reply(&mut self) {
        let [hard, shared] = self.reply_limits();
        self.reply.allow(hard.min(shared));
    }

    #[cold]
    pub(super) fn close_for_cut_reply(&mut self) {
        let ([hard, shared], client) = (self.reply_limits(), &self.session.client);
        if hard <= shared {
            self.engine.clients.kill_for_output(client);
        } else if !client.is_killed() {
            self.engine.clients.evict(client);
        }
    }
}
