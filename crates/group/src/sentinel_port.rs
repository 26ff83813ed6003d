//! The port at which a member tells Sentinel clients who leads. It is a second engine, with a table that changes nothing.

use std::sync::Arc;

use ruddle_engine::acl::rules::hash_password;
use ruddle_engine::pubsub::Message;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section, Value};
use ruddle_engine::table::{Group as Heading, Topic};
use ruddle_engine::{Family, ServerHandler, Service};
use ruddle_raft::Identity;
use ruddle_replication::Address;
use ruddle_resp::Reply;

use crate::hooks::address_of;
use crate::report::{MemberState, Role};
use crate::{Group, Route};

const NO_SUCH_NAME: Error = Error::new("ERR No such master with that name");

const READ_ONLY: Error =
    Error::new("ERR This port of a group changes nothing. See GROUP HELP on the server's own port");

pub struct SentinelPort {
    group: Arc<Group>,
    /// What this engine's one user has for a password, while the server's own users need any. No client knows it.
    password: String,
}

/// The rows of the port: its own, and those that it picks from the families of a server.
pub fn family(mut families: Vec<Family>) -> Vec<Family> {
    for (_, rows) in families.iter_mut().flatten() {
        *rows = rows.drain(..).filter_map(adapt).collect();
    }
    let row = |name, arity, handler| Row::server(name, arity, ADMIN, handler);
    let mut subcommands = vec![
        row("sentinel|get-master-addr-by-name", 3, leader_address as ServerHandler),
        row("sentinel|master", 3, leader),
        row("sentinel|masters", 2, leaders),
        row("sentinel|replicas", 3, followers),
        row("sentinel|slaves", 3, followers),
        row("sentinel|sentinels", 3, other_ports),
        row("sentinel|myid", 2, own_id),
        row("sentinel|ckquorum", 3, check_quorum),
    ];
    let changes = [
        "sentinel|failover",
        "sentinel|monitor",
        "sentinel|remove",
        "sentinel|set",
        "sentinel|reset",
        "sentinel|config",
    ];
    subcommands.extend(changes.map(|name| Row::server(name, -2, ADMIN, |_, _| Err(READ_ONLY))));
    families.push(vec![(Heading::new("sentinel", Acl::empty()), vec![Row::container("sentinel", subcommands)])]);
    families
}

fn adapt(row: Row) -> Option<Row> {
    match row.name() {
        "command" | "info" | "quit" | "subscribe" | "psubscribe" | "unsubscribe" | "punsubscribe" => Some(row),
        "ping" => Some(row.wrapped_in(greet)),
        "auth" | "hello" => Some(row.wrapped_in(log_in)),
        "role" => Some(row.handled_by(role)),
        "client" => {
            let changes = ["client|kill", "client|pause", "client|unpause", "client|unblock", "client|list"];
            Some(changes.into_iter().fold(row, Row::without_subcommand))
        }
        _ => None,
    }
}

/// A member without a leader closes the connections that greet it. Lettuce asks only the first sentinel that it can connect
/// to, and would stay with one that has been cut off. An error would keep other clients from trying the next.
fn greet(cx: &mut ServerContext, args: Args, handler: ServerHandler) -> Result {
    if cx.engine.service::<SentinelPort>().group.route() == Route::Nowhere && !cx.session.client.is_subscriber() {
        cx.session.client.kill();
    }
    handler(cx, args)
}

/// Has the server's own users decide on `AUTH` and `HELLO ... AUTH`.
fn log_in(cx: &mut ServerContext, args: Args, handler: ServerHandler) -> Result {
    let port = cx.engine.service::<SentinelPort>();
    let mut args = args.to_vec();
    if matches!(args[..], [name, _] if name.is("AUTH")) {
        args.insert(1, b"default");
    }
    let credentials = args.iter().position(|word| word.is("AUTH")).and_then(|at| args.get_mut(at + 1..at + 3));
    if let Some([user, password]) = credentials
        && port.group.engine.accounts.authenticate(user, &hash_password(password), |_| {})
    {
        (*user, *password) = (b"default", port.password.as_bytes());
    }
    greet(cx, &args, handler)
}

