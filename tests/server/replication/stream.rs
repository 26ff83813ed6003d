//! What a primary sends, and to whom.

use super::mock::Wire;
use super::*;

const QUIET: &str = "--repl-ping-replica-period 1000";

#[test]
fn the_stream_has_effects_and_messages_and_the_aof_only_effects() {
    let primary = start(&format!("{QUIET} --appendonly yes"));
    let mut wire = Wire::replica_of(&primary, "capa psync2 capa ruddle");
    run(&primary, "GET a ; SET a 1 EXAT 4102444800 ; PUBLISH news one ; MULTI ; SPUBLISH news two ; INCR n ; EXEC");
    wire.expect("SELECT 0 ; SET a 1 PXAT 4102444800000 ; PUBLISH news one ; MULTI ; SPUBLISH news two ; INCR n ; EXEC");
    let script = "for _, to in ipairs{'AOF', 'REPLICA', 'NONE', 'ALL'} do \
        redis.set_repl(redis['REPL_' .. to]) redis.call('SET', to, 1) end redis.set_repl(redis.REPL_NONE)";
    run(&primary, &format!("EVAL \"{script}\" 0 ; PFADD p x ; PFCOUNT p ; PFCOUNT p ; SET brief 1 PXAT 1 ; DEL a"));
    wire.expect("MULTI ; SET REPLICA 1 ; SET ALL 1 ; EXEC ; PFADD p x ; PFCOUNT p ; DEL a");

    run(&primary, "DEBUG LOADAOF");
    primary.client().check("MGET AOF REPLICA NONE ALL n", r#"["1", nil, nil, "1", "1"]"#);
    let aof = std::fs::read_to_string(primary.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    assert!(!aof.contains("PUBLISH"), "{aof}");
}

#[test]
fn a_count_that_was_capped_is_sent_capped() {
    let primary = start(QUIET);
    let mut wire = Wire::replica_of(&primary, "version 9.1.0");
    run(&primary, "XGROUP CREATE s g 0 ENTRIESREAD 9 MKSTREAM ; XGROUP SETID s g 0 ENTRIESREAD 9");
    wire.expect("SELECT 0 ; XGROUP CREATE s g 0 MKSTREAM ENTRIESREAD 0 ; XGROUP SETID s g 0 ENTRIESREAD 0");
}

#[test]
fn a_replica_that_falls_too_far_behind_is_dropped() {
    let primary = start("--client-output-buffer-limit replica 2mb 0 0");
    let _stalled = Wire::replica_of(&primary, "capa psync2");
    let (mut client, value) = (primary.client(), vec![b'x'; 1 << 20]);
    let is_dropped = || {
        client.call(&[b"SET", &b"k"[..], &value]);
        client.info("connected_slaves").filter(|count| count == "0")
    };
    assert!(poll(is_dropped).is_some());
    assert_eq!(info(&primary, "client_output_buffer_limit_disconnections"), "1");
    await_info(&primary, "mem_clients_slaves", "0");
}

#[test]
fn a_replica_is_pinged_and_must_answer_and_send_nothing_else() {
    let primary = start("--repl-ping-replica-period 1");
    let mut wire = Wire::replica_of(&primary, "listening-port 7");
    wire.expect("PING");
    wire.send("REPLCONF ACK 14");
    await_info(&primary, "slave0", "ip=127.0.0.1,port=7,state=online,offset=14,");
    run(&primary, "CONFIG SET repl-timeout 1");
    wire.rest();
    assert!(primary.log().contains("repl-timeout"));

    run(&primary, "CONFIG SET repl-timeout 60");
    let mut wire = Wire::replica_of(&primary, "listening-port 7");
    wire.send("SET a 1");
    wire.rest();
    primary.client().check("EXISTS a", "0");
}

#[test]
fn writes_need_enough_replicas_in_touch() {
    let primary = start("--min-replicas-to-write 1");
    let (mut client, refusal) = (primary.client(), "-NOREPLICAS Not enough good replicas to write.");
    client.check("SET a 1", refusal);
    client.check("EVAL \"return redis.call('SET', 'a', 1)\" 0", "like -NOREPLICAS *");
    client.check("GET a", "nil");
    let _silent = Wire::replica_of(&primary, "listening-port 7");
    client.check_eventually("SET a 1", "+OK");
    client.check("CONFIG SET min-replicas-max-lag 1", "+OK");
    client.check_eventually("SET a 1", refusal);
    assert_eq!(info(&primary, "min_slaves_good_slaves"), "0");
}
