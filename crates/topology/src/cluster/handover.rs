//! A failover that an operator asks for, and that loses no write.
//!
//! The replica asks its primary to pause writes. The primary then tells its final offset, and the replica stands for
//! election when it has come that far. The replica gives up after the timeout, and the primary stays paused for twice
//! as long unless it is replaced, which leaves the news of a late victory time to reach it.

use super::packet::{Body, Kind};
use super::{Cluster, Flags, Id};

pub(super) struct Handover {
    started_at: u64,
    step: Step,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// On the primary, for this replica: until the host confirms the pause.
    Pausing(Id),
    Paused(Id),
    /// On the replica: until the primary has told its offset.
    Asked,
    CatchingUp(u64),
    Forced,
}

impl Cluster {
    /// Whether the host must hold back writes, and keep its offset still. It confirms with [`Self::paused`].
    pub fn pause(&self) -> bool {
        matches!(self.step(), Some(Step::Pausing(_) | Step::Paused(_)))
    }

    /// The pause is in effect, and the offset that was last observed is final.
    pub fn paused(&mut self) {
        if let Some(handover) = &mut self.handover
            && let Step::Pausing(replica) = handover.step
        {
            handover.step = Step::Paused(replica);
            self.tend_handover();
        }
    }

    /// Whether this replica waits for its offset to grow, and would gain from [`Self::settle`] between ticks.
    pub fn is_catching_up(&self) -> bool {
        matches!(self.step(), Some(Step::CatchingUp(_))) && !self.may_take_over()
    }

    fn step(&self) -> Option<Step> {
        self.handover.as_ref().map(|handover| handover.step)
    }

    fn is_in_time(&self) -> bool {
        let timeout = self.settings.manual_failover_timeout_ms;
        self.handover.as_ref().is_some_and(|handover| self.age(handover.started_at) <= timeout)
    }

    pub(super) fn announces_pause(&self) -> bool {
        matches!(self.step(), Some(Step::Paused(_))) && self.is_in_time()
    }

    pub(super) fn may_take_over(&self) -> bool {
        match self.step() {
            // The offset of a replica that is not linked may belong to another history.
            Some(Step::CatchingUp(offset)) => {
                self.is_in_time() && self.replication.is_linked && self.replication.offset == offset
            }
            Some(Step::Forced) => self.is_in_time(),
            _ => false,
        }
    }

    pub(super) fn begin_handover(&mut self, primary: Id, is_forced: bool) {
        self.election = None;
        self.handover =
            Some(Handover { started_at: self.now, step: if is_forced { Step::Forced } else { Step::Asked } });
        if !is_forced {
            self.send_to(primary, Kind::PauseRequest, Body::Empty);
        }
    }

    pub(super) fn on_pause_request(&mut self, sender: Id) {
        let replica = &self.nodes[&sender];
        if replica.primary == Some(self.myself) && self.me().is(Flags::PRIMARY) && self.has_work() {
            tracing::info!("Manual failover requested by replica {replica}.");
            self.handover = Some(Handover { started_at: self.now, step: Step::Pausing(sender) });
            self.duties_version += 1;
        }
    }

    pub(super) fn on_paused(&mut self, sender: Id, offset: u64) {
        if self.me().primary == Some(sender)
            && let Some(handover) = self.handover.as_mut().filter(|handover| handover.step == Step::Asked)
        {
            tracing::info!("Received replication offset for paused master manual failover: {offset}");
            handover.step = Step::CatchingUp(offset);
        }
    }

    pub(super) fn tend_handover(&mut self) {
        let Some(Handover { started_at, step }) = self.handover else { return };
        let timeouts = if self.pause() { 2 } else { 1 };
        if self.age(started_at) > self.settings.manual_failover_timeout_ms * timeouts {
            tracing::warn!("Manual failover timed out.");
            self.handover = None;
            self.duties_version += 1;
        } else if let Step::Paused(replica) = step
            && self.is_in_time()
            && self.nodes.contains_key(&replica)
        {
            self.send_heartbeat_to(replica, Kind::Ping);
        }
    }
}
