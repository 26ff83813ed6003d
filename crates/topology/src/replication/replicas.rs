//! A server's replicas, and how far each has come.

use ruddle_resp::peers::Modules;

use super::Flavor;
use super::{Address, Identity, Limits, Release};

/// What a replica has said with `REPLCONF`.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub host: String,
    pub port: u16,
    pub flavor: Flavor,
    /// Its own word on its release, and the oldest that it can be going by what else is known.
    pub release: Option<Release>,
    pub least_release: Option<Release>,
    pub databases: Option<u32>,
    pub modules: Option<Modules>,
    pub takes_mark: bool,
    pub knows_psync2: bool,
    /// It wants the snapshot and no stream, as `redis-cli --rdb` does.
    pub snapshot_only: bool,
    pub omits_keys: bool,
    pub omits_functions: bool,
    /// It came with `SYNC`, and will acknowledge nothing.
    pub is_mute: bool,
}

/// Replicas can share a snapshot if they agree in all this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub identity: Identity,
    pub is_screened: bool,
    /// It is sent while it is made, and ends with a mark. Otherwise its length goes first.
    pub is_diskless: bool,
    pub omits_keys: bool,
    pub omits_functions: bool,
}

impl Profile {
    /// A backup tool takes a snapshot to keep, and no server has to apply what it is sent.
    pub fn is_screened(&self) -> bool {
        self.flavor != Flavor::Ruddle && !self.snapshot_only && !(self.is_mute && self.port == 0)
    }

    pub fn identity(&self) -> Identity {
        let release = self.release.or(self.least_release).unwrap_or(Release::OLDEST);
        let (is_exact, modules) = (self.release.is_some(), self.modules.unwrap_or_default());
        Identity { flavor: self.flavor, release, is_exact, databases: self.databases, modules }
    }

    fn format(&self, limits: &Limits) -> Format {
        Format {
            identity: self.identity(),
            is_screened: self.is_screened(),
            is_diskless: limits.diskless && self.takes_mark,
            omits_keys: self.omits_keys,
            omits_functions: self.omits_functions,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    AwaitingSnapshot,
    ReceivingSnapshot,
    /// It finds the mark only at the end of what it reads, so the stream is held back until it acknowledges.
    LoadingSnapshot,
    Online,
}

/// `L` is the caller's handle on the connection.
#[derive(Clone, Debug)]
pub struct Replica<L> {
    pub link: L,
    pub profile: Profile,
    pub stage: Stage,
    /// The offset of the next byte to send it. The backlog keeps everything from there on.
    pub(super) cursor: Option<u64>,
    /// How much of the stream it has applied. Until it says, it may still be loading.
    pub acked: Option<u64>,
    /// How much of the stream is synced to its AOF.
    pub synced: Option<u64>,
    /// When it last showed a sign of life. While it gets a snapshot, having taken all there is counts as one.
    pub heard_ms: u64,
    /// When it arrived, or while it is online, since when it has been over the soft limit.
    since_ms: Option<u64>,
}

impl<L> Replica<L> {
    pub fn address(&self) -> Address {
        Address { host: self.profile.host.clone(), port: self.profile.port }
    }

    pub fn is_online(&self) -> bool {
        matches!(self.stage, Stage::LoadingSnapshot | Stage::Online)
    }

    /// The bytes of the stream that it has yet to be sent.
    pub fn unsent(&self, end: u64) -> u64 {
        self.cursor.map_or(0, |cursor| end - cursor)
    }

    pub fn lag_seconds(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.heard_ms) / 1000
    }
}

/// Why a replica's connection must be closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Dropped {
    #[error("it has been silent for longer than repl-timeout")]
    Silent,
    #[error("it is over client-output-buffer-limit")]
    Behind,
    #[error("the history of the data has changed")]
    NewHistory,
}

pub struct Replicas<L> {
    list: Vec<Replica<L>>,
    dropped: Vec<(Replica<L>, Dropped)>,
}

impl<L> Default for Replicas<L> {
    fn default() -> Self {
        Self { list: Vec::new(), dropped: Vec::new() }
    }
}

impl<L: PartialEq> Replicas<L> {
    pub fn all(&self) -> &[Replica<L>] {
        &self.list
    }

    pub fn all_mut(&mut self) -> &mut [Replica<L>] {
        &mut self.list
    }

    pub fn get(&mut self, link: &L) -> Option<&mut Replica<L>> {
        self.list.iter_mut().find(|replica| replica.link == *link)
    }

    /// Without a cursor, it waits for a snapshot.
    pub(super) fn add(&mut self, link: L, profile: Profile, cursor: Option<u64>, now_ms: u64) {
        let stage = if cursor.is_some() { Stage::Online } else { Stage::AwaitingSnapshot };
        let since_ms = cursor.is_none().then_some(now_ms);
        let (acked, heard_ms) = (cursor, now_ms);
        self.list.push(Replica { link, profile, stage, cursor, acked, synced: None, heard_ms, since_ms });
    }

    pub fn retain(&mut self, is_kept: impl FnMut(&mut Replica<L>) -> bool) {
        self.list.retain_mut(is_kept);
    }

