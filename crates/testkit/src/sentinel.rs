//! A primary, its replicas and their sentinels, each of which may be any program.

use std::fs;
use std::io;
use std::path::Path;

use tempfile::TempDir;

use crate::{Client, Server, Value, poll};

/// What the sentinels call the primary.
pub const NAME: &str = "main";

/// Shorter than the protocol's own, which would have a test wait for most of a minute. A loaded machine is no TILT.
const PERIODS: &str = "SENTINEL DEBUG info-period 200 publish-period 200 ping-period 500 ask-period 200 \
    tilt-trigger 60000";

/// Values of `down-after-milliseconds`. The short one holds only while a failover is awaited, so that a pause of a
/// loaded machine does not pass for a crash.
const CALM_MS: u32 = 60_000;
const ALERT_MS: u32 = 1000;

pub struct Deployment {
    /// The first starts as the primary. Of the others, an earlier one has the better priority.
    pub servers: Vec<Server>,
    pub sentinels: Vec<Server>,
    folders: Vec<TempDir>,
}

impl Deployment {
    /// Returns once the replicas are in step and each sentinel knows everyone. The quorum is a majority.
    pub fn start(servers: &[&Path], sentinels: &[&Path]) -> io::Result<Self> {
        let mut it = Deployment { servers: Vec::new(), sentinels: Vec::new(), folders: Vec::new() };
        for (number, program) in servers.iter().enumerate() {
            let mut file = format!("repl-diskless-sync-delay 0\nreplica-priority {}\n", number + 1);
            file.extend(it.servers.first().map(|primary| format!("replicaof 127.0.0.1 {}\n", primary.port())));
            let server = it.launch(program, &file, &[])?;
            it.servers.push(server);
        }
        let (port, quorum) = (it.servers[0].port(), sentinels.len() / 2 + 1);
        let file = format!(
            "sentinel monitor {NAME} 127.0.0.1 {port} {quorum}\n\
             sentinel down-after-milliseconds {NAME} {CALM_MS}\nsentinel failover-timeout {NAME} 3000\n"
        );
        for program in sentinels {
            let sentinel = it.launch(program, &file, &["--sentinel"])?;
            sentinel.client().check(PERIODS, "+OK");
            it.sentinels.push(sentinel);
        }
        it.settle(&[])?;
        // A sentinel promotes only a replica that it knows to have synced.
        for sentinel in &it.sentinels {
            let is_linked = |replica: &Value| field(replica, "master-link-status") == Some("ok");
            let replicas = || sentinel.client().run(&format!("SENTINEL REPLICAS {NAME}"));
            poll(|| replicas().as_items()?.iter().all(is_linked).then_some(()))
                .ok_or_else(|| io::Error::other(format!("a replica is not seen in step:\n{}", sentinel.log())))?;
        }
        Ok(it)
    }

    fn launch(&mut self, program: &Path, file: &str, arguments: &[&str]) -> io::Result<Server> {
        let folder = self.folders.push_mut(TempDir::new()?).path();
        fs::write(folder.join("server.conf"), file)?;
        Server::start_in(program, folder, &[&["server.conf"], arguments].concat())
    }

    /// Kills the first server, and waits until another has replaced it.
    pub fn kill_primary(&mut self) -> io::Result<()> {
        self.servers[0].kill();
        self.set_down_after(ALERT_MS);
        self.settle(&[0])?;
        self.set_down_after(CALM_MS);
        Ok(())
    }

    /// Restarts the first server without its data, and waits until another has replaced it. If `must_time_out`, the
    /// sentinels are not all Ruddle's, and need `down-after-milliseconds` for that.
    pub fn empty_primary(&mut self, must_time_out: bool) -> io::Result<()> {
        self.servers[0].restart();
        self.set_down_after(if must_time_out { ALERT_MS } else { CALM_MS });
        self.settle(&[0])?;
        self.set_down_after(CALM_MS);
        self.settle(&[])
    }

    fn set_down_after(&self, ms: u32) {
        let command = format!("SENTINEL SET {NAME} down-after-milliseconds {ms}");
        self.sentinels.iter().for_each(|sentinel| sentinel.client().check(&command, "+OK"));
    }

    /// Waits until the sentinels name one primary, and all other servers follow it but those that are `dead`.
    pub fn settle(&self, dead: &[usize]) -> io::Result<()> {
        poll(|| self.agreed_primary(dead).map(drop)).ok_or_else(|| {
            let logs: Vec<_> = self.servers.iter().chain(&self.sentinels).map(Server::log).collect();
            io::Error::other(format!("the deployment did not settle:\n{}", logs.join("\n----\n")))
        })
    }

    fn agreed_primary(&self, dead: &[usize]) -> Option<usize> {
        let command = format!("SENTINEL MASTER {NAME}");
        let views: Vec<_> = self.sentinels.iter().map(|sentinel| sentinel.client().run(&command)).collect();
        let port = field(views.first()?, "port")?;
        let primary = self.servers.iter().position(|server| server.port().to_string() == port)?;
        let (replicas, others) = ((self.servers.len() - 1).to_string(), (self.sentinels.len() - 1).to_string());
        let wanted = [("port", port), ("flags", "master"), ("num-slaves", &replicas), ("num-other-sentinels", &others)];
        let is_agreed = views.iter().all(|view| wanted.iter().all(|&(name, value)| field(view, name) == Some(value)));
        // A sentinel may drop this connection at any moment.
        let has_its_role = |at: usize| {
            let role = Client::connect(self.servers[at].port()).and_then(|mut client| client.try_call(&["ROLE"]));
            match role.as_ref().ok().and_then(Value::as_items) {
                Some([_, _, Value::Integer(to), link, _]) => {
                    to.to_string() == port && link.as_str() == Some("connected")
                }
                Some(_) => at == primary,
                None => false,
            }
        };
        let mut alive = (0..self.servers.len()).filter(|at| !dead.contains(at));
        (is_agreed && !dead.contains(&primary) && alive.all(has_its_role)).then_some(primary)
    }
}

/// A value in a sentinel's description of a server or of another sentinel.
pub fn field<'a>(description: &'a Value, name: &str) -> Option<&'a str> {
    description.as_items()?.chunks_exact(2).find(|pair| pair[0].as_str() == Some(name))?[1].as_str()
}
