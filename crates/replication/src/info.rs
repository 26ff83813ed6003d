//! `ROLE`, and the statistics of replication.

use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Value};
use ruddle_topology::replication::{Field, Figure, Phase};

use crate::{GroupRole, Replication};

pub fn role(cx: &mut ServerContext, _: Args) -> Result {
    let replication = cx.engine.service::<Replication>();
    let followers = match replication.group().map(|group| group.role()) {
        Some(GroupRole::Leader(followers)) => followers,
        role if role.as_ref().is_some_and(|role| role.write_if_follower(cx.reply)) => return Ok(()),
        _ => Vec::new(),
    };
    replication.with_state(|state, _| state.machine.write_role(cx.reply, &followers));
    Ok(())
}

fn value(figure: Figure) -> Value {
    match figure {
        Figure::Integer(number) => Value::Integer(number),
        Figure::Text(text) => Value::Text(text),
        Figure::State(is_well, word) => Value::State(is_well, word),
        Figure::Record(parts) => Value::Record(parts.into_iter().map(|(name, it)| (name.into(), value(it))).collect()),
    }
}

fn add_fields(report: &mut Report, fields: Vec<Field>) {
    for Field { name, number, figure } in fields {
        match number {
            Some(number) => report.labelled(name, number, value(figure)),
            None => report.field(name, value(figure)),
        }
    }
}

impl Replication {
    pub(crate) fn report_role_and_stream(&self, report: &mut Report) {
        let (settings, role) = (self.engine.settings.load(), self.group().map(|group| group.role()));
        self.with_state(|state, now_ms| {
            let machine = &state.machine;
            add_fields(report, machine.role_fields(now_ms));
            if let Some(link) = &machine.follower {
                if link.phase == Phase::Sync {
                    state.download.report(report);
                }
                // Sentinels never promote priority 0.
                report.field("slave_priority", if machine.has_synced() { settings.replica_priority } else { 0 });
                report.field("slave_read_only", settings.replica_read_only);
                report.field("replica_announced", settings.replica_announced);
            }
            if settings.min_replicas_to_write > 0 && settings.min_replicas_max_lag > 0 {
                let good = machine.replicas.count_good(settings.min_replicas_max_lag, now_ms);
                report.field("min_slaves_good_slaves", good);
            }
            add_fields(report, machine.stream_fields(now_ms));
            for (number, replica) in machine.replicas.all().iter().enumerate() {
                report.labelled("replica_server", number, Value::text(replica.profile.identity()));
            }
            add_fields(report, state.refusals.fields(now_ms));
            if let Some(role) = role {
                role.amend(report, machine.offset());
            }
        });
    }

    /// As in Redis, what the backlog holds beyond its size is counted as the replicas'.
    pub(crate) fn report_memory(&self, report: &mut Report) {
        let (total, size) = self.with_state(|state, _| {
            let has_replicas = !state.machine.replicas.all().is_empty();
            let size = if has_replicas { state.machine.limits.backlog_size } else { u64::MAX };
            (state.machine.backlog().map_or(0, |backlog| backlog.memory() as u64), size)
        });
        report.field("mem_replication_backlog", total.min(size));
        report.field("mem_total_replication_buffers", total);
        report.field("mem_clients_slaves", total.saturating_sub(size));
    }

    pub(crate) fn report_syncs(&self, report: &mut Report) {
        let counts = self.state.lock().machine.counts;
        report.counter("sync_full", counts.full_syncs);
        report.counter("sync_partial_ok", counts.partial_syncs);
        report.counter("sync_partial_err", counts.refused_partial_syncs);
        report.counter("unexpected_error_replies", self.passed_over.load(std::sync::atomic::Ordering::Relaxed));
    }
}
