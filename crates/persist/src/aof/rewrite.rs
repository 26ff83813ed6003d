//! The journal's part in a rewrite, for whose syncs no writer waits.
//!
//! A second listed increment could take no write until the first was synced, or a loss of power might keep later writes
//! without earlier ones. So the listed files stay the whole AOF until the rewrite ends. From the rewrite's instant on,
//! each write also goes to a *successor*, which no manifest lists. One change of the manifest then puts the new base and
//! the successor in place of all old files.
//!
//! During that change a crash may leave either manifest. So the successor is first made *binding*: a write or a sync
//! then counts only if it has succeeded in both files. Before that, a successor that fails costs only the rewrite.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread;

use super::journal::{Journal, Locked, Phase, Writing};
use super::stamp::Stamper;
use super::{Folder, Increment, Part};
use crate::storage::File;

pub(super) struct Successor {
    increment: Increment,
    is_binding: bool,
    /// Why it lacks a write that the listed increment has.
    failure: Option<io::Error>,
}

impl Successor {
    /// After an error, neither file has the bytes.
    pub(super) fn write_with(&mut self, listed: &mut Increment, bytes: &[u8]) -> io::Result<()> {
        let len = self.increment.len();
        if self.failure.is_none()
            && let Err(error) = self.increment.write_all(bytes)
        {
            if self.is_binding {
                return Err(error);
            }
            self.failure = Some(error);
        }
        listed.write_all(bytes).inspect_err(|_| self.increment.take_back(len))
    }

    pub(super) fn file_to_sync(&self) -> Option<Arc<dyn File>> {
        self.is_binding.then(|| self.increment.handle().file)
    }
}

/// Syncs the files side by side, so that a reply under `appendfsync always` waits as long for two as for one.
pub(super) fn sync_both(first: &dyn File, second: Option<&dyn File>) -> io::Result<()> {
    let Some(second) = second else { return first.sync() };
    thread::scope(|scope| {
        let other = thread::Builder::new().name("aof-sync".into()).spawn_scoped(scope, || second.sync())?;
        first.sync().and(other.join().expect("a sync does not panic"))
    })
}

/// A rewrite whose base is yet to be written. It must end in [`Journal::finish`].
pub struct Rewrite {
    pub base: Part,
    /// There is none while the AOF is off.
    increment: Option<Part>,
    /// The increment, until the log goes to it.
    unused: Option<Increment>,
    has_successor: bool,
}

pub struct Pause<'j> {
    writing: Locked<'j>,
    journal: &'j Journal,
}

impl Journal {
    /// Makes the increment that a rewrite needs from its instant on. Writing goes on meanwhile.
    pub fn prepare_rewrite(&self, folder: &mut Folder) -> io::Result<Rewrite> {
        let started = (self.status().phase != Phase::Off).then(|| folder.start_unlisted()).transpose()?;
        let (increment, unused) = started.unzip();
        Ok(Rewrite { base: folder.next_base(), increment, unused, has_successor: false })
    }

    /// Stops all writing, for the caller to fix the instant of a rewrite. It waits for no sync.
    pub fn pause(&self) -> Pause<'_> {
        Pause { writing: self.lock(), journal: self }
    }

    /// Ends a rewrite, given the length of its base or why it has none.
    pub fn finish(&self, folder: &mut Folder, rewrite: Rewrite, base_len: io::Result<u64>) -> io::Result<()> {
        let Rewrite { base, increment, unused, has_successor } = rewrite;
        let installed = base_len.and_then(|len| {
            if has_successor {
                self.bind_successor()?;
            }
            folder.install(base.clone(), increment.clone()).map(|()| len)
        });
        let is_in_doubt = has_successor && installed.is_err() && folder.settle_manifest().is_err();

        let (syncing, mut writing) = (self.syncing.lock(), self.lock());
        let successor = writing.successor.take();
        // An increment that is gone was given up or closed while the base was being written.
        let is_fed = increment.is_some() && unused.is_none() && writing.increment.is_some();
        let mut closed = None;
        match &installed {
            Ok(base_len) if is_fed => {
                if let Some(successor) = successor {
                    closed = writing.increment.replace(successor.increment);
                }
                let size = base_len + writing.increment.as_ref().map_or(0, Increment::len);
                self.update(|status| {
                    (status.phase, status.size, status.base_size, status.loss) = (Phase::On, size, size, None);
                    if writing.pending.is_empty() {
                        status.failure = None;
                    }
                });
            }
            Err(error) if is_fed && is_in_doubt => {
                self.give_up(&mut writing, io::Error::new(error.kind(), error.to_string()));
            }
            Err(_) if is_fed && !has_successor => *writing = Writing::default(),
            _ => {}
        }
        drop((writing, syncing));
        // Closing a file can take a network file system as long as syncing it.
        drop(closed);
        if installed.is_ok() {
            folder.remove_history();
        } else {
            increment.iter().chain([&base]).for_each(|part| folder.abandon(part));
        }
        installed.map(|_| ())
    }

    /// Makes the successor as safe as the listed increment, and has it kept so.
    fn bind_successor(&self) -> io::Result<()> {
        // The bulk goes first, or the next reply that waits for a sync would wait for all of it.
        let file = self.with_successor(|successor| successor.increment.handle().file)?;
        file.sync()?;
        self.with_successor(|successor| successor.is_binding = true)?;
        file.sync()?;
        // A failure is reported only once, and perhaps to a sync that ran beside this one.
        let _syncing = self.syncing.lock();
        self.with_successor(|_| ())
    }

    fn with_successor<T>(&self, work: impl FnOnce(&mut Successor) -> T) -> io::Result<T> {
        let mut writing = self.lock();
        match &mut writing.successor {
            Some(Successor { failure: Some(error), .. }) => Err(io::Error::new(error.kind(), error.to_string())),
            Some(successor) => Ok(work(successor)),
            None => Err(io::Error::other("the AOF was closed meanwhile")),
        }
    }
}

impl Pause<'_> {
    /// Whether the log must be fed from the instant of the rewrite on.
    pub fn needs_log(&self) -> bool {
        self.journal.status().phase != Phase::Off
    }

    /// Takes the entries that the base includes, and returns the number of the last. Nothing may be added to the log
    /// between the instant of the base's snapshot and this call.
    pub fn take_log(&mut self) -> u64 {
        self.journal.log.take(&mut self.writing.pending)
    }

    /// Writes the entries that were [taken](Self::take_log), up to `last_taken`, and has all later ones go to the
    /// rewrite's increment too.
    pub fn begin_rewrite(mut self, folder: &Folder, rewrite: &mut Rewrite, last_taken: u64) -> io::Result<()> {
        // Another rewrite may have come between since this one was prepared.
        rewrite.base = folder.next_base();
        let (is_on, writing) = (self.needs_log(), &mut *self.writing);
        self.journal.write_pending(writing, last_taken)?;
        let Some(increment) = rewrite.unused.take_if(|_| is_on) else {
            // An AOF that was turned on meanwhile awaits the next rewrite, unless it has had one.
            return match writing.increment {
                Some(_) => Err(io::Error::other("the AOF was begun meanwhile")),
                None => Ok(()),
            };
        };
        rewrite.has_successor = writing.increment.is_some();
        if rewrite.has_successor {
            writing.successor = Some(Successor { increment, is_binding: false, failure: None });
        } else {
            writing.increment = Some(increment);
        }
        writing.stamper = Stamper::default();
        Ok(())
    }
}
