//! Addresses, and what host names stand for. Names are looked up by the driver, so that a slow DNS holds up nothing.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::context::Context;
use super::{Action, Level, Ms};

const MOST_NAMES: usize = 4096;
/// How long a name that nothing mentions is remembered.
const NAME_LIFE: Ms = 600_000;
/// How old an answer may be before a mention of its name has it looked up again.
const ANSWER_LIFE: Ms = 30_000;

#[derive(Clone, Debug)]
pub struct Address {
    /// As it was given: a name or an IP address.
    pub host: String,
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl Address {
    pub fn is(&self, other: &Address) -> bool {
        self.port == other.port
            && (self.host.eq_ignore_ascii_case(&other.host) || self.ip.is_some() && self.ip == other.ip)
    }

    /// The host as clients and other servers are told it.
    pub fn shown(&self, cx: &Context) -> String {
        match self.ip {
            Some(ip) if !cx.options.announce_hostnames => ip.to_string(),
            _ => self.host.clone(),
        }
    }

    /// `host port`, as in events.
    pub fn spaced(&self, cx: &Context) -> String {
        format!("{} {}", self.shown(cx), self.port)
    }

    /// `host:port`, which names a replica.
    pub fn joined(&self, cx: &Context) -> String {
        let (host, port) = (self.shown(cx), self.port);
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    pub fn update(&mut self, host: &str, ip: Option<IpAddr>) {
        if self.host.eq_ignore_ascii_case(host) {
            self.ip = ip.or(self.ip);
        }
    }
}

/// The text of a host, if it can stand in a hello message, an event and a file without changing their shape.
pub fn host(text: &[u8]) -> Option<&str> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte);
    str::from_utf8(text).ok().filter(|_| (1..=255).contains(&text.len()) && text.iter().all(is_plain))
}

struct Name {
    ip: Option<IpAddr>,
    answered_at: Option<Ms>,
    is_asked: bool,
    used_at: Ms,
}

/// By the name in lower case.
#[derive(Default)]
pub struct Names(BTreeMap<String, Name>);

impl Names {
    pub fn forget_unused(&mut self, now: Ms) {
        self.0.retain(|_, name| name.is_asked || now - name.used_at < NAME_LIFE);
    }

    fn entry(&mut self, host: &str, now: Ms) -> &mut Name {
        let new = Name { ip: None, answered_at: None, is_asked: false, used_at: now };
        self.0.entry(host.to_ascii_lowercase()).or_insert(new)
    }
}

impl Context {
    /// The address that a message means. There is none while its name is first looked up, or if names are not allowed.
    pub fn locate(&mut self, host: &str, port: u16) -> Option<Address> {
        if let Ok(ip) = host.parse() {
            return Some(Address { host: host.into(), ip: Some(ip), port });
        }
        let name = self.look_up(host, ANSWER_LIFE)?;
        name.answered_at.map(|_| Address { host: host.into(), ip: name.ip, port })
    }

    /// Whether a stranger may have a host located. Half of the room for names is kept for the sentinel's own needs.
    pub fn can_spare_lookup(&self, host: &str) -> bool {
        let is_known = host.parse::<IpAddr>().is_ok() || self.names.0.contains_key(&host.to_ascii_lowercase());
        is_known || self.names.0.len() < MOST_NAMES / 2
    }

    /// Has the name of an address looked up again, since a server that cannot be reached may have moved.
    pub fn recheck(&mut self, address: &Address) {
        if address.host.parse::<IpAddr>().is_err() {
            self.look_up(&address.host, self.periods.ping);
        }
    }

    fn look_up(&mut self, host: &str, most_age: Ms) -> Option<&Name> {
        let now = self.now;
        let has_room = self.names.0.len() < MOST_NAMES || self.names.0.contains_key(&host.to_ascii_lowercase());
        if !self.options.resolve_hostnames || !has_room {
            return None;
        }
        let name = self.names.entry(host, now);
        name.used_at = now;
        if !name.is_asked && name.answered_at.is_none_or(|at| now - at >= most_age) {
            name.is_asked = true;
            self.act(Action::Resolve(host.into()));
        }
        Some(self.names.entry(host, now))
    }

    /// Returns whether the answer is news.
    pub fn learn_name(&mut self, host: &str, ip: Option<IpAddr>) -> bool {
        let name = self.names.entry(host, self.now);
        let is_first = name.answered_at.replace(self.now).is_none();
        let has_moved = ip.is_some() && ip != name.ip;
        (name.ip, name.is_asked) = (ip.or(name.ip), false);
        if is_first && ip.is_none() {
            self.act(Action::Log(Level::Warning, format!("Failed to resolve hostname '{host}'")));
        }
        is_first || has_moved
    }
}
