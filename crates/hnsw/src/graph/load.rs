//! Taking a graph from a file, whose links may be anything.

use super::{Graph, MAX_LEVEL, MAX_LINKS};
use crate::{Space, Vector};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadGraph;

/// Takes all nodes first, and then their links.
pub struct Loader(Graph);

impl Loader {
    pub fn new(space: Space, m: usize) -> Self {
        Self(Graph::new(space, m))
    }

    pub fn push(&mut self, vector: &Vector, level: usize) -> Result<u32, BadGraph> {
        if level > MAX_LEVEL {
            return Err(BadGraph);
        }
        Ok(self.0.push(vector, level))
    }

    /// Links of the same length keep their order.
    pub fn set_links(&mut self, node: u32, layer: usize, links: &[u32]) -> Result<(), BadGraph> {
        let graph = &mut self.0;
        let is_in_layer = |node: u32| node < graph.vectors.len() && (layer == 0 || graph.level(node) >= layer);
        let mut distinct = links.to_vec();
        distinct.push(node);
        distinct.sort_unstable();
        distinct.dedup();
        if links.len() > MAX_LINKS || distinct.len() <= links.len() || !distinct.into_iter().all(is_in_layer) {
            return Err(BadGraph);
        }
        let mut measured: Vec<_> = links.iter().map(|&link| (graph.between(node, link), link)).collect();
        measured.sort_by(|a, b| a.0.total_cmp(&b.0));
        graph.edit_links(node, layer, |links| *links = measured.iter().map(|&(_, link)| link).collect());
        Ok(())
    }

    /// Fails unless every link goes both ways.
    pub fn finish(self) -> Result<Graph, BadGraph> {
        let graph = self.0;
        for (number, layer) in graph.layers.iter().enumerate() {
            for row in 0..layer.len() {
                let node = layer.node(row);
                if !layer.links(row).iter().all(|&link| graph.links(link, number).contains(&node)) {
                    return Err(BadGraph);
                }
            }
        }
        Ok(graph)
    }
}
