//! The sparse encoding: runs of registers that hold the same rank.
//!
//! | bits | run |
//! |---|---|
//! | `00llllll` | 1 to 64 zeros |
//! | `01llllll llllllll` | 1 to 16,384 zeros; a wide run |
//! | `1rrrrrll` | 1 to 4 registers of rank 1 to 32 |
//!
//! Lengths and ranks are stored less one.

use multiversion::multiversion;

use super::{HEADER_LEN, Observation, REGISTERS, mark_stale};

const WIDE_TAG: u8 = 0x40;
const RANK_TAG: u8 = 0x80;
const MAX_NARROW_ZEROS: usize = 64;
const MAX_RANK: u8 = 32;
const MAX_RANKED_LEN: usize = 4;

/// The most that one change adds: a wide run becomes two, with a rank between them.
pub const MAX_GROWTH: usize = 3;

/// How many steps Redis takes to join runs after a change. Any other number would give other bytes.
const JOIN_STEPS: usize = 5;

/// How many bytes a search measures at once.
const BLOCK_LEN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub rank: u8,
    pub len: usize,
    /// One, or two for a wide run.
    pub encoded_len: usize,
}

impl Run {
    #[inline(always)]
    fn read(bytes: &[u8]) -> Option<Self> {
        let (rank, stored_len, encoded_len) = match *bytes {
            [byte @ ..WIDE_TAG, ..] => (0, usize::from(byte), 1),
            [byte @ RANK_TAG..=u8::MAX, ..] => ((byte >> 2 & 31) + 1, usize::from(byte & 3), 1),
            [high, low, ..] => (0, usize::from(u16::from_be_bytes([high - WIDE_TAG, low])), 2),
            _ => return None,
        };
        Some(Self { rank, len: stored_len + 1, encoded_len })
    }
}

/// The bytes of a run, none if it is empty.
fn encode(rank: u8, len: usize) -> impl Iterator<Item = u8> {
    let [high, low] = (len as u16).wrapping_sub(1).to_be_bytes();
    let (bytes, encoded_len) = match (rank, len) {
        (_, 0) => ([0, 0], 0),
        (0, ..=MAX_NARROW_ZEROS) => ([low, 0], 1),
        (0, _) => ([WIDE_TAG | high, low], 2),
        _ => ([RANK_TAG | (rank - 1) << 2 | low, 0], 1),
    };
    bytes.into_iter().take(encoded_len)
}

pub fn runs(mut body: &[u8]) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || {
        let run = Run::read(body)?;
        body = &body[run.encoded_len..];
        Some(run)
    })
}

pub fn is_valid(body: &[u8]) -> bool {
    let end = seek(body, REGISTERS);
    end.at == body.len() && end.register == REGISTERS
}

/// The change needs the dense encoding.
pub struct DoesNotFit;

/// Records an observation in a whole valid sketch, header included. Returns whether the register was lower.
pub fn raise(sketch: &mut Vec<u8>, observation: Observation, max_len: usize) -> Result<bool, DoesNotFit> {
    let Observation { index, rank } = observation;
    if rank > MAX_RANK {
        return Err(DoesNotFit);
    }
    let (place, run) = find(&sketch[HEADER_LEN..], index);
    if run.rank >= rank {
        return Ok(false);
    }
    let before = index - place.register;
    let mut parts = [0; 2 + MAX_GROWTH];
    let mut parts_len = 0;
    for byte in encode(run.rank, before).chain(encode(rank, 1)).chain(encode(run.rank, run.len - before - 1)) {
        parts[parts_len] = byte;
        parts_len += 1;
    }
    if parts_len > run.encoded_len && sketch.len() + parts_len - run.encoded_len > max_len {
        return Err(DoesNotFit);
    }
    let at = HEADER_LEN + place.at;
    sketch.splice(at..at + run.encoded_len, parts[..parts_len].iter().copied());
    join_runs(sketch, HEADER_LEN + place.previous_at);
    mark_stale(sketch);
    Ok(true)
}

