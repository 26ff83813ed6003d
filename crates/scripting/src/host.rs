//! One run of a script, and the commands that it calls.

use std::collections::HashSet;
use std::mem;

use ruddle_engine::server_prelude::*;
use ruddle_engine::{Mode, Observer, ScriptRules};
use ruddle_keyspace::{Readers, Wait};
use ruddle_resp::Reply;
use ruddle_script::{Call, Flags as ScriptFlags, Function, Host, Permission, Propagation, Script, Tick, Verdict};

use crate::Scripting;
use crate::running::{Kind, Watchdog};

const STALE_SCRIPT: Error = Error::of(
    ErrorKind::Unavailable,
    "MASTERDOWN Link with MASTER is down, replica-serve-stale-data is set to 'no' and 'allow-stale' flag is not set on \
     the script.",
);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    ReadOnly,
}

pub fn declares_writes(flags: ScriptFlags) -> bool {
    !flags.contains(ScriptFlags::NO_WRITES)
}

/// So many declared keys are searched one by one.
const FEW_KEYS: usize = 16;

/// What a script or a function says of itself.
#[derive(Clone, Copy)]
pub struct Promises {
    /// If it has a shebang or is a function.
    flags: Option<ScriptFlags>,
    keeps_to_its_keys: bool,
    /// Whether a copy in another interpreter does the same.
    may_be_copied: bool,
}

impl Promises {
    pub fn of_script(script: &Script) -> Self {
        Self { flags: script.flags(), keeps_to_its_keys: script.keeps_to_its_keys(), may_be_copied: true }
    }

    pub fn of_function(function: &Function) -> Self {
        let &Function { flags, keeps_to_its_keys, has_upvalues, .. } = function;
        Self { flags: Some(flags), keeps_to_its_keys, may_be_copied: keeps_to_its_keys || !has_upvalues }
    }

    fn is_confined(self, cx: &ServerContext) -> bool {
        (self.keeps_to_its_keys || cx.settings.lua_declared_keys_only) && !cx.origin.is_replay()
    }
}

/// A request to run a script or a function.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    kind: Kind,
    access: Access,
    args: Args<'a>,
    key_count: usize,
}

impl<'a> Invocation<'a> {
    #[inline]
    pub fn new(kind: Kind, access: Access, args: Args<'a>, key_count: i64) -> Result<Self> {
        let key_count = usize::try_from(key_count).map_err(|_| Error::new("ERR Number of keys can't be negative"))?;
        if key_count > args.len() - 3 {
            return Err(Error::new("ERR Number of keys can't be greater than number of args"));
        }
        Ok(Self { kind, access, args, key_count })
    }

    pub fn only_reads(self, promises: Promises) -> bool {
        self.access == Access::ReadOnly || promises.flags.is_some_and(|flags| !declares_writes(flags))
    }

    /// Whether it can do without the global lock.
    pub fn may_run_alone(self, cx: &ServerContext, promises: Promises) -> bool {
        let is_safe = self.only_reads(promises) || promises.is_confined(cx);
        is_safe && promises.may_be_copied && self.key_count > 0 && cx.origin == Origin::Client
    }

    /// Without the global lock it may have to wait for that, and has then changed nothing.
    #[inline]
    pub fn run(
        self,
        cx: &mut ServerContext,
        scripting: &Scripting,
        name: &[u8],
        promises: Promises,
        script: impl FnOnce(Call) -> Verdict,
    ) -> Result {
        let (keys, arguments) = self.args[3..].split_at(self.key_count);
        if !cx.db.holds_global_lock() && !self.only_reads(promises) {
            cx.prepare_script_writes(keys)?;
        }
        let rules = self.rules(cx, promises.flags)?;
        let declared = promises.is_confined(cx).then(|| Declared::new(keys));
        if cx.engine.observers().contains(Observer::MONITORS)
            && let Some(spec) = cx.engine.table.find(self.args)
        {
            cx.show_to_monitors(spec, self.args);
        }
        let mut reply = mem::take(cx.reply);
        let reply_start = reply.len();
        let (verdict, must_restart) = cx.run_script(rules, |cx| {
            let watchdog = Watchdog::new(cx.engine, scripting, self.kind, name, self.args);
            let mut host = ScriptHost { cx, watchdog, declared, must_restart: false };
            (script(Call { keys, arguments, host: &mut host, reply: &mut reply }), host.must_restart)
        });
        *cx.reply = reply;
        cx.db.set_propagation(Readers::all());
        if must_restart {
            return Err(Wait::GlobalLock.into());
        }
        if verdict == Verdict::Success { Ok(()) } else { Err(failure(cx, verdict, reply_start)) }
    }

