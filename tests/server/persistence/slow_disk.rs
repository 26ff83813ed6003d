//! No client waits for the disk of a snapshot, and no snapshot takes all memory or all of the disk.

use std::path::Path;
use std::sync::Arc;

use ruddle_persist::storage::{Simulated, Storage};
use ruddle_testkit::{Client, free_port, poll};

use super::await_info;

const MB: usize = 1 << 20;

struct Running {
    server: ruddle_server::Server,
    disk: Simulated,
    port: u16,
}

impl Running {
    fn on(disk: Simulated, more: &str) -> Self {
        // Another process can take a port between our choosing it and the server binding it.
        let attempt = || {
            let port = free_port().unwrap();
            let text = format!(
                "bind 127.0.0.1\nport {port}\nsave \"\"\nthreads 1\nrdbcompression no\nrepl-diskless-sync-delay 0\n\
                 appendfsync no\nauto-aof-rewrite-percentage 0\n{more}"
            );
            let settings = ruddle_config::load(&["-".into()], text.as_bytes()).unwrap().settings;
            let server = ruddle_server::Server::start_on(settings, Arc::new(disk.clone()));
            server.map(|server| Self { server, disk: disk.clone(), port })
        };
        attempt().or_else(|_| attempt()).unwrap()
    }

    fn start(more: &str) -> Self {
        Self::on(Simulated::default(), more)
    }

    fn client(&self) -> Client {
        Client::connect(self.port).unwrap()
    }

    /// Gives `count` keys values of `len` times this letter.
    fn fill(&self, count: usize, len: usize, letter: u8) {
        let (mut client, value) = (self.client(), vec![letter; len]);
        for number in 0..count {
            client.send(&[b"SET", format!("key:{number}").as_bytes(), &value]).unwrap();
        }
        for _ in 0..count {
            let reply = client.receive().unwrap();
            assert_eq!(reply.as_str(), Some("OK"), "{reply:?}");
        }
    }

    fn memory(&self) -> usize {
        self.server.engine().keyspace.totals().memory as usize
    }

    /// Lets the snapshot's thread go on until its next write or sync, which hangs.
    fn hang_next_step(&self) {
        self.disk.hold_thread(Some("snapshot"));
    }

    fn await_hanging(&self) {
        poll(|| self.disk.is_thread_waiting().then_some(())).expect("the snapshot comes to the disk");
    }

    /// Lets the snapshot's thread go on step by step, until it hangs in the middle of its walk.
    fn hang_in_walk(&self) {
        let mut client = self.client();
        self.await_hanging();
        while client.info("current_save_keys_total").unwrap() == "0" {
            self.hang_next_step();
            self.await_hanging();
        }
    }

    /// A replica that asks for a snapshot and reads none of it.
    fn stalled_replica(&self, options: &str) -> Client {
        let mut replica = self.client();
        replica.check(&format!("REPLCONF capa ruddle {options}"), "+OK");
        replica.send(&["PSYNC", "?", "-1"]).unwrap();
        replica
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.disk.hold_thread(None);
    }
}

#[test]
fn a_save_on_a_hung_disk_holds_up_no_writer_and_keeps_its_instant() {
    let server = Running::start("");
    let mut client = server.client();
    server.fill(3000, 4000, b'a');
    server.hang_next_step();
    client.check("BGSAVE", "like +*started");
    server.hang_in_walk();
    server.fill(3000, 4000, b'b');
    server.disk.hold_thread(None);
    await_info(&mut client, "rdb_bgsave_in_progress", "0");
    let sum = "local n = 0 for i = 0, 2999 do n = n + redis.call('GET', 'key:' .. i):byte() end return n / 3000";
    Running::on(server.disk.after_kill(), "").client().check(&format!("EVAL \"{sum}\" 0"), "97");
}

