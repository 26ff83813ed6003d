//! Reservations under races, in a cluster, and at their limit. Their replies are in the transcripts.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use ruddle_testkit::cluster::Cluster;
use ruddle_testkit::transcript::render;
use ruddle_testkit::{Client, Server};

use crate::{RUDDLE, in_parallel, start};

fn subscribe(mut client: Client, channel: &str) -> Client {
    client.check(&format!("SUBSCRIBE {channel}"), r#"["subscribe", *, 1]"#);
    client
}

#[track_caller]
fn assert_told(subscriber: &mut Client, owner: &str) {
    assert_eq!(render(&subscriber.receive().unwrap()), format!(r#"["message", "turns", "{owner}"]"#));
}

/// Nobody polls here, so a message that is never sent leaves the test hanging.
#[test]
fn no_turn_is_missed_and_a_lock_has_one_holder() {
    let server = start(&["--threads", "4"]);
    let (inside, last_token) = (AtomicI64::new(0), AtomicI64::new(0));
    in_parallel(&server, 8, |owner, mut client| {
        let mut subscriber = subscribe(server.client(), &format!("turns{owner}"));
        for _ in 0..100 {
            let how = if fastrand::bool() { "WAIT 0".into() } else { format!("NOTIFY turns{owner} 600000") };
            let mut ask = || client.run(&format!("LOCK.ACQUIRE l {owner} 600000 {how}")).as_integer();
            let token = ask().unwrap_or_else(|| {
                subscriber.receive().unwrap();
                ask().expect("a caller who is told has the lock")
            });
            assert!(inside.fetch_add(1, SeqCst) == 0 && last_token.swap(token, SeqCst) < token);
            client.run("PING");
            inside.fetch_sub(1, SeqCst);
            client.check(&format!("LOCK.RELEASE l {owner}"), "0");
        }
    });
    server.client().check("DBSIZE", "0");
}

/// The key `b` lies in slot 3300, which the first of two primaries has.
#[test]
fn any_node_of_a_cluster_tells_the_caller_and_a_slot_that_has_moved_gives_no_lock() {
    let cluster = Cluster::start(RUDDLE, 2, 0, &[]).unwrap();
    let (mut owner, mut subscriber) = (cluster[0].client(), subscribe(cluster[1].client(), "turns"));
    owner.check("LOCK.ACQUIRE b ann 600000", "1..");
    owner.check("LOCK.ACQUIRE b bob 600000 NOTIFY turns 600000", "nil");
    owner.check("LOCK.ACQUIRE b cy 600000 NOTIFY turns 600000", "nil");
    owner.check("LOCK.RELEASE b ann", "0");
    assert_told(&mut subscriber, "bob");

    cluster[1].client().check(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", cluster[0].id), "+OK");
    owner.check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", cluster[1].id), "+OK");
    owner.check(&format!("MIGRATE 127.0.0.1 {} b 0 20000", cluster[1].port), "+OK");
    assert_told(&mut subscriber, "cy");
    owner.check("DBSIZE", "0");
    owner.check("LOCK.ACQUIRE b cy 600000 NOTIFY turns 600000", "like -ASK 3300*");
}

#[test]
fn a_replica_gets_a_lock_that_was_handed_over_and_hands_over_none_itself() {
    let [primary, replica]: [Server; 2] = super::roles::pair(&[]);
    let (mut client, mut heir) = (primary.client(), replica.client());
    let mut subscriber = subscribe(primary.client(), "turns");
    client.check("LOCK.ACQUIRE l ann 600000", "1..");
    client.check("LOCK.ACQUIRE l bob 600000 NOTIFY turns 600000", "nil");
    client.check("LOCK.ACQUIRE l cy 600000 NOTIFY turns 600000", "nil");
    client.check("LOCK.RELEASE l ann", "0");
    assert_told(&mut subscriber, "bob");
    client.check("FAILOVER", "+OK");
    heir.check_eventually("INFO replication", r#"like "*role:master*state=online*""#);
    heir.check("LOCK.RELEASE l bob", "0");
    assert_told(&mut subscriber, "cy");
    client.check("EXISTS l", "0");
}

#[test]
fn reservations_are_limited_and_those_who_have_one_keep_it() {
    let server = start(&[]);
    let mut client = server.client();
    // Each of these counts for 1,000.
    let ask = |n: usize| format!("LOCK.ACQUIRE l {n:03}{} 600000 NOTIFY turns 600000", "x".repeat(999 * 1024));
    client.check("LOCK.ACQUIRE l ann 600000", "1..");
    let mut call = |n| render(&client.call(&Vec::from_iter(ask(n).split(' '))));
    assert!((0..100).all(|n| call(n) == "nil"));
    assert_eq!([call(100), call(0)], ["-ERR at most 100000 callers can wait with NOTIFY", "nil"]);
    assert_eq!(client.info("reservations").unwrap(), "100000");
    client.check("DEL l", "1");
    assert_eq!(client.info("reservations").unwrap(), "99000");
}