/// What a Sentinel client is told of the group.
struct Picture {
    name: String,
    term: u64,
    own: Option<u64>,
    members: Vec<MemberState>,
}

fn run_id(node: u64) -> String {
    format!("{node:040x}")
}

impl Picture {
    fn of(group: &Group) -> Self {
        let (status, name) = (group.status(), group.engine.settings.load().group_name.clone());
        Self { name, term: status.term, own: status.identity.map(|it| it.node), members: group.member_states() }
    }

    fn named(cx: &ServerContext, name: &[u8]) -> Result<Self> {
        Some(Self::of(&cx.engine.service::<SentinelPort>().group))
            .filter(|it| it.name.as_bytes() == name)
            .ok_or(NO_SUCH_NAME)
    }

    fn leader(&self) -> Option<&MemberState> {
        self.members.iter().find(|member| member.role == Role::Leader)
    }

    fn leader_address(&self) -> Option<Address> {
        address_of(&self.leader()?.address)
    }

    fn followers(&self) -> impl Iterator<Item = &MemberState> {
        self.members.iter().filter(|member| member.role == Role::Follower && member.fault != Some("replaced"))
    }

    /// A member that does not answer is taken to have no such port.
    fn other_ports(&self) -> impl Iterator<Item = &MemberState> {
        self.members.iter().filter(|member| Some(member.node) != self.own && member.sentinel_port != 0)
    }

    fn quorum(&self) -> usize {
        self.members.iter().filter(|member| member.role != Role::Learner).count() / 2 + 1
    }

    /// Without a leader, this member stands in for it, as one that is down.
    fn write_leader(&self, reply: &mut Reply) {
        let shown = self.leader().or(self.members.iter().find(|member| Some(member.node) == self.own));
        let more = [
            ("role-reported", "master".into()),
            ("config-epoch", self.term.to_string()),
            ("num-slaves", self.followers().count().to_string()),
            ("num-other-sentinels", self.other_ports().count().to_string()),
            ("quorum", self.quorum().to_string()),
        ];
        let flags = if self.leader().is_some() { "master" } else { "s_down,o_down,master,disconnected" };
        write_server(reply, &self.name, shown, None, flags, &more);
    }
}

fn write_server(
    reply: &mut Reply,
    name: &str,
    member: Option<&MemberState>,
    port: Option<u16>,
    flags: &str,
    more: &[(&str, String)],
) {
    let address = member.and_then(|member| address_of(&member.address));
    let (host, port) = address.map_or((String::new(), 0), |address| (address.host, port.unwrap_or(address.port)));
    let id = member.map_or(String::new(), |member| run_id(member.node));
    let fields =
        [("name", name.into()), ("ip", host), ("port", port.to_string()), ("runid", id), ("flags", flags.into())];
    reply.map(fields.len() + more.len());
    for (name, value) in fields.iter().chain(more) {
        reply.bulk(name);
        reply.bulk(value);
    }
}

fn leader_address(cx: &mut ServerContext, args: Args) -> Result {
    match Picture::named(cx, args[2]).ok().and_then(|picture| picture.leader_address()) {
        Some(Address { host, port }) => cx.reply.bulks([host, port.to_string()]),
        None => cx.reply.null_array(),
    }
    Ok(())
}

fn leader(cx: &mut ServerContext, args: Args) -> Result {
    Picture::named(cx, args[2])?.write_leader(cx.reply);
    Ok(())
}

fn leaders(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.array(1);
    Picture::of(&cx.engine.service::<SentinelPort>().group).write_leader(cx.reply);
    Ok(())
}

