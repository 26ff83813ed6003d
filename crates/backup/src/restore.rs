//! `ruddle restore`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use ruddle_config::Settings;
use ruddle_persist::storage::{Disk, Storage, folder_of};
use ruddle_tools::say;
use ruddle_types::UnixMs;

use crate::home::{Home, Owner, redis_running_in};
use crate::install::{Installed, Role, Target};
use crate::new_file::NewFile;
use crate::offline::{Counts, Offline};
use crate::point::{self, Point};
use crate::source::{Depth, Ending, Kind, Sources};
use crate::{count, time};

const CLAIM_PATIENCE: Duration = Duration::from_secs(1);

/// Put a backup in the place of a stopped server's data, or take that data back to an earlier time. What is replaced is kept
#[derive(clap::Parser)]
pub struct Options {
    /// An RDB file, an AOF, a side file, or a server's folder [default: the server's own files]
    #[arg(required_unless_present_any = ["to", "before", "output"])]
    source: Option<PathBuf>,
    /// Go back to this time: 2027-01-31T23:59:59Z, with an offset such as +01:00, or in Unix seconds
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    to: Option<UnixMs>,
    /// Go back to just before a command: its id from `ruddle history`, or a pattern that fits only it, such as FLUSHALL
    #[arg(long, value_name = "COMMAND", conflicts_with = "to")]
    before: Option<String>,
    /// Write the result to this new RDB file, and leave the server alone. It may be running
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Let --output replace a file
    #[arg(long, requires = "output")]
    force: bool,
    #[command(flatten)]
    home: Home,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { source, output, home, .. } = options;
    if source.is_none() || output.is_none() {
        home.require()?;
    }
    let settings = home.settings()?;
    if let Some(output) = output {
        let file = NewFile::begin(output, options.force)?;
        let (offline, report) = load(options, &settings)?;
        offline.save(&file.draft()).with_context(|| format!("cannot write {output:?}"))?;
        file.finish()?;
        say!("{report}\nThey are in {output:?}.");
        return Ok(());
    }

    let dir = &settings.dir;
    ensure!(
        !settings.dbfilename.as_os_str().is_empty(),
        "this server has no RDB file. If it has an AOF, add --dbfilename dump.rdb to restore that"
    );
    let (target, owner) = (claim(&settings)?, Owner::of(&settings));
    home.check_names(&settings, source.as_deref())?;
    let (offline, report) = load(options, &settings).context("nothing was changed")?;
    let installed = target.install(|path| offline.save(path))?;
    say!("{report}");
    match &installed.kept {
        Some(kept) => say!("What they replace is in {kept:?}. Restore that folder to undo this, or delete it."),
        None => say!("They are in {dir:?}, which had no data."),
    }
    drop(target);
    if let Some(owner) = owner {
        installed.made.iter().try_for_each(|path| owner.adopt(path))?;
    }
    advise(&settings, &installed);
    Ok(())
}

/// A server that has just answered `SHUTDOWN` may hold its files for a moment longer.
fn claim(settings: &Settings) -> Result<Target<'_>> {
    let start = Instant::now();
    loop {
        let claimed = match redis_running_in(&settings.dir) {
            Some(process) => {
                Err(anyhow!("{process}, is running in {:?}. Stop it first, or give --output", settings.dir))
            }
            None => Target::claim(Arc::new(Disk), settings),
        };
        if claimed.is_ok() || start.elapsed() > CLAIM_PATIENCE {
            return claimed;
        }
        thread::sleep(CLAIM_PATIENCE / 50);
    }
}

/// Also says what was loaded.
fn load(Options { source, to, before, .. }: &Options, settings: &Settings) -> Result<(Offline, String)> {
    let path = source.as_deref().unwrap_or(&settings.dir);
    if let Some(time) = to {
        ensure!(*time <= UnixMs::now(), "{} is in the future", time::show(*time));
    }
    let depth = if to.is_some() || before.is_some() { Depth::Past } else { Depth::Present };
    let Sources { all, faults } = Sources::at(path, settings, depth)?;
    let point = match before {
        Some(command) => point::before_command(&all, command),
        None => point::at_time(&all, *to),
    };
    faults.iter().for_each(|fault| eprintln!("Passing over what cannot be read: {fault:#}"));
    let point = point?;
    // The clocks of the server that the source is from may be ahead of this one's.
    let dir = if path == point.source.path { folder_of(path) } else { path };
    let offline = Offline::like(&Settings { dir: dir.into(), ..settings.clone() })?;
    let (loaded, ending) = offline.load(point.source, point.cut)?;
    ensure!(
        point.source.start.is_some() || loaded.keys + loaded.replayed + loaded.left_out > 0,
        "{path:?} holds neither a snapshot nor a write"
    );
    Ok((offline, report(&point, &loaded, &ending)))
}

fn report(Point { source, description, caveats, .. }: &Point, loaded: &Counts, ending: &Ending) -> String {
    let mut lines = vec![format!("Restored {} from {:?}, {description}.", count(loaded.keys, "key"), source.path)];
    if source.kind != Kind::Snapshot {
        lines.push(format!("Replayed {}, and left out {}.", count(loaded.replayed, "write"), loaded.left_out));
    }
    lines.extend(caveats.iter().map(|caveat| format!("Note: {caveat}.")));
    if let Ending::Torn(error) = ending {
        lines.push(format!("Note: An unfinished write at the end was left out: {error}."));
    }
    if loaded.failed > 0 {
        lines.push(format!("Note: {} failed on the data, as at a server's start.", count(loaded.failed, "write")));
    }
    if loaded.expired > 0 {
        lines.push(format!("Note: The time to live of {} has run out since.", count(loaded.expired, "key")));
    }
    lines.join("\n")
}

fn advise(settings: &Settings, installed: &Installed) {
    let dir: &Path = &settings.dir;
    match &installed.role {
        Role::Successor { address, others } => {
            say!(
                "This member is now a group of one. Restore on no other. Start this one first, then the others, and add each:"
            );
            let placeholder = ["MEMBER".to_owned()];
            for other in if others.is_empty() { &placeholder[..] } else { others } {
                say!("    ruddle cli --group add {} {}", other.escape_debug(), address.escape_debug());
            }
            return;
        }
        Role::Lone if settings.group_members.is_empty() => {}
        Role::Lone | Role::FormerMember => say!(
            "This folder is in no group now. Start the other members with empty folders, or the group's old data takes \
             the place of this."
        ),
    }
    if settings.replicaof.is_some() {
        say!(
            "This server has `replicaof`. Remove that before you start it, or its primary's data takes the place of this."
        );
    }
    if Disk.list(dir).is_ok_and(|names| names.iter().any(|name| name.as_encoded_bytes().ends_with(b".watched"))) {
        say!(
            "Sentinels watch this server. Keep them stopped until it is the primary again, and its replicas have synced."
        );
    }
    if dir.join(&settings.cluster_config_file).exists() {
        say!("This is a node of a cluster. Stop its replicas and restore the same on them, or one of them takes over.");
    }
}
