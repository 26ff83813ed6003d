//! Which scores to read for a search, and which of them match.
//!
//! A search covers the shape with the cell of its centre and up to eight neighbours. An unsorted reply lists members
//! in the order of those cells, so they are chosen and ordered as Redis does. They can cover many times the shape's
//! area. A window of grid indexes that is sure to hold the shape therefore trims each cell's range of scores, and
//! rejects most of what is left by comparing integers, before any trigonometry.

use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::{Range, RangeInclusive};

use super::grid::{Axis, Cell, FINEST_LEVEL, LATITUDE, LONGITUDE};
use super::{EARTH_RADIUS_M, Point};

/// Half the width of the Mercator map.
const HALF_MAP_M: f64 = 20_037_726.37;

/// Steps east and north, in the order in which cells are read.
const DIRECTIONS: [(i32, i32); 9] = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// Sizes are not negative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

#[derive(Debug)]
pub struct Search {
    centre: Point,
    centre_cosine: f64,
    is_box: bool,
    half_width_m: f64,
    half_height_m: f64,
    /// From the centre to the farthest point.
    reach_m: f64,
    columns: RangeInclusive<u32>,
    rows: RangeInclusive<u32>,
}

impl Search {
    /// The shape is measured in units of `unit_m` metres.
    pub fn new(centre: Point, shape: Shape, unit_m: f64) -> Self {
        let (half_width, half_height, reach) = match shape {
            Shape::Circle { radius } => (radius, radius, radius),
            Shape::Box { width, height } => (width / 2.0, height / 2.0, (width * width + height * height).sqrt() / 2.0),
        };
        let (half_width_m, half_height_m) = (half_width * unit_m, half_height * unit_m);
        let latitudes = degrees(half_height_m / EARTH_RADIUS_M);
        // The haversine of a distance is at least cos²(latitude) · sin²(longitudes / 2), at the highest latitude.
        let least_cosine = (centre.latitude.abs() + latitudes).min(LATITUDE.limit).to_radians().cos();
        let half_sine = (half_width_m / EARTH_RADIUS_M / 2.0).min(FRAC_PI_2).sin() / least_cosine;
        let longitudes = if half_sine < 0.99 { degrees(2.0 * half_sine.asin()) } else { f64::INFINITY };
        let crosses_date_line = centre.longitude.abs() + longitudes > LONGITUDE.limit - 0.001;
        Self {
            centre,
            centre_cosine: centre.latitude.to_radians().cos(),
            is_box: matches!(shape, Shape::Box { .. }),
            half_width_m,
            half_height_m,
            reach_m: reach * unit_m,
            columns: if crosses_date_line { 0..=u32::MAX } else { window(LONGITUDE, centre.longitude, longitudes) },
            rows: window(LATITUDE, centre.latitude, latitudes),
        }
    }

    /// Ranges of scores to read, which do not overlap, in the order of an unsorted reply.
    pub fn score_ranges(&self) -> impl Iterator<Item = Range<f64>> {
        let bounds = self.bounds();
        let level = self.level(&bounds);
        let home = self.centre.cell(level);
        let needed = |axis: Axis, index: u32, step: i32, (min, max): (f64, f64)| match step {
            -1 => level == 1 || axis.edge(index, level) >= min,
            1 => level == 1 || axis.edge(index + 1, level) <= max,
            _ => true,
        };
        let cells = DIRECTIONS.map(|(east, north)| {
            (needed(LONGITUDE, home.column, east, bounds.longitudes)
                && needed(LATITUDE, home.row, north, bounds.latitudes))
            .then(|| home.neighbour((east, north), level))
        });
        // On the coarsest grid, opposite neighbours are the same cell.
        (0..cells.len())
            .filter(move |&at| !cells[..at].contains(&cells[at]))
            .filter_map(move |at| self.scores_in_window(cells[at]?, level))
    }

