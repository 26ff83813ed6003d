//! `ruddle check-rdb`.

use std::path::PathBuf;

use anyhow::Result;
use ruddle_persist::aof::Replay;
use ruddle_persist::storage::{Disk, Storage};
use ruddle_persist::{FileError, Input, rdb};
use ruddle_types::Registry;

use super::census::{Census, read_options};

/// Check an RDB file, and say what it holds or where it is damaged
#[derive(clap::Parser)]
pub struct Options {
    file: PathBuf,
}

pub fn run(Options { file }: &Options, extensions: Registry) -> Result<()> {
    let mut source = Disk.read(file).map_err(FileError::io(file))?;
    let mut census = Census::default();
    let outcome =
        rdb::read_file(&mut Input::from_stream(&mut source), &read_options(extensions), |record| census.record(record));
    print!("{census}");
    println!("{file:?} is a valid {} file", outcome.map_err(FileError::damaged(file))?);
    Ok(())
}
