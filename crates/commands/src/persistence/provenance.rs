//! Whether a replica's data is all to be found in a history, so that a full sync within it loses nothing.
//!
//! An AOF does not name its history. A replica that stops in good order leaves a note of it in the AOF's folder, which
//! holds for as long as the AOF stays as it is.

use std::io::Read;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use ruddle_persist::aof::{Folder, Phase};
use ruddle_topology::replication::{Id, Position};

use super::files::note_path;
use crate::engine::Engine;

/// The property of an RDB file that stands for [`Provenance::has_own_writes`].
pub const OWN_WRITES: &str = "ruddle-own-writes";

#[derive(Default)]
pub struct Provenance {
    has_own_writes: AtomicBool,
    /// What the note said of the loaded AOF, and the count of changes up to which that is true.
    loaded: Mutex<Option<(Position, i64)>>,
}

impl Provenance {
    /// A client has written to this replica.
    pub fn note_own_write(&self) {
        self.has_own_writes.store(true, Relaxed);
    }

    /// Whether a client has done so since the last full sync.
    pub fn has_own_writes(&self) -> bool {
        self.has_own_writes.load(Relaxed)
    }

    pub fn note_full_sync(&self) {
        self.has_own_writes.store(false, Relaxed);
        *self.loaded.lock() = None;
    }

    /// Where in a history the loaded AOF ends, unless the data has changed since.
    pub fn loaded_position(&self, changes: i64) -> Option<Position> {
        self.loaded.lock().filter(|&(_, loaded)| loaded == changes).map(|(position, _)| position)
    }
}

/// Tells one state of one AOF from any other.
fn fingerprint(folder: &Folder, size: u64) -> Option<String> {
    folder.identity().map(|manifest| format!("{} {} {size} ", manifest.inode, manifest.modified_ns))
}

impl Engine {
    /// The server has stopped, and its AOF is synced. Without the note, its next full sync makes a side file.
    pub(super) fn leave_history_note(&self, folder: &Folder) {
        let (persistence, aof) = (&self.persistence, self.persistence.journal.status());
        let is_whole = aof.phase == Phase::On && aof.synced == self.keyspace.log().end();
        if is_whole
            && self.is_replica()
            && let Some(Position { id, offset }) = self.data_position()
            && let Some(fingerprint) = fingerprint(folder, aof.size)
        {
            let text = format!("{fingerprint}{id} {offset}\n");
            let note = persistence.files.storage.create(&note_path(&self.settings.load(), "history"));
            _ = note.and_then(|note| note.write_at(0, text.as_bytes()));
        }
    }

    /// The AOF, of `size` bytes, has just been loaded.
    pub(super) fn read_history_note(&self, folder: &Folder, size: u64) {
        let read = || {
            let mut text = String::new();
            let note = self.persistence.files.storage.read(&note_path(&self.settings.load(), "history")).ok()?;
            note.take(200).read_to_string(&mut text).ok()?;
            let (id, offset) = text.strip_prefix(&fingerprint(folder, size)?)?.strip_suffix('\n')?.split_once(' ')?;
            Some((
                Position { id: Id::parse(id.as_bytes())?, offset: offset.parse().ok()? },
                self.keyspace.totals().changes,
            ))
        };
        *self.persistence.provenance.loaded.lock() = read();
    }
}
