//! Dunning's merging t-digest.
//!
//! Values wait in a buffer. When that is full, they and the old centroids are sorted, and neighbours are joined into
//! centroids that are heavy in the middle and light at the ends. Those answer all questions.
//!
//! Redis also compresses for each read, so what a digest becomes depends on when it was read. Here a read only leaves a
//! compressed *view* beside the data. The next write makes that the data, and says so in the log. So the answers are
//! Redis's, and yet the replicas, whose own reads count for nothing, stay equal to their primary.

mod estimate;
mod extension;
#[cfg(test)]
mod tests;

use std::f64::consts::TAU;
use std::sync::OnceLock;

use ruddle_types::Extended;

use crate::blocks::Blocks;
pub use estimate::Estimates;

/// `TDIGEST.INFO` and the ranks give the weight as an integer.
const MOST_WEIGHT: f64 = i64::MAX as f64;

/// A key that holds a digest.
pub type TDigest = Extended<Digest>;

/// So many values, at their mean.
#[derive(Clone, Copy, Debug, Default)]
struct Node {
    mean: f64,
    weight: f64,
}

/// A node in a sorted list.
#[derive(Clone, Copy, Debug, Default)]
struct Centroid {
    mean: f64,
    weight: f64,
    /// The weight of the centroids before it.
    before: f64,
}

/// The digest would hold more than 2^63 values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow;

/// The figures of `TDIGEST.INFO`.
pub struct Usage {
    pub merged_nodes: usize,
    pub unmerged_nodes: usize,
    pub merged_weight: f64,
    pub compressions: u64,
}

#[derive(Clone)]
pub struct Digest {
    /// At least 1. About half as many centroids are kept.
    compression: u64,
    min: f64,
    max: f64,
    weight: f64,
    compressions: u64,
    merged: Blocks<Centroid>,
    buffer: Blocks<Node>,
    /// What compressing would give. It is set only while the buffer has nodes.
    view: OnceLock<Blocks<Centroid>>,
}

/// The most nodes that a digest holds, as in Redis.
pub fn capacity(compression: u64) -> u64 {
    compression.saturating_mul(6).saturating_add(10)
}

/// Joins each of the sorted nodes to the one before it, if the result is light enough for its place.
///
/// Joining the result again changes nothing.
fn join(nodes: &[Node], total: f64, compression: f64) -> Vec<Centroid> {
    let scale = compression / (TAU * total * libm::log(total));
    let mut centroids: Vec<Centroid> = Vec::new();
    for &Node { mean, weight } in nodes {
        let Some(last) = centroids.last_mut() else {
            centroids.push(Centroid { mean, weight, before: 0.0 });
            continue;
        };
        let joined = last.weight + weight;
        let fits_at = |rank: f64| joined * scale <= rank / total * (1.0 - rank / total);
        if fits_at(last.before) && fits_at(last.before + joined) {
            let shift = (mean - last.mean) * weight / joined;
            // The difference of two large numbers can overflow, and rounding must not undo the order.
            let between = || last.mean * (last.weight / joined) + mean * (weight / joined);
            last.mean = if shift.is_finite() { last.mean + shift } else { between() }.clamp(last.mean, mean);
            last.weight = joined;
        } else {
            let before = last.before + last.weight;
            centroids.push(Centroid { mean, weight, before });
        }
    }
    centroids
}

/// Equal means keep their order, so it makes no difference whether some of the nodes were sorted before.
fn sort(nodes: &mut [Node]) {
    nodes.sort_by(|a, b| a.mean.partial_cmp(&b.mean).expect("means are finite"));
}

impl Digest {
    pub fn new(compression: u64) -> Self {
        let (merged, buffer, view) = Default::default();
        Self { compression, min: f64::MAX, max: f64::MIN, weight: 0.0, compressions: 0, merged, buffer, view }
    }

    pub fn compression(&self) -> u64 {
        self.compression
    }

    /// The number of values.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// NaN if there is no value.
    pub fn min(&self) -> f64 {
        if self.weight == 0.0 { f64::NAN } else { self.min }
    }

    pub fn max(&self) -> f64 {
        if self.weight == 0.0 { f64::NAN } else { self.max }
    }

    pub fn usage(&self) -> Usage {
        let (merged, unmerged_nodes) = self.view.get().map_or((&self.merged, self.buffer.len()), |view| (view, 0));
        let last = merged.len().checked_sub(1).map_or_else(Centroid::default, |index| merged[index]);
        let compressions = self.compressions.saturating_add(self.has_view().into());
        Usage { merged_nodes: merged.len(), unmerged_nodes, merged_weight: last.before + last.weight, compressions }
    }

    /// Whether it has been read since its last change, and reading needed a compression.
    pub fn has_view(&self) -> bool {
        self.view.get().is_some()
    }

    pub fn estimates(&self) -> Estimates<'_> {
        Estimates { digest: self, min: self.min, max: self.max, total: self.weight }
    }

    fn centroids(&self) -> &Blocks<Centroid> {
        if self.buffer.is_empty() { &self.merged } else { self.view.get_or_init(|| self.compressed()) }
    }

    fn sorted_nodes(&self) -> Vec<Node> {
        let mut nodes = Vec::with_capacity(self.merged.len() + self.buffer.len());
        nodes.extend(self.merged.iter().map(|&Centroid { mean, weight, .. }| Node { mean, weight }));
        nodes.extend(self.buffer.iter());
        sort(&mut nodes);
        nodes
    }

    fn is_full_with(&self, nodes: usize) -> bool {
        nodes as u64 + 1 >= capacity(self.compression)
    }

    fn compressed(&self) -> Blocks<Centroid> {
        let (nodes, mut compression) = (self.sorted_nodes(), self.compression as f64);
        loop {
            let centroids = join(&nodes, self.weight, compression);
            if !self.is_full_with(centroids.len()) || compression == 0.0 {
                return Blocks::from_fn(centroids.len(), |index| centroids[index]);
            }
            // Only a tiny digest of a vast weight gets here.
            compression = (compression / 2.0 * 1024.0).floor() / 1024.0;
        }
    }

    pub fn compress(&mut self) {
        if !self.buffer.is_empty() {
            self.merged = self.view.take().unwrap_or_else(|| self.compressed());
            self.buffer = Blocks::default();
            self.compressions = self.compressions.saturating_add(1);
        }
    }

    pub fn check_room_for(&self, weight: f64) -> Result<(), Overflow> {
        if self.weight + weight < MOST_WEIGHT { Ok(()) } else { Err(Overflow) }
    }

    /// Adds a finite value. A view is dropped, so whoever wants to keep it [compresses](Self::compress) first.
    pub fn add(&mut self, value: f64) {
        self.add_node(Node { mean: value, weight: 1.0 });
    }

    fn add_node(&mut self, node: Node) {
        if self.is_full_with(self.merged.len() + self.buffer.len()) {
            self.compress();
        }
        self.view.take();
        self.widen(node.mean);
        self.weight += node.weight;
        self.buffer.push(node);
    }

    /// `f64::min` leaves open which of 0 and -0 it gives, and replicas must agree.
    fn widen(&mut self, value: f64) {
        if value < self.min {
            self.min = value;
        }
        if value > self.max {
            self.max = value;
        }
    }

    pub fn merge(&mut self, other: &Self) -> Result<(), Overflow> {
        self.check_room_for(other.weight)?;
        self.compress();
        for &Centroid { mean, weight, .. } in other.centroids().iter() {
            self.add_node(Node { mean, weight });
        }
        if other.weight > 0.0 {
            self.widen(other.min);
            self.widen(other.max);
        }
        Ok(())
    }
}
