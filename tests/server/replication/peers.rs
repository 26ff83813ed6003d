//! What replicas of other servers are sent, and what they are not. The interop suite has the real ones.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use super::mock::{Wire, snapshot_of};
use super::*;

const QUIET: &str = "--repl-ping-replica-period 1000";
const UNKNOWN: &str = "capa psync2";
const VALKEY: &str = "version 9.1.0";

/// The answer to a replica that says this and then asks for the stream.
fn ask(primary: &Server, options: &str, position: &str) -> String {
    let mut wire = Wire::to(primary);
    wire.send(&format!("REPLCONF {options} ; PSYNC {position}"));
    assert_eq!(wire.line(), "+OK");
    wire.line()
}

fn position(primary: &Server) -> String {
    format!("{} {}", info(primary, "master_replid"), info(primary, "master_repl_offset").parse::<u64>().unwrap() + 1)
}

#[test]
fn a_peer_gets_no_snapshot_that_it_cannot_load() {
    let primary = start("");
    let library = r##"FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() end)""##;
    for (write, peer, reason) in [
        (dataset::OWN_FILTER, VALKEY, "Valkey 9.1: it cannot load the dictionaries of suggestions or Bloom filters"),
        ("SELECT 2 ; HSETEX h EX 9000 FIELDS 1 f v", "version 8.1.0", "hash fields that expire in database 2"),
        ("HSETEX h EX 9000 FIELDS 1 f v", UNKNOWN, "Redis 6.2 (assumed): it cannot load the hash fields"),
        (library, UNKNOWN, "it cannot load functions"),
    ] {
        run(&primary, write);
        let (granted, answer) = (syncs(&primary), ask(&primary, peer, "? -1"));
        assert!(answer.starts_with("-NOMASTERLINK ") && answer.contains(reason), "{answer}");
        assert_eq!(syncs(&primary), granted);
        let cause = reason.rsplit(": ").next().unwrap();
        primary.client().check("INFO replication", &format!(r#"like "*refused_replica?:ip=127.0.0.1,*{cause}*""#));
        assert!(primary.log().contains(cause), "{}", primary.log());

        assert!(snapshot_of(&primary).starts_with(b"REDIS"), "a backup takes everything");
        run(&primary, "FLUSHALL ; FUNCTION FLUSH");
        assert!(ask(&primary, peer, "? -1").starts_with("+FULLRESYNC"));
        assert_eq!(info(&primary, "refused_replicas"), "0");
    }
}

#[test]
fn what_is_written_while_a_peer_waits_for_its_snapshot_counts_too() {
    let primary = start("--repl-diskless-sync-delay 1000");
    let mut wire = Wire::to(&primary);
    wire.send("REPLCONF capa eof ; PSYNC ? -1");
    assert_eq!(wire.line(), "+OK");
    await_info(&primary, "connected_slaves", "1");
    run(&primary, "BF.ADD filter item ; CONFIG SET repl-diskless-sync-delay 0");
    assert_eq!(wire.rest().trim_ascii(), b"");
}

#[test]
fn a_snapshot_is_broken_off_if_the_peer_might_misread_it() {
    let primary = start("--repl-diskless-sync no");
    run(&primary, dataset::DISPUTED_SIZE);
    let mut wire = Wire::to(&primary);
    wire.send("PSYNC ? -1");
    let received = wire.rest();
    assert!(!received.contains(&b'$'), "{}", received.escape_ascii());
    assert!(info(&primary, "refused_replica0").contains("pack differently"));
    Wire::replica_of(&primary, "version 8.1.0");
}

#[test]
fn a_peer_is_dropped_before_a_command_that_it_cannot_apply_and_not_synced_over_and_over() {
    let primary = start(QUIET);
    run(&primary, "XADD s 1-1 f v ; XGROUP CREATE s g 0");
    let mut own = Wire::replica_of(&primary, "capa ruddle");
    let mut drop_valkey = || {
        let (valkey, before) = (Wire::replica_of(&primary, VALKEY), position(&primary));
        run(&primary, "XNACK s g FAIL IDS 1 1-1 FORCE");
        own.expect("SELECT 0 ; XNACK s g FAIL IDS 1 1-1 FORCE");
        assert_eq!(valkey.rest(), b"");
        before
    };
    assert!(ask(&primary, VALKEY, &drop_valkey()).starts_with("+FULLRESYNC"));
    assert!(primary.log().contains("it cannot apply this \"XNACK\""), "{}", primary.log());

    // By now the wait is longer than any test.
    let before = (0..5).map(|_| drop_valkey()).last().unwrap();
    let answer = ask(&primary, VALKEY, &before);
    assert!(answer.starts_with("-NOMASTERLINK") && answer.ends_with("waits 1024 seconds"), "{answer}");
    assert!(ask(&primary, VALKEY, &position(&primary)).starts_with("+CONTINUE"));
}

#[test]
fn the_oldest_peer_gets_shorter_commands_at_the_same_offsets() {
    let primary = start(QUIET);
    let (mut oldest, mut own) = (Wire::replica_of(&primary, UNKNOWN), Wire::replica_of(&primary, "capa ruddle"));
    run(&primary, "XADD s 1-1 f v ; XGROUP CREATE s g 0 ENTRIESREAD 0 ; XREADGROUP GROUP g c NOACK STREAMS s >");
    run(&primary, "XSETID s 2-0 ENTRIESADDED 9 ; XCFGSET s IDMP-MAXSIZE 5 ; SPUBLISH news item");
    let start = "SELECT 0 ; XADD s 1-1 f v";
    oldest.expect(&format!("{start} ; XGROUP CREATE s g 0 ; MULTI ; XGROUP SETID s g 1-1"));
    oldest.expect("XGROUP CREATECONSUMER s g c ; EXEC ; XSETID s 2-0 ; PING ; SPUBLISH news item");
    assert!(primary.log().contains("gets of xsetid only what Redis 6.2 (assumed) knows"), "{}", primary.log());
    own.expect(&format!("{start} ; XGROUP CREATE s g 0 ENTRIESREAD 0 ; MULTI ; XGROUP SETID s g 1-1 ENTRIESREAD 1"));
}

#[test]
fn a_shard_message_in_a_transaction_ends_the_link_of_a_peer_that_might_discard_all_of_it() {
    let primary = start(QUIET);
    let (unknown, mut valkey) = (Wire::replica_of(&primary, UNKNOWN), Wire::replica_of(&primary, VALKEY));
    run(&primary, "MULTI ; SET k v ; SPUBLISH news item ; EXEC");
    valkey.expect("SELECT 0 ; MULTI ; SET k v ; SPUBLISH news item ; EXEC");
    assert_eq!(unknown.rest(), b"");
    assert!(info(&primary, "refused_replica0").contains("SPUBLISH"));
}

#[test]
fn a_peer_that_has_not_counted_its_databases_gets_only_the_assumed_ones() {
    let primary = start(&format!("{QUIET} --databases 32"));
    let peer = Wire::replica_of(&primary, VALKEY);
    run(&primary, "SELECT 16 ; SET k v");
    assert_eq!(peer.rest(), b"");
    assert!(ask(&primary, VALKEY, "? -1").ends_with("it has no database 16"));
    run(&primary, "CONFIG SET repl-assumed-databases 32");
    assert!(ask(&primary, VALKEY, "? -1").starts_with("+FULLRESYNC"));
}

#[test]
fn a_replica_is_asked_for_its_release_and_never_given_a_password() {
    let primary = start("--masterauth secret --repl-assumed-release 7.0");
    let bulk = |text: &str| format!("${}\r\n{text}\r\n*0\r\n", text.len());
    let (known, unknown) = ("-ERR wrong number of arguments\r\n", "-ERR unknown command\r\n");
    let locked = "-NOAUTH\r\n".repeat(2);
    let knowing =
        |count: usize| format!("{locked}{known}{unknown}{}{}", known.repeat(count), unknown.repeat(7 - count + 5));
    let (redis_8, open_7) = (" capa rdb-channel-repl", bulk("redis_version:7.4.7\r\nmaster_link_status:down"));
    for (said, answers, expected) in [
        ("", open_7.clone(), "Redis 7.4"),
        (redis_8, open_7, "Redis 8.0 (assumed)"),
        ("", bulk("redis_version:8.8.0\r\nrole:master"), "Redis 7.0 (assumed)"),
        ("", knowing(2), "Redis 7.2"),
        (" ip-address 127.0.0.1", knowing(3), "Redis 7.4"),
        (" ip-address 127.0.0.2", knowing(3), "Redis 7.0 (assumed)"),
        (redis_8, knowing(7), "Redis 8.8"),
        (redis_8, knowing(2), "Redis 8.0 (assumed)"),
        ("", knowing(7), "Redis 7.0 (assumed)"),
        ("", format!("{locked}{}", known.repeat(9)), "Redis 7.0 (assumed)"),
        ("", "HTTP/1.1 400 Bad Request\r\n".into(), "Redis 7.0 (assumed)"),
    ] {
        let (listener, mut wire) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), Wire::to(&primary));
        let port = listener.local_addr().unwrap().port();
        wire.send(&format!("REPLCONF listening-port {port} capa eof capa psync2{said} ; PSYNC ? -1"));
        let (mut callback, mut asked) = (listener.accept().unwrap().0, String::new());
        callback.write_all(answers.as_bytes()).unwrap();
        callback.read_to_string(&mut asked).unwrap();
        assert!(asked.contains("INFO") && !asked.contains("secret"), "{asked}");
        assert_eq!(wire.line(), "+OK");
        assert!(wire.line().starts_with("+FULLRESYNC"));
        assert_eq!(info(&primary, "replica_server0"), expected);
        drop(wire);
        await_info(&primary, "connected_slaves", "0");
    }
}

