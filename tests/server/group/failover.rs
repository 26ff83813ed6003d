//! Losing the leader, and handing over.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_testkit::Value;
use ruddle_testkit::dataset::{self, COMMON, RECIPES};

use super::*;

#[test]
fn what_was_acknowledged_outlives_the_leader_and_then_all_members() {
    let mut group = Group::start(HASTY);
    let [leader, follower, other] = group.roles();
    let mut client = group[follower].client();
    dataset::fill(&mut client, COMMON);
    dataset::fill(&mut group[leader].client(), RECIPES);
    client.check("SELECT 9", "+OK");
    client.check("SET last word", "+OK");
    group[leader].server.kill();
    group.leader_among(&[follower, other]);
    client.check("GET last", "\"word\"");

    client.check("SET last but-one", "+OK");
    for number in 0..3 {
        group[number].server.kill();
    }
    for number in 0..3 {
        group[number].server.restart();
    }
    let mut client = group[leader].client();
    client.check("SELECT 9", "+OK");
    client.check("GET last", "\"but-one\"");
}

#[test]
fn a_locks_tokens_grow_across_a_failover_and_its_holder_stays() {
    let mut group = Group::start(HASTY);
    let [leader, follower, other] = group.roles();
    let mut client = group[follower].client();
    let Value::Integer(token) = client.run("LOCK.ACQUIRE door me 600000") else { panic!("no token") };
    group[leader].server.kill();
    group.leader_among(&[follower, other]);
    client.check("LOCK.ACQUIRE door you 600000", "nil");
    client.run("LOCK.RELEASE door me");
    client.check("LOCK.ACQUIRE door you 600000", &format!("{}..", token + 1));
}

#[test]
fn a_leader_without_a_majority_confirms_nothing_and_forgets_what_it_ran() {
    let mut group = Group::start(HASTY);
    let [leader, follower, other] = group.roles();
    let [mut writer, mut reader] = [(); 2].map(|()| group[leader].client());
    writer.check("SET k old", "+OK");
    group.await_whole();
    group[follower].server.kill();
    group[other].server.kill();
    writer.send(&["SET", "k", "lost"]).unwrap();
    reader.send(&["GET", "k"]).unwrap();
    assert_closed(&mut writer);
    assert_closed(&mut reader);
    let mut client = group[leader].client();
    client.check("CONFIG SET group-leader-wait 1", "+OK");
    client.check("GET k", "like -MASTERDOWN*");
    group[leader].reader().check("GET k", "like -MASTERDOWN*");
    client.check("PING", "+PONG");
    assert!(client.run("SAVE").as_error().is_some());

    group[leader].signal(Signal::SIGSTOP);
    group[follower].server.restart();
    group[other].server.restart();
    group.leader_among(&[follower, other]);
    group[follower].client().check("APPEND k er", "5");
    group[leader].signal(Signal::SIGCONT);
    group.await_whole();
    group[leader].reader().check_eventually("GET k", "\"older\"");
    assert_eq!(group[leader].number("group_reloads"), 1);
}

#[test]
fn a_leader_that_wakes_up_replaced_shows_nothing_stale() {
    for reads in ["", "--group-reads lease"] {
        let group = Group::start(&format!("{HASTY} {reads}"));
        let [leader, follower, other] = group.roles();
        let mut reader = group[leader].client();
        reader.check("SET k old", "+OK");
        group[leader].signal(Signal::SIGSTOP);
        group[group.leader_among(&[follower, other])].client().check("SET k new", "+OK");
        reader.send(&["GET", "k"]).unwrap();
        group[leader].signal(Signal::SIGCONT);
        assert_ne!(reader.receive().ok().as_ref().and_then(Value::as_str), Some("old"));
    }
}

