//! What an index covers, and how it reads a key.

mod parse;
mod vector;

use std::sync::Arc;

use ruddle_aggregate::Expression;
use ruddle_fulltext::{FieldKind, Schema};
pub use vector::VectorSpec;

use crate::Accessor;

pub type Words = Vec<Vec<u8>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Hash,
    Json,
}

/// What a field of the schema has to do with keys.
#[derive(Clone)]
pub struct Attribute {
    /// A hash field or a JSON path.
    pub identifier: Vec<u8>,
    pub is_sortable: bool,
    /// Whether it is sorted as it is, and not in lower case.
    pub is_unnormalized: bool,
    pub has_suffix_trie: bool,
    pub(crate) accessor: Accessor,
    pub vector: Option<VectorSpec>,
}

/// A part of a document that an option names.
#[derive(Clone)]
pub(crate) struct Special {
    pub name: Vec<u8>,
    pub accessor: Accessor,
}

/// The expression that says whether a key belongs in an index.
#[derive(Clone)]
pub(crate) struct Filter {
    pub expression: Vec<u8>,
    pub test: Arc<Expression>,
    /// `None` stands for the key's name.
    pub inputs: Vec<Option<Accessor>>,
}

#[derive(Clone, Default)]
pub struct Definition {
    pub source: Source,
    pub schema: Schema,
    /// One for each field of the schema.
    pub attributes: Vec<Attribute>,
    pub(crate) prefixes: Words,
    pub(crate) filter: Option<Filter>,
    pub(crate) default_score: f64,
    pub(crate) language_field: Option<Special>,
    pub(crate) score_field: Option<Special>,
    pub(crate) payload_field: Option<Special>,
    /// The seconds without use after which the index and its keys go.
    pub(crate) lifetime: Option<u64>,
    /// The options that are a single word.
    pub(crate) flags: Vec<&'static str>,
    pub(crate) indexes_all: bool,
    pub(crate) has_own_stop_words: bool,
    pub(crate) skips_initial_scan: bool,
    /// The arguments of `FT.CREATE` after the name, and then those of each `FT.ALTER` after `ADD`.
    pub(crate) history: Vec<Words>,
    /// It rises with each change, so that a key that has stayed the same is indexed again.
    pub(crate) revision: u64,
}

impl Definition {
    pub(crate) fn covers(&self, key: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| key.starts_with(prefix))
    }

    pub(crate) fn has_flag(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    /// Reads an attribute by its name, and otherwise a hash field or a JSON path.
    pub fn accessor(&self, name: &[u8]) -> Accessor {
        match self.schema.find(name) {
            Some(field) => self.attributes[field].accessor.clone(),
            None if self.source == Source::Json && !name.starts_with(b"$") => Accessor::NOTHING,
            None => Accessor::new(self.source, name).unwrap_or(Accessor::NOTHING),
        }
    }

    /// The first field that reads this hash field or JSON path.
    pub(crate) fn field_at(&self, identifier: &[u8]) -> Option<usize> {
        self.attributes.iter().position(|attribute| attribute.identifier == identifier)
    }

    /// Whether the index has each document's value of a field.
    pub fn has_column(&self, field: usize) -> bool {
        let spec = &self.schema.fields[field];
        self.attributes[field].is_sortable || spec.kind == FieldKind::Numeric && spec.is_indexed
    }

    pub(crate) fn add_synonyms(&mut self, group: &[u8], words: &[&[u8]]) {
        for word in words {
            let word = ruddle_fulltext::text::lowercase(word);
            match self.schema.synonyms.get_mut(&word) {
                Some(groups) if groups.iter().any(|known| known == group) => {}
                Some(groups) => groups.push(group.to_vec()),
                None => self.schema.synonyms.insert_mut(word, vec![group.to_vec()]),
            }
        }
        self.revision += 1;
    }
}
