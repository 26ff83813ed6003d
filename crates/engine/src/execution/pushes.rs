//! A session's output: putting its pushes in their place among the replies, and passing the barrier.

use std::task::Waker;

use ruddle_keyspace::EntryNumber;
use ruddle_resp::Reply;

use super::{Engine, Session};
use crate::barrier::Release;
use crate::client::Urgency;
use crate::table::Topic;

impl Session {
    /// Whether output that may show the log up to `seen` can leave. If that is lost, reads go on all the same, but a
    /// connection whose own writes are lost must close without sending anything.
    #[inline]
    pub fn poll_output(&self, engine: &Engine, seen: EntryNumber, waker: &Waker) -> Release {
        match engine.gate.poll(seen, waker) {
            Release::Lost if engine.gate.is_released(self.written) => Release::Released,
            release => release,
        }
    }

    /// Adds the pushes that may leave to `reply`. `waker` is woken when the barrier may release the next.
    pub fn poll_pushes(&mut self, engine: &Engine, reply: &mut Reply, waker: &Waker) {
        if self.client.take_lost_channels() {
            self.leave_lost_channels(engine, reply);
        }
        while let Some(awaited) = self.collect_pushes(engine, reply, Urgency::WhenReleased) {
            if engine.gate.poll(awaited, waker) == Release::Pending {
                return;
            }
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
