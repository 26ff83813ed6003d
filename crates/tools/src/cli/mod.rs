//! `ruddle cli`: a client that takes redis-cli's flags, and in a pipe prints what it prints.

mod editor;
pub(crate) mod format;
mod hints;
mod manual;
mod modes;
mod options;
mod prompt;
mod session;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub use format::Printer;
use manual::Manual;
pub use options::Options;
use session::{Command, Session, begins, has_kind};

/// Gives an encoded reply to `COMMAND DOCS`, for when the server gives none.
pub type BuiltInDocs = fn() -> Vec<u8>;

pub fn cli(arguments: impl IntoIterator<Item = OsString>, docs: BuiltInDocs) -> ExitCode {
    let options = Options::read(std::iter::once("ruddle cli".into()).chain(arguments).collect());
    match run(&options, docs) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        // As in `--scan | head`.
        Err(error) if has_kind(&error, ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ruddle cli: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Returns false after a failure that has been reported.
fn run(options: &Options, docs: BuiltInDocs) -> Result<bool> {
    if options.access.shows_password() && !options.no_auth_warning {
        eprintln!(
            "Warning: other users can see a password given with -a or -u. REDISCLI_AUTH and --askpass are safer."
        );
    }
    let profile = options.profile()?;
    let words = options.command.iter().map(|word| word.clone().into_encoded_bytes());
    let words = words.map(|word| if options.quoted_input { unquote(&word) } else { Ok(word) });
    let mut command = words.collect::<Result<Vec<_>>>()?;
    if !options.cluster.words.is_empty() {
        read_input_argument(options, &mut command)?;
        return crate::cluster::run(&options.cluster, command, profile);
    }
    if !options.group.words.is_empty() {
        return crate::group::run(&options.group, &command, profile);
    }
    if let Some(mode) = modes::chosen(&options.modes) {
        ensure!(command.is_empty(), "this mode takes no command, but {:?} was given", options.command[0]);
        return mode(options, &profile);
    }
    if let Some(path) = &options.modes.eval {
        let script = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        command = eval_command(script, command);
    }
    if command.is_empty() {
        let mut session = Session::new(options, profile, true);
        prompt::run(&mut session, options.interval, docs)?;
        return Ok(!(options.fails_on_error && session.has_failed));
    }
    read_input_argument(options, &mut command)?;
    let mut session = Session::new(options, profile, false);
    if asks_for_help(&command) {
        Manual::fetch(&session, docs).print_help(&command[1..], session.printer.at_terminal)?;
        return Ok(true);
    }
    repeat(&mut session, &command, options.repeat, options.interval, options.fails_on_error)?;
    session.listen(None)?;
    Ok(!(options.fails_on_error && session.has_failed))
}

fn asks_for_help(command: Command) -> bool {
    begins(command, "help") || begins(command, "?")
}

/// A negative number of times means for ever.
fn repeat(
    session: &mut Session,
    command: Command,
    times: i64,
    pause: Option<Duration>,
    stops_on_error: bool,
) -> Result<()> {
    for round in 0..u64::try_from(times).unwrap_or(u64::MAX) {
        if round > 0 {
            std::thread::sleep(pause.unwrap_or_default());
            session.client()?.check_interrupt()?;
        }
        session.run(command)?;
        if session.is_listening() || stops_on_error && session.has_failed {
            break;
        }
    }
    Ok(())
}

fn unquote(text: &[u8]) -> Result<Vec<u8>> {
    let word = ruddle_text::split_words(text).ok().and_then(|words| <[_; 1]>::try_from(words).ok());
    word.map(|[word]| word).with_context(|| format!("invalid quoted string: {}", text.escape_ascii()))
}

/// Does what `-x` and `-X` ask for.
fn read_input_argument(options: &Options, command: &mut Vec<Vec<u8>>) -> Result<()> {
    let argument = match &options.input_tag {
        Some(tag) => {
            command.iter_mut().find(|word| *word == tag.as_encoded_bytes()).context("no argument is the tag of -X")?
        }
        None if options.last_from_input => command.push_mut(Vec::new()),
        None => return Ok(()),
    };
    argument.clear();
    io::stdin().read_to_end(argument).context("cannot read standard input")?;
    Ok(())
}

fn eval_command(mut script: Vec<u8>, mut words: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    // Editors on Windows begin a file with a byte order mark, which Lua would refuse.
    if script.starts_with("\u{feff}".as_bytes()) {
        script.drain(..'\u{feff}'.len_utf8());
    }
    let comma = words.iter().position(|word| word == b",");
    let key_count = comma.unwrap_or(words.len());
    comma.map(|place| words.remove(place));
    [vec!["EVAL".into(), script, key_count.to_string().into()], words].concat()
}
