//! A slow command holds up only those who need its shards. Here it never ends, so an answer shows that.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use ruddle_testkit::{Client, Server, poll};

use crate::start;

/// A `MIGRATE` of `slow` that holds its shard until this is dropped.
struct HungMigration {
    _target: TcpStream,
    _client: Client,
}

fn hang_migration(server: &Server) -> HungMigration {
    let (listener, mut client) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.client());
    client.check("SET slow v", "+OK");
    let port = listener.local_addr().unwrap().port().to_string();
    client.send(&["MIGRATE", "127.0.0.1", &port, "slow", "0", "600000"]).unwrap();
    let (mut target, _) = listener.accept().unwrap();
    target.read_exact(&mut [0]).unwrap();
    HungMigration { _target: target, _client: client }
}

/// Reads 64 keys on connections of their own, and waits for all but the few that may share a slow command's shards.
#[track_caller]
fn assert_reads_go_on(server: &Server) {
    let ask = |number| {
        let mut client = server.client();
        client.send(&["GET", &format!("key{number}")]).unwrap();
        client
    };
    let mut waiting: Vec<_> = (0..64).map(ask).collect();
    let few_are_left = poll(|| {
        waiting.retain_mut(|client| client.receive_within(Duration::from_millis(1)).is_err());
        (waiting.len() <= 10).then_some(())
    });
    assert!(few_are_left.is_some(), "{} of 64 reads are held up", waiting.len());
}

#[test]
fn those_who_wait_for_a_slow_command_hold_up_nobody() {
    let server = start(&["--threads", "2"]);
    let migration = hang_migration(&server);
    let commands: [&[&str]; 6] = [
        &["GET", "slow"],
        &["DBSIZE"],
        &["KEYS", "*"],
        &["RANDOMKEY"],
        &["EVAL", "return 1", "1", "slow"],
        &["SORT", "slow", "BY", "weight_*"],
    ];
    let mut waiting = commands.map(|command| {
        let mut client = server.client();
        client.send(command).unwrap();
        client
    });
    // However often their timers fire meanwhile, they must not take the global lock.
    assert!(waiting.iter_mut().all(|client| client.receive_within(Duration::from_millis(30)).is_err()));
    server.client().check("EVAL 'return 1' 0", "1");
    assert_reads_go_on(&server);
    drop(migration);
    for client in &mut waiting {
        client.receive().unwrap();
    }
}

#[test]
fn a_snapshot_that_waits_for_one_shard_keeps_no_other() {
    let server = start(&["--threads", "2"]);
    let migration = hang_migration(&server);
    let mut saver = server.client();
    saver.send(&["SAVE"]).unwrap();
    assert!(saver.receive_within(Duration::from_millis(100)).is_err());
    assert_reads_go_on(&server);
    drop(migration);
    assert_eq!(saver.receive().unwrap().as_str(), Some("OK"));
}

#[test]
fn a_command_that_keeps_its_thread_busy_stops_no_other_thread() {
    let server = start(&["--threads", "4", "--proto-max-bulk-len", "1000000gb"]);
    let mut slow = server.client();
    slow.check("SETRANGE long 3000000 x", "3000001");
    // It takes minutes, and the server is killed long before that.
    slow.send(&["LCS", "long", "long", "LEN"]).unwrap();
    assert!(slow.receive_within(Duration::from_millis(50)).is_err());
    assert_reads_go_on(&server);
    server.client().check("WAIT 1 10", "0");
}

#[test]
fn a_lock_that_is_kept_alive_outlasts_a_stall_longer_than_its_lease() {
    let server = start(&["--threads", "1"]);
    let (mut holder, mut rival) = (server.client(), server.client());
    let token = holder.run("LOCK.ACQUIRE l ann 30 KEEPALIVE");
    // The rival, a plain read and the timers each get to be the first after a stall.
    for first in ["LOCK.ACQUIRE l bob 60000", "EXISTS l", "WAIT 1 150"] {
        rival.send_raw(format!("DEBUG SLEEP 0.1\r\n{first}\r\n").as_bytes()).unwrap();
        rival.receive().unwrap();
        rival.receive().unwrap();
        rival.check("LOCK.ACQUIRE l bob 60000", "nil");
        assert_eq!(holder.run("LOCK.ACQUIRE l ann 30"), token);
    }
    drop(holder);
    rival.check("LOCK.ACQUIRE l bob 60000 WAIT 0", "1..");
}
