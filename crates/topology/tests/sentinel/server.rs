//! A server with the commands that a sentinel uses. Its data is the list of the writes that it has applied.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use ruddle_resp::value::Value;
use ruddle_topology::replication::{
    Address, Answer, Claim, Closure, Flavor, Id, Limits, LinkError, Machine, Note, Oversight, Position, Profile, Ruling,
};
use ruddle_topology::simulation::{Event, NodeId, Socket};

use crate::world::{Message, Net, PORT, address_of, ip_of, node_at};

const TICK_MS: u64 = 500;
const TIMEOUT_MS: u64 = 5000;
/// Stands in the stream for a `PING`.
const NO_WRITE: u64 = 0;

/// What outlives the process.
#[derive(Clone, Default)]
pub struct Disk {
    pub primary: Option<Address>,
    pub priority: u64,
    pub snapshot: Option<(Position, Vec<u64>)>,
    pub note: String,
    /// It refuses `CLIENT PAUSE`, as to a user without that right.
    pub refuses_pause: bool,
    /// It neither makes nor answers claims, and reports its priority even if it has never synced.
    pub is_redis: bool,
}

pub struct Server {
    node: NodeId,
    pub disk: Disk,
    pub run_id: Id,
    pub data: Vec<u64>,
    /// The error that it answers everything with, as while it loads or runs a script.
    pub excuse: Option<&'static str>,
    /// It has started as a replica without a file, and has not synced since.
    pub is_blank: bool,
    paused_until_ms: u64,
    loaded_writes: usize,
    /// The replicas that have introduced themselves as Ruddle.
    ruddle_replicas: BTreeSet<Socket>,
    machine: Machine<Socket>,
    upstream: Option<Socket>,
    clients: BTreeSet<Socket>,
    subscribers: BTreeSet<Socket>,
    transactions: BTreeMap<Socket, Vec<Vec<Vec<u8>>>>,
}

impl Server {
    pub fn start(net: &mut Net, node: NodeId, disk: Disk) -> Self {
        let limits = Limits { backlog_size: 1024, timeout_ms: TIMEOUT_MS, ping_period_ms: 2000, ..Limits::default() };
        // As by default, a snapshot waits for more replicas.
        let limits = Limits { diskless: true, diskless_delay_ms: 3000, ..limits };
        let mut machine = Machine::new(limits, net.rng.fork());
        if let Some(primary) = &disk.primary {
            machine.follow(primary.clone());
        }
        let mut data = Vec::new();
        if let Some((position, saved)) = &disk.snapshot {
            machine.restore(*position, net.now_ms());
            data.clone_from(saved);
        }
        machine.start(Note::parse(&disk.note).unwrap(), net.now_ms());
        net.wake(node, 0, 0);
        Server {
            node,
            is_blank: disk.primary.is_some() && disk.snapshot.is_none(),
            paused_until_ms: 0,
            loaded_writes: data.len(),
            ruddle_replicas: BTreeSet::new(),
            disk,
            run_id: Id::random(&mut net.rng),
            data,
            excuse: None,
            machine,
            upstream: None,
            clients: BTreeSet::new(),
            subscribers: BTreeSet::new(),
            transactions: BTreeMap::new(),
        }
    }

    pub fn primary(&self) -> Option<NodeId> {
        self.machine.follower.as_ref().map(|follower| node_at(&follower.primary.host))
    }

    pub fn is_linked(&self) -> bool {
        self.machine.follower.as_ref().is_some_and(|follower| follower.is_up())
    }

    pub fn save(&mut self) {
        self.disk.snapshot = self.machine.position_for_file().map(|position| (position, self.data.clone()));
    }

    pub fn is_fenced(&self) -> bool {
        self.machine.is_fenced()
    }

    /// As `REPLICAOF NO ONE` at a primary.
    pub fn accept_loss(&mut self, net: &Net) {
        self.machine.accept_loss(net.now_ms());
    }

    /// A client's write, which only a primary takes. Returns whether it has.
    pub fn write(&mut self, net: &mut Net, value: u64) -> bool {
        let now_ms = net.now_ms();
        let is_taken =
            self.primary().is_none() && self.machine.closure(now_ms).is_none() && now_ms >= self.paused_until_ms;
        if is_taken {
            self.data.push(value);
            if self.machine.records_writes() {
                self.machine.append(&value.to_le_bytes(), net.now_ms());
            }
            self.serve_replicas(net);
        }
        is_taken
    }

    pub fn follow(&mut self, net: &mut Net, primary: Option<Address>) {
        let has_changed = match primary {
            Some(primary) => self.machine.follow(primary),
            None => self.machine.promote(net.now_ms()),
        };
        if has_changed && let Some(socket) = self.upstream.take() {
            net.close(socket);
        }
    }

