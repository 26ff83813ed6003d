//! Reading an AOF. Each part may start with an RDB file, and goes on with commands and `#` comment lines.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use ruddle_resp::{Request, RequestLimits, RequestParser};
use smallvec::SmallVec;

use crate::error::ensure;
use crate::rdb::{self, ReadOptions, Record, Version};
use crate::storage::{Counted, Storage, copy, folder_of, sibling};
use crate::{Damage, FileError, Input, Problem};

/// Takes the contents of an AOF, and may refuse each piece with a reason.
pub trait Replay {
    /// The commands that follow start in database 0.
    fn begin_commands(&mut self) -> Result<(), String>;

    fn record(&mut self, record: Record) -> Result<(), String>;

    /// The commands of a transaction come only if all of it is there, and without `MULTI` and `EXEC`.
    fn command(&mut self, args: &[&[u8]]) -> Result<(), String>;

    /// A line between two transactions that begins with `#`.
    fn comment(&mut self, _line: &[u8]) {}

    /// A lone command, a transaction or a comment starts at this byte of the part.
    fn begin_item(&mut self, _offset: u64) {}
}

/// For checking only the form.
struct Discard;

impl Replay for Discard {
    fn begin_commands(&mut self) -> Result<(), String> {
        Ok(())
    }

    fn record(&mut self, _: Record) -> Result<(), String> {
        Ok(())
    }

    fn command(&mut self, _: &[&[u8]]) -> Result<(), String> {
        Ok(())
    }
}

/// An end of the AOF that cannot be read. Everything before it was replayed.
#[derive(Debug)]
pub struct BadTail {
    pub path: PathBuf,
    pub damage: Damage,
    /// The end of the last whole command or transaction.
    pub good_len: u64,
    pub file_len: u64,
}

impl BadTail {
    /// Whether the file merely stops short, as after a crash.
    pub fn is_truncation(&self) -> bool {
        matches!(self.damage.problem, Problem::Truncated)
    }

    pub fn cut_off(&self, storage: &dyn Storage) -> io::Result<PathBuf> {
        cut_off(storage, &self.path, self.good_len)
    }

    /// Whether the tail ends in NUL bytes, and merely stops short without them. A power cut leaves that where the
    /// file's length reached the disk before its last bytes did.
    fn is_padded_truncation(&self, storage: &dyn Storage) -> io::Result<bool> {
        let mut source = storage.read_from(&self.path, self.good_len)?;
        let (mut buffer, mut len, mut unpadded_len) = (vec![0; 64 << 10], 0, 0);
        while let count @ 1.. = source.read(&mut buffer)? {
            if let Some(last) = buffer[..count].iter().rposition(|&byte| byte != 0) {
                unpadded_len = len + last as u64 + 1;
            }
            len += count as u64;
        }
        if unpadded_len == len {
            return Ok(false);
        }
        let mut unpadded = storage.read_from(&self.path, self.good_len)?.take(unpadded_len);
        let outcome = replay_commands(&mut Input::from_stream(&mut unpadded), &mut Discard);
        Ok(matches!(outcome, Ok(()) | Err(Damage { problem: Problem::Truncated, .. })))
    }

    pub fn into_error(self) -> FileError {
        FileError::Damaged { path: self.path, damage: self.damage }
    }
}

/// Moves what follows the first `len` bytes of a part into a new file beside it, and returns that file's path.
pub fn cut_off(storage: &dyn Storage, path: &Path, len: u64) -> io::Result<PathBuf> {
    let mut number = 1;
    let side_path = loop {
        let candidate = sibling(path, "", &format!(".cut-{number}"));
        if storage.len(&candidate)?.is_none() {
            break candidate;
        }
        number += 1;
    };
    let file = storage.open(path)?;
    copy(storage, path, len, &side_path)?;
    // The next attempt would make another copy.
    storage.sync_folder(folder_of(&side_path)).inspect_err(|_| _ = storage.remove(&side_path))?;
    file.truncate(len)?;
    file.sync()?;
    Ok(side_path)
}

