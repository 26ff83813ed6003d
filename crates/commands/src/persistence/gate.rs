//! The one place where replies wait for the log.

use std::sync::Arc;
use std::task::{Poll, Waker};

use ruddle_keyspace::Keyspace;
use ruddle_persist::aof::{Feed, Unwritten};

use crate::engine::{Condition, Engine, Session};

pub struct LogFeed(pub Arc<Keyspace>);

impl Feed for LogFeed {
    fn end(&self) -> u64 {
        self.0.log().end()
    }

    fn take(&self, into: &mut Vec<u8>) -> u64 {
        self.0.log().take(into)
    }
}

impl Engine {
    /// The log position that output made so far has to wait for, if any.
    #[inline]
    pub fn unreleased_position(&self) -> Option<u64> {
        Some(self.keyspace.log().end()).filter(|&end| !self.persistence.journal.is_released(end))
    }

    /// Whether the session's output, which may have seen the log up to `position`, can leave. It may write the log.
    ///
    /// After an error the connection must close without sending anything, since it has writes that may be lost.
    pub fn poll_release(&self, session: &Session, position: u64, waker: &Waker) -> Poll<Result<(), Unwritten>> {
        let journal = &self.persistence.journal;
        match journal.poll_released(position, waker) {
            Poll::Pending => {
                if journal.releases_after_sync() {
                    self.wake_keeper();
                }
                Poll::Pending
            }
            Poll::Ready(Ok(())) => Poll::Ready(Ok(())),
            Poll::Ready(Err(unwritten)) => {
                if !self.conditions.holds(Condition::DiskFailure) {
                    self.adjust();
                }
                Poll::Ready(if journal.is_released(session.written_to) { Ok(()) } else { Err(unwritten) })
            }
        }
    }
}
