//! What a sentinel lets other machines do. The engine runs without sockets, so a test can say where a client is.

use std::ffi::OsString;
use std::sync::Arc;

use ruddle_engine::client::Peer;
use ruddle_engine::{Engine, Host, Mode, Plugins, Session, Stop};
use ruddle_resp::Reply;
use ruddle_resp::value::{Decoder, encode_request};
use ruddle_sentinel::Sentinel;
use ruddle_server::node::SENTINEL_COMMANDS;
use ruddle_testkit::transcript::{Pattern, render};
use tempfile::TempDir;

struct NoHost;

impl Host for NoHost {
    fn stop(&self, reason: Stop) {
        panic!("the engine stopped: {reason:?}");
    }
}

fn start(lines: &str) -> (Arc<Sentinel>, TempDir) {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("sentinel.conf");
    std::fs::write(&file, format!("sentinel monitor m 127.0.0.1 0 2\n{lines}")).unwrap();
    let loaded = ruddle_config::load(&[file.into(), OsString::from("--sentinel")], std::io::empty()).unwrap();
    let engine = Engine::new(Mode::Sentinel, &SENTINEL_COMMANDS, loaded.settings, Box::new(NoHost), |work| work());
    let (engine, mut plugins) = (Arc::new(engine.unwrap()), Plugins::default());
    let sentinel = Sentinel::new(Arc::clone(&engine), loaded.file.map(Arc::new), Box::new(drop)).unwrap();
    sentinel.plug_into(&mut plugins);
    engine.plug_in(plugins);
    sentinel.start().unwrap();
    (sentinel, dir)
}

struct Client<'a>(&'a Engine, Session);

impl<'a> Client<'a> {
    fn new(sentinel: &'a Sentinel, is_local: bool) -> Self {
        let engine = sentinel.engine();
        Self(engine, engine.connect(Peer { is_local, ..Peer::default() }).unwrap())
    }

    #[track_caller]
    fn check(&mut self, command: &str, expected: &str) {
        let (mut request, mut reply, mut decoder) = (Vec::new(), Reply::default(), Decoder::default());
        encode_request(&command.split(' ').collect::<Vec<_>>(), &mut request);
        self.0.run(&mut self.1, &request, &mut reply, None);
        decoder.feed(reply.as_bytes());
        let reply = decoder.decode().unwrap().expect("there is a reply");
        assert!(Pattern::parse(expected).unwrap().matches(&reply), "{command} gave {}", render(&reply));
    }
}

const DENIED: &str = "like -DENIED *";

#[test]
fn other_machines_may_look_and_listen_but_change_nothing() {
    let (sentinel, dir) = start("");
    let file = || std::fs::read_to_string(dir.path().join("sentinel.conf")).unwrap();
    let (mut stranger, before, id) = (Client::new(&sentinel, false), file(), "a".repeat(40));
    for command in [
        "SENTINEL FAILOVER m",
        "SENTINEL MONITOR other 127.0.0.1 0 1",
        "SENTINEL REMOVE m",
        "SENTINEL SET m quorum 1",
        "SENTINEL RESET *",
        "SENTINEL CONFIG GET sentinel-pass",
        "SENTINEL FLUSHCONFIG",
        "SENTINEL DEBUG",
        "SENTINEL SIMULATE-FAILURE crash-after-election",
        "SENTINEL INFO-CACHE m",
        "ACL SETUSER default >mine",
        "ACL LIST",
        "CLIENT KILL TYPE pubsub",
        "CLIENT PAUSE 1000",
        "CLIENT LIST",
        "SHUTDOWN",
    ] {
        stranger.check(command, DENIED);
    }
    stranger.check(&format!("PUBLISH __sentinel__:hello 127.0.0.3,0,{id},7,m,127.0.0.2,0,5"), "1");
    stranger.check(&format!("SENTINEL IS-MASTER-DOWN-BY-ADDR 127.0.0.1 0 {} {id}", i64::MAX), r#"[0, "*", 0]"#);
    assert_eq!(file(), before);

    stranger.check("HELLO 2 SETNAME app", r#"["server", ...]"#);
    stranger.check("CLIENT SETINFO LIB-NAME any", "+OK");
    stranger.check("SENTINEL GET-MASTER-ADDR-BY-NAME m", r#"["127.0.0.1", "0"]"#);
    stranger.check("SENTINEL MASTERS", r#"[["name", "m", ...]]"#);
    stranger.check("SENTINEL REPLICAS m", "[]");
    stranger.check("SENTINEL SENTINELS m", "[]");
    stranger.check("SUBSCRIBE +switch-master", r#"["subscribe", "+switch-master", 1]"#);
}

#[test]
fn a_password_or_protected_mode_no_lets_other_machines_in() {
    let change = "SENTINEL SET m quorum 1";
    let (sentinel, _dir) = start("protected-mode no");
    Client::new(&sentinel, false).check(change, "+OK");

    let (sentinel, _dir) = start("");
    let (mut operator, mut remote) = (Client::new(&sentinel, true), Client::new(&sentinel, false));
    operator.check("ACL SETUSER admin on >secret +@all", "+OK");
    operator.check("ACL SETUSER guest on nopass +@all", "+OK");
    remote.check("AUTH guest any", "+OK");
    remote.check(change, DENIED);
    remote.check("AUTH admin secret", "+OK");
    remote.check(change, "+OK");

    let early = Client::new(&sentinel, false);
    operator.check("ACL SETUSER default >secret", "+OK");
    assert!(early.1.client.is_killed() && !operator.1.client.is_killed());
    let mut late = Client::new(&sentinel, false);
    late.check("AUTH secret", "+OK");
    late.check(change, "+OK");
}
