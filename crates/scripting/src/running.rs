//! Scripts that run long: giving the worker away, answering `BUSY`, and being killed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use ruddle_script::Tick;

use crate::Scripting;
use ruddle_engine::ScriptFate;
use ruddle_engine::server_prelude::*;

/// A script that has run this long is shown to other clients, and gives its worker away.
const LONG: Duration = Duration::from_millis(1);

/// The runtime takes a worker back if no other thread has picked it up by the time the blocking section ends. So the
/// section lasts a moment, and is repeated at growing intervals; once the worker is gone, that is only a pause.
const HANDOVER_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_HANDOVER_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

impl Kind {
    fn busy_error(self) -> Error {
        Error::of(
            ErrorKind::Unavailable,
            match self {
                Self::Script => {
                    "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
                }
                Self::Function => {
                    "BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE."
                }
            },
        )
    }
}

pub struct Running {
    kind: Kind,
    name: Vec<u8>,
    /// The request, for `FUNCTION STATS`.
    command: Vec<Vec<u8>>,
    started: Instant,
    fate: Arc<ScriptFate>,
    is_busy: bool,
}

/// Watches one run. A short run reads no clock and takes no lock.
pub struct Watchdog<'a> {
    engine: &'a Engine,
    scripting: &'a Scripting,
    kind: Kind,
    name: &'a [u8],
    command: Args<'a>,
    /// The time of the first tick.
    started: Option<Instant>,
    /// Set once the run is published.
    fate: Option<Arc<ScriptFate>>,
    next_handover: Duration,
    is_busy: bool,
}

impl<'a> Watchdog<'a> {
    #[inline]
    pub fn new(engine: &'a Engine, scripting: &'a Scripting, kind: Kind, name: &'a [u8], command: Args<'a>) -> Self {
        Self {
            engine,
            scripting,
            kind,
            name,
            command,
            started: None,
            fate: None,
            next_handover: Duration::ZERO,
            is_busy: false,
        }
    }

    pub fn tick(&mut self, cx: &mut ServerContext) -> Tick {
        let now = Instant::now();
        let started = *self.started.get_or_insert(now);
        let elapsed = now - started;
        if elapsed < LONG {
            return Tick::Continue;
        }
        if self.fate.is_none() {
            self.publish(started, cx.share_script_fate());
        }
        let busy_threshold_ms = cx.settings.busy_reply_threshold;
        if !self.is_busy && busy_threshold_ms > 0 && elapsed >= Duration::from_millis(busy_threshold_ms) {
            self.declare_busy(elapsed);
        }
        if elapsed >= self.next_handover {
            self.engine.keyspace.run_blocking(|| thread::sleep(HANDOVER_PAUSE));
            self.next_handover = elapsed + elapsed.min(LONGEST_HANDOVER_INTERVAL);
        }
        let is_killed = self.fate.as_ref().is_some_and(|fate| fate.is_killed());
        if is_killed || self.engine.conditions.holds(Condition::Stopping) { Tick::Kill } else { Tick::Continue }
    }

    fn publish(&mut self, started: Instant, fate: Arc<ScriptFate>) {
        self.fate = Some(Arc::clone(&fate));
        let shown = if self.kind == Kind::Function { self.command } else { &[] };
        self.scripting.running.lock().push(Running {
            kind: self.kind,
            name: self.name.to_vec(),
            command: shown.iter().map(|word| word.to_vec()).collect(),
            started,
            fate,
            is_busy: false,
        });
    }

    fn is_own(&self, run: &Running) -> bool {
        self.fate.as_ref().is_some_and(|fate| Arc::ptr_eq(fate, &run.fate))
    }

    /// The server is busy while any run is.
    #[cold]
    fn change_runs(&self, change: impl FnOnce(&mut Vec<Running>)) {
        let mut runs = self.scripting.running.lock();
        change(&mut runs);
        match runs.iter().find(|run| run.is_busy) {
            Some(run) => self.engine.conditions.raise(Condition::Busy, run.kind.busy_error()),
            None => self.engine.conditions.clear(Condition::Busy),
        }
    }

    fn declare_busy(&mut self, elapsed: Duration) {
        let name = self.name.escape_ascii();
        tracing::warn!("The script {name} has run for {} ms. Other clients are answered BUSY.", elapsed.as_millis());
        self.change_runs(|runs| {
            for run in runs.iter_mut().filter(|run| self.is_own(run)) {
                run.is_busy = true;
            }
        });
        self.is_busy = true;
    }
}

impl Drop for Watchdog<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.fate.is_some() {
            self.change_runs(|runs| runs.retain(|run| !self.is_own(run)));
        }
    }
}

/// Kills the one that has run longest.
pub fn kill(cx: &mut ServerContext, kind: Kind) -> Result {
    // While this is locked the script cannot end, so no later one is killed in its place.
    let scripting = cx.engine.service::<Scripting>();
    let runs = scripting.running.lock();
    let running = runs.iter().find(|run| !run.fate.is_killed()).or(runs.first());
    let running = running.ok_or(Error::new("NOTBUSY No scripts in execution right now."))?;
    if running.kind != kind && !running.fate.has_written() {
        return Err(running.kind.busy_error());
    }
    if !running.fate.kill() {
        return Err(Error::new(
            "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait \
             the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.",
        ));
    }
    tracing::info!("Client {} has killed the script {}", cx.session.client.id, running.name.escape_ascii());
    cx.reply.ok();
    Ok(())
}

pub fn stats(cx: &mut ServerContext, _: Args) -> Result {
    let (scripting, reply) = (cx.engine.service::<Scripting>(), &mut *cx.reply);
    reply.map(2);
    reply.bulk("running_script");
    match scripting.running.lock().first() {
        Some(running) if running.kind == Kind::Function => {
            reply.map(3);
            reply.bulk("name");
            reply.bulk(&running.name);
            reply.bulk("command");
            reply.bulks(&running.command);
            reply.bulk("duration_ms");
            reply.count(running.started.elapsed().as_millis() as usize);
        }
        Some(running) if cx.engine.conditions.holds(Condition::Busy) => return Err(running.kind.busy_error()),
        _ => reply.null(),
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(scripting.census.libraries.load(Relaxed));
    reply.bulk("functions_count");
    reply.count(scripting.census.functions.load(Relaxed));
    Ok(())
}
