//! Values of extension types, framed as Redis frames the values of modules.
//!
//! ```text
//! | module id | tag, field | tag, field | ... | 0 |
//! ```
//!
//! The tags let Redis's tools step over a value whose type they do not know. An array has the fields alone.

use std::ops::Range;

use ruddle_types::extension::{AnyExtension, Damaged, FieldReader, FieldWriter, Framing, ModuleId};
use ruddle_types::{Entry, Registry};

use super::value_type::{ARRAY, MODULE};
use super::writer::PIECE;
use super::{Reader, Record, Writer, dictionaries, search_indexes};
use crate::Problem;
use crate::error::ensure;

pub(super) const END: u64 = 0;
const SIGNED: u64 = 1;
/// Redis gives signed numbers this tag too.
pub(super) const INTEGER: u64 = 2;
const FLOAT: u64 = 3;
pub(super) const DOUBLE: u64 = 4;
pub(super) const STRING: u64 = 5;

/// Reads what follows the type byte [`MODULE`] and the key.
pub fn read_module(reader: &mut Reader<'_, '_>, key: &[u8], extensions: Registry) -> Result<Entry, Problem> {
    let id = ModuleId(reader.length()?);
    let Some(entry) = load(reader, Framing::Module(id), key, extensions).transpose()? else {
        reader.is_at_tag = true;
        return Err(unknown_module(id));
    };
    ensure(reader.length()? == END, "a module's value has too many fields")?;
    Ok(entry)
}

/// Reads what follows the type byte [`ARRAY`] and the key.
pub fn read_array(reader: &mut Reader<'_, '_>, key: &[u8], extensions: Registry) -> Result<Entry, Problem> {
    let unknown = || Err(Problem::Unsupported("a value of the type array".into()));
    load(reader, Framing::Array, key, extensions).unwrap_or_else(unknown)
}

fn load(
    reader: &mut Reader<'_, '_>,
    framing: Framing,
    key: &[u8],
    extensions: Registry,
) -> Option<Result<Entry, Problem>> {
    let mut fields = FieldsIn { reader, is_tagged: framing != Framing::Array, problem: None };
    let loaded = extensions.load(framing, key, &mut fields)?;
    fields.reader.is_at_tag = loaded.is_err() && fields.is_tagged && fields.problem.is_none();
    Some(fields.problem.map_or(loaded.map_err(|Damaged(complaint)| Problem::Malformed(complaint)), Err))
}

/// Reads a module's record that belongs to no key. It must hold search indexes, spelling dictionaries or nothing.
///
/// Redis Stack writes these into every file, with a count of zero or with no field at all.
pub fn read_record(reader: &mut Reader<'_, '_>) -> Result<Option<Record>, Problem> {
    let id = ModuleId(reader.length()?);
    ensure(reader.length()? == INTEGER, "a module's record does not say when it is loaded")?;
    let _before_or_after_keys = reader.length()?;
    let property = |name: &str, value: String| {
        (!value.is_empty()).then(|| Record::Property { name: name.into(), value: value.into_bytes() })
    };
    if search_indexes::is_their_module(id) {
        return Ok(property(search_indexes::PROPERTY, search_indexes::read_record(reader, id)?));
    } else if id == dictionaries::MODULE {
        return Ok(property(dictionaries::PROPERTY, dictionaries::read_record(reader)?));
    }
    loop {
        let (holds_nothing, is_at_tag) = match reader.length()? {
            END => return Ok(None),
            INTEGER => (reader.length()? == 0, true),
            STRING => (reader.string()?.is_empty(), true),
            tag => (false, skip_field(reader, tag).is_ok()),
        };
        if !holds_nothing {
            reader.is_at_tag = is_at_tag;
            return Err(Problem::Unsupported(format!("the data of the module {id}")));
        }
    }
}

/// Steps over the field whose tag has been read.
pub(super) fn skip_field(reader: &mut Reader<'_, '_>, tag: u64) -> Result<(), Problem> {
    match tag {
        SIGNED | INTEGER => reader.length().map(drop),
        FLOAT => reader.array::<4>().map(drop),
        DOUBLE => reader.array::<8>().map(drop),
        STRING => reader.string().map(drop),
        _ => Err(Problem::Malformed("a module's field has an unknown tag")),
    }
}

