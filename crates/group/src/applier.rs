//! The thread that brings the committed log into the data, and that switches the keyspace between following and leading.
//!
//! A leader's data is ahead of the committed log, and there is no undo. When its reign ends, the pieces that it has run
//! may still commit. It passes over them as they do, and is a follower again with the last. If another reign opens first,
//! the rest never will, and it loads the snapshot and the log anew. It shows and saves nothing in between.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};

use parking_lot::Mutex;
use ruddle_engine::{Condition, ServerContext};
use ruddle_raft::{Committed, Listener, Piece, Position, SnapshotFile, Step, Store};

use crate::Group;
use crate::reign::Reign;
use crate::sabotage::Sabotage;
use crate::standing::{CatchUp, Phase};

/// What the applier shares with the rest of the member.
#[derive(Default)]
pub struct Feed {
    pub committed_index: AtomicU64,
    /// 0 while the data is not that of the committed log.
    pub applied_index: AtomicU64,
    /// What the data is, unless it is a leader's or is unfit. It changes under the global lock.
    pub applied: Mutex<Option<Position>>,
    pub trouble: Mutex<Option<Trouble>>,
    pub thread: OnceLock<Thread>,
    pub is_stopping: AtomicBool,
}

#[derive(Clone, Debug)]
pub enum Trouble {
    /// The node's files are not what it has written.
    Damaged(String),
    Unreadable(String),
    /// The files are sound, and this server cannot take what they hold.
    Unappliable(String),
}

impl Trouble {
    pub fn text(&self) -> &str {
        let (Self::Damaged(text) | Self::Unreadable(text) | Self::Unappliable(text)) = self;
        text
    }
}

impl Feed {
    pub fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}

/// Takes Raft's commits to the reign, if there is one, and otherwise to the applier.
pub struct Commits(pub Arc<Group>, pub Arc<Feed>);

impl Listener for Commits {
    fn committed(&self, entries: &[Committed]) {
        let Self(group, feed) = self;
        let reign = group.standing.lock().reign.clone();
        if let Some((reign, _)) = &reign
            && let Some(entry) = reign.note_commits(entries, |took| group.counts.note_commit(took))
        {
            group.release(entry);
        }
        feed.committed_index.fetch_max(entries.last().map_or(0, |entry| entry.index), Release);
        if reign.is_none_or(|(_, phase)| phase == Phase::Opening) {
            feed.wake();
        }
    }

    fn snapshot_installed(&self, index: u64) {
        self.1.committed_index.fetch_max(index, Release);
        self.1.wake();
    }
}

pub struct Applier<'a> {
    group: &'a Group,
    store: &'a Store,
    feed: &'a Feed,
    /// None while the data must be loaded.
    position: Option<Position>,
    /// The pieces so far of a long batch.
    batch: Vec<u8>,
    /// The number of the last piece that this server has run as the leader, while that is not committed.
    ahead_until: Option<u64>,
}

impl<'a> Applier<'a> {
    /// `position` is what the data is already, if it is anything.
    pub fn new(group: &'a Group, store: &'a Store, feed: &'a Feed, position: Option<Position>) -> Self {
        let applier = Self { group, store, feed, position, batch: Vec::new(), ahead_until: None };
        applier.publish();
        applier
    }

    pub fn run(mut self) {
        let feed = self.feed;
        while !feed.is_stopping.load(Acquire) {
            match self.advance(feed.committed_index.load(Acquire)) {
                Ok(true) => {}
                Ok(false) => thread::park(),
                Err(trouble) => {
                    self.forget_position();
                    *feed.trouble.lock() = Some(trouble);
                    return;
                }
            }
        }
    }

    /// Takes a step towards the entry at `end`. Returns false if there is none to take.
    pub fn advance(&mut self, end: u64) -> Result<bool, Trouble> {
        let Some(snapshot) = self.store.snapshot() else { return Ok(false) };
        let Some(position) = self.position.filter(|position| position.index >= snapshot.position().index) else {
            return self.load(&snapshot).map(|()| true);
        };
        // A reign lasts as long as this call, and must not keep the file of a snapshot that has been replaced.
        drop(snapshot);
        if position.index >= end {
            return Ok(false);
        }
        let entries = self.store.read(position.index + 1..end + 1);
        let entries = entries.map_err(|error| Trouble::Unreadable(error.to_string()))?;
        if entries.is_empty() {
            return Ok(false);
        }
        let opened = self.group.engine.with_global_lock(|cx| self.apply(cx, position, &entries))?;
        if let Some((reign, position)) = opened.zip(self.position) {
            self.lead(&reign, position);
        }
        Ok(true)
    }

