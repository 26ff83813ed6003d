//! Clients that ask for more than they read.

#![cfg(target_os = "linux")]

use std::net::Shutdown;

use ruddle_testkit::{Client, Server, Value, poll};

use crate::start;

fn peak_mb(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let kb = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kb.unwrap().parse::<usize>().unwrap() >> 10
}

/// A server in which the string `k` and the field `f` of the hash `h` hold the returned value.
fn start_with_value(len: usize, arguments: &[&str]) -> (Server, Client, String) {
    let server = start(&[&["--threads", "2"], arguments].concat());
    let (mut admin, value) = (server.client(), "0123456789".repeat(len / 10));
    admin.call(&["SET", "k", &value]);
    admin.call(&["HSET", "h", "f", &value]);
    (server, admin, value)
}

/// Waits until so many clients have output that they do not take, and no more requests are run.
fn await_stalled(admin: &mut Client, count: usize) {
    let mut before = Vec::new();
    let stalled = poll(|| {
        let list = admin.run("CLIENT LIST");
        let waiting = list.as_str()?.lines().filter(|line| line.contains("events=rw"));
        let now: Vec<_> = waiting.map(|line| line.split_once("tot-net-in").unwrap().1.to_owned()).collect();
        (std::mem::replace(&mut before, now) == before && before.len() == count).then_some(())
    });
    assert!(stalled.is_some(), "{} of {count} have stalled", before.len());
}

fn reader(server: &Server, requests: &str) -> Client {
    let mut client = server.client();
    client.send_raw(requests.as_bytes()).unwrap();
    client
}

#[test]
fn a_short_range_does_not_keep_its_string_alive() {
    let (server, mut admin, _) = start_with_value(16_000_000, &[]);
    let _reader = reader(&server, &"GETRANGE k 0 39999\r\n".repeat(2000));
    await_stalled(&mut admin, 1);
    admin.check("DEL k h", "2");
    let is_freed = poll(|| admin.info("used_memory")?.parse::<usize>().ok().filter(|&used| used < 12 << 20));
    assert!(is_freed.is_some());
}

#[test]
fn a_set_of_integers_that_is_named_many_times_takes_no_memory_for_each() {
    let server = start(&[]);
    let (mut client, numbers) = (server.client(), (0..512).map(|number| number.to_string()).collect::<Vec<_>>());
    client.check(&format!("SADD i {}", numbers.join(" ")), "512");
    let (before, keys) = (peak_mb(&server), " i".repeat(4000));
    assert_eq!(client.run(&format!("SUNION{keys}")), client.run("SMEMBERS i"));
    client.check(&format!("SDIFFSTORE none{keys}"), "0");
    assert!(peak_mb(&server) < before + 16, "from {before} MB to {}", peak_mb(&server));
}

#[test]
fn slow_readers_cost_little_whatever_they_ask_for() {
    for (len, clients, requests) in [
        (1_000_000, 40, "GET k\r\n".repeat(1000)),
        (1_000_000, 40, "HGET h f\r\n".repeat(1000)),
        (20_000, 10, "GET k\r\n".repeat(5000)),
        (5000, 10, "GET k\r\n".repeat(20_000)),
        (5000, 10, "MGET k k k k k k k k k k\r\n".repeat(2000)),
        (1_000_000, 4, format!("MGET{}\r\n", " k".repeat(500))),
        (4000, 4, format!("MGET{}\r\n", " k".repeat(20_000))),
        (20_000, 4, format!("HMGET h{}\r\n", " f".repeat(5000))),
        (1_000_000, 4, format!("MULTI\r\n{}EXEC\r\n", "GET k\r\nGETRANGE k 1 -1\r\n".repeat(100))),
        (1_000_000, 1, "GET k\r\nAPPEND k x\r\n".repeat(300)),
    ] {
        let (server, mut admin, _) = start_with_value(len, &[]);
        let before = peak_mb(&server);
        let _readers: Vec<_> = (0..clients).map(|_| reader(&server, &requests)).collect();
        await_stalled(&mut admin, clients);
        let (grown, used) = (peak_mb(&server) - before, admin.info("used_memory").unwrap().parse::<usize>().unwrap());
        assert!(grown < 32 && used < 32 << 20, "{grown} MB, {used} bytes for {len} bytes and {:?}", &requests[..20]);
    }
}

#[test]
fn each_of_very_many_slow_readers_holds_a_few_kilobytes() {
    let (server, mut admin, _) = start_with_value(4000, &["--unixsocket", "ruddle.sock"]);
    let before = peak_mb(&server);
    // A Unix socket takes far less than a TCP connection before it is full.
    let connect = |_| {
        let mut socket = std::os::unix::net::UnixStream::connect(server.dir().join("ruddle.sock")).unwrap();
        std::io::Write::write_all(&mut socket, "GET k\r\n".repeat(1000).as_bytes()).unwrap();
        socket
    };
    let _readers: Vec<_> = (0..400).map(connect).collect();
    await_stalled(&mut admin, 400);
    assert!(peak_mb(&server) - before < 32, "{} MB", peak_mb(&server) - before);
}

