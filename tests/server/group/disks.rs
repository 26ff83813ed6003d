//! Members in this process, on simulated disks that fail, hang and lose power.

use std::sync::Arc;

use ruddle_persist::storage::{Fault, Simulated};

use super::monitoring::await_answer;
use super::*;

struct Machine {
    _server: ruddle_server::Server,
    disk: Simulated,
    port: u16,
}

impl Machine {
    fn start(port: u16, all: &[u16], disk: Simulated) -> Self {
        let arguments = format!("--bind 127.0.0.1 --port {port} {DEFAULTS} {HASTY} {}", list(all));
        let arguments: Vec<_> = arguments.split_whitespace().map(Into::into).collect();
        let settings = ruddle_config::load(&arguments, &b""[..]).unwrap().settings;
        // An outgoing connection of any process may hold the port for a while.
        let server = poll(|| ruddle_server::Server::start_on(settings.clone(), Arc::new(disk.clone())).ok());
        Self { _server: server.expect("the server starts"), disk, port }
    }

    fn client(&self) -> Client {
        Client::connect(self.port).unwrap()
    }

    fn has_state(&self, state: &str) -> bool {
        self.client().info("group_state").is_some_and(|found| found == state)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.disk.hold_syncs(false);
    }
}

/// With the leader first.
fn start(ports: &[u16], disks: [Simulated; 3]) -> Vec<Machine> {
    let mut all: Vec<_> = ports.iter().zip(disks).map(|(&port, disk)| Machine::start(port, ports, disk)).collect();
    let leader = poll(|| all.iter().position(|machine| machine.has_state("leader"))).expect("one leads");
    all.swap(0, leader);
    poll(|| all[1..].iter().all(|it| it.client().info("group_serves_reads").unwrap() == "1").then_some(())).unwrap();
    all
}

#[test]
fn no_reply_leaves_before_a_majority_has_synced() {
    let all = start(&ports(3), Default::default());
    let [mut writer, mut subscriber] = [(); 2].map(|()| all[0].client());
    subscriber.run("SUBSCRIBE c");
    all[1].disk.hold_syncs(true);
    writer.check("SET k 1", "+OK");
    all[2].disk.hold_syncs(true);
    writer.send(&["EVAL", "redis.call('SET', 'k', 2) return redis.call('PUBLISH', 'c', 'set')", "0"]).unwrap();
    poll(|| all[0].client().info("group_uncommitted_bytes").filter(|bytes| bytes != "0")).unwrap();
    for client in [&mut writer, &mut subscriber] {
        assert!(client.receive_within(std::time::Duration::from_millis(50)).is_err());
    }
    all[1].disk.hold_syncs(false);
    expect(&mut writer, "1");
    expect(&mut subscriber, "[\"message\", \"c\", \"set\"]");
}

#[test]
fn a_loss_of_power_everywhere_loses_nothing_that_was_acknowledged() {
    let (ports, mut disks) = (ports(3), <[Simulated; 3]>::default());
    for round in 0..3 {
        let mut all = start(&ports, disks);
        let mut client = all[1].client();
        for step in 1..=20 {
            client.check("INCR n", &(round * 20 + step).to_string());
            if step == 15 {
                all.iter().for_each(|machine| machine.client().check("BGREWRITEAOF", "like +*"));
            }
        }
        all.sort_by_key(|machine| ports.iter().position(|&port| port == machine.port));
        disks = [0, 1, 2].map(|number| all[number].disk.after_power_loss(round * 3 + number as u64));
    }
    start(&ports, disks)[0].client().check("GET n", "\"60\"");
}

#[test]
fn a_leader_whose_disk_fails_gives_way_and_returns_when_it_is_mended() {
    let all = start(&ports(3), Default::default());
    let http = ports(1)[0];
    all[0].client().check(&format!("CONFIG SET http-port {http}"), "+OK");
    all[0].client().check("SET k 1", "+OK");
    all[0].disk.fail_after(0, Fault::Lasting);
    _ = all[0].client().try_call(&["SET", "other", "unknown"]);
    poll(|| all[0].has_state("failed").then_some(())).unwrap();
    poll(|| all[1..].iter().find(|machine| machine.has_state("leader"))).unwrap().client().check("INCR k", "2");
    await_answer(http, "/metrics", r#"redis_problem{problem="member_failed",impact="not_ready"} 1"#);
    await_answer(http, "/readyz", "503 MISCONF");
    all[0].disk.mend();
    await_answer(http, "/readyz", "200 OK");
    poll(|| all[0].has_state("follower").then_some(())).unwrap();
    let mut reader = all[0].client();
    reader.check("READONLY", "+OK");
    reader.check_eventually("GET k", "\"2\"");
}
