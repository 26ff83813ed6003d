//! What an index knows of its fields, as far as analysis and queries need it.

use rpds::RedBlackTreeMapSync;

use crate::text::{Language, StopWords};

pub const MOST_FIELDS: usize = 1024;
pub const MOST_TEXT_FIELDS: usize = 128;

/// One bit for each slot of a text field.
pub type FieldMask = u128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldKind {
    /// `slot` counts the text fields alone.
    Text {
        slot: u8,
        weight: f32,
        is_stemmed: bool,
    },
    Tag {
        separator: Option<u8>,
        is_case_sensitive: bool,
    },
    Numeric,
    Geo,
    /// Vectors are indexed elsewhere. Queries name them.
    Vector,
}

impl FieldKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text { .. } => "TEXT",
            Self::Tag { .. } => "TAG",
            Self::Numeric => "NUMERIC",
            Self::Geo => "GEO",
            Self::Vector => "VECTOR",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: Vec<u8>,
    pub kind: FieldKind,
    pub is_indexed: bool,
    pub indexes_empty: bool,
    pub indexes_missing: bool,
}

impl Field {
    pub fn new(name: &[u8], kind: FieldKind) -> Self {
        Self { name: name.into(), kind, is_indexed: true, indexes_empty: false, indexes_missing: false }
    }

    /// Its bit, if it is a text field.
    pub fn mask(&self) -> FieldMask {
        if let FieldKind::Text { slot, .. } = self.kind { 1 << slot } else { 0 }
    }
}

/// What the server's settings say about the texts of documents.
#[derive(Clone, Copy, Debug)]
pub struct TextRules {
    /// In bytes.
    pub shortest_stemmed: usize,
    /// The positions between two values of one field, which keep phrases from spanning them.
    pub gap_between_values: u32,
}

impl Default for TextRules {
    fn default() -> Self {
        Self { shortest_stemmed: 4, gap_between_values: 100 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub fields: Vec<Field>,
    pub stop_words: StopWords,
    pub language: Language,
    pub text_rules: TextRules,
    /// For a word in lower case, the ids of its groups. Each new group makes a copy of the schema, which shares this.
    pub synonyms: RedBlackTreeMapSync<Vec<u8>, Vec<Vec<u8>>>,
}

impl Schema {
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    /// The text fields that are `chosen`.
    pub fn mask(&self, chosen: impl Fn(&Field) -> bool) -> FieldMask {
        self.fields.iter().filter(|field| chosen(field)).fold(0, |mask, field| mask | field.mask())
    }

    pub(crate) fn synonym_groups(&self, word: &[u8]) -> &[Vec<u8>] {
        self.synonyms.get(word).map_or(&[], Vec::as_slice)
    }
}
