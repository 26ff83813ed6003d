//! All of a filter but its bits, as `BF.SCANDUMP` and the log carry it. Each kind has its own layout.

use super::layer::MOST_ITEMS;
use super::{Kind, MOST_LAYERS, Shape, redis, ruddle, valkey};

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub(super) kind: Kind,
    pub(super) expansion: u32,
    /// Each with its number of items.
    pub(super) layers: Vec<(Shape, u64)>,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        match self.kind {
            Kind::Redis(options) => redis::encode(self, options),
            Kind::Ruddle { error_rate } => ruddle::encode(self, error_rate),
            Kind::Valkey(options) => valkey::encode(self, options),
        }
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        [redis::decode, ruddle::decode, valkey::decode].iter().find_map(|decode| decode(bytes).filter(Self::is_valid))
    }

    pub(super) fn is_valid(&self) -> bool {
        (1..=MOST_LAYERS).contains(&self.layers.len())
            && self.layers.iter().all(|(shape, items)| shape.is_valid() && *items <= MOST_ITEMS)
    }

    /// The length of the bits that belong to it.
    pub fn bytes(&self) -> usize {
        self.layers.iter().map(|(shape, _)| shape.bytes).sum()
    }
}
