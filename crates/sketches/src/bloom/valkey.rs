//! Valkey's kind of filter, which hashes with SipHash-1-3 under a seed of its own.
//!
//! Valkey has no `BF.SCANDUMP`, so the header is ours.
//!
//! ```text
//! header: | "VBF1" | error rate: 8 | tightening: 8 | seed: 32 | seed is random: 1 | expansion: 4 | layers |
//! layer:  | capacity: 8 | hashes: 4 | bytes: 8 | items: 8 |                                      little-endian
//!
//! stored: number of layers, expansion, error rate, tightening, seed is random, layers, items of the last layer
//! layer:  the bitmap, capacity
//! bitmap: | 1 | bytes: 8 | hashes: 4 | seed: 32 | bits |
//! ```

use std::f64::consts::LN_2;
use std::hash::Hasher;

use ruddle_types::extension::{Damaged, FieldReader, FieldWriter};
use siphasher::sip::SipHasher13;

use super::extension::DAMAGED;
use super::{Filter, Full, Header, ItemHash, Kind, Layer, MOST_LAYERS, Plan, Shape};
use crate::blocks::Blocks;
use crate::fields::take;

const MAGIC: &[u8] = b"VBF1";
const BITMAP_VERSION: u8 = 1;

/// The largest prime of 64 bits.
const PRIME: u64 = u64::MAX - 58;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// Of the first layer.
    error_rate: f64,
    /// Each layer's error rate is this share of the one before.
    tightening: f64,
    /// The keys of the two hashes.
    seed: [u8; 32],
    /// If not, Valkey demands its own fixed seed.
    is_seed_random: bool,
}

impl Options {
    fn is_valid(&self) -> bool {
        [self.error_rate, self.tightening].iter().all(|&share| 0.0 < share && share < 1.0)
    }

    pub(super) fn hash(&self, item: &[u8]) -> ItemHash {
        let keys = self.seed.as_chunks().0;
        let [start, step] = [&keys[0], &keys[1]].map(|key| {
            let mut hasher = SipHasher13::new_with_key(key);
            hasher.write(&(item.len() as u64).to_le_bytes());
            hasher.write(item);
            hasher.finish()
        });
        ItemHash { start, step }
    }

    fn layer_error_rate(&self, index: usize) -> f64 {
        self.error_rate * libm::pow(self.tightening, index as f64)
    }

    fn sized(&self, index: usize, capacity: u64, hashes: u32, bytes: usize) -> Shape {
        let (span, error_rate) = ((bytes as u64).saturating_mul(8), self.layer_error_rate(index));
        Shape { capacity, hashes, span, bytes, error_rate, ..Shape::default() }
    }

    pub(super) fn shape(&self, capacity: u64, index: usize) -> Result<Shape, Full> {
        let error_rate = self.layer_error_rate(index);
        if error_rate <= f64::MIN_POSITIVE {
            return Err(Full::LastLayer);
        }
        let bytes = (capacity as f64 * libm::log(error_rate) / (-8.0 * (LN_2 * LN_2))).ceil();
        let hashes = (bytes * 8.0 / capacity as f64 * LN_2).round().max(1.0);
        self.sized(index, capacity, hashes as u32, bytes as usize).unless_too_large()
    }
}

#[inline]
pub(super) fn bit(hash: ItemHash, index: u64, span: u64) -> u64 {
    match index {
        0 => hash.start % span,
        1 => hash.step % span,
        _ => hash.nth(index) % PRIME % span,
    }
}

impl Header {
    /// Of an empty filter as Valkey makes it. `tightening` is above 0 and below 1.
    pub fn valkey(plan: Plan, tightening: f64, seed: [u8; 32]) -> Result<Self, Full> {
        let options = Options { error_rate: plan.error_rate, tightening, seed, is_seed_random: true };
        let layers = vec![(options.shape(plan.capacity, 0)?, 0)];
        Ok(Self { kind: Kind::Valkey(options), expansion: plan.expansion, layers })
    }
}

