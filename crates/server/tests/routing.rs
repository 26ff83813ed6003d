//! What a node answers under given routes. The tests set the routes themselves, so no bus and no clock is involved.
//!
//! Keys tagged `{a}` are in slot 15495, and those tagged `{b}` in slot 3300.

use std::sync::Arc;
use std::task::Waker;

use ruddle_cluster::{Cluster, Endpoint, NodeIndex, Routes};
use ruddle_config::{Settings, SlotMetrics};
use ruddle_engine::client::Peer;
use ruddle_engine::{Condition, Engine, Error, Host, Next, Session, Stop};
use ruddle_persist::storage::Disk;
use ruddle_resp::value::{Decoder, Value, encode_request};
use ruddle_resp::{Reply, Slot};
use ruddle_server::node::{self, Surroundings};
use ruddle_testkit::transcript::{Pattern, render};

const ME: NodeIndex = NodeIndex(0);
const OTHER: NodeIndex = NodeIndex(1);
const MOVED_A: &str = "-MOVED 15495 other:7001";
const MOVED_B: &str = "-MOVED 3300 other:7001";
const ASK_A: &str = "-ASK 15495 other:7001";
const CROSSSLOT: &str = "-CROSSSLOT Keys in request don't hash to the same slot";
const TRYAGAIN: &str = "-TRYAGAIN Multiple keys request during rehashing of slot";

fn slot(tag: &str) -> Slot {
    Slot::of(tag.as_bytes())
}

struct NoHost;

impl Host for NoHost {
    fn stop(&self, reason: Stop) {
        panic!("the engine stopped: {reason:?}");
    }
}

struct Node(node::Node);

impl Node {
    /// It owns all slots but that of `{b}`.
    fn new(configure: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        (settings.cluster_enabled, settings.databases) = (true, 1);
        configure(&mut settings);
        let surroundings = Surroundings {
            host: Box::new(NoHost),
            run_blocking: |work| work(),
            storage: Arc::new(Disk),
            config_file: None,
        };
        let node = Self(node::Node::new(settings, surroundings).unwrap());
        node.change(|routes| {
            routes.is_up = true;
            routes.nodes.push(Endpoint { host: "other".into(), port: 7001, tls_port: 8001 });
            routes.owners.fill(Some(ME));
            routes.owners[slot("b").index()] = Some(OTHER);
        });
        node
    }

    fn cluster(&self) -> &Cluster {
        self.0.cluster.as_ref().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut Routes)) {
        let mut routes = Routes::clone(&self.cluster().routes());
        change(&mut routes);
        self.0.engine.with_global_lock(|cx| self.cluster().set_routes(cx, routes));
    }

    fn give_away(&self, tag: &str) {
        self.change(|routes| routes.owners[slot(tag).index()] = Some(OTHER));
    }

    fn become_replica(&self) {
        self.change(|routes| {
            routes.owners.fill(Some(OTHER));
            routes.my_primary = Some(OTHER);
        });
    }

    fn client_from(&self, peer: Peer) -> Client<'_> {
        Client { engine: &self.0.engine, session: self.0.engine.connect(peer).unwrap(), decoder: Decoder::default() }
    }

    fn client(&self) -> Client<'_> {
        self.client_from(Peer::default())
    }
}

struct Client<'a> {
    engine: &'a Engine,
    session: Session,
    decoder: Decoder,
}

