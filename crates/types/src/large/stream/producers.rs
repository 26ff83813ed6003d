//! What idempotent producers added lately, so that a retried `XADD` adds nothing.
//!
//! A producer names each message by a token. A token is forgotten when the entry's id, taken as a time, is older than
//! the stream's duration, or when its producer has too many newer ones.

use super::tree::Tree;
use super::{Name, StreamId};
use crate::UnixMs;

/// How long and how many tokens are kept: `IDMP-DURATION` and `IDMP-MAXSIZE`.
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
    /// The producer of each token, by the entry's milliseconds and the token's turn.
    by_age: Tree<(u64, u64), Name>,
    turns: u64,
    /// How many tokens were ever recorded.
    pub added: u64,
    /// How many messages were ever turned away.
    pub duplicates: u64,
}

#[derive(Clone)]
struct Producer {
    name: Name,
    turn_of: Tree<Name, u64>,
    by_turn: Tree<u64, (Name, StreamId)>,
}

impl Producers {
    pub fn new(retention: Retention) -> Self {
        Self { retention, producers: Tree::default(), by_age: Tree::default(), turns: 0, added: 0, duplicates: 0 }
    }

    pub(crate) fn unshare(&mut self) {
        self.producers = self.producers.rebuilt(|name, producer| {
            let (name, mut turn_of) = (Name::new(name), Tree::default());
            let by_turn = producer.by_turn.rebuilt(|&turn, (message, id)| {
                let message = Name::new(message);
                turn_of.insert(message.clone(), turn);
                (turn, (message, *id))
            });
            (name.clone(), Producer { name, turn_of, by_turn })
        });
        let own_name = |name: &Name| self.producers.get(name).map_or(name, |producer| &producer.name).clone();
        self.by_age = self.by_age.rebuilt(|&age, name| (age, own_name(name)));
    }

    pub fn retention(&self) -> Retention {
        self.retention
    }

    /// Whether nothing tells this from the state of a stream that never had a producer.
    pub fn is_unused(&self) -> bool {
        self.retention == Retention::DEFAULT && (self.token_count(), self.added, self.duplicates) == (0, 0, 0)
    }

    /// Forgets every token.
    pub fn set_retention(&mut self, retention: Retention) {
        *self = Self { added: self.added, duplicates: self.duplicates, ..Self::new(retention) };
    }

    fn has_lapsed(&self, ms: u64, now: UnixMs) -> bool {
        ms.saturating_add(self.retention.seconds * 1000) <= now.0 as u64
    }

    /// The entry that the producer added under this token.
    pub fn find(&self, producer: &[u8], token: &[u8], now: UnixMs) -> Option<StreamId> {
        let producer = self.producers.get(producer)?;
        let &(_, id) = producer.by_turn.get(producer.turn_of.get(token)?)?;
        (!self.has_lapsed(id.ms, now)).then_some(id)
    }

    pub fn record(&mut self, producer: &[u8], token: &[u8], id: StreamId) {
        if let Some(&turn) = self.producers.get(producer).and_then(|known| known.turn_of.get(token)) {
            self.forget(producer, turn);
        }
        if self.producers.get(producer).is_none() {
            let name = Name::new(producer);
            self.producers.insert(name.clone(), Producer { name, turn_of: Tree::default(), by_turn: Tree::default() });
        }
        let (known, token) = (self.producers.get_mut(producer).expect("it was just added"), Name::new(token));
        known.turn_of.insert(token.clone(), self.turns);
        known.by_turn.insert(self.turns, (token, id));
        self.by_age.insert((id.ms, self.turns), known.name.clone());
        self.turns += 1;
        self.added = self.added.wrapping_add(1);
        if known.by_turn.len() > self.retention.per_producer
            && let Some(&(oldest, _)) = known.by_turn.first()
        {
            self.forget(producer, oldest);
        }
    }

    fn forget(&mut self, producer: &[u8], turn: u64) {
        let known = self.producers.get_mut(producer).expect("the token has a producer");
        let (token, id) = known.by_turn.remove(&turn).expect("the producer has the token");
        known.turn_of.remove(&token);
        if known.by_turn.len() == 0 {
            self.producers.remove(producer);
        }
        self.by_age.remove(&(id.ms, turn));
    }

    /// Frees some of the lapsed tokens: more than one call to [`Self::record`] adds, and too few to cause a pause.
    pub fn forget_lapsed(&mut self, now: UnixMs) {
        for _ in 0..64 {
            let Some(((_, turn), producer)) = self.by_age.first().filter(|((ms, _), _)| self.has_lapsed(*ms, now))
            else {
                return;
            };
            self.forget(&producer.clone(), *turn);
        }
    }

    /// The number of producers and of tokens that have not lapsed.
    pub fn tracked(&self, now: UnixMs) -> (usize, usize) {
        let lapsed = self.by_age.iter().take_while(|((ms, _), _)| self.has_lapsed(*ms, now)).count();
        if lapsed == 0 {
            return (self.producers.len(), self.by_age.len());
        }
        let is_live = |producer: &Producer| producer.by_turn.iter().any(|(_, (_, id))| !self.has_lapsed(id.ms, now));
        (self.producers.iter().filter(|(_, producer)| is_live(producer)).count(), self.by_age.len() - lapsed)
    }

    /// Each producer with its tokens, oldest first. Some may have lapsed.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], impl Iterator<Item = (&[u8], StreamId)>)> {
        let producers = self.producers.iter();
        producers.map(|(name, known)| (&name[..], known.by_turn.iter().map(|(_, (token, id))| (&token[..], *id))))
    }

    pub(crate) fn token_count(&self) -> usize {
        self.by_age.len()
    }

    pub(crate) fn heap_size(&self, samples: usize) -> usize {
        let sizes = self.producers.iter().map(|(name, known)| {
            let tokens = known.turn_of.iter().map(|(token, _)| token.heap_size());
            let tables = known.turn_of.heap_size() + known.by_turn.heap_size();
            name.heap_size() + tables + super::estimate(tokens, known.turn_of.len(), samples)
        });
        let tables = size_of::<Self>() + self.producers.heap_size() + self.by_age.heap_size();
        tables + super::estimate(sizes, self.producers.len(), samples)
    }
}
