//! The one ordered log of committed writes, in Redis's replication format.
//!
//! A transaction appends while it still holds its locks, so the log's order is a serial order of the transactions.
//! It has two readers, the AOF and the replicas. Each has a lane of its own under the one lock, since a few commands
//! are meant for only one of them. The AOF also gets comments that say how far it reaches in the replicas' stream.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use ruddle_resp::Reply;

use crate::DbIndex;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Readers: u8 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}

/// Begins the comment in an AOF that names a replication offset. All writes up to that offset come before it.
pub const OFFSET_MARK: &str = "#R:";

#[derive(Default)]
pub struct Log {
    readers: AtomicU8,
    end: AtomicU64,
    stream_end: AtomicU64,
    tail: Mutex<Tail>,
}

/// The part that the readers have not taken yet.
#[derive(Default)]
struct Tail {
    aof: Lane,
    stream: Lane,
    /// Woken when the stream next grows.
    senders: Vec<Waker>,
}

#[derive(Default)]
struct Lane {
    bytes: Reply,
    selected: Option<DbIndex>,
}

impl Lane {
    #[inline]
    fn append(&mut self, part: &Part, end: &AtomicU64) {
        let before = self.bytes.len();
        if let Some((first_db, last_db)) = part.dbs
            && self.selected.replace(last_db) != Some(first_db)
        {
            select(&mut self.bytes, first_db);
        }
        if part.commands > 1 {
            self.bytes.bulks(["MULTI"]);
        }
        self.bytes.raw(part.bytes.as_bytes());
        if part.commands > 1 {
            self.bytes.bulks(["EXEC"]);
        }
        end.store(end.load(Ordering::Relaxed) + (self.bytes.len() - before) as u64, Ordering::Release);
    }

    fn take(&mut self, into: &mut Vec<u8>) {
        if into.is_empty() {
            std::mem::swap(into, self.bytes.buffer());
        } else {
            into.append(self.bytes.buffer());
        }
    }
}

impl Log {
    #[inline]
    pub fn readers(&self) -> Readers {
        Readers::from_bits_retain(self.readers.load(Ordering::Relaxed))
    }

