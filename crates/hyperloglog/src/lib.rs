//! HyperLogLog sketches, byte for byte the strings that Redis makes.
//!
//! A sketch has 16,384 registers. An element's hash picks a register and a rank: one more than the number of trailing
//! zeros in the rest of the hash. Each register keeps the highest rank it has seen, and the count is estimated from
//! how many registers hold each rank. The union of sketches is their register-wise maximum.
//!
//! | bytes | meaning |
//! |---|---|
//! | 0..4 | `HYLL` |
//! | 4 | 0 for dense, 1 for sparse |
//! | 5..8 | unused |
//! | 8..16 | the last count, little-endian; its top bit is set once it is stale |
//! | 16.. | the registers, as `dense` or `sparse` lays them out |
//!
//! A client can store any bytes under a key, so nothing here trusts a string it has not checked.

mod dense;
mod estimate;
mod observation;
mod self_test;
mod sparse;
#[cfg(test)]
mod tests;
mod union;

use std::ops::Range;

pub use observation::Observation;
pub use self_test::self_test;
pub use sparse::Run;
pub use union::Union;

const INDEX_BITS: u32 = 14;
pub const REGISTERS: usize = 1 << INDEX_BITS;

const MAGIC: &[u8] = b"HYLL";
const ENCODING_AT: usize = 4;
const COUNT_AT: Range<usize> = 8..16;
const HEADER_LEN: usize = 16;
const STALE: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Dense = 0,
    Sparse = 1,
}

/// Why a string cannot be used as a sketch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// The header is wrong, or a dense sketch has the wrong length.
    NotASketch,
    /// The runs of a sparse sketch do not cover its registers exactly.
    Corrupt,
}

/// Checks only the header, and the length of a dense sketch.
pub fn encoding(bytes: &[u8]) -> Result<Encoding, Invalid> {
    match bytes.split_at_checked(HEADER_LEN) {
        Some((header, body)) if header.starts_with(MAGIC) => match header[ENCODING_AT] {
            0 if body.len() == dense::LEN => Ok(Encoding::Dense),
            1 => Ok(Encoding::Sparse),
            _ => Err(Invalid::NotASketch),
        },
        _ => Err(Invalid::NotASketch),
    }
}

/// The count in the header, unless it is stale. Does not look at the registers.
pub fn cached_count(bytes: &[u8]) -> Result<Option<u64>, Invalid> {
    encoding(bytes)?;
    let count = u64::from_le_bytes(bytes[COUNT_AT].try_into().expect("the count is eight bytes long"));
    Ok((count & STALE == 0).then_some(count))
}

/// Stores what [`Sketch::count`] gave for these bytes in their header.
pub fn cache_count(bytes: &mut [u8], count: u64) {
    bytes[COUNT_AT].copy_from_slice(&count.to_le_bytes());
}

fn mark_stale(bytes: &mut [u8]) {
    bytes[COUNT_AT.end - 1] |= STALE.to_be_bytes()[0];
}

/// Records an observation in a dense sketch, where it lies. Returns whether that raised a register.
#[inline]
pub fn add_to_dense(bytes: &mut [u8], observation: Observation) -> bool {
    let raised = dense::raise(&mut bytes[HEADER_LEN..], observation);
    if raised {
        mark_stale(bytes);
    }
    raised
}

/// A string that has been checked in full.
#[derive(Clone, Copy, Debug)]
pub struct Sketch<'a> {
    bytes: &'a [u8],
    encoding: Encoding,
}

impl<'a> Sketch<'a> {
    /// Nothing counted, in the sparse encoding.
    pub const EMPTY: Self = Self { bytes: b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff", encoding: Encoding::Sparse };

    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Invalid> {
        let sketch = Self { bytes, encoding: encoding(bytes)? };
        if sketch.encoding == Encoding::Sparse && !sparse::is_valid(sketch.body()) {
            return Err(Invalid::Corrupt);
        }
        Ok(sketch)
    }

    pub fn encoding(self) -> Encoding {
        self.encoding
    }

    /// Estimates the number of distinct elements from the registers. At most `i64::MAX`.
    pub fn count(self) -> u64 {
        match self.runs() {
            Some(runs) => {
                let mut histogram = estimate::EMPTY_HISTOGRAM;
                for run in runs {
                    histogram[usize::from(run.rank)] += run.len as u32;
                }
                estimate::count(&histogram)
            }
            None => Union::of(self).count(),
        }
    }

    /// The runs of a sparse sketch.
    pub fn runs(self) -> Option<impl Iterator<Item = Run>> {
        (self.encoding == Encoding::Sparse).then(|| sparse::runs(self.body()))
    }

    fn body(self) -> &'a [u8] {
        &self.bytes[HEADER_LEN..]
    }
}

/// A copy of a sketch that can change its length and encoding.
#[derive(Debug)]
pub struct SketchBuf {
    bytes: Vec<u8>,
    encoding: Encoding,
    max_sparse_len: usize,
}

impl SketchBuf {
    /// A sparse sketch turns dense rather than grow past `max_sparse_len` bytes, header included.
    pub fn new(sketch: Sketch, max_sparse_len: usize) -> Self {
        let mut bytes = Vec::with_capacity(sketch.bytes.len() + sparse::MAX_GROWTH);
        bytes.extend_from_slice(sketch.bytes);
        Self { bytes, encoding: sketch.encoding, max_sparse_len }
    }

    pub fn as_sketch(&self) -> Sketch<'_> {
        Sketch { bytes: &self.bytes, encoding: self.encoding }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Returns whether the observation raised a register.
    pub fn add(&mut self, observation: Observation) -> bool {
        if self.encoding == Encoding::Sparse {
            match sparse::raise(&mut self.bytes, observation, self.max_sparse_len) {
                Ok(raised) => return raised,
                Err(sparse::DoesNotFit) => self.make_dense(),
            }
        }
        add_to_dense(&mut self.bytes, observation)
    }

    /// Takes the registers of a union that includes this sketch. The result is dense if any part of the union was.
    pub fn raise_to(&mut self, union: &Union) {
        if union.has_dense_part() {
            self.pack(union);
        } else {
            union.sparse_observations().for_each(|observation| _ = self.add(observation));
        }
        mark_stale(&mut self.bytes);
    }

    pub fn make_dense(&mut self) {
        self.pack(&Union::of(self.as_sketch()));
    }

    fn pack(&mut self, union: &Union) {
        self.encoding = Encoding::Dense;
        self.bytes[ENCODING_AT] = Encoding::Dense as u8;
        self.bytes.resize(HEADER_LEN + dense::LEN, 0);
        union.write_dense(&mut self.bytes[HEADER_LEN..]);
    }
}
