//! The file in `dir` in which a server that sentinels watch keeps its [`Note`]. Other servers have none.
//!
//! Its name has the port, since servers that persist nothing may share a folder. A server that cannot write it goes on
//! without, as a cache on a read-only disk must.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use ruddle_config::Settings;
use ruddle_persist::storage::{Replacement, Storage};
use ruddle_topology::replication::Note;

use crate::Replication;

/// Several times the longest note.
const MOST_BYTES: u64 = 4 << 20;

/// After a write that has failed.
const RETRY_MS: u64 = 5000;

#[derive(Default)]
pub struct NoteFile {
    /// The file that exists, and what it says.
    saved: Option<(PathBuf, Note)>,
    failed_ms: Option<u64>,
}

fn path(settings: &Settings) -> PathBuf {
    settings.dir.join(format!("ruddle-{}.watched", settings.replication_port()))
}

fn read(storage: &dyn Storage, path: &Path) -> io::Result<Note> {
    let mut text = String::new();
    storage.read(path)?.take(MOST_BYTES).read_to_string(&mut text)?;
    Note::parse(&text).map_err(|line| io::Error::other(format!("line {line} is damaged")))
}

impl NoteFile {
    fn replace(&mut self, storage: &dyn Storage, wanted: Option<(PathBuf, Note)>) -> io::Result<()> {
        if let Some((path, note)) = &wanted {
            let replacement = Replacement::begin(storage, path)?;
            replacement.file().write_at(0, note.to_string().as_bytes())?;
            replacement.commit()?;
        }
        if let Some((old, _)) = &self.saved
            && wanted.as_ref().is_none_or(|(new, _)| new != old)
            && storage.stat(old)?.is_some()
        {
            storage.remove(old)?;
        }
        self.saved = wanted;
        Ok(())
    }
}

impl Replication {
    /// A node of a cluster has all this in `nodes.conf`.
    pub(crate) fn load_note(&self) -> Note {
        let settings = self.engine.settings.load_full();
        if settings.cluster_enabled {
            return Note::default();
        }
        let path = path(&settings);
        match read(&**self.durability.storage(), &path) {
            Ok(note) => {
                self.note_file.lock().saved = Some((path, note.clone()));
                note
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Note::default(),
            Err(error) => {
                tracing::warn!("Cannot read {path:?}, so this server knows only that sentinels watched it: {error}");
                Note { is_watched: true, ..Note::default() }
            }
        }
    }

    /// Brings the file up to date. It touches the disk only if the note has changed.
    pub(crate) fn save_note(&self) {
        let (settings, now_ms) = (self.engine.settings.load_full(), self.engine.uptime_ms());
        let note = self.state.lock().machine.note(now_ms);
        let wanted = (note != Note::default() && !settings.cluster_enabled).then(|| (path(&settings), note));
        let mut file = self.note_file.lock();
        if file.saved == wanted || file.failed_ms.is_some_and(|failed_ms| now_ms < failed_ms + RETRY_MS) {
            return;
        }
        let outcome = file.replace(&**self.durability.storage(), wanted);
        if let (Err(error), None) = (&outcome, file.failed_ms) {
            let path = path(&settings);
            tracing::warn!("Cannot write {path:?}, so a restart would forget the sentinels and replicas: {error}");
        }
        file.failed_ms = outcome.is_err().then_some(now_ms);
    }
}
