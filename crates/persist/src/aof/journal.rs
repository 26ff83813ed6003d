//! Appending the commit log to the AOF, and releasing its entries once they are written or synced.
//!
//! Whoever needs the log written writes all of it, for everybody, unless someone else is doing so. Syncs are left to
//! one background thread, and each covers all that was written before it.
//!
//! A failed write is tried again with the same bytes. A failed sync cannot be: the system may have dropped the pages
//! and reports that only once. So the file is given up, and the journal works again after the next rewrite.
//!
//! The files are given up too when someone else removes or replaces one of them.
//!
//! A rewrite has the log written to a second file for a while, as `rewrite` describes.
//!
//! Locks are taken in the order `syncing`, `writing`, `status`.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use ruddle_types::UnixMs;

use super::Increment;
use super::rewrite::{Successor, sync_both};
use super::stall::Stopwatch;
use super::stamp::Stamper;

/// The write buffer keeps at most this much room between writes.
const LARGEST_KEPT_BUFFER: usize = 4 << 20;

/// The commit log. Its entries are whole transactions, whose numbers rise but may have gaps.
pub trait CommitLog: Send + Sync {
    /// The number of the last entry.
    fn last(&self) -> u64;

    /// Appends the entries that were not taken yet, and returns the number of the last.
    fn take(&self, into: &mut Vec<u8>) -> u64;

    /// The entries up to a number that [`Self::take`] has returned are safe enough to be shown.
    fn release(&self, entry: u64);
}

pub struct Journal {
    pub(super) log: Box<dyn CommitLog>,
    pub(super) syncing: Mutex<()>,
    writing: Mutex<Writing>,
    status: Mutex<Status>,
    /// With the entries that they wait for.
    waiters: Mutex<Vec<(u64, Waker)>>,
    /// The last entry that may be shown.
    released: AtomicU64,
    /// Whether `status` has a failure.
    failed: AtomicBool,
    release_after_sync: AtomicBool,
    timestamps: AtomicBool,
    /// Runs under `writing`.
    write_time: Stopwatch,
    /// Runs under `syncing`.
    sync_time: Stopwatch,
}

#[derive(Default)]
pub(super) struct Writing {
    /// Without one, the log is dropped, since a rewrite that is yet to begin will cover it.
    pub(super) increment: Option<Increment>,
    /// It gets the same bytes as `increment`, whose place it takes when the running rewrite ends.
    pub(super) successor: Option<Successor>,
    /// Taken from the log and not written.
    pub(super) pending: Vec<u8>,
    pub(super) stamper: Stamper,
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub phase: Phase,
    /// Why writes must be refused.
    pub failure: Option<String>,
    /// What became of the files, if someone else has removed or replaced them and no rewrite has mended that.
    pub loss: Option<String>,
    /// The last entry that is written.
    pub written: u64,
    /// The last entry that is synced.
    pub synced: u64,
    /// The bytes of a write that has failed and is to be tried again.
    pub unwritten_len: usize,
    /// The bytes in all parts.
    pub size: u64,
    /// What `size` was after the last load or rewrite.
    pub base_size: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Off,
    /// The files on disk do not lead up to the log, and will not before a rewrite.
    AwaitingRewrite,
    On,
}

/// The log cannot be written, so whoever has a write in it must not be told that it succeeded.
#[derive(Debug, PartialEq, Eq)]
pub struct Unwritten;

