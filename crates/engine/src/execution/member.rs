//! Which requests a member of a group runs itself. The others stay in their connection's input, which passes them on.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ruddle_keyspace::Wait;
use ruddle_types::UnixMs;

use super::relay::Relayed;
use super::{Engine, Origin, ServerContext, Session, Ties};
use crate::client::{Disowned, Role};
use crate::conditions::Condition;
use crate::error::{Error, Result};
use crate::table::Spec;
use crate::table::flags::*;

/// What a member does with requests about data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// It runs none.
    Relay,
    /// It runs the reads of clients that have sent `READONLY`.
    ServeReads,
    /// It is about to hand over, and only finishes the transactions that have begun.
    Drain,
    /// It leads, and writes wait since too much is uncommitted.
    HoldWrites,
    Lead,
}

/// What a session has on a member.
#[derive(Default)]
pub(super) struct Membership {
    /// Set when the running request is left for the leader.
    pub wants_leader: bool,
    /// Whether this server has run its requests as their leader.
    pub was_led_here: bool,
    /// What the next batch's requests for the leader get, since none was found.
    refusal: Option<Box<Error>>,
    pub relayed: Option<Box<Relayed>>,
}

impl Session {
    /// Has the next batch answer the requests that need a leader with an error.
    pub fn give_up_on_leader(&mut self, error: Error) {
        self.membership.refusal = Some(Box::new(error));
    }

    /// Notes that the session now lives on the leader too, or no longer does.
    pub fn set_attached(&mut self, is_attached: bool) {
        self.membership.was_led_here &= !is_attached;
        self.client.activity.is_attached.store(is_attached, Relaxed);
        self.client.set_role(Role::BlockedOnLeader, false);
    }

    /// What keeps the session from going on at another server.
    pub fn ties(&self) -> Ties {
        let activity = &self.client.activity;
        let listens = self.subscriptions.any() || self.client.is_tracking() || activity.is_monitor.load(Relaxed);
        let is_served = self.attachment.is_some() || activity.is_served.load(Relaxed);
        if self.blocked.is_some() {
            Ties::Blocked
        } else if self.is_in_transaction() || listens || is_served || self.replies != super::Replies::On {
            Ties::Tied
        } else {
            Ties::Free
        }
    }

    /// Whether it was closed only for being idle here, and could go on without loss.
    pub fn has_idled_out(&self) -> bool {
        self.client.has_timed_out() && self.ties() == Ties::Free
    }

    pub fn is_attached(&self) -> bool {
        self.client.activity.is_attached.load(Relaxed)
    }

    fn is_in_transaction(&self) -> bool {
        self.queue.is_some() || !self.watched.is_empty()
    }
}

impl Engine {
    #[inline]
    pub fn is_member(&self) -> bool {
        self.conditions.holds(Condition::Member)
    }

    /// Makes the server a member that does not lead, for good. `random` keeps its clients' ids from the other members'.
    pub fn become_member(&self, cx: &mut ServerContext, random: u64) {
        cx.db.lock_all();
        if !self.is_member() {
            self.keyspace.set_follower(true);
            self.clients.scatter_ids(random);
            self.conditions.set_delaying(Condition::Member, true);
        }
    }

    pub fn set_duty(&self, duty: Duty) {
        self.duty.store(duty as u8, Release);
    }

    pub fn duty(&self) -> Duty {
        [Duty::Relay, Duty::ServeReads, Duty::Drain, Duty::HoldWrites, Duty::Lead][usize::from(self.duty.load(Acquire))]
    }

    /// Closes the connections whose output is held, and those that cannot go on at another leader. The duty has changed
    /// before, and no entry or round passes until this has returned.
    pub fn disown_sessions(&self) {
        let cleared = self.gate.clearance();
        for client in self.clients.all() {
            client.disown(Disowned::Session(cleared));
        }
    }
}

