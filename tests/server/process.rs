//! The server as a process: arguments, log, signals, and settings that reach the operating system.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ruddle_testkit::{Client, PATIENCE, Server, free_port, poll};
use tempfile::TempDir;

use crate::{RUDDLE, start};

/// Runs a shell line to its end, with the binary as `$0`. Gives the exit status and what was printed.
pub fn shell(dir: &Path, line: &str) -> (Option<i32>, String) {
    let output = Command::new("sh").args(["-c", line, RUDDLE]).current_dir(dir).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

#[test]
fn some_arguments_end_the_process_at_once() {
    let dir = TempDir::new().unwrap();
    for (arguments, status, text) in [
        ("--version", 0, "v=8.8.0"),
        ("-h", 0, "Usage: ruddle"),
        ("help", 0, "Usage: ruddle [redis.conf]"),
        ("help cli", 0, "Usage: ruddle cli"),
        ("help nothing", 1, "neither a command nor a file"),
        ("clli ping", 1, "neither a command nor a file"),
        ("--prot 1", 1, "the nearest name is port"),
        ("absent.conf", 1, "No such file"),
        ("--logfile absent/log", 1, "Can't open the log file"),
        ("--port 0 --daemonize yes", 1, "nowhere to listen"),
    ] {
        let (code, output) = shell(dir.path(), &format!("\"$0\" {arguments}"));
        assert!(code == Some(status) && output.contains(text), "{arguments}: {code:?} {output}");
    }
}

#[test]
fn under_the_names_of_redis_the_version_is_that_of_redis() {
    let dir = TempDir::new().unwrap();
    for (name, start) in [
        ("redis-server", "Redis server v=8.8.0 sha="),
        ("valkey-sentinel", "Redis server v=8.8.0 sha="),
        ("redis-cli", "redis-cli 8.8.0 (Ruddle "),
        ("redis-benchmark", "redis-benchmark 8.8.0 (Ruddle "),
        ("redis-check-aof", "redis-check-aof v=8.8.0 sha="),
        ("ruddle-server", "Ruddle "),
    ] {
        let (code, output) = shell(dir.path(), &format!("ln -s \"$0\" {name} && ./{name} --version"));
        assert!(code == Some(0) && output.starts_with(start), "{name}: {output}");
    }
}

#[test]
fn a_daemon_serves_when_its_command_returns_and_fits_its_descriptor_limit() {
    struct Running(Client);
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = self.0.send(&["SHUTDOWN", "NOSAVE"]);
        }
    }
    let (dir, port) = (TempDir::new().unwrap(), free_port().unwrap());
    let line = format!("ulimit -n 100; \"$0\" --port {port} --daemonize yes --pidfile pid --logfile log");
    assert_eq!(shell(dir.path(), &line), (Some(0), String::new()));
    let mut daemon = Running(Client::connect(port).unwrap());
    daemon.0.check("CONFIG GET maxclients", r#"["maxclients", "68"]"#);
    daemon.0.check("CONFIG SET maxclients 69", "like -ERR*try with 68");

    assert_eq!(shell(dir.path(), &line).0, Some(1));
    let read = |name| fs::read_to_string(dir.path().join(name));
    assert_eq!(read("pid").unwrap().trim(), daemon.0.info("process_id").unwrap());
    assert!(read("log").unwrap().contains(" * Ready to accept connections\n"));
    drop(daemon);
    assert!(poll(|| read("pid").err()).is_some());
}

#[test]
fn a_signal_saves_and_cleans_up_but_a_hangup_is_ignored() {
    for ending in [Signal::SIGTERM, Signal::SIGINT] {
        let mut server = start(&["--save", "3600 1", "--unixsocket", "socket", "--pidfile", "pid"]);
        signal(server.pid(), Signal::SIGHUP);
        server.client().check("SET k v", "+OK");
        signal(server.pid(), ending);
        assert!(server.wait_for_exit().success());
        assert_eq!(["dump.rdb", "socket", "pid"].map(|name| server.dir().join(name).exists()), [true, false, false]);
    }
}

#[test]
fn the_log_level_changes_at_run_time() {
    let server = start(&["--loglevel", "warning"]);
    let mut client = server.client();
    client.check("CONFIG SET activerehashing no", "+OK");
    client.check("CONFIG SET loglevel notice dynamic-hz no", "+OK");
    let log = server.log();
    assert!(!log.contains("activerehashing") && log.contains(&format!("{}:M ", server.pid())), "{log}");
    assert!(log.contains(" * No effect, as Ruddle paces its own background work: dynamic-hz\n"), "{log}");
}

