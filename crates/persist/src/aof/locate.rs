//! Finding the files of an AOF that an operator has named.

use std::path::{Path, PathBuf};

use super::Manifest;
use crate::FileError;
use crate::storage::{Storage, folder_of};

pub fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "manifest")
}

pub fn manifests_in(storage: &dyn Storage, folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let names = storage.list(folder).map_err(FileError::io(folder))?;
    let finished = names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b"temp-"));
    Ok(finished.map(|name| folder.join(name)).filter(|path| is_manifest(path)).collect())
}

pub fn parts_of(storage: &dyn Storage, manifest: &Path) -> Result<Vec<PathBuf>, FileError> {
    Ok(Manifest::read(storage, manifest)?.parts().map(|part| manifest.with_file_name(&part.name)).collect())
}

/// The manifest beside `file` of which it is a part, if there is one.
pub fn manifest_listing(storage: &dyn Storage, file: &Path) -> Result<Option<PathBuf>, FileError> {
    let lists_it = |parts: Vec<PathBuf>| parts.iter().any(|part| part.file_name() == file.file_name());
    let manifests = manifests_in(storage, folder_of(file))?;
    Ok(manifests.into_iter().find(|manifest| parts_of(storage, manifest).is_ok_and(lists_it)))
}
