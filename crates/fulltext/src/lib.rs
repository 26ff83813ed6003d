//! Inverted indexes and their query language. Documents are numbers here: this crate knows no keys and no replies.
//!
//! Each folder uses only those before it: `text` cuts words, `index` stores them, `query` parses, and `matching` runs
//! a query on an index.

#![forbid(unsafe_code)]

mod geo;
mod highlight;
mod index;
mod matching;
mod paged;
pub mod query;
mod schema;
mod sorted;
pub mod text;

pub use geo::{Circle, Point};
pub use highlight::{Highlighter, Summary};
pub use index::{Analysis, DocId, InvertedIndex, Sizes, Space, TermId};
pub use matching::{Basis, Budget, Explanation, Matches, Plan, Scorer, TooLarge};
pub use paged::Paged;
pub use schema::{Field, FieldKind, FieldMask, MOST_FIELDS, MOST_TEXT_FIELDS, Schema, TextRules};
pub use sorted::Sorted;
