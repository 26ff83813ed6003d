//! What replication, and a change of role, do to our commands.

use ruddle_testkit::dataset::{self, Contents, RECIPES};
use ruddle_testkit::{Server, poll};

use super::lease;
use crate::start;

pub fn pair(replica_arguments: &[&str]) -> [Server; 2] {
    let primary = start(&["--repl-diskless-sync-delay", "0"]);
    let replica = start(&[&["--replicaof", "127.0.0.1", &primary.port().to_string()], replica_arguments].concat());
    replica.client().check_eventually("INFO replication", r#"like "*master_link_status:up*""#);
    [primary, replica]
}

#[test]
fn a_replica_gets_everything_and_keeps_the_locks_when_it_takes_over() {
    let [primary, replica] = pair(&["--bf-initial-size", "3"]);
    let (mut client, mut heir) = (primary.client(), replica.client());
    dataset::fill(&mut client, RECIPES);
    dataset::fill(&mut client, "BF.MADD filter ${1..300: item$i}");
    let (token, fence) = (lease(&mut client, "page"), client.run("LOCK.ACQUIRE job ann 600000"));
    client.check("WAIT 1 0", "1");
    Contents::of(primary.client()).check(replica.client());
    heir.check("LOCK.INFO job", r#"["mode", "exclusive", ...]"#);
    for command in
        ["LOCK.ACQUIRE job bob 9", "CACHE.GET page LEASE 9", "ID.NEXT id", "CL.THROTTLE k 1 1 1", "BF.ADD f a"]
    {
        heir.check(command, "like -READONLY*");
    }

    drop(primary);
    heir.check("REPLICAOF NO ONE", "+OK");
    heir.check(&format!("CACHE.FILL page {token} v PX 1000"), "0");
    heir.check("LOCK.ACQUIRE job bob 1000", "nil");
    assert_eq!(heir.run("LOCK.ACQUIRE job ann 1000"), fence);
    heir.check("LOCK.RELEASE job ann", "0");
    assert!(heir.run("LOCK.ACQUIRE job bob 1000") > fence);
}

#[test]
fn a_spell_as_a_replica_voids_tokens_and_ends_waiting_and_renewing() {
    let [first, second] = pair(&[]);
    let (mut client, mut waiter, mut other) = (first.client(), first.client(), second.client());
    let token = lease(&mut client, "page");
    let mut keeper = first.client();
    keeper.check("LOCK.ACQUIRE job ann 1500 KEEPALIVE", "1..");
    waiter.send_raw(b"CACHE.GET page LEASE 1000 WAIT 0\r\n").unwrap();
    client.check_eventually("INFO clients", r#"like "*blocked_clients:1\r\n*""#);

    // Both handovers go on from the backlog, so no flush does the voiding.
    client.check("FAILOVER", "+OK");
    assert!(waiter.receive().unwrap().as_error().is_some_and(|error| error.starts_with(b"UNBLOCKED")));
    other.check_eventually("INFO replication", r#"like "*role:master*state=online*""#);
    assert_eq!(keeper.receive().unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
    other.check_eventually("EXISTS job", "0");
    client.check_eventually("INFO keyspace", r##""# Keyspace\r\n""##);
    other.check("FAILOVER", "+OK");
    poll(|| client.info("role").filter(|role| role == "master")).unwrap();
    assert_eq!(other.info("sync_full").unwrap(), "0");
    client.check(&format!("CACHE.FILL page {token} stale PX 1000"), "0");
}

#[test]
fn not_even_a_writable_replica_gives_tokens() {
    let [_primary, replica] = pair(&["--replica-read-only", "no"]);
    replica.client().check("CACHE.GET page LEASE 1000", "-READONLY This command needs a primary.");
    replica.client().check("LOCK.ACQUIRE job ann 1000 KEEPALIVE", "-READONLY This command needs a primary.");
}
