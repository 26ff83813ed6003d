//! Finding keys.

use ruddle_engine::prelude::*;
use ruddle_keyspace::ShardId;
use ruddle_resp::Slot;
use ruddle_text::Glob;
use ruddle_types::Entry;

use crate::scan::{ScanOptions, finish_scan, parse_cursor};

/// Going through more keys than this takes long enough to hand the thread's other work to another.
const LARGEST_QUICK_SEARCH: usize = 20_000;

/// In a cluster, a pattern with a hash tag need not be tried on the keys of other slots.
fn only_slot(cx: &Context, pattern: &[u8]) -> Option<Slot> {
    Slot::of_pattern(pattern).filter(|_| cx.settings.cluster_enabled)
}

pub fn keys(cx: &mut Context, args: Args) -> Result {
    let pattern = Glob::new(args[1]);
    let slot = only_slot(cx, args[1]);
    let searched = match slot {
        Some(slot) => cx.db.slot_len(slot),
        None => cx.db.key_count(),
    };
    let is_quick = searched <= LARGEST_QUICK_SEARCH;
    let start = cx.reply.defer();
    let keyspace = cx.db.keyspace();
    let mut search = || {
        let matches = |entry: &&Entry| pattern.matches_everything() || pattern.matches(entry.key());
        let mut found = 0;
        let write = |entry: &Entry| {
            cx.reply.bulk(entry.key());
            found += 1;
        };
        match slot {
            Some(slot) => cx.db.live_slot_entries(slot).filter(matches).for_each(write),
            None => cx.db.entries().filter(matches).for_each(write),
        }
        found
    };
    let found = if is_quick { search() } else { keyspace.run_blocking(search) };
    cx.reply.finish_array(start, found);
    Ok(())
}

pub fn scan(cx: &mut Context, args: Args) -> Result {
    let (cursor, options) = (parse_cursor(args[1])?, ScanOptions::parse(&args[2..], None)?);
    let (start, mut found) = (cx.reply.defer(), 0);
    let only = only_slot(cx, options.pattern_text).map(ShardId::from);
    let cursor = cx.db.scan(cursor, options.count, only, |entry| {
        if options.type_name.is_none_or(|name| name.is(entry.kind().name())) && options.matches(entry.key()) {
            cx.reply.bulk(entry.key());
            found += 1;
        }
    })?;
    finish_scan(cx.reply, start, cursor, found);
    Ok(())
}

pub fn randomkey(cx: &mut Context, _: Args) -> Result {
    cx.reply.bulk_or_null(cx.db.random_key());
    Ok(())
}
