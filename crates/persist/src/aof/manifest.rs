//! The list of the files that make up an AOF.
//!
//! ```text
//! file appendonly.aof.2.base.rdb seq 2 type b
//! file appendonly.aof.1.base.rdb seq 1 type h
//! file appendonly.aof.3.incr.aof seq 3 type i
//! ```

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use ruddle_text::{parse_i64, quote, split_words};

use crate::error::ensure;
use crate::storage::Storage;
use crate::{Damage, FileError, Problem};

/// Room for some ten thousand parts, where there are usually two.
const LONGEST_MANIFEST: usize = 1 << 20;
const LONGEST_LINE: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: OsString,
    pub sequence: u64,
}

impl Part {
    /// One with a name like `appendonly.aof.3.incr.aof`.
    pub fn numbered(aof_name: &OsStr, sequence: u64, ending: &str) -> Self {
        Self { name: OsString::from_iter([aof_name, format!(".{sequence}.{ending}").as_ref()]), sequence }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<Part>,
    pub increments: Vec<Part>,
    /// Files that are no longer needed and may still exist.
    pub history: Vec<Part>,
}

impl Manifest {
    pub fn read(storage: &dyn Storage, path: &Path) -> Result<Self, FileError> {
        let mut text = Vec::new();
        let read = storage.read(path).and_then(|file| file.take(LONGEST_MANIFEST as u64 + 1).read_to_end(&mut text));
        read.map_err(FileError::io(path))?;
        Self::parse(&text).map_err(FileError::damaged(path))
    }

    pub fn parse(text: &[u8]) -> Result<Self, Damage> {
        ensure(!text.is_empty(), "the manifest is empty").map_err(|problem| Damage::at(0, problem))?;
        ensure(text.len() <= LONGEST_MANIFEST, "a manifest is at most 1 MiB")
            .map_err(|problem| Damage::at(0, problem))?;
        let (mut manifest, mut offset) = (Self::default(), 0);
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if !line.starts_with(b"#") {
                manifest.add_line(line).map_err(|problem| Damage::at(offset, problem))?;
            }
            offset += line.len() as u64;
        }
        Ok(manifest)
    }

    /// Words that this version does not know are skipped, as Redis skips them.
    fn add_line(&mut self, line: &[u8]) -> Result<(), Problem> {
        const SHAPE: Problem = Problem::Malformed("a line must read `file NAME seq NUMBER type b|h|i`");
        ensure(line.len() <= LONGEST_LINE, "a line is longer than 1,024 bytes")?;
        let words = split_words(line.strip_suffix(b"\n").ok_or(Problem::Truncated)?).map_err(|_| SHAPE)?;
        let (pairs, []) = words.as_chunks() else { return Err(SHAPE) };
        let field = |name: &[u8]| {
            pairs.iter().find(|[key, _]| key.eq_ignore_ascii_case(name)).map(|[_, value]| &value[..]).ok_or(SHAPE)
        };
        let name = field(b"file")?;
        ensure(
            !name.is_empty() && !name.contains(&b'/') && !name.contains(&b'\\'),
            "a part must be a plain file name",
        )?;
        let sequence = parse_i64(field(b"seq")?).filter(|&number| number > 0).ok_or(SHAPE)? as u64;
        let part = Part { name: OsString::from_vec(name.to_vec()), sequence };
        let mut listed = self.parts().chain(&self.history);
        ensure(listed.all(|other| other.name != part.name), "a file is listed twice")?;
        drop(listed);
        match field(b"type")? {
            b"b" => ensure(self.base.replace(part).is_none(), "there is a second base")?,
            b"h" => self.history.push(part),
            b"i" => {
                ensure(
                    self.increments.last().is_none_or(|last| last.sequence < sequence),
                    "increments are out of order",
                )?;
                self.increments.push(part);
            }
            _ => return Err(SHAPE),
        }
        Ok(())
    }

    /// The files that hold the data, in order.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (parts, letter) in [(self.base.as_slice(), 'b'), (&self.history, 'h'), (&self.increments, 'i')] {
            for Part { name, sequence } in parts {
                let quoted = quote(name.as_bytes());
                let bare = &quoted[1..quoted.len() - 1];
                let name = if bare.contains([' ', '\\', '\'']) { &quoted } else { bare };
                writeln!(f, "file {name} seq {sequence} type {letter}")?;
            }
        }
        Ok(())
    }
}
