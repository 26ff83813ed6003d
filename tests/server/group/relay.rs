//! Clients that know nothing of groups, on a follower.

use ruddle_testkit::Value;

use super::*;

#[test]
fn a_follower_answers_as_the_leader_would() {
    let group = Group::start("");
    let [leader, follower, other] = group.roles();
    let mut client = group[follower].client();
    client.check("SELECT 3", "+OK");
    client.check("HELLO 3 SETNAME me", "{\"proto\": 3, ...}");
    client.check("HSET h f v", "1");
    client.check("HGETALL h", "{\"f\": \"v\"}");
    client.check("CLIENT GETNAME", "\"me\"");
    client.check("EVAL \"return redis.call('INCR', KEYS[1])\" 1 n", "1");
    client.check("INCR h", "like -WRONGTYPE*");
    client.check("NOSUCH", "like -ERR unknown command*");
    let mut direct = group[leader].client();
    direct.check("SELECT 3", "+OK");
    direct.check("GET n", "\"1\"");

    client.check("WATCH n", "+OK");
    direct.check("INCR n", "2");
    for (command, reply) in [("MULTI", "+OK"), ("INCR n", "+QUEUED"), ("EXEC", "null")] {
        client.check(command, reply);
    }
    for (command, reply) in [("MULTI", "+OK"), ("INCR n", "+QUEUED"), ("SELECT 0", "+QUEUED"), ("EXEC", "[3, +OK]")] {
        client.check(command, reply);
    }

    client.send(&["BLPOP", "jobs", "0"]).unwrap();
    group[leader].await_field("blocked_clients", "1");
    group[other].client().check("RPUSH jobs one", "1");
    expect(&mut client, "[\"jobs\", \"one\"]");

    client.check("CLIENT TRACKING ON", "+OK");
    client.check("GET cached", "null");
    group[other].client().check("SET cached v", "+OK");
    expect(&mut client, "push[\"invalidate\", [\"cached\"]]");

    client.check("SUBSCRIBE news", "push[\"subscribe\", \"news\", 1]");
    group[other].client().check("PUBLISH news hello", "1");
    expect(&mut client, "push[\"message\", \"news\", \"hello\"]");
    client.check("QUIT", "+OK");
    assert_closed(&mut client);
}

#[test]
fn a_pipeline_keeps_its_order_across_both_servers() {
    let group = Group::start("");
    let follower = &group[group.roles()[1]];
    let (mut client, rounds) = (follower.client(), 300);
    client.send_raw("INCR n\r\nCONFIG GET port\r\nGET n\r\nPING\r\n".repeat(rounds).as_bytes()).unwrap();
    for round in 1..=rounds {
        expect(&mut client, &round.to_string());
        expect(&mut client, &format!("[\"port\", \"{}\"]", follower.server.port()));
        expect(&mut client, &format!("\"{round}\""));
        expect(&mut client, "+PONG");
    }
}

#[test]
fn a_value_of_many_pieces_passes_both_ways() {
    let group = Group::start("");
    let [_, follower, other] = group.roles();
    let value: Vec<u8> = (0..6_000_000u32).map(|n| (n % 251) as u8).collect();
    assert_eq!(group[follower].client().call(&[&b"SET"[..], b"k", &value]).as_str(), Some("OK"));
    assert!(group[other].client().run("GET k").as_bytes() == Some(&value[..]));
    group.await_whole();
    assert!(group[other].reader().run("GET k").as_bytes() == Some(&value[..]));
}

#[test]
fn a_client_has_the_rights_of_its_user_on_the_leader() {
    let group = Group::start("--user reader on >pw ~* +@read");
    let [_, follower, _] = group.roles();
    let mut client = group[follower].client();
    client.check("SET k v", "+OK");
    client.check("AUTH reader pw", "+OK");
    client.check("GET k", "\"v\"");
    client.check("SET k w", "like -NOPERM*");
    client.check("GROUP RELAY 1 2 3 4 5 6 7 8 9 10 11 12 13", "like -NOPERM*");

    group[follower].client().check("ACL SETUSER local on >pw ~* +@all", "+OK");
    let mut client = group[follower].client();
    client.check("AUTH local pw", "+OK");
    client.check("SET k w", "like -WRONGPASS*");
    assert_closed(&mut client);
    group[follower].client().check("GET k", "\"v\"");
}

