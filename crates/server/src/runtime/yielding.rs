//! Letting a thread's other tasks run first, without being caught behind one that turns out to be slow.
//!
//! Tokio keeps a task that has yielded where no other worker can take it. So the tasks wait in a list of ours, which
//! yields as one, and which the [watchdog](super::watchdog) can empty.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::Mutex;

thread_local! {
    pub(super) static YIELDED: Arc<Yielded> = Arc::default();
}

/// The tasks that have yielded on one thread.
#[derive(Default)]
pub(super) struct Yielded(Mutex<List>);

#[derive(Default)]
struct List {
    wakers: Vec<Waker>,
    /// Whether the watchdog has seen these before.
    is_overdue: bool,
}

impl Yielded {
    /// Wakes the tasks if they were waiting at the last call too.
    pub fn wake_overdue(&self) {
        let mut list = self.0.lock();
        if list.is_overdue {
            list.wake_all();
        } else {
            list.is_overdue = !list.wakers.is_empty();
        }
    }
}

impl List {
    fn wake_all(&mut self) {
        self.is_overdue = false;
        for waker in self.wakers.drain(..) {
            waker.wake();
        }
    }
}

impl Wake for Yielded {
    fn wake(self: Arc<Self>) {
        self.0.lock().wake_all();
    }
}

/// Has the task polled again once the thread has run everything else that is ready.
pub fn let_others_run<T>(context: &mut Context) -> Poll<T> {
    YIELDED.with(|yielded| {
        let mut list = yielded.0.lock();
        list.wakers.push(context.waker().clone());
        let is_first = list.wakers.len() == 1;
        drop(list);
        if is_first {
            let waker = Waker::from(Arc::clone(yielded));
            if pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&waker)).is_ready() {
                waker.wake();
            }
        }
    });
    Poll::Pending
}

pub async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if has_yielded {
            return Poll::Ready(());
        }
        has_yielded = true;
        let_others_run(context)
    })
    .await;
}
