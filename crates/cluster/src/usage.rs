//! `CLUSTER SLOT-STATS`: what each slot holds, and what its requests have cost.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_config::SlotMetrics;
use ruddle_engine::CommandUsage;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::ticks;
use ruddle_keyspace::{SHARDS, ShardId, Txn};
use ruddle_resp::Slot;

use crate::Cluster;
use crate::keys::slot_argument;

const DEFAULT_LIMIT: usize = 16;

/// How many elements of a large value its size is estimated from, as by `MEMORY USAGE`.
const SIZE_SAMPLES: usize = 5;

pub fn row() -> Row {
    Row::server("cluster|slot-stats", -4, LOADING | STALE | ROAMS, slot_stats)
        .tips("nondeterministic_output request_policy:all_shards")
        .doc(
            "8.2.0",
            "<SLOTSRANGE start-slot end-slot|ORDERBY metric [LIMIT limit] [<ASC|DESC>]>",
            "Reports the keys, memory, time and traffic of this node's slots.",
        )
}

#[derive(Default)]
struct Counters {
    ticks: AtomicU64,
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
}

/// The counters of all slots, which exist from their first use on.
#[derive(Default)]
pub(crate) struct Usage(OnceLock<Box<[Counters]>>);

impl Usage {
    fn of(&self, slot: Slot) -> &Counters {
        &self.0.get_or_init(|| Slot::all().map(|_| Counters::default()).collect())[slot.index()]
    }

    /// Counts what the `enabled` metrics need.
    pub fn add(&self, slot: Slot, usage: CommandUsage, enabled: SlotMetrics) {
        let counters = self.of(slot);
        if enabled.contains(SlotMetrics::CPU) {
            counters.ticks.fetch_add(usage.ticks, Relaxed);
        }
        if enabled.contains(SlotMetrics::NET) {
            counters.bytes_in.fetch_add(usage.request_bytes as u64, Relaxed);
            counters.bytes_out.fetch_add(usage.reply_bytes as u64, Relaxed);
        }
    }

    pub fn reset(&self, slot: Slot) {
        if let Some(Counters { ticks, bytes_in, bytes_out }) = self.0.get().map(|all| &all[slot.index()]) {
            for counter in [ticks, bytes_in, bytes_out] {
                counter.store(0, Relaxed);
            }
        }
    }
}

struct Metric {
    name: &'static str,
    needs: SlotMetrics,
    /// The slot's shard is locked.
    read: fn(&mut Txn, &Usage, Slot) -> u64,
}

static METRICS: [Metric; 5] = [
    Metric { name: "key-count", needs: SlotMetrics::empty(), read: |db, _, slot| db.slot_len(slot) as u64 },
    Metric {
        name: "memory-bytes",
        needs: SlotMetrics::MEM,
        read: |db, _, slot| db.slot_entries(slot).map(|it| (it.heap_size(SIZE_SAMPLES) + size_of_val(it)) as u64).sum(),
    },
    Metric {
        name: "cpu-usec",
        needs: SlotMetrics::CPU,
        read: |_, usage, slot| ticks::to_micros(usage.of(slot).ticks.load(Relaxed)) as u64,
    },
    Metric {
        name: "network-bytes-in",
        needs: SlotMetrics::NET,
        read: |_, usage, slot| usage.of(slot).bytes_in.load(Relaxed),
    },
    Metric {
        name: "network-bytes-out",
        needs: SlotMetrics::NET,
        read: |_, usage, slot| usage.of(slot).bytes_out.load(Relaxed),
    },
];

