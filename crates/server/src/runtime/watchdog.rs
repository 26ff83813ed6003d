//! Waking a second worker when the first is held up by a slow command.
//!
//! Only one sleeping worker watches the sockets and timers. Once it is woken, tokio wakes another only if there is more
//! than one task to run. So on a quiet server nobody would notice new requests until that task ends. Waking a stand-in
//! for every request would cost as much as the request, so this thread looks every millisecond while there is work.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeMetrics};

use super::rounds::Rounds;
use super::yielding::{YIELDED, Yielded};

const PERIOD: Duration = Duration::from_millis(1);

/// After so many looks at sleeping workers, the watchdog sleeps until one of them wakes.
const QUIET_LOOKS: u32 = 3;

pub struct Watchdog {
    awake_workers: AtomicUsize,
    is_asleep: AtomicBool,
    is_ending: AtomicBool,
    thread: OnceLock<Thread>,
    yielded: Mutex<Vec<Weak<Yielded>>>,
    rounds: Arc<Rounds>,
}

/// What tokio tells of a worker. It changes whenever that falls asleep or wakes, and every few dozen tasks.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Progress {
    sleeps_and_wakings: u64,
    busy: Duration,
}

impl Progress {
    fn of(worker: usize, metrics: &RuntimeMetrics) -> Self {
        let sleeps_and_wakings = metrics.worker_park_unpark_count(worker);
        Self { sleeps_and_wakings, busy: metrics.worker_total_busy_duration(worker) }
    }

    fn is_awake(self) -> bool {
        self.sleeps_and_wakings.is_multiple_of(2)
    }
}

/// Ends the watchdog's thread when the runtime drops its tasks.
struct Running(Arc<Watchdog>, Option<JoinHandle<()>>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.is_ending.store(true, SeqCst);
        if let Some(handle) = self.1.take() {
            handle.thread().unpark();
            _ = handle.join();
        }
    }
}

impl Watchdog {
    pub fn new(workers: usize, rounds: Arc<Rounds>) -> Self {
        Self {
            awake_workers: workers.into(),
            is_asleep: false.into(),
            is_ending: false.into(),
            thread: OnceLock::new(),
            yielded: Mutex::default(),
            rounds,
        }
    }

    pub fn watch_this_thread(&self) {
        self.rounds.adopt_this_thread();
        let mut yielded = self.yielded.lock();
        yielded.retain(|list| list.strong_count() > 0);
        yielded.push(YIELDED.with(Arc::downgrade));
    }

    /// Returns how many workers stay awake.
    pub fn note_sleep(&self) -> usize {
        self.awake_workers.fetch_sub(1, Relaxed) - 1
    }

    pub fn note_waking(&self) {
        self.awake_workers.fetch_add(1, SeqCst);
        if self.is_asleep.load(SeqCst)
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
    }

    pub fn start(self: Arc<Self>, runtime: &Handle) -> io::Result<()> {
        let (watchdog, watched) = (Arc::clone(&self), runtime.clone());
        let thread = thread::Builder::new().name("ruddle-watchdog".into()).spawn(move || watchdog.run(&watched))?;
        let running = Running(self, Some(thread));
        runtime.spawn(async move {
            let _running = running;
            std::future::pending::<()>().await;
        });
        Ok(())
    }

    fn run(&self, runtime: &Handle) {
        self.thread.get_or_init(thread::current);
        let metrics = runtime.metrics();
        let mut workers: Vec<_> = (0..metrics.num_workers()).map(|worker| Progress::of(worker, &metrics)).collect();
        let mut quiet_looks = 0;
        while !self.is_ending.load(SeqCst) {
            thread::sleep(PERIOD);
            let (mut is_any_held_up, mut is_any_active) = (false, false);
            for (worker, before) in workers.iter_mut().enumerate() {
                let now = Progress::of(worker, &metrics);
                is_any_held_up |= now == *before && now.is_awake();
                is_any_active |= now != *before || now.is_awake();
                *before = now;
            }
            self.rounds.break_up_overdue();
            if is_any_held_up {
                self.bring_in_stand_in(runtime);
            }
            quiet_looks = if is_any_active { 0 } else { quiet_looks + 1 };
            if quiet_looks == QUIET_LOOKS {
                quiet_looks = 0;
                self.sleep_while_all_do();
            }
        }
    }

    /// A task from outside wakes a worker. That takes over the queued tasks, and then watches the sockets.
    fn bring_in_stand_in(&self, runtime: &Handle) {
        for list in self.yielded.lock().iter().filter_map(Weak::upgrade) {
            list.wake_overdue();
        }
        runtime.spawn(async {});
    }

    fn sleep_while_all_do(&self) {
        self.is_asleep.store(true, SeqCst);
        if self.awake_workers.load(SeqCst) == 0 {
            thread::park();
        }
        self.is_asleep.store(false, SeqCst);
    }
}
