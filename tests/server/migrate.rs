//! `MIGRATE` between two servers, and towards a target that misbehaves.

use std::io::{Read, Write};
use std::net::TcpListener;

use ruddle_testkit::{Server, Value};

use crate::start;

fn migrate(target: &Server, rest: &str) -> String {
    format!("MIGRATE 127.0.0.1 {} {rest}", target.port())
}

#[test]
fn keys_move_with_their_deadlines() {
    let (source, target) = (start(&[]), start(&[]));
    let (mut here, mut there) = (source.client(), target.client());
    here.check("SET text v EX 1000", "+OK");
    here.check("SETRANGE large 1000000 x", "1000001");
    here.check("HSET hash f v", "1");
    here.check("HEXPIRE hash 1000 FIELDS 1 f", "[1]");
    here.check(&migrate(&target, "text 0 20000 COPY"), "+OK");
    there.check("TTL text", "900..1000");
    here.check(&migrate(&target, "'' 3 20000 KEYS text missing large hash"), "+OK");
    here.check("DBSIZE", "0");
    here.check(&migrate(&target, "text 0 20000"), "+NOKEY");
    there.check("SELECT 3", "+OK");
    there.check("STRLEN large", "1000001");
    there.check("HTTL hash FIELDS 1 f", "[900..1000]");
    assert_eq!(here.info("migrate_cached_sockets").unwrap(), "1");
}

#[test]
fn only_the_keys_that_arrived_are_deleted_and_logged() {
    let dir = tempfile::tempdir().unwrap();
    let start_source = || Server::start_in(crate::RUDDLE, dir.path(), &["--appendonly", "yes"]).unwrap();
    let (source, target) = (start_source(), start(&[]));
    let (mut here, mut there) = (source.client(), target.client());
    here.check("MSET a 1 b 2 c 3", "+OK");
    there.check("SET b old", "+OK");
    here.check(&migrate(&target, "'' 0 20000 KEYS a b c"), "like -ERR Target instance replied with error: BUSYKEY*");
    there.check("MGET a b c", r#"["1", "old", "3"]"#);
    drop(source);
    let source = start_source();
    source.client().check("KEYS *", r#"["b"]"#);
    source.client().check(&migrate(&target, "b 0 20000 REPLACE"), "+OK");
    there.check("GET b", r#""2""#);
}

#[test]
fn no_key_is_sent_after_a_failed_login_or_select() {
    let (source, target) = (start(&[]), start(&["--requirepass", "secret"]));
    let (mut here, mut there) = (source.client(), target.client());
    here.check("MSET a 1 b 2", "+OK");
    here.check(&migrate(&target, "a 0 20000 AUTH wrong"), "like -ERR Target*WRONGPASS*");
    here.check(&migrate(&target, "a 99 20000 AUTH secret"), "like -ERR Target*DB index is out of range");
    here.check(&migrate(&target, "b 0 20000 AUTH2 default secret"), "+OK");
    // The link that is logged in is not lent to a request without the password.
    here.check(&migrate(&target, "a 0 20000"), "like -ERR Target*NOAUTH*");
    there.check("AUTH secret", "+OK");
    there.check("KEYS *", r#"["b"]"#);
}

#[test]
fn a_link_that_the_target_has_closed_is_replaced() {
    let (source, target) = (start(&[]), start(&[]));
    let mut here = source.client();
    here.check("MSET a 1 b 2", "+OK");
    here.check(&migrate(&target, "a 0 20000"), "+OK");
    target.client().check("CLIENT KILL TYPE normal", "1..");
    here.check(&migrate(&target, "b 0 20000"), "+OK");
}

#[test]
fn a_silent_or_foreign_target_loses_nothing_and_holds_up_only_its_keys() {
    let (source, listener) = (start(&["--threads", "1"]), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port().to_string();
    let (mut here, mut other) = (source.client(), source.client());
    here.check("SET k v", "+OK");
    here.send(&["MIGRATE", "127.0.0.1", &port, "k", "0", "20000"]).unwrap();
    let (mut link, _) = listener.accept().unwrap();
    assert!(link.read(&mut [0; 256]).unwrap() > 0);
    other.check("PING", "+PONG");
    link.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    assert_eq!(here.receive().unwrap(), Value::Error("IOERR error or timeout reading to target instance".into()));
    here.check(&format!("MIGRATE 127.0.0.1 {port} k 0 50"), "like -IOERR error or timeout*");
    let closed = ruddle_testkit::free_port().unwrap();
    here.check(&format!("MIGRATE 127.0.0.1 {closed} k 0 5000"), "-IOERR error or timeout writing to target instance");
    here.check("MIGRATE 127.0.0.1 no-port k 0 50", "-IOERR error or timeout connecting to the client");
    here.check("GET k", r#""v""#);
}

#[test]
fn a_target_that_cannot_read_a_payload_is_offered_older_ones() {
    let (source, listener) = (start(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port().to_string();
    let mut here = source.client();
    ruddle_testkit::dataset::fill(&mut here, "XGROUP CREATE s g 0 MKSTREAM\nXGROUP CREATECONSUMER s g idle");
    here.send(&["MIGRATE", "127.0.0.1", &port, "s", "0", "20000"]).unwrap();
    let (mut link, mut decoder) = (listener.accept().unwrap().0, ruddle_resp::value::Decoder::default());
    let refusal = "-ERR DUMP payload version or checksum are wrong\r\n";
    for (version, answer) in [(11, refusal), (10, refusal), (9, "+OK\r\n")] {
        let request = loop {
            if let Some(request) = decoder.decode().unwrap() {
                break request;
            }
            let mut byte = [0];
            link.read_exact(&mut byte).unwrap();
            decoder.feed(&byte);
        };
        let payload = request.as_items().unwrap()[3].as_bytes().unwrap();
        assert_eq!(payload[payload.len() - 10], version);
        link.write_all(answer.as_bytes()).unwrap();
    }
    assert_eq!(here.receive().unwrap(), Value::simple("OK"));
    here.check("EXISTS s", "0");
}
