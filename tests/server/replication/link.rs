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
