//! A sorted sequence on the data heap, in blocks, so that a change moves little and a search can skip.
//!
//! The order is the caller's. It is given as `is_before`, which must hold for the items before some point and for no
//! later one.

use ruddle_heap::{Heap, HeapBox, HeapVec};

const BLOCK: usize = if cfg!(test) { 8 } else { 256 };

pub struct Sorted<T>(Form<T>);

enum Form<T> {
    Few(HeapVec<T>),
    Many(HeapBox<Blocks<T>>),
}

/// At least two blocks, none of them empty.
struct Blocks<T> {
    blocks: HeapVec<HeapVec<T>>,
    /// The last item of each block.
    lasts: HeapVec<T>,
    len: usize,
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self(Form::Few(HeapVec::new_in(Heap)))
    }
}

/// Grows by half, since most blocks stay small and there are many.
fn insert_at<T>(block: &mut HeapVec<T>, at: usize, item: T) {
    if block.len() == block.capacity() {
        block.reserve_exact((block.len() / 2 + 1).min(BLOCK - block.len()));
    }
    block.insert(at, item);
}

fn remove_at<T>(block: &mut HeapVec<T>, at: usize) -> T {
    let item = block.remove(at);
    if block.len() * 3 <= block.capacity() {
        block.shrink_to_fit();
    }
    item
}

/// As `partition_point`, but quick when the point is at the end, where new documents go.
fn insertion_point<T>(items: &[T], is_before: &impl Fn(&T) -> bool) -> usize {
    if items.last().is_none_or(is_before) { items.len() } else { items.partition_point(is_before) }
}

/// As `partition_point`, but quick when the point is near the start.
#[inline(always)]
pub(crate) fn gallop<T>(items: &[T], is_before: impl Fn(&T) -> bool + Copy) -> usize {
    let (mut start, mut step) = (0, 1);
    while items.get(start + step - 1).is_some_and(is_before) {
        start += step;
        step *= 2;
    }
    start + items[start..items.len().min(start + step - 1)].partition_point(is_before)
}

impl<T: Copy> Sorted<T> {
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Few(items) => items.len(),
            Form::Many(many) => many.len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn insert(&mut self, item: T, is_before: impl Fn(&T) -> bool) {
        match &mut self.0 {
            Form::Few(items) if items.len() < BLOCK => {
                let at = insertion_point(items, &is_before);
                insert_at(items, at, item);
            }
            Form::Few(items) => {
                let mut many = Blocks { blocks: HeapVec::new_in(Heap), lasts: HeapVec::new_in(Heap), len: BLOCK };
                many.lasts.push(items[BLOCK - 1]);
                many.blocks.push(std::mem::replace(items, HeapVec::new_in(Heap)));
                many.insert(item, &is_before);
                self.0 = Form::Many(HeapBox::new_in(many, Heap));
            }
            Form::Many(many) => many.insert(item, &is_before),
        }
    }

    /// Takes out the first item that is not before.
    pub fn remove(&mut self, is_before: impl Fn(&T) -> bool) -> Option<T> {
        match &mut self.0 {
            Form::Few(items) => {
                let at = items.partition_point(is_before);
                (at < items.len()).then(|| remove_at(items, at))
            }
            Form::Many(many) => {
                let item = many.remove(&is_before);
                if many.blocks.len() == 1 {
                    self.0 = Form::Few(many.blocks.remove(0));
                }
                item
            }
        }
    }

    pub fn iter(&self) -> Cursor<'_, T> {
        match &self.0 {
            Form::Few(items) => Cursor { block: items, later: &[], lasts: &[] },
            Form::Many(many) => Cursor { block: &many.blocks[0], later: &many.blocks[1..], lasts: &many.lasts[1..] },
        }
    }

    /// The items from the first that is not before.
    pub fn iter_from(&self, is_before: impl Fn(&T) -> bool) -> Cursor<'_, T> {
        let mut cursor = match &self.0 {
            Form::Few(items) => Cursor { block: items, later: &[], lasts: &[] },
            Form::Many(many) => {
                let number = many.lasts.partition_point(&is_before).min(many.blocks.len() - 1);
                let (later, lasts) = (&many.blocks[number + 1..], &many.lasts[number + 1..]);
                Cursor { block: &many.blocks[number], later, lasts }
            }
        };
        cursor.block = &cursor.block[cursor.block.partition_point(is_before)..];
        cursor
    }

    /// About how many items are not before.
    pub fn estimate_from(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let cursor = self.iter_from(is_before);
        match &self.0 {
            Form::Few(_) => cursor.block.len(),
            Form::Many(many) => cursor.block.len() + cursor.later.len() * many.len / many.blocks.len(),
        }
    }
}

