//! The commands in the page on migrating, run as they are printed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use ruddle_testkit::{Client, Server, free_port};
use tempfile::TempDir;

use crate::programs::{Peer, output, repository};

/// It names files that a second server must leave alone.
const OLD_CONFIG: &str = "pidfile DIR/redis.pid\nunixsocket DIR/redis.sock\naclfile DIR/users.acl\ndir DIR
appendonly yes\nrepl-diskless-sync-delay 0\nrequirepass secret";

const OLD_USERS: &str = "user default on >secret ~* &* +@all\nuser app on >other ~app:* +@all -@dangerous\n";

/// A server that the page's commands have put in the background.
struct Daemon(u16);

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(mut client) = Client::connect(self.0) {
            _ = client.try_call(&["AUTH", "secret"]).and_then(|_| client.try_call(&["SHUTDOWN", "NOSAVE"]));
        }
    }
}

fn log_in(port: u16, login: &str) -> Result<Client> {
    let mut client = Client::connect(port)?;
    client.check(&format!("AUTH {login}"), "+OK");
    Ok(client)
}

pub fn run(ruddle: &Path, peer: Peer) -> Result<()> {
    let page = fs::read_to_string(repository().join("docs/migrating.md"))?;
    let blocks: Vec<_> = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let [_addresses, functions, follow, trade, go_back] = blocks[..] else { bail!("the page has other blocks now") };

    let (old_dir, new_dir) = (TempDir::new()?, TempDir::new()?);
    let old_file = |name| old_dir.path().join(name);
    fs::write(old_file("redis.conf"), OLD_CONFIG.replace("DIR", &old_dir.path().to_string_lossy()))?;
    fs::write(old_file("users.acl"), OLD_USERS)?;
    let old = Server::start_in(peer.server()?, old_dir.path(), &["redis.conf"])?;
    let new = Daemon(free_port()?);
    let step = |commands: &str| {
        let script = format!("ruddle() {{ \"$RUDDLE\" \"$@\"; }}\n{functions}{commands}");
        let mut shell = Command::new("timeout");
        shell.args(["60", "sh", "-ec", &script]).current_dir(new_dir.path());
        shell.envs([("OLD", "127.0.0.1"), ("NEW", "127.0.0.1"), ("REDISCLI_AUTH", "secret")]);
        shell.envs([("OLD_PORT", old.port().to_string()), ("NEW_PORT", new.0.to_string())]);
        output(shell.env("RUDDLE", ruddle).env("OLD_CONF", old_file("redis.conf")))
    };
    let count = |port, expected| log_in(port, "app other").map(|mut client| client.check("INCR app:n", expected));
    let may_publish = |port| log_in(port, "app other").map(|mut client| client.run("PUBLISH c m").as_error().is_none());

    count(old.port(), "1")?;
    step(follow)?;
    ensure!(may_publish(new.0)? == may_publish(old.port())?, "the user has other channels now");
    for (commands, primary, expected) in [(trade, new.0, "2"), (go_back, old.port(), "3")] {
        let printed = step(commands)?;
        ensure!(printed.lines().any(|line| line == "master"), "the roles were not traded:\n{printed}");
        count(primary, expected)?;
    }
    let pid = fs::read_to_string(old_file("redis.pid"))?;
    ensure!(pid.trim() == old.pid().to_string(), "the old server's pidfile was overwritten");
    ensure!(fs::read_to_string(old_file("users.acl"))? == OLD_USERS, "the old server's users were overwritten");
    Ok(())
}
