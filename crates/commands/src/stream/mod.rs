//! Stream commands.

mod add;
mod claim;
mod consumer;
mod delete;
mod group;
mod id;
mod idempotence;
mod info;
mod peers;
mod pending;
mod range;
mod read;
mod references;
mod trim;

use ruddle_engine::prelude::*;
use ruddle_engine::table::keys::{Begin, Find};
use ruddle_text::until_nul;
use ruddle_types::Stream;
use ruddle_types::stream::Group;

/// Commands on groups make changes that are logged and saved but, as in Redis, break no `WATCH`.
fn record_group_change(stream: &mut ruddle_keyspace::Edit<Stream>, event: &'static str, changed: bool) {
    stream.record_quietly(changed.into());
    if changed {
        stream.announce(Event::stream(event));
    }
}

/// The group of a stream that may not exist. The error ends with `context`.
fn find_group<'a>(stream: Option<&'a Stream>, key: &[u8], group: &[u8], context: &str) -> Result<&'a Group> {
    stream.and_then(|stream| stream.group(group)).ok_or_else(|| {
        let (key, group, context) = (until_nul(key), until_nul(group), context.as_bytes());
        Error::text([b"NOGROUP No such key '", key, b"' or consumer group '", group, b"'", context].concat())
    })
}

/// The group of a stream that exists.
fn group_of<'a>(stream: &'a Stream, group: &[u8]) -> Result<&'a Group> {
    stream.group(group).ok_or_else(|| {
        let (key, group) = (until_nul(stream.as_ref().key()), until_nul(group));
        Error::text([b"NOGROUP No such consumer group '", group, b"' for key name '", key, b"'"].concat())
    })
}

const VARIES: &str = "nondeterministic_output";

pub fn rows() -> Vec<Row> {
    [entry_commands(), group_commands(), vec![xgroup(), xinfo()]].into_iter().flatten().collect()
}

/// `XREAD` and `XREADGROUP`, whose first option may be at `first_option`.
fn reader(row: Row, first_option: isize) -> Row {
    let first_half = Find::Range { last: -1, step: 1, limit: 2 };
    row.key_spec(Begin::Keyword("STREAMS", first_option), first_half, RO | ACCESS).find_keys(read::find_keys)
}

fn entry_commands() -> Vec<Row> {
    let grow = |name, arity, handler| Row::new(name, arity, WRITE | DENYOOM | FAST, handler).key(1, RW | UPDATE);
    vec![
        grow("xadd", -5, add::xadd).peers_by(Peers::ALL, peers::adding_or_trimming).tips(VARIES).doc(
            "5.0.0",
            "key [NOMKSTREAM] [<KEEPREF|DELREF|ACKED>] [<IDMPAUTO pid|IDMP pid iid>] \
             [<MAXLEN|MINID> [<=|~>] threshold [LIMIT count]] <*|id> field value [<field value> ...]",
            "Adds an entry to a stream, and may trim it.",
        ),
        grow("xsetid", -3, add::xsetid).peers_by(Peers::ALL, peers::setting_id).doc(
            "5.0.0",
            "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
            "Sets the last id of a stream and its counts.",
        ),
        grow("xidmprecord", 5, idempotence::xidmprecord).peers_by(Peers::ALL, peers::recording_message).doc(
            "8.6.2",
            "key pid iid stream-id",
            "Notes that an idempotent producer added an entry.",
        ),
        Row::new("xcfgset", -2, WRITE | FAST, idempotence::xcfgset)
            .peers_by(Peers::ALL, |_, replica| replica.skips_unless_among(peers::PRODUCERS))
            .key(1, RW | UPDATE)
            .doc(
                "8.6.0",
                "key [IDMP-DURATION idmp-duration] [IDMP-MAXSIZE idmp-maxsize]",
                "Sets how long and how many messages of idempotent producers a stream remembers.",
            ),
        Row::new("xlen", 2, READONLY | FAST | BRIEF, range::xlen).key(1, RO).doc(
            "5.0.0",
            "key",
            "Counts a stream's entries.",
        ),
        Row::new("xrange", -4, READONLY, range::xrange).key(1, RO | ACCESS).doc(
            "5.0.0",
            "key start end [COUNT count]",
            "Returns the entries between two ids.",
        ),
        Row::new("xrevrange", -4, READONLY, range::xrevrange).key(1, RO | ACCESS).doc(
            "5.0.0",
            "key end start [COUNT count]",
            "Returns the entries between two ids, newest first.",
        ),
        reader(Row::new("xread", -4, READONLY | BLOCKING, read::xread), 1).doc(
            "5.0.0",
            "[COUNT count] [BLOCK milliseconds] STREAMS key ... id ...",
            "Returns the entries after an id in each stream, and may wait for some.",
        ),
        Row::new("xtrim", -4, WRITE, trim::xtrim)
            .peers_by(Peers::ALL, peers::adding_or_trimming)
            .key(1, RW | DELETE)
            .tips(VARIES)
            .doc(
                "5.0.0",
                "key <MAXLEN|MINID> [<=|~>] threshold [LIMIT count] [<KEEPREF|DELREF|ACKED>]",
                "Deletes the oldest entries of a stream.",
            ),
        Row::new("xdel", -3, WRITE | FAST, delete::xdel).peers(Peers::ALL).key(1, RW | DELETE).doc(
            "5.0.0",
            "key id ...",
            "Deletes entries by id.",
        ),
        Row::new("xdelex", -5, WRITE | FAST, delete::xdelex).peers(peers::REFERENCES).key(1, RW | DELETE).doc(
            "8.2.0",
            "key [<KEEPREF|DELREF|ACKED>] IDS numids id ...",
            "Deletes entries by id, with regard to the groups that have them pending.",
        ),
    ]
}

