//! `XREAD` and `XREADGROUP`.

use std::time::Duration;

use ruddle_engine::Block;
use ruddle_engine::prelude::*;
use ruddle_keyspace::Awaited;
use ruddle_resp::Reply;
use ruddle_types::stream::{Record, StreamId};
use ruddle_types::{Stream, UnixMs};
use smallvec::SmallVec;

use super::consumer::{Delivery, Recipient};
use super::range::{write_id_and_fields, write_record, write_records};
use super::{find_group, id};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Command {
    Read,
    ReadGroup,
}

struct Request<'a> {
    count: usize,
    /// The timeout, if the command may block.
    block: Option<Option<Duration>>,
    group_and_consumer: Option<(&'a [u8], &'a [u8])>,
    claim_after_ms: Option<i64>,
    no_ack: bool,
    keys: Args<'a>,
    ids: Args<'a>,
}

/// Skips the values of options, since a group or a consumer may be named `STREAMS`.
pub fn find_keys(args: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    let mut options = Options(&args[1..]);
    while let Some(keyword) = options.keyword() {
        let skipped = match &*keyword {
            b"GROUP" => 2,
            b"COUNT" | b"BLOCK" | b"CLAIM" => 1,
            b"STREAMS" if options.0.len() % 2 == 0 => {
                let first = args.len() - options.0.len();
                for index in first..first + options.0.len() / 2 {
                    visit(index, RO | ACCESS);
                }
                return;
            }
            b"NOACK" => 0,
            _ => return,
        };
        options.0 = options.0.get(skipped..).unwrap_or_default();
    }
}

fn parse<'a>(command: Command, args: Args<'a>, now: UnixMs) -> Result<Request<'a>> {
    let (mut options, mut count, mut block) = (Options(&args[1..]), usize::MAX, None);
    let (mut group_and_consumer, mut claim_after_ms, mut no_ack) = (None, None, false);
    loop {
        let keyword = options.keyword().ok_or(Error::SYNTAX)?;
        match (&*keyword, options.0) {
            (b"STREAMS", [_, ..]) => break,
            (b"COUNT", _) => {
                count = options.value()?.integer()?.try_into().ok().filter(|&n| n > 0).unwrap_or(usize::MAX)
            }
            (b"BLOCK", _) => block = Some(options.value()?.timeout_ms(now)?),
            (b"GROUP", [_, _, ..]) | (b"CLAIM", [_, ..]) | (b"NOACK", _) if command == Command::Read => {
                let advice = " option is only supported by XREADGROUP. You called XREAD instead.";
                return Err(Error::quoting("ERR The ", &keyword, advice));
            }
            (b"GROUP", _) => group_and_consumer = Some((options.value()?, options.value()?)),
            (b"CLAIM", _) => claim_after_ms = Some(min_idle_ms(options.value()?)?),
            (b"NOACK", _) => no_ack = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    let (keys, ids) = options.0.split_at(options.0.len() / 2);
    if keys.len() != ids.len() {
        let (name, ids) = if command == Command::Read { ("xread", ", '+', or '$'") } else { ("xreadgroup", " or '>'") };
        let text =
            format!("ERR Unbalanced '{name}' list of streams: for each stream key an ID{ids} must be specified.");
        return Err(Error::text(text));
    }
    Ok(Request { count, block, group_and_consumer, claim_after_ms, no_ack, keys, ids })
}

fn min_idle_ms(text: &[u8]) -> Result<i64> {
    let ms = text.integer_or(Error::new("ERR min-idle-time is not an integer or out of range"))?;
    if ms < 0 { Err(Error::new("ERR min-idle-time must be a positive integer")) } else { Ok(ms) }
}

/// Begins the part of the reply that is about one stream.
fn begin_stream(reply: &mut Reply, key: &[u8]) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key);
}

/// Lets `serve` write about each stream. If it returns false, that stream is left out. Returns whether any is in.
fn reply_streams(cx: &mut Context, keys: Args, mut serve: impl FnMut(&mut Context, usize) -> bool) -> bool {
    let (streams, mut served) = (cx.reply.defer(), 0);
    for (index, key) in keys.iter().enumerate() {
        let start = cx.reply.len();
        begin_stream(cx.reply, key);
        if serve(cx, index) { served += 1 } else { cx.reply.truncate(start) }
    }
    if served > 0 {
        cx.reply.finish(streams, |reply| if reply.is_resp3() { reply.map(served) } else { reply.array(served) });
    }
    served > 0
}

pub fn xread(cx: &mut Context, args: Args) -> Result {
    let request = parse(Command::Read, args, cx.db.now())?;
    // Where each stream is read from, or nothing for its last entry.
    let mut positions = SmallVec::<[Option<StreamId>; 4]>::new();
    for (key, &id) in request.keys.iter().zip(request.ids) {
        let stream = cx.db.read::<Stream>(key)?;
        positions.push(match id {
            b"+" => None,
            b"$" => Some(stream.map_or(StreamId::MIN, |stream| stream.entries().history().last_id)),
            b">" => {
                return Err(Error::new(
                    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
                     <consumer> option.",
                ));
            }
            _ => Some(id::one(id)?),
        });
    }
    let served = reply_streams(cx, request.keys, |cx, index| {
        let Ok(Some(stream)) = cx.db.peek::<Stream>(request.keys[index]) else { return false };
        match positions[index] {
            Some(id) => write_records(cx.reply, stream.entries().after(id).take(request.count)) > 0,
            None => write_records(cx.reply, stream.entries().last().into_iter()) > 0,
        }
    });
    match request.block {
        _ if served => {}
        None => cx.reply.null_array(),
        Some(timeout) => {
            let pinned: Vec<_> = positions.iter().map(|id| id.map(StreamId::text)).collect();
            let mut retry = args[..args.len() - pinned.len()].to_vec();
            retry.extend(pinned.iter().map(|id| id.as_deref().unwrap_or(b"+")));
            let awaited = positions.iter().map(|id| Awaited::EntriesAfter(id.unwrap_or(StreamId::MIN)));
            let awaits = request.keys.iter().copied().zip(awaited).collect();
            cx.block(Block { awaits, timeout, retry: &retry }, Reply::null_array);
        }
    }
    Ok(())
}

