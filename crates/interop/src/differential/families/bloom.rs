use super::{Family, command};
use crate::differential::values::pool;

/// Sketches have keys that other families never draw, since Redis cannot `COPY` them.
pub const FAMILY: Family = Family {
    name: "bloom",
    keys: "string",
    sample: "BF.ADD bloom:0 <member>",
    pools: &[
        pool("bloom-rate", &["0.01", "0.1", "0.25", "0.003", "0.7", "1e-5", "0.00012345678"], &["0", "1", "x", "-1", "nan", "1e-300", "5e-324"]),
        pool("bloom-capacity", &["1..10", "1..200", "20000"], &["0", "-1", "x", "1.5", "1073741825"]),
        pool("bloom-expansion", &["0..4", "2"], &["-1", "x", "32769"]),
        pool(
            "bloom-copy",
            &["redis.call('DEL', KEYS[2]) local at = 0 repeat local chunk = redis.call('BF.SCANDUMP', KEYS[1], at) \
               at = chunk[1] if at ~= 0 then redis.call('BF.LOADCHUNK', KEYS[2], at, chunk[2]) end until at == 0"],
            &[],
        ),
    ],
    commands: &[
        command("BF.RESERVE bloom:<0..5> <bloom-rate> <bloom-capacity> [EXPANSION <bloom-expansion>] [NONSCALING|x]"),
        command("{BF.ADD|BF.EXISTS} bloom:<0..5> {<value>|e<0..999>}").weight(30),
        command("{BF.MADD|BF.MEXISTS} bloom:<0..5> {<value>|e<0..999>}...30").weight(20),
        command(
            "BF.INSERT bloom:<0..5> [CAPACITY <bloom-capacity>] [ERROR <bloom-rate>] [EXPANSION <bloom-expansion>] \
             [NOCREATE] [NONSCALING] {ITEMS|ITEMS|items|x} e<0..999>...10",
        ),
        command("{BF.CARD|BF.DEBUG|BF.INFO|OBJECT ENCODING} {bloom:<0..5>|<key>}"),
        command("BF.INFO bloom:<0..5> {CAPACITY|size|FILTERS|ITEMS|EXPANSION|x}").weight(5),
        command("BF.SCANDUMP {bloom:<0..5>|<key>} {0|1|<-1..300>|x}"),
        command("BF.LOADCHUNK bloom:<0..5> {<-1..1>|x|99999999} <member>").weight(2),
        command("EVAL <bloom-copy> 2 bloom:<0..4> bloom:5").weight(2),
        command("DEL bloom:<0..5>").weight(8),
    ],
};
