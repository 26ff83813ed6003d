//! The scripts of `EVAL` and `SCRIPT LOAD`, by their SHA-1.
//!
//! A cache may hold copies of another's scripts, to run them on another thread. A copy and its original share a
//! [`Usage`], through which the one tells of its runs, and the other of its eviction.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use foldhash::HashMap;

use crate::LoadError;
use crate::convert::Verdict;
use crate::host::Loader;
use crate::libs::redis;
use crate::run::{Call, Interpreter, Passing};
use crate::sandbox::Sandbox;
use crate::sha::Sha;
use crate::shebang::{self, Flags};
use crate::vm::{Raised, Ref};

/// Programs that put their arguments into the text of a script would otherwise fill the cache.
const MAX_EVICTABLE: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// From `EVAL`: only the most recently used are kept.
    Evictable,
    /// From `SCRIPT LOAD`: kept until a flush.
    Permanent,
}

struct Usage {
    /// The time in the original's cache, as of its last new script.
    time: Arc<AtomicU64>,
    last_use_of_copy: AtomicU64,
    is_evicted: AtomicBool,
}

struct Entry {
    source: Box<[u8]>,
    function: Ref,
    flags: Option<Flags>,
    keeps_to_its_keys: bool,
    last_use: u64,
    /// The time under which it stands among the evictable scripts.
    queued_at: Option<u64>,
    /// Of an original that has been copied.
    copies: Option<Arc<Usage>>,
    /// Of a copy.
    original: Option<Arc<Usage>>,
}

#[derive(Default)]
pub struct ScriptCache {
    interpreter: Option<Interpreter>,
    entries: HashMap<Sha, Entry>,
    /// The evictable scripts by a time of use, which is brought up to date only when one comes up for eviction.
    evictable: BTreeSet<(u64, Sha)>,
    /// Counts uses.
    clock: u64,
    /// The time for copies. It moves only with a new script, so that they seldom write what other threads read.
    time_of_copies: Arc<AtomicU64>,
    source_len: usize,
    sandbox: Sandbox,
}

/// A script that is ready to run.
pub struct Script<'a> {
    interpreter: &'a mut Interpreter,
    entry: &'a Entry,
    sha: &'a Sha,
}

impl Script<'_> {
    /// `None` if the script has no shebang, and so has declared nothing.
    pub fn flags(&self) -> Option<Flags> {
        self.entry.flags
    }

    pub fn keeps_to_its_keys(&self) -> bool {
        self.entry.keeps_to_its_keys
    }

    #[inline]
    pub fn run(self, call: Call<'_>) -> Verdict {
        self.interpreter.run(&self.entry.function, self.sha.as_bytes(), Passing::Globals, call)
    }
}

impl ScriptCache {
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn memory_used(&self) -> usize {
        self.interpreter.as_ref().map_or(0, |interpreter| interpreter.vm.memory_used()) + self.source_len
    }

    /// Whether a script has left something behind that changes what later ones do.
    pub fn has_state(&self) -> bool {
        self.interpreter.as_ref().is_some_and(|interpreter| interpreter.vm.has_state())
    }

    pub fn contains(&self, sha: &Sha) -> bool {
        self.entries.contains_key(sha)
    }

    pub fn source(&self, sha: &Sha) -> Option<&[u8]> {
        self.entries.get(sha).map(|entry| &*entry.source)
    }

    #[inline]
    pub fn get<'a>(&'a mut self, sha: &'a Sha) -> Option<Script<'a>> {
        let entry = self.entries.get_mut(sha)?;
        self.clock += 1;
        entry.last_use = self.clock;
        Some(Script { interpreter: self.interpreter.as_mut()?, entry, sha })
    }

    /// A copy, unless its original has been evicted. This counts as a use of the original.
    #[inline]
    pub fn get_copy<'a>(&'a mut self, sha: &'a Sha) -> Option<Script<'a>> {
        let script = self.get(sha)?;
        let usage = script.entry.original.as_ref().filter(|usage| !usage.is_evicted.load(SeqCst))?;
        let now = usage.time.load(Relaxed);
        if usage.last_use_of_copy.load(Relaxed) != now {
            usage.last_use_of_copy.store(now, Relaxed);
        }
        Some(script)
    }

