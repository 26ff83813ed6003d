//! All of a filter but its bits, as files and `BF.SCANDUMP` carry it. Numbers are little-endian.
//!
//! ```text
//! header: | "RBF1" | error rate: 8 | expansion: 4 | layers |
//! layer:  | capacity: 8 | slices: 4 | bits in a slice: 8 | items: 8 |
//! ```

use super::layer::Shape;
use super::{LARGEST_EXPANSION, MOST_LAYERS, Plan};

const MAGIC: &[u8] = b"RBF1";

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub(super) plan: Plan,
    /// Each with its number of items.
    pub(super) layers: Vec<(Shape, u64)>,
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &self.plan.error_rate.to_le_bytes(), &self.plan.expansion.to_le_bytes()].concat();
        for (shape, items) in &self.layers {
            bytes.extend(shape.capacity.to_le_bytes());
            bytes.extend(shape.slices.to_le_bytes());
            bytes.extend(shape.slice_bits.to_le_bytes());
            bytes.extend(items.to_le_bytes());
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes.strip_prefix(MAGIC)?;
        let error_rate = f64::from_le_bytes(take(rest)?);
        let expansion = u32::from_le_bytes(take(rest)?);
        let is_valid = 0.0 < error_rate && error_rate < 1.0 && expansion <= LARGEST_EXPANSION;
        if !is_valid {
            return None;
        }
        let mut layers = Vec::new();
        while !rest.is_empty() {
            let shape = Shape {
                capacity: u64::from_le_bytes(take(rest)?),
                slices: u32::from_le_bytes(take(rest)?),
                slice_bits: u64::from_le_bytes(take(rest)?),
            };
            let items = u64::from_le_bytes(take(rest)?);
            if !shape.is_valid() || items > shape.capacity || layers.len() == MOST_LAYERS {
                return None;
            }
            layers.push((shape, items));
        }
        Some(Self { plan: Plan { error_rate, capacity: layers.first()?.0.capacity, expansion }, layers })
    }

    /// The length of the bits that belong to it.
    pub fn bytes(&self) -> usize {
        self.layers.iter().map(|(shape, _)| shape.bytes()).sum()
    }
}
