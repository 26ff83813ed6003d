//! A seeded network with a virtual clock, in which tests run the state machines.
//!
//! The test owns its nodes. It asks [`Network::next`] what happens to which node, hands that to the
//! node's state machine, and turns the actions that come back into calls here. One seed gives one
//! history, provided that the nodes iterate over no hash table and draw from [`Network::rng`].
//!
//! Connections behave like TCP: what is sent arrives in order, or the connection breaks. A partition
//! holds packets back without telling anyone, and they arrive once it heals.

mod faults;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::{Range, RangeInclusive};

use fastrand::Rng;

/// A node's index, from 0.
pub type NodeId = usize;

/// The seeds to run: those in the variable `SEEDS`, such as `0..10000`, or else the usual ones.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return usual };
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.expect("SEEDS is a range such as 0..100")
}

/// One end of a connection. It belongs to one node, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Socket(usize);

impl Socket {
    fn other_end(self) -> Socket {
        Socket(self.0 ^ 1)
    }
}

/// What happens to a node.
#[derive(Debug, PartialEq, Eq)]
pub enum Event<M> {
    /// A connection that this node dialled is open.
    Connected(Socket),
    /// Another node has dialled this one.
    Accepted(Socket),
    Message(Socket, M),
    /// The connection was refused, closed by the other end, or broken. Nothing more comes from it.
    Closed(Socket),
    /// A time asked for with [`Network::wake`] has come.
    Timer(u64),
}

enum Packet<M> {
    Dial,
    Accept,
    Data(M),
    Close,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The end of the dialled node, before the first packet has reached it.
    Listening,
    Open,
    Closed,
}

