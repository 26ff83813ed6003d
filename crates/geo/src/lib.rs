//! Places on the Earth as sorted-set scores, with Redis's grid, sphere and rounding.
//!
//! The map is cut into 2^26 columns and as many rows. A score interleaves the bits of a column and a row, so the
//! scores within any aligned square of the grid form one range, and a search reads a few such ranges.

mod grid;
mod search;
#[cfg(test)]
mod tests;

use grid::{Cell, FINEST_LEVEL, LATITUDE, LONGITUDE, STANDARD_LATITUDE};
pub use search::{Search, Shape};

const EARTH_RADIUS_M: f64 = 6_372_797.560_856;

/// Degrees east and north, within the square of the Web Mercator map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    longitude: f64,
    latitude: f64,
}

impl Point {
    pub fn new(longitude: f64, latitude: f64) -> Option<Self> {
        (LONGITUDE.contains(longitude) && LATITUDE.contains(latitude)).then_some(Self { longitude, latitude })
    }

    /// The middle of the grid cell that a score names. Every score names one.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        Self::middle_of(Cell::from_score(score))
    }

    pub fn longitude(self) -> f64 {
        self.longitude
    }

    pub fn latitude(self) -> f64 {
        self.latitude
    }

    /// The score, before it is rounded to a double. That rounding loses a bit only at longitude 180.
    pub fn hash(self) -> u64 {
        self.cell(FINEST_LEVEL).hash()
    }

    /// The standard geohash, whose grid reaches the poles. Ten letters carry 50 bits, and the last is always `0`.
    pub fn geohash(self) -> [u8; 11] {
        const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let hash = Cell { row: STANDARD_LATITUDE.index(self.latitude, FINEST_LEVEL), ..self.cell(FINEST_LEVEL) }.hash();
        let mut text = [b'0'; 11];
        for (letter, shift) in text.iter_mut().zip((2..50).step_by(5).rev()) {
            *letter = ALPHABET[(hash >> shift) as usize % ALPHABET.len()];
        }
        text
    }

    /// The great-circle distance, by the haversine formula.
    pub fn distance_m(self, other: Self) -> f64 {
        self.distance_with_cosine_m(self.latitude.to_radians().cos(), other)
    }

    /// For many distances from one point: `cosine` is that of its latitude.
    #[inline]
    fn distance_with_cosine_m(self, cosine: f64, other: Self) -> f64 {
        let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.meridian_distance_m(other);
        }
        let along = half_sine(self.latitude, other.latitude);
        let haversine = along * along + cosine * other.latitude.to_radians().cos() * across * across;
        2.0 * EARTH_RADIUS_M * haversine.min(1.0).sqrt().asin()
    }

    #[inline]
    fn meridian_distance_m(self, other: Self) -> f64 {
        EARTH_RADIUS_M * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }

    fn cell(self, level: u32) -> Cell {
        Cell { column: LONGITUDE.index(self.longitude, level), row: LATITUDE.index(self.latitude, level) }
    }

    #[inline]
    fn middle_of(cell: Cell) -> Self {
        Self { longitude: LONGITUDE.middle(cell.column), latitude: LATITUDE.middle(cell.row) }
    }
}
