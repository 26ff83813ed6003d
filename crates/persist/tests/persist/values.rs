//! Values in each layout that some version of Redis or Valkey wrote.

use ruddle_persist::Problem;
use ruddle_persist::rdb::{self, Dialect, Limits, Payload, WriteOptions};
use ruddle_types::{Entry, Hash, List, Registry, Set, SortedSet, Value};

fn read(version: u8, body: &[u8]) -> Result<Entry, Problem> {
    let payload = [body, &[version], &[0; 9]].concat();
    Payload::without_checksum(&payload).unwrap().entry(b"key", &Limits::default(), Registry::EMPTY)
}

fn show(entry: &Entry) -> String {
    let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
    let items: Vec<String> = if let Some(list) = List::of(entry) {
        list.iter().map(|element| text(&element)).collect()
    } else if let Some(set) = Set::of(entry) {
        set.iter().map(|member| text(&member)).collect()
    } else if let Some(set) = SortedSet::of(entry) {
        set.iter().map(|(member, score)| format!("{}={score}", text(member))).collect()
    } else {
        let deadline =
            |deadline: Option<ruddle_types::UnixMs>| deadline.map_or(String::new(), |at| format!("@{}", at.0));
        let fields = Hash::of(entry).unwrap().iter();
        fields.map(|field| format!("{}={}{}", text(field.name), text(field.value), deadline(field.deadline))).collect()
    };
    format!("{} {}", entry.kind().name(), items.join(" "))
}

/// A string that holds a ziplist of these items, each given as encoding and data.
fn ziplist(items: &[&[u8]]) -> Vec<u8> {
    let (mut body, mut previous) = (Vec::new(), 0);
    for item in items {
        body.extend([&[previous], *item].concat());
        previous = item.len() as u8 + 1;
    }
    let (total, last) = (body.len() as u8 + 11, body.len() as u8 + 10 - previous);
    [&[total, total, 0, 0, 0, last, 0, 0, 0, items.len() as u8, 0], &body[..], &[0xff]].concat()
}

/// The same for a listpack.
fn listpack(items: &[&[u8]]) -> Vec<u8> {
    let body: Vec<u8> = items.iter().flat_map(|item| [*item, &[item.len() as u8]].concat()).collect();
    let total = body.len() as u8 + 7;
    [&[total, total, 0, 0, 0, items.len() as u8, 0], &body[..], &[0xff]].concat()
}

fn samples() -> Vec<(u8, Vec<u8>, &'static str)> {
    let numbers: [&[u8]; 6] = [
        b"\xf6",
        b"\xfe\xff",
        b"\xc0\0\x80",
        b"\xf0\0\0\x01",
        b"\xd0\0\0\0\x01",
        b"\xe0\xfe\xff\xff\xff\xff\xff\xff\xff",
    ];
    let timed = listpack(&[b"\x81b", b"\x81x", b"\x64", b"\x81a", b"\x01", b"\x00"]);
    vec![
        (6, b"\x01\x02\x01a\xc0\x07".to_vec(), "list a 7"),
        (6, [&[10][..], &ziplist(&numbers)].concat(), "list 5 -1 -32768 65536 16777216 -2"),
        (9, [&[14, 2][..], &ziplist(&[b"\x40\x01a"]), &ziplist(&[b"\x80\0\0\0\x01b"])].concat(), "list a b"),
        (11, [&b"\x12\x02\x01\x01a\x02"[..], &listpack(&[b"\xdf\xff", b"\x80"])].concat(), "list a -1 "),
        (6, b"\x02\x02\x01a\x01b".to_vec(), "set a b"),
        (6, b"\x0b\x0c\x02\0\0\0\x02\0\0\0\xff\xff\x05\0".to_vec(), "set -1 5"),
        (11, [&[20][..], &listpack(&[b"\x81a", b"\x07"])].concat(), "set a 7"),
        (6, b"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff".to_vec(), "zset c=-inf a=1.5 b=inf"),
        (9, b"\x05\x01\x01a\0\0\0\0\0\0\xf8\x3f".to_vec(), "zset a=1.5"),
        (6, [&[12][..], &ziplist(&[b"\x01a", b"\xf2", b"\xf3", b"\x032.5"])].concat(), "zset a=1 2=2.5"),
        (11, [&[17][..], &listpack(&[b"\x81a", b"\x83inf"])].concat(), "zset a=inf"),
        (6, b"\x04\x01\x01a\x01b".to_vec(), "hash a=b"),
        (2, b"\x09\x0d\x02\x01a\x01\x02b..\x01c\0\0\xff".to_vec(), "hash a=b c="),
        (6, [&[13][..], &ziplist(&[b"\x01a", b"\xf2"])].concat(), "hash a=1"),
        (11, [&[16][..], &listpack(&[b"\x81a", b"\x01"])].concat(), "hash a=1"),
        (12, b"\x16\x02\0\x01a\x011\x40\x64\x01b\x01x".to_vec(), "hash b=x@100 a=1"),
        (12, [&[23][..], &timed].concat(), "hash b=x@100 a=1"),
        (12, b"\x18\x60\0\0\0\0\0\0\0\x02\0\x01a\x011\x05\x01b\x01x".to_vec(), "hash b=x@100 a=1"),
        (12, [&b"\x19\x64\0\0\0\0\0\0\0"[..], &timed].concat(), "hash b=x@100 a=1"),
        (
            80,
            b"\x16\x02\x01a\x011\xff\xff\xff\xff\xff\xff\xff\xff\x01b\x01x\x64\0\0\0\0\0\0\0".to_vec(),
            "hash b=x@100 a=1",
        ),
    ]
}