#[test]
fn a_peer_gets_the_types_of_the_modules_that_it_has() {
    let primary = start(QUIET);
    let open = |release: &str, module: &str| {
        let text = format!("redis_version:{release}\r\nmaster_link_status:down\r\nmodule:name={module},api=1");
        format!("${}\r\n{text}\r\n*0\r\n", text.len())
    };
    let (known, unknown, locked) = ("-ERR wrong number of arguments\r\n", "-ERR unknown command\r\n", "-NOAUTH\r\n");
    let with_password = |series: &str| {
        [locked, locked, known, unknown, &known.repeat(7), unknown, unknown, series, unknown, unknown].concat()
    };
    let connect = |answers: &str| {
        let (listener, mut wire) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), Wire::to(&primary));
        let port = listener.local_addr().unwrap().port();
        wire.send(&format!("REPLCONF listening-port {port} capa eof capa psync2 capa rdb-channel-repl ; PSYNC ? -1"));
        let mut callback = listener.accept().unwrap().0;
        callback.write_all(answers.as_bytes()).unwrap();
        callback.read_to_end(&mut Vec::new()).unwrap();
        assert_eq!(wire.line(), "+OK");
        wire.line()
    };
    run(&primary, "TS.ADD series 1 1 ; CONFIG SET repl-assumed-release 8.8");
    for (answers, is_admitted) in [
        (open("8.8.0", "timeseries,ver=80800"), true),
        (open("8.8.0", "timeseries,ver=11202"), false),
        (open("8.8.0", "bf,ver=80800"), false),
        (with_password(locked), true),
        (with_password(unknown), false),
        ("HTTP/1.1 400 Bad Request\r\n".into(), false),
    ] {
        let answer = connect(&answers);
        let is_named = answer.ends_with("the time series in database 0 without a recent module timeseries");
        assert!(if is_admitted { answer.starts_with("+FULLRESYNC") } else { is_named }, "{answers}: {answer}");
    }

    // The value reaches only the replica that has the module, also as a payload.
    run(&primary, "FLUSHALL");
    let without = Wire::replica_of(&primary, UNKNOWN);
    run(&primary, "CONFIG SET repl-assumed-modules timeseries");
    let mut with = Wire::replica_of(&primary, UNKNOWN);
    run(&primary, "TS.CREATE series");
    assert_eq!(without.rest(), b"");
    with.expect("SELECT 0");
    assert!(with.command().starts_with("TS.CREATE series"));
    let restore = r#"EVAL "return redis.call('RESTORE', 'copy', 0, redis.call('DUMP', 'series'))" 0"#;
    run(&primary, restore);
    assert!(with.command().starts_with("RESTORE copy 0 "));
}

#[test]
fn a_redis_with_search_gets_the_indexes_behind_its_snapshot() {
    let primary = start(&format!("{QUIET} --repl-assumed-release 8.8 --repl-assumed-modules search"));
    run(
        &primary,
        "FT.CREATE i SCHEMA t TEXT ; FT.ALTER i SCHEMA ADD n NUMERIC ; FT.SYNUPDATE i g b a ; FT.ALIASADD j i",
    );
    run(&primary, "FT.DICTADD d y x");
    let mut wire = Wire::replica_of(&primary, UNKNOWN);
    let commands = std::iter::repeat_with(|| wire.command()).filter(|command| command.starts_with("FT."));
    let expected = [
        "FT._CREATEIFNX i SCHEMA t TEXT",
        "FT._ALTERIFNX i SCHEMA ADD n NUMERIC",
        "FT.SYNUPDATE i g a b",
        "FT._ALIASADDIFNX j i",
        "FT.DICTADD d x y",
    ];
    assert_eq!(Vec::from_iter(commands.take(5)), expected);
}
