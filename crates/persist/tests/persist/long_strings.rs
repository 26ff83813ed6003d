//! Strings that are written and read in pieces.

use ruddle_persist::Input;
use ruddle_persist::rdb::{self, Limits, Payload, Record, Version, WriteOptions};
use ruddle_types::{Entry, Hash, Registry, Str, Value};

use crate::{Trickle, options};

/// Of every eight stretches, `noisy` do not compress.
fn text(len: usize, noisy: usize) -> Vec<u8> {
    let mut state = 1u64;
    let byte = |index: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        if index / 300 % 8 < noisy { (state >> 56) as u8 } else { (index % 7) as u8 }
    };
    (0..len).map(byte).collect()
}

fn compressing(compress: bool) -> WriteOptions {
    WriteOptions { compress, ..WriteOptions::default() }
}

fn restore(payload: &[u8]) -> Option<Entry> {
    Payload::without_checksum(payload)?.entry(b"k", &Limits::default(), Registry::EMPTY).ok()
}

#[test]
fn a_long_string_comes_back_whatever_it_compresses_to() {
    for (len, noisy, compress) in [(262_145, 0, true), (600_000, 8, true), (600_000, 4, false), (7_000_000, 6, true)] {
        let bytes = text(len, noisy);
        let payload = rdb::dump(&Str::with_value(b"k", &bytes).into(), compressing(compress));
        assert_eq!(payload.len() < len, compress && noisy < 8);
        assert!(Str::of(&restore(&payload).unwrap()).unwrap().bytes() == bytes);
    }
}

#[test]
fn pieces_join_into_one_compressed_string() {
    let bytes = text(600_000, 4);
    let field = ruddle_types::hash::Field { name: b"f", value: &bytes, deadline: None };
    let hash = Hash::with_fields(b"k", &[field], Limits::default().hash).unwrap();
    let restored = restore(&rdb::dump(&hash.into(), compressing(true))).unwrap();
    assert!(Hash::of(&restored).unwrap().get(b"f") == Some(field));
}

#[test]
fn a_changed_copy_is_saved_with_its_changes_and_read_from_a_trickle() {
    let mut bytes = text(300_000, 4);
    let original = Str::with_value(b"k", &bytes);
    let mut changed = original.clone();
    changed.write_at(262_140, b"across two pieces");
    bytes[262_140..][..17].copy_from_slice(b"across two pieces");
    let mut file = Vec::new();
    rdb::write_stream(&mut file, Version::REDIS_7_0, compressing(true), |file| file.key(0, changed.as_ref(), None))
        .unwrap();
    let mut loaded = Vec::new();
    rdb::read_file(&mut Input::from_stream(&mut Trickle(&file)), &options(), |record| {
        if let Record::Key(key) = record {
            loaded = Str::of(&key.entry).unwrap().bytes().to_vec();
        }
        Ok(())
    })
    .unwrap();
    assert!(loaded == bytes && original.bytes() != bytes);
}

#[test]
fn a_length_that_lies_is_refused() {
    let payload = rdb::dump(&Str::with_value(b"k", &text(300_000, 4)).into(), compressing(true));
    // The type, 0xc3, and two lengths of five bytes each.
    for (place, byte) in [(3, 0x7f), (6, payload[6].wrapping_sub(1)), (8, 0x7f), (11, payload[11] - 1)] {
        let mut damaged = payload.clone();
        damaged[place] = byte;
        assert!(restore(&damaged).is_none(), "{place}");
    }
}
