//! Running scripts side by side, without the global lock.
//!
//! That is safe for a script that only reads, since it can begin again under the global lock if it finds a key in use, and for
//! one that keeps to its declared keys, since it has them all before it starts.
//!
//! Each worker has a *lane*: interpreters of its own with copies of such scripts. A script's first run on a worker is an
//! ordinary one, and leaves a copy behind. The run that compiles the text of an `EVAL` leaves none, since many texts never come
//! again. A copy learns from its original when that is evicted. A version number outdates all copies at a flush, and those of
//! libraries at each change.
//!
//! A change of `cjson`'s settings in a lane would hold for only some later scripts. So a text that names one is not copied, and
//! a lane in which one has changed all the same is emptied.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::{Mutex, MutexGuard};
use ruddle_engine::server_prelude::*;
use ruddle_keyspace::EntryNumber;
use ruddle_script::{Collision, Libraries, LoadLimits, ScriptCache, Sha, names_cjson_setting};

use crate::Scripting;
use crate::host::{Invocation, Promises};

#[derive(Default)]
struct Scripts {
    version: u64,
    cache: ScriptCache,
}

#[derive(Default)]
struct Functions {
    version: u64,
    libraries: Libraries,
    /// No library was changed by a later log entry.
    last_entry: EntryNumber,
}

#[derive(Default)]
#[repr(align(128))]
struct Lane<T> {
    copies: Mutex<T>,
    memory: AtomicUsize,
}

#[derive(Default)]
struct Set<T> {
    lanes: Box<[Lane<T>]>,
    version: AtomicU64,
}

thread_local! {
    static LAST_LANE: Cell<usize> = const { Cell::new(0) };
}

impl<T: Default + Send + 'static> Set<T> {
    fn new(count: usize) -> Self {
        Self { lanes: (0..count).map(|_| Lane::default()).collect(), version: AtomicU64::new(0) }
    }

    /// Threads come and go, so each keeps to the lane that it last found free.
    fn enter(&self) -> Option<(MutexGuard<'_, T>, &AtomicUsize)> {
        for place in (0..self.lanes.len()).map(|steps| (LAST_LANE.get() + steps) % self.lanes.len()) {
            if let Some(copies) = self.lanes[place].copies.try_lock() {
                LAST_LANE.set(place);
                return Some((copies, &self.lanes[place].memory));
            }
        }
        None
    }

    fn clear(&self, engine: &Engine) {
        self.version.fetch_add(1, SeqCst);
        for lane in self.lanes.iter().filter(|lane| lane.memory.load(Relaxed) > 0) {
            if let Some(mut copies) = lane.copies.try_lock() {
                engine.keyspace.free_in_background(Box::new(std::mem::take(&mut *copies)));
                lane.memory.store(0, Relaxed);
            }
        }
    }

    fn memory(&self) -> usize {
        self.lanes.iter().map(|lane| lane.memory.load(Relaxed)).sum()
    }
}

#[derive(Default)]
pub struct Lanes {
    scripts: Set<Scripts>,
    functions: Set<Functions>,
}

impl Lanes {
    pub fn new(count: usize) -> Self {
        Self { scripts: Set::new(count), functions: Set::new(count) }
    }

    pub fn recheck_functions(&self) {
        self.functions.version.fetch_add(1, SeqCst);
    }

    pub fn clear_scripts(&self, engine: &Engine) {
        self.scripts.clear(engine);
    }

    pub fn clear_functions(&self, engine: &Engine) {
        self.functions.clear(engine);
    }

    /// Of scripts, and of functions.
    pub fn memory(&self) -> (usize, usize) {
        (self.scripts.memory(), self.functions.memory())
    }
}

