//! What happens to the results of a search before they are sent: expressions, grouping, sorting and rank fusion.
//!
//! It knows no index and no key. [`Clauses`] reads the steps of a request, and makes a [`Pipeline`] of them. The pipeline
//! says which fields it needs, and pulls rows from a [`Source`] only as its own rows are asked for, so a cursor can rest
//! between any two.

#![forbid(unsafe_code)]

mod error;
mod expression;
pub mod fusion;
mod pipeline;
mod value;
mod words;

pub use error::{Error, Result};
pub use expression::{Expression, MATCHED_TERMS, Parameters};
pub use pipeline::{Budget, Clauses, Given, Input, Inputs, Limits, Pipeline, Row, Schema, Source, Stage, StageKind};
pub use value::{Text, Value, number_text};
pub use words::Words;
