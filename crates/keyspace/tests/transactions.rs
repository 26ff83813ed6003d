//! Transactions against a plain model: contents, counters, expiry, the log and the snapshot walk.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use ruddle_config::EvictionPolicy;
use ruddle_keyspace::{
    DbIndex, EntryNumber, Event, Eviction, Expiry, Free, Keyspace, NewDeadline, ShardId, Snapshot, Txn, Wait, Watch,
};
use ruddle_types::{Entry, Str, UnixMs, Value};

const SET: Event = Event::string("set");
const FAR: UnixMs = UnixMs(1 << 42);

/// Enough for the parts of small databases to be packed.
const DBS: u32 = 60;

type Model = BTreeMap<(u32, Vec<u8>), (Vec<u8>, Option<UnixMs>)>;

fn keyspace() -> Arc<Keyspace> {
    Arc::new(Keyspace::new(DBS as usize, |work| work()))
}

fn global_txn(keyspace: &Keyspace, db: u32) -> Txn<'_> {
    let mut txn = Txn::new(keyspace, DbIndex(db));
    txn.take_global_lock().unwrap();
    txn
}

fn add_to(model: &mut Model, db: DbIndex, entry: &Entry) {
    let value = (Str::of(entry).unwrap().bytes().to_vec(), entry.deadline());
    assert_eq!(model.insert((db.0, entry.key().to_vec()), value), None, "an entry came twice");
}

fn contents(keyspace: &Keyspace) -> Model {
    let mut model = Model::new();
    for db in keyspace.dbs() {
        for entry in global_txn(keyspace, db.0).entries() {
            add_to(&mut model, db, entry);
        }
    }
    model
}

#[derive(Clone, Debug)]
enum Step {
    Set(u32, std::ops::Range<u32>, NewDeadline),
    Append(u32, std::ops::Range<u32>),
    /// Sets a few keys in every database.
    Spread(std::ops::Range<u32>, NewDeadline),
    Delete(u32, std::ops::Range<u32>),
    Flush(u32),
    Swap(u32, u32),
    /// Begins a snapshot, or reads so many batches of the running one.
    Walk(usize),
    Abandon,
}

fn step() -> impl Strategy<Value = Step> {
    let (db, keys) =
        (|| prop_oneof![0..3u32, 0..DBS], || (0..1500u32, 0..1500u32).prop_map(|(first, count)| first..first + count));
    let deadline = prop_oneof![Just(NewDeadline::Keep), Just(NewDeadline::Clear), Just(NewDeadline::At(FAR))];
    prop_oneof![
        3 => (0..1500u32, deadline.clone()).prop_map(|(first, deadline)| Step::Spread(first..first + 20, deadline)),
        5 => (db(), keys(), deadline).prop_map(|(db, keys, deadline)| Step::Set(db, keys, deadline)),
        2 => (db(), keys()).prop_map(|(db, keys)| Step::Append(db, keys)),
        2 => (db(), keys()).prop_map(|(db, keys)| Step::Delete(db, keys)),
        1 => db().prop_map(Step::Flush),
        1 => (db(), db()).prop_map(|(first, second)| Step::Swap(first, second)),
        5 => (0..200usize).prop_map(Step::Walk),
        1 => Just(Step::Abandon),
    ]
}

fn apply(keyspace: &Keyspace, model: &mut Model, step: &Step, value: &[u8]) {
    let names = |keys: &std::ops::Range<u32>| keys.clone().map(|key| key.to_string().into_bytes());
    match *step {
        Step::Set(db, ref keys, deadline) => {
            for key in names(keys) {
                global_txn(keyspace, db).put_string(&key, value, deadline, SET);
                let (stored, at) = model.entry((db, key)).or_default();
                *stored = value.to_vec();
                *at = match deadline {
                    NewDeadline::Keep => *at,
                    NewDeadline::Clear => None,
                    NewDeadline::At(at) => Some(at),
                };
            }
        }
        Step::Spread(ref keys, deadline) => {
            for db in 0..DBS {
                apply(keyspace, model, &Step::Set(db, keys.clone(), deadline), value);
            }
        }
        Step::Append(db, ref keys) => {
            for key in names(keys) {
                let mut txn = global_txn(keyspace, db);
                let mut string = txn.edit_or_create::<Str>(&key).unwrap();
                let len = string.bytes().len();
                string.write_at(len, value);
                string.record(SET, 1);
                model.entry((db, key)).or_default().0.extend(value);
            }
        }
        Step::Delete(db, ref keys) => {
            for key in names(keys) {
                assert_eq!(global_txn(keyspace, db).delete(&key), model.remove(&(db, key)).is_some());
            }
        }
        Step::Flush(db) => {
            global_txn(keyspace, 0).flush(Some(DbIndex(db)), Free::BeforeReturning);
            model.retain(|(index, _), _| *index != db);
        }
        Step::Swap(first, second) => {
            global_txn(keyspace, 0).swap(DbIndex(first), DbIndex(second));
            let swapped = |db| match db {
                _ if db == first => second,
                _ if db == second => first,
                _ => db,
            };
            *model = std::mem::take(model).into_iter().map(|((db, key), value)| ((swapped(db), key), value)).collect();
        }
        Step::Walk(_) | Step::Abandon => {}
    }
}

