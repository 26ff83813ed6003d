mod aof;
mod files;
mod gathering;
mod journal;
mod long_strings;
mod primitives;
mod side;
mod streams;
mod values;

use std::io::Read;
use std::path::Path;

use ruddle_persist::rdb::{Limits, ReadOptions};
use ruddle_persist::storage::Storage;
use ruddle_types::Registry;

fn options() -> ReadOptions {
    ReadOptions { limits: Limits::default(), extensions: Registry::EMPTY, verify_checksum: true }
}

fn contents(storage: &dyn Storage, path: impl AsRef<Path>) -> Vec<u8> {
    let mut bytes = Vec::new();
    storage.read(path.as_ref()).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

fn put(storage: &dyn Storage, path: &str, bytes: &[u8]) {
    let file = storage.create(Path::new(path)).unwrap();
    file.write_at(0, bytes).unwrap();
    file.sync().unwrap();
    storage.sync_folder(Path::new(path).parent().unwrap()).unwrap();
}

/// A source that gives a few bytes at a time.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let len = buffer.len().min(1 + self.0.len() % 7);
        self.0.read(&mut buffer[..len])
    }
}
