//! Keeping keys in a side file before the server drops them of its own accord.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::Txn;
use ruddle_persist::rdb::{self, FileOptions};
use ruddle_persist::side::Reason;
use ruddle_resp::Slot;

use super::image::{Image, Walker};
use super::jobs::Job;
use super::side::keeps_data;
use crate::engine::{Caller, Context, Engine};

pub struct Rescue {
    /// The count of changes at which all data was last kept.
    kept_changes: AtomicI64,
}

impl Default for Rescue {
    fn default() -> Self {
        Self { kept_changes: AtomicI64::new(-1) }
    }
}

impl Engine {
    /// Whether the latest attempt to make a side file has failed.
    pub(crate) fn has_side_file_failed(&self) -> bool {
        self.persistence.side.has_failed()
    }

    pub(crate) fn holds_data(&self) -> bool {
        self.keyspace.dbs().any(|db| self.keyspace.census(db).keys > 0) || !self.library_sources().is_empty()
    }
}

impl Context<'_> {
    /// Comes before a flush that removes something, so that the next save and rewrite keep the files that hold it.
    pub(crate) fn note_flush(&mut self) {
        self.db.lock_all();
        self.engine.persistence.note_flush(&self.settings, self.engine.keyspace.totals().changes);
    }

    /// Keeps all data, if the server persists it. The caller holds the token, and afterwards every shard too.
    ///
    /// Data that has not changed since it was kept is not kept again.
    pub(crate) fn keep_all_data(&mut self, what: &str, reason: Reason) -> io::Result<()> {
        let engine = self.engine;
        self.db.lock_all();
        if !engine.holds_data() {
            return Ok(());
        } else if !keeps_data(&self.settings) {
            self.note_flush();
            return Ok(());
        }
        // Reads go on during the first attempt. If a write got in too, the second keeps everybody out.
        let mut holds_shards = self.caller != Caller::Client || engine.is_writable_replica();
        while engine.persistence.rescue.kept_changes.load(Relaxed) != engine.keyspace.totals().changes {
            if self.caller == Caller::Client {
                self.commit();
                self.await_turn();
            } else if engine.persistence.jobs.lock().is_walking() {
                return Err(io::Error::other(format!("cannot keep {what} inside a transaction while a save runs")));
            }
            self.write_side_file((what, reason), std::mem::replace(&mut holds_shards, true))?;
            self.db.lock_all();
        }
        Ok(())
    }

    fn write_side_file(&mut self, about: (&str, Reason), holds_shards: bool) -> io::Result<()> {
        let (engine, persistence) = (self.engine, &self.engine.persistence);
        let settings = engine.settings.load_full();
        let mut write = |draft: &Path| {
            let mut image = Image::capture(self);
            // A server that is started from the file must not pass for one in this history.
            image.bookmark = None;
            let (changes, mut own_txn) = (image.snapshot.changes, Txn::new(&engine.keyspace, self.db.db()));
            if !holds_shards {
                self.commit();
            }
            let txn = if holds_shards { &mut self.db } else { &mut own_txn };
            Walker { engine, txn, cancelled: None }.write(image, draft, Job::Save).map(|_| changes)
        };
        let mut kept_changes = -1;
        engine.keyspace.run_blocking(|| {
            persistence.side.keep(&*persistence.files.storage, &settings, about, |side, reason| {
                side.write(reason, |draft| write(draft).map(|changes| kept_changes = changes))
            })
        })?;
        persistence.rescue.kept_changes.store(kept_changes, Relaxed);
        Ok(())
    }

    /// Keeps the keys of slots that take no writes, if the server persists data. The caller holds the token.
    pub(crate) fn keep_slots(&mut self, slots: impl Iterator<Item = Slot>) -> io::Result<()> {
        let (persistence, settings) = (&self.engine.persistence, self.engine.settings.load_full());
        if !keeps_data(&settings) {
            return Ok(());
        }
        let mut occupied = Vec::new();
        for slot in slots {
            if self.db.live_slot_entries(slot).next().is_some() {
                occupied.push(slot);
            }
            self.commit();
        }
        if occupied.is_empty() {
            return Ok(());
        }
        let (storage, values) = (&*persistence.files.storage, super::write_options(&settings));
        let options = FileOptions { values, checksum: true, incremental_sync: settings.rdb_save_incremental_fsync };
        let write = |draft: &Path| {
            let written = rdb::write_file(storage, draft, options, |file| {
                for slot in occupied {
                    self.db.slot_entries(slot).try_for_each(|entry| file.key(0, entry, None))?;
                    self.commit();
                }
                Ok(())
            });
            written.map(|_| ())
        };
        let about = ("the keys of slots that another node has taken", Reason::Slots);
        persistence.side.keep(storage, &settings, about, |side, reason| side.write(reason, write))
    }
}
