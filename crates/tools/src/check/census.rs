//! Counts what a file holds, in place of loading it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::hash::{BuildHasher, RandomState};

use ruddle_persist::aof::Replay;
use ruddle_persist::rdb::{Key, Limits, ReadOptions, Record};
use ruddle_text::quote;
use ruddle_types::Registry;

#[derive(Default)]
pub struct Census {
    properties: Vec<String>,
    keys_by_type: BTreeMap<&'static str, u64>,
    /// Hashes of the keys. At 128 bits, two that are equal mean a key that is there twice.
    seen: HashSet<[u64; 2]>,
    hashers: [RandomState; 2],
    with_deadline: u64,
    libraries: u64,
    commands: u64,
}

pub fn read_options(extensions: Registry) -> ReadOptions {
    ReadOptions { limits: Limits::default(), extensions, verify_checksum: true }
}

impl Replay for Census {
    fn begin_commands(&mut self) -> Result<(), String> {
        Ok(())
    }

    fn record(&mut self, record: Record) -> Result<(), String> {
        match record {
            Record::Property { name, value } => self.properties.push(format!("{} {}", quote(&name), quote(&value))),
            Record::Library(_) => self.libraries += 1,
            Record::DatabaseSize { .. } => {}
            Record::Key(Key { db, entry, .. }) => {
                if !self.seen.insert(self.hashers.each_ref().map(|hasher| hasher.hash_one((db, entry.key())))) {
                    return Err("the key is in the file twice".into());
                }
                *self.keys_by_type.entry(entry.kind().name()).or_default() += 1;
                self.with_deadline += u64::from(entry.deadline().is_some());
            }
        }
        Ok(())
    }

    fn command(&mut self, _args: &[&[u8]]) -> Result<(), String> {
        self.commands += 1;
        Ok(())
    }
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.properties.iter().try_for_each(|property| writeln!(f, "  {property}"))?;
        self.keys_by_type.iter().try_for_each(|(name, count)| writeln!(f, "  {name} keys: {count}"))?;
        let others =
            [("keys that expire", self.with_deadline), ("libraries", self.libraries), ("commands", self.commands)];
        others.iter().filter(|(_, count)| *count > 0).try_for_each(|(name, count)| writeln!(f, "  {name}: {count}"))
    }
}
