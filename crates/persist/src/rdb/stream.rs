//! Streams. Each of the five layouts adds to the one before; the digits say since when a part is there.
//!
//! ```text
//! stream:    | nodes | length | last id | 2: first id, max deleted id, entries added | groups | 4: producers |
//! node:      | base id: a string of 16 bytes | listpack |
//! listpack:  | live | deleted | number of names | names | 0 | entries |
//! entry:     | flags | ms - base | seq - base | values, or a count and pairs | how many items these were |
//! group:     | name | last id | 2: entries read | pending | consumers | 5: released ids |
//! pending:   | raw id | time | deliveries |
//! consumer:  | name | seen | 3: active | raw ids |
//! producers: | seconds | most tokens | (name, (token, id)...)... | tokens added | duplicates |
//! ```
//!
//! Every list begins with its count. An id is two lengths, and a raw id is 16 bytes, big-endian.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ruddle_types::stream::{Block, Entries, Group, History, MOST_DELIVERIES, Producers, Retention, StreamId};
use ruddle_types::{Collection, Stream, UnixMs};

use super::listpack::{ListpackReader, ListpackWriter};
use super::value_type::{STREAM_1, STREAM_2, STREAM_3, STREAM_4, STREAM_5};
use super::{Dialect, Element, Elements, Reader, Version, Writer};
use crate::Problem;
use crate::error::ensure;

const DELETED: i64 = 1;
const SHARES_NAMES: i64 = 2;

/// Stands for an unknown number of entries read.
const UNKNOWN: u64 = u64::MAX;

/// Stands for the time of a consumer that was never active.
const NEVER: i64 = -1;

/// The layouts from the newest down, each with the version that brought it.
const LAYOUTS: [(u8, Version); 5] = [
    (STREAM_5, Version::REDIS_8_8),
    (STREAM_4, Version::REDIS_8_6),
    (STREAM_3, Version::COMMON),
    (STREAM_2, Version::REDIS_7_0),
    (STREAM_1, Version::REDIS_6_2),
];

const BAD_NODE: &str = "a stream node is damaged";
const BAD_ORDER: &str = "the ids of a stream are out of order";
const BAD_OWNER: &str = "a pending stream entry does not have exactly one owner";

pub(super) fn read(reader: &mut Reader<'_, '_>, layout: u8, key: &[u8]) -> Result<Stream, Problem> {
    let mut stream = Stream::new(key);
    for _ in 0..reader.length()? {
        let base = reader.string()?.try_into().map_err(|_| Problem::Malformed(BAD_NODE))?;
        let block = read_block(u128::from_be_bytes(base).into(), ListpackReader::new(reader.string()?)?)?;
        let entries = stream.entries();
        ensure(block.is_empty() || entries.is_empty() || block.base() > entries.history().last_id, BAD_ORDER)?;
        stream.append_block(block);
    }
    let len = reader.length()?;
    ensure(len == stream.entries().len() as u64, "the length of a stream is wrong")?;
    let mut history = History { last_id: read_id(reader)?, max_deleted_id: StreamId::MIN, added: len };
    ensure(history.last_id >= stream.entries().history().last_id, BAD_ORDER)?;
    if layout >= STREAM_2 {
        let _first_id = read_id(reader)?;
        (history.max_deleted_id, history.added) = (read_id(reader)?, reader.length()?);
    }
    stream.set_history(history);
    for _ in 0..reader.length()? {
        let name = reader.string()?.to_vec();
        let group = read_group(reader, layout, stream.entries())?;
        ensure(stream.insert_group(&name, group), "a stream has a group twice")?;
    }
    if layout >= STREAM_4 {
        let producers = read_producers(reader)?;
        if !producers.is_unused() {
            *stream.producers_mut(Retention::DEFAULT) = producers;
        }
    }
    Ok(stream)
}

