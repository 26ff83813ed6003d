//! `REPLCONF`, `PSYNC` and `SYNC`, with which a client becomes a replica.

use std::sync::Arc;

use ruddle_config::parse_host;
use ruddle_topology::replication::{Answer, Claim, Flavor, Id, Position, Profile, Release};

use super::admission::{admit, ask_replica};
use super::{Feed, Outlet};
use crate::args::Keyword;
use crate::engine::{Caller, Session, Tie};
use crate::prelude::*;

/// A connection on its way to being a replica's.
#[derive(Default)]
pub struct Suitor {
    profile: Profile,
    was_asked: bool,
    feed: Option<Feed>,
}

impl Session {
    /// If the session has ended its requests by becoming a replica's, what to send it from now on.
    pub fn take_feed(&mut self) -> Option<Feed> {
        self.suitor.take()?.feed
    }
}

pub fn replconf(cx: &mut Context, args: Args) -> Result {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::SYNTAX) };
    if let [[option, value]] = pairs
        && let Some(claim) = Claim::parse(option, value)
    {
        return super::rebirth::answer_claim(cx, claim);
    }
    let profile = &mut cx.session.suitor.get_or_insert_default().profile;
    for &[option, value] in pairs {
        match &*option.to_ascii_lowercase() {
            b"listening-port" => profile.port = value.integer_in(0..=u16::MAX.into())? as u16,
            b"ip-address" => {
                let invalid = Error::new("ERR REPLCONF ip-address provided by replica instance is no host name");
                profile.host = parse_host(value).ok_or(invalid)?.into();
            }
            b"capa" => match &*Keyword::new(value) {
                b"EOF" => profile.takes_mark = true,
                b"PSYNC2" => profile.knows_psync2 = true,
                b"RDB-CHANNEL-REPL" => profile.least_release = Some(Release(8, 0)),
                b"RUDDLE" => profile.flavor = Flavor::Ruddle,
                _ => {}
            },
            b"version" if profile.flavor == Flavor::Redis => {
                (profile.flavor, profile.release) = (Flavor::Valkey, Release::parse(value));
                profile.least_release = Some(Release(7, 2));
            }
            b"rdb-only" => profile.snapshot_only = value.integer_in(0..=1)? == 1,
            b"rdb-filter-only" => {
                let mut kinds = value.split(u8::is_ascii_whitespace).filter(|kind| !kind.is_empty());
                if let Some(kind) = kinds.clone().find(|kind| !kind.is("functions")) {
                    return Err(Error::quoting("ERR Unsupported rdb-filter-only option: ", kind, ""));
                }
                (profile.omits_keys, profile.omits_functions) = (true, kinds.next().is_none());
            }
            // These belong on a link, and never get a reply.
            b"ack" | b"getack" => return Ok(()),
            // Offers that a primary need not take up.
            b"version" | b"rdb-no-compress" | b"rdb-no-checksum" | b"set-cluster-node-id" => {}
            _ => return Err(Error::quoting("ERR Unrecognized REPLCONF option: ", option, "")),
        }
    }
    identify(cx);
    cx.reply.ok();
    Ok(())
}

/// Asks the replica about itself once it has said what every Redis says. That is done here because `PSYNC` holds the
/// token, and so does not wait for another server.
fn identify(cx: &mut Context) {
    let suitor = cx.session.suitor.get_or_insert_default();
    let Profile { flavor, port, takes_mark, knows_psync2, .. } = suitor.profile;
    let is_like_redis = flavor == Flavor::Redis && port != 0 && takes_mark && knows_psync2;
    if !is_like_redis || suitor.was_asked || cx.caller != Caller::Client {
        return;
    }
    suitor.was_asked = true;
    let findings = ask_replica(cx, port).unwrap_or_default();
    let profile = &mut cx.session.suitor.get_or_insert_default().profile;
    (profile.release, profile.databases) = (findings.redis_release, findings.databases);
}

