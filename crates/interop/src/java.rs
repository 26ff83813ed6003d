//! The checks in `clients/java`, against one server, sentinels and a cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use ruddle_testkit::Server;
use ruddle_testkit::cluster::Cluster;
use ruddle_testkit::sentinel::Deployment;

use crate::programs::{Programs, REDIS, output};

/// Nothing is killed here, and a pause of a loaded machine must not pass for it.
const CALM: [&str; 2] = ["--cluster-node-timeout", "60000"];

#[derive(Args, Default)]
pub struct Options {
    /// What the clients connect to (default: each in turn)
    targets: Vec<Target>,
    /// Run the checks on real Redis, which proves them right. Those of BF.* are left out, since it lacks that module
    #[arg(long)]
    on_redis: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Target {
    Single,
    Sentinel,
    Cluster,
}

pub fn run(options: &Options, programs: &Programs) -> Result<()> {
    let program = if options.on_redis { REDIS.server()? } else { programs.ruddle()?.to_owned() };
    build()?;
    let targets = if options.targets.is_empty() { Target::value_variants() } else { &options.targets };
    for target in targets {
        match target {
            Target::Single => {
                let server = Server::start(&program, &[])?;
                check("single", [server.port()], options)?;
            }
            Target::Sentinel => {
                let deployment = Deployment::start(&[&*program; 2], &[&*program; 3])?;
                check("sentinel", deployment.sentinels.iter().map(Server::port), options)?;
            }
            Target::Cluster => {
                let cluster = Cluster::start(&program, 3, 3, &CALM)?;
                check("cluster", cluster.nodes.iter().map(|node| node.port), options)?;
            }
        }
    }
    Ok(())
}

pub fn build() -> Result<()> {
    let mut build = Command::new("mvn");
    build.args(["--batch-mode", "--quiet", "compile"]).current_dir(project());
    output(&mut build).map(drop).context("cannot build the Java checks, which need Maven and JDK 17 or later")
}

fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/java")
}

fn check(kind: &str, ports: impl IntoIterator<Item = u16>, options: &Options) -> Result<()> {
    let addresses: Vec<_> = ports.into_iter().map(|port| format!("127.0.0.1:{port}")).collect();
    let target = format!("{kind}:{}", addresses.join(","));
    println!("-- {kind}, Redisson 3.6.5");
    let old = command("redisson-3.6", "StockLock")?.arg(&target).status()?;
    println!("-- {kind}");
    let current = command("current", "Main")?.arg(&target).args(options.on_redis.then_some("--no-bloom")).status()?;
    ensure!(old.success() && current.success(), "a Java client failed against {target}");
    Ok(())
}

pub fn command(module: &str, class: &str) -> Result<Command> {
    let built = project().join(module).join("target");
    let classpath = format!("{}:{}", built.join("classes").display(), fs::read_to_string(built.join("classpath"))?);
    let mut command = Command::new("java");
    // These runs are too short for the optimising compiler to pay.
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &classpath]);
    command.arg(format!("ruddle.interop.{class}")).stdin(Stdio::null());
    Ok(command)
}