struct Walking {
    snapshot: Snapshot,
    expected: Model,
    seen: Model,
}

impl Walking {
    /// Reads some batches, and checks the whole if that was the end.
    fn advance(mut self, batches: usize) -> Option<Self> {
        let mut batch = Vec::new();
        for _ in 0..batches {
            if !self.snapshot.next_batch(&mut batch) {
                assert_eq!(self.seen, self.expected);
                return None;
            }
            for (db, entry) in &batch {
                add_to(&mut self.seen, *db, entry);
            }
        }
        Some(self)
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(16))]

    #[test]
    fn snapshots_keep_their_instant_while_the_keyspace_follows_its_model(
        steps in prop::collection::vec(step(), 1..30),
    ) {
        let (keyspace, mut model, mut walking) = (keyspace(), Model::new(), None::<Walking>);
        for (number, step) in steps.iter().enumerate() {
            apply(&keyspace, &mut model, step, number.to_string().as_bytes());
            walking = match (step, walking) {
                (Step::Walk(_), None) => {
                    let snapshot = Snapshot::begin(&keyspace, &mut global_txn(&keyspace, 0)).unwrap();
                    Some(Walking { snapshot, expected: model.clone(), seen: Model::new() })
                }
                (Step::Walk(batches), Some(walking)) => walking.advance(*batches),
                (Step::Abandon, _) => None,
                (_, walking) => walking,
            };
        }
        prop_assert!(walking.and_then(|walking| walking.advance(usize::MAX)).is_none());
        prop_assert_eq!(&contents(&keyspace), &model);
        for db in keyspace.dbs() {
            let in_db = model.iter().filter(|((index, _), _)| *index == db.0);
            let deadlines: Vec<_> = in_db.map(|(_, (_, at))| at).collect();
            let census = keyspace.census(db);
            prop_assert_eq!(census.keys, deadlines.len() as i64);
            prop_assert_eq!(census.with_deadline, deadlines.into_iter().flatten().count() as i64);
        }
        global_txn(&keyspace, 0).flush(None, Free::BeforeReturning);
        prop_assert_eq!(keyspace.totals().memory, 0);
    }
}

