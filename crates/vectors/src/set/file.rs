//! A set in Redis's files, with its graph.
//!
//! ```text
//! set:      dimension | count | quantization + (M << 8) | flags | if projected: input dimension, matrix | nodes
//! node:     name | attributes, if the flag is set | elements | how many numbers follow | id | level + (1 << 24) |
//!           a layer for each level from 0 | norm + (range << 32)
//! layer:    count | capacity | the ids linked to | index of the longest link + (its length << 32)
//! ```
//!
//! Norms, ranges and lengths are the bits of an `f32`.

use foldhash::HashMap;
use ruddle_hnsw::{BadGraph, Loader, MAX_M};
use ruddle_types::extension::{Damaged, FieldReader, FieldWriter};

use super::{NameOrder, Projection, Quantization, VectorSet};

const QUANTIZATIONS: [Quantization; 3] = [Quantization::None, Quantization::Q8, Quantization::Binary];

const HAS_PROJECTION: u64 = 1;
const HAS_ATTRIBUTES: u64 = 2;

/// Beside the level. A node without it has no record of its longest links.
const HAS_LONGEST_LINKS: u64 = 1 << 24;

const DAMAGED: Damaged = Damaged("a vector set is damaged");

fn bad_graph(_: BadGraph) -> Damaged {
    Damaged("the graph of a vector set is damaged")
}

fn high(bits: f32) -> u64 {
    u64::from(bits.to_bits()) << 32
}

pub fn save(set: &VectorSet, fields: &mut dyn FieldWriter) {
    let (graph, count) = (&set.graph, set.len() as u64);
    let quantization = QUANTIZATIONS.iter().take_while(|&&it| it != set.quantization()).count() as u64;
    let has_attributes = set.attribute_count > 0;
    let flags = u64::from(set.projection.is_some()) * HAS_PROJECTION + u64::from(has_attributes) * HAS_ATTRIBUTES;
    for number in [set.dimension() as u64, count, quantization | (graph.m() as u64) << 8, flags] {
        fields.unsigned(number);
    }
    if let Some(projection) = &set.projection {
        fields.unsigned(projection.input() as u64);
        fields.long_string(projection.byte_len(), &|range| projection.bytes(range));
    }
    // The highest id carries the number of additions.
    let id = |node: u32| Some(u64::from(node) + 1).filter(|&id| id < count).unwrap_or(set.additions.max(count));
    let mut numbers = Vec::new();
    for node in 0..count as u32 {
        fields.string(set.name(node));
        if has_attributes {
            fields.string(set.attributes(node).unwrap_or_default());
        }
        fields.string(graph.elements(node));
        let level = graph.level(node);
        numbers.extend([id(node), level as u64 | HAS_LONGEST_LINKS]);
        for layer in 0..=level {
            let links = graph.links(node, layer);
            numbers.extend([links.len() as u64, graph.capacity(layer).max(links.len()) as u64]);
            numbers.extend(links.iter().map(|&link| id(link)));
            let longest = |&link| high(graph.between(node, link).clamp(0.0, 2.0)) | (links.len() as u64 - 1);
            numbers.push(links.last().map_or(0, longest));
        }
        numbers.push(high(graph.range(node)) | u64::from(set.norm(node).to_bits()));
        fields.unsigned(numbers.len() as u64);
        numbers.drain(..).for_each(|number| fields.unsigned(number));
    }
}

pub fn load(fields: &mut dyn FieldReader) -> Result<VectorSet, Damaged> {
    let (dimension, count) = (fields.unsigned()? as usize, fields.unsigned()?);
    let (settings, flags) = (fields.unsigned()?, fields.unsigned()?);
    let m = (settings >> 8) as usize;
    let space = QUANTIZATIONS.get(settings as usize & 0xff).and_then(|it| it.space(dimension)).ok_or(DAMAGED)?;
    if count == 0 || !(2..=MAX_M).contains(&m) || flags & !(HAS_PROJECTION | HAS_ATTRIBUTES) != 0 {
        return Err(DAMAGED);
    }
    let mut set = VectorSet::new(space, m, None);
    if flags & HAS_PROJECTION != 0 {
        let input = fields.unsigned()? as usize;
        set.projection = Some(Projection::from_bytes(input, dimension, fields.string()?).ok_or(DAMAGED)?);
    }
    let (mut loader, mut links, mut elements) = (Loader::new(space, m), PendingLinks::default(), Vec::new());
    for _ in 0..count {
        let node = set.members.len();
        set.push_member(fields.string()?, 0.0);
        if flags & HAS_ATTRIBUTES != 0 {
            set.set_attributes(node, fields.string()?);
        }
        fields.string()?.clone_into(&mut elements);
        let mut numbers = Numbers { left: fields.unsigned()?, fields };
        let id = numbers.next()?;
        let level = links.read(node, id, &mut numbers)?;
        let scales = numbers.next()?;
        if numbers.left > 0 {
            return Err(DAMAGED);
        }
        let vector = space.vector_with_range(&elements, f32::from_bits((scales >> 32) as u32)).ok_or(DAMAGED)?;
        loader.push(&vector, level).map_err(bad_graph)?;
        set.members.get_mut(node)[0].norm = f32::from_bits(scales as u32);
        set.additions = set.additions.max(id);
    }
    links.give_to(&mut loader)?;
    set.graph = loader.finish().map_err(bad_graph)?;
    set.order = NameOrder::of(&set.members).ok_or(DAMAGED)?;
    Ok(set)
}

/// The counted numbers of one node.
struct Numbers<'a> {
    fields: &'a mut dyn FieldReader,
    left: u64,
}

impl Numbers<'_> {
    fn next(&mut self) -> Result<u64, Damaged> {
        self.left = self.left.checked_sub(1).ok_or(DAMAGED)?;
        self.fields.unsigned()
    }
}

/// Links name nodes that may come later, so they wait until all are read.
#[derive(Default)]
struct PendingLinks {
    nodes_by_id: HashMap<u64, u32>,
    /// The node, the layer and the length of each list in `ids`.
    lists: Vec<(u32, u8, usize)>,
    ids: Vec<u64>,
}

impl PendingLinks {
    /// Returns the node's level.
    fn read(&mut self, node: u32, id: u64, numbers: &mut Numbers) -> Result<usize, Damaged> {
        let word = numbers.next()?;
        let level = u8::try_from(word & !HAS_LONGEST_LINKS).map_err(|_| DAMAGED)?;
        if self.nodes_by_id.insert(id, node).is_some() {
            return Err(DAMAGED);
        }
        for layer in 0..=level {
            let (count, _capacity) = (numbers.next()?, numbers.next()?);
            for _ in 0..count {
                self.ids.push(numbers.next()?);
            }
            self.lists.push((node, layer, count as usize));
            if word & HAS_LONGEST_LINKS != 0 {
                numbers.next()?;
            }
        }
        Ok(level.into())
    }

    fn give_to(self, loader: &mut Loader) -> Result<(), Damaged> {
        let mut ids = self.ids.iter();
        for (node, layer, count) in self.lists {
            let links: Option<Vec<_>> = ids.by_ref().take(count).map(|id| self.nodes_by_id.get(id).copied()).collect();
            links.ok_or(BadGraph).and_then(|links| loader.set_links(node, layer.into(), &links)).map_err(bad_graph)?;
        }
        Ok(())
    }
}
