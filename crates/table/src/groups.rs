//! Tables that keep groups of items together.
//!
//! The top bits of an item's hash name its group, and are the top bits of its position too. So a large group has
//! segments of its own, and small ones share a segment. Either way a group is found without reading more than one
//! segment's worth of other items, and a lookup takes the same steps as in any table.
//!
//! Groups differ in size, so their bits would make poor tags. A shared segment takes its tags from the bits after them,
//! and a cursor in it is the segment's start and a tag. That still means the same in the lower half after a split, and
//! the upper half is then scanned from its beginning. A merge would skip items, so segments of different groups never merge.

use super::directory::Part;
use super::{Item, KeyHash, Table};

/// How many of a hash's top bits name its group.
pub const GROUP_BITS: u8 = 6;

#[derive(Clone)]
pub(super) struct Groups {
    hash: fn(&[u8]) -> KeyHash,
    lens: [usize; 1 << GROUP_BITS],
}

#[inline]
fn group_of(position: u64) -> usize {
    (position >> (64 - GROUP_BITS)) as usize
}

impl<T: Item> Table<T> {
    /// A table whose keys are hashed, and thereby grouped, by `hash`.
    pub fn grouped(hash: fn(&[u8]) -> KeyHash) -> Self {
        Self::empty(1, Some(Box::new(Groups { hash, lens: [0; _] })))
    }

    /// Takes all items out, and leaves a table that is grouped alike.
    pub fn take_all(&mut self) -> Self {
        let empty = self.groups.as_ref().map_or_else(Self::new, |groups| Self::grouped(groups.hash));
        std::mem::replace(self, empty)
    }

    /// The hash by which this table knows a key.
    #[inline]
    pub(super) fn hash(&self, key: &[u8]) -> KeyHash {
        match &self.groups {
            None => KeyHash::of(key),
            Some(groups) => (groups.hash)(key),
        }
    }

    pub(super) fn group_bits(&self) -> u8 {
        if self.groups.is_some() { GROUP_BITS } else { 0 }
    }

    #[inline]
    pub(super) fn count_in_group(&mut self, position: u64, change: isize) {
        if let Some(groups) = &mut self.groups {
            let len = &mut groups.lens[group_of(position)];
            *len = len.wrapping_add_signed(change);
        }
    }

    /// How many items a group has. A table without groups has none in any.
    pub fn group_len(&self, group: usize) -> usize {
        self.groups.as_ref().map_or(0, |groups| groups.lens[group])
    }

    /// The items of a group, in no particular order.
    pub fn group(&self, group: usize) -> impl Iterator<Item = &T> {
        let at = |position| self.segments.index_of(position).map(|index| &self.segments[index]);
        let segments = std::iter::successors(at((group as u64) << (64 - GROUP_BITS)), move |segment| {
            Some(segment.prefix().end()).filter(|&end| end != 0 && group_of(end) == group).and_then(at)
        });
        let items = segments.flat_map(move |segment| {
            let is_shared = segment.depth < GROUP_BITS;
            segment.iter().filter(move |item| !is_shared || group_of(self.hash(item.key()).0) == group)
        });
        items.take(self.group_len(group))
    }
}
