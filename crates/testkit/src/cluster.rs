//! A cluster of server processes, which may be Ruddle's, Redis's or both.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Instant;

use ruddle_resp::Slot;
use tempfile::TempDir;

use crate::server::reserve;
use crate::{Client, PATIENCE, Server, Value, poll};

const BUS_OFFSET: u16 = 10_000;

/// The default, which is long enough that a loaded machine does not pass for a failed node.
const NODE_TIMEOUT_MS: u64 = 15_000;

/// News travels fast, and replicas sync at once.
const DIRECTIVES: &str = "--cluster-enabled yes --cluster-ping-interval 100 --repl-diskless-sync-delay 0";

/// A node keeps its folder and its ports while it is down.
pub struct Node {
    server: Option<Server>,
    pub id: String,
    pub port: u16,
    /// What [`Self::restart`] runs.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    dir: TempDir,
    /// What [`Self::client`] logs in with.
    pub password: Option<String>,
}

impl Node {
    /// Starts a node that is alone and has no slots. Its bus is 10000 above its port.
    pub fn start(program: impl AsRef<Path>, arguments: &[&str]) -> io::Result<Self> {
        Self::start_on(program, cluster_port(), arguments)
    }

    /// The same with TLS between the nodes. `name` is the path that [`crate::write_certificates`] has made files for.
    pub fn start_with_tls(program: impl AsRef<Path>, name: &Path, arguments: &[&str]) -> io::Result<Self> {
        let (port, name) = (cluster_port(), name.display());
        let own = [
            ("--tls-port", cluster_port().to_string()),
            ("--cluster-port", (port + BUS_OFFSET).to_string()),
            ("--tls-cert-file", format!("{name}.crt")),
            ("--tls-key-file", format!("{name}.key")),
            ("--tls-ca-cert-file", format!("{name}-ca.crt")),
            ("--tls-cluster", "yes".into()),
            ("--tls-replication", "yes".into()),
        ];
        let own = own.iter().flat_map(|(option, value)| [*option, value]);
        Self::start_on(program, port, &own.chain(arguments.iter().copied()).collect::<Vec<_>>())
    }

    fn start_on(program: impl AsRef<Path>, port: u16, arguments: &[&str]) -> io::Result<Self> {
        let password = arguments.windows(2).find(|pair| pair[0] == "--requirepass").map(|pair| pair[1].to_owned());
        let arguments = DIRECTIVES.split_whitespace().chain(arguments.iter().copied()).map(str::to_owned).collect();
        let (program, dir) = (program.as_ref().to_owned(), TempDir::new()?);
        let mut node = Self { server: None, id: String::new(), port, program, arguments, dir, password };
        node.restart()?;
        Ok(node)
    }

    /// Ends the process as `kill -9` does.
    pub fn kill(&mut self) {
        self.server = None;
        reserve(self.port);
    }

    pub fn restart(&mut self) -> io::Result<()> {
        self.kill();
        let arguments: Vec<_> = self.arguments.iter().map(String::as_str).collect();
        self.server = Some(Server::start_on(&self.program, self.dir.path(), Some(self.port), &arguments)?);
        self.id = self.text("CLUSTER MYID");
        Ok(())
    }

    #[track_caller]
    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("the node is running")
    }

    pub fn is_running(&self) -> bool {
        self.server.is_some()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn bus_port(&self) -> u16 {
        self.port + BUS_OFFSET
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        let mut client = self.server().client();
        if let Some(password) = &self.password {
            client.check(&format!("AUTH {password}"), "+OK");
        }
        client
    }

    /// The reply to a command that answers with text.
    #[track_caller]
    pub fn text(&self, command: &str) -> String {
        let reply = self.client().run(command);
        reply.as_str().unwrap_or_else(|| panic!("{command} answered {reply:?}")).to_owned()
    }

    /// One field of `CLUSTER INFO`, or an empty text.
    #[track_caller]
    pub fn info(&self, field: &str) -> String {
        let info = self.text("CLUSTER INFO");
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap_or_default().to_owned()
    }

    /// What `CLUSTER NODES` says about each node, in the order of their ids.
    #[track_caller]
    pub fn view(&self) -> Vec<Seen> {
        let mut view: Vec<_> = self.text("CLUSTER NODES").lines().map(Seen::parse).collect();
        view.sort_by(|one, other| one.id.cmp(&other.id));
        view
    }

    #[track_caller]
    pub fn sees(&self, other: &Node) -> Option<Seen> {
        self.view().into_iter().find(|seen| seen.id == other.id)
    }

    /// Whether it is a primary, or a replica whose link is up.
    fn is_in_sync(&self) -> bool {
        let mut client = self.client();
        let is_primary = self.sees(self).is_some_and(|me| me.has("master"));
        let (field, value) = if is_primary { ("role", "master") } else { ("master_link_status", "up") };
        client.info(field).is_some_and(|found| found == value)
    }
}

