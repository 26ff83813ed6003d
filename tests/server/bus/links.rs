//! What travels over the bus, and who may use it.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use ruddle_testkit::cluster::{Cluster, Node};
use ruddle_testkit::{PATIENCE, Value, write_certificates};
use tempfile::TempDir;

use super::{KEY, cluster, count, node};
use crate::RUDDLE;

#[test]
fn messages_reach_each_node_once_and_in_order() {
    let cluster = cluster(2, 1);
    let mut subscribers: Vec<_> = cluster.running().map(Node::client).collect();
    subscribers.iter_mut().for_each(|client| client.check("SUBSCRIBE news", r#"["subscribe", "news", 1]"#));
    subscribers[2].check(&format!("SSUBSCRIBE {KEY}"), &format!(r#"["ssubscribe", "{KEY}", 1]"#));

    let mut publisher = cluster[0].client();
    let messages: Vec<_> = (0..200).map(|number| number.to_string()).chain(["x".repeat(9 << 20)]).collect();
    messages.iter().for_each(|message| assert_eq!(publisher.call(&["PUBLISH", "news", message]), Value::Integer(1)));
    publisher.check(&format!("SPUBLISH {KEY} sharded"), "0");
    publisher.check("EVAL \"return redis.call('PUBLISH', 'news', 'last')\" 0", "1");
    for (index, subscriber) in subscribers.iter_mut().enumerate() {
        let sharded = (index == 2).then_some("sharded");
        for expected in messages.iter().map(String::as_str).chain(sharded).chain(["last"]) {
            assert!(subscriber.receive().unwrap().as_items().unwrap()[2].as_str() == Some(expected));
        }
    }
    assert_eq!([1, 2].map(|index| count(&cluster[index], "cluster_stats_messages_publishshard_received")), [0, 1]);
}

#[test]
fn a_malformed_packet_closes_that_link_only() {
    let cluster = cluster(2, 0);
    cluster.configure("cluster-node-timeout 600000");
    let links = || cluster[0].client().run("CLUSTER LINKS").as_items().unwrap().to_vec();
    let identities = || links().iter().map(|link| link.as_items().unwrap()[..6].to_vec()).collect::<Vec<_>>();
    cluster.wait_until("both links are known", || links().len() == 2);
    let before = identities();
    let prefix = |len: u32, kind: u8| [&b"RCmb"[..], &len.to_be_bytes(), &[0, 1, 0, 0, 0, kind, 0, 0]].concat();
    for bytes in [
        b"*1\r\n$4\r\nPING\r\n*1\r\n$4\r\nPING\r\n".to_vec(),
        prefix(7, 0),
        prefix(u32::MAX, 0),
        prefix(1 << 29, 4),
        [prefix(2256, 2), vec![0xff; 2240]].concat(),
    ] {
        let mut socket = TcpStream::connect(("127.0.0.1", cluster[0].bus_port())).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(&bytes).unwrap();
        let end = socket.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(ErrorKind::ConnectionReset)), "{end:?}");
    }
    assert_eq!(cluster[0].server().log().matches("sent a malformed packet").count(), 5);
    assert_eq!(identities(), before);
    cluster.settle();
}

#[test]
fn a_node_answers_pings_during_a_script_and_a_link_that_backs_up_is_closed() {
    let stalling = node(&["--threads", "1", "--enable-debug-command", "yes", "--busy-reply-threshold", "1"]);
    let cluster = Cluster::form(vec![node(&["--cluster-link-sendbuf-limit", "1mb"]), stalling], 2);
    let (mut client, mut other) = (cluster[1].client(), cluster[1].client());
    client.send(&["EVAL", "while true do end", "0"]).unwrap();
    cluster.wait_until("the script runs", || other.run("PING").as_error().is_some());
    let pongs = || count(&cluster[0], "cluster_stats_messages_pong_received");
    let before = pongs();
    cluster.wait_until("pongs come", || pongs() > before + 2);
    other.check("SCRIPT KILL", "+OK");

    other.send(&["DEBUG", "SLEEP", "600"]).unwrap();
    let (mut publisher, message) = (cluster[0].client(), "x".repeat(1 << 20));
    let is_closed = ruddle_testkit::poll(|| {
        publisher.call(&["PUBLISH", "news", &message]);
        (count(&cluster[0], "total_cluster_links_buffer_limit_exceeded") > 0).then_some(())
    });
    assert!(is_closed.is_some());
}

#[test]
fn what_waits_for_the_bus_has_a_limit_by_default() {
    node(&[]).client().check("CONFIG GET cluster-link-sendbuf-limit", r#"["cluster-link-sendbuf-limit", "268435456"]"#);
}

#[test]
fn the_bus_uses_tls_and_admits_only_certificates_that_it_trusts() {
    let folder = TempDir::new().unwrap();
    ["good", "other"].iter().for_each(|name| write_certificates(folder.path(), name).unwrap());
    let start = |name| Node::start_with_tls(RUDDLE, &folder.path().join(name), &["--tls-auth-clients", "no"]).unwrap();
    let cluster = Cluster::form(vec![start("good"), start("good"), start("good")], 2);
    // A plain client is sent to a plain port.
    cluster[1].client().check(&format!("GET {KEY}"), &format!("-MOVED 3300 {}", cluster[0].address()));

    let strangers = [start("other"), node(&[])];
    let trust = format!("tls-ca-cert-file {}", folder.path().join("good-ca.crt").display());
    for stranger in &strangers {
        stranger.client().check(&format!("CONFIG SET cluster-node-timeout 1000 {trust}"), "+OK");
        stranger.client().check(&format!("CLUSTER MEET 127.0.0.1 {}", cluster[0].port), "+OK");
    }
    cluster.wait_until("they give up", || strangers.iter().all(|stranger| stranger.view().len() == 1));
    assert_eq!(cluster[0].view().len(), 3);
}

#[test]
fn clients_leave_room_for_the_links_of_the_bus() {
    let cluster = cluster(2, 0);
    let mut client = cluster[0].client();
    client.check("CONFIG SET maxclients 3", "+OK");
    let refusal = cluster[0].client().receive().unwrap();
    assert_eq!(refusal.as_error(), Some(&b"ERR max number of clients reached"[..]));
}
