//! An array as a value of the keyspace. In a file it is laid out as Redis does:
//!
//! ```text
//! | count | 1 and the index that was last inserted, or 0 | index, tag, value | index, tag, value | ... |
//! ```

use ruddle_heap::Moves;
use ruddle_types::excerpt::{Excerpt, cell, table};
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy};

use crate::array::{Elements, Filler, LAST_INDEX};
use crate::number::{as_double, as_integer, double_text};

const FORMAT: Format = Format { framing: Framing::Array, loaded_by: LoadedBy::Redis88 };

const STRING: u64 = 0;
const INTEGER: u64 = 1;
const DOUBLE: u64 = 2;
const SHORT_STRING: u64 = 3;

const LONGEST_SHORT_STRING: usize = 7;

fn read_index(fields: &mut dyn FieldReader) -> Result<u64, Damaged> {
    Some(fields.unsigned()?).filter(|&index| index <= LAST_INDEX).ok_or(Damaged("an array's index is too large"))
}

impl Extension for Elements {
    const NAME: &str = "array";
    const PLURAL: &str = "arrays";
    const READ_REQUEST: (&str, &[&str]) = ("arscan", &["0", "18446744073709551614"]);
    const FORMATS: &[Format] = &[FORMAT];

    fn load(_: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let (mut array, count) = (Self::default(), fields.unsigned()?);
        array.cursor = match fields.unsigned()? {
            0 => 0,
            1 => read_index(fields)? + 1,
            _ => return Err(Damaged("an array's cursor is damaged")),
        };
        let mut filler = Filler::new(&mut array);
        for _ in 0..count {
            let index = read_index(fields)?;
            let is_new = match fields.unsigned()? {
                STRING | SHORT_STRING => filler.set(index, fields.string()?),
                INTEGER => filler.set(index, itoa::Buffer::new().format(fields.signed()?).as_bytes()),
                DOUBLE => filler.set(index, &double_text(fields.double()?)),
                _ => return Err(Damaged("an array's element is of an unknown kind")),
            };
            if !is_new {
                return Err(Damaged("an array has an index twice"));
            }
        }
        drop(filler);
        Ok(array)
    }

    fn format(&self) -> Format {
        FORMAT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        fields.unsigned(self.count() as u64);
        fields.unsigned((self.cursor > 0).into());
        if self.cursor > 0 {
            fields.unsigned(self.cursor - 1);
        }
        for (index, value) in self.iter() {
            fields.unsigned(index);
            if let Some(integer) = as_integer(value) {
                fields.unsigned(INTEGER);
                fields.signed(integer);
            } else if let Some(double) = as_double(value) {
                fields.unsigned(DOUBLE);
                fields.double(double);
            } else {
                fields.unsigned(if value.len() <= LONGEST_SHORT_STRING { SHORT_STRING } else { STRING });
                fields.string(value);
            }
        }
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        Elements::unshare(self);
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        Elements::relocate(self, part, moves)
    }

    fn heap_size(&self, samples: usize) -> usize {
        Elements::heap_size(self, samples)
    }

    fn free_effort(&self) -> usize {
        self.block_count()
    }

    fn is_exhausted(&self) -> bool {
        self.count() == 0
    }

    fn encoding(&self) -> &'static str {
        "sliced-array"
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        add(&[&self.cursor.to_le_bytes()]);
        self.iter().for_each(|(index, value)| add(&[&index.to_le_bytes(), value]));
    }

    fn length(&self) -> usize {
        self.count()
    }

    fn excerpt(&self) -> Excerpt {
        table(&["index", "element"], self.iter().map(|(index, value)| [cell(index.to_string()), cell(value)]))
    }
}