/// A line of `CLUSTER NODES`, without what differs from one observer to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    pub id: String,
    pub flags: Vec<String>,
    pub primary: Option<String>,
    pub epoch: u64,
    pub slots: Vec<String>,
}

impl Seen {
    fn parse(line: &str) -> Self {
        let words: Vec<_> = line.split(' ').collect();
        Self {
            id: words[0].to_owned(),
            flags: words[2].split(',').filter(|&flag| flag != "myself").map(str::to_owned).collect(),
            primary: (words[3] != "-").then(|| words[3].to_owned()),
            epoch: words[6].parse().expect("an epoch is a number"),
            slots: words[8..].iter().filter(|word| !word.starts_with('[')).map(|&word| word.to_owned()).collect(),
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|own| own == flag)
    }
}

/// A port that is free, as is the one for its bus. Both lie below those that the system hands to outgoing connections,
/// so a node finds them free again when it restarts.
pub fn cluster_port() -> u16 {
    let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let mut ports = std::iter::repeat_with(|| fastrand::u16(12_000..12_000 + BUS_OFFSET));
    ports.find(|&port| reserve(port) && is_free(port) && is_free(port + BUS_OFFSET)).expect("the ports never end")
}

pub struct Cluster {
    pub nodes: Vec<Node>,
}

impl Cluster {
    /// Starts a cluster and waits until it serves. The first nodes are the primaries, with equal ranges of slots in
    /// order. Node `n` of the rest replicates primary `n % primaries`.
    pub fn start(program: impl AsRef<Path>, primaries: usize, replicas: usize, arguments: &[&str]) -> io::Result<Self> {
        let nodes = (0..primaries + replicas).map(|_| Node::start(&program, arguments));
        Ok(Self::form(nodes.collect::<io::Result<_>>()?, primaries))
    }

