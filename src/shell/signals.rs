//! Signals, taken by a thread of their own, so that they are heard however busy the workers are.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{io, process};

use nix::sys::signal::{SigSet, Signal};
use ruddle_config::ShutdownFlags;
use ruddle_engine::Engine;

pub struct Signals(SigSet);

impl Signals {
    /// Keeps the signals pending. To be called before any thread is started, so that all inherit it.
    pub fn hold() -> io::Result<Self> {
        // Without SIGXFSZ, a write beyond `ulimit -f` fails as on a full disk, and does not end the process.
        let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGXFSZ]);
        signals.thread_block()?;
        Ok(Self(signals))
    }

    pub fn deliver_to(self, engine: Arc<Engine>) -> io::Result<()> {
        let listen = move || {
            let mut shutdown: Option<JoinHandle<()>> = None;
            while let Ok(signal) = self.0.wait() {
                let flags = match signal {
                    Signal::SIGTERM => engine.settings.load().shutdown_on_sigterm,
                    Signal::SIGINT => engine.settings.load().shutdown_on_sigint,
                    // As in Redis, the server outlives its terminal.
                    _ => continue,
                };
                if shutdown.as_ref().is_none_or(JoinHandle::is_finished) {
                    tracing::warn!("Received {signal} scheduling shutdown...");
                    shutdown = begin_shutdown(Arc::clone(&engine), flags);
                } else if signal == Signal::SIGINT {
                    tracing::warn!("Received {signal} while shutting down: exiting now, without saving");
                    process::exit(1);
                }
            }
        };
        thread::Builder::new().name("ruddle-signals".into()).spawn(listen).map(drop)
    }
}

/// It may wait long for a script or the disk, and signals must be heard meanwhile.
fn begin_shutdown(engine: Arc<Engine>, flags: ShutdownFlags) -> Option<JoinHandle<()>> {
    let started = thread::Builder::new().name("ruddle-shutdown".into()).spawn(move || {
        if !ruddle_admin::shut_down(&engine, flags) {
            tracing::warn!("Not shutting down, as the data could not be saved");
        }
    });
    started.inspect_err(|error| tracing::warn!("Not shutting down: {error}")).ok()
}
