//! Watching a group's servers: what is sent to them, what their replies mean, and setting strays right.

use std::net::IpAddr;

use ruddle_resp::value::Value;

use super::candidates::Restart;
use super::context::Context;
use super::group::{Group, PRIMARY};
use super::info::{Info, Role};
use super::link::{ConnectionId, Expect};
use super::peers::Peers;
use super::server::Repointing;
use super::{HELLO_CHANNEL, Level, Ms, TICK, words};

/// Between two `INFO`s to a server whose state is expected to change.
const CLOSE_WATCH: Ms = 1000;

/// How long a server is asked at every tick, when a change is due at any moment.
const EAGER_SPAN: Ms = 10_000;

impl Group {
    /// Keeps the connections to a server, and sends what is due.
    pub(super) fn watch(&mut self, cx: &mut Context, at: usize) {
        let (info_period, options) = (self.info_period(cx, at).min(cx.periods.info), &self.options);
        let server = &mut self.servers[at];
        server.link.keep(cx, Some(self.id), &server.address, options.down_after);
        // This sentinel's own hellos come back on a subscription that works.
        if server.subscription.is_old(cx) && cx.since(server.subscription.heard_at) > cx.periods.hello * 3 {
            server.subscription.close(cx);
        }
        server.subscription.keep(cx, Some(self.id), &server.address, cx.periods.ping);
        let Some(local_ip) = server.link.connection.local_ip.filter(|_| server.link.connection.has_room(1)) else {
            return;
        };
        if let Some(ping) = server.link.ping(cx, options.down_after) {
            server.send(cx, options, ping);
        }
        if cx.since(server.info_asked_at) >= info_period {
            server.ask_info(cx, options);
        }
        // A hello would wait for the end of the pause, and hold up what follows it.
        if cx.since(server.hello_sent_at) >= cx.periods.hello && !(at == PRIMARY && self.is_paused) {
            server.hello_sent_at = cx.now;
            let hello = self.hello(cx, local_ip);
            self.servers[at].send(cx, &self.options, hello);
        }
    }

    fn info_period(&self, cx: &Context, at: usize) -> Ms {
        let server = &self.servers[at];
        let is_recent = |time: Ms| cx.since(time) < EAGER_SPAN;
        let is_unsettled = match at {
            PRIMARY if self.restart.as_ref().is_some_and(|restart| restart.loaded.is_none()) => return TICK,
            PRIMARY => server.role != Role::Primary,
            _ if matches!(server.repointing, Repointing::Told { .. } | Repointing::Syncing) => return TICK,
            // It may notice the restart late, and then has only seconds until it is emptied.
            _ if self.restart.as_ref().is_some_and(|restart| is_recent(restart.at)) => return TICK,
            // The end of its sync makes it a candidate.
            _ if server.role == Role::Replica && !server.following.link_is_up && is_recent(server.following.since) => {
                return TICK;
            }
            _ => {
                let is_stray = server.role != Role::Replica || !server.following.link_is_up;
                is_stray || self.primary().is_down || self.failover.is_some()
            }
        };
        if is_unsettled || server.info.is_none() { CLOSE_WATCH } else { Ms::MAX }
    }

    /// Decides whether a server is down in this sentinel's own view.
    pub(super) fn judge(&mut self, cx: &mut Context, at: usize) {
        let has_lost_data = at == PRIMARY && self.has_primary_lost_data(cx);
        let (server, options) = (&mut self.servers[at], &self.options);
        let has_abdicated = at == PRIMARY
            && server.role == Role::Replica
            && cx.since(server.role_since) > options.down_after + cx.periods.info * 2;
        let loads_too_long = server.rebooted_at.is_some_and(|at| cx.since(at) > options.reboot_down_after);
        let is_down = server.link.is_down(cx, options.down_after) || has_abdicated || loads_too_long || has_lost_data;
        if std::mem::replace(&mut server.is_down, is_down) == is_down {
            return;
        }
        if is_down {
            server.down_at = cx.now;
        } else {
            server.script_kill_is_sent = false;
        }
        if at == PRIMARY {
            self.forget_answers();
        }
        if has_lost_data {
            self.tell(cx, Level::Warning, "+lost-data", self.title(cx));
        }
        self.tell(cx, Level::Warning, if is_down { "+sdown" } else { "-sdown" }, self.about(cx, at));
    }

    fn owner(&self, connection: ConnectionId) -> Option<usize> {
        self.servers
            .iter()
            .position(|server| server.link.connection.is(connection) || server.subscription.is(connection))
    }

    pub(super) fn connected(
        &mut self,
        cx: &mut Context,
        peers: &mut Peers,
        connection: ConnectionId,
        local_ip: IpAddr,
    ) {
        let Some(at) = self.owner(connection) else { return };
        let (server, options) = (&mut self.servers[at], &self.options);
        if server.subscription.is(connection) {
            let mut requests = server.subscription.open(cx, local_ip, &options.credentials, "pubsub");
            requests.push((words(["SUBSCRIBE", HELLO_CHANNEL]), Expect::Success("SUBSCRIBE")));
            for (request, expect) in requests {
                server.subscription.send(cx, (options.renamed(request), expect));
            }
        } else {
            let mut requests = server.link.connection.open(cx, local_ip, &options.credentials, "cmd");
            requests.push(server.link.ping_now(cx));
            requests.into_iter().for_each(|request| server.send(cx, options, request));
            // It may have been restarted or given another role.
            server.is_info_current = false;
            server.ask_info(cx, options);
        }
        self.advance(cx, peers);
    }

