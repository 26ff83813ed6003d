//! A server reduced to its part in replication. It speaks the real protocol, and its data is two lists of numbers.

use std::collections::BTreeMap;

use ruddle_resp::{Reply, Request, RequestLimits, RequestParser};
use ruddle_text::parse_u64;
use ruddle_topology::replication::*;
use ruddle_topology::simulation::{Event, Network, NodeId, Socket};

pub type Net = Network<Vec<u8>>;

const TICK_MS: u64 = 100;

/// What `SAVE` writes and a full sync sends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    pub lists: [Vec<u64>; 2],
}

impl Data {
    fn encode(&self, db: usize) -> Vec<u8> {
        let numbers = [db as u64, self.lists[0].len() as u64].into_iter().chain(self.lists.concat());
        numbers.flat_map(u64::to_le_bytes).collect()
    }

    fn decode(bytes: &[u8]) -> (Self, usize) {
        let numbers: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let (first, second) = numbers[2..].split_at(numbers[1] as usize);
        (Self { lists: [first.to_vec(), second.to_vec()] }, numbers[0] as usize)
    }
}

/// What outlives a crash.
#[derive(Clone, Default)]
pub struct Disk {
    saved: (Data, Option<Position>, usize),
    primary: Option<NodeId>,
}

enum Reading {
    Handshake(Handshake),
    Snapshot(Position, Payload, Vec<u8>),
    Stream,
}

struct Uplink {
    socket: Socket,
    generation: u64,
    input: Vec<u8>,
    reading: Reading,
}

pub struct Node {
    id: NodeId,
    pub machine: Machine<Socket>,
    pub data: Data,
    pub disk: Disk,
    /// The database that the stream has selected.
    db: Option<usize>,
    uplink: Option<Uplink>,
    clients: BTreeMap<Socket, (Vec<u8>, Profile)>,
    /// The data as it was when a `FAILOVER` made this node the primary, and who asked.
    pub taken_over: Option<(NodeId, Data)>,
    /// The history in which it asked another to take over, when it has given that up and takes writes again.
    pub taken_back: Option<Id>,
}

pub fn address(node: NodeId) -> Address {
    Address { host: "node".into(), port: node as u16 }
}

fn encode(commands: &[&[&str]]) -> Vec<u8> {
    let mut bytes = Reply::default();
    commands.iter().for_each(|command| bytes.bulks(*command));
    std::mem::take(bytes.buffer())
}

/// The first command of `input`, and its length.
fn parse(input: &[u8]) -> Option<(Vec<&[u8]>, usize)> {
    let (mut words, limits) = (Vec::new(), RequestLimits::Authenticated { max_bulk_len: 100 });
    match RequestParser::default().parse(input, limits, |word| words.push(word)).expect("the input is well formed") {
        Request::Array { len } => Some((words, len)),
        Request::Incomplete { .. } => None,
        Request::Inline { words, .. } => panic!("the stream has lost its framing at {words:?}"),
    }
}

/// Sends in pieces, as TCP may.
fn send(net: &mut Net, socket: Socket, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let len = if net.rng.u8(..4) == 0 { net.rng.usize(1..=bytes.len()) } else { bytes.len() };
        net.send(socket, bytes.split_off(..len).unwrap().to_vec());
    }
}

impl Node {
    pub fn start(id: NodeId, limits: Limits, disk: Disk, net: &mut Net) -> Self {
        let ((data, position, db), mut machine) = (disk.saved.clone(), Machine::new(limits, net.rng.fork()));
        disk.primary.inspect(|&primary| _ = machine.follow(address(primary)));
        position.inspect(|&position| machine.restore(position, net.now_ms()));
        net.wake(id, 0, 0);
        let db = disk.primary.map(|_| db);
        Self { id, machine, data, disk, db, uplink: None, clients: BTreeMap::new(), taken_over: None, taken_back: None }
    }

    pub fn is_primary(&self) -> bool {
        self.machine.follower.is_none()
    }

