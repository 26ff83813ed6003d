//! Groups under faults: real processes, clients that record what they see, and a checker of that history.

mod checker;
pub mod clients;
pub mod deployment;
mod faults;
mod history;
mod load;
mod machine;
pub mod network;
mod proof;
mod requests;

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Parser, ValueEnum, value_parser};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use checker::Kind;
use deployment::Setup;
use faults::Fault;
use proof::Plan;

/// How long anything is waited for. Only a run that fails waits it out.
const PATIENCE: Duration = Duration::from_secs(60);

/// How many runs a broken deployment gets to show its fault. A refused batch needs a partition of the right length,
/// which some runs miss.
const ATTEMPTS: u64 = 30;

#[derive(Parser)]
pub struct Options {
    /// Fixes the order of the faults and what each client draws, but not how they interleave
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How long faults go on. Each kind happens at least once
    #[arg(long, default_value_t = 0)]
    minutes: u64,
    /// The most operations a second, of all clients together
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(10..=100_000))]
    rate: u32,
    /// The size of the group
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(3..=5))]
    members: u8,
    /// group-election-timeout
    #[arg(long, default_value_t = 1400, value_name = "MS", value_parser = value_parser!(u64).range(100..=10_000))]
    election_timeout: u64,
    /// The kinds of fault (default: all)
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Fault>,
    /// Run on a primary and its replicas under sentinels, which fails
    #[arg(long, conflicts_with = "sabotage")]
    sentinel: bool,
    /// Switch off a guard of a debug build, which fails: 2 the numbering of batches, 3 the reload of a deposed leader,
    /// 4 the proof of leadership for reads
    #[arg(long, value_name = "GUARD", value_parser = value_parser!(u8).range(2..=4))]
    sabotage: Option<u8>,
}

impl Options {
    fn plan(&self) -> Plan {
        let mut faults = if self.faults.is_empty() { Fault::value_variants() } else { &self.faults }.to_vec();
        faults.retain(|fault| !(self.sentinel && fault.needs_group()));
        let setup = Setup {
            members: self.members.into(),
            election_timeout: Duration::from_millis(self.election_timeout),
            is_sentinel: self.sentinel,
            sabotage: self.sabotage,
        };
        let duration = Duration::from_secs(self.minutes.saturating_mul(60));
        Plan { setup, seed: self.seed, faults, duration, rate: self.rate, shows_progress: false }
    }
}

pub fn run(options: &Options, ruddle: &Path) -> Result<()> {
    let began = Instant::now();
    let report = proof::run(&Plan { shows_progress: true, ..options.plan() }, ruddle)?;
    let mut cpu_ms = 0;
    for who in [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN] {
        let usage = getrusage(who)?;
        cpu_ms += (usage.user_time() + usage.system_time()).num_milliseconds();
    }
    let seconds = began.elapsed().as_secs_f64();
    println!("{report}\n{seconds:.0} s, on {:.0}% of a core", cpu_ms as f64 / 10.0 / seconds);
    report.into_result()
}

/// A short run that must pass, beside four on broken deployments that must not. They mostly wait, so they run at once.
pub fn run_short(ruddle: &Path) -> Result<()> {
    let plan = |arguments: &str| Options::parse_from(["faults"].into_iter().chain(arguments.split(' '))).plan();
    let broken = [
        ("Sentinel", "--sentinel --faults partition", Some(Kind::LostWrite)),
        ("batches without numbers", "--sabotage 2 --faults brief-partition,brief-partition,transfer", None),
        ("a deposed leader that keeps its data", "--sabotage 3 --faults partition", None),
        ("reads without proof", "--sabotage 4 --faults slow-leader --election-timeout 700", Some(Kind::StaleRead)),
    ];
    thread::scope(|scope| {
        let demonstrations = broken.map(|(name, arguments, kind)| {
            scope.spawn(move || demonstrate(name, plan(arguments), kind, ruddle).context(name))
        });
        let report = proof::run(&plan("--election-timeout 600"), ruddle)?;
        println!("-- a group\n{report}");
        report.into_result()?;
        demonstrations.into_iter().try_for_each(|running| running.join().expect("a run does not panic"))
    })
}

/// Only a finding counts, and of the `expected` kind if there is one. A run that merely broke down does not.
fn demonstrate(name: &str, mut plan: Plan, expected: Option<Kind>, ruddle: &Path) -> Result<()> {
    loop {
        let mut report = proof::run(&plan, ruddle)?;
        if report.violations.iter().any(|violation| expected.is_none_or(|kind| kind == violation.kind)) {
            println!("-- caught with seed {}: {name}\n{report}", plan.seed);
            return Ok(());
        }
        if plan.seed == ATTEMPTS {
            let error = report.breakdown.take().unwrap_or_else(|| anyhow!("{report}"));
            return Err(report.keep(error.context(format!("not caught in {ATTEMPTS} runs"))));
        }
        plan.seed += 1;
    }
}

/// Repeats `attempt` until it gives something or fails.
fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let mut waited = Duration::ZERO;
    loop {
        let began = Instant::now();
        if let Some(result) = attempt()? {
            return Ok(result);
        }
        ensure!(waited < PATIENCE, "gave up waiting until {what}");
        thread::sleep((waited / 4).clamp(Duration::from_millis(20), Duration::from_millis(200)));
        // One long gap must not use it all up: this process may have been stopped, along with what it waits for.
        waited += began.elapsed().min(PATIENCE / 6);
    }
}