#[test]
fn a_save_that_outgrows_its_limit_fails_and_frees_its_memory_while_its_thread_hangs() {
    for (count, len) in [(1000, 4000), (40, 100_000)] {
        let server = Running::start("snapshot-buffer-limit 1mb\nsave 3600 1");
        let mut client = server.client();
        server.fill(count, len, b'a');
        let before = server.memory();
        server.hang_next_step();
        client.check("BGSAVE", "like +*started");
        server.hang_in_walk();
        server.fill(count, len, b'b');
        await_info(&mut client, "rdb_last_bgsave_status", "err");
        poll(|| (server.memory() < before + MB / 2).then_some(())).expect("the old values are freed");
        assert!(server.disk.is_thread_waiting());

        // The disk has done nothing wrong, so writes are not refused, and the next attempt has all that they wrote.
        server.disk.hold_thread(None);
        poll(|| {
            client.check("SET later v", "+OK");
            client.info("rdb_last_bgsave_status").filter(|status| status == "ok")?;
            client.info("rdb_saves").filter(|saves| saves == "2")
        })
        .expect("the save is tried again");
        await_info(&mut client, "rdb_bgsave_in_progress", "0");
        let restarted = Running::on(server.disk.after_kill(), "");
        restarted.client().check("GETRANGE key:7 0 0", r#""b""#);
    }
}

#[test]
fn deleting_keys_or_touching_a_large_value_does_not_outgrow_the_limit() {
    let server = Running::start("snapshot-buffer-limit 1mb");
    let mut client = server.client();
    server.fill(1000, 4000, b'a');
    client.check("EVAL \"for i = 1, 3000 do redis.call('RPUSH', 'list', string.rep('x', 1000)) end\" 0", "nil");
    server.hang_next_step();
    client.check("BGSAVE", "like +*started");
    server.hang_in_walk();
    client.check("RPUSH list more", "3001");
    client.check("EVAL \"for i = 1, 500 do redis.call('DEL', 'key:' .. i) end\" 0", "nil");
    client.check("FLUSHDB", "+OK");
    assert!(!server.server.engine().keyspace.check_snapshot_limit());
    server.disk.hold_thread(None);
    await_info(&mut client, "rdb_bgsave_in_progress", "0");
    Running::on(server.disk.after_kill(), "").client().check("DBSIZE", "1001");
}

#[test]
fn a_new_aof_gets_its_base_although_writers_outrun_every_attempt() {
    let server = Running::start("snapshot-buffer-limit 2mb");
    let mut client = server.client();
    server.fill(750, 4000, b'a');
    server.hang_next_step();
    client.check("CONFIG SET appendonly yes", "+OK");
    for (letter, overflows) in [(b'b', true), (b'c', false)] {
        server.hang_in_walk();
        server.fill(750, 4000, letter);
        assert_eq!(server.server.engine().keyspace.check_snapshot_limit(), overflows);
        while overflows && client.info("aof_rewrites").unwrap() == "1" {
            server.hang_next_step();
            server.await_hanging();
        }
    }
    server.disk.hold_thread(None);
    await_info(&mut client, "aof_rewrite_in_progress", "0");
    assert_eq!(client.info("aof_last_bgrewrite_status").unwrap(), "ok");
    let restarted = Running::on(server.disk.after_kill(), "appendonly yes");
    restarted.client().check("GETRANGE key:749 0 0", r#""c""#);
}

#[test]
fn a_replica_whose_file_hangs_is_dropped_and_holds_up_no_writer() {
    let server = Running::start("snapshot-buffer-limit 1mb");
    let mut client = server.client();
    server.fill(1000, 4000, b'a');
    server.hang_next_step();
    let _replica = server.stalled_replica("");
    server.hang_in_walk();
    assert_eq!(client.info("connected_slaves").unwrap(), "1");
    server.fill(1000, 4000, b'b');
    await_info(&mut client, "connected_slaves", "0");
    assert!(server.disk.is_thread_waiting());
}

#[test]
fn stalled_replicas_leave_the_disk_to_the_aof() {
    let server = Running::start("appendonly yes");
    let (mut client, free) = (server.client(), || server.disk.free_space(Path::new(".")).unwrap() as usize);
    server.fill(200, 100_000, b'a');
    let size: usize = client.info("aof_current_size").unwrap().parse().unwrap();
    server.disk.set_capacity((size + 20 * MB) as u64);
    let mut replicas = vec![server.stalled_replica("capa eof")];
    poll(|| (free() < 20 * MB - MB / 2).then_some(())).expect("the first snapshot goes to a file");
    replicas.push(server.stalled_replica("capa eof"));
    poll(|| (free() < 11 * MB).then_some(())).expect("the files take half of the room");

    // The files give way as the AOF grows, so that a third of what it has not taken stays free.
    for written in 1..=16 {
        server.fill(1, MB, b'b');
        poll(|| (free() + MB / 8 > (20 - written) * MB / 3).then_some(())).expect("room is made");
    }
    client.check("INFO replication", r#"like "*connected_slaves:[01]*""#);
}

#[test]
fn no_reply_waits_for_a_step_of_a_rewrite_and_no_crash_in_between_breaks_a_promise() {
    for policy in ["no", "always"] {
        let server = Running::start(&format!("appendonly yes\nappendfsync {policy}"));
        let (mut client, mut count) = (server.client(), 1);
        // The flush makes the rewrite keep a side file too.
        client.check("SET flushed v", "+OK");
        client.check("FLUSHALL", "+OK");
        client.check("RPUSH list 1", "1");
        server.hang_next_step();
        client.check("BGREWRITEAOF", "like +*started");
        loop {
            let has_ended = |client: &mut Client| client.info("aof_rewrite_in_progress").unwrap() == "0";
            poll(|| (server.disk.is_thread_waiting() || has_ended(&mut client)).then_some(())).unwrap();
            count += 1;
            client.check(&format!("EVAL \"return redis.call('RPUSH', 'list', {count})\" 0"), &count.to_string());

            let promised = if policy == "always" { count } else { 0 };
            let crashes = [(server.disk.after_kill(), count), (server.disk.after_power_loss(count), promised)];
            for (disk, promised) in crashes {
                let kept = Running::on(disk, "appendonly yes").client().run("LRANGE list 0 -1");
                let kept: Vec<u64> =
                    kept.as_items().unwrap().iter().map(|item| item.as_str().unwrap().parse().unwrap()).collect();
                assert_eq!(kept, Vec::from_iter(1..=promised.max(kept.len() as u64)), "{policy}, step {count}");
            }
            if has_ended(&mut client) {
                break;
            }
            server.hang_next_step();
        }
        assert!(count > 10);
        assert_eq!(client.info("aof_last_bgrewrite_status").unwrap(), "ok");
    }
}
