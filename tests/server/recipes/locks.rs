use std::io::ErrorKind;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use ruddle_testkit::{Client, poll};

use super::start_logging;
use crate::{in_parallel, start};

#[test]
fn writers_exclude_everybody_and_their_tokens_rise() {
    const WRITER: i64 = 1000;
    let server = start(&["--threads", "4"]);
    let (inside, last_token) = (AtomicI64::new(0), AtomicI64::new(0));
    in_parallel(&server, 12, |owner, mut client| {
        for _ in 0..150 {
            let (mode, weight) = if fastrand::bool() { ("SHARED", 1) } else { ("", WRITER) };
            let wait = fastrand::choice([0, 0, 1]).unwrap();
            let reply = client.run(&format!("LOCK.ACQUIRE l {owner} 600000 {mode} WAIT {wait}"));
            let Some(token) = reply.as_integer() else {
                assert_eq!((wait, reply.as_error()), (1, None));
                continue;
            };
            let others = inside.fetch_add(weight, SeqCst);
            let before = last_token.fetch_max(token, SeqCst);
            client.run("PING");
            inside.fetch_sub(weight, SeqCst);
            client.check(&format!("LOCK.RELEASE l {owner}"), "0");
            assert!(if weight == WRITER { others == 0 && token > before } else { others < WRITER });
        }
    });
    server.client().check("DBSIZE", "0");
}

fn lease_end(client: &mut Client) -> i64 {
    client.run("PEXPIRETIME l").as_integer().unwrap()
}

#[test]
fn keepalive_renews_until_the_connection_ends_and_the_lease_then_runs_out() {
    let server = start(&[]);
    let (mut holder, mut other) = (server.client(), server.client());
    other.check("LOCK.ACQUIRE l first 600000", "1..");
    // Granted by the other's release, so the connection that counts is not the one that runs the command.
    holder.send_raw(b"LOCK.ACQUIRE l ann 3000 KEEPALIVE WAIT 0\r\n").unwrap();
    other.check_eventually("LOCK.INFO l", r#"[*, *, *, *, *, *, *, *, "waiters", 1]"#);
    other.check("LOCK.RELEASE l first", "0");
    let token = holder.receive().unwrap().as_integer().unwrap();
    drop(other);

    let mut other = server.client();
    let first_end = lease_end(&mut other);
    poll(|| (lease_end(&mut other) > first_end + 1500).then_some(())).expect("the lease is renewed twice");
    drop(holder);
    other.check_eventually("INFO clients", r#"like "*connected_clients:1\r\n*""#);
    let last_end = lease_end(&mut other);
    // A token is the time at which it was given.
    let next_token = other.run("LOCK.ACQUIRE l bob 1000 WAIT 0").as_integer().unwrap();
    assert!(next_token > token && next_token / 1000 >= last_end && last_end > first_end);
}

#[test]
fn keepalive_ends_with_a_release_or_reset() {
    let server = start(&[]);
    let mut client = server.client();
    client.run("MULTI");
    for command in ["LOCK.ACQUIRE l ann 300 KEEPALIVE", "LOCK.RELEASE l ann", "LOCK.ACQUIRE l ann 300"] {
        client.check(command, "+QUEUED");
    }
    client.check("EXEC", "[1.., 0, 1..]");
    client.check_eventually("EXISTS l", "0");

    client.send_raw(b"LOCK.ACQUIRE l ann 1000 KEEPALIVE\r\nRESET\r\n").unwrap();
    assert!(client.receive().unwrap().as_integer().is_some() && client.receive().unwrap().as_str() == Some("RESET"));
    client.check_eventually("EXISTS l", "0");
}

#[test]
fn a_connection_is_closed_when_its_lease_cannot_be_kept() {
    let server = start(&[]);
    let mut admin = server.client();
    for cause in ["DEL l", "SWAPDB 0 1", "ACL SETUSER app resetkeys", "CLIENT PAUSE 1200 WRITE"] {
        admin.check("ACL SETUSER app on nopass +@all ~*", "+OK");
        let mut holder = server.client();
        holder.check("AUTH app x", "+OK");
        holder.check("LOCK.ACQUIRE l ann 600 KEEPALIVE WAIT 0", "1..");
        admin.run(cause);
        assert_eq!(holder.receive().unwrap_err().kind(), ErrorKind::UnexpectedEof, "{cause}");
        admin.check_eventually("EXISTS l", "0");
    }
}

#[test]
fn a_lost_lease_that_was_taken_again_is_kept() {
    let server = start(&[]);
    let mut client = server.client();
    client.run("MULTI");
    for command in ["LOCK.ACQUIRE l ann 3000 KEEPALIVE", "DEL l", "LOCK.ACQUIRE l ann 3000 KEEPALIVE"] {
        client.check(command, "+QUEUED");
    }
    client.check("EXEC", "[1.., 1, 1..]");
    let first_end = lease_end(&mut client);
    poll(|| (lease_end(&mut client) > first_end).then_some(())).expect("the lease is renewed");
}

#[test]
fn readers_are_renewed_together() {
    let server = start(&[]);
    let mut client = server.client();
    for (owner, lease_ms) in [("ann", 600_000), ("bob", 3000)] {
        client.check(&format!("LOCK.ACQUIRE l {owner} {lease_ms} SHARED KEEPALIVE"), "1..");
    }
    let first_end = lease_end(&mut client);
    poll(|| (lease_end(&mut client) > first_end).then_some(())).expect("the long lease goes along with the short one");
}

#[test]
fn holders_survive_a_crash() {
    let dir = tempfile::tempdir().unwrap();
    let server = start_logging(dir.path(), &[]);
    let mut client = server.client();
    let token = client.run("LOCK.ACQUIRE l ann 600000 SHARED");
    client.check("LOCK.ACQUIRE l ann 600000 SHARED REENTRANT", "1..");
    client.check("LOCK.ACQUIRE l bob 900000 SHARED", "1..");
    client.check("LOCK.RELEASE l bob", "0");
    let end = lease_end(&mut client);
    drop(server);

    let server = start_logging(dir.path(), &[]);
    let mut client = server.client();
    assert_eq!((lease_end(&mut client), client.run("LOCK.ACQUIRE l ann 1 SHARED")), (end, token));
    client.check("LOCK.ACQUIRE l bob 1000", "nil");
    client.check("LOCK.RELEASE l ann", "1");
}

#[test]
fn a_connection_that_keeps_a_lease_is_not_idle() {
    let server = start(&["--timeout", "1"]);
    let mut keeper = server.client();
    keeper.check("LOCK.ACQUIRE l ann 600000 KEEPALIVE", "1..");
    for _ in 0..2 {
        assert_eq!(server.client().receive().unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
    keeper.check("LOCK.RELEASE l ann", "0");
}
