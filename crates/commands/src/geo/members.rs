//! Adding members and reading their positions.

use ruddle_engine::prelude::*;
use ruddle_geo::Point;
use ruddle_resp::Reply;
use ruddle_types::SortedSet;

use super::{parse_point, parse_unit, write_distance, write_point};
use crate::sorted_set::zadd;

/// Runs, and is logged, as the `ZADD` that it stands for.
pub fn geoadd(cx: &mut Context, args: Args) -> Result {
    let option_count = args[2..].iter().take_while(|word| word.is("NX") || word.is("XX") || word.is("CH")).count();
    let (options, places) = args[2..].split_at(option_count);
    let has = |option| options.iter().any(|word| word.is(option));
    let (places, leftover) = places.as_chunks();
    if !leftover.is_empty() || (has("NX") && has("XX")) {
        return Err(Error::SYNTAX);
    }
    let mut scores = vec![itoa::Buffer::new(); places.len()];
    let mut command = Vec::with_capacity(args.len());
    command.extend([b"ZADD", args[1]]);
    command.extend(options);
    for (&[longitude, latitude, member], score) in places.iter().zip(&mut scores) {
        command.extend([score.format(parse_point(longitude, latitude)?.hash()).as_bytes(), member]);
    }
    zadd(cx, &command)?;
    cx.db.log_if_needed(&command);
    Ok(())
}

pub fn geopos(cx: &mut Context, args: Args) -> Result {
    write_each(cx, args, |reply, point| match point {
        Some(point) => write_point(reply, point),
        None => reply.null_array(),
    })
}

pub fn geohash(cx: &mut Context, args: Args) -> Result {
    write_each(cx, args, |reply, point| reply.bulk_or_null(point.map(Point::geohash)))
}

fn write_each(cx: &mut Context, args: Args, write: impl Fn(&mut Reply, Option<Point>)) -> Result {
    let set = cx.db.read::<SortedSet>(args[1])?;
    cx.reply.array(args.len() - 2);
    for member in &args[2..] {
        write(cx.reply, position(set, member));
    }
    Ok(())
}

pub fn geodist(cx: &mut Context, args: Args) -> Result {
    let unit_m = match args[4..] {
        [] => 1.0,
        [unit] => parse_unit(unit)?,
        _ => return Err(Error::SYNTAX),
    };
    let set = cx.db.read::<SortedSet>(args[1])?;
    match position(set, args[2]).zip(position(set, args[3])) {
        Some((from, to)) => write_distance(cx.reply, from.distance_m(to) / unit_m),
        None => cx.reply.null(),
    }
    Ok(())
}

pub fn position(set: Option<&SortedSet>, member: &[u8]) -> Option<Point> {
    set?.score(member).map(Point::from_score)
}
