//! Other names for indexes.

use ruddle_engine::server_prelude::*;

use super::define::done;
use crate::Search;

fn point(cx: &mut ServerContext, search: &Search, args: Args) -> Result {
    let catalog = search.catalog();
    let index = catalog.indexes.get(args[2]).ok_or(Error::new("Unknown index name (or name is an alias itself)"))?;
    if catalog.indexes.contains_key(args[1]) {
        return Err(Error::new("Alias conflicts with an existing index name"));
    }
    cx.db.lock_all();
    index.unsettle_all();
    search.change_catalog(cx, |catalog| _ = catalog.aliases.insert(args[1].into(), index.clone()));
    cx.db.count_writes(1);
    done(cx)
}

pub fn add<const IS_LENIENT: bool>(cx: &mut ServerContext, args: Args) -> Result {
    let search = cx.engine.service::<Search>();
    match search.catalog().aliases.contains_key(args[1]) {
        true if IS_LENIENT => done(cx),
        true => Err(Error::new("Alias already exists")),
        false => point(cx, &search, args),
    }
}

pub fn update(cx: &mut ServerContext, args: Args) -> Result {
    point(cx, &cx.engine.service::<Search>(), args)
}

pub fn delete<const IS_LENIENT: bool>(cx: &mut ServerContext, args: Args) -> Result {
    let search = cx.engine.service::<Search>();
    if !search.catalog().aliases.contains_key(args[1]) {
        return if IS_LENIENT { done(cx) } else { Err(Error::new("Alias does not exist")) };
    }
    search.change_catalog(cx, |catalog| _ = catalog.aliases.remove(args[1]));
    cx.db.count_writes(1);
    done(cx)
}
