//! Whether a replica's data is all to be found in a history, so that a full sync within it loses nothing.
//!
//! An RDB file names its history, and has a property if clients have written to the replica. An AOF gets a comment
//! after each piece of the primary's stream: `#H:` and the history's id, or `#H` alone for the same id again. Any other
//! write has no such comment behind it, so an AOF holds only its primary's writes if it ends in one.
//!
//! Apart from that, the AOF of any server that has a stream says with `#I:` which history the offsets after it are in.
//! At a shutdown it gets `#B:id:offset:database`, which says that the data is exactly that of this place in the stream.

use parking_lot::Mutex;
use ruddle_keyspace::{Keyspace, Log, OFFSET_MARK};
use ruddle_text::{parse_i64, parse_u64};
use ruddle_topology::replication::{Id, Position};

use crate::{Bookmark, Durability};

/// The property of an RDB file that stands for [`Provenance::has_own_writes`].
pub const OWN_WRITES: &str = "ruddle-own-writes";

/// Marks the snapshot of a replica whose stream comes from Redis, since its own replicas get the same bytes.
pub const FOREIGN_HISTORY: &str = "ruddle-foreign-history";

/// What a property says of the commands that follow its snapshot: whether Redis logged them. Later ones overrule.
pub fn is_history_foreign(property: &[u8]) -> Option<bool> {
    match property {
        b"ruddle-ver" => Some(false),
        _ => (property == b"redis-ver" || property == FOREIGN_HISTORY.as_bytes()).then_some(true),
    }
}

const SAME_HISTORY: &str = "#H";
const HISTORY: &str = "#H:";
const HISTORY_OF_OFFSETS: &str = "#I:";
const BOOKMARK: &str = "#B:";

#[derive(Default)]
pub struct Provenance(Mutex<State>);

#[derive(Default)]
struct State {
    has_own_writes: bool,
    /// Where the loaded AOF ends, and the count of changes up to which that describes the data.
    loaded: Option<(Position, i64)>,
    /// The id that the AOF's current increment has named last.
    named: Option<Id>,
    has_left_bookmark: bool,
}

impl Provenance {
    /// A client has written to this replica, and has not committed yet.
    pub fn note_own_write(&self) {
        self.0.lock().has_own_writes = true;
    }

    /// Whether a client has done so since the last full sync.
    pub fn has_own_writes(&self) -> bool {
        self.0.lock().has_own_writes
    }

    pub(crate) fn has_left_bookmark(&self) -> bool {
        self.0.lock().has_left_bookmark
    }

    pub fn note_full_sync(&self) {
        *self.0.lock() = State::default();
    }

    pub(crate) fn note_loaded(&self, position: Option<Position>, changes: i64) {
        self.0.lock().loaded = position.map(|position| (position, changes));
    }

    /// Where in a history the loaded AOF ends, unless the data has changed since.
    pub fn loaded_position(&self, changes: i64) -> Option<Position> {
        self.0.lock().loaded.filter(|&(_, loaded)| loaded == changes).map(|(position, _)| position)
    }

    pub(crate) fn note_new_increment(&self) {
        self.0.lock().named = None;
    }

    /// Has the AOF say that all its writes so far are in the history `id`. The caller holds the global lock.
    pub fn mark_history(&self, log: &Log, id: Id) {
        // The lock keeps a client's write from coming between the check and the comment.
        let mut state = self.0.lock();
        if state.has_own_writes || !log.is_enabled() {
            return;
        }
        if state.named == Some(id) {
            log.comment(SAME_HISTORY);
        } else {
            log.comment(&format!("{HISTORY}{id}"));
            state.named = Some(id);
        }
    }
}

impl Durability {
    /// Has the AOF say that the offsets from here on are in the history `id`.
    pub fn name_history_of_offsets(&self, id: Id) {
        let log = self.engine.keyspace.log();
        if log.is_enabled() {
            log.comment(&format!("{HISTORY_OF_OFFSETS}{id}"));
        }
    }

    /// Has the AOF say where in the stream it ends. The caller holds the global lock and all shards.
    pub(crate) fn bookmark_aof(&self) {
        let bookmark = self.replication().and_then(|replication| replication.bookmark());
        let log = self.engine.keyspace.log();
        let is_exact = !self.provenance.has_own_writes() && !log.may_have_gaps();
        if let Some(Bookmark { position, db }) = bookmark.filter(|_| is_exact) {
            log.comment(&format!("{BOOKMARK}{}:{}:{db}", position.id, position.offset));
            self.provenance.0.lock().has_left_bookmark = true;
        }
    }

    /// The history of the last offset that the loaded AOF has named.
    pub fn history_of_loaded_offset(&self) -> Option<Id> {
        self.progress.last_load.lock().history.of_last_offset
    }
}

/// Follows the comments of an AOF that is being loaded.
#[derive(Clone, Copy, Default)]
pub struct HistoryReader {
    named: Option<Id>,
    /// How many commands came before the last such comment.
    marked_commands: u64,
    of_next_offsets: Option<Id>,
    of_last_offset: Option<Id>,
    /// With its database, and how many commands came before it.
    bookmark: Option<(Position, i64, u64)>,
}

impl HistoryReader {
    pub fn note(&mut self, comment: &[u8], commands: u64) {
        if let Some(id) = comment.strip_prefix(HISTORY.as_bytes()) {
            (self.named, self.marked_commands) = (Id::parse(id), commands);
        } else if comment == SAME_HISTORY.as_bytes() {
            self.marked_commands = commands;
        } else if let Some(id) = comment.strip_prefix(HISTORY_OF_OFFSETS.as_bytes()) {
            self.of_next_offsets = Id::parse(id);
        } else if let Some(fields) = comment.strip_prefix(BOOKMARK.as_bytes()) {
            self.bookmark = parse_bookmark(fields).map(|(position, db)| (position, db, commands));
        } else if comment.starts_with(OFFSET_MARK.as_bytes()) {
            self.of_last_offset = self.of_next_offsets;
        }
    }

    /// Where a stream can go on from an AOF that has so many `commands`, and whose last offset is this. A later run that
    /// has crashed leaves commands, offsets or a history behind the bookmark.
    pub fn bookmark(self, commands: u64, offset: Option<u64>, keyspace: &Keyspace) -> Option<Bookmark> {
        let (position, db, earlier_commands) = self.bookmark?;
        let is_last =
            (earlier_commands, Some(position.offset), Some(position.id)) == (commands, offset, self.of_next_offsets);
        Some(Bookmark { position, db: keyspace.db(db)? }).filter(|_| is_last)
    }

    /// The history of an AOF that has so many `commands`.
    pub fn finish(self, commands: u64) -> Option<Id> {
        self.named.filter(|_| self.marked_commands == commands)
    }
}

fn parse_bookmark(fields: &[u8]) -> Option<(Position, i64)> {
    let [id, offset, db] = fields.split(|&byte| byte == b':').collect::<Vec<_>>()[..] else { return None };
    Some((Position { id: Id::parse(id)?, offset: parse_u64(offset)? }, parse_i64(db)?))
}
