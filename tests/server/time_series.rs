//! Time series under concurrency, eviction and replay. Their replies are in the transcripts `time-series*`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use ruddle_testkit::dataset::{Contents, fill};
use ruddle_testkit::{Client, Server, Value, poll};

use crate::in_parallel;

#[track_caller]
fn start(arguments: &str) -> Server {
    let arguments = format!("--enable-debug-command yes --repl-diskless-sync-delay 0 --threads 4 {arguments}");
    crate::start(&arguments.split_whitespace().collect::<Vec<_>>())
}

fn sorted(reply: Value) -> Vec<Value> {
    let mut items = reply.as_items().unwrap_or_else(|| panic!("{reply:?} is no list")).to_vec();
    items.sort();
    items
}

fn figure(client: &mut Client, field: &str) -> i64 {
    client.info(field).unwrap().parse().unwrap()
}

/// Compares the index with what the keys themselves say.
#[track_caller]
fn assert_index_is_exact(server: &Server) {
    let mut client = server.client();
    for db in 0..2 {
        client.check(&format!("SELECT {db}"), "+OK");
        let mut keys = sorted(client.run("KEYS *"));
        keys.retain(|key| {
            let info = client.call(&[b"TS.INFO", key.as_bytes().unwrap()]);
            let label = Value::Array(vec![Value::bulk("kind"), Value::bulk("a")]);
            info.as_items().is_some_and(|facts| facts[19].as_items().unwrap().contains(&label))
        });
        assert_eq!(sorted(client.run("TS.QUERYINDEX kind=a")), keys);
    }
}

/// `?k` is a key, `?t` a time near the present one, `?n` a small number, `?l` a label's value and `?a` an aggregator.
const WRITES: &str = r#"
TS.ADD ?k ?t ?n LABELS kind ?l | TS.ADD ?k ?t ?n | TS.ADD ?k ?t nan ON_DUPLICATE FIRST | TS.MADD ?k ?t ?n ?k ?t ?n ?k ?t x
TS.ADD ?k ?t 1e9 RETENTION 40 | TS.INCRBY ?k 0.1 TIMESTAMP ?t | TS.DECRBY ?k ?n TIMESTAMP ?t | TS.DEL ?k ?t ?t
TS.ADD clock * ?n | TS.INCRBY counter ?n LABELS kind a | TS.MADD clock * ?n counter * ?n
TS.CREATE ?k LABELS kind ?l | TS.ALTER ?k CHUNK_SIZE 48 LABELS kind ?l | TS.CREATERULE ?k ?k AGGREGATION ?a 10 ?n
TS.CREATERULE ?k ?k AGGREGATION ?a 25 | TS.DELETERULE ?k ?k | TS.GET ?k LATEST | TS.INFO ?k | TS.MGET LATEST FILTER kind=a
RENAME ?k ?k | RENAMENX ?k_SUM_20 ?k | COPY ?k ?k REPLACE | MOVE ?k 1 | MOVE ?k 0 | DEL ?k | PEXPIRE ?k 1 | SELECT ?d
EVAL "return redis.call('TS.ADD', ARGV[1], ARGV[2], 1)" 0 ?k ?t
EVAL "return redis.call('RENAME', KEYS[1], KEYS[2])" 2 ?k ?k
EVAL "return redis.call('RESTORE', KEYS[2], 0, redis.call('DUMP', KEYS[1]), 'REPLACE')" 2 ?k ?k
"#;