/// Replays the parts in order, adding the bytes read to `progress`. Changes no file.
///
/// Damage among the commands of the last part that holds anything is a [`BadTail`]. Any other damage is an error,
/// and so is any in a base that has increments: no crash can leave that unfinished.
pub fn replay(
    storage: &dyn Storage,
    parts: &[PathBuf],
    options: &ReadOptions,
    progress: &AtomicU64,
    target: &mut impl Replay,
) -> Result<Option<BadTail>, FileError> {
    let len_of = |path: &PathBuf| {
        storage
            .len(path)
            .and_then(|len| len.ok_or_else(|| io::Error::other("there is no such file")))
            .map_err(FileError::io(path))
    };
    let lens = parts.iter().map(len_of).collect::<Result<Vec<_>, _>>()?;
    for (index, path) in parts.iter().enumerate() {
        if let Some((good_len, damage)) = replay_file(storage, path, options, progress, target)? {
            let mut tail = BadTail { path: path.clone(), damage, good_len, file_len: lens[index] };
            if !tail.is_truncation() && tail.is_padded_truncation(storage).map_err(FileError::io(path))? {
                tail.damage.problem = Problem::Truncated;
            }
            let is_base = parts.len() > 1 && path.as_os_str().as_encoded_bytes().ends_with(b".base.aof");
            let is_last = !is_base && lens[index + 1..].iter().all(|&len| len == 0);
            return if is_last { Ok(Some(tail)) } else { Err(tail.into_error()) };
        }
    }
    Ok(None)
}

fn replay_file(
    storage: &dyn Storage,
    path: &Path,
    options: &ReadOptions,
    progress: &AtomicU64,
    target: &mut impl Replay,
) -> Result<Option<(u64, Damage)>, FileError> {
    let mut source = Counted { source: storage.read(path).map_err(FileError::io(path))?, count: progress };
    let mut input = Input::from_stream(&mut source);
    // A snapshot that has lost its start must not pass for a few commands, or for none.
    let is_snapshot = path.extension().is_some_and(|extension| extension == "rdb");
    replay_from(&mut input, is_snapshot, options, target).map_err(FileError::damaged(path))
}

/// Replays one part. If its commands are damaged, gives the length of what is good and the damage after it.
pub fn replay_part(
    input: &mut Input<'_>,
    options: &ReadOptions,
    target: &mut impl Replay,
) -> Result<Option<(u64, Damage)>, Damage> {
    replay_from(input, false, options, target)
}

