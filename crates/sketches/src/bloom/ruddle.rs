//! The kind of filter that Ruddle 0.1.0 made.
//!
//! A layer's bits form equal slices, and an item sets one bit in each. Layer `i` gets `1 / ((i + 1)(i + 2))` of the
//! filter's error rate, and those shares sum to less than 1.
//!
//! ```text
//! header: | "RBF1" | error rate: 8 | expansion: 4 | layers |                little-endian
//! layer:  | capacity: 8 | slices: 4 | bits in a slice: 8 | items: 8 |
//!
//! stored: the header and then each block, as strings
//! ```

use libm::{expm1, log1p, log2, pow};
use ruddle_heap::SharedSlice;
use ruddle_types::extension::{Damaged, FieldReader, FieldWriter};
use xxhash_rust::xxh3::xxh3_128;

use super::extension::DAMAGED;
use super::{Filter, Full, Header, ItemHash, Kind, LARGEST_EXPANSION, Layer, Plan, Shape};
use crate::blocks::Blocks;
use crate::fields::take;
use crate::mix;

const MAGIC: &[u8] = b"RBF1";
const MOST_LAYERS: usize = 1024;

/// The share of the error rate that layers are sized for, so that chance does not carry a full filter past it.
const MARGIN: f64 = 0.9;

pub(super) fn hash(item: &[u8]) -> ItemHash {
    let hash = xxh3_128(item);
    ItemHash { start: hash as u64, step: (hash >> 64) as u64 | 1 }
}

#[inline]
pub(super) fn bit(hash: ItemHash, slice: u64, slice_bits: u64) -> u64 {
    slice * slice_bits + ((u128::from(mix(hash.nth(slice))) * u128::from(slice_bits)) >> 64) as u64
}

fn layer_error_rate(error_rate: f64, expansion: u32, index: usize) -> f64 {
    let shares = if expansion == 0 { 1 } else { (index + 1) * (index + 2) };
    (error_rate * MARGIN / shares as f64).clamp(f64::MIN_POSITIVE, 0.25)
}

fn sliced(capacity: u64, slices: u32, slice_bits: u64, error_rate: f64) -> Shape {
    let bytes = slice_bits.saturating_mul(slices.into()).div_ceil(8) as usize;
    Shape { capacity, hashes: slices, span: slice_bits, bytes, error_rate, ..Shape::default() }
}

/// The smallest layer of the plan's capacity that keeps the share of the error rate for `index` when it is full.
pub(super) fn shape(plan: Plan, index: usize) -> Result<Shape, Full> {
    if index >= MOST_LAYERS {
        return Err(Full::LastLayer);
    }
    let error_rate = layer_error_rate(plan.error_rate, plan.expansion, index);
    let slices = (-log2(error_rate)).round();
    let fill = pow(error_rate, 1.0 / slices);
    // An item that is taken for an old one is not counted, so more come than the capacity says.
    let items = plan.capacity as f64 / (1.0 - error_rate);
    let slice_bits = (-1.0 / expm1(log1p(-fill) / items)).ceil();
    // In a tiny slice chance decides how many bits are set, and a few spare ones absorb that.
    let slice_bits = slice_bits + 2.0 * slice_bits.sqrt().ceil();
    sliced(plan.capacity, slices as u32, slice_bits as u64, error_rate).unless_too_large()
}

impl Header {
    /// Of an empty filter as Ruddle 0.1.0 made it.
    pub fn ruddle(plan: Plan) -> Result<Self, Full> {
        let Plan { error_rate, expansion, .. } = plan;
        Ok(Self { kind: Kind::Ruddle { error_rate }, expansion, layers: vec![(shape(plan, 0)?, 0)] })
    }
}

pub(super) fn encode(header: &Header, error_rate: f64) -> Vec<u8> {
    let mut bytes = [MAGIC, &error_rate.to_le_bytes(), &header.expansion.to_le_bytes()].concat();
    for (shape, items) in &header.layers {
        bytes.extend(shape.capacity.to_le_bytes());
        bytes.extend(shape.hashes.to_le_bytes());
        bytes.extend(shape.span.to_le_bytes());
        bytes.extend(items.to_le_bytes());
    }
    bytes
}

pub(super) fn decode(bytes: &[u8]) -> Option<Header> {
    let rest = &mut bytes.strip_prefix(MAGIC)?;
    let (error_rate, expansion) = (f64::from_le_bytes(take(rest)?), u32::from_le_bytes(take(rest)?));
    let mut layers = Vec::new();
    while !rest.is_empty() && layers.len() < MOST_LAYERS {
        let (capacity, slices) = (u64::from_le_bytes(take(rest)?), u32::from_le_bytes(take(rest)?));
        let (slice_bits, items) = (u64::from_le_bytes(take(rest)?), u64::from_le_bytes(take(rest)?));
        layers
            .push((sliced(capacity, slices, slice_bits, layer_error_rate(error_rate, expansion, layers.len())), items));
    }
    let is_valid = rest.is_empty() && 0.0 < error_rate && error_rate < 1.0 && expansion <= LARGEST_EXPANSION;
    is_valid.then_some(Header { kind: Kind::Ruddle { error_rate }, expansion, layers })
}

pub(super) fn save(filter: &Filter, fields: &mut dyn FieldWriter) {
    fields.string(&filter.header().encode());
    for block in filter.layers.iter().flat_map(|layer| layer.bits.slices()) {
        fields.string(block);
    }
}

pub(super) fn load(fields: &mut dyn FieldReader) -> Result<Filter, Damaged> {
    let header = decode(fields.string()?).filter(Header::is_valid).ok_or(DAMAGED)?;
    let mut layers = Vec::new();
    for (shape, items) in header.layers {
        let bits = Blocks::from_blocks(shape.bytes, |len| match fields.string()? {
            block if block.len() == len => Ok(SharedSlice::from_fn(len, |index| block[index])),
            _ => Err(DAMAGED),
        })?;
        layers.push(Layer { shape, items, bits });
    }
    Ok(Filter::of_layers(header.kind, header.expansion, layers))
}
