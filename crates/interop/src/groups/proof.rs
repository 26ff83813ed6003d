//! One run: clients and faults on a deployment, and the verdict on what they saw.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use tempfile::TempDir;

use super::checker::{self, Kind, Violation};
use super::deployment::{Deployment, Setup};
use super::eventually;
use super::faults::{Fault, Injector};
use super::history::{NULL, Operation, Outcome, Request};
use super::load::{CLIENTS, Load};
use super::machine::Machine;
use super::network::Port;
use super::requests;

/// A restart can hide that a member's data had drifted, so the members are also compared along the way.
const FAULTS_BETWEEN_COMPARISONS: usize = 6;

/// How often in a row a fault may be without effect.
const TRIES: usize = 5;

#[derive(Clone)]
pub struct Plan {
    pub setup: Setup,
    pub seed: u64,
    /// Each happens at least once, however long that takes.
    pub faults: Vec<Fault>,
    pub duration: Duration,
    pub rate: u32,
    pub shows_progress: bool,
}

pub struct Report {
    pub violations: Vec<Violation>,
    /// Why the run could not go on, such as a node that crashed or a group that did not recover.
    pub breakdown: Option<anyhow::Error>,
    tally: Tally,
    history: Vec<Operation>,
    seed: u64,
    folder: TempDir,
}

#[derive(Default)]
struct Tally {
    faults: BTreeMap<Fault, usize>,
    comparisons: usize,
    term: Option<u64>,
}

/// Ends the clients even if the faults panic.
struct StopOnDrop<'a>(&'a Load);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

pub fn run(plan: &Plan, ruddle: &Path) -> Result<Report> {
    let folder = tempfile::Builder::new().prefix("ruddle-groups-").tempdir()?;
    let mut deployment = match Deployment::start(ruddle, folder.path(), plan.setup) {
        Ok(deployment) => deployment,
        Err(error) => return Err(error.context(format!("the logs are in {}", folder.keep().display()))),
    };
    let load = Load::new(deployment.network.subnet, &deployment.members, plan.setup.is_sentinel, plan.rate);
    let mut rng = Rng::with_seed(plan.seed);
    let mut tally = Tally::default();
    let outcome = thread::scope(|scope| {
        let _stop = StopOnDrop(&load);
        for number in 0..CLIENTS {
            let (load, rng) = (&load, rng.fork());
            scope.spawn(move || load.run_client(number, rng));
        }
        inject_faults(
            plan,
            &mut Injector { deployment: &mut deployment, load: &load, rng: rng.fork() },
            rng,
            &mut tally,
        )
    });
    let history = load.into_history();
    let mut report = Report { violations: Vec::new(), breakdown: None, tally, history, seed: plan.seed, folder };
    report.breakdown = outcome.and_then(|divergence| report.conclude(&mut deployment, divergence)).err();
    if let Err(panic) = deployment.machines.iter().try_for_each(Machine::check_log) {
        report.breakdown = Some(panic);
    }
    Ok(report)
}

/// Goes through the faults in shuffled rounds. It stops early if the members' data differs.
fn inject_faults(plan: &Plan, injector: &mut Injector, mut rng: Rng, tally: &mut Tally) -> Result<Option<Violation>> {
    let began = Instant::now();
    let mut round = Vec::new();
    for count in 1.. {
        if count > plan.faults.len() && began.elapsed() >= plan.duration {
            break;
        }
        if round.is_empty() {
            round.clone_from(&plan.faults);
            rng.shuffle(&mut round);
        }
        let fault = round.pop().context("there is no fault to inject")?;
        if plan.shows_progress {
            println!("{:7.1} s  {fault:?}", injector.load.now().as_secs_f64());
        }
        // What one fault draws then does not depend on how the faults before it went.
        injector.rng = rng.fork();
        let mut tries = 1;
        while !injector.inject(fault).with_context(|| format!("in fault {count}, {fault:?}"))? {
            ensure!(tries < TRIES, "{fault:?} had no effect in {TRIES} tries");
            tries += 1;
        }
        *tally.faults.entry(fault).or_default() += 1;
        if count % FAULTS_BETWEEN_COMPARISONS == 0 {
            injector.deployment.settle().with_context(|| format!("after fault {count}, {fault:?}"))?;
            let _pause = injector.load.pause();
            injector.note("the members are compared");
            tally.comparisons += 1;
            if let Some(divergence) = injector.deployment.compare()? {
                return Ok(Some(divergence));
            }
        }
    }
    injector.deployment.settle().context("after the last fault")?;
    injector.await_writes(|_| true)?;
    Ok(None)
}

