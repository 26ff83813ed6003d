//! The rights to fill cached keys, which end when anybody else writes those keys.
//!
//! Each shard of the keyspace has its own map of tokens, which is touched only while that shard is locked. The shard
//! records its changes exactly while the map has a token, so a server without any pays nothing for them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::{ChangeListener, Service};
use ruddle_keyspace::{Change, ChangeKind, DbIndex, KeyChange, ShardId, Txn, steady_now};
use ruddle_types::UnixMs;

use crate::rules::later;

/// A key keeps this many tokens. Older ones go, so that one key whose loaders all die cannot use up the server's.
const MOST_PER_KEY: usize = 1024;

/// Its times go by the steady clock.
struct Token {
    number: u64,
    /// Until then no other token is given out for the key.
    lease_end: UnixMs,
    good_until: UnixMs,
    owner: Option<Box<[u8]>>,
    /// The connection that got it, or last renewed it.
    client_id: Option<u64>,
}

impl Token {
    fn lengthen(&mut self, lease_ms: i64, grace_ms: i64) {
        self.lease_end = self.lease_end.max(later(steady_now(), lease_ms));
        self.good_until = self.good_until.max(later(self.lease_end, grace_ms));
    }
}

/// Who asks for a lease.
#[derive(Clone, Copy)]
pub struct Taker<'a> {
    pub owner: Option<&'a [u8]>,
    pub client_id: Option<u64>,
}

pub enum Lease {
    Granted(String),
    /// Another's runs until then, by the steady clock.
    Taken {
        ends: UnixMs,
        client_id: Option<u64>,
    },
    TooMany,
}

/// The tokens of one key, oldest first. Only the lease of the last counts.
type KeyTokens = VecDeque<Token>;

/// Keys and databases without a token are removed.
type ShardTokens = HashMap<DbIndex, HashMap<Box<[u8]>, KeyTokens>>;

/// What a token counts for against `cache-max-leases`. Its key is kept in memory too, so a long one counts for more.
fn weight(key: &[u8]) -> usize {
    1 + key.len() / 1024
}

/// A client sees a token as 32 hexadecimal digits: a random number for this run of this server, and the token's own.
pub struct Tokens {
    run: u64,
    next_number: AtomicU64,
    /// Nobody waits for these mutexes, since the lock of the shard comes first.
    shards: Box<[Mutex<ShardTokens>]>,
    /// For each shard, a time before which none of its tokens is too old.
    all_good_until: Box<[AtomicI64]>,
    total_weight: AtomicUsize,
    /// The Unix second in which old tokens were last removed.
    last_sweep: AtomicI64,
}

impl Tokens {
    pub fn new() -> Self {
        Self {
            run: getrandom::u64().expect("the system has randomness"),
            next_number: AtomicU64::new(0),
            shards: ShardId::all().map(|_| Mutex::default()).collect(),
            all_good_until: ShardId::all().map(|_| AtomicI64::new(i64::MAX)).collect(),
            total_weight: AtomicUsize::new(0),
            last_sweep: AtomicI64::new(0),
        }
    }

    fn text(&self, number: u64) -> String {
        hex::encode([self.run.to_be_bytes(), number.to_be_bytes()].as_flattened())
    }

    fn parse(&self, text: &[u8]) -> Option<u64> {
        let mut parts = [[0; 8]; 2];
        hex::decode_to_slice(text, parts.as_flattened_mut()).ok()?;
        let [run, number] = parts.map(u64::from_be_bytes);
        (run == self.run).then_some(number)
    }

    fn is_empty(&self) -> bool {
        self.total_weight.load(Relaxed) == 0
    }

    /// Gives the lease of a locked key, unless another's runs. An owner who asks again gets the token that it has.
    pub fn lease(&self, cx: &mut ServerContext, key: &[u8], taker: Taker, lease_ms: i64) -> Lease {
        let running = self.with_tokens(&cx.db, key, |tokens| {
            let newest = tokens.back_mut().filter(|token| !token.lease_end.is_past(steady_now()))?;
            if taker.owner.is_none() || newest.owner.as_deref() != taker.owner {
                return Some(Lease::Taken { ends: newest.lease_end, client_id: newest.client_id });
            }
            newest.lengthen(lease_ms, cx.settings.cache_token_grace);
            newest.client_id = taker.client_id;
            Some(Lease::Granted(self.text(newest.number)))
        });
        running.unwrap_or_else(|| self.grant(cx, key, taker, lease_ms).map_or(Lease::TooMany, Lease::Granted))
    }