    pub(super) fn closed(&mut self, cx: &mut Context, peers: &mut Peers, connection: ConnectionId) {
        let Some(server) = self.owner(connection).map(|at| &mut self.servers[at]) else { return };
        if server.subscription.is(connection) {
            server.subscription.lose();
        } else {
            server.link.lose(cx.now);
        }
        self.advance(cx, peers);
    }

    /// Takes a server's reply. A hello is returned instead, since it may concern any group.
    pub(super) fn received<'a>(
        &mut self,
        cx: &mut Context,
        peers: &mut Peers,
        connection: ConnectionId,
        reply: &'a Value,
    ) -> Option<&'a [u8]> {
        let at = self.owner(connection)?;
        let server = &mut self.servers[at];
        if server.subscription.is(connection) {
            server.subscription.receive(cx, &server.address, reply);
            let [kind, _, message] = reply.as_items()? else { return None };
            server.subscription.has_served = true;
            return message.as_bytes().filter(|_| kind.as_bytes() == Some(b"message"));
        }
        match server.link.connection.receive(cx, &server.address, reply) {
            Expect::Ping { sent_at } => match server.link.pong(cx.now, sent_at, reply) {
                b"PONG" => (server.rebooted_at, server.is_fenced) = (None, false),
                b"LOADING" | b"MASTERDOWN" => server.is_fenced = false,
                b"DATALOST" => server.is_fenced = true,
                b"BUSY" if server.is_down && !server.script_kill_is_sent => {
                    server.script_kill_is_sent = true;
                    server.send(cx, &self.options, (words(["SCRIPT", "KILL"]), Expect::Anything));
                }
                _ => {}
            },
            Expect::Info { sent_at } => self.note_info(cx, at, reply.as_bytes()?, sent_at),
            Expect::Pause if reply.as_error().is_some() => self.note_pause_refused(cx),
            Expect::FinalOffset => self.final_offset = Some(Info::parse(reply.as_bytes()?).data.offset),
            _ => return None,
        }
        self.advance(cx, peers);
        None
    }

    fn note_info(&mut self, cx: &mut Context, at: usize, text: &[u8], sent_at: Ms) {
        let (info, server) = (Info::parse(text), &mut self.servers[at]);
        let was_primary = at == PRIMARY && server.said_primary;
        (server.data, server.is_info_current) = (info.data.clone(), true);
        server.said_primary = info.role == Some(Role::Primary);
        (server.info, server.info_as_of, server.info_at) = (Some(text.into()), sent_at, cx.now);
        server.note_following(&info, cx.now);
        if let Some(run_id) = info.run_id
            && server.run_id.replace(run_id.into()).is_some_and(|before| before != run_id)
        {
            server.rebooted_at = (at == PRIMARY && self.options.reboot_down_after > 0).then_some(cx.now);
            if was_primary && server.said_primary {
                (self.restart, server.was_in_step) = (Some(Restart { at: cx.now, loaded: None }), false);
            }
            self.tell(cx, Level::Notice, "+reboot", self.about(cx, at));
        }
        let server = &mut self.servers[at];
        if let Some(role) = info.role.filter(|&role| role != server.role) {
            (server.role, server.role_since) = (role, cx.now);
            let kind = if (role == Role::Primary) == (at == PRIMARY) { "+role-change" } else { "-role-change" };
            self.tell(cx, Level::Verbose, kind, format!("{} new reported role is {}", self.about(cx, at), role.name()));
        }
        self.note_data(cx, at, !info.replicas.is_empty());
        if at == PRIMARY {
            for (host, port) in info.replicas {
                if let Some(new) = cx.locate(host, port).and_then(|address| self.add_replica(cx, address)) {
                    self.tell(cx, Level::Notice, "+slave", self.about(cx, new));
                }
            }
        } else if !cx.is_tilted() && self.failover.is_none() {
            self.correct_stray(cx, at);
        }
    }

    /// Points a replica that follows nobody, or another server, at the primary. The stray may be right and this
    /// sentinel behind, so it first waits long enough to hear of any newer configuration.
    fn correct_stray(&mut self, cx: &mut Context, at: usize) {
        let (primary, server) = (self.primary(), &self.servers[at]);
        if primary.is_down || primary.role != Role::Primary || cx.since(primary.info_at) >= cx.periods.info * 2 {
            return;
        }
        let (kind, since, wait) = match server.role {
            Role::Primary => ("+convert-to-slave", server.role_since, cx.periods.hello * 4),
            Role::Replica if server.follows(cx, &primary.address) != Some(false) => return,
            Role::Replica => ("+fix-slave-config", server.following.since, self.options.failover_timeout),
        };
        if cx.since(since.max(server.down_at).max(server.corrected_at)) > wait {
            let address = primary.address.clone();
            self.servers[at].corrected_at = cx.now;
            self.servers[at].repoint(cx, &self.options, Some(&address));
            self.tell(cx, Level::Notice, kind, self.about(cx, at));
        }
    }
}
