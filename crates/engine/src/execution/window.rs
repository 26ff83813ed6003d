//! The next requests of a connection, parsed as slices of its input, with their rows and the hashes of their keys.

use arrayvec::ArrayVec;
use ruddle_keyspace::{DbIndex, Lookahead};
use ruddle_resp::{split_args, split_request};
use ruddle_types::table::KeyHash;

use super::{Engine, Session};
use crate::args::Args;
use crate::table::{Renames, Spec};

const MOST_REQUESTS: usize = Lookahead::KEYS;
const MOST_ARGS: usize = 8 * MOST_REQUESTS;

/// Looking at a longer request twice would cost more than the cache miss that it saves.
const LONGEST_LOOKED_AT: usize = 2048;

pub(super) struct Parsed {
    pub spec: Option<&'static Spec>,
    /// The hash of its key, if it has just one, and the right number of arguments.
    pub hash: Option<KeyHash>,
    /// Where its arguments lie among the window's.
    args: std::ops::Range<usize>,
    pub len: usize,
}

pub(super) struct Window<'a> {
    pub requests: ArrayVec<Parsed, MOST_REQUESTS>,
    args: ArrayVec<&'a [u8], MOST_ARGS>,
    pub hashes: ArrayVec<KeyHash, MOST_REQUESTS>,
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { requests: ArrayVec::new(), args: ArrayVec::new(), hashes: ArrayVec::new() }
    }

    #[inline(always)]
    pub fn args(&self, request: &Parsed) -> Args<'_> {
        &self.args[request.args.clone()]
    }

    /// Takes the requests at the start of `input`, up to the first that is not of the [usual kind](split_request).
    #[inline(never)]
    pub fn fill(&mut self, mut input: &'a [u8], engine: &Engine) {
        self.requests.clear();
        self.args.clear();
        self.hashes.clear();
        while !self.requests.is_full() {
            let start = self.args.len();
            let Some(rest) = split_request(input, MOST_ARGS - start, |arg| self.args.push(arg)) else { break };
            let spec = engine.table.find(&self.args[start..]);
            let hash = engine.hash_of_key(spec, &self.args[start..]);
            if let Some(hash) = hash {
                self.hashes.push(hash);
            }
            self.requests.push(Parsed { spec, hash, args: start..self.args.len(), len: input.len() - rest.len() });
            input = match spec {
                Some(spec) if hash.is_some() && !rest.is_empty() => self.add_repeats(spec, start, input, rest, engine),
                _ => rest,
            };
        }
        if engine.renames.any() {
            self.rename(&engine.renames);
        }
    }

    /// Takes the requests in `rest` that begin with the same bytes as the one that was just taken from `input`, up to the
    /// end of its name. They have its row and its number of arguments. Returns what follows them.
    #[inline(always)]
    fn add_repeats(
        &mut self,
        spec: &'static Spec,
        start: usize,
        input: &[u8],
        mut rest: &'a [u8],
        engine: &Engine,
    ) -> &'a [u8] {
        let (name, count, placement) = (self.args[start], self.args.len() - start, engine.keyspace.placement());
        let head_len = name.as_ptr_range().end.addr() - input.as_ptr().addr() + 2;
        let Some(&head) = input.first_chunk().filter(|_| head_len <= size_of::<u128>()) else { return rest };
        let (head, mask) = (u128::from_le_bytes(head), u128::MAX >> (u128::BITS as usize - 8 * head_len));
        for _ in 0..self.requests.remaining_capacity().min(self.args.remaining_capacity() / count) {
            if rest.first_chunk().is_none_or(|&next| (u128::from_le_bytes(next) ^ head) & mask != 0) {
                break;
            }
            let start = self.args.len();
            self.args.push(name);
            let Some(later) = split_args(&rest[head_len..], count - 1, |arg| self.args.push(arg)) else { break };
            let (hash, len) = (placement.hash(self.args[start + 1]), rest.len() - later.len());
            self.hashes.push(hash);
            self.requests.push(Parsed { spec: Some(spec), hash: Some(hash), args: start..start + count, len });
            rest = later;
        }
        rest
    }

    /// Looks the requests up again, by the names that `rename-command` has given.
    #[cold]
    fn rename(&mut self, renames: &Renames) {
        for request in &mut self.requests {
            let spec = renames.find(&mut self.args[request.args.clone()]);
            if spec.map(|spec| spec.id) != request.spec.map(|spec| spec.id) {
                (request.spec, request.hash) = (spec, None);
            }
        }
    }
}

impl Engine {
    #[inline(always)]
    fn hash_of_key(&self, spec: Option<&Spec>, args: Args) -> Option<KeyHash> {
        let has_one_key = spec.is_some_and(|spec| spec.is_plain && spec.accepts(args.len()));
        args.get(1).filter(|_| has_one_key).map(|key| self.keyspace.placement().hash(key))
    }

    /// The key that `input` is about, if that is one short request with one key. A pipeline prefetches its own keys, but
    /// this one's cache misses can overlap only with those of other connections.
    pub fn lone_key(&self, session: &Session, input: &[u8]) -> Option<(DbIndex, KeyHash)> {
        if input.len() > LONGEST_LOOKED_AT {
            return None;
        }
        let mut args = ArrayVec::<_, 8>::new();
        split_request(input, args.capacity(), |arg| args.push(arg)).filter(|rest| rest.is_empty())?;
        Some((session.db, self.hash_of_key(self.table.find(&args), &args)?))
    }
}
