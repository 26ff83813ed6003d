//! Changing a file so that a crash leaves its old text or its new one.
//!
//! The usual way is a new file that takes the name. A sentinel must save its votes where that cannot be done, too: in a
//! file that is mounted by itself, or in a folder that cannot be written or synced. Such a file is overwritten in three
//! steps, with a sync after each:
//!
//! 1. The new text is added at the end, as a comment of one line.
//! 2. The new text is written over the old.
//! 3. The rest is cut off.
//!
//! A reader that finds such a comment whole takes its text, whatever lies before it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use ruddle_text::{quote, split_words};

const PENDING: &str = "# A rewrite was under way. This text counts in place of the lines above: ";

/// Replaces a file in one step. It may hold a password, so it keeps its permissions; a new one is for its owner alone.
pub fn replace_file(target: &Path, text: &[u8]) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(|error| io::Error::from(error.kind()))?;
    if let Ok(old) = target.metadata() {
        // Only root may give a file away. For anyone else, owning the new file is no reason to fail.
        let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        let keeps_group = fchown(file.as_file(), None, Some(old.gid())).is_ok();
        // What the old group alone was allowed must not pass to another.
        let withheld = if keeps_group { 0 } else { 0o070 & !(old.mode() << 3) };
        file.as_file().set_permissions(PermissionsExt::from_mode(old.mode() & !withheld))?;
    }
    file.write_all(text)?;
    file.as_file().sync_all()?;
    file.persist(target)?;
    match sync_folder_of(target) {
        // This file system has no such thing.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        outcome => outcome,
    }
}

fn sync_folder_of(file: &Path) -> io::Result<()> {
    File::open(file.parent().unwrap_or(file))?.sync_all()
}

pub(crate) fn replace_or_overwrite(target: &Path, text: &[u8]) -> io::Result<()> {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    // Where a new name cannot be synced, a loss of power may bring the old file back.
    if sync_folder_of(target).is_err() {
        return overwrite(target, text);
    }
    replace_file(target, text).or_else(|error| match error.kind() {
        PermissionDenied | ReadOnlyFilesystem | ResourceBusy | CrossesDevices => overwrite(target, text),
        _ => Err(error),
    })
}

fn overwrite(target: &Path, text: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).open(target)?;
    let old_len = file.metadata()?.len();
    let (appendix, front) = appendix_and_front(old_len as usize, text);
    if let Err(error) = file.write_all_at(&appendix, old_len).and_then(|()| file.sync_all()) {
        return file.set_len(old_len).and(Err(error));
    }
    file.write_all_at(&front, 0)?;
    file.sync_all()?;
    file.set_len(text.len() as u64)?;
    file.sync_all()
}

/// What the first two steps write. Empty lines keep them from overlapping, and leave nothing of the old text.
fn appendix_and_front(old_len: usize, text: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let mut front = text.to_vec();
    front.resize(text.len().max(old_len), b'\n');
    let gap = "\n".repeat(front.len() - old_len + 1);
    (format!("{gap}{PENDING}{}\n", quote(text)).into(), front)
}

/// The text of a file that may have been left in the middle of being overwritten.
pub(crate) fn recovered(contents: Vec<u8>) -> Vec<u8> {
    let pending = contents.rsplit(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(PENDING.as_bytes()));
    let whole = pending.filter(|line| !line.contains(&0)).find_map(|line| split_words(line).ok()?.pop());
    whole.unwrap_or(contents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::line::Line;

    fn directives(contents: Vec<u8>) -> Vec<Vec<Vec<u8>>> {
        let text = recovered(contents);
        let lines = text.split(|&byte| byte == b'\n').map(|line| Line::parse(line).unwrap().words);
        lines.filter(|words| !words.is_empty()).collect()
    }

    #[test]
    fn a_crash_at_any_byte_leaves_the_old_text_or_the_new() {
        let (short, long) = (&b"sentinel current-epoch 9"[..], &b"# \"ours\"\nsentinel current-epoch 10\nport 1\n"[..]);
        for (old, new) in [(short, long), (long, short)] {
            let (appendix, front) = appendix_and_front(old.len(), new);
            let mut file = [old, &appendix].concat();
            // The comment is whole with its closing quote.
            for len in old.len()..file.len() - 1 {
                assert_eq!(directives(file[..len].to_vec()), directives(old.to_vec()), "{len}");
            }
            for (index, &byte) in front.iter().enumerate() {
                file[index] = byte;
                assert_eq!(recovered(file.clone()), new, "{index}");
            }
        }
    }

    #[test]
    fn an_overwritten_file_holds_only_the_new_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in ["port 1\n", "port 1000\nhz 5\n", "hz 5\n"] {
            overwrite(file.path(), text.as_bytes()).unwrap();
            assert_eq!(std::fs::read_to_string(file.path()).unwrap(), text);
        }
    }
}