fn join_runs(sketch: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOIN_STEPS {
        let Some(run) = Run::read(&sketch[at..]) else { return };
        match Run::read(&sketch[at + run.encoded_len..]) {
            Some(next) if run.rank > 0 && next.rank == run.rank && run.len + next.len <= MAX_RANKED_LEN => {
                sketch.splice(at..at + 2, encode(run.rank, run.len + next.len));
            }
            _ => at += run.encoded_len,
        }
    }
}

/// The start of a run.
#[derive(Clone, Copy, Default)]
struct Place {
    at: usize,
    register: usize,
    /// The start of the run before, or of this one if it is the first.
    previous_at: usize,
}

impl Place {
    #[inline(always)]
    fn after(self, registers: usize, encoded_len: usize, last_encoded_len: usize) -> Self {
        let at = self.at + encoded_len;
        Self { at, register: self.register + registers, previous_at: at - last_encoded_len }
    }
}

fn find(body: &[u8], index: usize) -> (Place, Run) {
    let place = seek(body, index);
    (place, Run::read(&body[place.at..]).expect("the runs of a valid sketch cover every register"))
}

/// Passes every run that ends at or before register `index`. Stops early where the bytes end.
#[multiversion(targets("x86_64+avx512bw+avx512vl", "x86_64+avx2"))]
fn seek(body: &[u8], index: usize) -> Place {
    let mut place = Place::default();
    let mut next_block_at = 2;
    loop {
        if place.at >= next_block_at {
            match pass_block(body, place) {
                Some(next) if next.register <= index => {
                    place = next;
                    continue;
                }
                _ => next_block_at = place.at + BLOCK_LEN,
            }
        }
        match Run::read(&body[place.at..]) {
            Some(run) if place.register + run.len <= index => {
                place = place.after(run.len, run.encoded_len, run.encoded_len);
            }
            _ => return place,
        }
    }
}

/// Passes a block of runs at once, without a branch for each.
///
/// The difficulty is to tell the second byte of a wide run from a first byte. A row of bytes that look like the wide
/// tag always begins with a real one. So as long as no row is three long, a byte is a second byte exactly if the byte
/// before it looks like the tag and the one before that does not. A row of three takes two wide runs side by side,
/// which no change produces; this gives up on it, as it does near the end.
#[inline(always)]
fn pass_block(body: &[u8], place: Place) -> Option<Place> {
    let window: &[u8; BLOCK_LEN + 3] = body[place.at - 2..].first_chunk()?;
    let tagged = |at: usize| window[at] & (RANK_TAG | WIDE_TAG) == WIDE_TAG;
    let (mut low_sum, mut high_sum, mut long_row) = (0u16, 0u16, false);
    for offset in 0..BLOCK_LEN {
        let at = offset + 2;
        let byte = window[at];
        let is_second = tagged(at - 1) & !tagged(at - 2);
        let opens_wide = tagged(at) & !is_second;
        let stored_len = if (byte >= RANK_TAG) & !is_second { byte & 3 } else { byte };
        low_sum += if opens_wide { 0 } else { u16::from(stored_len) + 1 };
        high_sum += u16::from(if opens_wide { byte & !WIDE_TAG } else { 0 });
        long_row |= tagged(at) & tagged(at - 1) & tagged(at - 2);
    }
    let registers = usize::from(high_sum) * 256 + usize::from(low_sum);
    let last = BLOCK_LEN + 1;
    (!long_row).then(|| match (tagged(last - 2), tagged(last - 1), tagged(last)) {
        (_, false, true) => place.after(registers + usize::from(window[last + 1]) + 1, BLOCK_LEN + 1, 2),
        (false, true, _) => place.after(registers, BLOCK_LEN, 2),
        _ => place.after(registers, BLOCK_LEN, 1),
    })
}
