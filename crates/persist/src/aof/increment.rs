//! The file that the log is appended to.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::BadTail;
use super::inventory::Inventory;
use crate::storage::File;

/// A write is all or nothing, and `flush` syncs.
pub struct Increment {
    handle: Handle,
    /// The torn end of this increment or the one before, which has to be cut off before anything can follow it.
    tail: Option<BadTail>,
}

/// An increment at one moment, for syncing and checking it while others write.
#[derive(Clone)]
pub(super) struct Handle {
    pub file: Arc<dyn File>,
    pub path: Arc<PathBuf>,
    pub len: u64,
    pub inventory: Arc<Inventory>,
}

impl Handle {
    /// Fails if someone has cut the file short. Later writes hide that from its length, but leave zeros at its start.
    pub fn check_contents(&self) -> io::Result<()> {
        let (storage, mut first) = (&self.inventory.storage, [0]);
        let is_short = storage.len(&self.path)?.is_none_or(|len| len < self.len);
        let is_read = self.len > 0 && storage.read(&self.path).and_then(|mut it| it.read_exact(&mut first)).is_ok();
        match is_short || is_read && first == [0] {
            true => Err(io::Error::other(format!("{:?} was cut short", self.path))),
            false => Ok(()),
        }
    }
}

impl Increment {
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle, tail: None }
    }

    pub(super) fn len(&self) -> u64 {
        self.handle.len
    }

    pub(super) fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Leaves it to the first write to cut off `tail`, for which the disk has no room yet.
    pub fn cut_later(&mut self, tail: BadTail) {
        if tail.path == *self.handle.path {
            self.handle.len = tail.good_len;
        }
        self.tail = Some(tail);
    }

    /// Undoes the writes since the file had this length.
    pub(super) fn take_back(&mut self, len: u64) {
        // If this fails, the next attempt writes the same bytes over them.
        _ = self.handle.file.truncate(len);
        self.handle.len = len;
    }

    fn cut_tail(&mut self) -> io::Result<()> {
        if let Some(tail) = &self.tail {
            let kept = tail.cut_off(&*self.handle.inventory.storage)?;
            tracing::warn!("The unfinished end of {:?} was moved to {kept:?}", tail.path);
            self.tail = None;
        }
        Ok(())
    }
}

impl Write for Increment {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.cut_tail()?;
        let Handle { file, len, .. } = &mut self.handle;
        if let Err(error) = file.write_at(*len, bytes) {
            // If this fails too, what stays is a bad tail, which the next attempt overwrites or a load cuts off.
            _ = file.truncate(*len);
            return Err(error);
        }
        *len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.handle.file.sync()
    }
}
