//! A primary with two replicas.
//!
//! One replica keeps its link, so no full sync can hide a drift. The other follows through a relay that keeps breaking.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::clients::{self, Work};
use super::compare::{self, Data};
use super::disturbances::Disturbances;
use super::node::Node;
use super::proof::Line;
use super::run::Run;
use super::{Deployment, Job, operator, probes, relay, strings};
use crate::differential::families::ALL;

const REWRITES: &str = "rewrites asked for";

/// A write of its own makes a replica need a full sync.
const DESERTION: &str = "CONFIG SET repl-diskless-load disabled|swapdb ; REPLICAOF NO ONE ; SET stray 1";

/// Besides those of every deployment.
const CHORES: &[(usize, &str)] = &[
    (1, "CONFIG SET appendonly no ; CONFIG SET appendonly yes"),
    (4, "CONFIG SET appendfsync always|everysec|everysec|no"),
    (4, "CONFIG SET repl-diskless-sync yes|no"),
    (2, "CONFIG SET maxmemory 12mb|16mb|16mb"),
    (2, DESERTION),
];

pub struct Replicas {
    primary: Node,
    steady: Node,
    /// The replica behind the relay. It has an AOF.
    flaky: Node,
    /// While it deserts it takes its reader's writes. Following again, it closes a connection whose write is still held.
    desertions: Disturbances,
    relay: TcpListener,
    program: PathBuf,
    folder: PathBuf,
}

impl Replicas {
    pub fn start(program: &Path, folder: &Path) -> Result<Self> {
        let relay = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let start = |name, settings: String| Node::start(name, program, &folder.join(name), &settings);
        let primary = start("primary", "--appendonly yes --maxmemory 16mb".into())?;
        let steady = start("steady-replica", format!("--replicaof 127.0.0.1 {}", primary.port))?;
        let relay_port = relay.local_addr()?.port();
        let flaky = start("flaky-replica", format!("--replicaof 127.0.0.1 {relay_port} --appendonly yes"))?;
        let (desertions, program, folder) = (Disturbances::default(), program.to_owned(), folder.to_owned());
        Ok(Self { primary, steady, flaky, desertions, relay, program, folder })
    }

    fn operate(&self, run: &Run, rng: Rng) -> Result<()> {
        let relay_port = self.relay.local_addr()?.port();
        operator::deal(run, CHORES, rng, |chore, rng| {
            if chore == DESERTION {
                let chore = format!("{chore} ; REPLICAOF 127.0.0.1 {relay_port}");
                return self.desertions.make(run, || operator::perform(run, &self.flaky, &chore, rng));
            }
            run.count(REWRITES, usize::from(chore == "BGREWRITEAOF" || chore.ends_with("appendonly yes")));
            operator::perform(run, &self.primary, chore, rng)
        })
    }

    /// A copy of a running server's files is what killing it would leave. The copy is kept if it differs.
    fn check_restart(&self, expected: &Data, files: &Path, settings: &str) -> Result<()> {
        let folder = tempfile::Builder::new().prefix("restart-").tempdir_in(&self.folder)?.keep();
        copy(files, &folder)?;
        let node = Node::start("restarted server", &self.program, &folder, settings)?;
        expected.check(&node).and_then(|()| node.check_log()).with_context(|| format!("in {}", folder.display()))?;
        drop(node);
        Ok(fs::remove_dir_all(folder)?)
    }
}

impl Deployment for Replicas {
    fn name(&self) -> &'static str {
        "replicas"
    }

    fn nodes(&self) -> [&Node; 3] {
        [&self.primary, &self.steady, &self.flaky]
    }

    fn serve(&self, run: &Run, rng: Rng) -> Result<()> {
        relay::serve(run, &self.relay, self.primary.port, rng)
    }

    fn jobs<'a>(&'a self, run: &'a Run) -> Vec<Job<'a>> {
        let mut jobs: Vec<Job> = vec![("the operator", Box::new(move |rng| self.operate(run, rng)))];
        let mut add = |name, count, node: &'a Node, work: Work| {
            jobs.extend((0..count).map(|_| -> Job { (name, Box::new(move |rng| work(run, node, rng))) }));
        };
        for &(name, count, work) in clients::CROWD {
            add(name, count, &self.primary, work);
        }
        let read: Work = |run, node, rng| clients::talk(run, node, ALL, rng);
        add("a reader", 1, &self.steady, read);
        add("a reader of cursors", 1, &self.steady, probes::page);
        add("a reader of cursors", 1, &self.flaky, probes::page);
        add("a replica's listener", 1, &self.flaky, clients::listen);
        add("a reader of long strings", 2, &self.steady, |run, node, rng| strings::churn(run, node, false, rng));
        jobs.push(("a reader", Box::new(move |rng| self.desertions.keep_working(run, &self.flaky, read, rng))));
        jobs
    }

    fn check_in_step(&self) -> Result<()> {
        for replica in [&self.steady, &self.flaky] {
            let (name, ahead, behind) = (replica.name, self.primary.info()?, replica.info()?);
            ensure!(behind.text("master_link_status")? == "up", "the {name}'s link is down");
            for field in ["master_replid", "master_repl_offset"] {
                let (ahead, behind) = (ahead.text(field)?, behind.text(field)?);
                ensure!(ahead == behind, "the {name}'s {field} is {behind} and not {ahead}");
            }
        }
        Ok(())
    }

    fn check_restarts(&self, run: &Run, expected: &Data, is_last: bool) -> Vec<(&'static str, Result<()>)> {
        let from_aof = |node: &Node| self.check_restart(expected, &node.dir.join("appendonlydir"), "--appendonly yes");
        let mut outcomes = vec![("restart from the AOF", from_aof(&self.primary))];
        if is_last {
            outcomes.push(("restart from the replica's AOF", from_aof(&self.flaky)));
            let saved = self.primary.ask("BGSAVE").and_then(|_| compare::await_jobs(run, &self.primary));
            let from_rdb = |()| self.check_restart(expected, &self.primary.dir.join("dump.rdb"), "");
            outcomes.push(("restart from the RDB file", saved.and_then(from_rdb)));
        }
        outcomes
    }

    fn events(&self, run: &Run) -> Result<Vec<Line>> {
        let syncs = self.steady.log().matches("Full resync from master").count();
        ensure!(syncs == 1, "the steady replica had {syncs} full syncs, which could hide a drift");
        let info = self.primary.info()?;
        let rewrites = info.number("aof_rewrites")?;
        let files = vec![
            ("AOF rewrites", rewrites),
            (REWRITES, run.total(REWRITES)),
            ("or more automatic", rewrites.saturating_sub(run.total(REWRITES))),
            ("saves", info.number("rdb_saves")?),
        ];
        let link = vec![
            ("cuts of the link", run.total("cuts")),
            ("partial resyncs", info.number("sync_partial_ok")?),
            // Each replica began with one.
            ("full resyncs", info.number("sync_full")?.saturating_sub(2)),
        ];
        Ok(vec![("files", files), ("replica", link)])
    }
}

fn copy(source: &Path, folder: &Path) -> Result<()> {
    let target = folder.join(source.file_name().context("a file has a name")?);
    if source.is_file() {
        return Ok(fs::copy(source, target).map(drop)?);
    }
    fs::create_dir(&target)?;
    fs::read_dir(source)?.try_for_each(|entry| copy(&entry?.path(), &target))
}