#[test]
fn each_line_of_the_log_has_the_letter_of_the_role() {
    let letter = |server: &Server, message: &str| {
        let log = server.log();
        let line = log.lines().find(|line| line.contains(message)).unwrap_or_else(|| panic!("no {message} in {log}"));
        line.split([':', ' ']).nth(1).unwrap().to_owned()
    };
    let primary = start(&[]);
    let port = primary.port().to_string();
    let server = start(&["--replicaof", "127.0.0.1", &port]);
    server.client().check("REPLICAOF NO ONE", "+OK");
    server.client().check(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK");
    let messages = ["is starting", "MASTER MODE enabled", "REPLICAOF 127.0.0.1"];
    assert_eq!(messages.map(|message| letter(&server, message)), ["S", "M", "S"]);

    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("sentinel.conf"), "").unwrap();
    let sentinel = Server::start_in(RUDDLE, dir.path(), &["sentinel.conf", "--sentinel"]).unwrap();
    assert!(poll(|| sentinel.log().find("Ready to accept")).is_some());
    assert_eq!(["is starting", "Ready to accept"].map(|message| letter(&sentinel, message)), ["X", "X"]);
}

#[test]
fn listeners_move_or_stay_as_they_were() {
    let server = start(&["--unixsocket", "old", "--enable-protected-configs", "local"]);
    let mut client = server.client();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let change = format!("CONFIG SET hz 7 unixsocket new port {}", taken.local_addr().unwrap().port());
    client.check(&change, "like -ERR*Unable to listen on this port*");
    server.client().check("CONFIG GET hz", r#"["hz", "10"]"#);
    assert!(UnixStream::connect(server.dir().join("old")).is_ok());

    // The same address under another spelling can be bound only once the old socket is closed.
    client.check("CONFIG SET bind -127.0.0.1", "+OK");
    let port = free_port().unwrap();
    client.check(&format!("CONFIG SET unixsocket new port {port}"), "+OK");
    Client::connect(port).unwrap().check("PING", "+PONG");
    assert!(UnixStream::connect(server.dir().join("new")).is_ok() && !server.dir().join("old").exists());
}

#[test]
fn rewritten_settings_survive_a_restart() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("redis.conf"), "# Ours\nhz 20\n").unwrap();
    for (before, after) in [("20", "30"), ("30", "40")] {
        let server = Server::start_in(RUDDLE, dir.path(), &["redis.conf"]).unwrap();
        let mut client = server.client();
        assert_eq!(client.info("hz").unwrap(), before);
        client.check(&format!("CONFIG SET hz {after}"), "+OK");
        client.check("CONFIG REWRITE", "+OK");
    }
    assert!(fs::read_to_string(dir.path().join("redis.conf")).unwrap().starts_with("# Ours\nhz 40\n"));
}

#[test]
fn a_second_interrupt_ends_a_shutdown_that_waits() {
    let mut server = start(&["--save", "3600 1", "--rdb-key-save-delay", "600000000"]);
    server.client().check("SET k v", "+OK");
    signal(server.pid(), Signal::SIGINT);
    assert!(poll(|| server.log().find("Saving the final RDB snapshot")).is_some());
    signal(server.pid(), Signal::SIGINT);
    assert_eq!(server.wait_for_exit().code(), Some(1));
    assert!(!server.dir().join("dump.rdb").exists());
}

#[test]
fn systemd_hears_of_each_stage_from_the_process_that_it_started() {
    for mode in ["systemd", "auto"] {
        let (dir, port) = (TempDir::new().unwrap(), free_port().unwrap());
        let manager = UnixDatagram::bind(dir.path().join("notify")).unwrap();
        manager.set_read_timeout(Some(PATIENCE)).unwrap();
        let hear = || {
            let mut message = [0; 100];
            manager.recv(&mut message).map(|len| String::from_utf8_lossy(&message[..len]).into_owned()).ok()
        };
        let arguments = format!("--port {port} --supervised {mode} --daemonize yes --logfile log");
        let mut command = Command::new(RUDDLE);
        command.args(arguments.split(' ')).current_dir(&dir).env("NOTIFY_SOCKET", dir.path().join("notify"));
        let mut child = command.spawn().unwrap();
        let starting = [hear(), hear()];
        let mut client = Client::connect(port).unwrap();
        let reported = ["process_id", "process_supervised"].map(|field| client.info(field).unwrap());
        client.send(&["SHUTDOWN"]).unwrap();
        assert!(child.wait().unwrap().success());
        assert_eq!(reported, [child.id().to_string(), "systemd".into()]);
        assert_eq!(
            starting.into_iter().chain([hear()]).flatten().collect::<String>(),
            "STATUS=Loading the data\nSTATUS=Ready to accept connections\nREADY=1\nSTOPPING=1\n"
        );
    }
}