fn read_id(reader: &mut Reader<'_, '_>) -> Result<StreamId, Problem> {
    Ok(StreamId { ms: reader.length()?, seq: reader.length()? })
}

fn read_raw_id(reader: &mut Reader<'_, '_>) -> Result<StreamId, Problem> {
    Ok(u128::from_be_bytes(reader.array()?).into())
}

fn read_block(base: StreamId, mut items: ListpackReader<'_>) -> Result<Block, Problem> {
    let (live, deleted, name_count) = (read_count(&mut items)?, read_count(&mut items)?, read_count(&mut items)?);
    let mut words = Vec::new();
    read_words(&mut items, name_count, &mut words)?;
    let mut block = Block::new(base, words.iter());
    ensure(items.integer()? == 0, BAD_NODE)?;
    let mut previous = None;
    for _ in 0..live + deleted {
        let (flags, ms, seq) = (items.integer()?, items.integer()?, items.integer()?);
        let id = StreamId { ms: base.ms.wrapping_add_signed(ms), seq: base.seq.wrapping_add_signed(seq) };
        let shares_names = flags & SHARES_NAMES != 0;
        let word_count = if shares_names { name_count } else { read_count(&mut items)? * 2 };
        read_words(&mut items, word_count, &mut words)?;
        ensure(word_count > 0 && read_count(&mut items)? == item_count(word_count, shares_names), BAD_NODE)?;
        if flags & DELETED == 0 {
            ensure(id >= base && Some(id) > previous.replace(id), BAD_ORDER)?;
            if shares_names { block.push_values(id, &words) } else { block.push(id, &words) }
        }
    }
    ensure(block.len() == live && items.next()?.is_none(), BAD_NODE)?;
    Ok(block)
}

/// The number that ends an entry, by which Redis walks a node backwards.
fn item_count(word_count: usize, shares_names: bool) -> usize {
    3 + usize::from(!shares_names) + word_count
}

fn read_count(items: &mut ListpackReader<'_>) -> Result<usize, Problem> {
    u32::try_from(items.integer()?).map(|count| count as usize).map_err(|_| Problem::Malformed(BAD_NODE))
}

fn read_words<'a>(items: &mut ListpackReader<'a>, count: usize, words: &mut Vec<Cow<'a, [u8]>>) -> Result<(), Problem> {
    words.clear();
    for _ in 0..count {
        words.push(match items.element()? {
            Element::Bytes(bytes) => bytes.into(),
            Element::Integer(number) => number.to_string().into_bytes().into(),
        });
    }
    Ok(())
}

fn read_group(reader: &mut Reader<'_, '_>, layout: u8, entries: &Entries) -> Result<Group, Problem> {
    let last_delivered = read_id(reader)?;
    let entries_read = match layout {
        STREAM_2.. => Some(reader.length()?).filter(|&read| read != UNKNOWN),
        _ => entries.added_until(last_delivered),
    };
    let mut group = Group::new(last_delivered, entries_read);

    // Each entry waits here for the index of its consumer, so that equal times keep the order of their ids.
    let mut pending = BTreeMap::new();
    for _ in 0..reader.length()? {
        let (id, time, deliveries) = (read_raw_id(reader)?, UnixMs(reader.i64()?), reader.length()?);
        let old = pending.insert(id, (time, deliveries.min(MOST_DELIVERIES), None));
        ensure(old.is_none(), "a stream entry is pending twice")?;
    }
    let mut names = Vec::new();
    for _ in 0..reader.length()? {
        let (name, seen) = (reader.string()?.to_vec(), reader.i64()?);
        let active = if layout >= STREAM_3 { reader.i64()? } else { seen };
        ensure(group.see_consumer(&name, UnixMs(seen)), "a stream group has a consumer twice")?;
        group.consumer_mut(&name).expect("it was just added").active = (active != NEVER).then_some(UnixMs(active));
        for _ in 0..reader.length()? {
            let (_, _, owner) = pending.get_mut(&read_raw_id(reader)?).ok_or(Problem::Malformed(BAD_OWNER))?;
            ensure(owner.replace(names.len()).is_none(), BAD_OWNER)?;
        }
        names.push(name);
    }
    for _ in 0..if layout >= STREAM_5 { reader.length()? } else { 0 } {
        let id = read_raw_id(reader)?;
        let Some((_, deliveries, None)) = pending.remove(&id) else { return Err(Problem::Malformed(BAD_OWNER)) };
        group.release(id, deliveries);
    }
    for (id, (time, deliveries, owner)) in pending {
        group.assign(id, &names[owner.ok_or(Problem::Malformed(BAD_OWNER))?], time, deliveries);
    }
    Ok(group)
}

