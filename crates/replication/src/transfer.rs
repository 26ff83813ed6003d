//! Passing one snapshot to the replicas that share it.
//!
//! Without a disk, the walk goes at the pace of the slowest replica. But old values pile up for a walk that falls
//! behind, and other jobs wait for its end. So when either is at stake, the rest goes to a file at full speed, and each
//! replica reads that at its own. If the disk has no room to spare, the walk waits until its snapshot overflows.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ruddle_durability::{Bookmark, ReplicaSnapshot, SendError, SyncFile};
use ruddle_resp::peers::{Module, Peers};
use ruddle_topology::replication::{Format, Id, Position, Stage};

use crate::Replication;
use crate::connection::{Piece, ReplicaConnection};

/// The most that one piece in memory holds, and how many may wait for one replica.
const LARGEST_PIECE: usize = 256 << 10;
const MOST_QUEUED: usize = 16;

/// A replica that takes no piece for this long is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// How soon a walk that is behind is noticed.
const WAIT_STEP: Duration = Duration::from_millis(1);

const WITH_SEARCH: Peers = Peers::redis(7, 2).with(Module::Search);

/// Sends the search indexes as commands behind a snapshot, from which Redis cannot read them.
///
/// A replica cannot add to its primary's stream, so it does that once it is promoted.
pub fn send_owed_indexes(replication: &Replication) {
    let engine = &replication.engine;
    if !replication.state.lock().owes_indexes || engine.keyspace.is_replica() || engine.is_paused() {
        return;
    }
    engine.with_global_lock(|cx| {
        if !engine.keyspace.is_replica() {
            replication.state.lock().owes_indexes = false;
            engine.stored_states().iter().for_each(|state| state.restate(cx));
        }
    });
}

/// Passes the snapshot to the replicas whose turn it is, if there still are any.
pub fn send_snapshot(replication: &Replication, snapshot: &mut ReplicaSnapshot) -> io::Result<()> {
    let Some(mut transfer) = Transfer::begin(replication, snapshot) else { return Ok(()) };
    match snapshot.write(transfer.format, transfer.bookmark, &mut transfer) {
        Ok(()) => transfer.finish(),
        Err(SendError::Unreadable(cause)) => {
            transfer.refuse(cause);
            Ok(())
        }
        Err(SendError::Io(error)) => Err(error),
    }
}

/// Drops the chosen ones among the replicas that are getting a snapshot. It needs nothing of the snapshot's thread.
pub fn drop_receivers(replication: &Replication, reason: &str, is_chosen: impl Fn(&ReplicaConnection) -> bool) {
    replication.with_state(|state, _| {
        for replica in state.machine.replicas.all() {
            if replica.stage == Stage::ReceivingSnapshot && is_chosen(&replica.link) {
                tracing::warn!("Disconnecting the replica {}: {reason}", replica.address());
                replica.link.client.kill();
            }
        }
    });
}

/// Dropping it unfinished disconnects the replicas.
struct Transfer<'r> {
    replication: &'r Replication,
    format: Format,
    bookmark: Bookmark,
    receivers: Vec<Arc<ReplicaConnection>>,
    mark: Id,
    file: Option<Arc<SyncFile>>,
    may_spill: bool,
}

impl<'r> Transfer<'r> {
    /// Promises the snapshot, whose instant is the present, to the replicas whose turn it is.
    ///
    /// A replica that could not load it is dropped, and is told why when it asks again.
    fn begin(replication: &'r Replication, snapshot: &ReplicaSnapshot) -> Option<Self> {
        let mark = Id::random(&mut fastrand::Rng::new());
        let (format, bookmark, receivers) = replication.with_state(|state, now_ms| {
            state.machine.replicas.retain(|replica| {
                let is_waiting = replica.stage == Stage::AwaitingSnapshot && replica.profile.is_screened();
                let is_refused = is_waiting && snapshot.obstacle(replica.profile.identity()).is_some();
                if is_refused {
                    replica.link.client.kill();
                }
                !is_refused
            });
            let format = state.machine.replicas.due_snapshot(&state.machine.limits, now_ms)?;
            let bookmark = state.bookmark(replication.engine.keyspace.log(), now_ms)?;
            let Position { id, offset } = bookmark.position;
            state.is_transferring = true;
            let mut receivers = Vec::new();
            for replica in state.machine.begin_snapshot(format, now_ms) {
                replica.link.hold_until(snapshot.last_entry());
                state.owes_indexes |= replica.profile.is_screened()
                    && !replica.profile.snapshot_only
                    && replica.profile.identity().is_among(WITH_SEARCH);
                if !replica.profile.is_mute {
                    replica.link.push(text(format!("+FULLRESYNC {id} {offset}\r\n")), false);
                }
                receivers.push(Arc::clone(&replica.link));
            }
            Some((format, bookmark, receivers))
        })?;
        let target = if format.is_diskless { "replicas sockets" } else { "disk" };
        tracing::info!("Starting BGSAVE for SYNC with target: {target}");
        let transfer = Self { replication, format, bookmark, receivers, mark, file: None, may_spill: true };
        if format.is_diskless {
            transfer.send(text(format!("$EOF:{mark}\r\n")));
        }
        Some(transfer)
    }