impl Client<'_> {
    fn send(&mut self, command: &str) {
        let (mut request, mut reply) = (Vec::new(), Reply::default());
        encode_request(&ruddle_text::split_words(command.as_bytes()).unwrap(), &mut request);
        let progress = self.engine.run(&mut self.session, &request, &mut reply, None);
        assert!(progress.consumed == request.len() && !matches!(progress.next, Next::Wait(_)), "{progress:?}");
        self.decoder.feed(reply.as_bytes());
    }

    fn receive(&mut self) -> Option<Value> {
        let mut reply = Reply::default();
        self.session.poll_pushes(self.engine, &mut reply, Waker::noop());
        self.session.resume(self.engine, &mut reply);
        self.decoder.feed(reply.as_bytes());
        self.decoder.decode().unwrap()
    }

    #[track_caller]
    fn expect(&mut self, expected: &str) {
        let reply = self.receive().expect("there is a reply");
        assert!(Pattern::parse(expected).unwrap().matches(&reply), "expected {expected}\n  actual {}", render(&reply));
    }

    #[track_caller]
    fn check(&mut self, command: &str, expected: &str) {
        self.send(command);
        self.expect(expected);
    }

    #[track_caller]
    fn queue(&mut self, commands: &[&str]) {
        self.check("MULTI", "+OK");
        commands.iter().for_each(|command| self.check(command, "+QUEUED"));
    }
}

