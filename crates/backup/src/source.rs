//! What can be restored from: a snapshot, or a log that begins with one.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow, bail, ensure};
use ruddle_config::Settings;
use ruddle_durability::{FLUSH_PROPERTY, TIME_PROPERTY, rdb_path, side_files};
use ruddle_persist::aof::{self, Replay, Stamp};
use ruddle_persist::rdb::{self, ReadOptions, Record};
use ruddle_persist::side::Reason;
use ruddle_persist::storage::{Disk, Storage};
use ruddle_persist::{FileError, Input};
use ruddle_raft::{Archive, Folder};
use ruddle_text::parse_i64;
use ruddle_types::UnixMs;

use crate::home::{KEPT_PREFIX, group_folder, manifest_path, single_aof_path};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Snapshot,
    Aof,
    GroupLog,
}

pub struct Source {
    /// As an operator would name it.
    pub path: PathBuf,
    pub kind: Kind,
    /// The first may be a snapshot. A group's log follows that.
    pub parts: Vec<PathBuf>,
    /// The instant of the snapshot. An AOF that has only commands has none.
    pub start: Option<UnixMs>,
    /// No write in it is later.
    pub modified: UnixMs,
    pub len: u64,
    /// Why it was set aside, if it is a side file that was found in a server's folder.
    pub reason: Option<Reason>,
    /// The flush that came right after the snapshot.
    pub flush: Option<Vec<u8>>,
}

/// How the commands of a source end.
pub enum Ending {
    Whole,
    /// In the middle of a write, as after a crash or while the server runs.
    Torn(FileError),
}

impl Source {
    fn new(path: &Path, kind: Kind, parts: Vec<PathBuf>, all_files: &[PathBuf]) -> Result<Self> {
        let (mut len, mut modified) = (0, UnixMs(0));
        for file in all_files {
            let stat = Disk.stat(file).map_err(FileError::io(file))?.ok_or_else(|| anyhow!("{file:?} is missing"))?;
            (len, modified) = (len + stat.len, modified.max(UnixMs((stat.modified_ns / 1_000_000) as i64)));
        }
        ensure!(len > 0, "{path:?} is empty");
        let mut source = Self { path: path.into(), kind, parts, start: None, modified, len, reason: None, flush: None };
        source.read_head()?;
        Ok(source)
    }

    /// Damage shows when the snapshot is loaded.
    fn read_head(&mut self) -> Result<()> {
        let mut file = Disk.read(&self.parts[0]).map_err(FileError::io(&self.parts[0]))?;
        let options = ruddle_tools::read_options(ruddle_types::Registry::EMPTY);
        _ = rdb::read_file(&mut Input::from_stream(&mut file), &options, |record| {
            let Record::Property { name, value } = record else { return Err(String::new()) };
            if name == b"ctime" {
                self.start = parse_i64(&value).map(|second| UnixMs(second.saturating_mul(1000).saturating_add(999)));
            } else if name == TIME_PROPERTY.as_bytes() {
                self.start = parse_i64(&value).map(UnixMs);
            } else if name == FLUSH_PROPERTY.as_bytes() {
                self.flush = Some(value);
            }
            Ok(())
        });
        if self.kind == Kind::Snapshot {
            self.start.get_or_insert(self.modified);
        }
        Ok(())
    }

    fn of_file(path: &Path) -> Result<Self> {
        if aof::is_manifest(path) {
            let parts = aof::parts_of(&Disk, path)?;
            return Self::new(path, Kind::Aof, parts.clone(), &parts);
        }
        let mut start = Vec::new();
        Disk.read(path).and_then(|file| file.take(6).read_to_end(&mut start)).map_err(FileError::io(path))?;
        let kind = match &start[..] {
            [b'*' | b'#', ..] => Kind::Aof,
            _ if path.extension().is_some_and(|it| it == "aof") => Kind::Aof,
            [] | b"REDIS0" | b"VALKEY" => Kind::Snapshot,
            _ => bail!("{path:?} is neither an RDB file nor an AOF. If it is compressed, unpack it first"),
        };
        if kind == Kind::Aof
            && let Some(manifest) = aof::manifest_listing(&Disk, path)?
        {
            bail!("{path:?} is only a part of an AOF. Name {manifest:?}");
        }
        Self::new(path, kind, vec![path.into()], &[path.into()])
    }

    fn of_node(folder: &Path) -> Result<Self> {
        let archive = Archive::open(&Disk, folder)?;
        // A missing segment is damage that shows where the log is read.
        let files = Vec::from_iter(archive.files()?.into_iter().filter(|file| file.exists()));
        Self::new(folder, Kind::GroupLog, vec![archive.snapshot()], &files)
    }

