//! Holds a connection's output at the barrier until the log entries that it may show are released.

use std::io;
use std::task::{Context, Poll};

use ruddle_engine::barrier::{Clearance, Release};
use ruddle_engine::{Engine, Session};

use crate::runtime::let_others_run;

#[derive(Default)]
pub struct OutputGate {
    /// How many of the unsent bytes may leave.
    free: usize,
    /// What is being waited for, and how many bytes it sets free.
    awaited: Option<(Clearance, usize)>,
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
        if let Some((needs, len)) = self.awaited {
            match session.poll_output(engine, needs, context.waker()) {
                Release::Released => (self.free, self.awaited) = (len, None),
                Release::Pending => return Poll::Pending,
                Release::Lost => return Poll::Ready(Err(io::Error::other("its writes could not be made to last"))),
            }
        } else if self.free == 0 {
            if self.close(engine, session, unsent) {
                // The thread's other connections run first, so that one write of the log serves them all.
                return let_others_run(context);
            }
            self.free = unsent;
        }
        Poll::Ready(Ok(self.free))
    }

    /// Begins to wait for what the `unsent` bytes need, if they need anything and none is free. Returns whether it did.
    #[inline]
    pub fn close(&mut self, engine: &Engine, session: &Session, unsent: usize) -> bool {
        let closes = unsent > 0 && self.free == 0 && self.awaited.is_none() && !session.is_cleared(engine);
        if closes {
            self.awaited = Some((session.needs(), unsent));
        }
        closes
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