    /// The distance from the centre to the place with this score, if that lies within the shape.
    #[inline]
    pub fn distance_within_m(&self, score: f64) -> Option<f64> {
        let cell = Cell::from_score(score);
        if !(self.columns.contains(&cell.column) & self.rows.contains(&cell.row)) {
            return None;
        }
        let point = Point::middle_of(cell);
        if self.is_box && !self.box_contains(point) {
            return None;
        }
        let distance_m = self.centre.distance_with_cosine_m(self.centre_cosine, point);
        (self.is_box || distance_m <= self.reach_m).then_some(distance_m)
    }

    /// The width is measured at the latitude of the point.
    fn box_contains(&self, point: Point) -> bool {
        self.centre.meridian_distance_m(point) <= self.half_height_m
            && point.distance_m(Point { longitude: self.centre.longitude, ..point }) <= self.half_width_m
    }

    /// Redis's estimate of the shape's extent, which decides the cells. Unlike the window it can be too narrow.
    fn bounds(&self) -> Bounds {
        let Point { longitude, latitude } = self.centre;
        let height = degrees(self.half_height_m / EARTH_RADIUS_M);
        let poleward_edge = if latitude < 0.0 { latitude - height } else { latitude + height };
        let width = degrees(self.half_width_m / EARTH_RADIUS_M / poleward_edge.to_radians().cos());
        Bounds { longitudes: (longitude - width, longitude + width), latitudes: (latitude - height, latitude + height) }
    }

    /// The level at which nine cells cover the shape.
    fn level(&self, bounds: &Bounds) -> u32 {
        // Cells narrow towards the poles.
        let narrowing = [66.0, 80.0].iter().filter(|&&latitude| self.centre.latitude.abs() > latitude).count() as u32;
        let doublings = (0..32).take_while(|&n| self.reach_m * f64::from(1u32 << n) < HALF_MAP_M).count() as u32;
        let level = doublings.saturating_sub(1 + narrowing).clamp(1, FINEST_LEVEL);
        let home = self.centre.cell(level);
        let (low, high) = (home.neighbour((-1, -1), level), home.neighbour((1, 1), level));
        let falls_short = |axis: Axis, low: u32, high: u32, (min, max): (f64, f64)| {
            axis.edge(low, level) > min || axis.edge(high + 1, level) < max
        };
        let too_fine = falls_short(LONGITUDE, low.column, high.column, bounds.longitudes)
            || falls_short(LATITUDE, low.row, high.row, bounds.latitudes);
        (level - u32::from(too_fine)).max(1)
    }

    /// The scores between the lowest and the highest corner of what the cell and the window share.
    fn scores_in_window(&self, cell: Cell, level: u32) -> Option<Range<f64>> {
        let shift = FINEST_LEVEL - level;
        let overlap = |index: u32, window: &RangeInclusive<u32>| {
            let (first, last) =
                ((index << shift).max(*window.start()), (((index + 1) << shift) - 1).min(*window.end()));
            (first <= last).then_some((first, last))
        };
        let (columns, rows) = (overlap(cell.column, &self.columns)?, overlap(cell.row, &self.rows)?);
        let (first, last) = (Cell { column: columns.0, row: rows.0 }, Cell { column: columns.1, row: rows.1 });
        Some(first.hash() as f64..(last.hash() + 1) as f64)
    }
}

/// The least and the greatest degrees.
struct Bounds {
    longitudes: (f64, f64),
    latitudes: (f64, f64),
}

/// The finest indexes within `reach` degrees of `centre`, with a margin that is far above any rounding error.
fn window(axis: Axis, centre: f64, reach: f64) -> RangeInclusive<u32> {
    const MARGIN: u32 = 2;
    let first = axis.index(centre - reach, FINEST_LEVEL).saturating_sub(MARGIN);
    let last = axis.index(centre + reach, FINEST_LEVEL).saturating_add(MARGIN);
    // Every index past the grid stands for its upper limit.
    first..=if last >> FINEST_LEVEL == 0 { last } else { u32::MAX }
}

/// Divides, as Redis does; `f64::to_degrees` multiplies, and rounds differently.
fn degrees(radians: f64) -> f64 {
    radians / (PI / 180.0)
}
