//! Values that are too large to be packed. A clone shares all their blocks.

use std::ops::Range;

use ruddle_heap::{HeapBytes, Moves, Relocate, Shared, SharedThin, usable_size};

use super::index::{self, Index};
use super::packed::{self, HEADER, MOST_BYTES, MOST_ITEMS, Shape};
use super::scratch::Scratch;
use super::sequence::{Sequence, Stored};
use super::value::{Items, Value};

/// An object with more members has an index.
const MOST_SCANNED: usize = 32;

#[derive(Clone)]
pub enum Large {
    String(Shared<LongString>),
    Container(Shared<LargeContainer>),
}

impl Large {
    pub fn heap_size(&self) -> usize {
        match self {
            Self::String(string) => string.heap_size(),
            Self::Container(container) => container.heap_size(),
        }
    }

    pub fn unshare(&mut self) {
        match self {
            Self::String(string) => _ = string.make_mut().head.make_mut(),
            Self::Container(container) => {
                let container = container.make_mut();
                container.items.unshare();
                container.index.iter_mut().for_each(Index::unshare);
            }
        }
    }

    /// `start` is where the value lies among the bytes of its document.
    pub fn relocate(&mut self, start: usize, sweep: &mut Sweep) {
        match self {
            Self::String(string) => {
                string.relocate(sweep.moves);
                let Some(LongString { head, tail }) = string.get_mut() else { return };
                head.relocate(sweep.moves);
                head.get_mut().into_iter().chain([tail]).for_each(|bytes| bytes.relocate(sweep.moves));
            }
            Self::Container(container) => {
                container.relocate(sweep.moves);
                let Some(container) = container.get_mut() else { return };
                container.items.relocate(start, sweep);
                // The index is swept in step with the items.
                let size = container.heap_size();
                let hash_at = |byte: usize| (byte.saturating_sub(start) as f64 / size as f64 * u32::MAX as f64) as u32;
                if let Some(index) = &mut container.index {
                    index.relocate(hash_at(sweep.bytes.start)..=hash_at(sweep.bytes.end), sweep.moves);
                }
            }
        }
    }
}

/// One step of defragmentation, which covers a range of a document's bytes as if its blocks lay end to end.
pub struct Sweep<'a> {
    pub bytes: Range<usize>,
    pub moves: &'a mut Moves,
}

impl Sweep<'_> {
    pub fn reaches(&self, bytes: Range<usize>) -> bool {
        bytes.start < self.bytes.end && self.bytes.start < bytes.end
    }

    pub fn relocate_bytes(&mut self, block: &mut SharedThin) {
        if let Some(moved) = block.relocated(self.moves) {
            *block = moved;
        }
    }
}

/// What is appended while a snapshot shares the head goes to the tail, so that the head need not be copied.
#[derive(Clone)]
pub struct LongString {
    head: Shared<HeapBytes>,
    tail: HeapBytes,
}

impl LongString {
    pub fn new(bytes: &[u8]) -> Self {
        Self { head: Shared::new(HeapBytes::stored(bytes, 0)), tail: HeapBytes::with_capacity(0) }
    }

    pub fn pieces(&self) -> [&[u8]; 2] {
        [&self.head[..], &self.tail[..]]
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let Some(head) = self.head.get_mut() else { return self.tail.extend_from_slice(bytes) };
        // Size classes grow by an eighth, which spreads the cost of copying without doubling the memory.
        let len = head.len();
        head.reserve_exact(usable_size(len + self.tail.len() + bytes.len()) - len);
        head.extend_from_slice(&self.tail);
        head.extend_from_slice(bytes);
        self.tail = HeapBytes::with_capacity(0);
    }

    pub fn heap_size(&self) -> usize {
        size_of::<(usize, Self, usize, HeapBytes)>() + usable_size(self.head.capacity()) + self.tail.capacity()
    }
}

#[derive(Clone)]
pub struct LargeContainer {
    pub shape: Shape,
    items: Sequence,
    index: Option<Index>,
}

impl LargeContainer {
    /// One that holds these packed items.
    pub fn new(shape: Shape, count: usize, run: &[u8]) -> Self {
        let mut container = Self { shape, items: Sequence::new(shape.is_object()), index: None };
        container.items.push_run(count, run);
        container.index_if_needed();
        container
    }

    #[inline]
    pub fn items(&self) -> &Sequence {
        &self.items
    }

    pub fn heap_size(&self) -> usize {
        let index = if self.index.is_some() { self.items.len() * index::BYTES_PER_MEMBER } else { 0 };
        size_of::<(usize, Self)>() + self.items.heap_size() + index
    }

    /// The packed form, if the container is well within its limits. One near them would change its form too often.
    pub fn shrunk(&self) -> Option<Scratch> {
        let len = self.items.len();
        let run = self.items.only_run().filter(|run| run.len() <= MOST_BYTES / 2 && len <= MOST_ITEMS / 2)?;
        let mut bytes = Scratch::copy_of(&packed::header(self.shape, len, HEADER + run.len()));
        bytes.extend_from_slice(run);
        Some(bytes)
    }

    pub fn find(&self, name: &[u8]) -> Option<(usize, Value<'_>)> {
        let named = |(position, (found, value))| (found == name).then_some((position, value));
        match &self.index {
            Some(index) => index.positions(index::hash(name)).map(|at| (at, self.item(at))).find_map(named),
            None => Items::of(&self.items, 0).enumerate().find_map(named),
        }
    }

    pub fn item(&self, position: usize) -> (&[u8], Value<'_>) {
        Items::of(&self.items, position).next().expect("the position is in use")
    }

    /// See [`Sequence::take_large`].
    pub fn take_large(&mut self, position: usize) -> Option<Large> {
        self.items.take_large(position)
    }

    pub fn replace(&mut self, position: usize, value: Stored) {
        self.items.replace(position, value);
    }

    /// `name` is packed. An object takes new members only at its end.
    pub fn insert(&mut self, position: usize, name: &[u8], value: Stored) {
        self.items.insert(position, name, value);
        match &mut self.index {
            Some(index) => index.insert(index::hash(packed::string(name)), position),
            None => self.index_if_needed(),
        }
    }

    /// For an array.
    pub fn push_run(&mut self, count: usize, run: &[u8]) {
        self.items.push_run(count, run);
    }

    /// For an array.
    pub fn remove(&mut self, range: Range<usize>) {
        self.items.remove(range);
    }

    /// Removes a member, and puts the last one in its place.
    pub fn swap_remove(&mut self, position: usize) {
        let last = self.items.len() - 1;
        let removed_hash = index::hash(self.item(position).0);
        let (name, value) = self.item(last);
        let (moved_hash, mut bytes) = (index::hash(name), Scratch::new());
        packed::push_string(&mut bytes, name, false);
        let name_len = bytes.len();
        let large = value.pack(&mut bytes);
        self.items.remove(last..last + 1);
        if position < last {
            self.items.remove(position..position + 1);
            let (name, value) = bytes.split_at(name_len);
            self.items.insert(position, name, large.map_or(Stored::Packed(value), Stored::Large));
        }
        self.index.take_if(|_| last <= MOST_SCANNED / 2);
        if let Some(index) = &mut self.index {
            index.remove(removed_hash, position);
            if position < last {
                index.remove(moved_hash, last);
                index.insert(moved_hash, position);
            }
        }
    }

    fn index_if_needed(&mut self) {
        if self.shape.is_object() && self.items.len() > MOST_SCANNED {
            let index = self.index.insert(Index::new());
            for (position, (name, _)) in Items::of(&self.items, 0).enumerate() {
                index.insert(index::hash(name), position);
            }
        }
    }
}
