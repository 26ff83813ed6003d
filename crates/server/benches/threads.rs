//! The engine alone, without sockets: two threads against one.
//!
//! Run with `cargo bench -p ruddle-server`. Each thread feeds prebuilt batches of 16 requests over a million keys: half
//! `GET` and half `SET` of 16 + 32 bytes, and then a rate limiter in Lua. Rounds of one and of two threads alternate. So do rounds of two
//! threads with an engine each, which share nothing and so show the most that the machine allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ruddle_config::Settings;
use ruddle_engine::{Engine, Host, Next, Session, Stop};
use ruddle_persist::storage::Disk;
use ruddle_resp::Reply;
use ruddle_server::node::{Node, Surroundings};

const KEYS: usize = 1_000_000;
const PIPELINE: usize = 16;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(400);

const LIMITER: &str = "--!declared-keys-only
    local calls = redis.call('INCR', KEYS[1])
    if calls == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
    return calls <= tonumber(ARGV[2])";

struct NoHost;

impl Host for NoHost {
    fn stop(&self, reason: Stop) {
        panic!("the engine stopped: {reason:?}");
    }
}

fn batches(keys: impl Iterator<Item = usize>, write_request: impl Fn(&mut Reply, &str)) -> Vec<Vec<u8>> {
    let encode = |keys: &[usize]| {
        let mut bytes = Reply::default();
        for number in keys {
            write_request(&mut bytes, &format!("key:{number:012}"));
        }
        bytes.as_bytes().to_vec()
    };
    Vec::from_iter(keys).chunks(PIPELINE).map(encode).collect()
}

fn write_set(bytes: &mut Reply, key: &str) {
    bytes.bulks(["SET", key, &"v".repeat(32)]);
}

/// Runs a batch to its end. Where a connection would wait for a shard, this tries again.
fn run(engine: &Engine, session: &mut Session, mut batch: &[u8], reply: &mut Reply) {
    reply.truncate(0);
    loop {
        let progress = engine.run(session, batch, reply, None);
        batch = &batch[progress.consumed..];
        if matches!(progress.next, Next::Read(_)) {
            return;
        }
    }
}

/// With one thread for each of `engines`.
fn operations_per_second(engines: &[&Engine], work: &[Vec<Vec<u8>>]) -> f64 {
    let measure = |(&engine, batches): (&&Engine, &Vec<Vec<u8>>)| {
        let (mut session, mut reply, started, mut done) =
            (engine.internal_session(), Reply::default(), Instant::now(), 0);
        for batches in batches.chunks(64).cycle().take_while(|_| started.elapsed() < ROUND) {
            batches.iter().for_each(|batch| run(engine, &mut session, batch, &mut reply));
            done += batches.len() * PIPELINE;
        }
        done as f64 / started.elapsed().as_secs_f64()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = engines.iter().zip(work).map(|task| scope.spawn(move || measure(task))).collect();
        threads.into_iter().map(|thread| thread.join().expect("the thread finished")).sum()
    })
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn filled_node(write_request: impl Fn(&mut Reply, &str)) -> Node {
    let surroundings = Surroundings {
        host: Box::new(NoHost),
        run_blocking: |work| work(),
        storage: Arc::new(Disk),
        config_file: None,
    };
    let node = Node::new(Settings { threads: 2, ..Settings::default() }, surroundings).unwrap();
    let engine = &node.engine;
    let (mut session, mut reply) = (engine.internal_session(), Reply::default());
    batches(0..KEYS, write_request).iter().for_each(|batch| run(engine, &mut session, batch, &mut reply));
    node
}

fn main() {
    compare(
        "GET and SET",
        write_set,
        |bytes, key| if fastrand::bool() { write_set(bytes, key) } else { bytes.bulks(["GET", key]) },
    );
    let sha = ruddle_script::Sha::of(LIMITER.as_bytes());
    compare(
        "a rate limiter",
        |bytes, key| bytes.bulks(["EVAL", LIMITER, "1", key, "600000", "100"]),
        |bytes, key| bytes.bulks([b"EVALSHA", sha.as_bytes(), b"1", key.as_bytes(), b"600000", b"100"]),
    );
}

fn compare(title: &str, write_filling: impl Fn(&mut Reply, &str), write_request: impl Fn(&mut Reply, &str)) {
    let nodes = [filled_node(&write_filling), filled_node(&write_filling)];
    let (engine, other) = (&*nodes[0].engine, &*nodes[1].engine);
    let work = [(); 2].map(|()| batches((0..KEYS).map(|_| fastrand::usize(..KEYS)), &write_request));
    let cases: [(&str, &[&Engine]); 3] =
        [("one thread", &[engine]), ("two threads", &[engine, engine]), ("two engines", &[engine, other])];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| cases.map(|(_, engines)| operations_per_second(engines, &work))).collect();
    for (index, (name, _)) in cases.iter().enumerate() {
        let rate = median(rounds.iter().map(|round| round[index] / 1e6).collect());
        let ratio = median(rounds.iter().map(|round| round[index] / round[0]).collect());
        println!("{title}, {name}: {rate:.2} M/s, median ratio {ratio:.2}");
    }
}
