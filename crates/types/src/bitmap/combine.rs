//! BITOP.

use multiversion::multiversion;
use ruddle_heap::{HeapBytes, usable_size};

/// The result is made in pieces of this size, so that it stays in the first-level cache while each source passes.
const BLOCK_LEN: usize = 8192;

/// Which bits of the result are set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// Those set in every source.
    And,
    /// Those set in some source.
    Or,
    /// Those set in an odd number of sources.
    Xor,
    /// Those set in no source.
    Not,
    /// Those set in the first source and in no other.
    Diff,
    /// Those set in some source, but not in the first.
    Diff1,
    /// Those set in the first source and in some other.
    AndOr,
    /// Those set in exactly one source.
    One,
}

/// The result is as long as the longest source. Shorter ones count as padded with zeros.
pub fn combine(operator: Operator, sources: &[&[u8]]) -> HeapBytes {
    let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let mut result = HeapBytes::stored(&[], usable_size(len));
    for start in (0..len).step_by(BLOCK_LEN) {
        result.pad_to(len.min(start + BLOCK_LEN));
        combine_block(operator, sources, start, &mut result[start..]);
    }
    result
}

/// Fills `block`, which arrives zeroed, from the sources' bytes at `start`.
#[multiversion(targets("x86_64+avx512bw", "x86_64+avx2"))]
fn combine_block(operator: Operator, sources: &[&[u8]], start: usize, block: &mut [u8]) {
    let mut parts = sources.iter().map(|source| source.get(start..).unwrap_or_default());
    let first = parts.next().unwrap_or_default();
    match operator {
        Operator::And => {
            apply(block, first, |_, first| first);
            for part in parts {
                apply(block, part, |all, byte| all & byte);
            }
        }
        Operator::Xor => {
            apply(block, first, |_, first| first);
            for part in parts {
                apply(block, part, |odd, byte| odd ^ byte);
            }
        }
        Operator::One => {
            apply(block, first, |_, first| first);
            let mut seen = block.to_vec();
            for part in parts {
                for ((once, seen), byte) in block.iter_mut().zip(&mut seen).zip(part) {
                    *once = (*once & !byte) | (byte & !*seen);
                    *seen |= byte;
                }
            }
        }
        Operator::Or | Operator::Not | Operator::Diff | Operator::Diff1 | Operator::AndOr => {
            for part in parts {
                apply(block, part, |others, byte| others | byte);
            }
            match operator {
                Operator::Not => apply(block, first, |others, first| !(first | others)),
                Operator::Diff => apply(block, first, |others, first| first & !others),
                Operator::Diff1 => apply(block, first, |others, first| !first & others),
                Operator::AndOr => apply(block, first, |others, first| first & others),
                _ => apply(block, first, |others, first| first | others),
            }
        }
    }
}

/// Always inlined, so that it is compiled for the caller's instruction set.
#[inline(always)]
fn apply(block: &mut [u8], source: &[u8], operation: impl Fn(u8, u8) -> u8) {
    let (covered, padded) = block.split_at_mut(source.len().min(block.len()));
    for (result, &byte) in covered.iter_mut().zip(source) {
        *result = operation(*result, byte);
    }
    for result in padded {
        *result = operation(*result, 0);
    }
}
