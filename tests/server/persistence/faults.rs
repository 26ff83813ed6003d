//! A whole server on a simulated disk that fails.

use std::path::Path;
use std::sync::Arc;

use ruddle_config::{AppendFsync, Settings};
use ruddle_persist::storage::{Fault, Simulated, Storage};
use ruddle_server::Server;
use ruddle_testkit::{Client, Value, free_port, poll};

use super::await_info;

struct Running {
    _server: Server,
    port: u16,
}

impl Running {
    fn on(disk: &Simulated, appendfsync: AppendFsync) -> Self {
        // Another process can take a port between our choosing it and the server binding it.
        let attempt = || {
            let port = free_port().unwrap();
            let mut settings = Settings { port, appendfsync, appendonly: true, threads: 1, ..Settings::default() };
            settings.bind.truncate(1);
            settings.save.clear();
            Server::start_on(settings, Arc::new(disk.clone())).map(|server| Self { _server: server, port })
        };
        attempt().or_else(|_| attempt()).unwrap()
    }

    fn client(&self) -> Client {
        Client::connect(self.port).unwrap()
    }
}

#[test]
fn a_full_disk_drops_the_writer_and_refuses_writes_until_it_is_mended() {
    let disk = Simulated::default();
    let server = Running::on(&disk, AppendFsync::No);
    let (mut writer, mut other, mut blocked) = (server.client(), server.client(), server.client());
    other.check("SET before v", "+OK");
    blocked.send(&["BLPOP", "list", "0"]).unwrap();
    await_info(&mut other, "blocked_clients", "1");

    disk.fail_after(0, Fault::Lasting);
    assert!(writer.try_call(&["RPUSH", "list", "a", "b"]).is_err());
    assert!(blocked.receive().is_err());
    other.check("SET refused v", "-MISCONF Errors writing to the AOF file: No space left on device");
    other.check("EVAL \"return redis.call('SET', 'refused', 'v')\" 0", "like -MISCONF *");
    other.check("GET before", r#""v""#);
    await_info(&mut other, "aof_last_write_status", "err");

    disk.mend();
    other.check_eventually("SET after v", "+OK");
    let restarted = Running::on(&disk.after_kill(), AppendFsync::No);
    restarted.client().check("KEYS *", r#"unordered ["before", "list", "after"]"#);
    restarted.client().check("LRANGE list 0 -1", r#"["b"]"#);
}

#[test]
fn a_failed_sync_is_not_acknowledged_and_is_mended_by_a_rewrite() {
    let disk = Simulated::default();
    let server = Running::on(&disk, AppendFsync::Always);
    server.client().check("SET before v", "+OK");
    disk.fail_after(1, Fault::Lasting);
    assert!(server.client().try_call(&["SET", "unacknowledged", "v"]).is_err());
    server.client().check("SET refused v", "like -MISCONF *");
    disk.mend();
    server.client().check_eventually("SET after v", "+OK");
    Running::on(&disk.after_power_loss(0), AppendFsync::Always).client().check("DBSIZE", "3");
}

#[test]
fn a_torn_aof_on_a_full_disk_is_served_and_is_cut_once_there_is_room() {
    let disk = Simulated::default();
    Running::on(&disk, AppendFsync::No).client().check("SET before v", "+OK");
    let increment = Settings::default().dir.join("appendonlydir/appendonly.aof.1.incr.aof");
    let (torn, len) = ([&b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$999\r\n"[..], &[b'x'; 99]].concat(), disk.len(&increment));
    disk.open(&increment).unwrap().write_at(len.unwrap().unwrap(), &torn).unwrap();
    let cut_len = |number| disk.len(Path::new(&format!("{}.cut-{number}", increment.display()))).unwrap();

    disk.set_full(true);
    let server = Running::on(&disk, AppendFsync::No);
    server.client().check("GET before", r#""v""#);
    assert!(server.client().try_call(&["SET", "unacknowledged", "v"]).is_err());
    server.client().check("SET refused v", "like -MISCONF *");
    Running::on(&disk.after_kill(), AppendFsync::No).client().check("DBSIZE", "1");

    disk.set_full(false);
    server.client().check_eventually("SET after v", "+OK");
    assert_eq!([cut_len(1), cut_len(2)], [Some(torn.len() as u64), None]);
    Running::on(&disk.after_kill(), AppendFsync::No).client().check("DBSIZE", "3");
}

#[test]
fn shutdown_does_not_pass_over_a_last_sync_that_fails() {
    let disk = Simulated::default();
    let server = Running::on(&disk, AppendFsync::No);
    server.client().check("SET k v", "+OK");
    disk.fail_after(0, Fault::Lasting);
    server.client().check("SHUTDOWN", "-ERR Errors trying to SHUTDOWN. Check logs.");
    disk.mend();
    assert!(server.client().try_call(&["SHUTDOWN"]).is_err());
    drop(server);
    Running::on(&disk.after_power_loss(0), AppendFsync::No).client().check("GET k", r#""v""#);
}

#[test]
fn waitaof_means_that_the_power_may_fail() {
    let disk = Simulated::default();
    let server = Running::on(&disk, AppendFsync::EverySecond);
    let mut client = server.client();
    client.send_raw(b"SET k v\r\nWAITAOF 1 0 0\r\n").unwrap();
    assert_eq!(client.receive().unwrap(), Value::simple("OK"));
    assert_eq!(client.receive().unwrap(), Value::Array(vec![Value::Integer(1), Value::Integer(0)]));
    Running::on(&disk.after_power_loss(0), AppendFsync::No).client().check("GET k", r#""v""#);
}

/// Counts up in transactions, around a rewrite and a save, until the disk is gone. Returns the last acknowledged.
fn work(server: &Running) -> i64 {
    let (mut client, mut acknowledged) = (server.client(), 0);
    for step in ["BGREWRITEAOF", "BGSAVE"] {
        _ = client.try_call(&[step]);
        for _ in 0..3 {
            match client.try_call(&["EVAL", "redis.call('INCR', 'a') return redis.call('INCR', 'b')", "0"]) {
                Ok(Value::Integer(count)) => acknowledged = count,
                _ => return acknowledged,
            }
        }
        let is_idle = |info: &str| info.contains("bgsave_in_progress:0") && info.contains("rewrite_in_progress:0");
        poll(|| client.run("INFO persistence").as_str().filter(|info| is_idle(info)).map(|_| ())).unwrap();
    }
    acknowledged
}

#[test]
fn under_always_the_power_may_fail_at_any_step() {
    for step in 0.. {
        let disk = Simulated::default();
        let server = Running::on(&disk, AppendFsync::Always);
        let failing_operation = disk.operations() + step + 1;
        disk.fail_after(step, Fault::Lasting);
        let acknowledged = work(&server);
        let has_failed = disk.operations() >= failing_operation;
        let restarted = Running::on(&disk.after_power_loss(step), AppendFsync::No);
        let mut client = restarted.client();
        let [a, b] = ["a", "b"].map(|key| client.call(&["INCRBY", key, "0"]).as_integer().unwrap());
        assert!(a == b && (acknowledged..=acknowledged + 1).contains(&a), "step {step}: {a}, {b}, {acknowledged}");
        if !has_failed {
            assert!(acknowledged == 6 && step > 30, "step {step}");
            break;
        }
    }
}
