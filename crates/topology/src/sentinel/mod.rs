//! Sentinel: watches primaries and their replicas, and agrees with other sentinels on replacing one that fails.
//!
//! The driver reports time, connections, replies and commands. After each report it writes what
//! [`Sentinel::unsaved`] gives to the configuration file, and only then carries out the [`Action`]s, so that nothing
//! leaves which a crash would make this sentinel forget.
//!
//! Each step of a failover is taken when the reply that allows it arrives. Ticks only serve periods and timeouts.

mod address;
mod candidates;
mod commands;
mod context;
mod election;
mod failover;
mod file;
mod forced;
mod group;
mod hello;
mod info;
mod link;
mod options;
mod peers;
mod scripts;
mod server;
mod strangers;
mod summary;
mod watch;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use ruddle_resp::value::Value;

pub use commands::{Answer, Refusal};
use context::Context;
use election::Question;
pub use file::{Line, LoadError};
use group::{Group, GroupId};
pub use hello::{HELLO_CHANNEL, Hello};
pub use info::{Data, Info, Role};
pub use link::ConnectionId;
use link::Expect;
use peers::Peers;
pub use scripts::{Exit, ScriptId};
pub use strangers::Origin;
pub use summary::{Health, PrimarySummary, Summary};

/// A time or a duration in milliseconds.
type Ms = i64;

/// A time before all others, from which a duration can still be measured.
const NEVER: Ms = Ms::MIN / 4;

/// The longest time between two ticks.
const TICK: Ms = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Verbose,
    Notice,
    /// Also given to the notification script.
    Warning,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Connect, then report `connected` or `closed`.
    Dial(ConnectionId, SocketAddr),
    Send(ConnectionId, Vec<Vec<u8>>),
    Close(ConnectionId),
    /// Look a host name up, then report `resolved`.
    Resolve(String),
    /// Log it, and publish the text on the channel `kind`.
    Event {
        level: Level,
        kind: &'static str,
        text: String,
    },
    Log(Level, String),
    /// Start a program with its arguments, then report `script_started` and `script_ended`.
    RunScript(ScriptId, Vec<Vec<u8>>),
    KillScript(ScriptId),
    /// The next tick is due in this many milliseconds, whatever was asked before.
    TickIn(u64),
    /// End the process, as `SENTINEL SIMULATE-FAILURE` has asked.
    Crash,
}

/// Says whether a path names a program that can be run.
pub type IsExecutable = Box<dyn Fn(&[u8]) -> bool + Send>;

/// What a sentinel knows of the process that it runs in.
pub struct Local {
    /// Where other sentinels reach this one.
    pub port: u16,
    /// This sentinel's own password, which the others are taken to share unless `sentinel-pass` is set.
    pub password: Vec<u8>,
    pub log_level: String,
    pub is_executable: IsExecutable,
    pub seed: u64,
}

/// Every `clock_ms` is a reading of one clock. If that jumps, the sentinel goes into TILT.
pub struct Sentinel {
    cx: Context,
    groups: BTreeMap<GroupId, Group>,
    peers: Peers,
}

impl Sentinel {
    pub fn tick(&mut self, clock_ms: u64) {
        let cx = &mut self.cx;
        cx.read_clock(clock_ms);
        cx.begin_tick();
        self.peers.keep_linked(cx, &self.groups);
        self.groups.values_mut().for_each(|group| group.advance(cx, &mut self.peers));
        cx.tend_scripts();
        cx.names.forget_unused(cx.now);
    }

    /// `local_ip` is the address of this end, under which the sentinel announces itself.
    pub fn connected(&mut self, connection: ConnectionId, local_ip: IpAddr, clock_ms: u64) {
        self.cx.read_clock(clock_ms);
        match connection.group.and_then(|id| self.groups.get_mut(&id)) {
            Some(group) => group.connected(&mut self.cx, &mut self.peers, connection, local_ip),
            None => self.peers.connected(&mut self.cx, connection, local_ip),
        }
    }

    pub fn received(&mut self, connection: ConnectionId, reply: Value, clock_ms: u64) {
        let cx = &mut self.cx;
        cx.read_clock(clock_ms);
        if let Some(group) = connection.group.and_then(|id| self.groups.get_mut(&id)) {
            if let Some(hello) = group.received(cx, &mut self.peers, connection, &reply) {
                self.hear(hello);
            }
        } else if let Some((voter, expect)) = self.peers.received(cx, connection, &reply)
            && let Expect::Answer(Question { group, .. }) | Expect::Check(group, _) = expect
            && let Some(group) = self.groups.get_mut(&group)
        {
            match expect {
                Expect::Answer(question) => group.note_answer(cx, &voter, question, &reply),
                Expect::Check(_, check) => group.note_check(cx, &self.peers, &voter, check, &reply),
                _ => {}
            }
            group.advance(cx, &mut self.peers);
        }
    }

    /// A connection has failed or ended.
    pub fn closed(&mut self, connection: ConnectionId, clock_ms: u64) {
        self.cx.read_clock(clock_ms);
        match connection.group.and_then(|id| self.groups.get_mut(&id)) {
            Some(group) => group.closed(&mut self.cx, &mut self.peers, connection),
            None => self.peers.closed(&mut self.cx, connection),
        }
    }

    /// What a host name stands for. A name that stops resolving keeps its last address.
    pub fn resolved(&mut self, host: &str, ip: Option<IpAddr>, clock_ms: u64) {
        let cx = &mut self.cx;
        cx.read_clock(clock_ms);
        if !cx.learn_name(host, ip) {
            return;
        }
        self.peers.addresses().for_each(|address| address.update(host, ip));
        for server in self.groups.values_mut().flat_map(|group| &mut group.servers) {
            server.address.update(host, ip);
            // Its last report may have named this host before that meant anything.
            server.info_asked_at = NEVER;
        }
        cx.tick_by(cx.now);
    }

    pub fn script_started(&mut self, script: ScriptId, pid: u32) {
        self.cx.scripts.started(script, pid);
    }

    pub fn script_ended(&mut self, script: ScriptId, exit: Exit, clock_ms: u64) {
        self.cx.read_clock(clock_ms);
        self.cx.end_script(script, exit);
    }

    /// The `sentinel` lines of the configuration file, if they have changed since [`Self::saved`].
    pub fn unsaved(&self) -> Option<Vec<Line>> {
        self.cx.is_dirty.then(|| self.lines())
    }

    /// What `unsaved` gave is on disk. That may lead to more to save.
    pub fn saved(&mut self) {
        self.cx.is_dirty = false;
        for group in self.groups.values_mut() {
            if !std::mem::replace(&mut group.vote_is_saved, true) {
                group.advance(&mut self.cx, &mut self.peers);
            }
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.cx.next_action()
    }

    pub fn id(&self) -> &str {
        &self.cx.id
    }

    pub fn log_level(&self) -> &str {
        &self.cx.options.log_level
    }

    pub fn resolves_names(&self) -> bool {
        self.cx.options.resolve_hostnames
    }

    /// The names of the primaries that are watched.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.groups.values().map(|group| group.name.as_str())
    }

    fn group_id(&self, name: &[u8]) -> Option<GroupId> {
        self.groups.values().find(|group| group.name.as_bytes() == name).map(|group| group.id)
    }
}

fn words<const N: usize>(words: [&str; N]) -> Vec<Vec<u8>> {
    words.map(Vec::from).into()
}
