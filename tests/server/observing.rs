//! Client-side caching, pauses and digests, where a transcript is not enough.

use std::collections::HashMap;
use std::sync::RwLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_testkit::{Client, Value, poll};

use crate::{in_parallel, start};

const KEYS: usize = 8;

/// A client that keeps each value until it is told to drop it.
struct Cache {
    client: Client,
    values: HashMap<Vec<u8>, Value>,
}

impl Cache {
    fn call(&mut self, command: &[&str]) -> Value {
        self.client.send(command).unwrap();
        loop {
            match self.client.receive().unwrap() {
                Value::Push(push) => match push[1].as_items() {
                    Some(keys) => keys.iter().for_each(|key| drop(self.values.remove(key.as_bytes().unwrap()))),
                    None => self.values.clear(),
                },
                reply => return reply,
            }
        }
    }

    fn fill(&mut self, key: &str) {
        if !self.values.contains_key(key.as_bytes()) {
            let value = self.call(&["GET", key]);
            self.values.insert(key.into(), value);
        }
    }

    /// No writer may run meanwhile, or a later invalidation could cover for a lost one.
    fn check(&mut self, key: &str) {
        let current = self.call(&["GET", key]);
        let is_fresh = poll(|| {
            self.call(&["PING"]);
            self.values.get(key.as_bytes()).is_none_or(|cached| *cached == current).then_some(())
        });
        assert!(is_fresh.is_some(), "{key} stays stale");
    }
}

fn any_key() -> String {
    format!("k{}", fastrand::usize(..KEYS))
}

fn change_something(client: &mut Client) {
    let (key, value) = (any_key(), fastrand::u64(..).to_string());
    match fastrand::u8(..40) {
        0 => client.run("FLUSHALL"),
        1..5 => client.call(&["DEL", &key]),
        5..10 => client.call(&["SET", &key, &value, "PX", "1"]),
        10..15 => client.call(&["EVAL", "redis.call('set', ARGV[1], ARGV[2])", "0", &key, &value]),
        15..20 => client.call(&["MSET", &key, &value, &any_key(), &value]),
        _ => client.call(&["SET", &key, &value]),
    };
}

#[test]
fn a_cache_never_stays_stale() {
    const MODES: [&str; 4] = ["ON", "ON", "ON NOLOOP", "ON BCAST PREFIX k"];
    let server = start(&["--threads", "4", "--tracking-table-max-keys", "6"]);
    let done = MODES.map(|_| AtomicBool::new(false));
    let writing = RwLock::new(());
    in_parallel(&server, MODES.len() + 2, |number, mut client| {
        let Some(mode) = MODES.get(number) else {
            while !done.iter().all(|done| done.load(Relaxed)) {
                let _writing = writing.read();
                change_something(&mut client);
            }
            return Ok(());
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            client.run("HELLO 3");
            client.check(&format!("CLIENT TRACKING {mode}"), "+OK");
            let mut cache = Cache { client, values: HashMap::new() };
            for _ in 0..100 {
                (0..10).for_each(|_| cache.fill(&any_key()));
                let _still = writing.write();
                (0..KEYS).for_each(|number| cache.check(&format!("k{number}")));
            }
        }));
        done[number].store(true, Relaxed);
        outcome
    })
    .into_iter()
    .for_each(|outcome| outcome.unwrap());
}

