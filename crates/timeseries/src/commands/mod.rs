//! The `TS.*` commands, with the replies of Redis 8.

mod add;
mod create;
mod info;
mod links;
mod many;
mod options;
mod range;
mod range_options;
mod rules;

use ruddle_config::Aggregator;
use ruddle_engine::prelude::*;
use ruddle_engine::table::Group;
use ruddle_engine::{Family, ServerContext};
use ruddle_keyspace::WrongType;
use ruddle_resp::peers::Module;

use crate::number::is_nan;

const NO_SUCH_KEY: Error = Error::new("ERR TSDB: the key does not exist");
const WRONG_TYPE: Error = Error::new("ERR WRONGTYPE Operation against a key holding the wrong kind of value");

/// The series of a lookup, for a command that needs it to exist.
fn required<T>(found: std::result::Result<Option<T>, WrongType>) -> Result<T> {
    found.map_err(|_| WRONG_TYPE)?.ok_or(NO_SUCH_KEY)
}

fn wrong_arity(args: Args) -> Error {
    Error::wrong_arity(&String::from_utf8_lossy(args[0]).to_lowercase())
}

/// The words after the first `keyword`. As in Redis, options may come in any order, and unknown words are passed over.
fn after<'a>(words: Args<'a>, keyword: &str) -> Option<Args<'a>> {
    words.iter().position(|word| word.is(keyword)).map(|index| &words[index + 1..])
}

const PEERS: Peers = Peers::redis(8, 0).with(Module::TimeSeries);
const PEERS_WITH_NAN: Peers = Peers::redis(8, 6).with(Module::TimeSeries);

/// Redis would take a key that is spelt as an option for that option.
fn options_for_peer(args: Args, replica: Identity) -> Verdict {
    Verdict::send_if(replica.is_among(Peers::NONE) || !options::is_keyword(args[1]))
}

fn add_for_peer(args: Args, replica: Identity) -> Verdict {
    if is_nan(args[3]) && !replica.is_among(PEERS_WITH_NAN) { Verdict::Refuse } else { options_for_peer(args, replica) }
}

fn madd_for_peer(args: Args, replica: Identity) -> Verdict {
    Verdict::send_if(replica.is_among(PEERS_WITH_NAN) || !args[3..].iter().step_by(3).any(|value| is_nan(value)))
}

fn rule_for_peer(args: Args, replica: Identity) -> Verdict {
    let is_new = matches!(Aggregator::named(args[4]), Some(Aggregator::CountNan | Aggregator::CountAll));
    Verdict::send_if(replica.is_among(PEERS_WITH_NAN) || !is_new)
}

/// A command that creates a series by adding a sample also creates those of the default rules.
fn may_reach_other_keys(cx: &ServerContext) -> bool {
    cx.db.keyspace().has_links() || !cx.settings.ts_compaction_policy.is_empty()
}

// Redis's key specs for these commands ask for no right, so there a user who may only read a series can delete its
// samples. The rows show those specs, and the rights come from these functions.

fn reads_key(_: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    visit(1, RO | ACCESS);
}

fn changes_key(_: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    visit(1, RW | UPDATE);
}

fn links_keys(_: Args, visit: &mut dyn FnMut(usize, KeyFlags)) {
    visit(1, RW | ACCESS | UPDATE);
    visit(2, RW | UPDATE);
}

pub fn family() -> Family {
    vec![(Group::with_own_category("timeseries", "timeseries"), [writes(), reads()].into_iter().flatten().collect())]
}

/// Joins pieces of syntax, of which some are shared.
macro_rules! syntax {
    ($before:literal, creation) => {
        concat!(
            $before,
            " [RETENTION milliseconds] [ENCODING <COMPRESSED|UNCOMPRESSED>] [CHUNK_SIZE bytes] ",
            "[DUPLICATE_POLICY <BLOCK|FIRST|LAST|MIN|MAX|SUM>] [IGNORE milliseconds difference] [LABELS label value ...]"
        )
    };
    ($before:literal, range, $after:literal) => {
        concat!(
            $before,
            " [LATEST] [FILTER_BY_TS timestamp ...] [FILTER_BY_VALUE min max] [COUNT count] [ALIGN align] ",
            "[AGGREGATION aggregators duration [BUCKETTIMESTAMP <START|MID|END>] [EMPTY]]",
            $after
        )
    };
}