impl ServerContext<'_> {
    /// Comes before the user's rights are checked, since those to data are the leader's to check.
    pub(super) fn leave_to_leader(&mut self, spec: &Spec) -> Result {
        let is_leaders = self.origin == Origin::Client && self.engine.is_member() && !self.runs_here(spec);
        if is_leaders { Err(self.wait_for_leader(spec.flags)) } else { Ok(()) }
    }

    fn runs_here(&self, spec: &Spec) -> bool {
        let (flags, session) = (spec.flags, &*self.session);
        if flags.contains(LOCAL) || self.is_about_own_script(spec) {
            return true;
        } else if session.is_attached() && (flags.contains(PORTABLE) || !self.engine.keyspace.is_follower()) {
            // There are two copies of the session, and the leader's counts.
            return false;
        } else if flags.contains(PORTABLE) {
            return true;
        }
        let reads_here = session.client.activity.reads_replicas.load(Relaxed);
        // The leader knows nothing of the clients that only read here, so there must be a way to list and kill them.
        if reads_here && flags.contains(ADMIN) && spec.categories.contains(Acl::CONNECTION) {
            return true;
        }
        // The scripts that a client loads are the leader's, and only the leader wakes blocked clients.
        let is_plain_read = flags.contains(READONLY) && !spec.categories.intersects(Acl::SCRIPTING | Acl::BLOCKING);
        match self.engine.duty() {
            Duty::Lead => true,
            Duty::HoldWrites => flags.contains(READONLY) || !flags.intersects(WRITE | GLOBAL_LOCK | RUNS_QUEUE),
            Duty::Drain => session.is_in_transaction(),
            Duty::ServeReads => is_plain_read && reads_here,
            Duty::Relay => false,
        }
    }

    /// A script goes on running when its server stops leading, and `SCRIPT KILL` must still reach it.
    fn is_about_own_script(&self, spec: &Spec) -> bool {
        spec.flags.contains(ALLOW_BUSY)
            && spec.categories.contains(Acl::SCRIPTING)
            && self.engine.conditions.holds(Condition::Busy)
            && self.engine.duty() == Duty::Relay
    }

    /// Comes before a client's request locks, and again under its locks.
    #[inline]
    pub(super) fn admit_as_member(&mut self, spec: &Spec) -> Result {
        if !self.engine.is_member() {
            return Ok(());
        } else if !self.runs_here(spec) {
            return Err(self.wait_for_leader(spec.flags));
        }
        if spec.flags.intersects(PORTABLE | RUNS_QUEUE)
            && let Some(relayed) = &mut self.session.membership.relayed
        {
            relayed.has_session_changed = true;
        }
        let is_queued = self.session.queue.is_some() && !spec.flags.contains(UNQUEUED);
        let shows_nothing =
            is_queued || spec.flags.intersects(LOCAL | PORTABLE | BEGINS_QUEUE) || self.is_about_own_script(spec);
        self.has_led |= !shows_nothing && !self.engine.keyspace.is_follower();
        Ok(())
    }

    #[cold]
    pub(super) fn wait_for_leader(&mut self, flags: Flags) -> Error {
        let membership = &mut self.session.membership;
        let Some(refusal) = membership.refusal.as_deref().cloned() else {
            membership.wants_leader = true;
            // Any wait leaves the request unread. The batch sees what the session wants, and ends with that instead.
            return Error::Wait(Wait::GlobalLock);
        };
        // The commands behind a refused MULTI must not run one by one. And a client that has come for the leader asks
        // for the new one only when it must reconnect.
        let may_seek_leader = membership.was_led_here || self.settings.group_sentinel_port != 0;
        self.session.closing |= flags.contains(BEGINS_QUEUE) || may_seek_leader;
        refusal
    }

    pub(super) fn end_batch_as_member(&mut self, consumed: usize) {
        self.session.membership.refusal = None;
        self.session.membership.was_led_here |= self.has_led;
        if !self.has_led {
            // INFO must answer on a leader that has been cut off, too.
            self.db.forget_seen();
        } else if self.db.writes() == 0 {
            // A write's entry proves as much: a majority takes it after the whole batch has arrived.
            self.session.round = self.session.round.max(self.engine.gate.next_round());
        }
        // Idle clients are timed by the system's clock, which the group's may differ from.
        if self.engine.keyspace.clock.is_steered() {
            self.session.client.activity.last_active_ms.store(UnixMs::now().0, Relaxed);
        }
        self.note_progress(consumed);
    }
}
