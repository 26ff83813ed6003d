//! Changing a table at the place that a lookup found.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use super::cuckoo::Place;
use super::{Item, KeyHash, Table};

pub enum Slot<'a, T: Item> {
    Occupied(Occupied<'a, T>),
    Vacant(Vacant<'a, T>),
}

impl<'a, T: Item> Slot<'a, T> {
    #[inline]
    pub fn occupied(self) -> Option<Occupied<'a, T>> {
        match self {
            Self::Occupied(occupied) => Some(occupied),
            Self::Vacant(_) => None,
        }
    }
}

impl<T: Item> Table<T> {
    /// Where `key`, whose hash is `hash`, is or would go.
    #[inline(always)]
    pub fn slot_hashed(&mut self, hash: KeyHash, key: &[u8]) -> Slot<'_, T> {
        let position = self.position(hash);
        if let Some(segment) = self.segments.index_of(position) {
            let tag = self.segments[segment].tag(position);
            if let Some((place, _)) = self.segments[segment].find(tag, key) {
                let location = Location { table: self, segment, place, position };
                return Slot::Occupied(Occupied { location: Some(location), edited: false });
            }
        }
        Slot::Vacant(Vacant { table: self, position })
    }
}

pub struct Vacant<'a, T> {
    table: &'a mut Table<T>,
    position: u64,
}

impl<'a, T: Item> Vacant<'a, T> {
    /// Adds `item`, whose key is the one that was looked up.
    #[inline]
    pub fn insert(self, mut item: T) -> Occupied<'a, T> {
        let Self { table, position } = self;
        let segment = table.segment_with_room(position);
        item.set_spare_bits(table.segments[segment].tag(position), false);
        let place = table.segments[segment].insert(item);
        table.len += 1;
        table.count_in_group(position, 1);
        Occupied { location: Some(Location { table, segment, place, position }), edited: true }
    }
}

struct Location<'a, T> {
    table: &'a mut Table<T>,
    segment: usize,
    place: Place,
    position: u64,
}

/// An item in its table. It may be changed, or replaced by one with the same key; the table catches up on drop.
pub struct Occupied<'a, T: Item> {
    /// Taken only by the methods that consume `self`.
    location: Option<Location<'a, T>>,
    edited: bool,
}

impl<'a, T: Item> Occupied<'a, T> {
    #[inline]
    fn into_location(self) -> Location<'a, T> {
        ManuallyDrop::new(self).location.take().expect("present until consumed")
    }

    #[inline]
    pub fn remove(self) -> T {
        self.vacate().0
    }

    /// Removes the item, and returns its slot too, in which another with the same key can be inserted.
    #[inline]
    pub fn vacate(self) -> (T, Vacant<'a, T>) {
        let Location { table, segment, place, position } = self.into_location();
        let item = table.segments[segment].remove(place);
        table.len -= 1;
        table.count_in_group(position, -1);
        table.shrink(segment);
        (item, Vacant { table, position })
    }

    /// Access for changes that the table need not know of: the item stays the same object, due at the same time.
    #[inline]
    pub fn annotate(&mut self) -> &mut T {
        let location = self.location.as_mut().expect("present until consumed");
        location.table.segments[location.segment].at_mut(location.place)
    }

    #[inline]
    pub fn into_ref(mut self) -> &'a T {
        self.settle();
        let Location { table, segment, place, .. } = self.into_location();
        table.segments[segment].at(place)
    }

    #[inline(always)]
    fn settle(&mut self) {
        if self.edited {
            self.note_edit();
        }
    }

    /// Restores the item's tag, and notes when it is due.
    #[inline]
    fn note_edit(&mut self) {
        let Some(location) = &mut self.location else { return };
        let segment = &mut location.table.segments[location.segment];
        let tag = segment.tag(location.position);
        let item = segment.at_mut(location.place);
        let due = item.due();
        item.set_spare_bits(tag, due.is_some());
        if let Some(due) = due {
            segment.mark(tag, due);
            location.table.earliest = due.min(location.table.earliest);
        }
    }
}

impl<T: Item> Deref for Occupied<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        let location = self.location.as_ref().expect("present until consumed");
        location.table.segments[location.segment].at(location.place)
    }
}

impl<T: Item> DerefMut for Occupied<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.edited = true;
        self.annotate()
    }
}

impl<T: Item> Drop for Occupied<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.settle();
    }
}
