//! The links to the primary and the replicas.

use std::time::{Duration, Instant};

use ruddle_engine::stats::Section;
use ruddle_engine::{Engine, Mode};
use ruddle_replication::{ReplicaLink, Replication};

use super::{Kind, Problems};
use crate::statistics;

/// A replica confirms every second, and a primary pings at its period. Either is silent when it is this late.
const LATENESS: Duration = Duration::from_secs(3);

/// A primary is not told that a replica has gone for good, so it misses one for this long.
const LONGEST_ABSENCE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    Online,
    Syncing,
    /// The connection is open, and nothing comes.
    Silent,
    Down,
    /// Only `REPLICAOF` starts it again.
    Stopped,
}

impl LinkState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Online => "online",
            Self::Syncing => "syncing",
            Self::Silent => "silent",
            Self::Down => "down",
            Self::Stopped => "stopped",
        }
    }
}

pub struct Link {
    pub address: String,
    pub state: LinkState,
    /// Since the other end was last heard, if that is known.
    pub silence: Option<Duration>,
    /// The bytes of the stream that a connected replica has yet to confirm.
    pub behind: Option<u64>,
}

pub fn check_primary(engine: &Engine, problems: &mut Problems) -> Option<Link> {
    let link = engine.service::<Replication>().primary_link()?;
    let skipped = statistics::section(engine, Section::Stats).number("unexpected_error_replies").unwrap_or(0.0);
    if skipped > 0.0 {
        problems.explain(Kind::WritesSkipped, format!("The server's log tells of {skipped} that were passed over."));
    }
    let (address, silence) = (link.primary.to_string(), link.silence_ms.map(Duration::from_millis));
    // The primary's period cannot be known here, and is usually the same.
    let ping_period = Duration::from_secs(engine.settings.load().repl_ping_replica_period);
    let state = match link.is_up {
        true if silence > Some(ping_period.saturating_add(LATENESS)) => LinkState::Silent,
        true => LinkState::Online,
        false if link.is_stopped => LinkState::Stopped,
        false if link.is_syncing => LinkState::Syncing,
        false => LinkState::Down,
    };
    let cause = link.error.map_or(String::new(), |error| format!(": {error}"));
    let (kind, detail) = match state {
        LinkState::Online => return Some(Link { address, state, silence, behind: None }),
        LinkState::Silent => (Kind::PrimarySilent, silent_for(&address, silence)),
        LinkState::Syncing => (Kind::PrimaryLost, format!("A full sync from {address} is under way.")),
        LinkState::Down => (Kind::PrimaryLost, format!("The link to {address} is down{cause}.")),
        LinkState::Stopped => {
            (Kind::ReplicationStopped, format!("The link to {address} has stopped{cause}. REPLICAOF starts it again."))
        }
    };
    problems.explain(if link.has_synced || link.is_stopped { kind } else { Kind::NeverSynced }, detail);
    Some(Link { address, state, silence, behind: None })
}

fn silent_for(address: &str, silence: Option<Duration>) -> String {
    format!("{address} was last heard {} s ago.", silence.unwrap_or_default().as_secs())
}

/// The replicas that this server has had in its present role.
#[derive(Default)]
pub struct Roster {
    is_replica: bool,
    /// Their addresses, and when each was last heard.
    known: Vec<(String, Instant)>,
}

impl Roster {
    /// Takes in who is there now, and returns who is missing. A newcomer takes the place of the one that has been missing
    /// longest, since a replica that is restarted often has a new address.
    fn call(&mut self, present: &[Link], now: Instant) -> Vec<Link> {
        let is_known = |link: &&Link| self.known.iter().any(|(address, _)| *address == link.address);
        let newcomers = present.len() - present.iter().filter(is_known).count();
        self.known.retain(|(address, heard)| {
            now - *heard < LONGEST_ABSENCE && present.iter().all(|link| link.address != *address)
        });
        self.known.sort_by_key(|&(_, heard)| heard);
        self.known.drain(..newcomers.min(self.known.len()));
        let missing = self.known.iter().map(|(address, heard)| Link {
            address: address.clone(),
            state: LinkState::Down,
            silence: Some(now - *heard),
            behind: None,
        });
        let missing = missing.collect();
        let heard = |link: &Link| link.silence.and_then(|silence| now.checked_sub(silence)).unwrap_or(now);
        self.known.extend(present.iter().map(|link| (link.address.clone(), heard(link))));
        missing
    }
}

fn connected(replica: ReplicaLink) -> Link {
    let silence = replica.silence_ms.map(Duration::from_millis);
    let state = match replica.is_syncing {
        true => LinkState::Syncing,
        false if silence > Some(LATENESS) => LinkState::Silent,
        false => LinkState::Online,
    };
    Link {
        address: replica.address.to_string(),
        state,
        silence,
        behind: (!replica.is_syncing).then_some(replica.behind),
    }
}

pub fn check_replicas(
    engine: &Engine,
    primary: Option<&Link>,
    roster: &mut Roster,
    problems: &mut Problems,
) -> Vec<Link> {
    let servers = engine.service::<Replication>().replica_links().into_iter().filter(|it| it.address.port != 0);
    let mut links: Vec<_> = servers.map(connected).collect();
    // A change of role sends the replicas elsewhere.
    if roster.is_replica != engine.keyspace.is_replica() {
        *roster = Roster { is_replica: !roster.is_replica, known: Vec::new() };
    }
    // The link of the one that has taken over may outlast that change.
    roster.known.retain(|(address, _)| primary.is_none_or(|primary| primary.address != *address));
    // A cluster knows its nodes, and moves replicas between primaries.
    if engine.mode != Mode::Cluster {
        links.extend(roster.call(&links, Instant::now()));
    }
    for link in &links {
        match link.state {
            LinkState::Silent => problems.explain(Kind::ReplicaSilent, silent_for(&link.address, link.silence)),
            LinkState::Down => problems.explain(Kind::ReplicaLost, silent_for(&link.address, link.silence)),
            LinkState::Online | LinkState::Syncing | LinkState::Stopped => {}
        }
    }
    for (_, refused) in statistics::section(engine, Section::Replication).all("refused_replica") {
        if let [Some(host), Some(port), Some(reason)] = ["ip", "port", "reason"].map(|name| refused.part(name)) {
            problems.explain(Kind::ReplicaRefused, format!("{host}:{port}: {reason}."));
        }
    }
    links
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_is_missed_until_it_returns_is_replaced_or_is_long_gone() {
        let (mut roster, start) = (Roster::default(), Instant::now());
        let mut missing = |second, present: &[&str]| {
            let link = |&it: &&str| Link { address: it.into(), state: LinkState::Online, silence: None, behind: None };
            let missing = roster.call(&Vec::from_iter(present.iter().map(link)), start + Duration::from_secs(second));
            missing.into_iter().map(|link| link.address).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(missing(0, &["a", "b", "c"]), "");
        assert_eq!(missing(1, &["a", "c"]), "b");
        assert_eq!(missing(2, &["c"]), "b a");
        assert_eq!(missing(3, &["c", "a"]), "b");
        assert_eq!(missing(4, &["c"]), "b a");
        assert_eq!(missing(5, &["c", "d"]), "a");
        assert_eq!(missing(3602, &["c", "d"]), "a");
        assert_eq!(missing(3603, &["c", "d"]), "");
    }
}
