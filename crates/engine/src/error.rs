//! Why a command did not run to its end.

use std::borrow::Cow;

use ruddle_keyspace::{Wait, WrongType};
use ruddle_text::until_nul;

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// An error reply, whose text begins with its code. It replaces whatever the handler has written.
    Reply(ErrorKind, Cow<'static, [u8]>),
    /// Nothing has changed, and the command is to be run again after this wait.
    Wait(Wait),
}

/// What code may go by. The text of an error is only for clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request does not fit the data or the command's rules.
    Invalid,
    /// The request has an option, a payload or a size that this server does not take, although another may.
    NotUnderstood,
    NoSuchDatabase,
    Unauthenticated,
    Forbidden,
    /// Another node of the cluster has the keys.
    Redirected,
    /// This server is a replica.
    ReadOnly,
    OutOfMemory,
    /// The server's state does not allow it for now.
    Unavailable,
    /// A script has started and ended with an error. The writes that it had made by then stay.
    ScriptFailed,
    /// The server has a fault.
    Internal,
}

impl Error {
    pub const SYNTAX: Self = Self::of(ErrorKind::NotUnderstood, "ERR syntax error");
    pub const WRONG_TYPE: Self = Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const NEGATIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NOT_FINITE: Self = Self::new("ERR increment would produce NaN or Infinity");
    pub const NO_SUCH_DB: Self = Self::of(ErrorKind::NoSuchDatabase, "ERR DB index is out of range");
    pub const NO_AUTH: Self = Self::of(ErrorKind::Unauthenticated, "NOAUTH Authentication required.");
    pub const READ_ONLY: Self = Self::of(ErrorKind::ReadOnly, "READONLY You can't write against a read only replica.");
    pub const OUT_OF_MEMORY: Self =
        Self::of(ErrorKind::OutOfMemory, "OOM command not allowed when used memory > 'maxmemory'.");

    /// An error of the kind [`ErrorKind::Invalid`], as most are.
    pub const fn new(text: &'static str) -> Self {
        Self::of(ErrorKind::Invalid, text)
    }

    pub const fn of(kind: ErrorKind, text: &'static str) -> Self {
        Self::Reply(kind, Cow::Borrowed(text.as_bytes()))
    }

    /// As [`Self::new`], for a text made at run time.
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        Self::Reply(ErrorKind::Invalid, Cow::Owned(text.into()))
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        match self {
            Self::Reply(_, text) => Self::Reply(kind, text),
            Self::Wait(_) => self,
        }
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Reply(own, _) if *own == kind)
    }

    /// An error that repeats an argument between two texts. As in Redis, that ends at a NUL.
    pub fn quoting(before: &str, argument: &[u8], after: &str) -> Self {
        Self::text([before.as_bytes(), until_nul(argument), after.as_bytes()].concat())
    }

    /// For a subcommand whose arguments fit its arity and nothing else.
    pub fn bad_subcommand(args: &[&[u8]]) -> Self {
        let advice = format!("'. Try {} HELP.", String::from_utf8_lossy(args[0]).to_uppercase());
        Self::quoting("ERR unknown subcommand or wrong number of arguments for '", args[1], &advice)
    }

    pub fn wrong_arity(command: &str) -> Self {
        Self::text(format!("ERR wrong number of arguments for '{command}' command"))
    }

    /// For a command that needs more databases than the one that a node of a cluster has.
    pub fn not_in_cluster(command: &str) -> Self {
        Self::text(format!("ERR {command} is not allowed in cluster mode"))
    }
}

impl From<WrongType> for Error {
    #[inline]
    fn from(_: WrongType) -> Self {
        Self::WRONG_TYPE
    }
}

impl From<Wait> for Error {
    #[inline]
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}
