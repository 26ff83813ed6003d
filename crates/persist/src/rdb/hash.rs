//! Hashes: a count and that many fields, or one string that packs them.
//!
//! ```text
//! plain            | count | name, value ... |
//! Redis, counted   | earliest deadline: 8 | count | deadline - earliest + 1, or 0 | name | value | ... |
//! Redis, packed    | earliest deadline: 8 | listpack of name, value, deadline or 0, by rising deadline |
//! Valkey           | count | name | value | deadline or -1: 8 | ... |
//! ```
//!
//! The release candidates of Redis 7.4 wrote no earliest deadline, and each deadline in full.

use ruddle_types::hash::{Field, Lifetime};
use ruddle_types::packed::PackLimits;
use ruddle_types::{Hash, UnixMs};

use super::gathered::Gathered;
use super::listpack::{ListpackReader, ListpackWriter};
use super::value::is_packed;
use super::value_type::*;
use super::ziplist::{ZiplistReader, ZiplistWriter};
use super::zipmap::ZipmapReader;
use super::{Dialect, Elements, Reader, Version, Writer};
use crate::Problem;
use crate::error::ensure;

/// Redis keeps the deadline of a field in 48 bits, which last until the year 10889.
const LATEST_IN_REDIS: i64 = (1 << 48) - 1;

const TWICE: &str = "a hash has a field twice";
const BAD_DEADLINE: Problem = Problem::Malformed("the deadline of a field is out of range");

struct Builder<'k> {
    key: &'k [u8],
    limits: PackLimits,
    /// The name and the value of each of the first fields, and their deadlines.
    gathered: Gathered,
    deadlines: Vec<Option<UnixMs>>,
    /// The hash, once no more can be gathered.
    built: Option<Hash>,
}

impl Builder<'_> {
    #[inline]
    fn add(&mut self, name: &[u8], value: &[u8], deadline: Option<UnixMs>) -> Result<(), Problem> {
        if self.built.is_none() && self.gathered.has_room_for(name.len() + value.len()) {
            self.gathered.push(name);
            self.gathered.push(value);
            self.deadlines.push(deadline);
            return Ok(());
        }
        let hash = self.build()?;
        let lifetime = deadline.map_or(Lifetime::Unlimited, Lifetime::Until);
        ensure(self.built.insert(hash).set(name, value, lifetime, self.limits), TWICE)
    }

    fn build(&mut self) -> Result<Hash, Problem> {
        if let Some(hash) = self.built.take() {
            return Ok(hash);
        }
        let mut strings = self.gathered.iter();
        let mut next = || strings.next().expect("each field has two strings");
        let fields = self.deadlines.iter().map(|&deadline| Field { name: next(), value: next(), deadline });
        Hash::with_fields(self.key, &Vec::from_iter(fields), self.limits).ok_or(Problem::Malformed(TWICE))
    }

    fn add_packed<'a>(&mut self, mut elements: impl Elements<'a>, value_type: u8) -> Result<(), Problem> {
        let (mut name_digits, mut value_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        while let Some(name) = elements.next()? {
            let value = elements.element()?;
            let deadline = match value_type {
                EXPIRING_HASH_LISTPACK | EXPIRING_HASH_LISTPACK_DRAFT => redis_deadline(elements.integer()? as u64, 1)?,
                _ => None,
            };
            self.add(name.text(&mut name_digits), value.text(&mut value_digits), deadline)?;
        }
        Ok(())
    }

    fn add_counted(&mut self, reader: &mut Reader<'_, '_>, value_type: u8) -> Result<(), Problem> {
        let earliest = if value_type == EXPIRING_HASH { reader.i64()? } else { 1 };
        let timed = (value_type != HASH).then_some(reader.version().dialect());
        let (mut name, mut value) = (Vec::new(), Vec::new());
        for _ in 0..reader.length()? {
            let mut deadline = None;
            if timed == Some(Dialect::Redis) {
                deadline = redis_deadline(reader.length()?, earliest)?;
            }
            reader.string_into(&mut name)?;
            reader.string_into(&mut value)?;
            if timed == Some(Dialect::Valkey) {
                deadline = match reader.i64()? {
                    -1 => None,
                    ..-1 => return Err(BAD_DEADLINE),
                    deadline => Some(UnixMs(deadline.max(1))),
                };
            }
            self.add(&name, &value, deadline)?;
        }
        Ok(())
    }
}

