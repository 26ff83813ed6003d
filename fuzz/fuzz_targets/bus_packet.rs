//! No packets panic a node of a cluster, and whatever they teach it, it can read its `nodes.conf` again.
//!
//! A valid packet is too long for the fuzzer to find. So the input is also read as edits of valid ones from members.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_resp::Slot;
use ruddle_topology::cluster::packet::{Body, Extensions, Gossip, Kind, Packet};
use ruddle_topology::cluster::report::{Move, Report, Stage, Status};
use ruddle_topology::cluster::{Action, Cluster, Id, Replication, Settings};

/// The node's view of four nodes, whose ids are forty times the letters from `a` on.
fn node(index: u8) -> Cluster {
    let roles = ["master - 0 0 1 connected 0-7", "master - 0 0 2 connected 8-15", "slave A 0 0 1 connected"];
    let line = |(other, role): (u8, &str)| {
        let myself = if other == index { "myself," } else { "" };
        format!("{} 127.0.0.1:700{other} {myself}{}\n", id(other), role.replace('A', &id(0).to_string()))
    };
    let text: String = (0..4).zip(roles.into_iter().chain([roles[2]])).map(line).collect();
    let settings = Settings { node_timeout_ms: 500, allow_replica_migration: true, ..Settings::default() };
    Cluster::restore(text.as_bytes(), settings, 1, 0).unwrap()
}

fn id(index: u8) -> Id {
    Id::parse(&[b'a' + index % 5; Id::LEN]).unwrap()
}

fn packet(sender: u8, kind: u8, subject: u8) -> Vec<u8> {
    let mut cluster = node(sender % 4);
    cluster.tick();
    let Some(Action::Connect(link, ..)) = cluster.take_actions().pop() else { unreachable!() };
    cluster.connected(link);
    let Some(Action::Send(_, ping)) = cluster.take_actions().pop() else { unreachable!() };
    let mut header = Packet::decode(&ping, false).unwrap().unwrap().header;
    if sender & 4 != 0 {
        header.primary = (sender & 8 != 0).then(|| id(sender >> 4));
    }
    let (kind, id) = (Kind::ALL[usize::from(kind) % Kind::ALL.len()].0, id(subject));
    let body = match kind {
        Kind::Ping | Kind::Pong | Kind::Meet => {
            let (address, flags) = (cluster.me().address.clone(), header.flags);
            let gossip = Gossip { id, ping_at_s: 0, pong_at_s: 0, address, flags, is_sealed: subject & 1 != 0 };
            let (stage, slot) = (Stage::ALL[usize::from(sender) % Stage::ALL.len()].0, Slot::of(&[subject]));
            let moves = vec![Move { first: slot, last: slot, stage, peer: id }];
            let report = Some(Report { status: Status::all(), version: 1, copied_version: 0, last_write: 2, moves });
            let forgotten = Vec::from_iter((subject > 200).then_some((id, 1)));
            Body::Heartbeat(
                vec![gossip],
                Extensions { hostname: "a".into(), name: "b".into(), forgotten, shard: Some(id), report },
            )
        }
        Kind::Fail => Body::Fail(id),
        Kind::Update => Body::Update { owner: id, epoch: subject.into(), slots: header.slots.clone() },
        Kind::Publish | Kind::ShardPublish => Body::Publish { channel: b"c", message: b"m" },
        _ => Body::Empty,
    };
    Packet { kind, header, body }.encode(false)
}

fuzz_target!(|input: &[u8]| {
    if let Ok(Some(packet)) = Packet::decode(input, false) {
        assert!(matches!(Packet::decode(&packet.encode(false), false), Ok(Some(_))));
    }
    let Some((&index, steps)) = input.split_first() else { return };
    let (mut cluster, mut links) = (node(index % 4), Vec::new());
    for (step, &[sender, kind, subject, link, high, low, value]) in steps.as_chunks().0.iter().enumerate().take(32) {
        let (data_age_ms, data_offset) = (Some(0), Some(1));
        let replication = Replication { offset: 1, data_age_ms, is_linked: true, data_offset, ..Default::default() };
        cluster.observe(step as u64 * 200, replication);
        cluster.tick();
        for action in cluster.take_actions() {
            if let Action::Connect(link, ..) = action {
                cluster.connected(link);
                links.push(link);
            }
        }
        links.push(cluster.accepted("127.0.0.1".into(), "127.0.0.1".into()));
        let mut bytes = packet(sender, kind, subject);
        if let Some(byte) = bytes.get_mut(usize::from(u16::from_be_bytes([high, low]))) {
            *byte = value;
        }
        _ = cluster.receive(links[links.len() - 1 - usize::from(link) % links.len()], &bytes);
    }
    Cluster::restore(cluster.nodes_conf().as_bytes(), Settings::default(), 1, 0).unwrap();
});