/// All that is known of the connection as a replica.
fn profile(cx: &mut Context, is_mute: bool) -> Profile {
    let mut profile = Profile { is_mute, ..cx.session.suitor.get_or_insert_default().profile.clone() };
    if profile.host.is_empty() {
        let host = cx.session.client.peer.address.rsplit_once(':').map_or("", |(host, _)| host);
        profile.host = host.trim_matches(['[', ']']).into();
    }
    if profile.flavor == Flavor::Redis {
        let assumed = Release::parse(cx.settings.repl_assumed_release.name().as_bytes());
        profile.least_release = profile.least_release.max(assumed);
    }
    profile
}

pub fn psync(cx: &mut Context, args: Args) -> Result {
    let (id, next) = (Id::parse(args[1]), args[2].integer()?);
    // What names no position that can exist is still a request to continue, and is counted as one.
    let offset = u64::try_from(next.saturating_sub(1)).unwrap_or(u64::MAX);
    // A primary whose `PSYNC FAILOVER` is refused stays one, so that must come before this server takes over.
    let profile = profile(cx, false);
    let wanted = admit(cx, &profile, (args[1] != b"?").then_some(Position { id: id.unwrap_or(Id::NONE), offset }))?;
    if args.get(3).is_some_and(|word| word.is("FAILOVER")) {
        if cx.settings.cluster_enabled {
            return Err(Error::new("ERR PSYNC FAILOVER not allowed in cluster mode."));
        }
        let least_offset = if args.get(4).is_some_and(|word| word.is("LOSSLESS")) { offset } else { 0 };
        let taken = cx.change_role(|state, now_ms| state.machine.take_over(id, least_offset, now_ms));
        taken.map_err(|error| Error::text(error.to_string()))?;
    }
    enrol(cx, profile, wanted)
}

pub fn sync(cx: &mut Context, _: Args) -> Result {
    let profile = profile(cx, true);
    admit(cx, &profile, None)?;
    enrol(cx, profile, None)
}

fn enrol(cx: &mut Context, profile: Profile, wanted: Option<Position>) -> Result {
    let client = Arc::clone(&cx.session.client);
    // Their messages would land in the middle of the stream.
    let is_monitor = client.activity.is_monitor.load(std::sync::atomic::Ordering::Relaxed);
    if is_monitor || client.is_subscriber() || client.tracker.load().is_some() {
        return Err(Error::new("ERR SYNC and PSYNC are invalid on a connection that receives messages"));
    }
    if cx.engine.routing.routes().withholds_data {
        return Err(Error::new("NOMASTERLINK Can't SYNC while a replica may have writes that I lost in a restart"));
    }
    if profile.omits_keys && !profile.snapshot_only {
        return Err(Error::new("ERR Filtered replica requires rdb-only"));
    }
    let (outlet, wanted) = (Arc::new(Outlet::new(client)), wanted.filter(|_| !profile.snapshot_only));
    cx.hold_everything();
    let answer = cx
        .engine
        .replicate(|state, now_ms| state.machine.add_replica(Arc::clone(&outlet), profile.clone(), wanted, now_ms));
    let name = format!("{}:{}", profile.host, profile.port);
    match answer.map_err(|error| Error::text(error.to_string()))? {
        Answer::Continue(id) => {
            tracing::info!("Partial resynchronization request from {name} accepted");
            cx.reply.simple(if profile.knows_psync2 { format!("CONTINUE {id}") } else { "CONTINUE".into() });
        }
        Answer::Full => {
            tracing::info!("Replica {name} asks for synchronization, and needs a snapshot");
            cx.engine.wake_jobs();
        }
    }
    outlet.client.tie.get_or_init(|| Tie::Replica);
    cx.session.suitor.get_or_insert_default().feed = Some(Feed::new(outlet, profile));
    cx.session.closing = true;
    Ok(())
}
