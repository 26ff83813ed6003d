//! Transcripts: commands and the replies they must get, in `tests/transcripts/*.txt`.
//!
//! ```text
//! cargo test -p ruddle --test server transcripts                     # all files, on Ruddle
//! TRANSCRIPT=string cargo test -p ruddle --test server transcripts   # one file, or some: string,keys
//! cargo run -p ruddle-interop -- transcripts string                  # one file, on real Redis
//! cargo run -p ruddle-interop -- record string                       # fill in replies from real Redis
//! ```
//!
//! To write one, list the commands, spell out only the replies that vary from run to run, and let `record`
//! fill in the others. It never changes a reply that is there; it reports those that Redis contradicts.
//!
//! # Cases
//!
//! ```text
//! # A comment. An indented line continues the line above it.
//! == a case has a name, and an empty server of its own
//! > SET k "a b\x00\n"
//! +OK
//!
//! == a documented difference is not replayed on Redis [ruddle only]
//! with --threads 4 --requirepass secret
//! ```
//!
//! `with` gives the server arguments. DEBUG is enabled. Connections open on first use and speak RESP2 until
//! they send `HELLO 3`, whose reply is best written `{"proto": 3, ...}`.
//!
//! # Steps
//!
//! Each line after a step is one reply to read, so `SUBSCRIBE a b` is followed by two.
//!
//! | step | meaning |
//! |---|---|
//! | `> GET k` | send on the default connection, quoted as in redis-cli |
//! | `b> GET k` | send on the connection named `b` |
//! | `send b> BLPOP k 0` | send, and read nothing yet |
//! | `read b>` | only read: the reply of a blocked command, or a push |
//! | `close b>` | close the connection; its next use opens a new one |
//! | `until > EXISTS k` | repeat until the reply matches |
//! | `raw > "PING\r\n"`, `send raw > "*1"` | send these bytes as they are |
//! | `for 1..100 > RPUSH k m$i` | repeat; `$i` counts, in the replies too |
//!
//! # Replies
//!
//! | written | matches |
//! |---|---|
//! | `+OK`, `-ERR syntax error` | a simple string, an error; quoted if nested with spaces: `[-"ERR no"]` |
//! | `12`, `"text\xff"` | an integer, a bulk string |
//! | `nil`, `nil-array`, `null` | RESP2's `$-1` and `*-1`, RESP3's `_` |
//! | `true`, `double(1.5)`, `big(12)` | RESP3's boolean, double and big number |
//! | `verbatim"txt:hi"`, `error"ERR no"` | RESP3's verbatim string and bulk error |
//! | `[1, "a"]`, `push[1]`, `set[1]`, `{"k": 1}` | an array, a push, a set in any order, a map; commas are optional |
//! | `attributes{"k": 1} 2` | a value with attributes |
//! | `unordered [1, 2]`, `unordered {"k": 1}` | in any order; each takes the first that fits, so put wildcards last |
//! | `unordered-pairs ["f", "v", "g", "w"]` | an array of pairs, the pairs in any order |
//! | `[1, ...]`, `{"k": 1, ...}` | with further elements; a map's are then in any order |
//! | `*` | anything |
//! | `1..10`, `1..`, `..0` | an integer in the range, both ends included |
//! | `like "*clients:1\r\n*"`, `like -ERR bad*` | text of that type that matches the glob |
//! | `"a" \| "b"` | either |
//! | `1.. as id` | as before, and `${id}` stands for the value in later steps |
//! | `closed` | no reply: the server has closed the connection |
//!
//! # Long lines
//!
//! In commands and replies, `${100*ab}` is `ab` a hundred times, and `${1..3: f$i v}` is `f1 v f2 v f3 v`.
//! `${08..10: $i}` keeps the leading zero. Inside quotes, write a literal `${` as `$\x7b`.

mod expand;
mod group;
mod markdown;
mod notation;
mod pattern;
mod render;
mod runner;
mod script;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fmt, fs, io, thread};

pub(crate) use expand::expand;
pub use markdown::from_markdown;
pub use pattern::Pattern;
pub use render::{render, render_command};
use runner::Missing;

