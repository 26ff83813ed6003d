//! What a transaction counts as a change, and what it puts into the log.

use super::Txn;
use crate::{Event, Readers};

impl Txn<'_> {
    /// A count that rises with every change that commands make.
    #[inline]
    pub fn writes(&self) -> u64 {
        self.record.writes
    }

    /// Counts changes outside the keys, such as a loaded function, so that the command is logged and saved.
    pub fn count_writes(&mut self, elements: usize) {
        self.record.count_writes(elements);
        if let Some(undo) = &mut self.record.undo {
            undo.give_up();
        }
    }

    /// Whether anything reads the log. If not, a handler need not prepare what it would log.
    #[inline]
    pub fn is_logging(&self) -> bool {
        self.record.is_logging() && !self.record.muted
    }

    /// Keeps commands out of the log, or lets them in again. Returns the former state.
    pub fn mute_log(&mut self, muted: bool) -> bool {
        std::mem::replace(&mut self.record.muted, muted)
    }

    /// Drops all that the transaction has logged and recorded. Only a server that is stopping without saving may do
    /// this, since its keys then disagree with its log.
    #[cold]
    pub fn abandon(&mut self) {
        self.record.log_entry.clear();
        self.record.changes.clear();
        self.record.ready.clear();
        self.record.muted = true;
    }

    /// Logs `command` in place of the one that is running. Call it after making the change; several calls are fine.
    #[inline(always)]
    pub fn log_as(&mut self, command: &[impl AsRef<[u8]>]) {
        self.record.logged_writes = self.record.writes;
        if self.is_logging() {
            self.record.log_for(self.record.propagation, command);
        }
    }

    /// Runs `log` so that only these readers get what it logs.
    pub fn log_only_for(&mut self, readers: Readers, log: impl FnOnce(&mut Self)) {
        let (all, listening) = (self.record.propagation, self.record.keyspace.log().readers());
        self.record.logged_writes = self.record.writes;
        if self.is_logging() && (all & readers).intersects(listening) {
            self.record.propagation = all & readers;
            log(self);
            self.record.propagation = all;
        }
    }

    /// Logs a command that changes no data, for the replicas alone.
    pub fn replicate(&mut self, command: &[&[u8]]) {
        if !self.record.muted {
            self.record.log_for(self.record.propagation & Readers::REPLICAS, command);
        }
    }

    /// Chooses who is told of the commands from here on. All are told of what happens by itself.
    #[inline]
    pub fn set_propagation(&mut self, readers: Readers) {
        if !readers.contains(Readers::AOF) {
            self.record.keyspace.log().note_gap();
        }
        self.record.propagation = readers;
    }

    /// Logs the command that has just run, if it changed something that it did not log in other words.
    #[inline]
    pub fn log_if_needed(&mut self, command: &[&[u8]]) {
        if self.record.logged_writes != self.record.writes {
            self.log_as(command);
        }
    }

    /// Publishes one more event about a key, without counting a change.
    #[inline]
    pub fn announce(&mut self, key: &[u8], event: Event) {
        self.record.announce(key, event);
    }
}
