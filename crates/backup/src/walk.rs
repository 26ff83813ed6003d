//! Going through the commands of a log. They are numbered by transaction, so no cut can fall inside one.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use ruddle_persist::aof::{Replay, Stamp};
use ruddle_persist::rdb::Record;
use ruddle_text::{Glob, parse_u64, quote, split_words};
use ruddle_types::UnixMs;
use xxhash_rust::xxh3::Xxh3;

use crate::progress::{Unit, watch};
use crate::source::{Ending, Source};

const MOST_SHOWN_WORDS: usize = 8;
const MOST_SHOWN_BYTES: usize = 48;

/// Where a command stands.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// Of its transaction, from 1. A lone command is one too.
    pub number: u64,
    pub stamp: Option<Stamp>,
    pub db: u64,
    is_item_new: bool,
}

impl Place {
    pub fn begin_part(&mut self) {
        self.db = 0;
    }

    pub fn begin_item(&mut self) {
        self.is_item_new = true;
    }

    /// Moves on to this command. Returns whether it is a write, and not merely a part of the log's frame.
    pub fn advance(&mut self, args: &[&[u8]]) -> bool {
        self.number += u64::from(std::mem::take(&mut self.is_item_new));
        let is = |name: &str| args[0].eq_ignore_ascii_case(name.as_bytes());
        if is("select") {
            self.db = args.get(1).and_then(|db| parse_u64(db)).unwrap_or(self.db);
        }
        !is("select") && !is("ping")
    }
}

struct Walker<F> {
    place: Place,
    visit: F,
}

impl<F: FnMut(Place, &[&[u8]])> Replay for Walker<F> {
    fn begin_commands(&mut self) -> Result<(), String> {
        self.place.begin_part();
        Ok(())
    }

    fn record(&mut self, _: Record) -> Result<(), String> {
        Ok(())
    }

    fn command(&mut self, args: &[&[u8]]) -> Result<(), String> {
        if self.place.advance(args) {
            (self.visit)(self.place, args);
        }
        Ok(())
    }

    fn comment(&mut self, line: &[u8]) {
        self.place.stamp = Stamp::parse(line).or(self.place.stamp);
    }

    fn begin_item(&mut self, _: u64) {
        self.place.begin_item();
    }
}

/// Visits each write, up to any damage.
pub fn walk(source: &Source, visit: impl FnMut(Place, &[&[u8]])) -> Result<Ending> {
    let (read, options) = (AtomicU64::new(0), ruddle_tools::read_options(ruddle_server::node::extensions()));
    let replay = || source.replay(false, &options, &read, &mut Walker { place: Place::default(), visit });
    watch("Reading the log", (Unit::Bytes, Some(source.len)), || read.load(Relaxed), replay)
}

/// Names one command for good: it stays the same while its log grows or becomes a side file, and fits no other log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CommandId {
    pub number: u64,
    hash: u32,
}

impl CommandId {
    pub fn of(source: &Source, place: Place, args: &[&[u8]]) -> Self {
        let mut hasher = Xxh3::new();
        for time in [source.start, place.stamp.map(|stamp| stamp.start)] {
            hasher.update(&time.unwrap_or(UnixMs(0)).0.to_le_bytes());
        }
        args.iter().for_each(|arg| hasher.update(arg));
        Self { number: place.number, hash: hasher.digest() as u32 }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (number, hash) = text.split_once('-')?;
        Some(Self { number: number.parse().ok()?, hash: u32::from_str_radix(hash, 16).ok()? })
    }
}

impl fmt::Display for CommandId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}-{:08x}", self.number, self.hash))
    }
}

/// Globs: one for a command's name, and any number that must each fit one of its arguments.
pub struct Pattern {
    name: Glob,
    arguments: Vec<Glob>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let words = split_words(text.as_bytes()).ok().context("the pattern has unbalanced quotes")?;
        let (name, arguments) = words.split_first().context("the pattern is empty")?;
        Ok(Self { name: Glob::ignoring_case(name), arguments: arguments.iter().map(|it| Glob::new(it)).collect() })
    }

    pub fn matches(&self, args: &[&[u8]]) -> bool {
        self.name.matches(args[0]) && self.arguments.iter().all(|glob| args[1..].iter().any(|arg| glob.matches(arg)))
    }
}

/// The start of a command, on one line.
pub fn show_command(args: &[&[u8]]) -> String {
    let mut words = Vec::new();
    for arg in args.iter().take(MOST_SHOWN_WORDS) {
        let start = &arg[..arg.len().min(MOST_SHOWN_BYTES)];
        let is_plain =
            !start.is_empty() && start.iter().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(byte));
        let word = if is_plain { String::from_utf8_lossy(start).into_owned() } else { quote(start) };
        words.push(if start.len() < arg.len() { word + "..." } else { word });
    }
    if args.len() > MOST_SHOWN_WORDS {
        words.push(format!("... ({} more)", args.len() - MOST_SHOWN_WORDS));
    }
    words.join(" ")
}