    /// Adds each number to its list in one transaction, if the node takes writes.
    pub fn write(&mut self, items: &[(usize, u64)], net: &mut Net) {
        if !self.is_primary() || self.machine.failover.is_some() {
            return;
        }
        let mut entry = Vec::new();
        for &(db, number) in items {
            self.data.lists[db].push(number);
            if self.db.replace(db) != Some(db) {
                entry.extend(encode(&[&["SELECT", &db.to_string()]]));
            }
            // The padding makes a few writes fill a block of the backlog.
            entry.extend(encode(&[&["RPUSH", &"list".repeat(24), &number.to_string()]]));
        }
        if items.len() > 1 {
            entry = [encode(&[&["MULTI"]]), entry, encode(&[&["EXEC"]])].concat();
        }
        if self.machine.records_writes() {
            self.machine.append(&entry, net.now_ms());
        }
        self.settle(net);
    }

    /// The selected database for a snapshot. A primary's stream names it again afterwards.
    fn cut(&mut self) -> usize {
        if self.is_primary() { self.db.take() } else { self.db }.unwrap_or(0)
    }

    pub fn save(&mut self) {
        self.disk.saved = (self.data.clone(), self.machine.position(), self.cut());
    }

    /// As `REPLICAOF`.
    pub fn follow(&mut self, primary: Option<NodeId>, net: &mut Net) {
        match primary {
            _ if self.machine.is_failover_pending() => {}
            Some(primary) => _ = self.machine.follow(address(primary)),
            None => _ = self.machine.promote(net.now_ms()),
        }
        self.settle(net);
    }

    /// As `FAILOVER ABORT`.
    pub fn ask_to_abort(&mut self, net: &mut Net) {
        self.abort_failover(net.now_ms());
        self.settle(net);
    }

    fn abort_failover(&mut self, now_ms: u64) {
        let asked_in = self.machine.handover().map(|_| self.machine.history().id);
        if self.machine.abort_failover(now_ms) {
            self.taken_back = asked_in;
        }
    }

    /// Breaks the link to the primary at this end.
    pub fn cut_link(&mut self, net: &mut Net) {
        self.machine.link_failed("cut".into(), net.now_ms());
        self.settle(net);
    }

    pub fn handle(&mut self, event: Event<Vec<u8>>, net: &mut Net) {
        let (now_ms, uplink) = (net.now_ms(), self.uplink.as_ref().map(|uplink| uplink.socket));
        match event {
            Event::Timer(_) => self.tick(net),
            Event::Connected(_) => {}
            Event::Accepted(socket) => _ = self.clients.insert(socket, Default::default()),
            Event::Closed(socket) if Some(socket) == uplink => self.machine.link_failed("closed".into(), now_ms),
            Event::Closed(socket) => self.close(socket, net),
            Event::Message(socket, bytes) if Some(socket) == uplink => {
                if let Err(error) = self.hear_primary(&bytes, net) {
                    self.machine.handshake_failed(&error, now_ms);
                    self.machine.link_failed(error.to_string(), now_ms);
                }
            }
            Event::Message(socket, bytes) => self.hear_client(socket, &bytes, net),
        }
        self.settle(net);
    }

    fn close(&mut self, socket: Socket, net: &mut Net) {
        net.close(socket);
        self.clients.remove(&socket);
        self.machine.replicas.retain(|replica| replica.link != socket);
    }

    fn tick(&mut self, net: &mut Net) {
        let (now_ms, timeout_ms) = (net.now_ms(), self.machine.limits.timeout_ms);
        net.wake(self.id, TICK_MS, 0);
        self.machine.tick(now_ms);
        if self.machine.poll_ping(now_ms) {
            self.machine.append(&encode(&[&["PING"]]), now_ms);
        }
        if self.machine.is_backlog_idle(now_ms) {
            self.machine.forget_history();
        }
        match self.machine.failover_step(now_ms) {
            Some(FailoverStep::HandOver(target)) => self.machine.hand_over(target),
            Some(FailoverStep::GiveUp) => self.abort_failover(now_ms),
            None if self.machine.has_failover_failed() => self.abort_failover(now_ms),
            None => {}
        }
        if self.machine.follower.as_ref().is_some_and(|link| link.has_timed_out(now_ms, timeout_ms)) {
            self.machine.link_failed("silent".into(), now_ms);
        }
        if let Some(format) = self.machine.replicas.due_snapshot(&self.machine.limits, now_ms) {
            self.send_snapshot(format, net);
        }
        let waiting = self.machine.replicas.all().iter().filter(|replica| replica.stage == Stage::AwaitingSnapshot);
        waiting.for_each(|replica| net.send(replica.link, b"\n".to_vec()));
    }

