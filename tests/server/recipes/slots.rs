//! Our commands in a cluster. The key `b` lies in slot 3300, which the first of two primaries has.

use ruddle_testkit::cluster::Cluster;

use super::lease;
use crate::RUDDLE;

#[test]
fn they_are_routed_by_their_key_and_a_token_ends_with_its_slot_or_role() {
    let cluster = Cluster::start(RUDDLE, 2, 1, &[]).unwrap();
    let [mut owner, mut other, mut replica] = [0, 1, 2].map(|node| cluster[node].client());
    replica.check("READONLY", "+OK");
    let moved_to = |node: usize| format!("-MOVED 3300 {}", cluster[node].address());
    let writes = "LOCK.ACQUIRE b o 9; LOCK.RELEASE b o; LOCK.RENEW b o 9; CACHE.GET b LEASE 9; CACHE.FILL b t v PX 9; \
        CACHE.ABORT b t; CACHE.RENEW b t 9; CACHE.LEAVE b o; ID.NEXT b; CL.THROTTLE b 1 1 1; BF.ADD b x; BF.RESERVE b 0.1 9; BF.LOADCHUNK b 1 x";
    for command in writes.split("; ") {
        other.check(command, &moved_to(0));
        replica.check(command, &moved_to(0));
    }
    for (command, reply) in [("LOCK.INFO b", r#"["mode", "free", ...]"#), ("BF.EXISTS b x", "0")] {
        other.check(command, &moved_to(0));
        replica.check(command, reply);
    }

    // While the slot is on its way, the deletion of a missing key goes to the other node. Then the move is called off.
    let [token, untouched] = ["b", "f"].map(|key| lease(&mut owner, key));
    owner.check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", cluster[1].id), "+OK");
    owner.check("DEL b", "like -ASK*");
    owner.check("CLUSTER SETSLOT 3300 STABLE", "+OK");
    owner.check(&format!("CACHE.FILL b {token} stale PX 1000"), "0");
    owner.check(&format!("CACHE.FILL f {untouched} v PX 1000"), "1");

    let token = lease(&mut owner, "b");
    cluster.fail_over_to(2);
    owner.check(&format!("CACHE.FILL b {token} stale PX 1000"), &moved_to(2));
    cluster.fail_over_to(0);
    owner.check(&format!("CACHE.FILL b {token} stale PX 1000"), "0");

    // A lock and a filter move with their slot, and those who wait are sent after them.
    let (fence, mut waiter) = (owner.run("LOCK.ACQUIRE {b}lock ann 600000"), cluster[0].client());
    owner.check("BF.ADD {b}filter x", "1");
    waiter.send_raw(b"LOCK.ACQUIRE {b}lock bob 600000 WAIT 0\r\n").unwrap();
    owner.check_eventually("LOCK.INFO {b}lock", r#"[*, *, *, *, *, *, *, *, "waiters", 1]"#);
    other.check(&format!("CLUSTER SETSLOT 3300 IMPORTING {}", cluster[0].id), "+OK");
    owner.check(&format!("CLUSTER SETSLOT 3300 MIGRATING {}", cluster[1].id), "+OK");
    owner.check(&format!("MIGRATE 127.0.0.1 {} '' 0 20000 KEYS {{b}}lock {{b}}filter", cluster[1].port), "+OK");
    let answer = waiter.receive().unwrap();
    assert!(answer.as_error().is_some_and(|error| error.starts_with(b"ASK 3300")), "{answer:?}");
    other.check(&format!("CLUSTER SETSLOT 3300 NODE {}", cluster[1].id), "+OK");
    other.check("LOCK.ACQUIRE {b}lock bob 1000", "nil");
    assert_eq!(other.run("LOCK.ACQUIRE {b}lock ann 1000"), fence);
    other.check("BF.EXISTS {b}filter x", "1");
}
