//! The side of a replica's connection that other threads can reach, and the queue of what goes before its stream.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Condvar, Mutex};
use ruddle_durability::SyncFile;
use ruddle_engine::barrier::Gate;
use ruddle_engine::client::Client;
use ruddle_keyspace::EntryNumber;

/// How much of the stream or of a file goes to the socket at once.
pub const PORTION: usize = 256 << 10;

/// Something that goes before the stream.
#[derive(Clone)]
pub enum Piece {
    Bytes(Arc<[u8]>),
    File(Arc<SyncFile>, Range<u64>),
    EndOfSnapshot { is_diskless: bool },
}

#[derive(Default)]
pub struct Queue {
    pub pieces: VecDeque<Piece>,
    /// Whether the snapshot's first byte has been queued, after which a newline would become part of it.
    has_payload: bool,
    /// The last entry that the snapshot shows. No piece leaves before it is released.
    last_entry: EntryNumber,
}

pub struct ReplicaConnection {
    pub client: Arc<Client>,
    pub queue: Mutex<Queue>,
    /// Signalled when a piece is taken.
    pub room: Condvar,
}

impl PartialEq for ReplicaConnection {
    fn eq(&self, other: &Self) -> bool {
        self.client.id == other.client.id
    }
}

impl ReplicaConnection {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, queue: Mutex::default(), room: Condvar::new() }
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_killed() || self.client.activity.has_ended.load(Relaxed)
    }

    /// Whether the replica is still to be sent some of this file.
    pub fn awaits(&self, file: &Arc<SyncFile>) -> bool {
        let is_of_file = |piece: &Piece| matches!(piece, Piece::File(other, _) if Arc::ptr_eq(file, other));
        self.queue.lock().pieces.iter().any(is_of_file)
    }

    /// Whether the end of a snapshot is queued.
    pub fn has_whole_snapshot(&self) -> bool {
        matches!(self.queue.lock().pieces.back(), Some(Piece::EndOfSnapshot { .. }))
    }

    /// Comes before the first piece of a snapshot that shows the log up to `last_entry`.
    pub fn hold_until(&self, last_entry: EntryNumber) {
        self.queue.lock().last_entry = last_entry;
    }

    pub fn push(&self, piece: Piece, is_payload: bool) {
        let mut queue = self.queue.lock();
        queue.has_payload |= is_payload;
        queue.pieces.push_back(piece);
        drop(queue);
        self.client.wake();
    }

    /// Tells a replica that waits for its snapshot not to give up.
    pub fn keep_alive(&self) {
        let mut queue = self.queue.lock();
        if !queue.has_payload && queue.pieces.is_empty() {
            queue.pieces.push_back(Piece::Bytes(Arc::new(*b"\n")));
            self.client.wake();
        }
    }

    /// The next piece, or the next portion of a file. An error has the entry that the snapshot waits for.
    pub fn pop(&self, gate: &Gate) -> Result<Option<Piece>, EntryNumber> {
        let mut queue = self.queue.lock();
        if !gate.is_released(queue.last_entry) {
            return Err(queue.last_entry);
        }
        if let Some(Piece::File(file, range)) = queue.pieces.front_mut()
            && range.end - range.start > PORTION as u64
        {
            range.start += PORTION as u64;
            return Ok(Some(Piece::File(Arc::clone(file), range.start - PORTION as u64..range.start)));
        }
        self.room.notify_all();
        Ok(queue.pieces.pop_front())
    }
}
