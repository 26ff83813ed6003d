//! The servers of a soak.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use ruddle_testkit::{Client, Server, Value};

/// The bounded tables are small, so that they are full long before growth is judged. The timeouts are long, so that a
/// stopped process does not trip them.
const COMMON: &str = "--threads 4 --enable-debug-command yes --repl-timeout 3600 --busy-reply-threshold 3600000 \
    --repl-backlog-size 8mb --repl-diskless-sync-delay 0 --auto-aof-rewrite-min-size 32mb --notify-keyspace-events KEA \
    --tracking-table-max-keys 2000 --cache-max-leases 2000 --cache-token-grace 1000 --latency-monitor-threshold 10 \
    --active-defrag-ignore-bytes 1mb --client-output-buffer-limit pubsub 8mb 0 0 --list-compress-depth 1 \
    --search-cursor-max-idle 900 --side-files-max-count 3 --maxmemory-policy allkeys-lru";

/// What no line of a log may hold.
const ALARMS: &[&str] = &[
    "panicked",
    "internal error",
    "REPLICATION STOPPED",
    " failed: ",
    "Cannot save",
    "Cannot sync",
    "cannot do its part",
    "rebuilds from",
];

pub struct Node {
    pub name: &'static str,
    pub port: u16,
    pub dir: PathBuf,
    /// Can be read during a restart.
    pid: AtomicU32,
    server: Mutex<Server>,
}

impl Node {
    pub fn start(name: &'static str, program: &Path, dir: &Path, settings: &str) -> Result<Self> {
        fs::create_dir_all(dir)?;
        let arguments: Vec<_> = COMMON.split_whitespace().chain(settings.split_whitespace()).collect();
        let server = Server::start_in(program, dir, &arguments)?;
        Ok(Self { name, port: server.port(), dir: dir.to_owned(), pid: server.pid().into(), server: server.into() })
    }

    pub fn pid(&self) -> u32 {
        self.pid.load(Relaxed)
    }

    pub fn log(&self) -> String {
        self.server.lock().unwrap().log()
    }

    pub fn kill(&self) {
        self.server.lock().unwrap().kill();
    }

    /// Kills the server if it runs, and starts it again with an empty log.
    pub fn restart(&self) -> Result<()> {
        self.kill();
        self.check_log()?;
        let mut server = self.server.lock().unwrap();
        server.restart();
        self.pid.store(server.pid(), Relaxed);
        Ok(())
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.port).with_context(|| format!("cannot connect to the {}", self.name))
    }

    /// A connection that reads this server's own data, even if it is a follower.
    pub fn reader(&self) -> Result<Client> {
        let mut client = self.connect()?;
        let reply = client.try_call(&["READONLY"])?;
        ensure!(reply.as_error().is_none() || self.info()?.text("group_state").is_err(), "READONLY is refused");
        Ok(client)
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

    pub fn shut_down(&self, command: &str) -> Result<()> {
        let reply = self.connect()?.try_call(&Vec::from_iter(command.split(' ')));
        ensure!(reply.is_err(), "SHUTDOWN answered {reply:?}");
        let status = self.server.lock().unwrap().wait_for_exit();
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    }

    pub fn check_log(&self) -> Result<()> {
        let log = self.log();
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
