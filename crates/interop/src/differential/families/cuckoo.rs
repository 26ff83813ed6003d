use super::{Family, command};
use crate::differential::values::pool;

/// `CF.SCANDUMP` only gets iterators that it gave: for others Redis returns a chunk that does not belong there.
pub const FAMILY: Family = Family {
    name: "cuckoo",
    keys: "string",
    sample: "CF.ADD cuckoo:0 <member>",
    pools: &[
        pool("cuckoo-capacity", &["4..20", "4..100"], &["0", "3", "-1", "x", "1073741825"]),
        pool("cuckoo-size", &["1..4"], &["0", "x", "255", "256", "65536"]),
        pool("cuckoo-item", &["0..99", "0..20"], &["", "a\0b", "40*x"]),
        pool(
            "cuckoo-copy",
            &["redis.call('DEL', KEYS[2]) local at = 0 repeat local chunk = redis.call('CF.SCANDUMP', KEYS[1], at) \
               at = chunk[1] if at ~= 0 then redis.call('CF.LOADCHUNK', KEYS[2], at, chunk[2]) end until at == 0"],
            &[],
        ),
    ],
    commands: &[
        command(
            "CF.RESERVE cuckoo:<0..3> <cuckoo-capacity> [BUCKETSIZE <cuckoo-size>] [MAXITERATIONS <cuckoo-size>|MAXITERATIONS 50] \
             [EXPANSION {0|1|1|2|-1|x|32769}]",
        )
        .weight(20),
        command("{CF.ADD|CF.ADDNX} cuckoo:<0..3> <cuckoo-item>").weight(20),
        command(
            "{CF.INSERT|CF.INSERTNX} cuckoo:<0..3> [CAPACITY <cuckoo-capacity>] [NOCREATE] {ITEMS|ITEMS|items|x} <cuckoo-item>...15",
        )
        .weight(20),
        command("CF.DEL cuckoo:<0..3> <cuckoo-item>").weight(80),
        command("{CF.EXISTS|CF.COUNT|CF.DEL} {cuckoo:<0..4>|<key>} <cuckoo-item>"),
        command("CF.MEXISTS cuckoo:<0..4> <cuckoo-item>...20"),
        command("{CF.INFO|CF.DEBUG|CF.COMPACT} {cuckoo:<0..4>|cuckoo:<0..4>|<key>}"),
        command("CF.SCANDUMP {cuckoo:<0..4>|<key>} {0|1|1|-1|x|99999999}"),
        command("CF.LOADCHUNK cuckoo:<0..4> {<-1..1>|x} <member>").weight(2),
        command("EVAL <cuckoo-copy> 2 cuckoo:<0..3> cuckoo:4").weight(2),
        command("DEL cuckoo:<0..3>").weight(8),
    ],
};
