//! A server process that lives as long as a test needs it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use tempfile::{NamedTempFile, TempDir};

use crate::{Client, poll};

/// Ports handed out to servers of this process that may not have bound them yet.
static RESERVED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

/// A loopback port that is free, and that no other caller in this process is about to use.
pub fn free_port() -> io::Result<u16> {
    loop {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        if reserve(port) {
            return Ok(port);
        }
    }
}

/// Whether no other caller in this process has the port.
pub(crate) fn reserve(port: u16) -> bool {
    RESERVED.lock().unwrap().insert(port)
}

/// Any program that takes redis-server's arguments, on a free loopback port. Killed on drop.
pub struct Server {
    command: Command,
    child: Child,
    port: u16,
    dir: PathBuf,
    log: NamedTempFile,
    _scratch: Option<TempDir>,
}

impl Server {
    /// Starts `program` in a temporary folder, with `--save ""`, and waits until it serves commands.
    /// `arguments` are directives such as `--maxmemory 1mb`, optionally after the path of a config file.
    /// With `--sentinel` and no such path, it gets an empty file.
    pub fn start(program: impl AsRef<Path>, arguments: &[&str]) -> io::Result<Self> {
        let scratch = TempDir::new()?;
        let mut server = Self::start_in(program, scratch.path(), arguments)?;
        server._scratch = Some(scratch);
        Ok(server)
    }

    /// As [`Self::start`], in a folder that outlives the server. If the program exits instead of serving,
    /// the error holds what it printed.
    pub fn start_in(program: impl AsRef<Path>, dir: &Path, arguments: &[&str]) -> io::Result<Self> {
        Self::start_on(program, dir, None, arguments)
    }

    /// As [`Self::start_in`], on a port that the caller has reserved, if it gives one.
    pub fn start_on(program: impl AsRef<Path>, dir: &Path, port: Option<u16>, arguments: &[&str]) -> io::Result<Self> {
        let mut attempts_left = 5;
        loop {
            let port = port.or_else(|| arguments.contains(&"--cluster-enabled").then(crate::cluster::cluster_port));
            let mut server = Self::spawn(program.as_ref(), dir, port.map_or_else(free_port, Ok)?, arguments)?;
            let Err(problem) = server.wait_until_ready() else { return Ok(server) };
            let log = server.log();
            attempts_left -= 1;
            // Another process can take the port between our choosing it and the server binding it.
            if attempts_left == 0 || !log.contains("already in use") {
                return Err(io::Error::other(format!("{} {problem}:\n{log}", program.as_ref().display())));
            }
        }
    }

    fn spawn(program: &Path, dir: &Path, port: u16, arguments: &[&str]) -> io::Result<Self> {
        let log = NamedTempFile::new()?;
        let output = File::options().append(true).open(log.path())?;
        let has_config_file = arguments.first().is_some_and(|first| !first.starts_with("--"));
        let (config_file, directives) = arguments.split_at(usize::from(has_config_file));
        let mut command = Command::new(program);
        if directives.contains(&"--sentinel") && !has_config_file {
            File::create(dir.join("sentinel.conf"))?;
            command.arg("sentinel.conf");
        }
        let child = command
            .args(config_file)
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(directives)
            .current_dir(dir)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot run {}: {error}", program.display())))?;
        Ok(Self { command, child, port, dir: dir.to_owned(), log, _scratch: None })
    }

    fn wait_until_ready(&mut self) -> Result<(), String> {
        let outcome = poll(|| {
            if let Ok(Some(status)) = self.child.try_wait() {
                return Some(Err(format!("ended at start-up ({status})")));
            }
            let reply = Client::connect(self.port).ok()?.try_call(&["PING"]).ok()?;
            let is_ready = match reply.as_error() {
                // A server that wants a password says so while it loads too.
                Some(error) if error.starts_with(b"NOAUTH") => self.log().contains("Ready to accept connections"),
                error => !error.is_some_and(|error| error.starts_with(b"LOADING")),
            };
            is_ready.then_some(Ok(()))
        });
        outcome.unwrap_or_else(|| Err("did not start serving".to_owned()))
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port).unwrap_or_else(|error| panic!("cannot connect: {error}\n{}", self.log()))
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The server's working folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// What the server has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).expect("the log file is readable")).into_owned()
    }

    /// Ends the process as a crash would. Its port stays reserved.
    pub fn kill(&mut self) {
        // Either call fails only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills the process if it runs, and starts it again on the same port, with an empty log.
    #[track_caller]
    pub fn restart(&mut self) {
        // An outgoing connection of any process may hold the port for a while.
        let outcome = poll(|| {
            self.kill();
            self.log.as_file().set_len(0).expect("the log file is writable");
            self.child = self.command.spawn().expect("the program has run before");
            Some(self.wait_until_ready()).filter(|ready| ready.is_ok() || !self.log().contains("already in use"))
        });
        assert!(outcome == Some(Ok(())), "the server did not start again:\n{}", self.log());
    }

    /// Waits for a server that has been told to stop.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        poll(|| self.child.try_wait().ok()?).unwrap_or_else(|| panic!("the server is still running:\n{}", self.log()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        RESERVED.lock().unwrap().remove(&self.port);
    }
}
