//! Full syncs.

use ruddle_testkit::dataset::Contents;
use ruddle_testkit::{free_port, write_certificates};

use super::mock::{self, ID, Wire};
use super::*;

#[test]
fn every_way_of_sending_and_loading_replaces_the_data() {
    let primary = start("");
    fill(&primary);
    for (diskless, load) in [("yes", "disabled"), ("no", "disabled"), ("yes", "swapdb"), ("no", "swapdb")] {
        run(&primary, &format!("CONFIG SET repl-diskless-sync {diskless}"));
        let replica = start(&format!("--repl-diskless-load {load}"));
        run(&replica, r##"SET old 1 ; FUNCTION LOAD "#!lua name=old\nredis.register_function('f', function() end)""##);
        follow(&replica, primary.port());
        await_step(&primary, &replica);
        run(&primary, "INCR after");
        assert_same(&primary, &replica);
    }
    assert_eq!(syncs(&primary), [4, 0]);
    assert_eq!(primary.dir().read_dir().unwrap().count(), 0);
}

#[test]
fn replicas_share_a_snapshot_while_writes_go_on() {
    let primary =
        start("--repl-diskless-sync-delay 1000 --repl-diskless-sync-max-replicas 2 --rdb-key-save-delay 100000");
    run(&primary, "DEBUG POPULATE 2000");
    let replicas = [(); 2].map(|()| start(&format!("--replicaof 127.0.0.1 {}", primary.port())));
    await_info(&primary, "rdb_bgsave_in_progress", "1");
    replicas.iter().for_each(|replica| await_info(replica, "master_sync_in_progress", "1"));
    run(&primary, "DEL ${1..500: key:$i} ; APPEND key:1999 more ; SELECT 3 ; SET new 1 ; SWAPDB 0 1");
    run(&primary, "CONFIG SET rdb-key-save-delay 0");
    replicas.iter().for_each(|replica| assert_same(&primary, replica));
    assert_eq!(primary.log().matches("Starting BGSAVE for SYNC").count(), 1);
}

#[test]
fn a_replica_that_reads_nothing_holds_up_no_writer_and_no_save() {
    let primary = start("--rdbcompression no");
    run(&primary, "DEBUG POPULATE 10000 key 4000");
    let mut stalled = Wire::to(&primary);
    stalled.send("REPLCONF capa eof ; PSYNC ? -1");
    assert_eq!(stalled.line(), "+OK");
    assert!(stalled.line().starts_with("+FULLRESYNC"));
    let mut client = primary.client();
    (0..10_000).for_each(|number| client.check(&format!("SETRANGE key:{number} 0 x"), "4000"));
    await_info(&primary, "rdb_bgsave_in_progress", "0");
    assert_eq!(info(&primary, "connected_slaves"), "1");

    run(&primary, "CONFIG SET repl-timeout 1");
    await_info(&primary, "connected_slaves", "0");
}

#[test]
fn a_snapshot_ends_when_its_replicas_have_gone() {
    let primary = start("--rdb-key-save-delay 100000000");
    run(&primary, "SET a 1");
    let mut wire = Wire::to(&primary);
    wire.send("PSYNC ? -1");
    assert!(wire.line().starts_with("+FULLRESYNC"));
    drop(wire);
    await_info(&primary, "rdb_bgsave_in_progress", "0");
}

#[test]
fn a_failed_sync_leaves_the_old_data() {
    let source = start("");
    fill(&source);
    let snapshot = mock::snapshot_of(&source);
    let mut damaged = snapshot.clone();
    *damaged.last_mut().unwrap() ^= 1;
    for load in ["disabled", "swapdb"] {
        let replica = start(&format!("--repl-diskless-load {load} --databases 4"));
        run(&replica, "SET old 1");
        // The cut comes before the first key, which may be one of database 9.
        let cases =
            [(&snapshot[..40], "closed the connection"), (&damaged, "database 9"), (&b"REDIS0099"[..], "version 99")];
        for (sent, complaint) in cases {
            let primary = mock::Primary::new();
            follow(&replica, primary.port());
            let mut wire = primary.accept().0;
            wire.write(format!("+FULLRESYNC {ID} 0\r\n${}\r\n", snapshot.len()).as_bytes());
            await_info(&replica, "master_sync_in_progress", "1");
            wire.write(sent);
            if sent.len() == 40 {
                wire.hang_up();
            }
            await_info(&replica, "master_link_error", complaint);
            replica.client().check("KEYS *", r#"["old"]"#);
            assert_eq!(info(&replica, "master_link_stopped") == "0", sent.len() == 40);
            run(&replica, "REPLICAOF NO ONE");
        }
    }
    let (primary, replica) = (mock::Primary::new(), start(""));
    run(&replica, "SET old 1");
    follow(&replica, primary.port());
    let mut wire = primary.accept().0;
    wire.write(&[format!("+FULLRESYNC {ID} 0\r\n$EOF:{ID}\r\n").as_bytes(), &damaged, ID.as_bytes()].concat());
    await_info(&replica, "master_link_error", "checksum");
    replica.client().check("KEYS *", r#"["old"]"#);
}

#[test]
fn the_aof_starts_anew_with_the_snapshot() {
    let (primary, mut replica) = (start(""), start("--appendonly yes"));
    fill(&primary);
    run(&replica, "SET old 1");
    follow(&replica, primary.port());
    await_step(&primary, &replica);
    let mut client = primary.client();
    client.check("RPUSH list more", "9..");
    client.check("WAITAOF 0 1 0", "[0, 1]");
    replica.restart();
    Contents::of(primary.client()).check(replica.client());
}

#[test]
fn the_empty_records_in_a_snapshot_of_redis_stack_are_stepped_over() {
    let snapshot = crate::redis_8_types::sample("redis-stack-7.4-one-string.rdb");
    for load in ["disabled", "swapdb"] {
        let (primary, replica) = (mock::Primary::new(), start(&format!("--repl-diskless-load {load}")));
        follow(&replica, primary.port());
        let mut wire = primary.accept().0;
        wire.write(format!("+FULLRESYNC {ID} 0\r\n${}\r\n", snapshot.len()).as_bytes());
        wire.write(&snapshot);
        await_info(&replica, "master_link_status", "up");
        replica.client().check("KEYS *", r#"["k"]"#);
    }
}

#[test]
fn a_replica_logs_in_and_announces_itself() {
    let primary = start("");
    run(&primary, "ACL SETUSER copier on >secret +psync +replconf +ping ; SET k v");
    let mut admin = primary.client();
    admin.check("CONFIG SET requirepass other", "+OK");
    let replica =
        start("--masteruser copier --masterauth wrong --replica-announce-ip a.example --replica-announce-port 7");
    follow(&replica, primary.port());
    await_info(&replica, "master_link_error", "WRONGPASS");
    run(&replica, "CONFIG SET masterauth secret");
    replica.client().check_eventually("GET k", r#""v""#);
    admin.check("ROLE", r#"["master", 0.., [["a.example", "7", *]]]"#);
    assert!(!replica.log().contains("secret"));
}

#[test]
fn a_link_can_use_tls() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port().unwrap());
    write_certificates(folder.path(), "test").unwrap();
    let at = folder.path().display();
    let tls = format!("--tls-cert-file {at}/test.crt --tls-key-file {at}/test.key --tls-ca-cert-file {at}/test-ca.crt");
    let primary = start(&format!("{tls} --tls-port {port}"));
    fill(&primary);
    let replica = start(&format!("{tls} --tls-replication yes --replicaof 127.0.0.1 {port}"));
    await_step(&primary, &replica);
    let mut client = primary.client();
    client.check("SETRANGE large 3000000 x", "3000001");
    client.check("WAIT 1 0", "1");
    assert_same(&primary, &replica);
}