    /// Lengthens the lease of a token of a locked key. Returns whether the token is good.
    pub fn renew(&self, cx: &ServerContext, key: &[u8], text: &[u8], lease_ms: i64) -> bool {
        let Some(number) = self.parse(text) else { return false };
        let renewed = self.with_tokens(&cx.db, key, |tokens| {
            let is_it = |token: &&mut Token| token.number == number && !token.good_until.is_past(steady_now());
            let token = tokens.iter_mut().rfind(is_it)?;
            token.lengthen(lease_ms, cx.settings.cache_token_grace);
            token.client_id = Some(cx.requester().id);
            Some(())
        });
        renewed.is_some()
    }

    /// Voids an owner's tokens of a locked key, and has the key's waiters tried. Returns whether it had any.
    pub fn give_up(&self, txn: &mut Txn, key: &[u8], owner: &[u8]) -> bool {
        let db = txn.db();
        let had_any = self.remove_from_key(txn, db, key, |tokens| {
            let before = tokens.len();
            tokens.retain(|token| token.owner.as_deref() != Some(owner));
            tokens.len() < before
        });
        txn.wake_waiters(db, key);
        had_any == Some(true)
    }

    /// Lets `change` look at the tokens of a locked key, if that has any. It must remove none.
    fn with_tokens<T>(&self, txn: &Txn, key: &[u8], change: impl FnOnce(&mut KeyTokens) -> Option<T>) -> Option<T> {
        change(self.shards[txn.shard_of(key).index()].lock().get_mut(&txn.db())?.get_mut(key)?)
    }

    /// A new token for a locked key that has no running lease, unless the server has too many.
    fn grant(&self, cx: &mut ServerContext, key: &[u8], taker: Taker, lease_ms: i64) -> Option<String> {
        let add_within_limit = |total| Some(total + weight(key)).filter(|&sum| sum <= cx.settings.cache_max_leases);
        self.total_weight.try_update(Relaxed, Relaxed, add_within_limit).ok()?;
        let number = self.next_number.fetch_add(1, Relaxed);
        let lease_end = later(steady_now(), lease_ms);
        let good_until = later(lease_end, cx.settings.cache_token_grace);
        let token =
            Token { number, lease_end, good_until, owner: taker.owner.map(Box::from), client_id: taker.client_id };
        let (db, shard) = (cx.db.db(), cx.db.shard_of(key));
        self.all_good_until[shard.index()].fetch_min(token.good_until.0, Relaxed);
        self.change_shard(&mut cx.db, shard, |shard| {
            let tokens = shard.entry(db).or_default().entry(key.into()).or_default();
            if tokens.len() == MOST_PER_KEY {
                self.remove_from(key, tokens, |tokens| _ = tokens.pop_front());
            }
            tokens.push_back(token);
        });
        Some(self.text(number))
    }

    /// Uses up a token of a locked key, and has the key's waiters tried. Returns whether the token was good.
    pub fn redeem(&self, txn: &mut Txn, key: &[u8], text: &[u8]) -> bool {
        let Some(number) = self.parse(text) else { return false };
        let db = txn.db();
        let removed = self.remove_from_key(txn, db, key, |tokens| {
            let position = tokens.iter().rposition(|token| token.number == number)?;
            tokens.remove(position)
        });
        let Some(token) = removed.flatten() else { return false };
        txn.wake_waiters(db, key);
        !token.good_until.is_past(steady_now())
    }

    /// Voids all tokens of a locked key. Returns whether it had any.
    fn void(&self, txn: &mut Txn, db: DbIndex, key: &[u8]) -> bool {
        self.remove_from_key(txn, db, key, KeyTokens::clear).is_some()
    }

    /// Voids the tokens of the chosen keys, and has their waiters tried. All shards are locked.
    fn void_where(&self, txn: &mut Txn, chosen: impl Fn(DbIndex, &[u8]) -> bool) {
        let mut voided = Vec::new();
        for shard in ShardId::all() {
            self.remove_from_shard(txn, shard, |db, key, tokens| {
                if chosen(db, key) {
                    tokens.clear();
                    voided.push((db, key.to_vec()));
                }
            });
        }
        for (db, key) in voided {
            txn.wake_waiters(db, &key);
        }
    }

    /// Lets `remove` take tokens from a locked key, if that has any.
    fn remove_from_key<T>(
        &self,
        txn: &mut Txn,
        db: DbIndex,
        key: &[u8],
        remove: impl FnOnce(&mut KeyTokens) -> T,
    ) -> Option<T> {
        self.change_shard(txn, txn.shard_of(key), |shard| {
            let keys = shard.get_mut(&db)?;
            let tokens = keys.get_mut(key)?;
            let result = self.remove_from(key, tokens, remove);
            if tokens.is_empty() {
                keys.remove(key);
            }
            if keys.is_empty() {
                shard.remove(&db);
            }
            Some(result)
        })
    }

