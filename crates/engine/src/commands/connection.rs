//! Opening, using and closing a connection.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_keyspace::{DbIndex, Keyspace};
use ruddle_resp::Protocol;
use ruddle_resp::peers::{Identity, Peers, Verdict};

use crate::args::{Arg, Args};
use crate::client::Urgency;
use crate::error::{Error, ErrorKind, Result};
use crate::execution::{Mode, Origin, REDIS_VERSION, Row, ServerContext};
use crate::table::flags::*;

pub fn rows() -> Vec<Row> {
    let anytime = LOADING | STALE | FAST | PORTABLE;
    let opening = anytime | NOSCRIPT | NO_AUTH | ALLOW_BUSY;
    vec![
        Row::server("ping", -1, FAST | SUBSCRIBER | HEALTH_CHECK | REPLAYABLE | PORTABLE, ping)
            .peers(Peers::ALL)
            .tips("request_policy:all_shards response_policy:all_succeeded")
            .doc("1.0.0", "[message]", "Answers PONG, or the message."),
        Row::server("echo", 2, anytime, echo).doc("1.0.0", "message", "Answers the message."),
        Row::server("select", 2, anytime | REPLAYABLE, select)
            .peers_by(Peers::ALL, |args, replica| databases_for_peer(&args[1..], replica))
            .doc("1.0.0", "index", "Chooses the database for later commands."),
        Row::server("auth", -2, opening, auth).secret_if(|_, index| index >= 1).doc(
            "1.0.0",
            "[username] password",
            "Authenticates the connection.",
        ),
        Row::server("hello", -1, opening, hello).secret_if(follows_auth).doc(
            "6.0.0",
            "[protover [AUTH username password] [SETNAME clientname]]",
            "Chooses the protocol version and describes the server.",
        ),
        Row::server("reset", 1, opening | UNQUEUED | SUBSCRIBER, reset).doc(
            "6.2.0",
            "",
            "Puts the connection back as it was when it opened.",
        ),
        Row::server("quit", -1, opening | UNQUEUED | SUBSCRIBER, quit).doc("1.0.0", "", "Closes the connection."),
        Row::server("time", 1, anytime, time).acl(Acl::empty()).tips("nondeterministic_output").doc(
            "2.6.0",
            "",
            "Returns the server's clock, in seconds and microseconds.",
        ),
    ]
}

