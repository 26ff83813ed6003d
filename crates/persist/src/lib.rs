//! RDB and AOF files in Redis's own formats. This crate knows no command and starts no thread.
//!
//! All file access goes through [`storage::Storage`], which tests can make fail. Nothing that is read is trusted:
//! memory is allocated for bytes that have arrived, never for a length that announces them.

#![forbid(unsafe_code)]

pub mod aof;
mod error;
mod input;
pub mod rdb;
pub mod side;
pub mod storage;

pub use error::{Damage, FileError, Problem};
pub use input::Input;
