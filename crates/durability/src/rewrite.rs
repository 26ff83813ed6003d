//! Rewriting the AOF: a snapshot becomes its base, and the log from that instant on goes to a new increment.

use std::path::Path;

use ruddle_engine::ServerContext;
use ruddle_persist::FileError;
use ruddle_persist::aof::{Folder, Phase};

use crate::Durability;
use crate::image::{Image, ImageWriter, Runs, begin_snapshot};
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
        // Replies wait while the old increment gets its last sync, so little must be left for that.
        self.sync_aof();
        self.take_turn(cx)?;
        self.rewrite(cx, &mut folder.lock(), Runs::AsJob)
    }

    /// The caller has the turn. Unless it is the job, it ends up holding every shard.
    pub(crate) fn rewrite(&self, cx: &mut ServerContext, folder: &mut Folder, runs: Runs) -> Result<(), FileError> {
        let settings = self.engine.settings.load_full();
        self.journal.verify();
        let aof = self.journal.status();
        if let Some(loss) = aof.loss {
            tracing::warn!("{loss} while the server was running. Writing the AOF anew");
        }
        if aof.phase != Phase::On && folder.refresh()? {
            self.disown_aof();
        }
        self.keep_earlier_aof(&settings, folder).map_err(FileError::io(folder.path()))?;

        let mut pause = self.journal.pause();
        cx.db.lock_all();
        if pause.needs_log() {
            self.engine.keyspace.log().set_enabled(true);
        }
        let snapshot = begin_snapshot(cx);
        // The comments on replication that follow belong in the new increment.
        let last_taken = pause.take_log();
        let image = Image::with_snapshot(self, snapshot);
        let changes = image.snapshot.changes;
        self.name_history_in_new_increment();
        if runs == Runs::AsJob {
            release_all_locks(cx);
        }
        let outcome = match pause.begin_rewrite(folder, last_taken) {
            Ok(rewrite) => {
                let (mut writer, mut image) = (ImageWriter { durability: self, txn: &mut cx.db, runs }, image);
                let base_len =
                    folder.write_base(&rewrite.base, |path: &Path| writer.write(&mut image, path, Job::Rewrite));
                writer.finish(image);
                self.journal.finish(folder, rewrite, base_len)
            }
            Err(error) => {
                image.discard(&mut cx.db);
                Err(error)
            }
        };
        // Even a rewrite that fails has changed the manifest.
        self.note_own_aof(&settings, folder, if outcome.is_ok() { changes } else { 0 });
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
