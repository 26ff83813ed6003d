//! Scalable Bloom filters.
//!
//! A filter is a list of layers, of which only the last takes items. A full one is followed by a larger one. An item is
//! in the filter if it is in any layer, so their error rates add up, and layer `i` gets `1 / ((i + 1)(i + 2))` of the
//! filter's. Those shares sum to less than 1, and shrink so slowly that the thousandth layer needs under three times
//! the bits for an item that the first does.
//!
//! The hash, the probes and the order of the bits are part of the file format.

mod extension;
mod header;
mod layer;
#[cfg(test)]
mod tests;

use ruddle_heap::{Heap, HeapVec, SharedSlice};
use ruddle_types::Extended;

pub use header::Header;
use layer::{ItemHash, Layer, Shape};

pub const MOST_LAYERS: usize = 1024;
pub const LARGEST_EXPANSION: u32 = 32_768;

/// The share of the error rate that layers are sized for, so that chance does not carry a full filter past it.
const MARGIN: f64 = 0.9;

/// The parameters that a filter was created with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    /// Above 0 and below 1.
    pub error_rate: f64,
    /// Of the first layer, and at least 1.
    pub capacity: u64,
    /// How many times larger each layer is than the one before; 0 for a filter that keeps to one.
    pub expansion: u32,
}

impl Plan {
    fn shape(&self, index: usize, capacity: u64) -> Option<Shape> {
        let shares = if self.expansion == 0 { 1 } else { (index + 1) * (index + 2) };
        Shape::fitting(capacity, self.error_rate * MARGIN / shares as f64)
    }
}

/// Why a filter takes no more items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    NotScaling,
    TooManyLayers,
    TooLarge,
}

/// A key that holds a filter.
pub type Bloom = Extended<Filter>;

/// A set that may hold items which were never added, and never loses one that was.
#[derive(Clone)]
pub struct Filter {
    plan: Plan,
    /// Never empty.
    layers: HeapVec<Layer>,
}

impl Filter {
    /// An empty filter, unless its bits would take more than `most_bytes`.
    pub fn new(plan: Plan, most_bytes: usize) -> Result<Self, Full> {
        let shape = plan.shape(0, plan.capacity).filter(|shape| shape.bytes() <= most_bytes).ok_or(Full::TooLarge)?;
        Ok(Self::blank(&Header { plan, layers: vec![(shape, 0)] }))
    }

    /// The filter that a header describes, with no bit set.
    pub fn blank(header: &Header) -> Self {
        let zeros = |len| Ok::<_, std::convert::Infallible>(SharedSlice::from_fn(len, |_| 0));
        let Ok(filter) = Self::from_blocks(header, zeros);
        filter
    }

    /// Asks `next_block` for each of the [blocks](Self::blocks) in turn, giving the length that it must have.
    fn from_blocks<E>(
        header: &Header,
        mut next_block: impl FnMut(usize) -> Result<SharedSlice<u8>, E>,
    ) -> Result<Self, E> {
        let mut layers = HeapVec::with_capacity_in(header.layers.len(), Heap);
        for &(shape, items) in &header.layers {
            layers.push(Layer::from_blocks(shape, items, &mut next_block)?);
        }
        Ok(Self { plan: header.plan, layers })
    }

    pub fn plan(&self) -> Plan {
        self.plan
    }

    /// All of the filter but its bits.
    pub fn header(&self) -> Header {
        let layers = self.layers.iter().map(|layer| (layer.shape, layer.items)).collect();
        Header { plan: self.plan(), layers }
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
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
        self.layers.iter().map(|layer| layer.shape.bytes()).sum()
    }

    pub fn contains(&self, item: &[u8]) -> bool {
        self.contains_hash(ItemHash::of(item))
    }

    fn contains_hash(&self, hash: ItemHash) -> bool {
        // The later layers hold most of the items.
        self.layers.iter().rev().any(|layer| layer.contains(hash))
    }

    /// Adds an item, and returns whether it is new. The bits grow to no more than `most_bytes`.
    pub fn add(&mut self, item: &[u8], most_bytes: usize) -> Result<bool, Full> {
        let hash = ItemHash::of(item);
        if self.contains_hash(hash) {
            return Ok(false);
        }
        let last = self.layers.last().expect("a filter has a layer");
        if last.items >= last.shape.capacity {
            self.grow(last.shape.capacity, most_bytes)?;
        }
        self.layers.last_mut().expect("a filter has a layer").insert(hash);
        Ok(true)
    }

    fn grow(&mut self, last_capacity: u64, most_bytes: usize) -> Result<(), Full> {
        let (plan, index) = (self.plan(), self.layer_count());
        if plan.expansion == 0 {
            return Err(Full::NotScaling);
        }
        if index == MOST_LAYERS {
            return Err(Full::TooManyLayers);
        }
        let shape = plan.shape(index, last_capacity.saturating_mul(plan.expansion.into()));
        let shape = shape.filter(|shape| self.bytes() + shape.bytes() <= most_bytes).ok_or(Full::TooLarge)?;
        self.layers.push(Layer::empty(shape));
        Ok(())
    }

    /// The bits of all layers, in order.
    pub fn blocks(&self) -> impl Iterator<Item = &[u8]> {
        self.layers.iter().flat_map(|layer| layer.blocks.iter().map(|block| &**block))
    }

    fn blocks_mut(&mut self) -> impl Iterator<Item = &mut SharedSlice<u8>> {
        self.layers.iter_mut().flat_map(|layer| layer.blocks.iter_mut())
    }

    /// Up to `len` bytes of the bits, from `offset` on.
    pub fn read(&self, mut offset: usize, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(len.min(self.bytes().saturating_sub(offset)));
        for block in self.blocks() {
            let rest = block.get(offset..).unwrap_or_default();
            offset = offset.saturating_sub(block.len());
            bytes.extend_from_slice(&rest[..rest.len().min(len - bytes.len())]);
        }
        bytes
    }

    /// Sets the bits that are set in `bytes`, from `offset` on. None is cleared, so no item can be lost.
    pub fn merge(&mut self, mut offset: usize, mut bytes: &[u8]) {
        for block in self.blocks_mut() {
            let (start, len) = (offset, block.len().saturating_sub(offset).min(bytes.len()));
            offset = offset.saturating_sub(block.len());
            if len > 0 {
                let part = bytes.split_off(..len).expect("no longer than the bytes");
                for (byte, other) in block.make_mut()[start..].iter_mut().zip(part) {
                    *byte |= other;
                }
            }
        }
    }
}
