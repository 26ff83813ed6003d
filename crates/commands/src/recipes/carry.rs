//! Carrying locks and id counters through restarts, to replicas, and over steps of the system's clock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use ruddle_keyspace::ShardId;
use ruddle_persist::rdb::FileWriter;
use ruddle_text::parse_i64;
use ruddle_types::{Entry, Str, Value};

use super::clocks::{NOTE_PREFIX, NOTE_PROPERTY, Note, SECOND};
use super::{id, lock};
use crate::engine::{Condition, Engine, Session};
use crate::prelude::*;

/// Strings from 0.1.0 that are taken for id counters. More than that are a cache of ids, which must stay evictable.
const MOST_GUESSED_COUNTERS: usize = 10_000;

/// 2026-01-01 UTC. No release gave out an id before.
const FIRST_ID_NS: i64 = 1_767_225_600 * SECOND;

/// What the fields of the last loaded snapshot said of the server that wrote it.
#[derive(Default)]
pub struct Origin {
    /// Whether that was Ruddle 0.1.0, which wrote no notes and did not mark id counters.
    lacks_marks: AtomicBool,
    written_ns: AtomicI64,
}

/// The clocks at a snapshot's instant.
pub struct Stamp(Note);

impl Stamp {
    pub fn take(engine: &Engine) -> Self {
        Self(engine.recipes.clocks.note(&engine.keyspace.lease_clock))
    }

    /// Must come after `ruddle-ver`.
    pub fn write(&self, file: &mut FileWriter) {
        file.property(NOTE_PROPERTY, &self.0);
    }
}

fn is_following(engine: &Engine) -> bool {
    engine.is_replica() && engine.recipes.clocks.has_started()
}

fn adopt_note(cx: &Context, text: &[u8]) {
    if let Some(note) = Note::parse(text) {
        cx.engine.recipes.clocks.adopt(&note, is_following(cx.engine), &cx.engine.keyspace.lease_clock);
    }
}

/// Reads a field of a snapshot that is being loaded.
pub fn read_property(cx: &Context, name: &[u8], value: &[u8]) {
    let origin = &cx.engine.recipes.origin;
    if name == b"ruddle-ver" {
        origin.lacks_marks.store(true, Relaxed);
    } else if name == b"ctime" {
        let second = parse_i64(value).and_then(|second| u32::try_from(second).ok());
        origin.written_ns.store(second.map_or(0, |second| (i64::from(second) + 1) * SECOND), Relaxed);
    } else if name == NOTE_PROPERTY.as_bytes() {
        origin.lacks_marks.store(false, Relaxed);
        adopt_note(cx, value);
    }
}

/// Reads the message of a `PING` in an AOF or from a primary, and passes it on to this server's own files.
pub fn read_message(cx: &mut Context, message: &[u8]) {
    if let Some(key) = message.strip_prefix(id::MARK_PREFIX) {
        id::mark_counter(cx, key);
    } else if let Some(note) = message.strip_prefix(NOTE_PREFIX.as_bytes()) {
        adopt_note(cx, note);
        if is_following(cx.engine) {
            cx.engine.recipes.origin.lacks_marks.store(false, Relaxed);
            super::reserve(cx, 0);
        }
    }
}

/// Tells the id counters in data from 0.1.0 by their values, and goes on from its tokens and ids. It needs the token.
pub fn finish_loading(cx: &mut Context) {
    let (engine, selected) = (cx.engine, cx.db.db());
    let (origin, clocks) = (&engine.recipes.origin, &engine.recipes.clocks);
    // The writes of such a primary take the marks away again, so its replica looks once more when it takes over.
    if !origin.lacks_marks.fetch_and(engine.is_replica(), Relaxed) {
        return;
    }
    let written_ns = origin.written_ns.load(Relaxed);
    let is_likely = |&time_ns: &i64| time_ns >= FIRST_ID_NS && (time_ns <= written_ns || clocks.trusts(time_ns));
    let (mut latest_ns, mut left) = (written_ns, MOST_GUESSED_COUNTERS);
    for db in engine.keyspace.dbs() {
        cx.db.select(db);
        let mut counters = Vec::new();
        for entry in cx.db.entries() {
            let Some(time_ns) = issued_ns(entry).filter(is_likely) else { continue };
            latest_ns = latest_ns.max(time_ns);
            if Str::of(entry).is_some() && left > 0 {
                left -= 1;
                counters.push(entry.key().to_vec());
            }
        }
        counters.iter().for_each(|key| id::mark_in_memory(cx, key));
    }
    clocks.raise_floor(latest_ns);
    cx.db.select(selected);
}

/// The time of a lock's highest token, or of a string that is read as an id.
fn issued_ns(entry: &Entry) -> Option<i64> {
    match Str::of(entry) {
        Some(string) => parse_i64(string.bytes()).map(id::time_ns),
        None => ruddle_types::lock::latest(entry).map(|(token, _)| token.saturating_mul(1000)),
    }
}

/// Periodic work, which may block its thread.
pub fn tend_clocks(engine: &Engine) {
    let (keyspace, recipes) = (&engine.keyspace, &engine.recipes);
    let stops = [Condition::Loading, Condition::Stopping];
    let may_write =
        || !engine.is_replica() && !engine.is_paused() && !stops.into_iter().any(|stop| engine.conditions.holds(stop));
    if may_write() && recipes.origin.lacks_marks.load(Relaxed) {
        keyspace.run_blocking(|| engine.with_token(finish_loading));
    }
    if may_write() && keyspace.lease_clock.lag_ms().abs() > lock::LARGEST_IGNORED_SHIFT_MS {
        keyspace.run_blocking(|| {
            // Looking shard by shard first spares a server without locks the stall of looking under all of them.
            let has_locks = engine.with_context(&mut Session::internal(), |cx| {
                ShardId::all().any(|shard| !cx.db.locks_in(shard).is_empty())
            });
            engine.with_token(|cx| {
                cx.db.lock_all();
                if may_write() {
                    follow_system_clock(cx, has_locks);
                }
            });
        });
    }
    recipes.clocks.sync_file(|sync| keyspace.run_blocking(sync));
}

/// Moves the lease clock to the system's, and all leases with it, so that stored times are Unix times again.
fn follow_system_clock(cx: &mut Context, had_locks: bool) {
    let (lease_clock, recipes) = (&cx.engine.keyspace.lease_clock, &cx.engine.recipes);
    let (lag_ms, mut moved) = (lease_clock.lag_ms(), 0);
    if had_locks || recipes.has_stored_locks.load(Relaxed) {
        for shard in ShardId::all() {
            for (db, key) in cx.db.locks_in(shard) {
                cx.db.select(db);
                lock::shift_leases(cx, &key, lag_ms);
                moved += 1;
            }
        }
    }
    lease_clock.shift(lag_ms);
    recipes.clocks.outdate_note();
    if moved > 0 {
        super::reserve(cx, 0);
        tracing::info!("The system's clock differs by {lag_ms} ms from that of {moved} locks, which keep their leases");
    }
}
