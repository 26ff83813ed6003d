//! The latest denials, with repeats counted in one entry.

use std::collections::VecDeque;

use ruddle_types::UnixMs;

/// A denial joins an equal one among this many newest entries, if that was last seen this recently.
const GROUP_DEPTH: usize = 10;
const GROUP_MS: i64 = 60_000;
/// Keys and names are cut to this, so that a client cannot pin memory by being refused.
const MOST_NAME_BYTES: usize = 1024;

/// Also the index of the counter in `ThreadStats::access_denied`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
    Certificate,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
            Self::Certificate => "tls-cert",
        }
    }
}

#[derive(PartialEq, Eq)]
pub struct Incident {
    pub reason: Reason,
    pub context: &'static str,
    pub object: Vec<u8>,
    pub username: Vec<u8>,
}

pub struct Entry {
    pub incident: Incident,
    pub id: i64,
    pub count: usize,
    pub created: UnixMs,
    pub updated: UnixMs,
    pub client: Vec<u8>,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    pub entries: VecDeque<Entry>,
    next_id: i64,
}

impl Incident {
    pub(crate) fn new(reason: Reason, context: &'static str, object: &[u8], username: &[u8]) -> Self {
        let clipped = |name: &[u8]| name[..name.len().min(MOST_NAME_BYTES)].to_vec();
        Self { reason, context, object: clipped(object), username: clipped(username) }
    }
}

impl Log {
    pub(crate) fn add(&mut self, incident: Incident, client: Vec<u8>, now: UnixMs, most: usize) {
        let repeats = |entry: &Entry| entry.incident == incident && now.0 - entry.updated.0 <= GROUP_MS;
        let earlier = self.entries.iter().take(GROUP_DEPTH).position(repeats);
        let entry = match earlier.and_then(|index| self.entries.remove(index)) {
            Some(entry) => Entry { count: entry.count + 1, updated: now, client, ..entry },
            None => {
                self.next_id += 1;
                Entry { incident, id: self.next_id - 1, count: 1, created: now, updated: now, client }
            }
        };
        self.entries.push_front(entry);
        self.entries.truncate(most);
    }
}