/// The server binary that transcripts run on.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Ruddle(&'a Path),
    Redis(&'a Path),
    /// A Redis that is given these arguments. A case that names one of the commands that it lacks is skipped.
    Reference {
        program: &'a Path,
        arguments: &'a [&'a str],
        lacking: &'a BTreeSet<String>,
    },
    /// The follower of a group of Ruddle's. A change of settings or users is made on the leader too. A case is skipped
    /// if its name, a request or an argument matches one of the globs `left_out`, which are in lower case.
    Follower {
        program: &'a Path,
        left_out: &'a [&'a str],
    },
}

/// What went wrong at one line of a transcript.
#[derive(Debug)]
struct Problem {
    line: usize,
    message: String,
}

impl Problem {
    fn new(line: usize, message: impl ToString) -> Self {
        Self { line, message: message.to_string() }
    }
}

#[derive(Default)]
pub struct Report {
    pub cases: usize,
    pub skipped: usize,
    pub failures: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.failures.iter().try_for_each(|failure| writeln!(out, "{failure}\n"))?;
        write!(out, "{} cases, {} skipped, {} failures", self.cases, self.skipped, self.failures.len())
    }
}

/// The transcripts in `folder` with these names, or all of them if none is given.
pub fn files(folder: &Path, names: &[impl AsRef<Path>]) -> io::Result<Vec<PathBuf>> {
    if !names.is_empty() {
        return Ok(names.iter().map(|name| folder.join(name).with_extension("txt")).collect());
    }
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    Ok(paths)
}

/// Checks every case of these files.
pub fn replay(files: &[PathBuf], target: Target) -> Report {
    run_files(files, target, Missing::Fail)
}

/// As [`replay`], and writes into the files the replies of steps that have none.
pub fn record(files: &[PathBuf], target: Target) -> Report {
    run_files(files, target, Missing::Record)
}

fn run_files(files: &[PathBuf], target: Target, missing: Missing) -> Report {
    const FILES_AT_ONCE: usize = 4;
    let (queue, report) = (Mutex::new(files.iter()), Mutex::new(Report::default()));
    let next_file = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..FILES_AT_ONCE {
            scope.spawn(|| {
                while let Some(path) = next_file() {
                    let (cases, skipped, problems) =
                        run_file(path, target, missing).unwrap_or_else(|problem| (0, 0, vec![problem]));
                    let mut report = report.lock().unwrap();
                    report.cases += cases;
                    report.skipped += skipped;
                    for Problem { line, message } in problems {
                        report.failures.push(format!("{}:{line}: {message}", path.display()));
                    }
                }
            });
        }
    });
    report.into_inner().unwrap()
}

/// Returns how many cases were run, and how many skipped.
fn run_file(path: &Path, target: Target, missing: Missing) -> Result<(usize, usize, Vec<Problem>), Problem> {
    let text = fs::read_to_string(path).map_err(|error| Problem::new(1, error))?;
    let mut cases = script::parse(&text)?;
    cases.retain(|case| !case.ruddle_only || matches!(target, Target::Ruddle(_) | Target::Follower { .. }));
    let wanted = cases.len();
    cases.retain(|case| match target {
        Target::Ruddle(_) | Target::Redis(_) => true,
        Target::Reference { lacking, .. } => !case.words().any(|word| lacking.contains(&word.to_lowercase())),
        Target::Follower { left_out, .. } => !case.has_any(left_out),
    });
    let (mut problems, mut recorded, mut spare) = (Vec::new(), Vec::new(), None);
    for case in &cases {
        let outcome = runner::run_case(case, target, missing, &mut spare);
        problems.extend(outcome.problems);
        recorded.extend(outcome.recorded);
    }
    if !recorded.is_empty() {
        let mut lines: Vec<&str> = text.lines().collect();
        recorded.iter().rev().for_each(|reply| lines.insert(reply.after_line, &reply.text));
        fs::write(path, lines.join("\n") + "\n").map_err(|error| Problem::new(1, error))?;
    }
    Ok((cases.len(), wanted - cases.len(), problems))
}