    /// Takes a copy of a script, or ties the one that it has to the original anew. Returns whether it has one now.
    pub fn copy_from(&mut self, originals: &mut Self, sha: &Sha, memory_limit: usize) -> bool {
        let Some(original) = originals.entries.get_mut(sha) else { return false };
        if self.load_as(*sha, &original.source, Retention::Evictable, memory_limit).is_err() {
            return false;
        }
        let usage = original.copies.get_or_insert_with(|| {
            let time = Arc::clone(&originals.time_of_copies);
            Arc::new(Usage { time, last_use_of_copy: AtomicU64::new(0), is_evicted: AtomicBool::new(false) })
        });
        self.entries.get_mut(sha).expect("it has been loaded").original = Some(Arc::clone(usage));
        true
    }

    /// Compiles a script unless it is there. Returns its digest, and how many scripts were evicted for it.
    pub fn load(
        &mut self,
        source: &[u8],
        retention: Retention,
        memory_limit: usize,
    ) -> Result<(Sha, usize), LoadError> {
        let sha = Sha::of(source);
        Ok((sha, self.load_as(sha, source, retention, memory_limit)?))
    }

    /// As [`Self::load`], for a caller that has the digest.
    pub fn load_as(
        &mut self,
        sha: Sha,
        source: &[u8],
        retention: Retention,
        memory_limit: usize,
    ) -> Result<usize, LoadError> {
        if let Some(entry) = self.entries.get_mut(&sha) {
            if let Some(time) = entry.queued_at.take_if(|_| retention == Retention::Permanent) {
                self.evictable.remove(&(time, sha));
            }
            return Ok(0);
        }
        let (flags, code) = shebang::parse_script(source)?;
        let interpreter =
            self.interpreter.get_or_insert_with(|| Interpreter::new(self.sandbox, redis::install_for_eval));
        let victim = match retention {
            Retention::Evictable if self.evictable.len() == MAX_EVICTABLE => {
                Some(least_recently_used(&mut self.evictable, &mut self.entries))
            }
            _ => None,
        };
        // The texts count too, or comments could fill the server's memory.
        let memory_limit = memory_limit.saturating_sub(self.source_len + source.len());
        let function = interpreter.vm.enter(&mut Loader { memory_limit, deadline: None }, |stack| {
            stack.compile(code, c"@user_script").map_err(|Raised| {
                let message = stack.bytes(stack.top()).unwrap_or_default();
                LoadError::quoting("Error compiling script (new function): ", message)
            })?;
            if let Some(victim) = victim {
                let entry = self.entries.remove(&victim).expect("an evictable script is in the cache");
                self.evictable.pop_first();
                self.source_len -= entry.source.len();
                stack.release(entry.function);
                if let Some(usage) = entry.copies {
                    usage.is_evicted.store(true, SeqCst);
                }
            }
            Ok(stack.keep())
        })?;
        // A copy that runs from now on comes after the first run of this script, and before the next new one.
        self.clock += 2;
        self.time_of_copies.store(self.clock + 2, Relaxed);
        let queued_at = (retention == Retention::Evictable).then_some(self.clock);
        self.source_len += source.len();
        self.entries.insert(
            sha,
            Entry {
                source: source.into(),
                function,
                flags,
                keeps_to_its_keys: shebang::keeps_to_its_keys(code),
                last_use: self.clock,
                queued_at,
                copies: None,
                original: None,
            },
        );
        self.evictable.extend(queued_at.map(|time| (time, sha)));
        Ok(victim.is_some().into())
    }
}

/// Brings the least recently used script to the front.
fn least_recently_used(evictable: &mut BTreeSet<(u64, Sha)>, entries: &mut HashMap<Sha, Entry>) -> Sha {
    loop {
        let &(queued_at, sha) = evictable.first().expect("the cache is full");
        let entry = entries.get_mut(&sha).expect("an evictable script is in the cache");
        let last_use = entry.last_use.max(entry.copies.as_ref().map_or(0, |it| it.last_use_of_copy.load(Relaxed)));
        if last_use <= queued_at {
            return sha;
        }
        evictable.pop_first();
        evictable.insert((last_use, sha));
        entry.queued_at = Some(last_use);
    }
}
