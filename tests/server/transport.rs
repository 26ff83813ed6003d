//! How bytes get in and out: sockets, large values, and clients that misbehave.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use ruddle_testkit::{PATIENCE, Value};

use crate::start;

#[test]
fn a_unix_socket_serves_and_a_half_closed_client_gets_its_replies() {
    let server = start(&["--unixsocket", "ruddle.sock"]);
    let mut socket = UnixStream::connect(server.dir().join("ruddle.sock")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(b"SETRANGE big 3000000 x\r\nGET big\r\n").unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    let mut replies = Vec::new();
    socket.read_to_end(&mut replies).unwrap();
    assert!(replies.starts_with(b":3000001\r\n$3000001\r\n\0") && replies.ends_with(b"\0x\r\n"));
}

#[test]
fn a_string_holds_512_mb_and_no_more() {
    let server = start(&["--save", ""]);
    let mut client = server.client();
    let value = (0..=255).collect::<Vec<u8>>().repeat(2 << 20);
    assert_eq!(client.call(&[b"SET", &b"big"[..], &value]), Value::simple("OK"));
    client.check("GETRANGE big 536870909 -1", r#""\xfd\xfe\xff""#);
    client.check("APPEND big x", "-ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    client.send_raw(b"*2\r\n$4\r\nECHO\r\n$536870913\r\n").unwrap();
    assert_eq!(client.receive().unwrap(), Value::Error("ERR Protocol error: invalid bulk length".into()));
    server.client().check("STRLEN big", "536870912");
}

#[test]
fn a_client_may_write_a_long_pipeline_before_it_reads() {
    let server = start(&[]);
    let (mut client, text) = (server.client(), "x".repeat(1000));
    client.send_raw(format!("ECHO {text}\r\n").repeat(20_000).as_bytes()).unwrap();
    assert!((0..20_000).all(|_| client.receive().unwrap().as_str() == Some(&text)));
}

#[test]
fn input_over_the_limit_closes_only_that_connection() {
    let server = start(&["--client-query-buffer-limit", "1mb"]);
    let (mut greedy, mut other) = (server.client(), server.client());
    assert!(greedy.try_call(&["SET", "key", &"x".repeat(8 << 20)]).is_err());
    other.check("EXISTS key", "0");
    assert_eq!(other.info("client_query_buffer_limit_disconnections").as_deref(), Some("1"));
}

#[test]
fn garbage_harms_no_other_connection() {
    let (server, mut rng) = (start(&[]), fastrand::Rng::with_seed(1));
    let mut bystander = server.client();
    bystander.check("SET kept value", "+OK");
    let pieces = ["*", "$", "\r\n", "\n", "-1", "2", "99999999999", "GET", "\"", " ", "\0", "x"];
    for _ in 0..300 {
        let garbage: String = (0..rng.usize(..40)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        server.client().send_raw(garbage.as_bytes()).unwrap();
    }
    bystander.check("GET kept", "\"value\"");
}

#[test]
fn keys_that_nobody_reads_expire() {
    let server = start(&[]);
    let mut client = server.client();
    let fill: String = (0..20_000).map(|key| format!("SET key:{key} value PX 1\r\n")).collect();
    client.send_raw(fill.as_bytes()).unwrap();
    assert!((0..20_000).all(|_| client.receive().unwrap() == Value::simple("OK")));
    client.check_eventually("DBSIZE", "0");
    assert_eq!(client.info("expired_keys").as_deref(), Some("20000"));
}

#[test]
fn long_strings_arrive_as_they_were_read_however_the_socket_takes_them() {
    for appendonly in ["no", "yes"] {
        let server = start(&["--appendonly", appendonly]);
        let mut client = server.client();
        for len in [40_000, 20_000_000] {
            let mut value = "0123456789".repeat(len / 10);
            assert_eq!(client.call(&["SET", "long", &value]), Value::simple("OK"));
            let requests =
                "GET long\r\nPING\r\nCLIENT REPLY SKIP\r\nGET long\r\nGET long\r\nSETRANGE long 0 x\r\nGET long\r\n";
            client.send_raw(requests.as_bytes()).unwrap();
            assert!(client.receive().unwrap().as_str() == Some(&value));
            assert_eq!(client.receive().unwrap(), Value::simple("PONG"));
            assert!(client.receive().unwrap().as_str() == Some(&value));
            assert_eq!(client.receive().unwrap(), Value::Integer(len as i64));
            value.replace_range(..1, "x");
            assert!(client.receive().unwrap().as_str() == Some(&value));
        }
    }
}
