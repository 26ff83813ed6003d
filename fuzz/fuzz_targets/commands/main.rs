//! No commands panic the engine, each gets one whole reply, and the AOF or a snapshot brings back the same data.
//!
//! A line of the input is a request, quoted as in redis-cli. `1` or `2` in front makes it another client's. The word
//! `~300` stands for 300 bytes, and `^300` for the numbers below 300. An empty line runs the background work. An input
//! that begins with `CLUSTER` runs on a node of a cluster, and one that begins with a space on tiny thresholds.
#![no_main]

#[path = "../engine/mod.rs"]
mod engine;
mod mutate;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ruddle_config::Settings;
use ruddle_engine::client::Peer;
use ruddle_engine::{Condition, Engine, Next, Session, Sweeper};
use ruddle_persist::storage::{Simulated, Storage};
use ruddle_resp::Reply;
use ruddle_resp::value::Value;
use ruddle_server::node::COMMANDS;
use ruddle_text::{parse_u64, split_words};

type Words = Vec<Vec<u8>>;

/// These need files, other servers or background threads, or take long on purpose.
const LEFT_OUT: &str = "shutdown save bgsave bgrewriteaof config|rewrite replicaof slaveof failover sync psync \
    replconf client|pause debug pfselftest group|create group|add group|recover";

/// How the names of the settings begin that an input may change.
const SETTABLE: &str = "hash- list- set- zset- stream- hll- array- bf- cf- ts- cache- maxmemory lfu- notify- \
    slowlog- latency- tracking- acl- acllog- requirepass rdbcompression";

fn is_allowed(words: &[&[u8]]) -> bool {
    let is_settable = |name: &&[u8]| SETTABLE.split(' ').any(|start| name.starts_with(start.as_bytes()));
    match COMMANDS.table.find(words).map(|spec| spec.name) {
        Some("config|set") => words[2..].iter().step_by(2).all(is_settable),
        Some(name) => LEFT_OUT.split(' ').all(|left_out| left_out != name),
        None => !words.is_empty(),
    }
}

fn expand(word: Vec<u8>) -> Words {
    match word.split_first().and_then(|(sign, digits)| Some((sign, parse_u64(digits)?))) {
        Some((b'~', len @ ..100_000)) => vec![(b'a'..=b'z').cycle().take(len as usize).collect()],
        Some((b'^', count @ ..3000)) => (0..count).map(|number| number.to_string().into()).collect(),
        _ => vec![word],
    }
}

struct Client {
    session: Session,
    reply: Reply,
    /// Whether it has asked for more or fewer replies than requests.
    is_irregular: bool,
}

impl Client {
    fn connect(engine: &Engine) -> Self {
        Self { session: engine.connect(Peer::default()).unwrap(), reply: Reply::default(), is_irregular: false }
    }

    /// Checks the replies to a number of requests. Returns false if the connection has ended.
    fn read(&mut self, engine: &Engine, requests: usize) -> bool {
        self.session.poll_pushes(engine, &mut self.reply, std::task::Waker::noop());
        if self.session.client.is_killed() || self.reply.is_cut() {
            return false;
        }
        let replies = engine::decode(&self.reply).iter().filter(|value| !matches!(value, Value::Push(_))).count();
        assert!(replies == requests || self.is_irregular, "{}", self.reply.as_bytes().escape_ascii());
        self.reply.truncate(0);
        true
    }

    /// What the client was blocked in times out first.
    fn send(&mut self, engine: &Arc<Engine>, words: &[&[u8]]) -> bool {
        if let Some(blocked) = self.session.blocked() {
            blocked.time_out(&engine.stats);
            assert!(self.session.resume(engine, &mut self.reply));
            if !self.read(engine, 1) {
                return false;
            }
        }
        let spec = COMMANDS.table.find(words);
        self.is_irregular |= spec.is_some_and(|spec| {
            matches!(spec.name, "monitor" | "client|reply") || spec.group.name == "pubsub" && spec.name.ends_with("be")
        });
        match engine::run(engine, &mut self.session, words, &mut self.reply) {
            Next::Close => false,
            next => self.read(engine, usize::from(next != Next::Blocked)),
        }
    }
}

fn keep_house(engine: &Engine) {
    let mut sweeper = Sweeper::new(engine);
    sweeper.sweep(engine, Duration::MAX);
    sweeper.tick(engine);
    engine.ring_alarms(&mut engine.internal_session());
    engine::relocate(engine);
}

fn play(engine: &Arc<Engine>, input: &[u8]) {
    let mut clients = [const { None }; 3];
    for mut words in input.split(|&byte| byte == b'\n').flat_map(split_words) {
        let number = match words.first().map(Vec::as_slice) {
            Some(b"1" | b"2") => usize::from(words.remove(0)[0] - b'0'),
            Some(_) => 0,
            None => {
                keep_house(engine);
                continue;
            }
        };
        let words: Words = words.into_iter().flat_map(expand).collect();
        let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
        let client = clients[number].get_or_insert_with(|| Client::connect(engine));
        if is_allowed(&words) && !client.send(engine, &words) {
            engine.disconnect(&mut client.session);
            clients[number] = None;
        }
    }
    clients.iter_mut().flatten().for_each(|client| engine.disconnect(&mut client.session));
    Sweeper::new(engine).tick(engine);
}

/// Starts another engine from what the first has logged or saves, and compares their data.
fn restart(first: &Arc<Engine>, disk: &Simulated, mut settings: Settings, from_log: bool) {
    let digest = |engine| engine::ask(engine, &["DEBUG", "DIGEST"]);
    let before = digest(first);
    if from_log {
        let mut log = Vec::new();
        first.keyspace.log().take(&mut log);
        disk.create(Path::new("/appendonly.aof")).unwrap().write_at(0, &log).unwrap();
        settings.appendonly = true;
    } else {
        engine::ask(first, &["SAVE"]);
    }
    if first.conditions.holds(Condition::Stopping) {
        return;
    }
    let second = engine::start(settings, Arc::new(disk.after_kill()));
    second.durability.load_files().unwrap();
    let loaded = digest(&second.engine);
    // Something may have expired meanwhile.
    assert!(loaded == before || digest(first) != before, "the data differs; from the log: {from_log}");
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut settings, disk) = (engine::settings(input.starts_with(b" ")), Arc::new(Simulated::default()));
    settings.cluster_enabled = input.starts_with(b"CLUSTER");
    let node = engine::start(settings.clone(), Arc::clone(&disk));
    let engine = Arc::clone(&node.engine);
    if settings.cluster_enabled {
        node.cluster.as_ref().unwrap().join().unwrap();
        return play(&engine, input);
    }
    engine.keyspace.log().set_enabled(true);
    play(&engine, input);
    if engine.keyspace.totals().changes > 0 {
        restart(&engine, &disk, settings, input.len().is_multiple_of(2));
    }
});
