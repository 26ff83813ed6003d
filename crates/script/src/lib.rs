//! Sandboxed Lua 5.1 with the libraries that Redis scripts expect.
//!
//! This crate knows no command and no keyspace: a running script reaches the server through a [`Host`].
//! [`ScriptCache`] serves `EVAL` and [`Libraries`] serves `FCALL`. Each has an interpreter of its own, made when it
//! is first needed.

mod cache;
mod convert;
mod host;
mod library;
mod libs;
mod native;
mod rand48;
mod read_only;
mod run;
mod sandbox;
mod sha;
mod shebang;
mod vm;

pub use cache::{Retention, Script, ScriptCache};
pub use convert::Verdict;
pub use host::{Host, KILLED, Permission, Propagation, Tick};
pub use library::{Collision, Libraries, Library, LoadLimits};
pub use libs::json::names_cjson_setting;
pub use run::Call;
pub use sandbox::Sandbox;
pub use sha::Sha;
pub use shebang::Flags;
pub use vm::{Function, MAX_MEMORY_LIMIT};

/// Why a script or a library was refused: the text of the error reply, after `ERR`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(String);

impl LoadError {
    fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// A message that ends in some of the user's own text.
    fn quoting(message: &str, text: &[u8]) -> Self {
        Self(format!("{message}{}", String::from_utf8_lossy(text)))
    }
}
