//! One unbroken time of leading: the batches that it has run, from the engine's log until they are committed.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use ruddle_keyspace::{EntryNumber, Keyspace};
use ruddle_raft::{Committed, Identity, Leadership, Piece, Position, Step};
use tokio::sync::Notify;

/// No entry is longer, so a follower syncs and answers many times while a large value arrives.
const PIECE_BYTES: usize = 256 << 10;

/// Transactions gather for the next batch while this many are on their way.
const BATCHES_IN_FLIGHT: usize = 8;

/// They also do until the latest batch is committed or this old. A batch costs the members as much as twenty-five requests,
/// so several in flight pay only where the network or the disk is slow.
const GATHERING: Duration = Duration::from_millis(2);

const BYTES_IN_FLIGHT: usize = 4 << 20;

/// For so many of the latest batches it is known which followers have them.
const REMEMBERED_BATCHES: usize = 1024;

pub struct Reign {
    pub id: u64,
    pub leadership: Leadership,
    queue: Mutex<Queue>,
    /// Whether the proposer has room for a batch, and must be told when there is one.
    pub is_hungry: AtomicBool,
    pub writes_wanted: Notify,
    pub round_wanted: Notify,
}

/// When the next batch may be taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Now,
    At(Instant),
    AfterCommit,
}

struct Pending {
    piece: Piece,
    /// Whether its bytes are a part of a long batch, which Raft's cache must not keep alive.
    is_part: bool,
    taken: Instant,
    /// What its commit releases.
    last_entry: Option<EntryNumber>,
    /// A snapshot that waits for it.
    snapshot: Option<mpsc::Sender<Position>>,
}

#[derive(Default)]
struct Queue {
    pending: VecDeque<Pending>,
    /// How many of those have been proposed.
    proposed: usize,
    bytes: usize,
    last_number: u64,
    /// How far the commits have been followed, and the last piece of this reign among them.
    seen: Position,
    committed: Position,
    /// Whether the engine's log holds writes of this reign.
    takes_log: bool,
    buffer: Vec<u8>,
    /// The indexes of committed batches, each with its last entry.
    batches: VecDeque<(u64, EntryNumber)>,
}

impl Queue {
    fn room(&self) -> Room {
        match self.pending.back() {
            _ if self.pending.len() >= BATCHES_IN_FLIGHT => Room::AfterCommit,
            Some(last) if last.taken.elapsed() < GATHERING => Room::At(last.taken + GATHERING),
            _ => Room::Now,
        }
    }
}

impl Reign {
    pub fn new(leadership: Leadership, time_ms: i64) -> Self {
        let id = Identity::random_id();
        let piece = Piece { reign: id, time_ms, ends_batch: true, ..Piece::default() };
        let opening = Pending { piece, is_part: false, taken: Instant::now(), last_entry: None, snapshot: None };
        let queue = Mutex::new(Queue { pending: [opening].into(), ..Queue::default() });
        let (is_hungry, writes_wanted, round_wanted) = Default::default();
        Self { id, leadership, queue, is_hungry, writes_wanted, round_wanted }
    }

    /// The data is at `position`, where the reign's first piece lies, and all shards are locked.
    pub fn begin(&self, position: Position, keyspace: &Keyspace) {
        keyspace.log().set_leading(true);
        keyspace.log().cut();
        keyspace.set_follower(false);
        let mut queue = self.queue.lock();
        (queue.takes_log, queue.committed, queue.seen.time_ms) = (true, position, position.time_ms);
        queue.batches.push_back((position.index, keyspace.log().released()));
    }

    /// Makes the last batch. All shards are locked.
    pub fn close(&self, keyspace: &Keyspace) {
        let mut queue = self.queue.lock();
        self.take_batch(&mut queue, keyspace, None);
        queue.takes_log = false;
        keyspace.set_follower(true);
        keyspace.log().set_leading(false);
        self.writes_wanted.notify_one();
    }

    /// Ends a batch at this instant, for which all shards are locked. The receiver gets its position once it is committed.
    pub fn cut(&self, keyspace: &Keyspace) -> Option<mpsc::Receiver<Position>> {
        let ((sender, receiver), mut queue) = (mpsc::channel(), self.queue.lock());
        self.take_batch(&mut queue, keyspace, Some(sender));
        self.writes_wanted.notify_one();
        queue.takes_log.then_some(receiver)
    }

