//! Compares the primary, key by key and with all deadlines, with its replicas and with servers started from its files.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use ruddle_testkit::Value;
use ruddle_testkit::dataset::Contents;

use super::families::LONGEST_SHORT_LIFE;
use super::node::{Node, Nodes};
use super::run::Run;

/// Tells which servers hold the same. The load must be resting.
pub fn all(run: &Run, nodes: &Nodes, is_last: bool) -> Result<String> {
    settle(run, nodes)?;
    let expected = Data::of(&nodes.primary)?;
    let mut equal = vec![nodes.primary.name];
    let mut judge = |name, outcome: Result<()>| {
        equal.extend(outcome.is_ok().then_some(name));
        run.report(name, outcome);
    };
    for replica in [&nodes.steady, &nodes.flaky] {
        judge(replica.name, expected.check(replica));
    }
    let mut restart = |name, source: &Node, files, settings| {
        judge(name, check_restart(nodes, &expected, &source.server.dir().join(files), settings));
    };
    restart("restart from the AOF", &nodes.primary, "appendonlydir", "--appendonly yes");
    if is_last {
        restart("restart from the replica's AOF", &nodes.flaky, "appendonlydir", "--appendonly yes");
        nodes.primary.ask("BGSAVE")?;
        await_files(run, &nodes.primary)?;
        restart("restart from the RDB file", &nodes.primary, "dump.rdb", "");
    }
    let info = nodes.primary.info()?;
    let keys: u64 = (0..16).map(|db| info.part(&format!("db{db}"), "keys")).sum();
    run.count("keys compared", keys as usize);
    Ok(format!("{keys} keys, the same on {}", equal.join(", ")))
}

/// Waits until nothing changes by itself: no request of a vanished client, no expiry, no eviction and no rewrite.
fn settle(run: &Run, nodes: &Nodes) -> Result<()> {
    let changes = || nodes.primary.info()?.number("rdb_changes_since_last_save");
    run.eventually(|| {
        let before = changes()?;
        thread::sleep(LONGEST_SHORT_LIFE);
        nodes.primary.info()?.check_zero(&["blocked_clients"])?;
        ensure!(changes()? == before, "the data keeps changing without clients");
        Ok(())
    })?;
    await_replicas(run, nodes)?;
    nodes.all().into_iter().try_for_each(|node| await_files(run, node))
}

pub fn await_replicas(run: &Run, nodes: &Nodes) -> Result<()> {
    let is_in_step = |replica: &Node| {
        let (ahead, behind) = (nodes.primary.info()?, replica.info()?);
        ensure!(behind.text("master_link_status")? == "up", "its link is down");
        for field in ["master_replid", "master_repl_offset"] {
            let (ahead, behind) = (ahead.text(field)?, behind.text(field)?);
            ensure!(ahead == behind, "its {field} is {behind} and not {ahead}");
        }
        Ok(())
    };
    [&nodes.steady, &nodes.flaky].into_iter().try_for_each(|it| run.eventually(|| is_in_step(it)).context(it.name))
}

pub fn await_files(run: &Run, node: &Node) -> Result<()> {
    let jobs = ["aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress"];
    run.eventually(|| node.info()?.check_zero(&jobs)).context(node.name)
}

/// A copy of a running server's files is what killing it would leave. The copy is kept if it differs.
fn check_restart(nodes: &Nodes, expected: &Data, files: &Path, settings: &str) -> Result<()> {
    let folder: PathBuf = tempfile::Builder::new().prefix("restart-").tempdir_in(&nodes.folder)?.keep();
    copy(files, &folder)?;
    let node = Node::start("restarted server", &nodes.program, &folder, settings)?;
    expected.check(&node).and_then(|()| node.check_log()).with_context(|| format!("in {}", folder.display()))?;
    drop(node);
    Ok(fs::remove_dir_all(folder)?)
}

fn copy(source: &Path, folder: &Path) -> Result<()> {
    let target = folder.join(source.file_name().context("a file has a name")?);
    if source.is_file() {
        return Ok(fs::copy(source, target).map(drop)?);
    }
    fs::create_dir(&target)?;
    fs::read_dir(source)?.try_for_each(|entry| copy(&entry?.path(), &target))
}

struct Data {
    contents: Contents,
    /// Covers the whole of a Bloom filter, and keys that are due but were never removed.
    digest: Value,
}

impl Data {
    fn of(node: &Node) -> Result<Self> {
        Ok(Self { contents: Contents::of(node.connect()?), digest: node.ask("DEBUG DIGEST")? })
    }

    fn check(&self, node: &Node) -> Result<()> {
        let actual = Self::of(node)?;
        if let Some(difference) = self.contents.difference(&actual.contents) {
            bail!("it differs from the primary in {difference}");
        }
        ensure!(self.digest == actual.digest, "it differs from the primary in DEBUG DIGEST alone");
        Ok(())
    }
}
