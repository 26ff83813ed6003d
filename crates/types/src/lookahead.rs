//! Loading what several lookups in a large collection will need, so that their cache misses overlap.

use crate::table::{Item, KeyHash, Table};

/// How many lookups are prepared together. What they load stays in the first-level cache until it is used.
pub const LOOKAHEAD: usize = 32;

/// The two steps of a lookup, of which the second reads what the first has loaded.
pub(crate) trait Prefetch {
    fn prefetch_index(&self, hash: KeyHash);
    fn prefetch_element(&self, hash: KeyHash);
}

impl<T: Item> Prefetch for Table<T> {
    #[inline]
    fn prefetch_index(&self, hash: KeyHash) {
        self.prefetch_bucket(hash);
    }

    #[inline]
    fn prefetch_element(&self, hash: KeyHash) {
        self.prefetch_item(hash);
    }
}

/// Prepares the lookups of the first [`LOOKAHEAD`] keys.
pub(crate) fn prefetch<'a>(collection: &impl Prefetch, keys: impl Iterator<Item = &'a [u8]>) {
    let mut hashes = [None; LOOKAHEAD];
    for (hash, key) in hashes.iter_mut().zip(keys) {
        collection.prefetch_index(*hash.insert(KeyHash::of(key)));
    }
    for hash in hashes.into_iter().flatten() {
        collection.prefetch_element(hash);
    }
}
