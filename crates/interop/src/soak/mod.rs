//! The soak: many clients of every kind, for a long time, on a primary with two replicas and on a group of three.
//!
//! The two deployments run at once, and share only the clock and the processor time. The load of each runs in laps. After
//! a lap it rests, and all servers must hold the same.

mod clients;
mod clock;
mod compare;
mod disturbances;
mod families;
mod group;
mod growth;
mod indexes;
mod node;
mod operator;
mod probes;
mod proof;
mod relay;
mod replicas;
mod run;
mod strings;
mod vanish;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};
use fastrand::Rng;

use clock::Clock;
use group::Group;
use growth::Record;
use node::Node;
use replicas::Replicas;
use run::Run;

#[derive(Parser)]
pub struct Options {
    /// How long the load runs, without its rests
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    minutes: u64,
    /// Fixes what each client draws, but not how the clients interleave
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Seconds of load between two comparisons
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    lap: u64,
    /// How much of a core the servers and the clients may use together
    #[arg(long, default_value_t = 100, value_name = "PERCENT", value_parser = clap::value_parser!(u32).range(10..))]
    cpu: u32,
    /// Leaves out the other deployment
    #[arg(long)]
    only: Option<Kind>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Replicas,
    Group,
}

/// A client, or an operator: who it is, and what it does until it is dismissed.
type Job<'a> = (&'static str, Box<dyn Fn(Rng) -> Result<()> + Send + 'a>);

/// Three servers that hold the same data.
trait Deployment: Sync {
    fn name(&self) -> &'static str;

    /// The first runs the writes.
    fn nodes(&self) -> [&Node; 3];

    /// Carries the servers' links, if they need that, until the run is stopped.
    fn serve(&self, _: &Run, _: Rng) -> Result<()> {
        Ok(())
    }

    fn jobs<'a>(&'a self, run: &'a Run) -> Vec<Job<'a>>;

    /// Whether each server has its usual role, so that samples of it can be compared.
    fn is_as_usual(&self) -> bool {
        true
    }

    /// How many more descriptors than at its start a server may keep for links to the others.
    fn spare_descriptors(&self) -> u64 {
        0
    }

    /// Fails unless the others have all writes of the first.
    fn check_in_step(&self) -> Result<()>;

    /// Starts servers from the files, during a rest, and tells how each compares.
    fn check_restarts(&self, run: &Run, expected: &compare::Data, is_last: bool) -> Vec<(&'static str, Result<()>)>;

    /// What must have happened here, besides what [`proof`] asks of every deployment.
    fn events(&self, run: &Run) -> Result<Vec<proof::Line>>;
}

pub fn run(options: &Options, ruddle: &Path) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("ruddle-soak-").tempdir()?;
    let mut deployments: Vec<Box<dyn Deployment>> = Vec::new();
    if options.only != Some(Kind::Group) {
        deployments.push(Box::new(Replicas::start(ruddle, folder.path())?));
    }
    if options.only != Some(Kind::Replicas) {
        deployments.push(Box::new(Group::start(ruddle, folder.path())?));
    }
    let nodes: Vec<_> = deployments.iter().flat_map(|deployment| deployment.nodes()).collect();
    let (clock, length) = (Arc::new(Clock::default()), Duration::from_secs(options.minutes * 60));
    let runs: Vec<_> =
        deployments.iter().map(|deployment| Run::new(deployment.name(), clock.clone(), length)).collect();
    thread::scope(|scope| {
        let _stop = clock.stop_on_drop();
        scope.spawn(|| clock.keep_time(&nodes, options.cpu));
        thread::scope(|scope| {
            for (run, deployment) in runs.iter().zip(&deployments) {
                scope.spawn(move || soak_and_shut_down(options, run, deployment.as_ref()));
            }
        });
    });
    let faults: u64 = runs.iter().map(Run::faults).sum();
    if faults == 0 {
        println!("no hang, panic, growth or difference");
        return Ok(());
    }
    for node in nodes {
        fs::write(folder.path().join(format!("{}.log", node.name)), node.log())?;
    }
    bail!("{faults} faults with seed {}; the files and logs are in {}", options.seed, folder.keep().display())
}

fn soak_and_shut_down(options: &Options, run: &Run, deployment: &dyn Deployment) {
    thread::scope(|scope| {
        let _stop = run.stop_on_drop();
        scope.spawn(|| run.report("the links", deployment.serve(run, Rng::with_seed(options.seed))));
        run.report("the soak", soak(options, run, deployment));
        deployment.nodes().into_iter().for_each(|node| run.report(node.name, node.shut_down("SHUTDOWN NOSAVE NOW")));
    });
    deployment.nodes().into_iter().for_each(|node| run.report(node.name, node.check_log()));
}

fn soak(options: &Options, run: &Run, deployment: &dyn Deployment) -> Result<()> {
    run.eventually(|| deployment.check_in_step())?;
    let mut records = deployment.nodes().into_iter().map(Record::begin).collect::<Result<Vec<_>>>()?;
    let laps = (options.minutes * 60).div_ceil(options.lap);
    thread::scope(|scope| {
        let (_dismissal, mut rng) = (run.dismiss_on_drop(), Rng::with_seed(options.seed));
        for (name, work) in deployment.jobs(run) {
            let rng = rng.fork();
            scope.spawn(move || {
                let _dismissal = run.dismiss_on_drop();
                run.report(name, work(rng));
            });
        }
        for lap in 1..=laps {
            let end = run.now() + Duration::from_secs(options.lap);
            while run.now() < end {
                thread::sleep(Duration::from_millis(500));
                if deployment.is_as_usual() {
                    // A server may be taken down while it is asked.
                    records.iter_mut().try_for_each(|record| run.eventually(|| record.sample()))?;
                }
                if run.is_dismissed() {
                    bail!("cut short in lap {lap}");
                }
            }
            let _rest = run.rest();
            let (outcome, requests) = (compare::all(run, deployment, lap == laps)?, run.total("requests"));
            println!("{}, lap {lap} of {laps}: {requests} requests; {}; {outcome}", run.name, records[0]);
        }
        Ok(())
    })?;
    run.report("the load", proof::check(run, deployment));
    records.iter().for_each(|record| run.report(record.node.name, record.check_trend()));
    growth::empty(run, deployment)?;
    records.iter().for_each(|record| run.report(record.node.name, record.check_return(run, deployment)));
    Ok(())
}
