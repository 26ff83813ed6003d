//! Indexes over hashes and JSON documents, and the `FT.*` commands.
//!
//! A `definition` says what to index, and a `document` is a key seen through it. An `index` follows the keys, a `query`
//! reads an index, and the `service` holds the indexes of one server. `commands` joins them to requests.

#![forbid(unsafe_code)]

mod access;
mod arguments;
mod commands;
mod definition;
mod document;
mod index;
mod query;
mod service;
mod value;

pub use access::see_definitions;
pub use commands::{GROUP, family, search_watched};
pub use definition::{Attribute, Definition, Source, VectorSpec};
pub use document::{Accessor, Document};
pub use index::Index;
pub use query::{Found, Hit, Order, Query, QueryOptions, Wanted};
pub use service::{Search, add_synonyms, find_index};
pub use value::Value;
