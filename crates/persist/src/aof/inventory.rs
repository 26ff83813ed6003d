//! Noticing that someone else has removed or replaced a file of the AOF.
//!
//! Writes and syncs go on succeeding on a file that has lost its name, so only a look at the names can tell.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::storage::{Stat, Storage};

/// The files as this server last left them.
pub(super) struct Inventory {
    pub storage: Arc<dyn Storage>,
    items: Mutex<Vec<Item>>,
}

#[derive(Clone)]
pub(super) struct Item {
    pub path: PathBuf,
    pub stat: Option<Stat>,
    /// An increment, of which only the inode stays the same.
    grows: bool,
}

impl Item {
    pub fn is_met_by(&self, found: Option<Stat>) -> bool {
        match self.grows {
            true => found.map(|stat| stat.inode) == self.stat.map(|stat| stat.inode),
            false => found == self.stat,
        }
    }
}

impl Inventory {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self { storage, items: Mutex::default() }
    }

    /// Notes a file as it is, unless it is noted already. One that cannot be looked at counts as absent.
    pub fn add(&self, path: PathBuf, grows: bool) {
        let mut items = self.items.lock();
        if items.iter().all(|item| item.path != path) {
            items.push(Item { stat: self.storage.stat(&path).ok().flatten(), path, grows });
        }
    }

    pub fn retain(&self, is_kept: impl Fn(&Path) -> bool) {
        self.items.lock().retain(|item| is_kept(&item.path));
    }

    pub fn items(&self) -> Vec<Item> {
        self.items.lock().clone()
    }

    /// Fails if a file is not as it was noted.
    pub fn check(&self) -> io::Result<()> {
        for item in self.items.lock().iter() {
            let found = self.storage.stat(&item.path)?;
            if !item.is_met_by(found) {
                let fate = if found.is_some() { "replaced" } else { "removed" };
                return Err(io::Error::other(format!("{:?} was {fate}", item.path)));
            }
        }
        Ok(())
    }
}
