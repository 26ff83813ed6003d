//! Finding where `--truncate-to-timestamp` cuts: at the first stamp of a later second that is outside a transaction.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ruddle_persist::aof::{Replay, Stamp};
use ruddle_persist::rdb::Record;

pub struct Truncation<'a> {
    second: i64,
    parts: &'a [PathBuf],
    parts_begun: usize,
    offset: u64,
    has_stamps: bool,
    /// When the snapshot that the AOF begins with was taken.
    base_second: Option<i64>,
    place: Option<(&'a Path, u64)>,
}

impl<'a> Truncation<'a> {
    pub fn new(second: i64, parts: &'a [PathBuf]) -> Self {
        Self { second, parts, parts_begun: 0, offset: 0, has_stamps: false, base_second: None, place: None }
    }

    /// The part to cut, and its new length.
    pub fn place(&self) -> Result<Option<(&'a Path, u64)>> {
        let second = self.second;
        if let Some(base) = self.base_second {
            ensure!(base <= second, "the AOF has nothing before timestamp {second}: it was rewritten at {base}");
        }
        if let Some((part, len)) = self.place {
            ensure!(len > 0, "AOF {part:?} has nothing before timestamp {second}");
        }
        Ok(self.place)
    }

    pub fn why_nothing(&self) -> &'static str {
        if self.has_stamps { "it has no later write" } else { "it has no timestamps" }
    }
}

impl Replay for Truncation<'_> {
    fn begin_commands(&mut self) -> Result<(), String> {
        self.parts_begun += 1;
        Ok(())
    }

    fn record(&mut self, record: Record) -> Result<(), String> {
        if let Record::Property { name, value } = record
            && name == b"ctime"
        {
            self.base_second = ruddle_text::parse_i64(&value);
        }
        Ok(())
    }

    fn command(&mut self, _: &[&[u8]]) -> Result<(), String> {
        Ok(())
    }

    fn begin_item(&mut self, offset: u64) {
        self.offset = offset;
    }

    fn comment(&mut self, line: &[u8]) {
        let Some(stamp) = Stamp::parse(line) else { return };
        self.has_stamps = true;
        if stamp.start.0 / 1000 > self.second {
            self.place.get_or_insert((&self.parts[self.parts_begun - 1], self.offset));
        }
    }
}
