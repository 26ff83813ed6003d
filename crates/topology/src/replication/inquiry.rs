//! Asking a replica which server it is.
//!
//! Redis 6.2 to 7.4 shake hands in the same words, and a replica answers nothing on its link. So the primary connects to
//! it as a client. It sends no password, since it cannot be sure who listens there. A Redis that wants one still tells
//! a command that it lacks from one with too few arguments, and that gives its release and its modules away.
//!
//! Behind NAT another server may have the replica's port, and too late a release would cost the replica its data. So an
//! answer counts only if it fits the handshake.

use std::net::IpAddr;

use ruddle_resp::peers::{Module, Modules};
use ruddle_resp::value::{Value, encode_request};

use super::{Profile, Release};

/// Each came with the release beside it, and does nothing without arguments.
const LANDMARKS: [(&str, Release); 7] = [
    ("FCALL", Release(7, 0)),
    ("WAITAOF", Release(7, 2)),
    ("HPEXPIREAT", Release(7, 4)),
    ("HSETEX", Release(8, 0)),
    ("XDELEX", Release(8, 2)),
    ("XCFGSET", Release(8, 6)),
    ("XNACK", Release(8, 8)),
];

/// The same for the modules.
const MODULE_LANDMARKS: [(&str, Module); 5] = [
    ("BF.CARD", Module::Bloom),
    ("JSON.MERGE", Module::Json),
    ("TS.DEL", Module::TimeSeries),
    ("VADD", Module::VectorSet),
    ("FT.SEARCH", Module::Search),
];

/// Every Redis from 6.2 on has the first, and only Ruddle has the second.
const CONTROLS: [&str; 2] = ["GETEX", "LOCK.ACQUIRE"];

/// From this release on, a handshake tells Redis from the earlier ones, unless `repl-rdb-channel` is off.
const NEW_HANDSHAKE: Release = Release(8, 0);

/// A connection to the replica's own port.
pub trait Respondent {
    /// Sends the requests, and returns that many replies, or `None` if the connection fails first.
    fn ask(&mut self, requests: &[u8], count: usize) -> Option<Vec<Value>>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// Valkey gives that of the Redis which it began as.
    pub redis_release: Option<Release>,
    pub databases: Option<u32>,
    /// `None` if the replica has not told.
    pub modules: Option<Modules>,
}

/// `profile` is what the replica has said so far, and `dialled` the address that its link comes from.
pub fn inquire(replica: &mut dyn Respondent, profile: &Profile, dialled: &str) -> Option<Findings> {
    let mut requests = Vec::new();
    encode_request(&["INFO"], &mut requests);
    encode_request(&["CONFIG", "GET", "databases"], &mut requests);
    let [info, config] = replica.ask(&requests, 2)?.try_into().ok()?;
    if info.as_error().is_some() {
        // It cannot say that it is the replica. One that announces another address than its link's may be behind NAT.
        let is_elsewhere = profile.host.parse::<IpAddr>().is_ok_and(|announced| dialled.parse() != Ok(announced));
        let release = release_by_commands(replica)?;
        let fits = (release >= NEW_HANDSHAKE) == (profile.least_release >= Some(NEW_HANDSHAKE));
        let findings = Findings { redis_release: Some(release), databases: None, modules: None };
        return (fits && !is_elsewhere)
            .then(|| Findings { modules: modules_by_commands(replica, release), ..findings });
    }
    let info = String::from_utf8_lossy(info.as_bytes()?);
    let field = |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    // The server in the handshake is a replica whose link is not up yet.
    if field("master_link_status") != Some("down") || field("ruddle_version").is_some() {
        return None;
    }
    let databases = config.as_items().and_then(|pair| pair.get(1)?.as_str()?.parse().ok());
    let redis_release = Release::parse(field("redis_version")?.as_bytes());
    let modules = redis_release.map(|release| modules_in_info(&info, release));
    (redis_release >= profile.least_release).then_some(Findings { redis_release, databases, modules })
}

/// Reads lines such as `module:name=bf,ver=80800,api=1`.
fn modules_in_info(info: &str, server: Release) -> Modules {
    let mut modules = Modules::default();
    for line in info.lines().filter_map(|line| line.strip_prefix("module:")) {
        let part = |name: &str| line.split(',').find_map(|part| part.strip_prefix(name));
        let module = part("name=").and_then(|name| Module::named(name.as_bytes()));
        if let Some((module, version)) = module.zip(part("ver=").and_then(|digits| digits.parse().ok())) {
            modules.add_version(module, version, server);
        }
    }
    modules
}

fn modules_by_commands(replica: &mut dyn Respondent, server: Release) -> Option<Modules> {
    let (mut requests, mut modules) = (Vec::new(), Modules::default());
    MODULE_LANDMARKS.iter().for_each(|&(name, _)| encode_request(&[name], &mut requests));
    for (reply, (_, module)) in replica.ask(&requests, MODULE_LANDMARKS.len())?.iter().zip(MODULE_LANDMARKS) {
        // Most commands of modules count their arguments themselves, and so first ask for the password.
        if !reply.as_error()?.starts_with(b"ERR unknown command") {
            modules.add_bundled(module, server);
        }
    }
    Some(modules)
}

fn release_by_commands(replica: &mut dyn Respondent) -> Option<Release> {
    let mut requests = Vec::new();
    CONTROLS.into_iter().chain(LANDMARKS.map(|(name, _)| name)).for_each(|name| encode_request(&[name], &mut requests));
    let replies = replica.ask(&requests, CONTROLS.len() + LANDMARKS.len())?;
    let knows = |reply: &Value| match reply.as_error()? {
        error if error.starts_with(b"ERR wrong number of arguments") => Some(true),
        error => error.starts_with(b"ERR unknown command").then_some(false),
    };
    let known = replies.iter().map(knows).collect::<Option<Vec<_>>>()?;
    let [true, false, landmarks @ ..] = &known[..] else { return None };
    let reached = landmarks.iter().zip(LANDMARKS).take_while(|(is_known, _)| **is_known);
    Some(reached.last().map_or(Release::OLDEST, |(_, (_, release))| release))
}