fn ping(cx: &mut ServerContext, args: Args) -> Result {
    let is_subscriber = cx.session.subscriptions.any() && !cx.reply.is_resp3() && cx.origin != Origin::Script;
    match args[1..] {
        [_, _, ..] => return Err(Error::wrong_arity("ping")),
        _ if is_subscriber => cx.reply.bulks([b"pong", args.get(1).copied().unwrap_or_default()]),
        [note] if cx.origin.is_replay() => cx.engine.stored_states().iter().for_each(|state| state.read_note(cx, note)),
        [message] => cx.reply.bulk(message),
        [] => cx.reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}

fn echo(cx: &mut ServerContext, args: Args) -> Result {
    cx.reply.bulk(args[1]);
    Ok(())
}

/// The database that an argument names.
pub fn database(keyspace: &Keyspace, argument: &[u8]) -> Result<DbIndex> {
    keyspace.db(argument.integer_in(i32::MIN.into()..=i32::MAX.into())?).ok_or(Error::NO_SUCH_DB)
}

/// For a command whose arguments name databases, which the replica must have.
pub fn databases_for_peer(indexes: Args, replica: Identity) -> Verdict {
    let mut indexes = indexes.iter().map(|index| ruddle_text::parse_u64(index));
    Verdict::send_if(indexes.all(|index| index.is_some_and(|index| replica.has_database(index))))
}

fn select(cx: &mut ServerContext, args: Args) -> Result {
    // A log that went on after any failure here would write to the wrong database.
    let no_database = |error: Error| error.with_kind(ErrorKind::NoSuchDatabase);
    if args[1].integer().map_err(no_database)? != 0 && cx.engine.mode == Mode::Cluster {
        return Err(no_database(Error::not_in_cluster("SELECT")));
    }
    cx.db.select(database(&cx.engine.keyspace, args[1]).map_err(no_database)?);
    cx.reply.ok();
    Ok(())
}

fn time(cx: &mut ServerContext, _: Args) -> Result {
    let now = std::time::Duration::from_nanos(cx.engine.keyspace.clock.now_ns().unsigned_abs());
    cx.reply.array(2);
    cx.reply.bulk_integer(now.as_secs());
    cx.reply.bulk_integer(now.subsec_micros());
    Ok(())
}

fn auth(cx: &mut ServerContext, args: Args) -> Result {
    match args[1..] {
        [_] if !cx.engine.accounts.default_needs_password() => Err(Error::new(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        )),
        [password] => cx.authenticate(args[0], b"default", password),
        [user, password] => cx.authenticate(args[0], user, password),
        _ => Err(Error::SYNTAX),
    }?;
    cx.reply.ok();
    Ok(())
}

/// Names and labels appear in `CLIENT LIST`, whose fields are separated by spaces and lines.
pub fn is_valid_label(label: &[u8]) -> bool {
    label.iter().all(u8::is_ascii_graphic)
}

pub fn client_name(name: &[u8]) -> Result<&[u8]> {
    const INVALID: Error = Error::new("ERR Client names cannot contain spaces, newlines or special characters.");
    if is_valid_label(name) { Ok(name) } else { Err(INVALID) }
}

/// Whether an argument of `HELLO` is the user or the password.
fn follows_auth(args: Args, index: usize) -> bool {
    args[index.saturating_sub(2)..index].iter().any(|word| word.is("AUTH"))
}

fn hello(cx: &mut ServerContext, args: Args) -> Result {
    const NOT_A_VERSION: Error = Error::new("ERR Protocol version is not an integer or out of range");
    let protocol = match args.get(1).map(|version| version.integer_or(NOT_A_VERSION)).transpose()? {
        None => cx.reply.protocol,
        Some(2) => Protocol::Resp2,
        Some(3) => Protocol::Resp3,
        Some(_) => return Err(Error::new("NOPROTO unsupported protocol version")),
    };
    let (mut options, mut credentials, mut name) = (args.get(2..).unwrap_or_default(), None, None);
    loop {
        match options {
            [] => break,
            [option, user, password, rest @ ..] if option.is("AUTH") => {
                (credentials, options) = (Some((user, password)), rest)
            }
            [option, value, rest @ ..] if option.is("SETNAME") => (name, options) = (Some(client_name(value)?), rest),
            [option, ..] => return Err(Error::quoting("ERR Syntax error in HELLO option '", option, "'")),
        }
    }
    if let Some((user, password)) = credentials {
        cx.authenticate(args[0], user, password)?;
    }
    if cx.needs_authentication() {
        return Err(Error::of(
            ErrorKind::Unauthenticated,
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> \
             <pass> option can be used to authenticate the client and select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        cx.session.client.labels.lock().name = name.to_vec();
    }
    cx.set_protocol(protocol);
    describe_server(cx);
    Ok(())
}

fn describe_server(cx: &mut ServerContext) {
    let (reply, has_zone) = (&mut *cx.reply, !cx.settings.availability_zone.is_empty());
    reply.map(if cx.engine.mode == Mode::Sentinel { 6 } else { 7 + usize::from(has_zone) });
    ["server", "redis", "version", REDIS_VERSION, "proto"].into_iter().for_each(|text| reply.bulk(text));
    reply.count(if reply.is_resp3() { 3 } else { 2 });
    reply.bulk("id");
    reply.integer(cx.session.client.id as i64);
    if cx.engine.mode == Mode::Sentinel {
        ["mode", "sentinel", "modules"].into_iter().for_each(|text| reply.bulk(text));
        return reply.array(0);
    }
    let role = if cx.engine.keyspace.is_replica() { "replica" } else { "master" };
    ["mode", cx.engine.mode.name(), "role", role, "modules"].into_iter().for_each(|text| reply.bulk(text));
    list_modules(cx);
    if has_zone {
        ["availability_zone", &cx.settings.availability_zone].into_iter().for_each(|text| cx.reply.bulk(text));
    }
}

/// They are built in, so as for Redis's own vector sets there is no path.
pub fn list_modules(cx: &mut ServerContext) {
    let (modules, reply) = (cx.engine.table.modules(), &mut *cx.reply);
    reply.array(modules.len());
    for module in modules {
        reply.map(4);
        ["name", module.name(), "ver"].into_iter().for_each(|text| reply.bulk(text));
        reply.integer(module.version().into());
        ["path", "", "args"].into_iter().for_each(|text| reply.bulk(text));
        reply.array(0);
    }
}

fn reset(cx: &mut ServerContext, _: Args) -> Result {
    cx.session.client.activity.resets.fetch_add(1, Relaxed);
    cx.discard_transaction();
    cx.session.subscriptions.remove_all(&cx.session.client, &cx.engine.pubsub);
    cx.session.collect_pushes(cx.engine, cx.reply, Urgency::BeforeLeaving);
    cx.db.select(DbIndex(0));
    cx.set_protocol(Protocol::Resp2);
    super::client::reset(cx);
    cx.log_out();
    cx.reply.simple("RESET");
    Ok(())
}

fn quit(cx: &mut ServerContext, _: Args) -> Result {
    cx.session.closing = true;
    cx.reply.ok();
    Ok(())
}
