use ruddle_testkit::Value;

use super::super::compare::Compare;
use super::super::values::pool;
use super::{Family, command};

/// The templates keep clear of Redis's faults that `docs/time-series.md` lists. So writes go to keys that nobody watches,
/// and series with labels or rules live for one template. Values are eighths, whose sums do not depend on their order.
pub const FAMILY: Family = Family {
    name: "time_series",
    keys: "series",
    sample: "TS.ADD series:0 <0..99> <1..9> DUPLICATE_POLICY LAST",
    pools: &[
        pool("timed", &["timed:0", "timed:1", "timed:2", "timed:3"], &[]),
        pool("time", &["0..99", "0..400"], &["-1", "", "x", "1.5", "+1", "9223372036854775808"]),
        pool("from", &["-", "0..99", "0..400"], &["+", "-1", "x", ""]),
        pool("to", &["+", "0..99", "0..400"], &["-", "-1", "x", ""]),
        pool("number", &["-9..9", "0..1000", "0.5", "-2.125", "7.25", "1e3"], &["0"]),
        pool("reading", &["-9..9", "0..1000", "0.5", "-2.125", "nan"], &["NaN", "inf", "+1", ".5", "01", "1e400", "x"]),
        pool("policy", &["BLOCK", "FIRST", "last", "LAST", "MIN", "MAX", "SUM"], &["none", ""]),
        pool("retention", &["0", "0", "100..400"], &["-1", "x"]),
        pool("chunk", &["48", "64", "128", "4096"], &["0", "49", "1048584", "x"]),
        pool("duration", &["1..12", "10", "50", "1000"], &["0", "-1", "x"]),
        pool("reducer", REDUCERS, &["first", "twa", "x"]),
        pool("aggregator", AGGREGATORS, &["x", "", "AVG"]),
        pool("compaction", COMPACTIONS, &["x"]),
        pool("label", &["x", "y", "z"], &["", "a,b", "(x)", "X"]),
        pool("matcher", &["a=x", "a=(x,y)", "a=(x,y,z)", "b=y"], &["a", "a=", "a=()", "a=(x,)", "a=(x"]),
        pool("narrower", &["b=", "b!=", "b!=x", "b!=(x,z)", "a=(y,z)"], &["b", "b!=()"]),
    ],
    commands: &[
        command(
            "TS.CREATE <timed> [RETENTION <retention>] [ENCODING {COMPRESSED|uncompressed|x}] [CHUNK_SIZE <chunk>] \
             [DUPLICATE_POLICY <policy>] [IGNORE <-1..5> <-1..9>]",
        ),
        command("TS.ALTER <timed> [RETENTION <retention>] [DUPLICATE_POLICY <policy>] [IGNORE <0..5> <0..9>]"),
        command("TS.ADD <timed> <time> <reading> [ON_DUPLICATE <policy>] [CHUNK_SIZE <chunk>] [UNCOMPRESSED]").weight(80),
        command("TS.MADD {<timed> <time> <reading>}...12").weight(30),
        // A lone command may be cut short, and this one would then take the time of day.
        command("{TS.INCRBY|TS.DECRBY} <timed> {<number>|<number>|x} TIMESTAMP <300..400> ; TS.GET <timed>"),
        command(
            "TS.CREATE cut [CHUNK_SIZE <chunk>] [UNCOMPRESSED] ; TS.MADD {cut <1..400> <reading>}...30 ; \
             TS.DEL cut <from> <to> ; TS.GET cut ; TS.ADD cut <time> 1 ; TS.RANGE cut - + ; DEL cut",
        ),
        command("{DEL <timed>|DEL <timed>|RENAME <timed> <timed>|COPY <timed> <timed> REPLACE|SET <timed> text}").weight(5),
        command("TS.GET {<timed>|<key>} [LATEST]"),
        command("TS.INFO <timed>").compare(Compare::Custom(same_but_for_memory)),
        command(
            "{TS.RANGE|TS.REVRANGE} <timed> <from> <to> [FILTER_BY_TS <0..99>...30] \
             [FILTER_BY_VALUE <float> <number>] [COUNT <count>]",
        )
        .weight(30),
        command(
            "{TS.RANGE|TS.REVRANGE} <timed> <from> <to> {|||FILTER_BY_VALUE <-9..9> <number>} [COUNT <1..9>] \
             [ALIGN {-|+|start|END|<time>}] AGGREGATION {<aggregator>|<aggregator>,<aggregator>,<aggregator>} \
             <duration> [BUCKETTIMESTAMP {-|+|~|start|mid|END|x}] [EMPTY]",
        )
        .weight(80),
        command(
            "TS.CREATE line ; TS.MADD {line <0..200> <number>}...12 ; \
             TS.RANGE line {- {+|<100..250>}|<10..99> {+|<100..250>} [ALIGN <0..9>]} AGGREGATION {twa|twa,last} <3..40> [EMPTY] ; \
             DEL line",
        ),
        command(
            "SELECT 0 ; TS.CREATE source DUPLICATE_POLICY <policy> ; TS.CREATE compacted ; \
             TS.CREATERULE source compacted AGGREGATION <compaction> <duration> [<0..40>] ; \
             TS.MADD {source <0..200> <number>}...20 ; TS.RANGE compacted - + [LATEST] ; \
             TS.DEL source <0..99> <0..250> ; TS.RANGE compacted - + [LATEST] ; \
             TS.MADD {source <0..300> <number>}...9 ; TS.RANGE compacted <0..99> + [LATEST] ; \
             {TS.CREATERULE compacted source AGGREGATION sum 1|TS.DELETERULE source compacted} ; DEL source compacted",
        ),
        command(
            "TS.CREATE tagged:0 LABELS a <label> [b <label>] ; TS.CREATE tagged:1 LABELS a <label> [b <label>] ; \
             TS.CREATE tagged:2 LABELS a <label> b <label> ; TS.ALTER tagged:<0..2> LABELS [a <label>] ; \
             TS.MADD {tagged:<0..2> <0..40> <reading>}...30 ; TS.QUERYINDEX <matcher> [<narrower>] ; \
             TS.MGET [WITHLABELS|SELECTED_LABELS b A] FILTER <matcher> [<narrower>] ; \
             {TS.MRANGE|TS.MREVRANGE} {-|<0..20>} <to> [WITHLABELS|SELECTED_LABELS b a] [COUNT <1..9>] \
             [AGGREGATION {min|max|sum|count|first|last} <duration> [EMPTY]] FILTER <matcher> [<narrower>] \
             [GROUPBY {a|b} REDUCE <reducer>] ; DEL tagged:0 tagged:1 tagged:2",
        ),
    ],
};

