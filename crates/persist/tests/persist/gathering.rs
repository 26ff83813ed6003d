//! Collections with more bytes than are gathered to build them in one go.

use ruddle_persist::rdb::{self, Limits, Payload, WriteOptions};
use ruddle_types::hash::Field;
use ruddle_types::{Collection, Entry, Hash, Registry, Set, Value};

fn round_trip(entry: &Entry) -> Entry {
    let payload = rdb::dump(entry, WriteOptions { compress: false, ..WriteOptions::default() });
    Payload::verify(&payload).unwrap().entry(b"k", &Limits::default(), Registry::EMPTY).unwrap()
}

#[test]
fn what_comes_after_the_gathered_part_is_added_too() {
    let strings = Vec::from_iter((0..12).map(|byte| vec![byte; 3 << 20]));

    let mut set = Set::new(b"k");
    set.insert_all(&strings, Limits::default().set);
    let restored = round_trip(&set.into());
    let set = Set::of(&restored).unwrap();
    assert!(set.len() == strings.len() && strings.iter().all(|string| set.contains(string)));

    let fields = Vec::from_iter(strings.iter().map(|value| Field { name: &value[..1], value, deadline: None }));
    let restored = round_trip(&Hash::with_fields(b"k", &fields, Limits::default().hash).unwrap().into());
    let hash = Hash::of(&restored).unwrap();
    assert!(hash.len() == fields.len() && fields.iter().all(|&field| hash.get(field.name) == Some(field)));
}
