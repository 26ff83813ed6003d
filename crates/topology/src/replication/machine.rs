//! One server's part in replication.

use fastrand::Rng;

use super::restart::{Memory, Start};
use super::{
    Address, Backlog, Claim, Dropped, Failover, Follower, Format, History, Id, LinkError, Oversight, Phase, Position,
    Profile, Replica, Replicas, Stage, Standing,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub backlog_size: u64,
    /// How long a primary without replicas keeps its backlog; 0 for ever.
    pub backlog_ttl_ms: u64,
    pub timeout_ms: u64,
    pub ping_period_ms: u64,
    pub diskless: bool,
    pub diskless_delay_ms: u64,
    pub diskless_max_replicas: usize,
    /// How far a replica may fall behind; 0 for any distance.
    pub hard_limit: u64,
    pub soft_limit: u64,
    pub soft_limit_ms: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    /// The times that this server has dialled a primary.
    pub attempts: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Continue(Id),
    /// The replica waits for [`Machine::begin_snapshot`].
    Full,
}

/// The texts are Redis's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyncError {
    #[error("NOMASTERLINK Can't SYNC while failing over")]
    FailingOver,
    #[error("NOMASTERLINK Can't SYNC while not connected with my master")]
    LinkDown,
    #[error("ERR PSYNC FAILOVER can't be sent to a master.")]
    AlreadyPrimary,
    #[error("ERR PSYNC FAILOVER replid must match my replid.")]
    OtherHistory,
    /// Ruddle's own.
    #[error("ERR PSYNC FAILOVER would lose writes that this replica lacks.")]
    Behind,
}

/// `L` is the caller's handle on a replica's connection.
pub struct Machine<L> {
    pub limits: Limits,
    pub replicas: Replicas<L>,
    /// A replica has one.
    pub follower: Option<Follower>,
    pub failover: Option<Failover>,
    pub counts: Counts,
    /// The caller keeps this up to date.
    pub oversight: Oversight,
    pub(super) start: Option<Start>,
    pub(super) memory: Memory,
    /// How far the files reached at the start, if they named their history.
    pub(super) loaded: Option<Position>,
    /// The history of the last primary that handed over to this server.
    predecessor: Option<Id>,
    /// Whether the data includes a stream up to the offset, even if it has gone on from there unrecorded.
    is_shared: bool,
    history: History,
    backlog: Backlog,
    /// Whether every change goes into the stream, so that the position says what the data is.
    is_recording: bool,
    generation: u64,
    /// When there last was a replica or a primary.
    last_peer_ms: u64,
    pinged_ms: u64,
    rng: Rng,
}

