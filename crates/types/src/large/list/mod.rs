//! A long list is a ring of [blocks] that each hold a [chain] of elements.

pub mod block;
pub mod blocks;
pub mod chain;
mod compression;
mod end;
pub mod listpack;
pub mod ring;

pub use end::End;
