//! `ruddle check-aof`.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, bail};
use ruddle_persist::FileError;
use ruddle_persist::aof::{self, Manifest};
use ruddle_persist::storage::{Disk, Storage};
use ruddle_types::Registry;

use super::census::{Census, read_options};

/// Check an append-only file, and say what it holds or where it is damaged
#[derive(clap::Parser)]
pub struct Options {
    /// A single file, a manifest, or the folder that holds the manifest
    path: PathBuf,
    /// Cut off a damaged end, and keep it in a file beside the AOF
    #[arg(long)]
    fix: bool,
}

pub fn run(Options { path, fix }: &Options, extensions: Registry) -> Result<()> {
    let path = if path.is_dir() { only_manifest(path)? } else { path.clone() };
    let (manifest, parts) = if is_manifest(&path) {
        (Some(path.clone()), parts_of(&path)?)
    } else {
        (manifest_listing(&path)?, vec![path.clone()])
    };
    // A running server would go on writing behind the cut.
    let claim =
        manifest.as_ref().filter(|_| *fix).map(|manifest| Disk.claim(manifest).map_err(FileError::io(manifest)));
    let _claim = claim.transpose()?;

    let mut census = Census::default();
    let outcome = aof::replay(&Disk, &parts, &read_options(extensions), &AtomicU64::new(0), &mut census);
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
    if let Some(manifest) = &manifest
        && is_continued(damaged, &parts_of(manifest)?)?
    {
        bail!("{damaged:?} {}\nIt cannot be cut, because later files of {manifest:?} build on it", tail.damage);
    }
    println!("{damaged:?} {}", tail.damage);
    let side_file = tail.cut_off(&Disk).with_context(|| format!("cannot cut {damaged:?}"))?;
    println!("Moved the {surplus} bytes from byte {} on to {side_file:?}; the rest is a valid AOF", tail.good_len);
    Ok(())
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "manifest")
}

fn manifests_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = Disk.list(folder).map_err(FileError::io(folder))?;
    let finished = names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b"temp-"));
    Ok(finished.map(|name| folder.join(name)).filter(|path| is_manifest(path)).collect())
}

fn only_manifest(folder: &Path) -> Result<PathBuf> {
    match &manifests_in(folder)?[..] {
        [manifest] => Ok(manifest.clone()),
        [] => bail!("{folder:?} holds no manifest"),
        several => bail!("name one of the manifests {several:?}"),
    }
}

fn parts_of(manifest: &Path) -> Result<Vec<PathBuf>> {
    Ok(Manifest::read(&Disk, manifest)?.parts().map(|part| manifest.with_file_name(&part.name)).collect())
}

/// The manifest beside `file` of which it is a part, if there is one.
fn manifest_listing(file: &Path) -> Result<Option<PathBuf>> {
    let file = std::path::absolute(file)?;
    let manifests = manifests_in(file.parent().unwrap_or(&file))?;
    Ok(manifests.into_iter().find(|manifest| parts_of(manifest).is_ok_and(|parts| parts.contains(&file))))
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
