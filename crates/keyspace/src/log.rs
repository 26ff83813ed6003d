//! The one ordered log of committed writes, in Redis's replication format.
//!
//! An entry is one transaction. It is appended under the transaction's locks, so the log's order is a serial order of
//! the transactions. It has a number, and names its database, so it can be read without the entries before it.
//!
//! The log has two readers, the AOF and the replicas. Each has a buffer of its own under the one lock, since a few
//! commands are meant for only one of them. While nothing reads it there are no entries, and so no numbers: counting
//! them would have all threads write to one word.
//!
//! An entry in the AOF's buffer is *held* until that reader releases it. Nothing that shows it may leave the process
//! before then. That buffer also gets comments, which say how far it reaches in the replicas' stream.
//!
//! In a group, the leader reads that buffer in the AOF's place, and the AOF can neither take from it nor turn it off.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use ruddle_resp::Reply;
use ruddle_resp::peers::{Identity, Peers};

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

/// The place of an entry in the log, counted from 1 in each run of the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryNumber(pub u64);

impl EntryNumber {
    /// Comes before the first entry, and so is always released.
    pub const NONE: Self = Self(0);
}

#[derive(Default)]
pub struct Log {
    readers: AtomicU8,
    last_held: AtomicU64,
    released: AtomicU64,
    stream_end: AtomicU64,
    /// It is set under the lock of the tail.
    is_for_group: AtomicBool,
    may_have_gaps: AtomicBool,
    tail: Mutex<Tail>,
    /// The oldest release of each other server that has followed the stream.
    followers: Mutex<Vec<Identity>>,
}

/// The part that the readers have not taken yet.
#[derive(Default)]
struct Tail {
    last: EntryNumber,
    aof: Buffer,
    stream: Buffer,
    /// Entries are released in the runs in which they were taken. These are the first entries of runs, each with the
    /// offset at which it starts in the stream.
    run_starts: VecDeque<(EntryNumber, u64)>,
    /// Whether the run that is yet to be taken is among them.
    is_run_listed: bool,
    /// Woken when the stream next grows.
    senders: Vec<Waker>,
}

#[derive(Default)]
struct Buffer {
    bytes: Reply,
    selected: Option<DbIndex>,
}

impl Buffer {
    /// Returns how many bytes that took.
    #[inline]
    fn append(&mut self, part: &Part) -> u64 {
        let before = self.bytes.len();
        if let Some((first_db, last_db)) = part.dbs {
            if self.selected != Some(first_db) {
                select(&mut self.bytes, first_db);
            }
            self.selected = Some(last_db);
        }
        if part.commands > 1 {
            self.bytes.bulks(["MULTI"]);
        }
        self.bytes.raw(part.bytes.as_bytes());
        if part.commands > 1 {
            self.bytes.bulks(["EXEC"]);
        }
        (self.bytes.len() - before) as u64
    }

    fn take(&mut self, into: &mut Vec<u8>) {
        if into.is_empty() {
            std::mem::swap(into, self.bytes.buffer());
        } else {
            into.append(self.bytes.buffer());
        }
    }
}