#[test]
fn only_readonly_clients_read_a_followers_own_data() {
    let group = Group::start("");
    let [leader, follower, _] = group.roles();
    group[leader].client().check("SET k v", "+OK");
    group.await_whole();
    group[follower].await_field("group_serves_reads", "1");
    let mut reader = group[follower].reader();
    reader.check("GET k", "\"v\"");
    assert_eq!(group[leader].number("keyspace_hits"), 0);
    reader.check("SET k w", "+OK");
    reader.check("READWRITE", "+OK");
    reader.check("GET k", "\"w\"");
    assert_eq!(group[leader].number("keyspace_hits"), 1);
}

#[test]
fn keyspace_events_reach_a_subscriber_on_any_member() {
    let group = Group::start("");
    let [_, follower, other] = group.roles();
    let mut subscriber = group[follower].client();
    subscriber.check("CONFIG SET notify-keyspace-events Ex", "+OK");
    subscriber.run("SUBSCRIBE __keyevent@0__:expired");
    for member in &group.0 {
        member.client().check_eventually("CONFIG GET notify-keyspace-events", "[*, \"xE\"]");
    }
    group[other].client().check("SET k v PX 1", "+OK");
    expect(&mut subscriber, "[\"message\", *, \"k\"]");
    group.await_whole();
    assert_eq!(group[other].reader().run("DBSIZE"), Value::Integer(0));
}

#[test]
fn what_would_split_the_members_data_is_refused() {
    let group = Group::start("");
    for member in &group.0 {
        let mut client = member.client();
        for command in ["REPLICAOF 127.0.0.1 1", "FAILOVER", "DEBUG LOADAOF", "CONFIG SET replica-read-only no"] {
            client.check(command, "like -ERR*");
        }
        client.check("EVAL \"redis.set_repl(redis.REPL_NONE) redis.call('SET', 'k', 'v')\" 0", "like -ERR*");
        client.check("EXISTS k", "0");
    }
}

#[test]
fn a_client_that_is_idle_only_on_the_leader_does_not_time_out() {
    let group = Group::start("");
    let [leader, follower, _] = group.roles();
    let mut client = group[follower].client();
    client.check("SELECT 2", "+OK");
    client.check("SET k v", "+OK");
    group[leader].client().check("CONFIG SET timeout 1", "+OK");
    let clients = || group[leader].client().try_call(&["CLIENT", "LIST"]).ok();
    poll(|| (!clients()?.as_str()?.contains("db=2")).then_some(())).unwrap();
    client.check("GET k", r#""v""#);
    group[follower].client().check("CONFIG SET timeout 1", "+OK");
    assert_closed(&mut client);
}

#[test]
fn a_script_that_outlasts_its_leader_can_be_killed() {
    let group = Group::start(&format!("{HASTY} --busy-reply-threshold 1"));
    let [leader, follower, _] = group.roles();
    let mut spinner = group[leader].client();
    spinner.send(&["EVAL", "while true do end", "0"]).unwrap();
    group[leader].client().check_eventually("PING", "like -BUSY*");
    group.transfer_to(follower);
    group[leader].client().check("SCRIPT KILL", "+OK");
    assert_closed(&mut spinner);
    group[leader].client().check("SET k v", "+OK");
    group.await_whole();
}

#[test]
fn after_readonly_a_followers_own_clients_can_be_listed_and_killed() {
    let group = Group::start("--user reader on >pw ~* +@read +readonly");
    let follower = &group[group.roles()[1]];
    let (mut reader, mut operator) = (follower.reader(), follower.reader());
    reader.check("AUTH reader pw", "+OK");
    operator.check("SET k v", "+OK");
    operator.check("CLIENT LIST", r#"like "*user=reader*""#);
    operator.check("CLIENT KILL USER reader", "1");
    assert_closed(&mut reader);
}