fn redis_deadline(stored: u64, earliest: i64) -> Result<Option<UnixMs>, Problem> {
    let Some(offset) = stored.checked_sub(1) else { return Ok(None) };
    let deadline = earliest.checked_add_unsigned(offset).filter(|deadline| (1..=LATEST_IN_REDIS).contains(deadline));
    deadline.map(|deadline| Some(UnixMs(deadline))).ok_or(BAD_DEADLINE)
}

pub(super) fn read(
    reader: &mut Reader<'_, '_>,
    value_type: u8,
    key: &[u8],
    limits: PackLimits,
) -> Result<Hash, Problem> {
    let mut builder =
        Builder { key, limits, gathered: Gathered::new(), deadlines: Vec::with_capacity(60), built: None };
    if value_type == EXPIRING_HASH_LISTPACK {
        let _earliest = reader.i64()?;
    }
    match value_type {
        HASH_ZIPMAP => builder.add_packed(ZipmapReader::new(reader.string()?)?, value_type)?,
        HASH_ZIPLIST => builder.add_packed(ZiplistReader::new(reader.string()?)?, value_type)?,
        HASH_LISTPACK | EXPIRING_HASH_LISTPACK | EXPIRING_HASH_LISTPACK_DRAFT => {
            builder.add_packed(ListpackReader::new(reader.string()?)?, value_type)?;
        }
        _ => builder.add_counted(reader, value_type)?,
    }
    builder.build()
}

pub(super) fn write(writer: &mut Writer<'_>, hash: &Hash, begin: impl FnOnce(&mut Writer<'_>, u8)) {
    let earliest = hash.earliest_deadline().and_then(|_| hash.iter().filter_map(|field| field.deadline).min());
    let in_redis = |deadline: UnixMs| deadline.0.min(LATEST_IN_REDIS);
    let timed = earliest.map(|_| writer.dialect());
    let packed = is_packed(hash.as_ref())
        && match timed {
            None => true,
            // Shorter items have none of the sizes on which readers of listpacks disagree.
            Some(Dialect::Redis) => hash.iter().all(|field| field.name.len().max(field.value.len()) < 16_000),
            Some(Dialect::Valkey) => false,
        };
    let (value_type, version) = match timed {
        None => (if packed { HASH_ZIPLIST } else { HASH }, Version::REDIS_6_2),
        Some(Dialect::Redis) => (if packed { EXPIRING_HASH_LISTPACK } else { EXPIRING_HASH }, Version::REDIS_7_4),
        Some(Dialect::Valkey) => (VALKEY_EXPIRING_HASH, Version::VALKEY_9),
    };
    writer.require(version);
    begin(writer, value_type);
    let earliest = earliest.filter(|_| timed == Some(Dialect::Redis)).map(in_redis);
    if let Some(earliest) = earliest {
        writer.i64(earliest);
    }
    if value_type == HASH_ZIPLIST {
        let mut ziplist = ZiplistWriter::default();
        hash.iter().flat_map(|field| [field.name, field.value]).for_each(|text| ziplist.push(text));
        return ziplist.write_to(writer);
    } else if packed {
        let mut listpack = ListpackWriter::default();
        for field in hash.iter() {
            listpack.push(field.name);
            listpack.push(field.value);
            listpack.push_integer(field.deadline.map_or(0, in_redis));
        }
        return listpack.write_to(writer);
    }
    writer.length(hash.len() as u64);
    for field in hash.iter() {
        if let Some(earliest) = earliest {
            writer.length(field.deadline.map_or(0, |deadline| in_redis(deadline) - earliest + 1) as u64);
        }
        writer.string(field.name);
        writer.string(field.value);
        if timed == Some(Dialect::Valkey) {
            writer.i64(field.deadline.map_or(-1, |deadline| deadline.0));
        }
    }
}
