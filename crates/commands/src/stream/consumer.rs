//! Delivering entries to a consumer: what reading and claiming have in common, and how that is logged.
//!
//! What is delivered depends on the clock. So the log gets its outcome, in commands that every Redis knows.

use ruddle_engine::prelude::*;
use ruddle_keyspace::Txn;
use ruddle_resp::Reply;
use ruddle_types::stream::{Entries, Group, StreamId};
use ruddle_types::{Stream, UnixMs};
use smallvec::SmallVec;

use super::id::Ids;
use super::record_group_change;

/// Names a consumer, who need not exist yet.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

/// A group that is open for delivering to one consumer.
pub struct Delivery<'a> {
    pub group: &'a mut Group,
    pub entries: &'a Entries,
    pub reply: &'a mut Reply,
    pub consumer: &'a [u8],
    pub now: UnixMs,
    outcome: Outcome,
}

#[derive(Default)]
struct Outcome {
    /// Each entry with its time and count of deliveries.
    assigned: SmallVec<[(StreamId, UnixMs, u64); 4]>,
    dropped: Ids,
    active: bool,
    is_one_change: bool,
}

impl Delivery<'_> {
    /// Makes an entry pending for the consumer.
    pub fn assign(&mut self, id: StreamId, delivered: UnixMs, deliveries: u64) {
        self.outcome.active = true;
        self.reassign(id, delivered, deliveries);
    }

    /// Notes another delivery of an entry that the consumer has, which does not count as activity.
    pub fn reassign(&mut self, id: StreamId, delivered: UnixMs, deliveries: u64) {
        self.group.assign(id, self.consumer, delivered, deliveries);
        self.outcome.assigned.push((id, delivered, deliveries));
    }

    /// Has all that is delivered count as one change, as a read does for the `save` rules.
    pub fn count_as_one_change(&mut self) {
        self.outcome.is_one_change = true;
    }

    /// Forgets that a deleted entry was pending.
    pub fn drop_pending(&mut self, id: StreamId) {
        if self.group.acknowledge(id) {
            self.outcome.dropped.push(id);
        }
    }
}

impl Recipient<'_> {
    /// Runs `work` for the consumer, who is created if need be. The caller has found the group.
    pub fn deliver<T>(self, cx: &mut Context, work: impl FnOnce(&mut Delivery) -> T) -> T {
        let now = cx.db.now();
        let mut stream = cx.db.edit::<Stream>(self.key).ok().flatten().expect("the caller found the stream");
        let (group, entries) = stream.group_mut(self.group).expect("the caller found the group");
        let (created, started_at) = (group.see_consumer(self.consumer, now), group.last_delivered);
        let mut delivery =
            Delivery { group, entries, reply: cx.reply, consumer: self.consumer, now, outcome: Outcome::default() };
        let result = work(&mut delivery);

        let Delivery { group, outcome, .. } = delivery;
        if outcome.active
            && let Some(consumer) = group.consumer_mut(self.consumer)
        {
            consumer.active = Some(now);
        }
        let moved_to = (group.last_delivered != started_at).then_some((group.last_delivered, group.entries_read));
        record_group_change(&mut stream, "xgroup-createconsumer", created);
        let changes = outcome.assigned.len() + outcome.dropped.len() + usize::from(moved_to.is_some());
        stream.record_quietly(if outcome.is_one_change { changes.min(1) } else { changes });
        drop(stream);
        if cx.db.is_logging() {
            self.log_outcome(cx.db, &outcome, started_at);
            if let Some((id, entries_read)) = moved_to {
                self.log_move(cx.db, id, entries_read);
            }
            if created && outcome.assigned.is_empty() {
                cx.db.log_as(&[b"XGROUP", &b"CREATECONSUMER"[..], self.key, self.group, self.consumer]);
            }
        }
        result
    }

    fn log_outcome(self, db: &mut Txn, outcome: &Outcome, last_delivered: StreamId) {
        let (mut time, mut count, last) = (itoa::Buffer::new(), itoa::Buffer::new(), last_delivered.text());
        for &(id, delivered, deliveries) in &outcome.assigned {
            let (id, time, count) =
                (id.text(), time.format(delivered.0).as_bytes(), count.format(deliveries).as_bytes());
            #[rustfmt::skip]
            db.log_as(&[
                b"XCLAIM", self.key, self.group, self.consumer, b"0", &id,
                b"TIME", time, b"RETRYCOUNT", count, b"FORCE", b"JUSTID", b"LASTID", &last,
            ]);
        }
        for id in &outcome.dropped {
            db.log_as(&[b"XACK", self.key, self.group, &id.text()]);
        }
    }

    fn log_move(self, db: &mut Txn, id: StreamId, entries_read: Option<u64>) {
        let mut digits = itoa::Buffer::new();
        let read = digits.format(entries_read.and_then(|read| i64::try_from(read).ok()).unwrap_or(-1)).as_bytes();
        db.log_as(&[b"XGROUP", &b"SETID"[..], self.key, self.group, &id.text(), b"ENTRIESREAD", read]);
    }
}
