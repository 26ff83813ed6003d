//! The small files of a node. Each is one line of JSON, then a line with its checksum, and is replaced whole.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use ruddle_persist::storage::{Replacement, Storage};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

const LONGEST: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Something that was synced is gone, so the node may have forgotten a vote or an entry.
    #[error("{0}")]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn damaged(path: &Path, complaint: &str) -> OpenError {
    OpenError::Damaged(format!("{path:?} {complaint}"))
}

/// Names the file in an error.
pub fn about(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path:?}: {error}"))
}

pub fn write(storage: &dyn Storage, path: &Path, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    let replace = || {
        let replacement = Replacement::begin(storage, path)?;
        replacement.file().write_at(0, format!("{json}\n{:016x}\n", xxh3_64(json.as_bytes())).as_bytes())?;
        replacement.commit()
    };
    replace().map_err(about(path))
}

pub fn read<T: DeserializeOwned>(storage: &dyn Storage, path: &Path) -> Result<Option<T>, OpenError> {
    let mut text = Vec::new();
    match storage.read(path).and_then(|file| file.take(LONGEST).read_to_end(&mut text)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(about(path))?,
    };
    let json = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if text[json.len()..] != *format!("\n{:016x}\n", xxh3_64(json)).as_bytes() {
        return Err(damaged(path, "does not match its checksum"));
    }
    let unknown = |error| io::Error::other(format!("{path:?} was written by a later release: {error}"));
    Ok(Some(serde_json::from_slice(json).map_err(unknown)?))
}
