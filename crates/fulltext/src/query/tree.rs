//! A parsed query, with its parameters filled in and its words expanded.

use std::ops::RangeInclusive;

use crate::index::key_of;
use crate::{Circle, FieldMask, Space};

#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// It is absent if the query has only stop words, and then nothing matches.
    pub root: Option<Node>,
    /// The ranges, and last the `KNN` clause if there is one. That takes the nearest of what the root matches.
    pub vectors: Vec<VectorClause>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub weight: f64,
}

#[derive(Clone, Debug)]
pub enum Kind {
    All,
    Nothing,
    /// `is_expansion` marks the stems and synonyms that stand beside a word of the query.
    Term {
        space: Space,
        text: Vec<u8>,
        fields: FieldMask,
        is_expansion: bool,
    },
    Words {
        pattern: Pattern,
        fields: FieldMask,
    },
    Tags {
        field: usize,
        patterns: Vec<Pattern>,
    },
    Numeric {
        field: usize,
        range: NumericRange,
    },
    Geo {
        field: usize,
        circle: Circle,
    },
    Missing {
        field: usize,
    },
    /// The documents in one of the lists that the [plan](crate::Plan) is given. Those of vector ranges come first.
    Listed(usize),
    /// `slop` is how many other words may stand among those of the children. A phrase also lies in one field.
    Intersection {
        children: Vec<Node>,
        slop: Option<u32>,
        is_in_order: bool,
        is_phrase: bool,
    },
    Union(Vec<Node>),
    Not(Box<Node>),
    Optional(Box<Node>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    Exact(Vec<u8>),
    Prefix(Vec<u8>),
    Suffix(Vec<u8>),
    Infix(Vec<u8>),
    Wildcard(Vec<Symbol>),
    /// With the largest Levenshtein distance.
    Fuzzy(Vec<u8>, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Byte(u8),
    AnyLetter,
    AnyLetters,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NumericRange {
    pub min: f64,
    pub max: f64,
    pub excludes_min: bool,
    pub excludes_max: bool,
}

impl NumericRange {
    pub(crate) fn keys(&self) -> RangeInclusive<u64> {
        key_of(self.min) + u64::from(self.excludes_min)..=key_of(self.max) - u64::from(self.excludes_max)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Nearest(usize),
    Within(f64),
}

/// How to find the nearest vectors among the documents of a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HybridPolicy {
    /// Search the graph, and pass over what the filter refuses.
    Batches,
    /// Measure each document of the filter.
    BruteForce,
}

#[derive(Clone, Debug)]
pub struct VectorClause {
    pub field: usize,
    pub reach: Reach,
    pub blob: Vec<u8>,
    pub parameter: Vec<u8>,
    /// The name under which a reply has the distance.
    pub distance_name: Option<Vec<u8>>,
    pub ef_runtime: Option<usize>,
    pub epsilon: Option<f64>,
    pub policy: Option<HybridPolicy>,
    pub batch_size: Option<usize>,
}

impl From<Kind> for Node {
    fn from(kind: Kind) -> Self {
        Self { kind, weight: 1.0 }
    }
}

impl Node {
    pub fn intersection(children: Vec<Node>) -> Self {
        Kind::Intersection { children, slop: None, is_in_order: false, is_phrase: false }.into()
    }

    /// Visits the leaves. Those under a negation count only `with_negated`.
    pub fn each_leaf<'a>(&'a self, with_negated: bool, visit: &mut impl FnMut(&'a Kind)) {
        match &self.kind {
            Kind::Intersection { children, .. } | Kind::Union(children) => {
                for child in children {
                    child.each_leaf(with_negated, visit);
                }
            }
            Kind::Not(_) if !with_negated => {}
            Kind::Not(child) | Kind::Optional(child) => child.each_leaf(with_negated, visit),
            leaf => visit(leaf),
        }
    }

    /// Whether words can add to the score of a match.
    pub fn has_text(&self) -> bool {
        let mut has_text = false;
        self.each_leaf(false, &mut |leaf| has_text |= matches!(leaf, Kind::Term { .. } | Kind::Words { .. }));
        has_text
    }
}

impl Tree {
    pub fn nearest(&self) -> Option<&VectorClause> {
        self.vectors.last().filter(|clause| matches!(clause.reach, Reach::Nearest(_)))
    }

    /// The plain words of the query, in order.
    pub fn words(&self) -> Vec<&[u8]> {
        let mut words = Vec::new();
        if let Some(root) = &self.root {
            root.each_leaf(true, &mut |leaf| {
                if let Kind::Term { text, is_expansion: false, .. } = leaf {
                    words.push(&text[..]);
                }
            });
        }
        words
    }

    /// Lets only those documents match that also match `filter`.
    pub fn restrict(&mut self, filter: Kind) {
        self.root = self.root.take().map(|root| match root.kind {
            Kind::All => filter.into(),
            _ => Node::intersection(vec![root, filter.into()]),
        });
    }
}