#[test]
fn every_layout_is_read_and_survives_being_written_in_both_dialects() {
    for (version, body, expected) in samples() {
        let entry = read(version, &body).unwrap_or_else(|problem| panic!("{expected}: {problem}"));
        assert_eq!(show(&entry), expected);
        for (dialect, later_version) in [(Dialect::Redis, 12), (Dialect::Valkey, 80)] {
            let payload = rdb::dump(&entry, WriteOptions { dialect, compress: true, ..WriteOptions::default() });
            assert_eq!(payload[payload.len() - 10], if expected.contains('@') { later_version } else { 9 });
            assert_eq!(
                show(&Payload::verify(&payload).unwrap().entry(b"key", &Limits::default(), Registry::EMPTY).unwrap()),
                expected
            );
        }
    }
}

#[test]
fn a_damaged_value_is_refused_or_is_a_sound_value() {
    for (version, body, _) in samples() {
        (0..body.len()).for_each(|len| assert!(read(version, &body[..len]).is_err()));
        for (index, byte) in (0..body.len()).flat_map(|index| [0, 1, 0x7f, 0x80, 0xf0, 0xff].map(|byte| (index, byte)))
        {
            let mut damaged = body.clone();
            damaged[index] = byte;
            if let Ok(entry) = read(version, &damaged) {
                let payload = rdb::dump(&entry, WriteOptions::default());
                assert!(Payload::verify(&payload).unwrap().entry(b"key", &Limits::default(), Registry::EMPTY).is_ok());
            }
        }
    }
}

#[test]
fn what_breaks_the_rules_of_a_type_is_refused() {
    for (body, message) in [
        (b"\x01\0".to_vec(), "a collection is empty"),
        (b"\x02\x02\x011\xc0\x01".to_vec(), "a set has a member twice"),
        (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x05\0\x05\0".to_vec(), "an intset is damaged"),
        (b"\x03\x02\x01a\x011\x01a\x012".to_vec(), "a sorted set has a member twice"),
        (b"\x05\x01\x01a\0\0\0\0\0\0\xf8\x7f".to_vec(), "a score is not a number"),
        (b"\x04\x02\x01a\0\x01a\0".to_vec(), "a hash has a field twice"),
        ([&[16][..], &listpack(&[b"\x81a"])].concat(), "a packed value lacks an item"),
        (b"\x18\xff\xff\xff\xff\xff\xff\xff\x7f\x01\x05\0\0".to_vec(), "the deadline of a field is out of range"),
    ] {
        assert_eq!(read(12, &body).err().unwrap().to_string(), message);
    }
}

#[test]
fn libraries_read_back_and_a_changed_payload_is_noticed() {
    let sources = [b"first".repeat(20), b"second".to_vec()];
    let mut payload = rdb::dump_libraries(&sources, WriteOptions { compress: true, ..WriteOptions::default() });
    assert_eq!(Payload::verify(&payload).unwrap().libraries().unwrap(), sources);
    payload[3] ^= 1;
    assert!(Payload::verify(&payload).is_none());
}
