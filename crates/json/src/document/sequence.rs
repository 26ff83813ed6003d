//! The items of a large array or object, in a counted B-tree whose clones share their blocks.
//!
//! A slot of a leaf holds a run of packed items, or one item whose value is large. Each slot knows how many items and
//! how many bytes lie under it. So finding a position takes one descent, and a change copies one run and, while a
//! snapshot shares them, the branches above it.

use std::ops::Range;

use ruddle_heap::{Heap, HeapVec, Relocate, Shared, SharedThin, usable_size};

use super::large::{Large, Sweep};
use super::packed::{self, MOST_BYTES, MOST_ITEMS};

const MOST_SLOTS: usize = if cfg!(test) { 4 } else { 32 };

type Slots = HeapVec<Slot>;

/// A value on its way into or out of a sequence.
pub enum Stored<'a> {
    Packed(&'a [u8]),
    Large(Large),
}

#[derive(Clone)]
pub enum Chunk {
    Run(SharedThin),
    /// The name is packed. The value is absent only while it is [taken](Sequence::take_large).
    Large {
        name: Option<SharedThin>,
        value: Option<Large>,
    },
    Branch(Shared<Slots>),
}

#[derive(Clone)]
pub struct Slot {
    count: usize,
    bytes: usize,
    chunk: Chunk,
}

impl Slot {
    #[inline]
    pub fn chunk(&self) -> &Chunk {
        &self.chunk
    }

    fn run(count: usize, parts: &[&[u8]]) -> Self {
        let run = SharedThin::concat(parts);
        Self { count, bytes: run.heap_size(), chunk: Chunk::Run(run) }
    }

    fn large(name: Option<SharedThin>, value: Large) -> Self {
        let bytes = name.as_ref().map_or(0, SharedThin::heap_size) + value.heap_size();
        Self { count: 1, bytes, chunk: Chunk::Large { name, value: Some(value) } }
    }

    fn single(name: &[u8], value: Stored) -> Self {
        match value {
            Stored::Packed(value) => Self::run(1, &[name, value]),
            Stored::Large(value) => Self::large((!name.is_empty()).then(|| SharedThin::concat(&[name])), value),
        }
    }

    fn branch(mut children: Slots) -> Self {
        children.shrink_to_fit();
        let mut slot = Self { count: 0, bytes: 0, chunk: Chunk::Branch(Shared::new(children)) };
        slot.recount();
        slot
    }

    fn children(&self) -> Option<&Slots> {
        match &self.chunk {
            Chunk::Branch(children) => Some(children),
            _ => None,
        }
    }

    fn recount(&mut self) {
        if let Some(children) = self.children() {
            let (count, bytes) = totals(children);
            (self.count, self.bytes) = (count, bytes + usable_size(size_of::<(usize, Slots)>()));
        }
    }
}

/// The items under some slots, and their bytes with those of the vector.
fn totals(slots: &Slots) -> (usize, usize) {
    let own = if slots.capacity() == 0 { 0 } else { usable_size(slots.capacity() * size_of::<Slot>()) };
    slots.iter().fold((0, own), |(count, bytes), slot| (count + slot.count, bytes + slot.bytes))
}

/// The slot that holds a position, and the offset in it. The position after the last item is in the last slot.
#[inline]
fn locate(slots: &[Slot], mut position: usize) -> (usize, usize) {
    let mut index = 0;
    while index + 1 < slots.len() && position >= slots[index].count {
        position -= slots[index].count;
        index += 1;
    }
    (index, position)
}

#[derive(Clone)]
pub struct Sequence {
    slots: Slots,
    len: usize,
    bytes: usize,
    has_names: bool,
}

