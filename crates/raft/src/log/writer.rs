//! The thread that makes every change to the log's files, in order. One sync serves all the appends that wait.
//!
//! The file `log` says which segments count, so a segment is made before that names it and removed afterwards. After one
//! failure nothing more is written, since a failed sync may have dropped bytes for good.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use ruddle_persist::storage::{File, Storage};
use serde::{Deserialize, Serialize};

use super::contents::LogFiles;
use super::segment::{self, Record, Segment};
use crate::files::{self, about};
use crate::{Entry, LogId, Vote, stored};

/// A segment that has reached this length gets no more entries.
const SEGMENT_BYTES: usize = if cfg!(test) { 600 } else { 16 << 20 };

/// Zeros are written this far ahead of short writes. A long write gains nothing by them.
const ZEROS_AHEAD: usize = if cfg!(test) { 128 } else { 256 << 10 };

/// After this long without a job, a record vouches for the last sync.
const IDLE: Duration = Duration::from_millis(100);

const KEPT_BUFFER: usize = 256 << 10;

/// What the file `log` holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub vote: Option<stored::Vote>,
    pub purged: Option<stored::LogId>,
    pub first_segment: u64,
    pub last_segment: u64,
}

impl Manifest {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("log")
    }
}

pub enum Change {
    /// The entries, and what was committed when they came.
    Append(Vec<Entry>, Option<LogId>),
    Vote(Vote),
    /// Removes the entries from this index on.
    Truncate(u64),
    Purge(LogId),
}

pub struct Job {
    pub change: Change,
    pub done: Box<dyn FnOnce(io::Result<()>) + Send>,
}

/// The segment that is being written.
pub struct Tail {
    pub file: Arc<dyn File>,
    pub salt: u64,
    pub end_index: u64,
    pub len: u32,
    pub synced: u32,
    /// The file's length, with the zeros.
    pub filled: u32,
}

impl Tail {
    pub fn create(storage: &dyn Storage, folder: &Path, segment: &Segment) -> io::Result<Self> {
        let path = folder.join(Segment::name(segment.number));
        let create = || {
            let file = storage.create(&path)?;
            file.write_at(0, &segment.header())?;
            file.sync()?;
            storage.sync_folder(folder)?;
            Ok(file)
        };
        Ok(Self::of(create().map_err(about(&path))?, segment))
    }

    /// The file ends with its last record, and is synced.
    pub fn of(file: Arc<dyn File>, segment: &Segment) -> Self {
        let len = segment.len;
        Self { file, salt: segment.salt, end_index: segment.end_index(), len, synced: len, filled: len }
    }
}

pub struct Writer {
    log: Arc<LogFiles>,
    manifest: Manifest,
    tail: Tail,
    /// The records that are yet to be written, and where the entries among them will lie.
    buffer: Vec<u8>,
    offsets: Vec<u32>,
    noted_commit: Option<LogId>,
    is_vouched_for: bool,
    failure: Option<(io::ErrorKind, String)>,
}

impl Writer {
    pub fn new(log: Arc<LogFiles>, manifest: Manifest, tail: Tail) -> Self {
        let (buffer, offsets, noted_commit) = (Vec::new(), Vec::new(), log.contents.lock().committed);
        Self { log, manifest, tail, buffer, offsets, noted_commit, is_vouched_for: false, failure: None }
    }

    pub fn run(mut self, jobs: &Receiver<Job>) {
        loop {
            let (first, is_last) = match jobs.recv_timeout(IDLE) {
                Ok(job) => (Some(job), false),
                Err(error) => (None, error == RecvTimeoutError::Disconnected),
            };
            // With no job behind this reading, the files have the entries that it speaks of.
            let committed = self.log.contents.lock().committed;
            let waiting: Vec<_> = first.into_iter().chain(jobs.try_iter()).collect();
            if !waiting.is_empty() {
                self.work(waiting);
            } else if !self.is_vouched_for || committed != self.noted_commit {
                self.attempt(|writer| writer.vouch(committed));
            }
            if is_last {
                return;
            }
        }
    }

    fn work(&mut self, jobs: Vec<Job>) {
        let mut callbacks = Vec::with_capacity(jobs.len());
        for Job { change, done } in jobs {
            self.attempt(|writer| writer.make(change));
            callbacks.push(done);
        }
        self.attempt(Self::sync);
        self.log.contents.lock().queued.drain(..callbacks.len());
        for done in callbacks {
            done(self.failure.as_ref().map_or(Ok(()), |(kind, text)| Err(io::Error::new(*kind, text.clone()))));
        }
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) {
        if self.failure.is_none() {
            self.failure = work(self).err().map(|error| (error.kind(), error.to_string()));
        }
    }

    fn make(&mut self, change: Change) -> io::Result<()> {
        if !matches!(change, Change::Append(..)) {
            self.sync()?;
        }
        match change {
            Change::Append(entries, committed) => {
                entries.into_iter().try_for_each(|entry| self.append(entry))?;
                if committed != self.noted_commit {
                    self.note_commit(committed);
                }
                Ok(())
            }
            Change::Vote(vote) => {
                self.manifest.vote = Some(vote.into());
                self.store_manifest()
            }
            Change::Truncate(end) => self.truncate(end),
            Change::Purge(last) => self.purge(last),
        }
    }

