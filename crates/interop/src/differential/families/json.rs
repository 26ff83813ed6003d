//! The templates keep away from the differences that `docs/json.md` lists, and from what crashes Redis. So arrays of
//! numbers alone have keys of their own, and what can fail half way has a single match. No other family reaches
//! these keys, since a `JSON.*` command on an `AR*` array crashes Redis too.

use super::{Family, command};
use crate::differential::values::pool;

pub const FAMILY: Family = Family {
    name: "json",
    keys: "string",
    sample: "JSON.SET json:0 $ <document>",
    pools: &[
        pool("json-key", &["json:0", "json:1", "json:2", "json:3"], &[]),
        pool(
            "document",
            &[
                r#"{"a":1,"b":[1,2,null],"c":"text","d":true,"e":null}"#,
                r#"{"a":{"a":2.3,"b":{"c":"x","d":false}},"b":[{"a":1,"c":"ab"},{"a":7,"b":[]},"ab",[0.1,4]],"c":-5}"#,
                r#"[{"a":[5,"a"],"c":""},[[],{}],3,"a",true,{"b":{"b":{"b":1}}}]"#,
                r#"{"10":1,"2":"b","d":{"d":true},"a b":[null],"a":"a","b":{},"c":9007199254740993}"#,
            ],
            &["1", r#""a""#, "[]", "{}", r#"{"a":1,"b":2,"a":[null]}"#, " [ 1e2 , -0 , 1E-7 , 18446744073709551615 , true ] "],
        ),
        pool(
            "json",
            &["-9..9", "2.3", "null", "true", r#""a""#, r#""ab""#, "[]", "{}", r#"[1,"a"]"#, r#"{"a":null,"b":{"c":1}}"#],
            &["", "x", "[1,]", r#"{"a"}"#, "01", "1e400", "1 2", r#""\ud800""#, r#""\u00e9\n\u0001""#, "1e21", "200*["],
        ),
        pool("numbers", &["[1,2,3]", "[0.1,-2.3,1000.123]", "[-1,70000]", "[1e-7,12345.6]"], &["[1e39,1]"]),
        pool("no-number", &["null", "false", r#""a""#, "[]", r#"{"a":1}"#], &["x", "[1"]),
        pool("start", &["$", "$", "$", ""], &[]),
        pool("dot-name", &[".a", ".b", ".c", ".d", r#"["a"]"#, "['b']"], &[".2", r#"["a b"]"#, ".a ", ".new", "['a"]),
        pool("element", &["[0]", "[1]", "[3]", "[-1]"], &["[-9]", "[9]", "[99999999999999999999]", "[01]", "[", "[1,]"]),
        pool(
            "several",
            &[".*", "[*]", "[1:]", "[:-1]", "[::2]", "[1,0]", r#"["c",'a']"#],
            &["[::0]", "[::-1]", "[1:2x]", "[*", "[3:1]", r#"["a",1]"#],
        ),
        pool("descent", &["..a", "..b", "..c", "..*", "..[0]"], &["..", "...a"]),
        pool("if", &["[?(", "[?( "], &["[?", "[?(("]),
        pool("end", &[")]"], &["]", ")"]),
        pool("term", &["@", "@", "@.a", "@.c", "@[*]", "@..b", "$.a"], &["", "@a", "@.", "@[?(@>1)]", "!@"]),
        pool("literal", &["0..3", "2.3", r#""a""#, "'ab'", "true", "null"], &["", "1e1", "'^a.$'", "'(?i)A'", "'['"]),
        pool("operator", &["==", "!=", "<", "<=", ">", ">=", "=~", " == "], &["=", "<>", " in "]),
        pool("connective", &["&&", "||", " && "], &["&", " "]),
        pool("operand", &["-3..3", "1000"], &["x", "", r#""1""#, "[1]", "1 2"]),
    ],
    commands: &[
        command("{DEL <json-key>|DEL <json-key>|RENAME <json-key> <json-key>|COPY <json-key> <json-key> REPLACE|SET <json-key> text}")
            .weight(3),
        command("JSON.SET <json-key> {$|.} <document> [NX|XX]").weight(30),
        command("JSON.SET <json-key> <start><dot-name> {<json>|<document>} [NX|XX|FORMAT JSON]"),
        command("JSON.SET <json-key> {$<dot-name><dot-name>|$<descent><dot-name>} <json> [NX|XX]"),
        command("JSON.SET json:narrow $ {<document>|<json>} FPHA {FP16|bf16|FP32|FP64|FP8} ; JSON.GET json:narrow ; DEL json:narrow")
            .weight(3),
        command("JSON.SET <json-key> {$<dot-name><element>|$<several>} <no-number> [NX|XX]"),
        command(
            "JSON.SET json:numbers $ <numbers> [FPHA {FP16|BF16|FP32}] ; JSON.GET json:numbers ; JSON.GET json:numbers $<several> ; \
             JSON.ARRINSERT json:numbers $ <-2..2> <int> ; JSON.RESP json:numbers ; DEL json:numbers",
        )
        .weight(3),
        command("JSON.MSET json:0 {$|$<dot-name>} <document> json:1 {$|$<descent><dot-name>} <json>"),
        command("JSON.MERGE <json-key> {$|<start><dot-name>|$<dot-name><dot-name>|$<descent><dot-name>} {<json>|<document>}"),
        command(
            "{JSON.MGET|JSON.MGET|JSON.TYPE|JSON.RESP|JSON.OBJKEYS|JSON.OBJLEN|JSON.STRLEN|JSON.ARRLEN|JSON.DEL|JSON.ARRPOP} <json-key> \
             {<start><dot-name>|<start><dot-name><element>|<start><dot-name><several>|<start><several><dot-name>|<start><descent>|\
             $<if><term><operator><literal><end>|$<dot-name><if><term><connective><term><operator><literal><end><dot-name>}",
        )
        .weight(80),
        command("JSON.GET json:2 [INDENT <0..9>] [NEWLINE n] [SPACE s] $<descent> ; JSON.GET json:2 NOESCAPE"),
        command("JSON.GET <json-key> FORMAT {STRING|EXPAND1|JSON} {$<several>|<dot-name>} ; JSON.RESP <json-key>"),
        command("JSON.GET <json-key> {<start><dot-name>|<start><several>|$<if><term>>=<term><end>} ; JSON.GET <json-key>"),
        command("JSON.MGET <json-key>... {<start><dot-name>|$<descent>} ; JSON.TYPE <json-key>"),
        command("{JSON.FORGET|JSON.CLEAR} <json-key> {<start><dot-name>|$<dot-name><dot-name>}"),
        command("JSON.ARRAPPEND <json-key> {<start><dot-name>|$<descent>|$} <no-number> [<json>...]"),
        command("JSON.ARRINSERT <json-key> {<start><dot-name>|$} <index> <no-number> [<json> <no-number>]"),
        command("JSON.ARRINDEX <json-key> {<start><dot-name>|$<descent>} <json> [<index> [<index>]]"),
        command("JSON.ARRPOP <json-key> [FORMAT {STRINGS|EXPAND1}] {<start><dot-name>|$<descent>} [<index>]"),
        command("JSON.ARRTRIM <json-key> {<start><dot-name>|$<descent>} <-8..8> <-8..8>"),
        command("JSON.STRAPPEND <json-key> {<start><dot-name>|<start><descent>} <json>"),
        command("JSON.TOGGLE <json-key> {<start><dot-name>|<start><descent>}"),
        command("{JSON.NUMINCRBY|JSON.NUMMULTBY|JSON.NUMPOWBY} <json-key> <start><dot-name> {<operand>|0.1|9223372036854775807}"),
    ],
};
