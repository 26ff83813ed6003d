//! A member's HTTP port.

use std::io::{Read, Write};
use std::net::TcpStream;

use ruddle_testkit::{PATIENCE, poll};

use super::{Group, HASTY, Member, list, ports};

fn get(port: u16, path: &str) -> String {
    let (mut socket, mut response) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(socket, "GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    socket.read_to_string(&mut response).unwrap();
    format!("{} {}", &response[9..12], response.split_once("\r\n\r\n").unwrap().1)
}

#[track_caller]
pub(super) fn await_answer(port: u16, path: &str, part: &str) {
    let found = poll(|| get(port, path).contains(part).then_some(()));
    assert!(found.is_some(), "{part:?} is not in:\n{}", get(port, path));
}

#[test]
fn metrics_health_and_keys_follow_the_group() {
    let http = ports(3);
    let arguments = Vec::from_iter(http.iter().map(|port| format!("{HASTY} --http-port {port}")));
    let mut group = Group::start_each(&Vec::from_iter(arguments.iter().map(String::as_str)));
    group.transfer_to(1);
    group[1].client().check("SET k v", "+OK");
    group.transfer_to(0);
    group[0].client().check("SET k v", "+OK");
    let labels = format!(r#"{{member="{}",node="{}"}}"#, group[2].address(), group[2].field("group_node_id").unwrap());
    for (number, state) in [(0, "leader"), (1, "follower")] {
        let port = http[number];
        // A follower passes writes on.
        ["/healthz", "/readyz", "/writez"].into_iter().for_each(|path| await_answer(port, path, "200 OK"));
        await_answer(port, "/api/keys", r#""text":"k""#);
        for line in [
            format!(r#"redis_group_info{{state="{state}",leader="{}","#, group[0].address()),
            format!("redis_group_is_leader {}\n", 1 - number),
            format!("redis_group_term {}\n", group[0].number("group_term")),
            format!("redis_group_member_healthy{labels} 1\n"),
            format!("redis_group_member_lag_entries{labels} 0\n"),
        ] {
            await_answer(port, "/metrics", &line);
        }
        assert_eq!(get(port, "/metrics").contains("\nredis_group_commit_latency_p99_seconds "), number == 0);
    }

    group[2].server.kill();
    group[0].client().check("DEL other k", "1");
    await_answer(http[0], "/metrics", &format!("redis_group_member_healthy{labels} 0\n"));
    await_answer(http[0], "/metrics", &format!("redis_group_member_lag_entries{labels} 1\n"));
    await_answer(http[0], "/healthz", "200 OK");

    // Requests wait for the next leader, and so do the probes.
    group[1].client().check("CONFIG SET group-leader-wait 600000", "+OK");
    await_answer(http[1], "/readyz", "200 OK");
    group[0].server.kill();
    group[1].await_field("group_state", "electing");
    assert_eq!(get(http[1], "/writez"), "200 OK\n");
    group[1].client().check("CONFIG SET group-leader-wait 1", "+OK");
    ["/healthz", "/readyz", "/writez"].into_iter().for_each(|path| await_answer(http[1], path, "503 MASTERDOWN"));
    await_answer(http[1], "/metrics", r#"redis_problem{problem="no_leader",impact="not_ready"} 1"#);
    await_answer(http[1], "/metrics", "redis_group_up 0\n");
    await_answer(http[1], "/api/keys", "200 ");
    group[1].client().check("CONFIG SET replica-serve-stale-data no", "+OK");
    await_answer(http[1], "/api/keys", "503 MASTERDOWN");
}

#[test]
fn a_follower_tells_of_full_memory_and_of_its_removal() {
    let (group, http) = (Group::start(""), ports(1)[0]);
    let [leader, follower, _] = group.roles();
    let mut client = group[follower].client();
    client.check(&format!("CONFIG SET http-port {http}"), "+OK");
    client.check("SETRANGE big 2000000 x", "2000001");
    group.0.iter().for_each(|member| member.client().check("CONFIG SET maxmemory 1mb", "+OK"));
    client.check("SET k v", "like -OOM*");
    await_answer(http, "/writez", "503 OOM");
    await_answer(http, "/readyz", "200 OK");
    client.check("CONFIG SET maxmemory-policy allkeys-lru", "+OK");
    await_answer(http, "/writez", "200 OK");

    group[leader].client().check(&format!("GROUP REMOVE {}", group[follower].address()), "+OK");
    await_answer(http, "/metrics", r#"redis_problem{problem="removed",impact="not_ready"} 1"#);
    assert_eq!(get(http, "/readyz"), "503 MASTERDOWN\n");
}

#[test]
fn a_server_that_waits_for_its_group_is_not_healthy() {
    let (members, http) = (ports(3), ports(1)[0]);
    let arguments = format!("{} --http-port {http}", list(&members));
    let _first = Member::start_in(tempfile::TempDir::new().unwrap(), members[0], &arguments);
    assert_eq!(get(http, "/healthz"), "503 MASTERDOWN\n");
    await_answer(http, "/metrics", r#"redis_group_info{state="forming",leader="","#);
}
