//! Redis's kind of filter. Each layer has half the error rate of the one before.
//!
//! ```text
//! header: | items: 8 | number of layers: 4 | options: 4 | expansion: 4 | layers |                     little-endian
//! layer:  | bytes: 8 | bits: 8 | items: 8 | error rate: 8 | bits per item: 8 | hashes: 4 | capacity: 8 | span's log: 1 |
//!
//! stored: items, number of layers, options (from version 2), expansion (from version 4), layers
//! layer:  capacity, error rate, hashes, bits per item, bits and span's log (from version 1), the bitmap, items
//! ```

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use ruddle_types::extension::{Damaged, FieldReader, FieldWriter};
use ruddle_types::murmur::{murmur_32, murmur_64a};

use super::extension::DAMAGED;
use super::{Filter, Full, Header, ItemHash, Kind, Layer, MOST_LAYERS, Plan, Shape};
use crate::blocks::Blocks;
use crate::fields::take;

/// The square of ln 2, to the digits that give Redis's sizes.
const LN_2_SQUARED: f64 = 0.480_453_013_918_201;

/// Redis takes a higher rate for this one.
const HIGHEST_ERROR_RATE: f64 = 0.25;

/// The natural logarithm, worked out with spare digits. Headers carry it, and `libm`'s often ends in another digit than
/// Redis's does.
fn ln(number: f64) -> f64 {
    // The product of the first with an exponent is exact.
    const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    let (fraction, exponent) = libm::frexp(number);
    let (fraction, exponent) =
        if fraction < FRAC_1_SQRT_2 { (2.0 * fraction, exponent - 1) } else { (fraction, exponent) };
    // ln x = 2 (s + s^3 / 3 + s^5 / 5 + ...), where s = (x - 1) / (x + 1).
    let (above, below) = (fraction - 1.0, fraction + 1.0);
    let s = above / below;
    let s_error = (libm::fma(-s, below, above) - s * (fraction - (below - 1.0))) / below;
    let series = (1..12).rev().fold(0.0, |sum, term| (sum + 1.0 / f64::from(2 * term + 1)) * s * s);
    let [whole, whole_error] = LN_2_PARTS.map(|part| part * f64::from(exponent));
    let sum = whole + 2.0 * s;
    sum + ((whole - sum + 2.0 * s) + whole_error + 2.0 * (s_error + s * series))
}

/// The first releases of the module made filters without the first two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options(u32);

impl Options {
    /// Layers are not rounded up to a power of two.
    const EXACT_SIZE: u32 = 1;
    const WIDE_HASH: u32 = 4;
    const NONSCALING: u32 = 8;

    pub(super) fn scales(self) -> bool {
        self.0 & Self::NONSCALING == 0
    }

    #[inline]
    pub(super) fn has_wide_hash(self) -> bool {
        self.0 & Self::WIDE_HASH != 0
    }

    #[inline]
    pub(super) fn hash(self, item: &[u8]) -> ItemHash {
        if self.has_wide_hash() {
            let start = murmur_64a(item, 0xc6a4_a793_5bd1_e995);
            ItemHash { start, step: murmur_64a(item, start) }
        } else {
            let start = murmur_32(item, 0x9747_b28c);
            ItemHash { start: start.into(), step: murmur_32(item, start).into() }
        }
    }

    pub(super) fn shape(self, mut capacity: u64, error_rate: f64) -> Result<Shape, Full> {
        if error_rate == 0.0 {
            return Err(Full::LastLayer);
        }
        let bits_per_item = -ln(error_rate) / LN_2_SQUARED;
        let needed = capacity as f64 * bits_per_item;
        let (mut bits, mut span_log) = ((needed as u64).clamp(1, 1 << 60), 0);
        if self.0 & Self::EXACT_SIZE == 0 {
            span_log = bits.ilog2() as u8 + 1;
            bits = 1 << span_log;
            capacity = capacity.saturating_add(((bits as f64 - needed) / bits_per_item) as u64);
        }
        let bytes = bits.div_ceil(64) as usize * 8;
        let span = if span_log > 0 { bits } else { bytes as u64 * 8 };
        let hashes = (LN_2 * bits_per_item).ceil() as u32;
        Shape { capacity, hashes, span, bytes, error_rate, bits_per_item, span_log }.unless_too_large()
    }
}

#[inline]
pub(super) fn bit(hash: ItemHash, index: u64, span: u64) -> u64 {
    hash.nth(index) % span
}

impl Header {
    /// Of an empty filter of Redis's kind.
    pub fn redis(Plan { error_rate, capacity, expansion }: Plan) -> Result<Self, Full> {
        let (scaling, share) = if expansion == 0 { (Options::NONSCALING, 1.0) } else { (0, 0.5) };
        let options = Options(Options::EXACT_SIZE | Options::WIDE_HASH | scaling);
        let shape = options.shape(capacity, error_rate.min(HIGHEST_ERROR_RATE) * share)?;
        Ok(Self { kind: Kind::Redis(options), expansion, layers: vec![(shape, 0)] })
    }