    /// The next replica whose connection the caller must close.
    pub fn poll_dropped(&mut self) -> Option<(Replica<L>, Dropped)> {
        self.dropped.pop()
    }

    pub(super) fn drop_where(&mut self, reason: Dropped, test: impl FnMut(&mut Replica<L>) -> bool) {
        self.dropped.extend(self.list.extract_if(.., test).map(|replica| (replica, reason)));
    }

    /// The whole snapshot has been handed to the replica's connection.
    pub fn snapshot_sent(&mut self, link: &L, is_diskless: bool, now_ms: u64) {
        if let Some(replica) = self.get(link) {
            replica.stage = if is_diskless { Stage::LoadingSnapshot } else { Stage::Online };
            replica.heard_ms = now_ms;
        }
    }

    pub fn acknowledge(&mut self, link: &L, offset: u64, synced: Option<u64>, now_ms: u64) {
        if let Some(replica) = self.get(link).filter(|replica| replica.is_online()) {
            (replica.stage, replica.heard_ms) = (Stage::Online, now_ms);
            (replica.acked, replica.synced) = (replica.acked.max(Some(offset)), replica.synced.max(synced));
        }
    }

    fn online(&self) -> impl Iterator<Item = &Replica<L>> {
        self.list.iter().filter(|replica| replica.stage == Stage::Online)
    }

    /// How many have applied the stream up to `offset`.
    pub fn count_acked(&self, offset: u64) -> usize {
        self.online().filter(|replica| replica.acked >= Some(offset)).count()
    }

    pub fn has_caught_up(&self, address: &Address, offset: u64) -> bool {
        self.online().any(|replica| replica.acked >= Some(offset) && replica.address().is_same(address))
    }

    /// How many have the stream up to `offset` synced to their AOF.
    pub fn count_synced(&self, offset: u64) -> usize {
        self.online().filter(|replica| replica.synced >= Some(offset)).count()
    }

    /// How many count for `min-replicas-to-write`.
    pub fn count_good(&self, max_lag_seconds: u64, now_ms: u64) -> usize {
        self.list.iter().filter(|replica| replica.is_online() && replica.lag_seconds(now_ms) <= max_lag_seconds).count()
    }

    pub(super) fn lowest_cursor(&self) -> Option<u64> {
        self.list.iter().filter_map(|replica| replica.cursor).min()
    }

    /// The format of the snapshot that should be made now. A diskless one waits a while for more replicas, unless it is a backup.
    pub fn due_snapshot(&self, limits: &Limits, now_ms: u64) -> Option<Format> {
        let waiting = self.list.iter().filter(|replica| replica.stage == Stage::AwaitingSnapshot);
        let is_full = (1..=waiting.clone().count()).contains(&limits.diskless_max_replicas)
            || waiting.clone().all(|replica| replica.profile.snapshot_only);
        let mut formats = waiting.map(|replica| (replica.profile.format(limits), replica.since_ms.unwrap_or(0)));
        let due = formats
            .find(|(format, since_ms)| !format.is_diskless || is_full || now_ms >= since_ms + limits.diskless_delay_ms);
        due.map(|(format, _)| format)
    }

    /// A snapshot of `offset` begins. Returns those who get it.
    pub(super) fn begin_snapshot(
        &mut self,
        format: Format,
        offset: u64,
        limits: &Limits,
        now_ms: u64,
    ) -> Vec<&Replica<L>> {
        let waiting = self.list.iter_mut().filter(|it| it.stage == Stage::AwaitingSnapshot);
        let begun = waiting.filter(|replica| replica.profile.format(limits) == format).map(|replica| {
            (replica.stage, replica.since_ms, replica.heard_ms) = (Stage::ReceivingSnapshot, None, now_ms);
            replica.cursor = (!replica.profile.snapshot_only).then_some(offset);
            &*replica
        });
        begun.collect()
    }

    pub(super) fn drop_silent(&mut self, limits: &Limits, now_ms: u64) {
        self.drop_where(Dropped::Silent, |replica| {
            let should_speak = replica.stage != Stage::AwaitingSnapshot && !replica.profile.is_mute;
            (should_speak || replica.stage == Stage::ReceivingSnapshot) && now_ms > replica.heard_ms + limits.timeout_ms
        });
    }

    /// What the backlog would keep anyway costs nothing, so no limit is lower than its size.
    pub(super) fn drop_laggards(&mut self, end: u64, limits: &Limits, now_ms: u64) {
        let exceeds = |unsent: u64, limit: u64| limit > 0 && unsent >= limit.max(limits.backlog_size);
        self.drop_where(Dropped::Behind, |replica| {
            if replica.cursor.is_none() {
                return false;
            }
            let unsent = replica.unsent(end);
            replica.since_ms = exceeds(unsent, limits.soft_limit).then(|| replica.since_ms.unwrap_or(now_ms));
            exceeds(unsent, limits.hard_limit)
                || replica.since_ms.is_some_and(|ms| now_ms > ms.saturating_add(limits.soft_limit_ms))
        });
    }
}
