//! What can be wrong with a file or a payload, and where.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use ruddle_text::quote_user_data;

/// A key is shown up to this many bytes.
const LONGEST_SHOWN_KEY: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the data ends too early")]
    Truncated,
    #[error("{0}")]
    Malformed(&'static str),
    /// Something well formed that Ruddle does not have. The text names it.
    #[error("Ruddle cannot load {0}")]
    Unsupported(String),
    #[error("the checksum does not match the contents")]
    Checksum,
    /// Whoever took the data refused it, for the reason given.
    #[error("{0}")]
    Refused(String),
}

/// Fails with `complaint` unless `condition` holds.
#[inline]
pub(crate) fn ensure(condition: bool, complaint: &'static str) -> Result<(), Problem> {
    if condition { Ok(()) } else { Err(Problem::Malformed(complaint)) }
}

/// A problem and its place.
#[derive(Debug, thiserror::Error)]
pub struct Damage {
    pub problem: Problem,
    /// Where the record that has the problem starts.
    pub offset: u64,
    pub key: Option<Vec<u8>>,
}

impl Damage {
    pub(crate) fn at(offset: u64, problem: impl Into<Problem>) -> Self {
        Self { problem: problem.into(), offset, key: None }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at byte {}", self.offset)?;
        if let Some(key) = &self.key {
            write!(f, ", key {}", quote_user_data(&key[..key.len().min(LONGEST_SHOWN_KEY)]))?;
        }
        write!(f, ": {}", self.problem)
    }
}

/// Why a file could not be used.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{path:?}: {error}")]
    Io { path: PathBuf, error: io::Error },
    #[error("{path:?} {damage}")]
    Damaged { path: PathBuf, damage: Damage },
}

impl FileError {
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |error| Self::Io { path: path.to_owned(), error }
    }

    pub fn damaged(path: &Path) -> impl FnOnce(Damage) -> Self {
        |damage| Self::Damaged { path: path.to_owned(), damage }
    }
}
