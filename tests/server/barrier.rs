//! Nothing leaves a server before the writes that it shows would survive a crash. The disk is simulated.
//!
//! That something has not arrived is shown by a later marker on the same way arriving first.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use ruddle_persist::storage::{Fault, Simulated};
use ruddle_testkit::cluster::{Cluster, cluster_port};
use ruddle_testkit::transcript::render;
use ruddle_testkit::{Client, PATIENCE, free_port, poll};

use crate::RUDDLE;

/// A server in this process, with an AOF under `appendfsync always`.
struct Primary {
    server: ruddle_server::Server,
    disk: Simulated,
    port: u16,
    http_port: u16,
}

impl Primary {
    fn start(more: &str) -> Self {
        // Another process can take a port between our choosing it and the server binding it.
        let attempt = || {
            let (port, http_port, disk) = (cluster_port(), free_port().unwrap(), Simulated::default());
            let text = format!(
                "bind 127.0.0.1\nport {port}\nhttp-port {http_port}\nsave \"\"\nappendonly yes\nappendfsync always\n\
                 threads 2\nrepl-diskless-sync-delay 0\n{more}"
            );
            let settings = ruddle_config::load(&["-".into()], text.as_bytes()).unwrap().settings;
            let server = ruddle_server::Server::start_on(settings, Arc::new(disk.clone()));
            server.map(|server| Self { server, disk, port, http_port })
        };
        attempt().or_else(|_| attempt()).unwrap()
    }

    fn client(&self) -> Client {
        Client::connect(self.port).unwrap()
    }

    /// Sends a command whose reply cannot leave, and returns once it is in the log.
    fn write_unanswered(&self, command: &[&str]) -> Client {
        let log = self.server.engine().keyspace.log();
        let (before, mut writer) = (log.last_held(), self.client());
        writer.send(command).unwrap();
        poll(|| (log.last_held() > before).then_some(())).expect("the command runs");
        writer
    }

