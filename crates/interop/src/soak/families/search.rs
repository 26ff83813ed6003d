//! Indexes, their documents and queries.
//!
//! `indexes` checks `text` and `record` against their keys, and so knows what these documents may hold. The other indexes
//! come and go. Every `FT.CREATE` is followed by a second command, so that it is never cut short.

use crate::differential::families::{Command, Family, command};
use crate::differential::values::{Pool, pool};

pub const SEARCH: Family = Family { name: "search", keys: "string", sample: "", pools: POOLS, commands: COMMANDS };

const POOLS: &[Pool] = &[
    pool("life", &["1..600"], &[]),
    pool("space", &[" "], &[]),
    pool("number", &["0..99"], &["0..99", "-5", "x"]),
    pool("bytes", &["1000..9999"], &["1000..9999", "1000..9999", "123"]),
    pool(
        "record",
        &[
            r#"{"title":"w1 w2 w2","tag":"t0","n":1,"v":[1,2]}"#,
            r#"{"title":"w3 w14","tag":["t1","t5"],"n":70,"v":[-3,9]}"#,
            r#"{"title":"w4","n":40}"#,
        ],
        &["{}", r#"{"n":"x"}"#, r#"{"v":[1,2,3]}"#],
    ),
    pool("coordinate", &["$.v[0]", "$.v[1]"], &[]),
    pool("index", &["text", "record", "text", "record", "passing:0", "passing:1", "alias"], &[]),
    pool(
        "query",
        &["*", "w1", "w2|w3 -w4", "w1*", "%w11%", "\"w2 w2\"", "@tag:{t0|t5}", "@n:[10 60] ~w5", "ismissing(@tag)"],
        &["(", "@nope:x"],
    ),
    pool("near", &["*=>[KNN 5 @v $v]", "@n:[0 50]=>[KNN 5 @v $v]", "@v:[VECTOR_RANGE 900 $v]"], &[]),
    pool("condition", &["!exists(@n) || @n < 70", "@__key != 'text:1'"], &[]),
];

const COMMANDS: &[Command] = &[
    command(
        "FT.CREATE text PREFIX 1 text: SCHEMA title TEXT tag TAG INDEXMISSING n NUMERIC SORTABLE \
         v VECTOR HNSW 8 TYPE UINT8 DIM 4 DISTANCE_METRIC L2 EF_CONSTRUCTION 40 ; FT.INFO text",
    ),
    command(
        "FT.CREATE record ON JSON PREFIX 1 record: SCHEMA $.title AS title TEXT SORTABLE $.tag AS tag TAG INDEXMISSING \
         $.n AS n NUMERIC $.v AS v VECTOR FLAT 6 TYPE FLOAT32 DIM 2 DISTANCE_METRIC L2 ; FT._LIST",
    ),
    command(
        "{FT.CREATE|FT._CREATEIFNX} passing:0 PREFIX 2 text:1 own: [FILTER <condition>] [TEMPORARY 900000] SCHEMA title TEXT \
         tag TAG INDEXMISSING SORTABLE n NUMERIC v VECTOR FLAT 6 TYPE INT8 DIM 4 DISTANCE_METRIC COSINE ; FT._LIST",
    ),
    command(
        "FT.CREATE passing:1 ON JSON PREFIX 1 record:2 SCHEMA $.title AS title TEXT $.tag AS tag TAG INDEXMISSING \
         $.n AS n NUMERIC $.v AS v VECTOR HNSW 6 TYPE FLOAT32 DIM 2 DISTANCE_METRIC IP ; FT._LIST",
    ),
    command("{FT.DROPINDEX|FT._DROPINDEXIFX} passing:<0..1> [DD]").weight(2),
    command("{FT.DROP|FT._DROPIFX} passing:<0..1> KEEPDOCS").weight(1),
    command("{FT.ALTER|FT._ALTERIFNX} passing:0 SCHEMA ADD other<0..2> {TEXT|TAG}").weight(3),
    command("FT.SYNUPDATE passing:<0..1> g<0..2> w<0..19> w<0..19>").weight(2),
    command("{{FT.ALIASADD|FT.ALIASUPDATE|FT._ALIASADDIFNX} alias <index>|{FT.ALIASDEL|FT._ALIASDELIFX} alias}"),
    command("{{FT.DICTADD|FT.DICTDEL} known w<0..99>...|FT.DICTDUMP known}").weight(5),
    command(
        "HSET {text:<0..299>|text:<0..299>|own:<0..19>} [title w<0..19><space>w<0..19><space>u<0..999999>] \
         [tag t<0..9>|tag t<0..9>,t<0..9>] [n <number>] [v <bytes>] other<0..3> w<0..19>",
    )
    .weight(200),
    command("{HINCRBY text:<0..299> n <-5..5>|HDEL text:<0..299> {title|tag|n|v}}").weight(30),
    command("HPEXPIRE text:<0..299> <life> FIELDS 1 {title|tag|n|v}").weight(20),
    command("JSON.SET record:<0..299> $ <record>").weight(70),
    command(
        "JSON.SET record:<0..299> {$.title \"w<0..19><space>u<0..999999>\"|$.tag \"t<0..9>\"|$.n <0..99>|<coordinate> <-99..99>}",
    )
    .weight(100),
    command("{JSON.NUMINCRBY record:<0..299> $.n <-5..5>|JSON.DEL record:<0..299> {$.title|$.tag|$.n|$.v}}").weight(30),
    command("{DEL|UNLINK} {text:<0..299>|record:<0..299>}"),
    command("{PEXPIRE {text:<0..299>|record:<0..299>} <life>|MOVE text:<0..299> 1|SET text:<0..299> plain}"),
    command("{RENAME|COPY} {text:<0..299>|record:<0..299>} {text:<0..299>|record:<0..299>}"),
    command("MULTI ; HSET text:<0..299> n <0..99> ; FT.SEARCH text <query> ; DEL record:<0..299> ; EXEC"),
    command("EVAL return(redis.call(unpack(ARGV))) 0 {HSET text:<0..299> tag t<0..9>|FT.SEARCH <index> <query>}"),
    command("FT.SEARCH <index> <query> DIALECT 2 [NOCONTENT|HIGHLIGHT|SUMMARIZE] [SORTBY {n|title}|WITHSCORES]").weight(50),
    command("FT.SEARCH <index> <near> PARAMS 2 v {5555|AAAAAAAA} DIALECT 2").weight(30),
    command(
        "FT.AGGREGATE <index> <query> DIALECT 2 {GROUPBY 1 @tag REDUCE {COUNT 0|AVG 1 @n|TOLIST 1 @title} AS x|\
         LOAD * SORTBY 2 @n DESC} [WITHCURSOR COUNT 2 MAXIDLE <life>]",
    )
    .weight(30),
    command("FT.HYBRID text SEARCH w<0..19> VSIM @v $v PARAMS 2 v <bytes>"),
    command("{FT.EXPLAIN|FT.EXPLAINCLI|FT.SPELLCHECK} <index> <query>"),
    command("{FT.PROFILE <index> {SEARCH|AGGREGATE} QUERY <query>|FT.TAGVALS <index> tag|FT.SYNDUMP <index>}"),
    command("{{FT.GET|FT.MGET|FT.DEL} text text:<0..299>|FT.CURSOR GC <index>}"),
];
