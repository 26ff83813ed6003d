//! What a library must do on one server, in a cluster, and on a server that is not Ruddle.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ruddle_testkit::cluster::Cluster;
use ruddle_testkit::{Client, Server, poll};

use super::Language;
use super::worker::{A, B, Workers};

/// With polls this rare, only messages can wake a waiter.
const RARELY: &str = "600000";

/// A lease that is soon renewed, and soon over.
const BRIEF_MS: u32 = 3000;

struct Scene<'w> {
    workers: &'w Workers,
    /// Connections of the test's own, one to each primary.
    nodes: Vec<Client>,
}

type Check = (&'static str, fn(&mut Scene) -> Result<()>);

const ON_ONE_SERVER: [Check; 7] = [
    ("a failed query", a_failed_query_passes_its_lease_on_and_absence_is_cached),
    ("a slow query", a_slow_query_keeps_its_lease_and_cannot_undo_an_update),
    ("the line", a_lock_is_given_in_order_through_a_reconnect),
    ("readers", readers_share),
    ("a broken lock", a_holder_learns_that_its_lock_was_broken),
    ("a silent server", a_holder_learns_that_its_lease_ran_out),
    ("ids and limits", ids_rise_and_limits_hold),
];

const OF_SPRING: [Check; 2] = [("annotations", springs_annotations_hold), ("reentrancy", a_thread_reenters_its_lock)];

pub fn run(workers: &Workers, client: &str, ruddle: &Path, redis: &Path) -> Result<()> {
    let server = Server::start(ruddle, &[])?;
    let mut scene = Scene { workers, nodes: vec![server.client()] };
    workers.connect(&[client; 2], &format!("single 127.0.0.1:{} default", server.port()))?;
    a_hundred_callers_make_one_query(&mut scene).context("100 callers")?;
    workers.connect(&[client; 2], &format!("single 127.0.0.1:{} {RARELY}", server.port()))?;
    let of_spring = if workers.language == Language::Java { &OF_SPRING[..] } else { &[] };
    for (name, check) in ON_ONE_SERVER.iter().chain(of_spring) {
        check(&mut scene).context(*name)?;
    }

    let cluster = Cluster::start(ruddle, 3, 0, &["--cluster-node-timeout", "60000"])?;
    let mut scene = Scene { workers, nodes: cluster.nodes.iter().map(|node| node.client()).collect() };
    workers.connect(&[client; 2], &format!("cluster {} {RARELY}", cluster[0].address()))?;
    a_hundred_callers_make_one_query(&mut scene).context("100 callers in a cluster")?;
    requests_go_straight_to_their_nodes(&mut scene).context("locks in a cluster")?;

    let plain = Server::start(redis, &[])?;
    workers.connect(&[client; 2], &format!("single 127.0.0.1:{} default", plain.port()))?;
    for line in ["cached k default", "lock k exclusive 30000 30000", "id k", "limit k"] {
        let message = workers.ask(A, line, "unsupported")?;
        ensure!(message.contains("It needs Ruddle"), "on Redis, {line} gave: {message}");
    }
    Ok(())
}

impl Scene<'_> {
    fn await_waiters(&mut self, count: usize) -> Result<()> {
        let of_node = |node: &mut Client| node.info("reservations")?.parse::<usize>().ok();
        let reached = poll(|| (self.nodes.iter_mut().map(of_node).sum::<Option<usize>>()? == count).then_some(()));
        self.workers.expect_silence()?;
        reached.with_context(|| format!("the server never had {count} waiters"))
    }

    /// Sends a command, in which `@` is the prefix of cached keys and `#` that of others, until it gets this reply.
    fn await_reply(&mut self, command: &str, reply: &str) {
        let language = self.workers.language;
        let command = command.replace('@', language.cache_prefix()).replace('#', language.key_prefix());
        self.nodes[0].check_eventually(&command, reply);
    }

    fn await_call_of(&mut self, command: &str) {
        self.await_reply("INFO commandstats", &format!(r#"like "*cmdstat_{command}:calls=[1-9]*""#));
    }

    fn take(&self, worker: usize, key: &str, lease_ms: u32) -> Result<i64> {
        Ok(self.workers.ask(worker, &format!("lock {key} exclusive {lease_ms} 600000"), "holding")?.parse()?)
    }

    /// Returns the token of the next holder.
    fn hand_over(&self, from: usize, to: usize) -> Result<i64> {
        self.workers.say(from, "answer done")?;
        Ok(self.workers.expect(&[(to, "holding"), (from, "released")])?[0].parse()?)
    }
}

/// The query ends only after both clients have run another command, so that cannot have waited for it.
fn a_hundred_callers_make_one_query(scene: &mut Scene) -> Result<()> {
    let workers = scene.workers;
    for caller in 0..100 {
        workers.say(caller % 2, "cached hot default")?;
    }
    let (loader, line) = workers.hear()?;
    ensure!(line == "querying", "a caller said: {line}");
    scene.await_waiters(99)?;
    for worker in [A, B] {
        workers.ask(worker, "get unrelated", "got")?;
    }
    workers.say(loader, "answer kettle")?;
    workers.expect(&Vec::from_iter((0..100).map(|caller| (caller % 2, "value kettle")))).map(drop)
}

/// The first caller ends with `answer` and prints `outcome`. The second must then load.
fn pass_on(scene: &mut Scene, line: &str, answer: &str, outcome: &str) -> Result<()> {
    scene.workers.ask(A, line, "querying")?;
    scene.workers.say(B, line)?;
    scene.await_waiters(1)?;
    scene.workers.say(A, &format!("answer {answer}"))?;
    scene.workers.expect(&[(A, outcome), (B, "querying")]).map(drop)
}

fn a_failed_query_passes_its_lease_on_and_absence_is_cached(scene: &mut Scene) -> Result<()> {
    scene.await_reply("PTTL @hot", "200000..330000");
    pass_on(scene, "cached gone 600000", "fail", "error")?;
    scene.await_call_of("cache.leave");
    scene.workers.ask(B, "answer absent", "value absent")?;
    scene.workers.ask(A, "cached gone default", "value absent")?;
    scene.await_reply("PTTL @gone", "1..33000");
    Ok(())
}

fn a_slow_query_keeps_its_lease_and_cannot_undo_an_update(scene: &mut Scene) -> Result<()> {
    scene.await_reply("CONFIG RESETSTAT", "+OK");
    scene.workers.ask(A, &format!("cached price {BRIEF_MS}"), "querying")?;
    scene.await_call_of("cache.renew");
    scene.workers.ask(B, "invalidate price", "invalidated")?;
    scene.workers.ask(A, "answer old", "value old")?;
    scene.workers.ask(B, "cached price default", "querying")?;
    scene.workers.ask(B, "answer new", "value new")?;
    scene.workers.ask(A, "cached price default", "value new").map(drop)
}

fn a_lock_is_given_in_order_through_a_reconnect(scene: &mut Scene) -> Result<()> {
    let mut tokens = vec![scene.take(A, "door", 600_000)?];
    scene.workers.ask(B, "lock door exclusive 600000 50", "timeout")?;
    for (before, worker) in [B, A, B].into_iter().enumerate() {
        scene.workers.say(worker, "lock door exclusive 600000 600000")?;
        scene.await_waiters(before + 1)?;
    }
    scene.await_reply("HLEN #door", "1");
    tokens.push(scene.hand_over(A, B)?);
    scene.await_reply("CLIENT KILL TYPE pubsub", "1..");
    scene.await_reply("CLIENT KILL TYPE normal", "1..");
    tokens.extend([scene.hand_over(B, A)?, scene.hand_over(A, B)?]);
    scene.workers.ask(B, "answer done", "released")?;
    scene.await_reply("EXISTS #door", "0");
    ensure!(tokens.is_sorted_by(|one, next| one < next), "the tokens were {tokens:?}");
    Ok(())
}

fn readers_share(scene: &mut Scene) -> Result<()> {
    for worker in [A, B] {
        scene.workers.ask(worker, "lock page shared 600000 0", "holding")?;
    }
    scene.workers.ask(A, "lock page exclusive 600000 0", "timeout")?;
    [A, B].into_iter().try_for_each(|worker| scene.workers.ask(worker, "answer done", "released").map(drop))
}

fn a_holder_learns_that_its_lock_was_broken(scene: &mut Scene) -> Result<()> {
    scene.await_reply("CONFIG RESETSTAT", "+OK");
    scene.take(A, "job", BRIEF_MS)?;
    scene.await_call_of("lock.renew");
    scene.await_reply("DEL #job", "1");
    scene.workers.expect(&[(A, "losing")])?;
    scene.workers.ask(A, "answer done", "lost")?;

    // Also if its work ends before the next renewal.
    scene.take(A, "job", 600_000)?;
    scene.await_reply("DEL #job", "1");
    scene.workers.say(A, "answer done")?;
    scene.workers.expect(&[(A, "losing"), (A, "lost")]).map(drop)
}

fn a_holder_learns_that_its_lease_ran_out(scene: &mut Scene) -> Result<()> {
    scene.take(A, "job", BRIEF_MS)?;
    scene.await_reply("CLIENT PAUSE 600000 WRITE", "+OK");
    scene.workers.expect(&[(A, "losing")])?;
    scene.await_reply("CLIENT UNPAUSE", "+OK");
    scene.workers.ask(A, "answer done", "lost").map(drop)
}

fn ids_rise_and_limits_hold(scene: &mut Scene) -> Result<()> {
    let (first, second) = (scene.workers.ask(A, "id order", "id")?, scene.workers.ask(B, "id order", "id")?);
    ensure!(first.parse::<i64>()? < second.parse()?, "the ids were {first} and {second}");
    scene.await_reply("GET #order", &format!("\"{second}\""));
    scene.workers.ask(A, "limit calls", "allowed 1 0")?;
    scene.workers.ask(B, "limit calls", "allowed 0 0")?;
    let seconds: u32 = scene.workers.ask(A, "limit calls", "refused 0")?.parse()?;
    ensure!((1..=1800).contains(&seconds), "a retry is due in {seconds} s");
    scene.await_reply("EXISTS #calls", "1");
    Ok(())
}

fn springs_annotations_hold(scene: &mut Scene) -> Result<()> {
    let workers = scene.workers;
    pass_on(scene, "cached-by-own-manager k", "fail", "error")?;
    workers.ask(B, "answer text", "value text")?;
    scene.await_reply("GET my:own::k", r#""text""#);
    scene.await_reply("PTTL my:own::k", "3000000..3960000");

    for (reader, writer, key) in [(A, B, "first"), (B, A, "second")] {
        workers.ask(reader, &format!("cached {key}"), "querying")?;
        workers.ask(writer, &format!("put {key}"), "value put")?;
        workers.ask(reader, "answer old", "value old")?;
        workers.ask(reader, &format!("cached-in-sync {key}"), "value put")?;
        scene.await_reply(&format!("PTTL @{key}"), "1..264000");
        workers.ask(reader, &format!("uncached {key}"), "querying")?;
        workers.ask(reader, "answer own", "value own")?;
    }

    pass_on(scene, "cached picky", "unwanted", "value unwanted")?;
    workers.ask(B, "answer wanted", "value wanted")?;
    pass_on(scene, "cached-in-sync synced", "fail", "error")?;
    workers.ask(B, "answer kept", "value kept")?;
    workers.ask(A, "cached-in-sync synced", "value kept")?;
    workers.ask(A, "cached-twice layered", "querying")?;
    workers.ask(A, "answer once", "value once")?;
    workers.ask(B, "cached layered", "value once")?;

    // A reader that comes between an eviction and its commit loads the old row.
    workers.ask(A, "invalidate-in-transaction synced", "committing")?;
    workers.ask(B, "cached synced", "querying")?;
    workers.ask(B, "answer old", "value old")?;
    workers.ask(A, "answer done", "invalidated")?;
    scene.await_reply("EXISTS @synced", "0");

    workers.ask(A, "cached cleared", "querying")?;
    workers.ask(B, "clear all", "invalidated")?;
    workers.ask(A, "answer old", "value old")?;
    scene.await_reply("EXISTS @cleared @picky", "0");
    Ok(())
}

fn a_thread_reenters_its_lock(scene: &mut Scene) -> Result<()> {
    scene.workers.ask(A, "reenter nested", "holding")?;
    scene.workers.ask(B, "lock nested exclusive 600000 0", "timeout")?;
    scene.workers.ask(A, "answer done", "reentered true true IllegalStateException IllegalMonitorStateException")?;
    scene.await_reply("EXISTS nested", "0");
    Ok(())
}

fn requests_go_straight_to_their_nodes(scene: &mut Scene) -> Result<()> {
    for key in ["a", "b", "c", "d", "e", "f"] {
        scene.take(A, key, 600_000)?;
        scene.workers.say(B, &format!("lock {key} exclusive 600000 600000"))?;
        scene.await_waiters(1)?;
        scene.hand_over(A, B)?;
        scene.workers.ask(B, "answer done", "released")?;
        scene.workers.ask(A, &format!("id {key}"), "id")?;
    }
    let redirections = Vec::from_iter(scene.nodes.iter_mut().filter_map(|node| node.info("errorstat_MOVED")));
    ensure!(redirections.is_empty(), "requests were redirected: {redirections:?}");
    Ok(())
}
