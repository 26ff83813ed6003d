//! A session's queued commands and watched keys, and running them as one transaction.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use ruddle_keyspace::{DbIndex, Watch};
use smallvec::SmallVec;

use super::upkeep::Leftover;
use super::{Origin, ServerContext};
use crate::args::Args;
use crate::client::{Role, registration_size};
use crate::error::{Error, Result};
use crate::table::flags::*;
use crate::table::{Request, Spec};

/// The commands since `MULTI`.
#[derive(Default)]
pub struct Queue {
    requests: Vec<Request>,
    pub bytes: usize,
    /// Whether one was refused, so that `EXEC` will be too.
    doomed: bool,
}

impl Queue {
    pub fn new() -> Self {
        Self { requests: Vec::with_capacity(8), ..Self::default() }
    }

    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    pub fn may_grow_data(&self) -> bool {
        self.requests.iter().any(|request| request.spec.flags.contains(DENYOOM))
    }

    pub fn doom(&mut self) {
        *self = Self { doomed: true, ..Self::default() };
    }
}

#[derive(Default)]
pub struct Watched {
    keys: HashSet<(DbIndex, Box<[u8]>)>,
    watch: Option<Arc<Watch>>,
    pub bytes: usize,
}

impl Watched {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn is_broken(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_broken())
    }
}

impl ServerContext<'_> {
    pub(super) fn enqueue(&mut self, spec: &'static Spec, args: Args) -> Result {
        if spec.flags.contains(NO_MULTI) {
            return Err(Error::new("ERR Command not allowed inside a transaction"));
        }
        if let Some(router) = self.router {
            router.check_ahead(self, spec, args)?;
        }
        if let Some(queue) = self.session.queue.as_mut().filter(|queue| !queue.doomed) {
            let request = Request::new(spec, args);
            queue.bytes += request.size();
            queue.requests.push(request);
            self.session.client.activity.queued.store(queue.requests.len() + 1, Relaxed);
        }
        self.collect_earlier_pushes();
        self.reply.raw(b"+QUEUED\r\n");
        Ok(())
    }

    pub(crate) fn discard_transaction(&mut self) {
        self.session.queue = None;
        self.session.end_asking();
        self.session.client.activity.queued.store(0, Relaxed);
        self.unwatch_all();
    }

    pub(crate) fn unwatch_all(&mut self) {
        let Some(watch) = self.session.watched.watch.take() else { return };
        for (db, key) in std::mem::take(&mut self.session.watched.keys) {
            self.settle(Leftover::Watch(db, key, Arc::clone(&watch)));
        }
        self.session.watched.bytes = 0;
        self.session.client.activity.watched.store(0, Relaxed);
        self.session.client.set_role(Role::Watching, false);
    }

    /// Locks everything that the queued commands and the watched keys need, and checks that they may still run.
    fn lock_transaction(&mut self, queue: &Queue) -> Result {
        for request in &queue.requests {
            if request.spec.flags.contains(ROAMS) {
                self.db.take_global_lock()?;
            }
            self.lock(request.spec, &request.args())?;
        }
        let mut conditions = queue.requests.iter().filter_map(|it| self.engine.behaviours[it.spec.id].roams_if);
        if conditions.any(|roams| roams(self)) {
            self.db.take_global_lock()?;
        }
        self.session.watched.keys.iter().try_for_each(|(_, key)| self.db.lock_shard_of(key))?;
        // EXEC was admitted before it held any lock.
        if self.engine.keyspace.is_follower() {
            return Err(self.wait_for_leader(RUNS_QUEUE));
        }
        queue.requests.iter().try_for_each(|request| self.engine.conditions.admit(request.spec))?;
        // All are locked now, so a push that is not yet here belongs after this reply.
        self.collect_earlier_pushes();
        Ok(self.wait_out_pause_for_all(&queue.requests)?)
    }

    /// Whether no watched key has changed. Looking them up lets those that are due expire, which is a change.
    fn watches_hold(&mut self) -> bool {
        let selected = self.db.db();
        for (db, key) in &self.session.watched.keys {
            self.db.select(*db);
            self.db.expire_if_due(key);
        }
        self.db.select(selected);
        self.announce_changes();
        !self.session.watched.is_broken()
    }

    /// The keys are locked.
    pub(crate) fn watch(&mut self, keys: Args) {
        // A key that is already due must go first, or its removal would count as a change.
        for key in keys {
            self.db.expire_if_due(key);
        }
        self.announce_changes();
        let (db, watched) = (self.db.db(), &mut self.session.watched);
        for &key in keys {
            if watched.keys.insert((db, key.into())) {
                watched.bytes += registration_size(key);
                self.db.watch(db, key, watched.watch.get_or_insert_default());
            }
        }
        self.session.client.activity.watched.store(watched.keys.len(), Relaxed);
        self.session.client.set_role(Role::Watching, !watched.keys.is_empty());
    }

    /// Runs the queued commands as one step, unless a watched key has changed.
    pub(crate) fn run_queue(&mut self, queue: Queue) -> Result {
        let admitted = match self.lock_transaction(&queue) {
            Err(Error::Wait(wait)) => {
                self.session.queue = Some(queue);
                return Err(wait.into());
            }
            Err(refusal) => Err(exec_abort(refusal)),
            Ok(()) if queue.doomed => Err(Error::new("EXECABORT Transaction discarded because of previous errors.")),
            Ok(()) => Ok(self.session.watched.watch.is_none() || self.watches_hold()),
        };
        self.discard_transaction();
        if !admitted? {
            self.reply.null_array();
            return Ok(());
        }
        if queue.requests.len() > 1 {
            let plain = queue.requests.iter().filter(|request| request.spec.is_plain);
            let keys: SmallVec<[_; 16]> = plain.map(|request| request.args()[1]).collect();
            self.db.prefetch(keys.iter().copied());
        }
        self.reply.array(queue.requests.len());
        let outer = std::mem::replace(&mut self.origin, Origin::Exec);
        for request in &queue.requests {
            // An error is one of the replies, and the other commands run all the same.
            let outcome = self.execute(request.spec, &request.args(), None);
            assert!(!matches!(outcome, Err(Error::Wait(_))), "a queued command has the locks that it needs");
        }
        self.origin = outer;
        self.begin_requested_pause();
        Ok(())
    }
}

/// The error of an `EXEC` that was refused.
pub(crate) fn exec_abort(refusal: Error) -> Error {
    let Error::Reply(kind, text) = &refusal else { return refusal };
    let reason = text.strip_prefix(b"ERR ").unwrap_or(text);
    Error::quoting("EXECABORT Transaction discarded because of: ", reason, "").with_kind(*kind)
}
