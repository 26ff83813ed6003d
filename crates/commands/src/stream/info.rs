//! `XINFO`.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::stream::{Consumer, Entries, Group, Producers, Retention, StreamId};
use ruddle_types::{Stream, UnixMs};

use super::group_of;
use super::idempotence::retention;
use super::range::{write_each, write_record, write_records};

/// How many items of each list `FULL` shows unless told otherwise.
const USUAL_COUNT: usize = 10;

/// Writes the key of a map, for the value to follow.
fn field<'r>(reply: &'r mut Reply, name: &str) -> &'r mut Reply {
    reply.bulk(name);
    reply
}

pub fn consumers(cx: &mut Context, args: Args) -> Result {
    let now = cx.db.now();
    let group = group_of(cx.db.read(args[2])?.ok_or(Error::NO_SUCH_KEY)?, args[3])?;
    let ms_since = |time: UnixMs| now.0.saturating_sub(time.0).max(0);
    write_each(cx.reply, group.consumers(), |reply, consumer| {
        reply.map(4);
        field(reply, "name").bulk(consumer.name());
        field(reply, "pending").count(consumer.pending_count());
        field(reply, "idle").integer(ms_since(consumer.seen));
        field(reply, "inactive").integer(consumer.active.map_or(-1, ms_since));
    });
    Ok(())
}

pub fn groups(cx: &mut Context, args: Args) -> Result {
    let stream = cx.db.read::<Stream>(args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    write_each(cx.reply, stream.groups(), |reply, (name, group)| {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumer_count());
        field(reply, "pending").count(group.pending_count());
        write_progress(reply, group, stream.entries());
    });
    Ok(())
}

/// Writes three fields of a map.
fn write_progress(reply: &mut Reply, group: &Group, entries: &Entries) {
    field(reply, "last-delivered-id").bulk(group.last_delivered.text());
    for (name, count) in [("entries-read", group.entries_read.map(|read| read as i64)), ("lag", group.lag(entries))] {
        match count {
            Some(count) => field(reply, name).integer(count),
            None => field(reply, name).null(),
        }
    }
}

pub fn stream(cx: &mut Context, args: Args) -> Result {
    let now = cx.db.now();
    let stream = cx.db.read::<Stream>(args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let full = match &args[3..] {
        [] => None,
        [full] if full.is("FULL") => Some(USUAL_COUNT),
        [full, keyword, count] if full.is("FULL") && keyword.is("COUNT") => match count.integer()? {
            0 => Some(usize::MAX),
            count => Some(count.try_into().unwrap_or(USUAL_COUNT)),
        },
        _ => return Err(Error::bad_subcommand(args)),
    };
    let (reply, entries) = (&mut *cx.reply, stream.entries());
    reply.map(if full.is_some() { 15 } else { 16 });
    write_counts(reply, entries);
    write_producers(reply, stream.producers(), retention(stream, cx.settings), now);
    if let Some(count) = full {
        write_records(field(reply, "entries"), entries.after(StreamId::MIN).take(count));
        write_each(field(reply, "groups"), stream.groups(), |reply, group| write_group(reply, group, entries, count));
        return Ok(());
    }
    field(reply, "groups").count(stream.group_count());
    for (name, record) in [("first-entry", entries.first()), ("last-entry", entries.last())] {
        match record {
            Some(record) => write_record(field(reply, name), record),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

/// Writes seven fields of a map. There is no radix tree, so the blocks stand for its keys, and with a root for its
/// nodes.
fn write_counts(reply: &mut Reply, entries: &Entries) {
    let history = entries.history();
    field(reply, "length").count(entries.len());
    field(reply, "radix-tree-keys").count(entries.block_count());
    field(reply, "radix-tree-nodes").count(entries.block_count() + 1);
    field(reply, "last-generated-id").bulk(history.last_id.text());
    field(reply, "max-deleted-entry-id").bulk(history.max_deleted_id.text());
    field(reply, "entries-added").integer(history.added as i64);
    field(reply, "recorded-first-entry-id").bulk(entries.first_id().text());
}

/// Writes six fields of a map.
fn write_producers(reply: &mut Reply, producers: Option<&Producers>, retention: Retention, now: UnixMs) {
    let (producer_count, iid_count) = producers.map_or((0, 0), |producers| producers.tracked(now));
    field(reply, "idmp-duration").integer(retention.seconds as i64);
    field(reply, "idmp-maxsize").count(retention.per_producer);
    field(reply, "pids-tracked").count(producer_count);
    field(reply, "iids-tracked").count(iid_count);
    field(reply, "iids-added").integer(producers.map_or(0, |producers| producers.added as i64));
    field(reply, "iids-duplicates").integer(producers.map_or(0, |producers| producers.duplicates as i64));
}

fn write_group(reply: &mut Reply, (name, group): (&[u8], &Group), entries: &Entries, count: usize) {
    reply.map(8);
    field(reply, "name").bulk(name);
    write_progress(reply, group, entries);
    field(reply, "pel-count").count(group.pending_count());
    field(reply, "nacked-count").count(group.released_count());
    write_each(field(reply, "pending"), group.pending_from(StreamId::MIN).take(count), |reply, (id, pending)| {
        reply.array(4);
        reply.bulk(id.text());
        reply.bulk(pending.owner().unwrap_or_default());
        reply.integer(pending.delivered.0);
        reply.integer(pending.deliveries as i64);
    });
    write_each(field(reply, "consumers"), group.consumers(), |reply, consumer| {
        write_consumer(reply, group, consumer, count);
    });
}

fn write_consumer(reply: &mut Reply, group: &Group, consumer: &Consumer, count: usize) {
    reply.map(5);
    field(reply, "name").bulk(consumer.name());
    field(reply, "seen-time").integer(consumer.seen.0);
    field(reply, "active-time").integer(consumer.active.map_or(-1, |time| time.0));
    field(reply, "pel-count").count(consumer.pending_count());
    let pending = consumer.pending_from(StreamId::MIN).filter_map(|id| Some((id, group.pending(id)?)));
    write_each(field(reply, "pending"), pending.take(count), |reply, (id, pending)| {
        reply.array(3);
        reply.bulk(id.text());
        reply.integer(pending.delivered.0);
        reply.integer(pending.deliveries as i64);
    });
}
