//! A replica facing a primary that misbehaves.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};

use super::mock::{self, ID};
use super::*;

fn linked(arguments: &str) -> (mock::Primary, mock::Wire, Server) {
    let (primary, replica) = (mock::Primary::new(), start(arguments));
    let empty = mock::snapshot_of(&replica);
    follow(&replica, primary.port());
    let wire = primary.sync(&empty);
    (primary, wire, replica)
}

#[test]
fn a_command_that_cannot_be_applied_stops_the_link() {
    let cases = [
        ("GRAPH.QUERY g x", "GRAPH.QUERY"),
        ("LPUSH a x", "WRONGTYPE"),
        ("SET a 2 NEWOPTION", "syntax error"),
        ("MSETEX 1 b 2 NEWOPTION PXAT 9999999999999", "syntax error"),
        ("SELECT 99", "out of range"),
        ("EVAL redis.call('SET','b',1)error('halfway') 0", "halfway"),
        ("SHUTDOWN", "SHUTDOWN"),
        ("MULTI ; SET b 1 ; NEWADD v ; EXEC", "NEWADD"),
    ];
    for (command, complaint) in cases {
        let (primary, mut wire, replica) = linked("");
        wire.send(&format!("SET a 1 ; {command} ; SET c 1"));
        await_info(&replica, "master_link_stopped", "1");
        assert!(info(&replica, "master_link_error").contains(complaint), "{command}");
        assert!(replica.log().contains("REPLICATION STOPPED"));
        assert_eq!(info(&replica, "master_link_status"), "down");
        assert_eq!(info(&replica, "slave_priority"), "0");
        replica.client().check("MGET a b c", r#"["1", nil, nil]"#);
        wire.rest();

        follow(&replica, primary.port());
        assert_eq!(primary.accept().1, "PSYNC ? -1");
    }
}

/// Each as some release has logged it, with a read and the reply that it gave there.
const OF_OTHER_RELEASES: [(&str, &str, &str); 11] = [
    ("SET a 1 ; EXPIREAT a 1700000000000000000", "PEXPIRETIME a", "2899545218721251328"),
    ("SET b 1 ; EXPIRE b 1700000000000000000", "PEXPIRETIME b", "2899546000000000000..2899550000000000000"),
    ("SET c 10 ; DECRBY c -9223372036854775808", "GET c", r#""-9223372036854775798""#),
    ("RPUSH d x y x ; LREM d -9223372036854775808 x", "LRANGE d 0 -1", r#"["y"]"#),
    ("RPUSH e x y ; LSET e 4294967297 z", "LRANGE e 0 -1", r#"["x", "z"]"#),
    ("XADD k 5-0 a b ; XDEL k 5-0 ; XSETID k 1-0 ; XADD k 2-0 a b", "XRANGE k - +", r#"[["2-0", ["a", "b"]]]"#),
    ("SET j 1 ; SET j 2 ifeq 1 xx PXAT 9999999999999", "PEXPIRETIME j", "9999999999999"),
    ("MSETEX 1 f v ex 100 PXAT 9999999999999", "PEXPIRETIME f", "9999999999999"),
    ("HSETEX g px 100 PXAT 9999999999999 fields 1 f v", "HPEXPIRETIME g FIELDS 1 f", "[9999999999999]"),
    ("HSETEX h PXAT 9225170752895264 fields 1 f v", "HPEXPIRETIME h FIELDS 1 f", "[70368744177663]"),
    ("HSET i f v ; HPEXPIREAT i 9223372036854775000 fields 1 f", "HPEXPIRETIME i FIELDS 1 f", "[70368744177663]"),
];

#[test]
fn what_other_releases_accepted_applies_from_a_link_and_from_an_aof() {
    let writes = OF_OTHER_RELEASES.map(|(writes, ..)| writes).join(" ; ");
    let (_primary, mut wire, replica) = linked("");
    wire.send(&writes);
    let dir = tempfile::TempDir::new().unwrap();
    std::fs::write(dir.path().join("appendonly.aof"), mock::encode(&writes)).unwrap();
    let loaded = Server::start_in(crate::RUDDLE, dir.path(), &["--appendonly", "yes"]).unwrap();
    for (_, read, reply) in OF_OTHER_RELEASES {
        [&replica, &loaded].iter().for_each(|server| server.client().check_eventually(read, reply));
    }
    loaded.client().check("EXPIREAT a 1700000000000000000", "-ERR invalid expire time in 'expireat' command");
}

#[test]
fn commands_that_fail_are_passed_over_on_request_unless_they_select_a_database() {
    let (_primary, mut wire, replica) = linked("--propagation-error-behavior ignore");
    let offset =
        wire.send("SET a 1 ; GRAPH.QUERY g x ; LPUSH a x ; MULTI ; SET b 1 ; NEWADD v ; SET a 2 NEW ; EXEC ; SET c 1");
    replica.client().check_eventually("MGET a b c", r#"["1", "1", "1"]"#);
    await_info(&replica, "master_repl_offset", &offset.to_string());
    assert_eq!(info(&replica, "unexpected_error_replies"), "4");
    assert!(replica.log().contains("GRAPH.QUERY") && replica.log().contains("WRONGTYPE"));

    wire.send("SELECT 99 ; SET a 3");
    await_info(&replica, "master_link_stopped", "1");
    replica.client().check("GET a", r#""1""#);
}

#[test]
fn a_snapshot_with_a_library_that_is_refused_is_not_asked_for_again() {
    let source = start("--rdbchecksum no --rdbcompression no");
    let library = "#!lua name=l\nredis.register_function('f', function() end)";
    assert_eq!(source.client().call(&["FUNCTION", "LOAD", library]).as_str(), Some("l"));
    let mut snapshot = mock::snapshot_of(&source);
    let engine = snapshot.windows(5).position(|bytes| bytes == b"#!lua").unwrap();
    snapshot[engine..][..5].copy_from_slice(b"#!tcl");

    let (primary, replica) = (mock::Primary::new(), start("--rdbchecksum no"));
    run(&replica, "SET a 1");
    follow(&replica, primary.port());
    let mut wire = primary.accept().0;
    wire.write(&[format!("+FULLRESYNC {ID} 0\r\n${}\r\n", snapshot.len()).as_bytes(), &snapshot].concat());
    await_info(&replica, "master_link_stopped", "1");
    assert!(info(&replica, "master_link_error").contains("a function library was refused"));
    replica.client().check("GET a", r#""1""#);
}

#[test]
fn a_client_that_follows_redirects_is_sent_to_the_primary() {
    let (primary, _wire, replica) = linked("");
    let (mut client, redirect) = (replica.client(), format!("-REDIRECT 127.0.0.1:{}", primary.port()));
    for (command, reply) in [
        ("SET a 1", READ_ONLY),
        ("CLIENT CAPA other", "+OK"),
        ("GET a", "nil"),
        ("CLIENT CAPA other REDIRECT", "+OK"),
        ("GET a", &redirect),
        ("PING", "+PONG"),
        ("READONLY", "+OK"),
        ("GET a", "nil"),
        ("SET a 1", &redirect),
        ("REPLICAOF NO ONE", "+OK"),
        ("SET a 1", "+OK"),
    ] {
        client.check(command, reply);
    }
}

#[test]
fn a_refusal_in_the_handshake_is_logged_as_text_and_without_secrets() {
    for (arguments, answers, shown) in [
        ("", "-ERR a\x1b[2J\rb\r\n", r#"PING with "-ERR a\x1b[2J\rb""#),
        ("--hide-user-data-from-log yes", "-ERR no secret\r\n", "PING with -ERR *redacted*"),
        ("--masterauth secret", "+PONG\r\n-ERR unknown command 'AUTH' 'secret'\r\n", r#""-ERR unknown command""#),
    ] {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let replica = start(arguments);
        follow(&replica, listener.local_addr().unwrap().port());
        let mut link = listener.accept().unwrap().0;
        link.write_all(answers.as_bytes()).unwrap();
        await_info(&replica, "master_link_error", shown);
        let log = replica.log();
        assert!(log.contains(shown) && !log.contains("secret"), "{log}");
    }
}

#[test]
fn half_a_transaction_is_neither_applied_nor_counted() {
    let (primary, mut wire, replica) = linked("");
    let offset = wire.send("SELECT 1 ; SET a 1");
    wire.send("MULTI ; INCR a ; SELECT 2 ; SET b 1");
    wire.hang_up();
    let (mut wire, psync) = primary.accept();
    assert_eq!(psync, format!("PSYNC {ID} {}", offset + 1));
    wire.write(b"+CONTINUE\r\n");
    for byte in mock::encode("MULTI ; INCR a ; INCR a ; EXEC") {
        wire.write(&[byte]);
    }
    let mut client = replica.client();
    client.check("SELECT 1", "+OK");
    client.check_eventually("GET a", r#""3""#);
    assert_eq!(client.info("db2"), None);
}

#[test]
fn a_link_killed_in_a_slow_transaction_goes_on_behind_it() {
    let (primary, mut wire, replica) = linked("--busy-reply-threshold 0");
    let slow = "local--[[]]start=os.clock()repeat--[[]]until(os.clock()-start>0.7)";
    let offset = wire.send(&format!("MULTI ; INCR a ; EVAL {slow} 0 ; EXEC"));
    let mut client = replica.client();
    ruddle_testkit::poll(|| client.info("cmdstat_incr")).unwrap();
    client.check("CLIENT KILL TYPE master", "1");
    assert_eq!(primary.accept().1, format!("PSYNC {ID} {}", offset + 1));
}

#[test]
fn the_slot_changes_that_valkey_passes_on_are_left_to_the_bus() {
    let (_primary, mut wire, replica) = linked("");
    wire.send(&format!("CLUSTER SETSLOT 7 MIGRATING {ID} ; SET a 1"));
    replica.client().check_eventually("GET a", r#""1""#);
}

#[test]
fn a_silent_primary_is_dialled_again() {
    let (primary, _wire, replica) = linked("");
    run(&replica, "CONFIG SET repl-timeout 1");
    await_info(&replica, "master_link_error", "repl-timeout");
    run(&replica, "CONFIG SET repl-timeout 60");
    assert_eq!(primary.accept().1, format!("PSYNC {ID} 1"));
}

#[test]
fn only_the_primary_removes_what_is_due() {
    let (_primary, mut wire, replica) = linked("");
    wire.send("SET a 1 PXAT 1 ; HSET h f 1 g 2 ; HPEXPIREAT h 1 FIELDS 1 f ; PFADD p x ; INCR a");
    let mut client = replica.client();
    client.check_eventually("DBSIZE", "3");
    for (command, reply) in [
        ("GET a", "nil"),
        ("EXISTS a", "0"),
        ("TOUCH a", "0"),
        ("TTL a", "-2"),
        ("SORT_RO a", "[]"),
        ("DUMP a", "nil"),
        ("WATCH a", "+OK"),
        ("KEYS a", "[]"),
        ("HGETALL h", r#"["g", "2"]"#),
        ("EVAL_RO \"return redis.call('GET', 'a')\" 0", "nil"),
        ("PFCOUNT p", "1"),
        ("DEBUG RELOAD", "+OK"),
    ] {
        client.check(command, reply);
    }
    wire.send("PERSIST a ; HPERSIST h valkey-takes-any-word 1 f");
    client.check_eventually("HLEN h", "2");
    client.check("GET a", r#""2""#);
    assert_eq!(info(&replica, "expired_keys"), "0");
}

#[test]
fn stale_data_can_be_refused() {
    let (_primary, wire, replica) = linked("--replica-serve-stale-data no");
    let mut client = replica.client();
    client.check("GET a", "nil");
    drop(wire);
    client
        .check_eventually("GET a", "-MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
    client.check("ROLE", r#"["slave", "127.0.0.1", 1.., *, -1]"#);
    client.check("EVAL \"return 1\" 0", "like -MASTERDOWN *");
    client.check(r##"EVAL "#!lua flags=no-writes\nreturn 1" 0"##, "like -MASTERDOWN *allow-stale*");
    client.check(r##"EVAL "#!lua flags=no-writes,allow-stale\nreturn 1" 0"##, "1");
    client.check(r##"EVAL "#!lua flags=no-writes,allow-stale\nreturn redis.call('GET', 'a')" 0"##, "like -ERR *stale*");
    client.check("CONFIG SET replica-serve-stale-data yes", "+OK");
    client.check("GET a", "nil");
}

#[test]
fn nothing_is_kept_of_a_transaction_in_which_a_command_fails() {
    let (_primary, mut wire, mut replica) = linked("--appendonly yes");
    poll(|| (info(&replica, "aof_rewrite_in_progress") == "0").then_some(())).unwrap();
    let members: String = (0..1000).map(|number| format!(" m{number}")).collect();
    wire.send(&format!("SET a old ; SET gone old ; SADD large{members}"));
    let mut subscriber = replica.client();
    subscriber.run("SUBSCRIBE c");
    wire.send(
        "MULTI ; SET a new ; DEL gone ; SET b new ; SADD large new ; PUBLISH c half ; LPUSH a x ; SET c 1 ; EXEC",
    );
    await_info(&replica, "master_link_stopped", "1");
    replica.client().run("PUBLISH c marker");
    assert_eq!(subscriber.receive().unwrap().as_items().unwrap()[2].as_str(), Some("marker"));
    for _ in ["in memory", "from the AOF"] {
        replica.client().check("MGET a gone b c", r#"["old", "old", nil, nil]"#);
        replica.client().check("SCARD large", "1000");
        replica.restart();
    }
}

#[test]
fn a_search_index_follows_redis_and_forgets_what_is_taken_back() {
    let (_primary, mut wire, replica) = linked("--search-timeout 0");
    wire.send("FT._CREATEIFNX i SCHEMA t TEXT ; FT._ALTERIFNX i SCHEMA ADD u TEXT ; FT._ALIASADDIFNX j i");
    wire.send("FT._CREATEIFNX gone SCHEMA t TEXT ; HSET a u old ; HSET b t old ; FT._DROPINDEXIFX gone _FORCEKEEPDOCS");
    wire.send("MULTI ; HSET a u new ; DEL b ; HSET c t new ; LPUSH a x ; EXEC");
    await_info(&replica, "master_link_stopped", "1");
    replica.client().check("FT._LIST", r#"["i"]"#);
    replica.client().check("FT.SEARCH j old NOCONTENT", r#"unordered [2, "a", "b"]"#);
    replica.client().check("FT.SEARCH j new", "[0]");
}

#[test]
fn half_a_transaction_that_cannot_be_taken_back_is_neither_served_nor_saved() {
    let (primary, mut wire, replica) = linked("");
    let empty = mock::snapshot_of(&start(""));
    wire.send("SET a 1 ; MULTI ; FLUSHALL ; SET b 1 ; LPUSH b x ; EXEC");
    await_info(&replica, "master_link_stopped", "1");
    replica.client().check("GET b", "like -MASTERDOWN *");
    replica.client().check("SAVE", "like -*");

    follow(&replica, primary.port());
    let _wire = primary.sync(&empty);
    replica.client().check_eventually("GET b", "nil");
}
