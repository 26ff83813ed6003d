use super::{Family, command};
use crate::differential::values::pool;

pub const FAMILY: Family = Family {
    name: "bitmap",
    keys: "string",
    sample: "SETBIT <key> <0..99> 1",
    pools: &[
        pool("bit", &["0", "1", "1"], &["2", "-1", "", "x", "01"]),
        pool("bit-offset", &["0..20", "0..300"], &["-1", "", "x", "#1", "32760..32775", "70000", "4294967296"]),
        pool("field-offset", &["0..20", "0..300", "#0", "#1", "#7"], &["-1", "#", "#-1", "x", "32760", "#4294967296"]),
        pool(
            "field-type",
            &["u1", "i1", "u4", "i5", "u8", "i8", "i16", "u31", "i32", "u63", "i63", "i64"],
            &["u64", "i65", "i0", "u", "", "U8", "i08", "f32"],
        ),
        // Nothing near the least integer: Redis's range check overflows there.
        pool(
            "field-value",
            &["-3..3", "-300..300", "-4000000000000000000..9223372036854775807"],
            &["", "x", "1.5", "9223372036854775807", "9223372036854775808"],
        ),
        pool("bytes", &["\u{ff}", "3*\u{ff}", "300*\u{ff}", "300*\0", "foobar", "100*\u{aa}\u{f}", "0..999"], &["", "9000*z"]),
    ],
    commands: &[
        command("SET <key> <bytes>"),
        command("SETBIT <key> <bit-offset> <bit>").weight(20),
        command("GETBIT <key> {<bit-offset>|4294967295}"),
        command("BITCOUNT <key> [<index> <index> [BIT|byte|BIT|x]]").weight(20),
        command("BITPOS <key> <bit> [<index>|<index> <index> [BIT|byte|BIT|x]]").weight(30),
        command("BITOP {AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|one|NAND} <key> <key>...").weight(20),
        command("BITOP NOT <key> <key>").weight(3),
        command(
            "UNWATCH ; BITFIELD <key> {GET <field-type> <field-offset>|\
             {SET|incrby} <field-type> <field-offset> <field-value>|OVERFLOW {WRAP|SAT|FAIL|sat|fail|x}}...",
        )
        .weight(40),
        command("BITFIELD_RO <key> {GET <field-type> <field-offset>}... [OVERFLOW SAT|INCRBY u8 0 1]"),
        command("{GET|OBJECT ENCODING} <key>"),
    ],
};
