//! A primary that is about to stop.

use std::time::{Duration, Instant};

use ruddle_engine::ServerContext;

use crate::Cluster;

const STEP: Duration = Duration::from_millis(10);

impl Cluster {
    pub fn serves_slots(&self) -> bool {
        self.lock_if_joined().is_some_and(|member| member.me().serves())
    }

    /// Has the replicas stand for election, and waits up to `shutdown-timeout` for one to win. Writes are paused, and
    /// `cx` holds the global lock before and after.
    pub fn make_way(&self, cx: &mut ServerContext) {
        if !self.serves_slots() {
            return;
        }
        tracing::info!("Asking a replica to take over before shutting down");
        let (start, timeout) = (Instant::now(), Duration::from_secs(cx.settings.shutdown_timeout));
        cx.commit();
        cx.db.set_global_lock(None);
        self.lock().declare_own_failure();
        self.engine.keyspace.run_blocking(|| {
            while self.serves_slots() && start.elapsed() < timeout {
                std::thread::sleep(STEP);
            }
        });
        cx.db.wait_for_global_lock();
    }
}