fn read_producers(reader: &mut Reader<'_, '_>) -> Result<Producers, Problem> {
    let (seconds, per_producer) = (reader.length()?, reader.length()? as usize);
    let largest = Retention::LARGEST;
    let in_range = (1..=largest.seconds).contains(&seconds) && (1..=largest.per_producer).contains(&per_producer);
    ensure(in_range, "the idempotence limits of a stream are out of range")?;
    let mut producers = Producers::new(Retention { seconds, per_producer });
    let (mut name, mut token) = (Vec::new(), Vec::new());
    for _ in 0..reader.length()? {
        reader.string_into(&mut name)?;
        for _ in 0..reader.length()? {
            reader.string_into(&mut token)?;
            producers.record(&name, &token, read_id(reader)?);
        }
    }
    (producers.added, producers.duplicates) = (reader.length()?, reader.length()?);
    Ok(producers)
}

/// The oldest layout from which a reader gets the same stream back, by filling in what the layout lacks.
fn oldest_layout(stream: &Stream) -> u8 {
    let (entries, groups) = (stream.entries(), || stream.groups().map(|(_, group)| group));
    let History { max_deleted_id, added, .. } = entries.history();
    // Redis makes up a first id for an empty stream that comes without one.
    let is_untouched = !entries.is_empty() && added == entries.len() as u64 && max_deleted_id == StreamId::MIN;
    if groups().any(|group| group.released_count() > 0) {
        STREAM_5
    } else if stream.producers().is_some_and(|known| !known.is_unused()) {
        STREAM_4
    } else if groups().flat_map(Group::consumers).any(|consumer| consumer.active != Some(consumer.seen)) {
        STREAM_3
    } else if is_untouched && groups().all(|group| group.entries_read == entries.added_until(group.last_delivered)) {
        STREAM_1
    } else {
        STREAM_2
    }
}

/// A reader that lacks the layout gets the newest that it has. Every entry, group and pending entry is in that too:
/// released ones belong to a consumer without a name.
pub(super) fn write(writer: &mut Writer<'_>, stream: &Stream, begin: impl FnOnce(&mut Writer<'_>, u8)) {
    let latest = if writer.dialect() == Dialect::Redis { Version::REDIS_8_8 } else { Version::COMMON };
    let (wanted, newest) = (oldest_layout(stream), writer.options().newest.unwrap_or(latest).min(latest));
    let known = LAYOUTS.into_iter().find(|&(layout, version)| layout <= wanted && version <= newest);
    let (layout, version) = known.unwrap_or((STREAM_1, Version::REDIS_6_2));
    writer.require(version);
    begin(writer, layout);
    write_entries(writer, layout, stream.entries());
    writer.length(stream.group_count() as u64);
    for (name, group) in stream.groups() {
        writer.string(name);
        if layout < STREAM_5 && group.released_count() > 0 {
            write_group(writer, layout, &without_released(group));
        } else {
            write_group(writer, layout, group);
        }
    }
    if layout >= STREAM_4 {
        write_producers(writer, stream.producers().unwrap_or(&Producers::new(Retention::DEFAULT)));
    }
}