struct End<M> {
    node: NodeId,
    state: State,
    /// Packets on their way to this end. Each has one `Due::Packet`, scheduled or held.
    incoming: VecDeque<Packet<M>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Packet(Socket),
    Timer { node: NodeId, life: u32, token: u64 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Power {
    Running,
    Paused,
    /// The machine refuses connections.
    Crashed,
    /// The machine answers nothing.
    Off,
}

struct Node {
    power: Power,
    /// Counts the crashes, so that a timer does not outlive its process.
    life: u32,
    skew_ms: i64,
}

/// The Unix time at which every simulation starts.
const START_MS: u64 = 1_700_000_000_000;

/// Nodes that exchange messages of type `M`: bytes, or anything cheaper.
pub struct Network<M> {
    pub rng: Rng,
    /// How long a packet travels.
    pub delay_ms: RangeInclusive<u64>,
    /// The chance that a message is lost, which breaks its connection.
    pub loss: f64,
    now_ms: u64,
    nodes: Vec<Node>,
    ends: Vec<End<M>>,
    /// Whether packets are held, at `from * nodes + to`.
    blocked: Vec<bool>,
    /// By time, then by order of scheduling.
    schedule: BinaryHeap<Reverse<(u64, u64, Due)>>,
    scheduled: u64,
    /// What waits for a partition to heal or a node to come back.
    held: Vec<Due>,
}

impl<M> Network<M> {
    /// A healthy network of running nodes.
    pub fn new(seed: u64, nodes: usize) -> Self {
        Network {
            rng: Rng::with_seed(seed),
            delay_ms: 0..=2,
            loss: 0.0,
            now_ms: 0,
            nodes: (0..nodes).map(|_| Node { power: Power::Running, life: 0, skew_ms: 0 }).collect(),
            ends: Vec::new(),
            blocked: vec![false; nodes * nodes],
            schedule: BinaryHeap::new(),
            scheduled: 0,
            held: Vec::new(),
        }
    }

    pub fn nodes(&self) -> Range<NodeId> {
        0..self.nodes.len()
    }

    /// The true time since the start, which never jumps.
    pub fn now_ms(&self) -> u64 {
        self.now_ms
    }

    /// The Unix time as a node's own clock shows it.
    pub fn clock_ms(&self, node: NodeId) -> u64 {
        (START_MS + self.now_ms).saturating_add_signed(self.nodes[node].skew_ms)
    }

    /// The node at the other end of a connection.
    pub fn peer(&self, socket: Socket) -> NodeId {
        self.ends[socket.other_end().0].node
    }

    /// Dials a node. `Connected` or `Closed` follows, or nothing while the node cannot be reached.
    /// Messages may be sent at once.
    pub fn connect(&mut self, from: NodeId, to: NodeId) -> Socket {
        let socket = Socket(self.ends.len());
        self.ends.push(End { node: from, state: State::Open, incoming: VecDeque::new() });
        self.ends.push(End { node: to, state: State::Listening, incoming: VecDeque::new() });
        self.transmit(socket.other_end(), Packet::Dial);
        socket
    }

    /// Sends a message, unless this end is closed.
    pub fn send(&mut self, socket: Socket, message: M) {
        if self.ends[socket.0].state != State::Open {
            return;
        }
        if self.loss > 0.0 && self.rng.f64() < self.loss {
            self.sever(socket);
        } else {
            self.transmit(socket.other_end(), Packet::Data(message));
        }
    }

    /// Closes this end, which gets no further event. What it has sent still arrives.
    pub fn close(&mut self, socket: Socket) {
        if std::mem::replace(&mut self.ends[socket.0].state, State::Closed) == State::Open {
            self.transmit(socket.other_end(), Packet::Close);
        }
    }

    /// Asks for `Timer(token)` after some true time. A crash cancels it.
    pub fn wake(&mut self, node: NodeId, after_ms: u64, token: u64) {
        self.enqueue(after_ms, Due::Timer { node, life: self.nodes[node].life, token });
    }

    /// Moves the clock to the next event, or to `until_ms` if none comes by then.
    pub fn next(&mut self, until_ms: u64) -> Option<(NodeId, Event<M>)> {
        while let Some(&Reverse((at_ms, _, due))) = self.schedule.peek()
            && at_ms <= until_ms
        {
            self.schedule.pop();
            self.now_ms = at_ms;
            if self.must_wait(due) {
                self.held.push(due);
                continue;
            }
            match due {
                Due::Timer { node, life, token } if life == self.nodes[node].life => {
                    return Some((node, Event::Timer(token)));
                }
                Due::Timer { .. } => {}
                Due::Packet(socket) => {
                    if let Some(event) = self.deliver(socket) {
                        return Some((self.ends[socket.0].node, event));
                    }
                }
            }
        }
        self.now_ms = self.now_ms.max(until_ms);
        None
    }

    fn must_wait(&self, due: Due) -> bool {
        match due {
            Due::Timer { node, .. } => self.nodes[node].power == Power::Paused,
            Due::Packet(socket) => {
                let to = self.ends[socket.0].node;
                matches!(self.nodes[to].power, Power::Paused | Power::Off) || self.is_blocked(self.peer(socket), to)
            }
        }
    }

    fn deliver(&mut self, socket: Socket) -> Option<Event<M>> {
        let end = &mut self.ends[socket.0];
        match (end.incoming.pop_front()?, end.state) {
            (Packet::Dial, State::Listening) if self.nodes[end.node].power == Power::Running => {
                end.state = State::Open;
                self.transmit(socket.other_end(), Packet::Accept);
                Some(Event::Accepted(socket))
            }
            (Packet::Accept, State::Open) => Some(Event::Connected(socket)),
            (Packet::Data(message), State::Open) => Some(Event::Message(socket, message)),
            (Packet::Close, before) => {
                end.state = State::Closed;
                (before == State::Open).then_some(Event::Closed(socket))
            }
            _ => {
                end.state = State::Closed;
                self.transmit(socket.other_end(), Packet::Close);
                None
            }
        }
    }

    fn transmit(&mut self, to: Socket, packet: Packet<M>) {
        self.ends[to.0].incoming.push_back(packet);
        self.travel(Due::Packet(to));
    }

    fn travel(&mut self, due: Due) {
        let delay_ms = self.rng.u64(self.delay_ms.clone());
        self.enqueue(delay_ms, due);
    }

    fn enqueue(&mut self, after_ms: u64, due: Due) {
        self.scheduled += 1;
        self.schedule.push(Reverse((self.now_ms + after_ms, self.scheduled, due)));
    }
}
