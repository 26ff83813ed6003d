//! Loading what several lookups in a large collection will need, so that their cache misses overlap.

use crate::{Item, KeyHash, Table};

/// How many lookups are prepared together. What they load stays in the first-level cache until it is used.
pub const LOOKAHEAD: usize = 32;

/// Prepares the lookups of the first [`LOOKAHEAD`] keys.
pub fn prefetch<'a, T: Item>(table: &Table<T>, keys: impl Iterator<Item = &'a [u8]>) {
    let mut hashes = [None; LOOKAHEAD];
    for (hash, key) in hashes.iter_mut().zip(keys) {
        table.prefetch_bucket(*hash.insert(KeyHash::of(key)));
    }
    for hash in hashes.into_iter().flatten() {
        table.prefetch_item(hash);
    }
}
