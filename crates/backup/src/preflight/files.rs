//! Looking at a snapshot or an AOF.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use ruddle_config::Settings;
use ruddle_persist::aof::{self, Replay};
use ruddle_persist::rdb::{self, ReadOptions, Record};
use ruddle_persist::storage::{Counted, Disk, Storage};
use ruddle_persist::{Damage, FileError, Input, Problem};
use ruddle_text::parse_u64;
use ruddle_tools::say;

use super::findings::Topic;
use super::judge::Judge;
use crate::progress::{Unit, watch};
use crate::source::{Depth, Sources};

pub fn read_options() -> ReadOptions {
    ruddle_tools::read_options(ruddle_server::node::extensions())
}

pub fn examine(judge: &mut Judge, path: &Path, defaults: &Settings) -> Result<()> {
    let Sources { all, .. } = Sources::at(path, defaults, Depth::Present)?;
    // Of an AOF and an RDB file, the later has the data.
    let source = all.iter().max_by_key(|source| source.modified).expect("there is a source");
    say!("Reading {:?}", source.path);
    let read = AtomicU64::new(0);
    let work = || source.parts.iter().try_for_each(|part| examine_part(judge, part, &read));
    watch("Reading", (Unit::Bytes, Some(source.len)), || read.load(Relaxed), work)?;
    if judge.last_db >= defaults.databases as u64 {
        judge.findings.add(Topic::Note, format!("Ruddle needs `databases {}` or more", judge.last_db + 1));
    }
    judge
        .findings
        .add(Topic::Note, "Files have no settings, users or counts of commands. A running server tells those");
    Ok(())
}

fn examine_part(judge: &mut Judge, part: &Path, read: &AtomicU64) -> Result<()> {
    let mut start = Vec::new();
    Disk.read(part).and_then(|file| file.take(1).read_to_end(&mut start)).map_err(FileError::io(part))?;
    let mut file = Counted { source: Disk.read(part).map_err(FileError::io(part))?, count: read };
    let mut input = Input::from_stream(&mut file);
    let has_snapshot = matches!(start[..], [b'R' | b'V']) || part.extension().is_some_and(|it| it == "rdb");
    let snapshot = if has_snapshot { examine_snapshot(judge, &mut input) } else { Ok(()) };
    match snapshot.and_then(|()| aof::replay_part(&mut input, &read_options(), &mut Commands(judge))) {
        Ok(None) => {}
        Ok(Some((_, damage @ Damage { problem: Problem::Truncated, .. }))) => {
            judge.findings.add(Topic::Note, format!("{part:?} {damage}. Ruddle starts without the unfinished write"));
        }
        Ok(Some((_, damage))) | Err(damage) => {
            judge.findings.add(Topic::Data, format!("{part:?} {damage}. What follows cannot be looked at"));
        }
    }
    Ok(())
}

pub fn examine_snapshot(judge: &mut Judge, input: &mut Input) -> Result<(), Damage> {
    let judge = std::cell::RefCell::new(judge);
    let visit = |record| {
        judge.borrow_mut().record(record);
        Ok(())
    };
    rdb::survey_file(input, &read_options(), visit, &mut |damage| judge.borrow_mut().unreadable(damage)).map(drop)
}

struct Commands<'a>(&'a mut Judge);

impl Replay for Commands<'_> {
    fn begin_commands(&mut self) -> Result<(), String> {
        Ok(())
    }

    fn record(&mut self, record: Record) -> Result<(), String> {
        self.0.record(record);
        Ok(())
    }

    fn command(&mut self, args: &[&[u8]]) -> Result<(), String> {
        match args {
            [name, db] if name.eq_ignore_ascii_case(b"select") => {
                self.0.last_db = self.0.last_db.max(parse_u64(db).unwrap_or(0));
            }
            _ => self.0.logged_command(args),
        }
        Ok(())
    }
}
