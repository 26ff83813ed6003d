//! The interop suite. With no subcommand it runs every check but the soak.

mod cli;
mod clients;
mod cluster;
mod command_table;
mod dashboard;
mod differential;
mod followers;
mod frameworks;
mod groups;
mod java;
mod libraries;
mod peer_support;
mod persistence;
mod programs;
mod recipes;
mod reference;
mod replication;
mod routing;
mod sentinel;
mod settings;
mod soak;
mod tls;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use ruddle_testkit::transcript::{self, Report, Target};

use programs::{ALL_PEERS, Programs, REDIS, VALKEY};

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// Test this binary instead of building one
    #[arg(long, global = true, value_name = "PATH")]
    ruddle: Option<PathBuf>,
    /// Have the reference Redis include this file, which loads its modules [env: RUDDLE_REFERENCE_CONFIG]
    #[arg(long, global = true, value_name = "PATH")]
    reference_config: Option<PathBuf>,
    #[command(subcommand)]
    check: Option<Check>,
}

#[derive(Subcommand)]
enum Check {
    /// Install Redis and Valkey, and print the folder that holds them
    Peers,
    /// Replay transcripts on real Redis: all, or those named
    Transcripts { names: Vec<String> },
    /// Fill in the replies that transcripts lack, from real Redis
    Record {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Send the same random commands to Ruddle and Redis, and compare
    Differential(differential::Options),
    /// Hand RDB files, AOFs and DUMP payloads from Ruddle to Redis and Valkey, and back
    Persistence(persistence::Options),
    /// Have Ruddle follow Redis and Valkey, and them follow Ruddle
    Replication(replication::Options),
    /// Have every release of Redis from 6.2 on, and Valkey, follow Ruddle and take its files and keys
    Followers(followers::Options),
    /// Compare the arity, flags, keys and categories of every command with those of Redis
    CommandTable,
    /// Give Ruddle the settings, the rewritten files and the users of every release of Redis, and of Valkey
    Settings,
    /// Run redis-cli, redis-benchmark and redis-py against Ruddle
    Clients,
    /// Use Ruddle through redisvl, Redis OM, LangChain and LangGraph
    Frameworks,
    /// Have Redis and Valkey follow and load what our own commands write, and run the plain recipes on Redis
    Recipes,
    /// Build the libraries for Spring, Python and Node, and use them on one server, a cluster and a group
    Libraries(libraries::Options),
    /// Use the dashboard in headless Chromium, and check the metrics with promtool
    Dashboard,
    /// Run redis-cli and redis-benchmark against Ruddle over TLS
    Tls,
    /// Compare what ruddle cli and redis-cli print, and manage a cluster of Redis with ruddle cli
    Cli,
    /// Compare the redirections of a cluster with those of Redis
    Routing,
    /// Replace a killed primary under sentinels of both kinds, while redis-py writes
    Sentinel,
    /// Manage clusters with redis-cli, use them with redis-py, and mix their nodes with those of Redis and Valkey
    Cluster,
    /// Run Jedis, Spring Boot with Lettuce, and Redisson against one server, sentinels and a cluster
    Java(java::Options),
    /// Run a group under faults briefly, and show that the same run catches Sentinel and groups with a guard off
    Groups,
    /// Run a group under partitions, kills and other faults, and check all that its clients saw
    GroupFaults(groups::Options),
    /// Kill and cut off the leader of a group under Jedis, Spring Boot with Lettuce, Redisson and redis-py
    GroupClients,
    /// Load a primary with replicas, and a group, for a long time, and look for hangs, leaks and drift
    Soak(soak::Options),
}

fn main() -> ExitCode {
    let Arguments { ruddle, reference_config, check } = Arguments::parse();
    let programs = Programs::new(ruddle, reference_config);
    let Err(error) = check.map_or_else(|| run_all(&programs), |check| run(&check, &programs)) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run_all(programs: &Programs) -> Result<()> {
    let checks = [
        ("peers", Check::Peers),
        ("transcripts", Check::Transcripts { names: Vec::new() }),
        ("differential", Check::Differential(differential::Options::default())),
        ("persistence", Check::Persistence(persistence::Options::default())),
        ("replication", Check::Replication(replication::Options::default())),
        ("followers", Check::Followers(followers::Options::default())),
        ("command table", Check::CommandTable),
        ("settings", Check::Settings),
        ("clients", Check::Clients),
        ("frameworks", Check::Frameworks),
        ("recipes", Check::Recipes),
        ("libraries", Check::Libraries(libraries::Options::default())),
        ("dashboard", Check::Dashboard),
        ("tls", Check::Tls),
        ("cli", Check::Cli),
        ("routing", Check::Routing),
        ("sentinel", Check::Sentinel),
        ("cluster", Check::Cluster),
        ("java", Check::Java(java::Options::default())),
        ("groups", Check::Groups),
        ("group clients", Check::GroupClients),
    ];
    let mut failed = Vec::new();
    for (name, check) in checks {
        println!("== {name}");
        let start = Instant::now();
        match run(&check, programs) {
            Ok(()) => println!("passed in {:.1?}\n", start.elapsed()),
            Err(error) => {
                println!("FAILED: {error:#}\n");
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

fn run(check: &Check, programs: &Programs) -> Result<()> {
    let files = |names: &[String]| transcript::files(&programs::repository().join("tests/transcripts"), names);
    match check {
        Check::Peers => {
            ALL_PEERS.iter().try_for_each(|peer| peer.server().map(drop))?;
            println!("{}", programs::peers_folder().display());
            Ok(())
        }
        Check::Transcripts { names } | Check::Record { names } => {
            let reference = programs.reference()?;
            let (arguments, lacking) = (reference.arguments(), reference.lacking(programs.ruddle()?)?);
            let target = Target::Reference { program: &reference.program, arguments: &arguments, lacking: &lacking };
            let play = if matches!(check, Check::Record { .. }) { transcript::record } else { transcript::replay };
            conclude(&play(&files(names)?, target))
        }
        Check::Differential(options) => differential::run(options, programs.ruddle()?, &programs.reference()?),
        Check::Persistence(options) => {
            persistence::run(options, programs.ruddle()?, &programs.reference()?, &VALKEY.server()?)
        }
        Check::Replication(options) => replication::run(options, programs.ruddle()?, &programs.reference()?),
        Check::Followers(options) => followers::run(options, programs.ruddle()?),
        Check::CommandTable => command_table::run(programs.ruddle()?, &programs.reference()?),
        Check::Settings => settings::run(programs.ruddle()?),
        Check::Cluster => cluster::run(programs.ruddle()?),
        Check::Frameworks => frameworks::run(programs.ruddle()?),
        Check::Recipes => recipes::run(programs.ruddle()?),
        Check::Libraries(options) => libraries::run(options, programs.ruddle()?),
        Check::Dashboard => dashboard::run(programs.ruddle()?),
        Check::Cli => cli::run(programs.ruddle()?),
        Check::Routing => routing::run(programs.ruddle()?, &REDIS.server()?),
        Check::Tls => tls::run(programs.ruddle()?),
        Check::Sentinel => sentinel::run(programs.ruddle()?, &REDIS.server()?, &VALKEY.server()?),
        Check::Java(options) => java::run(options, programs),
        Check::Groups => groups::run_short(programs.ruddle()?),
        Check::GroupFaults(options) => groups::run(options, programs.ruddle()?),
        Check::GroupClients => groups::clients::run(programs.ruddle()?),
        Check::Soak(options) => soak::run(options, programs.ruddle()?),
        Check::Clients => clients::run(programs.ruddle()?),
    }
}

fn conclude(report: &Report) -> Result<()> {
    println!("{report}");
    ensure!(report.failures.is_empty(), "Redis does not answer as the transcripts say");
    Ok(())
}
