//! Writing a whole RDB file.
//!
//! Which version the data needs is known only at the end, so the header is written last. The checksums of header and
//! records are joined by arithmetic, without a second pass.

use std::io::{self, Write};
use std::path::Path;

use ruddle_types::Entry;

use super::{Checksum, Usage, Version, WriteOptions, Writer, opcode, value};
use crate::storage::{File, Replacement, Storage};

/// Dirty pages in this amount take a disk a moment, where a whole file's would hold up every other sync for long.
const INCREMENTAL_SYNC_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Default)]
pub struct FileOptions<'a> {
    pub values: WriteOptions,
    pub checksum: bool,
    pub incremental_sync: bool,
    /// Called after each piece, which may be in the middle of a large value.
    pub after_piece: Option<&'a dyn Fn()>,
}

/// Replaces the file at `path`, on which the caller has a claim, with what `fill` writes. Returns its length.
pub fn write_file(
    storage: &dyn Storage,
    path: &Path,
    options: FileOptions,
    fill: impl FnOnce(&mut FileWriter<'_>) -> io::Result<()>,
) -> io::Result<u64> {
    let replacement = Replacement::begin(storage, path)?;
    let start = Version::HEADER_LEN as u64;
    let mut body = Body { file: replacement.file(), options, checksum: Checksum::default(), end: start, synced: start };
    let mut records = FileWriter { writer: Writer::to_sink(&mut body, options.values), db: None };
    fill(&mut records)?;
    records.writer.byte(opcode::END);
    records.writer.flush()?;

    let header = records.writer.version().to_string();
    let checksum = if options.checksum { Checksum::of(header.as_bytes()).then(body.checksum).value() } else { 0 };
    body.file.write_at(body.end, &checksum.to_le_bytes())?;
    body.file.write_at(0, header.as_bytes())?;
    let len = body.end + 8;
    replacement.commit()?;
    Ok(len)
}

/// Sends a file to `sink` as it is made. The header has to go first, so the caller chooses the version.
pub fn write_stream(
    sink: &mut dyn Write,
    version: Version,
    options: WriteOptions,
    fill: impl FnOnce(&mut FileWriter<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut summed = Summed { sink, checksum: Checksum::default() };
    let mut records = FileWriter { writer: Writer::to_sink(&mut summed, options), db: None };
    records.writer.raw(version.to_string().as_bytes());
    fill(&mut records)?;
    records.writer.byte(opcode::END);
    records.writer.flush()?;
    summed.sink.write_all(&summed.checksum.value().to_le_bytes())
}

struct Summed<'a> {
    sink: &'a mut dyn Write,
    checksum: Checksum,
}

impl Write for Summed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes).inspect(|&len| self.checksum.update(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

pub struct FileWriter<'a> {
    writer: Writer<'a>,
    db: Option<u64>,
}

impl FileWriter<'_> {
    pub fn property(&mut self, name: &str, value: impl ToString) {
        self.writer.byte(opcode::PROPERTY);
        self.writer.string(name.as_bytes());
        self.writer.string(value.to_string().as_bytes());
    }

    pub fn library(&mut self, source: &[u8]) {
        self.writer.require(Version::REDIS_7_0);
        self.writer.byte(opcode::LIBRARY);
        self.writer.string(source);
    }

    /// See [`Writer::has_disputed_size`].
    pub fn has_disputed_size(&self) -> bool {
        self.writer.has_disputed_size()
    }

    /// Lets a reader size its tables before the keys come.
    pub fn database_size(&mut self, db: u64, keys: u64, with_deadline: u64) {
        self.select(db);
        self.writer.byte(opcode::DATABASE_SIZE);
        self.writer.length(keys);
        self.writer.length(with_deadline);
    }

    /// Keys may come in any order of databases.
    pub fn key(&mut self, db: u64, entry: &Entry, usage: Option<Usage>) -> io::Result<()> {
        self.select(db);
        if let Some(deadline) = entry.deadline() {
            self.writer.byte(opcode::DEADLINE_MS);
            self.writer.i64(deadline.0);
        }
        match usage {
            Some(Usage::IdleSeconds(seconds)) => {
                self.writer.byte(opcode::IDLE);
                self.writer.length(seconds);
            }
            Some(Usage::Frequency(frequency)) => self.writer.raw(&[opcode::FREQUENCY, frequency]),
            None => {}
        }
        value::write(&mut self.writer, entry, Some(entry.key()));
        self.writer.check()
    }

    fn select(&mut self, db: u64) {
        if self.db.replace(db) != Some(db) {
            self.writer.byte(opcode::DATABASE);
            self.writer.length(db);
        }
    }
}

/// The part of the file between header and checksum.
struct Body<'a> {
    file: &'a dyn File,
    options: FileOptions<'a>,
    checksum: Checksum,
    end: u64,
    synced: u64,
}

impl Write for Body<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(self.end, bytes)?;
        self.end += bytes.len() as u64;
        if self.options.checksum {
            self.checksum.update(bytes);
        }
        if self.options.incremental_sync && self.end - self.synced >= INCREMENTAL_SYNC_BYTES {
            self.file.sync()?;
            self.synced = self.end;
        }
        if let Some(after_piece) = self.options.after_piece {
            after_piece();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
