use ruddle_testkit::Value;

use super::{Compare, Family, command};
use crate::differential::values::pool;

/// The first four figures and the size of a slice. The others describe how each server stores the elements.
fn same_figures(_: &[Vec<u8>], redis: &Value, ruddle: &Value) -> bool {
    let figures = |reply: &Value| {
        let mut items = match reply {
            Value::Map(pairs) => pairs.iter().flat_map(|(name, value)| [name.clone(), value.clone()]).collect(),
            _ => reply.as_items()?.to_vec(),
        };
        for (_, value) in items.iter_mut().skip(1).step_by(2).enumerate().filter(|(at, _)| ![0, 1, 2, 3, 6].contains(at)) {
            *value = Value::Integer(0);
        }
        Some(items)
    };
    figures(redis).is_some() && figures(redis) == figures(ruddle)
}

#[rustfmt::skip]
pub const FAMILY: Family = Family {
    name: "array",
    keys: "array",
    sample: "ARSET <key> <0..9> m<0..9>...",
    pools: &[
        pool("place", &["0..12", "0..12", "0..150", "4090..4100"], &[
            "", "x", "-1", "-0", "+3", "007", " 2", "1.5", "0..99999999999", "9223372036854775807", "9223372036854775808",
            "18446744073709551613", "18446744073709551614", "18446744073709551615", "18446744073709551616",
        ]),
        pool("near", &["0..12", "0..150"], &["", "x", "-1", "5000", "2000000", "18446744073709551614"]),
        pool("ring", &["5", "5", "1..12", "100"], &["0", "-1", "x", "9223372036854775807", "9223372036854775808"]),
        pool("element", &["a", "b", "apple", "Apple pie", "A.b", "-9..99", "0.5", "-2.75", "2.7", "3.14", "1.0", "0.1"], &[
            "", " 1", "-0", "-0.0", "1.50", "01", "1e3", "1.5e-10", "1.5e+30", "0x10", "inf", "-inf", "nan", "1e400", "\u{ff}",
            "0.30000000000000004", "2305843009213693952", "9223372036854775807", "-9223372036854775808", "600*x", "3000*y",
        ]),
        // In Redis a lone star does not match an empty element.
        pool("glob", &["a*", "*e*", "?", "[a-c]*", "*.[0-5]"], &["", "[", "\\", "[^a]*", "**?", "[z-a]"]),
        pool("expression", &[
            "^a", "e$", "^[a-c]+$", "p{2}", "[[:digit:]]\\.", "a|b", "(le|ie)$", "\\d\\d", "^.$", "\\bpie", "[^a-z]", "^-?[0-9]*$",
        ], &[
            "", "(", ")", "[", "a{", "a{2,1}", "a{256}", "a**", "*a", "[b-a]", "[[:foo:]]", "(a)\\1", "\\", "(?i)apple", "[\\d]",
            "\\Q.\\E", "\\x61", "a{,2}b", "()", "2049*a",
        ]),
    ],
    commands: &[
        command("ARSET <key> <place> <element>...").weight(25),
        command("ARSET <key> <place> <element>...90").weight(4),
        command("ARMSET <key> {<place> <element>}...").weight(15),
        command("ARINSERT <key> <element>...").weight(15),
        command("ARRING <key> <ring> <element>...").weight(15),
        command("ARSEEK <key> <place>").weight(5),
        command("ARDEL <key> <place>..."),
        command("ARDELRANGE <key> {<place> <place>}...2").weight(5),
        command("{ARCOUNT|ARLEN|ARNEXT} <key>").weight(15),
        command("ARGET <key> <place>"),
        command("ARMGET <key> <place>..."),
        command("ARGETRANGE <key> <near> <near>"),
        command("ARSCAN <key> <place> <place> [{LIMIT|limit|COUNT} <count>]").weight(15),
        command("ARLASTITEMS <key> <count> [REV|rev|x]").weight(15),
        command("AROP <key> <place> <place> {SUM|sum|MIN|MAX|AND|OR|XOR|USED|MATCH <element>|MATCH|MEAN}").weight(30),
        command("ARGREP <key> {<place>|-|+} {<place>|-|+} {EXACT <element>|MATCH <element>|GLOB <glob>|RE <expression>}...3 \
            [AND|OR] [LIMIT <count>] [WITHVALUES] [NOCASE]").weight(30),
        command("ARINFO <key> [FULL|x]").compare(Compare::Custom(same_figures)).weight(4),
    ],
};
