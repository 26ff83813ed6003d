//! A session's output: putting its pushes in their place among the replies, and passing the barrier.

use std::task::Waker;

use ruddle_keyspace::EntryNumber;
use ruddle_resp::Reply;

use super::{Engine, Session, Ties};
use crate::barrier::{Clearance, Release};
use crate::client::{Client, Disowned, Urgency};
use crate::table::Topic;

impl Engine {
    /// Closes the connections whose writes the barrier still holds, without their replies. It is for when another server
    /// may take over: no replica has those writes, so they may be gone although the disk takes them in the end.
    ///
    /// The client that has asked for the change knows of it, and is `spared`.
    pub fn disown_held_writes(&self, spared: Option<&Client>) {
        let log = self.keyspace.log();
        let released = log.released();
        if log.last_held() <= released {
            return;
        }
        for client in self.clients.all() {
            if client.link_to.get().is_none() && spared.is_none_or(|spared| spared.id != client.id) {
                client.disown_writes(released);
            }
        }
    }
}

impl Session {
    /// Whether output that `needs` this can leave. If the AOF has lost it, reads go on all the same, but a connection
    /// whose own writes are lost must close without sending anything.
    #[inline]
    pub fn poll_output(&self, engine: &Engine, needs: Clearance, waker: &Waker) -> Release {
        // Both are asked for at once, so that the waits overlap.
        let release = match (engine.gate.poll(needs.entry, waker), engine.gate.poll_round(needs.round, waker)) {
            (Release::Released, of_round) => of_round,
            (of_entry, _) => of_entry,
        };
        // Polling may write the AOF, and another server may have taken over while that hung.
        self.close_if_disowned();
        match release {
            _ if self.client.is_killed() => Release::Lost,
            Release::Lost if engine.gate.is_released(self.written) && !engine.is_member() => Release::Released,
            release => release,
        }
    }

    /// Whether all its output so far can leave without [`Self::poll_output`].
    #[inline]
    pub fn is_cleared(&self, engine: &Engine) -> bool {
        // In this order, since a leader disowns its connections before later entries and rounds pass theirs.
        engine.gate.clearance().covers(self.needs()) && !self.client.is_disowned()
    }

    /// Adds the pushes that may leave to `reply`. `waker` is woken when the barrier may release the next.
    pub fn poll_pushes(&mut self, engine: &Engine, reply: &mut Reply, waker: &Waker) {
        if self.client.take_lost_channels() {
            self.leave_lost_channels(engine, reply);
        }
        while let Some(awaited) = self.collect_pushes(engine, reply, Urgency::WhenReleased) {
            if engine.gate.poll(awaited, waker) == Release::Pending {
                break;
            }
        }
        self.close_if_disowned();
    }

    #[inline]
    fn close_if_disowned(&self) {
        let must_close = match self.client.take_disowned() {
            None => false,
            Some(Disowned::Writes(released)) => self.written > released,
            Some(Disowned::Session(cleared)) => !cleared.covers(self.needs()) || self.ties() != Ties::Free,
        };
        if must_close {
            self.client.kill();
        }
    }

    /// Returns the entry that the first push which stays behind waits for.
    pub(crate) fn collect_pushes(
        &mut self,
        engine: &Engine,
        reply: &mut Reply,
        urgency: Urgency,
    ) -> Option<EntryNumber> {
        let collected = self.client.collect_pushes(reply, &engine.gate, urgency);
        self.seen = self.seen.max(collected.shown);
        self.written = self.written.max(collected.essential);
        collected.awaited
    }

    /// Tells the client of the shard channels that the hub has closed, as if it had left them.
    #[cold]
    fn leave_lost_channels(&mut self, engine: &Engine, reply: &mut Reply) {
        let lost = self.subscriptions.lost_channels(&self.client, &engine.pubsub);
        self.collect_pushes(engine, reply, Urgency::BeforeLeaving);
        for name in lost {
            self.subscriptions.remove(Topic::ShardChannel, &name, &self.client, &engine.pubsub);
            self.subscriptions.confirm(b"sunsubscribe", Some(&name), Topic::ShardChannel, reply);
        }
    }
}
