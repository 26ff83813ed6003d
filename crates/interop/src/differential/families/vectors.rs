use ruddle_testkit::Value;
use ruddle_text::parse_f64;

use super::{Family, command};
use crate::differential::compare::Compare;
use crate::differential::values::pool;

/// Vector sets have keys that other families never draw, since Redis cannot `COPY` them. They stay small enough for
/// both graphs to find everything. `CAS` is left out, since Redis cannot load its own AOF after it.
pub const FAMILY: Family = Family {
    name: "vectors",
    keys: "string",
    sample: "VADD vectors:q0 VALUES 3 1 2 3 a",
    pools: &[
        pool("vector-set", &["vectors:q0", "vectors:q1", "vectors:f", "vectors:b", "vectors:r"], &["vectors:none"]),
        pool("coordinate", &["-9..9", "-1000..1000", "0.37", "-1.5e-3"], &["0", "0", "x", "", "nan", "1e400"]),
        // Ten, so that a search that has lost its `COUNT` is not cut off among equal scores.
        pool("element", &["a", "b", "c", "ab", "0..2"], &["", "\0", "300*y"]),
        pool("name-bound", &["-", "+", "[a", "(a", "[b", "(1", "[\0"], &["", "a", "[", "(", "-a"]),
        pool("effort", &["20..500"], &["0", "-1", "x", "1000001"]),
        pool(
            "attributes",
            &[
                r#"{"a": 1, "b": "x"}"#,
                r#"{"b": "5", "a": -2.5}"#,
                r#"{"a": [1, "x", null], "b": true}"#,
                r#"{"c": {"a": 7}, "a": null, "b": "axb"}"#,
                r#"{"a": 0, "b": [], "c": 3}"#,
            ],
            &["text", "[1]", "{}", r#"{"a": 1, "a": 2"#],
        ),
        // Redis refuses a `null` that an operator or a parenthesis touches.
        pool("operand", &[".a", ".a", ".b", ".b", "-3..5", "'x'", "\"5\"", "null ", "[1,'x',5]", "!.a"], &[".c", "word", "#", "''"]),
        pool("operator", &["==", "!=", "<", "<=", ">", ">=", " in ", "&&", " or ", "+", " - ", "*", "/", "%", "**"], &[]),
    ],
    commands: &[
        command("VADD vectors:q<0..1> VALUES 3 <coordinate> <coordinate> <coordinate> <element> [SETATTR <attributes>] [EF <effort>]")
            .weight(30),
        command("VADD vectors:f VALUES 3 <coordinate> <coordinate> <coordinate> <element> NOQUANT M 8 [SETATTR <attributes>]")
            .weight(20),
        command("VADD vectors:b VALUES 3 <coordinate> <coordinate> <coordinate> <element> BIN [SETATTR <attributes>]"),
        command("VADD vectors:r REDUCE 2 VALUES 5 <-9..9> <-9..9> <-9..9> <-9..9> <coordinate> <element> NOQUANT"),
        command(
            "VADD vectors:none [REDUCE <-1..3>] {VALUES #<coordinate>...|FP32 {abcd|abcdefgh|abc}} <element> \
             [Q8|BIN|NOQUANT|M <3..5>|EF|x]...2 ; VADD vectors:none [REDUCE <1..2>] VALUES #<1..9>...3 z [BIN|M 4] ; DEL vectors:none",
        ),
        // In Redis a `VREM` of a missing key fails a `WATCH`.
        command("{VREM <vector-set>|{VISMEMBER|VGETATTR} {<vector-set>|<key>}} <element>").weight(30),
        command("VSETATTR <vector-set> <element> <attributes>"),
        command("{VCARD|VDIM} {<vector-set>|<key>}"),
        command("VEMB <vector-set> <element> [RAW|x]").weight(20),
        command("VRANGE <vector-set> <name-bound> <name-bound> [<int>]").weight(20),
        command("VRANDMEMBER <vector-set> [<-5..20>|x]").compare(Compare::Shape),
        command(
            "VSIM <vector-set> {ELE <element>|VALUES 3 <coordinate> <coordinate> <coordinate>|VALUES #<-9..9>...} \
             COUNT 50 [WITHSCORES] [WITHATTRIBS] [EF <effort>|TRUTH|NOTHREAD|EPSILON {0|x|0.2137|3}|COUNT 0|x]",
        )
        .compare(Compare::Custom(same_results))
        .weight(40),
        command(
            "VSIM {vectors:q0|vectors:f} VALUES 3 1 2 3 COUNT 50 FILTER \
             {<operand>|<operand><operator><operand>|<operand><operator><operand><operator><operand>|\
             (<operand><operator><operand>)<operator>(<operand><operator><operand>)}",
        )
        .compare(Compare::Unordered)
        .weight(60),
    ],
};

/// Equally similar elements come in any order, and the last digits of a score depend on the order of additions.
fn same_results(request: &[Vec<u8>], redis: &Value, ruddle: &Value) -> bool {
    let has = |option: &[u8]| usize::from(request.iter().any(|word| word == option));
    let rows = |reply: &Value| {
        let mut words = Vec::new();
        flatten(reply, &mut words);
        let mut rows: Vec<_> = words.chunks(1 + has(b"WITHSCORES") + has(b"WITHATTRIBS")).map(<[_]>::to_vec).collect();
        rows.sort_by_key(|row| row[0].as_bytes().map(<[u8]>::to_vec));
        rows.concat()
    };
    let number = |word: &Value| match word {
        Value::Bulk(text) | Value::Double(text) => parse_f64(text),
        _ => None,
    };
    let is_close = |a, b| number(a).zip(number(b)).is_some_and(|(a, b)| (a - b).abs() < 1e-6);
    let (theirs, ours) = (rows(redis), rows(ruddle));
    std::mem::discriminant(redis) == std::mem::discriminant(ruddle)
        && theirs.len() == ours.len()
        && theirs.iter().zip(&ours).all(|(a, b)| a == b || is_close(a, b))
}

fn flatten(reply: &Value, words: &mut Vec<Value>) {
    match reply {
        Value::Array(items) => items.iter().for_each(|item| flatten(item, words)),
        Value::Map(pairs) => pairs.iter().flat_map(|(name, value)| [name, value]).for_each(|it| flatten(it, words)),
        word => words.push(word.clone()),
    }
}
