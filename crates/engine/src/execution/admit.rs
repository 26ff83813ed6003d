//! Whether a command may run: its arity, its origin, the user's rights, and the state of the server.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::Wait;
use ruddle_resp::Protocol;

use super::{Origin, ServerContext};
use crate::args::Args;
use crate::conditions::Condition;
use crate::error::{Error, ErrorKind, Result};
use crate::table::Spec;
use crate::table::flags::*;

const NO_LONGER_LEADS: Error = Error::of(ErrorKind::Unavailable, "UNBLOCKED this server no longer leads its group");

impl ServerContext<'_> {
    #[inline(always)]
    pub(super) fn admit(&mut self, origin: Origin, spec: &Spec, args: Args) -> Result {
        if !spec.accepts(args.len()) {
            return Err(wrong_arity(origin, spec));
        }
        if origin != Origin::Client {
            self.admit_origin(origin, spec)?;
        }
        // A waiter runs in its writer's session, so that says nothing of its rights.
        if !self.session.is_trusted() || origin == Origin::Waiter {
            self.authorize(spec, args)?;
        }
        match origin {
            Origin::Client => self.admit_request(spec, args),
            Origin::Script => self.admit_in_script(spec),
            // `EXEC` has checked the conditions, but an earlier command may have been `REPLICAOF`.
            Origin::Exec if spec.flags.contains(WRITE) => {
                self.engine.conditions.error(Condition::ReadOnly).map_or(Ok(()), Err)
            }
            Origin::Waiter if self.engine.keyspace.is_follower() => Err(NO_LONGER_LEADS),
            Origin::Exec | Origin::Waiter | Origin::Aof | Origin::Replication => Ok(()),
        }
    }

    /// Whether such a command can come from there at all.
    #[inline(always)]
    fn admit_origin(&self, origin: Origin, spec: &Spec) -> Result {
        match origin {
            _ if self.is_abandoned => Err(Error::of(ErrorKind::Internal, "ERR the transaction was given up")),
            Origin::Script if spec.flags.contains(NOSCRIPT) => {
                Err(Error::new("ERR This Redis command is not allowed from script"))
            }
            Origin::Aof | Origin::Replication if !spec.belongs_in_log() => {
                Err(Error::of(ErrorKind::NotUnderstood, "ERR a log cannot hold this command"))
            }
            _ => Ok(()),
        }
    }

    /// Whether [`Self::admit`] has nothing to say to this session's requests for a data command, but for their arity and
    /// the memory limit. [Runs](super::runs) rely on it, so a new check of requests belongs here too.
    #[inline(always)]
    pub(super) fn admits_all(&self, spec: &Spec) -> bool {
        self.session.authenticated
            && !self.session.subscriptions.any()
            && !self.session.client.activity.follows_redirects.load(Relaxed)
            && self.still_admits_all(spec)
    }

    /// The part of that which other threads can change.
    #[inline(always)]
    pub(super) fn still_admits_all(&self, spec: &Spec) -> bool {
        self.session.account.is_unrestricted() && self.engine.conditions.are_nothing_to(spec)
    }

    #[inline(always)]
    fn admit_request(&mut self, spec: &Spec, args: Args) -> Result {
        let is_subscriber = self.session.subscriptions.any() && self.reply.protocol == Protocol::Resp2;
        if is_subscriber && !spec.flags.contains(SUBSCRIBER) {
            let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
            return Err(Error::text(format!("ERR Can't execute '{}': {allowed}", spec.name)));
        }
        if self.session.client.activity.follows_redirects.load(Relaxed) {
            self.redirect_to_primary(spec)?;
        }
        if self.engine.conditions.any() {
            self.admit_under_conditions(spec, args)?;
        }
        if self.memory.concerns(spec)
            && let Err(refusal) = self.respect_memory_limit(spec, args)
        {
            return Err(self.redirection_or(spec, args, refusal));
        }
        Ok(())
    }

    /// A replica outside a cluster sends such a client away for writes, and for reads unless it has sent `READONLY`.
    #[cold]
    fn redirect_to_primary(&self, spec: &Spec) -> Result {
        let reads_here = self.session.client.activity.reads_replicas.load(Relaxed);
        let needs_primary = spec.flags.contains(WRITE) || spec.flags.contains(READONLY) && !reads_here;
        // During a failover it is not known yet which server that will be.
        if !needs_primary || self.router.is_some() || !self.engine.keyspace.is_replica() || self.engine.is_paused() {
            return Ok(());
        }
        match &self.engine.settings.load().replicaof {
            Some(primary) => Err(Error::text(format!("REDIRECT {}:{}", primary.host, primary.port))),
            None => Ok(()),
        }
    }

    #[inline(never)]
    fn admit_under_conditions(&mut self, spec: &Spec, args: Args) -> Result {
        self.admit_as_member(spec)?;
        self.engine.conditions.admit(spec).map_err(|refusal| self.redirection_or(spec, args, refusal))
    }

    /// A client of a cluster is told where to go rather than why this node would refuse it, as a replica does a write.
    #[cold]
    fn redirection_or(&mut self, spec: &Spec, args: Args, refusal: Error) -> Error {
        let Some(router) = self.router else { return refusal };
        match router.check_ahead(self, spec, args) {
            Err(redirection @ Error::Reply(..)) => redirection,
            // A replica that is taking over has its slots a moment before its role. Both change under the global lock.
            _ if refusal.is(ErrorKind::ReadOnly) && !self.db.holds_global_lock() => Error::Wait(Wait::GlobalLock),
            _ => refusal,
        }
    }

    /// The server's state can change until a request holds its locks, so it is checked again under them.
    #[cold]
    pub(super) fn admit_again(&mut self, spec: &Spec, args: Args) -> Result {
        self.admit_as_member(spec)?;
        // In this order, since the end of a failover refuses writes before it ends their pause.
        self.wait_out_pause(spec, args)?;
        if spec.flags.contains(HEALTH_CHECK) && self.engine.conditions.holds(Condition::Stalled) {
            self.db.see_whole_log();
        }
        self.engine.conditions.admit(spec)
    }
}

#[cold]
fn wrong_arity(origin: Origin, spec: &Spec) -> Error {
    match origin {
        Origin::Script => Error::new("ERR Wrong number of args calling Redis command from script"),
        _ => Error::wrong_arity(spec.name).with_kind(ErrorKind::NotUnderstood),
    }
}
