//! The times in which a server may close its clients' connections: around a restart, or a change of its role.

use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result};
use fastrand::Rng;

use super::clients::Work;
use super::node::Node;
use super::run::{LAST_GOOD_STEP, Run};

pub const RECONNECTED: &str = "clients cut off by those";

/// How long after a disturbance a client may still find its connection closed.
const AFTERMATH: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Disturbances {
    /// When the last one is over for the clients too. The greatest time while one is on.
    calm_from: Mutex<Duration>,
}

impl Disturbances {
    pub fn make(&self, run: &Run, disturbance: impl FnOnce() -> Result<()>) -> Result<()> {
        *self.calm_from.lock().unwrap() = Duration::MAX;
        disturbance()?;
        *self.calm_from.lock().unwrap() = run.now() + AFTERMATH;
        Ok(())
    }

    pub fn is_one_on(&self) -> bool {
        *self.calm_from.lock().unwrap() == Duration::MAX
    }

    /// Keeps a client at work. It may lose its connection to a disturbance, and to nothing else.
    pub fn keep_working(&self, run: &Run, node: &Node, work: Work, mut rng: Rng) -> Result<()> {
        loop {
            LAST_GOOD_STEP.set(run.now());
            let Err(error) = work(run, node, rng.fork()) else { break };
            // A client that has been kept from working finds out only at its next step, however late that is.
            if LAST_GOOD_STEP.get() > *self.calm_from.lock().unwrap() || !is_outage(&error) {
                return Err(error.context(node.name));
            }
            if run.is_dismissed() {
                break;
            }
            run.count(RECONNECTED, 1);
            thread::sleep(Duration::from_millis(300));
        }
        Ok(())
    }
}

/// Whether a connection was closed or refused, or its member was loading or stopping. Silence is none of those.
fn is_outage(error: &Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
    match error.downcast_ref::<io::Error>() {
        Some(error) => matches!(error.kind(), BrokenPipe | ConnectionRefused | ConnectionReset | UnexpectedEof),
        None => ["LOADING ", "is shutting down"].iter().any(|text| error.root_cause().to_string().contains(text)),
    }
}
