//! A group on a network that can be cut, or for comparison a primary and its replicas under sentinels.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ruddle_testkit::sentinel::{NAME, field};

use super::checker::{Kind, Violation};
use super::eventually;
use super::history::LEASE;
use super::machine::{self, Info, Machine, ask};
use super::network::{Network, Port};

/// Machines that wait to become members.
const SPARES: usize = 2;

const SERVER: &str = "--threads 2 --enable-debug-command yes --auto-aof-rewrite-min-size 256kb";
const UNDER_SENTINEL: &str = "appendonly yes\nappendfsync always\nrepl-diskless-sync-delay 0\n";
const SENTINEL_PERIODS: &str = "SENTINEL DEBUG info-period 200 publish-period 200 ping-period 200 ask-period 200 \
    tilt-trigger 60000";

#[derive(Clone, Copy)]
pub struct Setup {
    pub members: usize,
    /// Under Sentinel it is `down-after-milliseconds`.
    pub election_timeout: Duration,
    pub is_sentinel: bool,
    /// The trap whose guard is switched off.
    pub sabotage: Option<u8>,
}

pub struct Deployment {
    pub setup: Setup,
    pub machines: Vec<Machine>,
    pub members: Vec<usize>,
    pub network: Network,
    program: PathBuf,
    clock: PathBuf,
}

impl Deployment {
    pub fn start(program: &Path, folder: &Path, setup: Setup) -> Result<Self> {
        let count = setup.members + SPARES;
        let mut it = Self {
            setup,
            machines: (0..count).map(|number| Machine::new(folder, number)).collect::<Result<_>>()?,
            members: (0..setup.members).collect(),
            network: Network::start(count)?,
            program: program.to_owned(),
            clock: machine::build_clock(folder)?,
        };
        for node in 0..setup.members {
            it.list_members_on(node);
            if setup.is_sentinel {
                it.write_sentinel_files(node)?;
            }
            it.boot(node)?;
        }
        it.settle()?;
        Ok(it)
    }

    pub fn address(&self, node: usize, port: Port) -> SocketAddr {
        self.network.subnet.address(node, port)
    }

    /// The address by which the other nodes know it.
    pub fn listed(&self, node: usize) -> SocketAddr {
        self.address(node, Port::ServerProxy)
    }

    pub fn list_members_on(&mut self, node: usize) {
        self.machines[node].listed_members = self.members.iter().map(|&member| self.listed(member)).collect();
    }

    fn write_sentinel_files(&self, node: usize) -> Result<()> {
        let (dir, ip) = (&self.machines[node].dir, self.listed(node).ip());
        let (port, sentinel_port) = (Port::ServerProxy as u16, Port::SentinelProxy as u16);
        let primary = format!("{} {port}", self.listed(0).ip());
        let role = if node == 0 { String::new() } else { format!("replicaof {primary}\n") };
        let server = format!("{UNDER_SENTINEL}replica-announce-ip {ip}\nreplica-announce-port {port}\n{role}");
        fs::write(dir.join("server.conf"), server)?;
        let (quorum, timeout) = (self.setup.members / 2 + 1, self.setup.election_timeout.as_millis());
        let sentinel = format!(
            "sentinel monitor {NAME} {primary} {quorum}\nsentinel down-after-milliseconds {NAME} {timeout}\n\
             sentinel failover-timeout {NAME} 2000\nsentinel announce-ip {ip}\nsentinel announce-port {sentinel_port}\n"
        );
        Ok(fs::write(dir.join("sentinel.conf"), sentinel)?)
    }

    pub fn boot(&mut self, node: usize) -> Result<()> {
        self.boot_with(node, self.setup.election_timeout)
    }

    pub fn boot_with(&mut self, node: usize, election_timeout: Duration) -> Result<()> {
        if self.setup.is_sentinel {
            self.spawn(node, Port::Server, &format!("server.conf {SERVER}"))?;
            self.spawn(node, Port::Sentinel, "sentinel.conf --sentinel")?;
            let sentinel = self.address(node, Port::Sentinel);
            return self.await_that("a sentinel answers", |_| ask(sentinel, SENTINEL_PERIODS).ok().map(drop));
        }
        let (address, timeout, port) = (self.listed(node), election_timeout.as_millis(), Port::Sentinel as u16);
        let mut arguments = format!(
            "{SERVER} --group-address {address} --group-election-timeout {timeout} \
             --group-name {NAME} --group-sentinel-port {port}"
        );
        let members: Vec<_> = self.machines[node].listed_members.iter().map(SocketAddr::to_string).collect();
        if !members.is_empty() {
            arguments += &format!(" --group-members {}", members.join(" "));
        }
        self.spawn(node, Port::Server, &arguments)
    }

    fn spawn(&mut self, node: usize, port: Port, arguments: &str) -> Result<()> {
        let address = self.address(node, port);
        let (ip, port) = (address.ip().to_string(), address.port().to_string());
        let mut command = Command::new(&self.program);
        command.args(arguments.split_whitespace()).args(["--bind", &ip, "--bind-source-addr", &ip, "--port", &port]);
        command.args(["--save", ""]).env("LD_PRELOAD", &self.clock);
        command.envs(self.setup.sabotage.map(|trap| ("RUDDLE_GROUP_SABOTAGE", trap.to_string())));
        self.machines[node].spawn(&mut command, address)
    }

