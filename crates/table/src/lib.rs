//! The hash table behind the keyspace and behind large hashes, sets and sorted sets.
//!
//! Items are ordered by a 64-bit *position*, their hash multiplied by a salt of the table. A [directory] maps the top
//! bits of a position to a [segment](segment::Segment) of at most 128 cache lines. The next 16 bits are the item's
//! *tag*, kept in the spare bits of its pointer, and choose its [two buckets](cuckoo).
//!
//! - **No pauses.** A segment grows by a tenth or so at a time and then splits in two, so no step moves more than 960
//!   items. The small steps also keep a large table about 90 % full, where doubling would leave it half empty.
//! - **Cursors survive resizing.** Growing, splitting and merging all preserve the order of positions. A cursor is a
//!   position, so an item that is there throughout a scan is passed exactly when the cursor crosses it.
//! - **No second table for expiry.** Each segment keeps the earliest deadline of each 64th of its tags.
//! - **Clones share segments** until one side writes to them.
//! - **[Groups](groups)** of items can be kept together, and are then cheap to count and to list.
//!
//! The salt keeps two tables' orders unrelated. Without it, copying one into another would fill a single spot of the
//! target at a time, in quadratic time.

mod bucket;
mod build;
mod cuckoo;
pub mod directory;
mod groups;
pub mod lookahead;
mod resize;
mod sample;
mod seed;
mod segment;
pub mod size;
mod slot;
#[cfg(test)]
mod tests;
mod time;

use std::hash::{BuildHasher, Hasher};

use ruddle_heap::{Moves, Relocate, Tagged};

pub use cuckoo::Probe;
use directory::Directory;
pub use groups::GROUP_BITS;
use groups::Groups;
pub use sample::Among;
pub use seed::fix_seed;
use segment::Segment;
pub use segment::is_same_key;
use size::{estimate, estimate_blocks};
pub use slot::{Occupied, Slot, Vacant};
pub use time::{UnixMs, since_epoch};

/// Every scan cursor is below `1 << CURSOR_BITS`.
pub const CURSOR_BITS: u32 = 39;

/// What a table can hold: a wrapper around one tagged pointer, whose spare bits are the table's.
pub trait Item: Clone {
    type Pointer: Tagged;

    fn pointer(&self) -> &Self::Pointer;
    fn set_spare_bits(&mut self, tag: u16, flag: bool);
    fn key(&self) -> &[u8];

    /// The time after which [`Table::sweep`] reports the item.
    fn due(&self) -> Option<UnixMs> {
        None
    }
}

/// The hash of a key, seeded once per process. Tables use its high bits, so the low ones are free to pick a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyHash(pub u64);

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        let mut hasher = seed::hasher().build_hasher();
        hasher.write(key);
        Self(hasher.finish())
    }

    /// Its place in the order of a table with this salt.
    #[inline]
    pub fn position(self, salt: u64) -> u64 {
        self.0.wrapping_mul(salt)
    }
}

#[derive(Clone)]
pub struct Table<T> {
    /// An empty table has none.
    segments: Directory<Segment<T>>,
    salt: u64,
    len: usize,
    /// No item is due before this.
    earliest: UnixMs,
    /// No segment has more slots than this.
    widest: u32,
    groups: Option<Box<Groups>>,
}

impl<T: Item> Default for Table<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Item> Table<T> {
    pub fn new() -> Self {
        Self::with_salt(seed::salt())
    }

    /// A table that orders its items as the one with this [salt](Self::salt) did.
    pub fn with_salt(salt: u64) -> Self {
        Self::empty(salt | 1, None)
    }

    pub fn salt(&self) -> u64 {
        self.salt
    }

    /// Hands over all items.
    pub fn drain(mut self, mut take: impl FnMut(T)) {
        for segment in self.segments.iter_mut() {
            segment.drain(&mut take);
        }
    }

    fn empty(salt: u64, groups: Option<Box<Groups>>) -> Self {
        Self { segments: Directory::new(), salt, len: 0, earliest: UnixMs::MAX, widest: 0, groups }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    fn position(&self, hash: KeyHash) -> u64 {
        hash.position(self.salt)
    }

    /// The segment for a hash, and the tag within it.
    #[inline]
    fn segment(&self, hash: KeyHash) -> Option<(&Segment<T>, u16)> {
        let position = self.position(hash);
        let segment = self.segments.get(self.segments.index_of(position)?)?;
        Some((segment, segment.tag(position)))
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&T> {
        self.get_hashed(self.hash(key), key)
    }

    #[inline]
    pub fn get_hashed(&self, hash: KeyHash, key: &[u8]) -> Option<&T> {
        let (segment, tag) = self.segment(hash)?;
        segment.find(tag, key).map(|(_, item)| item)
    }

    /// An item, with the access of [`Occupied::annotate`].
    #[inline(always)]
    pub fn get_to_annotate(&mut self, hash: KeyHash, key: &[u8]) -> Option<&mut T> {
        let position = self.position(hash);
        let index = self.segments.index_of(position)?;
        let segment = self.segments.get_mut(index)?;
        let (place, _) = segment.find(segment.tag(position), key)?;
        Some(segment.at_mut(place))
    }

    /// Where `key` is or would go.
    #[inline]
    pub fn slot(&mut self, key: &[u8]) -> Slot<'_, T> {
        self.slot_hashed(self.hash(key), key)
    }

    /// Adds `item`, and returns the one with the same key that it replaces.
    pub fn insert(&mut self, item: T) -> Option<T> {
        match self.slot(item.key()) {
            Slot::Occupied(mut old) => Some(std::mem::replace(&mut *old, item)),
            Slot::Vacant(vacant) => {
                vacant.insert(item);
                None
            }
        }
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<T> {
        self.slot(key).occupied().map(Occupied::remove)
    }

    /// Starts loading the buckets of `hash`.
    #[inline]
    pub fn prefetch_bucket(&self, hash: KeyHash) -> Option<Probe<'_, T>> {
        let (segment, tag) = self.segment(hash)?;
        let probe = segment.candidates(tag);
        probe.prefetch();
        Some(probe)
    }

    /// Starts loading the item that `hash` probably belongs to. This reads the buckets, so prefetch those well before.
    #[inline]
    pub fn prefetch_item(&self, hash: KeyHash) {
        if let Some(item) = self.likely_item(hash) {
            item.pointer().prefetch();
        }
    }

    /// The first item whose tag fits `hash`, found without reading any item.
    #[inline]
    pub fn likely_item(&self, hash: KeyHash) -> Option<&T> {
        let (segment, tag) = self.segment(hash)?;
        segment.candidates(tag).likely_item()
    }

    /// All items in no particular order, loading ahead of the caller.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.segments.iter().flat_map(Segment::iter)
    }

