//! String values.
//!
//! The format has no room for the mark of an id counter, so it lies in the length: a counter's takes two bytes although
//! one would do. Every Redis reads that as the plain string, and none writes it.

use ruddle_types::Str;
use ruddle_types::string::Arriving;

use super::writer::PIECE;
use super::{Reader, Writer};
use crate::Problem;

/// The first byte of a two-byte length below 256.
const TWO_BYTE_LENGTH: u8 = 0x40;

/// From here on, a length needs two bytes.
const SHORTEST_LONG: usize = 64;

#[inline]
pub(super) fn read(reader: &mut Reader<'_, '_>, key: &[u8]) -> Result<Str, Problem> {
    let first = reader.byte()?;
    let form = reader.form(first)?;
    if let Some(len) = form.long_len() {
        let mut string = Arriving::new(len);
        reader.pieces(form, |piece| string.extend(piece))?;
        return Ok(string.finish(key));
    }
    let bytes = reader.contents(form)?;
    let mut string = Str::with_value(key, bytes);
    if first == TWO_BYTE_LENGTH && bytes.len() < SHORTEST_LONG {
        string.mark_as_id_counter();
    }
    Ok(string)
}

#[inline]
pub(super) fn write(writer: &mut Writer<'_>, string: &Str) {
    if string.len() > PIECE {
        return writer.long_string(string.len(), |range| string.part(range));
    }
    let bytes = string.bytes();
    if string.is_id_counter() {
        writer.raw(&[TWO_BYTE_LENGTH, bytes.len() as u8]);
        writer.raw(bytes);
    } else {
        writer.string(bytes);
    }
}
