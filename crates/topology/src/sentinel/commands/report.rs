//! The replies that describe servers, sentinels and scripts.

use ruddle_resp::Reply;

use super::Args;
use crate::sentinel::address::Address;
use crate::sentinel::context::Context;
use crate::sentinel::group::{Group, PRIMARY};
use crate::sentinel::link::Link;
use crate::sentinel::peers::Peers;
use crate::sentinel::scripts::State;
use crate::sentinel::server::{Repointing, Server};
use crate::sentinel::{Ms, Sentinel};

/// A map whose values are all strings.
#[derive(Default)]
struct Fields(Vec<(&'static str, String)>);

impl Fields {
    fn add(&mut self, name: &'static str, value: impl ToString) {
        self.0.push((name, value.to_string()));
    }

    fn identity(&mut self, cx: &Context, name: &str, address: &Address, run_id: &str, flags: &[(&str, bool)]) {
        self.add("name", name);
        self.add("ip", address.shown(cx));
        self.add("port", address.port);
        self.add("runid", run_id);
        self.add(
            "flags",
            flags.iter().filter(|(_, holds)| *holds).map(|(flag, _)| *flag).collect::<Vec<_>>().join(","),
        );
    }

    fn link(&mut self, link: &Link, users: usize) {
        self.add("link-pending-commands", link.connection.pending());
        self.add("link-refcount", users);
    }

    fn health(&mut self, cx: &Context, link: &Link, [down, agreed_down]: [Option<Ms>; 2], down_after: Ms) {
        self.add("last-ping-sent", link.silent_since.map_or(0, |since| cx.since(since)));
        self.add("last-ok-ping-reply", cx.since(link.served_at));
        self.add("last-ping-reply", cx.since(link.replied_at));
        for (name, since) in [("s-down-time", down), ("o-down-time", agreed_down)] {
            if let Some(since) = since {
                self.add(name, cx.since(since));
            }
        }
        self.add("down-after-milliseconds", down_after);
    }

    fn write(self, reply: &mut Reply) {
        reply.map(self.0.len());
        for (name, value) in self.0 {
            reply.bulk(name);
            reply.bulk(value);
        }
    }
}

fn info_age(cx: &Context, server: &Server) -> Ms {
    if server.info.is_some() { cx.since(server.info_at) } else { 0 }
}

impl Group {
    pub(super) fn report_server(&self, cx: &Context, at: usize, reply: &mut Reply) {
        let (server, is_primary) = (&self.servers[at], at == PRIMARY);
        let (failover, agreed_down_at) = if is_primary { (self.failover, self.agreed_down_at) } else { (None, None) };
        let flags = [
            ("s_down", server.is_down),
            ("o_down", agreed_down_at.is_some()),
            ("master", is_primary),
            ("slave", !is_primary),
            ("disconnected", !server.is_connected() || !server.subscription.is_open()),
            ("failover_in_progress", failover.is_some()),
            ("promoted", self.failover.is_some_and(|failover| failover.stage.chosen() == Some(at))),
            ("reconf_sent", matches!(server.repointing, Repointing::Told { .. })),
            ("reconf_inprog", server.repointing == Repointing::Syncing),
            ("reconf_done", server.repointing == Repointing::Done),
            ("force_failover", failover.is_some_and(|failover| failover.is_forced)),
            ("script_kill_sent", server.script_kill_is_sent),
            ("master_reboot", server.rebooted_at.is_some()),
        ];
        let name = if is_primary { self.name.clone() } else { server.address.joined(cx) };
        let mut fields = Fields::default();
        fields.identity(cx, &name, &server.address, server.run_id.as_deref().unwrap_or_default(), &flags);
        fields.link(&server.link, 1);
        if let Some(failover) = failover {
            fields.add("failover-state", failover.stage.name());
        }
        fields.health(
            cx,
            &server.link,
            [server.is_down.then_some(server.down_at), agreed_down_at],
            self.options.down_after,
        );
        fields.add("info-refresh", info_age(cx, server));
        fields.add("role-reported", server.role.name());
        fields.add("role-reported-time", cx.since(server.role_since));
        if is_primary {
            self.primary_fields(&mut fields)
        } else {
            replica_fields(server, &mut fields)
        }
        fields.write(reply);
    }

    fn primary_fields(&self, fields: &mut Fields) {
        let options = &self.options;
        fields.add("config-epoch", self.config_epoch);
        fields.add("num-slaves", self.servers.len() - 1);
        fields.add("num-other-sentinels", self.voters.len());
        fields.add("quorum", options.quorum);
        fields.add("failover-timeout", options.failover_timeout);
        fields.add("parallel-syncs", options.parallel_syncs);
        let scripts = [
            ("notification-script", &options.notification_script),
            ("client-reconfig-script", &options.reconfig_script),
        ];
        for (name, path) in scripts.into_iter().filter(|(_, path)| !path.is_empty()) {
            fields.add(name, String::from_utf8_lossy(path));
        }
    }

    pub(super) fn report_replicas(&self, cx: &Context, reply: &mut Reply) {
        let announced: Vec<_> = self.replicas().filter(|(_, replica)| replica.following.is_announced).collect();
        reply.array(announced.len());
        announced.into_iter().for_each(|(at, _)| self.report_server(cx, at, reply));
    }

    pub(super) fn report_voters(&self, cx: &Context, peers: &Peers, reply: &mut Reply) {
        let voters: Vec<_> = self.voters.iter().filter_map(|(id, voter)| Some((id, voter, peers.get(id)?))).collect();
        reply.array(voters.len());
        for (id, voter, peer) in voters {
            let flags = [
                ("s_down", voter.down_since.is_some()),
                ("sentinel", true),
                ("disconnected", !peer.link.connection.is_open()),
                ("master_down", voter.says_down),
            ];
            let mut fields = Fields::default();
            fields.identity(cx, id, &peer.address, id, &flags);
            fields.link(&peer.link, peer.users);
            fields.health(cx, &peer.link, [voter.down_since, None], self.options.down_after);
            fields.add("last-hello-message", cx.since(voter.hello_at));
            fields.add("voted-leader", voter.vote.leader.as_deref().unwrap_or("?"));
            fields.add("voted-leader-epoch", voter.vote.epoch);
            fields.write(reply);
        }
    }
}

fn replica_fields(Server { following, .. }: &Server, fields: &mut Fields) {
    fields.add("master-link-down-time", following.link_down_for);
    fields.add("master-link-status", if following.link_is_up { "ok" } else { "err" });
    fields.add("master-host", following.host.as_deref().unwrap_or("?"));
    fields.add("master-port", following.port);
    fields.add("slave-priority", following.priority);
    fields.add("slave-repl-offset", following.offset);
    fields.add("replica-announced", u8::from(following.is_announced));
}

impl Sentinel {
    pub(super) fn report_info_cache(&self, names: Args, reply: &mut Reply) {
        let groups: Vec<_> = self.groups.values().filter(|group| names.contains(&group.name.as_bytes())).collect();
        reply.array(groups.len() * 2);
        for group in groups {
            reply.bulk(&group.name);
            reply.array(group.servers.len());
            for server in &group.servers {
                reply.array(2);
                reply.integer(info_age(&self.cx, server));
                reply.bulk_or_null(server.info.as_ref());
            }
        }
    }

    pub(super) fn report_scripts(&self, reply: &mut Reply) {
        let cx = &self.cx;
        reply.array(cx.scripts.queue.len());
        for script in &cx.scripts.queue {
            let (flags, pid, time_name, time) = match script.state {
                State::Running { since, pid, .. } => ("running", pid, "run-time", cx.since(since)),
                State::Waiting { until } => ("scheduled", 0, "run-delay", (until - cx.now).max(0)),
            };
            reply.map(5);
            reply.bulk("argv");
            reply.bulks(&script.words);
            let (pid, time, attempts) = (pid.to_string(), time.to_string(), script.attempts.to_string());
            ["flags", flags, "pid", &pid, time_name, &time, "retry-num", &attempts]
                .iter()
                .for_each(|it| reply.bulk(it));
        }
    }
}
