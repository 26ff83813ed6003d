//! Finding where the load and the memory are.

use ruddle_testkit::poll;

use super::{assert_has, cli};
use crate::{in_parallel, start};

#[test]
fn hot_keys_are_found_among_many_under_any_policy() {
    let server = start(&["--threads", "4"]);
    let mut client = server.client();
    client.check("HOTKEYS START METRICS 1 CALLS", "+OK");
    in_parallel(&server, 4, |number, mut client| {
        let cold = Vec::from_iter((0..3000).map(|key| format!("cold:{number}:{key}")));
        for keys in cold.chunks(100) {
            for command in ["INCR hot", "MULTI", "GET hot", "GET warm", "EXEC", &format!("EXISTS {}", keys.join(" "))] {
                client.run(command);
            }
        }
    });
    // Somebody else's counting is shown, and left running.
    let report = cli(&server, "--hotkeys", b"").unwrap();
    assert_has(&report, "of 480 calls");
    assert_has(&report, " 240  50.0%  \"hot\"\n         120  25.0%  \"warm\"\n");
    client.check("HOTKEYS STOP", "+OK");

    let mut has_seen_it = || {
        std::thread::scope(|scope| {
            let report = scope.spawn(|| cli(&server, "--hotkeys-seconds 1 --pattern new*", b"").unwrap());
            while !report.is_finished() {
                client.run("MGET newly-hot other");
            }
            Some(report.join().unwrap()).filter(|report| report.contains("\"newly-hot\""))
        })
    };
    assert!(!poll(&mut has_seen_it).unwrap().contains("other"));
    client.check_eventually("INFO hotkeys", "like \"*active:0*\"");
}

#[test]
fn hot_keys_are_counted_in_chosen_slots() {
    let server = start(&["--cluster-enabled", "yes", "--cluster-require-full-coverage", "no"]);
    let mut client = server.client();
    client.check("CLUSTER ADDSLOTSRANGE 0 10000", "+OK");
    client.check_eventually("SET b 1", "+OK");
    client.check("HOTKEYS START METRICS 1 NET SLOTS 1 11000", "-ERR slot 11000 not handled by this node");
    client.check("HOTKEYS START METRICS 1 NET SLOTS 2 1 1", "-ERR duplicate slot number");
    client.check("HOTKEYS START METRICS 1 NET SLOTS 3 3300 2 1", "+OK");
    for command in ["SET b 1", "SET c 1", "HELLO 3"] {
        client.run(command);
    }
    client.check(
        "HOTKEYS GET",
        r#"[{"selected-slots": [[1, 2], [3300]], "net-bytes-all-commands-selected-slots": 32,
            "net-bytes-all-commands-all-slots": 64, "by-net-bytes": ["b", 32], ...}]"#,
    );
}

#[test]
fn memory_is_added_up_by_prefix() {
    let server = start(&[]);
    let sessions = (0..1000).map(|id| format!("SET session:{id} v EX 1000\r\n"));
    let carts = (0..1000).map(|id| format!("HSET shop:cart:{id} item 1\r\n"));
    let input: String = sessions.chain(carts).chain(["SETRANGE shop:cart:big 200000 x\r\n".into()]).collect();
    cli(&server, "--pipe", input.as_bytes()).unwrap();
    let report = cli(&server, "--prefixes --count 200", b"").unwrap();
    assert_has(&report, "# All 2001 keys");
    assert_has(&report, " 1001  100.0%  \"shop:cart:\"\n");
    assert_has(&report, " 1000    0.0%  \"session:\"\n");
    assert_has(
        report.split("these keys\n").nth(1).unwrap().lines().next().unwrap(),
        "string  no TTL  \"shop:cart:big\"",
    );

    let report = cli(&server, "--prefixes --sample 1000", b"").unwrap();
    assert_has(&report, "of 2001 keys");
    let sessions = report.lines().find(|line| line.ends_with("\"session:\"")).unwrap();
    let estimate: u32 = sessions.split_whitespace().nth(3).unwrap().parse().unwrap();
    assert!((800..1200).contains(&estimate), "{report}");
}
