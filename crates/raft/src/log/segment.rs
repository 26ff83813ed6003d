//! The bytes of one file of the log. Numbers are little-endian.
//!
//! ```text
//! header:  | "RUDDLOG1" | salt: u64 | index of the first entry: u64 | checksum: u64 |
//! record:  | marker: u32 | length of the body: u32 | checksum: u64 | synced: u32 | body, in postcard |
//! ```
//!
//! Zeros may follow the last record. They are written ahead, so that a sync need not change the file's length.
//!
//! `synced` says how much of the file was synced when the record was written. That tells a torn tail from damage: a bad
//! record is damage if a later one says that it had been synced. The marker, by which those are found, and the
//! checksums' seed come from the salt, so that a user's value cannot pass for a record.

use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::files::{OpenError, damaged};
use crate::stored;

const MAGIC: &[u8; 8] = b"RUDDLOG1";
pub const HEADER_LEN: usize = 32;
const RECORD_HEADER_LEN: usize = 20;

#[derive(Serialize, Deserialize)]
pub enum Record {
    Entry(stored::Entry),
    /// The entries up to this one are committed. It also vouches for the records before it.
    Committed(Option<stored::LogId>),
}

/// What is kept in memory of a file.
pub struct Segment {
    pub number: u64,
    pub salt: u64,
    pub first_index: u64,
    /// Where each entry's record starts.
    pub offsets: Vec<u32>,
    /// Where the last record ends.
    pub len: u32,
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn marker(salt: u64) -> [u8; 4] {
    (salt as u32 | 1).to_le_bytes()
}

/// Adds a record that will lie at `offset` of its file.
pub fn encode(record: &Record, salt: u64, offset: u32, synced: u32, into: &mut Vec<u8>) {
    let start = into.len();
    into.extend(marker(salt));
    into.extend([0; 12]);
    into.extend(synced.to_le_bytes());
    postcard::to_io(record, &mut *into).expect("a record can be encoded");
    let len = (into.len() - start - RECORD_HEADER_LEN) as u32;
    let checksum = xxh3_64_with_seed(&into[start + 16..], salt ^ u64::from(offset));
    into[start + 4..start + 8].copy_from_slice(&len.to_le_bytes());
    into[start + 8..start + 16].copy_from_slice(&checksum.to_le_bytes());
}

pub struct Decoded {
    pub record: Record,
    pub len: usize,
    synced: u32,
}

/// The record at the start of `bytes`, which lie at `offset` of their file, if it is whole.
pub fn decode(bytes: &[u8], salt: u64, offset: usize) -> Option<Decoded> {
    let len = RECORD_HEADER_LEN + u32_at(bytes.strip_prefix(&marker(salt))?, 0)? as usize;
    let is_whole = xxh3_64_with_seed(bytes.get(16..len)?, salt ^ offset as u64) == u64_at(bytes, 8)?;
    let record = is_whole.then(|| postcard::from_bytes(&bytes[RECORD_HEADER_LEN..len]).ok())??;
    Some(Decoded { record, len, synced: u32_at(bytes, 16)? })
}

/// How a file's records end.
pub struct Ending {
    /// So much is known to have been synced.
    pub synced: u32,
    pub is_torn: bool,
}

impl Segment {
    pub fn new(number: u64, first_index: u64) -> Self {
        let salt = crate::Identity::random_id();
        Self { number, salt, first_index, offsets: Vec::new(), len: HEADER_LEN as u32 }
    }

    pub fn name(number: u64) -> String {
        format!("log-{number}")
    }

    /// The index of the next entry.
    pub fn end_index(&self) -> u64 {
        self.first_index + self.offsets.len() as u64
    }

    /// Where the entry with this index starts, or would.
    pub fn offset_of(&self, index: u64) -> u32 {
        self.offsets.get((index - self.first_index) as usize).copied().unwrap_or(self.len)
    }

    pub fn header(&self) -> Vec<u8> {
        let mut header = [*MAGIC, self.salt.to_le_bytes(), self.first_index.to_le_bytes()].concat();
        header.extend(xxh3_64(&header).to_le_bytes());
        header
    }

    /// Reads a whole file, and gives `visit` its records.
    pub fn scan(
        number: u64,
        path: &Path,
        bytes: &[u8],
        mut visit: impl FnMut(Record),
    ) -> Result<(Self, Ending), OpenError> {
        let (salt, first_index) = (u64_at(bytes, 8).unwrap_or(0), u64_at(bytes, 16).unwrap_or(0));
        let mut segment = Self { number, salt, first_index, offsets: Vec::new(), len: HEADER_LEN as u32 };
        if !bytes.starts_with(&segment.header()) {
            return Err(damaged(path, "has a damaged header"));
        }
        let (mut end, mut synced) = (HEADER_LEN, segment.len);
        while let Some(decoded) = decode(&bytes[end..], salt, end) {
            if let Record::Entry(entry) = &decoded.record {
                if entry.id.index != segment.end_index() {
                    return Err(damaged(path, &format!("lacks entry {}", segment.end_index())));
                }
                segment.offsets.push(end as u32);
            }
            (end, synced) = (end + decoded.len, synced.max(decoded.synced));
            visit(decoded.record);
        }
        segment.len = end as u32;
        let marker = marker(salt);
        let mut later = memchr::memmem::find_iter(&bytes[end..], &marker).map(|at| end + at);
        if later.any(|at| decode(&bytes[at..], salt, at).is_some_and(|it| it.synced > segment.len)) {
            return Err(damaged(path, &format!("is damaged at byte {end}")));
        }
        let ending = Ending { synced: synced.min(segment.len), is_torn: bytes[end..].iter().any(|&byte| byte != 0) };
        Ok((segment, ending))
    }
}
