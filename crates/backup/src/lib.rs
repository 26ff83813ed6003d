//! `ruddle backup`, `history`, `restore` and `preflight`. Each takes the arguments that follow its name.
//!
//! A restore replays its [source](source) on a server that [has not started](offline), saves that server's data, and
//! [puts the snapshot in place](install). So what it leaves is known to load, and is the same whatever it came from.

#![forbid(unsafe_code)]

mod backup;
mod history;
mod home;
mod install;
mod new_file;
mod offline;
mod point;
mod preflight;
mod progress;
mod restore;
mod source;
mod time;
mod walk;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Command, CommandFactory};
use ruddle_tools::run_tool;

pub fn backup(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    run_tool("ruddle backup", arguments, backup::run)
}

pub fn history(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    run_tool("ruddle history", arguments, history::run)
}

pub fn restore(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    run_tool("ruddle restore", arguments, restore::run)
}

pub fn preflight(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    run_tool("ruddle preflight", arguments, preflight::run)
}

pub fn syntax() -> Vec<Command> {
    vec![
        backup::Options::command().name("backup"),
        history::Options::command().name("history"),
        restore::Options::command().name("restore"),
        preflight::Options::command().name("preflight"),
    ]
}

/// As in `1 key` and `2 keys`.
fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}