/// Reads something of the wanted slots, in no order. It holds one shard at a time unless the transaction holds the global lock.
fn measure<T>(
    cx: &mut ServerContext,
    is_wanted: impl Fn(Slot) -> bool,
    read: impl Fn(&mut Txn, &Usage, Slot) -> T,
) -> Vec<(Slot, T)> {
    let (cluster, mut rows) = (cx.engine.service::<Cluster>(), Vec::new());
    cx.engine.keyspace.run_blocking(|| {
        for shard in ShardId::all() {
            let of_shard = (shard.index()..Slot::COUNT).step_by(SHARDS).map(Slot::from_low_bits);
            let mut slots = of_shard.filter(|&slot| is_wanted(slot)).peekable();
            let roams = slots.peek().is_some() && !cx.db.holds_global_lock();
            if roams {
                cx.db.lock_blocking(shard);
            }
            rows.extend(slots.map(|slot| (slot, read(&mut cx.db, &cluster.routing.usage, slot))));
            if roams {
                cx.commit();
            }
        }
    });
    rows
}

fn slot_stats(cx: &mut ServerContext, args: Args) -> Result {
    let enabled = cx.settings.cluster_slot_stats_enabled;
    let metrics: Vec<_> = METRICS.iter().filter(|metric| enabled.contains(metric.needs)).collect();
    let routes = cx.engine.service::<Cluster>().routes();
    let read_all =
        |db: &mut Txn, usage: &Usage, slot| Vec::from_iter(metrics.iter().map(|it| (it.read)(db, usage, slot)));
    let rows = match args[2..] {
        [word, first, last] if word.is("SLOTSRANGE") => {
            let (first, last) = (slot_argument(first)?, slot_argument(last)?);
            if first > last {
                return Err(Error::text(format!(
                    "ERR Start slot number {first} is greater than end slot number {last}"
                )));
            }
            let mut rows = measure(cx, |slot| (first..=last).contains(&slot) && routes.is_in_my_shard(slot), read_all);
            rows.sort_unstable_by_key(|&(slot, _)| slot);
            rows
        }
        [word, name, ref options @ ..] if word.is("ORDERBY") => {
            let metric = metrics.iter().find(|metric| name.is(metric.name));
            let metric = metric.ok_or(Error::new("ERR Unrecognized sort metric for ORDERBY."))?;
            let (limit, is_ascending) = ranking(Options(options))?;
            let mut ranked = measure(cx, |slot| routes.is_in_my_shard(slot), metric.read);
            let order = |&(slot, value): &(Slot, u64)| (if is_ascending { value } else { !value }, slot);
            if limit < ranked.len() {
                ranked.select_nth_unstable_by_key(limit, order);
                ranked.truncate(limit);
            }
            ranked.sort_unstable_by_key(order);
            let mut places = vec![None; Slot::COUNT];
            for (place, (slot, _)) in (0u16..).zip(ranked) {
                places[slot.index()] = Some(place);
            }
            let mut rows = measure(cx, |slot| places[slot.index()].is_some(), read_all);
            rows.sort_unstable_by_key(|(slot, _)| places[slot.index()]);
            rows
        }
        _ => return Err(Error::bad_subcommand(args)),
    };
    cx.reply.array(rows.len());
    for (slot, values) in rows {
        cx.reply.array(2);
        cx.reply.count(slot.index());
        cx.reply.map(metrics.len());
        for (metric, value) in metrics.iter().zip(values) {
            cx.reply.bulk(metric.name);
            cx.reply.integer(value as i64);
        }
    }
    Ok(())
}

/// How many slots to report, and whether the least used come first.
fn ranking(mut options: Options) -> Result<(usize, bool)> {
    const BAD_LIMIT: Error = Error::new("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).");
    let (mut limit, mut is_ascending) = (None, None);
    while let Some(keyword) = options.keyword() {
        let is_repeat = match &*keyword {
            b"LIMIT" => {
                let most = options.value()?.at_least(1, BAD_LIMIT)?;
                if most > Slot::COUNT {
                    return Err(BAD_LIMIT);
                }
                limit.replace(most).is_some()
            }
            b"ASC" => is_ascending.replace(true).is_some(),
            b"DESC" => is_ascending.replace(false).is_some(),
            _ => return Err(Error::SYNTAX),
        };
        if is_repeat {
            return Err(Error::new("ERR Multiple filters of the same type are disallowed."));
        }
    }
    Ok((limit.unwrap_or(DEFAULT_LIMIT), is_ascending.unwrap_or(false)))
}
