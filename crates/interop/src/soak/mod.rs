//! The soak: many clients of every kind, for a long time, on a primary with two replicas.
//!
//! One replica keeps its link, so no full sync can hide a drift. The other follows through a relay that keeps breaking.
//! The load runs in laps. After each it rests, and the replicas and a restart must hold what the primary holds.

mod clients;
mod compare;
mod families;
mod growth;
mod node;
mod operator;
mod proof;
mod relay;
mod run;
mod strings;
mod vanish;

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::thread::{self, Scope};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Parser;
use fastrand::Rng;

use crate::differential;
use growth::Record;
use node::{Node, Nodes};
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
}

pub fn run(options: &Options, ruddle: &Path) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("ruddle-soak-").tempdir()?;
    let relay = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut nodes = Nodes::start(ruddle, folder.path(), relay.local_addr()?.port())?;
    let run = Run::default();
    let (pids, port) = (nodes.all().map(|node| node.server.pid()), nodes.primary.server.port());
    thread::scope(|scope| {
        let _stop = run.stop_on_drop();
        scope.spawn(|| run.keep_time(&pids, options.cpu));
        scope.spawn(|| run.report("the relay", relay::serve(&run, &relay, port, Rng::with_seed(options.seed))));
        run.report("the soak", soak(options, &run, &nodes));
        nodes.all_mut().into_iter().for_each(|node| run.report(node.name, node.shut_down()));
    });
    nodes.all().into_iter().for_each(|node| run.report(node.name, node.check_log()));
    if run.faults() == 0 {
        println!("no hang, panic, growth or difference");
        return Ok(());
    }
    for Node { name, server } in nodes.all() {
        fs::write(folder.path().join(format!("{name}.log")), server.log())?;
    }
    bail!("{} faults with seed {}; the files and logs are in {}", run.faults(), options.seed, folder.keep().display())
}

fn soak(options: &Options, run: &Run, nodes: &Nodes) -> Result<()> {
    compare::await_replicas(run, nodes)?;
    let mut records = nodes.all().into_iter().map(Record::begin).collect::<Result<Vec<_>>>()?;
    let laps = (options.minutes * 60).div_ceil(options.lap);
    thread::scope(|scope| {
        let _dismissal = run.dismiss_on_drop();
        start_clients(scope, run, nodes, Rng::with_seed(options.seed));
        for lap in 1..=laps {
            let end = run.now() + Duration::from_secs(options.lap);
            while run.now() < end {
                thread::sleep(Duration::from_millis(500));
                records.iter_mut().try_for_each(Record::sample)?;
                if run.is_dismissed() {
                    bail!("cut short in lap {lap}");
                }
            }
            let _rest = run.rest();
            let outcome = compare::all(run, nodes, lap == laps)?;
            println!("lap {lap} of {laps}: {} requests; {}; {outcome}", run.total("requests"), records[0]);
        }
        Ok(())
    })?;
    run.report("the load", proof::check(run, nodes));
    records.iter().for_each(|record| run.report(record.node.name, record.check_trend()));
    growth::empty(run, nodes)?;
    records.iter().for_each(|record| run.report(record.node.name, record.check_return(run)));
    Ok(())
}

fn start_clients<'scope>(scope: &'scope Scope<'scope, '_>, run: &'scope Run, nodes: &'scope Nodes, mut rng: Rng) {
    let mut start = |name: &'static str, count, work: fn(&Run, &Nodes, Rng) -> Result<()>| {
        for _ in 0..count {
            let rng = rng.fork();
            scope.spawn(move || {
                let _dismissal = run.dismiss_on_drop();
                run.report(name, work(run, nodes, rng));
            });
        }
    };
    start("a client", 10, |run, nodes, rng| clients::talk(run, &nodes.primary, differential::families::ALL, rng));
    start("a client", 14, |run, nodes, rng| clients::talk(run, &nodes.primary, families::BUSY, rng));
    start("a waiting client", 16, |run, nodes, rng| clients::talk(run, &nodes.primary, families::WAITING, rng));
    start("a reader", 1, |run, nodes, rng| clients::talk(run, &nodes.steady, differential::families::ALL, rng));
    start("a reader", 1, |run, nodes, rng| clients::talk(run, &nodes.flaky, differential::families::ALL, rng));
    start("a listener", 3, |run, nodes, rng| clients::listen(run, &nodes.primary, rng));
    start("a replica's listener", 1, |run, nodes, rng| clients::listen(run, &nodes.flaky, rng));
    start("a writer of long strings", 3, |run, nodes, rng| strings::churn(run, &nodes.primary, true, rng));
    start("a reader of long strings", 2, |run, nodes, rng| strings::churn(run, &nodes.steady, false, rng));
    start("a vanishing client", 6, |run, nodes, rng| vanish::keep_vanishing(run, &nodes.primary, rng));
    start("the operator", 1, operator::operate);
}