fn draw(rng: &mut Rng, now: usize) -> String {
    let templates: Vec<_> = WRITES.split(['|', '\n']).map(str::trim).filter(|it| !it.is_empty()).collect();
    let words = templates[rng.usize(..templates.len())].split(' ').map(|word| match word {
        "?t" => (now + rng.usize(..30)).to_string(),
        "?n" => rng.u8(..9).to_string(),
        "?d" => (rng.u8(..5) / 4).to_string(),
        "?l" => ["a", "b"][rng.usize(..2)].into(),
        "?a" => ["twa", "avg", "std.s", "first", "max"][rng.usize(..5)].into(),
        _ => word.replace("?k", &format!("k{}", rng.u8(..10))),
    });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn replicas_and_the_aof_have_the_same_series_whatever_their_settings() {
    let mut primary = start("--appendonly yes");
    primary.client().check(
        "CONFIG SET ts-compaction-policy sum:20m:0;twa:30m:1s:7m ts-duplicate-policy last ts-chunk-size-bytes 64 \
         ts-ignore-max-time-diff 2 ts-ignore-max-val-diff 1 ts-encoding uncompressed",
        "+OK",
    );
    let follow =
        format!("--replicaof 127.0.0.1 {} --ts-retention-policy 5 --ts-compaction-policy min:1s:0", primary.port());
    let (mut replicas, steps) = (Vec::new(), AtomicUsize::new(0));
    for round in 0..2 {
        replicas.push(start(&follow));
        in_parallel(&primary, 4, |number, mut client| {
            let mut rng = Rng::with_seed(round * 4 + number as u64);
            for _ in 0..500 {
                let queued = if rng.u8(..6) == 0 { rng.usize(1..4) } else { 0 };
                let mut commands =
                    Vec::from_iter((0..queued.max(1)).map(|_| draw(&mut rng, steps.fetch_add(1, Relaxed) / 4)));
                if queued > 0 {
                    commands = [vec!["MULTI".into()], commands, vec!["EXEC".into()]].concat();
                } else if rng.u16(..300) == 0 {
                    commands.push(["SWAPDB 0 1", "BGREWRITEAOF", "SET k0 text"][rng.usize(..3)].into());
                }
                for command in commands {
                    client.run(&command);
                }
            }
        });
    }
    let mut client = primary.client();
    assert!(poll(|| (!client.run("INFO keyspace").as_str()?.split(',').any(has_deadlines)).then_some(())).is_some());
    client.check("SET end 1", "+OK");
    client.check_eventually("WAIT 2 100", "2");
    let (expected, digest) = (Contents::of(primary.client()), client.run("DEBUG DIGEST"));
    assert!(matches!(digest, Value::Simple(_)), "{digest:?}");
    let check = |server: &Server| {
        expected.check(server.client());
        assert_eq!(server.client().run("DEBUG DIGEST"), digest);
        assert_index_is_exact(server);
    };
    for replica in replicas {
        check(&replica);
    }
    check(&primary);
    primary.restart();
    check(&primary);
}

fn has_deadlines(part: &str) -> bool {
    part.starts_with("expires=") && part != "expires=0"
}

#[test]
fn a_query_sees_each_series_once_and_at_one_instant() {
    let server = start("");
    fill(&mut server.client(), "TS.ADD a 0 0 LABELS kind a\nTS.ADD b 0 0 LABELS kind a\nTS.CREATE r0 LABELS kind b");
    fill(&mut server.client(), "TS.CREATERULE a r0 AGGREGATION sum 1");
    in_parallel(&server, 4, |number, mut client| {
        for step in 1..=300 {
            match number {
                0 => client.check(&format!("TS.MADD a {step} {step} b {step} {step}"), &format!("[{step}, {step}]")),
                1 => client.check(&format!("RENAME r{} r{step}", step - 1), "+OK"),
                _ => {
                    let reply = client.run("TS.MGET LATEST FILTER kind=(a,b)");
                    let latest: Vec<_> =
                        reply.as_items().unwrap().iter().map(|it| &it.as_items().unwrap()[2]).collect();
                    let is_in_step = |sample: &&Value| *sample == latest[0] || sample.as_items() == Some(&[]);
                    assert!(latest.len() == 3 && latest.iter().all(is_in_step), "{reply:?}");
                }
            }
        }
    });
    let mut client = server.client();
    assert_eq!(client.run("TS.RANGE r300 1 + LATEST"), client.run("TS.RANGE a 1 +"));
}

#[test]
fn adding_samples_does_not_wait_for_the_global_lock() {
    let server = start("--busy-reply-threshold 600000");
    let (mut client, mut scripting) = (server.client(), server.client());
    fill(&mut client, "TS.CREATE source\nTS.CREATE destination\nTS.CREATERULE source destination AGGREGATION sum 10");
    scripting.send(&["EVAL", "redis.log(redis.LOG_WARNING, 'spinning') while true do end", "0"]).unwrap();
    assert!(poll(|| server.log().contains("spinning").then_some(())).is_some());
    fill(&mut client, "TS.ADD plain 1 1\nTS.ADD plain 2 1\nTS.MADD source 1 1 source 11 1\nTS.ADD source 2 1");
    client.check("TS.GET destination", "[0, +2]");
    client.check("SCRIPT KILL", "+OK");
}

#[test]
fn the_index_counts_as_memory_and_follows_eviction() {
    let server = start("--maxmemory-policy allkeys-random");
    let mut client = server.client();
    let create = |client: &mut Client, labels: &str| {
        let before = figure(client, "used_memory_dataset");
        let script = format!("for i = 1, 2000 do redis.call('TS.CREATE', 's' .. i, 'LABELS', {labels}) end");
        assert!(client.call(&["EVAL", &script, "0"]).is_null());
        figure(client, "used_memory_dataset") - before
    };
    let with_one = create(&mut client, "'kind', 'abcdefghijklmnopq'");
    client.check("FLUSHALL SYNC", "+OK");
    client.check("TS.QUERYINDEX kind=abcdefghijklmnopq", "[]");
    // These take as many bytes in the series, and four more entries in the index.
    let with_five = create(&mut client, "'kind', 'a', 'b', '1', 'c', '1', 'd', '1', 'e', '1'");
    assert!(with_five - with_one > 2000 * 4 * 12, "{with_one} and {with_five} bytes");

    let limit = figure(&mut client, "used_memory") - with_five / 2;
    client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
    client.check_eventually("DBSIZE", "..1500");
    client.check("CONFIG SET maxmemory 0", "+OK");
    // A round of eviction may still be under way.
    fill(&mut client, "MULTI\nTS.QUERYINDEX kind=a\nKEYS *");
    let replies = client.run("EXEC");
    let [indexed, stored] = replies.as_items().unwrap() else { panic!("{replies:?}") };
    assert_eq!(sorted(indexed.clone()), sorted(stored.clone()));
}

#[test]
fn a_rule_outlasts_the_migration_of_its_keys_one_by_one() {
    let (from, to) = (start(""), start(""));
    let (mut old, mut new) = (from.client(), to.client());
    fill(&mut old, "TS.CREATE {a}s\nTS.CREATE {a}d\nTS.CREATERULE {a}s {a}d AGGREGATION sum 10\nTS.ADD {a}s 1 1");
    old.check(&format!("MIGRATE 127.0.0.1 {} {{a}}s 0 20000", to.port()), "+OK");
    fill(&mut new, "TS.MADD {a}s 2 2 {a}s 11 4 {a}s 21 8");
    old.check(&format!("MIGRATE 127.0.0.1 {} {{a}}d 0 20000", to.port()), "+OK");
    fill(&mut new, "TS.ADD {a}s 31 16");
    new.check("TS.RANGE {a}d - + LATEST", "[[0, +3], [10, +4], [20, +8], [30, +16]]");
}
