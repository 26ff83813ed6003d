//! The servers of a soak.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ruddle_testkit::{Client, Server, Value};

/// The bounded tables are small, so that they are full long before growth is judged. The timeouts are long, so that a
/// stopped process does not trip them.
const COMMON: &str = "--threads 4 --enable-debug-command yes --repl-timeout 3600 --busy-reply-threshold 3600000 \
    --repl-backlog-size 8mb --repl-diskless-sync-delay 0 --auto-aof-rewrite-min-size 32mb --notify-keyspace-events KEA \
    --tracking-table-max-keys 2000 --cache-max-leases 2000 --cache-token-grace 1000 --latency-monitor-threshold 10 \
    --active-defrag-ignore-bytes 1mb --client-output-buffer-limit pubsub 8mb 0 0";
const PRIMARY: &str = "--appendonly yes --maxmemory 16mb --maxmemory-policy allkeys-lru";

/// What no line of a log may hold.
const ALARMS: &[&str] =
    &["panicked", "internal error", "REPLICATION STOPPED", " failed: ", "Cannot save", "Cannot sync"];

pub struct Node {
    pub name: &'static str,
    pub server: Server,
}

pub struct Nodes {
    pub primary: Node,
    pub steady: Node,
    /// The replica behind the relay. It has an AOF.
    pub flaky: Node,
    pub program: PathBuf,
    pub folder: PathBuf,
}

impl Nodes {
    pub fn start(program: &Path, folder: &Path, relay_port: u16) -> Result<Self> {
        let start = |name, settings: &str| {
            fs::create_dir(folder.join(name))?;
            Node::start(name, program, &folder.join(name), settings)
        };
        let primary = start("primary", PRIMARY)?;
        let steady = start("steady-replica", &format!("--replicaof 127.0.0.1 {}", primary.server.port()))?;
        let flaky = start("flaky-replica", &format!("--replicaof 127.0.0.1 {relay_port} --appendonly yes"))?;
        Ok(Self { primary, steady, flaky, program: program.to_owned(), folder: folder.to_owned() })
    }

    pub fn all(&self) -> [&Node; 3] {
        [&self.primary, &self.steady, &self.flaky]
    }

    pub fn all_mut(&mut self) -> [&mut Node; 3] {
        [&mut self.primary, &mut self.steady, &mut self.flaky]
    }
}

impl Node {
    pub fn start(name: &'static str, program: &Path, folder: &Path, settings: &str) -> Result<Self> {
        let arguments: Vec<_> = COMMON.split_whitespace().chain(settings.split_whitespace()).collect();
        Ok(Self { name, server: Server::start_in(program, folder, &arguments)? })
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.server.port()).with_context(|| format!("cannot connect to the {}", self.name))
    }

    /// Runs a command that must succeed, on a connection of its own.
    pub fn ask(&self, command: &str) -> Result<Value> {
        let context = || format!("{command} on the {}", self.name);
        let reply = self.connect()?.try_call(&ruddle_text::split_words(command.as_bytes()).with_context(context)?);
        match reply.with_context(context)? {
            Value::Error(text) => bail!("{}: {}", context(), text.escape_ascii()),
            reply => Ok(reply),
        }
    }

    pub fn info(&self) -> Result<Info> {
        let reply = self.ask("INFO everything")?;
        let fields = reply.as_str().context("INFO gives text")?.lines().filter_map(|line| line.split_once(':'));
        Ok(Info(fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }

    pub fn shut_down(&mut self) -> Result<()> {
        let reply = self.connect()?.try_call(&["SHUTDOWN", "NOSAVE", "NOW"]);
        ensure!(reply.is_err(), "SHUTDOWN answered {reply:?}");
        let status = self.server.wait_for_exit();
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    }

    pub fn check_log(&self) -> Result<()> {
        let log = self.server.log();
        let lines: Vec<_> =
            log.lines().filter(|line| ALARMS.iter().any(|alarm| line.contains(alarm))).take(5).collect();
        ensure!(lines.is_empty(), "its log has\n{}", lines.join("\n"));
        Ok(())
    }
}

pub struct Info(BTreeMap<String, String>);

impl Info {
    pub fn text(&self, field: &str) -> Result<&str> {
        Ok(self.0.get(field).with_context(|| format!("INFO has no {field}"))?)
    }

    pub fn number(&self, field: &str) -> Result<u64> {
        Ok(self.text(field)?.parse()?)
    }

    /// One of the numbers in a field such as `db0:keys=1,expires=0`, or zero if there is no such field.
    pub fn part(&self, field: &str, name: &str) -> u64 {
        let mut parts = self.0.get(field).into_iter().flat_map(|parts| parts.split(','));
        parts.find_map(|part| part.strip_prefix(name)?.strip_prefix('=')?.parse().ok()).unwrap_or(0)
    }

    pub fn check_zero(&self, fields: &[&str]) -> Result<()> {
        for field in fields {
            ensure!(self.number(field)? == 0, "{field} stays at {}", self.text(field)?);
        }
        Ok(())
    }
}
