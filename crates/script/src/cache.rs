//! The scripts of `EVAL` and `SCRIPT LOAD`, by their SHA-1.

use std::collections::BTreeMap;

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

struct Entry {
    source: Box<[u8]>,
    function: Ref,
    flags: Option<Flags>,
    keeps_to_its_keys: bool,
    last_use: u64,
}

#[derive(Default)]
pub struct ScriptCache {
    interpreter: Option<Interpreter>,
    entries: HashMap<Sha, Entry>,
    /// The evictable scripts by a time of use, which is brought up to date only when one comes up for eviction.
    evictable: BTreeMap<u64, Sha>,
    /// Counts uses.
    clock: u64,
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

    /// Compiles a script unless it is there. Returns its digest, and how many scripts were evicted for it.
    pub fn load(
        &mut self,
        source: &[u8],
        retention: Retention,
        memory_limit: usize,
    ) -> Result<(Sha, usize), LoadError> {
        let sha = Sha::of(source);
        if self.contains(&sha) {
            if retention == Retention::Permanent {
                self.evictable.retain(|_, evictable| *evictable != sha);
            }
            return Ok((sha, 0));
        }
        let (flags, code) = shebang::parse_script(source)?;
        let interpreter =
            self.interpreter.get_or_insert_with(|| Interpreter::new(self.sandbox, redis::install_for_eval));
        let victim = match retention {
            Retention::Evictable if self.evictable.len() == MAX_EVICTABLE => {
                Some(least_recently_used(&mut self.evictable, &self.entries))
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
            }
            Ok(stack.keep())
        })?;
        self.clock += 1;
        self.source_len += source.len();
        self.entries.insert(
            sha,
            Entry {
                source: source.into(),
                function,
                flags,
                keeps_to_its_keys: shebang::keeps_to_its_keys(code),
                last_use: self.clock,
            },
        );
        if retention == Retention::Evictable {
            self.evictable.insert(self.clock, sha);
        }
        Ok((sha, victim.is_some().into()))
    }
}

/// Brings the least recently used script to the front.
fn least_recently_used(evictable: &mut BTreeMap<u64, Sha>, entries: &HashMap<Sha, Entry>) -> Sha {
    loop {
        let first = evictable.first_entry().expect("the cache is full");
        let last_use = entries[first.get()].last_use;
        if last_use == *first.key() {
            return *first.get();
        }
        let sha = first.remove();
        evictable.insert(last_use, sha);
    }
}
