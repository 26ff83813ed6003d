//! A sentinel's process: the state machine with its sockets, its timer and its file.

use std::collections::BTreeMap;

use ruddle_resp::Reply;
use ruddle_resp::value::{Decoder, Value};
use ruddle_topology::sentinel::{Action, Answer, ConnectionId, Exit, Line, Local, Origin, Refusal, Sentinel};
use ruddle_topology::simulation::{Event, NodeId, Socket};

use crate::referee::Referee;
use crate::world::{Message, Net, PORT, ip_of, node_at};

pub struct Process {
    node: NodeId,
    pub machine: Sentinel,
    pub file: Vec<Line>,
    pub disk_is_broken: bool,
    /// What it takes other sentinels for. Without a password they are strangers.
    pub peers: Origin,
    /// How its scripts end. Without this they run until they are killed.
    pub script_exit: Option<Exit>,
    dialled: BTreeMap<Socket, ConnectionId>,
    sockets: BTreeMap<ConnectionId, Socket>,
    /// Only the latest timer counts.
    timer: u64,
}

impl Process {
    pub fn start(net: &mut Net, referee: &mut Referee, node: NodeId, file: Vec<Line>) -> Self {
        let local = Local {
            port: PORT,
            password: Vec::new(),
            log_level: "notice".into(),
            is_executable: Box::new(|_| true),
            seed: net.rng.u64(..),
        };
        let machine = Sentinel::load(&file, local, net.clock_ms(node)).expect("a sentinel reads its own file");
        let (dialled, sockets) = Default::default();
        let mut process = Process {
            node,
            machine,
            file,
            disk_is_broken: false,
            peers: Origin::Stranger,
            script_exit: None,
            dialled,
            sockets,
            timer: 0,
        };
        referee.started(node);
        process.save();
        process.act(net, referee);
        process
    }

    pub fn handle(&mut self, net: &mut Net, referee: &mut Referee, event: Event<Message>) {
        let clock_ms = net.clock_ms(self.node);
        match event {
            Event::Timer(timer) if timer == self.timer => self.machine.tick(clock_ms),
            Event::Timer(_) | Event::Accepted(_) => return,
            Event::Connected(socket) => self.machine.connected(self.dialled[&socket], ip_of(self.node), clock_ms),
            Event::Closed(socket) => {
                if let Some(connection) = self.dialled.remove(&socket) {
                    self.sockets.remove(&connection);
                    self.machine.closed(connection, clock_ms);
                }
            }
            Event::Message(socket, Message::Reply(reply)) => {
                self.machine.received(self.dialled[&socket], reply, clock_ms);
            }
            Event::Message(socket, Message::Request(request)) => {
                let request: Vec<_> = request.iter().map(Vec::as_slice).collect();
                let reply = self.answer(referee, &request, self.peers, clock_ms);
                net.send(socket, Message::Reply(reply));
            }
            Event::Message(..) => unreachable!("nothing replicates a sentinel"),
        }
        self.save();
        self.act(net, referee);
    }

    pub fn answer(&mut self, referee: &mut Referee, request: &[&[u8]], origin: Origin, clock_ms: u64) -> Value {
        let mut reply = Reply::default();
        let outcome = match request {
            [b"PING"] => return Value::simple("PONG"),
            [b"CLIENT", ..] => return Value::simple("OK"),
            [b"PUBLISH", channel, message] => {
                self.machine.publish(channel, message, origin, &mut reply, clock_ms).expect("a hello is taken");
                return Value::Integer(1);
            }
            [b"SENTINEL", args @ ..] => self.machine.command(args, origin, &mut reply, clock_ms),
            _ => panic!("a sentinel was sent {request:?}"),
        };
        match (outcome, self.save()) {
            (Err(Refusal(error)), _) => Value::Error(error.into()),
            (Ok(Answer::OnceSaved), false) => Value::Error("ERR Failed to save config file".into()),
            (Ok(_), _) => {
                let mut decoder = Decoder::default();
                decoder.feed(reply.as_bytes());
                let reply = decoder.decode().unwrap().unwrap();
                if let (b"is-master-down-by-addr", Some([_, leader, epoch])) = (request[1], reply.as_items()) {
                    referee.voted(self.node, leader.as_str().unwrap(), epoch.as_integer().unwrap() as u64);
                }
                reply
            }
        }
    }

    fn save(&mut self) -> bool {
        while !self.disk_is_broken
            && let Some(lines) = self.machine.unsaved()
        {
            self.file = lines;
            self.machine.saved();
        }
        !self.disk_is_broken
    }

    pub fn act(&mut self, net: &mut Net, referee: &mut Referee) {
        let (node, clock_ms) = (self.node, net.clock_ms(self.node));
        while let Some(action) = self.machine.next_action() {
            match action {
                Action::Dial(connection, address) => {
                    let socket = net.connect(node, node_at(&address.ip().to_string()));
                    self.dialled.insert(socket, connection);
                    self.sockets.insert(connection, socket);
                }
                Action::Send(connection, request) => {
                    if let [command, _, hello] = &request[..]
                        && command == b"PUBLISH"
                    {
                        referee.announced(hello);
                    }
                    net.send(self.sockets[&connection], Message::Request(request));
                }
                Action::Close(connection) => {
                    let socket = self.sockets.remove(&connection).expect("only what is open is closed");
                    self.dialled.remove(&socket);
                    net.close(socket);
                }
                Action::Resolve(host) => self.machine.resolved(&host, Some(ip_of(node_at(&host))), clock_ms),
                Action::TickIn(ms) => {
                    self.timer += 1;
                    net.wake(node, ms, self.timer);
                }
                Action::Event { kind, text, .. } => referee.event(net.now_ms(), node, kind, text),
                Action::Log(..) => {}
                Action::RunScript(id, words) => {
                    referee.event(net.now_ms(), node, "script", String::from_utf8(words.join(&b' ')).unwrap());
                    self.script_exit.into_iter().for_each(|exit| self.machine.script_ended(id, exit, clock_ms));
                }
                Action::KillScript(id) => self.machine.script_ended(id, Exit::Signal(9), clock_ms),
                Action::Crash => return net.crash(node),
            }
        }
    }
}
