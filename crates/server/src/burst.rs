//! A thread with many connections to serve runs all their requests first, and then sends all their replies.
//!
//! Its code and the kernel's then each stay in the cache. And a client on the same machine is woken once for the burst,
//! where it would fall asleep between one reply and the next: waking costs half as much as the write itself.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::Poll;

/// After a sleep, this many batches are answered at once, so that a lightly loaded server adds no delay.
const PROMPT_BATCHES: u8 = 2;

thread_local! {
    static BATCHES: Cell<u8> = const { Cell::new(0) };
}

/// To be called when the thread has had nothing to do.
pub fn end() {
    BATCHES.set(0);
}

/// Counts a batch, and says whether its replies should wait for [`others_to_run`].
#[inline]
pub fn join() -> bool {
    BATCHES.replace(BATCHES.get().saturating_add(1)) >= PROMPT_BATCHES
}

/// Goes to the back of the thread's queue. [Yielding](crate::runtime::yield_now) would also let in whoever becomes ready meanwhile.
pub async fn others_to_run() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
