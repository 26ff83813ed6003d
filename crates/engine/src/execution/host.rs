//! What the engine needs from the server around it.

use std::io;
use std::time::Duration;

use ruddle_config::{SetError, Settings};

/// Why the server stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Requested,
    /// A write panicked. Its data may be half changed, and must be neither served nor saved.
    Failed,
}

pub trait Host: Send + Sync {
    /// Closes all connections and ends the server, soon after returning.
    fn stop(&self, reason: Stop);

    /// Puts new settings into effect where that takes more than reading them. After an error the old ones still hold.
    ///
    /// `changes` are the names and values that were given. Naming a file again has it read again.
    fn reconfigure(&self, _old: &Settings, _new: &Settings, _changes: &[(&[u8], &[u8])]) -> Result<(), SetError> {
        Ok(())
    }

    /// Connects to another server, blocking the thread. `limit` also holds for each later read and write.
    fn dial(
        &self,
        _settings: &Settings,
        _host: &str,
        _port: u16,
        _use_tls: bool,
        _limit: Duration,
    ) -> io::Result<Box<dyn BlockingLink>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// A connection to another server.
pub trait BlockingLink: io::Read + Send {
    /// Sets the time, above zero, that each read and write may take.
    fn set_timeout(&mut self, limit: Duration) -> io::Result<()>;

    /// Writes all the bytes.
    fn send(&mut self, bytes: &[u8]) -> io::Result<()>;
}
