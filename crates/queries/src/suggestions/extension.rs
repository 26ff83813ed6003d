//! What the rest of the server needs of a dictionary of suggestions.
//!
//! It is stored as a count, and then the text, the score and the payload of each suggestion.

use ruddle_heap::{Moves, Relocate, usable_size};
use ruddle_types::excerpt::{Excerpt, cell, table};
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId};

use super::{Block, LONGEST_TEXT, Suggestion, Suggestions};

const FORMAT: Format =
    Format { framing: Framing::Module(ModuleId::new(b"ruddle-sg", 1)), loaded_by: LoadedBy::RuddleOnly };

const DAMAGED: Damaged = Damaged("a dictionary of suggestions is damaged");

impl Extension for Suggestions {
    const NAME: &str = "trietype0";
    const PLURAL: &str = "dictionaries of suggestions";
    const READ_REQUEST: (&str, &[&str]) = ("ft.sugget", &[""]);
    const FORMATS: &[Format] = &[FORMAT];

    fn load(_format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let count = fields.unsigned()?;
        let mut suggestions = Self::default();
        for _ in 0..count {
            let text = fields.string()?.to_vec();
            let score = fields.float()?;
            if !(1..=LONGEST_TEXT).contains(&text.len()) || score.is_nan() {
                return Err(DAMAGED);
            }
            suggestions.set(&text, score, fields.string()?);
        }
        if count > 0 && suggestions.len as u64 == count { Ok(suggestions) } else { Err(DAMAGED) }
    }

    fn format(&self) -> Format {
        FORMAT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        fields.unsigned(self.len as u64);
        for suggestion in self.iter() {
            fields.string(suggestion.text());
            fields.float(suggestion.score);
            fields.string(suggestion.payload());
        }
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        for suggestion in self.blocks.iter_mut().flat_map(|block| block.suggestions.make_mut().iter_mut()) {
            suggestion.bytes.make_mut();
        }
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.blocks.relocate(moves);
        let block = &mut self.blocks.get_mut(part)?.suggestions;
        block.relocate(moves);
        if let Some(suggestions) = block.get_mut() {
            suggestions.relocate(moves);
            for suggestion in suggestions {
                suggestion.bytes.relocate(moves);
            }
        }
        Some(part + 1)
    }

    fn heap_size(&self, samples: usize) -> usize {
        let size = |block: &Block| {
            usable_size(size_of::<usize>() + size_of_val(&*block.suggestions))
                + usable_size(block.suggestions.capacity() * size_of::<Suggestion>())
                + block.suggestions.iter().map(|it| usable_size(it.bytes.len())).sum::<usize>()
        };
        let sampled = if samples == 0 { self.blocks.len() } else { samples.min(self.blocks.len()) };
        usable_size(self.blocks.capacity() * size_of::<Block>())
            + self.blocks[..sampled].iter().map(size).sum::<usize>() * self.blocks.len() / sampled.max(1)
    }

    fn free_effort(&self) -> usize {
        self.len
    }

    fn is_exhausted(&self) -> bool {
        self.len == 0
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        for suggestion in self.iter() {
            add(&[suggestion.text(), &suggestion.score.to_le_bytes(), suggestion.payload()]);
        }
    }

    fn length(&self) -> usize {
        self.len
    }

    fn excerpt(&self) -> Excerpt {
        let rows = self.iter().map(|it| [cell(it.text()), cell(it.score.to_string()), cell(it.payload())]);
        table(&["suggestion", "score", "payload"], rows)
    }
}
