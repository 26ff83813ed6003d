//! The clients of a run, which record all that they ask and are told.
//!
//! They all wake at the same beat. So even a light load has operations that overlap, and a fault can be aimed at them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, RwLock, RwLockWriteGuard};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ruddle_testkit::{Client, Value};

use super::history::{NULL, Operation, Outcome, Request, Via};
use super::network::{Port, Subnet};
use super::requests;

pub const CLIENTS: usize = 16;

/// Half of the clients outwait an election. The others give up soon, and so keep a stuck leader supplied with writes.
const PATIENCE: [Duration; 2] = [Duration::from_secs(5), Duration::from_millis(350)];

/// How many requests a client sends at once.
const PIPELINES: [usize; 4] = [1, 1, 1, 3];

pub struct Load {
    subnet: Subnet,
    /// Under Sentinel, clients use only a server that calls itself the primary.
    needs_primary: bool,
    began: Instant,
    beat: Duration,
    nodes: Mutex<Vec<usize>>,
    read_only_node: Mutex<Option<usize>>,
    /// Clients share it while they have requests under way.
    turn: RwLock<()>,
    is_stopped: AtomicBool,
    last_id: AtomicUsize,
    history: Mutex<Vec<Operation>>,
}

struct Connection {
    node: usize,
    client: Client,
}

impl Load {
    pub fn new(subnet: Subnet, nodes: &[usize], needs_primary: bool, rate: u32) -> Self {
        let per_beat = CLIENTS * PIPELINES.iter().sum::<usize>() / PIPELINES.len();
        Self {
            subnet,
            needs_primary,
            began: Instant::now(),
            beat: Duration::from_secs(per_beat as u64) / rate,
            nodes: Mutex::new(nodes.to_vec()),
            read_only_node: Mutex::default(),
            turn: RwLock::default(),
            is_stopped: AtomicBool::default(),
            last_id: AtomicUsize::default(),
            history: Mutex::default(),
        }
    }

    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn await_beat(&self) {
        thread::sleep(self.beat - Duration::from_nanos((self.now().as_nanos() % self.beat.as_nanos()) as u64));
    }

    /// Says which nodes new connections go to.
    pub fn use_nodes(&self, nodes: &[usize]) {
        *self.nodes.lock().unwrap() = nodes.to_vec();
    }

    pub fn only_read_on(&self, node: Option<usize>) {
        *self.read_only_node.lock().unwrap() = node;
    }

    /// Waits for the requests that are under way, and holds back new ones.
    pub fn pause(&self) -> RwLockWriteGuard<'_, ()> {
        self.turn.write().unwrap()
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }

    /// How many operations that began after `since` have ended, and are `wanted`.
    pub fn count_since(&self, since: Duration, wanted: impl Fn(&Operation) -> bool) -> usize {
        let history = self.history.lock().unwrap();
        let recent = history.iter().rev().take_while(|operation| operation.end >= since);
        recent.filter(|operation| operation.start >= since && wanted(operation)).count()
    }

    pub fn into_history(self) -> Vec<Operation> {
        let mut history = self.history.into_inner().unwrap();
        history.sort_by_key(|operation| operation.id);
        history
    }

    pub fn run_client(&self, number: usize, mut rng: Rng) {
        let patience = PATIENCE[number % PATIENCE.len()];
        let mut connection = None;
        let mut releases = Vec::new();
        while !self.is_stopped.load(SeqCst) {
            self.await_beat();
            let _turn = self.turn.read().unwrap();
            let kept = connection.take().filter(|_| rng.u8(..50) > 0);
            let Some(mut open) = kept.or_else(|| self.connect(&mut rng, patience)) else { continue };
            let requests = self.draw(&mut rng, open.node, &mut releases);
            let operations = self.exchange(&mut open, requests, patience);
            for operation in &operations {
                // A few holders vanish, and leave their lock to its lease.
                if let Request::Acquire(key) = operation.request
                    && operation.number(0).is_some_and(|token| token != NULL)
                    && rng.u8(..20) > 0
                {
                    releases.push(Request::Release(key, operation.id));
                }
            }
            // Some stay after an error, since the connection must be as good as before.
            let stays = |it: &Operation| it.is_done() || it.is_refused() && open_after(it) && rng.bool();
            connection = operations.iter().all(stays).then_some(open);
            self.record(operations);
        }
    }

    fn connect(&self, rng: &mut Rng, patience: Duration) -> Option<Connection> {
        let node = *rng.choice(self.nodes.lock().unwrap().iter())?;
        let mut client = Client::connect_to(self.subnet.address(node, Port::Server)).ok()?;
        if self.needs_primary {
            client.send(&["ROLE"]).ok()?;
            client.receive_within(patience).ok()?.as_items()?.first().filter(|role| role.as_str() == Some("master"))?;
        }
        Some(Connection { node, client })
    }

    fn draw(&self, rng: &mut Rng, node: usize, releases: &mut Vec<Request>) -> Vec<Request> {
        if *self.read_only_node.lock().unwrap() == Some(node) {
            return vec![requests::draw_read(rng)];
        }
        let length = PIPELINES[rng.usize(..PIPELINES.len())];
        let mut requests: Vec<_> = (0..length).map(|_| releases.pop().unwrap_or_else(|| requests::draw(rng))).collect();
        // It takes two round trips, so it goes alone.
        if let Some(at) = requests.iter().position(|request| matches!(request, Request::Transaction(Via::Watch, _))) {
            let watching = requests.swap_remove(at);
            releases.extend(requests.into_iter().filter(|request| matches!(request, Request::Release(..))));
            return vec![watching];
        }
        requests
    }

    fn exchange(&self, connection: &mut Connection, requests: Vec<Request>, patience: Duration) -> Vec<Operation> {
        let Connection { node, client } = connection;
        let begin = |request| {
            let (id, start) = (self.last_id.fetch_add(1, SeqCst) + 1, self.now());
            Operation { id, node: *node, start, end: start, request, outcome: Outcome::Unknown }
        };
        let mut operations: Vec<_> = requests.into_iter().map(begin).collect();
        let mut watched: Option<Value> = None;
        if let Request::Transaction(Via::Watch, steps) = &operations[0].request {
            watched = requests::watch(client, steps[0], patience).ok().flatten();
            if watched.is_none() {
                (operations[0].end, operations[0].outcome) = (self.now(), Outcome::Refused(UNSENT.into()));
                return operations;
            }
        }
        let commands: Vec<_> = operations.iter().map(|it| requests::spell(&it.request, it.id)).collect();
        let bytes: Vec<_> = commands.iter().map(|commands| commands.bytes.as_slice()).collect();
        let mut is_open = client.send_raw(&bytes.concat()).is_ok();
        for (operation, commands) in operations.iter_mut().zip(&commands) {
            match is_open.then(|| commands.receive(client, patience)) {
                Some(Ok(reply)) => {
                    operation.outcome = requests::interpret(&operation.request, watched.as_ref(), &reply)
                }
                _ => is_open = false,
            }
            operation.end = self.now();
        }
        operations
    }

    fn record(&self, operations: Vec<Operation>) {
        let mut history = self.history.lock().unwrap();
        // They are kept in the order of their ends, for `count_since`.
        for operation in operations {
            let at = history.partition_point(|other| other.end <= operation.end);
            history.insert(at, operation);
        }
    }
}

/// The outcome of a transaction whose `WATCH` failed.
const UNSENT: &str = "unsent";

/// A transaction that was never sent may have left a reply unread, or a key watched.
fn open_after(operation: &Operation) -> bool {
    !matches!(&operation.outcome, Outcome::Refused(why) if why == UNSENT)
}
