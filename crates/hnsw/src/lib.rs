//! Nearest-neighbour search over vectors, exact or through an HNSW graph (Malkov and Yashunin, 2016).
//!
//! A [`Space`] says what the vectors are and makes them. A [`Graph`] numbers its vectors densely, and an [`Index`] lets
//! the caller choose the numbers. Both search through `&self`, so on any number of threads at once.
//!
//! All stored memory is on the data heap, in blocks that clones share. The same calls give the same graph on every
//! machine: levels come from a seed, and every processor adds floats in the same order.
//!
//! Only [`Rows`] is generic, so the searches are optimised with this crate even in a debug build.

mod coarse;
mod graph;
mod index;
mod kernels;
mod query;
mod rows;
mod space;

pub use graph::{BadGraph, Graph, Loader, MAX_LEVEL, MAX_LINKS, MAX_M};
pub use index::{Algorithm, Index};
pub use query::{Filter, Neighbor};
pub use rows::Rows;
pub use space::{Element, MAX_DIMENSION, Metric, Space, Vector};
