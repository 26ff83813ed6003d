//! Counting what commands cost their slots and their keys, while somebody asks for that.

use ruddle_config::SlotMetrics;

use super::{CommandUsage, Observer, Origin, ServerContext};
use crate::args::Args;
use crate::error::{Error, Result};
use crate::table::Spec;

impl ServerContext<'_> {
    pub(super) fn counts_slots(&self) -> bool {
        self.router.is_some()
            && self.settings.cluster_slot_stats_enabled.intersects(SlotMetrics::CPU | SlotMetrics::NET)
    }

    /// A slot pays for a whole `EXEC`, and a key for its own commands in it. A script's commands count as the script.
    #[inline(never)]
    pub(super) fn run_metered(&mut self, origin: Origin, spec: &'static Spec, args: Args) -> Result {
        let slot = self.slot.filter(|_| self.counts_slots() && matches!(origin, Origin::Client | Origin::Waiter));
        let counts_keys =
            self.engine.observers().contains(Observer::USAGE) && origin.is_observed() && origin != Origin::Script;
        if slot.is_none() && !counts_keys {
            return self.run(origin, spec, args);
        }
        // A waiter's request was counted when it arrived.
        let (mut request_bytes, mut queued_bytes) = (0, 0);
        if origin != Origin::Waiter {
            let queued = self.session.queue.iter().flat_map(|queue| queue.requests());
            (request_bytes, queued_bytes) = (encoded_len(args), queued.map(|it| encoded_len(&it.args())).sum());
        }
        let (started, reply_start) = (self.ticks, self.reply.total_len());
        let outcome = self.run(origin, spec, args);
        if matches!(outcome, Err(Error::Wait(_))) {
            return outcome;
        }
        let reply_bytes = self.reply.total_len().saturating_sub(reply_start);
        let usage = CommandUsage { ticks: self.ticks.saturating_sub(started), request_bytes, reply_bytes };
        if let (Some(router), Some(slot)) = (self.router, slot) {
            router.count_usage(self, slot, CommandUsage { request_bytes: request_bytes + queued_bytes, ..usage });
        }
        if let Some(listener) = self.engine.plugins().usage_listener.as_ref().filter(|_| counts_keys) {
            listener.used(self, spec, args, usage);
        }
        outcome
    }
}

/// What a request takes on the wire.
fn encoded_len(args: Args) -> usize {
    let header = |number: usize| number.max(1).ilog10() as usize + 4;
    header(args.len()) + args.iter().map(|arg| header(arg.len()) + arg.len() + 2).sum::<usize>()
}
