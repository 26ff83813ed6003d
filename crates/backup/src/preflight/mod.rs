//! `ruddle preflight`. Each question goes to the code that would meet it in a real move, so the answers stay true.

mod files;
mod findings;
mod judge;
mod live;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ruddle_config::Settings;
use ruddle_tools::client::Access;

use crate::backup::connect;
use judge::Judge;

const TIMEOUT: Duration = Duration::from_secs(600);

/// List what would not come along from a running Redis or Valkey, or from its files. It changes nothing there
#[derive(clap::Parser)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// An RDB file, an AOF, or a server's folder [default: the server that the flags name]
    source: Option<PathBuf>,
    /// Read a snapshot of the server, which makes it fork. Only that has the definitions of search indexes
    #[arg(long, conflicts_with = "source")]
    snapshot: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
    #[command(flatten)]
    access: Access,
}

pub fn run(Options { source, snapshot, access, .. }: &Options) -> Result<()> {
    let mut judge = Judge::new()?;
    match source {
        Some(path) => files::examine(&mut judge, path, &Settings::default())?,
        None => live::examine(&mut judge, &mut connect(access, TIMEOUT)?.0, *snapshot)?,
    }
    judge.findings.conclude()
}
