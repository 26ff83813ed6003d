//! What is known of the log in memory, and reading entries.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::{EntryPayload, LogIdOptionExt};
use parking_lot::Mutex;
use ruddle_persist::storage::Storage;

use super::segment::{self, Record, Segment};
use crate::files::about;
use crate::{Entry, LogId, StoredMembership, Vote};

/// How much of what is synced stays in memory, for the nodes that are only a moment behind.
const CACHED_BYTES: usize = 1 << 20;

/// One read gives about this much, unless its first entry is longer.
const READ_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Contents {
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    pub last: Option<LogId>,
    pub committed: Option<LogId>,
    /// What has been synced. Only the writer changes it.
    pub segments: Vec<Segment>,
    /// When each job that the writer has not finished was given to it.
    pub queued: VecDeque<Instant>,
    memberships: BTreeMap<u64, StoredMembership>,
    /// The latest entries, with all that are not synced.
    cache: VecDeque<Entry>,
    cached_bytes: usize,
}

fn weight(entry: &Entry) -> usize {
    size_of::<Entry>() + if let EntryPayload::Normal(piece) = &entry.payload { piece.bytes.len() } else { 0 }
}

impl Contents {
    /// Takes note of the next entry, without keeping it.
    pub fn note(&mut self, entry: &Entry) {
        self.last = Some(entry.log_id);
        if let EntryPayload::Membership(membership) = &entry.payload {
            self.memberships.insert(entry.log_id.index, StoredMembership::new(self.last, membership.clone()));
        }
    }

    pub fn push(&mut self, entry: Entry) {
        self.note(&entry);
        self.cached_bytes += weight(&entry);
        self.cache.push_back(entry);
    }

    pub fn truncate_after(&mut self, last: Option<LogId>) {
        let end = last.next_index();
        while let Some(entry) = self.cache.pop_back_if(|entry| entry.log_id.index >= end) {
            self.cached_bytes -= weight(&entry);
        }
        self.memberships.split_off(&end);
        if self.last.next_index() > end {
            self.last = last.max(self.purged);
        }
    }

    pub fn purge(&mut self, last: LogId) {
        while let Some(entry) = self.cache.pop_front_if(|entry| entry.log_id.index <= last.index) {
            self.cached_bytes -= weight(&entry);
        }
        self.memberships = self.memberships.split_off(&(last.index + 1));
        self.purged = Some(last);
        if self.last.next_index() <= last.index + 1 {
            self.last = Some(last);
        }
    }

    /// Forgets the oldest entries before `synced_end`, down to the cache's size.
    pub fn trim_cache(&mut self, synced_end: u64) {
        while self.cached_bytes > CACHED_BYTES
            && let Some(entry) = self.cache.pop_front_if(|entry| entry.log_id.index < synced_end)
        {
            self.cached_bytes -= weight(&entry);
        }
    }

    /// The membership at an index, if an entry that is still in the log has set it.
    pub fn membership_at(&self, index: u64) -> Option<StoredMembership> {
        self.memberships.range(..=index).next_back().map(|(_, membership)| membership.clone())
    }
}

pub struct LogFiles {
    pub storage: Arc<dyn Storage>,
    pub folder: PathBuf,
    pub contents: Mutex<Contents>,
}

/// The first entries of a range, or where they lie.
pub enum Found {
    Entries(Vec<Entry>),
    InFile(Extent),
}

pub struct Extent {
    number: u64,
    salt: u64,
    bytes: Range<u32>,
}

impl LogFiles {
    pub fn path_of(&self, segment: u64) -> PathBuf {
        self.folder.join(Segment::name(segment))
    }

    /// Looks for the first entries of a range that the log has. It does not touch the disk.
    pub fn find(&self, range: Range<u64>) -> Found {
        let contents = self.contents.lock();
        let first_cached = contents.cache.front().map_or(u64::MAX, |entry| entry.log_id.index);
        let first_synced = contents.segments.iter().find(|it| !it.offsets.is_empty()).map(|it| it.first_index);
        let first = first_cached.min(first_synced.unwrap_or(u64::MAX)).max(contents.purged.next_index());
        let (start, end) = (range.start.max(first), range.end.min(contents.last.next_index()));
        let (mut entries, mut bytes) = (Vec::new(), 0);
        if start < end && start >= first_cached {
            for entry in contents.cache.range((start - first_cached) as usize..(end - first_cached) as usize) {
                entries.push(entry.clone());
                bytes += weight(entry);
                if bytes >= READ_BYTES {
                    break;
                }
            }
        } else if start < end
            && let Some(segment) = contents.segments.iter().rfind(|segment| segment.first_index <= start)
        {
            let from = segment.offset_of(start);
            let within = segment.offsets.partition_point(|&offset| offset < from + READ_BYTES as u32) as u64;
            let to = segment.offset_of(end.min(segment.first_index + within).max(start));
            return Found::InFile(Extent { number: segment.number, salt: segment.salt, bytes: from..to });
        }
        Found::Entries(entries)
    }

    pub fn read_extent(&self, Extent { number, salt, bytes: range }: Extent) -> io::Result<Vec<Entry>> {
        let (path, mut bytes) = (self.path_of(number), vec![0; range.len()]);
        let read = self.storage.read_from(&path, range.start.into()).and_then(|mut file| file.read_exact(&mut bytes));
        read.map_err(about(&path))?;
        let (mut entries, mut at) = (Vec::new(), 0);
        while at < bytes.len() {
            let offset = range.start as usize + at;
            let decoded = segment::decode(&bytes[at..], salt, offset)
                .ok_or_else(|| io::Error::other(format!("{path:?} is damaged at byte {offset}")))?;
            if let Record::Entry(entry) = decoded.record {
                entries.push(entry.into());
            }
            at += decoded.len;
        }
        Ok(entries)
    }

    /// The first entries of a range that the log has. It may block.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        match self.find(range) {
            Found::Entries(entries) => Ok(entries),
            Found::InFile(extent) => self.read_extent(extent),
        }
    }

    /// How many bytes the synced entries from `index` on take.
    pub fn bytes_from(&self, index: u64) -> u64 {
        let contents = self.contents.lock();
        contents.segments.iter().map(|it| u64::from(it.len - it.offset_of(index.max(it.first_index)))).sum()
    }

    /// The last entry of the segments that end at or before `index`.
    pub fn end_of_segment_before(&self, index: u64) -> Option<u64> {
        let contents = self.contents.lock();
        contents.segments.iter().rfind(|segment| segment.first_index <= index + 1)?.first_index.checked_sub(1)
    }

    /// How long the oldest write that is not synced has waited.
    pub fn stalled_for(&self) -> Duration {
        self.contents.lock().queued.front().map_or(Duration::ZERO, Instant::elapsed)
    }
}
