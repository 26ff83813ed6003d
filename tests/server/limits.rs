//! What a client may take: a connection, memory, and the server's time.

use std::io::ErrorKind;

use ruddle_testkit::{Client, Server, Value, poll};

use crate::start;

const FULL: &str = "ERR max number of clients reached";

#[track_caller]
fn await_info(client: &mut Client, field: &str, expected: usize) {
    let reached = poll(|| client.info(field).filter(|found| *found == expected.to_string()));
    assert!(reached.is_some(), "{field} is {:?}, not {expected}", client.info(field));
}

#[track_caller]
fn assert_closed_in_silence(client: &mut Client) {
    assert_eq!(client.receive().err().map(|error| error.kind()), Some(ErrorKind::UnexpectedEof));
}

/// A client that holds `len` bytes of a request that it never completes.
fn hoarder(server: &Server, admin: &mut Client, setup: &str, len: usize) -> Client {
    let mut client = server.client();
    client.check(setup, "+OK");
    let request = format!("*1\r\n$9000000\r\n{}", "x".repeat(len));
    client.send_raw(request.as_bytes()).unwrap();
    let held = format!("qbuf={} ", request.len());
    assert!(poll(|| admin.run("CLIENT LIST").as_str()?.find(&held)).is_some());
    client
}

#[cfg(target_os = "linux")]
fn status_kb(server: &Server, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).unwrap()
}

