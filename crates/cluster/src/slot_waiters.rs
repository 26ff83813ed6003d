//! `CLUSTER SETSLOT` is answered once the replicas know of it. Otherwise keys could move, and a replica that takes over
//! would not send clients after them.

use std::sync::Arc;

use ruddle_engine::client::Blocked;
use ruddle_topology::cluster::{Cluster as Machine, Flags};

const REPLACED: &str = "ERR This node was replaced by a replica, which may not know of the move";

/// The clients that wait, and whether each has begun a move.
#[derive(Default)]
pub(crate) struct SlotWaiters(Vec<(Arc<Blocked>, bool)>);

impl SlotWaiters {
    pub fn add(&mut self, blocked: Arc<Blocked>, begins_move: bool) {
        self.0.push((blocked, begins_move));
    }

    pub fn answer_if_known(&mut self, machine: &Machine) {
        if self.0.is_empty() {
            return;
        }
        let is_replaced = machine.me().is(Flags::REPLICA);
        if is_replaced || machine.replicas_know_moves() {
            for (blocked, begins_move) in self.0.drain(..) {
                blocked.answer(|reply| if is_replaced && begins_move { reply.error(REPLACED) } else { reply.ok() });
            }
        }
    }
}