#[test]
fn an_error_in_the_settings_does_not_show_a_password() {
    let dir = TempDir::new().unwrap();
    for line in ["masterauth secret x", "tls-key-file-pass secret x", "requirpass secret", "user a on secret"] {
        let (code, output) = shell(dir.path(), &format!("\"$0\" --port 0 --{line}"));
        assert!(code == Some(1) && output.contains("(redacted)") && !output.contains("secret"), "{output}");
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn secrets_leave_the_process_list_and_still_work() {
    let shown = |pid: u32| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
    let server = start(&["--requirepass", "secret", "--masterauth secret", "--user", "ann", "on", ">secret", "+@all"]);
    assert!(shown(server.pid()).contains("--requirepass") && !shown(server.pid()).contains("secret"));
    let mut client = server.client();
    client.check("AUTH ann secret", "+OK");

    let (port, url) = (server.port().to_string(), format!("redis://:secret@127.0.0.1:{}", server.port()));
    let logins =
        [&["cli", "-p", &port, "-a", "secret"][..], &["cli", "-u", &url], &["benchmark", "-c", "1", "-u", &url]];
    for login in logins {
        let mut command = Command::new(RUDDLE);
        let mut tool =
            command.args(login).args(["BLPOP", "k", "0"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        client.check_eventually("INFO clients", r#"like "*blocked_clients:1\r\n*""#);
        let line = shown(tool.id());
        tool.kill().and_then(|()| tool.wait()).unwrap();
        assert!(line.contains("BLPOP") && !line.contains("secret"), "{line}");
        client.check_eventually("INFO clients", r#"like "*blocked_clients:0\r\n*""#);
    }
}

#[test]
fn user_data_can_be_kept_out_of_the_log() {
    let rdb = |records: &[u8]| [b"REDIS0009", records, b"\xff\0\0\0\0\0\0\0\0"].concat();
    let aof = |command: &str| {
        let mut bytes = Vec::new();
        ruddle_resp::value::encode_request(&command.split(' ').collect::<Vec<_>>(), &mut bytes);
        bytes
    };
    let files = [
        // An empty set, a key that is there twice, and a value of no known type.
        ("dump.rdb", rdb(b"\x02\x07private\x00")),
        ("dump.rdb", rdb(b"\x00\x07private\x01v\x00\x07private\x01v")),
        ("dump.rdb", rdb(b"\x63\x07private")),
        ("appendonly.aof", aof("XCLAIM private g ann 0 1-1")),
        ("appendonly.aof", aof("private k")),
    ];
    for (name, bytes) in files {
        for hides in ["no", "yes"] {
            let dir = TempDir::new().unwrap();
            fs::write(dir.path().join(name), &bytes).unwrap();
            let appends = if name == "dump.rdb" { "no" } else { "yes" };
            let started =
                Server::start_in(RUDDLE, dir.path(), &["--hide-user-data-from-log", hides, "--appendonly", appends]);
            let log = started.map_or_else(|error| error.to_string(), |server| server.log());
            assert_eq!(log.contains("private"), hides == "no", "{log}");
        }
    }

    let server = start(&["--enable-debug-command", "yes"]);
    let mut client = server.client();
    for (hides, text) in [("yes", "private"), ("no", "public")] {
        client.check(&format!("CONFIG SET hide-user-data-from-log {hides}"), "+OK");
        client.check(&format!("EVAL \"redis.log(redis.LOG_WARNING, KEYS[1])\" 1 {text}"), "nil");
        client.check(&format!("DEBUG LOG {text}"), "+OK");
    }
    assert_eq!(["private", "public"].map(|text| server.log().matches(text).count()), [0, 2]);
}