    /// Lets `remove` take tokens from each key of a locked shard.
    fn remove_from_shard(&self, txn: &mut Txn, shard: ShardId, mut remove: impl FnMut(DbIndex, &[u8], &mut KeyTokens)) {
        self.change_shard(txn, shard, |shard| {
            for (&db, keys) in shard.iter_mut() {
                for (key, tokens) in keys.iter_mut() {
                    self.remove_from(key, tokens, |tokens| remove(db, key, tokens));
                }
                keys.retain(|_, tokens| !tokens.is_empty());
            }
            shard.retain(|_, keys| !keys.is_empty());
        });
    }

    /// Takes the tokens that `remove` removes off the server's total.
    fn remove_from<T>(&self, key: &[u8], tokens: &mut KeyTokens, remove: impl FnOnce(&mut KeyTokens) -> T) -> T {
        let before = tokens.len();
        let result = remove(tokens);
        if tokens.len() < before {
            self.total_weight.fetch_sub((before - tokens.len()) * weight(key), Relaxed);
        }
        result
    }

    /// Changes the map of a locked shard, and has the shard record its changes while the map has a token.
    fn change_shard<T>(&self, txn: &mut Txn, shard: ShardId, change: impl FnOnce(&mut ShardTokens) -> T) -> T {
        let mut tokens = self.shards[shard.index()].lock();
        let had_tokens = !tokens.is_empty();
        let result = change(&mut tokens);
        let has_tokens = !tokens.is_empty();
        if has_tokens != had_tokens {
            txn.record_all_changes(shard, has_tokens);
        }
        result
    }
}

/// A value that merely expires or is evicted says nothing about the data behind it.
fn voids_tokens(change: &KeyChange) -> bool {
    matches!(change.kind, ChangeKind::Modified | ChangeKind::Loaded)
        && change.event != Event::EXPIRED
        && change.event != Event::EVICTED
}

impl ChangeListener for Tokens {
    fn changed(&self, cx: &mut ServerContext, changes: &[Change]) {
        for change in changes {
            if self.is_empty() {
                return;
            }
            match *change {
                // The keyspace wakes the waiters of a key that has changed.
                Change::Key(ref change) if voids_tokens(change) => _ = self.void(&mut cx.db, change.db, &change.key),
                Change::Key(_) => {}
                Change::Flushed(only) => self.void_where(&mut cx.db, |db, _| only.is_none_or(|only| only == db)),
                Change::Swapped(first, second) => self.void_where(&mut cx.db, |db, _| db == first || db == second),
            }
        }
    }

    /// A write that changes nothing, such as the `DEL` of a missing key, still says that the data behind the key has.
    fn written(&self, cx: &mut ServerContext, spec: &Spec, args: Args) {
        if self.is_empty() || spec.flags.contains(FILLS_CACHE) {
            return;
        }
        let db = cx.db.db();
        spec.for_each_key(args, |index, access| {
            if access.contains(RO) {
                return;
            }
            cx.db.lock_shard_of(args[index]).expect("a command holds its keys, or else the global lock");
            if self.void(&mut cx.db, db, args[index]) {
                cx.db.wake_waiters(db, args[index]);
            }
        });
    }

    fn disowned(&self, cx: &mut ServerContext, chosen: &dyn Fn(DbIndex, &[u8]) -> bool) {
        self.void_where(&mut cx.db, chosen);
    }
}

impl Service for Tokens {
    fn report(&self, section: Section, report: &mut Report) {
        if section == Section::Stats {
            report.field("cache_tokens", self.total_weight.load(Relaxed));
        }
    }

    /// Frees the tokens that are too old, once a second. A shard that is in use waits for the next time.
    fn tick(&self, cx: &mut ServerContext) {
        let second = cx.db.now().0 / 1000;
        if self.is_empty() || self.last_sweep.load(Relaxed) == second {
            return;
        }
        self.last_sweep.store(second, Relaxed);
        let now = steady_now();
        for shard in ShardId::all() {
            let all_good_until = &self.all_good_until[shard.index()];
            if UnixMs(all_good_until.load(Relaxed)).is_past(now) && cx.db.lock(shard).is_ok() {
                let mut earliest = UnixMs::MAX;
                self.remove_from_shard(&mut cx.db, shard, |_, _, tokens| {
                    tokens.retain(|token| !token.good_until.is_past(now));
                    earliest = tokens.iter().map(|token| token.good_until).fold(earliest, Ord::min);
                });
                all_good_until.store(earliest.0, Relaxed);
            }
            cx.commit();
        }
    }
}
