//! Strings read as arrays of bits. Bit 0 is the highest bit of the first byte, and bits past the end read as zero.
//!
//! The bulk loops are plain Rust, shaped for the vectorizer and compiled once per instruction set. The first call
//! picks the best one that the CPU has.

mod combine;
mod field;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use combine::{Operator, combine};
pub use field::{Field, FieldType, Overflow};
use multiversion::multiversion;

/// The widest vector, which is also a cache line.
const VECTOR_LEN: usize = 64;

pub fn get(bytes: &[u8], index: u64) -> bool {
    bytes.get(byte_index(index)).is_some_and(|byte| byte & mask(index) != 0)
}

/// Panics if `index` lies past the end.
pub fn set(bytes: &mut [u8], index: u64, bit: bool) {
    let byte = &mut bytes[byte_index(index)];
    *byte = if bit { *byte | mask(index) } else { *byte & !mask(index) };
}

/// The length of the shortest string that holds bit `index`.
pub fn len_to_hold(index: u64) -> usize {
    byte_index(index) + 1
}

/// Counts the set bits in `bits`, which must lie within the string.
pub fn count(bytes: &[u8], bits: Range<u64>) -> u64 {
    let (head, whole, tail) = split_at_bytes(bits);
    head.chain(tail).filter(|&index| get(bytes, index)).count() as u64 + count_ones(&bytes[whole])
}

/// The index of the first bit equal to `bit` in `bits`, which must lie within the string.
pub fn find(bytes: &[u8], bits: Range<u64>, bit: bool) -> Option<u64> {
    let (head, whole, tail) = split_at_bytes(bits);
    let search = |mut bits: Range<u64>| bits.find(|&index| get(bytes, index) == bit);
    search(head)
        .or_else(|| {
            let byte = whole.start + find_other_than(&bytes[whole], if bit { 0 } else { u8::MAX })?;
            search(byte as u64 * 8..u64::MAX)
        })
        .or_else(|| search(tail))
}

fn byte_index(bit_index: u64) -> usize {
    (bit_index / 8) as usize
}

fn mask(bit_index: u64) -> u8 {
    0x80 >> (bit_index % 8)
}

/// Splits a range into the bits before its first whole byte, its whole bytes, and the bits after them.
fn split_at_bytes(bits: Range<u64>) -> (Range<u64>, Range<usize>, Range<u64>) {
    let (start, end) = (bits.start.next_multiple_of(8), bits.end / 8 * 8);
    if start > end {
        return (bits, 0..0, 0..0);
    }
    (bits.start..start, byte_index(start)..byte_index(end), end..bits.end)
}

/// The sum and the carry at each of 64 places.
#[inline(always)]
fn add_bits(a: u64, b: u64, c: u64) -> (u64, u64) {
    (a ^ b ^ c, (a & b) | ((a ^ b) & c))
}

#[inline(always)]
fn add_rows(a: &[[u8; 8]], b: &[[u8; 8]], c: &[[u8; 8]]) -> impl Iterator<Item = (u64, u64)> {
    let word = u64::from_ne_bytes;
    a.iter().zip(b).zip(c).map(move |((&a, &b), &c)| add_bits(word(a), word(b), word(c)))
}

#[multiversion(targets("x86_64+avx512f+avx512vpopcntdq+popcnt", "x86_64+avx2+popcnt", "x86_64+popcnt"))]
fn count_ones(bytes: &[u8]) -> u64 {
    // A load that straddles two cache lines costs as much as two, so each row starts on a line.
    let (head, bulk) = bytes.split_at(bytes.as_ptr().align_offset(VECTOR_LEN).min(bytes.len()));
    let columns = bulk.len() / (7 * VECTOR_LEN) * (VECTOR_LEN / 8);
    let (block, rest) = bulk.split_at(7 * 8 * columns);
    let row = |number: usize| &block.as_chunks().0[number * columns..][..columns];
    let (upper, lower) = (add_rows(row(0), row(1), row(2)), add_rows(row(3), row(4), row(5)));
    let mut count = 0;
    // Counting costs far more than logic, so seven rows are first added up bit by bit into three. Each row is one long
    // run of memory, which the processor loads ahead. They are zipped because a bounds check would keep the loop scalar.
    for (((first, first_carry), (second, second_carry)), &last) in upper.zip(lower).zip(row(6)) {
        let (ones, carry) = add_bits(first, second, u64::from_ne_bytes(last));
        let (twos, fours) = add_bits(first_carry, second_carry, carry);
        count += u64::from(ones.count_ones()) + 2 * u64::from(twos.count_ones()) + 4 * u64::from(fours.count_ones());
    }
    for part in [head, rest] {
        let (words, tail) = part.as_chunks();
        for &word in words {
            count += u64::from(u64::from_ne_bytes(word).count_ones());
        }
        for byte in tail {
            count += u64::from(byte.count_ones());
        }
    }
    count
}

#[multiversion(targets("x86_64+avx512bw", "x86_64+avx2"))]
fn find_other_than(bytes: &[u8], filler: u8) -> Option<usize> {
    let mut start = 0;
    for block in bytes.as_chunks::<{ 4 * VECTOR_LEN }>().0 {
        if block.iter().fold(0, |difference, byte| difference | (byte ^ filler)) != 0 {
            break;
        }
        start += block.len();
    }
    Some(start + bytes[start..].iter().position(|&byte| byte != filler)?)
}
