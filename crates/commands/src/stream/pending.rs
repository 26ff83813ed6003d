//! Acknowledging, releasing and listing pending entries.

use std::ops::RangeInclusive;

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::stream::{Group, MOST_DELIVERIES, Pending, StreamId};
use ruddle_types::{Stream, UnixMs};

use super::range::write_each;
use super::{find_group, id};

pub fn xack(cx: &mut Context, args: Args) -> Result {
    let mut acknowledged = 0;
    if let Some(mut stream) = cx.db.edit::<Stream>(args[1])?.filter(|stream| stream.group(args[2]).is_some()) {
        let ids = id::all(&args[3..])?;
        let (group, _) = stream.group_mut(args[2]).expect("the group was found");
        for id in ids {
            acknowledged += usize::from(group.acknowledge(id));
        }
        stream.record_quietly(acknowledged);
    }
    cx.reply.count(acknowledged);
    Ok(())
}

/// What `XNACK` does to the count of deliveries.
#[derive(Clone, Copy)]
enum DeliveryCount {
    OneLess,
    Same,
    To(u64),
}

struct Release {
    delivery_count: DeliveryCount,
    force: bool,
    ids: id::Ids,
}

fn parse_release(mode: &[u8], mut options: Options) -> Result<Release> {
    const BAD_COUNT: Error = Error::new("ERR numids must be a positive integer");
    const TOO_FEW: Error = Error::new("ERR number of IDs doesn't match numids");
    let mut delivery_count = match &*Keyword::new(mode) {
        b"SILENT" => DeliveryCount::OneLess,
        b"FAIL" => DeliveryCount::Same,
        b"FATAL" => DeliveryCount::To(MOST_DELIVERIES),
        _ => return Err(Error::new("ERR mode must be SILENT, FAIL, or FATAL")),
    };
    let (mut force, mut ids) = (false, None);
    while let Some(&word) = options.0.split_off_first() {
        match (&*Keyword::new(word), options.0) {
            (b"IDS", [count, ..]) if count.integer().is_ok_and(|count| count > i32::MAX.into()) => {
                return Err(BAD_COUNT);
            }
            (b"IDS", [_, ..]) => ids = Some(id::counted(&mut options, BAD_COUNT, TOO_FEW)?),
            (b"FORCE", _) => force = true,
            (b"RETRYCOUNT", [_, ..]) => {
                let count = u64::try_from(options.value()?.integer()?);
                delivery_count =
                    DeliveryCount::To(count.map_err(|_| Error::new("ERR Invalid RETRYCOUNT value, must be >= 0"))?);
            }
            _ => return Err(Error::quoting("ERR Unrecognized XNACK option '", word, "'")),
        }
    }
    let ids = id::all(ids.ok_or(Error::of(ErrorKind::NotUnderstood, "ERR syntax error, expected IDS keyword"))?)?;
    Ok(Release { delivery_count, force, ids })
}

pub fn xnack(cx: &mut Context, args: Args) -> Result {
    let stream = cx.db.edit::<Stream>(args[1])?;
    find_group(stream.as_deref(), args[1], args[2], "")?;
    let Release { delivery_count, force, ids } = parse_release(args[3], Options(&args[4..]))?;
    let mut stream = stream.expect("the stream was found");
    let (group, entries) = stream.group_mut(args[2]).expect("the group was found");
    let mut released = 0;
    for id in ids {
        let deliveries = match group.pending(id) {
            Some(pending) => pending.deliveries,
            None if force && entries.get(id).is_some() => 0,
            None => continue,
        };
        let deliveries = match delivery_count {
            DeliveryCount::OneLess => deliveries.saturating_sub(1),
            DeliveryCount::Same => deliveries,
            DeliveryCount::To(count) => count,
        };
        group.release(id, deliveries);
        released += 1;
    }
    stream.record_quietly(released);
    drop(stream);
    cx.db.wake_consumers(args[1], args[2]);
    cx.reply.count(released);
    Ok(())
}

struct Listing<'a> {
    min_idle_ms: i64,
    range: RangeInclusive<StreamId>,
    count: usize,
    consumer: Option<&'a [u8]>,
}

fn parse_listing(args: Args<'_>) -> Result<Listing<'_>> {
    let (min_idle_ms, rest) = match args {
        _ if !(3..=6).contains(&args.len()) => return Err(Error::SYNTAX),
        [keyword, ms, rest @ ..] if keyword.is("IDLE") => (ms.integer()?, rest),
        _ => (0, args),
    };
    let [start, end, count, rest @ ..] = rest else { return Err(Error::SYNTAX) };
    let count = count.integer()?.max(0) as usize;
    Ok(Listing { min_idle_ms, range: id::start(start)?..=id::end(end)?, count, consumer: rest.first().copied() })
}

pub fn xpending(cx: &mut Context, args: Args) -> Result {
    let listing = if args.len() > 3 { Some(parse_listing(&args[3..])?) } else { None };
    let now = cx.db.now();
    let group = find_group(cx.db.read(args[1])?, args[1], args[2], "")?;
    let Some(listing) = listing else {
        write_summary(cx.reply, group);
        return Ok(());
    };
    let start = *listing.range.start();
    match listing.consumer {
        None => write_listing(cx.reply, group.pending_from(start), &listing, now),
        Some(name) => {
            let ids = group.consumer(name).into_iter().flat_map(|consumer| consumer.pending_from(start));
            write_listing(cx.reply, ids.filter_map(|id| Some((id, group.pending(id)?))), &listing, now);
        }
    }
    Ok(())
}

fn write_summary(reply: &mut Reply, group: &Group) {
    reply.array(4);
    reply.count(group.pending_count());
    reply.bulk_or_null(group.pending_from(StreamId::MIN).next().map(|(id, _)| id.text()));
    reply.bulk_or_null(group.last_pending_id().map(StreamId::text));
    if group.pending_count() == 0 {
        return reply.null_array();
    }
    write_each(reply, group.consumers().filter(|consumer| consumer.pending_count() > 0), |reply, consumer| {
        reply.array(2);
        reply.bulk(consumer.name());
        reply.bulk_integer(consumer.pending_count());
    });
}

fn write_listing<'a>(
    reply: &mut Reply,
    pending: impl Iterator<Item = (StreamId, &'a Pending)>,
    listing: &Listing,
    now: UnixMs,
) {
    let pending = pending.take_while(|(id, _)| listing.range.contains(id));
    let idle = pending.filter(|(_, pending)| pending.is_claimable(listing.min_idle_ms, now));
    write_each(reply, idle.take(listing.count), |reply, (id, pending)| {
        reply.array(4);
        reply.bulk(id.text());
        reply.bulk(pending.owner().unwrap_or_default());
        reply.integer(pending.owner().map_or(-1, |_| pending.idle_ms(now)));
        reply.integer(pending.deliveries as i64);
    });
}
