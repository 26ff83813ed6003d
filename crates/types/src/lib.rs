//! The data types. This crate has no locks, no I/O and no replies.
//!
//! A key and its value are one [`Entry`]. Each type is a transparent wrapper around an entry of its [`Kind`], which
//! keeps a small value inline and a large one behind a shared pointer. Cloning an entry is cheap whatever its size,
//! because large values share their blocks copy-on-write. Other crates add types as [extensions](extension).
//!
//! The modules form layers, each using only those before it: `tree` and `extension`; the `large` forms of values;
//! the `entry`; one module for each type; and `inspect`, which asks an entry's type.

pub mod bitmap;
mod counted;
pub mod entry;
pub mod excerpt;
mod extended;
pub mod extension;
pub mod hash;
mod inspect;
mod kind;
mod large;
pub mod list;
pub mod lock;
pub mod murmur;
pub mod packable;
pub mod packed;
mod registry;
pub mod set;
pub mod sorted_set;
pub mod stream;
pub mod string;
pub mod tree;
mod value;

pub use entry::Entry;
pub use extended::Extended;
pub use hash::Hash;
pub use kind::Kind;
pub use list::List;
pub use registry::{Registration, Registry};
pub use ruddle_table::{self as table, UnixMs, lookahead, since_epoch};
pub use set::Set;
pub use sorted_set::SortedSet;
pub use stream::Stream;
pub use string::Str;
pub use value::{Collection, Value};

/// The settings for a property test that Miri runs too. It is far slower, and gives no access to files.
#[cfg(test)]
fn cases(count: u32) -> proptest::test_runner::Config {
    let config = proptest::test_runner::Config::with_cases(count);
    if cfg!(miri) {
        proptest::test_runner::Config { cases: count / 32, failure_persistence: None, ..config }
    } else {
        config
    }
}
