//! The commands from before indexes followed their keys, which clients still offer.

use ruddle_engine::server_prelude::*;
use ruddle_types::Entry;

use super::UNKNOWN_INDEX;
use crate::access::INDEXED_DB;
use crate::{Document, Index, Search};

/// The document at a locked key, if it belongs in the index.
fn document<'d>(db: &'d mut ruddle_keyspace::Txn, index: &Index, key: &[u8]) -> Option<Document<'d>> {
    let definition = index.definition();
    db.read::<Entry>(key).ok().filter(|_| definition.covers(key))??;
    Document::at(db, key, definition.source).filter(|it| db.db() == INDEXED_DB && index.would_take(it))
}

fn find(cx: &ServerContext, name: &[u8]) -> Result<std::sync::Arc<Index>> {
    cx.engine.service::<Search>().catalog().find(name).cloned().ok_or(UNKNOWN_INDEX)
}

pub fn get(cx: &mut ServerContext, args: Args) -> Result {
    write_documents(cx, args, false)
}

pub fn get_many(cx: &mut ServerContext, args: Args) -> Result {
    write_documents(cx, args, true)
}

fn write_documents(cx: &mut ServerContext, args: Args, is_list: bool) -> Result {
    let index = find(cx, args[1])?;
    if is_list {
        cx.reply.array(args.len() - 2);
    }
    for key in &args[2..] {
        let Some(document) = document(&mut cx.db, &index, key) else {
            cx.reply.null();
            continue;
        };
        let (start, mut len) = (cx.reply.defer(), 0);
        document.each_field(1, |name, value| {
            cx.reply.bulk(name);
            cx.reply.bulk(value);
            len += 2;
        });
        cx.reply.finish_array(start, len);
    }
    Ok(())
}

pub fn delete(cx: &mut ServerContext, args: Args) -> Result {
    if !matches!(args[3..], [] | [_]) || args.get(3).is_some_and(|option| !option.is("DD")) {
        return Err(Error::SYNTAX);
    }
    let index = find(cx, args[1])?;
    let is_deleted = document(&mut cx.db, &index, args[2]).is_some() && cx.db.delete(args[2]);
    if is_deleted {
        cx.db.log_as(&[b"DEL", args[2]]);
    }
    cx.reply.flag(is_deleted);
    Ok(())
}