    pub fn handle(&mut self, net: &mut Net, event: Event<Message>) {
        let now_ms = net.now_ms();
        match event {
            Event::Timer(_) => self.tick(net),
            Event::Accepted(_) => {}
            Event::Connected(socket) => {
                let claim = self.machine.claim(now_ms).filter(|&claim| Claim::may_hold(claim));
                if claim.is_none() && !self.disk.is_redis {
                    net.send(socket, Message::NoClaim);
                }
                net.send(socket, claim.map_or(Message::Psync(self.machine.position()), Message::Claim));
            }
            Event::Message(socket, Message::Claim(claim)) => {
                self.ruddle_replicas.insert(socket);
                let replica = address_of(net.peer(socket));
                let ruling = (!self.disk.is_redis).then(|| self.machine.hear_claim(&replica, claim, now_ms));
                net.send(socket, Message::Verdict(ruling));
            }
            Event::Message(socket, Message::NoClaim) => {
                self.ruddle_replicas.insert(socket);
                self.machine.hear_no_claim(&address_of(net.peer(socket)));
            }
            Event::Message(_, Message::Verdict(Some(Ruling::Lost))) => {
                self.machine.handshake_failed(&LinkError::DataLost { is_confirmed: true }, now_ms);
                self.lose_primary(net);
            }
            Event::Message(socket, Message::Verdict(_)) => net.send(socket, Message::Psync(self.machine.position())),
            Event::Message(socket, Message::Psync(_)) if self.machine.closure(now_ms).is_some() => net.close(socket),
            Event::Closed(socket) if Some(socket) == self.upstream => self.lose_primary(net),
            Event::Closed(socket) => {
                self.machine.replicas.retain(|replica| replica.link != socket);
                self.forget(socket);
            }
            Event::Message(socket, Message::Request(request)) => {
                self.clients.insert(socket);
                let reply = self.admit(net, socket, request);
                net.send(socket, Message::Reply(reply));
            }
            Event::Message(socket, Message::Psync(position)) => {
                let profile = Profile {
                    host: ip_of(net.peer(socket)).to_string(),
                    port: PORT,
                    takes_mark: true,
                    flavor: if self.ruddle_replicas.remove(&socket) { Flavor::Ruddle } else { Flavor::Redis },
                    ..Profile::default()
                };
                match self.machine.add_replica(socket, profile, position, now_ms) {
                    Ok(Answer::Continue(id)) => net.send(socket, Message::Continue(id)),
                    Ok(Answer::Full) => {}
                    Err(_) => net.close(socket),
                }
            }
            Event::Message(socket, Message::Ack(offset)) => {
                self.machine.replicas.acknowledge(&socket, offset, None, now_ms);
            }
            Event::Message(_, message) => self.apply(message, now_ms),
        }
        let has_sentinel = !self.subscribers.is_empty() && !self.disk.is_redis;
        self.machine.observe(has_sentinel, self.data.len() == self.loaded_writes, now_ms);
        self.machine.oversight = match self.machine.is_watched(now_ms) {
            true if self.disk.priority > 0 => Oversight::Candidate,
            true => Oversight::Bystander,
            false => Oversight::None,
        };
        if self.machine.poll_dial(now_ms) {
            self.upstream = self.primary().map(|primary| net.connect(self.node, primary));
        }
        self.serve_replicas(net);
    }

    fn tick(&mut self, net: &mut Net) {
        let now_ms = net.now_ms();
        net.wake(self.node, TICK_MS, 0);
        self.machine.tick(now_ms);
        self.disk.note = self.machine.note(now_ms).to_string();
        if self.machine.poll_ping(now_ms) {
            self.machine.append(&NO_WRITE.to_le_bytes(), now_ms);
        }
        let (Some(follower), Some(socket)) = (&mut self.machine.follower, self.upstream) else { return };
        if follower.has_timed_out(now_ms, TIMEOUT_MS) {
            self.lose_primary(net);
        } else if follower.poll_ack(now_ms) {
            net.send(socket, Message::Ack(self.machine.offset()));
        }
    }

    fn lose_primary(&mut self, net: &mut Net) {
        self.upstream.take().into_iter().for_each(|socket| net.close(socket));
        self.machine.link_failed(String::new(), net.now_ms());
    }

    fn apply(&mut self, message: Message, now_ms: u64) {
        self.machine.follower.as_mut().expect("only a replica has a link to a primary").heard_ms = now_ms;
        match message {
            Message::Continue(id) => self.machine.resume(Some(id), now_ms),
            Message::Snapshot(position, data) => {
                (self.data, self.is_blank) = (data, false);
                self.machine.adopt(position, now_ms);
            }
            Message::Stream(bytes) => {
                let values = bytes.as_chunks().0.iter().map(|&value| u64::from_le_bytes(value));
                for (end, value) in (1..).map(|count| self.machine.offset() + 8 * count).zip(values).collect::<Vec<_>>()
                {
                    if value != NO_WRITE {
                        self.data.push(value);
                        self.machine.follower.iter_mut().for_each(|follower| follower.last_write = end);
                    }
                }
                self.machine.append(&bytes, now_ms);
            }
            _ => unreachable!("a primary sends nothing else"),
        }
    }

