//! Copying a filter in pieces. The header has the iterator 1, and each later piece one more than the offset of its end.

use ruddle_sketches::Bloom;
use ruddle_sketches::bloom::{Filter, Full, Header};

use super::{NOT_FOUND, event, most_bytes, refusal};
use crate::prelude::*;

/// The least that `proto-max-bulk-len` can be, so that any server takes a piece.
const CHUNK_BYTES: usize = 1 << 20;

const BAD_ITERATOR: Error = Error::new("ERR Second argument must be numeric");

pub fn scandump(cx: &mut Context, args: Args) -> Result {
    let iterator = args[2].at_least(0, BAD_ITERATOR)?;
    let filter = cx.db.read::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    let (next, chunk) = match iterator.checked_sub(1).map(|offset| filter.read(offset, CHUNK_BYTES)) {
        None => (1, filter.header().encode()),
        Some(chunk) => (if chunk.is_empty() { 0 } else { iterator + chunk.len() }, chunk),
    };
    cx.reply.array(2);
    cx.reply.count(next);
    cx.reply.bulk(chunk);
    Ok(())
}

pub fn loadchunk(cx: &mut Context, args: Args) -> Result {
    let (key, iterator, chunk) = (args[1], args[2].at_least(0, BAD_ITERATOR)?, args[3]);
    if iterator == 1 {
        load_header(cx, key, chunk)?;
    } else {
        let mut filter = cx.db.edit::<Bloom>(key)?.ok_or(NOT_FOUND)?;
        let offset = iterator.checked_sub(1 + chunk.len()).filter(|_| iterator - 1 <= filter.bytes());
        let offset = offset.ok_or(Error::new("ERR invalid offset - no link found"))?;
        filter.merge(offset, chunk);
        filter.record(event("bf.loadchunk"), 1);
    }
    cx.reply.ok();
    Ok(())
}

fn load_header(cx: &mut Context, key: &[u8], chunk: &[u8]) -> Result {
    if cx.db.find::<Bloom>(key)?.is_some() {
        return Err(Error::new("ERR item exists"));
    }
    let header =
        Header::decode(chunk).ok_or(Error::new("ERR received bad data: not a Bloom filter that Ruddle dumped"))?;
    if header.bytes() > most_bytes(cx) {
        return Err(Error::new(refusal(Full::TooLarge)));
    }
    cx.db.put(Bloom::with_value(key, Filter::blank(&header)), event("bf.loadchunk"));
    Ok(())
}
