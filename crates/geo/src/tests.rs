use proptest::prelude::*;

use super::*;

fn stored(longitude: f64, latitude: f64) -> Point {
    Point::from_score(Point::new(longitude, latitude).unwrap().hash() as f64)
}

#[test]
fn scores_and_rounding_are_those_of_redis() {
    assert_eq!(Point::new(13.361389, 38.115556).unwrap().hash(), 3_479_099_956_230_698);
    let (palermo, catania) = (stored(13.361389, 38.115556), stored(15.087269, 37.502669));
    assert_eq!((palermo.longitude, palermo.latitude), (13.361389338970184, 38.1155563954963));
    assert_eq!(&palermo.geohash(), b"sqc8b49rny0");
    assert_eq!(format!("{:.4}", palermo.distance_m(catania)), "166274.1516");
}

#[test]
fn the_map_includes_its_edges() {
    assert_eq!(stored(180.0, 85.05112878), Point::new(180.0, 85.05112878).unwrap());
    assert_eq!(&stored(180.0, 85.05112878).geohash(), b"bp05b5048p0");
    assert_eq!(Point::new(180.000001, 0.0), None);
    assert_eq!(Point::new(0.0, -85.05112879), None);
}

fn any_point() -> impl Strategy<Value = Point> {
    let longitude = prop_oneof![-180.0..180.0, 179.99..180.0, -180.0..-179.99, -0.01..0.01];
    let latitude = prop_oneof![-85.05..85.05, 84.0..85.05, -85.05..-84.0, -0.01..0.01];
    (longitude, latitude).prop_map(|(longitude, latitude)| Point { longitude, latitude })
}

fn lies_within(centre: Point, shape: Shape, point: Point) -> bool {
    match shape {
        Shape::Circle { radius } => centre.distance_m(point) <= radius,
        Shape::Box { width, height } => {
            let corner = Point { longitude: centre.longitude, latitude: point.latitude };
            centre.distance_m(corner) <= height / 2.0 && point.distance_m(corner) <= width / 2.0
        }
    }
}

proptest! {
    #[test]
    fn a_stored_point_moves_less_than_half_a_metre(point in any_point()) {
        prop_assert!(point.distance_m(stored(point.longitude, point.latitude)) < 0.5);
    }

    #[test]
    fn every_score_names_a_point_on_the_map(score: f64) {
        let point = Point::from_score(score);
        prop_assert_eq!(Point::new(point.longitude, point.latitude), Some(point));
    }

    #[test]
    fn a_search_agrees_with_measuring_every_point(
        centre in any_point(),
        size_m in (0.0..7.7).prop_map(|exponent| 10f64.powf(exponent)),
        aspect in prop::option::of(0.3..3.0),
        seed: u64,
    ) {
        let shape = aspect.map_or(Shape::Circle { radius: size_m }, |aspect| Shape::Box { width: size_m * aspect, height: size_m });
        let search = Search::new(centre, shape, 1.0);
        let ranges: Vec<_> = search.score_ranges().collect();
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut offset = || (rng.f64() - 0.5) * size_m / 40_000.0;
        for _ in 0..200 {
            let longitude = (centre.longitude + offset() / centre.latitude.to_radians().cos()).rem_euclid(360.0);
            let longitude = if longitude > 180.0 { longitude - 360.0 } else { longitude };
            let Some(point) = Point::new(longitude, centre.latitude + offset()) else { continue };
            let score = point.hash() as f64;
            let point = Point::from_score(score);
            let expected = lies_within(centre, shape, point).then(|| centre.distance_m(point));
            prop_assert_eq!(search.distance_within_m(score), expected);
            let reads = ranges.iter().filter(|range| range.contains(&score)).count();
            prop_assert!(reads <= 1);
            // Redis's cells can miss a part of a shape that comes close to a pole.
            prop_assert!(reads == 1 || expected.is_none() || size_m > 100_000.0);
        }
    }
}
