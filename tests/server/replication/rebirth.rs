//! A primary that restarts with less than its replicas have. A subscriber to the hellos stands in for a sentinel.

use std::fs;
use std::path::PathBuf;

use ruddle_testkit::Client;

use super::mock::{ID, Primary, snapshot_of};
use super::*;
use crate::persistence::succeeds_in;

const DATA_LOST: &str = "like -DATALOST *";

fn watch(server: &Server) -> Client {
    let mut sentinel = server.client();
    sentinel.check("SUBSCRIBE __sentinel__:hello", "*");
    sentinel
}

fn write(primary: &Server, replica: &Server, script: &str) {
    run(primary, script);
    await_step(primary, replica);
}

#[track_caller]
fn assert_held(primary: &Server, replica: &Server, keys: &str) {
    await_info(replica, "master_lost_data", "1");
    replica.client().check("DBSIZE", keys);
    ["PING", "GET a", "SET a 2"].iter().for_each(|command| primary.client().check(command, DATA_LOST));
    assert_eq!((syncs(primary), &*info(primary, "lost_data")), ([0, 0], "1"));
}

fn note_path(server: &Server) -> PathBuf {
    server.dir().join(format!("ruddle-{}.watched", server.port()))
}

#[track_caller]
fn await_note(server: &Server, word: &str) {
    let has_word = || fs::read_to_string(note_path(server)).ok().filter(|note| note.contains(word));
    assert!(poll(has_word).is_some(), "the note never says {word}:\n{}", server.log());
}

#[test]
fn a_watched_primary_hands_out_no_held_lock_after_a_restart() {
    let mut primary = start("");
    let replica = replica_of(&primary, "");
    let _sentinels = [&primary, &replica].map(watch);
    write(&primary, &replica, "LOCK.ACQUIRE lock a 600000");
    await_note(&primary, "replica");
    await_note(&replica, "watched");
    // This returns at the first answer that is not LOADING.
    primary.restart();
    primary.client().check("LOCK.ACQUIRE lock b 600000", DATA_LOST);
    assert!(primary.log().contains("Waiting for the replicas"), "{}", primary.log());
}

#[test]
fn a_primary_that_has_lost_data_stays_closed_until_it_is_demoted_or_opened() {
    let mut primary = start("");
    let replica = replica_of(&primary, "");
    let _sentinel = watch(&replica);
    write(&primary, &replica, "SET a 1 ; SAVE ; SET b 1");
    await_note(&replica, "watched");
    primary.restart();
    assert_held(&primary, &replica, "2");

    // Messages take its offset past the replica's.
    run(&primary, &format!("PUBLISH c {}", "m".repeat(1000)));
    let start_offset = info(&primary, "repl_start_offset");
    run(&replica, "REPLICAOF NO ONE");
    primary.client().send(&["SHUTDOWN", "SAVE"]).unwrap();
    assert!(primary.wait_for_exit().success());
    primary.restart();
    assert_eq!((info(&primary, "repl_start_offset"), &*info(&primary, "lost_data")), (start_offset, "1"));
    primary.client().check_eventually("PING", "like -MASTERDOWN *");
    ["GET a", "SET a 2"].iter().for_each(|command| primary.client().check(command, "like -MASTERDOWN *"));

    run(&primary, "REPLICAOF NO ONE");
    primary.client().check("DBSIZE", "1");
    poll(|| (!note_path(&primary).exists()).then_some(())).expect("nothing watches it");
}

#[test]
fn a_replica_that_restarts_before_its_sentinels_holds() {
    let mut primary = start("");
    let mut replica = replica_of(&primary, "");
    let sentinel = watch(&replica);
    write(&primary, &replica, "SET a 1");
    run(&replica, "SAVE");
    await_note(&replica, "watched");
    drop(sentinel);
    primary.kill();
    replica.restart();
    primary.restart();
    assert_held(&primary, &replica, "1");
}