    pub fn ask(&self, node: usize, command: &str) -> Result<ruddle_testkit::Value> {
        ask(self.address(node, Port::Server), command)
    }

    /// Empty if the node does not answer.
    pub fn info(&self, node: usize, section: &str) -> Info {
        let read = || Info::read(self.address(node, Port::Server), section).ok();
        self.machines[node].can_answer().then(read).flatten().unwrap_or_default()
    }

    pub fn status(&self, node: usize) -> Info {
        self.info(node, if self.setup.is_sentinel { "replication" } else { "group" })
    }

    fn leads(status: &Info) -> bool {
        status.text("group_state") == "leader" || status.text("role") == "master"
    }

    /// Waits for something of the deployment. A node that ends by itself meanwhile is a failure.
    pub fn await_that<T>(&mut self, what: &str, mut attempt: impl FnMut(&Self) -> Option<T>) -> Result<T> {
        let outcome = eventually(what, || {
            self.machines.iter_mut().try_for_each(Machine::check_alive)?;
            Ok(attempt(self))
        });
        outcome.inspect_err(|_| {
            for &node in &self.members {
                self.machines[node].note(&format!("{:?}", self.status(node)));
            }
        })
    }

    /// Waits for a member other than `not` to lead, and gives the one with the latest term.
    pub fn await_leader(&mut self, not: Option<usize>) -> Result<usize> {
        self.await_that("a leader is elected", |it| {
            let statuses = it.members.iter().filter(|&&node| Some(node) != not).map(|&node| (node, it.status(node)));
            let leaders = statuses.filter(|(_, status)| Self::leads(status));
            Some(leaders.max_by_key(|(_, status)| status.number("group_term"))?.0)
        })
    }

    /// Waits until all members follow one leader, and it counts on each of them and on nobody else.
    pub fn settle(&mut self) -> Result<usize> {
        self.await_that("all members follow one leader", |it| {
            let statuses: Vec<_> = it.members.iter().map(|&node| it.status(node)).collect();
            let at = statuses.iter().position(Self::leads)?;
            let (leader, view) = (it.members[at], &statuses[at]);
            let agrees = |(&node, status): (&usize, &Info)| match it.setup.is_sentinel {
                true => it.agrees_under_sentinel(node, status, leader),
                false => it.agrees_in_group(node, status, view),
            };
            it.members.iter().zip(&statuses).all(agrees).then_some(leader)
        })
    }

    fn agrees_in_group(&self, node: usize, status: &Info, leader: &Info) -> bool {
        let (members, address) = (leader.members(), self.listed(node).to_string());
        let wanted = [
            ("address", address.as_str()),
            ("id", status.text("group_node_id")),
            ("role", status.text("group_state")),
            ("health", "ok"),
        ];
        members.len() == self.members.len()
            && members.iter().any(|member| wanted.iter().all(|(part, value)| member.get(part) == Some(value)))
            && ["group_id", "group_term", "group_leader"].iter().all(|field| status.text(field) == leader.text(field))
    }

    fn agrees_under_sentinel(&self, node: usize, status: &Info, primary: usize) -> bool {
        let (ip, others) = (self.listed(primary).ip().to_string(), (self.members.len() - 1).to_string());
        let wanted =
            [("ip", ip.as_str()), ("flags", "master"), ("num-slaves", &others), ("num-other-sentinels", &others)];
        let view = ask(self.address(node, Port::Sentinel), &format!("SENTINEL MASTER {NAME}"));
        view.is_ok_and(|view| wanted.iter().all(|&(name, value)| field(&view, name) == Some(value)))
            && (node == primary || status.text("master_host") == ip && status.text("master_link_status") == "up")
    }

    /// Compares the members' data, while no client writes.
    pub fn compare(&mut self) -> Result<Option<Violation>> {
        let position = if self.setup.is_sentinel { "master_repl_offset" } else { "group_applied_index" };
        let mut first_difference = None;
        self.await_that("all members have applied the same", |it| {
            let positions =
                || it.members.iter().map(|&node| it.status(node).number(position)).collect::<Option<Vec<_>>>();
            let before = positions().filter(|all| all.iter().all(|&position| position == all[0]))?;
            let digest = |&node| Ok(it.ask(node, "DEBUG DIGEST")?.as_str().context("a digest is text")?.to_owned());
            let digests = it.members.iter().map(digest).collect::<Result<Vec<_>>>().ok()?;
            if digests.iter().all(|digest| *digest == digests[0]) {
                return Some(None);
            }
            // The leader is ahead of its log for a moment each time that a lock expires.
            let has_lasted = first_difference.get_or_insert_with(Instant::now).elapsed() > LEASE * 2;
            let evidence = format!("at {}, nodes {:?} have the digests {digests:?}", before[0], it.members);
            (has_lasted && positions()? == before).then_some(Some(Violation { kind: Kind::Divergence, evidence }))
        })
    }
}
