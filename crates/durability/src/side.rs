//! The server's side files: making them known, and holding them to their bounds.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_engine::stats::{Report, Value};
use ruddle_persist::side::{Bounds, Reason, SideFile, SideFiles};
use ruddle_persist::storage::Storage;
use ruddle_types::UnixMs;

/// How often the folder is listed, to find files that have grown old or that an operator has taken away.
const LISTING_PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct SideFileStore {
    /// Held from listing the folder until the outcome is in `shown`.
    listed: Mutex<Option<(Instant, Option<Bounds>)>>,
    /// It has a lock of its own, so that `INFO` never waits for the disk.
    shown: Mutex<Shown>,
}

#[derive(Default)]
struct Shown {
    files: Vec<SideFile>,
    has_failed: bool,
}

/// Whether data that is dropped from memory is first kept in a side file.
pub fn keeps_data(settings: &Settings) -> bool {
    settings.side_files_max_count > 0 && (settings.appendonly || !settings.save.is_empty())
}

fn bounds(settings: &Settings) -> Bounds {
    Bounds {
        count: settings.side_files_max_count,
        bytes: settings.side_files_max_size,
        age_ms: settings.side_files_max_age.saturating_mul(1000),
    }
}

pub fn side_files<'a>(storage: &'a dyn Storage, settings: &'a Settings) -> SideFiles<'a> {
    SideFiles {
        storage,
        dir: &settings.dir,
        rdb_name: settings.dbfilename.as_os_str(),
        aof_name: settings.appendfilename.as_os_str(),
        aof_folder_name: settings.appenddirname.as_os_str(),
    }
}

impl SideFileStore {
    /// Has `make` put `what` into a side file, and says so. After an error the caller must leave the data as it is.
    pub fn keep(
        &self,
        storage: &dyn Storage,
        settings: &Settings,
        (what, reason): (&str, Reason),
        make: impl FnOnce(&SideFiles, Reason) -> io::Result<PathBuf>,
    ) -> io::Result<()> {
        let made = make(&side_files(storage, settings), reason);
        self.shown.lock().has_failed = made.is_err();
        let path = made.map_err(|error| {
            io::Error::other(format!("cannot keep {what} in a side file in {:?}: {error}", settings.dir))
        })?;
        tracing::warn!(
            "Kept {what} in the side file {path:?}, for at most {} seconds. `ruddle history {path:?}` says what \
             `ruddle restore` can get from it",
            settings.side_files_max_age
        );
        self.list(storage, settings, Some(bounds(settings)));
        Ok(())
    }

    pub fn has_failed(&self) -> bool {
        self.shown.lock().has_failed
    }

    /// Applies the bounds, if they have changed or it is time to.
    pub fn apply_bounds(&self, storage: &dyn Storage, settings: &Settings, has_files: bool) {
        // A server that has no files may be sharing the folder of one that does.
        let is_owner = keeps_data(settings) || has_files && settings.side_files_max_count > 0;
        let bounds = is_owner.then(|| bounds(settings));
        let last = *self.listed.lock();
        if last.is_none_or(|(time, applied)| applied != bounds || time.elapsed() > LISTING_PERIOD) {
            self.list(storage, settings, bounds);
        }
    }

    fn list(&self, storage: &dyn Storage, settings: &Settings, bounds: Option<Bounds>) {
        let (mut listed, side_files) = (self.listed.lock(), side_files(storage, settings));
        *listed = Some((Instant::now(), bounds));
        // A folder that cannot be listed shows in the next save.
        let Ok(mut files) = side_files.list() else { return };
        let mut removed = Vec::new();
        for file in bounds.map_or(Vec::new(), |bounds| bounds.surplus(&files, UnixMs::now())) {
            match side_files.remove(file) {
                Ok(()) => {
                    tracing::info!("Removed the side file {:?}, as `side-files-max-*` demand", file.path);
                    removed.push(file.clone());
                }
                Err(error) => tracing::warn!("Cannot remove the side file {:?}: {error}", file.path),
            }
        }
        files.retain(|file| !removed.contains(file));
        self.shown.lock().files = files;
    }

    /// The newest file comes first.
    pub fn report(&self, report: &mut Report) {
        let shown = self.shown.lock();
        report.field("side_files", shown.files.len());
        report.field("side_files_bytes", shown.files.iter().map(|file| file.len).sum::<u64>());
        report.field("side_files_last_status", Value::status(!shown.has_failed));
        for (index, SideFile { path, time, reason, len, .. }) in shown.files.iter().rev().enumerate() {
            let name = path.file_name().unwrap_or_default().to_string_lossy().replace([',', '='], "_");
            let record = Value::record([
                ("name", name.into()),
                ("reason", Value::text(reason)),
                ("time", (time.0 / 1000).into()),
                ("bytes", (*len).into()),
            ]);
            report.labelled("side_file", index, record);
        }
    }
}