#[test]
fn keys_of_other_nodes_are_redirected() {
    let node = Node::new(|_| {});
    let mut client = node.client();
    client.check("MSET {a}1 x {a}2 y", "+OK");
    client.check("GET b", MOVED_B);
    client.check("MGET {b}1 {b}2", MOVED_B);
    client.check("MGET a c", CROSSSLOT);
    client.check("SORT a STORE c", CROSSSLOT);
    client.check("PING", "+PONG");
    client.check("INFO commandstats", r#"like "*cmdstat_mget:calls=0,*rejected_calls=2,*""#);
    node.client_from(Peer { is_tls: true, ..Peer::default() }).check("GET b", "-MOVED 3300 other:8001");
    node.change(|routes| routes.owners[slot("b").index()] = None);
    client.check("GET b", "-CLUSTERDOWN Hash slot not served");
}

#[test]
fn a_migrating_slot_serves_the_keys_that_are_left() {
    let node = Node::new(|_| {});
    let mut client = node.client();
    client.check("MSET {a}1 x {a}2 y {a}due z", "+OK");
    client.check("PEXPIRE {a}due 1", "1");
    node.change(|routes| routes.migrating = [(slot("a"), OTHER)].into());
    client.check("MGET {a}1 {a}2", r#"["x", "y"]"#);
    client.check("MGET {a}1 {a}3", TRYAGAIN);
    client.check("MGET {a}3 {a}4", ASK_A);
    client.check("SET {a}3 z", ASK_A);
    client.check("MIGRATE 127.0.0.1 0 {a}3 0 1", "+NOKEY");
    client.check("SPUBLISH {a} hi", "0");
    std::thread::sleep(std::time::Duration::from_millis(3));
    client.check("SET {a}due again", ASK_A);
    client.check("INFO stats", r#"like "*keyspace_hits:2\r\nkeyspace_misses:1\r\n*""#);
}

#[test]
fn asking_holds_for_one_command_or_one_transaction() {
    let node = Node::new(|_| {});
    node.change(|routes| routes.importing = [slot("b")].into());
    let mut client = node.client();
    client.check("SET {b}1 x", MOVED_B);
    for (command, reply) in [("SET {b}1 x", "+OK"), ("MGET {b}1 {b}2", TRYAGAIN), ("MGET {b}2 {b}2", "[nil, nil]")] {
        client.check("ASKING", "+OK");
        client.check(command, reply);
        client.check("GET {b}1", MOVED_B);
    }
    client.check("ASKING", "+OK");
    client.queue(&["GET {b}1", "EVAL \"return redis.call('get', KEYS[1])\" 1 {b}1"]);
    client.check("EXEC", r#"["x", "x"]"#);
    client.check("GET {b}1", MOVED_B);
    client.check("RESTORE-ASKING {b}2 0 junk", "like -ERR DUMP payload*");
    client.check("RESTORE {b}2 0 junk", MOVED_B);
}

#[test]
fn a_transaction_is_checked_when_queued_and_as_a_whole() {
    let node = Node::new(|_| {});
    let mut client = node.client();
    client.queue(&["SET a 1"]);
    client.check("SET b 1", MOVED_B);
    client.check("EXEC", "like -EXECABORT*");
    client.queue(&["SET a 1", "SET c 1"]);
    client.check("EXEC", CROSSSLOT);
    client.queue(&["SET a 1", "PING"]);
    node.give_away("a");
    client.check("EXEC", MOVED_A);
    client.check("EXEC", "-ERR EXEC without MULTI");
    client.check("DBSIZE", "0");
}

#[test]
fn a_cluster_that_is_down_serves_what_the_settings_allow() {
    let strict = Node::new(|settings| settings.cluster_allow_pubsubshard_when_down = false);
    let lenient = Node::new(|settings| settings.cluster_allow_reads_when_down = true);
    [&strict, &lenient].into_iter().for_each(|node| node.change(|routes| routes.is_up = false));
    let (mut strict, mut lenient) = (strict.client(), lenient.client());
    strict.check("GET a", "-CLUSTERDOWN The cluster is down");
    strict.check("SPUBLISH a hi", "-CLUSTERDOWN The cluster is down");
    strict.check("DBSIZE", "0");
    lenient.check("GET a", "nil");
    lenient.check("GET b", MOVED_B);
    lenient.check("SPUBLISH a hi", "0");
    let reads_only = "-CLUSTERDOWN The cluster is down and only accepts read commands";
    lenient.check("SET a 1", reads_only);
    lenient.check(r##"EVAL "#!lua\nreturn 1" 1 a"##, reads_only);
    lenient.check("EVAL \"redis.call('set', 'a', 1)\" 1 a", "like -ERR*while the cluster is down and readonly*");
}

#[test]
fn a_replica_serves_reads_after_readonly() {
    let node = Node::new(|_| {});
    let mut client = node.client();
    client.check("SET a 1", "+OK");
    node.become_replica();
    client.check("GET a", MOVED_A);
    client.check("SSUBSCRIBE a", r#"["ssubscribe", "a", 1]"#);
    client.check("RESET", "+RESET");
    client.check("READONLY", "+OK");
    client.check("CLIENT INFO", r#"like "* flags=r *""#);
    client.check("GET a", r#""1""#);
    client.check("SET a 2", MOVED_A);
    client.check(r##"EVAL "#!lua flags=no-writes\nreturn redis.call('get', 'a')" 1 a"##, r#""1""#);
    client.check(r##"EVAL "#!lua\nreturn 1" 1 a"##, MOVED_A);
    client.queue(&[r##"EVAL "#!lua\nreturn 1" 1 a"##]);
    client.check("EXEC", MOVED_A);
    client.check("READWRITE", "+OK");
    client.check("GET a", MOVED_A);
}

#[test]
fn a_redirection_comes_before_other_refusals() {
    let node = Node::new(|_| {});
    node.0.engine.conditions.raise(Condition::DiskFailure, Error::new("MISCONF the disk is full"));
    node.client().check("SET a 1", "-MISCONF the disk is full");
    node.client().check("SET b 1", MOVED_B);
}

#[test]
fn scripts_stay_in_the_slots_that_their_flags_allow() {
    let node = Node::new(|_| {});
    let mut client = node.client();
    let mut check = |shebang: &str, keys: &str, body: &str, reply: &str| {
        client.check(&format!("EVAL \"{shebang}\\nlocal call = redis.call; return {body}\" {keys}"), reply);
    };
    let (two_slots, crossed) = ("call('incr', 'a') + call('incr', 'c')", "like -ERR*do not hash to the same slot*");
    check("", "0", two_slots, "2");
    check("#!lua flags=allow-cross-slot-keys", "1 a", two_slots, "4");
    check("#!lua", "0", two_slots, crossed);
    check("#!lua", "1 a", "call('get', 'c')", crossed);
    check("#!lua", "0", "call('get', 'c')", r#""2""#);
    check("", "0", "call('mget', 'a', 'c')", "like -ERR Command 'mget' in script*");
    check("", "0", "call('get', 'b')", "like -ERR Script attempted to access a non local key*");
    check("", "1 b", "1", MOVED_B);
    check("#!lua flags=no-cluster", "0", "1", "-ERR Can not run script on cluster, 'no-cluster' flag is set.");
    let library = r##""#!lua name=l\nredis.register_function('f', function() return redis.call('get', 'c') end)""##;
    client.check(&format!("FUNCTION LOAD {library}"), r#""l""#);
    client.check("FCALL f 1 c", r#""2""#);
    client.check("FCALL f 1 a", crossed);
}

#[test]
fn there_is_one_database_and_sort_stays_in_its_slot() {
    let node = Node::new(|_| {});
    let mut client = node.client();
    client.check("SELECT 0", "+OK");
    client.check("SELECT 1", "-ERR SELECT is not allowed in cluster mode");
    client.check("MOVE a 1", "-ERR MOVE is not allowed in cluster mode");
    client.check("SWAPDB 0 0", "-ERR SWAPDB is not allowed in cluster mode");
    client.check("COPY {a}1 {a}2 DB 1", "-ERR DB index is out of range");
    client.check("RPUSH a 1 2", "2");
    client.check("MSET {a}w1 9 {a}w2 8", "+OK");
    client.check("SORT a BY {a}w* GET # GET {a}w*", r#"["2", "8", "1", "9"]"#);
    client.check("SORT a BY nosort", r#"["1", "2"]"#);
    client.check("SORT a BY w*", "like -ERR BY option of SORT denied in Cluster mode*");
    client.check("SORT_RO a GET {c}*", "like -ERR GET option of SORT denied in Cluster mode*");
}

#[test]
fn blocked_clients_follow_their_slot() {
    let node = Node::new(|_| {});
    let [mut moved, mut staying, mut reader, mut writer] = [(); 4].map(|()| node.client());
    moved.send("BLPOP a 0");
    staying.send("BLPOP c 0");
    reader.check("READONLY", "+OK");
    reader.send("XREAD BLOCK 0 STREAMS d $");
    node.change(|routes| routes.migrating = [(slot("a"), OTHER)].into());
    assert_eq!(moved.receive(), None);
    node.give_away("a");
    moved.expect(MOVED_A);
    writer.check("RPUSH c x", "1");
    staying.expect(r#"["c", "x"]"#);
    staying.send("BLPOP c 0");
    node.become_replica();
    staying.expect("-MOVED 7365 other:7001");
    assert_eq!(reader.receive(), None);
    node.change(|routes| routes.is_up = false);
    reader.expect("-CLUSTERDOWN The cluster is down");
}

#[test]
fn a_group_reader_is_sent_after_its_stream() {
    let node = Node::new(|_| {});
    let (mut reader, mut admin) = (node.client(), node.client());
    admin.check("XGROUP CREATE a g $ MKSTREAM", "+OK");
    reader.send("XREADGROUP GROUP g me BLOCK 0 STREAMS a >");
    node.change(|routes| routes.migrating = [(slot("a"), OTHER)].into());
    admin.check("DEL a", "1");
    reader.expect(ASK_A);
}

#[test]
fn shard_channels_close_when_their_slot_leaves() {
    let node = Node::new(|_| {});
    let (mut listener, mut publisher) = (node.client(), node.client());
    listener.check("SSUBSCRIBE b", MOVED_B);
    listener.check("SSUBSCRIBE a c", CROSSSLOT);
    listener.check("SSUBSCRIBE a", r#"["ssubscribe", "a", 1]"#);
    listener.check("SSUBSCRIBE c", r#"["ssubscribe", "c", 2]"#);
    publisher.check("SPUBLISH a last", "1");
    node.give_away("a");
    publisher.check("PUBSUB SHARDCHANNELS", r#"["c"]"#);
    publisher.check("SPUBLISH a late", MOVED_A);
    listener.expect(r#"["smessage", "a", "last"]"#);
    listener.expect(r#"["sunsubscribe", "a", 1]"#);
    node.become_replica();
    assert_eq!(listener.receive(), None);
    node.change(|routes| routes.my_primary = None);
    listener.expect(r#"["sunsubscribe", "c", 0]"#);
    listener.check("DBSIZE", "0");
}

#[test]
fn the_keys_of_a_slot_are_counted_listed_and_searched() {
    let node = Node::new(|_| {});
    let mut client = node.client();
    (0..3000).for_each(|number| client.check(&format!("SET {{a}}{number} v"), "+OK"));
    client.check("MSET {c}1 v {c}2 v", "+OK");
    client.check("CLUSTER KEYSLOT x{c}", "7365");
    client.check("CLUSTER COUNTKEYSINSLOT 15495", "3000");
    client.check("CLUSTER GETKEYSINSLOT 7365 9", r#"unordered ["{c}1", "{c}2"]"#);
    client.check("CLUSTER GETKEYSINSLOT 15495 1", r#"[like "{a}*"]"#);
    client.check("CLUSTER COUNTKEYSINSLOT 16384", "-ERR Invalid slot");
    client.check("KEYS {a}299[01]", r#"unordered ["{a}2990", "{a}2991"]"#);
    client.check("SCAN 0 MATCH {c}*", r#"["0", unordered ["{c}1", "{c}2"]]"#);
    assert_eq!(node.0.engine.with_global_lock(|cx| cx.db.drop_slot(slot("a"))), 3000);
    client.check("DBSIZE", "2");
}

#[test]
fn slot_stats_rank_the_slots() {
    let node = Node::new(|settings| settings.cluster_slot_stats_enabled = SlotMetrics::all());
    let mut client = node.client();
    client.check("SET foo bar", "+OK");
    client.check("GET foo", r#""bar""#);
    client.check("MSET {a}1 x {a}2 y", "+OK");
    let foo = r#"[[12182, ["key-count", 1, "memory-bytes", 16..64, "cpu-usec", 0..,
        "network-bytes-in", 53, "network-bytes-out", 14]]]"#;
    client.check("CLUSTER SLOT-STATS SLOTSRANGE 12182 12182", &foo.replace('\n', " "));
    client.check("CLUSTER SLOT-STATS SLOTSRANGE 3299 3301", "[[3299, *], [3301, *]]");
    client.check("CLUSTER SLOT-STATS ORDERBY key-count LIMIT 3", "[[15495, *], [12182, *], [0, *]]");
    client.check("CLUSTER SLOT-STATS ORDERBY network-bytes-out LIMIT 1", "[[12182, *]]");
    client.check("CLUSTER SLOT-STATS ORDERBY memory-bytes ASC LIMIT 1", "[[0, *]]");
    client.check("CLUSTER SLOT-STATS ORDERBY key-count ASC DESC", "like -ERR Multiple filters*");
    client.check("CLUSTER SLOT-STATS ORDERBY key-count LIMIT 0", "like -ERR Limit has to*");
    client.check("CLUSTER SLOT-STATS SLOTSRANGE 5 1", "like -ERR Start slot number 5*");
    client.check("CONFIG SET cluster-slot-stats-enabled net", "+OK");
    client.check("CONFIG RESETSTAT", "+OK");
    client.check("CLUSTER SLOT-STATS ORDERBY cpu-usec", "-ERR Unrecognized sort metric for ORDERBY.");
    let reset = r#"[[12182, ["key-count", 1, "network-bytes-in", 0, "network-bytes-out", 0]]]"#;
    client.check("CLUSTER SLOT-STATS SLOTSRANGE 12182 12182", reset);
}
