//! What tests need to talk to a server, be it Ruddle or one of its peers.

mod certificates;
mod client;
pub mod cluster;
pub mod dataset;
pub mod manager;
pub mod sentinel;
mod server;
pub mod transcript;

use std::time::{Duration, Instant};

pub use certificates::{write_certificates, write_self_signed};
pub use client::Client;
pub use ruddle_resp::value::Value;
pub use server::{Server, free_port};

/// How long a test waits for anything. Generous, since only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Calls `attempt` until it gives something, or until [`PATIENCE`] runs out.
pub fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let (mut last, mut waited) = (Instant::now(), Duration::ZERO);
    loop {
        let result = attempt();
        // One long gap must not use it all up: the process may have been stopped, along with what it waits for.
        waited += last.elapsed().min(PATIENCE / 3);
        last = Instant::now();
        if result.is_some() || waited > PATIENCE {
            return result;
        }
        std::thread::sleep((waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}