#[test]
fn a_leader_without_a_majority_migrates_nothing() {
    let (mut group, target) = (Group::start(HASTY), Member::lone(""));
    let [leader, follower, other] = group.roles();
    let (mut client, port) = (group[leader].client(), target.server.port());
    client.check("MSET a 1 b 2", "+OK");
    client.check(&format!("MIGRATE 127.0.0.1 {port} a 0 20000"), "+OK");
    group[follower].server.kill();
    group[other].server.kill();
    let reply = client.try_call(&["MIGRATE", "127.0.0.1", &port.to_string(), "b", "0", "20000", "COPY"]);
    assert!(reply.ok().is_none_or(|reply| reply.as_error().is_some()));
    target.client().check("MGET a b", r#"["1", nil]"#);
}

#[test]
fn a_follower_applies_what_its_own_settings_would_refuse() {
    let group = Group::start("--lua-memory-limit 1mb");
    let [leader, follower, _] = group.roles();
    let mut client = group[leader].client();
    client.check("CONFIG SET stream-idmp-maxsize 1 lua-memory-limit 100mb", "+OK");
    client.run("XADD s IDMP p first * a b");
    let id = client.run("XADD s IDMP p second * a b");
    client.check(&format!("XIDMPRECORD s p first {}", id.as_str().unwrap()), "+OK");
    let library = "#!lua name=big\nlocal t = {} for i = 1, 200000 do t[i] = i end redis.register_function('f', function() return #t end)";
    assert_eq!(client.call(&["FUNCTION", "LOAD", library]).as_str(), Some("big"));
    client.check("SET done yes", "+OK");
    group[follower].reader().check_eventually("GET done", r#""yes""#);
    group.await_whole();
}

#[test]
fn busy_clients_of_every_member_see_no_error_while_the_lead_goes_round() {
    let (group, is_over) = (Group::start(""), AtomicBool::new(false));
    let total: i64 = std::thread::scope(|scope| {
        let count = |mut client: Client| {
            let mut count = 0;
            while !is_over.load(Relaxed) {
                client.check("INCR n", "1..");
                count += 1;
            }
            count
        };
        let writers: Vec<_> = group.0.iter().map(Member::client).map(|it| scope.spawn(move || count(it))).collect();
        let transfers = scope.spawn(|| (0..7).for_each(|turn| group.transfer_to(turn % 3))).join();
        is_over.store(true, Relaxed);
        transfers.unwrap();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    group[1].client().check("GET n", &format!("\"{total}\""));
    assert!(group.0.iter().all(|member| member.number("group_reloads") == 0));
}

#[test]
fn a_client_with_something_that_cannot_move_is_closed() {
    let group = Group::start("");
    let [leader, follower, other] = group.roles();
    let mut tied = Vec::new();
    for member in [leader, follower] {
        for command in ["WATCH k", "MULTI", "SUBSCRIBE c", "CLIENT TRACKING ON"] {
            tied.push(group[member].client());
            assert!(tied.last_mut().unwrap().run(command).as_error().is_none());
        }
        tied.push(group[member].client());
        tied.last_mut().unwrap().send(&["BLPOP", "jobs", "0"]).unwrap();
    }
    group[leader].await_field("blocked_clients", "2");
    group.transfer_to(other);
    tied.iter_mut().for_each(assert_closed);
}

#[test]
fn a_leader_hands_over_before_it_stops() {
    let mut group = Group::start("--group-election-timeout 60000");
    let [leader, follower, _] = group.roles();
    let mut client = group[follower].client();
    client.check("INCR n", "1");
    group[leader].signal(Signal::SIGTERM);
    assert!(group[leader].server.wait_for_exit().success());
    client.check("INCR n", "2");
}

#[test]
fn a_member_that_has_just_restarted_can_take_over() {
    let mut group = Group::start("");
    for _ in 0..3 {
        let [_, follower, _] = group.roles();
        group[follower].server.restart();
        group[follower].await_field("group_serves_reads", "1");
        group.transfer_to(follower);
    }
}

#[test]
fn a_slow_command_causes_no_election() {
    let group = Group::start(HASTY);
    let leader = &group[group.leader()];
    let term = leader.number("group_term");
    leader.client().check("DEBUG SLEEP 4", "+OK");
    leader.client().check("SET k v", "+OK");
    assert_eq!(leader.number("group_term"), term);
}

#[test]
fn nothing_that_concerns_the_aof_takes_writes_from_the_groups_log() {
    let group = Group::start("");
    let mut client = group[group.leader()].client();
    for command in ["CONFIG SET appendonly no", "CONFIG SET appendfsync always", "BGREWRITEAOF", "WAITAOF 1 0 0"] {
        client.run(command);
        let pipeline = "INCR n\r\n".repeat(2000);
        client.send_raw(pipeline.as_bytes()).unwrap();
        (0..2000).for_each(|_| expect(&mut client, "1.."));
    }
    group.check_everywhere(&Contents::of(client));
}
