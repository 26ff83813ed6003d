//! What the threads of one deployment share: its pace, its rests, its counts and its faults.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, RwLock, RwLockWriteGuard};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::clock::{Clock, TICK};

/// What takes longer than this hangs.
pub const HANG: Duration = Duration::from_secs(60);

thread_local! {
    /// When the last step began that this thread's client has finished.
    pub static LAST_GOOD_STEP: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

#[derive(Default)]
pub struct Run {
    pub name: &'static str,
    clock: Arc<Clock>,
    /// How long the load runs.
    length: Duration,
    is_resting: AtomicBool,
    is_dismissed: AtomicBool,
    is_stopped: AtomicBool,
    /// Clients share it for each step, and a rest has it alone.
    floor: RwLock<()>,
    counts: Mutex<BTreeMap<&'static str, u64>>,
}

/// Sets a flag when it is dropped, so that a panic cannot leave other threads running.
pub struct Raise<'a>(pub &'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

pub struct Rest<'a> {
    run: &'a Run,
    _floor: RwLockWriteGuard<'a, ()>,
}

impl Drop for Rest<'_> {
    fn drop(&mut self) {
        self.run.is_resting.store(false, Relaxed);
    }
}

impl Run {
    pub fn new(name: &'static str, clock: Arc<Clock>, length: Duration) -> Self {
        Self { name, clock, length, ..Self::default() }
    }

    pub fn now(&self) -> Duration {
        self.clock.now()
    }

    /// Once a time series has had a rule, scripts that write run one at a time. So rules wait for the second half.
    pub fn allows_rules(&self) -> bool {
        self.now() > self.length / 2
    }

    /// Waits until there is processor time to spend.
    pub fn pace(&self) {
        while self.clock.is_over_budget() && !self.is_dismissed() && !self.is_resting() {
            thread::sleep(TICK / 2);
        }
    }

    /// Repeats a client's step, except during rests, until it fails or the clients are dismissed.
    pub fn repeat(&self, mut step: impl FnMut() -> Result<()>) -> Result<()> {
        while !self.is_dismissed() {
            self.pace();
            let _floor = self.floor.read();
            if self.is_resting() {
                thread::sleep(TICK);
            } else {
                let began = self.now();
                step()?;
                LAST_GOOD_STEP.set(began);
            }
        }
        Ok(())
    }

    /// Repeats `attempt` until it succeeds, or gives its last error once that amounts to a hang.
    pub fn eventually<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let deadline = self.now() + HANG;
        loop {
            match attempt() {
                Err(_) if self.now() < deadline => thread::sleep(TICK),
                outcome => return outcome,
            }
        }
    }

    /// Waits for the clients to finish their steps, and keeps them from the next. They stay connected.
    pub fn rest(&self) -> Rest<'_> {
        self.is_resting.store(true, Relaxed);
        Rest { run: self, _floor: self.floor.write().expect("a panic during a rest ends the soak") }
    }

    pub fn is_resting(&self) -> bool {
        self.is_resting.load(Relaxed)
    }

    /// Ends the clients.
    pub fn dismiss_on_drop(&self) -> Raise<'_> {
        Raise(&self.is_dismissed)
    }

    pub fn is_dismissed(&self) -> bool {
        self.is_dismissed.load(Relaxed)
    }

    /// Ends the relay.
    pub fn stop_on_drop(&self) -> Raise<'_> {
        Raise(&self.is_stopped)
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    pub fn count(&self, what: &'static str, amount: usize) {
        *self.counts.lock().unwrap().entry(what).or_default() += amount as u64;
    }

    pub fn total(&self, what: &str) -> u64 {
        self.counts.lock().unwrap().get(what).copied().unwrap_or(0)
    }

    /// Prints and counts a fault.
    pub fn report(&self, who: &str, outcome: Result<()>) {
        if let Err(error) = outcome {
            println!("FAULT after {} s, {}, {who}: {error:#}", self.now().as_secs(), self.name);
            self.count("faults", 1);
        }
    }

    pub fn faults(&self) -> u64 {
        self.total("faults")
    }
}
