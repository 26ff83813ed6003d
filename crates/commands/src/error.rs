//! Why a command did not run to its end.

use std::borrow::Cow;

use ruddle_keyspace::{Wait, WrongType};
use ruddle_text::until_nul;

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// An error reply, beginning with its code. It replaces whatever the handler has written.
    Reply(Cow<'static, [u8]>),
    /// Nothing has changed, and the command is to be run again after this wait.
    Wait(Wait),
}

impl Error {
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const WRONG_TYPE: Self = Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const NEGATIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NOT_FINITE: Self = Self::new("ERR increment would produce NaN or Infinity");
    pub const NO_SUCH_DB: Self = Self::new("ERR DB index is out of range");

    pub const fn new(text: &'static str) -> Self {
        Self::Reply(Cow::Borrowed(text.as_bytes()))
    }

    /// An error made at run time, such as by `format!`.
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        Self::Reply(Cow::Owned(text.into()))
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
