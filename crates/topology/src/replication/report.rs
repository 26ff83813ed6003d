//! A server's part in replication as `INFO` and `ROLE` tell it. Sentinels go by these.

use std::fmt::Display;

use ruddle_resp::Reply;

use super::{Failover, Follower, Id, Machine, Phase, Stage};

type Field<'a> = &'a mut dyn FnMut(&str, &dyn Display);

impl<L: PartialEq> Machine<L> {
    /// Reports the fields of `INFO replication` about the role and the primary.
    pub fn describe_role(&self, now_ms: u64, field: Field) {
        field("role", &if self.follower.is_some() { "slave" } else { "master" });
        let Some(follower) = &self.follower else { return };
        let seconds_since = |time_ms: Option<u64>| time_ms.map_or(-1, |ms| (now_ms.saturating_sub(ms) / 1000) as i64);
        field("master_host", &follower.primary.host);
        field("master_port", &follower.primary.port);
        field("master_link_status", &if follower.is_up() { "up" } else { "down" });
        field("master_last_io_seconds_ago", &seconds_since(follower.is_up().then_some(follower.heard_ms)));
        field("master_sync_in_progress", &u8::from(follower.phase == Phase::Sync));
        field("slave_read_repl_offset", &self.offset());
        field("slave_repl_offset", &self.offset());
        field("master_current_sync_attempts", &follower.attempts);
        field("master_total_sync_attempts", &self.counts.attempts);
        if follower.phase == Phase::Sync {
            field("master_sync_last_io_seconds_ago", &seconds_since(Some(follower.heard_ms)));
        }
        match follower.is_up() {
            true => field("master_link_up_since_seconds", &seconds_since(follower.up_since_ms)),
            false => field("master_link_down_since_seconds", &seconds_since(follower.down_since_ms)),
        }
        field("master_link_stopped", &u8::from(follower.phase == Phase::Stopped));
        field("master_lost_data", &u8::from(self.primary_lost_data()));
        if let Some(error) = &follower.error {
            field("master_link_error", error);
        }
    }

    /// Reports the fields about the replicas and the stream.
    pub fn describe_stream(&self, now_ms: u64, field: Field) {
        field("connected_slaves", &self.replicas.all().len());
        for (number, replica) in self.replicas.all().iter().enumerate() {
            let state = match replica.stage {
                Stage::AwaitingSnapshot | Stage::ReceivingSnapshot => "wait_bgsave",
                Stage::LoadingSnapshot | Stage::Online => "online",
            };
            let (host, port, offset) = (&replica.profile.host, replica.profile.port, replica.acked.unwrap_or(0));
            let lag = if replica.is_online() { replica.lag_seconds(now_ms) } else { 0 };
            field(
                &format!("slave{number}"),
                &format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
            );
        }
        let failover = match self.failover {
            None => "no-failover",
            Some(Failover::WaitingForSync(_)) => "waiting-for-sync",
            Some(Failover::InProgress { .. }) => "failover-in-progress",
        };
        let (history, backlog) = (self.history(), self.backlog());
        field("master_failover_state", &failover);
        field("master_replid", &history.id);
        field("master_replid2", &history.fork.map_or(Id::NONE, |fork| fork.id));
        field("master_repl_offset", &self.offset());
        field("second_repl_offset", &history.fork.map_or(-1, |fork| fork.offset as i64 + 1));
        field("repl_backlog_active", &u8::from(backlog.is_some()));
        field("repl_backlog_size", &self.limits.backlog_size);
        field("repl_backlog_first_byte_offset", &backlog.map_or(0, |backlog| backlog.start() + 1));
        field("repl_backlog_histlen", &backlog.map_or(0, |backlog| backlog.end() - backlog.start()));
        if self.follower.is_none() {
            field("lost_data", &u8::from(self.is_fenced(now_ms)));
        }
        if let Some(start) = self.start {
            field("repl_start_offset", &start.offset.map_or(-1, |offset| offset as i64));
        }
    }

    /// Writes the reply to `ROLE`.
    pub fn write_role(&self, reply: &mut Reply) {
        if let Some(follower) = &self.follower {
            return self.write_replica_role(follower, reply);
        }
        let online: Vec<_> = self.replicas.all().iter().filter(|replica| replica.is_online()).collect();
        reply.array(3);
        reply.bulk("master");
        reply.integer(self.offset() as i64);
        reply.array(online.len());
        for replica in online {
            reply.array(3);
            reply.bulk(&replica.profile.host);
            reply.bulk_integer(replica.profile.port);
            reply.bulk_integer(replica.acked.unwrap_or(0));
        }
    }

    fn write_replica_role(&self, follower: &Follower, reply: &mut Reply) {
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&follower.primary.host);
        reply.integer(follower.primary.port.into());
        reply.bulk(match follower.phase {
            Phase::Down | Phase::Stopped => "connect",
            Phase::Dialling => "connecting",
            Phase::Handshake => "handshake",
            Phase::Sync => "sync",
            Phase::Up => "connected",
        });
        reply.integer(if follower.is_up() { self.offset() as i64 } else { -1 });
    }
}
