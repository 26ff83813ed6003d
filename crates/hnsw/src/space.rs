//! What vectors are made of, and how far apart they are.
//!
//! ```text
//! a stored vector:  | elements | range: f32, if Q8 | length: f64, if the metric needs it |
//! ```

use half::{bf16, f16};

use crate::kernels;

pub const MAX_DIMENSION: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    F64,
    F16,
    Bf16,
    I8,
    U8,
    /// Signed bytes, where 127 stands for the vector's *range*: the largest magnitude among its values.
    Q8,
    /// One bit that says whether the value is positive, low bit first, in whole words of 64 bits.
    Binary,
}

/// Binary vectors ignore this. Their distance is twice the share of bits that differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The square of the Euclidean distance.
    L2,
    /// One less the inner product.
    InnerProduct,
    /// One less the cosine. A vector of zeros is at 1 from all.
    Cosine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    dimension: usize,
    element: Element,
    metric: Metric,
    elements_len: usize,
}

/// A vector that is ready to be stored or searched for, in the [`Space`] that made it.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector(pub(crate) Vec<u8>);

impl Space {
    /// `None` unless the dimension is from 1 to [`MAX_DIMENSION`].
    pub fn new(dimension: usize, element: Element, metric: Metric) -> Option<Self> {
        if !(1..=MAX_DIMENSION).contains(&dimension) {
            return None;
        }
        let elements_len = match element {
            Element::F64 => dimension * 8,
            Element::F32 => dimension * 4,
            Element::F16 | Element::Bf16 => dimension * 2,
            Element::I8 | Element::U8 | Element::Q8 => dimension,
            Element::Binary => dimension.div_ceil(64) * 8,
        };
        Some(Self { dimension, element, metric, elements_len })
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    pub fn element(&self) -> Element {
        self.element
    }

    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The bytes that the elements of one vector take.
    pub fn elements_len(&self) -> usize {
        self.elements_len
    }

    fn stores_length(&self) -> bool {
        match self.element {
            Element::Binary => false,
            Element::Q8 => self.metric != Metric::InnerProduct,
            _ => self.metric == Metric::Cosine,
        }
    }

    pub(crate) fn stored_len(&self) -> usize {
        self.elements_len + 4 * usize::from(self.element == Element::Q8) + 8 * usize::from(self.stores_length())
    }

    /// A vector from its little-endian elements. `None` if there are too few or too many bytes.
    pub fn vector(&self, elements: &[u8]) -> Option<Vector> {
        self.vector_with_range(elements, 127.0)
    }

    /// As [`Self::vector`], with the range that [`Element::Q8`] needs and the others ignore.
    pub fn vector_with_range(&self, elements: &[u8], range: f32) -> Option<Vector> {
        if elements.len() != self.elements_len {
            return None;
        }
        let mut stored = Vec::with_capacity(self.stored_len());
        stored.extend_from_slice(elements);
        Some(self.finish(stored, range))
    }

    /// A vector from numbers, each rounded to the nearest element. `None` if there are too few or too many.
    pub fn vector_from_f64(&self, values: &[f64]) -> Option<Vector> {
        let each = values.iter().copied();
        let elements: Vec<u8> = match self.element {
            Element::F64 => each.flat_map(f64::to_le_bytes).collect(),
            Element::F16 => each.flat_map(|value| f16::from_f64(value).to_le_bytes()).collect(),
            Element::Bf16 => each.flat_map(|value| bf16::from_f64(value).to_le_bytes()).collect(),
            Element::I8 => each.map(|value| (value.round() as i8).cast_unsigned()).collect(),
            Element::U8 => each.map(|value| value.round() as u8).collect(),
            Element::F32 | Element::Q8 | Element::Binary => {
                return self.vector_from_f32(&each.map(|value| value as f32).collect::<Vec<_>>());
            }
        };
        self.vector(&elements)
    }

    /// As [`Self::vector_from_f64`].
    pub fn vector_from_f32(&self, values: &[f32]) -> Option<Vector> {
        if values.len() != self.dimension {
            return None;
        }
        let mut stored = Vec::with_capacity(self.stored_len());
        let mut range = 0.0;
        match self.element {
            Element::F32 => stored.extend(values.iter().flat_map(|value| value.to_le_bytes())),
            Element::Q8 => {
                // Magnitudes have the order of their bits, and the largest of integers is found many at a time.
                range = f32::from_bits(values.iter().fold(0, |most, value| value.abs().to_bits().max(most)));
                let scale = 127.0 / range;
                stored.extend(values.iter().map(|value| round_to_byte(value * scale)));
            }
            Element::Binary => {
                let byte = |values: &[f32]| values.iter().rfold(0, |byte, &value| byte << 1 | u8::from(value > 0.0));
                stored.extend(values.chunks(8).map(byte));
                stored.resize(self.elements_len, 0);
            }
            _ => return self.vector_from_f64(&values.iter().map(|&value| value.into()).collect::<Vec<_>>()),
        }
        Some(self.finish(stored, range))
    }

    fn finish(&self, mut stored: Vec<u8>, range: f32) -> Vector {
        if self.element == Element::Q8 {
            stored.extend(range.to_le_bytes());
        }
        if self.stores_length() {
            stored.extend(self.dot(&stored, &stored).sqrt().to_le_bytes());
        }
        Vector(stored)
    }

    /// The numbers that a vector stands for. Those of a binary one are 1 and -1.
    pub fn values(&self, vector: &Vector) -> Vec<f64> {
        let bytes = self.elements(&vector.0);
        match self.element {
            Element::F32 => bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it).into()).collect(),
            Element::F64 => bytes.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it)).collect(),
            Element::F16 => bytes.as_chunks().0.iter().map(|&it| f16::from_le_bytes(it).into()).collect(),
            Element::Bf16 => bytes.as_chunks().0.iter().map(|&it| bf16::from_le_bytes(it).into()).collect(),
            Element::I8 => bytes.iter().map(|it| it.cast_signed().into()).collect(),
            Element::U8 => bytes.iter().map(|&it| it.into()).collect(),
            Element::Q8 => {
                let range = self.range(&vector.0);
                bytes.iter().map(|it| (f32::from(it.cast_signed()) * range / 127.0).into()).collect()
            }
            Element::Binary => {
                (0..self.dimension).map(|bit| if bytes[bit / 8] >> (bit % 8) & 1 == 1 { 1.0 } else { -1.0 }).collect()
            }
        }
    }

    pub fn distance(&self, a: &Vector, b: &Vector) -> f64 {
        self.between(&a.0, &b.0)
    }

    #[inline(always)]
    pub(crate) fn elements<'a>(&self, stored: &'a [u8]) -> &'a [u8] {
        &stored[..self.elements_len]
    }

    /// Zero unless the elements are Q8.
    #[inline(always)]
    pub(crate) fn range(&self, stored: &[u8]) -> f32 {
        let bytes = stored[self.elements_len..].first_chunk().filter(|_| self.element == Element::Q8);
        bytes.map_or(0.0, |&bytes| f32::from_le_bytes(bytes))
    }

    #[inline(always)]
    fn dot(&self, a: &[u8], b: &[u8]) -> f64 {
        let (x, y) = (self.elements(a), self.elements(b));
        match self.element {
            Element::F32 => kernels::dot_f32(x, y).into(),
            Element::F64 => kernels::dot_f64(x, y),
            Element::F16 => kernels::dot_f16(x, y).into(),
            Element::Bf16 => kernels::dot_bf16(x, y).into(),
            Element::I8 => kernels::dot_i8(x, y).into(),
            Element::U8 => kernels::dot_u8(x, y).into(),
            Element::Q8 => (kernels::dot_i8(x, y) as f32 * (self.range(a) / 127.0 * (self.range(b) / 127.0))).into(),
            Element::Binary => unreachable!("bits are only compared"),
        }
    }

    /// The distance of two stored vectors. It is the same both ways, and infinite where it would be NaN.
    #[inline]
    pub(crate) fn between(&self, a: &[u8], b: &[u8]) -> f64 {
        let length = |stored: &[u8]| stored.last_chunk().map_or(0.0, |&bytes| f64::from_le_bytes(bytes));
        let (x, y) = (self.elements(a), self.elements(b));
        let distance = match (self.metric, self.element) {
            (_, Element::Binary) => f64::from(kernels::differing_bits(x, y)) * 2.0 / self.dimension as f64,
            (Metric::InnerProduct, _) => 1.0 - self.dot(a, b),
            (Metric::Cosine, _) => {
                let lengths = length(a) * length(b);
                if lengths == 0.0 { 1.0 } else { 1.0 - (self.dot(a, b) / lengths).clamp(-1.0, 1.0) }
            }
            (Metric::L2, Element::F32) => kernels::l2_f32(x, y).into(),
            (Metric::L2, Element::F64) => kernels::l2_f64(x, y),
            (Metric::L2, Element::F16) => kernels::l2_f16(x, y).into(),
            (Metric::L2, Element::Bf16) => kernels::l2_bf16(x, y).into(),
            (Metric::L2, Element::I8) => kernels::l2_i8(x, y).into(),
            (Metric::L2, Element::U8) => kernels::l2_u8(x, y).into(),
            (Metric::L2, Element::Q8) => (length(a) * length(a) + length(b) * length(b) - 2.0 * self.dot(a, b)).abs(),
        };
        match self.element {
            _ if distance.is_nan() => f64::INFINITY,
            Element::F64 => distance,
            _ => (distance as f32).into(),
        }
    }
}

/// Rounds halves away from zero, as `f32::round` does, but without a call for each value.
#[inline(always)]
pub(crate) fn round_to_byte(value: f32) -> u8 {
    ((value + 0.5f32.next_down().copysign(value)) as i8).cast_unsigned()
}