    fn take_batch(&self, queue: &mut Queue, keyspace: &Keyspace, mut snapshot: Option<mpsc::Sender<Position>>) {
        if !queue.takes_log {
            return;
        }
        let last_entry = keyspace.log().take_batch(&mut queue.buffer);
        if queue.buffer.is_empty() && snapshot.is_none() {
            return;
        }
        let is_part = queue.buffer.len() > PIECE_BYTES;
        let mut rest =
            if is_part { std::mem::take(&mut queue.buffer).into() } else { Bytes::copy_from_slice(&queue.buffer) };
        queue.buffer.clear();
        queue.bytes += rest.len();
        let (taken, time_ms) = (Instant::now(), keyspace.clock.now().0);
        loop {
            let (bytes, ends_batch) = (rest.split_to(rest.len().min(PIECE_BYTES)), rest.is_empty());
            queue.last_number += 1;
            let piece = Piece { reign: self.id, number: queue.last_number, time_ms, ends_batch, bytes };
            let (last_entry, snapshot) = (ends_batch.then_some(last_entry), snapshot.take_if(|_| ends_batch));
            queue.pending.push_back(Pending { piece, is_part, taken, last_entry, snapshot });
            if ends_batch {
                return;
            }
        }
    }

    /// Gives `propose` the pieces that are due.
    pub fn next_pieces(&self, keyspace: &Keyspace, mut propose: impl FnMut(Piece)) -> Room {
        let mut queue = self.queue.lock();
        if queue.room() == Room::Now {
            self.take_batch(&mut queue, keyspace, None);
        }
        let mut in_flight: usize = queue.pending.range(..queue.proposed).map(|it| it.piece.bytes.len()).sum();
        while in_flight < BYTES_IN_FLIGHT
            && let Some(Pending { piece, is_part, .. }) = queue.pending.get(queue.proposed)
        {
            in_flight += piece.bytes.len();
            let bytes = if *is_part { Bytes::copy_from_slice(&piece.bytes) } else { piece.bytes.clone() };
            propose(Piece { bytes, ..*piece });
            queue.proposed += 1;
        }
        queue.room()
    }

    pub fn is_pending(&self, number: u64) -> bool {
        self.queue.lock().pending.front().is_some_and(|first| first.piece.number <= number)
    }

    /// Has every piece that is not committed proposed again.
    pub fn rewind(&self) {
        let mut queue = self.queue.lock();
        queue.proposed = 0;
        if crate::sabotage::Sabotage::DropRefusedBatches.is_on() {
            queue.bytes = 0;
            queue.pending.iter_mut().for_each(|pending| pending.piece.bytes.clear());
        }
    }

    /// Follows the log's commits. Returns the last entry that they release, and tells `timed` how long each batch took.
    pub fn note_commits(&self, entries: &[Committed], mut timed: impl FnMut(Duration)) -> Option<EntryNumber> {
        let (mut queue, mut released) = (self.queue.lock(), None);
        for Committed { index, piece } in entries {
            if queue.seen.advance(*index, piece.as_ref()) == Step::Ignored || queue.seen.reign != self.id {
                continue;
            }
            let Some(pending) = queue.pending.pop_front() else { continue };
            queue.committed = queue.seen;
            queue.proposed = queue.proposed.saturating_sub(1);
            queue.bytes -= pending.piece.bytes.len();
            if let Some(entry) = pending.last_entry {
                released = Some(entry);
                timed(pending.taken.elapsed());
                if queue.batches.len() == REMEMBERED_BATCHES {
                    queue.batches.pop_front();
                }
                queue.batches.push_back((*index, entry));
            }
            if let Some(snapshot) = pending.snapshot {
                // A snapshot that has failed waits no more.
                _ = snapshot.send(queue.committed);
            }
        }
        released
    }

    pub fn uncommitted_bytes(&self) -> usize {
        self.queue.lock().bytes
    }

    /// Whether it runs nothing more, and all that it has run is committed.
    pub fn is_settled(&self) -> bool {
        let queue = self.queue.lock();
        !queue.takes_log && queue.pending.is_empty()
    }

    /// The last entry of the engine's log that a node has if it has Raft's up to `index`.
    pub fn entry_at(&self, index: u64) -> Option<EntryNumber> {
        let queue = self.queue.lock();
        let count = queue.batches.partition_point(|&(at, _)| at <= index);
        Some(queue.batches.get(count.checked_sub(1)?)?.1)
    }

    /// Gives up what is not committed. Returns the last piece that is, and the number of the last that was run.
    pub fn end(&self) -> (Position, u64) {
        let mut queue = self.queue.lock();
        (queue.pending, queue.proposed, queue.bytes) = (VecDeque::new(), 0, 0);
        (queue.committed, queue.last_number)
    }
}
