//! Taking a graph from a file, whose links may be anything.

use std::collections::HashSet;

use super::{Graph, MAX_LEVEL, MAX_LINKS};
use crate::{Space, Vector};

/// A longer list is not searched for each link that leads to it.
const LONGEST_SEARCHED_LIST: usize = 256;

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
            let lists = || (0..layer.len()).map(|row| (layer.node(row), layer.links(row)));
            let long_lists = lists().filter(|(_, links)| links.len() > LONGEST_SEARCHED_LIST);
            let in_long_lists: HashSet<(u32, u32)> =
                long_lists.flat_map(|(node, links)| links.iter().map(move |&link| (node, link))).collect();
            let is_linked = |from, to| match graph.links(from, number) {
                links if links.len() > LONGEST_SEARCHED_LIST => in_long_lists.contains(&(from, to)),
                links => links.contains(&to),
            };
            if !lists().all(|(node, links)| links.iter().all(|&link| is_linked(link, node))) {
                return Err(BadGraph);
            }
        }
        Ok(graph)
    }
}