    fn append(&mut self, entry: Entry) -> io::Result<()> {
        let index = entry.log_id.index;
        if index != self.tail.end_index {
            if self.log.contents.lock().segments.iter().any(|it| !it.offsets.is_empty()) || !self.offsets.is_empty() {
                return Err(io::Error::other(format!("entry {index} would leave a hole in the log")));
            }
            self.restart_at(index)?;
        } else if self.tail.len as usize + self.buffer.len() >= SEGMENT_BYTES {
            self.sync()?;
            self.add_segment(index)?;
            self.store_manifest()?;
        }
        let offset = self.encode(&Record::Entry(entry.into()));
        self.offsets.push(offset);
        self.tail.end_index += 1;
        Ok(())
    }

    fn encode(&mut self, record: &Record) -> u32 {
        let offset = self.tail.len + self.buffer.len() as u32;
        segment::encode(record, self.tail.salt, offset, self.tail.synced, &mut self.buffer);
        offset
    }

    fn note_commit(&mut self, committed: Option<LogId>) {
        self.encode(&Record::Committed(committed.map(Into::into)));
        self.noted_commit = committed;
    }

    /// It needs no sync: if it is lost, a restart only knows less.
    fn vouch(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.note_commit(committed);
        self.is_vouched_for = true;
        self.write()
    }

    fn write(&mut self) -> io::Result<()> {
        let end = self.tail.len + self.buffer.len() as u32;
        if end > self.tail.filled && self.buffer.len() < ZEROS_AHEAD / 4 {
            self.buffer.resize(ZEROS_AHEAD, 0);
        }
        let written = self.tail.file.write_at(self.tail.len.into(), &self.buffer);
        written.map_err(|error| self.about_tail(error))?;
        self.tail.filled = self.tail.filled.max(self.tail.len + self.buffer.len() as u32);
        self.tail.len = end;
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_BUFFER);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.write()?;
        self.tail.file.sync().map_err(|error| self.about_tail(error))?;
        (self.tail.synced, self.is_vouched_for) = (self.tail.len, false);
        let mut contents = self.log.contents.lock();
        let segment = contents.segments.last_mut().expect("a log has a segment");
        segment.offsets.append(&mut self.offsets);
        segment.len = self.tail.len;
        contents.trim_cache(self.tail.end_index);
        Ok(())
    }

    fn about_tail(&self, error: io::Error) -> io::Error {
        about(&self.log.path_of(self.manifest.last_segment))(error)
    }

    fn store_manifest(&self) -> io::Result<()> {
        files::write(&*self.log.storage, &Manifest::path(&self.log.folder), &self.manifest)
    }

    fn add_segment(&mut self, first_index: u64) -> io::Result<()> {
        let segment = Segment::new(self.manifest.last_segment + 1, first_index);
        self.tail = Tail::create(&*self.log.storage, &self.log.folder, &segment)?;
        self.manifest.last_segment = segment.number;
        self.log.contents.lock().segments.push(segment);
        self.noted_commit = None;
        Ok(())
    }

    /// Makes the segments from `first` to `last` the log's only ones.
    fn keep_segments(&mut self, first: u64, last: u64) -> io::Result<()> {
        let before = self.manifest.first_segment..=self.manifest.last_segment;
        (self.manifest.first_segment, self.manifest.last_segment) = (first, last);
        self.store_manifest()?;
        self.log.contents.lock().segments.retain(|segment| (first..=last).contains(&segment.number));
        for number in before.filter(|number| !(first..=last).contains(number)) {
            // What stays behind is removed at the next start.
            _ = self.log.storage.remove(&self.log.path_of(number));
        }
        Ok(())
    }

    /// Drops all entries. The next will have this index.
    fn restart_at(&mut self, index: u64) -> io::Result<()> {
        self.add_segment(index)?;
        self.keep_segments(self.manifest.last_segment, self.manifest.last_segment)
    }

    /// The number of the segment that has, or would get, the entry with this index.
    fn segment_of(&self, index: u64) -> Option<u64> {
        self.log.contents.lock().segments.iter().rfind(|it| it.first_index <= index).map(|it| it.number)
    }

    fn truncate(&mut self, end: u64) -> io::Result<()> {
        if end >= self.tail.end_index {
            return Ok(());
        }
        let Some(number) = self.segment_of(end) else { return self.restart_at(end) };
        if number != self.manifest.last_segment {
            self.keep_segments(self.manifest.first_segment, number)?;
        }
        let file = self.log.storage.open(&self.log.path_of(number)).map_err(|error| self.about_tail(error))?;
        let mut contents = self.log.contents.lock();
        let segment = contents.segments.last_mut().expect("a log has a segment");
        segment.len = segment.offset_of(end);
        segment.offsets.truncate((end - segment.first_index) as usize);
        (self.tail, self.noted_commit) = (Tail::of(file, segment), None);
        drop(contents);
        let file = &self.tail.file;
        file.truncate(self.tail.len.into()).and_then(|()| file.sync()).map_err(|error| self.about_tail(error))
    }

    fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.manifest.purged = Some(last.into());
        if last.index + 1 >= self.tail.end_index {
            return self.restart_at(last.index + 1);
        }
        let first = self.segment_of(last.index + 1).unwrap_or(self.manifest.first_segment);
        self.keep_segments(first, self.manifest.last_segment)
    }
}
