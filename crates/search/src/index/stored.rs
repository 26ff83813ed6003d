//! What an index keeps of each document besides its terms.
//!
//! ```text
//! bytes:  | key | field: u16, length: u64, value | ...
//! ```

use ruddle_heap::{Heap, HeapBox, HeapVec};
use ruddle_types::UnixMs;

/// The payload is kept as the column of this field, which no schema has.
pub const PAYLOAD: usize = u16::MAX as usize;

/// The deadline of what has none.
pub const NEVER: UnixMs = UnixMs(i64::MAX);

pub struct Stored {
    bytes: HeapBox<[u8]>,
    key_len: usize,
    pub fingerprint: u64,
    /// When the key or a field that was read expires.
    pub due: UnixMs,
}

pub fn push_column(columns: &mut Vec<u8>, field: usize, write_value: impl FnOnce(&mut Vec<u8>)) {
    columns.extend_from_slice(&(field as u16).to_le_bytes());
    columns.extend_from_slice(&[0; 8]);
    let start = columns.len();
    write_value(columns);
    let len = (columns.len() - start) as u64;
    columns[start - 8..start].copy_from_slice(&len.to_le_bytes());
}

impl Stored {
    pub fn new(key: &[u8], columns: &[u8], fingerprint: u64, due: UnixMs) -> Self {
        let mut bytes = HeapVec::with_capacity_in(key.len() + columns.len(), Heap);
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(columns);
        Self { bytes: bytes.into_boxed_slice(), key_len: key.len(), fingerprint, due }
    }

    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key_len]
    }

    pub fn columns_len(&self) -> usize {
        self.bytes.len() - self.key_len
    }

    pub fn column(&self, field: usize) -> Option<&[u8]> {
        let mut rest = &self.bytes[self.key_len..];
        loop {
            let (number, after_number) = rest.split_first_chunk()?;
            let (len, after_len) = after_number.split_first_chunk()?;
            let value;
            (value, rest) = after_len.split_at(u64::from_le_bytes(*len) as usize);
            if usize::from(u16::from_le_bytes(*number)) == field {
                return Some(value);
            }
        }
    }
}
