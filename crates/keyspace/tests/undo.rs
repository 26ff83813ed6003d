//! Rolling back transactions that change large values, which share their blocks with the clones that are kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use ruddle_config::Settings;
use ruddle_keyspace::{DbIndex, Event, Free, Keyspace, NewDeadline, Snapshot, Txn};
use ruddle_types::hash::Lifetime;
use ruddle_types::{Entry, Hash, Str, UnixMs, Value};

const CHANGE: Event = Event::generic("change");

/// Each large value takes more than one of these and less than two.
const MB: usize = 1 << 20;

#[derive(PartialEq, Eq)]
enum Data {
    String(Vec<u8>),
    Hash(BTreeMap<Vec<u8>, Vec<u8>>),
}

/// It is compared with `assert!`, since printing it would take megabytes.
type Contents = BTreeMap<Vec<u8>, (Data, Option<UnixMs>)>;

fn add_to(contents: &mut Contents, entry: &Entry) {
    let data = match Hash::of(entry) {
        Some(hash) => Data::Hash(hash.iter().map(|field| (field.name.to_vec(), field.value.to_vec())).collect()),
        None => Data::String(Str::of(entry).unwrap().bytes().to_vec()),
    };
    assert!(contents.insert(entry.key().to_vec(), (data, entry.deadline())).is_none(), "an entry came twice");
}

fn global_txn(keyspace: &Keyspace) -> Txn<'_> {
    let mut txn = Txn::new(keyspace, DbIndex(0));
    txn.take_global_lock().unwrap();
    txn
}

fn contents(keyspace: &Keyspace) -> Contents {
    let mut contents = Contents::new();
    for entry in global_txn(keyspace).entries() {
        add_to(&mut contents, entry);
    }
    contents
}

fn set_fields(txn: &mut Txn, key: &[u8], count: usize, value: &[u8]) {
    let limits = Settings::default().hash_limits();
    let mut hash = txn.edit_or_create::<Hash>(key).unwrap();
    for name in 0..count {
        hash.set(name.to_string().as_bytes(), value, Lifetime::Unlimited, limits);
    }
    hash.record(CHANGE, count);
}

fn overwrite_start(txn: &mut Txn, key: &[u8], bytes: &[u8]) {
    let mut string = txn.edit::<Str>(key).unwrap().unwrap();
    string.write_at(0, bytes);
    string.record(CHANGE, 1);
}

fn filled_keyspace() -> Arc<Keyspace> {
    let keyspace = Arc::new(Keyspace::new(1, |work| work()));
    let mut txn = global_txn(&keyspace);
    txn.put_string(b"small", b"old", NewDeadline::Clear, CHANGE);
    for key in ["string", "replaced"] {
        txn.put_string(key.as_bytes(), &vec![1; MB + 1], NewDeadline::Clear, CHANGE);
    }
    for key in ["hash", "deleted"] {
        set_fields(&mut txn, key.as_bytes(), 1100, &[1; 1000]);
    }
    drop(txn);
    keyspace.log().set_enabled(true);
    keyspace
}

/// Changes every key. Two large values are changed in place, and each of them twice.
fn change_everything(txn: &mut Txn) {
    for value in [b"new", b"end"] {
        overwrite_start(txn, b"small", value);
        overwrite_start(txn, b"string", value);
        set_fields(txn, b"hash", 100, value);
    }
    txn.put_string(b"replaced", b"new", NewDeadline::At(UnixMs(1 << 42)), CHANGE);
    assert!(txn.delete(b"deleted"));
    set_fields(txn, b"added", 1000, b"new");
    txn.log_as(&["command"]);
}

fn changed_contents() -> Contents {
    let keyspace = filled_keyspace();
    change_everything(&mut global_txn(&keyspace));
    contents(&keyspace)
}

/// Returns whether the changes were taken back. They are never logged.
fn change_and_roll_back(keyspace: &Keyspace, allowance: usize) -> bool {
    let mut txn = global_txn(keyspace);
    txn.begin_undo(allowance);
    change_everything(&mut txn);
    let is_rolled_back = txn.roll_back();
    drop(txn);
    assert_eq!(keyspace.log().untaken_len(), 0);
    is_rolled_back
}

fn read_to_end(mut snapshot: Snapshot, mut contents: Contents) -> Contents {
    let mut batch = Vec::new();
    while snapshot.next_batch(&mut batch) {
        for (_, entry) in &batch {
            add_to(&mut contents, entry);
        }
    }
    contents
}

