//! The time of a soak, and its share of the processor.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use super::node::Node;
use super::run::Raise;

pub const TICK: Duration = Duration::from_millis(50);
/// A longer tick means that the process was stopped. That time does not count, so it cannot pass for a hang.
const LONGEST_TICK: Duration = Duration::from_millis(500);
/// How much processor time can be saved up, or owed.
const MOST_CREDIT_MS: i64 = 200;

#[derive(Default)]
pub struct Clock {
    now_us: AtomicU64,
    is_over_budget: AtomicBool,
    is_stopped: AtomicBool,
}

impl Clock {
    /// Moves the clock, and holds this process and the servers to a share of one core.
    ///
    /// All clients stop and go together. Slowing each by itself would leave few of them to meet in the server.
    pub fn keep_time(&self, nodes: &[&Node], cpu_percent: u32) {
        let pids = || nodes.iter().map(|node| node.pid()).chain([std::process::id()]);
        let used_ms = || pids().filter_map(cpu_ms).sum::<i64>();
        let (mut last_tick, mut last_used_ms, mut credit_ms) = (Instant::now(), used_ms(), 0);
        while !self.is_stopped.load(Relaxed) {
            thread::sleep(TICK);
            let (tick, used_ms) = (Instant::now(), used_ms());
            let passed = (tick - last_tick).min(LONGEST_TICK);
            self.now_us.fetch_add(passed.as_micros() as u64, Relaxed);
            // The sum falls when a server ends.
            let spent_ms = (used_ms - last_used_ms).max(0);
            credit_ms += passed.as_millis() as i64 * i64::from(cpu_percent) / 100 - spent_ms;
            credit_ms = credit_ms.clamp(-MOST_CREDIT_MS, MOST_CREDIT_MS);
            self.is_over_budget.store(credit_ms < 0, Relaxed);
            (last_tick, last_used_ms) = (tick, used_ms);
        }
    }

    pub fn now(&self) -> Duration {
        Duration::from_micros(self.now_us.load(Relaxed))
    }

    pub fn is_over_budget(&self) -> bool {
        self.is_over_budget.load(Relaxed)
    }

    pub fn stop_on_drop(&self) -> Raise<'_> {
        Raise(&self.is_stopped)
    }
}

/// The user and system time of a process, which Linux gives in hundredths of a second.
fn cpu_ms(pid: u32) -> Option<i64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    times.map(|time| Some(time.parse::<i64>().ok()? * 10)).sum()
}
