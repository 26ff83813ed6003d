//! The global lock: one for the keyspace, first come first served.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use crate::sync::{Mutex, SPINS, spin_loop};

pub struct GlobalMutex(Mutex<Queue>);

/// Tickets are numbered in order of arrival.
struct Queue {
    holder: Option<u64>,
    waiting: VecDeque<(u64, Option<Waker>)>,
    next_ticket: u64,
}

impl Queue {
    fn new_ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    fn position(&self, ticket: u64) -> Option<usize> {
        self.waiting.binary_search_by_key(&ticket, |(waiting, _)| *waiting).ok()
    }
}

/// The right to wait for a shard while holding others.
///
/// While it is being waited for, it stands for a place in the queue, which dropping it gives up.
pub struct GlobalLock<'a> {
    mutex: &'a GlobalMutex,
    ticket: u64,
}

impl GlobalMutex {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Queue { holder: None, waiting: VecDeque::new(), next_ticket: 0 }))
    }

    /// Takes the global lock if it is free, or becomes so within a short spin while nobody is queued.
    pub fn try_take(&self) -> Option<GlobalLock<'_>> {
        for _ in 0..=SPINS / 8 {
            let mut queue = self.0.lock();
            if queue.holder.is_none() {
                let ticket = queue.new_ticket();
                queue.holder = Some(ticket);
                return Some(GlobalLock { mutex: self, ticket });
            }
            if !queue.waiting.is_empty() {
                break;
            }
            drop(queue);
            for _ in 0..SPINS / 16 {
                spin_loop();
            }
        }
        None
    }

    /// Waits in turn. The caller holds no shard.
    pub async fn take(&self) -> GlobalLock<'_> {
        let place = self.join_queue();
        poll_fn(|context| {
            let mut queue = self.0.lock();
            let Some(position) = queue.position(place.ticket) else { return Poll::Ready(()) };
            queue.waiting[position].1 = Some(context.waker().clone());
            Poll::Pending
        })
        .await;
        place
    }

    fn join_queue(&self) -> GlobalLock<'_> {
        let mut queue = self.0.lock();
        let ticket = queue.new_ticket();
        match queue.holder {
            Some(_) => queue.waiting.push_back((ticket, None)),
            None => queue.holder = Some(ticket),
        }
        GlobalLock { mutex: self, ticket }
    }
}

impl Drop for GlobalLock<'_> {
    fn drop(&mut self) {
        let mut queue = self.mutex.0.lock();
        if let Some(position) = queue.position(self.ticket) {
            queue.waiting.remove(position);
            return;
        }
        let next = queue.waiting.pop_front();
        queue.holder = next.as_ref().map(|(ticket, _)| *ticket);
        drop(queue);
        if let Some((_, Some(waker))) = next {
            waker.wake();
        }
    }
}