impl<L: PartialEq> Machine<L> {
    pub fn new(limits: Limits, mut rng: Rng) -> Self {
        Self {
            limits,
            replicas: Replicas::default(),
            follower: None,
            failover: None,
            counts: Counts::default(),
            oversight: Oversight::None,
            start: None,
            memory: Memory::default(),
            loaded: None,
            predecessor: None,
            is_shared: false,
            history: History::new(Id::random(&mut rng)),
            backlog: Backlog::default(),
            is_recording: false,
            generation: 0,
            last_peer_ms: 0,
            pinged_ms: 0,
            rng,
        }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn backlog(&self) -> Option<&Backlog> {
        self.is_recording.then_some(&self.backlog)
    }

    pub fn offset(&self) -> u64 {
        self.backlog.end()
    }

    /// What the data is, if the stream says so.
    pub fn position(&self) -> Option<Position> {
        self.is_recording.then_some(Position { id: self.history.id, offset: self.offset() })
    }

    /// How far the data reaches in a stream that other servers may have too.
    pub fn shared_offset(&self) -> Option<u64> {
        self.is_shared.then_some(self.offset())
    }

    /// What a file should name. Data that the stream does not tell gets a history that nobody can continue.
    pub fn position_for_file(&mut self) -> Option<Position> {
        let offset = match &self.start {
            // Messages move its offset on, and must not make the file look as if it had the writes that were lost.
            Some(start) if self.is_fenced() => start.offset,
            _ if self.is_recording => return self.position(),
            _ => self.shared_offset(),
        };
        offset.map(|offset| Position { id: Id::random(&mut self.rng), offset })
    }

    /// Whether this server's own writes must be given to [`Self::append`].
    pub fn records_writes(&self) -> bool {
        self.is_recording && self.follower.is_none()
    }

    /// Adds whole transactions: a primary's own, or those that a replica has applied.
    pub fn append(&mut self, bytes: &[u8], now_ms: u64) {
        self.backlog.append(bytes);
        self.replicas.drop_laggards(self.offset(), &self.limits, now_ms);
        self.trim();
    }

    fn trim(&mut self) {
        let wanted = self.offset().saturating_sub(self.limits.backlog_size);
        self.backlog.trim(self.replicas.lowest_cursor().map_or(wanted, |cursor| cursor.min(wanted)));
    }

    /// Adds the next bytes for a replica to `into`, at most `most` and none from the offset `limit` on. Returns the
    /// offset of their end.
    pub fn read_before(&mut self, link: &L, limit: u64, most: usize, into: &mut Vec<u8>) -> Option<u64> {
        let cursor = self.replicas.get(link).filter(|replica| replica.stage == Stage::Online)?.cursor.as_mut()?;
        let most = limit.saturating_sub(*cursor).min(most as u64) as usize;
        *cursor += self.backlog.read(*cursor, most, into) as u64;
        Some(*cursor)
    }

    fn begin_history(&mut self, id: Id, offset: u64, is_recording: bool) {
        self.replicas.drop_where(Dropped::NewHistory, |_| true);
        (self.history, self.backlog, self.is_recording) =
            (History::new(id), Backlog::starting_at(offset), is_recording);
        self.is_shared |= is_recording;
    }

    /// The data no longer is what the stream says, so nobody may continue from here, and neither may this server.
    pub fn forget_history(&mut self) {
        let id = Id::random(&mut self.rng);
        self.begin_history(id, self.offset(), false);
        if let Some(follower) = &mut self.follower {
            (follower.standing, follower.hold, self.is_shared) = (Standing::Stranger, None, false);
        }
    }

    /// Takes another name for the same history, as `DEBUG CHANGE-REPL-ID` does.
    pub fn rename_history(&mut self) {
        self.history = History::new(Id::random(&mut self.rng));
    }

    /// The data has been loaded from a file that names its position. A primary may have gone further before it
    /// stopped, so it branches.
    pub fn restore(&mut self, position: Position, now_ms: u64) {
        self.begin_history(position.id, position.offset, true);
        self.loaded = Some(position);
        match &mut self.follower {
            Some(follower) => follower.be_synced(position.offset),
            None => self.branch(now_ms),
        }
    }

    /// The data has been loaded from a file that reaches at least this far, perhaps in a known history. It may hold
    /// more, so nobody can continue from it.
    pub fn restore_offset(&mut self, id: Option<Id>, offset: u64) {
        self.loaded = id.map(|id| Position { id, offset });
        self.begin_history(self.history.id, offset, false);
        self.is_shared = true;
        self.follower.iter_mut().for_each(|follower| follower.be_synced(offset));
    }

    /// Replicas are dropped so that they learn the new name. They continue where they were.
    fn branch(&mut self, now_ms: u64) {
        self.history.branch(Id::random(&mut self.rng), self.backlog.end());
        self.replicas.drop_where(Dropped::NewHistory, |_| true);
        self.last_peer_ms = now_ms;
    }

    /// Returns false if that is the primary already, and its link is neither stopped nor held.
    pub fn follow(&mut self, primary: Address) -> bool {
        let is_same =
            |old: &Follower| old.primary.is_same(&primary) && old.phase != Phase::Stopped && old.hold.is_none();
        if let Some(follower) = self.follower.as_mut().filter(|old| is_same(old)) {
            follower.end_backoff();
            return false;
        }
        self.generation += 1;
        // A server that nothing oversees may have had its data from anywhere.
        let is_member = self.oversight != Oversight::None && self.has_synced();
        let standing = if is_member { Standing::Repointed } else { Standing::Stranger };
        (self.follower, self.failover) = (Some(Follower::new(primary, self.generation, standing)), None);
        self.forget_start();
        true
    }

    /// The primary is at another address, where it may have restarted without its data.
    pub fn follow_moved(&mut self, primary: Address) {
        let known = self.follower.as_ref().map(|old| (old.standing, old.last_write, old.hold));
        if self.follow(primary)
            && let (Some(known), Some(new)) = (known, &mut self.follower)
        {
            (new.standing, new.last_write, new.hold) = known;
        }
    }

    /// Returns false if this is a primary already.
    pub fn promote(&mut self, now_ms: u64) -> bool {
        let was_replica = self.follower.take().is_some();
        if was_replica {
            self.failover = None;
            self.branch(now_ms);
        }
        was_replica
    }

    /// The link of that generation, unless it has been abandoned.
    pub fn link(&mut self, generation: u64) -> Option<&mut Follower> {
        self.follower.as_mut().filter(|follower| follower.generation == generation)
    }

    /// Whether to dial the primary now.
    pub fn poll_dial(&mut self, now_ms: u64) -> bool {
        let is_claiming = self.claim(now_ms).is_some_and(Claim::may_hold);
        let Some(follower) = &mut self.follower else { return false };
        // Each request would have a primary that does not know the claim make a snapshot.
        let waits = is_claiming && follower.hold.is_some_and(|hold| !hold.is_confirmed);
        let is_due = !waits && follower.poll_dial(now_ms);
        self.counts.attempts += u64::from(is_due);
        is_due
    }

    /// The handshake has failed. [`Self::link_failed`] follows.
    pub fn handshake_failed(&mut self, error: &LinkError, now_ms: u64) {
        match error {
            LinkError::DataLost { is_confirmed } => self.hold(*is_confirmed, now_ms),
            LinkError::Refused("PSYNC", answer) => {
                self.follower.iter_mut().for_each(|follower| follower.hold = None);
                self.note_handover_refusal(answer);
            }
            LinkError::Refused(..) | LinkError::LongLine => {}
        }
    }

    /// The primary has promised a snapshot. If it was asked to take over, it has.
    pub fn await_snapshot(&mut self) {
        if let Some(follower) = &mut self.follower {
            (follower.phase, follower.hold, self.failover) = (Phase::Sync, None, None);
        }
    }

    /// The primary goes on from this server's position.
    pub fn resume(&mut self, id: Option<Id>, now_ms: u64) {
        if let Some(id) = id.filter(|&id| id != self.history.id) {
            self.history.branch(id, self.backlog.end());
            self.replicas.drop_where(Dropped::NewHistory, |_| true);
        }
        if let Some(follower) = self.follower.as_mut().filter(|follower| follower.standing != Standing::Synced) {
            follower.be_synced(self.backlog.end());
        }
        self.go_up(now_ms);
    }

    /// The data has been replaced by the primary's snapshot.
    pub fn adopt(&mut self, position: Position, now_ms: u64) {
        self.begin_history(position.id, position.offset, true);
        self.follower.iter_mut().for_each(|follower| follower.be_synced(position.offset));
        self.go_up(now_ms);
    }

    fn go_up(&mut self, now_ms: u64) {
        self.failover = None;
        if let Some(follower) = &mut self.follower {
            follower.go_up(now_ms);
        }
    }

    pub fn link_failed(&mut self, error: String, now_ms: u64) {
        if let Some(follower) = self.follower.as_mut().filter(|follower| follower.phase != Phase::Stopped) {
            follower.go_down(error, self.oversight == Oversight::Candidate, now_ms);
            self.doubt_handover();
        }
    }

    /// The primary sent what cannot be applied. Part of a transaction may have been, so the position means nothing.
    pub fn stop_link(&mut self, error: String, now_ms: u64) {
        self.link_failed(error, now_ms);
        if let Some(follower) = &mut self.follower {
            follower.phase = Phase::Stopped;
            self.forget_history();
        }
    }

    /// This server's primary asks it to take over, provided that it has the stream up to `least_offset`.
    pub fn take_over(&mut self, id: Option<Id>, least_offset: u64, now_ms: u64) -> Result<(), SyncError> {
        // One that asks again has missed the answer, and must not take it for a refusal if the role has moved on.
        if self.follower.is_none() || id.is_some() && id == self.predecessor {
            return Err(SyncError::AlreadyPrimary);
        } else if id != Some(self.history.id) {
            return Err(SyncError::OtherHistory);
        } else if self.offset() < least_offset {
            return Err(SyncError::Behind);
        }
        self.predecessor = id;
        self.promote(now_ms);
        Ok(())
    }

    /// Answers `PSYNC` or `SYNC`. The caller holds writes back, since this may change [`Self::records_writes`].
    pub fn add_replica(
        &mut self,
        link: L,
        profile: Profile,
        wanted: Option<Position>,
        now_ms: u64,
    ) -> Result<Answer, SyncError> {
        if self.failover.is_some() {
            return Err(SyncError::FailingOver);
        } else if self.follower.as_ref().is_some_and(|follower| !follower.is_up()) {
            return Err(SyncError::LinkDown);
        }
        if self.replicas.all().is_empty() {
            self.pinged_ms = now_ms;
        }
        if let Some(position) = wanted.filter(|&position| self.can_continue(position)) {
            self.counts.partial_syncs += 1;
            self.remember_history();
            self.replicas.add(link, profile, Some(position.offset), now_ms);
            return Ok(Answer::Continue(self.history.id));
        }
        self.counts.refused_partial_syncs += u64::from(wanted.is_some());
        self.counts.full_syncs += 1;
        if !self.is_recording {
            let id = Id::random(&mut self.rng);
            // Files of the time without a stream name its last offset, and may lack writes that this replica gets.
            self.begin_history(id, self.offset() + u64::from(self.is_shared), true);
        }
        self.last_peer_ms = now_ms;
        self.remember_history();
        self.replicas.add(link, profile, None, now_ms);
        Ok(Answer::Full)
    }

    pub fn can_continue(&self, position: Position) -> bool {
        self.is_recording && self.history.includes(position) && self.backlog.reaches(position.offset)
    }

    /// A snapshot of the present begins. Returns the replicas that get it.
    pub fn begin_snapshot(&mut self, format: Format, now_ms: u64) -> Vec<&Replica<L>> {
        self.replicas.begin_snapshot(format, self.backlog.end(), &self.limits, now_ms)
    }

    /// Drops the replicas that are silent or have been behind for too long.
    pub fn tick(&mut self, now_ms: u64) {
        if self.follower.is_some() || !self.replicas.all().is_empty() {
            self.last_peer_ms = now_ms;
        }
        self.replicas.drop_silent(&self.limits, now_ms);
        self.append(&[], now_ms);
    }

    /// Whether a primary should put a `PING` into the stream now, so that its replicas do not time out.
    pub fn poll_ping(&mut self, now_ms: u64) -> bool {
        let is_heard = self.records_writes() && self.failover.is_none() && !self.replicas.all().is_empty();
        let is_due = is_heard && now_ms >= self.pinged_ms + self.limits.ping_period_ms;
        if is_due {
            self.pinged_ms = now_ms;
        }
        is_due
    }

    /// Whether a primary has been alone for so long that it should [forget its history](Self::forget_history).
    pub fn is_backlog_idle(&self, now_ms: u64) -> bool {
        let ttl_ms = self.limits.backlog_ttl_ms;
        self.records_writes()
            && self.replicas.all().is_empty()
            && ttl_ms > 0
            && now_ms > self.last_peer_ms.saturating_add(ttl_ms)
    }
}
