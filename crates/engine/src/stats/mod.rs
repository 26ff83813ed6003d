//! What the server counts and times.
//!
//! Each thread has counters of its own, which only ever rise, and readers sum them.

pub mod histogram;
pub mod latency;
mod section;
pub mod slowlog;
pub mod ticks;

use std::collections::BTreeMap;

use parking_lot::Mutex;
use ruddle_keyspace::Counter;
use thread_local::ThreadLocal;

use histogram::{Baseline, Distribution, Histogram};
pub use ruddle_text::report::{Field, Report, Value};
pub use section::Section;

/// Scripts can make up error codes, so only this many are counted by name.
const MOST_ERROR_CODES: usize = 128;

#[derive(Default)]
pub struct CommandStats {
    pub calls: Counter,
    pub ticks: Counter,
    /// Refused before running.
    pub rejected: Counter,
    pub failed: Counter,
    pub(crate) histogram: Histogram,
}

#[derive(Default)]
#[repr(align(128))]
pub struct ThreadStats {
    pub commands: Box<[CommandStats]>,
    pub error_replies: Counter,
    pub connections: Counter,
    pub rejected_connections: Counter,
    /// By [`Role`](crate::client::Role), how many more clients have taken it on this thread than have left it.
    pub(crate) roles: [Counter; crate::client::Role::COUNT],
    pub query_limit_disconnections: Counter,
    pub output_limit_disconnections: Counter,
    /// By [`Reason`](crate::acl::log::Reason).
    pub access_denied: [Counter; 5],
    pub evicted_clients: Counter,
    pub sweep_micros: Counter,
    /// Slices of the sweep that ran out of time.
    pub sweeps_cut_short: Counter,
    pub reads: Counter,
    pub writes: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
    pub replication_input_bytes: Counter,
    pub replication_output_bytes: Counter,
}

pub struct Stats {
    threads: ThreadLocal<ThreadStats>,
    /// How many rows the command table has.
    rows: usize,
    pub error_codes: Mutex<BTreeMap<Vec<u8>, u64>>,
    pub slowlog: Mutex<slowlog::Slowlog>,
    pub spikes: Mutex<latency::Spikes>,
    baseline: Mutex<Baseline>,
}

impl Stats {
    pub(crate) fn new(rows: usize) -> Self {
        ticks::start();
        Self {
            threads: ThreadLocal::new(),
            rows,
            error_codes: Mutex::default(),
            slowlog: Mutex::default(),
            spikes: Mutex::default(),
            baseline: Mutex::default(),
        }
    }

    /// The calling thread's counters. They must not be kept across an `await`.
    #[inline]
    pub fn local(&self) -> &ThreadStats {
        self.threads.get().unwrap_or_else(|| self.add_thread())
    }

    #[cold]
    fn add_thread(&self) -> &ThreadStats {
        self.threads.get_or(|| ThreadStats {
            commands: (0..self.rows).map(|_| CommandStats::default()).collect(),
            ..ThreadStats::default()
        })
    }

    pub fn threads(&self) -> impl Iterator<Item = &ThreadStats> {
        self.threads.iter()
    }

    pub fn sum(&self, counter: impl Fn(&ThreadStats) -> &Counter) -> i64 {
        self.threads.iter().map(|thread| counter(thread).get()).sum()
    }

    /// For the id of a command, how long its calls took, unless none was timed.
    pub fn times(&self) -> impl Fn(usize) -> Option<Distribution> {
        let (threads, micros_per_tick) = (Vec::from_iter(self.threads()), ticks::settled_micros());
        move |id| {
            let counts = histogram::sum(threads.iter().map(|thread| &thread.commands[id].histogram))?;
            Distribution::of(&counts, self.baseline.lock().get(&id), micros_per_tick)
        }
    }

    /// Starts the error codes, the slow commands and the histograms from zero. Counters are reset by their readers.
    pub fn reset(&self) {
        self.error_codes.lock().clear();
        self.slowlog.lock().reset_totals();
        let threads = Vec::from_iter(self.threads());
        let sum = |id: usize| histogram::sum(threads.iter().map(|thread| &thread.commands[id].histogram));
        let counts = (0..self.rows).filter_map(|id| Some((id, sum(id)?)));
        *self.baseline.lock() = counts.collect();
    }

    /// Counts an error reply under its first word.
    pub fn count_error(&self, text: &[u8]) {
        self.local().error_replies.add(1);
        let code = text.iter().take(32).position(|&byte| byte == b' ').map_or(&b"ERR"[..], |end| &text[..end]);
        let mut codes = self.error_codes.lock();
        if let Some(count) = codes.get_mut(code) {
            *count += 1;
        } else if codes.len() < MOST_ERROR_CODES {
            codes.insert(code.to_vec(), 1);
        }
    }
}