impl Sequence {
    pub fn new(has_names: bool) -> Self {
        Self { slots: Slots::new_in(Heap), len: 0, bytes: 0, has_names }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn has_names(&self) -> bool {
        self.has_names
    }

    pub fn heap_size(&self) -> usize {
        self.bytes
    }

    /// All items, if they lie in one run.
    pub fn only_run(&self) -> Option<&[u8]> {
        match &self.slots[..] {
            [] => Some(&[]),
            [Slot { chunk: Chunk::Run(run), .. }] => Some(run),
            _ => None,
        }
    }

    /// The slots of a leaf from the one that holds a position, and the offset in that one.
    pub fn leaf_from(&self, mut position: usize) -> Option<(&[Slot], usize)> {
        let mut slots = (position < self.len).then_some(&self.slots)?;
        loop {
            let (index, offset) = locate(slots, position);
            let Some(children) = slots[index].children() else { return Some((&slots[index..], offset)) };
            (slots, position) = (children, offset);
        }
    }

    /// Takes a large value out, so that it can be changed without being copied. [`Self::replace`] must follow.
    pub fn take_large(&mut self, mut position: usize) -> Option<Large> {
        let mut slots = &mut self.slots;
        loop {
            let (index, offset) = locate(slots, position);
            match &mut slots[index].chunk {
                Chunk::Branch(children) => (slots, position) = (children.make_mut(), offset),
                Chunk::Large { value, .. } => return value.take(),
                Chunk::Run(_) => return None,
            }
        }
    }

    /// Changes an item's value, and keeps its name.
    pub fn replace(&mut self, position: usize, value: Stored) {
        let has_names = self.has_names;
        self.edit(position, |slots, index, offset| match (&mut slots[index].chunk, value) {
            (Chunk::Large { name, .. }, Stored::Large(value)) => slots[index] = Slot::large(name.take(), value),
            (Chunk::Large { name, .. }, value) => slots[index] = Slot::single(name.as_deref().unwrap_or(&[]), value),
            (Chunk::Run(run), value) => {
                let run = run.clone();
                let name = if has_names { packed::take(&mut packed::skip(&run, offset, true)) } else { &[] };
                splice_run(slots, index, offset..offset + 1, Some((name, value)), has_names);
            }
            (Chunk::Branch(_), _) => unreachable!("a leaf has no branches"),
        });
    }

    /// `name` is packed, or in an array empty.
    pub fn insert(&mut self, position: usize, name: &[u8], value: Stored) {
        let has_names = self.has_names;
        self.edit(position, |slots, index, offset| match slots.get(index).map(Slot::chunk) {
            Some(Chunk::Run(_)) => splice_run(slots, index, offset..offset, Some((name, value)), has_names),
            _ => slots.insert(index + offset, Slot::single(name, value)),
        });
    }

    pub fn push_run(&mut self, count: usize, run: &[u8]) {
        if count > 0 {
            self.edit(self.len, |slots, _, _| slots.push(Slot::run(count, &[run])));
        }
    }

    pub fn remove(&mut self, range: Range<usize>) {
        let (has_names, mut left) = (self.has_names, range.len());
        while left > 0 {
            self.edit(range.start, |slots, mut index, mut offset| {
                while left > 0 && index < slots.len() {
                    let removed = left.min(slots[index].count - offset);
                    left -= removed;
                    if removed == slots[index].count {
                        slots.remove(index);
                    } else {
                        splice_run(slots, index, offset..offset + removed, None, has_names);
                        (index, offset) = (index + 1, 0);
                    }
                }
            });
        }
    }

    /// Gives `change` the leaf of a position, the index of its slot and the offset in that. Then mends the tree.
    fn edit(&mut self, position: usize, change: impl FnOnce(&mut Slots, usize, usize)) {
        edit(&mut self.slots, position, change);
        if self.slots.len() > MOST_SLOTS {
            let halves = [self.slots.split_off(MOST_SLOTS / 2), self.slots.split_off(0)];
            self.slots.extend(halves.into_iter().rev().map(Slot::branch));
            self.slots.shrink_to_fit();
        }
        while let [only] = &self.slots[..]
            && let Some(children) = only.children()
        {
            self.slots = children.clone();
        }
        (self.len, self.bytes) = totals(&self.slots);
    }

    pub fn unshare(&mut self) {
        unshare(&mut self.slots);
        (self.len, self.bytes) = totals(&self.slots);
    }

    /// `start` is where the sequence lies among the bytes of its document.
    pub fn relocate(&mut self, start: usize, sweep: &mut Sweep) {
        relocate(&mut self.slots, start, sweep);
    }
}

fn edit(slots: &mut Slots, position: usize, change: impl FnOnce(&mut Slots, usize, usize)) {
    let (index, offset) = locate(slots, position);
    if let Some(Chunk::Branch(children)) = slots.get_mut(index).map(|slot| &mut slot.chunk) {
        let children = children.make_mut();
        edit(children, offset, change);
        if children.len() > MOST_SLOTS {
            let upper = Slot::branch(children.split_off(MOST_SLOTS / 2));
            children.shrink_to_fit();
            slots.insert(index + 1, upper);
        }
        slots[index].recount();
        if slots[index].count == 0 {
            slots.remove(index);
        }
    } else {
        change(slots, index, offset);
    }
    // A change leaves at most three slots in the place of one.
    for left in (index.saturating_sub(1)..index + 3).rev() {
        if let Some(joined) = slots.get(left..left + 2).and_then(|pair| join(&pair[0], &pair[1])) {
            slots[left] = joined;
            slots.remove(left + 1);
        }
    }
    if slots.len() < slots.capacity() / 4 {
        slots.shrink_to_fit();
    }
}

/// One slot for two neighbours, if they fit.
fn join(left: &Slot, right: &Slot) -> Option<Slot> {
    let count = left.count + right.count;
    match (&left.chunk, &right.chunk) {
        (Chunk::Run(first), Chunk::Run(second)) if count <= MOST_ITEMS && left.bytes + right.bytes <= MOST_BYTES => {
            Some(Slot::run(count, &[first, second]))
        }
        (Chunk::Branch(first), Chunk::Branch(second)) if first.len() + second.len() <= MOST_SLOTS * 3 / 4 => {
            let mut children = Slots::with_capacity_in(first.len() + second.len(), Heap);
            children.extend(first.iter().chain(second.iter()).cloned());
            Some(Slot::branch(children))
        }
        _ => None,
    }
}

/// Replaces some items of the run at `index` with at most one. Something must be left.
fn splice_run(slots: &mut Slots, index: usize, old: Range<usize>, new: Option<(&[u8], Stored)>, has_names: bool) {
    let Slot { count, chunk: Chunk::Run(run), .. } = &slots[index] else { unreachable!("only a run can be cut") };
    let after = count - old.end;
    let rest = if old.start == *count { &[] } else { packed::skip(run, old.start, has_names) };
    let (head, tail) = (&run[..run.len() - rest.len()], packed::skip(rest, old.len(), has_names));
    let has_room_for = |size| old.start + after < MOST_ITEMS && head.len() + size + tail.len() <= MOST_BYTES;
    match new {
        None => slots[index] = Slot::run(old.start + after, &[head, tail]),
        Some((name, Stored::Packed(value))) if has_room_for(name.len() + value.len()) => {
            slots[index] = Slot::run(old.start + 1 + after, &[head, name, value, tail]);
        }
        Some((name, value)) => {
            let part = |count, bytes| (count > 0).then(|| Slot::run(count, &[bytes]));
            let parts = [part(old.start, head), Some(Slot::single(name, value)), part(after, tail)];
            slots.remove(index);
            for part in parts.into_iter().flatten().rev() {
                slots.insert(index, part);
            }
        }
    }
}

fn unshare(slots: &mut Slots) {
    for slot in slots {
        match &mut slot.chunk {
            Chunk::Run(run) => *run = SharedThin::concat(&[run]),
            Chunk::Large { name, value } => {
                let name = name.as_ref().map(|name| SharedThin::concat(&[name]));
                let mut value = value.take().expect("no change is under way");
                value.unshare();
                *slot = Slot::large(name, value);
            }
            Chunk::Branch(children) => {
                unshare(children.make_mut());
                slot.recount();
            }
        }
    }
}

fn relocate(slots: &mut Slots, mut start: usize, sweep: &mut Sweep) {
    slots.relocate(sweep.moves);
    for slot in slots {
        if sweep.reaches(start..start + slot.bytes) {
            match &mut slot.chunk {
                Chunk::Run(run) => sweep.relocate_bytes(run),
                Chunk::Large { name, value } => {
                    name.iter_mut().for_each(|name| sweep.relocate_bytes(name));
                    value.iter_mut().for_each(|value| value.relocate(start, sweep));
                }
                Chunk::Branch(children) => {
                    children.relocate(sweep.moves);
                    if let Some(children) = children.get_mut() {
                        relocate(children, start, sweep);
                    }
                }
            }
        }
        start += slot.bytes;
    }
}
