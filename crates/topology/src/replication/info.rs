//! A server's part in replication as `INFO` and `ROLE` tell it. Sentinels go by these.

use std::fmt::{self, Display};

use ruddle_resp::Reply;

use super::{Address, Failover, Follower, Id, Machine, Phase, Stage};

/// One line of `INFO replication`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: &'static str,
    /// Tells apart the fields of one name, such as the `0` of `slave0`.
    pub number: Option<usize>,
    pub figure: Figure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Figure {
    Integer(i64),
    Text(String),
    /// Whether all is well, and the word for that.
    State(bool, &'static str),
    Record(Vec<(&'static str, Figure)>),
}

impl Field {
    pub(super) fn new(name: &'static str, figure: impl Into<Figure>) -> Self {
        Self { name, number: None, figure: figure.into() }
    }

    pub(super) fn numbered(name: &'static str, number: usize, parts: Vec<(&'static str, Figure)>) -> Self {
        Self { name, number: Some(number), figure: Figure::Record(parts) }
    }
}

impl Figure {
    pub(super) fn text(text: impl Display) -> Self {
        Self::Text(text.to_string())
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Figure {
            fn from(number: $integer) -> Self {
                Self::Integer(i64::try_from(number).unwrap_or(i64::MAX))
            }
        }
    )*};
}

from_integers!(bool, u16, u64, usize, i64);

/// As `INFO` spells it.
impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::State(_, word) => word.fmt(f),
            Self::Record(parts) => {
                for (index, (name, figure)) in parts.iter().enumerate() {
                    write!(f, "{}{name}={figure}", if index == 0 { "" } else { "," })?;
                }
                Ok(())
            }
        }
    }
}

impl<L: PartialEq> Machine<L> {
    /// The fields about the role and the primary.
    pub fn role_fields(&self, now_ms: u64) -> Vec<Field> {
        if let Some(follower) = &self.follower {
            return self.replica_fields(follower, now_ms);
        }
        vec![Field::new("role", Figure::text("master"))]
    }

    fn replica_fields(&self, follower: &Follower, now_ms: u64) -> Vec<Field> {
        let seconds_since = |time_ms: Option<u64>| time_ms.map_or(-1, |ms| (now_ms.saturating_sub(ms) / 1000) as i64);
        let is_up = follower.is_up();
        let mut fields = vec![
            Field::new("role", Figure::text("slave")),
            Field::new("master_host", Figure::text(&follower.primary.host)),
            Field::new("master_port", follower.primary.port),
            Field::new("master_link_status", Figure::State(is_up, if is_up { "up" } else { "down" })),
            Field::new("master_last_io_seconds_ago", seconds_since(is_up.then_some(follower.heard_ms))),
            Field::new("master_sync_in_progress", follower.phase == Phase::Sync),
            Field::new("slave_read_repl_offset", self.offset()),
            Field::new("slave_repl_offset", self.offset()),
            Field::new("master_current_sync_attempts", follower.attempts),
            Field::new("master_total_sync_attempts", self.counts.attempts),
        ];
        if follower.phase == Phase::Sync {
            fields.push(Field::new("master_sync_last_io_seconds_ago", seconds_since(Some(follower.heard_ms))));
        }
        fields.push(match is_up {
            true => Field::new("master_link_up_since_seconds", seconds_since(follower.up_since_ms)),
            false => Field::new("master_link_down_since_seconds", seconds_since(follower.down_since_ms)),
        });
        fields.push(Field::new("master_link_stopped", follower.phase == Phase::Stopped));
        fields.push(Field::new("master_lost_data", self.primary_lost_data()));
        if let Some(error) = &follower.error {
            fields.push(Field::new("master_link_error", Figure::text(error)));
        }
        fields
    }

    /// The fields about the replicas and the stream.
    pub fn stream_fields(&self, now_ms: u64) -> Vec<Field> {
        let mut fields = vec![Field::new("connected_slaves", self.replicas.all().len())];
        for (number, replica) in self.replicas.all().iter().enumerate() {
            let state = match replica.stage {
                Stage::AwaitingSnapshot | Stage::ReceivingSnapshot => "wait_bgsave",
                Stage::LoadingSnapshot | Stage::Online => "online",
            };
            let lag = if replica.is_online() { replica.lag_seconds(now_ms) } else { 0 };
            let parts = vec![
                ("ip", Figure::text(&replica.profile.host)),
                ("port", replica.profile.port.into()),
                ("state", Figure::text(state)),
                ("offset", replica.acked.unwrap_or(0).into()),
                ("lag", lag.into()),
            ];
            fields.push(Field::numbered("slave", number, parts));
        }
        let failover = match self.failover {
            None => "no-failover",
            Some(Failover::WaitingForSync(_)) => "waiting-for-sync",
            Some(Failover::InProgress { .. }) => "failover-in-progress",
        };
        let (history, backlog) = (self.history(), self.backlog());
        fields.extend([
            Field::new("master_failover_state", Figure::text(failover)),
            Field::new("master_replid", Figure::text(history.id)),
            Field::new("master_replid2", Figure::text(history.fork.map_or(Id::NONE, |fork| fork.id))),
            Field::new("master_repl_offset", self.offset()),
            Field::new("second_repl_offset", history.fork.map_or(-1, |fork| fork.offset as i64 + 1)),
            Field::new("repl_backlog_active", backlog.is_some()),
            Field::new("repl_backlog_size", self.limits.backlog_size),
            Field::new("repl_backlog_first_byte_offset", backlog.map_or(0, |backlog| backlog.start() + 1)),
            Field::new("repl_backlog_histlen", backlog.map_or(0, |backlog| backlog.end() - backlog.start())),
        ]);
        if self.follower.is_none() {
            fields.push(Field::new("lost_data", self.is_fenced()));
        }
        if let Some(start) = &self.start {
            fields.push(Field::new("repl_start_offset", start.offset.map_or(-1, |offset| offset as i64)));
        }
        fields
    }

    /// Writes the reply to `ROLE`.
    /// A primary also lists the `others` that follow it in a group, each so far behind.
    pub fn write_role(&self, reply: &mut Reply, others: &[(Address, u64)]) {
        if let Some(follower) = &self.follower {
            return self.write_replica_role(follower, reply);
        }
        let online: Vec<_> = self.replicas.all().iter().filter(|replica| replica.is_online()).collect();
        reply.array(3);
        reply.bulk("master");
        reply.integer(self.offset() as i64);
        reply.array(online.len() + others.len());
        for replica in online {
            reply.array(3);
            reply.bulk(&replica.profile.host);
            reply.bulk_integer(replica.profile.port);
            reply.bulk_integer(replica.acked.unwrap_or(0));
        }
        for (Address { host, port }, lag) in others {
            reply.bulks([host.clone(), port.to_string(), self.offset().saturating_sub(*lag).to_string()]);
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
