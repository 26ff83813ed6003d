//! What the administrative commands keep between calls.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ruddle_config::ConfigFile;
use ruddle_engine::{ServerContext, Service};

use super::history::{History, Sample};
use super::usage::Process;
use crate::health::Past;

pub struct Admin {
    /// The file that the server was started with.
    pub(crate) config_file: Option<Arc<ConfigFile>>,
    /// A random name for this run of the server.
    pub(crate) run_id: String,
    pub(crate) process: Process,
    /// The reply to `COMMAND` in RESP2 and in RESP3, which cluster clients ask for as they connect.
    pub(crate) command_replies: [OnceLock<Vec<u8>>; 2],
    pub(crate) history: Mutex<History>,
    pub(crate) past: Mutex<Past>,
    /// How many are under way. Each may yet be refused or aborted.
    pub(crate) shutdowns: AtomicUsize,
    /// Held while the ACL file is read or written, so that an older state never replaces a newer.
    pub(crate) acl_file: Mutex<()>,
}

impl Admin {
    pub fn new(config_file: Option<Arc<ConfigFile>>) -> Self {
        let run_id = (0..40).map(|_| fastrand::digit(16)).collect();
        Self {
            config_file,
            run_id,
            process: Process::current(),
            command_replies: Default::default(),
            history: Mutex::default(),
            past: Mutex::default(),
            shutdowns: AtomicUsize::new(0),
            acl_file: Mutex::default(),
        }
    }
}

impl Service for Admin {
    fn reset_stats(&self) {
        *self.past.lock() = Past::default();
    }

    fn tick(&self, cx: &mut ServerContext) {
        let next_client_walk = self.history.lock().next_client_walk;
        let sample = Sample::take(cx.engine, next_client_walk);
        self.history.lock().add(sample);
    }
}
