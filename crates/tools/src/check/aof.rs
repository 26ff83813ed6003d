//! `ruddle check-aof`.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, bail};
use ruddle_persist::FileError;
use ruddle_persist::aof;
use ruddle_persist::storage::{Disk, Storage};
use ruddle_types::Registry;

use super::census::{Census, read_options};
use super::truncation::Truncation;

/// Check an append-only file, and say what it holds or where it is damaged
#[derive(clap::Parser)]
pub struct Options {
    /// A single file, a manifest, or the folder that holds the manifest
    path: PathBuf,
    /// Cut off a damaged end, and keep it in a file beside the AOF
    #[arg(long)]
    fix: bool,
    /// Cut off what was written after this Unix time in seconds, and keep it in a file beside the AOF
    #[arg(long, value_name = "TIMESTAMP", conflicts_with = "fix")]
    truncate_to_timestamp: Option<i64>,
}

pub fn run(Options { path, fix, truncate_to_timestamp }: &Options, extensions: Registry) -> Result<()> {
    let path = if path.is_dir() { only_manifest(path)? } else { path.clone() };
    let (manifest, parts) = if aof::is_manifest(&path) {
        (Some(path.clone()), aof::parts_of(&Disk, &path)?)
    } else {
        (aof::manifest_listing(&Disk, &path)?, vec![path.clone()])
    };
    // A running server would go on writing behind the cut.
    let claimed = manifest.as_ref().filter(|_| *fix || truncate_to_timestamp.is_some());
    let _claim = claimed.map(|manifest| Disk.claim(manifest).map_err(FileError::io(manifest))).transpose()?;

    let (mut census, options) = (Census::default(), read_options(extensions));
    let mut truncation = truncate_to_timestamp.map(|second| Truncation::new(second, &parts));
    let outcome = match &mut truncation {
        Some(truncation) => aof::replay(&Disk, &parts, &options, &AtomicU64::new(0), truncation),
        None => aof::replay(&Disk, &parts, &options, &AtomicU64::new(0), &mut census),
    };
    if let Some((truncation, second)) = truncation.as_ref().zip(*truncate_to_timestamp) {
        // Damage behind the cut does not matter.
        if let Some((part, len)) = truncation.place()? {
            let side_file = cut(part, len, manifest.as_deref())?;
            println!("Successfully truncated AOF {part:?} to timestamp {second}. The rest is in {side_file:?}");
            return Ok(());
        } else if matches!(outcome, Ok(None)) {
            println!("Truncate nothing in AOF {path:?} to timestamp {second}: {}", truncation.why_nothing());
        }
    }
    print!("{census}");
    let Some(tail) = outcome? else {
        println!("{path:?} is a valid AOF");
        return Ok(());
    };
    let (damaged, surplus) = (&tail.path, tail.file_len.saturating_sub(tail.good_len));
    if !fix {
        bail!(
            "{damaged:?} {}\nWith --fix, the {surplus} bytes from byte {} on are cut off",
            tail.damage,
            tail.good_len
        );
    }
    println!("{damaged:?} {}", tail.damage);
    let side_file = cut(damaged, tail.good_len, manifest.as_deref())?;
    println!("Moved the {surplus} bytes from byte {} on to {side_file:?}; the rest is a valid AOF", tail.good_len);
    Ok(())
}

fn only_manifest(folder: &Path) -> Result<PathBuf> {
    match &aof::manifests_in(&Disk, folder)?[..] {
        [manifest] => Ok(manifest.clone()),
        [] => bail!("{folder:?} holds no manifest"),
        several => bail!("name one of the manifests {several:?}"),
    }
}

/// Keeps what is cut off, and returns where.
fn cut(part: &Path, len: u64, manifest: Option<&Path>) -> Result<PathBuf> {
    if let Some(manifest) = manifest
        && is_continued(part, &aof::parts_of(&Disk, manifest)?)?
    {
        bail!(
            "It cannot be cut, because later files of {manifest:?} build on it. `ruddle history {manifest:?}` shows what \
             can be restored"
        );
    }
    aof::cut_off(&Disk, part, len).with_context(|| format!("cannot cut {part:?}"))
}

/// Whether a part after `file` holds anything.
fn is_continued(file: &Path, parts: &[PathBuf]) -> Result<bool> {
    for later in parts.iter().skip_while(|part| part.file_name() != file.file_name()).skip(1) {
        if Disk.len(later)? != Some(0) {
            return Ok(true);
        }
    }
    Ok(false)
}