/// Steps over the fields that are left, and their end.
pub(super) fn skip_fields(reader: &mut Reader<'_, '_>) -> Result<(), Problem> {
    loop {
        match reader.length()? {
            END => return Ok(()),
            tag => skip_field(reader, tag)?,
        }
    }
}

pub fn unknown_module(id: ModuleId) -> Problem {
    Problem::Unsupported(format!("a value of the module type {id}"))
}

pub fn write(writer: &mut Writer<'_>, value: &dyn AnyExtension, begin: impl FnOnce(&mut Writer<'_>, u8)) {
    match value.format().framing {
        Framing::Module(id) => {
            begin(writer, MODULE);
            writer.length(id.0);
            value.save(&mut FieldsOut { writer, is_tagged: true });
            writer.length(END);
        }
        Framing::Array => {
            writer.require_arrays();
            begin(writer, ARRAY);
            value.save(&mut FieldsOut { writer, is_tagged: false });
        }
    }
}

struct FieldsIn<'t, 'r, 'a> {
    reader: &'t mut Reader<'r, 'a>,
    is_tagged: bool,
    /// The first failure. It is kept here since a type knows nothing of I/O, and so cannot pass it on.
    problem: Option<Problem>,
}

impl<'r, 'a> FieldsIn<'_, 'r, 'a> {
    fn field<'s, T>(
        &'s mut self,
        tag: u64,
        read: impl FnOnce(&'s mut Reader<'r, 'a>) -> Result<T, Problem>,
    ) -> Result<T, Damaged> {
        let found = if self.is_tagged { self.reader.length() } else { Ok(tag) };
        let field = match found {
            Ok(found) if found == tag => read(self.reader),
            Ok(_) => Err(Problem::Malformed("a module's value lacks a field")),
            Err(problem) => Err(problem),
        };
        match field {
            Ok(field) => Ok(field),
            Err(problem) => {
                self.problem.get_or_insert(problem);
                Err(Damaged("a field cannot be read"))
            }
        }
    }
}

impl FieldReader for FieldsIn<'_, '_, '_> {
    fn unsigned(&mut self) -> Result<u64, Damaged> {
        self.field(INTEGER, Reader::length)
    }

    fn signed(&mut self) -> Result<i64, Damaged> {
        if self.is_tagged { self.unsigned().map(u64::cast_signed) } else { self.field(INTEGER, Reader::i64) }
    }

    fn float(&mut self) -> Result<f32, Damaged> {
        self.field(FLOAT, Reader::array).map(f32::from_le_bytes)
    }

    fn double(&mut self) -> Result<f64, Damaged> {
        self.field(DOUBLE, Reader::array).map(f64::from_le_bytes)
    }

    fn string(&mut self) -> Result<&[u8], Damaged> {
        self.field(STRING, Reader::string)
    }
}

struct FieldsOut<'t, 'a> {
    writer: &'t mut Writer<'a>,
    is_tagged: bool,
}

impl FieldsOut<'_, '_> {
    fn tag(&mut self, tag: u64) {
        if self.is_tagged {
            self.writer.length(tag);
        }
    }
}

impl FieldWriter for FieldsOut<'_, '_> {
    fn is_final(&self) -> bool {
        self.writer.options().is_final
    }

    fn unsigned(&mut self, number: u64) {
        self.tag(INTEGER);
        self.writer.length(number);
    }

    fn signed(&mut self, number: i64) {
        if self.is_tagged { self.unsigned(number.cast_unsigned()) } else { self.writer.i64(number) }
    }

    fn float(&mut self, number: f32) {
        self.tag(FLOAT);
        self.writer.raw(&number.to_le_bytes());
    }

    fn double(&mut self, number: f64) {
        self.tag(DOUBLE);
        self.writer.raw(&number.to_le_bytes());
    }

    fn string(&mut self, bytes: &[u8]) {
        self.tag(STRING);
        self.writer.string(bytes);
    }

    fn long_string(&mut self, len: usize, part: &dyn Fn(Range<usize>) -> Vec<u8>) {
        if len <= PIECE {
            return self.string(&part(0..len));
        }
        self.tag(STRING);
        self.writer.long_string(len, |range| part(range).into());
    }
}
