//! A set of integers, inline in its entry: `| width | numbers |`, ascending, little-endian, all `width` bytes wide.

use crate::Entry;

pub(super) const EMPTY: &[u8] = &[2];

#[derive(Clone, Copy)]
pub(super) struct Integers<'a> {
    width: usize,
    bytes: &'a [u8],
}

fn width_of(number: i64) -> usize {
    if i16::try_from(number).is_ok() {
        2
    } else if i32::try_from(number).is_ok() {
        4
    } else {
        8
    }
}

/// Packs distinct numbers in ascending order.
pub(super) fn pack(numbers: &[i64]) -> Vec<u8> {
    let width = numbers.first().into_iter().chain(numbers.last()).map(|&number| width_of(number)).fold(2, usize::max);
    let mut packed = Vec::with_capacity(1 + numbers.len() * width);
    packed.push(width as u8);
    match width {
        2 => packed.extend(numbers.iter().flat_map(|&number| (number as i16).to_le_bytes())),
        4 => packed.extend(numbers.iter().flat_map(|&number| (number as i32).to_le_bytes())),
        _ => packed.extend(numbers.iter().flat_map(|number| number.to_le_bytes())),
    }
    packed
}

impl<'a> Integers<'a> {
    #[inline]
    pub fn new(packed: &'a [u8]) -> Self {
        Self { width: packed[0].into(), bytes: &packed[1..] }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.bytes.len() >> self.width.trailing_zeros()
    }

    #[inline]
    pub fn get(self, index: usize) -> i64 {
        match self.width {
            2 => i16::from_le_bytes(self.bytes.as_chunks().0[index]).into(),
            4 => i32::from_le_bytes(self.bytes.as_chunks().0[index]).into(),
            _ => i64::from_le_bytes(self.bytes.as_chunks().0[index]),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = i64> {
        (0..self.len()).map(move |index| self.get(index))
    }

    /// Where `number` is, or else where it belongs.
    #[inline]
    pub fn search(self, number: i64) -> Result<usize, usize> {
        match self.width {
            2 => self.bytes.as_chunks().0.binary_search_by_key(&number, |&bytes| i16::from_le_bytes(bytes).into()),
            4 => self.bytes.as_chunks().0.binary_search_by_key(&number, |&bytes| i32::from_le_bytes(bytes).into()),
            _ => self.bytes.as_chunks().0.binary_search_by_key(&number, |&bytes| i64::from_le_bytes(bytes)),
        }
    }
}

pub(super) fn insert(entry: &mut Entry, index: usize, number: i64) {
    let integers = Integers::new(entry.inline_mut());
    let width = integers.width;
    if width_of(number) <= width {
        let at = 1 + index * width;
        return entry.splice_inline(at..at, &[&number.to_le_bytes()[..width]]);
    }
    let mut numbers: Vec<i64> = integers.iter().collect();
    numbers.insert(index, number);
    entry.set_inline(&[&pack(&numbers)]);
}

pub(super) fn remove(entry: &mut Entry, index: usize) {
    let width = Integers::new(entry.inline_mut()).width;
    let at = 1 + index * width;
    entry.splice_inline(at..at + width, &[]);
}
