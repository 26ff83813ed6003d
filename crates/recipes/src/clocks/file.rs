//! The file that keeps the latest note, so that tokens and ids rise also after writes that were never saved.
//!
//! It is overwritten in place, within one sector. The command that does so does not wait for the disk: a note reserves
//! time ahead, and is synced in the background before that is used.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ruddle_persist::storage::{File, Storage};

use super::note::Note;

const NAME: &str = "ruddle.clocks";

/// A note is padded to this length, so that it covers any earlier one.
const LEN: usize = 256;

pub struct ClockFile {
    storage: Arc<dyn Storage>,
    unsynced: Option<Unsynced>,
    is_failing: bool,
}

pub struct Unsynced {
    storage: Arc<dyn Storage>,
    file: Arc<dyn File>,
    dir: PathBuf,
}

impl ClockFile {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self { storage, unsynced: None, is_failing: false }
    }

    pub fn read(&self, dir: &Path) -> Option<Note> {
        let (path, mut text) = (dir.join(NAME), Vec::new());
        let read = self.storage.read(&path).and_then(|file| file.take(LEN as u64).read_to_end(&mut text));
        match read.and_then(|_| Note::parse(&text).ok_or_else(|| io::Error::other("it is damaged"))) {
            Ok(note) => return Some(note),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => tracing::warn!("Starting without {path:?}: {error}"),
        }
        None
    }

    /// A failure is only logged, since a server without persistence may have no folder to write to.
    pub fn write(&mut self, dir: &Path, note: &Note) {
        let (path, storage) = (dir.join(NAME), Arc::clone(&self.storage));
        let opened = match storage.open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => storage.create(&path),
            opened => opened,
        };
        let text = format!("{:1$}\n", note.to_string(), LEN - 1);
        let written = opened.and_then(|file| file.write_at(0, text.as_bytes()).map(|()| file));
        let was_failing = self.is_failing;
        self.is_failing = written.is_err();
        match written {
            Ok(file) => self.unsynced = Some(Unsynced { storage, file, dir: dir.to_owned() }),
            Err(_) if was_failing => {}
            Err(error) => tracing::warn!(
                "Cannot write {path:?}: {error}. After a crash, fencing tokens and ids rise only if the clock does"
            ),
        }
    }

    pub fn take_unsynced(&mut self) -> Option<Unsynced> {
        self.unsynced.take()
    }
}

impl Unsynced {
    pub fn sync(self) {
        if let Err(error) = self.file.sync().and_then(|()| self.storage.sync_folder(&self.dir)) {
            tracing::debug!("Cannot sync {:?}: {error}", self.dir.join(NAME));
        }
    }
}
