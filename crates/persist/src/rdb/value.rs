//! Values to and from entries: tells the types apart, and leaves each to its own file.

use ruddle_types::extension::ModuleId;
use ruddle_types::list::ListLimit;
use ruddle_types::packed::PackLimits;
use ruddle_types::set::SetLimits;
use ruddle_types::{Entry, Hash, List, Registry, Set, SortedSet, Str, Stream, Value};

use super::value_type::*;
use super::{Dialect, Reader, Writer, extension, hash, list, set, sorted_set, stream};
use crate::Problem;

/// A packed value is written whole from one buffer, so a larger one is written item by item.
const LARGEST_PACKED_BYTES: usize = 1 << 20;

/// The sizes up to which loaded values take their compact forms.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub hash: PackLimits,
    pub list: ListLimit,
    pub set: SetLimits,
    pub sorted_set: PackLimits,
}

/// The defaults of the settings.
impl Default for Limits {
    fn default() -> Self {
        let packed = PackLimits { entries: 128, item_len: 64 };
        Self {
            hash: PackLimits { entries: 512, ..packed },
            list: ListLimit::DEFAULT,
            set: SetLimits { integers: 512, packed },
            sorted_set: packed,
        }
    }
}

#[inline]
pub(super) fn read(
    reader: &mut Reader<'_, '_>,
    value_type: u8,
    key: &[u8],
    limits: &Limits,
    extensions: Registry,
) -> Result<Entry, Problem> {
    let is_redis = reader.version().dialect() == Dialect::Redis;
    Ok(match value_type {
        STRING => super::string::read(reader, key)?.into(),
        LIST | LIST_ZIPLIST | LIST_ZIPLISTS | LIST_LISTPACKS => {
            list::read(reader, value_type, key, limits.list)?.into()
        }
        HASH | HASH_ZIPMAP | HASH_ZIPLIST | HASH_LISTPACK => hash::read(reader, value_type, key, limits.hash)?.into(),
        VALKEY_EXPIRING_HASH if !is_redis => hash::read(reader, value_type, key, limits.hash)?.into(),
        EXPIRING_HASH_DRAFT..=EXPIRING_HASH_LISTPACK if is_redis => {
            hash::read(reader, value_type, key, limits.hash)?.into()
        }
        SET | SET_INTSET | SET_LISTPACK => set::read(reader, value_type, key, limits.set)?.into(),
        SORTED_SET | SORTED_SET_TEXT_SCORES | SORTED_SET_ZIPLIST | SORTED_SET_LISTPACK => {
            sorted_set::read(reader, value_type, key, limits.sorted_set)?.into()
        }
        STREAM_1 | STREAM_2 | STREAM_3 => stream::read(reader, value_type, key)?.into(),
        STREAM_4 | STREAM_5 if is_redis => stream::read(reader, value_type, key)?.into(),
        MODULE => extension::read_module(reader, key, extensions)?,
        MODULE_DRAFT => return Err(extension::unknown_module(ModuleId(reader.length()?))),
        ARRAY => extension::read_array(reader, key, extensions)?,
        _ => return Err(Problem::Unsupported(format!("a value of the unknown type {value_type}"))),
    })
}

/// Writes the value's type, then `key` if there is one, then the value.
#[inline]
pub(super) fn write(writer: &mut Writer<'_>, entry: &Entry, key: Option<&[u8]>) {
    let begin = |writer: &mut Writer<'_>, value_type: u8| {
        writer.byte(value_type);
        if let Some(key) = key {
            writer.string(key);
        }
    };
    if let Some(string) = Str::of(entry) {
        begin(writer, STRING);
        super::string::write(writer, string);
    } else if let Some(value) = Stream::of(entry) {
        stream::write(writer, value, begin);
    } else if let Some(value) = Hash::of(entry) {
        hash::write(writer, value, begin);
    } else if let Some(value) = List::of(entry) {
        list::write(writer, value, begin);
    } else if let Some(value) = Set::of(entry) {
        set::write(writer, value, begin);
    } else if let Some(value) = SortedSet::of(entry) {
        sorted_set::write(writer, value, begin);
    } else if let Some(value) = entry.extension() {
        extension::write(writer, value, begin);
    }
}

/// Whether to write a collection as one packed string, which compresses well.
pub(super) fn is_packed(entry: &Entry) -> bool {
    entry.encoding().starts_with("listpack") && entry.heap_size(0) <= LARGEST_PACKED_BYTES
}
