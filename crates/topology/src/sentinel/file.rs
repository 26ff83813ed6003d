//! The `sentinel` lines of the configuration file, which hold both the options and the state.

use std::collections::BTreeMap;

use ruddle_text::{parse_i64, parse_u64};

use super::address::{Address, host};
use super::context::Context;
use super::group::{Group, GroupId};
use super::info::run_id;
use super::options::{Invalid, Options, port};
use super::peers::Peers;
use super::{Level, Local, Sentinel, words};

/// The words of a line, after `sentinel`.
pub type Line = Vec<Vec<u8>>;

const UNKNOWN: &str = "Unrecognized sentinel configuration statement.";
const NOT_AN_EPOCH: &str = "Invalid epoch.";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(">>> 'sentinel {line}'\n{problem}")]
pub struct LoadError {
    /// Which of the lines it is.
    pub index: usize,
    /// Without any password.
    line: String,
    problem: &'static str,
}

impl LoadError {
    fn new(index: usize, line: &Line, problem: &'static str) -> Self {
        let mut words: Vec<_> = line.iter().map(|word| format!("{:.100}", word.escape_ascii().to_string())).collect();
        if words.first().is_some_and(|name| name.to_lowercase().contains("pass")) {
            words.splice(1.., ["(redacted)".into()]);
        }
        LoadError { index, line: words.join(" "), problem }
    }
}

impl From<Invalid> for &'static str {
    fn from(invalid: Invalid) -> Self {
        match invalid {
            Invalid::Name => UNKNOWN,
            Invalid::Value(_) => "Invalid value.",
            Invalid::Other(problem) => problem,
        }
    }
}

impl Sentinel {
    /// The lines may come in any order.
    pub fn load(lines: &[Line], local: Local, clock_ms: u64) -> Result<Self, LoadError> {
        let mut sentinel =
            Sentinel { cx: Context::new(local, clock_ms), groups: BTreeMap::new(), peers: Peers::default() };
        let mut lines: Vec<_> = lines.iter().enumerate().collect();
        // The sentinel's own options, then the primaries, then what refers to those.
        lines.sort_by_key(|(_, line)| {
            (line.len() > 2, !line.first().is_some_and(|it| it.eq_ignore_ascii_case(b"monitor")))
        });
        for (index, line) in lines {
            let words: Vec<_> = line.iter().map(Vec::as_slice).collect();
            sentinel.read_line(&words).map_err(|problem| LoadError::new(index, line, problem))?;
        }
        sentinel.groups.values().for_each(|group| group.tell_monitored(&mut sentinel.cx));
        Ok(sentinel)
    }

