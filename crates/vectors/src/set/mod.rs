//! Named vectors with attributes, and the graph that finds the similar ones.
//!
//! A vector is stored at a length of one, so that its cosine with another is their inner product. Its old length, the
//! *norm*, is kept beside its name.

mod extension;
mod file;
mod handle;
mod order;
mod projection;
#[cfg(test)]
mod tests;

use std::ops::Bound;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ruddle_heap::SharedThin;
use ruddle_hnsw::{Element, Graph, Metric, Rows, Space, Vector};
use xxhash_rust::xxh3::xxh3_64;

pub use handle::Handle;
use order::NameOrder;
pub use projection::Projection;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantization {
    None,
    Q8,
    Binary,
}

impl Quantization {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "f32",
            Self::Q8 => "int8",
            Self::Binary => "bin",
        }
    }

    /// `None` for a dimension that no set may have.
    pub fn space(self, dimension: usize) -> Option<Space> {
        let element = match self {
            Self::None => Element::F32,
            Self::Q8 => Element::Q8,
            Self::Binary => Element::Binary,
        };
        Space::new(dimension, element, Metric::InnerProduct)
    }
}

/// What a node has besides its vector and links. Only an unused row lacks the name.
#[derive(Clone, Default)]
struct Member {
    name: Option<SharedThin>,
    attributes: Option<SharedThin>,
    norm: f32,
}

impl Member {
    fn strings(&mut self) -> impl Iterator<Item = &mut SharedThin> {
        self.name.iter_mut().chain(&mut self.attributes)
    }
}

fn name_of(members: &Rows<Member>, node: u32) -> &[u8] {
    members.get(node)[0].name.as_deref().unwrap_or_default()
}

/// A vector as a set stores it.
pub struct Embedding {
    pub vector: Vector,
    pub norm: f32,
}

#[derive(Clone)]
pub struct VectorSet {
    graph: Graph,
    /// By node.
    members: Rows<Member>,
    order: NameOrder,
    projection: Option<Projection>,
    attribute_count: usize,
    /// Of all names and attributes.
    string_bytes: usize,
    /// Tells the sets of one process apart, for `VINFO`.
    id: u64,
    /// How many vectors were ever stored, for `VINFO`.
    additions: u64,
}

impl VectorSet {
    pub fn new(space: Space, m: usize, projection: Option<Projection>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            graph: Graph::new(space, m),
            members: Rows::new(1, 6 << 10),
            order: NameOrder::new(),
            projection,
            attribute_count: 0,
            string_bytes: 0,
            id: NEXT_ID.fetch_add(1, Relaxed),
            additions: 0,
        }
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn len(&self) -> usize {
        self.graph.len()
    }

    pub fn dimension(&self) -> usize {
        self.graph.space().dimension()
    }

    pub fn quantization(&self) -> Quantization {
        match self.graph.space().element() {
            Element::Q8 => Quantization::Q8,
            Element::Binary => Quantization::Binary,
            _ => Quantization::None,
        }
    }

    pub fn projection(&self) -> Option<&Projection> {
        self.projection.as_ref()
    }

    pub fn attribute_count(&self) -> usize {
        self.attribute_count
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn additions(&self) -> u64 {
        self.additions
    }

    pub fn find(&self, name: &[u8]) -> Option<u32> {
        self.order.range_from(&self.members, Bound::Included(name)).next().filter(|&node| self.name(node) == name)
    }

    /// In the order of their bytes.
    pub fn names_from(&self, start: Bound<&[u8]>) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.order.range_from(&self.members, start).map(|node| self.name(node))
    }

    pub fn name(&self, node: u32) -> &[u8] {
        name_of(&self.members, node)
    }

    pub fn attributes(&self, node: u32) -> Option<&[u8]> {
        self.members.get(node)[0].attributes.as_deref()
    }

    pub fn norm(&self, node: u32) -> f32 {
        self.members.get(node)[0].norm
    }

    /// The vector that was added, as nearly as it can be told.
    pub fn values(&self, node: u32) -> Vec<f32> {
        let norm = if self.quantization() == Quantization::Binary { 1.0 } else { self.norm(node) };
        self.graph.space().values(&self.graph.vector(node)).into_iter().map(|value| value as f32 * norm).collect()
    }

    /// Normalises and quantizes values of the set's own dimension.
    pub fn embed(&self, mut values: Vec<f32>) -> Embedding {
        let norm = norm(&values);
        for value in &mut values {
            *value /= norm;
        }
        Embedding { vector: self.graph.space().vector_from_f32(&values).expect("the dimension was checked"), norm }
    }

    /// Adds a member, or gives it another vector. Returns its node.
    pub fn put(&mut self, name: &[u8], embedding: &Embedding, ef: usize) -> u32 {
        self.additions = self.additions.saturating_add(1);
        let mut attributes = None;
        if let Some(node) = self.find(name) {
            if self.graph.holds(node, &embedding.vector) {
                self.members.get_mut(node)[0].norm = embedding.norm;
                return node;
            }
            attributes = self.members.get(node)[0].attributes.clone();
            self.remove(node);
        }
        let node = self.graph.insert(&embedding.vector, xxh3_64(name), ef);
        self.push_member(name, embedding.norm);
        self.replace_attributes(node, attributes);
        self.order.insert(&self.members, node);
        node
    }

    fn push_member(&mut self, name: &[u8], norm: f32) {
        let name = SharedThin::concat(&[name]);
        self.string_bytes += name.heap_size();
        self.members.push()[0] = Member { name: Some(name), attributes: None, norm };
    }

    /// An empty string removes them.
    pub fn set_attributes(&mut self, node: u32, text: &[u8]) {
        self.replace_attributes(node, (!text.is_empty()).then(|| SharedThin::concat(&[text])));
    }

    fn replace_attributes(&mut self, node: u32, new: Option<SharedThin>) {
        if let Some(new) = &new {
            self.attribute_count += 1;
            self.string_bytes += new.heap_size();
        }
        if let Some(old) = std::mem::replace(&mut self.members.get_mut(node)[0].attributes, new) {
            self.attribute_count -= 1;
            self.string_bytes -= old.heap_size();
        }
    }

    /// The last node takes the number of this one.
    pub fn remove(&mut self, node: u32) {
        self.replace_attributes(node, None);
        self.string_bytes -= self.members.get(node)[0].name.as_ref().map_or(0, SharedThin::heap_size);
        self.order.remove(&self.members, node);
        let last = self.members.len() - 1;
        if node != last {
            self.order.renumber(&self.members, last, node);
        }
        self.members.swap_remove(node);
        self.graph.swap_remove(node);
    }
}

/// The length of a vector, or 1 for one of zeros. It is not finite if a value is not.
fn norm(values: &[f32]) -> f32 {
    // This order of adding gives the digits that Redis gives.
    let (groups, rest) = values.as_chunks();
    let sum = groups.iter().fold(0.0, |sum, [a, b, c, d]| sum + (a * a + b * b + c * c + d * d));
    let sum = rest.iter().fold(sum, |sum, value| sum + value * value);
    if sum.is_normal() {
        return sum.sqrt();
    }
    let norm = values.iter().map(|&value| f64::from(value) * f64::from(value)).sum::<f64>().sqrt() as f32;
    if norm == 0.0 { 1.0 } else { norm }
}
