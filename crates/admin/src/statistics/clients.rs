//! The section `Clients`, and what the clients hold.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::client::{Client, Role};
use ruddle_engine::stats::Report;
use ruddle_engine::{Engine, Mode};

use super::Admin;

/// Of more clients than this, the buffers are shown as the last walk of the upkeep has found them.
const MOST_WALKED_ON_DEMAND: usize = 100;

#[derive(Clone, Copy, Default)]
pub struct Buffers {
    /// What all clients hold, beyond what idle ones take.
    pub total: usize,
    /// The largest input and the largest output.
    pub largest: [usize; 2],
}

impl Buffers {
    pub fn walk(engine: &Engine) -> Self {
        let mut buffers = Self::default();
        for client in engine.clients.all() {
            let (activity, output) = (&client.activity, client.output_len());
            let input = activity.input_len.load(Relaxed);
            // A reply may refer to one value any number of times, which takes no memory.
            let own_output = output.saturating_sub(activity.lent_len.load(Relaxed));
            buffers.total += activity.state_len.load(Relaxed) + input + own_output;
            buffers.largest = [buffers.largest[0].max(input), buffers.largest[1].max(output)];
        }
        buffers
    }

    pub fn current(engine: &Engine, admin: &Admin) -> Self {
        if engine.clients.count() <= MOST_WALKED_ON_DEMAND {
            Self::walk(engine)
        } else {
            admin.history.lock().last_buffers
        }
    }

    /// The memory of all clients.
    pub fn memory(self, engine: &Engine) -> usize {
        engine.clients.count() * Client::FIXED_MEMORY + self.total
    }
}

pub fn section(report: &mut Report, engine: &Engine, admin: &Admin) {
    let (roles, buffers) = (engine.clients.count_roles(), Buffers::current(engine, admin));
    let count = |role: Role| roles[role as usize];
    let [input, output] = admin.history.lock().largest_buffers(buffers);
    let [keys, keys_on_deletion] = if count(Role::Blocked) > 0 { blocking_keys(engine) } else { [0; 2] };
    report.field("connected_clients", count(Role::Connected));
    report.field("maxclients", engine.settings.load().maxclients);
    report.field("client_recent_max_input_buffer", input);
    report.field("client_recent_max_output_buffer", output);
    report.field("pubsub_clients", count(Role::Subscriber));
    report.field("watching_clients", count(Role::Watching));
    report.field("blocked_clients", count(Role::Blocked) + count(Role::BlockedOnLeader));
    report.field("clients_in_timeout_table", count(Role::BlockedWithDeadline));
    report.field("total_blocking_keys", keys);
    report.field("total_blocking_keys_on_nokey", keys_on_deletion);
    report.field("tracking_clients", engine.tracking.client_count());
    if engine.mode != Mode::Cluster {
        report.zeros(&["cluster_connections"]);
    }
    engine.report_pause(report);
}

/// How many keys are waited on, and how many of them by a client that also wakes when they are deleted.
fn blocking_keys(engine: &Engine) -> [usize; 2] {
    let clients = engine.clients.with_role(Role::Blocked);
    let waiting = Vec::from_iter(clients.iter().filter_map(|client| client.blocked()));
    let mut keys = foldhash::HashMap::<_, bool>::default();
    for blocked in &waiting {
        for (db, key) in blocked.keys() {
            *keys.entry((db.0, key)).or_default() |= blocked.wakes_on_deletion();
        }
    }
    [keys.len(), keys.values().filter(|&&wakes| wakes).count()]
}