    fn serve_replicas(&mut self, net: &mut Net) {
        while let Some((replica, _)) = self.machine.replicas.poll_dropped() {
            net.close(replica.link);
        }
        if let Some(format) = self.machine.replicas.due_snapshot(&self.machine.limits, net.now_ms()) {
            let position = self.machine.position().expect("a server with replicas records its stream");
            let takers = self.machine.begin_snapshot(format, net.now_ms());
            for socket in takers.iter().map(|replica| replica.link).collect::<Vec<_>>() {
                net.send(socket, Message::Snapshot(position, self.data.clone()));
                self.machine.replicas.snapshot_sent(&socket, format.is_diskless, net.now_ms());
            }
        }
        for at in 0..self.machine.replicas.all().len() {
            let (socket, mut bytes) = (self.machine.replicas.all()[at].link, Vec::new());
            self.machine.read_before(&socket, u64::MAX, usize::MAX, &mut bytes);
            if !bytes.is_empty() {
                net.send(socket, Message::Stream(bytes));
            }
        }
    }

    fn forget(&mut self, socket: Socket) {
        self.clients.remove(&socket);
        self.subscribers.remove(&socket);
        self.transactions.remove(&socket);
    }

    fn admit(&mut self, net: &mut Net, socket: Socket, request: Vec<Vec<u8>>) -> Value {
        match (&request[0][..], self.excuse, self.transactions.get_mut(&socket)) {
            (b"SCRIPT", Some("BUSY"), _) => self.excuse = None,
            (b"INFO", Some("LOADING"), _) => return Value::bulk(self.info(net.now_ms())),
            (_, Some(excuse), _) => return Value::Error(format!("{excuse} for now").into()),
            (b"MULTI", ..) => _ = self.transactions.insert(socket, Vec::new()),
            (b"EXEC", ..) => {
                let queued = self.transactions.remove(&socket).unwrap_or_default();
                return Value::Array(queued.iter().map(|request| self.run(net, socket, request)).collect());
            }
            (.., Some(queued)) => queued.push(request),
            (.., None) => return self.run(net, socket, &request),
        }
        Value::simple("OK")
    }

    fn run(&mut self, net: &mut Net, socket: Socket, request: &[Vec<u8>]) -> Value {
        let words: Vec<_> = request.iter().map(|word| str::from_utf8(word).unwrap()).collect();
        match words[..] {
            ["PING"] => {
                return match self.machine.closure(net.now_ms()) {
                    None => Value::simple("PONG"),
                    Some(Closure::AwaitingReplicas) => Value::Error("LOADING for now".into()),
                    Some(Closure::Claimed) => Value::Error("DATALOST for now".into()),
                    Some(Closure::Abandoned) => Value::Error("MASTERDOWN for now".into()),
                };
            }
            ["INFO"] => return Value::bulk(self.info(net.now_ms())),
            ["SUBSCRIBE", channel] => {
                self.subscribers.insert(socket);
                return Value::Array(vec![Value::bulk("subscribe"), Value::bulk(channel), Value::Integer(1)]);
            }
            ["PUBLISH", channel, text] => {
                let message = Value::Array(["message", channel, text].map(Value::bulk).into());
                self.subscribers.iter().for_each(|&to| net.send(to, Message::Reply(message.clone())));
            }
            ["SLAVEOF", "NO", "ONE"] => self.follow(net, None),
            ["SLAVEOF", host, _] => self.follow(net, Some(Address { host: host.into(), port: PORT })),
            ["CONFIG", "REWRITE"] => self.disk.primary = self.machine.follower.as_ref().map(|it| it.primary.clone()),
            ["CLIENT", "KILL", "TYPE", kind] => {
                let is_hit =
                    |other: &Socket| *other != socket && self.subscribers.contains(other) == (kind == "pubsub");
                for other in self.clients.iter().copied().filter(is_hit).collect::<Vec<_>>() {
                    net.close(other);
                    self.forget(other);
                }
            }
            ["CLIENT", "PAUSE", ..] if self.disk.refuses_pause => return Value::Error("NOPERM for this user".into()),
            ["CLIENT", "PAUSE", ms, "WRITE"] => self.paused_until_ms = net.now_ms() + ms.parse::<u64>().unwrap(),
            ["CLIENT", "UNPAUSE"] => self.paused_until_ms = 0,
            ["CLIENT", "SETNAME", _] | ["SCRIPT", "KILL"] => {}
            _ => panic!("a sentinel sent {words:?}"),
        }
        Value::simple("OK")
    }

    fn info(&self, now_ms: u64) -> String {
        let mut text = format!("run_id:{}\r\nloading:{}\r\n", self.run_id, u8::from(self.excuse == Some("LOADING")));
        let mut field = |name: &str, value: &dyn std::fmt::Display| {
            if !(self.disk.is_redis && ["repl_start_offset", "master_lost_data"].contains(&name)) {
                write!(text, "{name}:{value}\r\n").unwrap();
            }
        };
        for line in [self.machine.role_fields(now_ms), self.machine.stream_fields(now_ms)].concat() {
            let number = line.number.map(|number| number.to_string()).unwrap_or_default();
            field(&format!("{}{number}", line.name), &line.figure);
        }
        field("slave_priority", &if self.disk.is_redis || self.machine.has_synced() { self.disk.priority } else { 0 });
        if !self.data.is_empty() {
            field("db0", &format_args!("keys={},expires=0", self.data.len()));
        }
        text
    }
}
