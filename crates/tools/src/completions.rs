//! `ruddle completions`: scripts that teach a shell the subcommands, their flags and the server's directives.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Arg, ArgAction, Command, CommandFactory, Parser, ValueHint};
use clap_complete::Shell;
use ruddle_config::Settings;

/// Prints a script that completes ruddle's arguments
#[derive(Parser)]
#[command(name = "ruddle completions")]
struct Options {
    shell: Shell,
}

fn syntax(others: Vec<Command>) -> Command {
    let mut names: Vec<_> = Settings::default().matching([&b"*"[..]]).into_iter().map(|(name, _)| name).collect();
    names.sort_unstable();
    let directives =
        names.into_iter().map(|name| Arg::new(name).long(name).value_name("VALUE").action(ArgAction::Append));
    let file = Arg::new("file").value_hint(ValueHint::FilePath);
    let [check_aof, check_rdb] = crate::check::syntax();
    Command::new("ruddle")
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_subcommand(true)
        .args(directives)
        .subcommands([
            crate::cli::Options::command().name("cli"),
            crate::benchmark::Options::command().name("benchmark"),
            check_aof.name("check-aof"),
            check_rdb.name("check-rdb"),
            Command::new("sentinel").about("Watches primaries, and replaces one that fails").arg(file),
            Options::command().name("completions"),
        ])
        .subcommands(others)
}

/// `others` are the subcommands that this crate does not hold.
pub fn completions(arguments: impl IntoIterator<Item = OsString>, others: Vec<Command>) -> ExitCode {
    let Options { shell } = Options::parse_from(std::iter::once("ruddle completions".into()).chain(arguments));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut syntax(others), "ruddle", &mut script);
    io::stdout().write_all(&script).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
