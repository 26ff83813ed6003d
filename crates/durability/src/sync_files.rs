//! The files from which replicas read their snapshots, and their share of the disk.
//!
//! They lie beside the AOF and the RDB file, which matter more. So together they grow only while as much room stays
//! free as they take. When other files have used up half of that room, the replicas of the oldest are dropped.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ruddle_persist::storage::UnnamedFile;

use crate::Durability;
use crate::side::keeps_data;

/// It is freed when no piece of it waits for a replica any more.
pub struct SyncFile {
    file: Box<dyn UnnamedFile>,
    len: AtomicU64,
}

impl SyncFile {
    pub fn size(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_at(offset, bytes)
    }
}

/// Oldest first.
#[derive(Default)]
pub struct SyncFiles(Mutex<Vec<Weak<SyncFile>>>);

impl SyncFiles {
    fn open_ones(&self) -> Vec<Arc<SyncFile>> {
        let mut files = self.0.lock();
        files.retain(|file| file.strong_count() > 0);
        files.iter().filter_map(Weak::upgrade).collect()
    }
}

impl Durability {
    pub fn create_sync_file(&self) -> io::Result<Arc<SyncFile>> {
        let file = self.files.storage.create_unnamed(&self.engine.settings.load_full().dir)?;
        let file = Arc::new(SyncFile { file, len: AtomicU64::new(0) });
        self.sync_files.0.lock().push(Arc::downgrade(&file));
        Ok(file)
    }

    /// Returns where the bytes lie in the file.
    pub fn append_to_sync_file(&self, file: &SyncFile, bytes: &[u8]) -> io::Result<Range<u64>> {
        let (start, len) = (file.size(), bytes.len() as u64);
        let taken: u64 = self.sync_files.open_ones().iter().map(|file| file.size()).sum();
        if keeps_data(&self.engine.settings.load()) && self.free_space()?.saturating_sub(len) < taken + len {
            let reason = "the files for replicas would take more than half of the disk's free room";
            return Err(io::Error::new(io::ErrorKind::StorageFull, reason));
        }
        file.file.write_at(start, bytes)?;
        file.len.store(start + len, Relaxed);
        Ok(start..start + len)
    }

    pub(crate) fn free_sync_files_if_needed(&self) {
        let files = self.sync_files.open_ones();
        let Some(replication) = self.replication() else { return };
        if files.is_empty() || !keeps_data(&self.engine.settings.load()) {
            return;
        }
        // Without the folder, no other file can need the room.
        let Ok(mut free) = self.free_space() else { return };
        let mut taken: u64 = files.iter().map(|file| file.size()).sum();
        for file in files {
            if free >= taken / 2 {
                break;
            }
            replication.drop_readers_of(&file);
            (free, taken) = (free + file.size(), taken.saturating_sub(file.size()));
        }
    }

    fn free_space(&self) -> io::Result<u64> {
        self.files.storage.free_space(&self.engine.settings.load_full().dir)
    }
}
