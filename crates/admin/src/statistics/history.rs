//! The figures that depend on an earlier moment: counts since `CONFIG RESETSTAT`, rates and peaks.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ruddle_engine::Engine;
use ruddle_types::UnixMs;

use super::clients::Buffers;
use super::usage::Memory;

const RATE_WINDOW: Duration = Duration::from_millis(1600);

/// How long a client's buffer counts as recent.
const BUFFER_WINDOW: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Default)]
pub struct CommandCounts {
    pub calls: i64,
    pub ticks: i64,
    pub rejected: i64,
    pub failed: i64,
}

impl CommandCounts {
    /// By the id of the row.
    pub fn of_all(engine: &Engine) -> Vec<Self> {
        let mut all = vec![Self::default(); engine.table.row_count()];
        for thread in engine.stats.threads() {
            for (sum, stats) in all.iter_mut().zip(&thread.commands) {
                sum.calls += stats.calls.get();
                sum.ticks += stats.ticks.get();
                sum.rejected += stats.rejected.get();
                sum.failed += stats.failed.get();
            }
        }
        all
    }
}

pub fn total_calls(engine: &Engine) -> i64 {
    engine.stats.threads().map(|thread| thread.commands.iter().map(|command| command.calls.get()).sum::<i64>()).sum()
}

/// Commands, bytes received and bytes sent.
type Traffic = [i64; 3];

#[derive(Default)]
pub struct History {
    pub resets: u64,
    pub counters_at_reset: HashMap<Cow<'static, str>, i64>,
    commands_at_reset: Vec<CommandCounts>,
    samples: VecDeque<(Instant, Traffic)>,
    peak_memory: usize,
    pub peak_time: UnixMs,
    pub next_client_walk: Option<Instant>,
    /// As of the last walk over the clients.
    pub last_buffers: Buffers,
    /// The largest input and the largest output that any client held at each recent sample.
    buffers: VecDeque<(Instant, [usize; 2])>,
    /// Since when the samples have found memory over `maxmemory`, and for how long they did before that.
    over_limit_since: Option<Instant>,
    earlier_over_limit: Duration,
}

/// The server at one tick.
pub struct Sample {
    traffic: Traffic,
    used_memory: usize,
    is_over_limit: bool,
    buffers: Option<Buffers>,
    next_client_walk: Option<Instant>,
}

impl Sample {
    /// Before `next_client_walk`, it leaves out what the clients hold.
    pub fn take(engine: &Engine, next_client_walk: Option<Instant>) -> Self {
        let is_due = next_client_walk <= Some(Instant::now());
        let buffers = is_due.then(|| Buffers::walk(engine));
        let (stats, limit) = (&engine.stats, engine.memory_bounds.maxmemory(&engine.settings.load()));
        Self {
            traffic: [
                total_calls(engine),
                stats.sum(|thread| &thread.input_bytes),
                stats.sum(|thread| &thread.output_bytes),
            ],
            used_memory: Memory::with_buffers(engine, buffers.unwrap_or_default()).used(),
            is_over_limit: limit != 0 && engine.limited_memory().max(0) as usize > limit,
            buffers,
            next_client_walk: if is_due {
                Some(Instant::now() + engine.clients.pause_between_walks())
            } else {
                next_client_walk
            },
        }
    }
}

impl History {
    pub fn reset(&mut self, counters_at_reset: HashMap<Cow<'static, str>, i64>, commands_at_reset: Vec<CommandCounts>) {
        let last_buffers = Buffers { total: self.last_buffers.total, ..Buffers::default() };
        *self = Self { resets: self.resets + 1, counters_at_reset, commands_at_reset, last_buffers, ..Self::default() };
    }

    pub fn add(&mut self, Sample { traffic, used_memory, is_over_limit, buffers, next_client_walk }: Sample) {
        self.next_client_walk = next_client_walk;
        self.peak_memory(used_memory);
        self.note_limit(is_over_limit);
        self.buffers.retain(|(time, _)| time.elapsed() < BUFFER_WINDOW);
        self.last_buffers = buffers.unwrap_or(self.last_buffers);
        if let Some(buffers) = buffers.filter(|buffers| buffers.largest != [0; 2]) {
            self.buffers.push_back((Instant::now(), buffers.largest));
        }
        self.samples.push_back((Instant::now(), traffic));
        while self.samples.len() > 2 && self.samples[0].0.elapsed() > RATE_WINDOW {
            self.samples.pop_front();
        }
    }

    /// By the id of the row.
    pub fn command_counts(&self, engine: &Engine) -> Vec<CommandCounts> {
        let mut counts = CommandCounts::of_all(engine);
        for (now, then) in counts.iter_mut().zip(&self.commands_at_reset) {
            now.calls -= then.calls;
            now.ticks -= then.ticks;
            now.rejected -= then.rejected;
            now.failed -= then.failed;
        }
        counts
    }

    /// Commands, bytes received and bytes sent per second, of late.
    pub fn rates(&self) -> [f64; 3] {
        match (self.samples.front(), self.samples.back()) {
            (Some((start, first)), Some((end, last))) if end > start => {
                std::array::from_fn(|index| (last[index] - first[index]) as f64 / (*end - *start).as_secs_f64())
            }
            _ => [0.0; 3],
        }
    }

    pub fn peak_memory(&mut self, used: usize) -> usize {
        if used > self.peak_memory {
            (self.peak_memory, self.peak_time) = (used, UnixMs::now());
        }
        self.peak_memory
    }

    /// The largest input and output of late, the present ones included.
    pub fn largest_buffers(&self, present: Buffers) -> [usize; 2] {
        self.buffers.iter().fold(present.largest, |most, (_, next)| [most[0].max(next[0]), most[1].max(next[1])])
    }

    /// For how long memory has been over `maxmemory`: this time, and in all.
    pub fn time_over_limit(&self) -> (Duration, Duration) {
        let current = self.over_limit_since.map(|since| since.elapsed()).unwrap_or_default();
        (current, self.earlier_over_limit + current)
    }

    fn note_limit(&mut self, is_over: bool) {
        if is_over {
            self.over_limit_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = self.over_limit_since.take() {
            self.earlier_over_limit += since.elapsed();
        }
    }
}
