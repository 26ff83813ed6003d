//! `GROUP`.

use std::sync::Arc;
use std::time::Duration;

use ruddle_config::MemberAddress;
use ruddle_engine::client::{Client, Peer};
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::Report;
use ruddle_engine::table::Group as Heading;
use ruddle_engine::{Family, Portable};
use ruddle_text::parse_u64;

use crate::changes::Change;
use crate::lifecycle::Order;
use crate::{Group, Outcome, Route};

/// Of all that members say to each other.
const PROTOCOL: &str = "1";

/// Starts the simple string with which a leader turns away the client that a member passes on. Its error follows.
pub const RELAY_REFUSED: &str = "REFUSED ";

const NO_MEMBER: Error = Error::new("ERR This server is in no group. See group-members, or GROUP CREATE");

const PROTECTED: &str = "DENIED The leader of the group is in protected mode, and has no password";

/// What a session has once its connection is to be given to [`Group::serve_link`].
pub struct PeerLink;

pub fn family() -> Family {
    let flags = ADMIN | NOSCRIPT | STALE | NO_MULTI | LOCAL;
    let row = |name, arity, handler| Row::server(name, arity, flags, handler);
    let opening = |name, arity, handler| Row::server(name, arity, flags | LOADING | ALLOW_BUSY, handler);
    let subcommands = vec![
        Row::server("group|info", 2, LOADING | STALE | ALLOW_BUSY | LOCAL, info)
            .acl(Acl::DANGEROUS)
            .tips("nondeterministic_output")
            .doc("8.8.0", "", "Returns the leader, the term, and each member's health and lag."),
        row("group|add", 3, add).doc("8.8.0", "host:port", "Makes an empty server a member."),
        row("group|remove", 3, remove).doc("8.8.0", "host:port", "Takes a member out of the group."),
        row("group|transfer", -2, transfer).doc("8.8.0", "[host:port]", "Has another member lead."),
        row("group|create", -2, create).doc("8.8.0", "[host:port]", "Makes this server a group of one, with its data."),
        row("group|recover", 2, recover).doc(
            "8.8.0",
            "",
            "Makes this member a group of one after the majority is gone for good. Writes may be lost.",
        ),
        opening("group|peer", 3, peer).doc("8.8.0", "protocol", "Opens a link between members. Only they send it."),
        opening("group|relay", -13, relay).secret_if(|_, index| index > 12).doc(
            "8.8.0",
            "protocol group id address local-address is-local session ...",
            "Passes a client on to the leader. Only members send it.",
        ),
        Row::help("group|help", "8.8.0"),
    ];
    let container = Row::container("group", subcommands).doc("8.8.0", "", "Inspects and changes this server's group.");
    vec![(Heading::SERVER, vec![container])]
}

fn group_of_member(cx: &ServerContext) -> Result<Arc<Group>> {
    if cx.engine.is_member() { Ok(cx.engine.service::<Group>()) } else { Err(NO_MEMBER) }
}

fn refusal(reason: String) -> Error {
    Error::text(format!("ERR {reason}").replace(['\r', '\n'], " "))
}

fn address(word: &[u8]) -> Result<String> {
    MemberAddress::parse(word).map(|address| address.as_str().into()).map_err(|reason| refusal(reason.into()))
}

fn optional_address(args: Args) -> Result<Option<String>> {
    match args[2..] {
        [] => Ok(None),
        [word] => address(word).map(Some),
        _ => Err(Error::bad_subcommand(args)),
    }
}

fn info(cx: &mut ServerContext, _: Args) -> Result {
    let mut report = Report::default();
    group_of_member(cx)?.report_group(&mut report);
    cx.reply.verbatim(b"txt", report.to_string());
    Ok(())
}

fn change(cx: &mut ServerContext, change: Change) -> Result {
    let group = group_of_member(cx)?;
    Arc::clone(&group).block_on(async move { group.change(change).await }).map_err(refusal)?;
    cx.reply.ok();
    Ok(())
}

fn add(cx: &mut ServerContext, args: Args) -> Result {
    change(cx, Change::Add(address(args[2])?))
}

fn remove(cx: &mut ServerContext, args: Args) -> Result {
    change(cx, Change::Remove(address(args[2])?))
}

fn transfer(cx: &mut ServerContext, args: Args) -> Result {
    change(cx, Change::Transfer(optional_address(args)?))
}

/// Gives a group of one the moment that it needs to elect itself.
async fn await_own_reign<T>(group: &Group, outcome: Outcome<T>) -> Outcome<T> {
    if outcome.is_ok() {
        let (mut routes, limit) = (group.routes(), group.engine.settings.load().group_leader_wait);
        _ = tokio::time::timeout(Duration::from_millis(limit), routes.wait_for(|route| *route == Route::Here)).await;
    }
    outcome
}