    /// Tells the others what the data is. In the middle of a long batch it still is what it was before that.
    fn publish(&self) {
        let position = self.position.filter(|_| self.ahead_until.is_none());
        self.group.engine.conditions.set_delaying(Condition::Uncommitted, position.is_none());
        if self.batch.is_empty() {
            *self.feed.applied.lock() = position;
        }
        self.feed.applied_index.store(position.map_or(0, |position| position.index), Relaxed);
    }

    fn forget_position(&mut self) {
        (self.position, self.batch, self.ahead_until) = (None, Vec::new(), None);
        self.group.update(|standing| {
            self.publish();
            standing.catch_up = CatchUp::Unknown;
        });
    }

    fn load(&mut self, snapshot: &SnapshotFile) -> Result<(), Trouble> {
        self.forget_position();
        let (group, path) = (self.group, &snapshot.path);
        let loaded = group.engine.with_global_lock(|cx| {
            group.durability.load_checkpoint(cx, path, snapshot.size())?;
            self.position = Some(snapshot.position());
            self.settle();
            Ok::<_, std::io::Error>(())
        });
        group.note_time(snapshot.position().time_ms);
        loaded.map_err(|error| match snapshot.is_intact() {
            Ok(true) => Trouble::Unappliable(format!("it cannot load {path:?}: {error}")),
            Ok(false) => Trouble::Damaged(format!("{path:?} does not match its checksum")),
            Err(error) => Trouble::Unreadable(error.to_string()),
        })
    }

    /// The data has nothing that is not committed, so nothing that shows it needs to be held.
    fn settle(&mut self) {
        self.ahead_until = None;
        let log = self.group.engine.keyspace.log();
        log.release(log.last_held());
        self.publish();
    }

    /// Returns this server's reign, if that opens.
    fn apply(
        &mut self,
        cx: &mut ServerContext,
        mut position: Position,
        entries: &[Committed],
    ) -> Result<Option<Arc<Reign>>, Trouble> {
        let mut opened = None;
        for Committed { index, piece } in entries {
            let step = position.advance(*index, piece.as_ref());
            self.position = Some(position);
            match (step, piece) {
                (Step::Opens, _) if self.ahead_until.is_some() && !Sabotage::KeepUncommitted.is_on() => {
                    tracing::warn!("Some writes that this server ran as the leader were never committed. Reloading");
                    self.group.counts.reloads.fetch_add(1, Relaxed);
                    self.forget_position();
                    return Ok(None);
                }
                (Step::Opens, _) => {
                    self.batch = Vec::new();
                    self.settle();
                    opened = self.group.reign().filter(|reign| reign.id == position.reign);
                }
                (Step::Follows, _) if self.ahead_until == Some(position.number) => self.settle(),
                (Step::Follows, Some(piece)) if self.ahead_until.is_none() => {
                    if let Err(reason) = self.apply_piece(cx, piece) {
                        self.forget_position();
                        return Err(Trouble::Unappliable(format!("it cannot apply entry {index}: {reason}")));
                    }
                    self.publish();
                }
                _ => self.publish(),
            }
        }
        self.group.note_time(position.time_ms);
        Ok(opened)
    }

    fn apply_piece(&mut self, cx: &mut ServerContext, piece: &Piece) -> Result<(), String> {
        if piece.ends_batch && self.batch.is_empty() {
            return self.group.replication.apply_batch(cx, &piece.bytes);
        }
        self.batch.extend_from_slice(&piece.bytes);
        if piece.ends_batch { self.group.replication.apply_batch(cx, &std::mem::take(&mut self.batch)) } else { Ok(()) }
    }

    /// Takes writes until the reign ends.
    fn lead(&mut self, reign: &Reign, position: Position) {
        let (group, engine) = (self.group, &self.group.engine);
        group.steer_clock(None);
        let has_begun = engine.with_global_lock(|cx| {
            cx.db.lock_all();
            group.update(|standing| {
                let is_wanted = standing.phase_of(reign) == Some(Phase::Opening);
                if is_wanted {
                    reign.begin(position, &engine.keyspace);
                    *self.feed.applied.lock() = None;
                    standing.set_phase(Phase::Leading);
                    standing.is_founding = false;
                }
                is_wanted
            })
        });
        if !has_begun {
            return;
        }
        tracing::info!("This server leads the group");
        let phase = || group.standing.lock().phase_of(reign);
        while matches!(phase(), Some(Phase::Leading | Phase::Draining)) {
            thread::park();
        }
        engine.with_global_lock(|cx| {
            cx.db.lock_all();
            reign.close(&engine.keyspace);
        });
        while phase().is_some() {
            thread::park();
        }
        engine.with_global_lock(|cx| {
            cx.disown_keys(|_, _| true);
            group.replication.end_leading();
            let (committed, last_number) = reign.end();
            (self.position, self.ahead_until) = (Some(committed), Some(last_number));
            if committed.number == last_number { self.settle() } else { self.publish() }
        });
    }
}
