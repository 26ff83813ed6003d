//! What the threads of a soak share: its clock, its pace, its counts and its faults.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, RwLock, RwLockWriteGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

/// What takes longer than this hangs.
pub const HANG: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(50);
/// A longer tick means that the process was stopped. That time does not count, so it cannot pass for a hang.
const LONGEST_TICK: Duration = Duration::from_millis(500);
/// How much processor time can be saved up, or owed.
const MOST_CREDIT_MS: i64 = 200;

#[derive(Default)]
pub struct Run {
    now_us: AtomicU64,
    is_over_budget: AtomicBool,
    is_resting: AtomicBool,
    is_dismissed: AtomicBool,
    is_stopped: AtomicBool,
    /// Clients share it for each step, and a rest has it alone.
    floor: RwLock<()>,
    counts: Mutex<BTreeMap<&'static str, u64>>,
}

/// Sets a flag when it is dropped, so that a panic cannot leave other threads running.
pub struct Raise<'a>(&'a AtomicBool);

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
    /// Moves the clock, and holds this process and the servers to a share of one core.
    ///
    /// All clients stop and go together. Slowing each by itself would leave few of them to meet in the server.
    pub fn keep_time(&self, servers: &[u32], cpu_percent: u32) {
        let used_ms = || servers.iter().copied().chain([std::process::id()]).filter_map(cpu_ms).sum::<i64>();
        let (mut last_tick, mut last_used_ms, mut credit_ms) = (Instant::now(), used_ms(), 0);
        while !self.is_stopped() {
            thread::sleep(TICK);
            let (tick, used_ms) = (Instant::now(), used_ms());
            let passed = (tick - last_tick).min(LONGEST_TICK);
            self.now_us.fetch_add(passed.as_micros() as u64, Relaxed);
            credit_ms += passed.as_millis() as i64 * i64::from(cpu_percent) / 100 - (used_ms - last_used_ms);
            credit_ms = credit_ms.clamp(-MOST_CREDIT_MS, MOST_CREDIT_MS);
            self.is_over_budget.store(credit_ms < 0, Relaxed);
            (last_tick, last_used_ms) = (tick, used_ms);
        }
    }

    pub fn now(&self) -> Duration {
        Duration::from_micros(self.now_us.load(Relaxed))
    }

    /// Waits until there is processor time to spend.
    pub fn pace(&self) {
        while self.is_over_budget.load(Relaxed) && !self.is_dismissed() && !self.is_resting() {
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
                step()?;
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

    /// Ends the clock and the relay.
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
            println!("FAULT after {} s, {who}: {error:#}", self.now().as_secs());
            self.count("faults", 1);
        }
    }

    pub fn faults(&self) -> u64 {
        self.total("faults")
    }
}

/// The user and system time of a process, which Linux gives in hundredths of a second.
fn cpu_ms(pid: u32) -> Option<i64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    times.map(|time| Some(time.parse::<i64>().ok()? * 10)).sum()
}
