//! Holds a connection's output back until the log has everything that it may have seen.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use ruddle_commands::engine::{Engine, Session};

#[derive(Default)]
pub struct Gate {
    /// How many of the unsent bytes may leave.
    free: usize,
    /// The log position that is being waited for, and how many bytes it sets free.
    awaited: Option<(u64, usize)>,
}

impl Gate {
    /// How many of the `unsent` bytes, of which there are some, may leave now.
    #[inline]
    pub fn poll(
        &mut self,
        engine: &Engine,
        session: &Session,
        unsent: usize,
        context: &mut Context,
    ) -> Poll<io::Result<usize>> {
        if let Some((position, len)) = self.awaited {
            let released = ready!(engine.poll_release(session, position, context.waker()));
            released.map_err(|_| io::Error::other("its writes did not reach the AOF"))?;
            (self.free, self.awaited) = (len, None);
        } else if self.free == 0 {
            if let Some(position) = engine.unreleased_position() {
                self.awaited = Some((position, unsent));
                // The thread's other connections run first, so that one write serves them all.
                return let_others_run(context);
            }
            self.free = unsent;
        }
        Poll::Ready(Ok(self.free))
    }

    /// Whether all that is unsent may leave now, and need not be counted by [`Self::pass`].
    pub fn is_open(&self, engine: &Engine) -> bool {
        self.free == 0 && self.awaited.is_none() && engine.unreleased_position().is_none()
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

/// Has the task polled again once the thread has run everything else that is ready.
pub fn let_others_run<T>(context: &mut Context) -> Poll<T> {
    if pin!(tokio::task::yield_now()).poll(context).is_ready() {
        context.waker().wake_by_ref();
    }
    Poll::Pending
}