    /// Whether the AOF reads the log.
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.readers().contains(Readers::AOF)
    }

    /// Transactions look at this when they lock. To miss none, turn it on while holding all shards.
    pub fn set_enabled(&self, enabled: bool) {
        self.set_reader(Readers::AOF, enabled);
    }

    fn set_reader(&self, reader: Readers, reads: bool) {
        match reads {
            true => self.readers.fetch_or(reader.bits(), Ordering::Relaxed),
            false => self.readers.fetch_and(!reader.bits(), Ordering::Relaxed),
        };
    }

    /// How many bytes the AOF was ever given. Whatever a finished command may have seen lies before this position.
    #[inline]
    pub fn end(&self) -> u64 {
        self.end.load(Ordering::Acquire)
    }

    /// Moves the AOF's bytes not taken yet, which are whole transactions, to `into`. Returns the position of their end.
    pub fn take(&self, into: &mut Vec<u8>) -> u64 {
        let mut tail = self.tail.lock();
        if !tail.aof.bytes.is_empty() && self.readers().is_all() {
            self.append_mark(&mut tail, self.stream_end());
        }
        tail.aof.take(into);
        self.end()
    }

    /// Has the AOF say that it holds all writes up to this replication offset. A primary's writes need no such call.
    pub fn mark_offset(&self, offset: u64) {
        if self.is_enabled() {
            self.append_mark(&mut self.tail.lock(), offset);
        }
    }

    /// Adds a line that begins with `#` to the AOF, which reads the log.
    pub fn comment(&self, line: &str) {
        let mut tail = self.tail.lock();
        [line, "\r\n"].iter().for_each(|part| tail.aof.bytes.raw(part.as_bytes()));
        self.end.fetch_add(line.len() as u64 + 2, Ordering::Release);
    }

    fn append_mark(&self, tail: &mut Tail, offset: u64) {
        let (bytes, mut digits) = (&mut tail.aof.bytes, itoa::Buffer::new());
        let before = bytes.len();
        [OFFSET_MARK, digits.format(offset), "\r\n"].iter().for_each(|part| bytes.raw(part.as_bytes()));
        self.end.fetch_add((bytes.len() - before) as u64, Ordering::Release);
    }

    /// Returns the end position, from which on the log can be read alone: the next entry selects its database.
    pub fn cut(&self) -> u64 {
        let mut tail = self.tail.lock();
        tail.aof.selected = None;
        self.end()
    }

    /// Begins the stream for replicas at `offset`, or ends it. What was not taken is dropped. Hold all shards.
    pub fn set_stream(&self, offset: Option<u64>) {
        let mut tail = self.tail.lock();
        tail.stream = Lane::default();
        self.stream_end.store(offset.unwrap_or(0), Ordering::Release);
        self.set_reader(Readers::REPLICAS, offset.is_some());
    }

    /// The replication offset.
    #[inline]
    pub fn stream_end(&self) -> u64 {
        self.stream_end.load(Ordering::Acquire)
    }

    /// As [`Self::take`], for the replicas.
    pub fn take_stream(&self, into: &mut Vec<u8>) {
        self.tail.lock().stream.take(into);
    }

    /// Takes the stream and cuts it in one step, which a `PUBLISH` cannot come between although it locks no shard.
    pub fn take_and_cut_stream(&self, into: &mut Vec<u8>) {
        let mut tail = self.tail.lock();
        tail.stream.take(into);
        tail.stream.selected = None;
    }

    /// Has `waker` woken when the stream next grows, which may be now.
    pub fn await_stream(&self, waker: &Waker) {
        let mut tail = self.tail.lock();
        if !tail.stream.bytes.is_empty() {
            waker.wake_by_ref();
        } else if !tail.senders.iter().any(|known| known.will_wake(waker)) {
            tail.senders.push(waker.clone());
        }
    }

    /// Wakes those who await the stream, for bytes that have reached it in another way.
    pub fn wake_senders(&self) {
        self.tail.lock().senders.drain(..).for_each(Waker::wake);
    }

    /// Tells the replicas something that concerns no database, and is no part of a transaction.
    pub fn tell_replicas(&self, command: &[&str]) {
        let mut part = Part { commands: 1, ..Part::default() };
        part.bytes.bulks(command);
        self.append_parts(&Part::default(), &part);
    }

    pub(crate) fn append(&self, entry: &mut LogEntry) {
        let LogEntry { shared, for_replicas, is_split } = entry;
        self.append_parts(shared, if *is_split { for_replicas } else { shared });
        shared.clear();
        if std::mem::take(is_split) {
            for_replicas.clear();
        }
    }

    #[inline]
    fn append_parts(&self, for_aof: &Part, for_replicas: &Part) {
        let mut tail = self.tail.lock();
        let readers = self.readers();
        if readers.contains(Readers::AOF) && for_aof.commands > 0 {
            tail.aof.append(for_aof, &self.end);
        }
        if readers.contains(Readers::REPLICAS) && for_replicas.commands > 0 {
            tail.stream.append(for_replicas, &self.stream_end);
            if !tail.senders.is_empty() {
                let senders = std::mem::take(&mut tail.senders);
                drop(tail);
                senders.into_iter().for_each(Waker::wake);
            }
        }
    }
}

/// The commands that one transaction has logged so far.
#[derive(Default)]
pub(crate) struct LogEntry {
    /// For both readers, or once the entry is split, for the AOF.
    shared: Part,
    for_replicas: Part,
    is_split: bool,
}

impl LogEntry {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shared.commands == 0 && !self.is_split
    }

    /// Adds a command for those of the log's `readers` that are `wanted`, of whom there are some.
    pub fn push(&mut self, db: DbIndex, command: &[impl AsRef<[u8]>], wanted: Readers, readers: Readers) {
        if !self.is_split && !wanted.contains(readers) {
            self.split();
        }
        if !self.is_split || wanted.contains(Readers::AOF) {
            self.shared.push(db, command);
        }
        if self.is_split && wanted.contains(Readers::REPLICAS) {
            self.for_replicas.push(db, command);
        }
    }

    #[cold]
    fn split(&mut self) {
        self.for_replicas.bytes.raw(self.shared.bytes.as_bytes());
        (self.for_replicas.commands, self.for_replicas.dbs) = (self.shared.commands, self.shared.dbs);
        self.is_split = true;
    }
}

#[derive(Default)]
struct Part {
    bytes: Reply,
    commands: usize,
    /// The databases of the first command and of the last.
    dbs: Option<(DbIndex, DbIndex)>,
}

impl Part {
    fn push(&mut self, db: DbIndex, command: &[impl AsRef<[u8]>]) {
        let (_, last_db) = self.dbs.get_or_insert((db, db));
        if std::mem::replace(last_db, db) != db {
            select(&mut self.bytes, db);
        }
        self.bytes.bulks(command);
        self.commands += 1;
    }

    #[inline]
    fn clear(&mut self) {
        self.bytes.truncate(0);
        (self.commands, self.dbs) = (0, None);
    }
}

fn select(bytes: &mut Reply, db: DbIndex) {
    bytes.bulks(["SELECT", itoa::Buffer::new().format(db.0)]);
}
