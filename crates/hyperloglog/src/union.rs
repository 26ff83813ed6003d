//! The register-wise maximum of sketches.

use multiversion::multiversion;

use super::dense::{self, GROUP_SIZE, GROUPS};
use super::estimate::{self, EMPTY_HISTOGRAM, HIGHEST_EXACT_RANK, Histogram};
use super::{Observation, REGISTERS, Sketch};

/// A byte a register. Register `i` is in plane `i % 4` at `i / 4`, so that the four registers of a dense group go to
/// the same lane of four vectors and need not be shuffled back into order.
#[repr(align(64))]
struct Planes([[u8; GROUPS]; GROUP_SIZE]);

pub struct Union {
    planes: Planes,
    has_dense_part: bool,
    /// A bit for each register that a sparse sketch has raised, and how often one has.
    raised: [u64; REGISTERS / 64],
    raises: usize,
}

/// So few registers are visited sooner one by one than all are with vector instructions.
const FEW_RAISES: usize = 512;

impl Default for Union {
    fn default() -> Self {
        Self { planes: Planes([[0; GROUPS]; GROUP_SIZE]), has_dense_part: false, raised: [0; _], raises: 0 }
    }
}

impl Union {
    #[inline]
    pub fn of(sketch: Sketch) -> Self {
        let mut union = Self::default();
        union.include(sketch);
        union
    }

    pub fn include(&mut self, sketch: Sketch) {
        let Some(runs) = sketch.runs() else {
            self.has_dense_part = true;
            return include_dense(&mut self.planes, sketch.body());
        };
        let mut start = 0;
        for run in runs {
            if run.rank > 0 {
                for index in start..start + run.len {
                    let rank = &mut self.planes.0[index % GROUP_SIZE][index / GROUP_SIZE];
                    *rank = run.rank.max(*rank);
                    self.raised[index / 64] |= 1 << (index % 64);
                }
                self.raises += run.len;
            }
            start += run.len;
        }
    }

    /// Estimates the number of distinct elements. At most `i64::MAX`.
    pub fn count(&self) -> u64 {
        if !self.has_dense_part && self.raises <= FEW_RAISES {
            let mut histogram = EMPTY_HISTOGRAM;
            self.sparse_observations().for_each(|observation| histogram[usize::from(observation.rank)] += 1);
            histogram[0] = REGISTERS as u32 - histogram.iter().sum::<u32>();
            return estimate::count(&histogram);
        }
        let Summary { weight, empty, highest } = summarize(&self.planes);
        if highest > HIGHEST_EXACT_RANK {
            return estimate::count(&self.histogram());
        }
        estimate::count_from_sum(weight as f64 / UNIT_WEIGHT as f64 - f64::from(empty), empty)
    }

    pub(super) fn histogram(&self) -> Histogram {
        let mut histogram = EMPTY_HISTOGRAM;
        for rank in self.ranks() {
            histogram[usize::from(rank)] += 1;
        }
        histogram
    }

    /// Every register, in order.
    pub fn ranks(&self) -> impl Iterator<Item = u8> {
        (0..REGISTERS).map(|index| self.rank(index))
    }

    fn rank(&self, index: usize) -> u8 {
        self.planes.0[index % GROUP_SIZE][index / GROUP_SIZE]
    }

    /// The registers that sparse sketches have raised, in order.
    pub(super) fn sparse_observations(&self) -> impl Iterator<Item = Observation> {
        self.raised.iter().enumerate().flat_map(move |(word, &(mut bits))| {
            std::iter::from_fn(move || {
                let index = word * 64 + bits.trailing_zeros() as usize;
                bits &= bits.checked_sub(1)?;
                Some(Observation { index, rank: self.rank(index) })
            })
        })
    }

    pub(super) fn has_dense_part(&self) -> bool {
        self.has_dense_part
    }

    pub(super) fn write_dense(&self, body: &mut [u8]) {
        write_dense(&self.planes, body);
    }
}

#[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
fn include_dense(planes: &mut Planes, body: &[u8]) {
    let [first, second, third, fourth] = &mut planes.0;
    let groups = &body.as_chunks().0[..GROUPS];
    for at in 0..GROUPS {
        let (a, b, c, d) = dense::unpack(&groups[at]);
        first[at] = first[at].max(a);
        second[at] = second[at].max(b);
        third[at] = third[at].max(c);
        fourth[at] = fourth[at].max(d);
    }
}

#[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
fn write_dense(planes: &Planes, body: &mut [u8]) {
    let [first, second, third, fourth] = &planes.0;
    let groups = &mut body.as_chunks_mut().0[..GROUPS];
    for at in 0..GROUPS {
        dense::pack(&mut groups[at], first[at], second[at], third[at], fourth[at]);
    }
}

const UNIT_WEIGHT: u64 = 1 << HIGHEST_EXACT_RANK;

struct Summary {
    /// The sum of 2^−rank over all registers, in fixed point.
    weight: u64,
    empty: u32,
    highest: u8,
}

/// What the estimate needs, in loops that vectorize. A histogram would stall on the few counters that most share.
#[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
fn summarize(planes: &Planes) -> Summary {
    let registers = planes.0.as_flattened();
    let (mut weight, mut empty, mut highest) = (0, 0u16, 0);
    for &rank in registers {
        weight += UNIT_WEIGHT >> (rank & 63);
    }
    for &rank in registers {
        empty += u16::from(rank == 0);
        highest = rank.max(highest);
    }
    Summary { weight, empty: empty.into(), highest }
}