impl Scripting {
    /// `None` if the script has to run under the global lock.
    pub(crate) fn run_script_alone(&self, cx: &mut ServerContext, sha: &Sha, invocation: Invocation) -> Option<Result> {
        let (mut copies, memory) = self.lanes.scripts.enter()?;
        if copies.version != self.lanes.scripts.version.load(SeqCst) {
            return None;
        }
        let script = copies.cache.get_copy(sha)?;
        let promises = Some(Promises::of_script(&script)).filter(|&promises| invocation.may_run_alone(cx, promises))?;
        let result = invocation.run(cx, self, sha.as_bytes(), promises, |call| script.run(call));
        if copies.cache.has_state() {
            *copies = Scripts::default();
        }
        memory.store(copies.cache.memory_used(), Relaxed);
        Some(result)
    }

    /// A script has run under the global lock.
    pub(crate) fn copy_script(&self, cx: &mut ServerContext, originals: &mut ScriptCache, sha: &Sha) {
        let (Some(source), Some((mut copies, memory))) = (originals.source(sha), self.lanes.scripts.enter()) else {
            return;
        };
        let version = self.lanes.scripts.version.load(SeqCst);
        if std::mem::replace(&mut copies.version, version) != version && !copies.cache.is_empty() {
            cx.engine.keyspace.free_in_background(Box::new(std::mem::take(&mut copies.cache)));
        }
        let may_copy = copies.cache.contains(sha) || !names_cjson_setting(source);
        let is_copied = may_copy && copies.cache.copy_from(originals, sha, cx.settings.lua_memory_limit);
        memory.store(copies.cache.memory_used(), Relaxed);
        if is_copied {
            open_lanes(cx);
        }
    }

    pub(crate) fn call_alone(&self, cx: &mut ServerContext, name: &[u8], invocation: Invocation) -> Option<Result> {
        let (mut copies, memory) = self.lanes.functions.enter()?;
        let Functions { version, libraries, last_entry } = &mut *copies;
        let is_current = || *version == self.lanes.functions.version.load(SeqCst);
        let (function, run) = libraries.get(name).filter(|_| is_current())?;
        let promises =
            Some(Promises::of_function(function)).filter(|&promises| invocation.may_run_alone(cx, promises))?;
        cx.db.see(*last_entry);
        let result = invocation.run(cx, self, function.name.as_bytes(), promises, run);
        // It may have read what a transaction wrote after replacing it. One that may write or publish had all its keys at first.
        let is_doubtful = !is_current() && invocation.only_reads(promises);
        if libraries.has_state() {
            *copies = Functions::default();
        }
        memory.store(copies.libraries.memory_used(), Relaxed);
        Some(if is_doubtful { Err(ruddle_keyspace::Wait::GlobalLock.into()) } else { result })
    }

    /// A function of this library has run under the global lock.
    pub(crate) fn copy_library(&self, cx: &mut ServerContext, originals: &Libraries, name: &str, limits: LoadLimits) {
        let (Some(library), Some((mut copies, memory))) = (originals.library(name), self.lanes.functions.enter())
        else {
            return;
        };
        let version = self.lanes.functions.version.load(SeqCst);
        if std::mem::replace(&mut copies.version, version) != version {
            let is_outdated =
                |name: &String, source: &Arc<[u8]>| originals.library(name).is_none_or(|it| it.source != *source);
            let outdated = copies.libraries.iter().filter(|it| is_outdated(&it.name, &it.source));
            for name in Vec::from_iter(outdated.map(|it| it.name.clone())) {
                copies.libraries.delete(name.as_bytes());
            }
        }
        copies.last_entry = self.last_library_entry(cx);
        if copies.libraries.library(name).is_none() {
            let load = || copies.libraries.load(&library.source, Collision::Refuse, limits).is_ok();
            if names_cjson_setting(&library.source) || !cx.engine.keyspace.run_blocking(load) {
                return;
            }
            copies.libraries.take_changed();
        }
        memory.store(copies.libraries.memory_used(), Relaxed);
        open_lanes(cx);
    }
}

fn open_lanes(cx: &mut ServerContext) {
    if !cx.engine.runs_scripts_alone.load(Relaxed) {
        cx.engine.runs_scripts_alone.store(true, Relaxed);
    }
    cx.give_up_global_lock();
}
