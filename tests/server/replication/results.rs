//! A command that stores a large result is logged as itself for whoever can apply it.

use super::mock::Wire;
use super::*;

const SETTINGS: &str = "--appendonly yes --repl-ping-replica-period 1000";

#[test]
fn the_aof_and_the_stream_do_not_grow_with_the_results() {
    let mut primary = start(SETTINGS);
    let replica = replica_of(&primary, "");
    run(&primary, "SETRANGE a 100000 x ; SETRANGE b 50000 y ; RPUSH list ${1..100: $i} ; MSET ${1..100: w$i -$i}");
    run(&primary, "ZADD x ${1..100: $i m$i} ; ZADD y ${1..100: $i n$i} ; SADD z ${1..100: m$i}");
    let sizes =
        || ["aof_current_size", "master_repl_offset"].map(|field| info(&primary, field).parse::<u64>().unwrap());
    for command in [
        "BITOP DIFF d1 a b",
        "BITOP DIFF1 d2 a b",
        "BITOP ANDOR d3 a b",
        "BITOP ONE a a b",
        "SORT list DESC STORE d4",
        "SORT list BY w* GET w* STORE d5",
        "SORT z ALPHA STORE d6",
        "ZUNIONSTORE d7 2 x y AGGREGATE COUNT",
        "ZUNIONSTORE d8 3 x y z",
        "ZINTERSTORE d9 2 x z WEIGHTS 0x10 1",
    ] {
        let before = sizes();
        run(&primary, command);
        assert!(sizes().iter().zip(before).all(|(after, before)| (1..200).contains(&(after - before))), "{command}");
    }
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 0]);
    let before = Contents::of(primary.client());
    primary.restart();
    before.check(primary.client());
}

#[test]
fn a_replica_that_lacks_the_command_gets_the_result_also_after_a_broken_link() {
    let primary = start(SETTINGS);
    let aof = || std::fs::read_to_string(primary.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    run(&primary, "MSET a c b a");
    let mut valkey = Wire::replica_of(&primary, "version 9.1.0");
    run(&primary, "BITOP DIFF d a b");
    valkey.expect(r"SELECT 0 ; SET d \x02");
    drop(valkey);
    await_info(&primary, "connected_slaves", "0");

    let next = info(&primary, "master_repl_offset").parse::<u64>().unwrap() + 1;
    run(&primary, "BITOP ONE e a b");
    let mut valkey = Wire::to(&primary);
    valkey.send(&format!("REPLCONF version 9.1.0 ; PSYNC {} {next}", info(&primary, "master_replid")));
    assert_eq!([valkey.line(), valkey.line()], ["+OK", "+CONTINUE"]);
    valkey.expect(r"SET e \x02");
    assert_eq!(aof().matches("BITOP").count(), 2);

    run(&primary, "CONFIG SET rdb-dialect valkey ; BITOP DIFF f a b");
    assert!(aof().contains("SET\r\n$1\r\nf\r\n") && aof().matches("BITOP").count() == 2);
}

#[test]
fn a_replica_that_joins_later_is_not_sent_a_command_that_it_lacks() {
    let primary = start(SETTINGS);
    let _own = Wire::replica_of(&primary, "capa ruddle");
    run(&primary, "MSET a c b a ; BITOP DIFF d a b");
    let mut valkey = Wire::to(&primary);
    valkey.send(&format!("REPLCONF version 9.1.0 ; PSYNC {} 1", info(&primary, "master_replid")));
    assert!(!valkey.rest().escape_ascii().to_string().contains("BITOP"));
}
