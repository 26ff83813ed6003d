//! The commands that are blocked on one key.
//!
//! They stand in queues, one for each thing that is [awaited](Awaited). If the first of a queue cannot be answered,
//! neither can the rest. So a change costs what it serves and one look at each queue, however many wait.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;

use ruddle_types::stream::StreamId;
use smallvec::SmallVec;

use crate::{DbIndex, ShardId, ShardSet};

/// A blocked command.
pub trait Waiter: Any + Send + Sync {
    /// The shards needed to serve it.
    fn shards(&self) -> &ShardSet;

    /// Whether serving it writes to a key that it does not wait on, whose own waiters may need any shard.
    fn feeds_another_key(&self) -> bool;
}

/// What a command waits for at one key. The variants are in the order that [`Waiters::heads`] relies on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaited {
    List,
    SortedSet,
    /// Any change, deletion too.
    Change,
    /// Its turn in a line. When one gives up, those behind it are tried again.
    Turn,
    /// Entries for a consumer group, or the end of the group or its stream.
    Group {
        name: Arc<[u8]>,
        claim_after_ms: Option<i64>,
    },
    EntriesAfter(StreamId),
    /// To be called out of its turn by this name. No change of the key wakes it.
    Call(Arc<[u8]>),
}

/// Where a waiter stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub awaited: Awaited,
    /// Rises in the order of arrival, across all queues.
    pub ticket: u64,
}

/// A key whose waiters must be tried before the transaction commits.
#[derive(Debug, PartialEq, Eq)]
pub struct ReadyKey {
    pub db: DbIndex,
    pub key: Box<[u8]>,
    /// The one consumer group that is concerned, unless all waiters are.
    pub group: Option<Arc<[u8]>>,
}

impl ReadyKey {
    pub(crate) fn new(db: DbIndex, key: &[u8]) -> Self {
        Self { db, key: key.into(), group: None }
    }
}

#[derive(Default)]
pub struct Waiters {
    by_place: BTreeMap<Place, Arc<dyn Waiter>>,
    /// The shards that serving them needs, each with the number of places that need it.
    shards: SmallVec<[(ShardId, usize); 1]>,
    feeding_other_keys: usize,
    awaiting_turn: usize,
}

impl Waiters {
    pub fn is_empty(&self) -> bool {
        self.by_place.is_empty()
    }

    /// How many await their [turn](Awaited::Turn).
    pub fn line_len(&self) -> usize {
        self.awaiting_turn
    }

    pub fn get(&self, place: &Place) -> Option<&Arc<dyn Waiter>> {
        self.by_place.get(place)
    }

    /// The members of one queue with their tickets, from `first_ticket` on.
    pub fn queue(&self, awaited: Awaited, first_ticket: u64) -> impl Iterator<Item = (u64, &Arc<dyn Waiter>)> {
        let (first, last) =
            (Place { awaited: awaited.clone(), ticket: first_ticket }, Place { awaited, ticket: u64::MAX });
        self.by_place.range(first..=last).map(|(place, waiter)| (place.ticket, waiter))
    }

    /// The first of each queue that a change of the key may concern. `last_id` is that of its stream, if it has one.
    pub fn heads(&self, last_id: StreamId) -> impl Iterator<Item = &Place> {
        self.heads_from(Unbounded).take_while(move |place| place.awaited < Awaited::EntriesAfter(last_id))
    }

    /// The first of each queue of one consumer group.
    pub fn heads_of_group(&self, group: &Arc<[u8]>) -> impl Iterator<Item = &Place> {
        let queue = |claim_after_ms| Awaited::Group { name: Arc::clone(group), claim_after_ms };
        let (first, last) = (Place { awaited: queue(None), ticket: 0 }, queue(Some(i64::MAX)));
        self.heads_from(Included(first)).take_while(move |place| place.awaited <= last)
    }

    fn heads_from(&self, start: Bound<Place>) -> impl Iterator<Item = &Place> {
        let first_from = move |start: Bound<Place>| self.by_place.range((start, Unbounded)).next().map(|(it, _)| it);
        std::iter::successors(first_from(start), move |head| {
            first_from(Excluded(Place { awaited: head.awaited.clone(), ticket: u64::MAX }))
        })
    }

    /// Whether all can be served with no other shards than these.
    pub(crate) fn are_within(&self, held: &ShardSet) -> bool {
        self.feeding_other_keys == 0 && self.shards.iter().all(|&(shard, _)| held.contains(shard))
    }

    pub(crate) fn add(&mut self, place: Place, waiter: Arc<dyn Waiter>) {
        let mut needed = *waiter.shards();
        needed.drain(|shard| match self.shards.iter_mut().find(|(other, _)| *other == shard) {
            Some((_, count)) => *count += 1,
            None => self.shards.push((shard, 1)),
        });
        self.feeding_other_keys += usize::from(waiter.feeds_another_key());
        self.awaiting_turn += usize::from(place.awaited == Awaited::Turn);
        let taken = self.by_place.insert(place, waiter);
        debug_assert!(taken.is_none(), "a place has one waiter");
    }

    /// Returns whether anybody stood there.
    pub(crate) fn remove(&mut self, place: &Place) -> bool {
        let Some(waiter) = self.by_place.remove(place) else { return false };
        self.shards.retain(|(shard, count)| {
            *count -= usize::from(waiter.shards().contains(*shard));
            *count > 0
        });
        self.feeding_other_keys -= usize::from(waiter.feeds_another_key());
        self.awaiting_turn -= usize::from(place.awaited == Awaited::Turn);
        true
    }
}
