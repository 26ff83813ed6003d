//! Ending a transaction.

use ruddle_keyspace::DbIndex;

use super::ServerContext;

impl ServerContext<'_> {
    /// Releases the transaction's effects, and then its shards.
    #[inline(always)]
    pub fn commit(&mut self) {
        if self.db.has_changes() || self.db.has_ready_keys() || !self.outbox.is_empty() {
            self.release_effects();
        }
        self.db.commit();
    }

    /// In this order: listeners, the log entry, blocked clients, the outbox. The shards stay locked.
    #[cold]
    pub fn release_effects(&mut self) {
        if self.is_abandoned {
            return self.abandon();
        }
        self.announce_changes();
        self.db.append_to_log();
        self.serve_waiters();
        self.send_outbox();
    }

    /// Passes the changes made so far to their watchers and to the listeners.
    #[inline]
    pub fn announce_changes(&mut self) {
        if self.db.has_changes() {
            let changes = self.db.take_changes();
            for listener in &self.engine.plugins().listeners {
                listener.changed(self, &changes);
            }
        }
    }

    /// Tells the listeners that this server has stopped being the one that sees every write of the chosen keys.
    pub fn disown_keys(&mut self, chosen: impl Fn(DbIndex, &[u8]) -> bool) {
        self.db.lock_all();
        for listener in &self.engine.plugins().listeners {
            listener.disowned(self, &chosen);
        }
    }

    /// Gives up a transaction that cannot be taken back, on a server that is stopping without saving. Nothing of it is
    /// logged or sent, and its client gets no reply, since that may say that a part has succeeded.
    #[cold]
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
        self.db.abandon();
        self.outbox.clear();
        self.session.client.kill();
    }

    /// Takes back the transaction since [`Txn::begin_undo`](ruddle_keyspace::Txn::begin_undo). Nothing of it is logged or
    /// published. Returns false if the keys still show a part of it.
    #[cold]
    pub fn roll_back(&mut self) -> bool {
        self.announce_changes();
        self.outbox.keep_only_invalidations();
        self.db.roll_back()
    }
}
