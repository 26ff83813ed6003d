//! The grid. At level `n` it has 2^n columns and as many rows; scores name cells of the finest level.

pub const FINEST_LEVEL: u32 = 26;

/// Runs from `-limit` to `limit` degrees.
#[derive(Clone, Copy)]
pub struct Axis {
    pub limit: f64,
}

pub const LONGITUDE: Axis = Axis { limit: 180.0 };
pub const LATITUDE: Axis = Axis { limit: 85.051_128_78 };
pub const STANDARD_LATITUDE: Axis = Axis { limit: 90.0 };

impl Axis {
    pub fn contains(self, degrees: f64) -> bool {
        degrees.abs() <= self.limit
    }

    /// As in Redis, the upper limit itself falls just outside the grid, at index 2^level.
    pub fn index(self, degrees: f64, level: u32) -> u32 {
        ((degrees + self.limit) / (2.0 * self.limit) * f64::from(1u32 << level)) as u32
    }

    /// Where the cells with this index begin.
    #[inline]
    pub fn edge(self, index: u32, level: u32) -> f64 {
        f64::from(index) / f64::from(1u32 << level) * (2.0 * self.limit) - self.limit
    }

    /// The middle of the finest cells with this index.
    #[inline]
    pub fn middle(self, index: u32) -> f64 {
        ((self.edge(index, FINEST_LEVEL) + self.edge(index.saturating_add(1), FINEST_LEVEL)) / 2.0).min(self.limit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub column: u32,
    pub row: u32,
}

impl Cell {
    /// ZADD can store any score. Those that fit no `u64` convert as they do in Redis on x86-64.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        let hash = match score {
            ..0.0 => score as i64 as u64,
            _ if score >= u64::MAX as f64 => 0,
            _ => score as u64,
        };
        Self { column: gather(hash >> 1), row: gather(hash) }
    }

    /// The row in the even bits and the column in the odd ones. It grows with each of them.
    pub fn hash(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    /// The cell up to one step away in each direction, around the edges of the map.
    pub fn neighbour(self, (east, north): (i32, i32), level: u32) -> Self {
        let step = |index: u32, by| if by == 0 { index } else { index.wrapping_add_signed(by) % (1 << level) };
        Self { column: step(self.column, east), row: step(self.row, north) }
    }
}

/// `MASKS[n]` keeps every other group of 2^n bits.
const MASKS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves bit `n` to bit `2n`.
fn spread(index: u32) -> u64 {
    (0..5).rfold(index.into(), |bits, n| (bits | bits << (1 << n)) & MASKS[n])
}

/// Moves bit `2n` to bit `n`, and drops the odd bits.
#[inline]
fn gather(hash: u64) -> u32 {
    (0..5).fold(hash & MASKS[0], |bits, n| (bits | bits >> (1 << n)) & MASKS[n + 1]) as u32
}
