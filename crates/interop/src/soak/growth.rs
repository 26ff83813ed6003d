//! Samples what a server holds, and judges whether that grows.

use std::fmt::{self, Display};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};

use super::Deployment;
use super::node::Node;
use super::run::Run;

const MB: u64 = 1 << 20;

struct Gauge {
    name: &'static str,
    is_bytes: bool,
    /// How far the last quarter's median may lie above the second's, besides a tenth. The first is for warming up.
    drift: u64,
    /// How far an emptied server may stay above a new one.
    residue: u64,
}

/// An emptied primary keeps its backlog, the code that has run, and on each thread a latency histogram of 5 KB for each of
/// some 450 commands. They are scattered over allocator pages of several times their size.
const GAUGES: [Gauge; 5] = [
    Gauge { name: "resident", is_bytes: true, drift: 16 * MB, residue: 96 * MB },
    Gauge { name: "used_memory", is_bytes: true, drift: 4 * MB, residue: MB / 4 },
    Gauge { name: "descriptors", is_bytes: false, drift: 2, residue: 0 },
    Gauge { name: "threads", is_bytes: false, drift: 8, residue: 1 },
    Gauge { name: "clients", is_bytes: false, drift: 2, residue: 1 },
];

/// Fields of `INFO` that count what clients leave in the server.
const LEFTOVERS: &[&str] = &[
    "blocked_clients",
    "total_blocking_keys",
    "watching_clients",
    "pubsub_channels",
    "pubsub_patterns",
    "pubsubshard_channels",
    "tracking_clients",
    "tracking_total_keys",
    "tracking_total_prefixes",
    "cache_tokens",
    "lazyfree_pending_objects",
    "reservations",
    "search_number_of_indexes",
];

type Sample = [u64; GAUGES.len()];

impl Gauge {
    fn show(&self, value: u64) -> String {
        if self.is_bytes { format!("{:.1} MB", value as f64 / MB as f64) } else { value.to_string() }
    }
}

pub struct Record<'a> {
    pub node: &'a Node,
    baseline: Sample,
    samples: Vec<Sample>,
}

impl<'a> Record<'a> {
    pub fn begin(node: &'a Node) -> Result<Self> {
        // One sample may still count the connection that asked for the one before.
        let mut baseline = sample(node)?;
        for _ in 0..5 {
            thread::sleep(Duration::from_millis(20));
            baseline.iter_mut().zip(sample(node)?).for_each(|(least, value)| *least = value.min(*least));
        }
        Ok(Self { node, baseline, samples: Vec::new() })
    }

    pub fn sample(&mut self) -> Result<()> {
        sample(self.node).map(|sample| self.samples.push(sample))
    }

    pub fn check_trend(&self) -> Result<()> {
        let mut grown = Vec::new();
        let mut table = format!("{}, at the start and the median of each quarter:", self.node.name);
        for (index, gauge) in GAUGES.iter().enumerate() {
            let medians = quarter_medians(self.samples.iter().map(|sample| sample[index]).collect());
            let shown = medians.map(|median| format!("{:>10}", gauge.show(median))).concat();
            table += &format!("\n  {:<12}{:>10}{shown}", gauge.name, gauge.show(self.baseline[index]));
            grown.extend(has_grown(medians, gauge.drift).then_some(gauge.name));
        }
        println!("{table}");
        ensure!(grown.is_empty(), "growth in {}", grown.join(", "));
        Ok(())
    }

    /// Checks that an emptied server comes back to where it began.
    pub fn check_return(&self, run: &Run, deployment: &dyn Deployment) -> Result<()> {
        let end = run.eventually(|| {
            let (info, end) = (self.node.info()?, sample(self.node)?);
            info.check_zero(LEFTOVERS)?;
            for ((gauge, start), now) in GAUGES.iter().zip(self.baseline).zip(end) {
                let spare = if gauge.name == "descriptors" { deployment.spare_descriptors() } else { 0 };
                ensure!(
                    now <= start + gauge.residue + spare,
                    "{} began at {}: {}",
                    gauge.name,
                    gauge.show(start),
                    show(&end)
                );
            }
            Ok(end)
        })?;
        println!("{}, emptied: {}", self.node.name, show(&end));
        Ok(())
    }
}

/// The latest sample.
impl Display for Record<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&show(self.samples.last().unwrap_or(&self.baseline)))
    }
}

pub fn empty(run: &Run, deployment: &dyn Deployment) -> Result<()> {
    for command in ["FLUSHALL", "FUNCTION FLUSH", "SCRIPT FLUSH"] {
        deployment.nodes()[0].ask(command)?;
    }
    run.eventually(|| deployment.check_in_step())
}

fn show(sample: &Sample) -> String {
    let parts = GAUGES.iter().zip(sample).map(|(gauge, &value)| format!("{} {}", gauge.name, gauge.show(value)));
    parts.collect::<Vec<_>>().join(", ")
}

fn sample(node: &Node) -> Result<Sample> {
    let count = |what| fs::read_dir(format!("/proc/{}/{what}", node.pid())).map(|it| it.count() as u64);
    let (descriptors, threads, info) = (count("fd")?, count("task")?, node.info()?);
    Ok([
        info.number("used_memory_rss")?,
        info.number("used_memory")?,
        descriptors,
        threads,
        info.number("connected_clients")?,
    ])
}

fn quarter_medians(mut values: Vec<u64>) -> [u64; 4] {
    let count = values.len();
    [0, 1, 2, 3].map(|quarter| {
        let part = &mut values[quarter * count / 4..(quarter + 1) * count / 4];
        part.sort_unstable();
        part.get(part.len() / 2).copied().unwrap_or(0)
    })
}

fn has_grown([_, second, _, last]: [u64; 4], drift: u64) -> bool {
    last > second + second / 10 + drift
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rise_is_growth_but_warming_up_and_spikes_are_not() {
        let grows = |value: fn(u64) -> u64| has_grown(quarter_medians((0..400).map(value).collect()), 5);
        assert!(grows(|time| 100 + time / 8));
        assert!(!grows(|time| time.min(100)));
        assert!(!grows(|time| if time > 300 && time % 5 == 0 { 900 } else { 100 }));
    }
}
