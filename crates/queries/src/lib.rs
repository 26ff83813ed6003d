//! The `FT.*` commands that build on a search: aggregation, hybrid search, profiles and spelling. Also suggestions.

#![forbid(unsafe_code)]

mod aggregate;
mod cursors;
mod dictionaries;
mod hybrid;
mod loader;
mod profile;
mod replies;
mod request;
mod results;
mod rows;
mod spelling;
pub mod suggestions;
mod synonyms;

use std::sync::Arc;

pub use cursors::Cursors;
use ruddle_engine::{Plugins, TypeFamily};
use ruddle_types::Registration;

pub const FAMILY: TypeFamily =
    TypeFamily { types: &[Registration::of::<suggestions::Suggestions>()], rows: rows::family };

/// Adds the state that lies outside the keys and the indexes. The caller owns the cursors.
#[must_use]
pub fn plug_into(plugins: &mut Plugins) -> Arc<Cursors> {
    let cursors = Arc::new(Cursors::default());
    plugins.add_service(&cursors);
    let dictionaries = Arc::new(dictionaries::Dictionaries::default());
    plugins.add_service(&dictionaries);
    plugins.listeners.push(Arc::clone(&dictionaries) as _);
    plugins.stored_states.push(dictionaries);
    cursors
}
