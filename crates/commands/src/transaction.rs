//! `MULTI`, `EXEC` and `WATCH`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use ruddle_keyspace::{DbIndex, Watch};

use crate::engine::{Caller, Condition, Registration, Request, registration_size};
use crate::prelude::*;

pub fn commands() -> Vec<Spec> {
    let control = NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY;
    vec![
        Spec::new("multi", 1, control | UNQUEUED, multi).peers(Peers::ALL).doc(
            "1.2.0",
            "",
            "Starts queueing commands for EXEC.",
        ),
        Spec::new("exec", 1, NOSCRIPT | LOADING | STALE | SKIP_SLOWLOG | UNQUEUED, exec).peers(Peers::ALL).doc(
            "1.2.0",
            "",
            "Runs the queued commands as one step, unless a watched key has changed.",
        ),
        Spec::new("discard", 1, control | UNQUEUED, discard).doc("2.0.0", "", "Drops the queued commands."),
        Spec::new("watch", -2, control | UNQUEUED, watch).keys(1, -1, 1, RO).doc(
            "2.2.0",
            "key ...",
            "Makes the next EXEC fail if one of the keys changes first.",
        ),
        Spec::new("unwatch", 1, control, unwatch).doc("2.2.0", "", "Stops watching all keys."),
    ]
}

/// The commands since `MULTI`.
#[derive(Default)]
pub struct Queue {
    requests: Vec<Request>,
    pub bytes: usize,
    /// Whether one was refused, so that `EXEC` will be too.
    doomed: bool,
}

impl Queue {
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
    pub fn is_broken(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_broken())
    }
}

impl Context<'_> {
    pub(crate) fn enqueue(&mut self, spec: &'static Spec, args: Args) -> Result {
        if spec.flags.contains(NO_MULTI) {
            return Err(Error::new("ERR Command not allowed inside a transaction"));
        }
        if self.is_clustered {
            self.route_ahead(spec, args)?;
        }
        if let Some(queue) = self.session.queue.as_mut().filter(|queue| !queue.doomed) {
            let request = Request::new(spec, args);
            queue.bytes += request.size();
            queue.requests.push(request);
            self.session.client.activity.queued.store(queue.requests.len() + 1, Relaxed);
        }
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
            self.deregister(Registration::Watch(db, key, Arc::clone(&watch)));
        }
        self.session.watched.bytes = 0;
        self.session.client.activity.watched.store(0, Relaxed);
    }

    /// Locks everything that the queued commands and the watched keys need, and checks that they may still run.
    fn lock_transaction(&mut self, queue: &Queue) -> Result {
        for request in &queue.requests {
            if request.spec.flags.contains(ROAMS) {
                self.db.widen()?;
            }
            self.lock(request.spec, &request.args())?;
        }
        self.session.watched.keys.iter().try_for_each(|(_, key)| self.db.lock_shard_of(key))?;
        queue.requests.iter().try_for_each(|request| self.engine.conditions.admit(request.spec))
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
}

fn multi(cx: &mut Context, _: Args) -> Result {
    if cx.session.queue.is_some() {
        return Err(Error::new("ERR MULTI calls can not be nested"));
    }
    cx.session.queue = Some(Queue { requests: Vec::with_capacity(8), ..Queue::default() });
    cx.session.client.activity.queued.store(1, Relaxed);
    cx.session.keep_asking_in_transaction();
    cx.reply.ok();
    Ok(())
}

fn exec(cx: &mut Context, _: Args) -> Result {
    let queue = cx.session.queue.take().ok_or(Error::new("ERR EXEC without MULTI"))?;
    let admitted = match cx.lock_transaction(&queue).and_then(|()| Ok(cx.wait_out_pause_for_all(&queue.requests)?)) {
        Err(Error::Wait(wait)) => {
            cx.session.queue = Some(queue);
            return Err(wait.into());
        }
        Err(Error::Reply(reason)) => Err(exec_abort(&reason)),
        Ok(()) if queue.doomed => Err(Error::new("EXECABORT Transaction discarded because of previous errors.")),
        Ok(()) => Ok(cx.session.watched.watch.is_none() || cx.watches_hold()),
    };
    cx.discard_transaction();
    if !admitted? {
        cx.reply.null_array();
        return Ok(());
    }
    if queue.requests.len() > 1 {
        let keys: smallvec::SmallVec<[_; 16]> =
            queue.requests.iter().filter(|request| request.spec.is_plain).map(|request| request.args()[1]).collect();
        cx.db.prefetch(keys.iter().copied());
    }
    cx.reply.array(queue.requests.len());
    let caller = std::mem::replace(&mut cx.caller, Caller::Exec);
    for request in &queue.requests {
        let args = request.args();
        let mut admitted = if cx.session.is_trusted() { Ok(()) } else { cx.authorize_queued(request.spec, &args) };
        // An earlier command may have been `REPLICAOF`.
        if cx.engine.conditions.holds(Condition::ReadOnly) && request.spec.flags.contains(WRITE) {
            admitted = admitted.and(Err(crate::replication::READ_ONLY));
        }
        cx.call_if(admitted, request.spec, &args);
    }
    cx.caller = caller;
    cx.begin_requested_pause();
    Ok(())
}

/// The error of an `EXEC` that was refused for `reason`.
pub fn exec_abort(reason: &[u8]) -> Error {
    Error::quoting("EXECABORT Transaction discarded because of: ", reason.strip_prefix(b"ERR ").unwrap_or(reason), "")
}

fn discard(cx: &mut Context, _: Args) -> Result {
    if cx.session.queue.is_none() {
        return Err(Error::new("ERR DISCARD without MULTI"));
    }
    cx.discard_transaction();
    cx.reply.ok();
    Ok(())
}

fn watch(cx: &mut Context, args: Args) -> Result {
    if cx.session.queue.is_some() {
        return Err(Error::new("ERR WATCH inside MULTI is not allowed"));
    }
    // A key that is already due must go first, or its removal would count as a change.
    args[1..].iter().for_each(|key| cx.db.expire_if_due(key));
    cx.announce_changes();
    let (db, watched) = (cx.db.db(), &mut cx.session.watched);
    for &key in &args[1..] {
        if watched.keys.insert((db, key.into())) {
            watched.bytes += registration_size(key);
            cx.db.watch(db, key, watched.watch.get_or_insert_default());
        }
    }
    cx.session.client.activity.watched.store(watched.keys.len(), Relaxed);
    cx.reply.ok();
    Ok(())
}

fn unwatch(cx: &mut Context, _: Args) -> Result {
    cx.unwatch_all();
    cx.reply.ok();
    Ok(())
}
