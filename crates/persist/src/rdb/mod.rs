//! The RDB format: snapshot files, and the payloads of `DUMP` and `FUNCTION DUMP`.
//!
//! ```text
//! file:    | "REDIS0009" or "VALKEY080" | records | 0xff | CRC-64 of all before: 8 |
//! record:  | opcode | operands |   or   | value type | key | value |
//! payload: | value type | value | version: 2 | CRC-64 of all before: 8 |
//! ```
//!
//! Each value is written in the oldest layout that holds it, so that as many releases as possible can read it.

mod checksum;
pub mod dictionaries;
mod extension;
pub mod formats;
mod gathered;
mod hash;
pub mod intset;
mod list;
pub mod listpack;
mod load;
pub mod lzf;
mod payload;
mod reader;
mod save;
pub mod search_indexes;
mod set;
mod sorted_set;
mod stream;
mod string;
mod value;
mod version;
mod writer;
pub mod ziplist;
pub mod zipmap;

use crate::Problem;
pub(crate) use checksum::Checksum;
pub use load::{Key, ReadOptions, Record, Usage, read_file, survey_file};
pub use payload::{Payload, dump, dump_libraries};
pub use reader::Reader;
pub use save::{FileOptions, FileWriter, write_file, write_stream};
pub use value::Limits;
pub use version::{Dialect, Version};
pub use writer::{WriteOptions, Writer};

/// The byte that says how a value is laid out.
pub mod value_type {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const SORTED_SET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const MODULE_DRAFT: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const SORTED_SET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_ZIPLISTS: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const SORTED_SET_LISTPACK: u8 = 17;
    pub const LIST_LISTPACKS: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;

    // From here on the two dialects give the numbers different meanings.
    pub const VALKEY_EXPIRING_HASH: u8 = 22;

    pub const EXPIRING_HASH_DRAFT: u8 = 22;
    pub const EXPIRING_HASH_LISTPACK_DRAFT: u8 = 23;
    pub const EXPIRING_HASH: u8 = 24;
    pub const EXPIRING_HASH_LISTPACK: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const ARRAY: u8 = 28;
}

/// The bytes that start the records which are not keys.
pub mod opcode {
    pub const VALKEY_SLOT_IMPORT: u8 = 243;
    pub const KEY_MODULE_DATA: u8 = 243;
    pub const SLOT_SIZE: u8 = 244;
    pub const LIBRARY: u8 = 245;
    pub const LIBRARY_DRAFT: u8 = 246;
    pub const MODULE_DATA: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const PROPERTY: u8 = 250;
    pub const DATABASE_SIZE: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const DATABASE: u8 = 254;
    pub const END: u8 = 255;
}

/// An item of a listpack or a ziplist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
}

impl<'a> Element<'a> {
    /// The item as a client sees it. An integer is printed into `digits`.
    #[inline]
    pub fn text<'b>(self, digits: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Integer(number) => digits.format(number).as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// Reads the items of a listpack or a ziplist, checking each. The whole is valid once `next` has given `None`.
pub trait Elements<'a> {
    fn next(&mut self) -> Result<Option<Element<'a>>, Problem>;

    /// Visits the text of each item that is left.
    #[inline]
    fn for_each(&mut self, mut visit: impl FnMut(&[u8]) -> Result<(), Problem>) -> Result<(), Problem> {
        while let Some(element) = self.next()? {
            visit(element.text(&mut itoa::Buffer::new()))?;
        }
        Ok(())
    }

    /// The next item, which must be there.
    #[inline]
    fn element(&mut self) -> Result<Element<'a>, Problem> {
        self.next()?.ok_or(Problem::Malformed("a packed value lacks an item"))
    }

    /// The next item, which must be an integer.
    #[inline]
    fn integer(&mut self) -> Result<i64, Problem> {
        match self.element()? {
            Element::Integer(number) => Some(number),
            Element::Bytes(text) => ruddle_text::parse_i64(text),
        }
        .ok_or(Problem::Malformed("a packed value has text in place of an integer"))
    }
}

/// A little-endian two's complement number of one to eight bytes.
#[inline]
fn signed_le(bytes: &[u8]) -> i64 {
    let mut wide = [0; 8];
    wide[8 - bytes.len()..].copy_from_slice(bytes);
    i64::from_le_bytes(wide) >> (64 - 8 * bytes.len())
}
