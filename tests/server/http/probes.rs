//! What the probes and the metrics say of a server in each state, beside what its clients get.

use std::fs;

use ruddle_testkit::transcript::render;
use ruddle_testkit::{free_port, poll};

use super::Site;

impl Site {
    /// The words of `/healthz`, `/readyz` and `/writez`, and then the problems that the metrics name.
    fn verdict(&self) -> String {
        assert_eq!(self.get("/livez").status, 200);
        let mut words = Vec::from(["/healthz", "/readyz", "/writez"].map(|path| {
            let answer = self.get(path);
            assert_eq!(answer.status, if answer.body == "OK\n" { 200 } else { 503 });
            answer.body.trim().to_owned()
        }));
        for line in self.get("/metrics").body.lines().filter(|line| line.ends_with(" 1")) {
            words.extend(line.strip_prefix("redis_problem{").and_then(|it| it.split('"').nth(1)).map(str::to_owned));
        }
        words.join(" ")
    }

    #[track_caller]
    fn await_verdict(&self, expected: &str) {
        let found = poll(|| (self.verdict() == expected).then_some(()));
        assert!(found.is_some(), "expected {expected:?}, found {:?}", self.verdict());
    }

    fn fill_memory(&mut self, command: &str) {
        let is_refused = |n| render(&self.client.run(&command.replace('#', &format!("{n}")))).contains("OOM");
        assert!((0..100_000).any(is_refused));
    }
}

#[test]
fn probes_take_any_host_and_no_password() {
    let site = Site::start(&[]);
    let locked = Site::start(&["--requirepass", "secret"]);
    for headers in ["", "Host: ruddle.default.svc:9121\r\n", "Host: a b\r\n", "Host: x\r\nVia: 1.1 proxy\r\n"] {
        for path in ["/livez", "/readyz", "/writez", "/healthz"] {
            for site in [&site, &locked] {
                let answer = site.request(&format!("GET {path}"), headers);
                assert_eq!((answer.status, &*answer.body), (200, "OK\n"), "{path} {headers}");
            }
        }
        assert_ne!(site.request("GET /metrics", headers).status, 200);
    }
    site.assert_metrics(&[
        "redis_ready 1",
        "redis_writable 1",
        r#"redis_problem{problem="busy",impact="not_ready"} 0"#,
    ]);
}

#[test]
fn a_replica_is_ready_from_its_first_sync_and_never_takes_writes() {
    let mut replica = Site::start(&["--replicaof", "127.0.0.1", &free_port().unwrap().to_string()]);
    assert_eq!(replica.verdict(), "MASTERDOWN MASTERDOWN MASTERDOWN never_synced");
    replica.assert_metrics(&["redis_ready 0", "redis_writable 0"]);

    let primary = Site::start(&["--repl-diskless-sync-delay", "0"]);
    replica.client.check("CONFIG SET replica-read-only no replica-priority 0", "+OK");
    replica.client.check(&format!("REPLICAOF 127.0.0.1 {}", primary.server.port()), "+OK");
    replica.await_verdict("OK OK READONLY");
    drop(primary);
    replica.await_verdict("OK OK READONLY primary_lost");
    replica.client.check("REPLICAOF NO ONE", "+OK");
    assert_eq!(replica.verdict(), "OK OK OK");
}

#[test]
fn a_replica_tells_of_writes_that_it_cannot_apply() {
    let primary = crate::start(&["--repl-diskless-sync-delay", "0"]);
    let mut replica = Site::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    replica.await_verdict("OK OK READONLY");
    replica.client.check("CONFIG SET replica-read-only no propagation-error-behavior ignore", "+OK");
    replica.client.check("SET own string", "+OK");
    primary.client().check("LPUSH own a", "1");
    replica.await_verdict("OK OK READONLY writes_skipped");
    replica.client.check("CONFIG RESETSTAT", "+OK");
    replica.client.check("CONFIG SET propagation-error-behavior panic", "+OK");
    primary.client().check("LPUSH own b", "2");
    replica.await_verdict("OK MASTERDOWN MASTERDOWN replication_stopped");
}

