//! What an RDB file says of the stream, so that a server which restarts from it needs no full sync.

use ruddle_keyspace::{DbIndex, Keyspace};
use ruddle_persist::rdb::{FileWriter, Record};
use ruddle_text::parse_i64;
use ruddle_topology::replication::{Id, Position};

#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    pub position: Position,
    /// The database that the stream has selected there.
    pub db: DbIndex,
}

impl Bookmark {
    pub(crate) fn write(self, file: &mut FileWriter) {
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

    pub(crate) fn finish(self, keyspace: &Keyspace) -> Option<Bookmark> {
        Some(Bookmark { position: Position { id: self.id?, offset: self.offset? }, db: self.db(keyspace)? })
    }
}
