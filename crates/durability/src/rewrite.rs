//! Rewriting the AOF: a snapshot becomes its base, and the log from that instant on goes to a new increment.

use std::io;
use std::path::Path;

use ruddle_engine::ServerContext;
use ruddle_persist::FileError;
use ruddle_persist::aof::{Folder, Phase, Rewrite};

use crate::Durability;
use crate::image::{Image, ImageWriter, Runs, begin_snapshot, cancelled};
use crate::jobs::{Job, release_all_locks};

impl Durability {
    /// Has the AOF rewritten soon, if it is on, for when the data has a change that the log lacks.
    pub fn schedule_rewrite(&self) {
        if self.is_aof_on() {
            self.jobs.lock().rewrites.is_scheduled = true;
            self.jobs_changed.notify_all();
        }
    }

    pub(crate) fn rewrite_in_background(&self, cx: &mut ServerContext) -> Result<(), FileError> {
        tracing::info!("Background append only file rewriting started");
        let folder = self.files.open_folder(&cx.settings)?;
        let rewrite = self.prepare_rewrite(&mut folder.lock())?;
        if let Err(error) = self.take_turn(cx) {
            release_all_locks(cx);
            _ = self.journal.finish(&mut folder.lock(), rewrite, Err(cancelled()));
            return Err(error);
        }
        self.run_rewrite(cx, &mut folder.lock(), rewrite, Runs::AsJob)
    }

    /// The caller has the turn, and ends up holding every shard.
    pub(crate) fn rewrite(&self, cx: &mut ServerContext, folder: &mut Folder) -> Result<(), FileError> {
        let rewrite = self.prepare_rewrite(folder)?;
        self.run_rewrite(cx, folder, rewrite, Runs::InForeground)
    }

    /// Does all that needs the disk before the instant, for which the job takes locks.
    fn prepare_rewrite(&self, folder: &mut Folder) -> Result<Rewrite, FileError> {
        self.journal.verify();
        let aof = self.journal.status();
        if let Some(loss) = aof.loss {
            tracing::warn!("{loss} while the server was running. Writing the AOF anew");
        }
        if aof.phase != Phase::On && folder.refresh()? {
            self.disown_aof();
        }
        self.journal.prepare_rewrite(folder).map_err(FileError::io(folder.path()))
    }

    fn run_rewrite(
        &self,
        cx: &mut ServerContext,
        folder: &mut Folder,
        mut rewrite: Rewrite,
        runs: Runs,
    ) -> Result<(), FileError> {
        let settings = self.engine.settings.load_full();
        let mut reason_to_keep = self.reason_to_keep_aof(&settings, folder);
        let mut pause = self.journal.pause();
        cx.db.lock_all();
        if pause.needs_log() {
            self.engine.keyspace.log().set_enabled(true);
        }
        let snapshot = begin_snapshot(cx);
        // The comments on replication that follow belong in the new increment.
        let last_taken = pause.take_log();
        let mut image = Image::with_snapshot(self, snapshot, Job::Rewrite);
        let changes = image.snapshot.changes;
        self.name_history_in_new_increment();
        if runs == Runs::AsJob {
            release_all_locks(cx);
        }
        let mut writer = ImageWriter { durability: self, txn: &mut cx.db, runs };
        let written = pause.begin_rewrite(folder, &mut rewrite, last_taken).and_then(|()| {
            folder.write_base(&rewrite.base, |path: &Path| writer.write(&mut image, path, Job::Rewrite))
        });
        writer.finish(image);
        let base_len = written.and_then(|len| -> io::Result<u64> {
            if let Some(reason) = reason_to_keep {
                self.keep_earlier_aof(&settings, folder, reason, changes)?;
                reason_to_keep = None;
            }
            Ok(len)
        });
        let outcome = self.journal.finish(folder, rewrite, base_len);
        // Even a rewrite that fails may have changed the manifest.
        if reason_to_keep.is_none() {
            self.note_own_aof(&settings, folder, if outcome.is_ok() { changes } else { 0 });
        }
        outcome.map_err(FileError::io(folder.path()))
    }

    fn name_history_in_new_increment(&self) {
        let keyspace = &self.engine.keyspace;
        self.provenance.note_new_increment();
        if keyspace.is_replica()
            && let Some(position) = self.replication().and_then(|replication| replication.data_position())
        {
            self.provenance.mark_history(keyspace.log(), position.id);
        }
    }
}
