//! Compares servers key by key, with all deadlines, and index by index.

use std::thread;

use anyhow::{Context, Result, bail, ensure};
use ruddle_testkit::Value;
use ruddle_testkit::dataset::Contents;

use super::Deployment;
use super::families::LONGEST_SHORT_LIFE;
use super::indexes::{self, Answers};
use super::node::Node;
use super::run::Run;

/// Tells which servers hold the same. The load must be resting.
pub fn all(run: &Run, deployment: &dyn Deployment, is_last: bool) -> Result<String> {
    let [first, others @ ..] = deployment.nodes();
    // Above its limit a server would evict while it is read, or leave an index half built.
    let limits = deployment.nodes().into_iter().map(|node| Ok((node, node.info()?.number("maxmemory")?)));
    let limits = limits.collect::<Result<Vec<_>>>()?;
    limits.iter().try_for_each(|(node, _)| node.ask("CONFIG SET maxmemory 0").map(drop))?;
    settle(run, deployment)?;

    let expected = Data::of(first)?;
    let documents = indexes::check_against_keys(first).context("an index differs from its keys")?;
    let mut outcomes = Vec::from(others.map(|node| (node.name, expected.check(node))));
    outcomes.extend(deployment.check_restarts(run, &expected, is_last));
    let mut equal = vec![first.name];
    for (name, outcome) in outcomes {
        equal.extend(outcome.is_ok().then_some(name));
        run.report(name, outcome);
    }

    let info = first.info()?;
    let keys: u64 = (0..16).map(|db| info.part(&format!("db{db}"), "keys")).sum();
    run.count("keys compared", keys as usize);
    run.count(indexes::COMPARED, documents);
    limits.iter().try_for_each(|(node, limit)| node.ask(&format!("CONFIG SET maxmemory {limit}")).map(drop))?;
    Ok(format!("{keys} keys and {documents} indexed documents, the same on {}", equal.join(", ")))
}

/// Waits until nothing changes by itself: no request of a vanished client, no expiry, no rewrite and no indexing.
fn settle(run: &Run, deployment: &dyn Deployment) -> Result<()> {
    let [first, ..] = deployment.nodes();
    let changes = || first.info()?.number("rdb_changes_since_last_save");
    run.eventually(|| {
        let before = changes()?;
        thread::sleep(LONGEST_SHORT_LIFE);
        first.info()?.check_zero(&["blocked_clients"])?;
        ensure!(changes()? == before, "the data keeps changing without clients");
        Ok(())
    })?;
    run.eventually(|| deployment.check_in_step())?;
    for node in deployment.nodes() {
        await_jobs(run, node)?;
        run.eventually(|| node.info()?.check_zero(&["search_global_total_user"])).context("abandoned cursors")?;
    }
    Ok(())
}

pub fn await_jobs(run: &Run, node: &Node) -> Result<()> {
    let jobs = [
        "aof_rewrite_in_progress",
        "aof_rewrite_scheduled",
        "rdb_bgsave_in_progress",
        "search_number_of_active_indexes_indexing",
    ];
    run.eventually(|| node.info()?.check_zero(&jobs)).context(node.name)
}

pub struct Data {
    contents: Contents,
    /// Covers the whole of a sketch, and keys that are due but were never removed.
    digest: Value,
    answers: Answers,
}

impl Data {
    fn of(node: &Node) -> Result<Self> {
        let digest = node.reader()?.try_call(&["DEBUG", "DIGEST"])?;
        ensure!(digest.as_error().is_none(), "DEBUG DIGEST is refused");
        Ok(Self { contents: Contents::of(node.reader()?), digest, answers: Answers::of(node)? })
    }

    pub fn check(&self, node: &Node) -> Result<()> {
        let actual = Self::of(node)?;
        if let Some(difference) = self.contents.difference(&actual.contents) {
            bail!("it differs in {difference}");
        }
        ensure!(self.digest == actual.digest, "it differs in DEBUG DIGEST alone");
        self.answers.check(&actual.answers)
    }
}