fn group_commands() -> Vec<Row> {
    let change = |name, arity, handler, flags| Row::new(name, arity, WRITE | FAST, handler).key(1, RW | flags);
    vec![
        reader(Row::new("xreadgroup", -7, WRITE | BLOCKING, read::xreadgroup), 4).doc(
            "5.0.0",
            "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] \
             STREAMS key ... id ...",
            "Delivers new or pending entries to a consumer, and may wait for some.",
        ),
        change("xack", -4, pending::xack, UPDATE).peers(Peers::ALL).doc(
            "5.0.0",
            "key group id ...",
            "Acknowledges pending entries.",
        ),
        change("xackdel", -6, delete::xackdel, UPDATE | DELETE).peers(peers::REFERENCES).doc(
            "8.2.0",
            "key group [<KEEPREF|DELREF|ACKED>] IDS numids id ...",
            "Acknowledges pending entries and deletes them.",
        ),
        change("xnack", -7, pending::xnack, UPDATE).peers(Peers::redis(8, 8)).doc(
            "8.8.0",
            "key group <SILENT|FAIL|FATAL> IDS numids id ... [RETRYCOUNT count] [FORCE]",
            "Gives pending entries back, for any consumer to claim at once.",
        ),
        change("xclaim", -6, claim::xclaim, UPDATE).peers(Peers::ALL).tips(VARIES).doc(
            "5.0.0",
            "key group consumer min-idle-time id ... [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] \
             [FORCE] [JUSTID] [LASTID lastid]",
            "Hands the named pending entries to a consumer, if they are idle.",
        ),
        change("xautoclaim", -6, claim::xautoclaim, DELETE).tips(VARIES).doc(
            "6.2.0",
            "key group consumer min-idle-time start [COUNT count] [JUSTID]",
            "Looks for idle pending entries and hands them to a consumer.",
        ),
        Row::new("xpending", -3, READONLY, pending::xpending).key(1, RO | ACCESS).tips(VARIES).doc(
            "5.0.0",
            "key group [[IDLE min-idle-time] start end count [consumer]]",
            "Sums up or lists the pending entries of a group.",
        ),
    ]
}

fn xgroup() -> Row {
    let add = |name, arity, handler| Row::new(name, arity, WRITE | DENYOOM, handler).key(2, RW | INSERT);
    let remove = |name, arity, handler| Row::new(name, arity, WRITE, handler).key(2, RW | DELETE);
    let subcommands = vec![
        add("xgroup|create", -5, group::create).peers_by(Peers::ALL, peers::placing_group).doc(
            "5.0.0",
            "key group <id|$> [MKSTREAM] [ENTRIESREAD entries-read]",
            "Creates a consumer group that reads on after an id.",
        ),
        add("xgroup|createconsumer", 5, group::createconsumer).peers(Peers::ALL).doc(
            "6.2.0",
            "key group consumer",
            "Adds a consumer.",
        ),
        remove("xgroup|delconsumer", 5, group::delconsumer).peers(Peers::ALL).doc(
            "5.0.0",
            "key group consumer",
            "Removes a consumer and forgets its pending entries.",
        ),
        remove("xgroup|destroy", 4, group::destroy).peers(Peers::ALL).doc(
            "5.0.0",
            "key group",
            "Removes a consumer group.",
        ),
        Row::new("xgroup|setid", -5, WRITE, group::setid)
            .peers_by(Peers::ALL, peers::placing_group)
            .key(2, RW | UPDATE)
            .doc("5.0.0", "key group <id|$> [ENTRIESREAD entries-read]", "Makes a group read on after another id."),
        Row::help("xgroup|help", "5.0.0"),
    ];
    Row::container("xgroup", subcommands).doc("5.0.0", "", "Manages consumer groups.")
}

fn xinfo() -> Row {
    let describe = |name, arity, handler| Row::new(name, arity, READONLY, handler).key(2, RO | ACCESS);
    let subcommands = vec![
        describe("xinfo|consumers", 4, info::consumers).tips(VARIES).doc(
            "5.0.0",
            "key group",
            "Lists the consumers of a group.",
        ),
        describe("xinfo|groups", 3, info::groups).doc("5.0.0", "key", "Lists the groups of a stream."),
        describe("xinfo|stream", -3, info::stream).doc("5.0.0", "key [FULL [COUNT count]]", "Describes a stream."),
        Row::help("xinfo|help", "5.0.0"),
    ];
    Row::container("xinfo", subcommands).doc("5.0.0", "", "Describes streams, groups and consumers.")
}
