//! A server in a container with a memory limit. Files in a temporary folder stand in for the kernel's.

use std::fs;

use ruddle_config::Settings;
use ruddle_server::{Options, Server};
use ruddle_testkit::{Client, Value, poll};
use tempfile::TempDir;

use crate::start;

const MB: usize = 1 << 20;

struct Container {
    root: TempDir,
}

impl Container {
    fn new(limit: usize) -> Self {
        let container = Self { root: TempDir::new().unwrap() };
        container.write("proc/self/cgroup", "0::/pod/ruddle\n");
        container.write("sys/fs/cgroup/pod/ruddle/memory.max", "max\n");
        container.set_limit(&limit.to_string());
        container
    }

    fn write(&self, path: &str, text: &str) {
        let (path, draft) = (self.root.path().join(path), self.root.path().join("draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, text).unwrap();
        fs::rename(draft, path).unwrap();
    }

    fn set_limit(&self, limit: &str) {
        self.write("sys/fs/cgroup/pod/memory.max", limit);
    }

    fn start(&self) -> (Server, Client) {
        let (dir, port) = (self.root.path().to_owned(), ruddle_testkit::free_port().unwrap());
        let settings = Settings { dir: dir.clone(), port, threads: 2, save: Vec::new(), ..Settings::default() };
        let settings =
            settings.changed(&[(b"bind", b"127.0.0.1")], ruddle_config::Protected::Allowed).unwrap().settings;
        let mut server = Server::open(settings, Options { system_root: dir, ..Options::default() }).unwrap();
        server.load().unwrap();
        (server, Client::connect(port).unwrap())
    }
}

fn number(client: &mut Client, field: &str) -> usize {
    client.info(field).unwrap().parse().unwrap()
}

/// Adds up to `count` keys of 100 KB, and returns how many were taken.
fn fill(client: &mut Client, count: usize) -> usize {
    let accepts = |key: &usize| match client.run(&format!("SETRANGE key:{key} 99999 x")) {
        Value::Integer(_) => true,
        refusal => !refusal.as_error().unwrap().starts_with(b"OOM "),
    };
    (0..count).take_while(accepts).count()
}

#[test]
fn writes_are_refused_before_the_limit_and_no_key_goes() {
    let container = Container::new(120 * MB);
    let (_server, mut client) = container.start();
    let keys = fill(&mut client, 2000);
    assert!((90 * MB..108 * MB).contains(&number(&mut client, "used_memory")));
    client.check("DBSIZE", &keys.to_string());
    client.check("STRLEN key:0", "100000");
    client.check("SET k v", "like -OOM *");
    client.check(r#"EVAL "return redis.call('SET', 'k', 'v')" 0"#, "like -OOM *");
    client.check("MEMORY DOCTOR", r#"like "Writes are refused*container*""#);
    client.check("CONFIG GET maxmemory", r#"["maxmemory", "0"]"#);
    assert_eq!([number(&mut client, "maxmemory"), number(&mut client, "container_memory")], [0, 120 * MB]);
    client.check("DEL key:0 key:1 key:2", "3");
    client.check_eventually("SET k v", "+OK");
    assert!(client.call(&["SET", "large", &"x".repeat(MB)]).as_error().is_some());
}

#[test]
fn the_limit_and_the_memory_of_other_processes_are_followed() {
    let container = Container::new(4 * MB);
    let (_server, mut client) = container.start();
    assert!(fill(&mut client, 100) < 40);
    container.set_limit("max");
    client.check_eventually("SET k v", "+OK");
    container.set_limit(&(500 * MB).to_string());
    assert!(poll(|| (number(&mut client, "container_memory") == 500 * MB).then_some(())).is_some());
    client.check("SET k v", "+OK");
    container.write("sys/fs/cgroup/pod/memory.stat", &format!("anon {}\n", 100_000 * MB));
    client.check_eventually("SET k v", "like -OOM *");
    client.check("CONFIG SET maxmemory 100mb", "+OK");
    client.check("SET k v", "+OK");
}

#[test]
fn keys_are_evicted_only_under_a_policy() {
    let container = Container::new(4 * MB);
    let (_server, mut client) = container.start();
    client.check("CONFIG SET maxmemory-policy allkeys-lru", "+OK");
    assert_eq!(fill(&mut client, 100), 100);
    assert!(number(&mut client, "evicted_keys") > 50 && number(&mut client, "used_memory") < 4 * MB);
}

#[test]
fn a_replica_and_a_file_keep_all_their_keys() {
    let (primary, container) = (start(&[]), Container::new(4 * MB));
    let (server, mut client) = container.start();
    assert_eq!(fill(&mut primary.client(), 50), 50);
    client.check("CONFIG SET maxmemory-policy allkeys-lru replica-read-only no", "+OK");
    client.check(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "+OK");
    client.check_eventually("DBSIZE", "50");
    primary.client().check("SET streamed 1", "+OK");
    client.check_eventually("DBSIZE", "51");
    client.check("SET own 1", "like -OOM *");
    client.check("SAVE", "+OK");
    drop(server);
    let (_server, mut client) = container.start();
    client.check("DBSIZE", "51");
    client.check("SET own 1", "like -OOM *");
}

#[test]
fn a_share_follows_the_container_or_the_machine() {
    let container = Container::new(4_000_000);
    let (_server, mut client) = container.start();
    client.check("CONFIG SET maxmemory 50%", "+OK");
    client.check("CONFIG GET maxmemory", r#"["maxmemory", "50%"]"#);
    assert_eq!(number(&mut client, "maxmemory"), 2_000_000);
    assert!((10..=20).contains(&fill(&mut client, 100)));
    container.set_limit("max");
    let half = number(&mut client, "total_system_memory") / 100 * 50;
    assert!(poll(|| (number(&mut client, "maxmemory") == half).then_some(())).is_some());
    client.check("CONFIG SET maxmemory 101%", "like -ERR*less or equal to 100");
}

#[test]
fn a_share_is_rewritten_as_a_share() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("ruddle.conf");
    fs::write(&file, "maxmemory 75%\n").unwrap();
    let server = start(&[file.to_str().unwrap()]);
    let mut client = server.client();
    assert!((1..number(&mut client, "total_system_memory")).contains(&number(&mut client, "maxmemory")));
    client.check("CONFIG SET maxmemory 60%", "+OK");
    client.check("CONFIG REWRITE", "+OK");
    assert!(fs::read_to_string(file).unwrap().starts_with("maxmemory 60%\n"));
}
