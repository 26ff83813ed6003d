//! Locks and ids on servers whose clocks are set. Only the server's view of the time moves, never the machine's.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use ruddle_testkit::{Client, Server, poll};
use tempfile::TempDir;

const HOUR: i64 = 3600;

static LIBRARY: LazyLock<String> = LazyLock::new(|| {
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/stepped_clock.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/recipes/stepped_clock.c");
    // Another run of the tests may be using the library.
    let built = format!("{library}.{}", std::process::id());
    assert!(Command::new("cc").args(["-shared", "-fPIC", "-o", &built, source]).status().unwrap().success());
    fs::rename(built, library).unwrap();
    library.into()
});

struct Machine {
    server: Server,
    dir: TempDir,
}

fn set_clock(dir: &Path, seconds: i64) {
    symlink(seconds.to_string(), dir.join("next-step")).unwrap();
    fs::rename(dir.join("next-step"), dir.join("clock-step")).unwrap();
}

impl Machine {
    /// Its clock is `seconds` ahead of the true one.
    fn start(seconds: i64, arguments: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        set_clock(dir.path(), seconds);
        fs::write(dir.path().join("run"), format!("LD_PRELOAD='{}' exec '{}' \"$@\"", *LIBRARY, crate::RUDDLE))
            .unwrap();
        let arguments = [&["run", "--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0"], arguments];
        Self { server: Server::start_in("sh", dir.path(), &arguments.concat()).unwrap(), dir }
    }

