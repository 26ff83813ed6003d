//! `FT.SYNUPDATE` and `FT.SYNDUMP`. The groups are a part of an index's definition.

use ruddle_aggregate::Words;
use ruddle_engine::server_prelude::*;
use ruddle_search::{add_synonyms, find_index, see_definitions};

pub fn update(cx: &mut ServerContext, args: Args) -> Result {
    let index = find_index(cx, args[1])?;
    let mut words = Words(&args[3..]);
    let skips_scan = words.accept("skipinitialscan");
    add_synonyms(cx, &index, args[2], words.0, skips_scan);
    cx.reply.ok();
    Ok(())
}

pub fn dump(cx: &mut ServerContext, args: Args) -> Result {
    let definition = find_index(cx, args[1])?.definition();
    see_definitions(cx);
    cx.reply.map(definition.schema.synonyms.size());
    for (word, groups) in &definition.schema.synonyms {
        cx.reply.bulk(word);
        cx.reply.bulks(groups);
    }
    Ok(())
}
