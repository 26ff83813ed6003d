//! Nodes with a password, and those who lack it.

use std::sync::Arc;

use ruddle_topology::cluster::packet::{Kind, Marks, Packet};
use ruddle_topology::cluster::{Access, Action, Cluster, Flags, Password, Published};
use ruddle_topology::simulation::NodeId;

use crate::world::World;

const TIMEOUT_MS: u64 = 2000;
const MEMBERS: std::ops::Range<NodeId> = 0..3;
const OUTSIDER: NodeId = 3;

/// Three primaries with a password, and a node without one that has left them.
fn guarded() -> World {
    let mut world = World::formed(1, 3, 1, TIMEOUT_MS);
    let gone = world.id(OUTSIDER);
    world.tell(OUTSIDER, |cluster| cluster.reset(true, false)).unwrap();
    for node in MEMBERS {
        world.tell(node, |cluster| cluster.forget(gone.as_bytes())).unwrap();
        world.set_password(node, "secret");
    }
    world.until("sealed", |world| MEMBERS.into_iter().all(|node| world[node].unsealed_members() == Some(0)));
    world
}

fn is_kept_out(world: &mut World) -> bool {
    world.run(3 * TIMEOUT_MS);
    world[OUTSIDER].nodes().len() == 1 && MEMBERS.into_iter().all(|node| world[node].nodes().len() == 3)
}

fn is_whole(world: &World) -> bool {
    let is_reached = |node| MEMBERS.into_iter().all(|other| !world.flags(node, other).intersects(Flags::UNREACHABLE));
    MEMBERS.into_iter().all(|node| world[node].is_up() && is_reached(node))
}

/// Sends bytes on a new link, and returns the packets that answer them and the messages that were passed on.
fn send(cluster: &mut Cluster, all: &[Arc<Vec<u8>>]) -> (Vec<Kind>, usize) {
    let link = cluster.accepted("127.0.0.1".into(), "127.0.0.1".into());
    let messages = all.iter().filter(|bytes| matches!(cluster.receive(link, bytes), Ok(Some(_)))).count();
    cluster.closed(link);
    let answers = cluster.take_actions().into_iter().filter_map(|action| match action {
        Action::Send(_, bytes) => Packet::decode(&bytes, false).unwrap().map(|packet| packet.kind),
        _ => None,
    });
    (answers.collect(), messages)
}

/// What node 1 sends node 0 on a new link, with a message among it.
fn record(world: &mut World) -> Vec<Arc<Vec<u8>>> {
    let target = world.id(0);
    world.servers[1].recording = Some(Vec::new());
    world.tell(1, |cluster| cluster.close_links(|link| link.node == Some(target)));
    world.run(500);
    world.tell(1, |cluster| cluster.publish(Published { channel: b"news", message: b"once", is_sharded: false }));
    world.run(100);
    let recording = world.servers[1].recording.take().unwrap();
    // A hello is the one frame that is as long as a packet.
    let is_hello = |bytes: &[u8]| bytes.len() > 2000 && Packet::decode(bytes, false).unwrap().is_none();
    let &(dialled, _) = recording.iter().find(|(_, bytes)| is_hello(bytes)).unwrap();
    recording.into_iter().filter(|(link, _)| *link == dialled).map(|(_, bytes)| bytes).collect()
}

#[test]
fn only_a_node_with_the_password_joins_whichever_side_is_told_to_meet() {
    let mut world = guarded();
    for password in ["", "wrong"] {
        world.set_password(OUTSIDER, password);
        for (node, other) in [(OUTSIDER, 0), (0, OUTSIDER)] {
            world.meet(node, other);
            assert!(is_kept_out(&mut world), "{node} met {other} with {password:?}");
        }
    }
    world.set_password(OUTSIDER, "secret");
    world.meet(OUTSIDER, 0);
    world.converge();
    assert!(world.running().all(|node| world[node].unsealed_members() == Some(0)));
}

#[test]
fn a_members_file_is_of_no_use_without_the_password_also_after_the_others_restart() {
    let mut world = guarded();
    MEMBERS.for_each(|node| world.net.crash(node));
    world.servers[2].access = Access::default();
    MEMBERS.for_each(|node| world.restart(node));
    world.run(5 * TIMEOUT_MS);
    assert!([0, 1].iter().all(|&node| world.flags(node, 2).contains(Flags::FAILED)));
    assert_eq!(world[2].traffic().received.iter().sum::<u64>(), 0);

    world.set_password(2, "secret");
    world.until("taken back", is_whole);
}

#[test]
fn a_recording_holds_no_password_and_cannot_be_played_again() {
    let mut world = guarded();
    let recording = record(&mut world);
    assert_eq!(world.servers[0].messages, [b"once"]);
    for secret in [&b"secret"[..], &Password::of(b"secret").0] {
        assert!(!recording.iter().any(|bytes| bytes.windows(secret.len()).any(|window| window == secret)));
    }
    let cluster = &mut world.servers[0].cluster;
    for start in 0..recording.len() {
        assert_eq!(send(cluster, &recording[start..]), (vec![], 0));
    }
}