#[rustfmt::skip]
const AGGREGATORS: &[&str] = &[
    "countnan", "countall", "avg", "sum", "min", "max", "range", "count", "std.p", "std.s", "var.p", "var.s", "first", "last",
];
const REDUCERS: &[&str] = AGGREGATORS.split_at(AGGREGATORS.len() - 2).0;
const COMPACTIONS: &[&str] = AGGREGATORS.split_at(1).1;

/// Redis also splits a chunk for a sample that it then refuses, and may count expired samples.
fn same_but_for_memory(_: &[Vec<u8>], redis: &Value, ruddle: &Value) -> bool {
    let facts = |reply: &Value| {
        let mut pairs = match reply {
            Value::Map(pairs) => pairs.clone(),
            _ => reply.as_items()?.as_chunks().0.iter().map(|[name, value]| (name.clone(), value.clone())).collect(),
        };
        let keeps_all = pairs.contains(&(Value::simple("retentionTime"), Value::Integer(0)));
        pairs.retain(|(name, _)| match name.as_str() {
            Some("memoryUsage" | "chunkCount") => false,
            Some("totalSamples") => keeps_all,
            _ => true,
        });
        Some(pairs)
    };
    facts(redis).is_some_and(|redis| Some(redis) == facts(ruddle))
}
