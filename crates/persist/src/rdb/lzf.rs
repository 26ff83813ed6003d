//! LZF, the compression of long strings.
//!
//! ```text
//! 000LLLLL, then L + 1 bytes         literal bytes
//! LLLDDDDD DDDDDDDD                  copy L + 2 bytes from D + 1 bytes back, for L in 1..7
//! 111DDDDD LLLLLLLL DDDDDDDD         copy L + 9 bytes from D + 1 bytes back
//! ```
//!
//! The `lzf` crate clears a table of 65,536 entries for each string, which costs more than compressing a typical one.

use crate::Problem;
use crate::error::ensure;

const LONGEST_LITERAL: usize = 32;
const LONGEST_COPY: usize = 264;
pub const FARTHEST_COPY: usize = 8192;
/// A copy of a fixed length needs no call, and so is quicker even though some of it is taken back.
const SHORT_COPY: usize = 16;
const TABLE_BITS: u32 = 12;

/// The most input that one instruction takes.
pub const LONGEST_INSTRUCTION: usize = 1 + LONGEST_LITERAL;

pub const DAMAGED: &str = "a compressed string is damaged";

/// Replaces the contents of `output` with the `len` bytes that `input` must expand to.
pub fn decompress(mut input: &[u8], len: usize, output: &mut Vec<u8>) -> Result<(), Problem> {
    output.clear();
    output.reserve(len.min(8 * input.len()) + SHORT_COPY);
    while !input.is_empty() {
        expand_next(&mut input, output)?;
        ensure(output.len() <= len, DAMAGED)?;
    }
    ensure(output.len() == len, DAMAGED)
}

/// Takes one instruction off `input`, and appends what it stands for.
#[inline(always)]
pub fn expand_next(input: &mut &[u8], output: &mut Vec<u8>) -> Result<(), Problem> {
    let mut next = || input.split_off_first().map(|&byte| usize::from(byte)).ok_or(Problem::Malformed(DAMAGED));
    let control = next()?;
    if control < LONGEST_LITERAL {
        ensure(control < input.len(), DAMAGED)?;
        push_short(input, control + 1, output);
        *input = &input[control + 1..];
        return Ok(());
    }
    let count = 2 + if control >> 5 == 7 { 7 + next()? } else { control >> 5 };
    let distance = 1 + ((control & 0x1f) << 8 | next()?);
    let from = output.len().checked_sub(distance).ok_or(Problem::Malformed(DAMAGED))?;
    let end = output.len() + count;
    if count <= distance.min(SHORT_COPY) {
        output.extend_from_slice(&[0; SHORT_COPY]);
        output.copy_within(from..from + SHORT_COPY, end - count);
        output.truncate(end);
    } else if distance == 1 {
        output.resize(end, output[from]);
    }
    // A copy that overlaps its own output repeats a pattern, of which each round doubles the amount.
    while output.len() < end {
        output.extend_from_within(from..output.len().min(from + end - output.len()));
    }
    Ok(())
}

#[derive(Default)]
pub struct Compressor {
    /// Where four bytes of each hash were last seen. It need not be cleared, since each candidate is compared anyway.
    seen: Vec<u32>,
}

impl Compressor {
    /// As [`Self::compress`], with an output that depends on `input` alone.
    pub fn compress_afresh(&mut self, input: &[u8], output: &mut Vec<u8>) {
        self.seen.fill(0);
        self.compress(input, output);
    }

    /// Replaces the contents of `output` with `input` compressed, which may be longer.
    pub fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) {
        self.seen.resize(1 << TABLE_BITS, 0);
        output.clear();
        output.reserve(input.len() / 2 + SHORT_COPY);
        let (mut position, mut literal_start) = (0, 0);
        while let Some(word) = input.get(position..).and_then(<[u8]>::first_chunk::<4>) {
            let hash = u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS);
            let earlier = std::mem::replace(&mut self.seen[hash as usize], position as u32) as usize;
            let distance = position.wrapping_sub(earlier);
            if !(1..=FARTHEST_COPY).contains(&distance) || input[earlier..].first_chunk() != Some(word) {
                // The longer nothing matches, the less likely it is that anything will.
                position += 1 + ((position - literal_start) >> 5).min(31);
                continue;
            }
            let count = common_prefix(&input[earlier..], &input[position..input.len().min(position + LONGEST_COPY)]);
            push_literals(&input[literal_start..], position - literal_start, output);
            let [low, high, ..] = (distance - 1).to_le_bytes();
            match count - 2 {
                short @ ..7 => output.extend_from_slice(&[(short as u8) << 5 | high, low]),
                long => output.extend_from_slice(&[7 << 5 | high, (long - 7) as u8, low]),
            }
            position += count;
            literal_start = position;
        }
        push_literals(&input[literal_start..], input.len() - literal_start, output);
    }
}

#[inline]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut len = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        match u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b) {
            0 => len += 8,
            different => return len + different.trailing_zeros() as usize / 8,
        }
    }
    len + a[len..].iter().zip(&b[len..]).take_while(|(a, b)| a == b).count()
}

/// Appends the first `len` bytes as literals.
#[inline]
fn push_literals(mut bytes: &[u8], mut len: usize, output: &mut Vec<u8>) {
    while len > 0 {
        let run = len.min(LONGEST_LITERAL);
        output.push(run as u8 - 1);
        push_short(bytes, run, output);
        (bytes, len) = (&bytes[run..], len - run);
    }
}

/// Appends the first `len` bytes, which are usually few.
#[inline(always)]
fn push_short(bytes: &[u8], len: usize, output: &mut Vec<u8>) {
    match bytes.first_chunk::<SHORT_COPY>() {
        Some(chunk) if len <= SHORT_COPY => {
            let end = output.len() + len;
            output.extend_from_slice(chunk);
            output.truncate(end);
        }
        _ => output.extend_from_slice(&bytes[..len]),
    }
}
