//! The file `nodes.conf`.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ruddle_persist::storage::{Claim, Replacement, Storage};

/// How often to look whether someone has removed the file.
const LOOK_PERIOD: Duration = Duration::from_secs(1);

pub struct ConfFile {
    pub path: PathBuf,
    storage: Arc<dyn Storage>,
    /// The version of the cluster's state that is safe on disk.
    pub version: Option<u64>,
    last_look: Instant,
    is_failing: bool,
    /// Two nodes with one file would have one id.
    claim: Claim,
}

impl ConfFile {
    pub fn claim(storage: Arc<dyn Storage>, path: PathBuf) -> io::Result<Self> {
        let claim = storage.claim(&path)?;
        Ok(Self { claim, path, storage, version: None, last_look: Instant::now(), is_failing: false })
    }

    /// A file that does not exist is empty.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        if self.storage.len(&self.path)?.is_some() {
            self.storage.read(&self.path)?.read_to_end(&mut text)?;
        }
        Ok(text)
    }

    /// Forgets the saved version if the file has gone, with which the node would lose its id at the next start.
    pub fn notice_removal(&mut self) {
        if self.last_look.elapsed() > LOOK_PERIOD {
            self.last_look = Instant::now();
            if self.storage.len(&self.path).is_ok_and(|len| len.is_none()) {
                self.version = None;
                // If this fails, the next write says why.
                if let Some(folder) = self.path.parent() {
                    _ = self.storage.restore_folder(folder);
                }
            }
        }
    }

    pub fn write(&mut self, text: &str, version: u64) -> io::Result<()> {
        let begun = self.claim.renew().and_then(|()| Replacement::begin(&*self.storage, &self.path));
        let outcome = begun.and_then(|replacement| {
            replacement.file().write_at(0, text.as_bytes())?;
            replacement.commit()
        });
        match (&outcome, self.is_failing) {
            (Err(error), false) => tracing::warn!("Cannot save the cluster's state to {:?}: {error}", self.path),
            (Ok(()), true) => tracing::warn!("The cluster's state is saved again"),
            _ => {}
        }
        self.is_failing = outcome.is_err();
        outcome?;
        self.version = Some(version);
        Ok(())
    }
}
