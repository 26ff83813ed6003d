//! The threads that serve connections.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::runtime::{Builder, Runtime};

use crate::burst;

/// A worker that runs out of work offers its core to others before it sleeps, unless it is the last one awake.
///
/// Asleep, it would be woken for each single request. Where it shares a core with the client, each waking would
/// interrupt that client, and the two would take turns request by request. Those that are awake watch the sockets
/// meanwhile. On a core that nobody else wants, the offer is over at once.
pub fn start(threads: usize) -> io::Result<Runtime> {
    let awake = Arc::new(AtomicUsize::new(threads));
    let woken = Arc::clone(&awake);
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("ruddle-worker")
        .on_thread_park(move || {
            burst::end();
            if awake.fetch_sub(1, Relaxed) > 1 {
                std::thread::yield_now();
            }
        })
        .on_thread_unpark(move || _ = woken.fetch_add(1, Relaxed))
        .enable_all()
        .build()
}
