//! Makes one ranking of those of a text search and a vector search.

use std::hash::Hash;

use indexmap::IndexMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Each ranking adds 1 / (constant + rank), where the best has rank 1.
    ReciprocalRank { constant: f64 },
    /// Each ranking adds its score times its weight.
    Linear { weights: [f64; 2] },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fused<K> {
    pub key: K,
    pub score: f64,
    /// The score in each ranking that has the key.
    pub parts: [Option<f64>; 2],
}

/// Rankings have their best first, and so has the result. Equal scores keep the order in which the keys were met.
pub fn fuse<K: Hash + Eq>(method: Method, rankings: [Vec<(K, f64)>; 2]) -> Vec<Fused<K>> {
    let mut scores: IndexMap<K, (f64, [Option<f64>; 2])> = IndexMap::new();
    for (side, ranking) in rankings.into_iter().enumerate() {
        for (place, (key, score)) in ranking.into_iter().enumerate() {
            let (sum, parts) = scores.entry(key).or_default();
            parts[side] = Some(score);
            *sum += match method {
                Method::ReciprocalRank { constant } => 1.0 / (constant + (place + 1) as f64),
                Method::Linear { weights } => weights[side] * score,
            };
        }
    }
    let mut fused: Vec<_> = scores.into_iter().map(|(key, (score, parts))| Fused { key, score, parts }).collect();
    fused.sort_by(|a, b| b.score.total_cmp(&a.score));
    fused
}