impl Report {
    fn conclude(&mut self, deployment: &mut Deployment, mut divergence: Option<Violation>) -> Result<()> {
        let mut leader = deployment.settle()?;
        if divergence.is_none() {
            self.tally.comparisons += 1;
            divergence = deployment.compare()?;
        }
        self.violations.extend(divergence);
        self.tally.term = deployment.status(leader).number("group_term");
        let mut problem = None;
        let last = eventually("the final state is read", || {
            leader = deployment.settle()?;
            Ok(requests::read_final_state(deployment.address(leader, Port::Server))
                .map_err(|it| problem = Some(it))
                .ok())
        });
        self.violations.extend(checker::check(&self.history, &last.map_err(|late| problem.unwrap_or(late))?));
        Ok(())
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.violations.iter().filter(|violation| violation.kind == kind).count()
    }

    /// A history in which little succeeded would pass any checker.
    fn check_coverage(&self) -> Result<()> {
        let has_effect = |operation: &&Operation| match operation.request {
            Request::Dequeue | Request::Acquire(_) => operation.number(0).is_some_and(|number| number != NULL),
            _ => operation.is_done(),
        };
        for name in Request::NAMES {
            ensure!(self.history.iter().filter(has_effect).any(|it| it.request.name() == name), "no {name} succeeded");
        }
        let done = self.history.iter().filter(|operation| operation.is_done()).count();
        ensure!(done * 4 >= self.history.len(), "only {done} of {} operations succeeded", self.history.len());
        Ok(())
    }

    /// Fails unless all was well, and then keeps the files.
    pub fn into_result(mut self) -> Result<()> {
        let verdict = self.breakdown.take().map_or(Ok(()), Err).and_then(|()| {
            ensure!(self.violations.is_empty(), "{} violations", self.violations.len());
            self.check_coverage()
        });
        verdict.map_err(|error| self.keep(error))
    }

    pub fn keep(self, error: anyhow::Error) -> anyhow::Error {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = self.violations.iter().try_for_each(|violation| writeln!(text, "{violation}"));
        let _ = self.history.iter().try_for_each(|operation| writeln!(text, "{operation}"));
        let folder = self.folder.keep();
        let kept = if fs::write(folder.join("history.txt"), text).is_ok() { "logs and history" } else { "logs" };
        error.context(format!("with seed {}; the {kept} are in {}", self.seed, folder.display()))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut outcomes = BTreeMap::<&str, usize>::new();
        for operation in &self.history {
            let name = match &operation.outcome {
                Outcome::Done(_) if operation.is_read() => "answered reads",
                Outcome::Done(_) => "acknowledged writes",
                Outcome::Refused(error) => error.split(' ').next().unwrap_or_default(),
                Outcome::Unknown => "unknown",
                Outcome::Malformed(_) => "malformed",
            };
            *outcomes.entry(name).or_default() += 1;
        }
        let Tally { faults, comparisons, term } = &self.tally;
        writeln!(out, "{} operations: {outcomes:?}", self.history.len())?;
        writeln!(out, "{} faults: {faults:?}", faults.values().sum::<usize>())?;
        if let Some(term) = term {
            write!(out, "{term} terms, ")?;
        }
        write!(out, "{comparisons} comparisons of the members, {} violations", self.violations.len())?;
        if self.breakdown.is_some() {
            write!(out, ", but the run broke down, and its history may not have been checked")?;
        }
        let examples: BTreeMap<_, _> = self.violations.iter().rev().map(|it| (it.kind, it)).collect();
        examples.iter().try_for_each(|(&kind, first)| write!(out, "\n  {} times {first}", self.count(kind)))
    }
}
