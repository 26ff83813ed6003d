//! Two processes that use a library as they are told, so that one set of checks serves all languages.
//!
//! Each line of input but `connect` and `answer` starts a caller of its own, which prints one line when it ends.
//!
//! | input | the caller prints |
//! |---|---|
//! | `connect client single\|cluster\|sentinel addresses poll-ms [key-prefix]` | `connected` |
//! | `cached key lease-ms` | `querying` if it must load, and awaits an answer: a value, `absent` or `fail`; `value <it>` |
//! | `lock key shared\|exclusive lease-ms timeout-ms` | `holding <token>`, and awaits an answer; `losing` when it is told; `released`, `lost` or `timeout` |
//! | `answer text` | nothing: it goes to the caller that has awaited one longest |
//! | `get key`, on the client itself | `got <value>` |
//! | `invalidate key`, `id key` | `invalidated`, `id <it>` |
//! | `limit key`, of two an hour | `allowed` or `refused`, what remains, and the seconds until a retry |
//! | `sell key folder seller` | `sold-out`, having added a line to `sales` under the lock for each of `stock` |
//!
//! A time may be `default`. A caller that fails prints `unsupported` or `error`, and the message. The worker for
//! Spring has a few more lines, for its annotations and its reentrant locks.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Language;
use super::packages::Package;

/// Enough for a JVM to start on a busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

pub const A: usize = 0;
pub const B: usize = 1;

pub struct Workers {
    pub language: Language,
    processes: Vec<Child>,
    lines: Receiver<(usize, String)>,
}

impl Workers {
    pub fn start(package: &Package) -> Result<Self> {
        let (sender, lines) = mpsc::channel();
        let mut workers = Self { language: package.language, processes: Vec::new(), lines };
        for worker in [A, B] {
            let mut process = package.worker(worker)?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            let (output, sender) = (BufReader::new(process.stdout.take().context("no pipe")?), sender.clone());
            let lines = output.lines().map_while(Result::ok).chain(["the process has ended".into()]);
            thread::spawn(move || lines.for_each(|line| _ = sender.send((worker, line))));
            workers.processes.push(process);
        }
        Ok(workers)
    }

    pub fn say(&self, worker: usize, line: &str) -> Result<()> {
        Ok(writeln!(self.processes[worker].stdin.as_ref().context("no pipe")?, "{line}")?)
    }

    /// `target` is the kind of deployment, its addresses, and the poll.
    pub fn connect(&self, clients: &[&str; 2], target: &str) -> Result<()> {
        for (worker, client) in clients.iter().enumerate() {
            self.say(worker, format!("connect {client} {target} {}", self.language.key_prefix()).trim_end())?;
        }
        self.expect(&[(A, "connected"), (B, "connected")]).map(drop)
    }

    pub fn hear(&self) -> Result<(usize, String)> {
        self.lines.recv_timeout(PATIENCE).context("the workers are silent")
    }

    /// Fails if a worker has said something.
    pub fn expect_silence(&self) -> Result<()> {
        self.lines.try_recv().map_or(Ok(()), |line| bail!("a worker said {line:?}"))
    }

    /// The next lines must start so, in any order. Returns the rest of each.
    pub fn expect(&self, starts: &[(usize, &str)]) -> Result<Vec<String>> {
        let mut rests = vec![None; starts.len()];
        for _ in starts {
            let (worker, line) = self.hear().with_context(|| format!("expected {starts:?}"))?;
            let fits = |&at: &usize| rests[at].is_none() && starts[at].0 == worker && line.starts_with(starts[at].1);
            let Some(at) = (0..starts.len()).find(fits) else { bail!("expected {starts:?}, not {:?}", (worker, line)) };
            rests[at] = Some(line[starts[at].1.len()..].trim().to_owned());
        }
        Ok(rests.into_iter().flatten().collect())
    }

    pub fn ask(&self, worker: usize, line: &str, start: &str) -> Result<String> {
        self.say(worker, line)?;
        Ok(self.expect(&[(worker, start)]).with_context(|| line.to_owned())?.remove(0))
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for process in &mut self.processes {
            // Either call fails only if the process is gone already.
            let _ = (process.kill(), process.wait());
        }
    }
}