pub fn xreadgroup(cx: &mut Context, args: Args) -> Result {
    let request = parse(Command::ReadGroup, args, cx.db.now())?;
    let (group, consumer) = request.group_and_consumer.ok_or(Error::new("ERR Missing GROUP option for XREADGROUP"))?;
    // Where the consumer's history is read from, or nothing for new entries.
    let mut starts = SmallVec::<[Option<StreamId>; 4]>::new();
    for (key, &id) in request.keys.iter().zip(request.ids) {
        find_group(cx.db.read(key)?, key, group, " in XREADGROUP with GROUP option")?;
        starts.push(match id {
            b">" => None,
            [symbol @ (b'$' | b'+')] => return Err(meaningless_id(char::from(*symbol))),
            _ => id::one(id)?.successor(),
        });
    }
    let served = reply_streams(cx, request.keys, |cx, index| {
        Recipient { key: request.keys[index], group, consumer }.deliver(cx, |delivery| {
            delivery.count_as_one_change();
            let array = delivery.reply.defer();
            let len = match starts[index] {
                Some(start) => redeliver(delivery, start, request.count),
                None => deliver_new(delivery, &request),
            };
            delivery.reply.finish_array(array, len);
            len > 0 || starts[index].is_some()
        })
    });
    match request.block {
        _ if served => {}
        None => cx.reply.null_array(),
        Some(timeout) => {
            if let Some(min_idle_ms) = request.claim_after_ms {
                for key in request.keys {
                    await_idle(cx, key, group, min_idle_ms);
                }
            }
            let awaited = Awaited::Group { name: group.into(), claim_after_ms: request.claim_after_ms };
            cx.block(Block::on(request.keys, awaited, timeout, args), Reply::null_array);
        }
    }
    Ok(())
}

fn meaningless_id(symbol: char) -> Error {
    Error::text(format!(
        "ERR The {symbol} ID is meaningless in the context of XREADGROUP: you want to read the history of this \
         consumer by specifying a proper ID, or use the > ID to get new messages. The {symbol} ID would just return an \
         empty result set."
    ))
}

/// Has the command tried again when the next pending entry will have been idle for long enough.
fn await_idle(cx: &Context, key: &[u8], group: &[u8], min_idle_ms: i64) {
    let (Ok(Some(stream)), now) = (cx.db.peek::<Stream>(key), cx.db.now()) else { return };
    let mut pending = stream.group(group).into_iter().flat_map(|group| group.pending_by_age());
    let oldest = pending.find(|&(id, _)| stream.entries().get(id).is_some());
    let since = oldest.map_or(now, |(_, pending)| pending.delivered);
    cx.set_alarm(key, UnixMs(since.0.saturating_add(min_idle_ms)));
}

/// Writes the entries that the consumer has pending.
fn redeliver(delivery: &mut Delivery, start: StreamId, count: usize) -> usize {
    let consumer = delivery.group.consumer(delivery.consumer).into_iter();
    let ids: Vec<_> = consumer.flat_map(|consumer| consumer.pending_from(start)).take(count).collect();
    for &id in &ids {
        if let Some(record) = delivery.entries.get(id) {
            let deliveries = delivery.group.pending(id).map_or(1, |pending| pending.next_delivery());
            delivery.reassign(id, delivery.now, deliveries);
            write_record(delivery.reply, record);
        } else {
            delivery.reply.array(2);
            delivery.reply.bulk(id.text());
            delivery.reply.null_array();
        }
    }
    ids.len()
}

/// Writes idle entries, if the consumer claims those, and then entries that the group has not read.
fn deliver_new(delivery: &mut Delivery, request: &Request) -> usize {
    let mut len = match request.claim_after_ms {
        Some(min_idle_ms) => claim_idle(delivery, min_idle_ms, request.count),
        None => 0,
    };
    for record in delivery.entries.after(delivery.group.last_delivered).take(request.count - len) {
        delivery.group.advance(delivery.entries, record.id);
        if !request.no_ack {
            delivery.assign(record.id, delivery.now, 1);
        }
        match request.claim_after_ms {
            Some(_) => write_with_deliveries(delivery.reply, record, 0, 0),
            None => write_record(delivery.reply, record),
        }
        len += 1;
    }
    len
}

fn claim_idle(delivery: &mut Delivery, min_idle_ms: i64, count: usize) -> usize {
    let idle = delivery.group.pending_by_age().take_while(|(_, pending)| pending.idle_ms(delivery.now) >= min_idle_ms);
    let mut claims = Vec::new();
    for (record, pending) in idle.filter_map(|(id, pending)| Some((delivery.entries.get(id)?, pending))).take(count) {
        write_with_deliveries(delivery.reply, record, pending.idle_ms(delivery.now), pending.deliveries);
        claims.push((record.id, pending.next_delivery()));
    }
    for &(id, deliveries) in &claims {
        delivery.assign(id, delivery.now, deliveries);
    }
    claims.len()
}

fn write_with_deliveries(reply: &mut Reply, record: Record, idle_ms: i64, deliveries: u64) {
    reply.array(4);
    write_id_and_fields(reply, record);
    reply.integer(idle_ms);
    reply.integer(deliveries as i64);
}
