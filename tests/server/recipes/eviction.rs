//! Locks and id counters outlast every eviction.

use std::fs;
use std::path::Path;

use ruddle_testkit::{Client, Server};

use crate::{RUDDLE, start};

const POLICIES: &str = "allkeys-lru allkeys-lfu allkeys-lrm allkeys-random volatile-lru volatile-lfu volatile-lrm \
    volatile-random volatile-ttl";

/// The keys that must stay. The fixture has the same.
const KEPT: &str = "lock readers id timed-id";

fn fill(client: &mut Client) {
    client.check("LOCK.ACQUIRE lock ann 900000", "1..");
    for owner in ["ann", &"long".repeat(50)] {
        client.check(&format!("LOCK.ACQUIRE readers {owner} 900000 SHARED"), "1..");
    }
    client.run("ID.NEXT timed-id");
    client.check("EXPIRE timed-id 900", "1");
    client.run("ID.NEXT id");
}

/// Leaves no room at all under each policy, with keys beside that have to go. One of them holds an id.
#[track_caller]
fn squeeze(client: &mut Client) {
    let id = client.run("GET id").as_str().unwrap().to_owned();
    for policy in POLICIES.split_whitespace() {
        client.check(&format!("CONFIG SET maxmemory 0 maxmemory-policy {policy}"), "+OK");
        client.check(&format!("SET order {id} EX 9000"), "+OK");
        client.check("HSET hash ann exclusive", "1");
        client.check("EXPIRE hash 9000", "1");
        client.check("CONFIG SET maxmemory 1", "+OK");
        client.check_eventually("SET more v EX 9000", "like -OOM *");
        client.check(&format!("EXISTS {KEPT}"), "4");
        client.check("DBSIZE", "4");
    }
    client.check("CONFIG SET maxmemory 0", "+OK");
    client.check("LOCK.ACQUIRE lock bob 1000", "nil");
}

#[test]
fn no_policy_takes_them_before_or_after_a_restart() {
    for (arguments, save) in [(&["--appendonly", "yes"][..], "PING"), (&[], "SAVE")] {
        let mut server = start(arguments);
        fill(&mut server.client());
        squeeze(&mut server.client());
        // A copy of an id is an ordinary value, also in the files.
        server.client().check(r#"EVAL "return redis.call('SET', 'copy', redis.call('GET', 'id'))" 0"#, "+OK");
        server.client().run(save);
        server.restart();
        squeeze(&mut server.client());
    }
}

#[test]
fn a_promoted_replica_keeps_them_whether_they_came_by_snapshot_or_stream() {
    let primary = start(&["--repl-diskless-sync-delay", "0"]);
    let follow = || {
        let replica = start(&["--replicaof", "127.0.0.1", &primary.port().to_string(), "--appendonly", "yes"]);
        replica.client().check_eventually("INFO replication", r#"like "*master_link_status:up*""#);
        replica
    };
    let (early, mut client) = (follow(), primary.client());
    fill(&mut client);
    let late = follow();
    client.check("WAITAOF 0 2 0", "[0, 2]");
    for mut replica in [early, late] {
        replica.client().check("REPLICAOF NO ONE", "+OK");
        squeeze(&mut replica.client());
        replica.kill();
        squeeze(&mut Server::start_in(RUDDLE, replica.dir(), &["--appendonly", "yes"]).unwrap().client());
    }
}

#[test]
fn they_stay_what_they_are_on_a_move_to_another_server() {
    let (source, target) = (start(&[]), start(&[]));
    fill(&mut source.client());
    source.client().check(&format!("MIGRATE 127.0.0.1 {} \"\" 0 60000 KEYS {KEPT}", target.port()), "+OK");
    squeeze(&mut target.client());
}

#[test]
fn those_in_stored_files_are_kept_too() {
    for version in ["0.1.0-locks", "0.1.0-marked-locks"] {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(version);
        for arguments in [&["--appendonly", "yes"][..], &[]] {
            let dir = tempfile::tempdir().unwrap();
            let copy = std::process::Command::new("cp").arg("-R").arg(fixture.join(".")).arg(dir.path()).status();
            assert!(copy.unwrap().success());
            if !arguments.is_empty() {
                fs::remove_file(dir.path().join("dump.rdb")).unwrap();
            }
            squeeze(&mut Server::start_in(RUDDLE, dir.path(), arguments).unwrap().client());
        }
    }
}
