//! The rows of the command table.

use ruddle_engine::Family;
use ruddle_engine::server_prelude::*;
use ruddle_resp::peers::Module;

use crate::suggestions::commands as suggestions;
use crate::{aggregate, cursors, dictionaries, hybrid, profile, spelling, synonyms};

const AGGREGATE: &str = "index query [VERBATIM] [LOAD count field [field ...]] [APPLY expression AS name] \
    [FILTER expression] [GROUPBY count property [property ...] [REDUCE function count [argument ...] [AS name]]] \
    [SORTBY count property [<ASC|DESC>] [MAX rows]] [LIMIT offset rows] [ADDSCORES] [SCORER scorer] [WITHCOUNT] \
    [WITHCURSOR [COUNT rows] [MAXIDLE milliseconds]] [TIMEOUT milliseconds] \
    [PARAMS count name value [name value ...]] [DIALECT dialect]";

const HYBRID: &str = "index SEARCH query [SCORER scorer] [YIELD_SCORE_AS name] VSIM field vector \
    [<KNN|RANGE> count option [option ...]] [FILTER query] [YIELD_SCORE_AS name] \
    [COMBINE <RRF|LINEAR> count [option ...]] [LOAD count field [field ...]] [APPLY expression AS name] \
    [GROUPBY count property [property ...] [REDUCE function count [argument ...] [AS name]]] \
    [SORTBY count property [<ASC|DESC>]] [FILTER expression] [LIMIT offset rows] [TIMEOUT milliseconds] \
    [PARAMS count name value [name value ...]]";

pub fn family() -> Family {
    let peers = Peers::redis(8, 0).with(Module::Search);
    let read = |name, arity, handler| Row::server(name, arity, READONLY | ROAMS, handler);
    let write = |name, arity, flags: Flags, handler| {
        Row::server(name, arity, WRITE | GLOBAL_LOCK | ALL_SHARDS | flags, handler).peers(peers)
    };
    let cursor = vec![
        read("ft.cursor|read", -4, cursors::read).doc(
            "8.0.0",
            "index cursor [COUNT rows]",
            "Returns the next rows of a cursor.",
        ),
        read("ft.cursor|del", 4, cursors::delete).doc("8.0.0", "index cursor", "Closes a cursor."),
        read("ft.cursor|gc", -3, cursors::collect).doc(
            "8.0.0",
            "index [cursor]",
            "Closes the cursors that have been idle too long.",
        ),
        Row::help("ft.cursor|help", "8.0.0"),
    ];
    let rows = vec![
        read("ft.aggregate", -3, aggregate::aggregate).doc(
            "8.0.0",
            AGGREGATE,
            "Transforms, groups and sorts the documents that match a query.",
        ),
        Row::container("ft.cursor", cursor).doc("8.0.0", "", "Reads the rows of an aggregation in parts."),
        read("ft.hybrid", -7, hybrid::hybrid).doc(
            "8.4.0",
            HYBRID,
            "Ranks documents by both words and vector distance.",
        ),
        read("ft.profile", -5, profile::profile).doc(
            "8.0.0",
            "index <SEARCH|AGGREGATE|HYBRID> [LIMITED] QUERY query [option ...]",
            "Runs a query, and says where its time went.",
        ),
        read("ft.spellcheck", -3, spelling::check).doc(
            "8.0.0",
            "index query [DISTANCE distance] [TERMS <INCLUDE|EXCLUDE> dictionary] [DIALECT dialect]",
            "Suggests corrections for the words of a query that no document has.",
        ),
        write("ft.synupdate", -4, DENYOOM, synonyms::update).doc(
            "8.0.0",
            "index group [SKIPINITIALSCAN] word [word ...]",
            "Adds words to a group of synonyms.",
        ),
        read("ft.syndump", 2, synonyms::dump).doc(
            "8.0.0",
            "index",
            "Lists the synonyms of an index with their groups.",
        ),
        write("ft.dictadd", -3, DENYOOM, dictionaries::add).doc(
            "8.0.0",
            "dictionary word [word ...]",
            "Adds words to a spelling dictionary.",
        ),
        write("ft.dictdel", -3, Flags::empty(), dictionaries::delete).doc(
            "8.0.0",
            "dictionary word [word ...]",
            "Removes words from a spelling dictionary.",
        ),
        read("ft.dictdump", 2, dictionaries::dump).doc(
            "8.0.0",
            "dictionary",
            "Lists the words of a spelling dictionary.",
        ),
        Row::new("ft.sugadd", -4, WRITE | DENYOOM, suggestions::add).key(1, RW | ACCESS | UPDATE).peers(peers).doc(
            "8.0.0",
            "key text score [INCR] [PAYLOAD payload]",
            "Adds a suggestion for completing what users type.",
        ),
        Row::new("ft.sugdel", 3, WRITE, suggestions::delete).key(1, RW | DELETE).peers(peers).doc(
            "8.0.0",
            "key text",
            "Removes a suggestion.",
        ),
        Row::new("ft.sugget", -3, READONLY, suggestions::get).key(1, RO | ACCESS).doc(
            "8.0.0",
            "key prefix [FUZZY] [WITHSCORES] [WITHPAYLOADS] [MAX count]",
            "Returns the best suggestions for a prefix.",
        ),
        Row::new("ft.suglen", 2, READONLY, suggestions::length).key(1, RO).doc(
            "8.0.0",
            "key",
            "Counts the suggestions.",
        ),
    ];
    vec![(ruddle_search::GROUP, rows)]
}
