//! Deleting entries by id.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_types::Stream;
use ruddle_types::stream::{References, Removal};

use super::references::{Acknowledged, log_ids};
use super::{id, trim};

pub fn xdel(cx: &mut Context, args: Args) -> Result {
    let mut removed = 0;
    if let Some(mut stream) = cx.db.edit::<Stream>(args[1])? {
        for id in id::all(&args[2..])? {
            removed += usize::from(stream.remove(id, References::Keep) == Removal::Removed);
        }
        stream.record(Event::XDEL, removed);
    }
    cx.reply.count(removed);
    Ok(())
}

/// `[KEEPREF | DELREF | ACKED] IDS count id ...`, in either order.
fn parse(args: Args<'_>) -> Result<(References, Args<'_>)> {
    const BAD_COUNT: Error = Error::new("ERR Number of IDs must be a positive integer");
    const TOO_FEW: Error = Error::new("ERR The `numids` parameter must match the number of arguments");
    let (mut options, mut references, mut ids) = (Options(args), None, None);
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"IDS" => ids = Some(id::counted(&mut options, BAD_COUNT, TOO_FEW)?),
            _ if references.is_none() => references = Some(trim::references(&keyword).ok_or(Error::SYNTAX)?),
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok((references.unwrap_or_default(), ids.ok_or(Error::SYNTAX)?))
}

fn write_outcome(reply: &mut Reply, outcome: Removal) {
    reply.integer(match outcome {
        Removal::Missing => -1,
        Removal::Removed => 1,
        Removal::StillNeeded => 2,
    });
}

fn write_all_missing(reply: &mut Reply, ids: Args) {
    reply.array(ids.len());
    for _ in ids {
        write_outcome(reply, Removal::Missing);
    }
}

pub fn xdelex(cx: &mut Context, args: Args) -> Result {
    cx.db.find::<Stream>(args[1])?;
    let (references, ids) = parse(&args[2..])?;
    let Some(mut stream) = cx.db.edit::<Stream>(args[1])? else {
        write_all_missing(cx.reply, ids);
        return Ok(());
    };
    let (mut removed, mut unreferenced, mut acknowledged) = (Vec::new(), 0, Acknowledged::default());
    cx.reply.array(ids.len());
    for id in id::all(ids)? {
        let loses_references = references == References::Delete && stream.is_pending(id);
        if loses_references {
            acknowledged.add_everywhere(&stream, id);
        }
        let outcome = stream.remove(id, references);
        if outcome == Removal::Removed {
            removed.push(id);
        }
        unreferenced += usize::from(outcome == Removal::Missing && loses_references);
        write_outcome(cx.reply, outcome);
    }
    stream.record_quietly(unreferenced);
    stream.record(Event::XDEL, removed.len());
    drop(stream);
    acknowledged.log(cx.db, args[1]);
    log_ids(cx.db, &[b"XDEL", args[1]], &removed);
    Ok(())
}

pub fn xackdel(cx: &mut Context, args: Args) -> Result {
    let stream = cx.db.edit::<Stream>(args[1])?;
    let (references, ids) = parse(&args[3..])?;
    let Some(mut stream) = stream.filter(|stream| stream.group(args[2]).is_some()) else {
        write_all_missing(cx.reply, ids);
        return Ok(());
    };
    let (mut removed, mut count, mut acknowledged) = (Vec::new(), 0, Acknowledged::default());
    cx.reply.array(ids.len());
    for id in id::all(ids)? {
        if !stream.group_mut(args[2]).is_some_and(|(group, _)| group.acknowledge(id)) {
            write_outcome(cx.reply, Removal::Missing);
            continue;
        }
        acknowledged.add(args[2], id);
        if references == References::Delete {
            acknowledged.add_everywhere(&stream, id);
        }
        let outcome = stream.remove(id, references);
        count += 1;
        if outcome == Removal::Removed {
            removed.push(id);
        }
        // An entry that was pending counts as deleted even if it had gone before.
        write_outcome(cx.reply, if outcome == Removal::Missing { Removal::Removed } else { outcome });
    }
    stream.record_quietly(count);
    stream.record(Event::XDEL, removed.len());
    drop(stream);
    acknowledged.log(cx.db, args[1]);
    log_ids(cx.db, &[b"XDEL", args[1]], &removed);
    Ok(())
}