    fn send_snapshot(&mut self, format: Format, net: &mut Net) {
        let (db, Position { id, offset }) = (self.cut(), self.machine.position().expect("replicas make a history"));
        let (file, mark) = (self.data.encode(db), Id::random(&mut net.rng).to_string());
        let (head, tail) =
            if format.is_diskless { (format!("EOF:{mark}"), &*mark) } else { (file.len().to_string(), "") };
        let bytes = [format!("+FULLRESYNC {id} {offset}\r\n\n${head}\r\n").as_bytes(), &file, tail.as_bytes()].concat();
        let takers: Vec<_> = self.machine.begin_snapshot(format, net.now_ms()).iter().map(|it| it.link).collect();
        for socket in takers {
            send(net, socket, &bytes);
            self.machine.replicas.snapshot_sent(&socket, format.is_diskless, net.now_ms());
        }
    }

    /// Does what the machine's state asks for.
    fn settle(&mut self, net: &mut Net) {
        let now_ms = net.now_ms();
        let link = self.machine.follower.as_ref();
        let primary = link.map(|link| NodeId::from(link.primary.port));
        if std::mem::replace(&mut self.disk.primary, primary).is_some() && primary.is_none() {
            self.db = None;
        }
        let wanted = link.filter(|link| link.phase != Phase::Down).map(|link| link.generation);
        self.uplink.take_if(|uplink| Some(uplink.generation) != wanted).inspect(|uplink| net.close(uplink.socket));
        if self.machine.poll_dial(now_ms) {
            self.dial(net);
        }
        if self.machine.follower.as_mut().is_some_and(|link| link.poll_ack(now_ms)) {
            let socket = self.uplink.as_ref().expect("the link is up").socket;
            send(net, socket, &encode(&[&["REPLCONF", "ACK", &self.machine.offset().to_string()]]));
        }
        while let Some((replica, _)) = self.machine.replicas.poll_dropped() {
            self.close(replica.link, net);
        }
        for socket in self.machine.replicas.all().iter().map(|replica| replica.link).collect::<Vec<_>>() {
            // A socket takes only so much, and nothing while the way is blocked.
            let (most, mut bytes) = (if net.is_blocked(self.id, net.peer(socket)) { 0 } else { 3000 }, Vec::new());
            self.machine.read_before(&socket, u64::MAX, most, &mut bytes);
            send(net, socket, &bytes);
        }
    }

    fn dial(&mut self, net: &mut Net) {
        let (link, mut output) = (self.machine.follower.as_ref().expect("a replica dials"), Reply::default());
        let (position, handover) = (self.machine.position(), self.machine.handover());
        let introduction = Introduction { port: self.id as u16, position, handover, ..Introduction::default() };
        let reading = Reading::Handshake(Handshake::begin(introduction, &mut output));
        let socket = net.connect(self.id, link.primary.port.into());
        send(net, socket, output.as_bytes());
        self.uplink = Some(Uplink { socket, generation: link.generation, input: Vec::new(), reading });
    }

