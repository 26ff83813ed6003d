//! Making a table of many items at once, with every segment at its final size.

use ruddle_heap::prefetch;

use super::directory::{Directory, MAX_DEPTH, top_bits};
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
        let finest = (hashes.len() / (MOST_ITEMS / 4) + 1).ilog2().min(MAX_DEPTH.into()) as u8;
        let mut counts = vec![0; 1 << finest];
        for &hash in hashes {
            counts[top_bits(table.position(hash), finest)] += 1;
        }
        table.segments = Directory::laid_out(&counts, |prefix, counts| {
            let count = counts.iter().sum();
            (count <= MOST_ITEMS || counts.len() == 1).then(|| Segment::new(prefix, 0, count))
        });
        table.widest = table.segments.iter().map(Segment::slots).max().unwrap_or(0) as u32;
        table
    }
}
