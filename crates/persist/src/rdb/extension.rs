//! Values of extension types, framed as Redis frames the values of modules.
//!
//! ```text
//! | module id | tag, field | tag, field | ... | 0 |
//! ```
//!
//! The tags let Redis's tools step over a value whose type they do not know.

use std::ops::Range;

use ruddle_types::extension::{AnyExtension, Damaged, FieldReader, FieldWriter, Framing, ModuleId};
use ruddle_types::{Entry, Registry};

use super::value_type::MODULE;
use super::writer::PIECE;
use super::{Reader, Writer};
use crate::Problem;
use crate::error::ensure;

const END: u64 = 0;
/// Redis gives signed numbers this tag too.
const INTEGER: u64 = 2;
const FLOAT: u64 = 3;
const DOUBLE: u64 = 4;
const STRING: u64 = 5;

/// Reads what follows the type byte [`MODULE`] and the key.
pub fn read_module(reader: &mut Reader<'_, '_>, key: &[u8], extensions: Registry) -> Result<Entry, Problem> {
    let id = ModuleId(reader.length()?);
    let mut fields = TaggedReader { reader, problem: None };
    let loaded = extensions.load(Framing::Module(id), key, &mut fields).ok_or_else(|| unknown_module(id))?;
    if let Some(problem) = fields.problem {
        return Err(problem);
    }
    let entry = loaded.map_err(|Damaged(complaint)| Problem::Malformed(complaint))?;
    ensure(reader.length()? == END, "a module's value has too many fields")?;
    Ok(entry)
}

pub fn unknown_module(id: ModuleId) -> Problem {
    Problem::Unsupported(format!("a value of the module type {id}"))
}

pub fn write(writer: &mut Writer<'_>, value: &dyn AnyExtension, begin: impl FnOnce(&mut Writer<'_>, u8)) {
    match value.format().framing {
        Framing::Module(id) => {
            begin(writer, MODULE);
            writer.length(id.0);
            value.save(&mut TaggedWriter(writer));
            writer.length(END);
        }
    }
}

struct TaggedReader<'t, 'r, 'a> {
    reader: &'t mut Reader<'r, 'a>,
    /// The first failure. It is kept here since a type knows nothing of I/O, and so cannot pass it on.
    problem: Option<Problem>,
}

impl<'r, 'a> TaggedReader<'_, 'r, 'a> {
    fn field<'s, T>(
        &'s mut self,
        tag: u64,
        read: impl FnOnce(&'s mut Reader<'r, 'a>) -> Result<T, Problem>,
    ) -> Result<T, Damaged> {
        let field = match self.reader.length() {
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

impl FieldReader for TaggedReader<'_, '_, '_> {
    fn unsigned(&mut self) -> Result<u64, Damaged> {
        self.field(INTEGER, Reader::length)
    }

    fn signed(&mut self) -> Result<i64, Damaged> {
        self.unsigned().map(u64::cast_signed)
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

struct TaggedWriter<'t, 'a>(&'t mut Writer<'a>);

impl FieldWriter for TaggedWriter<'_, '_> {
    fn is_final(&self) -> bool {
        self.0.options().is_final
    }

    fn unsigned(&mut self, number: u64) {
        self.0.length(INTEGER);
        self.0.length(number);
    }

    fn signed(&mut self, number: i64) {
        self.unsigned(number.cast_unsigned());
    }

    fn float(&mut self, number: f32) {
        self.0.length(FLOAT);
        self.0.raw(&number.to_le_bytes());
    }

    fn double(&mut self, number: f64) {
        self.0.length(DOUBLE);
        self.0.raw(&number.to_le_bytes());
    }

    fn string(&mut self, bytes: &[u8]) {
        self.0.length(STRING);
        self.0.string(bytes);
    }

    fn long_string(&mut self, len: usize, part: &dyn Fn(Range<usize>) -> Vec<u8>) {
        if len <= PIECE {
            return self.string(&part(0..len));
        }
        self.0.length(STRING);
        self.0.long_string(len, |range| part(range).into());
    }
}
