//! The `ruddle` crate in a host program. The checks share one test, since they look at the whole process.
#![cfg(target_os = "linux")]

use std::fs;
use std::net::{TcpListener, TcpStream};

use redis::{Connection, TypedCommands, cmd};
use ruddle::Server;
use ruddle_testkit::poll;
use tempfile::TempDir;

fn connect(server: &Server) -> Connection {
    redis::Client::open(server.url()).unwrap().get_connection().unwrap()
}

/// The threads and descriptors of this process, and the signals that it handles or ignores.
fn footprint() -> (usize, usize, Vec<String>) {
    let count = |folder| fs::read_dir(folder).unwrap().count();
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let signals =
        status.lines().filter(|line| ["SigCgt", "SigIgn", "SigBlk"].iter().any(|name| line.starts_with(name)));
    (count("/proc/self/task"), count("/proc/self/fd"), signals.map(str::to_owned).collect())
}

#[test]
fn servers_come_and_go_without_a_trace() {
    // The first server reserves one descriptor for the process, to refuse clients with when all others are taken.
    let at_first = footprint();
    drop(Server::start().unwrap());
    let before = poll(|| Some(footprint()).filter(|now| now.0 == at_first.0)).unwrap();
    assert_eq!(before.2, at_first.2);

    let checks: [(&str, fn()); 8] = [
        ("several", several_run_at_once_and_share_nothing),
        ("files", files_are_saved_at_the_stop),
        ("failed save", a_failed_save_is_reported),
        ("refusals", refusals_name_their_cause),
        ("shutdown", a_client_can_shut_it_down),
        ("busy clients", clients_do_not_hold_up_the_stop),
        ("runaway script", a_runaway_script_is_not_saved),
        ("async", it_lives_in_asynchronous_code),
    ];
    for (name, check) in checks {
        check();
        assert!(
            poll(|| (footprint() == before).then_some(())).is_some(),
            "{name} left {:?} of {before:?}",
            footprint()
        );
    }
}

fn several_run_at_once_and_share_nothing() {
    let servers: Vec<_> = (0..4).map(|_| Server::start().unwrap()).collect();
    for (number, server) in servers.iter().enumerate() {
        assert!(server.addr().ip().is_loopback());
        assert_eq!(connect(server).incr("n", number).unwrap(), number as isize);
    }
    // A large value starts the thread that frees.
    let mut connection = connect(&servers[0]);
    connection.sadd("large", (0..10_000).collect::<Vec<_>>()).unwrap();
    connection.unlink("large").unwrap();
    let (_, folder): (String, String) = cmd("CONFIG").arg("GET").arg("dir").query(&mut connection).unwrap();
    drop(servers);
    assert!(connection.ping().is_err());
    assert!(!fs::exists(folder).unwrap());
}

fn files_are_saved_at_the_stop() {
    for (name, value) in [("save", "3600 1"), ("appendonly", "yes")] {
        let folder = TempDir::new().unwrap();
        let builder = Server::builder().set("dir", folder.path()).set(name, value);
        let server = builder.clone().start().unwrap();
        connect(&server).set("kept", name).unwrap();
        drop(server);
        assert_eq!(connect(&builder.start().unwrap()).get("kept").unwrap().as_deref(), Some(name));
    }
}

fn a_failed_save_is_reported() {
    let folder = TempDir::new().unwrap();
    let server = Server::builder().set("dir", folder.path()).set("save", "3600 1").start().unwrap();
    std::fs::create_dir(folder.path().join("dump.rdb")).unwrap();
    assert_eq!(server.stop().unwrap_err().to_string(), "the data could not be saved");
}

fn refusals_name_their_cause() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let cases = [
        ("maxmemry", "1mb", "the nearest name is maxmemory"),
        ("maxmemory", "1mb\nport 1", "memory value"),
        ("daemonize", "yes", "remove daemonize"),
        ("appendonly", "yes", "Set dir too"),
        ("port", &port, "in use"),
    ];
    for (name, value, cause) in cases {
        let error = Server::builder().set(name, value).start().unwrap_err().to_string();
        assert!(error.contains(cause), "{name}: {error}");
    }
    let server = Server::start().unwrap();
    let error = cmd("CONFIG").arg(&["SET", "loglevel", "debug"]).exec(&mut connect(&server)).unwrap_err();
    assert!(error.to_string().contains("to its host"), "{error}");
}

fn a_client_can_shut_it_down() {
    let server = Server::start().unwrap();
    assert!(cmd("SHUTDOWN").exec(&mut connect(&server)).is_err());
    assert!(poll(|| TcpStream::connect(server.addr()).err()).is_some());
    server.stop().unwrap();
}

/// Sends a command that is never answered.
fn leave_waiting(server: &Server, words: &[&str]) -> Connection {
    let mut connection = connect(server);
    connection.send_packed_command(&cmd(words[0]).arg(&words[1..]).get_packed_command()).unwrap();
    connection
}

fn run_away(server: &Server) -> Connection {
    let script = leave_waiting(server, &["EVAL", "redis.call('SET', 'half', 1) while true do end", "0"]);
    let mut other = connect(server);
    poll(|| other.ping().err().filter(|error| error.code() == Some("BUSY"))).unwrap();
    script
}

fn clients_do_not_hold_up_the_stop() {
    let server = Server::builder().set("busy-reply-threshold", "10").start().unwrap();
    let _clients = [leave_waiting(&server, &["BLPOP", "queue", "0"]), run_away(&server)];
    server.stop().unwrap();
}

fn a_runaway_script_is_not_saved() {
    let folder = TempDir::new().unwrap();
    let builder = Server::builder().set("dir", folder.path()).set("save", "3600 1").set("busy-reply-threshold", "10");
    let server = builder.clone().start().unwrap();
    let _script = run_away(&server);
    assert!(server.stop().unwrap_err().to_string().contains("a script did not end"));
    assert!(!connect(&builder.start().unwrap()).exists("half").unwrap());
}

fn it_lives_in_asynchronous_code() {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let folder = TempDir::new().unwrap();
        let server = Server::builder().set("dir", folder.path()).set("save", "3600 1").start().unwrap();
        connect(&server).set("key", "value").unwrap();
        server.stop().unwrap();
        assert!(folder.path().join("dump.rdb").exists());
    });
}