impl<T: Copy> Blocks<T> {
    fn insert(&mut self, item: T, is_before: &impl Fn(&T) -> bool) {
        let mut number = insertion_point(&self.lasts, is_before).min(self.blocks.len() - 1);
        let mut at = insertion_point(&self.blocks[number], is_before);
        if self.blocks[number].len() == BLOCK {
            // Items that come in order leave full blocks behind.
            let kept = if at == BLOCK { BLOCK } else { BLOCK / 2 };
            let tail = self.blocks[number].split_off(kept);
            self.blocks[number].shrink_to_fit();
            self.lasts.insert(number, self.blocks[number][kept - 1]);
            self.blocks.insert(number + 1, tail);
            if at >= kept {
                (number, at) = (number + 1, at - kept);
            }
        }
        let block = &mut self.blocks[number];
        insert_at(block, at, item);
        self.lasts[number] = block[block.len() - 1];
        self.len += 1;
    }

    fn remove(&mut self, is_before: &impl Fn(&T) -> bool) -> Option<T> {
        let number = self.lasts.partition_point(is_before);
        let block = self.blocks.get_mut(number)?;
        let at = block.partition_point(is_before);
        let item = remove_at(block, at);
        self.len -= 1;
        let Some(&last) = block.last() else {
            remove_at(&mut self.blocks, number);
            remove_at(&mut self.lasts, number);
            return Some(item);
        };
        self.lasts[number] = last;
        let left = number.saturating_sub(1);
        if self.blocks[left].len() + self.blocks[left + 1].len() <= BLOCK / 2 {
            let right = remove_at(&mut self.blocks, left + 1);
            self.blocks[left].reserve_exact(right.len());
            self.blocks[left].extend_from_slice(&right);
            remove_at(&mut self.lasts, left);
        }
        Some(item)
    }
}

/// A place in a [`Sorted`], which only moves forward.
#[derive(Clone)]
pub struct Cursor<'a, T> {
    /// What is left of the present block. It is empty only at the end.
    block: &'a [T],
    later: &'a [HeapVec<T>],
    lasts: &'a [T],
}

impl<T: Copy> Cursor<'_, T> {
    #[inline(always)]
    pub fn current(&self) -> Option<T> {
        self.block.first().copied()
    }

    /// Moves to the first item that is not before, and returns it.
    #[inline(always)]
    pub fn seek(&mut self, is_before: impl Fn(&T) -> bool + Copy) -> Option<T> {
        match self.block {
            [first, ..] if !is_before(first) => Some(*first),
            [_, second, ..] if !is_before(second) => {
                self.block = &self.block[1..];
                Some(*second)
            }
            _ => self.seek_far(is_before),
        }
    }

    fn seek_far(&mut self, is_before: impl Fn(&T) -> bool + Copy) -> Option<T> {
        if self.block.last().is_none_or(is_before) {
            self.enter(gallop(self.lasts, is_before));
        }
        self.block = &self.block[gallop(self.block, is_before)..];
        self.current()
    }

    fn enter(&mut self, number: usize) {
        *self = match self.later.get(number) {
            Some(block) => Self { block, later: &self.later[number + 1..], lasts: &self.lasts[number + 1..] },
            None => Self { block: &[], later: &[], lasts: &[] },
        };
    }
}

impl<T: Copy> Iterator for Cursor<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let item = *self.block.split_off_first()?;
        if self.block.is_empty() {
            self.enter(0);
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_is_a_sorted_vector(steps in prop::collection::vec((0..5u8, 0..120u8), 0..400), stride in 1..40usize) {
            let (mut sorted, mut model) = (Sorted::default(), Vec::new());
            for (count, (step, number)) in steps.into_iter().enumerate() {
                let at = model.partition_point(|&item| item < number);
                prop_assert_eq!(sorted.iter_from(|&item| item < number).next(), model.get(at).copied());
                // It grows at first, and then shrinks.
                if step < if count < 200 { 4 } else { 1 } {
                    sorted.insert(number, |&item| item < number);
                    model.insert(at, number);
                } else {
                    prop_assert_eq!(sorted.remove(|&item| item < number), (at < model.len()).then(|| model.remove(at)));
                }
                prop_assert_eq!(sorted.len(), model.len());
            }
            prop_assert_eq!(&Vec::from_iter(sorted.iter()), &model);
            let mut cursor = sorted.iter();
            for target in (0..130).step_by(stride) {
                prop_assert_eq!(cursor.seek(|&item| item < target), model.iter().copied().find(|&item| item >= target));
            }
        }
    }
}
