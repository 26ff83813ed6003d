//! Making a table of many items at once, with every segment at its final size.

use ruddle_heap::prefetch;

use super::directory::MAX_DEPTH;
use super::segment::{MOST_ITEMS, Segment};
use super::{Item, KeyHash, Slot, Table};

/// How many keys ahead a key or its bucket starts loading.
const AHEAD: usize = 8;

impl<T: Item> Table<T> {
    /// Calls `put` for each source in order, with the slot of its key. That is occupied if an earlier one has filled it.
    pub fn build<S>(sources: &[S], key: impl Fn(&S) -> &[u8], mut put: impl FnMut(Slot<'_, T>, &S)) -> Self {
        // The keys may lie anywhere, as those of another table do.
        let prefetch_key = |index: usize| sources.get(index).inspect(|later| prefetch(key(later).as_ptr()));
        let mut hashes = Vec::with_capacity(sources.len());
        for (index, source) in sources.iter().enumerate() {
            prefetch_key(index + 2 * AHEAD);
            hashes.push(KeyHash::of(key(source)));
        }
        let mut table = Self::with_room_for(&hashes);
        for (index, (source, &hash)) in sources.iter().zip(&hashes).enumerate() {
            if let Some(&later) = hashes.get(index + AHEAD) {
                table.prefetch_bucket(later);
                prefetch_key(index + AHEAD);
            }
            put(table.slot_hashed(hash, key(source)), source);
        }
        // The repeats of one key all ask for room in the same segment.
        let is_lopsided = table.widest as usize > 2 * MOST_ITEMS;
        if is_lopsided || table.len() < sources.len() - sources.len() / 8 { table.fitted() } else { table }
    }

    /// The same items, in no more room than they need.
    fn fitted(self) -> Self {
        let mut items = Vec::with_capacity(self.len());
        self.drain(|item| items.push(item));
        let hashes: Vec<KeyHash> = items.iter().map(|item| KeyHash::of(item.key())).collect();
        let mut table = Self::with_room_for(&hashes);
        for (item, hash) in items.into_iter().zip(hashes) {
            if let Slot::Vacant(vacant) = table.slot_hashed(hash, item.key()) {
                vacant.insert(item);
            }
        }
        table
    }

    fn with_room_for(hashes: &[KeyHash]) -> Self {
        let mut table = Self::new();
        if hashes.is_empty() {
            return table;
        }
        let finest = (hashes.len() / (MOST_ITEMS / 4) + 1).ilog2().min(MAX_DEPTH.into());
        let mut counts = vec![0; 1 << finest];
        for &hash in hashes {
            counts[(table.position(hash) >> 1 >> (63 - finest)) as usize] += 1;
        }
        table.lay_out(0, 0, &counts);
        table.segments.shrink_to_fit();
        table.widest = table.segments.iter().map(Segment::slots).max().unwrap_or(0) as u32;
        table.rebuild_directory(table.segments.iter().map(|segment| segment.depth).max().unwrap_or(0));
        table
    }

    /// Adds segments for the positions with one prefix, whose equal parts will get `counts` items.
    fn lay_out(&mut self, start: u64, depth: u8, counts: &[usize]) {
        let count = counts.iter().sum();
        if count <= MOST_ITEMS || counts.len() == 1 {
            return self.segments.push(Segment::new(start, depth, 0, count));
        }
        let (lower, upper) = counts.split_at(counts.len() / 2);
        self.lay_out(start, depth + 1, lower);
        self.lay_out(start | 1 << (63 - depth), depth + 1, upper);
    }
}
