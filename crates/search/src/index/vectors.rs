//! The vectors of one field, by document.

use ruddle_fulltext::query::{HybridPolicy, VectorClause};
use ruddle_fulltext::{Budget, DocId, Paged, Sorted};
use ruddle_heap::{Heap, HeapVec};
use ruddle_hnsw::{Algorithm, Neighbor, Vector};

use crate::definition::VectorSpec;

/// About how many vectors a search of the graph measures for each candidate that it keeps.
const MEASURED_PER_CANDIDATE: usize = 40;

/// Documents and their distances, in the order of the documents.
pub type Distances = Vec<(DocId, f64)>;

/// Which vectors a document has, where it can have several. Otherwise a vector has the id of its document.
struct Owners {
    by_vector: Paged<DocId>,
    by_document: Sorted<(DocId, u32)>,
    unused: HeapVec<u32>,
}

pub struct Vectors {
    spec: VectorSpec,
    index: ruddle_hnsw::Index,
    owners: Option<Owners>,
}

impl Vectors {
    pub fn new(spec: VectorSpec, are_single: bool) -> Self {
        let (by_vector, unused) = (Paged::default(), HeapVec::new_in(Heap));
        let owners = (!are_single).then(|| Owners { by_vector, by_document: Sorted::default(), unused });
        Self { spec, index: ruddle_hnsw::Index::new(spec.space, spec.algorithm), owners }
    }

    pub fn size(&self) -> usize {
        self.index.heap_size()
    }

    fn owner(&self, id: u32) -> DocId {
        self.owners.as_ref().map_or(id, |owners| owners.by_vector[id as usize])
    }

    fn ids_of(&self, doc: DocId) -> impl Iterator<Item = u32> {
        let listed = self.owners.iter().flat_map(move |owners| owners.by_document.iter_from(move |it| it.0 < doc));
        listed.take_while(move |it| it.0 == doc).map(|it| it.1).chain(self.owners.is_none().then_some(doc))
    }

    /// Gives a document these vectors in place of those that it had. One that stays the same keeps its links.
    pub fn set<'v>(&mut self, doc: DocId, mut vectors: impl Iterator<Item = &'v Vector>) {
        for id in Vec::from_iter(self.ids_of(doc)) {
            if let Some(vector) = vectors.next() {
                self.index.insert(id, vector);
            } else if self.index.remove(id)
                && let Some(owners) = &mut self.owners
            {
                owners.by_document.remove(|other| *other < (doc, id));
                owners.unused.push(id);
            }
        }
        let Some(owners) = &mut self.owners else { return };
        for vector in vectors {
            let id = owners.unused.pop().unwrap_or(owners.by_vector.len() as u32);
            *owners.by_vector.reach(id as usize, || 0) = doc;
            owners.by_document.insert((doc, id), |other| *other < (doc, id));
            self.index.insert(id, vector);
        }
    }

    /// A document is as near as its nearest vector.
    pub fn distance(&self, query: &Vector, doc: DocId) -> Option<f64> {
        self.ids_of(doc).filter_map(|id| self.index.distance(query, id)).min_by(f64::total_cmp)
    }

    fn by_document(&self, neighbors: &[Neighbor]) -> Distances {
        let mut found = Vec::from_iter(neighbors.iter().map(|it| (self.owner(it.id), it.distance)));
        found.sort_unstable_by(|left, right| left.0.cmp(&right.0).then(left.1.total_cmp(&right.1)));
        found.dedup_by_key(|it| it.0);
        found
    }

    /// What measuring one vector counts for in a budget.
    fn steps(&self) -> usize {
        self.spec.space.dimension() / 16 + 1
    }

    pub fn within(&self, clause: &VectorClause, query: &Vector, radius: f64, budget: &Budget) -> Distances {
        let (epsilon, steps) = (clause.epsilon.unwrap_or(self.spec.epsilon), self.steps());
        self.by_document(&self.index.within(query, radius, epsilon, Some(&mut |_| budget.spend(steps))))
    }

    /// The nearest documents among those that are listed in order, or among all.
    pub fn nearest(
        &self,
        clause: &VectorClause,
        query: &Vector,
        count: usize,
        among: Option<&[DocId]>,
        budget: &Budget,
    ) -> Distances {
        let mut asked = count.min(self.index.len());
        loop {
            let neighbors = self.nearest_vectors(clause, query, asked, among, budget);
            let mut found = self.by_document(&neighbors);
            if found.len() > count {
                found.sort_by(|left, right| left.1.total_cmp(&right.1));
                found.truncate(count);
                found.sort_unstable_by_key(|it| it.0);
            }
            if found.len() == count || neighbors.len() < asked || asked == self.index.len() {
                return found;
            }
            // Some documents had several of those vectors.
            asked = (asked * 4).min(self.index.len());
        }
    }

    fn nearest_vectors(
        &self,
        clause: &VectorClause,
        query: &Vector,
        count: usize,
        among: Option<&[DocId]>,
        budget: &Budget,
    ) -> Vec<Neighbor> {
        let (len, steps) = (self.index.len(), self.steps());
        let ef =
            clause.ef_runtime.unwrap_or(self.spec.ef_runtime).max(clause.batch_size.unwrap_or(0)).max(count).min(len);
        // Among a share of the documents, a search of the graph goes that many times as far.
        let graph_cost = |candidates: usize| (ef * MEASURED_PER_CANDIDATE).saturating_mul(len) / candidates.max(1);
        let candidates = among.map_or(len, <[DocId]>::len);
        let is_exact = match (self.spec.algorithm, clause.policy) {
            (Algorithm::Flat, _) | (_, Some(HybridPolicy::BruteForce)) => true,
            (_, Some(HybridPolicy::Batches)) => false,
            (_, None) => candidates <= graph_cost(candidates),
        };
        match (among, is_exact) {
            _ if count == 0 => Vec::new(),
            (None, true) => self.index.nearest_exact(query, count, Some(&mut |_| budget.spend(steps))),
            (None, false) => self.index.nearest(query, count, ef, None),
            (Some(docs), true) => {
                let mut ids = docs.iter().flat_map(|&doc| self.ids_of(doc)).take_while(|_| budget.spend(steps));
                self.index.nearest_among(query, count, &mut ids)
            }
            (Some(docs), false) => {
                self.index.nearest(query, count, ef, Some(&mut |id| docs.binary_search(&self.owner(id)).is_ok()))
            }
        }
    }
}
