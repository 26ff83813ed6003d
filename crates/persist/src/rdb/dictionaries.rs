//! Spelling dictionaries in files.
//!
//! Ruddle's files have a property for each, with one line: its name and its words, quoted as in redis.conf.
//!
//! Redis's have a record of the module `scdtype00`, which is read as such a property with a line for each dictionary. Its
//! layout was read off sample files: no field at all, or a number of dictionaries, and for each a name, a number of
//! words, and each word with a double. Names and words end in NUL.

use ruddle_text::quote;
use ruddle_types::extension::ModuleId;

use super::Reader;
use super::extension::{DOUBLE, END, INTEGER, STRING};
use crate::Problem;
use crate::error::ensure;

pub const PROPERTY: &str = "ruddle-search-dictionary";

pub(super) const MODULE: ModuleId = ModuleId::new(b"scdtype00", 1);

const DAMAGED: &str = "a spelling dictionary is damaged";

/// Adds a dictionary's line to the property's value.
pub fn push_line<'a>(text: &mut String, name: &[u8], words: impl IntoIterator<Item = &'a [u8]>) {
    text.push_str(&quote(name));
    for word in words {
        text.push(' ');
        text.push_str(&quote(word));
    }
    text.push('\n');
}

/// Reads the fields of Redis's record, and returns the property's value.
pub(super) fn read_record(reader: &mut Reader<'_, '_>) -> Result<String, Problem> {
    let mut text = String::new();
    match reader.length()? {
        END => return Ok(text),
        tag => ensure(tag == INTEGER, DAMAGED)?,
    }
    for _ in 0..reader.length()? {
        let (name, mut words) = (read_string(reader)?, Vec::new());
        expect(reader, INTEGER)?;
        for _ in 0..reader.length()? {
            words.push(read_string(reader)?);
            expect(reader, DOUBLE)?;
            let _score: [u8; 8] = reader.array()?;
        }
        if !words.is_empty() {
            push_line(&mut text, &name, words.iter().map(Vec::as_slice));
        }
    }
    expect(reader, END)?;
    Ok(text)
}

fn expect(reader: &mut Reader<'_, '_>, tag: u64) -> Result<(), Problem> {
    ensure(reader.length()? == tag, DAMAGED)
}

fn read_string(reader: &mut Reader<'_, '_>) -> Result<Vec<u8>, Problem> {
    expect(reader, STRING)?;
    reader.string()?.strip_suffix(b"\0").map(<[u8]>::to_vec).ok_or(Problem::Malformed(DAMAGED))
}
