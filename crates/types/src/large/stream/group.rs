//! A consumer group: how far it has read, and the entries that it delivered and that await acknowledgement.

use std::ops::Bound;

use super::{Entries, Name, StreamId, estimate};
use crate::UnixMs;
use crate::tree::Tree;

/// Redis replies with a count of deliveries as a signed number, and gives the largest to an entry that `XNACK` marks as fatal.
pub const MOST_DELIVERIES: u64 = i64::MAX as u64;

#[derive(Clone)]
pub struct Group {
    pub last_delivered: StreamId,
    /// How many of the entries ever added lie at or before `last_delivered`, if that is known.
    pub entries_read: Option<u64>,
    consumers: Tree<Name, Consumer>,
    pending: Tree<StreamId, Pending>,
    /// The pending entries in the order in which `XREADGROUP CLAIM` takes them.
    by_age: Tree<Age, StreamId>,
    released: usize,
    next_sequence: u64,
}

/// The time of delivery, with released entries before all others, and then the order of events.
type Age = (UnixMs, u64);

#[derive(Clone)]
pub struct Consumer {
    name: Name,
    /// When it last tried to read or claim.
    pub seen: UnixMs,
    /// When it last got an entry.
    pub active: Option<UnixMs>,
    pending: Tree<StreamId, ()>,
}

#[derive(Clone)]
pub struct Pending {
    /// An entry that `XNACK` released has none.
    owner: Option<Name>,
    pub delivered: UnixMs,
    pub deliveries: u64,
    sequence: u64,
}

impl Pending {
    pub fn owner(&self) -> Option<&[u8]> {
        self.owner.as_deref()
    }

    /// The milliseconds since delivery.
    pub fn idle_ms(&self, now: UnixMs) -> i64 {
        now.0.saturating_sub(self.delivered.0).max(0)
    }

    /// Whether the entry has no owner, or one who has had it for at least so long.
    pub fn is_claimable(&self, min_idle_ms: i64, now: UnixMs) -> bool {
        self.owner.is_none() || self.idle_ms(now) >= min_idle_ms
    }

    /// The count of deliveries after one more.
    pub fn next_delivery(&self) -> u64 {
        self.deliveries.saturating_add(1).min(MOST_DELIVERIES)
    }

    fn age(&self) -> Age {
        (if self.owner.is_some() { self.delivered } else { UnixMs(i64::MIN) }, self.sequence)
    }
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = StreamId> {
        self.pending.ascending(Bound::Included(&start)).map(|(id, ())| *id)
    }
}

impl Group {
    /// A copy that has no memory in common with this group.
    pub(crate) fn unshared(&self) -> Self {
        let consumers = self.consumers.rebuilt(|name, consumer| {
            let (name, pending) = (Name::new(name), consumer.pending.rebuilt(|&id, ()| (id, ())));
            (name.clone(), Consumer { name, pending, ..*consumer })
        });
        let pending = self.pending.rebuilt(|&id, pending| {
            let owner = pending.owner().and_then(|name| consumers.get(name)).map(|owner| owner.name.clone());
            (id, Pending { owner, ..*pending })
        });
        Self { consumers, pending, by_age: self.by_age.rebuilt(|&age, &id| (age, id)), ..*self }
    }

    pub fn new(last_delivered: StreamId, entries_read: Option<u64>) -> Self {
        Self {
            last_delivered,
            entries_read,
            consumers: Tree::default(),
            pending: Tree::default(),
            by_age: Tree::default(),
            released: 0,
            next_sequence: 0,
        }
    }

    /// Moves the group on to `id`, the first entry after the last one it delivered.
    pub fn advance(&mut self, entries: &Entries, id: StreamId) {
        let unbroken = self.last_delivered >= entries.first_id() && !entries.has_gaps_from(self.last_delivered);
        self.entries_read = match self.entries_read {
            // A count that a client has overstated must not pass the entries added, at which a replica would cap it.
            Some(read) if unbroken && read < entries.history().added => Some(read + 1),
            _ => entries.added_until(id),
        };
        self.last_delivered = id;
    }

