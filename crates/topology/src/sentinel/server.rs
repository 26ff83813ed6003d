//! What is known of one primary or replica.

use super::address::Address;
use super::context::Context;
use super::info::{Data, Info, Role};
use super::link::{Connection, Expect, Link, Request};
use super::options::GroupOptions;
use super::{Ms, NEVER, words};

/// How far a replica is in following the one that a failover has promoted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Repointing {
    No,
    Told { at: Ms },
    Syncing,
    Done,
}

/// What a server has last said about itself as a replica.
pub struct Following {
    pub host: Option<String>,
    pub port: u16,
    /// When that address changed.
    pub since: Ms,
    pub link_is_up: bool,
    pub link_down_for: Ms,
    pub priority: u64,
    pub offset: u64,
    pub is_announced: bool,
}

pub struct Server {
    pub address: Address,
    pub link: Link,
    /// Subscribed to the hellos of other sentinels.
    pub subscription: Connection,
    pub hello_sent_at: Ms,
    pub is_down: bool,
    /// When it last came to count as down.
    pub down_at: Ms,
    pub script_kill_is_sent: bool,
    /// Set from a restart of a primary until it has loaded its data.
    pub rebooted_at: Option<Ms>,
    pub repointing: Repointing,
    /// When it was last found astray and told whom to follow.
    pub corrected_at: Ms,

    pub info_asked_at: Ms,
    /// The last `INFO`, with the times of its request and its arrival.
    pub info: Option<Vec<u8>>,
    pub info_as_of: Ms,
    pub info_at: Ms,
    pub run_id: Option<String>,
    pub role: Role,
    pub role_since: Ms,
    pub following: Following,
    pub data: Data,
    /// Whether the last `INFO` came through the present connection.
    pub is_info_current: bool,
    /// Whether that named it a primary. `role` may be what it is only taken to be.
    pub said_primary: bool,
    /// Whether it was seen with the group's data, and not without since.
    pub was_in_step: bool,
    /// It answers that it has restarted without writes that a replica has.
    pub is_fenced: bool,
}

impl Server {
    /// `role` is what it is taken to be until it says otherwise.
    pub fn new(address: Address, role: Role, now: Ms) -> Self {
        Server {
            address,
            link: Link::new(now),
            subscription: Connection::new(),
            hello_sent_at: NEVER,
            is_down: false,
            down_at: NEVER,
            script_kill_is_sent: false,
            rebooted_at: None,
            repointing: Repointing::No,
            corrected_at: NEVER,
            info_asked_at: NEVER,
            info: None,
            info_as_of: NEVER,
            info_at: NEVER,
            run_id: None,
            role,
            role_since: now,
            following: Following {
                host: None,
                port: 0,
                since: now,
                link_is_up: false,
                link_down_for: 0,
                priority: 100,
                offset: 0,
                is_announced: true,
            },
            data: Data::default(),
            is_info_current: false,
            said_primary: false,
            was_in_step: false,
            is_fenced: false,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.link.connection.is_open()
    }

    pub fn close(&mut self, cx: &mut Context) {
        self.link.close(cx);
        self.subscription.close(cx);
    }

    pub fn send(&mut self, cx: &mut Context, options: &GroupOptions, (request, expect): Request) {
        self.link.connection.send(cx, (options.renamed(request), expect));
    }

    pub fn ask_info(&mut self, cx: &mut Context, options: &GroupOptions) {
        self.info_asked_at = cx.now;
        self.send(cx, options, (words(["INFO"]), Expect::Info { sent_at: cx.now }));
    }

    /// Has it follow a primary, or none. Its clients are dropped with that, so that they ask a sentinel again.
    pub fn repoint(&mut self, cx: &mut Context, options: &GroupOptions, primary: Option<&Address>) {
        let (host, port) = primary.map_or(("NO".into(), "ONE".into()), |to| (to.shown(cx), to.port.to_string()));
        for (request, name) in [
            (words(["MULTI"]), "MULTI"),
            (words(["SLAVEOF", &host, &port]), "SLAVEOF"),
            (words(["CONFIG", "REWRITE"]), "CONFIG REWRITE"),
            (words(["CLIENT", "KILL", "TYPE", "normal"]), "CLIENT KILL"),
            (words(["CLIENT", "KILL", "TYPE", "pubsub"]), "CLIENT KILL"),
            (words(["EXEC"]), "EXEC"),
        ] {
            self.send(cx, options, (request, Expect::Success(name)));
        }
        self.ask_info(cx, options);
    }

    /// Whether it last said that it follows this primary. Unknown while the name that it gave is looked up.
    pub fn follows(&self, cx: &mut Context, primary: &Address) -> Option<bool> {
        match &self.following.host {
            Some(_) if self.role != Role::Replica || self.following.port != primary.port => Some(false),
            Some(host) if host.eq_ignore_ascii_case(&primary.host) => Some(true),
            Some(host) => match cx.locate(host, primary.port) {
                Some(address) => Some(address.is(primary)),
                None => (!cx.options.resolve_hostnames).then_some(false),
            },
            None => Some(false),
        }
    }

    /// The next state of following a promoted replica, if it has been reached, and its event.
    pub fn repointing_progress(&self, cx: &mut Context, primary: &Address) -> Option<(Repointing, &'static str)> {
        match self.repointing {
            Repointing::Told { .. } if self.follows(cx, primary) == Some(true) => {
                Some((Repointing::Syncing, "+slave-reconf-inprog"))
            }
            Repointing::Told { at } if cx.since(at) > cx.periods.repoint_timeout => {
                Some((Repointing::Done, "-slave-reconf-sent-timeout"))
            }
            Repointing::Syncing if self.following.link_is_up => Some((Repointing::Done, "+slave-reconf-done")),
            _ => None,
        }
    }

    pub fn note_following(&mut self, info: &Info, now: Ms) {
        let following = &mut self.following;
        following.link_down_for = info.link_down_seconds.unwrap_or(0).saturating_mul(1000);
        if info.role != Some(Role::Replica) {
            return;
        }
        let port = info.primary_port.unwrap_or(0);
        if (following.host.as_deref(), following.port) != (info.primary_host, port) || self.role != Role::Replica {
            (following.host, following.port, following.since) = (info.primary_host.map(Into::into), port, now);
        }
        following.link_is_up = info.link_is_up;
        following.priority = info.priority.unwrap_or(following.priority);
        following.offset = info.offset.unwrap_or(following.offset);
        following.is_announced = info.is_announced.unwrap_or(true);
    }
}
