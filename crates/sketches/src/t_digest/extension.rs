//! What the rest of the server needs of a digest.
//!
//! ```text
//! stored: compression, min, max, capacity, merged nodes, unmerged nodes, compressions, merged weight, unmerged weight,
//!         the mean of each merged node, the weight of each
//! ```
//!
//! The format has no place for the buffer, so Redis compresses first. That is done here too, unless a log goes on from the
//! file: a replica's digest would then come to differ from its primary's. Such a file has all nodes in order, as if they
//! were merged, which to Redis is just a finer digest.

use ruddle_heap::Moves;
use ruddle_types::excerpt::Excerpt;
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format};

use super::{Digest, Node, capacity, sort};
use crate::blocks::{Blocks, relocate_part};
use crate::fields::{Digester, properties, redis_format};

const FORMAT: Format = redis_format(b"TDIS-TYPE", 0);

const DAMAGED: Damaged = Damaged("a t-digest is damaged");

impl Digest {
    fn settled(&self) -> Self {
        let mut clone = self.clone();
        clone.compress();
        clone
    }

    fn save_nodes(&self, fields: &mut dyn FieldWriter) {
        let nodes = self.sorted_nodes();
        for number in [self.compression as f64, self.min, self.max] {
            fields.double(number);
        }
        for number in [capacity(self.compression), nodes.len() as u64, 0, self.compressions] {
            fields.unsigned(number);
        }
        let (means, weights) = (nodes.iter().map(|node| node.mean), nodes.iter().map(|node| node.weight));
        for number in [self.weight, 0.0].into_iter().chain(means).chain(weights) {
            fields.double(number);
        }
    }
}

fn load_nodes(count: u64, fields: &mut dyn FieldReader) -> Result<Vec<Node>, Damaged> {
    let mut nodes = Vec::new();
    for _ in 0..count {
        nodes.push(Node { mean: fields.double()?, weight: 0.0 });
    }
    for node in &mut nodes {
        node.weight = fields.double()?;
        // Redis's own sums can overflow.
        node.mean = node.mean.clamp(f64::MIN, f64::MAX);
        if node.mean.is_nan() || node.weight < 1.0 || node.weight.fract() != 0.0 {
            return Err(DAMAGED);
        }
    }
    sort(&mut nodes);
    Ok(nodes)
}

impl Extension for Digest {
    const NAME: &str = "TDIS-TYPE";
    const PLURAL: &str = "t-digests";
    const READ_REQUEST: (&str, &[&str]) = ("tdigest.quantile", &["0.5"]);
    const FORMATS: &[Format] = &[FORMAT];

    fn load(_format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let (compression, min, max) = (fields.double()?, fields.double()?, fields.double()?);
        let (_capacity, count, _unmerged) = (fields.unsigned()?, fields.unsigned()?, fields.unsigned()?);
        let (compressions, weight, _unmerged_weight) = (fields.unsigned()?, fields.double()?, fields.double()?);
        let mut digest = Self { compressions, ..Self::new(compression as u64) };
        let is_valid = (1.0..1e15).contains(&compression) && min.is_finite() && max.is_finite();
        if !is_valid || count > capacity(digest.compression) {
            return Err(DAMAGED);
        }
        let nodes = load_nodes(count, fields)?;
        let (Some(first), Some(last)) = (nodes.first(), nodes.last()) else { return Ok(digest) };
        // Above 2^53 a sum depends on its order, and the stored one is the primary's.
        let sum: f64 = nodes.iter().map(|node| node.weight).sum();
        let weight = if sum > (1u64 << 53) as f64 && (weight / sum - 1.0).abs() < 1e-6 { weight } else { sum };
        digest.check_room_for(weight).map_err(|_| DAMAGED)?;
        (digest.min, digest.max, digest.weight) = (min, max, weight);
        digest.widen(first.mean);
        digest.widen(last.mean);
        digest.buffer = Blocks::from_fn(nodes.len(), |index| nodes[index]);
        let centroids = digest.compressed();
        if centroids.len() == nodes.len() {
            (digest.merged, digest.buffer) = (centroids, Blocks::default());
        }
        Ok(digest)
    }

    fn format(&self) -> Format {
        FORMAT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        if fields.is_final() { self.settled().save_nodes(fields) } else { self.save_nodes(fields) }
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        self.merged.unshare();
        self.buffer.unshare();
        self.view.take();
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        relocate_part(part, 3, |array, block| match array {
            0 => self.merged.relocate(block, moves),
            1 => self.buffer.relocate(block, moves),
            _ => self.view.get_mut().is_some_and(|view| view.relocate(block, moves)),
        })
    }

    fn heap_size(&self, _samples: usize) -> usize {
        self.merged.heap_size() + self.buffer.heap_size() + self.view.get().map_or(0, Blocks::heap_size)
    }

    fn free_effort(&self) -> usize {
        self.merged.block_count() + self.buffer.block_count()
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    /// It is the same after either way of saving.
    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        Self { compressions: 0, ..self.settled() }.save_nodes(&mut Digester::new(add));
    }

    fn length(&self) -> usize {
        self.weight as usize
    }

    /// It reads a clone, since a view would have its effect on the next write.
    fn excerpt(&self) -> Excerpt {
        let settled = self.settled();
        let quantile = |fraction| format!("{:?}", settled.estimates().quantile(fraction));
        properties([
            ("observations", self.weight.to_string()),
            ("compression", self.compression.to_string()),
            ("min", quantile(0.0)),
            ("median", quantile(0.5)),
            ("90th percentile", quantile(0.9)),
            ("99th percentile", quantile(0.99)),
            ("max", quantile(1.0)),
        ])
    }
}
