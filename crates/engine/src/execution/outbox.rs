//! What a transaction has for other clients and servers. Its effects have no other way out.
//!
//! They collect here in the order in which they arise, and are handed over at commit, under the transaction's locks.
//! Each carries the number of the last log entry that it may show, and waits for that at the barrier.

use std::sync::Arc;

use ruddle_keyspace::EntryNumber;
use ruddle_resp::Reply;

use super::invalidation::Broadcast;
use super::monitors::MonitorLine;
use super::{Engine, Origin, ServerContext};
use crate::client::{Blocked, Client, IfLost, Push};
use crate::pubsub::Message;
use crate::stats::slowlog::{Excess, SlowCommand};
use crate::table::Topic;

pub(super) enum Effect {
    Message {
        topic: Topic,
        channel: Vec<u8>,
        payload: Vec<u8>,
        /// Whether the other nodes of a cluster get it too, which they do not for keyspace events.
        is_forwarded: bool,
    },
    Invalidation(Arc<Client>, Reply),
    MonitorLine(MonitorLine),
    Answer(Arc<Blocked>, Reply),
    /// An entry for the slow log or one of its kin, with the id of its row.
    Slow(Excess, usize, SlowCommand),
}

#[derive(Default)]
pub(super) struct Outbox {
    pub effects: Vec<Effect>,
    /// These become invalidations at commit, one for each prefix.
    pub broadcasts: Vec<Broadcast>,
}

impl Outbox {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.effects.is_empty() && self.broadcasts.is_empty()
    }

    pub fn clear(&mut self) {
        self.effects.clear();
        self.broadcasts.clear();
    }

    /// Their readers have been forgotten, and so must still be told. A needless invalidation does no harm.
    pub fn keep_only_invalidations(&mut self) {
        self.effects.retain(|effect| matches!(effect, Effect::Invalidation(..)));
    }
}

impl ServerContext<'_> {
    /// Publishes a client's message here and on the other nodes, and returns how many get it here.
    pub(crate) fn publish(&mut self, message: Message) -> usize {
        if self.origin != Origin::Client {
            let Message { topic, channel, payload } = message;
            let is_forwarded = self.router.is_some();
            self.outbox.effects.push(Effect::Message {
                topic,
                channel: channel.into(),
                payload: payload.into(),
                is_forwarded,
            });
            return self.engine.pubsub.reach(topic, channel);
        }
        // A lone PUBLISH is all of its transaction, so it needs no copy. It follows only its client's own writes.
        let (written, _) = self.written();
        let after = self.unless_released(written);
        if let Some(router) = self.router {
            router.forward(self.engine, message, after);
        }
        self.engine.deliver(message, after, &self.settings)
    }

    /// Sends the session's own client a push that is sent whatever becomes of the transaction, as an invalidation is.
    pub fn push_after_reply(&mut self, frame: Reply) {
        self.outbox.effects.push(Effect::Invalidation(Arc::clone(&self.session.client), frame));
    }

    fn unless_released(&self, entry: EntryNumber) -> EntryNumber {
        if self.engine.gate.is_released(entry) { EntryNumber::NONE } else { entry }
    }

    /// The transaction's entry is in the log.
    pub(super) fn send_outbox(&mut self) {
        self.add_broadcasts();
        if self.outbox.effects.is_empty() {
            return;
        }
        let (engine, limits) = (self.engine, &self.settings.client_output_buffer_limit);
        let after = self.unless_released(self.db.seen().max(self.session.written));
        let channels = self.outbox.effects.iter().filter_map(|effect| match effect {
            Effect::Message { channel, .. } => Some(&channel[..]),
            _ => None,
        });
        let mut locked = engine.pubsub.lock(channels);
        for effect in &self.outbox.effects {
            match effect {
                &Effect::Message { topic, ref channel, ref payload, .. } => {
                    locked.deliver(Message { topic, channel, payload }, |client, bytes| {
                        engine.clients.push(client, Push { bytes, after, if_lost: IfLost::Withhold }, limits);
                    });
                }
                Effect::Invalidation(client, frame) => {
                    engine.clients.push(client, Push { bytes: frame.as_bytes(), after, if_lost: IfLost::Send }, limits);
                }
                Effect::MonitorLine(line) => engine.monitors.show(line, |client, bytes| {
                    engine.clients.push(client, Push { bytes, after, if_lost: IfLost::Withhold }, limits);
                }),
                Effect::Answer(blocked, answer) => blocked.deliver(answer, after),
                Effect::Slow(..) => {}
            }
        }
        // The rest takes locks of its own, which come before those of the channels.
        drop(locked);
        for effect in self.outbox.effects.drain(..) {
            match (effect, self.router) {
                (Effect::Message { topic, channel, payload, is_forwarded: true }, Some(router)) => {
                    router.forward(engine, Message { topic, channel: &channel, payload: &payload }, after);
                }
                (Effect::Slow(excess, row, command), _) => {
                    engine.stats.slowlog.lock().add(excess, row, SlowCommand { after, ..command }, &self.settings);
                }
                _ => {}
            }
        }
    }
}

impl Engine {
    /// Gives this server's subscribers a message that no transaction here has caused, such as one from another node.
    pub fn deliver_message(&self, message: Message) -> usize {
        self.deliver(message, EntryNumber::NONE, &self.settings.load())
    }

    #[inline]
    fn deliver(&self, message: Message, after: EntryNumber, settings: &ruddle_config::Settings) -> usize {
        self.pubsub.lock(std::iter::once(message.channel)).deliver(message, |client, bytes| {
            let push = Push { bytes, after, if_lost: IfLost::Withhold };
            self.clients.push(client, push, &settings.client_output_buffer_limit);
        })
    }
}
