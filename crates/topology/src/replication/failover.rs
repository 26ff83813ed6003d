//! `FAILOVER`: the primary pauses writes, waits until a replica has all of them, and asks it to take over.
//!
//! Once that request has left, the target may be a primary. So this server takes writes again only after a refusal.
//! If the link breaks before the answer, it stays a replica and asks again.

use super::{Address, Machine};

#[derive(Clone, Debug, Default)]
pub struct FailoverRequest {
    pub target: Option<Address>,
    pub deadline_ms: Option<u64>,
    /// At the deadline, hand over even though the target is behind.
    pub is_forced: bool,
}

#[derive(Clone, Debug)]
pub enum Failover {
    WaitingForSync(FailoverRequest),
    /// This server follows the target, which has yet to agree.
    InProgress {
        handover: Handover,
        /// The requests that have been sent, and that the target may have granted.
        unanswered: u64,
        /// The answer is not coming soon, so writes are refused rather than kept waiting.
        is_in_doubt: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    /// The target had everything. It must refuse if it no longer has, as after a restart from an older file.
    Lossless,
    Forced,
}

/// The texts are Redis's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FailoverError {
    #[error("FAILOVER already in progress.")]
    InProgress,
    #[error("FAILOVER is not valid when server is a replica.")]
    NotPrimary,
    #[error("FAILOVER requires connected replicas.")]
    NoReplicas,
    #[error("FAILOVER with force option requires both a timeout and target HOST and IP.")]
    Unforceable,
    #[error("FAILOVER target HOST and PORT is not a replica.")]
    UnknownTarget,
    #[error("FAILOVER target replica is not online.")]
    TargetOffline,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FailoverStep {
    /// Call [`Machine::hand_over`].
    HandOver(Address),
    /// Call [`Machine::abort_failover`].
    GiveUp,
}

impl<L: PartialEq> Machine<L> {
    /// While [`Self::failover`] is set, the caller lets nothing into the stream.
    pub fn begin_failover(&mut self, request: FailoverRequest) -> Result<(), FailoverError> {
        if self.failover.is_some() {
            return Err(FailoverError::InProgress);
        } else if self.follower.is_some() {
            return Err(FailoverError::NotPrimary);
        } else if self.replicas.all().is_empty() {
            return Err(FailoverError::NoReplicas);
        } else if request.is_forced && (request.deadline_ms.is_none() || request.target.is_none()) {
            return Err(FailoverError::Unforceable);
        }
        if let Some(target) = &request.target {
            let replica = self.replicas.all().iter().find(|replica| replica.address().is_same(target));
            if !replica.ok_or(FailoverError::UnknownTarget)?.is_online() {
                return Err(FailoverError::TargetOffline);
            }
        }
        self.failover = Some(Failover::WaitingForSync(request));
        Ok(())
    }

    pub fn failover_step(&self, now_ms: u64) -> Option<FailoverStep> {
        let Some(Failover::WaitingForSync(request)) = &self.failover else { return None };
        let caught_up = self.replicas.all().iter().filter(|it| it.is_online() && it.acked == Some(self.offset()));
        let is_wanted = |address: &Address| request.target.as_ref().is_none_or(|target| target.is_same(address));
        if let Some(address) = caught_up.map(|replica| replica.address()).find(is_wanted) {
            return Some(FailoverStep::HandOver(address));
        }
        let forced = request.target.clone().filter(|_| request.is_forced);
        let is_over = request.deadline_ms.is_some_and(|deadline_ms| now_ms >= deadline_ms);
        is_over.then(|| forced.map_or(FailoverStep::GiveUp, FailoverStep::HandOver))
    }

    pub fn hand_over(&mut self, target: Address) {
        let has_caught_up = self.replicas.has_caught_up(&target, self.offset());
        self.follow(target);
        let (handover, offset) = (if has_caught_up { Handover::Lossless } else { Handover::Forced }, self.offset());
        self.follower.iter_mut().for_each(|follower| follower.be_synced(offset));
        self.failover = Some(Failover::InProgress { handover, unanswered: 0, is_in_doubt: false });
    }

    /// What to ask of the primary that is being dialled.
    pub fn handover(&self) -> Option<Handover> {
        if let Some(Failover::InProgress { handover, .. }) = self.failover { Some(handover) } else { None }
    }

    /// Whether writes wait for the end of a failover.
    pub fn is_failover_pending(&self) -> bool {
        !matches!(self.failover, None | Some(Failover::InProgress { is_in_doubt: true, .. }))
    }

    /// Call this before `PSYNC` is sent.
    pub fn note_psync(&mut self) {
        if let Some(Failover::InProgress { unanswered, .. }) = &mut self.failover {
            *unanswered += 1;
        }
    }

    pub(super) fn note_handover_refusal(&mut self, answer: &str) {
        let Some(Failover::InProgress { unanswered, .. }) = &mut self.failover else { return };
        if *unanswered > 1 && answer.contains("can't be sent to a") {
            // It has granted an earlier request, and is followed like any primary from here on.
            self.failover = None;
        } else if answer.contains("replid must match") || answer.contains("would lose writes") {
            // It is a replica that would refuse the earlier requests too.
            *unanswered = 0;
        } else if answer.trim_start_matches('"').starts_with('-') {
            *unanswered = unanswered.saturating_sub(1);
        }
    }

    pub(super) fn doubt_handover(&mut self) {
        if let Some(Failover::InProgress { unanswered: 1.., is_in_doubt, .. }) = &mut self.failover {
            *is_in_doubt = true;
        }
    }

    /// Whether the target has refused or could not be asked, so that the failover must be aborted.
    pub fn has_failover_failed(&self) -> bool {
        matches!(self.failover, Some(Failover::InProgress { unanswered: 0, .. }))
            && self.follower.as_ref().is_some_and(|follower| follower.error.is_some())
    }

    /// Returns false if it is too late for that, since the target may have taken over.
    pub fn abort_failover(&mut self, now_ms: u64) -> bool {
        match self.failover {
            Some(Failover::InProgress { unanswered: 1.., .. }) => self.doubt_handover(),
            Some(Failover::InProgress { .. }) => _ = self.promote(now_ms),
            _ => self.failover = None,
        }
        self.failover.is_none()
    }
}
