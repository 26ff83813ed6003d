//! The tools that read files without a server. Each prints what it found, and fails if something is wrong.

mod aof;
mod census;
mod rdb;
mod truncation;

use std::ffi::{OsStr, OsString};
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
    let arguments = Vec::from_iter(std::iter::once(name.into()).chain(arguments));
    // Any other message would quote it, as a file that is missing or as an argument too many.
    if arguments.windows(2).any(|pair| pair[0] != "-u" && is_url_with_login(&pair[1])) {
        eprintln!("{name}: a server's URL belongs behind -u, in the commands that connect to one");
        return ExitCode::FAILURE;
    }
    match check(&Options::parse_from(arguments)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{name}: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_url_with_login(argument: &OsStr) -> bool {
    let text = argument.to_string_lossy();
    let is_scheme = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
    text.split_once("://").is_some_and(|(scheme, rest)| is_scheme(scheme) && rest.contains('@'))
}