    /// The one source at `path`, unless that is a server's folder.
    fn at(path: &Path) -> Result<Option<Self>> {
        if !path.is_dir() {
            return Self::of_file(path).map(Some);
        } else if Archive::is_in(&Disk, path) {
            return Self::of_node(path).map(Some);
        } else if Folder::is_used(&Disk, path)? {
            return Folder::current_node(&Disk, path)?.map(|node| Self::of_node(&node)).transpose();
        }
        match &aof::manifests_in(&Disk, path)?[..] {
            [] => Ok(None),
            [manifest] => Ok(Some(Self { path: path.into(), ..Self::of_file(manifest)? })),
            several => bail!("name one of the manifests {several:?}"),
        }
    }

    /// Whether the first part is a base that Redis wrote as commands. Those are no history, so no cut falls among them.
    pub fn has_base_of_commands(&self) -> bool {
        self.parts.len() > 1 && self.parts[0].as_os_str().as_encoded_bytes().ends_with(b".base.aof")
    }

    /// Replays all of it, or only its commands as far as that is faster. `read` counts the bytes.
    pub fn replay(
        &self,
        wants_keys: bool,
        options: &ReadOptions,
        read: &AtomicU64,
        target: &mut impl Replay,
    ) -> Result<Ending> {
        let has_own_snapshot = self.kind != Kind::Aof
            || self.has_base_of_commands()
            || self.parts[0].extension().is_some_and(|it| it == "rdb");
        let (skipped, parts) = self.parts.split_at(usize::from(has_own_snapshot && !wants_keys));
        read.fetch_add(skipped.iter().filter_map(|part| Disk.len(part).ok()?).sum(), Relaxed);
        match aof::replay(&Disk, parts, options, read, target)? {
            Some(tail) if tail.is_truncation() && self.kind == Kind::Aof => Ok(Ending::Torn(tail.into_error())),
            Some(tail) => Err(tail.into_error().into()),
            None if self.kind == Kind::GroupLog => self.replay_batches(options, read, target).map(|()| Ending::Whole),
            None => Ok(Ending::Whole),
        }
    }

    /// Each batch is replayed as a part of an AOF that has one stamp.
    fn replay_batches(&self, options: &ReadOptions, read: &AtomicU64, target: &mut impl Replay) -> Result<()> {
        let mut refusal = None;
        let outcome = Archive::open(&Disk, &self.path)?.read_batches(|time_ms, batch| {
            if refusal.is_none() && !batch.is_empty() {
                read.fetch_add(batch.len() as u64, Relaxed);
                target.comment(Stamp::at(UnixMs(time_ms)).comment().as_bytes());
                refusal = match aof::replay_part(&mut Input::from_slice(batch), options, target) {
                    Ok(None) => None,
                    Ok(Some((_, damage))) | Err(damage) => Some(damage.problem),
                };
            }
        });
        match refusal {
            Some(problem) => bail!("{:?}: {problem}", self.path),
            None => Ok(outcome?),
        }
    }
}

/// The sources that a path stands for.
#[derive(Default)]
pub struct Sources {
    pub all: Vec<Source>,
    /// Why each of the others cannot be read.
    pub faults: Vec<anyhow::Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// What a server would load from a folder.
    Present,
    /// Also side files, and what restores have replaced.
    Past,
}

impl Sources {
    /// `names` says what a server's files are called. The result is not empty.
    pub fn at(path: &Path, names: &Settings, depth: Depth) -> Result<Self> {
        let mut found = Self::default();
        if let Some(source) = Source::at(path)? {
            found.all.push(source);
        } else {
            found.add_folder(&Settings { dir: path.into(), ..names.clone() }, depth)?;
        }
        if found.all.is_empty() || depth == Depth::Present && !found.faults.is_empty() {
            let nothing =
                || anyhow!("{path:?} holds no {:?}, no AOF and no log of a group", names.dbfilename.as_os_str());
            return Err(found.faults.into_iter().next().unwrap_or_else(nothing));
        }
        found.all.sort_by_key(|source| source.start);
        Ok(found)
    }

    fn add(&mut self, path: &Path, reason: Option<Reason>) {
        match Source::at(path) {
            Ok(source) => self.all.extend(source.map(|source| Source { reason, ..source })),
            Err(error) => self.faults.push(error),
        }
    }

    fn add_folder(&mut self, settings: &Settings, depth: Depth) -> Result<()> {
        let aof = Some(manifest_path(settings)).filter(|it| it.exists()).unwrap_or_else(|| single_aof_path(settings));
        for path in [group_folder(settings), aof, rdb_path(settings)].iter().filter(|path| path.exists()) {
            self.add(path, None);
        }
        if depth == Depth::Present {
            return Ok(());
        }
        for file in side_files(&Disk, settings).list().map_err(FileError::io(&settings.dir))? {
            self.add(&file.path, Some(file.reason));
        }
        for name in Disk.list(&settings.dir)? {
            if name.as_encoded_bytes().starts_with(KEPT_PREFIX.as_bytes()) {
                self.add_folder(&Settings { dir: settings.dir.join(name), ..settings.clone() }, Depth::Present)?;
            }
        }
        Ok(())
    }
}
