//! `FT.CONFIG`, which reaches the `search-*` settings by the names that they had in the module.

use std::sync::Arc;

use ruddle_config::{OLD_SEARCH_NAMES, Protected};
use ruddle_engine::server_prelude::*;
use ruddle_text::Glob;

pub fn config(cx: &mut ServerContext, args: Args) -> Result {
    match args[1..] {
        [action, pattern] if action.is("GET") || action.is("HELP") => get(cx, pattern, action.is("HELP")),
        [action, name, value] if action.is("SET") => return set(cx, name, value),
        _ => return Err(Error::bad_subcommand(args)),
    }
    Ok(())
}

fn get(cx: &mut ServerContext, pattern: &[u8], has_help: bool) {
    let glob = Glob::ignoring_case(pattern);
    let chosen = Vec::from_iter(OLD_SEARCH_NAMES.iter().filter(|(old, _)| glob.matches(old.as_bytes())));
    let is_resp3 = cx.reply.is_resp3();
    if is_resp3 {
        cx.reply.map(chosen.len())
    } else {
        cx.reply.array(chosen.len())
    }
    for (old, name) in chosen {
        if !is_resp3 {
            cx.reply.array(if has_help { 5 } else { 2 });
        }
        cx.reply.simple(old);
        if has_help {
            if is_resp3 {
                cx.reply.map(2);
            }
            cx.reply.simple("Description");
            cx.reply.simple(format!("The setting {name}"));
            cx.reply.simple("Value");
        }
        cx.reply.bulk_or_null(cx.settings.get(name.as_bytes()));
    }
}

fn set(cx: &mut ServerContext, old: &[u8], value: &[u8]) -> Result {
    let (_, name) = OLD_SEARCH_NAMES.iter().find(|(known, _)| old.is(known)).ok_or(Error::new("Invalid option"))?;
    let _configuring = cx.engine.configuring.lock();
    let changed = cx.engine.settings.load().changed(&[(name.as_bytes(), value)], Protected::Denied);
    cx.engine.settings.store(Arc::new(changed.map_err(|error| Error::text(format!("ERR {error}")))?.settings));
    cx.reload_settings();
    cx.reply.ok();
    Ok(())
}
