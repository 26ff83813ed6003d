//! Coarse copies of `f32` vectors, at a byte for each element.
//!
//! A search spends its time waiting for vectors to come from memory, and most of them turn out too far. A copy knows how
//! much it has lost, so two copies give a distance that their vectors cannot be under. A search reads a vector only if
//! that leaves it a chance, and so finds the same nodes as without the copies.
//!
//! ```text
//! a copy:  | signed bytes | what 1 stands for | the vector's length | the length of what was lost |    (three f64)
//! ```

use crate::space::round_to_byte;
use crate::{Element, Metric, Space, kernels};

const FACTS_LEN: usize = 3 * size_of::<f64>();

/// A shorter vector comes from memory nearly as fast as its copy.
const LEAST_DIMENSION: usize = 128;

/// More than the relative error of a sum of `f32` at the largest dimension.
const ROUNDING: f64 = 2e-4;

/// `None` if such vectors gain nothing from copies.
pub fn copy_len(space: &Space) -> Option<usize> {
    (space.element() == Element::F32 && space.dimension() >= LEAST_DIMENSION).then_some(space.dimension() + FACTS_LEN)
}

pub fn copy_of(elements: &[u8]) -> Vec<u8> {
    let values = || elements.as_chunks::<4>().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let range = f32::from_bits(values().fold(0u32, |most, value| value.abs().to_bits().max(most)));
    let (scale, step) = (127.0 / range, f64::from(range) / 127.0);
    let mut copy = Vec::with_capacity(elements.len() / 4 + FACTS_LEN);
    copy.extend(values().map(|value| round_to_byte(value * scale)));
    let (mut whole, mut lost) = (0.0f64, 0.0f64);
    for (value, byte) in values().map(f64::from).zip(&copy) {
        let error = value - step * f64::from(byte.cast_signed());
        whole += value * value;
        lost += error * error;
    }
    let length = whole.sqrt();
    for fact in [step, length, lost.sqrt() + ROUNDING * length] {
        copy.extend(fact.to_le_bytes());
    }
    copy
}

#[inline(always)]
fn parts(copy: &[u8]) -> (&[u8], [f64; 3]) {
    let (bytes, facts) = copy.split_at(copy.len() - FACTS_LEN);
    let facts = facts.as_chunks::<8>().0;
    (bytes, [f64::from_le_bytes(facts[0]), f64::from_le_bytes(facts[1]), f64::from_le_bytes(facts[2])])
}

/// The vectors of two copies are at least so far apart. It is NaN if the copies cannot tell.
#[inline(always)]
pub fn least_distance(metric: Metric, a: &[u8], b: &[u8]) -> f32 {
    let (a, [a_step, a_length, a_lost]) = parts(a);
    let (b, [b_step, b_length, b_lost]) = parts(b);
    // By the Cauchy-Schwarz inequality.
    let most_dot =
        a_step * b_step * f64::from(kernels::dot_i8(a, b)) + a_lost * b_length + (a_length + a_lost) * b_lost;
    let least = match metric {
        Metric::L2 => (a_length * a_length + b_length * b_length - 2.0 * most_dot) * (1.0 - ROUNDING),
        Metric::InnerProduct => 1.0 - most_dot,
        Metric::Cosine => 1.0 - most_dot / (a_length * b_length),
    };
    least as f32
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::{Graph, Vector};

    const METRICS: [Metric; 3] = [Metric::L2, Metric::InnerProduct, Metric::Cosine];

    /// Some are zero, some lie close together far from the origin, and some have one value that dwarfs the others.
    fn awkward_vector(space: &Space, random: &mut Rng) -> Vector {
        let (size, offset) =
            ([0.0f32, 1e-3, 1.0, 1.0, 50.0][random.usize(..5)], [0.0f32, 0.0, 100.0][random.usize(..3)]);
        let mut values: Vec<f32> = (0..space.dimension()).map(|_| offset + size * (random.f32() - 0.5)).collect();
        values[0] *= [1.0f32, 1.0, 1000.0][random.usize(..3)];
        space.vector_from_f32(&values).unwrap()
    }

    #[test]
    fn the_bound_is_close_to_the_distance() {
        let mut random = Rng::with_seed(1);
        for metric in METRICS {
            let space = Space::new(200, Element::F32, metric).unwrap();
            let [a, b] = [(); 2].map(|()| {
                let values: Vec<f32> = (0..200).map(|_| (random.f32() - 0.5) / 4.0).collect();
                space.vector_from_f32(&values).unwrap()
            });
            let least = least_distance(metric, &copy_of(space.elements(&a.0)), &copy_of(space.elements(&b.0)));
            assert!((0.0..0.03).contains(&(space.distance(&a, &b) as f32 - least)), "{metric:?}");
        }
    }

    #[test]
    fn copies_change_no_link_and_no_result() {
        let mut random = Rng::with_seed(2);
        for metric in METRICS {
            let space = Space::new(130, Element::F32, metric).unwrap();
            let (mut plain, mut fast) = (Graph::new(space, 4), Graph::new(space, 4).with_coarse_copies());
            for seed in 0..800 {
                let vector = awkward_vector(&space, &mut random);
                assert_eq!(plain.nearest(&vector, 5, 8, None, 0), fast.nearest(&vector, 5, 8, None, 0));
                let removed = random.u32(..=plain.len() as u32);
                for graph in [&mut plain, &mut fast] {
                    graph.insert(&vector, seed, 12);
                    if seed % 4 == 3 {
                        graph.swap_remove(removed);
                    }
                }
            }
            assert!(fast.heap_size() > plain.heap_size());
            assert!((0..plain.len() as u32).all(|node| plain.links(node, 0) == fast.links(node, 0)));
        }
    }
}
