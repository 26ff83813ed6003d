//! Scalable Bloom filters.
//!
//! A filter is a list of layers, of which only the last takes items. A full one is followed by a larger one. An item is
//! in the filter if it is in any layer, so their error rates add up, and each layer gets a lower one than the last.
//!
//! Bits cannot be carried over from one hash to another. So a filter keeps the [`Kind`] of the server that made it,
//! which decides its hash, its sizes and how it is stored.

mod extension;
mod header;
mod layer;
mod redis;
mod ruddle;
#[cfg(test)]
mod tests;
mod valkey;

use ruddle_heap::{Heap, HeapVec};
use ruddle_types::Extended;

use crate::blocks::{self, Blocks};
use crate::{NoRoom, Room};
pub use header::Header;
pub use layer::{ItemHash, Layer, Shape};

/// Halving an error rate ends after about 1,070 layers, but Valkey can be told to lower it more slowly.
const MOST_LAYERS: usize = 4096;
pub const LARGEST_EXPANSION: u32 = 32_768;

/// The parameters that a filter is created with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    /// Above 0 and below 1.
    pub error_rate: f64,
    /// Of the first layer, and at least 1.
    pub capacity: u64,
    /// How many times larger each layer is than the one before; 0 for a filter that keeps to one.
    pub expansion: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// `MBbloom--`, which all new filters are.
    Redis(redis::Options),
    /// `ruddle-bf`, from Ruddle 0.1.0.
    Ruddle { error_rate: f64 },
    /// `bloomfltr`
    Valkey(valkey::Options),
}

/// Why a filter cannot be made, or takes no more items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    NotScaling,
    /// There would be too many layers, or the next one's error rate is too small for a double.
    LastLayer,
    NoRoom(NoRoom),
}

/// A key that holds a filter.
pub type Bloom = Extended<Filter>;

/// A set that may hold items which were never added, and never loses one that was.
#[derive(Clone)]
pub struct Filter {
    kind: Kind,
    expansion: u32,
    /// Never empty.
    layers: HeapVec<Layer>,
}

impl Filter {
    /// An empty filter of Redis's kind.
    pub fn new(plan: Plan, room: impl Room) -> Result<Self, Full> {
        Self::blank(&Header::redis(plan)?, room).map_err(Full::NoRoom)
    }

    /// The filter that a header describes, with no bit set.
    pub fn blank(header: &Header, room: impl Room) -> Result<Self, NoRoom> {
        room.admits(0, header.bytes())?;
        let layers =
            header.layers.iter().map(|&(shape, items)| Layer { shape, items, bits: Blocks::blank(shape.bytes) });
        Ok(Self::of_layers(header.kind, header.expansion, layers))
    }

    fn of_layers(kind: Kind, expansion: u32, parts: impl IntoIterator<Item = Layer>) -> Self {
        let mut layers = HeapVec::new_in(Heap);
        layers.extend(parts);
        layers.shrink_to_fit();
        Self { kind, expansion, layers }
    }

    /// All of the filter but its bits.
    pub fn header(&self) -> Header {
        let layers = self.layers.iter().map(|layer| (layer.shape, layer.items)).collect();
        Header { kind: self.kind, expansion: self.expansion, layers }
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// How many times larger the next layer is, if there can be one.
    pub fn expansion(&self) -> Option<u32> {
        let may_scale = !matches!(self.kind, Kind::Redis(options) if !options.scales());
        Some(self.expansion).filter(|&factor| may_scale && factor > 0)
    }

    pub fn hash_bits(&self) -> u32 {
        if matches!(self.kind, Kind::Redis(options) if !options.has_wide_hash()) { 32 } else { 64 }
    }

    /// How many items it can hold before it next grows, including those that it has.
    pub fn capacity(&self) -> u64 {
        self.layers.iter().map(|layer| layer.shape.capacity).sum()
    }

    /// How many items were new to it when they were added.
    pub fn items(&self) -> u64 {
        self.layers.iter().map(|layer| layer.items).sum()
    }

    /// The length of all its bits.
    pub fn bytes(&self) -> usize {
        self.layers.iter().map(|layer| layer.shape.bytes).sum()
    }

    #[inline]
    pub fn hash(&self, item: &[u8]) -> ItemHash {
        match &self.kind {
            Kind::Redis(options) => options.hash(item),
            Kind::Ruddle { .. } => ruddle::hash(item),
            Kind::Valkey(options) => options.hash(item),
        }
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        self.contains_hash(self.hash(item))
    }

    #[inline]
    pub fn contains_hash(&self, hash: ItemHash) -> bool {
        // The later layers hold most of the items.
        self.layers.iter().rev().any(|layer| layer.contains(&self.kind, hash))
    }

    /// Asks for all the bytes that adding an item would change, so that their cache misses overlap.
    #[inline]
    pub fn prefetch(&self, hash: ItemHash) {
        self.layers.last().expect("a filter has a layer").prefetch(&self.kind, hash);
    }

    /// Adds an item, and returns whether it is new.
    pub fn add(&mut self, item: &[u8], room: impl Room) -> Result<bool, Full> {
        let hash = self.hash(item);
        if self.contains_hash(hash) { Ok(false) } else { self.add_new(hash, room).map(|()| true) }
    }

    /// Adds an item that the filter does not contain.
    #[inline]
    pub fn add_new(&mut self, hash: ItemHash, room: impl Room) -> Result<(), Full> {
        let last = self.layers.last().expect("a filter has a layer");
        if last.items >= last.shape.capacity {
            self.grow(last.shape, room)?;
        }
        self.layers.last_mut().expect("a filter has a layer").insert(&self.kind, hash);
        Ok(())
    }

    #[cold]
    fn grow(&mut self, last: Shape, room: impl Room) -> Result<(), Full> {
        let expansion = self.expansion().ok_or(Full::NotScaling)?;
        let (index, capacity) = (self.layers.len(), last.capacity.saturating_mul(expansion.into()));
        let shape = match self.kind {
            _ if index == MOST_LAYERS => Err(Full::LastLayer),
            Kind::Redis(options) => options.shape(capacity, last.error_rate / 2.0),
            Kind::Ruddle { error_rate } => ruddle::shape(Plan { error_rate, capacity, expansion }, index),
            Kind::Valkey(options) => options.shape(capacity, index),
        }?;
        room.admits(self.bytes(), shape.bytes).map_err(Full::NoRoom)?;
        self.layers.push(Layer { shape, items: 0, bits: Blocks::blank(shape.bytes) });
        Ok(())
    }

    /// Up to `most` bytes of one layer's bits, from `offset` in those of all layers.
    pub fn read(&self, offset: usize, most: usize) -> Vec<u8> {
        blocks::read_chunk(self.layers.iter().map(|layer| &layer.bits), offset, most)
    }

    /// Sets the bits that are set in `chunk`, from `offset` on. None is cleared, so no item can be lost.
    pub fn merge(&mut self, offset: usize, chunk: &[u8]) {
        blocks::write_chunk(self.layers.iter_mut().map(|layer| &mut layer.bits), offset, chunk, |old, new| old | new);
    }
}
