//! The `ruddle` binary: the server, or one of its tools.

mod secrets;
mod shell;

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use ruddle_engine::REDIS_VERSION;
use ruddle_engine::Stop;
use ruddle_server::node;

const USAGE: &str = "\
Usage: ruddle [redis.conf] [--directive value ...] [-]
       ruddle sentinel sentinel.conf [--directive value ...]
       ruddle cli | benchmark | check-aof | check-rdb | completions [--help]
       ruddle --version | --help

The server takes the arguments of redis-server. Options override the file, and - reads more
directives from standard input. With no arguments it serves 127.0.0.1:6379.

Examples:
       ruddle --port 7000 --threads 4
       ruddle /etc/redis/redis.conf --loglevel verbose
       echo 'requirepass secret' | ruddle redis.conf -";

/// The tool that a link such as `redis-cli` or `valkey-check-aof` stands for.
fn linked_tool(program: &OsStr) -> Option<&'static str> {
    let name = Path::new(program).file_name()?.to_str()?.replace("-check-dump", "-check-rdb");
    ["cli", "benchmark", "sentinel", "check-aof", "check-rdb"]
        .into_iter()
        .find(|tool| name.ends_with(&format!("-{tool}")))
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let tool = arguments.next().and_then(|program| linked_tool(&program));
    let given: Vec<_> = arguments.collect();
    let arguments: Vec<_> = tool.map(OsString::from).into_iter().chain(given.iter().cloned()).collect();
    let rest = arguments.iter().skip(1).cloned();
    let words: Vec<_> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let is_client = matches!(words[..], ["cli" | "benchmark", ..]);
    secrets::hide(&given, if is_client { secrets::of_tool } else { secrets::of_server });
    match words[..] {
        ["cli", ..] => ruddle_tools::cli(rest, || ruddle_admin::encoded_docs(&node::COMMANDS.table)),
        ["benchmark", ..] => ruddle_tools::benchmark(rest),
        ["check-aof", ..] => ruddle_tools::check_aof(rest, node::extensions()),
        ["check-rdb", ..] => ruddle_tools::check_rdb(rest, node::extensions()),
        ["completions", ..] => ruddle_tools::completions(rest),
        ["--help" | "-h", ..] | ["sentinel", "--help" | "-h", ..] => print(USAGE),
        // Launchers of test servers look for `v=` and choose their features by it.
        ["--version" | "-v", ..] | ["sentinel", "--version" | "-v", ..] => {
            print(&format!("Ruddle {}, compatible with Redis server v={REDIS_VERSION}", env!("CARGO_PKG_VERSION")))
        }
        ["sentinel", ..] => serve(rest.collect(), true),
        _ => serve(arguments, false),
    }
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
