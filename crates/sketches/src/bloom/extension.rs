//! What the rest of the server needs of a filter.

use ruddle_heap::Moves;
use ruddle_types::excerpt::Excerpt;
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId};

use super::{Filter, Kind, Layer, redis, ruddle, valkey};
use crate::blocks::Blocks;
use crate::fields::{Digester, properties, redis_versions};
use crate::sub_filters::{self, SubFilter};

/// By version.
const REDIS: [Format; 5] = redis_versions(b"MBbloom--");
const RUDDLE: Format =
    Format { framing: Framing::Module(ModuleId::new(b"ruddle-bf", 1)), loaded_by: LoadedBy::RuddleOnly };
/// A replica does not say whether it has Valkey's module.
const VALKEY: Format =
    Format { framing: Framing::Module(ModuleId::new(b"bloomfltr", 1)), loaded_by: LoadedBy::RuddleOnly };

pub(super) const DAMAGED: Damaged = Damaged("a Bloom filter is damaged");

impl SubFilter for Layer {
    fn blocks(&self) -> &Blocks<u8> {
        &self.bits
    }

    fn blocks_mut(&mut self) -> &mut Blocks<u8> {
        &mut self.bits
    }
}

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
        sub_filters::unshare(&mut self.layers);
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        sub_filters::relocate(&mut self.layers, part, moves)
    }

    fn heap_size(&self, _samples: usize) -> usize {
        sub_filters::heap_size(&self.layers)
    }

    fn free_effort(&self) -> usize {
        sub_filters::block_count(&self.layers)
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
