//! The `ruddle` binary: the server, or one of its tools.

mod names;
mod secrets;
mod shell;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use ruddle_engine::Stop;
use ruddle_server::node;

use names::Link;

const USAGE: &str = "\
Usage: ruddle [redis.conf] [--directive value ...] [-]
       ruddle sentinel sentinel.conf [--directive value ...]
       ruddle cli | benchmark | check-aof | check-rdb | completions [--help]
       ruddle backup | history | restore | preflight [--help]
       ruddle help [tool] | --version

The server takes the arguments of redis-server. Options override the file, and - reads more
directives from standard input. With no arguments it serves 127.0.0.1:6379.

Examples:
       ruddle --port 7000 --threads 4
       ruddle /etc/redis/redis.conf --loglevel verbose
       echo 'requirepass secret' | ruddle redis.conf -";

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let link = arguments.next().and_then(|program| Link::of(&program));
    let given: Vec<_> = arguments.collect();
    let tool = link.as_ref().and_then(Link::tool);
    let mut arguments: Vec<_> = tool.map(OsString::from).into_iter().chain(given.iter().cloned()).collect();
    if let [help, tool] = &arguments[..]
        && help == "help"
    {
        arguments = vec![tool.clone(), "--help".into()];
    }
    let rest = arguments.iter().skip(1).cloned();
    let words: Vec<_> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let is_client = matches!(words[..], ["cli" | "benchmark" | "backup" | "preflight", ..]);
    secrets::hide(&given, if is_client { secrets::of_tool } else { secrets::of_server });
    if let Some(version) = link.and_then(|link| link.version())
        && given.first().is_some_and(|first| first == "--version" || first == "-v")
    {
        return print(&version);
    }
    match words[..] {
        ["cli", ..] => ruddle_tools::cli(rest, || ruddle_admin::encoded_docs(&node::COMMANDS.table)),
        ["benchmark", ..] => ruddle_tools::benchmark(rest),
        ["check-aof", ..] => ruddle_tools::check_aof(rest, node::extensions()),
        ["check-rdb", ..] => ruddle_tools::check_rdb(rest, node::extensions()),
        ["backup", ..] => ruddle_backup::backup(rest),
        ["history", ..] => ruddle_backup::history(rest),
        ["restore", ..] => ruddle_backup::restore(rest),
        ["preflight", ..] => ruddle_backup::preflight(rest),
        ["completions", ..] => ruddle_tools::completions(rest, ruddle_backup::syntax()),
        ["help" | "--help" | "-h", ..] | ["sentinel", "--help" | "-h", ..] => print(USAGE),
        ["version"] | ["--version" | "-v", ..] | ["sentinel", "--version" | "-v", ..] => print(&names::own_version()),
        ["sentinel", ..] => serve(rest.collect(), true),
        [word, ..] if is_unknown_command(word) => {
            eprintln!("ruddle: {word:?} is neither a command nor a file\n\n{USAGE}");
            ExitCode::FAILURE
        }
        _ => serve(arguments, false),
    }
}

/// A plain word is more likely a mistyped command than a configuration file that is missing.
fn is_unknown_command(word: &str) -> bool {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
    is_plain && !word.is_empty() && !word.starts_with('-') && !Path::new(word).exists()
}

fn serve(mut arguments: Vec<OsString>, is_sentinel: bool) -> ExitCode {
    if is_sentinel {
        let has_file = arguments.first().is_some_and(|first| !first.as_encoded_bytes().starts_with(b"-"));
        arguments.insert(has_file.into(), "--sentinel".into());
    }
    match shell::serve(&arguments) {
        Ok(Stop::Requested) => ExitCode::SUCCESS,
        Ok(Stop::Failed) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("ruddle: {error}");
            ExitCode::FAILURE
        }
    }
}

fn print(text: &str) -> ExitCode {
    writeln!(io::stdout(), "{text}").map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