#[test]
fn invalidations_reach_a_resp2_subscriber_until_it_leaves() {
    let server = start(&[]);
    let (mut reader, mut listener) = (server.client(), server.client());
    let id = listener.run("CLIENT ID").as_integer().unwrap();
    listener.run("SUBSCRIBE __redis__:invalidate");
    reader.check(&format!("CLIENT TRACKING ON REDIRECT {id}"), "+OK");
    reader.check("CLIENT GETREDIR", &id.to_string());
    reader.run("GET k");
    reader.run("SET k v");
    let keys = Value::Array(vec![Value::bulk("k")]);
    let message = vec![Value::bulk("message"), Value::bulk("__redis__:invalidate"), keys];
    assert_eq!(listener.receive().unwrap(), Value::Array(message));

    listener.check("QUIT", "+OK");
    reader.run("HELLO 3");
    reader.run("GET k");
    reader.check("SET k w", "+OK");
    assert_eq!(reader.receive().unwrap(), Value::Push(vec![Value::bulk("tracking-redir-broken"), Value::Integer(id)]));
    reader.check("CLIENT TRACKINGINFO", r#"{"flags": set["on", "broken_redirect"], ...}"#);
}

#[test]
fn the_table_is_freed_when_nobody_tracks() {
    let server = start(&[]);
    let (mut reader, mut other) = (server.client(), server.client());
    reader.run("CLIENT TRACKING ON");
    reader.run("MGET a b");
    assert_eq!(other.info("tracking_total_keys").unwrap(), "2");
    drop(reader);
    poll(|| other.info("tracking_total_keys").filter(|keys| keys == "0")).expect("the table stays");
}

#[test]
fn no_write_commits_after_a_pause_has_begun() {
    const WRITERS: usize = 3;
    const WRITES: usize = 3000;
    let server = start(&["--threads", "4"]);
    let mut control = server.client();
    std::thread::scope(|scope| {
        let writers = scope.spawn(|| {
            in_parallel(&server, WRITERS, |number, mut client| {
                for _ in 0..WRITES {
                    client.call(&["INCR", &format!("n{number}")]);
                }
            })
        });
        while !writers.is_finished() {
            control.check("CLIENT PAUSE 600000 WRITE", "+OK");
            let counts: Vec<_> = (0..5).map(|_| control.run("MGET n0 n1 n2")).collect();
            control.check("CLIENT UNPAUSE", "+OK");
            assert!(counts.iter().all(|later| *later == counts[0]), "{counts:?}");
            (0..20).for_each(|_| control.check("PING", "+PONG"));
        }
    });
    control.check("MGET n0 n1 n2", &format!(r#"["{WRITES}", "{WRITES}", "{WRITES}"]"#));
}

#[test]
fn a_paused_client_cannot_be_unblocked() {
    let server = start(&[]);
    let (mut control, mut writer) = (server.client(), server.client());
    let id = writer.run("CLIENT ID").as_integer().unwrap();
    control.run("CLIENT PAUSE 600000 WRITE");
    writer.send(&["INCR", "n"]).unwrap();
    poll(|| control.info("blocked_clients").filter(|count| count == "1")).expect("the writer is not held back");
    control.check(&format!("CLIENT UNBLOCK {id} ERROR"), "0");
    control.run("CLIENT UNPAUSE");
    assert_eq!(writer.receive().unwrap(), Value::Integer(1));
}

#[test]
fn a_digest_follows_the_data_and_not_its_form() {
    let server = start(&["--enable-debug-command", "yes"]);
    let mut client = server.client();
    let mut seen = vec![client.run("DEBUG DIGEST")];
    let changes = "SET s v;EXPIRE s 999;RPUSH l a b;LMOVE l l LEFT RIGHT;SADD t 1 2;ZADD z 1 a;ZADD z 2 a;HSET h f v;\
                   HEXPIRE h 999 FIELDS 1 f;XADD x 1 f v;XADD x 2 f v;RENAME l m;MOVE m 1";
    for change in changes.split(';') {
        client.run(change);
        let digest = client.run("DEBUG DIGEST");
        assert!(!seen.contains(&digest), "{change} does not show");
        seen.push(digest);
    }
    client.check("DEBUG RELOAD", "+OK");
    assert_eq!(Some(client.run("DEBUG DIGEST")), seen.pop());
    ["SADD u 2 x 1", "SREM u x"].into_iter().for_each(|change| drop(client.run(change)));
    assert_eq!(client.run("DEBUG DIGEST-VALUE t"), client.run("DEBUG DIGEST-VALUE u"));
}

#[test]
fn the_figures_of_services_stand_among_the_engines() {
    let server = start(&[]);
    let info = server.client().run("INFO memory stats");
    let names: Vec<_> = info.as_str().unwrap().lines().filter_map(|line| Some(line.split_once(':')?.0)).collect();
    for run in [
        "used_memory_vm_total_human maxmemory maxmemory_human used_memory_vm_eval",
        "number_of_cached_scripts number_of_functions number_of_libraries used_memory_peak_perc",
        "total_net_repl_output_bytes sync_full sync_partial_ok sync_partial_err rejected_connections",
        "evicted_scripts evicted_keys",
        "migrate_cached_sockets tracking_total_keys",
        "cache_tokens slowlog_commands_count",
    ] {
        assert!(names.join(" ").contains(run), "{run}: {names:?}");
    }
}

#[test]
fn clients_are_counted_in_their_roles_until_they_leave_them() {
    let server = start(&["--threads", "2"]);
    let mut operator = server.client();
    let mut await_counts = |expected: [usize; 7]| {
        let fields = "connected_clients pubsub_clients watching_clients blocked_clients clients_in_timeout_table \
            total_blocking_keys total_blocking_keys_on_nokey";
        let mut counts =
            || Vec::from_iter(fields.split(' ').map(|it| operator.info(it).unwrap().parse::<usize>().unwrap()));
        assert!(poll(|| (counts() == expected).then_some(())).is_some(), "{:?}", counts());
    };
    let [mut subscriber, mut watcher, mut served, mut killed, mut leaving] = [(); 5].map(|()| server.client());
    subscriber.run("SUBSCRIBE news");
    watcher.check("XGROUP CREATE s g $ MKSTREAM", "+OK");
    watcher.check("WATCH a b", "+OK");
    leaving.check("WATCH a", "+OK");
    let id = killed.run("CLIENT ID").as_integer().unwrap();
    served.send(&["BLPOP", "a", "b", "600"]).unwrap();
    killed.send(&["BLPOP", "b", "0"]).unwrap();
    leaving.send(&["XREADGROUP", "GROUP", "g", "c", "BLOCK", "0", "STREAMS", "s", ">"]).unwrap();
    await_counts([6, 1, 2, 3, 1, 3, 1]);

    watcher.check("RPUSH a job", "1");
    watcher.check(&format!("CLIENT KILL ID {id}"), "1");
    await_counts([5, 1, 2, 1, 0, 1, 1]);
    subscriber.check("RESET", "+RESET");
    watcher.check("UNWATCH", "+OK");
    drop(leaving);
    await_counts([4, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn the_buffers_of_many_clients_are_shown_too() {
    let server = start(&[]);
    let mut clients = Vec::from_iter((0..120).map(|_| server.client()));
    clients[0].check("MULTI", "+OK");
    clients[0].call(&["SET", "a", &"x".repeat(1 << 20)]);
    let memory = |client: &mut Client| client.info("mem_clients_normal").unwrap().parse::<usize>().unwrap();
    assert!(poll(|| (memory(&mut clients[119]) > 1 << 20).then_some(())).is_some());
    clients[0].check("DISCARD", "+OK");
    assert!(poll(|| (memory(&mut clients[119]) < 1 << 20).then_some(())).is_some());
}

#[test]
fn a_channel_is_counted_while_it_has_any_subscriber() {
    let server = start(&[]);
    let [mut first, mut second, mut operator] = [(); 3].map(|()| server.client());
    let mut counts = || ["pubsub_channels", "pubsubshard_channels"].map(|field| operator.info(field).unwrap());
    first.run("SUBSCRIBE a");
    second.run("SUBSCRIBE a");
    second.run("SSUBSCRIBE a");
    first.run("UNSUBSCRIBE a");
    assert_eq!(counts(), ["1", "1"]);
    second.check("RESET", "+RESET");
    assert_eq!(counts(), ["0", "0"]);
}
