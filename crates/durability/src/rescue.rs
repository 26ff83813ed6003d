//! Keeping keys in a side file before the server drops them of its own accord.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::{Condition, Origin, ServerContext};
use ruddle_keyspace::Txn;
use ruddle_persist::rdb::{self, FileOptions, formats};
use ruddle_persist::side::Reason;
use ruddle_resp::Slot;

use crate::Durability;
use crate::image::{Image, ImageWriter, Runs};
use crate::jobs::Job;
use crate::side::keeps_data;

impl Durability {
    /// Whether the latest attempt to make a side file has failed.
    pub fn has_side_file_failed(&self) -> bool {
        self.side.has_failed()
    }

    /// Whether there are keys or functions.
    pub fn holds_data(&self) -> bool {
        let keyspace = &self.engine.keyspace;
        keyspace.dbs().any(|db| keyspace.census(db).keys > 0) || !self.scripting.library_sources().is_empty()
    }

    /// Keeps all data, if the server persists it. The caller holds the global lock, and afterwards every shard too.
    ///
    /// Data that has not changed since it was kept is not kept again. Data that holds a part of a transaction is not
    /// written at all: the files from before that are kept in its place, when they are next replaced.
    pub fn keep_all_data(&self, cx: &mut ServerContext, what: &str, reason: Reason) -> io::Result<()> {
        cx.db.lock_all();
        if !self.holds_data() {
            return Ok(());
        } else if !keeps_data(&cx.settings) || self.engine.conditions.holds(Condition::Inconsistent) {
            self.note_flush(cx);
            return Ok(());
        }
        // Reads go on during the first attempt. If a write got in too, the second keeps everybody out.
        let mut holds_shards = cx.origin != Origin::Client || self.is_writable_replica();
        while self.kept_changes.load(Relaxed) != self.engine.keyspace.totals().changes {
            if cx.origin == Origin::Client {
                cx.commit();
                self.await_turn();
            } else if self.jobs.lock().is_walking() {
                return Err(io::Error::other(format!("cannot keep {what} inside a transaction while a save runs")));
            }
            self.write_side_file(cx, (what, reason), holds_shards)?;
            holds_shards = true;
            cx.db.lock_all();
        }
        Ok(())
    }

    fn write_side_file(&self, cx: &mut ServerContext, about: (&str, Reason), holds_shards: bool) -> io::Result<()> {
        let (keyspace, settings) = (&self.engine.keyspace, self.engine.settings.load_full());
        let mut kept_changes = -1;
        let write = |draft: &Path| {
            let mut image = Image::capture(self, cx);
            // A server that is started from the file must not pass for one in this history.
            image.bookmark = None;
            kept_changes = image.snapshot.changes;
            if holds_shards {
                return self.write_draft(image, draft, &mut cx.db);
            }
            cx.commit();
            self.write_draft(image, draft, &mut Txn::new(keyspace, cx.db.db()))
        };
        keyspace.run_blocking(|| {
            self.side.keep(&*self.files.storage, &settings, about, |side, reason| side.write(reason, write))
        })?;
        self.kept_changes.store(kept_changes, Relaxed);
        Ok(())
    }

    fn write_draft(&self, mut image: Image, draft: &Path, txn: &mut Txn) -> io::Result<()> {
        let mut writer = ImageWriter { durability: self, txn, runs: Runs::InForeground };
        let written = writer.write(&mut image, draft, Job::Save);
        writer.finish(image);
        written.map(|_| ())
    }

    /// Keeps the keys of slots that take no writes, if the server persists data. The caller holds the global lock.
    pub fn keep_slots(&self, cx: &mut ServerContext, slots: impl Iterator<Item = Slot>) -> io::Result<()> {
        let settings = self.engine.settings.load_full();
        if !keeps_data(&settings) {
            return Ok(());
        }
        let mut occupied = Vec::new();
        for slot in slots {
            if cx.db.live_slot_entries(slot).next().is_some() {
                occupied.push(slot);
            }
            cx.commit();
        }
        if occupied.is_empty() {
            return Ok(());
        }
        let (storage, values) = (&*self.files.storage, formats::write_options(&settings));
        let options = FileOptions {
            values,
            checksum: true,
            incremental_sync: settings.rdb_save_incremental_fsync,
            after_piece: None,
        };
        let write = |draft: &Path| {
            let written = rdb::write_file(storage, draft, options, |file| {
                for slot in occupied {
                    cx.db.slot_entries(slot).try_for_each(|entry| file.key(0, entry, None))?;
                    cx.commit();
                }
                let last_entry = self.engine.keyspace.log().last_held();
                ImageWriter { durability: self, txn: &mut cx.db, runs: Runs::InForeground }.await_barrier(last_entry)
            });
            written.map(|_| ())
        };
        let about = ("the keys of slots that another node has taken", Reason::Slots);
        self.side.keep(storage, &settings, about, |side, reason| side.write(reason, write))
    }
}