impl Tail {
    fn forget_runs_up_to(&mut self, released: EntryNumber) {
        while self.run_starts.front().is_some_and(|&(first, _)| first <= released) {
            self.run_starts.pop_front();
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
        if !self.is_for_group() {
            self.set_reader(Readers::AOF, enabled);
        }
    }

    /// The data may change in ways that the AOF is not told of.
    #[cold]
    pub fn note_gap(&self) {
        self.may_have_gaps.store(true, Ordering::Relaxed);
    }

    /// Whether that has been so since the start.
    pub fn may_have_gaps(&self) -> bool {
        self.may_have_gaps.load(Ordering::Relaxed)
    }

    /// As [`Self::set_enabled`], for a member that begins or ceases to lead.
    pub fn set_leading(&self, is_leading: bool) {
        self.set_reader(Readers::AOF, is_leading);
    }

    #[inline]
    fn is_for_group(&self) -> bool {
        self.is_for_group.load(Ordering::Relaxed)
    }

    /// From now on there are no comments, and all that is taken at one time starts in database 0. The AOF is off.
    pub fn give_to_group(&self) {
        let mut tail = self.tail.lock();
        tail.aof = Buffer::default();
        self.is_for_group.store(true, Ordering::Relaxed);
        self.release(self.last_held());
    }

    fn set_reader(&self, reader: Readers, reads: bool) {
        if reads {
            self.readers.fetch_or(reader.bits(), Ordering::Relaxed);
        } else {
            self.readers.fetch_and(!reader.bits(), Ordering::Relaxed);
        }
    }

    /// The last entry that was put into the AOF's buffer. No finished command has seen a later one that is held.
    #[inline]
    pub fn last_held(&self) -> EntryNumber {
        EntryNumber(self.last_held.load(Ordering::Acquire))
    }

    /// The entries up to this one may be shown.
    #[inline]
    pub fn released(&self) -> EntryNumber {
        EntryNumber(self.released.load(Ordering::Acquire))
    }

    /// Releases the entries up to a number that [`Self::take`] has returned.
    pub fn release(&self, number: EntryNumber) {
        self.released.fetch_max(number.0, Ordering::Release);
    }

    /// What [`Self::take`] would return.
    #[inline]
    pub fn last_for_aof(&self) -> EntryNumber {
        if self.is_for_group() { self.released() } else { self.last_held() }
    }

    /// Moves the AOF's entries that were not taken yet to `into`, and returns the number of the last.
    pub fn take(&self, into: &mut Vec<u8>) -> EntryNumber {
        let mut tail = self.tail.lock();
        if self.is_for_group() {
            return self.released();
        } else if !tail.aof.bytes.is_empty() && self.readers().is_all() {
            for part in [OFFSET_MARK, itoa::Buffer::new().format(self.stream_end()), "\r\n"] {
                tail.aof.bytes.raw(part.as_bytes());
            }
        }
        self.take_held(&mut tail, into)
    }

    /// As [`Self::take`], for the leader of a group.
    pub fn take_batch(&self, into: &mut Vec<u8>) -> EntryNumber {
        let mut tail = self.tail.lock();
        tail.aof.selected = Some(DbIndex(0));
        self.take_held(&mut tail, into)
    }

    fn take_held(&self, tail: &mut Tail, into: &mut Vec<u8>) -> EntryNumber {
        tail.aof.take(into);
        tail.is_run_listed = false;
        tail.forget_runs_up_to(self.released());
        self.last_held()
    }

    /// Has the AOF say that it holds all writes up to this replication offset. A primary's writes need no such call.
    pub fn mark_offset(&self, offset: u64) {
        if self.is_enabled() {
            self.comment(&format!("{OFFSET_MARK}{offset}"));
        }
    }

    /// Adds a line that begins with `#` to the AOF, which reads the log. It is an entry of its own.
    pub fn comment(&self, line: &str) {
        let mut tail = self.tail.lock();
        if self.is_for_group() {
            return;
        }
        tail.aof.bytes.raw(line.as_bytes());
        tail.aof.bytes.raw(b"\r\n");
        tail.last.0 += 1;
        self.last_held.store(tail.last.0, Ordering::Release);
    }

    /// How many bytes the AOF has yet to take.
    pub fn untaken_len(&self) -> usize {
        self.tail.lock().aof.bytes.len()
    }

    /// Has the next entry select its database in the AOF, so that a file can begin with it.
    pub fn cut(&self) {
        self.tail.lock().aof.selected = None;
    }

    /// Begins the stream for replicas at `offset`, or ends it. What was not taken is dropped. Hold all shards.
    pub fn set_stream(&self, offset: Option<u64>) {
        let mut tail = self.tail.lock();
        tail.stream = Buffer::default();
        tail.run_starts.clear();
        tail.is_run_listed = false;
        if offset.is_none() {
            self.followers.lock().clear();
        }
        self.stream_end.store(offset.unwrap_or(0), Ordering::Release);
        self.set_reader(Readers::REPLICAS, offset.is_some());
    }

    /// Notes a replica that is not Ruddle. It counts until the stream ends, so that it can go on after a broken link.
    pub fn note_follower(&self, replica: Identity) {
        let mut followers = self.followers.lock();
        match followers.iter_mut().find(|known| known.flavor == replica.flavor) {
            Some(known) => known.release = known.release.min(replica.release),
            None => followers.push(replica),
        }
    }

    pub fn are_followers_among(&self, peers: Peers) -> bool {
        self.followers.lock().iter().all(|follower| follower.is_among(peers))
    }

    /// The replication offset.
    #[inline]
    pub fn stream_end(&self) -> u64 {
        self.stream_end.load(Ordering::Acquire)
    }

    /// The offset at which the first entry that is held starts in the stream, if there is one.
    pub fn first_held_offset(&self) -> Option<u64> {
        let mut tail = self.tail.lock();
        tail.forget_runs_up_to(self.released());
        tail.run_starts.front().map(|&(_, offset)| offset)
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
        for sender in self.tail.lock().senders.drain(..) {
            sender.wake();
        }
    }

    /// Tells the replicas something that concerns no database, and is no part of a transaction.
    pub fn tell_replicas(&self, command: &[&str]) {
        let mut part = Part { commands: 1, ..Part::default() };
        part.bytes.bulks(command);
        self.append_parts(&Part::default(), &part);
    }

    /// Returns the entry's number if it is held.
    pub(crate) fn append(&self, entry: &mut LogEntry) -> Option<EntryNumber> {
        let LogEntry { shared, for_replicas, is_split } = &*entry;
        let held = self.append_parts(shared, if *is_split { for_replicas } else { shared });
        entry.clear();
        held
    }

    #[inline]
    fn append_parts(&self, for_aof: &Part, for_replicas: &Part) -> Option<EntryNumber> {
        let mut tail = self.tail.lock();
        tail.last.0 += 1;
        let (number, readers) = (tail.last, self.readers());
        let is_held = readers.contains(Readers::AOF) && for_aof.commands > 0;
        if is_held {
            tail.aof.append(for_aof);
            self.last_held.store(number.0, Ordering::Release);
        }
        if !readers.contains(Readers::REPLICAS) {
            return is_held.then_some(number);
        }
        let offset = self.stream_end.load(Ordering::Relaxed);
        if is_held && !tail.is_run_listed {
            tail.run_starts.push_back((number, offset));
            tail.is_run_listed = true;
        }
        if for_replicas.commands > 0 {
            self.stream_end.store(offset + tail.stream.append(for_replicas), Ordering::Release);
            if !tail.senders.is_empty() {
                let senders = std::mem::take(&mut tail.senders);
                drop(tail);
                for sender in senders {
                    sender.wake();
                }
            }
        }
        is_held.then_some(number)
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

    #[inline]
    pub fn clear(&mut self) {
        self.shared.clear();
        if self.is_split {
            self.for_replicas.clear();
            self.is_split = false;
        }
    }

    /// Adds a command for those of the log's `readers` that are `wanted`. At least one is.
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
        if *last_db != db {
            *last_db = db;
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
