//! Drawing random elements, for `SRANDMEMBER`, `SPOP`, `ZRANDMEMBER` and `HRANDFIELD`.

use foldhash::HashSet;
use ruddle_config::Settings;
use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::hash::{Field, LiveHash};
use ruddle_types::set::Member;
use ruddle_types::{Set, SortedSet};

const OUT_OF_RANGE: Error = Error::new("ERR value is out of range");

/// The bytes that an empty string takes in a reply.
const SHORTEST_ELEMENT: usize = 6;

/// A collection that is not empty.
pub trait Population<'a>: Copy {
    type Element: Copy;

    fn size(self) -> usize;
    fn elements(self) -> impl Iterator<Item = Self::Element>;
    fn draw(self) -> Option<Self::Element>;
    fn name(element: Self::Element) -> Member<'a>;

    /// Whether each draw passes over all elements.
    fn is_slow_to_draw(self) -> bool {
        false
    }

    /// Whether one pass over all elements beats `count` draws, each of which walks through a packed collection.
    fn prefers_full_pass(self, count: usize) -> bool {
        self.is_slow_to_draw() || self.size() / 3 <= count || (count > 1 && self.size() <= 512)
    }

    /// `count` different elements, or all in their order if there are no more than that.
    fn distinct(self, count: usize) -> Vec<Self::Element> {
        if !self.prefers_full_pass(count) {
            let mut seen = HashSet::default();
            let mut chosen = Vec::with_capacity(count);
            while chosen.len() < count
                && let Some(drawn) = self.draw()
            {
                if seen.insert(Self::name(drawn)) {
                    chosen.push(drawn);
                }
            }
            return chosen;
        }
        let mut all: Vec<_> = self.elements().collect();
        if count >= all.len() {
            return all;
        }
        let mut chosen = Vec::with_capacity(count);
        for _ in 0..count {
            chosen.push(all.swap_remove(fastrand::usize(..all.len())));
        }
        chosen
    }
}

impl<'a> Population<'a> for &'a Set {
    type Element = Member<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn elements(self) -> impl Iterator<Item = Member<'a>> {
        self.iter()
    }

    fn draw(self) -> Option<Member<'a>> {
        self.random()
    }

    fn name(member: Member<'a>) -> Member<'a> {
        member
    }
}

impl<'a> Population<'a> for &'a SortedSet {
    type Element = (&'a [u8], f64);

    fn size(self) -> usize {
        self.len()
    }

    fn elements(self) -> impl Iterator<Item = Self::Element> {
        self.iter()
    }

    fn draw(self) -> Option<Self::Element> {
        fastrand::choice(0..self.len()).and_then(|rank| self.range(rank..rank + 1).next())
    }

    fn name((member, _): Self::Element) -> Member<'a> {
        member.into()
    }
}

impl<'a> Population<'a> for LiveHash<'a> {
    type Element = Field<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn elements(self) -> impl Iterator<Item = Field<'a>> {
        self.iter()
    }

    fn draw(self) -> Option<Field<'a>> {
        self.random()
    }

    fn is_slow_to_draw(self) -> bool {
        self.is_sparse()
    }

    fn name(field: Field<'a>) -> Member<'a> {
        field.name.into()
    }
}

/// `count [WITHSCORES]` or the like. A negative count allows repeats.
pub struct Sample {
    count: i64,
    pub with_values: bool,
}

impl Sample {
    /// Parses a count, and the keyword that asks for values if it follows.
    pub fn parse(words: Args, keyword: &str) -> Result<Self> {
        let count = words[0].integer_in(-i64::MAX..=i64::MAX)?;
        match words[1..] {
            [] => Ok(Self { count, with_values: false }),
            [word] if word.is(keyword) && count.abs() > i64::MAX / 2 => Err(OUT_OF_RANGE),
            [word] if word.is(keyword) => Ok(Self { count, with_values: true }),
            _ => Err(Error::SYNTAX),
        }
    }

    /// Replies with an array of elements or, with values, of pairs. `write` writes what is inside each.
    ///
    /// With repeats the data sets no bound to the reply, so one longer than `proto-max-bulk-len` is refused.
    pub fn reply<'a, P: Population<'a>>(
        &self,
        reply: &mut Reply,
        settings: &Settings,
        population: Option<P>,
        write: impl Fn(&mut Reply, P::Element),
    ) -> Result {
        let Some(population) = population else {
            reply.array(0);
            return Ok(());
        };
        let header = if self.with_values { Reply::pairs } else { Reply::array };
        let write = |reply: &mut Reply, element| {
            if self.with_values {
                reply.pair();
            }
            write(reply, element);
        };
        let count = self.count.unsigned_abs() as usize;
        if self.count >= 0 {
            let elements = population.distinct(count);
            header(reply, elements.len());
            for element in elements {
                write(reply, element);
            }
            return Ok(());
        }
        if count > settings.proto_max_bulk_len / SHORTEST_ELEMENT {
            return Err(OUT_OF_RANGE);
        }
        let end = reply.total_len().saturating_add(settings.proto_max_bulk_len);
        let all: Vec<_> =
            if population.prefers_full_pass(count) { population.elements().collect() } else { Vec::new() };
        header(reply, count);
        for _ in 0..count {
            let element = if all.is_empty() { population.draw() } else { fastrand::choice(&all).copied() };
            write(reply, element.expect("a collection is not empty"));
            if reply.is_cut() {
                break;
            }
            if reply.total_len() > end {
                return Err(OUT_OF_RANGE);
            }
        }
        Ok(())
    }
}
