//! Connections to a server or another sentinel, and what its answers to `PING` say about it.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use ruddle_resp::value::Value;

use super::address::Address;
use super::context::Context;
use super::election::Question;
use super::group::GroupId;
use super::options::Credentials;
use super::strangers::Check;
use super::{Action, Level, Ms, NEVER, TICK, words};

/// Periodic requests stop while this many are unanswered.
const MOST_PENDING: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    /// None for a connection to another sentinel, which all groups share.
    pub(super) group: Option<GroupId>,
    serial: u64,
}

/// What a reply will be the reply to.
#[derive(Clone, Copy)]
pub enum Expect {
    Ping {
        sent_at: Ms,
    },
    Info {
        sent_at: Ms,
    },
    Answer(Question),
    Check(GroupId, Check),
    /// The `CLIENT PAUSE` of a forced failover.
    Pause,
    /// The `INFO` of a primary whose writes are paused.
    FinalOffset,
    /// Only an error matters, which is logged under this name.
    Success(&'static str),
    Anything,
}

pub struct Connection {
    id: Option<ConnectionId>,
    /// Known while the connection is open.
    pub local_ip: Option<IpAddr>,
    dialled_at: Ms,
    pub heard_at: Ms,
    /// Whether the other end has worked since it was dialled.
    pub has_served: bool,
    expected: VecDeque<Expect>,
}

impl Connection {
    pub fn new() -> Self {
        let expected = VecDeque::new();
        Connection { id: None, local_ip: None, dialled_at: NEVER, heard_at: NEVER, has_served: false, expected }
    }

    pub fn is(&self, id: ConnectionId) -> bool {
        self.id == Some(id)
    }

    pub fn is_open(&self) -> bool {
        self.local_ip.is_some()
    }

    pub fn pending(&self) -> usize {
        self.expected.len()
    }

    /// Whether periodic requests may be sent, on behalf of this many groups.
    pub fn has_room(&self, users: usize) -> bool {
        self.is_open() && self.pending() < MOST_PENDING * users
    }

    pub fn is_old(&self, cx: &Context) -> bool {
        self.id.is_some() && cx.since(self.dialled_at) > cx.periods.least_link_life
    }

    /// Dials if there is no connection: promptly after one that worked, and otherwise once per `period`.
    pub fn keep(&mut self, cx: &mut Context, group: Option<GroupId>, to: &Address, period: Ms) {
        let pause = if self.has_served { TICK.min(period) } else { period };
        if self.id.is_some() || to.port == 0 || cx.since(self.dialled_at) < pause {
            return;
        }
        cx.recheck(to);
        let Some(ip) = to.ip else { return };
        let connection = ConnectionId { group, serial: cx.serial() };
        (self.id, self.dialled_at, self.has_served) = (Some(connection), cx.now, false);
        cx.act(Action::Dial(connection, SocketAddr::new(ip, to.port)));
    }

    /// Takes note that the connection is open, and returns the requests that begin it.
    pub fn open(&mut self, cx: &Context, local_ip: IpAddr, login: &Credentials, purpose: &str) -> Vec<Request> {
        (self.local_ip, self.heard_at) = (Some(local_ip), cx.now);
        let mut requests = Vec::new();
        if !login.password.is_empty() {
            let auth = [b"AUTH".to_vec(), login.user.clone(), login.password.clone()];
            requests.push((auth.into_iter().filter(|word| !word.is_empty()).collect(), Expect::Success("AUTH")));
        }
        let name = format!("sentinel-{:.8}-{purpose}", cx.id);
        requests.push((words(["CLIENT", "SETNAME", &name]), Expect::Anything));
        requests
    }

    pub fn send(&mut self, cx: &mut Context, (request, expect): Request) {
        if let Some(id) = self.id.filter(|_| self.is_open()) {
            self.expected.push_back(expect);
            cx.act(Action::Send(id, request));
        }
    }

