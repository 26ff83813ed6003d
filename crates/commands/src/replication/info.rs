//! `ROLE`, and what `INFO` says of replication.

use ruddle_topology::replication::Phase;

use crate::admin::Page;
use crate::engine::Engine;
use crate::prelude::*;

pub fn role(cx: &mut Context, _: Args) -> Result {
    cx.engine.replicate(|state, _| state.machine.write_role(cx.reply));
    Ok(())
}

pub fn info_section(page: &mut Page, engine: &Engine) {
    let settings = engine.settings.load();
    engine.replicate(|state, now_ms| {
        let machine = &state.machine;
        machine.describe_role(now_ms, &mut |name, value| page.field(name, value));
        if let Some(link) = &machine.follower {
            if link.phase == Phase::Sync {
                state.download.describe(page);
            }
            // Sentinels never promote priority 0.
            page.field("slave_priority", if machine.has_synced() { settings.replica_priority } else { 0 });
            page.field("slave_read_only", u8::from(settings.replica_read_only));
            page.field("replica_announced", u8::from(settings.replica_announced));
        }
        if settings.min_replicas_to_write > 0 && settings.min_replicas_max_lag > 0 {
            page.field("min_slaves_good_slaves", machine.replicas.count_good(settings.min_replicas_max_lag, now_ms));
        }
        machine.describe_stream(now_ms, &mut |name, value| page.field(name, value));
        super::admission::describe(state, now_ms, page);
    });
}

/// As in Redis, what the backlog holds beyond its size is counted as the replicas'.
pub fn memory_info(page: &mut Page, engine: &Engine) {
    let (total, size) = engine.replicate(|state, _| {
        let has_replicas = !state.machine.replicas.all().is_empty();
        let size = if has_replicas { state.machine.limits.backlog_size } else { u64::MAX };
        (state.machine.backlog().map_or(0, |backlog| backlog.memory() as u64), size)
    });
    page.field("mem_replication_backlog", total.min(size));
    page.field("mem_total_replication_buffers", total);
    page.field("mem_clients_slaves", total.saturating_sub(size));
}