/// Runs node 1's end of a link by hand, and has `tamper` change the seal and the packet of its message on the way.
fn is_delivered_once(tamper: impl Fn(&mut Vec<Vec<u8>>)) -> bool {
    let mut world = guarded();
    let target = world.id(0);
    let [acceptor, dialler] = world.servers.get_disjoint_mut([0, 1]).unwrap().map(|server| &mut server.cluster);
    dialler.close_links(|link| link.node == Some(target));
    dialler.tick();
    let is_dial = |action| if let Action::Connect(link, ..) = action { Some(link) } else { None };
    let outbound = dialler.take_actions().into_iter().find_map(is_dial).unwrap();
    let inbound = acceptor.accepted("127.0.0.1".into(), "127.0.0.1".into());
    let sent = |cluster: &mut Cluster, wanted| -> Vec<_> {
        let bytes = |action| match action {
            Action::Send(link, bytes) if link == wanted => Some(bytes.to_vec()),
            _ => None,
        };
        cluster.take_actions().into_iter().filter_map(bytes).collect()
    };
    dialler.connected(outbound);
    for _ in 0..3 {
        sent(dialler, outbound).iter().for_each(|bytes| _ = acceptor.receive(inbound, bytes).unwrap());
        sent(acceptor, inbound).iter().for_each(|bytes| _ = dialler.receive(outbound, bytes).unwrap());
    }
    dialler.publish(Published { channel: b"news", message: b"once", is_sharded: false });
    let mut all = sent(dialler, outbound);
    tamper(&mut all);
    let delivered = all.iter().filter(|bytes| matches!(acceptor.receive(inbound, bytes), Ok(Some(_)))).count();
    assert!(delivered <= 1);
    delivered == 1 && acceptor.is_trusted(inbound)
}

#[test]
fn a_packet_that_is_changed_repeated_or_without_its_seal_closes_its_link() {
    assert!(is_delivered_once(|_| {}));
    assert!(!is_delivered_once(|all| *all[1].last_mut().unwrap() ^= 1));
    assert!(!is_delivered_once(|all| *all[0].last_mut().unwrap() ^= 1));
    assert!(!is_delivered_once(|all| all.extend_from_within(..)));
    assert!(!is_delivered_once(|all| _ = all.remove(0)));
}

#[test]
fn a_server_that_gives_no_proof_is_answered_only_as_a_member_that_never_gave_one() {
    let mut world = World::formed(1, 3, 0, TIMEOUT_MS);
    world.servers[1].recording = Some(Vec::new());
    world.run(2 * TIMEOUT_MS);
    let recording = world.servers[1].recording.take().unwrap();
    let mut packets = recording.iter().map(|(_, bytes)| Packet::decode(bytes, false).unwrap().unwrap());
    let mut ping = packets.find(|packet| packet.kind == Kind::Ping).unwrap();
    ping.header.marks.remove(Marks::RUDDLE);
    let of_member = [Arc::new(ping.encode(false))];
    ping.header.sender = guarded().id(OUTSIDER);
    let of_stranger = [Kind::Ping, Kind::Meet].map(|kind| Arc::new(Packet { kind, ..ping.clone() }.encode(false)));

    world.set_password(0, "secret");
    let mut answers = |all: &[_]| send(&mut world.servers[0].cluster, all).0;
    assert_eq!((answers(&of_stranger[..1]), answers(&of_stranger[1..])), (vec![], vec![]));
    assert_eq!(answers(&of_member), [Kind::Pong]);
    assert_eq!(send(&mut guarded().servers[0].cluster, &of_member).0, []);
}

#[test]
fn the_password_is_set_changed_and_removed_node_by_node_while_links_break() {
    let mut world = World::formed(2, 3, 3, TIMEOUT_MS);
    for password in ["first", "second", "", "third"] {
        for node in world.net.nodes() {
            world.set_password(node, password);
            world.run(TIMEOUT_MS / 2);
            world.net.nodes().for_each(|node| world.tell(node, |cluster| cluster.close_links(|_| true)));
            world.run(2 * TIMEOUT_MS);
            assert!(world.has_converged() && world.winners.is_empty(), "{password:?} on {node}");
        }
    }
    world.net.crash(5);
    world.restart(5);
    world.set_password(5, "second");
    world.until("kept out", |world| world.flags(0, 5).contains(Flags::FAILED));
}

#[test]
fn protected_mode_turns_other_machines_away() {
    let mut world = World::new(1, 1, TIMEOUT_MS);
    let cluster = &mut world.servers[0].cluster;
    for (is_local_only, peer, is_refused) in
        [(true, "192.0.2.1", true), (true, "127.0.0.1", false), (true, "::1", false), (false, "192.0.2.1", false)]
    {
        cluster.set_access(Access { is_local_only, ..Access::default() });
        let link = cluster.accepted("192.0.2.2".into(), peer.into());
        assert_eq!(cluster.take_actions() == [Action::Close(link)], is_refused, "{peer}");
    }
}
