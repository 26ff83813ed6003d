//! `REPLCONF`, `PSYNC` and `SYNC`, with which a client becomes a replica.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_config::parse_host;
use ruddle_engine::args::Keyword;
use ruddle_engine::client::{LinkTo, Role};
use ruddle_engine::server_prelude::*;
use ruddle_topology::replication::{Address, Answer, Claim, Flavor, Id, Position, Profile, Release, SyncError};

use crate::admission::{admit, ask_replica};
use crate::connection::ReplicaConnection;
use crate::role::hold_everything;
use crate::{ReplicaSender, Replication, lost_data};

const WITHHELD: Error = Error::of(
    ErrorKind::Unavailable,
    "NOMASTERLINK Can't SYNC while a replica may have writes that I lost in a restart",
);

/// What a session keeps while its connection is on its way to being a replica's.
#[derive(Default)]
struct ReplicaHandshake {
    profile: Profile,
    /// Whether this server has connected to the replica, to find out its release.
    was_asked: bool,
    sender: Option<ReplicaSender>,
}

fn handshake(session: &mut Session) -> &mut ReplicaHandshake {
    if !session.attachment.as_ref().is_some_and(|attached| attached.is::<ReplicaHandshake>()) {
        session.attachment = Some(Box::new(ReplicaHandshake::default()));
    }
    session.attachment.as_mut().and_then(|attached| attached.downcast_mut()).expect("it is attached")
}

/// If the session has ended its requests by becoming a replica's, what to send it from now on.
pub fn take_sender(session: &mut Session) -> Option<ReplicaSender> {
    session.attachment.as_mut()?.downcast_mut::<ReplicaHandshake>()?.sender.take()
}

pub fn replconf(cx: &mut ServerContext, args: Args) -> Result {
    let (pairs, []) = args[1..].as_chunks() else { return Err(Error::SYNTAX) };
    if let [[option, value]] = pairs
        && let Some(claim) = Claim::parse(option, value)
    {
        let replica = address(cx);
        return lost_data::answer_claim(cx, &replica, claim);
    }
    let profile = &mut handshake(cx.session).profile;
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
    let has_capability = |name: &str| pairs.iter().any(|[option, value]| option.is("CAPA") && value.is(name));
    if has_capability("RUDDLE") && !has_capability(Claim::CAPABILITY) {
        let replica = address(cx);
        cx.engine.service::<Replication>().note_no_claim(&replica);
    }
    identify(cx);
    cx.reply.ok();
    Ok(())
}

/// Where the replica on this connection says that it listens.
fn address(cx: &mut ServerContext) -> Address {
    let Profile { host, port, .. } = profile(cx, false);
    Address { host, port }
}

/// Asks the replica about itself once it has said what every Redis says. That is done here because `PSYNC` holds the
/// global lock, and so does not wait for another server.
fn identify(cx: &mut ServerContext) {
    let known = handshake(cx.session);
    let Profile { flavor, port, takes_mark, knows_psync2, .. } = known.profile;
    let is_like_redis = flavor == Flavor::Redis && port != 0 && takes_mark && knows_psync2;
    if !is_like_redis || known.was_asked || cx.origin != Origin::Client {
        return;
    }
    known.was_asked = true;
    let said = known.profile.clone();
    let findings = ask_replica(cx, &said).unwrap_or_default();
    let profile = &mut handshake(cx.session).profile;
    (profile.release, profile.databases) = (findings.redis_release, findings.databases);
    profile.modules = findings.modules;
}

/// All that is known of the connection as a replica.
fn profile(cx: &mut ServerContext, is_mute: bool) -> Profile {
    let mut profile = Profile { is_mute, ..handshake(cx.session).profile.clone() };
    if profile.host.is_empty() {
        let host = cx.session.client.peer.address.rsplit_once(':').map_or("", |(host, _)| host);
        profile.host = host.trim_matches(['[', ']']).into();
    }
    if profile.flavor != Flavor::Ruddle {
        profile.databases.get_or_insert(cx.settings.repl_assumed_databases);
    }
    if profile.flavor == Flavor::Redis {
        let assumed = Release::parse(cx.settings.repl_assumed_release.name().as_bytes());
        profile.least_release = profile.least_release.max(assumed);
        let release = profile.identity().release;
        profile.modules.get_or_insert_with(|| cx.settings.repl_assumed_modules.in_release(release));
    }
    profile
}

