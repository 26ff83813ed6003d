//! The dense encoding: six bits a register, lowest bits first, so that three bytes hold a group of four.

use super::{Observation, REGISTERS};

pub const GROUP_SIZE: usize = 4;
pub const GROUPS: usize = REGISTERS / GROUP_SIZE;
pub const LEN: usize = GROUPS * size_of::<Group>();

type Group = [u8; 3];

// These two take and give separate bytes. An array passed by value becomes one integer, which hides the stride from
// the vectorizer.

#[inline(always)]
pub fn unpack(&[a, b, c]: &Group) -> (u8, u8, u8, u8) {
    (a & 63, (a >> 6 | b << 2) & 63, (b >> 4 | c << 4) & 63, c >> 2)
}

#[inline(always)]
pub fn pack(group: &mut Group, a: u8, b: u8, c: u8, d: u8) {
    group[0] = a | b << 6;
    group[1] = b >> 2 | c << 4;
    group[2] = c >> 4 | d << 2;
}

#[inline]
fn get(body: &[u8], index: usize) -> u8 {
    let [a, b, c] = body.as_chunks().0[index / GROUP_SIZE];
    (u32::from_le_bytes([a, b, c, 0]) >> shift(index)) as u8 & 63
}

/// Returns whether the register was lower.
#[inline]
pub fn raise(body: &mut [u8], Observation { index, rank }: Observation) -> bool {
    let old = get(body, index);
    if old < rank {
        let group: &mut Group = &mut body.as_chunks_mut().0[index / GROUP_SIZE];
        for (byte, flips) in group.iter_mut().zip((u32::from(old ^ rank) << shift(index)).to_le_bytes()) {
            *byte ^= flips;
        }
    }
    old < rank
}

/// Where a register lies in its group.
fn shift(index: usize) -> usize {
    index % GROUP_SIZE * 6
}