    /// How many entries are yet to be delivered, unless deletions have made that unknown.
    pub fn lag(&self, entries: &Entries) -> Option<i64> {
        let history = entries.history();
        if entries.is_empty() || self.last_delivered.max(history.max_deleted_id) < entries.first_id() {
            return Some(entries.len() as i64);
        }
        let counted = self.entries_read.filter(|_| !entries.has_gaps_from(self.last_delivered));
        counted.or_else(|| entries.added_until(self.last_delivered)).map(|read| history.added.wrapping_sub(read) as i64)
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.consumers.iter().map(|(_, consumer)| consumer)
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Notes that the consumer was seen. Returns whether it had to be created.
    pub fn see_consumer(&mut self, name: &[u8], now: UnixMs) -> bool {
        if let Some(consumer) = self.consumers.get_mut(name) {
            consumer.seen = now;
            return false;
        }
        let name = Name::new(name);
        self.consumers.insert(name.clone(), Consumer { name, seen: now, active: None, pending: Tree::default() });
        true
    }

    /// Removes a consumer with its pending entries, and returns their number.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        let mut removed = 0;
        for id in consumer.pending_from(StreamId::MIN) {
            if self.acknowledge(id) {
                removed += 1;
            }
        }
        Some(removed)
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    /// How many of the pending entries have no owner.
    pub fn released_count(&self) -> usize {
        self.released
    }

    pub fn pending(&self, id: StreamId) -> Option<&Pending> {
        self.pending.get(&id)
    }

    pub fn last_pending_id(&self) -> Option<StreamId> {
        self.pending.last().map(|(id, _)| *id)
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = (StreamId, &Pending)> {
        self.pending.ascending(Bound::Included(&start)).map(|(id, pending)| (*id, pending))
    }

    /// The released entries in the order of their release, and then the others from the longest idle on.
    pub fn pending_by_age(&self) -> impl Iterator<Item = (StreamId, &Pending)> {
        self.by_age.iter().filter_map(|&(_, id)| Some((id, self.pending(id)?)))
    }

    /// Makes the entry pending for a consumer, who must exist, whoever had it before.
    pub fn assign(&mut self, id: StreamId, consumer: &[u8], delivered: UnixMs, deliveries: u64) {
        let consumer = self.consumers.get_mut(consumer).expect("the caller created the consumer");
        let had_it = consumer.pending.insert(id, ()).is_some();
        let owner = Some(consumer.name.clone());
        let old = self.put(id, Pending { owner, delivered, deliveries, sequence: self.next_sequence });
        if let Some(old) = old.filter(|_| !had_it) {
            self.remove_from_owner(id, &old);
        }
    }

    /// Makes the entry pending for nobody, and so claimable at once.
    pub fn release(&mut self, id: StreamId, deliveries: u64) {
        self.released += 1;
        if let Some(old) =
            self.put(id, Pending { owner: None, delivered: UnixMs(0), deliveries, sequence: self.next_sequence })
        {
            self.remove_from_owner(id, &old);
        }
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let Some(old) = self.pending.remove(&id) else { return false };
        self.by_age.remove(&old.age());
        self.remove_from_owner(id, &old);
        true
    }

    fn put(&mut self, id: StreamId, pending: Pending) -> Option<Pending> {
        self.next_sequence += 1;
        self.by_age.insert(pending.age(), id);
        let old = self.pending.insert(id, pending)?;
        self.by_age.remove(&old.age());
        Some(old)
    }

    fn remove_from_owner(&mut self, id: StreamId, old: &Pending) {
        match old.owner() {
            None => self.released -= 1,
            Some(owner) => {
                if let Some(consumer) = self.consumers.get_mut(owner) {
                    consumer.pending.remove(&id);
                }
            }
        }
    }

    pub(crate) fn heap_size(&self, samples: usize) -> usize {
        let consumers = self.consumers().map(|consumer| consumer.name.heap_size() + consumer.pending.heap_size());
        let lists = self.consumers.heap_size() + self.pending.heap_size() + self.by_age.heap_size();
        lists + estimate(consumers, self.consumers.len(), samples)
    }
}