pub(super) fn encode(header: &Header, options: Options) -> Vec<u8> {
    let [error_rate, tightening] = [options.error_rate, options.tightening].map(f64::to_le_bytes);
    let mut bytes = [MAGIC, &error_rate, &tightening, &options.seed, &[options.is_seed_random.into()]].concat();
    bytes.extend(header.expansion.to_le_bytes());
    for (shape, items) in &header.layers {
        bytes.extend(shape.capacity.to_le_bytes());
        bytes.extend(shape.hashes.to_le_bytes());
        bytes.extend((shape.bytes as u64).to_le_bytes());
        bytes.extend(items.to_le_bytes());
    }
    bytes
}

pub(super) fn decode(bytes: &[u8]) -> Option<Header> {
    let rest = &mut bytes.strip_prefix(MAGIC)?;
    let (error_rate, tightening) = (f64::from_le_bytes(take(rest)?), f64::from_le_bytes(take(rest)?));
    let options = Options { error_rate, tightening, seed: take(rest)?, is_seed_random: take(rest)? == [1] };
    let expansion = u32::from_le_bytes(take(rest)?);
    let mut layers = Vec::new();
    while !rest.is_empty() {
        let (capacity, hashes) = (u64::from_le_bytes(take(rest)?), u32::from_le_bytes(take(rest)?));
        let bytes = usize::try_from(u64::from_le_bytes(take(rest)?)).ok()?;
        layers.push((options.sized(layers.len(), capacity, hashes, bytes), u64::from_le_bytes(take(rest)?)));
    }
    options.is_valid().then_some(Header { kind: Kind::Valkey(options), expansion, layers })
}

pub(super) fn save(filter: &Filter, options: Options, fields: &mut dyn FieldWriter) {
    fields.unsigned(filter.layers.len() as u64);
    fields.unsigned(filter.expansion.into());
    fields.double(options.error_rate);
    fields.double(options.tightening);
    fields.unsigned(options.is_seed_random.into());
    for Layer { shape, bits, .. } in &filter.layers {
        let (bytes, hashes) = ((bits.len() as u64).to_le_bytes(), shape.hashes.to_le_bytes());
        let head = [&[BITMAP_VERSION][..], &bytes, &hashes, &options.seed].concat();
        fields.long_string(head.len() + bits.len(), &|range| {
            let in_head = &head[range.start.min(head.len())..range.end.min(head.len())];
            [in_head, &bits.read(range.start.saturating_sub(head.len())..range.end.saturating_sub(head.len()))].concat()
        });
        fields.unsigned(shape.capacity);
    }
    fields.unsigned(filter.layers.last().expect("a filter has a layer").items);
}

/// The number of hashes, the seed and the bits.
fn parse_bitmap(mut bitmap: &[u8]) -> Option<(u32, [u8; 32], Blocks<u8>)> {
    let rest = &mut bitmap;
    let ([version], bytes) = (take(rest)?, u64::from_le_bytes(take(rest)?));
    let (hashes, seed) = (u32::from_le_bytes(take(rest)?), take(rest)?);
    (version == BITMAP_VERSION && bytes == rest.len() as u64).then(|| (hashes, seed, Blocks::copy_of(rest)))
}

pub(super) fn load(fields: &mut dyn FieldReader) -> Result<Filter, Damaged> {
    let (count, expansion) = (fields.unsigned()?, u32::try_from(fields.unsigned()?).map_err(|_| DAMAGED)?);
    let (error_rate, tightening) = (fields.double()?, fields.double()?);
    let mut options = Options { error_rate, tightening, seed: [0; 32], is_seed_random: fields.unsigned()? == 1 };
    if count > MOST_LAYERS as u64 || !options.is_valid() {
        return Err(DAMAGED);
    }
    let mut layers = Vec::new();
    for index in 0..count as usize {
        let (hashes, seed, bits) = parse_bitmap(fields.string()?).ok_or(DAMAGED)?;
        if index > 0 && seed != options.seed {
            return Err(DAMAGED);
        }
        options.seed = seed;
        let shape = options.sized(index, fields.unsigned()?, hashes, bits.len());
        layers.push(Layer { shape, items: shape.capacity, bits });
    }
    layers.last_mut().ok_or(DAMAGED)?.items = fields.unsigned()?;
    Ok(Filter::of_layers(Kind::Valkey(options), expansion, layers))
}