    /// Redis stores an expansion even with a filter that does not scale.
    pub fn with_unused_expansion(self, expansion: u32) -> Self {
        if matches!(self.kind, Kind::Redis(options) if !options.scales()) { Self { expansion, ..self } } else { self }
    }
}

fn span(bits: u64, span_log: u8) -> Option<u64> {
    if span_log > 0 { 1u64.checked_shl(span_log.into()) } else { Some(bits) }
}

fn stored_bits(shape: &Shape) -> u64 {
    if shape.span_log > 0 { shape.bytes as u64 * 8 } else { shape.span }
}

pub(super) fn encode(header: &Header, options: Options) -> Vec<u8> {
    let mut bytes = header.layers.iter().map(|(_, items)| items).sum::<u64>().to_le_bytes().to_vec();
    bytes.extend([header.layers.len() as u32, options.0, header.expansion].into_iter().flat_map(u32::to_le_bytes));
    for (shape, items) in &header.layers {
        bytes.extend([shape.bytes as u64, stored_bits(shape), *items].into_iter().flat_map(u64::to_le_bytes));
        bytes.extend([shape.error_rate, shape.bits_per_item].into_iter().flat_map(f64::to_le_bytes));
        bytes.extend(shape.hashes.to_le_bytes());
        bytes.extend(shape.capacity.to_le_bytes());
        bytes.push(shape.span_log);
    }
    bytes
}

pub(super) fn decode(mut bytes: &[u8]) -> Option<Header> {
    let rest = &mut bytes;
    let _items: [u8; 8] = take(rest)?;
    let count = u32::from_le_bytes(take(rest)?);
    let (options, expansion) = (Options(u32::from_le_bytes(take(rest)?)), u32::from_le_bytes(take(rest)?));
    let mut layers = Vec::new();
    for _ in 0..count {
        let bytes = usize::try_from(u64::from_le_bytes(take(rest)?)).ok()?;
        let (bits, items) = (u64::from_le_bytes(take(rest)?), u64::from_le_bytes(take(rest)?));
        let (error_rate, bits_per_item) = (f64::from_le_bytes(take(rest)?), f64::from_le_bytes(take(rest)?));
        let (hashes, capacity) = (u32::from_le_bytes(take(rest)?), u64::from_le_bytes(take(rest)?));
        let [span_log] = take(rest)?;
        let span = span(bits, span_log)?;
        layers.push((Shape { capacity, hashes, span, bytes, error_rate, bits_per_item, span_log }, items));
    }
    rest.is_empty().then_some(Header { kind: Kind::Redis(options), expansion, layers })
}

pub(super) fn save(filter: &Filter, options: Options, fields: &mut dyn FieldWriter) {
    for number in [filter.items(), filter.layers.len() as u64, options.0.into(), filter.expansion.into()] {
        fields.unsigned(number);
    }
    for Layer { shape, items, bits } in &filter.layers {
        fields.unsigned(shape.capacity);
        fields.double(shape.error_rate);
        fields.unsigned(shape.hashes.into());
        fields.double(shape.bits_per_item);
        fields.unsigned(stored_bits(shape));
        fields.unsigned(shape.span_log.into());
        fields.long_string(bits.len(), &|range| bits.read(range));
        fields.unsigned(*items);
    }
}

pub(super) fn load(version: usize, fields: &mut dyn FieldReader) -> Result<Filter, Damaged> {
    let narrow = |number: u64| u32::try_from(number).map_err(|_| DAMAGED);
    let (_items, count) = (fields.unsigned()?, fields.unsigned()?);
    let options = Options(if version >= 2 { narrow(fields.unsigned()?)? } else { 0 });
    let expansion = if version >= 4 { narrow(fields.unsigned()?)? } else { 2 };
    if count > MOST_LAYERS as u64 {
        return Err(DAMAGED);
    }
    let mut layers = Vec::new();
    for _ in 0..count {
        let (capacity, error_rate) = (fields.unsigned()?, fields.double()?);
        let (hashes, bits_per_item) = (narrow(fields.unsigned()?)?, fields.double()?);
        let (bit_count, span_log) = match version {
            0 => ((capacity as f64 * bits_per_item) as u64, 0),
            _ => (fields.unsigned()?, u8::try_from(fields.unsigned()?).map_err(|_| DAMAGED)?),
        };
        let (span, bits) = (span(bit_count, span_log).ok_or(DAMAGED)?, Blocks::copy_of(fields.string()?));
        let shape = Shape { capacity, hashes, span, bytes: bits.len(), error_rate, bits_per_item, span_log };
        layers.push(Layer { shape, items: fields.unsigned()?, bits });
    }
    Ok(Filter::of_layers(Kind::Redis(options), expansion, layers))
}
