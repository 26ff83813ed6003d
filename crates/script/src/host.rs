//! What a running script needs from the server.

use std::time::Instant;

use ruddle_resp::Reply;

/// The error reply of a script that was killed.
pub const KILLED: &str = "ERR Script killed by user with SCRIPT KILL...";

pub trait Host {
    /// Runs a command for `redis.call`, and writes exactly one reply, in the protocol that `reply` is set to.
    fn call(&mut self, command: &[&[u8]], reply: &mut Reply);

    /// Answers `redis.acl_check_cmd`.
    fn permission(&mut self, command: &[&[u8]]) -> Permission;

    /// Says where the script's later writes go, for `redis.set_repl`, or gives the reason why they cannot.
    fn set_propagation(&mut self, propagation: Propagation) -> Result<(), &'static str>;

    /// Called every few microseconds of Lua's work. The count carries over from script to script, so a short one
    /// may see a tick, but most see none.
    fn tick(&mut self) -> Tick;

    /// The bytes that the interpreter may hold, up to [`MAX_MEMORY_LIMIT`](crate::MAX_MEMORY_LIMIT).
    fn memory_limit(&self) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tick {
    Continue,
    Kill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Allowed,
    Denied,
    UnknownCommand,
    WrongArity,
}

bitflags::bitflags! {
    /// The bits are the values of `redis.REPL_AOF` and `redis.REPL_REPLICA`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Propagation: u32 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}

/// The host while code is compiled or a library registers its functions, when no command may run.
pub(crate) struct Loader {
    pub memory_limit: usize,
    pub deadline: Option<Instant>,
}

impl Loader {
    pub fn unlimited() -> Self {
        Self { memory_limit: usize::MAX, deadline: None }
    }
}

impl Host for Loader {
    fn call(&mut self, _: &[&[u8]], reply: &mut Reply) {
        reply.error("ERR Commands cannot be called while a library is loaded");
    }

    fn permission(&mut self, _: &[&[u8]]) -> Permission {
        Permission::Denied
    }

    fn set_propagation(&mut self, _: Propagation) -> Result<(), &'static str> {
        Ok(())
    }

    fn tick(&mut self) -> Tick {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) { Tick::Kill } else { Tick::Continue }
    }

    fn memory_limit(&self) -> usize {
        self.memory_limit
    }
}