    /// What a reply from `from` answers.
    pub fn receive(&mut self, cx: &mut Context, from: &Address, reply: &Value) -> Expect {
        self.heard_at = cx.now;
        let expect = self.expected.pop_front().unwrap_or(Expect::Anything);
        let command = match expect {
            Expect::Success(command) => Some(command),
            Expect::Pause => Some("CLIENT PAUSE"),
            _ => None,
        };
        if let (Some(command), Some(error)) = (command, reply.as_error()) {
            let error = String::from_utf8_lossy(&error[..error.len().min(200)]);
            cx.act(Action::Log(Level::Warning, format!("{} refused {command}: {error}", from.joined(cx))));
        }
        expect
    }

    pub fn close(&mut self, cx: &mut Context) {
        if let Some(id) = self.id {
            cx.act(Action::Close(id));
        }
        self.lose();
    }

    pub fn lose(&mut self) {
        (self.id, self.local_ip) = (None, None);
        self.expected.clear();
    }
}

pub type Request = (Vec<Vec<u8>>, Expect);

/// The connection for commands, and the health of its other end.
pub struct Link {
    pub connection: Connection,
    /// Since the first `PING` that got no good reply, or since the connection was lost.
    pub silent_since: Option<Ms>,
    pinged_at: Ms,
    /// The last reply to `PING`, and the last good one.
    pub replied_at: Ms,
    pub served_at: Ms,
    pub round_trip: Ms,
}

impl Link {
    pub fn new(now: Ms) -> Self {
        Link {
            connection: Connection::new(),
            silent_since: Some(now),
            pinged_at: NEVER,
            replied_at: now,
            served_at: now,
            round_trip: 0,
        }
    }

    /// Replaces a connection that is missing, or that may be dead without TCP knowing.
    pub fn keep(&mut self, cx: &mut Context, group: Option<GroupId>, to: &Address, down_after: Ms) {
        let silence = self.silent_since.map_or(0, |since| cx.since(since.max(self.replied_at)));
        if silence > down_after / 2 && self.connection.is_old(cx) {
            self.close(cx);
        }
        self.connection.keep(cx, group, to, cx.periods.ping.min(down_after / 2).max(1));
    }

    /// The next `PING`, if it is due.
    pub fn ping(&mut self, cx: &Context, down_after: Ms) -> Option<Request> {
        let period = cx.periods.ping.min(down_after);
        let is_due = cx.since(self.replied_at) >= period && cx.since(self.pinged_at) >= period / 2;
        is_due.then(|| self.ping_now(cx))
    }

    pub fn ping_now(&mut self, cx: &Context) -> Request {
        self.pinged_at = cx.now;
        self.silent_since.get_or_insert(cx.now);
        (words(["PING"]), Expect::Ping { sent_at: cx.now })
    }

    /// Takes a reply to `PING`, and returns its first word.
    pub fn pong<'a>(&mut self, now: Ms, sent_at: Ms, reply: &'a Value) -> &'a [u8] {
        let text = reply.as_error().or(reply.as_bytes()).unwrap_or_default();
        let word = text.split(|&byte| byte == b' ').next().unwrap_or_default();
        (self.replied_at, self.round_trip) = (now, now - sent_at);
        // A server that loads its data or waits for its primary is alive.
        if matches!(word, b"PONG" | b"LOADING" | b"MASTERDOWN") {
            (self.served_at, self.silent_since, self.connection.has_served) = (now, None, true);
        }
        word
    }

    pub fn is_down(&self, cx: &mut Context, down_after: Ms) -> bool {
        self.silent_since.is_some_and(|since| cx.has_come(since + down_after + 1))
    }

    pub fn close(&mut self, cx: &mut Context) {
        self.connection.close(cx);
        self.lose(cx.now);
    }

    pub fn lose(&mut self, now: Ms) {
        self.connection.lose();
        self.silent_since.get_or_insert(now);
    }
}