    /// Visits the few items at `cursor`, and returns the cursor after them, which is 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, visit: impl FnMut(&'a T)) -> u64 {
        let position = cursor << (64 - CURSOR_BITS);
        let Some(index) = self.segments.index_of(position) else { return 0 };
        self.segments[index].scan(position, visit) >> (64 - CURSOR_BITS)
    }

    /// As [`Self::scan`], with the access of [`Occupied::annotate`].
    pub fn scan_to_annotate(&mut self, cursor: u64, visit: impl FnMut(&mut T)) -> u64 {
        let position = cursor << (64 - CURSOR_BITS);
        let Some(index) = self.segments.index_of(position) else { return 0 };
        self.segments[index].scan_to_annotate(position, visit) >> (64 - CURSOR_BITS)
    }

    /// An item chosen uniformly, by drawing slots until one is taken.
    pub fn random(&self) -> Option<&T> {
        let slots = match &*self.segments {
            [] => return None,
            [only] => only.slots(),
            _ => self.widest as usize,
        };
        std::iter::repeat_with(|| &self.segments[fastrand::usize(..self.segments.len())])
            .find_map(|segment| segment.at_slot(fastrand::usize(..slots)))
    }

    /// No item is due before this time. It may be earlier than any item's, until the next full sweep.
    #[inline]
    pub fn earliest(&self) -> Option<UnixMs> {
        (self.earliest != UnixMs::MAX).then_some(self.earliest)
    }

    /// Reports items whose time is past, and stops once about `limit` were looked at. Returns whether it reported all.
    ///
    /// The caller removes or renews them. Until a sweep reports nothing, [`Self::earliest`] stays in the past.
    pub fn sweep(&mut self, now: UnixMs, mut limit: usize, mut report: impl FnMut(&T)) -> bool {
        if !self.earliest.is_past(now) {
            return true;
        }
        let mut earliest = UnixMs::MAX;
        for segment in self.segments.iter_mut() {
            if !segment.sweep(now, &mut limit, &mut report) {
                return false;
            }
            earliest = earliest.min(segment.earliest());
        }
        self.earliest = earliest;
        true
    }

    /// Copies the segments that clones share, with their items.
    pub fn unshare(&mut self) {
        for segment in self.segments.iter_mut() {
            segment.unshare();
        }
    }

    /// How many steps [`Self::relocate`] takes.
    pub fn parts(&self) -> usize {
        self.segments.len()
    }

    /// Offers one part's blocks to a compaction, and its items with the access of [`Occupied::annotate`].
    ///
    /// A change to the table may renumber its parts, so a walk with pauses can miss some.
    pub fn relocate(&mut self, part: usize, moves: &mut Moves, relocate_item: impl FnMut(&mut T, &mut Moves)) {
        if part == 0 {
            self.segments.relocate(moves);
        }
        if let Some(segment) = self.segments.get_mut(part) {
            segment.relocate(moves, relocate_item);
        }
    }

    /// The heap bytes of the table and its items, as estimated from `samples` (all, for 0).
    pub fn heap_size(&self, samples: usize, item_size: impl Fn(&T) -> usize) -> usize {
        let segments = estimate_blocks(self.segments.len(), samples, |index| self.segments[index].heap_size());
        self.segments.heap_size() + segments + estimate(self.iter().map(item_size), self.len, samples)
    }
}

/// The part of [`Item`] that is the same for every wrapper whose one field is the pointer.
///
/// The trait cannot provide it from a mutable pointer, since that would let anyone rewrite an entry's bytes.
#[macro_export]
macro_rules! held_by {
    ($pointer:ty) => {
        type Pointer = $pointer;

        #[inline]
        fn pointer(&self) -> &$pointer {
            &self.0
        }

        #[inline]
        fn set_spare_bits(&mut self, tag: u16, flag: bool) {
            ruddle_heap::Tagged::set_spare_bits(&mut self.0, tag, flag);
        }
    };
}
