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
const TABLE_BITS: u32 = 12;

/// The most input that one instruction takes.
pub const LONGEST_INSTRUCTION: usize = 1 + LONGEST_LITERAL;

pub const DAMAGED: &str = "a compressed string is damaged";

/// Replaces the contents of `output` with the `len` bytes that `input` must expand to.
pub fn decompress(mut input: &[u8], len: usize, output: &mut Vec<u8>) -> Result<(), Problem> {
    output.clear();
    while !input.is_empty() {
        expand_next(&mut input, output)?;
        ensure(output.len() <= len, DAMAGED)?;
    }
    ensure(output.len() == len, DAMAGED)
}

/// Takes one instruction off `input`, and appends what it stands for.
#[inline]
pub fn expand_next(input: &mut &[u8], output: &mut Vec<u8>) -> Result<(), Problem> {
    let mut next = || input.split_off_first().map(|&byte| usize::from(byte)).ok_or(Problem::Malformed(DAMAGED));
    let control = next()?;
    if control < LONGEST_LITERAL {
        output.extend_from_slice(input.split_off(..=control).ok_or(Problem::Malformed(DAMAGED))?);
        return Ok(());
    }
    let count = 2 + if control >> 5 == 7 { 7 + next()? } else { control >> 5 };
    let distance = 1 + ((control & 0x1f) << 8 | next()?);
    let from = output.len().checked_sub(distance).ok_or(Problem::Malformed(DAMAGED))?;
    let end = output.len() + count;
    if distance == 1 {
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
        let (mut position, mut literal_start) = (0, 0);
        while let Some(word) = input.get(position..).and_then(<[u8]>::first_chunk::<4>) {
            let hash = u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS);
            let earlier = std::mem::replace(&mut self.seen[hash as usize], position as u32) as usize;
            let distance = position.wrapping_sub(earlier);
            if !(1..=FARTHEST_COPY).contains(&distance) || !input[earlier..].starts_with(word) {
                // The longer nothing matches, the less likely it is that anything will.
                position += 1 + ((position - literal_start) >> 5).min(31);
                continue;
            }
            let count = common_prefix(&input[earlier..], &input[position..input.len().min(position + LONGEST_COPY)]);
            push_literals(&input[literal_start..position], output);
            let [low, high, ..] = (distance - 1).to_le_bytes();
            match count - 2 {
                short @ ..7 => output.extend_from_slice(&[(short as u8) << 5 | high, low]),
                long => output.extend_from_slice(&[7 << 5 | high, (long - 7) as u8, low]),
            }
            position += count;
            literal_start = position;
        }
        push_literals(&input[literal_start..], output);
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = 8 * a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0).take_while(|(a, b)| a == b).count();
    words + a[words..].iter().zip(&b[words..]).take_while(|(a, b)| a == b).count()
}

fn push_literals(bytes: &[u8], output: &mut Vec<u8>) {
    for run in bytes.chunks(LONGEST_LITERAL) {
        output.push(run.len() as u8 - 1);
        output.extend_from_slice(run);
    }
}
