//! Bringing the buckets and then the entries of a batch's keys into the cache, so that their misses overlap.
//!
//! Two habits of processors shape this. An atomic instruction waits for all earlier loads, so a group's shards are
//! locked together and unlocked together, with nothing atomic among the loads. And a burst of prefetches that miss the
//! TLB is partly dropped, so entries are asked for four at a time, a few commands before they are needed.

use arrayvec::ArrayVec;
use ruddle_heap::Tagged;
use ruddle_types::table::{Item, KeyHash, Probe, Table};

use crate::lock::Glance;
use crate::shard::Shard;
use crate::{DbIndex, Keyspace, ShardId};

/// Enough keys to keep the memory system busy, and few enough that their shards are held for well under a microsecond.
const GROUP: usize = 16;

/// How many entries are asked for together, while as many commands before them run.
const BURST: usize = 4;

/// With fewer keys than this in each shard, all of them stay in the cache.
const FEWEST_KEYS: usize = 16;

/// Where the entries of the coming commands probably are. This is only a hint: each command looks its key up again.
pub struct Lookahead {
    entries: ArrayVec<*const u8, { Self::KEYS }>,
    next: usize,
}

impl Lookahead {
    /// Keys beyond this many are not prefetched.
    pub const KEYS: usize = 32;

    /// Loads the buckets of `keys`, skipping shards that are in use. A single key has nothing to overlap with.
    #[inline(always)]
    pub fn new(keyspace: &Keyspace, db: DbIndex, keys: &[KeyHash]) -> Self {
        let mut lookahead = Self { entries: ArrayVec::new(), next: 0 };
        if keys.len() > 1 {
            locate(keyspace, db, &keys[..keys.len().min(Self::KEYS)], &mut lookahead.entries);
            for _ in 0..BURST {
                lookahead.advance();
            }
        }
        lookahead
    }

    /// To be called before the command of each key.
    #[inline(always)]
    pub fn advance(&mut self) {
        if self.next.is_multiple_of(BURST)
            && let Some(coming) = self.entries.get(self.next..)
        {
            coming.iter().take(BURST).for_each(|&entry| ruddle_heap::prefetch_block(entry));
        }
        self.next += 1;
    }
}

fn locate(keyspace: &Keyspace, db: DbIndex, keys: &[KeyHash], entries: &mut ArrayVec<*const u8, { Lookahead::KEYS }>) {
    let key_count = |hash: KeyHash| Some(keyspace.shards.glance(hash.into())?.table(db).map_or(0, Table::len));
    if keys.iter().all(|&hash| hash == keys[0]) || key_count(keys[0]).is_some_and(|count| count < FEWEST_KEYS) {
        return;
    }
    for &hash in keys {
        ruddle_heap::prefetch_to_write(keyspace.shards.address(hash.into()));
    }
    for keys in keys.chunks(GROUP) {
        let mut shards = ArrayVec::<Option<Glance<Shard>>, GROUP>::new();
        for &hash in keys {
            shards.push(keyspace.shards.glance(hash.into()));
        }
        let mut probes = ArrayVec::<_, GROUP>::new();
        for (shard, &hash) in shards.iter().zip(keys) {
            // The lock may have been taken for an earlier key.
            let earlier = || shards[keys.iter().position(|&key| ShardId::from(key) == hash.into())?].as_ref();
            probes.push(shard.as_ref().or_else(earlier).and_then(|shard| shard.table(db)?.prefetch_bucket(hash)));
        }
        for probe in &probes {
            // Any address that is in the cache will do for a key that is not found.
            let item = probe.and_then(Probe::likely_item);
            entries.push(item.map_or(keys.as_ptr().cast(), |item| item.pointer().address()));
        }
    }
}