    /// A script that declares no flags may cross slots, as before Redis 7.
    #[inline]
    fn rules(self, cx: &ServerContext, flags: Option<ScriptFlags>) -> Result<ScriptRules> {
        let is_replayed = cx.origin.is_replay();
        if cx.engine.mode == Mode::Cluster
            && !is_replayed
            && flags.is_some_and(|it| it.contains(ScriptFlags::NO_CLUSTER))
        {
            return Err(Error::new("ERR Can not run script on cluster, 'no-cluster' flag is set."));
        }
        Ok(ScriptRules {
            is_read_only: self.admit(cx, flags)? == Access::ReadOnly,
            may_grow_data: flags.is_some() || !cx.is_memory_full(),
            stays_in_one_slot: flags.is_some_and(|flags| !flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS)),
            is_replayed,
        })
    }

    /// A script that declares flags is refused before it starts, rather than at its first write.
    #[inline]
    fn admit(self, cx: &ServerContext, flags: Option<ScriptFlags>) -> Result<Access> {
        if let Some(stale) = cx.engine.conditions.error(Condition::Stale).filter(|_| !cx.origin.is_replay()) {
            match flags {
                None => return Err(stale),
                Some(flags) if !flags.contains(ScriptFlags::ALLOW_STALE) => return Err(STALE_SCRIPT),
                Some(_) => {}
            }
        }
        match flags {
            None => Ok(self.access),
            Some(flags) if flags.contains(ScriptFlags::NO_WRITES) => Ok(Access::ReadOnly),
            Some(_) if cx.origin.is_replay() => Ok(self.access),
            Some(_) if cx.engine.conditions.holds(Condition::ReadOnly) => {
                Err(Error::of(ErrorKind::ReadOnly, "READONLY Can not run script with write flag on readonly replica"))
            }
            Some(flags) if cx.is_memory_full() && !flags.contains(ScriptFlags::ALLOW_OOM) => Err(Error::OUT_OF_MEMORY),
            Some(_) if self.access == Access::ReadOnly => {
                Err(Error::new("ERR Can not execute a script with write flag using *_ro command."))
            }
            Some(_) => cx.engine.conditions.admit_writing().map(|()| Access::ReadWrite),
        }
    }
}

/// Turns the error that a script has written as its reply into that of its command.
#[cold]
fn failure(cx: &mut ServerContext, verdict: Verdict, reply_start: usize) -> Error {
    let line = cx.reply.as_bytes().get(reply_start + 1..).unwrap_or_default();
    let text = line.strip_suffix(b"\r\n").unwrap_or(line).to_vec();
    if verdict == Verdict::Error {
        cx.engine.stats.count_error(&text);
    }
    // A script that a shutdown has cut short must leave nothing behind.
    if cx.engine.conditions.holds(Condition::Stopping) {
        cx.abandon_script();
    }
    Error::text(text).with_kind(ErrorKind::ScriptFailed)
}

