//! Holds a connection's output at the barrier until the log entries that it may show are released.

use std::io;
use std::task::{Context, Poll};

use ruddle_engine::barrier::Release;
use ruddle_engine::{Engine, Session};
use ruddle_keyspace::EntryNumber;

use crate::runtime::let_others_run;

#[derive(Default)]
pub struct OutputGate {
    /// How many of the unsent bytes may leave.
    free: usize,
    /// The entry that is being waited for, and how many bytes it sets free.
    awaited: Option<(EntryNumber, usize)>,
}

impl OutputGate {
    /// How many of the `unsent` bytes, of which there are some, may leave now.
    #[inline]
    pub fn poll(
        &mut self,
        engine: &Engine,
        session: &Session,
        unsent: usize,
        context: &mut Context,
    ) -> Poll<io::Result<usize>> {
        if let Some((entry, len)) = self.awaited {
            match session.poll_output(engine, entry, context.waker()) {
                Release::Released => (self.free, self.awaited) = (len, None),
                Release::Pending => return Poll::Pending,
                Release::Lost => return Poll::Ready(Err(io::Error::other("its writes could not be made to last"))),
            }
        } else if self.free == 0 {
            if !engine.gate.is_released(session.seen()) {
                self.awaited = Some((session.seen(), unsent));
                // The thread's other connections run first, so that one write of the log serves them all.
                return let_others_run(context);
            }
            self.free = unsent;
        }
        Poll::Ready(Ok(self.free))
    }

    /// Whether all that is unsent may leave now.
    pub fn is_open(&self, engine: &Engine, session: &Session) -> bool {
        self.free == 0 && self.awaited.is_none() && engine.gate.is_released(session.seen())
    }

    /// Notes that `len` bytes have left.
    #[inline]
    pub fn pass(&mut self, len: usize) {
        self.free -= len;
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.awaited.is_some()
    }
}
