//! Having the workers give up what they keep at hand, once a busy server has fallen quiet.
//!
//! A thread keeps spare buffers, and free blocks of both allocators. They are few, but each may be all that holds a page of
//! up to 4 MB, and only their own thread can give them back.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::time::sleep;

use crate::buffers::free_spares;

const PERIOD: Duration = Duration::from_secs(1);

/// A server is quiet if its workers together have worked less than this in a period.
const QUIET: Duration = Duration::from_millis(20);

/// Less work than this leaves too little behind.
const WORTHWHILE: Duration = Duration::from_millis(200);

/// The longest that a worker waits for the others, and so that a request may wait which arrives just then.
const PATIENCE: Duration = Duration::from_millis(2);

/// `trim_allocator` does the general allocator's part for the thread that calls it.
pub async fn rest_when_quiet(trim_allocator: fn()) {
    let metrics = Handle::current().metrics();
    let (mut before, mut unrested) = (Duration::ZERO, Duration::ZERO);
    loop {
        sleep(PERIOD).await;
        let busy: Duration = (0..metrics.num_workers()).map(|worker| metrics.worker_total_busy_duration(worker)).sum();
        let worked = busy.saturating_sub(before);
        before = busy;
        if worked >= QUIET {
            unrested += worked;
        } else if unrested >= WORTHWHILE {
            unrested = Duration::ZERO;
            on_each_worker(metrics.num_workers(), PATIENCE, move || {
                free_spares();
                ruddle_heap::flush_thread_cache();
                trim_allocator();
            });
        }
    }
}

/// A task cannot choose its worker. So each one keeps its worker until all have one, or for `patience`.
fn on_each_worker(workers: usize, patience: Duration, work: impl Fn() + Clone + Send + 'static) {
    let meeting = Arc::new((Mutex::new(workers), Condvar::new()));
    for _ in 0..workers {
        let (meeting, work) = (Arc::clone(&meeting), work.clone());
        tokio::spawn(async move {
            let (missing, arrival) = &*meeting;
            let mut missing = missing.lock();
            *missing -= 1;
            if *missing == 0 {
                arrival.notify_all();
            }
            arrival.wait_while_for(&mut missing, |missing| *missing > 0, patience);
            drop(missing);
            work();
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    #[test]
    fn every_worker_gets_its_turn() {
        let runtime = crate::runtime::start(4, || {}).unwrap();
        let (sender, threads) = mpsc::channel();
        let report = move || sender.send(thread::current().id()).unwrap();
        runtime.spawn(async move { on_each_worker(4, Duration::from_secs(60), report) });
        assert_eq!(threads.iter().collect::<HashSet<_>>().len(), 4);
    }
}