#[test]
fn a_stored_note_is_read_and_a_damaged_one_does_not_stop_the_server() {
    let mut primary = start("");
    primary.kill();
    fs::write(note_path(&primary), include_str!("../../fixtures/sentinel/fenced.watched")).unwrap();
    primary.restart();
    assert_eq!(info(&primary, "lost_data"), "1");

    primary.kill();
    fs::write(note_path(&primary), "watched\nreplica x").unwrap();
    primary.restart();
    primary.client().check("SET a 1", "+OK");
    assert!(primary.log().contains("line 2 is damaged"), "{}", primary.log());
}

#[test]
fn an_unwatched_pair_waits_for_nothing_and_keeps_a_side_file_only_of_a_loss() {
    let mut primary = start("--appendonly yes");
    let replica = replica_of(&primary, "--save 3600 1");
    for script in ["SET a 1", "SET b 1 ; PUBLISH c m", "SET c 1 ; BGREWRITEAOF", "GET a"] {
        write(&primary, &replica, script);
        for field in ["aof_rewrite_scheduled", "aof_rewrite_in_progress"] {
            await_info(&primary, field, "0");
        }
        // Its reply waits until the AOF is written.
        run(&primary, "KEYS *");
        primary.restart();
        assert_same(&primary, &replica);
        assert_eq!(info(&replica, "side_files"), "0", "after {script}");
        assert!(!note_path(&primary).exists() && !primary.log().contains("Waiting for the replicas"));
    }

    primary.kill();
    fs::remove_dir_all(primary.dir().join("appendonlydir")).unwrap();
    primary.restart();
    assert_same(&primary, &replica);
    assert_eq!(info(&replica, "side_files"), "1");
}

#[test]
fn a_chain_keeps_what_an_emptied_primary_has_lost_and_gives_it_back() {
    let mut primary = start("");
    // These reach the replica in the snapshot alone.
    run(&primary, "SET a 1 ; SET b 1");
    let replica = replica_of(&primary, "");
    let (_sentinel, tail) = (watch(&replica), replica_of(&replica, ""));
    primary.restart();
    assert_held(&primary, &replica, "2");

    run(&replica, "REPLICAOF NO ONE");
    follow(&primary, replica.port());
    [&primary, &tail].iter().for_each(|other| assert_same(&replica, other));
    primary.client().check("DBSIZE", "2");
}

#[test]
fn a_replica_holds_against_an_old_rdb_file_until_it_is_told_to_follow() {
    let mut primary = start("");
    let replica = replica_of(&primary, "");
    let _sentinel = watch(&replica);
    write(&primary, &replica, "SET a 1 ; SAVE ; SET b 1");
    primary.restart();
    assert_held(&primary, &replica, "2");

    follow(&replica, primary.port());
    await_step(&primary, &replica);
    replica.client().check("DBSIZE", "1");
}

#[test]
fn an_old_aof_is_told_from_a_whole_one() {
    let mut primary = start("--appendonly yes");
    run(&primary, "SET a 1");
    let mut replica = replica_of(&primary, "--appendonly yes");
    let _sentinel = watch(&replica);
    for script in ["PUBLISH c m", "SET b 1 ; PUBLISH c m", "SET c 1 ; BGREWRITEAOF"] {
        write(&primary, &replica, script);
        for field in ["aof_rewrite_scheduled", "aof_rewrite_in_progress"] {
            await_info(&primary, field, "0");
        }
        // Its reply waits until the AOF is written.
        run(&primary, "GET a");
        primary.restart();
        assert_same(&primary, &replica);
        assert!(!replica.log().contains("restarted without"), "after {script}:\n{}", replica.log());
    }

    let files = fs::read_dir(primary.dir().join("appendonlydir")).unwrap().map(|entry| entry.unwrap().path());
    let backup: Vec<_> = files.map(|path| (fs::read(&path).unwrap(), path)).collect();
    write(&primary, &replica, "SET d 1");
    for field in ["aof_rewrite_scheduled", "aof_rewrite_in_progress"] {
        await_info(&replica, field, "0");
    }
    replica.client().check("DBSIZE", "4");
    primary.kill();
    backup.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    // The replica's own AOF says how far it had come.
    replica.restart();
    let _sentinel = watch(&replica);
    assert_eq!(info(&replica, "slave_priority"), "100");
    primary.restart();
    primary.client().check_eventually("PING", DATA_LOST);
    assert_held(&primary, &replica, "4");
}

