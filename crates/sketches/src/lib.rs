//! Probabilistic types, each an [extension type](ruddle_types::extension), and their commands.
//!
//! They place items and are stored as in Redis, so that a value can go on in either server. Sizes and estimates are
//! worked out with `libm`, which gives the same results on every platform, and so on every replica.

#![forbid(unsafe_code)]

mod blocks;
pub mod bloom;
mod commands;
mod count_min;
pub mod cuckoo;
mod fields;
mod room;
mod sub_filters;
mod t_digest;
mod top_k;

pub use bloom::Bloom;
pub use room::{NoRoom, Room};
use ruddle_engine::TypeFamily;
use ruddle_types::Registration;

pub const FAMILY: TypeFamily = TypeFamily {
    types: &[
        Registration::of::<bloom::Filter>(),
        Registration::of::<cuckoo::Filter>(),
        Registration::of::<count_min::Sketch>(),
        Registration::of::<top_k::Ranking>(),
        Registration::of::<t_digest::Digest>(),
    ],
    rows: commands::family,
};

/// The finalizer of SplitMix64, in which each bit of the input changes about half of the output.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
