//! Packets and `nodes.conf`, well formed and not.

use fastrand::Rng;
use ruddle_resp::Slot;
use ruddle_topology::cluster::packet::{Kind, Packet};
use ruddle_topology::cluster::{Action, Cluster, Failover, Flags, Published, Transfer};

use crate::world::{World, settings};

fn restore(text: &str) -> Result<Cluster, String> {
    let text = text.replace('A', &"a".repeat(40)).replace('B', &"b".repeat(40));
    Cluster::restore(text.as_bytes(), settings(0, 2000), 1, 0).map_err(|error| error.to_string())
}

#[test]
fn nodes_conf_is_read_as_redis_writes_it_and_as_editors_save_it() {
    let text = "A 127.0.0.1:7000@17000,,tls-port=0,shard-id=A myself,master - 0 0 3 connected 0-5 9 [9->-B]\r\n\r\n\
                B ::1:7001@17001,b.example,tls-port=7101,nodename=bob,shard-id=B master,fail - 1 2 4 disconnected 6\r\n\
                vars currentEpoch 7 lastVoteEpoch 6";
    for text in [text, &format!("\u{feff}{text}")] {
        let cluster = restore(text).unwrap();
        let other = cluster.owner(Slot::new(6).unwrap()).unwrap();
        assert_eq!((cluster.me().slots.to_string(), cluster.current_epoch()), (" 0-5 9".into(), 7));
        assert_eq!((&*other.address.host, other.address.tls_port, &*other.name), ("::1", 7101, "bob"));
        assert!(other.is(Flags::FAILED));
        assert_eq!(cluster.transfers()[&Slot::new(9).unwrap()], Transfer::MigratingTo(other.id));
        assert_eq!(restore(&cluster.nodes_conf()).unwrap().nodes_conf(), cluster.nodes_conf());
    }
}

#[test]
fn a_damaged_nodes_conf_is_refused_with_its_line() {
    let me = "A :0@0 myself,master - 0 0 0 connected";
    for (text, expected) in [
        (format!("{me}\nB :0@0 mas"), "line 2: too few fields"),
        (format!("{me} 16384"), "line 1: invalid slot"),
        (format!("{me} 5-2"), "line 1: invalid slot"),
        (format!("{me} 1\nB :0@0 master - 0 0 0 connected 1"), "line 2: a slot that is assigned twice"),
        (format!("{me}\n{me}"), "line 2: a node that is listed twice"),
        (me.replace("myself,", ""), "line 1: not exactly one node is marked as myself"),
        (me.replace("master -", "slave B"), "line 1: this node's primary is not listed"),
    ] {
        assert_eq!(restore(&text).err().as_deref(), Some(expected));
    }
}

/// One packet of each kind that a replica sends when it publishes, asks for a failover, and pings.
fn packets(world: &mut World) -> Vec<Vec<u8>> {
    let cluster = &mut world.servers[3].cluster;
    cluster.publish(Published { channel: b"channel", message: b"message", is_sharded: true });
    for how in [Failover::Coordinated, Failover::Force, Failover::Takeover] {
        cluster.fail_over(how).unwrap();
    }
    let sent = cluster.take_actions().into_iter().filter_map(|action| match action {
        Action::Send(_, bytes) => Some(bytes.to_vec()),
        _ => None,
    });
    let mut packets: Vec<_> = sent.collect();
    packets.dedup_by_key(|packet| packet[13]);
    packets
}

#[test]
fn a_malformed_packet_closes_its_link_and_changes_nothing() {
    let mut world = World::formed(1, 3, 3, 2000);
    let (packets, mut rng) = (packets(&mut world), Rng::with_seed(1));
    let kinds: Vec<_> = packets.iter().map(|bytes| Packet::decode(bytes, false).unwrap().unwrap().kind).collect();
    assert_eq!(kinds, [Kind::ShardPublish, Kind::PauseRequest, Kind::VoteRequest, Kind::Pong]);
    let (cluster, mut refused) = (&mut world.servers[1].cluster, 0);
    for _ in 0..5000 {
        let mut bytes = rng.choice(&packets).unwrap().clone();
        assert_eq!(Packet::decode(&bytes, false).unwrap().unwrap().encode(false), bytes);
        // Most of a packet is its slots, in which any bit is valid.
        let place = if rng.bool() { rng.usize(..80) } else { rng.usize(2128..bytes.len()) };
        match rng.u8(..4) {
            0 => bytes.truncate(place),
            _ => bytes[place] = rng.u8(..),
        }
        let link = cluster.accepted("127.0.0.1".into(), "127.0.0.1".into());
        cluster.take_actions();
        let before = cluster.nodes_conf();
        if cluster.receive(link, &bytes).is_err() {
            assert_eq!((cluster.take_actions(), cluster.nodes_conf()), (vec![Action::Close(link)], before));
            refused += 1;
        }
        cluster.closed(link);
        cluster.tick();
        assert!(Cluster::restore(cluster.nodes_conf().as_bytes(), settings(1, 2000), 1, 0).is_ok());
    }
    assert!(refused > 1000);
}

#[test]
fn a_sender_cannot_have_both_roles() {
    let bytes = packets(&mut World::formed(1, 3, 3, 2000)).pop().unwrap();
    let mut packet = Packet::decode(&bytes, false).unwrap().unwrap();
    packet.header.flags |= Flags::PRIMARY | Flags::REPLICA;
    assert!(Packet::decode(&packet.encode(false), false).is_err());
}

#[test]
fn the_nodes_conf_of_every_version_opens_whole() {
    // Times and the state of links are not kept.
    let kept = |text: &str| -> Vec<String> {
        let of_node = |words: Vec<&str>| [&words[..4], &words[6..7], &words[8..]].concat().join(" ");
        let of_line =
            |line: &str| if line.starts_with("vars") { line.into() } else { of_node(line.split(' ').collect()) };
        text.lines().map(of_line).collect()
    };
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/cluster");
    let files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() >= 2);
    for path in files {
        let text = std::fs::read_to_string(&path).unwrap();
        // All were written by the node on port 11101.
        let cluster = Cluster::restore(text.as_bytes(), settings(4101, 2000), 1, 0).unwrap();
        assert_eq!(kept(&cluster.nodes_conf()), kept(&text), "{path:?}");
    }
}
