//! Reading the files of a node without being that node. Nothing is changed, so it may even be running.

use std::path::{Path, PathBuf};

use openraft::EntryPayload;
use ruddle_persist::storage::Storage;

use crate::files::{self, OpenError, damaged};
use crate::log::{Manifest, Record, Segment, read_segment};
use crate::snapshots::Note;
use crate::{Committed, Entry, Members, Step};

/// A snapshot, and the log that follows it.
pub struct Archive<'a> {
    storage: &'a dyn Storage,
    folder: PathBuf,
    note: Note,
}

impl<'a> Archive<'a> {
    pub fn is_in(storage: &dyn Storage, folder: &Path) -> bool {
        [Note::path(folder), Manifest::path(folder)].iter().all(|file| matches!(storage.stat(file), Ok(Some(_))))
    }

    pub fn open(storage: &'a dyn Storage, folder: &Path) -> Result<Self, OpenError> {
        let note = files::read(storage, &Note::path(folder))?.ok_or_else(|| damaged(folder, "has no snapshot"))?;
        Ok(Self { storage, folder: folder.to_owned(), note })
    }

    pub fn snapshot(&self) -> PathBuf {
        self.folder.join(&self.note.file)
    }

    fn segments(&self) -> Result<impl Iterator<Item = (u64, PathBuf)>, OpenError> {
        let path = Manifest::path(&self.folder);
        let manifest: Manifest = files::read(self.storage, &path)?.ok_or_else(|| damaged(&path, "is missing"))?;
        let numbers = manifest.first_segment..=manifest.last_segment;
        Ok(numbers.map(|number| (number, self.folder.join(Segment::name(number)))))
    }

    /// Those that name others come last.
    pub fn files(&self) -> Result<Vec<PathBuf>, OpenError> {
        let rest = [self.snapshot(), Manifest::path(&self.folder), Note::path(&self.folder)];
        Ok(self.segments()?.map(|(_, path)| path).chain(rest).collect())
    }

    /// Visits the entries behind the snapshot, up to any damage.
    fn read(&self, mut visit: impl FnMut(Entry)) -> Result<(), OpenError> {
        let mut next = self.note.description.position.index + 1;
        for (number, path) in self.segments()? {
            let bytes = read_segment(self.storage, &path)?;
            let (segment, _) = Segment::scan(number, &path, &bytes, |record| match record {
                Record::Entry(entry) if entry.id.index == next => {
                    next += 1;
                    visit(entry.into());
                }
                _ => {}
            })?;
            if segment.first_index > next {
                return Err(damaged(&path, "does not follow the entries before it"));
            }
        }
        Ok(())
    }

    /// The members as of the last entry that can be read.
    pub fn members(&self) -> Members {
        let mut members = self.note.description.members.clone();
        _ = self.read(|entry| {
            if let EntryPayload::Membership(membership) = &entry.payload {
                members = Members::of(membership);
            }
        });
        members
    }

    /// Visits each whole batch of transactions, with its time. That includes those which are not known to be committed,
    /// since they may have been acknowledged.
    pub fn read_batches(&self, mut visit: impl FnMut(i64, &[u8])) -> Result<(), OpenError> {
        let (mut position, mut batch) = (self.note.description.position, Vec::new());
        self.read(|entry| {
            let Committed { index, piece } = entry.into();
            match (position.advance(index, piece.as_ref()), piece) {
                (Step::Opens, _) => batch.clear(),
                (Step::Follows, Some(piece)) => {
                    batch.extend_from_slice(&piece.bytes);
                    if piece.ends_batch {
                        visit(position.time_ms, &batch);
                        batch.clear();
                    }
                }
                _ => {}
            }
        })
    }
}