fn followers(cx: &mut ServerContext, args: Args) -> Result {
    let picture = Picture::named(cx, args[2])?;
    let leader = picture.leader_address();
    cx.reply.array(picture.followers().count());
    for member in picture.followers() {
        let is_well = member.fault.is_none();
        let more = [
            ("role-reported", "slave".into()),
            ("master-link-status", if is_well && leader.is_some() { "ok" } else { "err" }.into()),
            ("master-host", leader.as_ref().map_or("?".into(), |leader| leader.host.clone())),
            ("master-port", leader.as_ref().map_or(0, |leader| leader.port).to_string()),
        ];
        let flags = if is_well { "slave" } else { "s_down,slave,disconnected" };
        write_server(cx.reply, &member.address, Some(member), None, flags, &more);
    }
    Ok(())
}

fn other_ports(cx: &mut ServerContext, args: Args) -> Result {
    let picture = Picture::named(cx, args[2])?;
    cx.reply.array(picture.other_ports().count());
    for member in picture.other_ports() {
        write_server(cx.reply, &run_id(member.node), Some(member), Some(member.sentinel_port), "sentinel", &[]);
    }
    Ok(())
}

fn own_id(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.bulk(run_id(cx.engine.service::<SentinelPort>().group.identity().map_or(0, |it| it.node)));
    Ok(())
}

fn check_quorum(cx: &mut ServerContext, args: Args) -> Result {
    let picture = Picture::named(cx, args[2])?;
    let usable = picture.members.iter().filter(|it| it.role != Role::Learner && it.fault.is_none()).count();
    if usable < picture.quorum() {
        return Err(Error::text(format!("NOQUORUM {usable} usable Sentinels. They are no majority of the group")));
    }
    cx.reply.simple(format!("OK {usable} usable Sentinels. Quorum and failover authorization can be reached"));
    Ok(())
}

fn role(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.array(2);
    cx.reply.bulk("sentinel");
    cx.reply.bulks([&cx.engine.service::<SentinelPort>().group.engine.settings.load().group_name]);
    Ok(())
}

impl SentinelPort {
    pub fn new(group: Arc<Group>) -> Arc<Self> {
        let password = format!("{:016x}{:016x}", Identity::random_id(), Identity::random_id());
        Arc::new(Self { group, password })
    }

    /// Has the port's engine ask for a password exactly while the server does.
    pub fn follow_passwords(&self, engine: &Engine) {
        let server = &self.group.engine;
        let is_open = server.accounts.is_open() || !server.settings.load().group_sentinel_auth;
        if is_open != engine.accounts.is_open() {
            engine.accounts.set_requirepass(if is_open { b"" } else { self.password.as_bytes() });
        }
    }

    /// Publishes `+switch-master` whenever another member leads.
    pub async fn announce(self: Arc<Self>, engine: Arc<Engine>) {
        let (mut routes, mut last) = (self.group.routes(), None::<Address>);
        loop {
            let picture = Picture::of(&self.group);
            if let Some(new) = picture.leader_address().filter(|new| last.as_ref() != Some(new)) {
                let old = last.replace(new.clone()).unwrap_or_else(|| new.clone());
                let text = format!("{} {} {} {} {}", picture.name, old.host, old.port, new.host, new.port);
                engine.deliver_message(Message {
                    topic: Topic::Channel,
                    channel: b"+switch-master",
                    payload: text.as_bytes(),
                });
            }
            if routes.changed().await.is_err() {
                return;
            }
        }
    }
}

impl Service for SentinelPort {
    fn report(&self, section: Section, report: &mut Report) {
        if section != Section::Sentinel {
            return;
        }
        let picture = Picture::of(&self.group);
        let leader = picture.leader();
        report.field("sentinel_masters", 1);
        let parts = [
            ("name", picture.name.as_str().into()),
            ("status", Value::State(leader.is_some(), if leader.is_some() { "ok" } else { "odown" })),
            ("address", leader.map_or("", |leader| &leader.address).into()),
            ("slaves", picture.followers().count().into()),
            ("sentinels", (picture.other_ports().count() + 1).into()),
        ];
        report.labelled("master", 0, Value::record(parts));
    }

    fn tick(&self, cx: &mut ServerContext) {
        self.follow_passwords(cx.engine);
    }
}