fn begin_snapshot(keyspace: &Arc<Keyspace>) -> Snapshot {
    Snapshot::begin(keyspace, &mut global_txn(keyspace)).unwrap()
}

fn assert_nothing_leaks(keyspace: &Keyspace) {
    global_txn(keyspace).flush(None, Free::BeforeReturning);
    while keyspace.pending_frees() > 0 {
        std::thread::yield_now();
    }
    // The count of pending frees orders nothing, but this does.
    assert_eq!(keyspace.departing_memory(), 0);
    assert_eq!(keyspace.totals().memory, 0);
}

#[test]
fn within_the_allowance_everything_is_put_back() {
    let keyspace = filled_keyspace();
    let (before, census) = (contents(&keyspace), keyspace.census(DbIndex(0)));
    assert!(change_and_roll_back(&keyspace, 4 * MB));
    assert!(contents(&keyspace) == before);
    assert_eq!(keyspace.census(DbIndex(0)), census);
    assert_nothing_leaks(&keyspace);
}

#[test]
fn beyond_the_allowance_the_rollback_fails_and_puts_nothing_back() {
    let changed = changed_contents();
    // The second is enough for one of the two values.
    for allowance in [0, 2 * MB] {
        let keyspace = filled_keyspace();
        assert!(!change_and_roll_back(&keyspace, allowance));
        assert!(contents(&keyspace) == changed);
        assert_nothing_leaks(&keyspace);
    }
}

#[test]
fn only_a_large_value_that_is_changed_in_place_needs_an_allowance() {
    let keyspace = filled_keyspace();
    let before = contents(&keyspace);
    let mut txn = global_txn(&keyspace);
    txn.begin_undo(0);
    overwrite_start(&mut txn, b"small", b"new");
    txn.put_string(b"replaced", b"new", NewDeadline::Clear, CHANGE);
    assert!(txn.delete(b"deleted"));
    // What these keys had is known, so their new values may be changed for free.
    for key in ["deleted", "added", "deleted", "added"] {
        set_fields(&mut txn, key.as_bytes(), 1000, b"new");
    }
    assert!(txn.roll_back());
    drop(txn);
    assert!(contents(&keyspace) == before);
}

#[test]
fn changes_that_stand_use_up_the_allowance_and_free_the_originals() {
    let changed = changed_contents();
    let keyspace = filled_keyspace();
    let mut txn = global_txn(&keyspace);
    txn.begin_undo(10 * MB);
    change_everything(&mut txn);
    let left = txn.end_undo();
    drop(txn);
    assert!((6 * MB..8 * MB).contains(&left), "{left}");
    assert!(contents(&keyspace) == changed && keyspace.log().untaken_len() > 0);
    assert_nothing_leaks(&keyspace);
}

#[test]
fn a_snapshot_keeps_its_instant_whether_or_not_the_rollback_succeeds() {
    // Each batch has the keys of one shard, so the transaction meets none, some or all of them saved.
    for (allowance, batches) in [(4 * MB, 0), (4 * MB, 2), (4 * MB, 5), (0, 0), (0, 2)] {
        let keyspace = filled_keyspace();
        let before = contents(&keyspace);
        let (mut snapshot, mut seen) = (begin_snapshot(&keyspace), Contents::new());
        for _ in 0..batches {
            let mut batch = Vec::new();
            snapshot.next_batch(&mut batch);
            for (_, entry) in &batch {
                add_to(&mut seen, entry);
            }
        }
        let is_rolled_back = change_and_roll_back(&keyspace, allowance);
        assert_eq!((is_rolled_back, contents(&keyspace) == before), (allowance > 0, allowance > 0));

        // The values that were put back share their blocks with those that the snapshot has.
        let mut txn = global_txn(&keyspace);
        overwrite_start(&mut txn, b"string", b"later");
        set_fields(&mut txn, b"hash", 10, b"later");
        drop(txn);
        assert!(read_to_end(snapshot, seen) == before, "allowance {allowance}, after {batches} batches");

        // A wrong mark would hide an entry from the next snapshot.
        assert!(read_to_end(begin_snapshot(&keyspace), Contents::new()) == contents(&keyspace));
        assert_nothing_leaks(&keyspace);
    }
}
