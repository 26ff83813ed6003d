//! How the clocks and the marks of id counters get through restarts and to replicas.

use ruddle_engine::StoredState;
use ruddle_engine::server_prelude::*;
use ruddle_types::UnixMs;

use crate::clocks::{NOTE_PREFIX, NOTE_PROPERTY, Note};
use crate::{Recipes, id};

impl Recipes {
    /// Whether what is read now comes from a primary. At its start, a replica reads its own files.
    fn is_following(&self, engine: &Engine) -> bool {
        engine.keyspace.is_replica() && self.clocks.has_started()
    }

    fn adopt_note(&self, engine: &Engine, text: &[u8]) {
        if let Some(note) = Note::parse(text) {
            self.clocks.adopt(&note, self.is_following(engine), &engine.keyspace.lease_clock);
        }
    }
}

impl StoredState for Recipes {
    fn properties(&self, engine: &Engine) -> Vec<(&'static str, String)> {
        vec![(NOTE_PROPERTY, self.clocks.note(&engine.keyspace.lease_clock).to_string())]
    }

    /// Ruddle writes its version before the note. So a snapshot with a version and no note is from 0.1.0.
    fn read_property(&self, cx: &mut ServerContext, name: &[u8], value: &[u8]) -> std::result::Result<(), String> {
        if name == b"ruddle-ver" {
            self.upgrade.set_pending(true);
        } else if name == b"ctime" {
            self.upgrade.set_snapshot_time(value);
        } else if name == NOTE_PROPERTY.as_bytes() {
            self.upgrade.set_pending(false);
            self.adopt_note(cx.engine, value);
        }
        Ok(())
    }

    /// A replica passes what it reads on to its own files.
    fn read_note(&self, cx: &mut ServerContext, message: &[u8]) {
        if let Some(key) = message.strip_prefix(id::MARK_PREFIX) {
            id::mark_counter(&mut cx.db, key);
        } else if let Some(note) = message.strip_prefix(NOTE_PREFIX.as_bytes()) {
            self.adopt_note(cx.engine, note);
            if self.is_following(cx.engine) {
                self.upgrade.set_pending(false);
                self.clocks.refresh_note(cx);
            }
        }
    }

    fn finish_loading(&self, cx: &mut ServerContext) {
        self.upgrade.run(cx, &self.clocks);
        if !self.clocks.has_started() {
            self.clocks.open_file(&cx.settings.dir);
        }
    }

    fn restored(&self, cx: &mut ServerContext, key: &[u8], deadline: UnixMs) {
        self.locks.adopt_restored(cx, key, deadline);
    }
}
