//! Reading a whole RDB file, record by record.

use ruddle_types::{Entry, Registry, UnixMs};

use super::{Dialect, Limits, Reader, Version, extension, opcode, value};
use crate::{Damage, Input, Problem};

#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    pub limits: Limits,
    pub extensions: Registry,
    pub verify_checksum: bool,
}

pub enum Record {
    /// A fact about the file, such as `redis-ver`.
    Property {
        name: Vec<u8>,
        value: Vec<u8>,
    },
    /// The source text of a function library.
    Library(Vec<u8>),
    /// How many keys the file says that a database has.
    DatabaseSize {
        db: u64,
        keys: u64,
    },
    Key(Key),
}

pub struct Key {
    pub db: u64,
    /// It may be past its deadline, or an empty collection, which old versions of Redis could write by mistake.
    pub entry: Entry,
    pub usage: Option<Usage>,
}

/// What the eviction policy knew about a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    IdleSeconds(u64),
    Frequency(u8),
}

/// Gives each record to `visit`, which may refuse it with a reason, and leaves `input` just behind the file.
///
/// The checksum comes last, so after an error nothing that was visited can be trusted.
pub fn read_file(
    input: &mut Input<'_>,
    options: &ReadOptions,
    visit: impl FnMut(Record) -> Result<(), String>,
) -> Result<Version, Damage> {
    read(input, options, visit, None)
}

/// As [`read_file`], but gives `note` each piece of a module's data that cannot be loaded, and goes on behind it.
pub fn survey_file(
    input: &mut Input<'_>,
    options: &ReadOptions,
    visit: impl FnMut(Record) -> Result<(), String>,
    note: &mut dyn FnMut(Damage),
) -> Result<Version, Damage> {
    read(input, options, visit, Some(note))
}

fn read(
    input: &mut Input<'_>,
    options: &ReadOptions,
    mut visit: impl FnMut(Record) -> Result<(), String>,
    mut note: Option<&mut dyn FnMut(Damage)>,
) -> Result<Version, Damage> {
    let version = input.take(Version::HEADER_LEN).and_then(Version::from_header);
    let version = version.map_err(|problem| Damage::at(0, problem))?;
    let mut file = FileReader { reader: Reader::new(input, version), options, db: 0, key: Vec::new(), in_key: false };
    loop {
        let offset = file.reader.input().offset();
        let problem = match file.next() {
            Ok(None) => return Ok(version),
            Ok(Some(record)) => match visit(record) {
                Ok(()) => continue,
                Err(reason) => Problem::Refused(reason),
            },
            Err(problem) => problem,
        };
        let damage = Damage { problem, offset, key: file.in_key.then(|| file.key.clone()) };
        let is_at_tag = std::mem::take(&mut file.reader.is_at_tag);
        let Some(note) = note.as_mut().filter(|_| is_at_tag) else { return Err(damage) };
        match extension::skip_fields(&mut file.reader) {
            Ok(()) => note(damage),
            Err(problem) => return Err(Damage { problem, ..damage }),
        }
    }
}

struct FileReader<'r, 'a> {
    reader: Reader<'r, 'a>,
    options: &'r ReadOptions,
    db: u64,
    key: Vec<u8>,
    /// Whether `key` belongs to the current record.
    in_key: bool,
}

impl FileReader<'_, '_> {
    #[inline]
    fn next(&mut self) -> Result<Option<Record>, Problem> {
        let reader = &mut self.reader;
        let (mut deadline, mut usage) = (None, None);
        self.in_key = false;
        let record = loop {
            match reader.byte()? {
                opcode::END => return self.verify_checksum().map(|()| None),
                opcode::DATABASE => self.db = reader.length()?,
                opcode::DEADLINE_MS => deadline = Some(UnixMs(reader.i64()?)),
                opcode::DEADLINE_SECONDS => {
                    deadline = Some(UnixMs(1000 * i64::from(i32::from_le_bytes(reader.array()?))));
                }
                opcode::IDLE => usage = Some(Usage::IdleSeconds(reader.length()?)),
                opcode::FREQUENCY => usage = Some(Usage::Frequency(reader.byte()?)),
                opcode::SLOT_SIZE => _ = (reader.length()?, reader.length()?, reader.length()?),
                opcode::DATABASE_SIZE => {
                    let (keys, _with_deadline) = (reader.length()?, reader.length()?);
                    break Record::DatabaseSize { db: self.db, keys };
                }
                opcode::PROPERTY => {
                    break Record::Property { name: reader.string()?.to_vec(), value: reader.string()?.to_vec() };
                }
                opcode::LIBRARY => break Record::Library(reader.string()?.to_vec()),
                opcode::LIBRARY_DRAFT => return Err(unsupported("functions from a release candidate of Redis 7.0")),
                opcode::MODULE_DATA => {
                    if let Some(record) = extension::read_record(reader)? {
                        break record;
                    }
                }
                opcode::VALKEY_SLOT_IMPORT if reader.version().dialect() == Dialect::Valkey => {
                    return Err(unsupported("a file saved in the middle of a slot import"));
                }
                opcode::KEY_MODULE_DATA => return Err(unsupported("data that a module attached to a key")),
                value_type => {
                    reader.string_into(&mut self.key)?;
                    self.in_key = true;
                    let mut entry =
                        value::read(reader, value_type, &self.key, &self.options.limits, self.options.extensions)?;
                    entry.set_deadline(deadline);
                    break Record::Key(Key { db: self.db, entry, usage });
                }
            }
        };
        Ok(Some(record))
    }

    /// A stored checksum of zero means that the writer computed none.
    fn verify_checksum(&mut self) -> Result<(), Problem> {
        if self.reader.version() < Version::FIRST_WITH_CHECKSUM {
            return Ok(());
        }
        let computed = self.reader.input().checksum();
        let stored = u64::from_le_bytes(self.reader.array()?);
        if self.options.verify_checksum && stored != 0 && stored != computed { Err(Problem::Checksum) } else { Ok(()) }
    }
}

fn unsupported(what: &str) -> Problem {
    Problem::Unsupported(what.to_owned())
}
