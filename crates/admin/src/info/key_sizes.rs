//! The Keysizes section. Keeping it current would cost every write, so it is counted when it is asked for by name.

use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{self, Report};
use ruddle_keyspace::Wait;
use ruddle_types::{Entry, Hash, List, Set, SortedSet, Str, Value};

/// How many keys are looked at under one lock.
const BATCH: usize = 1024;

type Measure = fn(&Entry) -> Option<usize>;

const MEASURES: [(&str, Measure); 5] = [
    ("strings_sizes", |entry| Str::of(entry).map(Str::len)),
    ("lists_items", |entry| List::of(entry).map(List::len)),
    ("sets_items", |entry| Set::of(entry).map(Set::len)),
    ("zsets_items", |entry| SortedSet::of(entry).map(SortedSet::len)),
    ("hashes_items", |entry| Hash::of(entry).map(Hash::len)),
];

/// How many keys have a size of each number of bits.
type Bins = [u64; usize::BITS as usize + 1];

pub fn section(cx: &mut ServerContext) -> Report {
    let mut report = Report::default();
    if cx.engine.conditions.holds(Condition::Loading) {
        return report;
    }
    let (keyspace, selected) = (&cx.engine.keyspace, cx.db.db());
    keyspace.run_blocking(|| {
        for db in keyspace.dbs().filter(|&db| keyspace.census(db).keys > 0) {
            cx.db.select(db);
            for ((name, _), bins) in MEASURES.iter().zip(count(cx)) {
                let used = bins.into_iter().enumerate().filter(|&(_, keys)| keys > 0);
                let parts: Vec<_> = used.map(|(bits, keys)| (least_size(bits).into(), keys.into())).collect();
                if !parts.is_empty() {
                    report.field(format!("db{db}_distrib_{name}"), stats::Value::Record(parts));
                }
            }
        }
    });
    cx.db.select(selected);
    report
}

fn count(cx: &mut ServerContext) -> [Bins; MEASURES.len()] {
    let mut all = [[0; _]; _];
    let mut visit = |entry: &Entry| {
        for (bins, size) in all.iter_mut().zip(MEASURES).filter_map(|(bins, (_, of))| Some((bins, of(entry)?))) {
            bins[(usize::BITS - size.leading_zeros()) as usize] += 1;
        }
    };
    let mut cursor = 0;
    loop {
        match cx.db.scan(cursor, BATCH, None, &mut visit) {
            Ok(0) => break,
            Ok(next) => cursor = next,
            Err(Wait::Shard(shard)) => cx.db.lock_blocking(shard),
            Err(Wait::GlobalLock) => unreachable!("a scan never asks for the global lock"),
        }
    }
    all
}

/// The smallest size of so many bits, as in `512` or `2K`.
fn least_size(bits: usize) -> String {
    let Some(power) = bits.checked_sub(1) else { return "0".into() };
    format!("{}{}", 1 << (power % 10), ["", "K", "M", "G", "T", "P", "E"][power / 10])
}
