//! A type that only this test knows lives beside Bloom filters, in the keyspace and in files.

mod tally;

use std::sync::Arc;

use ruddle_config::EventClasses;
use ruddle_heap::Compaction;
use ruddle_keyspace::{Compacted, DbIndex, Event, Free, Keyspace, ShardId, ShardWalk, Snapshot, Step, Txn, WrongType};
use ruddle_persist::rdb::{self, Limits, Payload, ReadOptions, Record, Version, WriteOptions};
use ruddle_persist::{Input, Problem};
use ruddle_resp::peers::Module;
use ruddle_sketches::bloom::{Bloom, Filter, Header, Plan};
use ruddle_types::extension::LoadedBy;
use ruddle_types::{Entry, Registration, Registry, Str, Value};

use tally::{Counts, Tally};

const BOTH: Registry = Registry::new(&[Registration::of::<Filter>(), Registration::of::<Counts>()]);
const CHANGE: Event = Event::generic("change");

fn keyspace() -> Arc<Keyspace> {
    Arc::new(Keyspace::new(1, |work| work()).with_extensions(BOTH))
}

fn global(keyspace: &Keyspace) -> Txn<'_> {
    let mut txn = Txn::new(keyspace, DbIndex(0));
    txn.take_global_lock().unwrap();
    txn
}

fn bloom(key: &[u8]) -> Bloom {
    let header = Header::ruddle(Plan { error_rate: 0.01, capacity: 10, expansion: 2 }).unwrap();
    let mut filter = Filter::blank(&header, usize::MAX).unwrap();
    filter.add(b"item", usize::MAX).unwrap();
    Bloom::with_value(key, filter)
}

fn set_count(txn: &mut Txn, key: &[u8], count: u8) {
    let mut tally = txn.edit_or_create::<Tally>(key).unwrap();
    tally.counts.make_mut()[0] = count;
    tally.record(CHANGE, 1);
}

/// Adds a version and a checksum of zeros to `body`.
fn restore(body: &[u8], extensions: Registry) -> Result<Entry, Problem> {
    let payload = [body, &[9], &[0; 9]].concat();
    Payload::without_checksum(&payload).unwrap().entry(b"key", &Limits::default(), extensions)
}

#[test]
fn the_keyspace_tells_two_extension_types_apart() {
    let keyspace = keyspace();
    let mut txn = global(&keyspace);
    txn.put(bloom(b"filter"), CHANGE);
    set_count(&mut txn, b"tally", 1);
    assert_eq!(txn.read::<Tally>(b"filter").err(), Some(WrongType));
    assert_eq!(txn.edit::<Bloom>(b"tally").err(), Some(WrongType));
    assert_eq!(txn.read::<Str>(b"tally").err(), Some(WrongType));
    let kinds = [&b"filter"[..], b"tally"].map(|key| txn.inspect(key).unwrap().kind());
    assert_eq!(kinds, [Bloom::KIND, Tally::KIND]);
    assert_eq!(kinds.map(|kind| kind.name()), ["MBbloom--", "tally"]);
    drop(txn);
    let census = keyspace.census(DbIndex(0));
    assert_eq!(LoadedBy::all().filter(|&by| census.has(by)).count(), 2);
    assert_eq!(
        [LoadedBy::RuddleOnly, LoadedBy::Module(Module::Json)].map(|by| BOTH.describe(by)),
        ["Bloom filters", "tallies"]
    );

    let mut txn = global(&keyspace);
    txn.set_published(EventClasses::TYPE_CHANGED);
    txn.put(bloom(b"filter"), CHANGE);
    txn.put(bloom(b"tally"), CHANGE);
    let changes = txn.take_changes();
    let of_type =
        changes.iter().filter_map(|change| change.of_key()).filter(|change| change.event.name == "type_changed");
    assert_eq!(of_type.map(|change| change.key.to_vec()).collect::<Vec<_>>(), [b"tally"]);
}

#[test]
fn an_exhausted_value_takes_its_key_along() {
    let keyspace = keyspace();
    let mut txn = global(&keyspace);
    set_count(&mut txn, b"key", 1);
    set_count(&mut txn, b"key", 0);
    assert!(!txn.exists(b"key"));
}

#[test]
fn a_copy_has_blocks_of_its_own() {
    let original = Tally::with_value(b"key", Counts::default());
    let mut copy = Entry::from(original.clone());
    assert_eq!(Tally::of(&copy).unwrap().counts.as_ptr(), original.counts.as_ptr());
    copy.unshare();
    assert_ne!(Tally::of(&copy).unwrap().counts.as_ptr(), original.counts.as_ptr());
}

