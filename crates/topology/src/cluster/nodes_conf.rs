//! `nodes.conf` and `CLUSTER NODES`, which have a line for each node:
//!
//! ```text
//! id host:port@bus-port[,hostname[,field=value]...] flags primary ping pong epoch link slot...
//! ```
//!
//! Only the file has the fields, and a last line with the epochs. Redis refuses a field that it does not know, but skips
//! such a variable. So what only Ruddle keeps is in lines of variables before the last:
//!
//! ```text
//! vars migrating|importing|given|taken first-last@id
//! vars sealed id,id...
//! ```

use std::fmt::Write;

use ruddle_resp::Slot;

use super::gossip::MAX_NODES;
use super::node::parse_name;
use super::report::{Move, Stage};
use super::resignation::Fitness;
use super::{Address, Cluster, Flags, Id, Node, Settings, SlotSet, Transfer};

const FLAG_NAMES: [(Flags, &str); 8] = [
    (Flags::MYSELF, "myself"),
    (Flags::PRIMARY, "master"),
    (Flags::REPLICA, "slave"),
    (Flags::SUSPECTED, "fail?"),
    (Flags::FAILED, "fail"),
    (Flags::HANDSHAKE, "handshake"),
    (Flags::NO_ADDRESS, "noaddr"),
    (Flags::NO_FAILOVER, "nofailover"),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct Corrupt {
    pub line: usize,
    pub reason: &'static str,
}

type Parsed<T = ()> = Result<T, &'static str>;

impl Cluster {
    /// A node's line of `CLUSTER NODES`, for a client that does or does not use TLS.
    pub fn describe(&self, node: &Node, tls: bool) -> String {
        let hostname = if node.hostname.is_empty() { String::new() } else { format!(",{}", node.hostname) };
        self.line(node, node.address.client_port(tls), &hostname) + &self.open_slots(node)
    }

    pub fn nodes_conf(&self) -> String {
        let mut text = String::new();
        for node in self.nodes().filter(|node| !node.is(Flags::HANDSHAKE)) {
            let Node { hostname, name, shard, address, .. } = node;
            let name = if name.is_empty() { String::new() } else { format!(",nodename={name}") };
            let fields = format!(",{hostname},tls-port={}{name},shard-id={shard}", address.tls_port);
            text += &self.line(node, address.port, &fields);
            // Redis would take a replica's for its own.
            if node.is(Flags::PRIMARY) {
                text += &self.open_slots(node);
            }
            text.push('\n');
        }
        for Move { first, last, stage, peer } in self.list_moves() {
            if self.me().is(Flags::REPLICA) || matches!(stage, Stage::Given | Stage::Taken) {
                _ = writeln!(text, "vars {} {first}-{last}@{peer}", Stage::ALL[stage as usize].1);
            }
        }
        let sealed: Vec<_> = self.nodes().filter(|node| node.is_sealed).map(|node| node.id.to_string()).collect();
        if !sealed.is_empty() {
            _ = writeln!(text, "vars sealed {}", sealed.join(","));
        }
        text + &format!("vars currentEpoch {} lastVoteEpoch {}\n", self.current_epoch, self.last_vote_epoch)
    }

    fn line(&self, node: &Node, port: u16, fields: &str) -> String {
        let Node { id, address: Address { host, bus_port, .. }, pong_at, slots, .. } = node;
        let flags: Vec<_> = FLAG_NAMES.iter().filter(|(flag, _)| node.is(*flag)).map(|(_, name)| *name).collect();
        let flags = if flags.is_empty() { "noflags".into() } else { flags.join(",") };
        let primary = node.primary.map_or("-".into(), |primary| primary.to_string());
        let (ping_at, epoch) = (node.ping_at.unwrap_or(0), self.head_of(node).epoch);
        let link = if node.is(Flags::MYSELF) || self.open_link(node).is_some() { "connected" } else { "disconnected" };
        let mut line = format!("{id} {host}:{port}@{bus_port}{fields} {flags} {primary} {ping_at} {pong_at} {epoch}");
        _ = write!(line, " {link}{slots}");
        line
    }

    fn open_slots(&self, node: &Node) -> String {
        let mut line = String::new();
        for (slot, transfer) in self.transfers.iter().filter(|_| node.is(Flags::MYSELF)) {
            _ = match transfer {
                Transfer::MigratingTo(peer) => write!(line, " [{slot}->-{peer}]"),
                Transfer::ImportingFrom(peer) => write!(line, " [{slot}-<-{peer}]"),
            };
        }
        line
    }

    /// A node as it was when `text` was saved, by this server, Redis or Valkey.
    pub fn restore(text: &[u8], settings: Settings, seed: u64, now: u64) -> Result<Self, Corrupt> {
        let mut cluster = Self::new(settings, seed, now);
        cluster.nodes.clear();
        let (text, mut assigned) = (String::from_utf8_lossy(text), SlotSet::default());
        let mut line = 0;
        for text in text.trim_start_matches('\u{feff}').lines() {
            line += 1;
            match text.split_ascii_whitespace().collect::<Vec<_>>()[..] {
                [] => Ok(()),
                ["vars", ref variables @ ..] => cluster.read_variables(variables),
                [id, address, flags, primary, _ping, _pong, epoch, _link, ref slots @ ..] => {
                    cluster.read_node([id, address, flags, primary, epoch], slots, &mut assigned)
                }
                _ => Err("too few fields"),
            }
            .map_err(|reason| Corrupt { line, reason })?;
        }
        cluster.connect_nodes().map_err(|reason| Corrupt { line, reason })?;
        cluster.restarted_at = (cluster.nodes.len() > 1).then_some(now);
        if cluster.me().is(Flags::PRIMARY) {
            cluster.fitness = Fitness::after_restart();
        }
        cluster.announce_settings();
        cluster.settle();
        Ok(cluster)
    }

    fn read_variables(&mut self, words: &[&str]) -> Parsed {
        let (pairs, []) = words.as_chunks() else { return Err("a variable without a value") };
        for &[name, value] in pairs {
            match name {
                "currentEpoch" => self.current_epoch = value.parse().map_err(|_| "invalid epoch")?,
                "lastVoteEpoch" => self.last_vote_epoch = value.parse().map_err(|_| "invalid epoch")?,
                "sealed" => {
                    for id in value.split(',') {
                        self.nodes.entry(parse_id(id)?).and_modify(|node| node.is_sealed = true);
                    }
                }
                _ => {
                    if let Some(&(stage, _)) = Stage::ALL.iter().find(|(_, known)| *known == name) {
                        self.add_move(parse_move(stage, value)?);
                    }
                }
            }
        }
        Ok(())
    }

    fn read_node(&mut self, fields: [&str; 5], slots: &[&str], assigned: &mut SlotSet) -> Parsed {
        let [id, address, flags, primary, epoch] = fields;
        let mut node = Node::new(parse_id(id)?, parse_flags(flags)?, self.now, &mut self.rng);
        read_address(&mut node, address, self.settings.tls)?;
        node.primary = (primary != "-").then(|| parse_id(primary)).transpose()?;
        node.epoch = epoch.parse().map_err(|_| "invalid epoch")?;
        if node.primary.is_some_and(|primary| primary == node.id || !node.is(Flags::REPLICA)) {
            return Err("a primary for a node that is no replica of it");
        }
        for word in slots {
            if let Some(transfer) = word.strip_prefix('[').and_then(|word| word.strip_suffix(']')) {
                let (slot, transfer) = match (transfer.split_once("->-"), transfer.split_once("-<-")) {
                    (Some((slot, peer)), _) => (slot, Transfer::MigratingTo(parse_id(peer)?)),
                    (_, Some((slot, peer))) => (slot, Transfer::ImportingFrom(parse_id(peer)?)),
                    _ => return Err("invalid slot"),
                };
                self.transfers.insert(parse_slot(slot)?, transfer);
                continue;
            }
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let range = Some(parse_slot(first)?.index()..=parse_slot(last)?.index()).filter(|range| !range.is_empty());
            for slot in range.ok_or("invalid slot")?.filter_map(Slot::new) {
                if !assigned.insert(slot) {
                    return Err("a slot that is assigned twice");
                }
                node.slots.insert(slot);
            }
        }
        if node.is(Flags::REPLICA) {
            // A replica's line shows the epoch of its primary, and any slots on it were never served.
            self.current_epoch = self.current_epoch.max(node.epoch);
            (node.epoch, node.slots) = Default::default();
        } else if !node.slots.is_empty() {
            node.flags.insert(Flags::PRIMARY);
        }
        if node.is(Flags::NO_ADDRESS) {
            node.ping_at = Some(self.now);
        }
        if self.nodes.len() >= MAX_NODES {
            return Err("too many nodes");
        }
        self.nodes.insert(node.id, node).map_or(Ok(()), |_| Err("a node that is listed twice"))
    }

    /// Checks the references between the lines, and derives what they leave out.
    fn connect_nodes(&mut self) -> Parsed {
        let selves: Vec<_> = self.nodes().filter(|node| node.is(Flags::MYSELF)).map(|node| node.id).collect();
        let [myself] = selves[..] else { return Err("not exactly one node is marked as myself") };
        self.myself = myself;
        let me = self.me_mut();
        me.flags = Flags::MYSELF | if me.is(Flags::REPLICA) { Flags::REPLICA } else { Flags::PRIMARY };
        me.ping_at = None;

        self.drop_moves_with_strangers();
        for index in 0..self.nodes.len() {
            let Node { id, primary, epoch, .. } = self.nodes[index];
            self.see_epoch(epoch.max(self.last_vote_epoch));
            match primary.and_then(|primary| self.nodes.get_mut(&primary)) {
                Some(primary) => {
                    primary.flags.insert(Flags::WANTS_REPLICAS);
                    let shard = primary.shard;
                    self.set_shard(id, shard);
                }
                None if primary.is_some() && id == myself => return Err("this node's primary is not listed"),
                None => self.nodes[index].primary = None,
            }
        }
        Ok(())
    }
}

fn parse_id(text: &str) -> Parsed<Id> {
    Id::parse(text.as_bytes()).ok_or("invalid id")
}

fn parse_slot(text: &str) -> Parsed<Slot> {
    text.parse::<u16>().ok().and_then(Slot::new).ok_or("invalid slot")
}

fn parse_move(stage: Stage, text: &str) -> Parsed<Move> {
    let (slots, peer) = text.split_once('@').ok_or("invalid move")?;
    let (first, last) = slots.split_once('-').ok_or("invalid move")?;
    Ok(Move { first: parse_slot(first)?, last: parse_slot(last)?, stage, peer: parse_id(peer)? })
}

fn parse_port(text: &str) -> Parsed<u16> {
    text.parse().map_err(|_| "invalid port")
}

fn parse_flags(text: &str) -> Parsed<Flags> {
    let flag = |name| FLAG_NAMES.iter().find(|(_, known)| *known == name).map(|&(flag, _)| flag).ok_or("unknown flag");
    let flags = text.split(',').filter(|&name| name != "noflags").map(flag).collect::<Parsed<Flags>>()?;
    if flags.contains(Flags::PRIMARY | Flags::REPLICA) {
        return Err("a node with two roles");
    }
    // A suspicion is this node's own, and is formed anew.
    Ok(flags - Flags::SUSPECTED - Flags::HANDSHAKE)
}

fn read_address(node: &mut Node, text: &str, tls: bool) -> Parsed {
    let mut fields = text.split(',');
    let (host, ports) = fields.next().and_then(|address| address.rsplit_once(':')).ok_or("invalid address")?;
    let (port, bus_port) = ports.split_once('@').map_or((ports, None), |(port, bus_port)| (port, Some(bus_port)));
    let port = parse_port(port)?;
    let bus_port = bus_port.map_or(Ok(port.saturating_add(Address::BUS_OFFSET)), parse_port)?;
    node.hostname = fields.next().and_then(|name| parse_name(name.as_bytes())).unwrap_or_default();

    let (mut tcp_port, mut tls_port) = (None, None);
    for field in fields {
        match field.split_once('=').ok_or("a field without a value")? {
            ("tcp-port", value) => tcp_port = Some(parse_port(value)?),
            ("tls-port", value) => tls_port = Some(parse_port(value)?),
            ("shard-id", value) => node.shard = parse_id(value)?,
            ("nodename", value) => node.name = parse_name(value.as_bytes()).unwrap_or_default(),
            _ => {}
        }
    }
    let host = Address::parse_host(host.as_bytes()).ok_or("invalid address")?;
    // The port in the address is the one that has no field.
    node.address = match (tcp_port, tls_port) {
        (None, None) => Address::new(host, [port, 0], bus_port, tls),
        _ => Address { host, port: tcp_port.unwrap_or(port), tls_port: tls_port.unwrap_or(port), bus_port },
    };
    Ok(())
}