pub fn psync(cx: &mut ServerContext, args: Args) -> Result {
    let (id, next) = (Id::parse(args[1]), args[2].integer()?);
    // What names no position that can exist is still a request to continue, and is counted as one.
    let offset = u64::try_from(next.saturating_sub(1)).unwrap_or(u64::MAX);
    // A primary whose `PSYNC FAILOVER` is refused stays one, so that must come before this server takes over.
    let (replication, profile) = (cx.engine.service::<Replication>(), profile(cx, false));
    let wanted =
        admit(&replication, &profile, (args[1] != b"?").then_some(Position { id: id.unwrap_or(Id::NONE), offset }))?;
    if args.get(3).is_some_and(|word| word.is("FAILOVER")) {
        if cx.settings.cluster_enabled {
            return Err(Error::new("ERR PSYNC FAILOVER not allowed in cluster mode."));
        }
        let least_offset = if args.get(4).is_some_and(|word| word.is("LOSSLESS")) { offset } else { 0 };
        let taken = replication.change_role(cx, |state, now_ms| state.machine.take_over(id, least_offset, now_ms));
        taken.map_err(refusal)?;
    }
    add_replica(cx, replication, profile, wanted)
}

pub fn sync(cx: &mut ServerContext, _: Args) -> Result {
    let (replication, profile) = (cx.engine.service::<Replication>(), profile(cx, true));
    admit(&replication, &profile, None)?;
    add_replica(cx, replication, profile, None)
}

fn add_replica(
    cx: &mut ServerContext,
    replication: Arc<Replication>,
    profile: Profile,
    wanted: Option<Position>,
) -> Result {
    let client = Arc::clone(&cx.session.client);
    // Their messages would land in the middle of the stream.
    if client.activity.is_monitor.load(Relaxed) || client.is_subscriber() || client.is_tracking() {
        return Err(Error::new("ERR SYNC and PSYNC are invalid on a connection that receives messages"));
    }
    if replication.cluster().is_some_and(|node| node.withholds_data()) {
        return Err(WITHHELD);
    }
    if profile.omits_keys && !profile.snapshot_only {
        return Err(Error::new("ERR Filtered replica requires rdb-only"));
    }
    let (connection, wanted) = (Arc::new(ReplicaConnection::new(client)), wanted.filter(|_| !profile.snapshot_only));
    hold_everything(cx);
    let answer = replication.with_state(|state, now_ms| {
        state.machine.add_replica(Arc::clone(&connection), profile.clone(), wanted, now_ms)
    });
    let name = format!("{}:{}", profile.host, profile.port);
    match answer.map_err(refusal)? {
        Answer::Continue(id) => {
            tracing::info!("Partial resynchronization request from {name} accepted");
            cx.reply.simple(if profile.knows_psync2 { format!("CONTINUE {id}") } else { "CONTINUE".into() });
        }
        Answer::Full => {
            tracing::info!("Replica {name} asks for synchronization, and needs a snapshot");
            replication.durability.wake_jobs();
        }
    }
    connection.client.link_to.get_or_init(|| LinkTo::Replica);
    connection.client.set_role(Role::Uncounted, true);
    handshake(cx.session).sender = Some(ReplicaSender::new(replication, connection, profile));
    cx.session.closing = true;
    Ok(())
}

fn refusal(error: SyncError) -> Error {
    Error::text(error.to_string()).with_kind(match error {
        SyncError::FailingOver | SyncError::LinkDown => ErrorKind::Unavailable,
        SyncError::AlreadyPrimary | SyncError::OtherHistory | SyncError::Behind => ErrorKind::Invalid,
    })
}
