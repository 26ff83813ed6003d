//! The smallest useful extension type: a list of counts, with a field of each other sort.

use ruddle_heap::{Moves, Relocate, SharedSlice, usable_size};
use ruddle_resp::peers::Module;
use ruddle_types::Extended;
use ruddle_types::excerpt::{Excerpt, cell, table};
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId};

const CURRENT: Format =
    Format { framing: Framing::Module(ModuleId::new(b"testtally", 2)), loaded_by: LoadedBy::Module(Module::Json) };

/// Holds only the counts.
const OLD: Format =
    Format { framing: Framing::Module(ModuleId::new(b"old-tally", 0)), loaded_by: LoadedBy::Module(Module::Json) };

pub type Tally = Extended<Counts>;

#[derive(Clone)]
pub struct Counts {
    pub counts: SharedSlice<u8>,
    pub numbers: (u64, i64, f32, f64),
}

impl Default for Counts {
    fn default() -> Self {
        Self { counts: SharedSlice::from_fn(200, |_| 0), numbers: Default::default() }
    }
}

impl Extension for Counts {
    const NAME: &str = "tally";
    const PLURAL: &str = "tallies";
    const READ_REQUEST: (&str, &[&str]) = ("tally.get", &[]);
    const FORMATS: &[Format] = &[CURRENT, OLD];

    fn load(format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let bytes = fields.string()?;
        let counts = SharedSlice::from_fn(bytes.len(), |index| bytes[index]);
        if format == OLD {
            return Ok(Self { counts, ..Self::default() });
        }
        Ok(Self { counts, numbers: (fields.unsigned()?, fields.signed()?, fields.float()?, fields.double()?) })
    }

    fn format(&self) -> Format {
        CURRENT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        fields.string(&self.counts);
        fields.unsigned(self.numbers.0);
        fields.signed(self.numbers.1);
        fields.float(self.numbers.2);
        fields.double(self.numbers.3);
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        self.counts.make_mut();
    }

    fn relocate(&mut self, _part: usize, moves: &mut Moves) -> Option<usize> {
        self.counts.relocate(moves);
        None
    }

    fn heap_size(&self, _samples: usize) -> usize {
        usable_size(self.counts.len())
    }

    fn free_effort(&self) -> usize {
        1
    }

    fn is_exhausted(&self) -> bool {
        self.counts.iter().all(|&count| count == 0)
    }

    fn encoding(&self) -> &'static str {
        "counts"
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        add(&[&self.counts, format!("{:?}", self.numbers).as_bytes()]);
    }

    fn length(&self) -> usize {
        self.counts.len()
    }

    fn excerpt(&self) -> Excerpt {
        table(&["count"], self.counts.iter().map(|count| [cell(count.to_string())]))
    }
}