    fn read_line(&mut self, words: &[&[u8]]) -> Result<(), &'static str> {
        let (name, values) = words.split_first().ok_or(UNKNOWN)?;
        let cx = &mut self.cx;
        match (&name.to_ascii_lowercase()[..], values) {
            (b"myid", [id]) => cx.id = run_id(id).ok_or("Malformed Sentinel id in myid option.")?.into(),
            (b"current-epoch", [epoch]) => cx.epoch = cx.epoch.max(parse_u64(epoch).ok_or(NOT_AN_EPOCH)?),
            (b"loglevel" | b"quorum", _) => return Err(UNKNOWN),
            (b"monitor", values) if values.len() != 4 => {
                return Err("monitor takes a name, a host, a port and a quorum.");
            }
            (name, [value]) => cx.options.set(name, value)?,
            (b"monitor", [name, host, port, quorum]) => {
                let address = address(cx, host, port)?;
                self.monitor(name, address, parse_i64(quorum).unwrap_or(0))?;
            }
            (name, [group, values @ ..]) => self.read_group_line(name, group, values)?,
            _ => return Err(UNKNOWN),
        }
        Ok(())
    }

    fn read_group_line(&mut self, name: &[u8], group: &[u8], values: &[&[u8]]) -> Result<(), &'static str> {
        let group = self.group_id(group).and_then(|id| self.groups.get_mut(&id));
        let (cx, group) = (&mut self.cx, group.ok_or("No such master with specified name.")?);
        match (name, values) {
            (b"config-epoch", [epoch]) => group.config_epoch = parse_u64(epoch).ok_or(NOT_AN_EPOCH)?,
            (b"leader-epoch", [epoch]) => group.vote.epoch = parse_u64(epoch).ok_or(NOT_AN_EPOCH)?,
            (b"known-replica" | b"known-slave", [host, port]) => {
                let address = address(cx, host, port)?;
                group.add_replica(cx, address);
            }
            // Without an id the line is of no use, and the sentinel is found again by its hello.
            (b"known-sentinel", [_, _]) => {}
            (b"known-sentinel", [host, port, id]) => {
                let (address, id) = (address(cx, host, port)?, run_id(id).ok_or("Malformed Sentinel id.")?);
                if id != cx.id {
                    self.peers.place(cx, id, &address);
                    group.add_voter(cx, id);
                }
            }
            _ if group.options.set(cx, name, values)? != values.len() => return Err(UNKNOWN),
            _ => {}
        }
        cx.epoch = cx.epoch.max(group.config_epoch).max(group.vote.epoch);
        Ok(())
    }

    pub(super) fn monitor(&mut self, name: &[u8], primary: Address, quorum: i64) -> Result<GroupId, &'static str> {
        let quorum = usize::try_from(quorum).ok().filter(|&quorum| quorum > 0).ok_or("Quorum must be 1 or greater.")?;
        if name.iter().any(u8::is_ascii_control) {
            return Err("Master name must not contain control characters");
        }
        if self.group_id(name).is_some() {
            return Err("Duplicate master name.");
        }
        let name = str::from_utf8(name).ok().filter(|name| name.len() <= 512);
        let group =
            Group::new(&mut self.cx, name.ok_or("Master name must be UTF-8 of at most 512 bytes")?, primary, quorum);
        let id = group.id;
        self.groups.insert(id, group);
        Ok(id)
    }

    pub(super) fn lines(&self) -> Vec<Line> {
        let cx = &self.cx;
        let mut lines = vec![words(["myid", &cx.id]), words(["current-epoch", &cx.epoch.to_string()])];
        // The log level is a directive of the server.
        let defaults = Options::new(&cx.options.log_level).values();
        let changed = cx.options.values().into_iter().filter(|option| !defaults.contains(option));
        lines.extend(changed.map(|(name, value)| vec![name.into(), value]));
        for group in self.groups.values() {
            lines.extend(group.lines(cx, &self.peers).into_iter().map(|mut line| {
                line.insert(1, group.name.clone().into());
                line
            }));
        }
        lines
    }
}

impl Group {
    pub(super) fn tell_monitored(&self, cx: &mut Context) {
        self.tell(cx, Level::Warning, "+monitor", format!("{} quorum {}", self.title(cx), self.options.quorum));
    }

    /// Without the group's name. A failover that has promoted a replica is written as if it had ended.
    fn lines(&self, cx: &Context, peers: &Peers) -> Vec<Line> {
        let primary = self.current_address();
        let (host, port, quorum) = (primary.shown(cx), primary.port.to_string(), self.options.quorum.to_string());
        let mut lines = vec![words(["monitor", &host, &port, &quorum])];
        lines.extend(self.options.lines());
        lines.push(words(["config-epoch", &self.config_epoch.to_string()]));
        lines.push(words(["leader-epoch", &self.vote.epoch.to_string()]));
        for address in self.servers.iter().map(|server| &server.address).filter(|address| !address.is(primary)) {
            lines.push(words(["known-replica", &address.shown(cx), &address.port.to_string()]));
        }
        for (id, peer) in self.voters.keys().filter_map(|id| Some((id, peers.get(id)?))) {
            lines.push(words(["known-sentinel", &peer.address.shown(cx), &peer.address.port.to_string(), id]));
        }
        lines
    }
}

/// A name need not resolve yet, since its server may be down.
fn address(cx: &Context, name: &[u8], number: &[u8]) -> Result<Address, &'static str> {
    let host = host(name).ok_or("Can't resolve instance hostname.")?;
    let address =
        Address { host: host.into(), ip: host.parse().ok(), port: port(number).ok_or("Invalid port number.")? };
    if address.ip.is_none() && !cx.options.resolve_hostnames {
        return Err("Can't resolve instance hostname. A name needs 'sentinel resolve-hostnames yes'.");
    }
    Ok(address)
}