#[test]
fn a_primary_misses_its_replica_but_no_backup_tool() {
    let mut primary = Site::start(&["--repl-diskless-sync-delay", "0", "--min-replicas-to-write", "1"]);
    assert_eq!(primary.verdict(), "OK OK NOREPLICAS too_few_replicas");
    let replica = crate::start(&["--replicaof", "127.0.0.1", &primary.server.port().to_string()]);
    primary.await_verdict("OK OK OK");
    drop(replica);
    primary.await_verdict("OK OK NOREPLICAS too_few_replicas replica_lost");
    primary.client.check("SET k v", "like -NOREPLICAS*");
    primary.client.check("CONFIG SET min-replicas-to-write 0", "+OK");
    primary.client.check("CONFIG RESETSTAT", "+OK");

    let mut tool = primary.server.client();
    tool.send(&["SYNC"]).unwrap();
    primary.client.check_eventually("INFO replication", r#"like "*connected_slaves:1*""#);
    assert_eq!(primary.verdict(), "OK OK OK");
    drop(tool);
    primary.client.check_eventually("INFO replication", r#"like "*connected_slaves:0*""#);
    assert_eq!(primary.verdict(), "OK OK OK");
}

#[test]
fn a_replica_with_half_a_transaction_is_not_ready() {
    let primary = crate::start(&["--repl-diskless-sync-delay", "0"]);
    let mut replica = Site::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    replica.await_verdict("OK OK READONLY");
    replica.client.check("CONFIG SET replica-read-only no propagation-error-behavior panic", "+OK");
    replica.client.check("SET own string", "+OK");
    let mut writer = primary.client();
    for command in ["SELECT 1", "SET k v", "MULTI", "FLUSHDB", "SELECT 0", "SET k v", "LPUSH own a", "EXEC"] {
        writer.run(command);
    }
    replica.await_verdict("MASTERDOWN MASTERDOWN MASTERDOWN inconsistent replication_stopped");
    replica.client.check("GET k", "like -MASTERDOWN*");
}

#[test]
fn a_primary_that_has_lost_data_is_not_ready_until_it_is_opened() {
    let mut site = Site::start(&[]);
    site.server.kill();
    let note = site.server.dir().join(format!("ruddle-{}.watched", site.server.port()));
    fs::write(note, include_str!("../../fixtures/sentinel/fenced.watched")).unwrap();
    site.server.restart();
    assert!(site.verdict().ends_with(" data_lost"));
    assert_eq!(site.get("/readyz").status, 503);
    site.server.client().check("REPLICAOF NO ONE", "+OK");
    site.await_verdict("OK OK OK");
}

#[test]
fn a_primary_that_has_handed_over_does_not_miss_its_successor() {
    let mut old = Site::start(&["--repl-diskless-sync-delay", "0"]);
    let new =
        Site::start(&["--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", &old.server.port().to_string()]);
    old.client.check_eventually("INFO replication", r#"like "*state=online*""#);
    old.await_verdict("OK OK OK");
    old.client.check("FAILOVER", "+OK");
    old.await_verdict("OK OK READONLY");
    new.await_verdict("OK OK OK");
}

#[test]
fn a_server_is_not_ready_from_the_start_of_a_shutdown_until_its_abort() {
    let mut site = Site::start(&["--repl-diskless-sync-delay", "0", "--shutdown-timeout", "600"]);
    // It confirms nothing, and so is waited for.
    let mut replica = site.server.client();
    replica.send(&["PSYNC", "?", "-1"]).unwrap();
    site.client.check_eventually("INFO replication", r#"like "*connected_slaves:1*""#);
    site.client.check("SET k v", "+OK");
    let mut stopper = site.server.client();
    stopper.send(&["SHUTDOWN"]).unwrap();
    poll(|| site.verdict().starts_with("ERR ERR ERR stopping writes_paused").then_some(())).unwrap();
    assert!(!site.get("/api/overview").body.contains("The pause ends"));
    site.client.check("SHUTDOWN ABORT", "+OK");
    poll(|| site.verdict().starts_with("OK OK OK").then_some(())).unwrap();
}

#[test]
fn a_file_that_failed_is_a_risk_until_its_kind_is_turned_off() {
    let mut site = Site::start(&["--appendonly", "yes"]);
    for name in ["appendonly.aof.2.incr.aof", "appendonly.aof.2.base.rdb"] {
        fs::create_dir(site.server.dir().join("appendonlydir").join(name)).unwrap();
    }
    site.client.run("BGREWRITEAOF");
    site.await_verdict("OK OK OK rewrite_failed");
    site.client.check("CONFIG SET appendonly no", "+OK");
    site.await_verdict("OK OK OK");

    // The side file's name is too long for any file system.
    let mut site = Site::start(&["--save", "", "--dbfilename", &"n".repeat(230)]);
    ["SET k v", "SAVE", "FLUSHALL"].into_iter().for_each(|command| site.client.check(command, "+OK"));
    site.client.check("SAVE", "like -ERR cannot save*");
    site.await_verdict("OK OK OK side_file_failed");
    site.client.check("CONFIG SET side-files-max-count 0", "+OK");
    site.await_verdict("OK OK OK");
}

#[test]
fn memory_is_full_when_nothing_can_be_evicted() {
    let mut site = Site::start(&["--maxmemory", "1mb"]);
    site.fill_memory("SETRANGE k# 9999 x");
    assert_eq!(site.verdict(), "OK OK OOM memory_full");
    site.client.check("CONFIG SET maxmemory-policy volatile-lru", "+OK");
    site.client.check("SET k v", "like -OOM*");
    assert_eq!(site.verdict(), "OK OK OOM memory_full");
    site.client.check("DEL k0 k1", "2");
    site.await_verdict("OK OK OK memory_nearly_full");

    site.client.check("CONFIG SET maxmemory-policy allkeys-lru", "+OK");
    for number in 0..20 {
        site.client.check(&format!("SETRANGE more{number} 9999 x"), "10000");
        assert_eq!(site.verdict(), "OK OK OK");
    }

    // Eviction spares locks.
    site.fill_memory(&format!("LOCK.ACQUIRE {}# owner 600000", "l".repeat(2000)));
    site.await_verdict("OK OK OOM memory_full");
}

#[test]
fn a_server_that_loads_or_cannot_save_is_alive_but_not_ready() {
    let mut site = Site::start(&["--save", "3600", "1"]);
    site.client.check("SET k v", "+OK");
    let obstacle = site.server.dir().join("dump.rdb");
    fs::create_dir(&obstacle).unwrap();
    site.client.check("BGSAVE", "like +Background*");
    site.await_verdict("MISCONF MISCONF MISCONF disk_fails save_failed");
    site.client.check("CONFIG SET stop-writes-on-bgsave-error no key-load-delay 600000000", "+OK");
    site.await_verdict("OK OK OK save_failed");

    fs::remove_dir(&obstacle).unwrap();
    site.client.check("SAVE", "+OK");
    let primary = crate::start(&["--repl-diskless-sync-delay", "0"]);
    primary.client().check("SET k v", "+OK");
    site.client.check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "+OK");
    site.await_verdict("LOADING LOADING LOADING loading never_synced");
}

#[test]
fn pauses_and_a_full_house_are_told() {
    let mut site = Site::start(&[]);
    site.client.check("CLIENT PAUSE 600000 WRITE", "+OK");
    assert_eq!(site.verdict(), "OK OK PAUSED writes_paused");
    site.client.check("CLIENT UNPAUSE", "+OK");
    let others = Vec::from_iter((0..18).map(|_| site.server.client()));
    site.client.check_eventually("INFO clients", r#"like "*connected_clients:19*""#);
    site.client.check("CONFIG SET maxclients 20", "+OK");
    site.await_verdict("OK OK OK clients_nearly_full");
    drop(others);
    site.client.check("CONFIG SET maxclients 1", "+OK");
    site.await_verdict("OK OK OK clients_full");
    site.client.check("CLIENT PAUSE 600000 ALL", "+OK");
    assert_eq!(site.verdict(), "OK PAUSED PAUSED paused clients_full");
}

#[test]
fn a_node_is_ready_while_its_cluster_serves_reads() {
    let bus = free_port().unwrap().to_string();
    let mut node = Site::start(&["--cluster-enabled", "yes", "--cluster-port", &bus]);
    assert_eq!(node.verdict(), "OK CLUSTERDOWN CLUSTERDOWN cluster_down");
    node.client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    node.await_verdict("OK OK OK");
    node.client.check("CLUSTER DELSLOTS 7", "+OK");
    node.await_verdict("OK CLUSTERDOWN CLUSTERDOWN cluster_down");
    node.client.check("GET k", "like -CLUSTERDOWN*");
    node.client.check("CONFIG SET cluster-allow-reads-when-down yes", "+OK");
    node.await_verdict("OK OK CLUSTERDOWN cluster_read_only");
    node.client.check("EXISTS k", "0");
    node.client.check("CONFIG SET cluster-require-full-coverage no", "+OK");
    node.await_verdict("OK OK OK slots_unserved");
    node.client.check("SET k v", "+OK");
}

#[test]
fn a_user_without_info_learns_of_outages_but_no_details() {
    let mut site = Site::start(&["--replicaof", "127.0.0.1", &free_port().unwrap().to_string()]);
    site.client.check("CONFIG SET maxclients 1", "+OK");
    site.client.check("ACL SETUSER shop on >p +@read", "+OK");
    let problems = |site: &Site| site.json("/api/overview")["problems"].as_array().unwrap().clone();
    assert_eq!(problems(&site).len(), 2);
    assert!(problems(&site)[0].to_string().contains("127.0.0.1"));
    site.sign_in("shop:p");
    assert_eq!(Vec::from_iter(problems(&site).iter().map(|it| it["name"].clone())), ["never_synced"]);
    assert!(!site.get("/api/overview").body.contains("127.0.0.1"));
}
