//! Copying a filter in pieces. The header has the iterator 1, and each later piece one more than the offset of its end.

use ruddle_engine::prelude::*;

use crate::commands::{CHUNK_BYTES, EXISTS, Limits, NOT_FOUND, TOO_LARGE, no_room, write_chunk};
use crate::cuckoo::{Cuckoo, Filter, Header};

const BAD_ITERATOR: Error = Error::new("Invalid position");
const EVENT: Event = Event::module("cf.loadchunk");

/// As in Redis, a filter without items has no pieces.
pub fn scandump(cx: &mut Context, args: Args) -> Result {
    let iterator = args[2].at_least(0, BAD_ITERATOR)?;
    let filter = cx.db.read::<Cuckoo>(args[1])?.ok_or(NOT_FOUND)?;
    let (next, chunk) = match iterator {
        _ if filter.header().items == 0 => (0, Vec::new()),
        0 => (1, filter.header().encode()),
        _ => {
            let chunk = filter.read(iterator - 1, CHUNK_BYTES);
            (if chunk.is_empty() { 0 } else { iterator + chunk.len() }, chunk)
        }
    };
    cx.reply.array(2);
    cx.reply.count(next);
    if next > 0 {
        write_chunk(cx.reply, chunk)
    } else {
        cx.reply.null()
    }
    Ok(())
}

pub fn loadchunk(cx: &mut Context, args: Args) -> Result {
    let (key, chunk) = (args[1], args[3]);
    match args[2].integer_or(BAD_ITERATOR)? {
        0 => return Err(BAD_ITERATOR),
        1 if cx.db.find::<Cuckoo>(key)?.is_some() => return Err(EXISTS),
        1 => {
            let header = Header::decode(chunk).ok_or(Error::of(ErrorKind::NotUnderstood, "Invalid header"))?;
            let filter = Filter::blank(&header, Limits::of(cx)).map_err(|reason| no_room(reason, TOO_LARGE))?;
            cx.db.put(Cuckoo::with_value(key, filter), EVENT);
        }
        iterator => {
            let mut filter = cx.db.edit::<Cuckoo>(key)?.ok_or(NOT_FOUND)?;
            let end = usize::try_from(iterator).map_or(0, |iterator| iterator - 1);
            if chunk.is_empty() || !(chunk.len()..=filter.bytes()).contains(&end) {
                return Err(Error::new("Couldn't load chunk!"));
            }
            filter.write(end - chunk.len(), chunk);
            filter.record(EVENT, 1);
        }
    }
    cx.reply.ok();
    Ok(())
}