#[test]
fn a_client_over_maxclients_is_told_so() {
    let server = start(&[]);
    let mut admin = server.client();
    await_info(&mut admin, "connected_clients", 1);
    admin.check("CONFIG SET maxclients 1", "+OK");
    let mut refused = server.client();
    assert_eq!(refused.receive().unwrap(), Value::Error(FULL.into()));
    assert_closed_in_silence(&mut refused);
    await_info(&mut admin, "rejected_connections", 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_without_a_descriptor_is_told_so_and_the_server_recovers() {
    let server = start(&[]);
    let lower =
        std::process::Command::new("prlimit").args(["--nofile=30", &format!("--pid={}", server.pid())]).status();
    assert!(lower.unwrap().success());
    let mut clients: Vec<_> = (0..40).map(|_| server.client()).collect();
    for refused in &mut clients[30..] {
        assert_eq!(refused.receive().unwrap(), Value::Error(FULL.into()));
    }
    clients[0].check("PING", "+PONG");
    clients.clear();
    assert!(poll(|| server.client().try_call(&["PING"]).ok().filter(|it| *it == Value::simple("PONG"))).is_some());
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_connection_takes_under_10_kb() {
    for waiting in ["", "BLPOP queue 0\r\n", "BLPOP queue 0\r\nPING\r\n", "*2\r\n$3\r\nGE"] {
        let server = start(&["--threads", "1"]);
        // A long request and its reply make the buffers resident.
        let (text, mut clients) = ("x".repeat(20_000), Vec::new());
        let mut connect = |count| {
            for _ in 0..count {
                let mut client = server.client();
                client.send_raw(format!("ECHO {text}\r\n{waiting}").as_bytes()).unwrap();
                client.receive().unwrap();
                clients.push(client);
            }
            status_kb(&server, "RssAnon:")
        };
        let before = connect(10);
        assert!(connect(400) < before + 400 * 10, "{waiting:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_quiet_server_returns_the_buffers_of_clients_that_have_gone() {
    let server = start(&[]);
    let (mut admin, resident_kb) = (server.client(), || status_kb(&server, "RssAnon:"));
    let before = resident_kb();
    let hoarders: Vec<_> = (0..12).map(|n| hoarder(&server, &mut admin, "SELECT 0", 8_000_000 + n)).collect();
    assert!(resident_kb() > before + 90_000);
    drop(hoarders);
    assert!(poll(|| (resident_kb() < before + 30_000).then_some(())).is_some(), "{} KB stay", resident_kb());
}

#[test]
fn a_reply_over_the_limit_is_never_built() {
    for (limit, counter) in [
        (["--client-output-buffer-limit", "normal 3mb 0 0"], "client_output_buffer_limit_disconnections"),
        (["--maxmemory-clients", "3mb"], "evicted_clients"),
    ] {
        let server = start(&limit);
        let mut admin = server.client();
        admin.check("SETRANGE big 999999 x", "1000000");
        admin.check("RPUSH list big", "1");
        let requests = [
            format!("MGET{}\r\nSET after 1\r\n", " big".repeat(500)),
            format!("SORT list BY nosort{}\r\n", " GET *".repeat(500)),
            format!("MULTI\r\n{}SET last 1\r\nEXEC\r\n", "GET big\r\n".repeat(500)),
        ];
        for request in &requests {
            let mut greedy = server.client();
            greedy.send_raw(request.as_bytes()).unwrap();
            while let Ok(reply) = greedy.receive() {
                assert!(reply.as_items().is_none());
            }
        }
        await_info(&mut admin, counter, requests.len());
        admin.check("MGET after last", r#"[nil, "1"]"#);
        #[cfg(target_os = "linux")]
        assert!(status_kb(&server, "VmHWM:") < 200_000);
    }
}

#[test]
fn a_script_gets_an_error_for_a_reply_that_it_could_not_hold() {
    let server = start(&["--lua-memory-limit", "4mb"]);
    let mut client = server.client();
    client.check("SETRANGE big 999999 x", "1000000");
    let script = r#"EVAL "return #redis.call('MGET', unpack(ARGV))" 0"#;
    client.check(&format!("{script}{}", " big".repeat(500)), "like -ERR*reply exceeds lua-memory-limit*");
    client.check(&format!("{script} big"), "1");
}

#[test]
fn a_client_that_never_reads_is_closed_at_its_limit() {
    for limit in ["normal 2mb 0 0", "normal 0 2mb 0"] {
        let server = start(&["--client-output-buffer-limit", limit]);
        let (mut admin, mut deaf) = (server.client(), server.client());
        admin.check("SETRANGE big 99999 x", "100000");
        deaf.send_raw("GET big\r\n".repeat(400).as_bytes()).unwrap();
        await_info(&mut admin, "client_output_buffer_limit_disconnections", 1);
        await_info(&mut admin, "connected_clients", 1);
    }
}

#[test]
fn a_subscriber_that_never_reads_is_closed_at_its_limit() {
    for limit in [["--client-output-buffer-limit", "pubsub 1mb 0 0"], ["--maxmemory-clients", "1mb"]] {
        let server = start(&limit);
        let (mut publisher, mut deaf, message) = (server.client(), server.client(), "x".repeat(100_000));
        deaf.run("SUBSCRIBE news");
        assert!((0..1000).any(|_| publisher.call(&["PUBLISH", "news", &message]) == Value::Integer(0)));
    }
}

#[test]
fn a_monitor_that_never_reads_is_closed_at_the_limit_of_subscribers() {
    let server = start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut writer, mut deaf, value) = (server.client(), server.client(), "x".repeat(100_000));
    deaf.check("MONITOR", "+OK");
    assert!((0..1000).any(|_| {
        writer.call(&["SET", "k", &value]);
        writer.info("client_output_buffer_limit_disconnections").unwrap() == "1"
    }));
}

#[test]
fn the_largest_clients_are_evicted_first_unless_they_are_exempt() {
    let server = start(&[]);
    let mut admin = server.client();
    let _exempt = hoarder(&server, &mut admin, "CLIENT NO-EVICT ON", 900_000);
    let mut large = hoarder(&server, &mut admin, "CLIENT NO-EVICT OFF", 600_000);
    let mut small = hoarder(&server, &mut admin, "CLIENT NO-EVICT OFF", 300_000);
    for (limit, evicted, count) in [(1_700_000, &mut large, 1), (1_100_000, &mut small, 2)] {
        admin.check(&format!("CONFIG SET maxmemory-clients {limit}"), "+OK");
        assert_closed_in_silence(evicted);
        await_info(&mut admin, "evicted_clients", count);
    }
    admin.check("CLIENT LIST", r#"like "*flags=e*""#);
}

#[test]
fn queued_commands_watches_and_subscriptions_count_as_memory() {
    let server = start(&["--maxmemory-clients", "200kb"]);
    let padding = "x".repeat(1000);
    for (setup, command, undo) in
        [("MULTI", "GET", "DISCARD"), ("PING", "WATCH", "UNWATCH"), ("PING", "PSUBSCRIBE", "PUNSUBSCRIBE")]
    {
        let mut client = server.client();
        for _ in 0..300 {
            client.run(setup);
            client.call(&[command, &padding]);
            client.run(undo);
        }
        client.run(setup);
        assert!((0..300).any(|number| client.try_call(&[command, &format!("{number}{padding}")]).is_err()));
    }
    await_info(&mut server.client(), "evicted_clients", 3);
}

#[test]
fn one_worker_serves_others_beside_clients_that_stall_never_read_or_flood() {
    let server = start(&["--threads", "1"]);
    let (mut other, mut deaf, mut flooding) = (server.client(), server.client(), server.client());
    let _stalled = hoarder(&server, &mut other, "CLIENT SETNAME stalled", 10);
    other.check("SETRANGE big 999999 x", "1000000");
    deaf.send_raw("GET big\r\n".repeat(30).as_bytes()).unwrap();
    // These arrive in one read, and each spins until it sees the key or has taken a few milliseconds.
    let script = "for i = 1, 3000 do if redis.call('GET', 'stop') then return end end redis.call('INCR', 'spun')";
    let sha = other.call(&["SCRIPT", "LOAD", script]);
    flooding.send_raw(format!("EVALSHA {} 0\r\n", sha.as_str().unwrap()).repeat(300).as_bytes()).unwrap();
    flooding.receive().unwrap();
    other.check("SET stop 1", "+OK");
    (1..300).for_each(|_| drop(flooding.receive().unwrap()));
    assert!(other.run("GET spun").as_str().unwrap().parse::<u32>().unwrap() < 300);
}