#[test]
fn a_payload_frames_each_sort_of_field_as_redis_does() {
    let body = b"\x07\x81\xb5\xeb\x2d\xb5\xa9\x65\xc8\x02\
        \x05\x02ab\
        \x02\x41\x00\
        \x02\x81\xff\xff\xff\xff\xff\xff\xff\xfe\
        \x03\x00\x00\xc0\x3f\
        \x04\x00\x00\x00\x00\x00\x00\xd0\xbf\
        \x00";
    let entry = restore(body, BOTH).unwrap();
    let tally = Tally::of(&entry).unwrap();
    assert_eq!((&*tally.counts, tally.numbers), (&b"ab"[..], (256, -2, 1.5, -0.25)));
    let payload = rdb::dump(&entry, WriteOptions::default());
    assert!(Payload::verify(&payload).is_some());
    assert_eq!(payload[..payload.len() - 10], *body);

    for len in 0..body.len() {
        assert!(matches!(restore(&body[..len], BOTH), Err(Problem::Truncated)), "cut at {len}");
    }
    let unknown = restore(body, Registry::EMPTY).err().unwrap();
    assert_eq!(unknown.to_string(), "Ruddle cannot load a value of the module type testtally");
}

#[test]
fn a_second_module_id_loads_into_the_same_type() {
    let old = |fields: &[u8]| restore(&[b"\x07\x81\xa2\x57\x7e\xb5\xa9\x65\xc8\x00", fields].concat(), BOTH);
    assert_eq!(&*Tally::of(&old(b"\x05\x02ab\x00").unwrap()).unwrap().counts, b"ab");
    for wrong_fields in [&b"\x00"[..], b"\x02\x01\x00", b"\x05\x02ab\x02\x01\x00"] {
        assert!(matches!(old(wrong_fields), Err(Problem::Malformed(_))));
    }
}

#[test]
#[should_panic = "two types have the same name or module id"]
fn a_registry_refuses_types_that_clash() {
    const TWICE: &[Registration] = &[Registration::of::<Counts>(), Registration::of::<Counts>()];
    Registry::new(TWICE);
}

#[test]
fn a_snapshot_under_writes_gives_a_file_of_its_instant() {
    let keyspace = keyspace();
    let set_all = |count| (0..500u32).for_each(|key| set_count(&mut global(&keyspace), &key.to_be_bytes(), count));
    set_all(1);
    global(&keyspace).put(bloom(b"filter"), CHANGE);

    let mut snapshot = Snapshot::begin(&keyspace, &mut global(&keyspace)).unwrap();
    let (mut file, mut batch) = (Vec::new(), Vec::new());
    let written = rdb::write_stream(&mut file, Version::COMMON, WriteOptions::default(), |file| {
        // The writes reach values that the walk holds, and values that it has yet to visit.
        while snapshot.next_batch(&mut batch) {
            set_all(2);
            batch.iter().try_for_each(|(_, entry)| file.key(0, entry, None))?;
        }
        Ok(())
    });
    written.unwrap();

    let options = ReadOptions { limits: Limits::default(), extensions: keyspace.extensions(), verify_checksum: true };
    let mut entries = Vec::new();
    let read = rdb::read_file(&mut Input::from_slice(&file), &options, |record| {
        if let Record::Key(key) = record {
            entries.push(key.entry);
        }
        Ok(())
    });
    read.unwrap();
    assert_eq!(entries.iter().filter_map(Tally::of).map(|tally| tally.counts[0]).collect::<Vec<_>>(), [1; 500]);
    assert!(entries.iter().find_map(Bloom::of).unwrap().contains(b"item"));
    assert!(global(&keyspace).entries().filter_map(Tally::of).all(|tally| tally.counts[0] == 2));
}

#[test]
fn defragmentation_moves_values_and_their_blocks_and_leaks_nothing() {
    let keyspace = keyspace();
    let mut txn = global(&keyspace);
    for key in 0..20_000u32 {
        set_count(&mut txn, &key.to_be_bytes(), 7);
    }
    for key in (0..20_000u32).filter(|key| key % 10 != 0) {
        txn.delete(&key.to_be_bytes());
    }
    drop(txn);
    let addresses = || {
        let mut txn = global(&keyspace);
        let tallies = txn.entries().filter_map(Tally::of).inspect(|tally| assert_eq!(tally.counts[0], 7));
        tallies.map(|tally| (&raw const **tally, tally.counts.as_ptr())).collect::<Vec<_>>()
    };
    let before = addresses();

    let compaction = Compaction::begin().unwrap();
    for shard in ShardId::all() {
        let (mut txn, mut walk) = (Txn::new(&keyspace, DbIndex(0)), ShardWalk::new(shard));
        while txn.compact(&mut walk, 100, &mut Compacted::default()) != Step::Finished {}
    }
    drop(compaction);

    let after = addresses();
    assert_eq!(after.len(), 2000);
    assert!(before.iter().zip(&after).any(|(old, new)| old.0 != new.0), "no value has moved");
    assert!(before.iter().zip(&after).any(|(old, new)| old.1 != new.1), "no block has moved");
    global(&keyspace).flush(None, Free::BeforeReturning);
    assert_eq!(keyspace.totals().memory, 0);
}