#[test]
fn a_scan_returns_each_key_once_with_small_cursors() {
    let (keyspace, mut model) = (keyspace(), Model::new());
    apply(&keyspace, &mut model, &Step::Set(0, 0..20_000, NewDeadline::Clear), b"v");
    let (mut seen, mut cursor) = (Model::new(), 0);
    loop {
        cursor = Txn::new(&keyspace, DbIndex(0))
            .scan(cursor, 7, None, |entry| add_to(&mut seen, DbIndex(0), entry))
            .unwrap();
        assert!(cursor < 1 << 53);
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(seen, model);
}

#[test]
fn sweeping_removes_exactly_what_is_due_and_logs_it() {
    let (keyspace, mut model) = (keyspace(), Model::new());
    let mut txn = global_txn(&keyspace, 1);
    txn.set_expiry(Expiry::Suspended);
    for key in 0..5000 {
        txn.put_string(format!("old{key}").as_bytes(), b"v", NewDeadline::At(UnixMs(5)), SET);
    }
    drop(txn);
    apply(&keyspace, &mut model, &Step::Set(1, 0..5000, NewDeadline::At(FAR)), b"v");
    keyspace.log().set_enabled(true);
    let mut txn = Txn::new(&keyspace, DbIndex(0));
    for shard in ShardId::all() {
        txn.lock(shard).unwrap();
        while txn.sweep(shard, 4) {}
        txn.commit();
    }
    assert_eq!((keyspace.totals().expired_keys, keyspace.census(DbIndex(1)).keys), (5000, 5000));
    assert_eq!(contents(&keyspace), model);
    assert_eq!(logged(&keyspace).matches("DEL old").count(), 5000);
}

/// The log's words, without their framing.
fn logged(keyspace: &Keyspace) -> String {
    let mut bytes = Vec::new();
    keyspace.log().take(&mut bytes);
    let text = String::from_utf8(bytes).unwrap();
    text.lines().filter(|line| !line.starts_with(['*', '$'])).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_log_selects_databases_and_keeps_transactions_whole() {
    let keyspace = keyspace();
    keyspace.log().set_enabled(true);
    global_txn(&keyspace, 1).log_as(&["one"]);
    let mut txn = global_txn(&keyspace, 1);
    txn.log_as(&["two"]);
    txn.select(DbIndex(2));
    txn.log_as(&["three"]);
    drop(txn);
    global_txn(&keyspace, 2).log_as(&["four"]);
    keyspace.log().cut();
    global_txn(&keyspace, 2).log_as(&["five"]);
    assert_eq!(logged(&keyspace), "SELECT 1 one MULTI two SELECT 2 three EXEC four SELECT 2 five");
}

#[test]
fn a_value_that_was_only_opened_leaves_no_trace() {
    let (keyspace, watch) = (keyspace(), Arc::new(Watch::default()));
    global_txn(&keyspace, 0).watch(DbIndex(0), b"key", &watch);
    drop(global_txn(&keyspace, 0).edit_or_create::<Str>(b"key"));
    assert!(contents(&keyspace).is_empty() && !watch.is_broken());
    global_txn(&keyspace, 0).edit_or_create::<Str>(b"key").unwrap().record(SET, 1);
    assert!(contents(&keyspace).len() == 1 && watch.is_broken());
}

#[test]
fn without_the_global_lock_a_held_shard_means_waiting() {
    let keyspace = keyspace();
    let shard = ShardId::from(keyspace.placement().hash(b"key"));
    let (mut holder, mut other) = (global_txn(&keyspace, 0), Txn::new(&keyspace, DbIndex(0)));
    holder.lock(shard).unwrap();
    assert_eq!((other.lock(shard), other.take_global_lock()), (Err(Wait::Shard(shard)), Err(Wait::GlobalLock)));
    drop(holder);
    assert_eq!((other.lock(shard), other.take_global_lock()), (Ok(()), Ok(())));
}

#[test]
fn a_snapshot_keeps_evicted_keys_without_their_counting_as_live() {
    let (keyspace, mut model, mut seen) = (keyspace(), Model::new(), Model::new());
    apply(&keyspace, &mut model, &Step::Set(1, 0..50, NewDeadline::Clear), &[7; 20_000]);
    let mut snapshot = Snapshot::begin(&keyspace, &mut global_txn(&keyspace, 0)).unwrap();
    let mut txn = Txn::new(&keyspace, DbIndex(0));
    while txn.evict(EvictionPolicy::AllKeysLru, 5) == Eviction::Done {
        txn.commit();
    }
    drop(txn);
    assert_eq!((keyspace.totals().evicted_keys, keyspace.live_memory()), (50, 0));
    assert!(keyspace.totals().memory > 50 * 20_000);

    let mut batch = Vec::new();
    while snapshot.next_batch(&mut batch) {
        for (db, entry) in &batch {
            add_to(&mut seen, *db, entry);
        }
    }
    assert!(seen == model);
    assert_eq!((keyspace.totals().memory, keyspace.departing_memory()), (0, 0));
}

#[test]
fn a_read_sees_the_last_held_write_of_its_key_and_no_later_one() {
    let keyspace = keyspace();
    keyspace.log().set_enabled(true);
    let write = |change: &dyn Fn(&mut Txn)| {
        let mut txn = global_txn(&keyspace, 0);
        change(&mut txn);
        txn.log_as(&["command"]);
        txn.commit();
        txn.seen()
    };
    let seen_by_reading = |key: &[u8]| {
        let mut txn = global_txn(&keyspace, 0);
        txn.read::<Str>(key).unwrap();
        txn.seen()
    };
    let shard_of = |key: &[u8]| keyspace.placement().shard(key);
    let other = (0..).map(|number| format!("{number}").into_bytes()).find(|key| shard_of(key) != shard_of(b"key"));
    let other = other.unwrap();

    let set = write(&|txn| txn.put_string(b"key", b"v", NewDeadline::Clear, SET));
    assert_eq!([set, seen_by_reading(b"key"), seen_by_reading(&other)], [EntryNumber(1), set, EntryNumber::NONE]);
    let later = write(&|txn| txn.put_string(&other, b"v", NewDeadline::Clear, SET));
    assert_eq!([seen_by_reading(b"key"), seen_by_reading(&other)], [set, later]);

    // That a key is missing shows a write too.
    let deletion = write(&|txn| assert!(txn.delete(b"key")));
    assert_eq!(seen_by_reading(b"key"), deletion);
    let swap = write(&|txn| txn.swap(DbIndex(0), DbIndex(1)));
    assert_eq!([seen_by_reading(b"key"), seen_by_reading(&other)], [swap, swap]);
    let flush = write(&|txn| txn.flush(None, Free::BeforeReturning));
    assert_eq!([seen_by_reading(b"key"), seen_by_reading(&other)], [flush, flush]);
}
