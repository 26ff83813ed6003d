//! Copying a filter in pieces. The header has the iterator 1, and each later piece one more than the offset of its end.

use ruddle_engine::prelude::*;

use super::{NOT_FOUND, error_text, event, most_bytes};
use crate::Bloom;
use crate::bloom::{Filter, Full, Header};

/// The least that `proto-max-bulk-len` can be, so that any server takes a piece.
const CHUNK_BYTES: usize = 1 << 20;

const BAD_ITERATOR: Error = Error::new("ERR Second argument must be numeric");

pub fn scandump(cx: &mut Context, args: Args) -> Result {
    let iterator = args[2].at_least(0, BAD_ITERATOR)?;
    let filter = cx.db.read::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    let (next, chunk) = if iterator == 0 {
        (1, filter.header().encode())
    } else {
        let chunk = filter.read(iterator - 1, CHUNK_BYTES);
        (if chunk.is_empty() { 0 } else { iterator + chunk.len() }, chunk)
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
        if iterator <= chunk.len() || iterator - 1 > filter.bytes() {
            return Err(Error::new("ERR invalid offset - no link found"));
        }
        filter.merge(iterator - 1 - chunk.len(), chunk);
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
        return Err(Error::new(error_text(Full::TooLarge)));
    }
    cx.db.put(Bloom::with_value(key, Filter::blank(&header)), event("bf.loadchunk"));
    Ok(())
}