    fn finish(mut self) -> io::Result<()> {
        if self.format.is_diskless {
            self.send(text(self.mark.to_string()));
        } else {
            let file = self.open_file()?;
            let len = file.size();
            self.send(text(format!("${len}\r\n")));
            self.send(Piece::File(file, 0..len));
        }
        self.send(Piece::EndOfSnapshot { is_diskless: self.format.is_diskless });
        self.receivers.clear();
        Ok(())
    }

    /// Breaks the snapshot off, since it holds something that its replicas cannot load.
    fn refuse(self, cause: &str) {
        self.replication.with_state(|state, now_ms| {
            for replica in state.machine.replicas.all().iter().filter(|replica| self.receivers.contains(&replica.link))
            {
                tracing::warn!("Disconnecting the replica {} ({}): {cause}", replica.address(), self.format.identity);
                state.refusals.note_dropped(&replica.profile, cause.into(), None, now_ms);
            }
        });
    }

    fn send(&self, piece: Piece) {
        for receiver in &self.receivers {
            receiver.push(piece.clone(), true);
        }
    }

    fn open_file(&mut self) -> io::Result<Arc<SyncFile>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.replication.durability.create_sync_file()?,
        };
        Ok(Arc::clone(self.file.insert(file)))
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = self.open_file()?;
        let range = self.replication.durability.append_to_sync_file(&file, bytes)?;
        if self.format.is_diskless {
            self.send(Piece::File(file, range));
        }
        Ok(())
    }

    /// Returns false if the bytes should go to the file instead.
    fn await_room(&self) -> io::Result<bool> {
        let patience = Duration::from_secs(self.replication.engine.settings.load().repl_timeout) / 2;
        for receiver in &self.receivers {
            let start = Instant::now();
            let mut queue = receiver.queue.lock();
            while queue.pieces.len() >= MOST_QUEUED && !receiver.is_closed() {
                if self.replication.durability.is_job_cancelled() {
                    return Err(io::Error::other("it was cancelled"));
                } else if self.may_spill
                    && (self.replication.engine.keyspace.snapshot_is_behind() || start.elapsed() > LONGEST_WAIT)
                {
                    return Ok(false);
                } else if start.elapsed() > patience
                    && self.receivers.iter().any(|it| it != receiver && !it.is_closed())
                {
                    // The others get nothing meanwhile, and would time out together with this one.
                    let address = &receiver.client.peer.address;
                    tracing::warn!("Disconnecting the replica {address}: it holds up a snapshot that others share");
                    receiver.client.kill();
                }
                receiver.room.wait_for(&mut queue, WAIT_STEP);
            }
        }
        Ok(true)
    }
}

fn text(text: String) -> Piece {
    Piece::Bytes(text.into_bytes().into())
}

impl Write for Transfer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(LARGEST_PIECE)];
        self.receivers.retain(|receiver| !receiver.is_closed());
        if self.receivers.is_empty() {
            self.replication.durability.cancel_sync();
            return Err(io::Error::other("its replicas have gone"));
        } else if !self.format.is_diskless {
            self.spill(bytes)?;
        } else if self.file.is_none() && self.await_room()? {
            self.send(Piece::Bytes(bytes.into()));
        } else if let Err(error) = self.spill(bytes) {
            tracing::warn!("The snapshot has to wait for a slow replica, since no file can take it: {error}");
            (self.file, self.may_spill) = (None, false);
            return self.write(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        for receiver in &self.receivers {
            receiver.client.kill();
        }
        self.replication.state.lock().is_transferring = false;
    }
}
