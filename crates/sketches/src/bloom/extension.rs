//! What the rest of the server needs of a filter.

use ruddle_heap::{Moves, Relocate, usable_size};
use ruddle_types::excerpt::Excerpt;
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId};

use super::{Filter, Kind, Layer, redis, ruddle, valkey};
use crate::blocks::relocate_part;
use crate::fields::{Digester, properties, redis_versions};

/// By version.
const REDIS: [Format; 5] = redis_versions(b"MBbloom--");
const RUDDLE: Format =
    Format { framing: Framing::Module(ModuleId::new(b"ruddle-bf", 1)), loaded_by: LoadedBy::RuddleOnly };
/// A replica does not say whether it has Valkey's module.
const VALKEY: Format =
    Format { framing: Framing::Module(ModuleId::new(b"bloomfltr", 1)), loaded_by: LoadedBy::RuddleOnly };

pub(super) const DAMAGED: Damaged = Damaged("a Bloom filter is damaged");

impl Extension for Filter {
    const NAME: &str = "MBbloom--";
    const PLURAL: &str = "Bloom filters";
    const READ_REQUEST: (&str, &[&str]) = ("bf.info", &[]);
    const FORMATS: &[Format] = &[REDIS[4], REDIS[3], REDIS[2], REDIS[1], REDIS[0], RUDDLE, VALKEY];

    fn load(format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let filter = match REDIS.iter().position(|&known| known == format) {
            Some(version) => redis::load(version, fields),
            None if format == RUDDLE => ruddle::load(fields),
            None => valkey::load(fields),
        }?;
        if filter.header().is_valid() { Ok(filter) } else { Err(DAMAGED) }
    }

    fn format(&self) -> Format {
        match self.kind {
            Kind::Redis(_) => REDIS[4],
            Kind::Ruddle { .. } => RUDDLE,
            Kind::Valkey(_) => VALKEY,
        }
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        match self.kind {
            Kind::Redis(options) => redis::save(self, options, fields),
            Kind::Ruddle { .. } => ruddle::save(self, fields),
            Kind::Valkey(options) => valkey::save(self, options, fields),
        }
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        for layer in &mut self.layers {
            layer.bits.unshare();
        }
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.layers.relocate(moves);
        relocate_part(part, self.layers.len(), |layer, block| self.layers[layer].bits.relocate(block, moves))
    }

    fn heap_size(&self, _samples: usize) -> usize {
        usable_size(self.layers.capacity() * size_of::<Layer>())
            + self.layers.iter().map(|layer| layer.bits.heap_size()).sum::<usize>()
    }

    fn free_effort(&self) -> usize {
        self.layers.iter().map(|layer| layer.bits.block_count()).sum()
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        self.save(&mut Digester::new(add));
    }

    fn length(&self) -> usize {
        self.items() as usize
    }

    fn excerpt(&self) -> Excerpt {
        let (kind, error_rate) = match self.kind {
            Kind::Redis(options) => {
                ("Redis", self.layers[0].shape.error_rate * if options.scales() { 2.0 } else { 1.0 })
            }
            Kind::Ruddle { error_rate } => ("Ruddle 0.1.0", error_rate),
            Kind::Valkey(_) => ("Valkey", self.layers[0].shape.error_rate),
        };
        properties([
            ("items", self.items().to_string()),
            ("capacity", self.capacity().to_string()),
            ("error rate", format!("{error_rate:?}")),
            ("sub-filters", self.layers.len().to_string()),
            ("expansion", self.expansion().unwrap_or(0).to_string()),
            ("kind", kind.into()),
        ])
    }
}
