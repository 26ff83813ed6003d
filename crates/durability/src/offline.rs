//! What a restore needs: loading and saving on a server that has not started, and a word to the one that starts next.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use ruddle_config::Settings;
use ruddle_engine::Origin;
use ruddle_persist::aof::Replay;
use ruddle_persist::rdb::ReadOptions;
use ruddle_persist::storage::sibling;

use crate::Durability;
use crate::files::rdb_path;
use crate::loader::{Duplicates, LoadOptions};

/// An empty file, which says that the data has been set back on purpose.
pub fn restore_mark_path(settings: &Settings) -> PathBuf {
    sibling(&rdb_path(settings), ".", ".restored")
}

impl Durability {
    /// Loads what `read` replays. Also returns how many commands failed on the data, and were passed over.
    pub fn load_offline<T, E>(
        &self,
        read: impl FnOnce(&mut dyn Replay, &ReadOptions) -> Result<T, E>,
    ) -> Result<(T, u64), E> {
        let options =
            LoadOptions { origin: Origin::Aof, total_len: 0, duplicates: Duplicates::Refuse, keeps_expired: true };
        let outcome = self.engine.with_global_lock(|cx| self.load(cx, options, |loader, it| read(loader, it)))?;
        Ok((outcome, self.progress.last_load.lock().failures))
    }

    pub fn save_offline(&self, path: &Path) -> io::Result<()> {
        self.engine.with_global_lock(|cx| self.write_first_checkpoint(cx, path))
    }

    /// By the snapshot that is being written.
    pub fn keys_saved(&self) -> u64 {
        self.progress.keys_saved.load(Relaxed)
    }

    /// Whether this is the first start after a restore. A later start that lacks writes is an accident again.
    pub fn take_restore_mark(&self) -> bool {
        let settings = self.engine.settings.load();
        let is_taken = self.files.storage.remove(&restore_mark_path(&settings)).is_ok();
        if is_taken {
            _ = self.files.storage.sync_folder(&settings.dir);
            tracing::warn!("The data has been restored, so it counts even if a replica has later writes");
        }
        is_taken
    }
}
