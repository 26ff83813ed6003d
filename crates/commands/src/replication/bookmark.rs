//! What an RDB file says of the stream, so that a server which restarts from it needs no full sync.

use ruddle_keyspace::{DbIndex, Keyspace, Log};
use ruddle_persist::rdb::{FileWriter, Record};
use ruddle_text::parse_i64;
use ruddle_topology::replication::{Id, Position};

use super::State;
use crate::engine::Engine;

#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    pub position: Position,
    /// The database that the stream has selected there.
    pub db: DbIndex,
}

impl Bookmark {
    pub fn write(self, file: &mut FileWriter) {
        file.property("repl-stream-db", self.db);
        file.property("repl-id", self.position.id);
        file.property("repl-offset", self.position.offset);
    }
}

#[derive(Default)]
pub struct BookmarkReader {
    id: Option<Id>,
    offset: Option<u64>,
    db: Option<i64>,
}

impl BookmarkReader {
    /// Returns whether the file has named a history so far.
    #[inline]
    pub fn note(&mut self, record: &Record) -> bool {
        if let Record::Property { name, value } = record {
            match &name[..] {
                b"repl-id" => self.id = Id::parse(value),
                b"repl-offset" => self.offset = parse_i64(value).and_then(|offset| offset.try_into().ok()),
                b"repl-stream-db" => self.db = parse_i64(value),
                _ => {}
            }
        }
        self.id.is_some()
    }

    pub fn db(&self, keyspace: &Keyspace) -> Option<DbIndex> {
        keyspace.db(self.db?)
    }

    pub fn finish(self, keyspace: &Keyspace) -> Option<Bookmark> {
        Some(Bookmark { position: Position { id: self.id?, offset: self.offset? }, db: self.db(keyspace)? })
    }
}

impl State {
    /// The caller holds the token and all shards. A primary's stream selects its database again after this.
    pub(super) fn bookmark(&mut self, log: &Log, now_ms: u64) -> Option<Bookmark> {
        self.absorb(log, Log::take_and_cut_stream, now_ms);
        let position = self.machine.position_for_file()?;
        // A replica that gets this snapshot will claim its offset, and a rewritten AOF has yet to name any.
        log.mark_offset(position.offset);
        Some(Bookmark { position, db: self.stream_db })
    }
}

impl Engine {
    /// The caller holds the token and all shards.
    pub(crate) fn bookmark(&self) -> Option<Bookmark> {
        self.replicate(|state, now_ms| state.bookmark(self.keyspace.log(), now_ms))
    }

    /// The data has just been loaded, at start-up, from a file with this bookmark.
    pub(crate) fn resume_from(&self, bookmark: Option<Bookmark>) {
        let Some(Bookmark { position, db }) = bookmark else { return };
        self.replicate(|state, now_ms| {
            state.machine.restore(position, now_ms);
            state.stream_db = db;
        });
    }
}