fn writes() -> Vec<Row> {
    let grows =
        |name, arity, handler| Row::new(name, arity, WRITE | DENYOOM, handler).peers_by(PEERS, options_for_peer);
    let counts =
        |name, handler| grows(name, -3, handler).key(1, RW).find_keys(changes_key).roams_if(may_reach_other_keys);
    vec![
        Row::new("ts.create", -2, WRITE | DENYOOM | FAST, create::create)
            .peers_by(PEERS, options_for_peer)
            .key(1, RW | INSERT)
            .doc("8.0.0", syntax!("key", creation), "Creates an empty time series."),
        grows("ts.alter", -2, create::alter).key(1, RW).find_keys(changes_key).doc(
            "8.0.0",
            "key [RETENTION milliseconds] [CHUNK_SIZE bytes] [DUPLICATE_POLICY <BLOCK|FIRST|LAST|MIN|MAX|SUM>] \
             [IGNORE milliseconds difference] [LABELS [label value ...]]",
            "Changes the settings of a time series, or replaces its labels.",
        ),
        grows("ts.add", -4, add::add)
            .peers_by(PEERS, add_for_peer)
            .key(1, RW | INSERT)
            .roams_if(may_reach_other_keys)
            .doc(
                "8.0.0",
                syntax!("key timestamp value [ON_DUPLICATE <BLOCK|FIRST|LAST|MIN|MAX|SUM>]", creation),
                "Adds a sample to a time series, creating the series.",
            ),
        grows("ts.madd", -4, add::madd).peers_by(PEERS, madd_for_peer).keys(1, -1, 3, RW | INSERT).follows_links().doc(
            "8.0.0",
            "key timestamp value ...",
            "Adds samples to time series that exist.",
        ),
        counts("ts.incrby", add::incrby).doc(
            "8.0.0",
            syntax!("key addend [TIMESTAMP timestamp]", creation),
            "Adds a sample that is so much above the latest one.",
        ),
        counts("ts.decrby", add::decrby).doc(
            "8.0.0",
            syntax!("key subtrahend [TIMESTAMP timestamp]", creation),
            "Adds a sample that is so much below the latest one.",
        ),
        Row::new("ts.del", 4, WRITE, add::del).peers(PEERS).key(1, RW).find_keys(changes_key).follows_links().doc(
            "8.0.0",
            "key from to",
            "Removes the samples between two times.",
        ),
        // A later command of its transaction may follow the server's first link.
        Row::new("ts.createrule", -5, WRITE | ROAMS, rules::create)
            .peers_by(PEERS, rule_for_peer)
            .key(1, RO)
            .key(2, RW)
            .find_keys(links_keys)
            .doc(
                "8.0.0",
                "source destination AGGREGATION aggregator duration [alignment]",
                "Has each bucket of a time series written to another as one sample.",
            ),
        Row::new("ts.deleterule", 3, WRITE | FAST, rules::delete)
            .peers(PEERS)
            .key(1, RO)
            .key(2, RW)
            .find_keys(links_keys)
            .doc("8.0.0", "source destination", "Removes a compaction rule, and leaves its destination's samples."),
    ]
}

fn reads() -> Vec<Row> {
    let of_one = |name, arity, flags, handler| {
        Row::new(name, arity, READONLY | flags, handler).key(1, RO).find_keys(reads_key).follows_links()
    };
    let of_many = |name, arity, handler| Row::new(name, arity, READONLY | GLOBAL_LOCK | ALL_SHARDS, handler);
    let range_syntax = syntax!("key from to", range, "");
    let many_syntax = syntax!(
        "from to",
        range,
        " [<WITHLABELS|SELECTED_LABELS label ...>] FILTER filter ... [GROUPBY label REDUCE reducer]"
    );
    vec![
        of_one("ts.get", -2, FAST, range::get).doc("8.0.0", "key [LATEST]", "Returns the latest sample."),
        of_one("ts.info", -2, FAST, info::info).doc("8.0.0", "key [DEBUG]", "Describes a time series."),
        of_one("ts.range", -4, Flags::empty(), range::range).doc(
            "8.0.0",
            range_syntax,
            "Returns the samples between two times, or a value for each bucket of them.",
        ),
        of_one("ts.revrange", -4, Flags::empty(), range::revrange).doc(
            "8.0.0",
            range_syntax,
            "As TS.RANGE, newest first.",
        ),
        of_many("ts.mget", -3, many::mget).doc(
            "8.0.0",
            "[LATEST] [<WITHLABELS|SELECTED_LABELS label ...>] FILTER filter ...",
            "Returns the latest sample of each time series whose labels match.",
        ),
        of_many("ts.mrange", -4, many::mrange).doc(
            "8.0.0",
            many_syntax,
            "As TS.RANGE, for each series whose labels match.",
        ),
        of_many("ts.mrevrange", -4, many::mrevrange).doc("8.0.0", many_syntax, "As TS.MRANGE, newest first."),
        of_many("ts.queryindex", -2, many::queryindex).doc(
            "8.0.0",
            "filter ...",
            "Lists the time series whose labels match.",
        ),
    ]
}
