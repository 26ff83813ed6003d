//! The flags that say where a server keeps its files, and what else is to be found there.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ruddle_config::Settings;
use ruddle_durability::rdb_path;
use ruddle_persist::aof;
use ruddle_persist::storage::{Disk, Storage};

/// Begins the name of a folder that holds what a restore has replaced.
pub const KEPT_PREFIX: &str = "before-restore-";

#[derive(clap::Args)]
#[command(next_help_heading = "The server's files")]
pub struct Home {
    /// The server's folder
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// The server's config file, which gives all of these settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// [default: dump.rdb]
    #[arg(long, value_name = "NAME")]
    dbfilename: Option<OsString>,
    /// [default: appendonlydir]
    #[arg(long, value_name = "NAME")]
    appenddirname: Option<OsString>,
    /// [default: appendonly.aof]
    #[arg(long, value_name = "NAME")]
    appendfilename: Option<OsString>,
    /// [default: 16]
    #[arg(long, value_name = "NUMBER")]
    databases: Option<OsString>,
}

impl Home {
    /// The working directory is never taken for the server's unasked.
    pub fn require(&self) -> Result<()> {
        ensure!(self.dir.is_some() || self.config.is_some(), "name the server's folder with --dir or --config");
        Ok(())
    }

    pub fn settings(&self) -> Result<Settings> {
        let dir = self.dir.clone().map(OsString::from);
        let flags = [
            ("--dir", &dir),
            ("--dbfilename", &self.dbfilename),
            ("--appenddirname", &self.appenddirname),
            ("--appendfilename", &self.appendfilename),
            ("--databases", &self.databases),
        ];
        let mut arguments = Vec::from_iter(self.config.as_ref().map(|file| Path::new(".").join(file).into_os_string()));
        arguments.extend(flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value.clone()?])).flatten());
        let loaded = ruddle_config::load(&arguments, io::empty())?;
        ensure!(loaded.settings.dir.is_dir(), "there is no folder {:?}", loaded.settings.dir);
        Ok(loaded.settings)
    }

    /// Refuses a folder whose data has other names than those taken for granted, since its server would not load what
    /// is restored.
    pub fn check_names(&self, settings: &Settings, source: Option<&Path>) -> Result<()> {
        if self.config.is_some() {
            return Ok(());
        }
        let doubts_rdb = self.dbfilename.is_none() && !rdb_path(settings).exists();
        let doubts_aof =
            self.appenddirname.is_none() && self.appendfilename.is_none() && !manifest_path(settings).exists();
        let source = source.and_then(|source| fs::canonicalize(source).ok());
        for name in Disk.list(&settings.dir)? {
            let (path, name) = (settings.dir.join(&name), name.to_string_lossy());
            let is_no_servers =
                ["side-", "temp-", "draft-", "backup-", KEPT_PREFIX].iter().any(|it| name.starts_with(it));
            let is_source = |source: &PathBuf| fs::canonicalize(&path).is_ok_and(|path| source.starts_with(path));
            if is_no_servers || source.as_ref().is_some_and(is_source) {
                continue;
            } else if doubts_rdb && name.ends_with(".rdb") {
                bail!("{path:?} is there, and no dump.rdb. Say which the server loads, with --config or --dbfilename");
            } else if doubts_aof && let Some(manifest) = aof::manifests_in(&Disk, &path).unwrap_or_default().first() {
                bail!(
                    "{manifest:?} is there. Name the server's AOF, with --config, --appenddirname or --appendfilename"
                );
            }
        }
        Ok(())
    }
}

pub fn aof_folder(settings: &Settings) -> PathBuf {
    settings.dir.join(&settings.appenddirname)
}

pub fn manifest_path(settings: &Settings) -> PathBuf {
    aof::manifest_path(&aof_folder(settings), settings.appendfilename.as_os_str())
}

/// Where an AOF from before Redis 7 lies.
pub fn single_aof_path(settings: &Settings) -> PathBuf {
    settings.dir.join(&settings.appendfilename)
}

pub fn group_folder(settings: &Settings) -> PathBuf {
    settings.dir.join("group")
}

/// Redis and Valkey take no locks. They work in their folder, which Linux shows.
pub fn redis_running_in(dir: &Path) -> Option<String> {
    let dir = fs::canonicalize(dir).ok()?;
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        fs::read_link(process.path().join("cwd")).ok().filter(|cwd| *cwd == dir)?;
        let name = fs::read_to_string(process.path().join("comm")).ok()?;
        let is_server = ["redis-server", "valkey-server"].contains(&name.trim_end());
        is_server.then(|| format!("{}, process {}", name.trim_end(), process.file_name().display()))
    })
}

/// The user and group that the server runs as, if that is not root.
pub struct Owner(u32, u32);

impl Owner {
    pub fn of(settings: &Settings) -> Option<Self> {
        let paths = [settings.dir.clone(), aof_folder(settings), group_folder(settings), rdb_path(settings)];
        let found = paths.iter().filter_map(|path| path.metadata().ok()).find(|it| it.uid() != 0)?;
        Some(Self(found.uid(), found.gid()))
    }

    /// Hands over what root has just made at `path`, or the server could not write to it. It follows no link there.
    pub fn adopt(&self, path: &Path) -> Result<()> {
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        if found.is_dir() {
            Disk.list(path)?.iter().try_for_each(|name| self.adopt(&path.join(name)))?;
        }
        if found.uid() == 0 {
            lchown(path, Some(self.0), Some(self.1)).with_context(|| format!("cannot give {path:?} to its user"))?;
        }
        Ok(())
    }
}
