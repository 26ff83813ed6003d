//! Whole RDB files, and the storage under them.

use std::io::{self, ErrorKind};
use std::path::Path;

use ruddle_persist::rdb::{self, FileOptions, Record, Usage};
use ruddle_persist::storage::{Disk, Fault, Simulated, Storage};
use ruddle_persist::{Damage, Input, Problem};
use ruddle_types::{Entry, Str, UnixMs};

use crate::{Trickle, contents, options};

const PATH: &str = "/data/dump.rdb";

fn save(disk: &Simulated, value: &[u8]) -> io::Result<u64> {
    let mut entry = Entry::from(Str::with_value(b"k", value));
    rdb::write_file(disk, Path::new(PATH), FileOptions { checksum: true, ..FileOptions::default() }, |file| {
        file.property("answer", 42);
        file.library(b"code");
        file.database_size(3, 1, 0);
        file.key(3, &entry, Some(Usage::Frequency(9)))?;
        entry.set_deadline(Some(UnixMs(77)));
        file.key(0, &entry, Some(Usage::IdleSeconds(500)))
    })
}

fn sample() -> Vec<u8> {
    let disk = Simulated::default();
    assert_eq!(save(&disk, b"v").unwrap(), contents(&disk, PATH).len() as u64);
    contents(&disk, PATH)
}

fn load(bytes: &[u8]) -> Result<Vec<String>, Damage> {
    let mut seen = Vec::new();
    rdb::read_file(&mut Input::from_stream(&mut Trickle(bytes)), &options(), |record| {
        seen.push(match record {
            Record::Property { name, value } => format!("{}={}", name.escape_ascii(), value.escape_ascii()),
            Record::Library(source) => format!("library {}", source.escape_ascii()),
            Record::DatabaseSize { db, keys } => format!("{db} has {keys}"),
            Record::Key(key) => format!("{} {:?} {:?}", key.db, key.entry.deadline(), key.usage),
        });
        Ok(())
    })?;
    Ok(seen)
}

#[test]
fn every_kind_of_record_reads_back() {
    let bytes = sample();
    assert!(bytes.starts_with(b"REDIS0010"));
    let keys = ["3 None Some(Frequency(9))", "0 Some(UnixMs(77)) Some(IdleSeconds(500))"];
    assert_eq!(load(&bytes).unwrap(), [&["answer=42", "library code", "3 has 1"][..], &keys].concat());
}

#[test]
fn every_cut_and_every_flipped_bit_is_noticed() {
    let bytes = sample();
    for len in 0..bytes.len() {
        assert!(matches!(load(&bytes[..len]).unwrap_err().problem, Problem::Truncated), "{len}");
    }
    // A flip that leads to a version without checksums cannot be noticed.
    for bit in (0..8 * bytes.len()).filter(|bit| bit / 8 != "REDIS00".len()) {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(load(&damaged).is_err(), "{bit}");
    }
}

#[test]
fn old_files_and_files_without_checksum_load() {
    assert_eq!(load(b"REDIS0003\xfe\x01\xfd\x02\0\0\0\0\x01k\x01v\xff").unwrap(), ["1 Some(UnixMs(2000)) None"]);
    assert_eq!(load(b"VALKEY080\xf4\x01\x02\x03\0\x01k\x01v\xff\0\0\0\0\0\0\0\0").unwrap(), ["0 None None"]);
}

#[test]
fn a_record_of_an_unknown_format_is_stepped_over_only_if_it_holds_nothing() {
    let file = |fields: &[u8]| {
        [b"REDIS0004\xf7\x81\xb1\xc7\x6d\xca\x97\xb4\xd0\x02\x02\x01", fields, b"\0\0\x01k\x01v\xff"].concat()
    };
    for nothing in [&b""[..], b"\x02\0", b"\x02\0\x05\0\x02\0"] {
        assert_eq!(load(&file(nothing)).unwrap(), ["0 None None"]);
    }
    for something in [&b"\x02\x01"[..], b"\x02\0\x05\x01x", b"\x04\0\0\0\0\0\0\0\0", b"\x09"] {
        let message = load(&file(something)).unwrap_err().to_string();
        assert_eq!(message, "at byte 9: Ruddle cannot load the data of the module scdtype00");
    }
}

#[test]
fn what_cannot_be_loaded_is_named() {
    let module = b"REDIS0014\x07\x02vs\x81\xbd\xe7\x2d\xa2\xbb\x1e\xb4\x00";
    for (bytes, message) in [
        (&b"REDIS0015"[..], "at byte 0: Ruddle cannot load version 15 of Redis's RDB format"),
        (b"VALKEY081", "at byte 0: Ruddle cannot load version 81 of Valkey's RDB format"),
        (b"*1\r\n$4\r\nPING", "at byte 0: this is not an RDB file"),
        (b"REDIS0014\x1c\x02a\n", r#"at byte 9, key "a\n": Ruddle cannot load a value of the type array"#),
        (module, r#"at byte 9, key "vs": Ruddle cannot load a value of the module type vectorset"#),
        (b"VALKEY080\xf3", "at byte 9: Ruddle cannot load a file saved in the middle of a slot import"),
    ] {
        assert_eq!(load(bytes).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_save_that_fails_or_is_cut_at_any_step_leaves_the_old_file_or_the_new() {
    let value = vec![7; 300_000];
    let (old, new) = (sample(), Simulated::default());
    save(&new, &value).unwrap();
    let (steps, new) = (new.operations(), contents(&new, PATH));
    for (step, fault) in (0..=steps).flat_map(|step| [(step, Fault::Once), (step, Fault::Lasting)]) {
        let disk = Simulated::default();
        save(&disk, b"v").unwrap();
        disk.fail_after(step, fault);
        let saved = save(&disk, &value).is_ok();
        assert_eq!(saved, step == steps);
        for seed in 0..8 {
            let found = contents(&disk.after_power_loss(seed), PATH);
            assert!(found == new || !saved && found == old, "step {step}, {fault:?}, seed {seed}");
        }
        disk.mend();
        save(&disk, &value).unwrap();
        assert_eq!(disk.list(Path::new("/data")).unwrap(), ["dump.rdb"]);
    }
}

#[test]
fn a_claim_excludes_others_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("dump.rdb");
    let claim = Disk.claim(&path).unwrap();
    assert_eq!(Disk.claim(&path).err().unwrap().kind(), ErrorKind::WouldBlock);
    drop(Disk.claim(&folder.path().join("other.rdb")).unwrap());
    drop(claim);
    drop(Disk.claim(&path).unwrap());
    assert!(Disk.list(folder.path()).unwrap().is_empty());
}