#[test]
fn messages_after_the_last_save_are_no_loss() {
    let mut primary = start("");
    let replica = replica_of(&primary, "");
    let _sentinel = watch(&replica);
    write(&primary, &replica, "SET a 1 ; SAVE ; PUBLISH c m");
    primary.restart();
    assert_same(&primary, &replica);
    assert!(!replica.log().contains("restarted without"), "{}", replica.log());
}

#[test]
fn a_replica_that_cannot_be_promoted_leaves_the_primary_serving_and_follows_in_the_end() {
    let mut primary = start("");
    let replica = replica_of(&primary, "--replica-priority 0");
    let _sentinel = watch(&replica);
    write(&primary, &replica, "MSET a 1 b 1");
    primary.restart();
    poll(|| replica.log().contains("restarted without").then_some(())).expect("it waits for other replicas first");
    run(&primary, "SET c 1");
    assert_same(&primary, &replica);
}

#[test]
fn a_primary_that_knows_no_claim_is_judged_by_its_snapshot() {
    let (source, primary, replica) = (start(""), Primary::new(), start(""));
    run(&source, "SET a 1");
    let _sentinel = watch(&replica);
    follow(&replica, primary.port());
    drop(primary.sync(&snapshot_of(&source)));
    let (mut wire, _) = primary.accept();
    wire.write(format!("+FULLRESYNC {} 0\r\n", ID.replace('1', "f")).as_bytes());
    await_info(&replica, "master_lost_data", "1");
    replica.client().check("DBSIZE", "1");
}

#[test]
fn a_replica_reports_priority_0_until_it_has_synced() {
    let (primary, other, silent) = (start(""), start(""), Primary::new());
    let replica = start(&format!("--replicaof 127.0.0.1 {}", silent.port()));
    assert_eq!(info(&replica, "slave_priority"), "0");
    follow(&replica, other.port());
    await_step(&other, &replica);
    assert_eq!(info(&replica, "slave_priority"), "100");

    // What it has from another primary is no copy of this one's data.
    run(&primary, "CONFIG SET repl-diskless-sync-delay 1000");
    follow(&replica, primary.port());
    assert_eq!(info(&replica, "slave_priority"), "0");
}

#[test]
fn a_cluster_replica_holds_against_a_primary_that_returns_empty_at_another_address() {
    let mut cluster = ruddle_testkit::cluster::Cluster::start(crate::RUDDLE, 1, 1, &[]).unwrap();
    cluster[0].client().check("SET a 1", "+OK");
    cluster.await_replicas();
    cluster.nodes[0].kill();
    let _moved = Server::start_in(crate::RUDDLE, cluster[0].dir(), &["--cluster-enabled", "yes"]).unwrap();
    let replica = cluster[1].server();
    poll(|| replica.log().contains("restarted without").then_some(())).unwrap_or_else(|| panic!("{}", replica.log()));
    replica.client().check("DBSIZE", "1");
}

#[test]
fn a_primary_that_was_restored_on_purpose_is_followed_and_the_next_loss_is_guarded_again() {
    let mut primary = start("--repl-diskless-sync-delay 0");
    let replica = replica_of(&primary, "--save 3600 1");
    let _sentinels = [&primary, &replica].map(watch);
    write(&primary, &replica, "SET a 1");
    succeeds_in(primary.dir(), &format!("backup backup-1.rdb -p {}", primary.port()));
    write(&primary, &replica, "SET a 2 ; SET b 1");
    await_note(&primary, "replica");
    await_note(&replica, "watched");
    let history = info(&primary, "master_replid");
    primary.kill();
    assert!(succeeds_in(primary.dir(), "restore backup-1.rdb --dir .").contains("Sentinels watch this server"));
    primary.restart();
    assert!([info(&primary, "master_replid"), info(&primary, "master_replid2")].iter().all(|id| *id != history));
    replica.client().check_eventually("MGET a b", r#"["1", nil]"#);
    assert_eq!([info(&primary, "lost_data"), info(&replica, "side_files")], ["0", "1"]);

    write(&primary, &replica, "SET c 1");
    primary.restart();
    assert_held(&primary, &replica, "2");
}