fn replay_from(
    input: &mut Input<'_>,
    is_snapshot: bool,
    options: &ReadOptions,
    target: &mut impl Replay,
) -> Result<Option<(u64, Damage)>, Damage> {
    input.fill("VALKEY".len()).map_err(|error| Damage::at(0, error))?;
    if is_snapshot || Version::split_header(input.available()).is_some() {
        rdb::read_file(input, options, |record| target.record(record))?;
    }
    target.begin_commands().map_err(|reason| Damage::at(input.offset(), Problem::Refused(reason)))?;
    match replay_commands(input, target) {
        Ok(()) => Ok(None),
        Err(damage @ Damage { problem: Problem::Truncated | Problem::Malformed(_), .. }) => {
            Ok(Some((input.offset(), damage)))
        }
        Err(damage) => Err(damage),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Item {
    Command,
    Comment,
    Multi,
    Exec,
}

/// After an error, `input` stands behind the last whole command or transaction.
fn replay_commands(input: &mut Input<'_>, target: &mut impl Replay) -> Result<(), Damage> {
    while !input.available().is_empty() || input.fill(1).map_err(|error| Damage::at(input.offset(), error))? {
        target.begin_item(input.offset());
        let mut apply = |args: &[&[u8]]| target.command(args).map_err(Problem::Refused);
        let len = match peek(input, 0, &mut apply)? {
            (Item::Command, len) => len,
            (Item::Comment, len) => {
                target.comment(input.available()[..len].trim_ascii_end());
                len
            }
            (Item::Exec, _) => return Err(Damage::at(input.offset(), Problem::Malformed("an EXEC has no MULTI"))),
            (Item::Multi, start) => {
                find_exec(input, start, &mut |_| Ok(()))?;
                find_exec(input, start, &mut apply)?
            }
        };
        input.consume(len);
    }
    Ok(())
}

/// Visits the commands from `start` to the next `EXEC`, and returns where that ends.
fn find_exec(
    input: &mut Input<'_>,
    mut start: usize,
    visit: &mut impl FnMut(&[&[u8]]) -> Result<(), Problem>,
) -> Result<usize, Damage> {
    loop {
        match peek(input, start, visit)? {
            (Item::Command | Item::Comment, len) => start += len,
            (Item::Exec, len) => return Ok(start + len),
            (Item::Multi, _) => {
                return Err(Damage::at(input.offset() + start as u64, Problem::Malformed("a MULTI is inside another")));
            }
        }
    }
}

/// Parses the item that lies `start` bytes ahead, visits it if it is a plain command, and returns its length.
fn peek(
    input: &mut Input<'_>,
    start: usize,
    visit: &mut impl FnMut(&[&[u8]]) -> Result<(), Problem>,
) -> Result<(Item, usize), Damage> {
    let mut parser = RequestParser::default();
    let offset = input.offset() + start as u64;
    loop {
        let needed = match parse(&mut parser, &input.available()[start..], visit) {
            Ok(Parsed::Whole(item, len)) => return Ok((item, len)),
            Ok(Parsed::Needs(needed)) => needed,
            Err(problem) => return Err(Damage::at(offset, problem)),
        };
        if !input.fill(start + needed).map_err(|error| Damage::at(offset, error))? {
            return Err(Damage::at(offset, Problem::Truncated));
        }
    }
}

enum Parsed {
    Whole(Item, usize),
    Needs(usize),
}

fn parse(
    parser: &mut RequestParser,
    bytes: &[u8],
    visit: &mut impl FnMut(&[&[u8]]) -> Result<(), Problem>,
) -> Result<Parsed, Problem> {
    const MALFORMED: &str = "this is not a well-formed command";
    match bytes.first() {
        Some(b'*') => {}
        Some(b'#') => {
            let end = memchr::memchr(b'\n', bytes);
            return Ok(end.map_or(Parsed::Needs(bytes.len() + 1), |end| Parsed::Whole(Item::Comment, end + 1)));
        }
        Some(_) => return Err(Problem::Malformed(MALFORMED)),
        None => return Ok(Parsed::Needs(1)),
    }
    let mut args = SmallVec::<[&[u8]; 16]>::new();
    let len = match parser.parse(bytes, RequestLimits::Authenticated { max_bulk_len: usize::MAX }, |arg| args.push(arg))
    {
        Ok(Request::Array { len }) => len,
        Ok(Request::Incomplete { needed }) => return Ok(Parsed::Needs(needed)),
        Ok(Request::Inline { .. }) | Err(_) => return Err(Problem::Malformed(MALFORMED)),
    };
    // The parser skips the line end after an argument unseen, but here it is the only sign of a wrong length.
    let ends_line = |arg: &&[u8]| bytes[arg.as_ptr_range().end.addr() - bytes.as_ptr().addr()..].starts_with(b"\r\n");
    ensure(!args.is_empty() && args.iter().all(ends_line), MALFORMED)?;
    let item = match args[0] {
        name if name.eq_ignore_ascii_case(b"multi") => Item::Multi,
        name if name.eq_ignore_ascii_case(b"exec") => Item::Exec,
        _ => visit(&args).map(|()| Item::Command)?,
    };
    Ok(Parsed::Whole(item, len))
}
