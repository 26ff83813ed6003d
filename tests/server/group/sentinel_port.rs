//! The port on which members answer as sentinels would.

use super::*;

#[test]
fn every_member_names_the_leader_and_announces_the_next() {
    let sentinel_ports = ports(3);
    let arguments: Vec<_> = sentinel_ports.iter().map(|port| format!("--group-sentinel-port {port}")).collect();
    let group = Group::start_each(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    let [leader, follower, _] = group.roles();
    let [old, new] = [leader, follower].map(|member| group[member].server.port());
    let mut subscribers = Vec::new();
    for &port in &sentinel_ports {
        let mut client = Client::connect(port).unwrap();
        client.check("SENTINEL get-master-addr-by-name mymaster", &format!("[\"127.0.0.1\", \"{old}\"]"));
        client.check("SENTINEL get-master-addr-by-name other", "nil-array");
        client.check("SENTINEL replicas mymaster", "[*, *]");
        client.check_eventually("SENTINEL sentinels mymaster", "[*, *]");
        client.check("ROLE", "[\"sentinel\", [\"mymaster\"]]");
        client.check("GET k", "like -ERR unknown command*");
        client.run("SUBSCRIBE +switch-master");
        subscribers.push(client);
    }
    group.transfer_to(follower);
    for subscriber in &mut subscribers {
        expect(subscriber, &format!("[\"message\", *, \"mymaster 127.0.0.1 {old} 127.0.0.1 {new}\"]"));
    }
}

#[test]
fn the_port_wants_the_servers_password_unless_told_otherwise() {
    for (more, reply) in [("", "like -NOAUTH*"), ("--group-sentinel-auth no", "[[...]]")] {
        let port = free_port().unwrap();
        let _group = Group::start_each(&[&format!(
            "--requirepass secret --masterauth secret --group-sentinel-port {port} {more}"
        )]);
        let mut client = Client::connect(port).unwrap();
        client.check("SENTINEL masters", reply);
        client.check("AUTH wrong", if more.is_empty() { "like -WRONGPASS*" } else { "+OK" });
        client.check("AUTH secret", "+OK");
        client.check("SENTINEL masters", "[[...]]");
    }
}

#[test]
fn a_member_without_a_leader_sends_clients_on_to_the_others() {
    let sentinel_ports = ports(3);
    let arguments = Vec::from_iter(sentinel_ports.iter().map(|port| format!("{HASTY} --group-sentinel-port {port}")));
    let mut group = Group::start_each(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    let [leader, follower, other] = group.roles();
    group[leader].server.kill();
    group[other].server.kill();
    group[follower].await_field("group_state", "electing");
    for greeting in [&["PING"][..], &["HELLO", "3"]] {
        let mut client = Client::connect(sentinel_ports[follower]).unwrap();
        client.send(greeting).unwrap();
        assert_closed(&mut client);
    }
    let mut client = group[follower].client();
    client.check("CONFIG SET group-leader-wait 1", "+OK");
    client.check("GET k", "like -MASTERDOWN*");
    assert_closed(&mut client);
}
