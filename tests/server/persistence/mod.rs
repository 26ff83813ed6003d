//! What survives a restart. The replies of the commands themselves are in the transcript `persistence`.

mod aof;
mod backup;
mod backup_manual;
mod crash;
mod faults;
pub mod fixtures;
mod long_strings;
mod meddling;
mod permissions;
mod preflight;
mod rdb;
mod rescue;
mod restore;
mod side;
mod slow_disk;
mod snapshot;
mod undo;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use ruddle_testkit::dataset::{self, COMMON, Contents, EXPIRING_FIELDS, NEW_STREAMS};
use ruddle_testkit::{Client, Server, poll};
use tempfile::TempDir;

use crate::RUDDLE;

const AOF: &str = "--appendonly yes";
const RULES: &str = "--save 3600 1";

/// A folder that servers come and go in. Dropping a server kills it.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn try_start(&self, arguments: &str) -> std::io::Result<Server> {
        let arguments = format!("--enable-debug-command yes {arguments}");
        Server::start_in(RUDDLE, self.0.path(), &arguments.split_whitespace().collect::<Vec<_>>())
    }

    #[track_caller]
    fn start(&self, arguments: &str) -> Server {
        self.try_start(arguments).unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    fn assert_refuses_to_start(&self, arguments: &str, message: &str) {
        let log = self.try_start(arguments).err().expect("the server should not start").to_string();
        assert!(log.contains(message) && log.contains("exit status: 1"), "{log}");
    }

    /// Runs a tool here, and returns whether it succeeded and all that it printed.
    fn tool(&self, arguments: &str) -> (bool, String) {
        tool_in(self.0.path(), arguments)
    }

    #[track_caller]
    fn succeeds(&self, arguments: &str) -> String {
        succeeds_in(self.0.path(), arguments)
    }

    #[track_caller]
    fn fails(&self, arguments: &str, message: &str) -> String {
        let (has_succeeded, printed) = self.tool(arguments);
        assert!(!has_succeeded && printed.contains(message), "{printed}");
        printed
    }
}

/// A `+` among the arguments stands for a space.
fn tool_in(folder: &Path, arguments: &str) -> (bool, String) {
    let arguments = arguments.split(' ').map(|word| word.replace('+', " "));
    let output = Command::new(RUDDLE).args(arguments).current_dir(folder).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
pub fn succeeds_in(folder: &Path, arguments: &str) -> String {
    let (has_succeeded, printed) = tool_in(folder, arguments);
    assert!(has_succeeded, "{printed}");
    printed
}

/// Waits for the next tenth of a second, and returns its start. So it lies between the stamps of two writes.
pub fn mark_time() -> String {
    let tenth = || UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 / 100;
    let next = tenth() + 1;
    poll(|| (tenth() >= next).then_some(())).unwrap();
    chrono::DateTime::from_timestamp_millis(next * 100).unwrap().to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}

/// A command as a log has it.
fn logged(command: &str) -> String {
    let words: Vec<_> = command.split(' ').collect();
    words.iter().fold(format!("*{}\r\n", words.len()), |text, word| format!("{text}${}\r\n{word}\r\n", word.len()))
}

fn fill(server: &Server) -> Contents {
    [COMMON, EXPIRING_FIELDS, NEW_STREAMS].iter().for_each(|script| dataset::fill(&mut server.client(), script));
    Contents::of(server.client())
}

#[track_caller]
fn await_info(client: &mut Client, field: &str, value: &str) {
    poll(|| client.info(field).filter(|found| found == value)).unwrap_or_else(|| panic!("{field} is never {value}"));
}

fn shut_down(mut server: Server, command: &str) {
    assert!(server.client().try_call(&command.split(' ').collect::<Vec<_>>()).is_err());
    assert!(server.wait_for_exit().success(), "{}", server.log());
}

/// Runs commands, parted by ` ; `, that must not fail.
#[track_caller]
fn run(server: &Server, script: &str) {
    dataset::fill(&mut server.client(), &script.replace(" ; ", "\n"));
}

#[track_caller]
fn rewrite(server: &Server) {
    let mut client = server.client();
    client.check("BGREWRITEAOF", "like +Background*");
    await_info(&mut client, "aof_rewrite_scheduled", "0");
    await_info(&mut client, "aof_rewrite_in_progress", "0");
    assert_eq!(client.info("aof_last_bgrewrite_status").unwrap(), "ok", "{}", server.log());
}

/// Oldest first.
fn side_files(folder: &Path) -> Vec<PathBuf> {
    names_in(folder).iter().filter(|name| name.starts_with("side-")).map(|name| folder.join(name)).collect()
}

/// Starts a server from a copy of the folder's only side file.
#[track_caller]
fn open_side_file(folder: &Path, reason: &str) -> (Server, Home) {
    let [path] = &side_files(folder)[..] else { panic!("there is not one side file: {:?}", names_in(folder)) };
    let (home, name) = (Home::new(), path.file_name().unwrap().to_str().unwrap());
    assert!(name.contains(&format!("Z-{reason}-")), "{name}");
    assert!(Command::new("cp").arg("-R").args([path, &home.path(name)]).status().unwrap().success());
    let option = if path.is_dir() { "--appendonly yes --appenddirname" } else { "--dbfilename" };
    (home.start(&format!("{option} {name}")), home)
}

/// Without the hidden ones, which are locks and notes.
fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}