impl Journal {
    pub fn new(log: impl CommitLog + 'static) -> Self {
        Self {
            log: Box::new(log),
            syncing: Mutex::default(),
            writing: Mutex::default(),
            status: Mutex::default(),
            waiters: Mutex::default(),
            released: AtomicU64::new(0),
            failed: AtomicBool::new(false),
            release_after_sync: AtomicBool::new(false),
            timestamps: AtomicBool::new(false),
            write_time: Stopwatch::default(),
            sync_time: Stopwatch::default(),
        }
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Acquire)
    }

    /// How long the write or sync that is under way has taken so far. It takes no lock.
    pub fn stalled_for(&self) -> Duration {
        self.write_time.elapsed().max(self.sync_time.elapsed())
    }

    /// Whether replies wait for a sync, and not only for a write.
    #[inline]
    pub fn releases_after_sync(&self) -> bool {
        self.release_after_sync.load(Ordering::Relaxed)
    }

    pub fn set_release_after_sync(&self, wanted: bool) {
        if self.release_after_sync.swap(wanted, Ordering::Relaxed) != wanted {
            self.update(|_| {});
            self.wake_waiters();
        }
    }

    /// Whether to note the time in the form that Redis's tools read, too.
    pub fn set_timestamps(&self, wanted: bool) {
        self.timestamps.store(wanted, Ordering::Relaxed);
    }

    /// Goes on with an AOF that holds all the data, and has `size` bytes of which its base has `base_size`.
    pub fn resume(&self, increment: Increment, size: u64, base_size: u64) {
        let mut writing = self.lock();
        writing.increment = Some(increment);
        let end = self.log.take(&mut Vec::new());
        let resumed = Status { phase: Phase::On, written: end, synced: end, size, base_size, ..Status::default() };
        self.update(|status| *status = resumed);
    }

    /// Begins an AOF with the next rewrite.
    pub fn turn_on(&self) {
        let _writing = self.lock();
        self.update(|status| {
            if status.phase == Phase::Off {
                status.phase = Phase::AwaitingRewrite;
            }
        });
    }

    /// Syncs and closes the file. What is added to the log from now on is dropped.
    pub fn turn_off(&self) -> io::Result<()> {
        let outcome = self.sync();
        let (_syncing, mut writing) = (self.syncing.lock(), self.lock());
        *writing = Writing::default();
        let end = self.log.take(&mut Vec::new());
        self.update(|status| *status = Status { written: end, synced: end, ..Status::default() });
        outcome
    }

    /// Whether the log up to `entry` may be shown.
    #[inline]
    pub fn is_released(&self, entry: u64) -> bool {
        self.released.load(Ordering::Acquire) >= entry
    }

    /// As [`Self::is_released`], but writes the log if nobody else does. If that is not enough, `waker` is woken at
    /// the next progress; with [`Self::releases_after_sync`], the caller must see to it that someone syncs.
    ///
    /// The log must have reached `entry`.
    pub fn poll_released(&self, entry: u64, waker: &Waker) -> Poll<Result<(), Unwritten>> {
        let should_write = || !self.releases_after_sync() && !self.has_failed() && !self.is_released(entry);
        loop {
            if should_write()
                && let Some(writing) = self.writing.try_lock()
            {
                // A failure shows in the status.
                _ = self.write_locked(&mut Locked { writing: Some(writing), journal: self });
            }
            let mut waiters = self.waiters.lock();
            if self.is_released(entry) {
                return Poll::Ready(Ok(()));
            } else if self.has_failed() {
                return Poll::Ready(Err(Unwritten));
            } else if self.releases_after_sync() || self.writing.is_locked() {
                waiters.push((entry, waker.clone()));
                return Poll::Pending;
            }
        }
    }

    /// Writes all of the log.
    pub fn write(&self) -> io::Result<()> {
        self.write_locked(&mut self.lock())
    }

    /// Writes and syncs all of the log. Others may go on writing during the sync.
    pub fn sync(&self) -> io::Result<()> {
        let _syncing = self.syncing.lock();
        let mut writing = self.lock();
        let outcome = self.write_locked(&mut writing);
        let Status { written, synced, .. } = self.status();
        let Some(last) = writing.increment.as_ref().filter(|_| written > synced).map(Increment::handle) else {
            return outcome;
        };
        let successor = writing.successor.as_ref().and_then(Successor::file_to_sync);
        drop(writing);
        if let Err(error) = self.sync_time.time(|| sync_both(&*last.file, successor.as_deref())) {
            return Err(self.give_up(&mut self.lock(), error));
        }
        // Bytes that are synced to a file without a name are not safe.
        self.sync_time.time(|| last.inventory.check()).map_err(|error| self.lose(error))?;
        self.update(|status| status.synced = written);
        self.wake_waiters();
        outcome
    }

    /// Looks whether the files are still in place and whole. If not, the journal awaits a rewrite.
    pub fn verify(&self) {
        let _syncing = self.syncing.lock();
        let Some(last) = self.lock().increment.as_ref().map(Increment::handle) else { return };
        if let Err(error) = self.sync_time.time(|| last.inventory.check().and_then(|()| last.check_contents())) {
            self.lose(error);
        }
    }

    /// Refuses writes if the files are lost, for when the rewrite that was to mend that has failed.
    pub fn note_failed_rewrite(&self) {
        let _writing = self.lock();
        self.update(|status| status.failure = status.failure.take().or_else(|| status.loss.clone()));
    }

    fn write_locked(&self, writing: &mut Writing) -> io::Result<()> {
        if writing.pending.is_empty() && self.log.last() == self.status.lock().written {
            return Ok(());
        }
        if writing.pending.is_empty() {
            writing.stamper.stamp(UnixMs::now(), self.timestamps.load(Ordering::Relaxed), &mut writing.pending)?;
        }
        let end = self.log.take(&mut writing.pending);
        self.write_pending(writing, end)
    }

    /// Writes the pending bytes, which end with the entry `last`.
    pub(super) fn write_pending(&self, writing: &mut Writing, last: u64) -> io::Result<()> {
        let Writing { increment, successor, pending, .. } = writing;
        let len = pending.len();
        let outcome = increment.as_mut().map(|increment| {
            self.write_time.time(|| match successor {
                Some(successor) => successor.write_with(increment, pending),
                None => increment.write_all(pending),
            })
        });
        if let Some(Err(error)) = outcome {
            self.update(|status| (status.failure, status.unwritten_len) = (Some(error.to_string()), len));
            return Err(error);
        }
        writing.pending.clear();
        writing.pending.shrink_to(LARGEST_KEPT_BUFFER);
        self.update(|status| {
            (status.written, status.unwritten_len) = (last, 0);
            if outcome.is_some() {
                status.size += len as u64;
                if status.phase == Phase::On {
                    status.failure = None;
                }
            } else {
                status.synced = last;
            }
        });
        Ok(())
    }

    pub(super) fn give_up(&self, writing: &mut Writing, error: io::Error) -> io::Error {
        *writing = Writing::default();
        self.update(|status| (status.phase, status.failure) = (Phase::AwaitingRewrite, Some(error.to_string())));
        error
    }

    /// Writes go on as they do before an AOF's first base, unless each is promised to be synced.
    fn lose(&self, error: io::Error) -> io::Error {
        let mut writing = self.lock();
        *writing = Writing::default();
        self.update(|status| {
            (status.phase, status.loss) = (Phase::AwaitingRewrite, Some(error.to_string()));
            if self.releases_after_sync() {
                status.failure.clone_from(&status.loss);
            }
        });
        error
    }

    /// Changes the status and what derives from it. The caller wakes the waiters, if only by unlocking `writing`.
    pub(super) fn update(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.lock();
        change(&mut status);
        if status.failure.is_none() {
            let entry = if self.releases_after_sync() { status.synced } else { status.written };
            if !self.is_released(entry) {
                // The log comes first, so that whoever finds an entry released here finds it so there too.
                self.log.release(entry);
                self.released.store(entry, Ordering::Release);
            }
        }
        self.failed.store(status.failure.is_some(), Ordering::Release);
    }

    /// Wakes those who may go on, and those who may have to write.
    fn wake_waiters(&self) {
        let mut waiters = self.waiters.lock();
        let concerns_all = self.has_failed() || !self.releases_after_sync();
        let woken: Vec<_> = waiters.extract_if(.., |(entry, _)| concerns_all || self.is_released(*entry)).collect();
        drop(waiters);
        woken.into_iter().for_each(|(_, waker)| waker.wake());
    }

    pub(super) fn lock(&self) -> Locked<'_> {
        Locked { writing: Some(self.writing.lock()), journal: self }
    }
}

/// The right to write. Those who found it taken are woken when it is given back.
pub(super) struct Locked<'j> {
    writing: Option<MutexGuard<'j, Writing>>,
    journal: &'j Journal,
}

impl std::ops::Deref for Locked<'_> {
    type Target = Writing;

    fn deref(&self) -> &Writing {
        self.writing.as_ref().expect("the lock is held until the drop")
    }
}

impl std::ops::DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Writing {
        self.writing.as_mut().expect("the lock is held until the drop")
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.writing = None;
        self.journal.wake_waiters();
    }
}
