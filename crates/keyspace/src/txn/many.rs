//! Working on many keys whose shards are locked, so that their cache misses overlap.

use ruddle_types::table::KeyHash;
use smallvec::SmallVec;

use super::Txn;

/// More would not be in flight at once, and the first might leave the cache again.
const GROUP: usize = 32;

impl Txn<'_> {
    /// Starts loading the keys, and returns their hashes.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> SmallVec<[KeyHash; GROUP]> {
        let hashes: SmallVec<[KeyHash; GROUP]> = keys.map(|key| self.hash(key)).collect();
        let locked = hashes.iter().copied().filter(|&hash| self.held.holds(hash.into()));
        let tables = locked.filter_map(|hash| Some((self.held.get(hash.into()).table(self.record.db)?, hash)));
        for (table, hash) in tables.clone() {
            table.prefetch_bucket(hash);
        }
        for (table, hash) in tables {
            table.prefetch_item(hash);
        }
        hashes
    }

    /// Visits rows that begin with a key, after loading and hashing that key.
    #[inline]
    pub fn for_each_key<const N: usize>(&mut self, rows: &[[&[u8]; N]], mut visit: impl FnMut(&mut Self, &[&[u8]; N])) {
        for rows in rows.chunks(GROUP) {
            for (row, hash) in rows.iter().zip(self.prefetch(rows.iter().map(|row| row[0]))) {
                self.hashed = Some((row[0].as_ptr().addr(), row[0].len(), hash));
                visit(self, row);
            }
        }
        self.hashed = None;
    }
}
