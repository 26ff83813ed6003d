//! `FAILOVER`.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_testkit::Value;

use super::mock::{ID, Primary, Wire};
use super::*;

#[test]
fn roles_are_traded_without_losing_a_write() {
    let old = start("--threads 4");
    let (other, new) = (replica_of(&old, ""), replica_of(&old, ""));
    let acknowledged = AtomicI64::new(0);
    crate::in_parallel(&old, 4, |number, mut client| {
        if number == 0 {
            poll(|| (acknowledged.load(Relaxed) > 200).then_some(())).unwrap();
            return client.check(&format!("FAILOVER TO 127.0.0.1 {}", new.port()), "+OK");
        }
        while let Value::Integer(_) = client.run("INCR n") {
            acknowledged.fetch_add(1, Relaxed);
        }
        client.check("INCR n", READ_ONLY);
    });
    new.client().check("INCRBY n 0", &acknowledged.load(Relaxed).to_string());
    [&old, &other].iter().for_each(|replica| assert_same(&new, replica));
    assert_eq!((syncs(&new), syncs(&old)[0]), ([0, 1], 2));
}

#[test]
fn a_failover_that_cannot_finish_lets_writes_go_on() {
    let primary = start("");
    let replica = replica_of(&primary, "");
    run(&replica, "CLIENT PAUSE 100000 WRITE");
    run(&primary, "SET a 1 ; FAILOVER");
    assert_eq!(info(&primary, "master_failover_state"), "waiting-for-sync");
    primary.client().check("REPLICAOF NO ONE", "-ERR REPLICAOF not allowed while failing over.");
    run(&primary, "FAILOVER ABORT ; INCR a ; FAILOVER TIMEOUT 20 ; INCR a");

    run(&replica, "CLIENT UNPAUSE ; ACL SETUSER default -psync");
    run(&primary, "FAILOVER ; INCR a");
    assert!(primary.log().contains("Failover target rejected psync request"));
    assert_same(&primary, &replica);
    replica.client().check("GET a", r#""4""#);
}

#[test]
fn a_target_that_no_longer_has_everything_refuses() {
    let primary = start("");
    let replica = replica_of(&primary, "");
    let request = format!("PSYNC {} 1000000 FAILOVER LOSSLESS", info(&primary, "master_replid"));
    replica.client().check(&request, "-ERR PSYNC FAILOVER would lose writes that this replica lacks.");
    assert_eq!(info(&replica, "role"), "slave");
}

#[test]
fn a_forced_failover_loses_what_the_target_lacks() {
    let old = start("");
    let new = replica_of(&old, "");
    run(&new, "CLIENT PAUSE 100000 WRITE");
    run(&old, &format!("SET lost 1 ; FAILOVER TO 127.0.0.1 {} TIMEOUT 20 FORCE", new.port()));
    old.client().check("SET a 1", READ_ONLY);
    await_step(&new, &old);
    old.client().check("DBSIZE", "0");
}

/// Has a primary hand over to a target that the test plays. Returns the connection on which the target is asked.
fn ask_to_take_over(primary: &Server, target: &Primary) -> Wire {
    let _link = Wire::replica_of(primary, &format!("listening-port {}", target.port()));
    await_info(primary, "slave0", "state=online");
    run(primary, &format!("SET a 1 ; FAILOVER TO 127.0.0.1 {} TIMEOUT 1 FORCE", target.port()));
    asked_again(target)
}

#[track_caller]
fn asked_again(target: &Primary) -> Wire {
    let (wire, psync) = target.accept();
    assert!(psync.contains(" FAILOVER"), "{psync}");
    wire
}

#[test]
fn a_primary_that_misses_the_answer_stays_a_replica_and_asks_again() {
    let (primary, target) = (start(""), Primary::new());
    drop(ask_to_take_over(&primary, &target));
    primary.client().check("SET a 2", READ_ONLY);
    primary.client().check("FAILOVER ABORT", "like -ERR FAILOVER cannot be aborted*");

    // This says nothing about the first request.
    asked_again(&target).write(b"-LOADING for now\r\n");
    asked_again(&target).write(b"-ERR PSYNC FAILOVER can't be sent to a master.\r\n");
    let (mut wire, psync) = target.accept();
    assert!(!psync.contains("FAILOVER"), "{psync}");
    wire.write(format!("+CONTINUE {ID}\r\n").as_bytes());
    await_info(&primary, "master_link_status", "up");
    assert_eq!(info(&primary, "master_failover_state"), "no-failover");
}

#[test]
fn an_abort_or_a_timeout_while_the_target_decides_makes_no_second_primary() {
    let (primary, target) = (start(""), Primary::new());
    let _undecided = ask_to_take_over(&primary, &target);
    primary.client().check("FAILOVER ABORT", "like -ERR FAILOVER cannot be aborted*");
    primary.client().check("SET a 2", READ_ONLY);

    run(&primary, "CONFIG SET repl-timeout 1");
    await_info(&primary, "master_link_error", "repl-timeout");
    run(&primary, "CONFIG SET repl-timeout 60");
    primary.client().check("SET a 2", READ_ONLY);
    asked_again(&target).write(b"-ERR PSYNC FAILOVER replid must match my replid.\r\n");
    primary.client().check_eventually("INCR a", "2");
}

#[test]
fn an_operator_ends_a_failover_whose_target_is_gone() {
    let (primary, target) = (start(""), Primary::new());
    drop((ask_to_take_over(&primary, &target), target));
    primary.client().check("SET a 2", READ_ONLY);
    run(&primary, "REPLICAOF NO ONE ; INCR a");
    assert_eq!(info(&primary, "master_failover_state"), "no-failover");
}
