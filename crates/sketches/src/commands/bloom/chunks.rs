//! Copying a filter in pieces. The header has the iterator 1, and each later piece one more than the offset of its end.

use ruddle_engine::prelude::*;

use crate::Bloom;
use crate::bloom::{Filter, Header};
use crate::commands::{CHUNK_BYTES, Limits, NOT_FOUND, TOO_LARGE, no_room, write_chunk};

const BAD_DATA: Error = Error::of(ErrorKind::NotUnderstood, "ERR received bad data");
const EVENT: Event = Event::module("bf.loadchunk");

pub fn scandump(cx: &mut Context, args: Args) -> Result {
    let filter = cx.db.read::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    let (next, chunk) = match args[2].integer_or(Error::new("Second argument must be numeric"))? {
        ..0 => (0, Vec::new()),
        0 => (1, filter.header().encode()),
        iterator => {
            let chunk = filter.read(iterator as usize - 1, CHUNK_BYTES);
            (if chunk.is_empty() { 0 } else { iterator as usize + chunk.len() }, chunk)
        }
    };
    cx.reply.array(2);
    cx.reply.count(next);
    write_chunk(cx.reply, chunk);
    Ok(())
}

pub fn loadchunk(cx: &mut Context, args: Args) -> Result {
    let (key, chunk) = (args[1], args[3]);
    let iterator = args[2].integer_or(Error::new("ERR Second argument must be numeric"))?;
    if iterator == 1 && cx.db.find::<Bloom>(key)?.is_none() {
        let filter = Filter::blank(&Header::decode(chunk).ok_or(BAD_DATA)?, Limits::of(cx));
        cx.db.put(Bloom::with_value(key, filter.map_err(|reason| no_room(reason, TOO_LARGE))?), EVENT);
    } else {
        let mut filter = cx.db.edit::<Bloom>(key)?.ok_or(NOT_FOUND)?;
        let start = usize::try_from(iterator).ok().and_then(|end| end.checked_sub(chunk.len())).ok_or(BAD_DATA)?;
        if !(1..=filter.bytes()).contains(&start) {
            return Err(if iterator == 0 { BAD_DATA } else { Error::new("ERR invalid offset - no link found") });
        } else if start - 1 + chunk.len() > filter.bytes() {
            return Err(Error::new("ERR invalid chunk - Too big for current filter"));
        }
        filter.merge(start - 1, chunk);
        filter.record(EVENT, 1);
    }
    cx.reply.ok();
    Ok(())
}