    /// The same from nodes that are running already.
    #[track_caller]
    pub fn form(nodes: Vec<Node>, primaries: usize) -> Self {
        let cluster = Self { nodes };
        for (index, node) in cluster.nodes.iter().enumerate() {
            let mut client = node.client();
            client.check(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1), "+OK");
            if index < primaries {
                let [first, end] = [index, index + 1].map(|share| share * Slot::COUNT / primaries);
                client.check(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1), "+OK");
            }
        }
        cluster.nodes[1..].iter().for_each(|node| meet(node, &cluster.nodes[0]));
        for (index, replica) in cluster.nodes.iter().enumerate().skip(primaries) {
            replicate(replica, &cluster.nodes[index % primaries]);
        }
        cluster.settle();
        cluster
    }

    /// Introduces a node, as a primary without slots or as a replica, and waits until all know it. Returns its index.
    #[track_caller]
    pub fn add(&mut self, node: Node, primary: Option<usize>) -> usize {
        meet(&node, self.running().next().expect("a node is running"));
        primary.inspect(|&primary| replicate(&node, &self.nodes[primary]));
        self.nodes.push(node);
        self.settle();
        self.nodes.len() - 1
    }

    pub fn running(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_running())
    }

    /// Waits until the running nodes have one view, in which none of them is suspected, serve, and replicate.
    #[track_caller]
    pub fn settle(&self) {
        self.wait_until("the nodes agree", || {
            let views: Vec<_> = self.running().map(Node::view).collect();
            let is_well = |node: &Node| {
                let seen = views[0].iter().find(|seen| seen.id == node.id);
                seen.is_some_and(|seen| !["fail", "fail?"].iter().any(|flag| seen.has(flag)))
            };
            let is_serving = |node: &Node| node.info("cluster_state") == "ok" && node.is_in_sync();
            views.iter().all(|view| *view == views[0]) && self.running().all(|node| is_well(node) && is_serving(node))
        });
    }

    /// Sends `CONFIG SET` to the running nodes.
    #[track_caller]
    pub fn configure(&self, changes: &str) {
        self.running().for_each(|node| node.client().check(&format!("CONFIG SET {changes}"), "+OK"));
    }

    /// Waits until a replica has taken over from a primary that was killed, with a node timeout that is short meanwhile.
    #[track_caller]
    pub fn await_successor(&self, primary: usize) {
        self.configure("cluster-node-timeout 1000");
        let is_replaced = |node: &Node| node.sees(&self[primary]).is_some_and(|seen| seen.slots.is_empty());
        self.wait_until("a replica takes over", || self.running().all(is_replaced));
        self.configure(&format!("cluster-node-timeout {NODE_TIMEOUT_MS}"));
        self.settle();
    }

    /// Has a replica swap roles with its primary by `CLUSTER FAILOVER`.
    #[track_caller]
    pub fn fail_over_to(&self, replica: usize) {
        let has_won = |node: &Node| node.sees(&self[replica]).is_some_and(|seen| !seen.slots.is_empty());
        let (old, mut asked) = (self[replica].sees(&self[replica]).and_then(|me| me.primary), None::<Instant>);
        self.wait_until("the replica takes over", || {
            // An attempt has five seconds, which a loaded machine can miss.
            if asked.is_none_or(|then| then.elapsed() > PATIENCE / 2) {
                asked = Some(Instant::now());
                self[replica].client().run("CLUSTER FAILOVER");
            }
            self.running().all(has_won)
        });
        let has_stepped_down =
            || self[replica].view().iter().any(|seen| Some(&seen.id) == old.as_ref() && seen.has("slave"));
        self.wait_until("the primary steps down", has_stepped_down);
        self.settle();
    }

    /// Waits until each replica has all that its primary has now.
    #[track_caller]
    pub fn await_replicas(&self) {
        let offset = |node: &Node| node.client().info("master_repl_offset").and_then(|text| text.parse::<u64>().ok());
        for replica in self.running() {
            let primary = replica.sees(replica).and_then(|me| me.primary);
            let goal = self.running().find(|node| Some(&node.id) == primary.as_ref()).and_then(offset);
            self.wait_until("a replica catches up", || offset(replica) >= goal);
        }
    }

    /// Polls for a condition. If it does not come, the panic shows each node's view and log.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        // An election that ties is repeated only after several node timeouts.
        if (0..3).all(|_| poll(|| condition().then_some(())).is_none()) {
            let state =
                |node: &Node| format!("== {}\n{}{}", node.port, node.text("CLUSTER NODES"), node.server().log());
            panic!("waited in vain until {what}\n{}", self.running().map(state).collect::<String>());
        }
    }

    /// Runs a command that has a key on the node that serves it, following `MOVED` and `ASK`.
    #[track_caller]
    pub fn run(&self, command: &str) -> Value {
        let mut client = self.running().next().expect("a node is running").client();
        let answered = poll(|| {
            let reply = client.run(command);
            let error = String::from_utf8_lossy(reply.as_error().unwrap_or_default()).into_owned();
            let Some(kind @ ("MOVED" | "ASK")) = error.split(' ').next() else { return Some(reply) };
            client = Client::connect(error.rsplit(':').next()?.parse().ok()?).ok()?;
            (kind == "ASK").then(|| client.run("ASKING"));
            None
        });
        answered.unwrap_or_else(|| panic!("no node serves {command}"))
    }
}

impl std::ops::Index<usize> for Cluster {
    type Output = Node;

    fn index(&self, index: usize) -> &Node {
        &self.nodes[index]
    }
}

#[track_caller]
fn meet(node: &Node, member: &Node) {
    node.client().check(&format!("CLUSTER MEET 127.0.0.1 {}", member.port), "+OK");
}

/// The replica may have yet to hear of the primary.
#[track_caller]
fn replicate(replica: &Node, primary: &Node) {
    replica.client().check_eventually(&format!("CLUSTER REPLICATE {}", primary.id), "+OK");
}
