//! The `FT.*` commands that define, describe and search indexes.

mod aliases;
mod config;
mod define;
mod documents;
mod info;
mod request;
mod search;

use ruddle_engine::Family;
use ruddle_engine::server_prelude::*;
use ruddle_engine::table::Group;
use ruddle_resp::peers::Module;
pub use search::search_watched;

pub const GROUP: Group = Group::with_own_category("search", "search");

const UNKNOWN_INDEX: Error = Error::new("Unknown index name");

const CREATE: &str = "index [ON <HASH|JSON>] [PREFIX count prefix [prefix ...]] [FILTER filter] [LANGUAGE language] \
    [LANGUAGE_FIELD field] [SCORE score] [SCORE_FIELD field] [PAYLOAD_FIELD field] [MAXTEXTFIELDS] [TEMPORARY seconds] \
    [NOOFFSETS] [NOHL] [NOFIELDS] [NOFREQS] [STOPWORDS count [word ...]] [SKIPINITIALSCAN] [INDEXALL <ENABLE|DISABLE>] \
    SCHEMA field [AS name] <TEXT|TAG|NUMERIC|GEO|VECTOR> [option ...]";
const ALTER: &str = "index [SKIPINITIALSCAN] SCHEMA ADD field [AS name] <TEXT|TAG|NUMERIC|GEO|VECTOR> [option ...]";
const SEARCH: &str = "index query [NOCONTENT] [VERBATIM] [NOSTOPWORDS] [WITHSCORES] [EXPLAINSCORE] [WITHPAYLOADS] \
    [WITHSORTKEYS] [FILTER field min max] [GEOFILTER field longitude latitude radius unit] [INKEYS count key [key ...]] \
    [INFIELDS count field [field ...]] [RETURN count field [field ...]] \
    [SUMMARIZE [FIELDS count field [field ...]] [FRAGS count] [LEN words] [SEPARATOR separator]] \
    [HIGHLIGHT [FIELDS count field [field ...]] [TAGS open close]] [SLOP slop] [TIMEOUT milliseconds] [INORDER] \
    [LANGUAGE language] [EXPANDER expander] [SCORER scorer] [PAYLOAD payload] [SORTBY field [<ASC|DESC>]] \
    [LIMIT offset count] [PARAMS count name value [name value ...]] [DIALECT dialect]";
const EXPLAIN: &str = "index query [PARAMS count name value [name value ...]] [DIALECT dialect]";

pub fn family() -> Family {
    let peers = Peers::redis(7, 2).with(Module::Search);
    let write = |name, arity, flags: Flags, handler| {
        Row::server(name, arity, WRITE | GLOBAL_LOCK | ALL_SHARDS | flags, handler).peers(peers)
    };
    let read = |name, arity, handler| Row::server(name, arity, READONLY | ROAMS, handler);
    let none = Flags::empty();
    let rows = vec![
        write("ft.create", -2, DENYOOM, define::create::<false>).doc("8.0.0", CREATE, "Creates a search index."),
        write("ft.alter", -5, DENYOOM, define::alter::<false>).doc("8.0.0", ALTER, "Adds fields to a search index."),
        write("ft.dropindex", -2, none, define::drop_index::<false>).doc(
            "8.0.0",
            "index [DD]",
            "Drops a search index, and with DD deletes its keys.",
        ),
        write("ft.drop", -2, none, define::drop_with_keys::<false>).doc(
            "8.0.0",
            "index [KEEPDOCS]",
            "Drops a search index, and deletes its keys unless told to keep them.",
        ),
        write("ft.aliasadd", 3, DENYOOM, aliases::add::<false>).doc(
            "8.0.0",
            "alias index",
            "Gives an index another name.",
        ),
        write("ft.aliasupdate", 3, DENYOOM, aliases::update).doc(
            "8.0.0",
            "alias index",
            "Points an alias at an index.",
        ),
        write("ft.aliasdel", 2, none, aliases::delete::<false>).doc("8.0.0", "alias", "Removes an alias."),
        write("ft._createifnx", -2, DENYOOM, define::create::<true>).doc(
            "8.0.0",
            CREATE,
            "Creates a search index unless it exists. A primary sends it.",
        ),
        write("ft._alterifnx", -5, DENYOOM, define::alter::<true>).doc(
            "8.0.0",
            ALTER,
            "Adds fields to a search index unless it has them. A primary sends it.",
        ),
        write("ft._dropindexifx", -2, none, define::drop_index::<true>).doc(
            "8.0.0",
            "index [DD]",
            "Drops a search index if it exists. A primary sends it.",
        ),
        write("ft._dropifx", -2, none, define::drop_with_keys::<true>).doc(
            "8.0.0",
            "index [KEEPDOCS]",
            "Drops a search index and its keys if it exists. A primary sends it.",
        ),
        write("ft._aliasaddifnx", 3, DENYOOM, aliases::add::<true>).doc(
            "8.0.0",
            "alias index",
            "Adds an alias unless it exists. A primary sends it.",
        ),
        write("ft._aliasdelifx", 2, none, aliases::delete::<true>).doc(
            "8.0.0",
            "alias",
            "Removes an alias if it exists. A primary sends it.",
        ),
        read("ft.search", -3, search::search).doc("8.0.0", SEARCH, "Finds the documents that match a query."),
        read("ft.explain", -3, search::explain).doc("8.0.0", EXPLAIN, "Shows how a query is understood."),
        read("ft.explaincli", -3, search::explain_lines).doc(
            "8.0.0",
            EXPLAIN,
            "Shows how a query is understood, by lines.",
        ),
        read("ft.info", 2, info::info).acl_exceptions(Acl::empty(), Acl::READ).doc(
            "8.0.0",
            "index",
            "Returns a search index's definition and figures.",
        ),
        read("ft._list", 1, info::list).acl_exceptions(Acl::ADMIN, Acl::READ).doc(
            "8.0.0",
            "",
            "Lists the search indexes.",
        ),
        read("ft.tagvals", 3, info::tag_values).doc("8.0.0", "index field", "Lists the tags that a field has."),
        read("ft.get", 3, documents::get).key(2, RO | ACCESS).doc("8.0.0", "index key", "Returns an indexed document."),
        read("ft.mget", -3, documents::get_many).keys(2, -1, 1, RO | ACCESS).doc(
            "8.0.0",
            "index key [key ...]",
            "Returns indexed documents.",
        ),
        Row::server("ft.del", -3, WRITE, documents::delete).key(2, RM | DELETE).doc(
            "8.0.0",
            "index key [DD]",
            "Deletes an indexed document's key.",
        ),
        Row::server("ft.config", -3, ADMIN | NOSCRIPT | LOADING | STALE | LOCAL, config::config).doc(
            "8.0.0",
            "<GET|SET|HELP> name [value]",
            "Reads or changes a search setting by its old name.",
        ),
    ];
    vec![(GROUP, rows)]
}
