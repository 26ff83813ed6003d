//! What the writes have in common: finding their targets, checking the limits, and changing all targets or none.

use std::cmp::{Ordering, Reverse};

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use smallvec::SmallVec;

use super::arguments::{NO_KEY, not_json};
use crate::Json;
use crate::document::{Document, MOST_DEPTH, Value};
use crate::path::{Budget, Location, Path};

/// Changing a target rewrites a run at each level above it.
const STEPS_PER_LEVEL: usize = 2;

/// It keeps the positions in a container within 32 bits.
const LARGEST_DOCUMENT: usize = u32::MAX as usize;

pub type Locations = SmallVec<[Location; 1]>;

/// What a command may do to a document. One that a log holds was allowed once, and must succeed again.
#[derive(Clone, Copy)]
pub struct Limits {
    most_bytes: usize,
    is_replay: bool,
}

/// What a command adds at each target.
#[derive(Clone, Copy, Default)]
pub struct Growth {
    pub bytes: usize,
    /// How many containers the target then nests.
    pub depth: usize,
}

impl Limits {
    #[inline]
    pub fn of(cx: &Context) -> Self {
        Self { most_bytes: cx.longest_string().min(LARGEST_DOCUMENT), is_replay: cx.origin.is_replay() }
    }

    /// Gives `found` each match and its location.
    #[inline]
    pub fn find(self, root: Value, path: &Path, mut found: impl FnMut(Value, &[u32])) -> Result {
        let budget = if self.is_replay { Budget::unlimited() } else { Budget::of(root) };
        Ok(path.walk(root, &budget, |value, location| {
            budget.spend(STEPS_PER_LEVEL * (1 + location.len()))?;
            found(value, location);
            Ok(())
        })?)
    }

    /// `size` is that of the document so far.
    #[inline]
    pub fn check<'l>(self, mut size: usize, targets: impl IntoIterator<Item = &'l Location>, growth: Growth) -> Result {
        for location in targets {
            size += growth.bytes;
            if growth.depth > 0 && location.len() + growth.depth > MOST_DEPTH {
                return Err(Error::new("ERR recursion limit exceeded"));
            }
            if growth.bytes > 0 && size > self.most_bytes {
                return Err(Error::new("ERR document would exceed maximum allowed size (proto-max-bulk-len)"));
            }
        }
        Ok(())
    }
}

/// A write that changes each match of one type.
pub struct Change {
    pub event: &'static str,
    pub accepts: fn(Value) -> bool,
    pub growth: Growth,
    /// Whether Redis [sorts](sort_key) the matches first, which decides the one that a legacy path answers for.
    pub is_sorted: bool,
}

/// What came of each match. One of the wrong type has nothing.
pub struct Outcomes<R> {
    pub each: SmallVec<[Option<R>; 1]>,
    pub is_legacy: bool,
    /// The one that a legacy path answers for.
    last: Option<usize>,
}

impl Change {
    pub fn new(event: &'static str, accepts: fn(Value) -> bool) -> Self {
        Self { event, accepts, growth: Growth::default(), is_sorted: false }
    }

    /// `change` must fail before it changes anything. `is_change` says whether one of its results counts as a write.
    pub fn apply<R>(
        self,
        cx: &mut Context,
        key: &[u8],
        path: &[u8],
        mut change: impl FnMut(&mut Document) -> Result<R>,
        is_change: fn(&R) -> bool,
    ) -> Result<Outcomes<R>> {
        let limits = Limits::of(cx);
        let mut json = cx.db.edit::<Json>(key).map_err(not_json)?.ok_or(NO_KEY)?;
        let path = Path::parse(path)?;
        let (mut each, mut targets) = (SmallVec::new(), SmallVec::<[(usize, Location); 1]>::new());
        limits.find(json.view(), &path, |value, location| {
            if (self.accepts)(value) {
                targets.push((each.len(), location.into()));
            }
            each.push(None);
        })?;
        limits.check(json.view().size(), targets.iter().map(|target| &target.1), self.growth)?;
        let last = match self.is_sorted && path.is_legacy() {
            true => targets.iter().max_by(|left, right| sorted_order(json.view(), &left.1, &right.1)),
            false => targets.last(),
        };
        let last = last.map(|target| target.0);
        if let [(index, location)] = &targets[..] {
            let outcome = json.edit(|document| document.update(location, change));
            json.record(Event::module(self.event), outcome.as_ref().is_ok_and(is_change).into());
            each[*index] = Some(outcome?);
        } else {
            // The deepest come first, since changing an array moves what lies in it. The draft shares the document's
            // blocks, and is dropped if any change fails.
            targets.sort_by_key(|(_, location)| Reverse(location.len()));
            let mut draft = Document::from(json.view());
            for (index, location) in &targets {
                each[*index] = Some(draft.update(location, &mut change)?);
            }
            if each.iter().flatten().any(is_change) {
                json.set(draft);
                json.record(Event::module(self.event), 1);
            }
        }
        Ok(Outcomes { each, is_legacy: path.is_legacy(), last })
    }
}

impl<R> Outcomes<R> {
    /// Replies with all outcomes or, for a legacy path, with the last one or else `missing`.
    pub fn reply(self, reply: &mut Reply, missing: Error, write: impl Fn(&mut Reply, &R)) -> Result {
        if self.is_legacy {
            write(reply, self.last.and_then(|index| self.each[index].as_ref()).ok_or(missing)?);
            return Ok(());
        }
        reply.array(self.each.len());
        for outcome in &self.each {
            match outcome {
                Some(outcome) => write(reply, outcome),
                None => reply.null(),
            }
        }
        Ok(())
    }
}

/// Hands a value to several targets. All but the first get blocks of their own, which `maxmemory` then counts.
pub struct Copies<'a> {
    value: Value<'a>,
    is_first: bool,
}

impl<'a> Copies<'a> {
    pub fn of(value: Value<'a>) -> Self {
        Self { value, is_first: true }
    }

    #[inline]
    pub fn with_next(&mut self, store: impl FnOnce(Value)) {
        if self.is_first {
            store(self.value)
        } else {
            store(Document::copy_of(self.value).value())
        }
        self.is_first = false;
    }
}

/// Sorts the locations, and keeps those that lie within no other.
#[inline]
pub fn keep_outermost(locations: &mut Locations) {
    locations.sort_unstable();
    locations.dedup_by(|later, earlier| later.starts_with(earlier));
}

/// Where a command moves items, Redis takes an object's names upwards, and then those that are numbers downwards.
pub fn sort_key(name: &[u8]) -> (Option<Reverse<u64>>, &[u8]) {
    (str::from_utf8(name).ok().and_then(|name| name.parse().ok()).map(Reverse), name)
}

/// It takes elements downwards too, and a container after what lies in it.
fn sorted_order(root: Value, left: &[u32], right: &[u32]) -> Ordering {
    let Some(depth) = left.iter().zip(right).position(|(left, right)| left != right) else {
        return right.len().cmp(&left.len());
    };
    let Value::Object(object) = root.at(&left[..depth]) else { return right[depth].cmp(&left[depth]) };
    let key = |location: &[u32]| object.items_from(location[depth] as usize).next().map(|(name, _)| sort_key(name));
    key(left).cmp(&key(right))
}
