//! Running a search, and replying with or storing what it finds.

use ruddle_engine::prelude::*;
use ruddle_geo::{Point, Search};
use ruddle_resp::Reply;
use ruddle_types::SortedSet;

use super::query::{Extras, Form, Query, Stored};
use super::{write_distance, write_point};
use crate::sorted_set::{Order, build, log_contents};

struct Match<'a> {
    member: &'a [u8],
    score: f64,
    /// In metres while matches are being ordered, and then in the query's unit.
    distance: f64,
    /// How many matches were found earlier. It settles ties.
    serial: usize,
}

pub fn run(cx: &mut Context, args: Args, form: Form) -> Result {
    let set = cx.db.read::<SortedSet>(args[form.source_at()])?;
    let query = Query::parse(args, form, set)?;
    let matches = find(set, &query).unwrap_or_default();
    let Some(destination) = query.destination else {
        cx.reply.array(matches.len());
        for found in &matches {
            write_match(cx.reply, found, query.extras);
        }
        return Ok(());
    };
    cx.reply.count(matches.len());
    let scored = matches.into_iter().map(|found| match query.stored {
        Stored::Positions => (found.member, found.score),
        Stored::Distances => (found.member, found.distance),
    });
    let result = build(destination, scored.collect(), cx.settings);
    // Peers round distances differently and break ties differently, so the result is logged.
    let (logged, writes) = (cx.db.is_logging().then(|| result.clone()), cx.db.writes());
    cx.db.put(result, Event::sorted_set(if form == Form::SearchStore { "geosearchstore" } else { "georadiusstore" }));
    if let Some(result) = logged.filter(|_| cx.db.writes() != writes) {
        log_contents(cx.db, destination, &result);
    }
    Ok(())
}

/// `None` if the key is missing.
fn find<'a>(set: Option<&'a SortedSet>, query: &Query) -> Option<Vec<Match<'a>>> {
    let (set, (centre, (shape, unit_m))) = set.zip(query.place())?;
    let search = Search::new(centre, shape, unit_m);
    let count = query.count.unwrap_or(usize::MAX);
    let mut matches = Vec::with_capacity(count.min(64));
    'ranges: for scores in search.score_ranges() {
        for (member, score) in set.range(set.ranks_by_score(scores)) {
            let Some(distance) = search.distance_within_m(score) else { continue };
            matches.push(Match { member, score, distance, serial: matches.len() });
            if query.any && matches.len() == count {
                break 'ranges;
            }
        }
    }
    if let Some(order) = query.order {
        keep_first(&mut matches, order, count);
    }
    for found in &mut matches {
        found.distance /= unit_m;
    }
    Some(matches)
}

fn keep_first(matches: &mut Vec<Match>, order: Order, count: usize) {
    // Distances are not negative, so their bits sort as they do.
    let flips = if order == Order::Descending { u64::MAX } else { 0 };
    let key = |found: &Match| (found.distance.to_bits() ^ flips, found.serial);
    if count < matches.len() {
        matches.select_nth_unstable_by_key(count, key);
        matches.truncate(count);
    }
    matches.sort_unstable_by_key(key);
}

fn write_match(reply: &mut Reply, found: &Match, extras: Extras) {
    if !extras.is_empty() {
        reply.array(1 + extras.bits().count_ones() as usize);
    }
    reply.bulk(found.member);
    if extras.contains(Extras::DISTANCE) {
        write_distance(reply, found.distance);
    }
    if extras.contains(Extras::HASH) {
        reply.integer(found.score as i64);
    }
    if extras.contains(Extras::POSITION) {
        write_point(reply, Point::from_score(found.score));
    }
}
