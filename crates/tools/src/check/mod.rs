//! The tools that read files without a server. Each prints what it found, and fails if something is wrong.

mod aof;
mod census;
mod rdb;
mod truncation;

use std::ffi::OsString;
use std::process::ExitCode;

use ruddle_types::Registry;

pub use census::read_options;

pub fn check_rdb(arguments: impl IntoIterator<Item = OsString>, extensions: Registry) -> ExitCode {
    run_tool("ruddle check-rdb", arguments, |options| rdb::run(options, extensions))
}

pub fn check_aof(arguments: impl IntoIterator<Item = OsString>, extensions: Registry) -> ExitCode {
    run_tool("ruddle check-aof", arguments, |options| aof::run(options, extensions))
}

pub fn syntax() -> [clap::Command; 2] {
    use clap::CommandFactory;
    [aof::Options::command(), rdb::Options::command()]
}

pub fn run_tool<Options: clap::Parser>(
    name: &str,
    arguments: impl IntoIterator<Item = OsString>,
    check: impl FnOnce(&Options) -> anyhow::Result<()>,
) -> ExitCode {
    match check(&Options::parse_from(std::iter::once(name.into()).chain(arguments))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error:#}");
            ExitCode::FAILURE
        }
    }
}