    fn hear_primary(&mut self, bytes: &[u8], net: &mut Net) -> Result<(), LinkError> {
        let (now_ms, uplink) = (net.now_ms(), self.uplink.as_mut().expect("the socket is the uplink's"));
        self.machine.follower.as_mut().expect("a replica has an uplink").heard_ms = now_ms;
        let bytes = [&uplink.input, bytes].concat();
        let (mut input, mut output) = (&bytes[..], Reply::default());
        if let Reading::Handshake(handshake) = &mut uplink.reading {
            let had_asked = handshake.has_asked();
            let agreement = handshake.receive(&mut input, &mut output)?;
            if handshake.has_asked() && !had_asked {
                self.machine.note_psync();
            }
            send(net, uplink.socket, output.as_bytes());
            if handshake.awaits_snapshot() {
                self.machine.await_snapshot();
            }
            match agreement {
                Some(Agreement::Continue(id)) => {
                    self.machine.resume(id, now_ms);
                    uplink.reading = Reading::Stream;
                }
                Some(Agreement::Full(at, payload)) => uplink.reading = Reading::Snapshot(at, payload, Vec::new()),
                None => {}
            }
        }
        if let Reading::Snapshot(position, payload, file) = &mut uplink.reading {
            file.extend(payload.take(&mut input, usize::MAX));
            if payload.is_over() {
                let (data, db) = Data::decode(file);
                self.machine.adopt(*position, now_ms);
                (self.data, self.db, uplink.reading) = (data, Some(db), Reading::Stream);
            }
        }
        while let Reading::Stream = uplink.reading
            && let Some((commands, len)) = transaction(input)
        {
            for command in commands {
                match command[..] {
                    [b"SELECT", db] => self.db = parse_u64(db).map(|db| db as usize),
                    [b"RPUSH", _, number] => self.data.lists[self.db.unwrap_or(0)].extend(parse_u64(number)),
                    _ => {}
                }
            }
            self.machine.append(input.split_off(..len).unwrap(), now_ms);
        }
        uplink.input = input.to_vec();
        Ok(())
    }

    fn hear_client(&mut self, socket: Socket, bytes: &[u8], net: &mut Net) {
        let (now_ms, Some((rest, profile))) = (net.now_ms(), self.clients.get_mut(&socket)) else { return };
        let bytes = [rest, bytes].concat();
        let mut input = &bytes[..];
        while let Some((command, len)) = parse(input) {
            input = &input[len..];
            let reply = match command[..] {
                [b"REPLCONF", b"ACK", offset] => {
                    self.machine.replicas.acknowledge(&socket, parse_u64(offset).unwrap(), None, now_ms);
                    continue;
                }
                [b"REPLCONF", b"listening-port", port] => {
                    let Address { host, port } = address(parse_u64(port).unwrap() as NodeId);
                    *profile = Profile { host, port, takes_mark: true, ..Profile::default() };
                    "+OK".into()
                }
                [b"PSYNC", id, next, ref failover @ ..] => {
                    let least = failover.get(1).and(parse_u64(next)).map_or(0, |next| next - 1);
                    let taken =
                        failover.first().map_or(Ok(()), |_| self.machine.take_over(Id::parse(id), least, now_ms));
                    if taken.is_ok() && !failover.is_empty() {
                        self.taken_over = Some((net.peer(socket), self.data.clone()));
                    }
                    let wanted = Id::parse(id).zip(parse_u64(next)).map(|(id, next)| Position { id, offset: next - 1 });
                    match taken.and_then(|()| self.machine.add_replica(socket, profile.clone(), wanted, now_ms)) {
                        Ok(Answer::Continue(id)) => format!("+CONTINUE {id}"),
                        Ok(Answer::Full) => continue,
                        Err(error) => format!("-{error}"),
                    }
                }
                _ => "+OK".into(),
            };
            send(net, socket, format!("{reply}\r\n").as_bytes());
        }
        *rest = input.to_vec();
    }
}

/// The commands of the first transaction, once it is whole, and its length.
fn transaction(input: &[u8]) -> Option<(Vec<Vec<&[u8]>>, usize)> {
    let (mut commands, mut end) = (Vec::new(), 0);
    loop {
        let (command, len) = parse(&input[end..])?;
        end += len;
        commands.push(command);
        if commands[0][0] != b"MULTI" || commands[commands.len() - 1][0] == b"EXEC" {
            return Some((commands, end));
        }
    }
}