    fn http(&self, path: &str) -> String {
        let (mut socket, mut text) = (TcpStream::connect(("127.0.0.1", self.http_port)).unwrap(), String::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
        socket.read_to_string(&mut text).unwrap();
        text
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        self.disk.hold_syncs(false);
        self.disk.hold_thread(None);
    }
}

fn subscriber(mut client: Client, channel: &str) -> Client {
    client.run(&format!("SUBSCRIBE {channel}"));
    client
}

#[track_caller]
fn next_message(subscriber: &mut Client) -> String {
    subscriber.receive().unwrap().as_items().unwrap()[2].as_str().unwrap().into()
}

const SET_AND_PUBLISH: &str = "redis.call('SET', KEYS[1], 'secret') redis.call('PUBLISH', 'c', 'written')";

#[test]
fn a_failed_write_reaches_no_replica_and_no_subscriber_until_the_disk_is_mended() {
    let primary = Primary::start("");
    let replica = crate::start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    let (mut client, mut copy) = (primary.client(), replica.client());
    client.check("SET before v", "+OK");
    copy.check_eventually("GET before", r#""v""#);
    let mut subscriber = subscriber(primary.client(), "c");

    primary.disk.fail_after(0, Fault::Lasting);
    assert!(primary.client().try_call(&["EVAL", SET_AND_PUBLISH, "1", "k"]).is_err());
    client.check("GET before", r#""v""#);
    client.check("PUBLISH c marker", "1");
    assert_eq!(next_message(&mut subscriber), "marker");

    // A new replica is turned away meanwhile.
    let late = crate::start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    late.client().check_eventually("INFO replication", r#"like "*master_link_error:*MISCONF*""#);
    // The timeout gives the stream a moment in which it would have gone out.
    client.check("WAIT 3 200", "0..2");
    copy.check("EXISTS k", "0");
    late.client().check("EXISTS k", "0");

    primary.disk.mend();
    assert_eq!(next_message(&mut subscriber), "written");
    copy.check_eventually("GET k", r#""secret""#);
    late.client().check_eventually("GET k", r#""secret""#);
}

#[test]
fn a_slow_sync_holds_up_only_what_shows_its_write() {
    let primary = Primary::start("slowlog-log-slower-than 0");
    let (target, mut client) = (crate::start(&[]), primary.client());
    // Any one key in 32,768 shares its place in the table of last writes with `k`, so one of two may have to wait.
    client.check("MSET first 1 second 1", "+OK");

    primary.disk.hold_syncs(true);
    let mut writer = primary.write_unanswered(&["SET", "k", "secret"]);
    let mut readers = ["first", "second"].map(|key| {
        let mut reader = primary.client();
        reader.send(&["GET", key]).unwrap();
        reader
    });
    let brief = std::time::Duration::from_millis(10);
    poll(|| readers.iter_mut().find_map(|reader| reader.receive_within(brief).ok())).expect("a read goes on");

    let overview = primary.http("/api/overview");
    assert!(overview.contains("connected_clients") && overview.contains("MSET"), "{overview}");
    assert!(!overview.contains("secret") && !overview.contains(r#""keys"3"#), "{overview}");

    let mut mover = primary.client();
    mover.send(&["MIGRATE", "127.0.0.1", &target.port().to_string(), "k", "0", "60000", "COPY"]).unwrap();
    assert!(mover.receive_within(20 * brief).is_err());
    target.client().check("EXISTS k", "0");

    primary.disk.hold_syncs(false);
    assert_eq!([&mut writer, &mut mover].map(|client| render(&client.receive().unwrap())), ["+OK", "+OK"]);
    target.client().check("GET k", r#""secret""#);
    assert!(primary.http("/api/overview").contains("secret"));
}

#[test]
fn the_probes_and_the_metrics_tell_of_a_disk_that_hangs_or_fails() {
    let await_problem = |primary: &Primary, problem: &str| {
        let line = format!(r#"redis_problem{{problem="{problem}",impact="not_ready"}} 1"#);
        poll(|| primary.http("/readyz").ends_with("MISCONF\n").then_some(())).expect("it is not ready");
        assert!(primary.http("/metrics").contains(&line) && primary.http("/api/overview").contains(problem));
        assert!(primary.http("/livez").ends_with("OK\n") && primary.http("/writez").ends_with("MISCONF\n"));
    };
    // One hangs in a sync, and a worker of the other in a write.
    let (syncing, writing) = (Primary::start(""), Primary::start("appendfsync everysec"));
    syncing.disk.hold_syncs(true);
    writing.disk.hold_thread(Some("ruddle-worker"));
    let _writers = [&syncing, &writing].map(|primary| primary.write_unanswered(&["SET", "k", "v"]));
    await_problem(&syncing, "disk_hangs");
    await_problem(&writing, "disk_hangs");
    writing.disk.hold_thread(None);
    poll(|| writing.http("/writez").ends_with("OK\n").then_some(())).expect("it takes writes again");

    writing.disk.fail_after(0, Fault::Lasting);
    assert!(writing.client().try_call(&["SET", "k", "w"]).is_err());
    await_problem(&writing, "disk_fails");
}

#[test]
fn a_full_sync_waits_for_the_writes_in_its_snapshot() {
    let primary = Primary::start("");
    let mut client = primary.client();
    primary.disk.hold_syncs(true);
    let _writer = primary.write_unanswered(&["SET", "k", "secret"]);
    let replica = crate::start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    // The timeout gives the snapshot a moment in which it would have gone out.
    client.check("WAIT 1 300", "0");
    replica.client().check("EXISTS k", "0");
    primary.disk.hold_syncs(false);
    replica.client().check_eventually("GET k", r#""secret""#);
}

#[test]
fn migrate_sends_no_write_that_is_lost() {
    let (primary, target) = (Primary::start(""), crate::start(&[]));
    primary.disk.hold_syncs(true);
    let _writer = primary.write_unanswered(&["SET", "k", "secret"]);
    let mut mover = primary.client();
    mover.send(&["MIGRATE", "127.0.0.1", &target.port().to_string(), "k", "0", "60000"]).unwrap();
    primary.disk.fail_after(0, Fault::Lasting);
    primary.disk.hold_syncs(false);
    assert!(render(&mover.receive().unwrap()).starts_with("-MISCONF"));
    target.client().check("EXISTS k", "0");
}

#[test]
fn a_message_crosses_the_bus_only_when_its_write_is_synced() {
    let primary = Primary::start("cluster-enabled yes");
    let other = crate::start(&["--cluster-enabled", "yes"]);
    let mut client = primary.client();
    client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    client.check(&format!("CLUSTER MEET 127.0.0.1 {}", other.port()), "+OK");
    for mut node in [primary.client(), other.client()] {
        node.check_eventually("CLUSTER INFO", r#"like "*cluster_state:ok*cluster_known_nodes:2*""#);
    }
    let mut subscriber = subscriber(other.client(), "c");
    poll(|| {
        client.run("PUBLISH c hello");
        subscriber.receive_within(std::time::Duration::from_millis(100)).ok()
    });
    client.run("PUBLISH c ready");
    while next_message(&mut subscriber) != "ready" {}

    primary.disk.fail_after(0, Fault::Lasting);
    assert!(primary.client().try_call(&["EVAL", SET_AND_PUBLISH, "1", "k"]).is_err());
    client.run("PUBLISH c marker");
    assert_eq!(next_message(&mut subscriber), "marker");
    primary.disk.mend();
    assert_eq!(next_message(&mut subscriber), "written");
}

/// Closes without a reply, and not just after a time without one.
#[track_caller]
fn assert_closed(client: &mut Client) {
    let error = client.receive().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_demoted_primary_confirms_no_write_that_it_still_held() {
    let (primary, successor) = (Primary::start(""), crate::start(&[]));
    let (mut operator, mut waiter) = (primary.client(), primary.client());
    operator.check("SET before v", "+OK");
    waiter.send(&["BLPOP", "q", "0"]).unwrap();
    operator.check_eventually("INFO clients", r#"like "*blocked_clients:1*""#);
    primary.disk.hold_syncs(true);
    let mut holder = primary.write_unanswered(&["LOCK.ACQUIRE", "l", "a", "90000"]);
    let mut pusher = primary.write_unanswered(&["LPUSH", "q", "job"]);
    operator.send_raw(format!("SET own v\r\nREPLICAOF 127.0.0.1 {}\r\n", successor.port()).as_bytes()).unwrap();
    [&mut holder, &mut pusher, &mut waiter].into_iter().for_each(assert_closed);
    primary.disk.hold_syncs(false);
    assert_eq!([(); 2].map(|()| render(&operator.receive().unwrap())), ["+OK"; 2]);
}

#[test]
fn a_watched_primary_gives_up_a_write_that_hangs_before_it_hears_of_a_successor() {
    let primary = Primary::start("");
    let _replica = crate::start(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    let _sentinel = subscriber(primary.client(), "__sentinel__:hello");
    primary.client().check_eventually("INFO replication", r#"like "*state=online*""#);
    primary.disk.hold_syncs(true);
    assert_closed(&mut primary.write_unanswered(&["SET", "k", "v"]));
}

#[test]
fn held_writes_are_given_up_when_a_slot_is_taken_away_but_not_when_a_move_ends() {
    let (primary, other) = (Primary::start("cluster-enabled yes"), crate::start(&["--cluster-enabled", "yes"]));
    let (mut client, mut taker) = (primary.client(), other.client());
    let id = taker.run("CLUSTER MYID").as_str().unwrap().to_owned();
    // With the higher epoch, the taker keeps a slot whatever heartbeats are under way.
    taker.check("CLUSTER SET-CONFIG-EPOCH 2", "+OK");
    client.check("CLUSTER SET-CONFIG-EPOCH 1", "+OK");
    client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
    client.check(&format!("CLUSTER MEET 127.0.0.1 {}", other.port()), "+OK");
    client.check_eventually(&format!("CLUSTER SETSLOT 0 MIGRATING {id}"), "+OK");
    taker.check_eventually("CLUSTER INFO", r#"like "*cluster_state:ok*""#);
    client.check_eventually("SET b before", "+OK");
    let mut take = |slot: u16| taker.check(&format!("CLUSTER SETSLOT {slot} NODE {id}"), "+OK");

    // Only the AOF hangs. The bus hears nothing while it waits to save `nodes.conf`.
    primary.disk.hold_thread(Some("aof-sync"));
    let mut writer = primary.write_unanswered(&["SET", "b", "kept"]);
    take(0);
    // This key has slot 0. A redirection that waits for the barrier must not hold up the test.
    let is_redirected = || {
        let mut reader = primary.client();
        reader.send(&["GET", "06S"]).unwrap();
        let reply = reader.receive_within(std::time::Duration::from_millis(100)).ok()?;
        render(&reply).starts_with("-MOVED 0 ").then_some(())
    };
    poll(is_redirected).expect("the slot moves");
    primary.disk.hold_thread(None);
    assert_eq!(render(&writer.receive().unwrap()), "+OK");

    primary.disk.hold_thread(Some("aof-sync"));
    let mut writer = primary.write_unanswered(&["SET", "b", "lost"]);
    take(3300);
    assert_closed(&mut writer);
}

#[test]
fn replies_about_libraries_wait_for_their_changes() {
    let primary = Primary::start("");
    primary.disk.hold_syncs(true);
    let library = "#!lua name=l\nredis.register_function('f', function() end)";
    let _loader = primary.write_unanswered(&["FUNCTION", "LOAD", library]);
    let requests = [&["FUNCTION", "LOAD", library][..], &["FUNCTION", "DELETE", "n"], &["FUNCTION", "STATS"]];
    let readers = requests.map(|request| {
        let mut reader = primary.client();
        reader.send(request).unwrap();
        assert!(reader.receive_within(std::time::Duration::from_millis(100)).is_err(), "{request:?}");
        reader
    });
    primary.disk.hold_syncs(false);
    for (mut reader, part) in readers.into_iter().zip(["already exists", "not found", "libraries_count"]) {
        assert!(render(&reader.receive().unwrap()).contains(part));
    }
}

#[test]
fn a_script_that_never_ends_has_published_nothing() {
    let arguments = ["--appendonly", "yes", "--appendfsync", "always", "--busy-reply-threshold", "50"];
    let mut cluster = Cluster::start(RUDDLE, 2, 0, &arguments).unwrap();
    let mut subscriber = subscriber(cluster.nodes[1].client(), "c");
    // The first node has the slot of `b`.
    let mut spinner = cluster.nodes[0].client();
    spinner.send(&["EVAL", &format!("{SET_AND_PUBLISH} while true do end"), "1", "b"]).unwrap();
    cluster.nodes[0].client().check_eventually("PING", "like -BUSY *");
    cluster.nodes[0].kill();
    cluster.nodes[1].client().run("PUBLISH c marker");
    assert_eq!(next_message(&mut subscriber), "marker");
    cluster.nodes[0].restart().unwrap();
    cluster.nodes[0].client().check_eventually("EXISTS b", "0");
}

#[test]
fn a_job_does_not_overtake_the_invalidation_or_the_message_before_it() {
    let server = crate::start(&[]);
    let (mut waiter, mut writer) = (server.client(), server.client());
    for command in ["HELLO 3", "CLIENT TRACKING ON", "SUBSCRIBE c"] {
        waiter.run(command);
    }
    for _ in 0..20 {
        waiter.run("GET k");
        waiter.send(&["BLPOP", "q", "0"]).unwrap();
        poll(|| (writer.info("blocked_clients")? == "1").then_some(())).unwrap();
        writer.send_raw(b"SET k v\r\nPUBLISH c before\r\nLPUSH q job\r\nPUBLISH c after\r\n").unwrap();
        for word in ["invalidate", "before", "job", "after"] {
            let received = render(&waiter.receive().unwrap());
            assert!(received.contains(word), "{received} came in place of {word}");
            writer.receive().unwrap();
        }
    }
}

#[test]
fn a_script_reads_no_ttl_beyond_the_one_that_was_set() {
    let server = crate::start(&["--threads", "2", "--busy-reply-threshold", "0"]);
    let (mut runner, mut writer) = (server.client(), server.client());
    let script = "local function now() local time = redis.call('TIME') return time[1] + time[2] / 1e6 end \
                  local start = now() while now() < start + 0.3 do end return redis.call('PTTL', 'k')";
    writer.check("SET k v PX 100000", "+OK");
    runner.send(&["EVAL", script, "0"]).unwrap();
    let ttl = poll(|| {
        writer.check("SET k v PX 100000", "+OK");
        runner.receive_within(std::time::Duration::from_millis(5)).ok()?.as_integer()
    });
    assert!(ttl.is_some_and(|ttl| (1..=100_000).contains(&ttl)), "{ttl:?}");
}

#[test]
fn a_search_waits_for_the_writes_that_it_shows() {
    let primary = Primary::start("");
    primary.client().check("FT.CREATE index SCHEMA text TEXT", "+OK");

    primary.disk.hold_syncs(true);
    let _writer = primary.write_unanswered(&["HSET", "k", "text", "secret"]);
    // Neither of them reads the key, and the second finds the index settled.
    let mut readers =
        [&["FT.SEARCH", "index", "secret", "LIMIT", "0", "0"][..], &["FT.INFO", "index"]].map(|command| {
            let mut reader = primary.client();
            reader.send(command).unwrap();
            assert!(reader.receive_within(std::time::Duration::from_millis(100)).is_err());
            reader
        });

    primary.disk.hold_syncs(false);
    assert_eq!(render(&readers[0].receive().unwrap()), "[1]");
}

#[test]
fn a_waiter_is_not_told_of_a_lock_that_may_be_lost() {
    let primary = Primary::start("");
    let (mut client, mut subscriber) = (primary.client(), subscriber(primary.client(), "c"));
    client.check("LOCK.ACQUIRE l ann 600000", "1..");
    client.check("LOCK.ACQUIRE l bob 600000 NOTIFY c 600000", "nil");

    primary.disk.fail_after(0, Fault::Lasting);
    assert!(primary.client().try_call(&["LOCK.RELEASE", "l", "ann"]).is_err());
    client.check("PUBLISH c marker", "1");
    assert_eq!(next_message(&mut subscriber), "marker");
    primary.disk.mend();
    assert_eq!(next_message(&mut subscriber), "bob");
}
