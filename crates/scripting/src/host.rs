//! One run of a script, and the commands that it calls.

use std::mem;

use ruddle_engine::server_prelude::*;
use ruddle_engine::{Mode, Observer, ScriptRules};
use ruddle_keyspace::Readers;
use ruddle_resp::Reply;
use ruddle_script::{Call, Flags as ScriptFlags, Host, Permission, Propagation, Tick, Verdict};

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

    /// `flags` are those that the script declares, if it has a shebang or is a function.
    #[inline]
    pub fn run(
        self,
        cx: &mut ServerContext,
        scripting: &Scripting,
        name: &[u8],
        flags: Option<ScriptFlags>,
        script: impl FnOnce(Call) -> Verdict,
    ) -> Result {
        let rules = self.rules(cx, flags)?;
        if cx.engine.observers().contains(Observer::MONITORS)
            && let Some(spec) = cx.engine.table.find(self.args)
        {
            cx.show_to_monitors(spec, self.args);
        }
        let (keys, arguments) = self.args[3..].split_at(self.key_count);
        let mut reply = mem::take(cx.reply);
        let reply_start = reply.len();
        let verdict = cx.run_script(rules, |cx| {
            let watchdog = Watchdog::new(cx.engine, scripting, self.kind, name, self.args);
            script(Call { keys, arguments, host: &mut ScriptHost { cx, watchdog }, reply: &mut reply })
        });
        *cx.reply = reply;
        cx.db.set_propagation(Readers::all());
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
        cx.abandon();
    }
    Error::text(text).with_kind(ErrorKind::ScriptFailed)
}

struct ScriptHost<'a, 'e> {
    cx: &'a mut ServerContext<'e>,
    watchdog: Watchdog<'a>,
}

impl ScriptHost<'_, '_> {
    #[inline]
    fn run(&mut self, spec: Option<&'static Spec>, command: Args) {
        let Some(spec) = spec else { return self.cx.write_error(b"ERR Unknown Redis command called from script") };
        // The script finds an error in the reply.
        let outcome = self.cx.execute(spec, command, None);
        assert!(!matches!(outcome, Err(Error::Wait(_))), "a script holds the global lock, and waits for its shards");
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
        self.watchdog.tick(self.cx.settings.busy_reply_threshold)
    }

    fn memory_limit(&self) -> usize {
        self.cx.settings.lua_memory_limit
    }
}
