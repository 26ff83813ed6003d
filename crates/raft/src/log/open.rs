//! Making a new log, and checking an old one at start-up.

use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use openraft::LogIdOptionExt;
use parking_lot::Mutex;
use ruddle_persist::storage::Storage;

use super::contents::{Contents, LogFiles};
use super::segment::{Record, Segment};
use super::writer::{Manifest, Tail, Writer};
use crate::files::{self, OpenError, about, damaged};
use crate::{LogId, Vote};

pub fn create(storage: &dyn Storage, folder: &Path, vote: Option<Vote>) -> io::Result<()> {
    Tail::create(storage, folder, &Segment::new(0, 0))?;
    files::write(storage, &Manifest::path(folder), &Manifest { vote: vote.map(Into::into), ..Manifest::default() })
}

pub fn read_segment(storage: &dyn Storage, path: &Path) -> Result<Vec<u8>, OpenError> {
    let mut bytes = Vec::new();
    match storage.read(path).and_then(|mut file| file.read_to_end(&mut bytes)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged(path, "is missing")),
        read => Ok(read.map(|_| bytes).map_err(about(path))?),
    }
}

/// Drops a torn tail. Any other loss is [damage](OpenError::Damaged), and then nothing is changed.
pub fn open(storage: &Arc<dyn Storage>, folder: &Path) -> Result<(Arc<LogFiles>, Writer), OpenError> {
    let path = Manifest::path(folder);
    let manifest: Manifest = files::read(&**storage, &path)?.ok_or_else(|| damaged(&path, "is missing"))?;
    let (mut contents, mut tail) = (Contents::default(), None);
    let purged = manifest.purged.map(LogId::from);
    for number in manifest.first_segment..=manifest.last_segment {
        let path = folder.join(Segment::name(number));
        let bytes = read_segment(&**storage, &path)?;
        let (segment, ending) = Segment::scan(number, &path, &bytes, |record| match record {
            Record::Entry(entry) => contents.note(&entry.into()),
            Record::Committed(id) => contents.committed = contents.committed.max(id.map(Into::into)),
        })?;
        let follows = match contents.segments.last() {
            Some(previous) => previous.end_index() == segment.first_index,
            None => purged.is_none() || segment.first_index <= purged.next_index(),
        };
        if !follows {
            return Err(damaged(&path, "does not follow the entries before it"));
        }
        if number == manifest.last_segment {
            if ending.is_torn {
                tracing::warn!("{path:?} ends in a write that was never finished, which is dropped");
            }
            // After a failed sync, the system may show bytes that it will never write by itself.
            let unsure = &bytes[ending.synced as usize..segment.len as usize];
            let mend = || {
                let file = storage.open(&path)?;
                file.truncate(segment.len.into())?;
                file.write_at(ending.synced.into(), unsure)?;
                file.sync().map(|()| file)
            };
            tail = Some(Tail::of(mend().map_err(about(&path))?, &segment));
        }
        contents.segments.push(segment);
    }
    let tail = tail.ok_or_else(|| damaged(&path, "names no segment"))?;
    if let Some(purged) = purged {
        contents.purge(purged);
    }
    contents.vote = manifest.vote.map(Into::into);
    contents.committed = contents.committed.filter(|committed| committed.index < contents.last.next_index());
    remove_leftovers(&**storage, folder, &manifest)?;
    let log =
        Arc::new(LogFiles { storage: Arc::clone(storage), folder: folder.into(), contents: Mutex::new(contents) });
    Ok((Arc::clone(&log), Writer::new(log, manifest, tail)))
}

fn remove_leftovers(storage: &dyn Storage, folder: &Path, manifest: &Manifest) -> io::Result<()> {
    // The manifest that was read must be the one that a loss of power leaves.
    storage.sync_folder(folder).map_err(about(folder))?;
    for name in storage.list(folder).map_err(about(folder))? {
        let number = name.to_str().and_then(|name| name.strip_prefix("log-")?.parse().ok());
        if number.is_some_and(|number| !(manifest.first_segment..=manifest.last_segment).contains(&number)) {
            storage.remove(&folder.join(name)).map_err(about(folder))?;
        }
    }
    Ok(())
}
