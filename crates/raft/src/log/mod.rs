//! Raft's log and vote, behind the storage trait.
//!
//! The `raft-log` crate opens its files itself, so no test could make its writes and syncs fail, and it cannot tell a
//! torn tail from damage. This log can, and leaves the disk to a thread of its own.

mod contents;
mod open;
mod segment;
mod writer;

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use ruddle_persist::storage::Storage;
use tokio::sync::oneshot;

use crate::files::OpenError;
use crate::{Entry, LogId, Types, Vote};
use contents::Found;
pub use contents::LogFiles;
pub use open::{create, read_segment};
pub use segment::{Record, Segment};
pub use writer::Manifest;
use writer::{Change, Job};

pub struct LogStore {
    pub files: Arc<LogFiles>,
    jobs: mpsc::Sender<Job>,
}

impl LogStore {
    /// The thread ends when the store has been dropped and all is written.
    pub fn open(storage: &Arc<dyn Storage>, folder: &Path) -> Result<(Self, JoinHandle<()>), OpenError> {
        let ((files, writer), (jobs, queue)) = (open::open(storage, folder)?, mpsc::channel());
        let thread = thread::Builder::new().name("group-log".into()).spawn(move || writer.run(&queue))?;
        Ok((Self { files, jobs }, thread))
    }

    fn submit(&self, change: Change, done: impl FnOnce(io::Result<()>) + Send + 'static) -> io::Result<()> {
        self.files.contents.lock().queued.push_back(Instant::now());
        self.jobs.send(Job { change, done: Box::new(done) }).map_err(|_| writer_is_gone())
    }

    async fn make(&self, change: Change) -> io::Result<()> {
        let (sender, outcome) = oneshot::channel();
        self.submit(change, |result| _ = sender.send(result))?;
        outcome.await.map_err(|_| writer_is_gone())?
    }
}

fn writer_is_gone() -> io::Error {
    io::Error::other("the log's thread has failed")
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Reader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.files.contents.lock();
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id: contents.last })
    }

    async fn get_log_reader(&mut self) -> Reader {
        Reader(Arc::clone(&self.files))
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.make(Change::Vote(*vote)).await?;
        self.files.contents.lock().vote = Some(*vote);
        Ok(())
    }

    /// It reaches the file with the next entries, or when there are none for a while.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.files.contents.lock().committed = committed;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.files.contents.lock().committed)
    }

    async fn append<I: IntoIterator<Item = Entry> + Send>(
        &mut self,
        entries: I,
        flushed: IOFlushed<Types>,
    ) -> io::Result<()> {
        let entries: Vec<_> = entries.into_iter().collect();
        let mut contents = self.files.contents.lock();
        for entry in &entries {
            contents.push(entry.clone());
        }
        let committed = contents.committed;
        drop(contents);
        self.submit(Change::Append(entries, committed), |result| flushed.io_completed(result))
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.files.contents.lock().truncate_after(last);
        self.make(Change::Truncate(last.next_index())).await
    }

    /// Raft does not wait for the files to go. A failure shows in the next write.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.files.contents.lock().purge(last);
        self.submit(Change::Purge(last), drop)
    }
}

pub struct Reader(Arc<LogFiles>);

impl Reader {
    async fn read_some(&self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        match self.0.find(range) {
            Found::Entries(entries) => Ok(entries),
            Found::InFile(extent) => {
                let files = Arc::clone(&self.0);
                tokio::task::spawn_blocking(move || files.read_extent(extent)).await?
            }
        }
    }
}

impl RaftLogReader<Types> for Reader {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        let mut start = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        let mut all = Vec::new();
        while start < end {
            let entries = self.read_some(start..end).await?;
            let Some(last) = entries.last() else { break };
            start = last.log_id.index + 1;
            all.extend(entries);
        }
        Ok(all)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read_some(start..end).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.contents.lock().vote)
    }
}
