//! What the types have in common where they are stored, compared or shown.

use std::ops::Range;

use ruddle_resp::peers::Module;
use ruddle_types::excerpt::{Excerpt, cell, table};
use ruddle_types::extension::{FieldWriter, Format, Framing, LoadedBy, ModuleId};

use crate::blocks::BLOCK_BYTES;

pub const fn redis_format(name: &[u8; 9], version: u16) -> Format {
    Format { framing: Framing::Module(ModuleId::new(name, version)), loaded_by: LoadedBy::Module(Module::Bloom) }
}

pub const fn redis_versions<const N: usize>(name: &[u8; 9]) -> [Format; N] {
    let (mut formats, mut version) = ([redis_format(name, 0); N], 1);
    while version < N {
        formats[version] = redis_format(name, version as u16);
        version += 1;
    }
    formats
}

/// Cuts `N` bytes off the front.
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

pub fn properties<const N: usize>(facts: [(&str, String); N]) -> Excerpt {
    table(&["property", "value"], facts.into_iter().map(|(name, value)| [cell(name), cell(value)]))
}

/// Makes each saved field, with its position, an element of the value's digest.
pub struct Digester<'a> {
    add: &'a mut dyn FnMut(&[&[u8]]),
    position: u64,
}

impl<'a> Digester<'a> {
    pub fn new(add: &'a mut dyn FnMut(&[&[u8]])) -> Self {
        Self { add, position: 0 }
    }
}

impl FieldWriter for Digester<'_> {
    fn unsigned(&mut self, number: u64) {
        self.string(&number.to_le_bytes());
    }

    fn signed(&mut self, number: i64) {
        self.string(&number.to_le_bytes());
    }

    fn float(&mut self, number: f32) {
        self.string(&number.to_le_bytes());
    }

    fn double(&mut self, number: f64) {
        self.string(&number.to_le_bytes());
    }

    fn string(&mut self, bytes: &[u8]) {
        (self.add)(&[&self.position.to_le_bytes(), bytes]);
        self.position += 1;
    }

    fn long_string(&mut self, len: usize, part: &dyn Fn(Range<usize>) -> Vec<u8>) {
        for start in (0..len).step_by(BLOCK_BYTES) {
            self.string(&part(start..len.min(start + BLOCK_BYTES)));
        }
    }
}

#[cfg(test)]
pub mod tests {
    use ruddle_persist::rdb::{self, Limits, Payload, WriteOptions};
    use ruddle_types::extension::Extension;
    use ruddle_types::{Extended, Registry, Value};

    /// The value as a replica has it after a full sync.
    pub fn reloaded<T: Extension>(value: &T) -> T {
        let payload = rdb::dump(Extended::with_value(b"k", value.share()).as_ref(), WriteOptions::default());
        let types = Registry::new(crate::FAMILY.types);
        let entry = Payload::verify(&payload).unwrap().entry(b"k", &Limits::default(), types).unwrap();
        Extended::<T>::of(&entry).unwrap().share()
    }

    pub fn digest(value: &impl Extension) -> Vec<Vec<u8>> {
        let mut elements = Vec::new();
        value.digest(&mut |parts| elements.push(parts.concat()));
        elements
    }
}
