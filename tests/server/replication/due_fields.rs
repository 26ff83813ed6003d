//! Large hashes whose due fields the sweep has not reached. Commands pass over them, and remove only those they name.

use ruddle_testkit::{Client, Server};

use super::{assert_same, await_info, await_step, info, replica_of, start};

const FIELDS: usize = 3000;

/// Adds the fields `1` to `3000`, which are due by the time it returns. Nothing sweeps them.
fn add_due_fields(client: &mut Client, key: &str) {
    client.check("DEBUG SET-ACTIVE-EXPIRE 0", "+OK");
    let add = format!("for i = 1, {FIELDS} do redis.call('hsetex', KEYS[1], 'px', 1, 'fields', 1, i, 7) end");
    client.call(&["EVAL", &format!("{add} redis.call('set', 'clock', 1, 'px', 1)"), "1", key]);
    client.check_eventually("EXISTS clock", "0");
}

fn expired(server: &Server) -> usize {
    info(server, "expired_subkeys").parse().unwrap()
}

#[test]
fn reads_pass_over_due_fields_and_remove_none() {
    let primary = start("");
    let replica = replica_of(&primary, "");
    primary.client().check("HSET h live 1", "1");
    add_due_fields(&mut primary.client(), "h");
    await_step(&primary, &replica);
    for mut client in [primary.client(), replica.client()] {
        for (command, reply) in [
            ("HGET h 1", "nil"),
            ("HMGET h 2 live", r#"[nil, "1"]"#),
            ("HEXISTS h 3", "0"),
            ("HSTRLEN h 4", "0"),
            ("HTTL h FIELDS 2 5 live", "[-2, -1]"),
            ("HLEN h", "1"),
            ("HKEYS h", r#"["live"]"#),
            ("HGETALL h", r#"["live", "1"]"#),
            ("HRANDFIELD h", r#""live""#),
            ("HRANDFIELD h 5", r#"["live"]"#),
            ("HRANDFIELD h -2", r#"["live", "live"]"#),
            ("HSCAN h 0 COUNT 5000", r#"["0", ["live", "1"]]"#),
            ("EXISTS h", "1"),
        ] {
            client.check(command, reply);
        }
        let first_page = "EVAL_RO \"return redis.call('hscan', KEYS[1], 0)[1] ~= '0'\" 1 h";
        client.check(first_page, "1");
    }
    primary.client().check("SADD names h", "1");
    primary.client().check("SORT names BY nosort GET *->1 GET *->live", r#"[nil, "1"]"#);
    assert_eq!(expired(&primary), 0);

    primary.client().check("DEBUG SET-ACTIVE-EXPIRE 1", "+OK");
    await_info(&primary, "expired_subkeys", "3000");
    assert_same(&primary, &replica);
}

#[test]
fn writes_expire_the_fields_that_they_name_on_the_replica_too() {
    let primary = start("");
    let replica = replica_of(&primary, "");
    let mut client = primary.client();
    client.check("HSET h live 1", "1");
    add_due_fields(&mut client, "h");
    let writes = [
        ("HSET h 1 new", "1"),
        ("HSETNX h 2 new", "1"),
        ("HINCRBY h 3 1", "1"),
        ("HINCRBYFLOAT h 4 1.5", "\"1.5\""),
        ("HDEL h 5", "0"),
        ("HGETDEL h FIELDS 1 6", "[nil]"),
        ("HEXPIRE h 100 FIELDS 1 7", "[-2]"),
        ("HPERSIST h FIELDS 1 8", "[-2]"),
        ("HGETEX h PERSIST FIELDS 1 9", "[nil]"),
        ("HSETEX h FXX FIELDS 1 10 new", "0"),
        ("HSETEX h FNX KEEPTTL FIELDS 1 11 new", "1"),
    ];
    for (command, reply) in writes {
        client.check(command, reply);
    }
    assert_eq!(expired(&primary), writes.len());
    client.check("HLEN h", "6");
    assert_same(&primary, &replica);
    assert_eq!(client.run("DEBUG DIGEST-VALUE h"), replica.client().run("DEBUG DIGEST-VALUE h"));
}

#[test]
fn a_hash_with_only_due_fields_is_gone_in_one_step() {
    let primary = start("--notify-keyspace-events Kgh");
    let replica = replica_of(&primary, "");
    let (mut client, mut subscriber) = (primary.client(), primary.client());
    add_due_fields(&mut client, "h");
    await_step(&primary, &replica);
    for (command, reply) in [("EXISTS h", "0"), ("HLEN h", "0"), ("HRANDFIELD h -1", "[]"), ("KEYS *", "[]")] {
        replica.client().check(command, reply);
    }
    subscriber.run("SUBSCRIBE __keyspace@0__:h");
    let offset = || info(&primary, "master_repl_offset").parse::<usize>().unwrap();
    let before = offset();
    client.check("RPUSH h element", "1");
    assert!(offset() < before + 200);
    assert_eq!(expired(&primary), FIELDS);
    for event in ["hexpired", "del"] {
        assert_eq!(subscriber.receive().unwrap().as_items().unwrap()[2].as_str(), Some(event));
    }
    assert_same(&primary, &replica);
}

#[test]
fn a_field_that_becomes_due_fails_a_watch() {
    let server = start("");
    let mut client = server.client();
    client.check("DEBUG SET-ACTIVE-EXPIRE 0", "+OK");
    client.check("EVAL \"for i = 1, 1000 do redis.call('hset', 'h', i, i) end\" 0", "nil");
    client.check("HPEXPIRE h 20 FIELDS 1 1", "[1]");
    client.check("WATCH h", "+OK");
    client.check("SET clock 1 PX 20", "+OK");
    client.check_eventually("EXISTS clock", "0");
    client.check("MULTI", "+OK");
    client.check("EXEC", "nil-array");
}
