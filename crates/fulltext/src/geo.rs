//! Points on the earth as sortable numbers.
//!
//! A point's key is its band of latitude, then its longitude, then its latitude within the band. A circle is therefore
//! covered by one or two ranges of keys in each band that it touches. A key is exact to a few centimetres.

use std::ops::RangeInclusive;

/// The one that Redis's `GEO` commands use.
const EARTH_RADIUS_M: f64 = 6_372_797.560_856;
const LARGEST_LATITUDE: f64 = 85.051_128_78;

const IN_BAND_BITS: u32 = 16;
const LATITUDE_STEPS: f64 = ((1u64 << (12 + IN_BAND_BITS)) - 1) as f64;
const LONGITUDE_STEPS: f64 = u32::MAX as f64;
const IN_BAND: u64 = (1 << IN_BAND_BITS) - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

fn latitude_step(latitude: f64) -> u64 {
    ((latitude.clamp(-90.0, 90.0) + 90.0) / 180.0 * LATITUDE_STEPS).round() as u64
}

fn longitude_step(longitude: f64) -> u64 {
    ((longitude + 180.0) / 360.0 * LONGITUDE_STEPS).round() as u64
}

impl Point {
    pub fn new(longitude: f64, latitude: f64) -> Option<Self> {
        (longitude.abs() <= 180.0 && latitude.abs() <= LARGEST_LATITUDE).then_some(Self { longitude, latitude })
    }

    /// Reads `longitude,latitude`. A space may stand for the comma.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim();
        let (longitude, latitude) = text.split_once(',').or_else(|| text.split_once(' '))?;
        Self::new(longitude.trim().parse().ok()?, latitude.trim().parse().ok()?)
    }

    pub(crate) fn key(self) -> u64 {
        let latitude = latitude_step(self.latitude);
        (latitude >> IN_BAND_BITS) << 48 | longitude_step(self.longitude) << IN_BAND_BITS | latitude & IN_BAND
    }

    fn of_key(key: u64) -> Self {
        let (longitude, latitude) = ((key >> IN_BAND_BITS) as u32, (key >> 48) << IN_BAND_BITS | key & IN_BAND);
        Self {
            longitude: f64::from(longitude) / LONGITUDE_STEPS * 360.0 - 180.0,
            latitude: latitude as f64 / LATITUDE_STEPS * 180.0 - 90.0,
        }
    }

    pub fn metres_to(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let cosines = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let sum = haversine(other.latitude - self.latitude) + cosines * haversine(other.longitude - self.longitude);
        2.0 * EARTH_RADIUS_M * sum.sqrt().min(1.0).asin()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Circle {
    pub centre: Point,
    pub radius: f64,
    /// The name of the radius's unit, and its length in metres.
    pub unit: (&'static str, f64),
}

impl Circle {
    pub fn unit(name: &[u8]) -> Option<(&'static str, f64)> {
        let units = [("m", 1.0), ("km", 1000.0), ("mi", 1609.34), ("ft", 0.3048)];
        units.into_iter().find(|unit| name.eq_ignore_ascii_case(unit.0.as_bytes()))
    }

    /// The centre is rounded as stored points are, so that even the smallest circle holds a point at its centre.
    fn rounded_centre(&self) -> Point {
        Point::of_key(self.centre.key())
    }

    pub(crate) fn contains(&self, key: u64) -> bool {
        self.rounded_centre().metres_to(Point::of_key(key)) <= self.radius * self.unit.1
    }

    /// Ranges of keys that cover the circle.
    pub(crate) fn cover(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        let Point { longitude, latitude } = self.rounded_centre();
        let angle = (self.radius * self.unit.1 + 1.0) / EARTH_RADIUS_M;
        let height = angle.to_degrees();
        let spans = if latitude.abs() + height >= 90.0 {
            vec![(-180.0, 180.0)]
        } else {
            let width = (angle.sin() / latitude.to_radians().cos()).min(1.0).asin().to_degrees();
            match (longitude - width, longitude + width) {
                (west, east) if west < -180.0 => vec![(-180.0, east), (west + 360.0, 180.0)],
                (west, east) if east > 180.0 => vec![(-180.0, east - 360.0), (west, 180.0)],
                span => vec![span],
            }
        };
        let bands = latitude_step(latitude - height) >> IN_BAND_BITS..=latitude_step(latitude + height) >> IN_BAND_BITS;
        spans.into_iter().flat_map(move |(west, east)| {
            let (west, east) = (longitude_step(west) << IN_BAND_BITS, longitude_step(east) << IN_BAND_BITS | IN_BAND);
            bands.clone().map(move |band| band << 48 | west..=band << 48 | east)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn point() -> impl Strategy<Value = Point> {
        (-180.0..=180.0, -85.0..=85.0).prop_map(|(longitude, latitude)| Point { longitude, latitude })
    }

    proptest! {
        #[test]
        fn a_circle_that_just_holds_a_point_covers_its_key(centre in point(), point in point()) {
            prop_assert!(Point::of_key(point.key()).metres_to(point) < 0.1);
            let circle = Circle { centre, radius: centre.metres_to(point) + 0.2, unit: ("m", 1.0) };
            prop_assert!(circle.contains(point.key()));
            prop_assert!(circle.cover().any(|range| range.contains(&point.key())));
        }
    }
}
