//! What the rest of the server needs of a filter.
//!
//! It is stored as strings: the header, and then each block. Redis's own filters hash differently. Under their module
//! id a server would load ours, and then deny items that are in them.

use ruddle_heap::{Moves, Relocate, SharedSlice, usable_size};
use ruddle_types::excerpt::{Excerpt, cell, table};
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId};

use super::layer::Layer;
use super::{Filter, Header, MOST_LAYERS};

const FORMAT: Format =
    Format { framing: Framing::Module(ModuleId::new(b"ruddle-bf", 1)), loaded_by: LoadedBy::RuddleOnly };

const DAMAGED: Damaged = Damaged("a Bloom filter is damaged");

impl Extension for Filter {
    const NAME: &str = "MBbloom--";
    const PLURAL: &str = "Bloom filters";
    const READ_REQUEST: (&str, &[&str]) = ("bf.info", &[]);
    const FORMATS: &[Format] = &[FORMAT];

    fn load(_format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let header = Header::decode(fields.string()?).ok_or(DAMAGED)?;
        Self::from_blocks(&header, |len| match fields.string()? {
            block if block.len() == len => Ok(SharedSlice::from_fn(len, |index| block[index])),
            _ => Err(DAMAGED),
        })
    }

    fn format(&self) -> Format {
        FORMAT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        fields.string(&self.header().encode());
        for block in self.blocks() {
            fields.string(block);
        }
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        for block in self.blocks_mut() {
            block.make_mut();
        }
    }

    /// A part is one block, numbered within its layer, so that no step moves a large layer whole.
    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        let (layer, block) = (part % MOST_LAYERS, part / MOST_LAYERS);
        self.layers.relocate(moves);
        let blocks = &mut self.layers.get_mut(layer)?.blocks;
        blocks.relocate(moves);
        blocks.get_mut(block)?.relocate(moves);
        if block + 1 < blocks.len() {
            Some(part + MOST_LAYERS)
        } else {
            Some(layer + 1).filter(|&next| next < MOST_LAYERS)
        }
    }

    fn heap_size(&self, _samples: usize) -> usize {
        usable_size(self.layers.capacity() * size_of::<Layer>())
            + self.layers.iter().map(Layer::heap_size).sum::<usize>()
    }

    fn free_effort(&self) -> usize {
        self.layers.iter().map(|layer| layer.blocks.len()).sum()
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        let header = self.header().encode();
        let mut parts = vec![&header[..]];
        parts.extend(self.blocks());
        add(&parts);
    }

    fn length(&self) -> usize {
        self.items() as usize
    }

    fn excerpt(&self) -> Excerpt {
        let facts = [
            ("items", self.items().to_string()),
            ("capacity", self.capacity().to_string()),
            ("error rate", format!("{:?}", self.plan.error_rate)),
            ("sub-filters", self.layer_count().to_string()),
            ("expansion", self.plan.expansion.to_string()),
        ];
        table(&["property", "value"], facts.into_iter().map(|(name, value)| [cell(name), cell(value)]))
    }
}
