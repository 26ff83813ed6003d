//! Vector sets across files, replicas and threads. Their replies are in the transcripts.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use ruddle_testkit::{Client, Server, Value, dataset, poll};

use crate::start;

/// Each set's key, what comes before its vectors, and its options.
const SETS: [(&str, &str, &str); 3] =
    [("q8", "", "M 4 EF 8"), ("bits", "", "BIN M 4"), ("reduced", "REDUCE 3", "NOQUANT EF 5")];

fn follow(primary: &Server) -> Server {
    let replica = start(&[]);
    replica.client().check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "+OK");
    replica.client().check_eventually("ROLE", r#"["slave", *, *, "connected", *]"#);
    replica
}

/// Few different values make many ties, which every server must break alike.
fn churn(client: &mut Client, rng: &mut Rng) {
    for _ in 0..400 {
        for (key, reduce, options) in SETS {
            let (name, values) = (rng.u8(..120), [(); 6].map(|()| rng.i8(-2..3).to_string()).join(" "));
            let reply = client.run(&match rng.u8(..5) {
                0 => format!("VREM {key} {name}"),
                1 => format!("VSETATTR {key} {name} '{values}'"),
                _ => format!("VADD {key} {reduce} VALUES 6 {values} {name} {options}"),
            });
            assert!(matches!(reply, Value::Integer(_)), "{reply:?}");
        }
    }
}

/// A payload holds every link.
fn payloads(server: &Server) -> [Value; 3] {
    SETS.map(|(key, ..)| server.client().run(&format!("DUMP {key}")))
}

#[test]
fn replicas_and_the_log_build_the_same_graph() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(1));
    let arguments = ["--appendonly", "yes", "--appendfsync", "no", "--repl-diskless-sync-delay", "0"];
    let primary = Server::start_in(crate::RUDDLE, dir.path(), &arguments).unwrap();
    let (mut client, early) = (primary.client(), follow(&primary));
    churn(&mut client, &mut rng);
    let late = follow(&primary);
    client.run("BGREWRITEAOF");
    churn(&mut client, &mut rng);
    client.check("WAIT 2 0", "2");
    let expected = payloads(&primary);
    assert!(expected.iter().all(|payload| payload.as_bytes().is_some_and(|bytes| bytes.len() > 3000)));
    assert!(payloads(&early) == expected && payloads(&late) == expected);
    drop(primary);
    assert!(payloads(&Server::start_in(crate::RUDDLE, dir.path(), &arguments).unwrap()) == expected);
}

#[test]
fn the_log_has_no_cas_option_which_would_crash_redis() {
    let server = start(&["--appendonly", "yes"]);
    server.client().check("VADD CAS VALUES 1 1 CAS cas SETATTR CAS CAS", "1");
    let log = std::fs::read_to_string(server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    let words: Vec<_> = log.lines().filter(|line| !line.starts_with(['$', '*', '#'])).collect();
    assert!(words.ends_with(&["VADD", "CAS", "VALUES", "1", "1", "CAS", "SETATTR", "CAS"]), "{words:?}");
}

#[test]
fn a_snapshot_under_writes_holds_the_sets_as_they_were() {
    let (mut server, mut rng) = (start(&["--rdb-key-save-delay", "100000000"]), Rng::with_seed(2));
    let mut client = server.client();
    churn(&mut client, &mut rng);
    let expected = payloads(&server);
    client.check("BGSAVE", "like +Background*");
    churn(&mut client, &mut rng);
    assert!(payloads(&server) != expected);
    client.check("CONFIG SET rdb-key-save-delay 0", "+OK");
    poll(|| client.info("rdb_bgsave_in_progress").filter(|flag| flag == "0")).unwrap();
    server.kill();
    server.restart();
    assert!(payloads(&server) == expected);
}

#[test]
fn sets_count_towards_maxmemory_and_are_evicted() {
    let server = start(&["--maxmemory-policy", "allkeys-random"]);
    let mut client = server.client();
    let used = |client: &mut Client| client.info("used_memory").unwrap().parse::<usize>().unwrap();
    let limit = used(&mut client) + (2 << 20);
    client.check(&format!("CONFIG SET maxmemory {limit}"), "+OK");
    // Each set has 64 KB.
    for key in 0..100 {
        dataset::fill(&mut client, &format!("VADD {key} FP32 ${{16000*abcd}} a NOQUANT"));
    }
    client.check("DBSIZE", "10..35");
}

#[test]
fn a_search_beside_writes_sees_whole_transactions() {
    let server = start(&["--threads", "4"]);
    let mut writer = server.client();
    for number in 0..200 {
        writer.check(&format!("VADD k VALUES 2 100 {number} {number} NOQUANT"), "1");
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut reader = server.client();
                while !is_done.load(Relaxed) {
                    let found = reader.run("VSIM k VALUES 2 1 1 COUNT 1000");
                    assert_eq!(found.as_items().map(<[_]>::len), Some(200));
                }
            });
        }
        for number in 0..200 {
            let replace = format!("VREM k {number}\nVADD k VALUES 2 {number} 100 new{number} NOQUANT");
            dataset::fill(&mut writer, &format!("MULTI\n{replace}\nEXEC"));
        }
        is_done.store(true, Relaxed);
    });
    writer.check("VRANGE k - (new", "[]");
}
