//! What idempotent producers added lately, so that a retried `XADD` adds nothing.
//!
//! A producer names each message by an idempotent id, which Redis calls an IID. An IID is forgotten when the entry's id,
//! taken as a time, is older than the stream's duration, or when its producer has too many newer ones.

use super::{Name, StreamId};
use crate::UnixMs;
use crate::tree::Tree;

/// How long and how many IIDs are kept: `IDMP-DURATION` and `IDMP-MAXSIZE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub seconds: u64,
    pub per_producer: usize,
}

impl Retention {
    pub const DEFAULT: Self = Self { seconds: 100, per_producer: 100 };
    pub const LARGEST: Self = Self { seconds: 86_400, per_producer: 10_000 };
}

#[derive(Clone)]
pub struct Producers {
    retention: Retention,
    producers: Tree<Name, Producer>,
    /// The producer of each IID, by the entry's milliseconds and the IID's sequence number.
    by_age: Tree<(u64, u64), Name>,
    next_sequence: u64,
    /// How many IIDs were ever recorded.
    pub added: u64,
    /// How many messages were ever turned away.
    pub duplicates: u64,
}

#[derive(Clone)]
struct Producer {
    name: Name,
    sequence_of: Tree<Name, u64>,
    by_sequence: Tree<u64, (Name, StreamId)>,
}

impl Producers {
    pub fn new(retention: Retention) -> Self {
        Self {
            retention,
            producers: Tree::default(),
            by_age: Tree::default(),
            next_sequence: 0,
            added: 0,
            duplicates: 0,
        }
    }

    pub(crate) fn unshare(&mut self) {
        self.producers = self.producers.rebuilt(|name, producer| {
            let (name, mut sequence_of) = (Name::new(name), Tree::default());
            let by_sequence = producer.by_sequence.rebuilt(|&sequence, (message, id)| {
                let message = Name::new(message);
                sequence_of.insert(message.clone(), sequence);
                (sequence, (message, *id))
            });
            (name.clone(), Producer { name, sequence_of, by_sequence })
        });
        let own_name = |name: &Name| self.producers.get(name).map_or(name, |producer| &producer.name).clone();
        self.by_age = self.by_age.rebuilt(|&age, name| (age, own_name(name)));
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    /// Whether nothing tells this from the state of a stream that never had a producer.
    pub fn is_unused(&self) -> bool {
        self.retention == Retention::DEFAULT && (self.iid_count(), self.added, self.duplicates) == (0, 0, 0)
    }

    /// Forgets every IID.
    pub fn set_retention(&mut self, retention: Retention) {
        *self = Self { added: self.added, duplicates: self.duplicates, ..Self::new(retention) };
    }

    fn has_lapsed(&self, ms: u64, now: UnixMs) -> bool {
        ms.saturating_add(self.retention.seconds * 1000) <= now.0 as u64
    }

    /// The entry that the producer added under this IID.
    pub fn find(&self, producer: &[u8], iid: &[u8], now: UnixMs) -> Option<StreamId> {
        let producer = self.producers.get(producer)?;
        let &(_, id) = producer.by_sequence.get(producer.sequence_of.get(iid)?)?;
        (!self.has_lapsed(id.ms, now)).then_some(id)
    }

    pub fn record(&mut self, producer: &[u8], iid: &[u8], id: StreamId) {
        if let Some(&sequence) = self.producers.get(producer).and_then(|known| known.sequence_of.get(iid)) {
            self.forget(producer, sequence);
        }
        if self.producers.get(producer).is_none() {
            let name = Name::new(producer);
            self.producers
                .insert(name.clone(), Producer { name, sequence_of: Tree::default(), by_sequence: Tree::default() });
        }
        let (known, iid) = (self.producers.get_mut(producer).expect("it was just added"), Name::new(iid));
        known.sequence_of.insert(iid.clone(), self.next_sequence);
        known.by_sequence.insert(self.next_sequence, (iid, id));
        self.by_age.insert((id.ms, self.next_sequence), known.name.clone());
        self.next_sequence += 1;
        self.added = self.added.wrapping_add(1);
        if known.by_sequence.len() > self.retention.per_producer
            && let Some(&(oldest, _)) = known.by_sequence.first()
        {
            self.forget(producer, oldest);
        }
    }

    fn forget(&mut self, producer: &[u8], sequence: u64) {
        let known = self.producers.get_mut(producer).expect("the IID has a producer");
        let (iid, id) = known.by_sequence.remove(&sequence).expect("the producer has the IID");
        known.sequence_of.remove(&iid);
        if known.by_sequence.is_empty() {
            self.producers.remove(producer);
        }
        self.by_age.remove(&(id.ms, sequence));
    }

    /// Frees some of the lapsed IIDs: more than one call to [`Self::record`] adds, and too few to cause a pause.
    pub fn forget_lapsed(&mut self, now: UnixMs) {
        for _ in 0..64 {
            let Some(((_, sequence), producer)) = self.by_age.first().filter(|((ms, _), _)| self.has_lapsed(*ms, now))
            else {
                return;
            };
            self.forget(&producer.clone(), *sequence);
        }
    }

    /// The number of producers and of IIDs that have not lapsed.
    pub fn tracked(&self, now: UnixMs) -> (usize, usize) {
        let lapsed = self.by_age.iter().take_while(|((ms, _), _)| self.has_lapsed(*ms, now)).count();
        if lapsed == 0 {
            return (self.producers.len(), self.by_age.len());
        }
        let is_live =
            |producer: &Producer| producer.by_sequence.iter().any(|(_, (_, id))| !self.has_lapsed(id.ms, now));
        (self.producers.iter().filter(|(_, producer)| is_live(producer)).count(), self.by_age.len() - lapsed)
    }

    /// Each producer with its IIDs, oldest first. Some may have lapsed.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], impl Iterator<Item = (&[u8], StreamId)>)> {
        let producers = self.producers.iter();
        producers.map(|(name, known)| (&name[..], known.by_sequence.iter().map(|(_, (iid, id))| (&iid[..], *id))))
    }

    pub(crate) fn iid_count(&self) -> usize {
        self.by_age.len()
    }

    pub(crate) fn heap_size(&self, samples: usize) -> usize {
        let sizes = self.producers.iter().map(|(name, known)| {
            let iids = known.sequence_of.iter().map(|(iid, _)| iid.heap_size());
            let tables = known.sequence_of.heap_size() + known.by_sequence.heap_size();
            name.heap_size() + tables + super::estimate(iids, known.sequence_of.len(), samples)
        });
        let tables = size_of::<Self>() + self.producers.heap_size() + self.by_age.heap_size();
        tables + super::estimate(sizes, self.producers.len(), samples)
    }
}
