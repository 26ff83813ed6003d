//! The state of a replica's link to its primary.

use super::Address;
use super::lost_data::Hold;

/// After a failed attempt. A link that was up is dialled again at once.
const RETRY_MS: u64 = 500;

/// After a failed dial, by a replica that would replace a primary that returns without its data. Until the replica has
/// said so, that primary takes writes.
const EAGER_RETRY_MS: u64 = 50;

/// Each full sync that fails has cost the primary a snapshot, so it doubles the wait before the next, up to this.
const LONGEST_RETRY_MS: u64 = 60_000;

const ACK_PERIOD_MS: u64 = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Waiting for the next attempt.
    Down,
    Dialling,
    Handshake,
    /// Waiting for a snapshot, receiving it or loading it.
    Sync,
    Up,
    /// The primary sent a command that cannot be applied. Only `REPLICAOF` starts the link again.
    Stopped,
}

/// What a replica's data has to do with its primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Nothing that it knows of, so it must not be promoted.
    Stranger,
    /// The data is from before a failover, which has given it this primary.
    Repointed,
    /// The data came from this primary.
    Synced,
}

#[derive(Clone, Debug)]
pub struct Follower {
    pub primary: Address,
    /// Differs for each primary that was ever named, so that news from an abandoned link can be told apart.
    pub generation: u64,
    pub phase: Phase,
    /// Why the link is not up.
    pub error: Option<String>,
    pub heard_ms: u64,
    pub up_since_ms: Option<u64>,
    /// Set once the link has been up.
    pub down_since_ms: Option<u64>,
    pub attempts: u64,
    pub standing: Standing,
    /// The data has not changed after this offset. The rest of the stream is pings and messages.
    pub last_write: u64,
    pub(super) hold: Option<Hold>,
    retry_ms: u64,
    /// Since the link was last up.
    failed_syncs: u32,
    acked_ms: u64,
}

impl Follower {
    pub(super) fn new(primary: Address, generation: u64, standing: Standing) -> Self {
        Self {
            primary,
            generation,
            phase: Phase::Down,
            error: None,
            heard_ms: 0,
            up_since_ms: None,
            down_since_ms: None,
            attempts: 0,
            standing,
            last_write: 0,
            hold: None,
            retry_ms: 0,
            failed_syncs: 0,
            acked_ms: 0,
        }
    }

    /// How long ago the primary was last heard through a link that was up, if one ever was. The data behind a link that
    /// has stopped counts as never in step.
    pub fn silence_ms(&self, now_ms: u64) -> Option<u64> {
        let heard_ms = if self.is_up() { Some(self.heard_ms) } else { self.down_since_ms };
        heard_ms.filter(|_| self.phase != Phase::Stopped).map(|heard_ms| now_ms.saturating_sub(heard_ms))
    }

    pub fn is_up(&self) -> bool {
        self.phase == Phase::Up
    }

    /// Whether to dial now. If so, the attempt has begun.
    pub fn poll_dial(&mut self, now_ms: u64) -> bool {
        let is_due = self.phase == Phase::Down && now_ms >= self.retry_ms;
        if is_due {
            (self.phase, self.heard_ms) = (Phase::Dialling, now_ms);
            self.attempts += 1;
        }
        is_due
    }

    /// Whether to send the periodic acknowledgement now.
    pub fn poll_ack(&mut self, now_ms: u64) -> bool {
        let is_due = self.is_up() && now_ms >= self.acked_ms;
        if is_due {
            self.acked_ms = now_ms + ACK_PERIOD_MS;
        }
        is_due
    }

    pub fn has_timed_out(&self, now_ms: u64, timeout_ms: u64) -> bool {
        !matches!(self.phase, Phase::Down | Phase::Stopped) && now_ms > self.heard_ms + timeout_ms
    }

    pub(super) fn go_up(&mut self, now_ms: u64) {
        (self.phase, self.error, self.heard_ms, self.acked_ms) = (Phase::Up, None, now_ms, now_ms);
        (self.up_since_ms, self.down_since_ms) = (Some(now_ms), None);
        (self.hold, self.failed_syncs) = (None, 0);
    }

    /// An operator has named the same primary again, and may have mended what made the syncs fail.
    pub(super) fn end_backoff(&mut self) {
        if std::mem::take(&mut self.failed_syncs) > 0 {
            self.retry_ms = 0;
        }
    }

    /// All of the data is the primary's, as of `offset`.
    pub(super) fn be_synced(&mut self, offset: u64) {
        (self.standing, self.last_write) = (Standing::Synced, offset);
    }

    pub(super) fn go_down(&mut self, error: String, is_candidate: bool, now_ms: u64) {
        let is_eager = is_candidate && self.standing == Standing::Synced && self.phase == Phase::Dialling;
        self.retry_ms = now_ms + if is_eager { EAGER_RETRY_MS } else { RETRY_MS };
        if self.phase == Phase::Sync {
            self.retry_ms = now_ms + LONGEST_RETRY_MS.min(RETRY_MS << self.failed_syncs.min(16));
            self.failed_syncs += 1;
        }
        if let Some(up_since_ms) = self.up_since_ms.take() {
            (self.down_since_ms, self.retry_ms) = (Some(now_ms), up_since_ms + RETRY_MS);
        }
        (self.phase, self.error) = (Phase::Down, Some(error));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long the follower waits after an attempt that fails in this phase.
    fn wait_after(follower: &mut Follower, phase: Phase) -> u64 {
        follower.phase = phase;
        follower.go_down("it failed".into(), false, 0);
        (0..).step_by(100).find(|&now_ms| follower.poll_dial(now_ms)).unwrap()
    }

    #[test]
    fn each_sync_that_fails_doubles_the_wait_until_one_works_or_an_operator_asks() {
        let mut follower = Follower::new(Address { host: "primary".into(), port: 1 }, 1, Standing::Stranger);
        let waits = [(); 9].map(|()| wait_after(&mut follower, Phase::Sync));
        assert_eq!(waits, [500, 1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]);
        assert_eq!([Phase::Dialling, Phase::Sync].map(|phase| wait_after(&mut follower, phase)), [500, 60_000]);
        follower.end_backoff();
        assert_eq!([(); 2].map(|()| wait_after(&mut follower, Phase::Sync)), [500, 1000]);
        follower.go_up(0);
        assert_eq!([Phase::Up, Phase::Sync].map(|phase| wait_after(&mut follower, phase)), [500, 500]);
    }
}
