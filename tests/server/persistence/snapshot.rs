//! A snapshot holds the data of its instant, whatever happens while it is written.

use ruddle_testkit::Client;
use ruddle_testkit::dataset::{self, Contents};

use super::{AOF, Home, await_info, fill};
use crate::redis_8_types;

const KEYS: &str = "
MSET ${1..1500: key$i old}
SELECT 1
MSET ${1..300: key$i one}
SELECT 0
";

/// Changes of every kind, to keys that the walk has passed and to those it has not.
const CHANGES: &str = "
MSET ${1..700: key$i new}
DEL ${600..900: key$i}
MSET ${1..3000: grown$i v}
APPEND repetitive more
SETRANGE key1000 1 x
PERSIST mortal
EXPIRE key1001 100000
RENAME key1002 renamed
MOVE key1003 2
LPOP long-list 1500
LSET long-list 700 changed
SREM large-set ${1..300: m$i}
ZADD large-zset ${1..600: -$i m$i}
HDEL large-hash ${1..300: f$i}
HPERSIST large-expiring FIELDS 1 f1
XADD stream * a b
XACK stream readers 1-2
FUNCTION FLUSH
SWAPDB 0 1
MSET ${1..100: key$i swapped}
SWAPDB 1 9
FLUSHDB
";

/// Runs `command`, and makes the changes, between `first` and `last`, while the walk is held at its first key.
fn change_during(client: &mut Client, command: &str, running: &str, [first, last]: [&str; 2]) {
    client.check("CONFIG SET rdb-key-save-delay 100000000", "+OK");
    client.check(command, "like +*started");
    client.check_eventually("INFO persistence", r#"like "*current_save_keys_total:[1-9]*""#);
    dataset::fill(client, &[first, CHANGES, last].concat());
    assert_eq!(client.info(running).unwrap(), "1");
    client.check("CONFIG SET rdb-key-save-delay 0", "+OK");
    await_info(client, running, "0");
}

#[test]
fn a_save_holds_its_instant() {
    let home = Home::new();
    let server = home.start("");
    dataset::fill(&mut server.client(), KEYS);
    let before = fill(&server);
    change_during(&mut server.client(), "BGSAVE", "rdb_bgsave_in_progress", ["", "SELECT 9\nFLUSHDB ASYNC"]);
    drop(server);
    before.check(home.start("").client());
}

/// `FLUSHALL` ends a save, but not a rewrite. The base alone is loaded as an RDB file.
#[test]
fn a_base_holds_its_instant_and_the_increment_the_rest() {
    let home = Home::new();
    let server = home.start(AOF);
    dataset::fill(&mut server.client(), KEYS);
    let before = fill(&server);
    change_during(&mut server.client(), "BGREWRITEAOF", "aof_rewrite_in_progress", ["", "FLUSHALL\nRPUSH list last"]);
    let after = Contents::of(server.client());
    drop(server);
    after.check(home.start(AOF).client());
    before.check(home.start("--dir appendonlydir --dbfilename appendonly.aof.2.base.rdb").client());
}

#[test]
fn a_save_holds_documents_sketches_series_and_arrays_as_they_were() {
    let home = Home::new();
    let server = home.start("");
    let mut client = server.client();
    dataset::fill(&mut client, KEYS);
    redis_8_types::fill(&mut client);
    let before = fill(&server);
    change_during(&mut client, "BGSAVE", "rdb_bgsave_in_progress", [redis_8_types::CHANGES, ""]);
    drop(server);
    before.check(home.start("").client());
}
