//! The threads that may block for long: one syncs the AOF, one writes snapshots, one supervises replication.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::{Engine, Stop};

/// Dropping this gives up a running job, syncs the AOF and releases the files.
///
/// The AOF stays on, so that a command which is still running cannot be acknowledged without being in it.
pub struct Workers {
    engine: Arc<Engine>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    /// Call it once the files are loaded.
    pub fn start(engine: &Arc<Engine>) -> io::Result<Self> {
        let mut workers = Self { engine: Arc::clone(engine), threads: Vec::new() };
        for (name, work) in [
            ("aof-sync", Engine::keep_aof as fn(&Engine)),
            ("snapshot", Engine::run_jobs),
            ("replication", Engine::supervise_replication),
        ] {
            let engine = Arc::clone(engine);
            workers.threads.push(thread::Builder::new().name(name.into()).spawn(move || {
                if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&engine))).is_err() {
                    tracing::error!("The {name} thread failed on an internal error. Stopping.");
                    engine.stop(Stop::Failed);
                }
            })?);
        }
        Ok(workers)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.engine.end_jobs();
        self.engine.end_replication();
        self.engine.wake_keeper();
        // A thread that panicked has said so.
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        self.engine.close_files();
    }
}