fn create(cx: &mut ServerContext, args: Args) -> Result {
    let (settings, peer) = (&cx.settings, &cx.session.client.peer);
    let configured = settings.group_address.as_ref().map(|own| own.as_str().to_owned());
    let dialled = peer.local_address.rsplit_once(':').filter(|_| !peer.is_unix);
    let dialled = dialled.map(|(host, _)| format!("{host}:{}", settings.replication_port()));
    let own = optional_address(args)?.or(configured.clone()).or(dialled);
    let own = own.ok_or(Error::new("ERR Give the host:port at which other members will reach this server"))?;
    let port = MemberAddress::split(&own).map(|(_, port)| port);
    if configured.map_or(port != Some(settings.replication_port()), |configured| configured != own) {
        return Err(Error::new("ERR The address must be the group-address, or without one have this server's port"));
    } else if let Some((_, reason)) = settings.conflict_with_group() {
        return Err(refusal(reason.into()));
    }
    let group = cx.engine.service::<Group>();
    let work = Arc::clone(&group);
    let created = async move { await_own_reign(&work, work.order(|reply| Order::Create(own, reply)).await).await };
    group.block_on(created).map_err(refusal)?;
    cx.reload_settings();
    cx.reply.ok();
    Ok(())
}

fn recover(cx: &mut ServerContext, _: Args) -> Result {
    let group = group_of_member(cx)?;
    let work = Arc::clone(&group);
    let outcome = group.block_on(async move { await_own_reign(&work, work.order(Order::Recover).await).await });
    cx.reply.simple(format!("OK {}", outcome.map_err(refusal)?));
    Ok(())
}

/// Only a new connection can be turned into something else.
fn check_opening(cx: &ServerContext, protocol: &[u8]) -> Result {
    if protocol != PROTOCOL.as_bytes() {
        Err(Error::new("ERR This release speaks another protocol between members"))
    } else if cx.session.ties() != ruddle_engine::Ties::Free || cx.session.is_attached() {
        Err(Error::new("ERR This must open a connection"))
    } else {
        Ok(())
    }
}

/// The request that opens a link to another member.
pub fn peer_request() -> Vec<Vec<u8>> {
    ["GROUP", "PEER", PROTOCOL].map(Vec::from).into()
}

fn peer(cx: &mut ServerContext, args: Args) -> Result {
    check_opening(cx, args[2])?;
    cx.session.attachment = Some(Box::new(PeerLink));
    cx.session.closing = true;
    cx.reply.ok();
    Ok(())
}

/// The request that passes a client on to the leader.
pub fn relay_request(group: &Group, client: &Client, session: &Portable) -> Vec<Vec<u8>> {
    let (id, Peer { address, local_address, is_local, .. }) = (group.identity().and_then(|it| it.group), &client.peer);
    let numbers = [id.unwrap_or(0), client.id].map(|number| number.to_string().into());
    let mut words: Vec<Vec<u8>> = ["GROUP", "RELAY", PROTOCOL].map(Vec::from).into();
    words.extend(numbers);
    words.extend([address.as_str(), local_address.as_str(), if *is_local { "1" } else { "0" }].map(Vec::from));
    words.extend(session.words());
    words
}

fn relay(cx: &mut ServerContext, args: Args) -> Result {
    check_opening(cx, args[2])?;
    let group = group_of_member(cx)?.identity().and_then(|identity| identity.group);
    if group.is_none() || parse_u64(args[3]) != group {
        return Err(Error::new("ERR This server is in another group"));
    }
    let text =
        |word: &[u8]| str::from_utf8(word).ok().filter(|text| !text.contains(char::is_control)).map(str::to_owned);
    let parsed = || Some((parse_u64(args[4])?, text(args[5])?, text(args[6])?, Portable::parse(&args[8..])?));
    let (id, address, local_address, session) = parsed().ok_or(Error::SYNTAX)?;
    let link = &cx.session.client.peer;
    let peer = Peer { address, local_address, is_local: link.is_local && args[7] == b"1", ..link.clone() };
    let is_protected = cx.settings.protected_mode && !peer.is_local && !cx.engine.accounts.default_needs_password();
    let outcome = if is_protected { Err(Error::new(PROTECTED)) } else { cx.become_relayed(id, peer, session) };
    match outcome {
        Err(Error::Reply(_, error)) => {
            cx.reply.simple([RELAY_REFUSED.as_bytes(), &error].concat());
            cx.session.closing = true;
        }
        _ => cx.reply.ok(),
    }
    Ok(())
}