fn without_released(group: &Group) -> Group {
    let mut copy = group.clone();
    copy.see_consumer(b"", group.consumer(b"").map_or(UnixMs(0), |consumer| consumer.seen));
    for (id, pending) in group.pending_by_age().take(group.released_count()) {
        copy.assign(id, b"", pending.delivered, pending.deliveries);
    }
    copy
}

fn write_id(writer: &mut Writer<'_>, id: StreamId) {
    writer.length(id.ms);
    writer.length(id.seq);
}

fn raw_id(id: StreamId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}

fn write_entries(writer: &mut Writer<'_>, layout: u8, entries: &Entries) {
    let mut listpack = ListpackWriter::new(writer.options());
    writer.length(entries.block_count() as u64);
    for block in entries.blocks() {
        writer.string(&raw_id(block.base()));
        pack_block(&mut listpack, block);
        listpack.write_to(writer);
    }
    let History { last_id, max_deleted_id, added } = entries.history();
    writer.length(entries.len() as u64);
    write_id(writer, last_id);
    if layout >= STREAM_2 {
        write_id(writer, entries.first_id());
        write_id(writer, max_deleted_id);
        writer.length(added);
    }
}

fn pack_block(listpack: &mut ListpackWriter, block: &Block) {
    for count in [block.len(), 0, block.names().len()] {
        listpack.push_integer(count as i64);
    }
    block.names().for_each(|name| listpack.push(name));
    listpack.push_integer(0);
    for record in block.records() {
        let (fields, shares_names) = (record.fields(), record.shares_names());
        let word_count = if shares_names { fields.len() } else { fields.len() * 2 };
        listpack.push_integer(if shares_names { SHARES_NAMES } else { 0 });
        listpack.push_integer(record.id.ms.wrapping_sub(block.base().ms) as i64);
        listpack.push_integer(record.id.seq.wrapping_sub(block.base().seq) as i64);
        if !shares_names {
            listpack.push_integer(fields.len() as i64);
        }
        for (name, value) in fields {
            if !shares_names {
                listpack.push(name);
            }
            listpack.push(value);
        }
        listpack.push_integer(item_count(word_count, shares_names) as i64);
    }
}

fn write_group(writer: &mut Writer<'_>, layout: u8, group: &Group) {
    write_id(writer, group.last_delivered);
    if layout >= STREAM_2 {
        writer.length(group.entries_read.unwrap_or(UNKNOWN));
    }
    writer.length(group.pending_count() as u64);
    for (id, pending) in group.pending_from(StreamId::MIN) {
        writer.raw(&raw_id(id));
        writer.i64(pending.delivered.0);
        writer.length(pending.deliveries);
    }
    writer.length(group.consumer_count() as u64);
    for consumer in group.consumers() {
        writer.string(consumer.name());
        writer.i64(consumer.seen.0);
        if layout >= STREAM_3 {
            writer.i64(consumer.active.map_or(NEVER, |time| time.0));
        }
        writer.length(consumer.pending_count() as u64);
        consumer.pending_from(StreamId::MIN).for_each(|id| writer.raw(&raw_id(id)));
    }
    if layout >= STREAM_5 {
        writer.length(group.released_count() as u64);
        group.pending_by_age().take(group.released_count()).for_each(|(id, _)| writer.raw(&raw_id(id)));
    }
}

fn write_producers(writer: &mut Writer<'_>, producers: &Producers) {
    writer.length(producers.retention().seconds);
    writer.length(producers.retention().per_producer as u64);
    writer.length(producers.iter().count() as u64);
    for (name, tokens) in producers.iter() {
        let tokens: Vec<_> = tokens.collect();
        writer.string(name);
        writer.length(tokens.len() as u64);
        for (token, id) in tokens {
            writer.string(token);
            write_id(writer, id);
        }
    }
    writer.length(producers.added);
    writer.length(producers.duplicates);
}