#[test]
fn a_slow_reader_gets_values_as_they_were_and_then_they_are_freed() {
    for appendonly in ["no", "yes"] {
        let (server, mut admin, value) = start_with_value(2_000_000, &["--appendonly", appendonly]);
        let request = format!("MULTI\r\nMGET{}\r\nHGET h f\r\nEXEC\r\nGET k\r\n", " k".repeat(20));
        let (mut patient, gone) = (reader(&server, &request), reader(&server, &request));
        await_stalled(&mut admin, 2);
        admin.check("SETRANGE k 0 changed", "2000000");
        admin.check("DEL k h", "2");
        drop(gone);
        let replies: Vec<_> = (0..5).map(|_| patient.receive().unwrap()).collect();
        let [strings, field] = replies[3].as_items().unwrap() else { panic!("EXEC has two replies") };
        assert_eq!(strings.as_items().unwrap().iter().filter(|it| it.as_str() == Some(&value)).count(), 20);
        assert!(field.as_str() == Some(&value) && replies[4].as_str().is_none());
        let mut data = || admin.info("used_memory_dataset").unwrap().parse::<usize>().unwrap();
        assert!(poll(|| (data() < 100_000).then_some(())).is_some());
    }
}

#[test]
fn a_client_may_write_very_many_requests_and_half_close_before_it_reads() {
    let (server, _, value) = start_with_value(1000, &[]);
    let before = peak_mb(&server);
    let mut client = reader(&server, &"GET k\r\n".repeat(100_000));
    client.stream().shutdown(Shutdown::Write).unwrap();
    assert!((0..100_000).all(|_| client.receive().unwrap().as_str() == Some(&value)));
    assert!(client.receive().is_err());
    assert!(peak_mb(&server) - before < 32, "{} MB", peak_mb(&server) - before);
}

#[test]
fn requests_that_are_longer_than_their_replies_do_not_wait() {
    let (server, mut admin, _) = start_with_value(10, &["--client-query-buffer-limit", "1mb"]);
    let _deaf = reader(
        &server,
        &(format!("*2\r\n$4\r\nECHO\r\n$1000\r\n{}\r\n", "x".repeat(1000)).repeat(30_000) + "SET done 1\r\n"),
    );
    admin.check_eventually("GET done", "\"1\"");
}

#[test]
fn the_requests_that_wait_count_against_the_input_limit() {
    let (server, mut admin, _) = start_with_value(1_000_000, &["--client-query-buffer-limit", "1mb"]);
    let (mut deaf, requests) = (server.client(), "GET k\r\n".repeat(100_000));
    assert!((0..1000).any(|_| deaf.send_raw(requests.as_bytes()).is_err()));
    assert_eq!(admin.info("client_query_buffer_limit_disconnections").unwrap(), "1");
}

#[test]
fn writes_that_wait_are_run_when_the_client_closes_or_times_out() {
    for times_out in [false, true] {
        let (server, mut admin, _) = start_with_value(1_000_000, &[]);
        let requests = "GET k\r\n".repeat(100) + "CLIENT REPLY OFF\r\n" + &"GET k\r\nINCR n\r\n".repeat(1000);
        let deaf = reader(&server, &requests);
        await_stalled(&mut admin, 1);
        admin.check("GET n", "nil");
        if times_out {
            admin.check("CONFIG SET timeout 1", "+OK");
        } else {
            drop(deaf);
        }
        // A new connection for each look, which cannot time out itself.
        let look = |request: &[&str]| server.client().try_call(request).ok();
        assert!(poll(|| look(&["GET", "n"]).filter(|n| n.as_str() == Some("1000"))).is_some());
        assert!(poll(|| look(&["CLIENT", "LIST"]).filter(|it| !it.as_str().unwrap().contains("cmd=incr"))).is_some());
    }
}

#[test]
fn a_subscriber_that_is_behind_is_still_heard() {
    let (server, mut admin, value) = start_with_value(1_000_000, &[]);
    let mut subscriber = server.client();
    subscriber.run("SUBSCRIBE news");
    for _ in 0..20 {
        assert_eq!(admin.call(&["PUBLISH", "news", &value]), Value::Integer(1));
    }
    subscriber.send_raw(b"PING\r\n").unwrap();
    admin.check_eventually("CLIENT LIST TYPE pubsub", r#"like "*cmd=ping*""#);
    subscriber.send_raw(b"UNSUBSCRIBE\r\n").unwrap();
    admin.check_eventually("PUBSUB CHANNELS", "[]");
}