/// The keys that a confined script may touch.
enum Declared<'a> {
    Few(Args<'a>),
    Many(HashSet<&'a [u8]>),
}

impl<'a> Declared<'a> {
    #[inline]
    fn new(keys: Args<'a>) -> Self {
        if keys.len() <= FEW_KEYS { Self::Few(keys) } else { Self::Many(keys.iter().copied().collect()) }
    }

    /// The error for a command that goes beyond them.
    fn refusal(&self, spec: &Spec, command: Args) -> Option<Vec<u8>> {
        if !spec.accepts(command.len()) || spec.flags.contains(NOSCRIPT) {
            return None;
        } else if spec.reaches_other_keys(command) {
            return Some(format!("ERR '{}' can reach keys that the script has not declared", spec.name).into());
        }
        let mut stranger = None;
        spec.for_each_key(command, |index, _| {
            let is_declared = match self {
                Self::Few(keys) => keys.contains(&command[index]),
                Self::Many(keys) => keys.contains(command[index]),
            };
            stranger = stranger.or((!is_declared).then_some(command[index]));
        });
        stranger.map(|key| format!("ERR the script has not declared the key {}", ruddle_text::quote(key)).into())
    }
}

struct ScriptHost<'a, 'e> {
    cx: &'a mut ServerContext<'e>,
    watchdog: Watchdog<'a>,
    declared: Option<Declared<'a>>,
    /// It needs the global lock, which another holds. The rest of this run counts for nothing.
    must_restart: bool,
}

impl ScriptHost<'_, '_> {
    #[inline]
    fn run(&mut self, spec: Option<&'static Spec>, command: Args) {
        let Some(spec) = spec else { return self.cx.write_error(b"ERR Unknown Redis command called from script") };
        if let Some(refusal) = self.declared.as_ref().and_then(|declared| declared.refusal(spec, command)) {
            return self.cx.write_error(&refusal);
        }
        // The script finds an error in the reply.
        if self.must_restart || matches!(self.cx.execute(spec, command, None), Err(Error::Wait(_))) {
            assert!(!self.cx.script_has_written(), "a script that writes has all its locks, or the global one");
            self.must_restart = true;
            self.cx.reply.error("ERR the script begins again");
        }
    }
}

impl Host for ScriptHost<'_, '_> {
    #[inline]
    fn call(&mut self, command: Args, reply: &mut Reply) {
        let reply_start = reply.len();
        reply.allow(self.cx.settings.lua_memory_limit);
        mem::swap(self.cx.reply, reply);
        if self.cx.engine.renames.any() {
            let mut command = command.to_vec();
            self.run(self.cx.engine.renames.find(&mut command), &command);
        } else {
            self.run(self.cx.engine.table.find(command), command);
        }
        if self.cx.reply.is_cut() {
            self.cx.reply.truncate(reply_start);
            self.cx.write_error(b"ERR the command's reply exceeds lua-memory-limit");
        }
        mem::swap(self.cx.reply, reply);
    }

    fn permission(&mut self, command: Args) -> Permission {
        let mut command = command.to_vec();
        match self.cx.engine.renames.find(&mut command) {
            None => Permission::UnknownCommand,
            Some(spec) if !spec.accepts(command.len()) => Permission::WrongArity,
            Some(spec) if self.cx.session.account.check(spec, &command).is_err() => Permission::Denied,
            Some(_) => Permission::Allowed,
        }
    }

    fn set_propagation(&mut self, propagation: Propagation) -> std::result::Result<(), &'static str> {
        let mut readers = Readers::empty();
        readers.set(Readers::AOF, propagation.contains(Propagation::AOF));
        readers.set(Readers::REPLICAS, propagation.contains(Propagation::REPLICAS));
        if self.cx.engine.is_member() && !readers.is_all() {
            return Err("In a group every write goes to all members, so only REPL_ALL is allowed.");
        }
        self.cx.db.set_propagation(readers);
        Ok(())
    }

    fn tick(&mut self) -> Tick {
        if self.must_restart { Tick::Kill } else { self.watchdog.tick(self.cx) }
    }

    fn memory_limit(&self) -> usize {
        self.cx.settings.lua_memory_limit
    }
}
