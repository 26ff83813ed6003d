//! The two threads that may block on the disk for long.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::Durability;

/// Dropping this gives up a running job, syncs the AOF and lets other servers have the files.
///
/// The AOF stays on, so that a command which is still running cannot be acknowledged without being in it.
pub struct Threads {
    durability: Arc<Durability>,
    handles: Vec<JoinHandle<()>>,
}

impl Durability {
    /// Call it once the files are loaded.
    pub fn start_threads(self: &Arc<Self>) -> io::Result<Threads> {
        let mut threads = Threads { durability: Arc::clone(self), handles: Vec::new() };
        for (name, body) in [("aof-sync", Self::run_syncs as fn(&Self)), ("snapshot", Self::run_jobs)] {
            let durability = Arc::clone(self);
            let run = move || durability.engine.run_vital(name, || body(&durability));
            threads.handles.push(thread::Builder::new().name(name.into()).spawn(run)?);
        }
        Ok(threads)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.durability.end_jobs();
        self.durability.wake_sync_thread();
        for handle in self.handles.drain(..) {
            // A thread that panicked has said so.
            _ = handle.join();
        }
        self.durability.sync_aof();
        self.durability.seal_aof();
        self.durability.files.release();
    }
}
