//! One stretch of counting what keys cost.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use parking_lot::Mutex;
use ruddle_resp::Slot;
use ruddle_types::UnixMs;
use ruddle_types::excerpt::Clipped;

use super::ranking::{Cost, Metric, Ranking};

/// Threads seldom meet at one of so many locks, unless they meet at a key anyway.
const STRIPES: usize = 16;

pub struct Plan {
    pub metrics: Vec<Metric>,
    pub count: usize,
    pub duration: Option<Duration>,
    /// One command in so many is counted for its keys.
    pub sample_ratio: u32,
    /// All if there are none.
    pub slots: BTreeSet<Slot>,
}

/// Of the commands that have keys.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub all: Cost,
    pub in_slots: Cost,
    pub sampled: Cost,
}

#[derive(Clone, Copy)]
struct Moment {
    time: Instant,
    /// The process's time in user mode and in the kernel.
    cpu_ms: [i64; 2],
}

impl Moment {
    fn now() -> Self {
        let usage = getrusage(UsageWho::RUSAGE_SELF);
        let cpu_ms = usage.map_or([0; 2], |it| [it.user_time(), it.system_time()].map(|time| time.num_milliseconds()));
        Self { time: Instant::now(), cpu_ms }
    }
}

#[repr(align(128))]
struct Stripe<T>(Mutex<T>);

pub struct Tracker {
    pub plan: Plan,
    pub started_at: UnixMs,
    start: Moment,
    end: OnceLock<Moment>,
    hasher: RandomState,
    /// By the key's hash, and then as the plan's metrics.
    rankings: [Stripe<Vec<Ranking>>; STRIPES],
    /// By the client's id.
    totals: [Stripe<Totals>; STRIPES],
}

impl Tracker {
    pub fn start(plan: Plan) -> Self {
        Self {
            rankings: std::array::from_fn(|_| {
                Stripe(Mutex::new(plan.metrics.iter().copied().map(Ranking::new).collect()))
            }),
            totals: std::array::from_fn(|_| Stripe(Mutex::default())),
            plan,
            started_at: UnixMs::now(),
            start: Moment::now(),
            end: OnceLock::new(),
            hasher: RandomState::default(),
        }
    }

    /// Returns whether it was active.
    pub fn stop(&self) -> bool {
        self.end.set(Moment::now()).is_ok()
    }

    pub fn is_active(&self) -> bool {
        self.end.get().is_none()
    }

    pub fn is_due(&self) -> bool {
        self.plan.duration.is_some_and(|duration| self.start.time.elapsed() >= duration)
    }

    /// How long it has counted, and how much time the process has had meanwhile in user mode and in the kernel.
    pub fn elapsed(&self) -> (Duration, [i64; 2]) {
        let end = self.end.get().copied().unwrap_or_else(Moment::now);
        (end.time - self.start.time, [0, 1].map(|mode| end.cpu_ms[mode] - self.start.cpu_ms[mode]))
    }

    /// A command's keys share its time and bytes evenly, and each has had a call.
    pub fn count(&self, client_id: u64, keys: &[&[u8]], cost: Cost) {
        let is_in_slots = self.plan.slots.is_empty() || self.plan.slots.contains(&Slot::of(keys[0]));
        let is_sampled = is_in_slots && fastrand::u32(..self.plan.sample_ratio) == 0;
        let mut totals = self.totals[client_id as usize % STRIPES].0.lock();
        totals.all += cost;
        if is_in_slots {
            totals.in_slots += cost;
        }
        if !is_sampled {
            return;
        }
        totals.sampled += cost;
        drop(totals);
        let share = Cost { ticks: cost.ticks / keys.len() as u64, bytes: cost.bytes / keys.len() as u64, ..cost };
        for key in keys {
            let hash = self.hasher.hash_one(key);
            for ranking in self.rankings[hash as usize % STRIPES].0.lock().iter_mut() {
                ranking.add(key, hash, share);
            }
        }
    }

    pub fn totals(&self) -> Totals {
        let mut sum = Totals::default();
        for stripe in &self.totals {
            let totals = *stripe.0.lock();
            sum.all += totals.all;
            sum.in_slots += totals.in_slots;
            sum.sampled += totals.sampled;
        }
        sum
    }

    /// The keys that cost most, if the plan has that metric.
    pub fn hottest(&self, metric: Metric) -> Option<Vec<(Clipped, Cost)>> {
        let place = self.plan.metrics.iter().position(|&planned| planned == metric)?;
        let mut hottest = Vec::new();
        for stripe in &self.rankings {
            let rankings = stripe.0.lock();
            let mut own = Vec::from_iter(rankings[place].iter());
            own.sort_unstable_by_key(|(_, cost)| Reverse(metric.of(*cost)));
            hottest.extend(
                own.into_iter()
                    .take(self.plan.count)
                    .map(|(name, cost)| (Clipped { start: name.start.clone(), len: name.len }, cost)),
            );
        }
        hottest.sort_unstable_by(|left, right| {
            metric.of(right.1).cmp(&metric.of(left.1)).then_with(|| left.0.start.cmp(&right.0.start))
        });
        hottest.truncate(self.plan.count);
        Some(hottest)
    }
}
