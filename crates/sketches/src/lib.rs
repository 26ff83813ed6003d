//! Probabilistic types, each an [extension type](ruddle_types::extension).

#![forbid(unsafe_code)]

pub mod bloom;

pub use bloom::Bloom;
