//! Replication's part in saving and loading.

use std::io;
use std::sync::Arc;

use ruddle_durability::{Bookmark, ReplicaSnapshot, ReplicationHooks, SyncFile};
use ruddle_engine::ServerContext;
use ruddle_topology::replication::{Phase, Position};

use crate::{Replication, transfer};

impl ReplicationHooks for Replication {
    fn bookmark(&self) -> Option<Bookmark> {
        self.with_state(|state, now_ms| {
            // This may be a rewrite, whose new AOF has yet to name the history.
            state.named_history = None;
            self.name_history(state);
            state.bookmark_for_file(self.engine.keyspace.log(), now_ms)
        })
    }

    fn data_position(&self) -> Option<Position> {
        let provenance = self.durability.provenance();
        let loaded = || provenance.loaded_position(self.engine.keyspace.totals().changes);
        self.with_state(|state, _| state.machine.position()).or_else(loaded).filter(|_| !provenance.has_own_writes())
    }

    fn resume_from(&self, Bookmark { position, db }: Bookmark) {
        self.with_state(|state, now_ms| {
            state.machine.restore(position, now_ms);
            state.stream_db = db;
        });
    }

    fn start(&self, cx: &mut ServerContext, offset: Option<u64>) {
        self.note_start(offset);
        if let Some(node) = self.cluster() {
            node.adopt_loaded_keys(cx);
        }
    }

    fn forget_history(&self) {
        self.with_state(|state, now_ms| {
            if state.machine.follower.as_ref().is_some_and(|link| link.is_up()) {
                state.machine.link_failed("the data was changed here".into(), now_ms);
            }
            state.machine.forget_history();
        });
    }

    fn is_loading_aside(&self) -> bool {
        let state = self.state.lock();
        state.download.is_aside && state.machine.follower.as_ref().is_some_and(|link| link.phase == Phase::Sync)
    }

    fn is_snapshot_wanted(&self) -> bool {
        self.with_state(|state, now_ms| state.machine.replicas.due_snapshot(&state.machine.limits, now_ms).is_some())
    }

    fn send_snapshot(&self, snapshot: &mut ReplicaSnapshot) -> io::Result<()> {
        transfer::send_snapshot(self, snapshot)
    }

    fn end_transfer(&self) {
        transfer::drop_receivers(self, "its snapshot cannot be finished", |link| !link.has_whole_snapshot());
    }

    fn drop_readers_of(&self, file: &Arc<SyncFile>) {
        transfer::drop_receivers(self, "the disk needs the room that its snapshot takes", |link| link.awaits(file));
    }

    fn is_aof_sync_awaited(&self) -> bool {
        self.is_local_sync_awaited()
    }

    fn aof_changed(&self) {
        self.answer_waits();
    }
}
