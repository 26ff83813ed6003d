//! The processes, disk and clock of one node.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use ruddle_testkit::{Client, Value};

use super::eventually;
use crate::programs;

/// How long an operator waits for a reply.
const REPLY_LIMIT: Duration = Duration::from_secs(20);

pub struct Machine {
    pub dir: PathBuf,
    log_path: PathBuf,
    log: File,
    processes: Vec<Child>,
    is_frozen: bool,
    /// How many seconds its clock is ahead.
    clock_step: i64,
    /// What it was told of the group when its disk was new. Nobody edits that when the members change.
    pub listed_members: Vec<SocketAddr>,
}

/// Builds the library that lets a process see another time.
pub fn build_clock(folder: &Path) -> Result<PathBuf> {
    let library = folder.join("stepped_clock.so");
    let source = programs::repository().join("tests/server/recipes/stepped_clock.c");
    programs::output(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source))?;
    Ok(library)
}

impl Machine {
    pub fn new(folder: &Path, number: usize) -> Result<Self> {
        let (dir, log_path) = (folder.join(format!("node-{number}")), folder.join(format!("node-{number}.log")));
        fs::create_dir(&dir)?;
        let log = File::options().create(true).append(true).open(&log_path)?;
        let (processes, listed_members) = (Vec::new(), Vec::new());
        Ok(Self { dir, log_path, log, processes, is_frozen: false, clock_step: 0, listed_members })
    }

    /// Returns once the process listens at `address`.
    pub fn spawn(&mut self, command: &mut Command, address: SocketAddr) -> Result<()> {
        command.current_dir(&self.dir).stdin(Stdio::null()).stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
        self.processes.push(command.spawn().with_context(|| format!("cannot run {command:?}"))?);
        eventually(&format!("{address} listens"), || {
            self.check_alive()?;
            Ok(Client::connect_to(address).ok().map(drop))
        })
    }

    pub fn is_running(&self) -> bool {
        !self.processes.is_empty()
    }

    pub fn can_answer(&self) -> bool {
        self.is_running() && !self.is_frozen
    }

    pub fn check_alive(&mut self) -> Result<()> {
        for process in &mut self.processes {
            if let Some(status) = process.try_wait()? {
                bail!("a process ended by itself ({status}); see {}", self.log_path.display());
            }
        }
        Ok(())
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        self.check_alive()?;
        for process in &self.processes {
            signal::kill(Pid::from_raw(process.id().try_into()?), signal)?;
        }
        Ok(())
    }

    pub fn freeze(&mut self) -> Result<()> {
        self.is_frozen = true;
        self.signal(Signal::SIGSTOP)
    }

    pub fn thaw(&mut self) -> Result<()> {
        self.is_frozen = false;
        self.signal(Signal::SIGCONT)
    }

    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::SIGKILL)?;
        self.is_frozen = false;
        self.processes.drain(..).try_for_each(|mut process| process.wait().map(drop))?;
        Ok(())
    }

    pub fn terminate(&mut self) -> Result<()> {
        self.signal(Signal::SIGTERM)?;
        for process in &mut self.processes {
            let status = eventually("a process ends after SIGTERM", || Ok(process.try_wait()?))?;
            ensure!(status.success(), "SIGTERM ended a process with {status}");
        }
        self.processes.clear();
        Ok(())
    }

    pub fn wipe(&mut self) -> Result<()> {
        fs::remove_dir_all(&self.dir)?;
        fs::create_dir(&self.dir)?;
        self.step_clock(self.clock_step)
    }

    pub fn step_clock(&mut self, seconds: i64) -> Result<()> {
        self.clock_step = seconds;
        symlink(seconds.to_string(), self.dir.join("next-step"))?;
        Ok(fs::rename(self.dir.join("next-step"), self.dir.join("clock-step"))?)
    }

    /// Puts a line among the server's own, whose times may be those of a stepped clock.
    pub fn note(&self, line: &str) {
        // A log that cannot be written only makes a failure harder to explain.
        let _ = (&self.log).write_all(format!("== {line}\n").as_bytes());
    }

    pub fn check_log(&self) -> Result<()> {
        let log = fs::read(&self.log_path)?;
        match String::from_utf8_lossy(&log).lines().find(|it| it.contains("panicked") || it.contains("internal error"))
        {
            Some(line) => bail!("{} has: {line}", self.log_path.display()),
            None => Ok(()),
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        for process in &mut self.processes {
            // Either call fails only if the process is gone already.
            let _ = (process.kill(), process.wait());
        }
    }
}

/// Runs a command that must succeed, on a connection of its own.
pub fn ask(address: SocketAddr, command: &str) -> Result<Value> {
    let attempt = || {
        let mut client = Client::connect_to(address)?;
        client.send(&command.split_whitespace().collect::<Vec<_>>())?;
        match client.receive_within(REPLY_LIMIT)? {
            Value::Error(text) => bail!("{}", text.escape_ascii()),
            reply => Ok(reply),
        }
    };
    attempt().with_context(|| format!("{command} on {address}"))
}

/// The fields of `INFO`. One that is missing reads as empty.
#[derive(Debug, Default)]
pub struct Info(BTreeMap<String, String>);

impl Info {
    pub fn read(address: SocketAddr, section: &str) -> Result<Self> {
        let reply = ask(address, &format!("INFO {section}"))?;
        let fields = reply.as_str().context("INFO gives text")?.lines().filter_map(|line| line.split_once(':'));
        Ok(Self(fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }

    pub fn text(&self, field: &str) -> &str {
        self.0.get(field).map_or("", String::as_str)
    }

    pub fn number(&self, field: &str) -> Option<u64> {
        self.text(field).parse().ok()
    }

    /// The lines `group_member0` and so on, each as its parts.
    pub fn members(&self) -> Vec<BTreeMap<&str, &str>> {
        let lines = (0..).map_while(|number| self.0.get(&format!("group_member{number}")));
        lines.map(|line| line.split(',').filter_map(|part| part.split_once('=')).collect()).collect()
    }
}
