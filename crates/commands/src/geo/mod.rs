//! Geo commands, which work on sorted sets whose scores are positions.

mod members;
mod query;
mod search;

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_engine::table::keys::{Begin, Find};
use ruddle_geo::Point;
use ruddle_resp::Reply;
use ruddle_text::DoubleText;

use query::Form;

fn parse_point(longitude: &[u8], latitude: &[u8]) -> Result<Point> {
    let (longitude, latitude) = (longitude.double()?, latitude.double()?);
    Point::new(longitude, latitude)
        .ok_or_else(|| Error::text(format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}")))
}

/// The metres in a unit.
fn parse_unit(word: &[u8]) -> Result<f64> {
    match &*Keyword::new(word) {
        b"M" => Ok(1.0),
        b"KM" => Ok(1000.0),
        b"FT" => Ok(0.3048),
        b"MI" => Ok(1609.34),
        _ => Err(Error::new("ERR unsupported unit provided. please use M, KM, FT, MI")),
    }
}

fn write_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(DoubleText::new(point.longitude()).as_bytes());
    reply.double(DoubleText::new(point.latitude()).as_bytes());
}

/// A string with four decimals, in both protocols.
fn write_distance(reply: &mut Reply, distance: f64) {
    const DECIMALS: usize = 4;
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format((distance * 10f64.powi(DECIMALS as i32)).round_ties_even() as u64).as_bytes();
    // The digits go at the end of a row of zeros. The decimals then move right by one, to make room for the point.
    let mut text = [b'0'; 24];
    let (end, point) = (text.len() - 1, text.len() - 1 - DECIMALS);
    text[end - digits.len()..end].copy_from_slice(digits);
    text.copy_within(point..end, point + 1);
    text[point] = b'.';
    reply.bulk(&text[(end - digits.len()).min(point - 1)..]);
}

/// The syntax of a search, between its own first and last arguments.
macro_rules! syntax {
    ($first:literal, radius, $last:literal) => {
        concat!(
            $first,
            " radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [<ASC|DESC>]",
            $last
        )
    };
    ($first:literal, shape, $last:literal) => {
        concat!(
            $first,
            " <FROMMEMBER member|FROMLONLAT longitude latitude>",
            " <BYRADIUS radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>> [<ASC|DESC>] [COUNT count [ANY]]",
            $last
        )
    };
}

pub fn rows() -> Vec<Row> {
    let grow = WRITE | DENYOOM;
    let reader = |name, arity, handler| Row::new(name, arity, READONLY, handler).key(1, RO | ACCESS);
    let storer = |name, options_at: isize, handler| {
        let one = Find::Range { last: 0, step: 1, limit: 0 };
        Row::new(name, -options_at, grow, handler)
            .key(1, RO | ACCESS)
            .key_spec(Begin::Keyword("STORE", options_at), one, OW | UPDATE)
            .key_spec(Begin::Keyword("STOREDIST", options_at), one, OW | UPDATE)
    };
    vec![
        Row::new("geoadd", -5, grow, members::geoadd).key(1, RW | UPDATE).doc(
            "3.2.0",
            "key [<NX|XX>] [CH] <longitude latitude member> ...",
            "Adds members at positions, or moves them.",
        ),
        reader("geopos", -2, members::geopos).doc("3.2.0", "key [member ...]", "Returns the positions of members."),
        reader("geohash", -2, members::geohash).doc(
            "3.2.0",
            "key [member ...]",
            "Returns the positions of members as standard geohashes.",
        ),
        reader("geodist", -4, members::geodist).doc(
            "3.2.0",
            "key member1 member2 [<M|KM|FT|MI>]",
            "Returns the distance between two members.",
        ),
        reader("geosearch", -7, |cx, args| search::run(cx, args, Form::Search)).doc(
            "6.2.0",
            syntax!("key", shape, " [WITHCOORD] [WITHDIST] [WITHHASH]"),
            "Returns the members within a circle or a box.",
        ),
        Row::new("geosearchstore", -8, grow, |cx, args| search::run(cx, args, Form::SearchStore))
            .peers(Peers::redis(8, 8))
            .key(1, OW | UPDATE)
            .key(2, RO | ACCESS)
            .doc(
                "6.2.0",
                syntax!("destination source", shape, " [STOREDIST]"),
                "Stores the members within a circle or a box.",
            ),
        storer("georadius", 6, |cx, args| search::run(cx, args, Form::Radius))
            .peers(Peers::redis(8, 8))
            .find_keys(|args, visit| query::find_radius_keys(args, 6, visit))
            .doc(
                "3.2.0",
                syntax!("key longitude latitude", radius, " [<STORE key|STOREDIST key>]"),
                "Returns or stores the members within a distance of a position.",
            ),
        reader("georadius_ro", -6, |cx, args| search::run(cx, args, Form::RadiusReadOnly)).doc(
            "3.2.10",
            syntax!("key longitude latitude", radius, ""),
            "Returns the members within a distance of a position.",
        ),
        storer("georadiusbymember", 5, |cx, args| search::run(cx, args, Form::ByMember))
            .peers(Peers::redis(8, 8))
            .find_keys(|args, visit| query::find_radius_keys(args, 5, visit))
            .doc(
                "3.2.0",
                syntax!("key member", radius, " [<STORE key|STOREDIST key>]"),
                "Returns or stores the members within a distance of a member.",
            ),
        reader("georadiusbymember_ro", -5, |cx, args| search::run(cx, args, Form::ByMemberReadOnly)).doc(
            "3.2.10",
            syntax!("key member", radius, ""),
            "Returns the members within a distance of a member.",
        ),
    ]
}
