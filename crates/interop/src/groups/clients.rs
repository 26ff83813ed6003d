//! Real client libraries, which must carry on through a killed leader and through one that is cut off.
//!
//! Each program sells and locks without a break, and prints `working` when all its clients have made progress. It is
//! then sent a line, and does so again. The line names the node that is out of action, if one is. At the end of its
//! input, it checks what was sold.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::deployment::{Deployment, Setup};
use super::machine::Machine;
use super::network::Port;
use crate::{java, programs};

pub const SETUP: Setup =
    Setup { members: 3, election_timeout: Duration::from_millis(1400), is_sentinel: false, sabotage: None };

struct Program {
    name: &'static str,
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

pub fn run(ruddle: &Path) -> Result<()> {
    java::build()?;
    let folder = tempfile::Builder::new().prefix("ruddle-groups-").tempdir()?;
    let outcome = Deployment::start(ruddle, folder.path(), SETUP).and_then(|mut group| strike_leaders(&mut group));
    outcome.with_context(|| format!("the logs are in {}", folder.keep().display()))
}

fn strike_leaders(group: &mut Deployment) -> Result<()> {
    let addresses =
        |port| Vec::from_iter(group.members.iter().map(|&it| group.address(it, port).to_string())).join(",");
    let mut java = java::command("current", "Main")?;
    java.args([&format!("sentinel:{}", addresses(Port::Sentinel)), "--group"]);
    let mut python = Command::new(programs::python_with_redis_py()?);
    python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/redis_py_group.py"));
    python.args([addresses(Port::Sentinel), addresses(Port::Server)]);

    let mut programs = [Program::start("Java", &mut java)?, Program::start("redis-py", &mut python)?];
    for is_killed in [true, false] {
        let leader = group.settle()?;
        let began = Instant::now();
        if is_killed {
            group.machines[leader].kill()?;
        } else {
            group.network.isolate(leader);
        }
        group.await_leader(Some(leader))?;
        await_progress(&mut programs, &group.address(leader, Port::Server).to_string())?;
        let fault = if is_killed { "killed" } else { "cut off" };
        println!("ok all clients work {:.1?} after the leader is {fault}", began.elapsed());
        if is_killed {
            group.boot(leader)?;
        }
        group.network.heal();
        group.settle()?;
        await_progress(&mut programs, "")?;
    }
    programs.iter_mut().try_for_each(Program::finish)?;
    if let Some(divergence) = group.compare()? {
        bail!("{divergence}");
    }
    group.machines.iter().try_for_each(Machine::check_log)
}

fn await_progress(programs: &mut [Program], struck: &str) -> Result<()> {
    for program in programs.iter_mut() {
        writeln!(program.process.stdin.as_ref().context("no pipe")?, "{struck}").context(program.name)?;
    }
    programs.iter_mut().try_for_each(Program::await_working)
}

impl Program {
    fn start(name: &'static str, command: &mut Command) -> Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().context("no pipe")?).lines();
        let mut program = Self { name, process, output };
        program.await_working()?;
        Ok(program)
    }

    fn await_working(&mut self) -> Result<()> {
        for line in &mut self.output {
            match line?.as_str() {
                "working" => return Ok(()),
                line => println!("{line}"),
            }
        }
        bail!("{} did not carry on", self.name)
    }

    fn finish(&mut self) -> Result<()> {
        drop(self.process.stdin.take());
        for line in &mut self.output {
            println!("{}", line?);
        }
        ensure!(self.process.wait()?.success(), "a check of {} failed", self.name);
        Ok(())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Either call fails only if the process is gone already.
        let _ = (self.process.kill(), self.process.wait());
    }
}