    fn follow(primary: &Self, seconds: i64) -> Self {
        let replica = Self::start(seconds, &["--replicaof", "127.0.0.1", &primary.server.port().to_string()]);
        replica.server.client().check_eventually("INFO replication", r#"like "*master_link_status:up*""#);
        replica
    }

    fn set_clock(&self, seconds: i64) {
        set_clock(self.dir.path(), seconds);
    }
}

/// Ann took the lock for ten minutes a moment ago.
#[track_caller]
fn assert_still_held(client: &mut Client) {
    client.check("LOCK.ACQUIRE l bob 1000", "nil");
    client.check("LOCK.INFO l", r#"[*, *, *, *, *, *, "ttl", 400000..610000, ...]"#);
}

/// A new token and a new id, which leave no key behind.
fn issue(client: &mut Client) -> (i64, i64) {
    let token = client.run("LOCK.ACQUIRE fence ann 600000").as_integer().unwrap();
    let id = client.run("ID.NEXT id").as_str().unwrap().parse().unwrap();
    client.check("DEL fence id", "2");
    (token, id)
}

#[track_caller]
fn assert_rises(client: &mut Client, last: &mut (i64, i64)) {
    let next = issue(client);
    assert!(next.0 > last.0 && next.1 > last.1, "{next:?} follows {last:?}");
    *last = next;
}

#[test]
fn a_step_neither_ends_nor_lengthens_a_lease_while_other_keys_follow_the_clock() {
    let machine = Machine::start(0, &[]);
    let mut client = machine.server.client();
    client.check("LOCK.ACQUIRE l ann 600000", "1..");
    client.check("CACHE.GET page LEASE 600000", r#"[nil, like "?*"]"#);
    client.check("SET plain v EX 600", "+OK");
    for seconds in [HOUR, -HOUR, 0] {
        // First before the server has looked at its clock, and then after.
        client.check("DEBUG PAUSE-CRON 1", "+OK");
        machine.set_clock(seconds);
        assert_still_held(&mut client);
        client.check("DEBUG PAUSE-CRON 0", "+OK");
        client.check_eventually("PTTL l", "400000..610000");
        assert_still_held(&mut client);
        client.check("CACHE.GET page LEASE 600000", "[nil, nil]");
        client.check("GET plain", "nil");
    }
}

#[test]
fn waiters_are_served_and_leases_renewed_after_a_step_back() {
    let machine = Machine::start(0, &[]);
    let (mut keeper, mut client) = (machine.server.client(), machine.server.client());
    keeper.check("LOCK.ACQUIRE kept ann 6000 KEEPALIVE", "1..");
    client.check("LOCK.ACQUIRE l ann 1000", "1..");
    client.send_raw(b"LOCK.ACQUIRE l bob 1000 WAIT 0\r\n").unwrap();
    machine.set_clock(-HOUR);
    assert!(client.receive().unwrap().as_integer().is_some());
    client.check_eventually("PTTL kept", "1..6100");
    let end = client.run("PEXPIRETIME kept");
    poll(|| (client.run("PEXPIRETIME kept") > end).then_some(())).expect("the lease is renewed");
}

#[test]
fn a_restart_with_another_time_keeps_the_lease() {
    for arguments in [&["--appendonly", "yes"][..], &[]] {
        let mut machine = Machine::start(0, arguments);
        machine.server.client().check("LOCK.ACQUIRE l ann 600000", "1..");
        for seconds in [HOUR, -HOUR] {
            machine.server.client().check("SAVE", "+OK");
            machine.server.kill();
            machine.set_clock(seconds);
            machine.server.restart();
            assert_still_held(&mut machine.server.client());
            machine.server.client().check_eventually("PTTL l", "400000..610000");
        }
    }
}

#[test]
fn tokens_and_ids_rise_through_steps_flushes_and_crashes_with_nothing_saved() {
    let mut machine = Machine::start(0, &[]);
    let mut last = issue(&mut machine.server.client());
    for round in 1..=3 {
        machine.set_clock(-120 * round);
        machine.server.client().check("FLUSHALL", "+OK");
        assert_rises(&mut machine.server.client(), &mut last);
        machine.server.kill();
        machine.set_clock(-120 * round - 60);
        machine.server.restart();
        assert_rises(&mut machine.server.client(), &mut last);
    }
}

#[test]
fn the_data_files_alone_keep_tokens_and_ids_rising() {
    for (arguments, save) in [(&["--appendonly", "yes"][..], "PING"), (&[], "SAVE")] {
        let mut machine = Machine::start(0, arguments);
        let mut last = issue(&mut machine.server.client());
        machine.server.client().run(save);
        machine.server.kill();
        fs::remove_file(machine.dir.path().join("ruddle.clocks")).unwrap();
        machine.set_clock(-HOUR);
        machine.server.restart();
        assert_rises(&mut machine.server.client(), &mut last);
    }
}

#[test]
fn a_replica_with_another_time_takes_over_leases_tokens_and_ids() {
    let primary = Machine::start(0, &[]);
    let mut client = primary.server.client();
    // Two learn of the clocks from the stream, and two from their snapshot.
    let early = [HOUR, -HOUR].map(|seconds| Machine::follow(&primary, seconds));
    client.check("LOCK.ACQUIRE l ann 600000", "1..");
    primary.set_clock(2 * HOUR);
    client.check_eventually("PTTL l", "400000..610000");
    let last = issue(&mut client);
    let late = [3 * HOUR, -HOUR].map(|seconds| Machine::follow(&primary, seconds));
    client.check("WAIT 4 0", "4");
    for replica in early.iter().chain(&late) {
        let mut heir = replica.server.client();
        heir.check("LOCK.INFO l", r#"["mode", "exclusive", ...]"#);
        heir.check("REPLICAOF NO ONE", "+OK");
        assert_still_held(&mut heir);
        heir.check_eventually("PTTL l", "400000..610000");
        assert_rises(&mut heir, &mut last.clone());
    }
}

#[test]
fn a_lock_keeps_its_lease_on_a_move_to_a_server_with_another_time() {
    let source = Machine::start(0, &[]);
    let mut client = source.server.client();
    for seconds in [HOUR, -HOUR] {
        let target = Machine::start(seconds, &[]);
        let token = client.run("LOCK.ACQUIRE l ann 600000");
        // The source has not yet followed a step of its own.
        client.check("DEBUG PAUSE-CRON 1", "+OK");
        source.set_clock(2 * seconds);
        client.check(&format!("MIGRATE 127.0.0.1 {} l 0 60000", target.server.port()), "+OK");
        let mut heir = target.server.client();
        assert_still_held(&mut heir);
        heir.check("LOCK.RELEASE l ann", "0");
        assert!(heir.run("LOCK.ACQUIRE l bob 1000") > token);
    }
}
