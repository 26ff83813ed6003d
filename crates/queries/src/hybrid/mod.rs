//! `FT.HYBRID`: a search for words and one for a vector, fused into one ranking.

mod parse;

use std::collections::HashMap;
use std::time::Instant;

use parse::Hybrid;
use ruddle_aggregate::fusion::{Fused, fuse};
use ruddle_aggregate::{Budget, Given, Row, Value, Words};
use ruddle_engine::server_prelude::*;
use ruddle_hnsw::Metric;
use ruddle_search::{Found, Hit, Order, Query, Wanted, find_index};

use crate::cursors::{Cursor, Cursors};
use crate::loader::{KEY, Loader, SCORE, wants_terms};
use crate::profile::Report;
use crate::replies;
use crate::request::{Paging, Request, limits, reply_error};
use crate::results::{Results, Rows, working};

const SIDES: [&str; 2] = ["SEARCH", "VSIM"];

pub fn hybrid(cx: &mut ServerContext, args: Args) -> Result {
    run(cx, args, None)
}

pub fn run(cx: &mut ServerContext, args: Args, mut report: Option<&mut Report>) -> Result {
    let start = Instant::now();
    let index = find_index(cx, args[1])?;
    let hybrid = Hybrid::parse(args, &cx.settings)?;
    let mut queries = hybrid.queries(&index)?;
    let mut pipeline = hybrid.request.plan(&given(&hybrid), &queries[0], &cx.settings)?;
    queries[0].lists_terms = wants_terms(pipeline.inputs());
    let found = [
        rank(cx, args, &queries[0], hybrid.window, report.as_deref_mut())?,
        rank(cx, args, &queries[1], hybrid.window, report.as_deref_mut())?,
    ];
    match (hybrid.request.paging, &report) {
        (Some(_), Some(_)) => return Err(Error::new("FT.PROFILE does not support cursors")),
        (Some(paging), None) => return open_cursors(cx, queries, found, paging),
        (None, Some(_)) => pipeline.measure_time(),
        (None, None) => {}
    }
    let hits =
        found.each_ref().map(|found| HashMap::<_, _>::from_iter(found.hits.iter().map(|hit| (&hit.key[..], hit))));
    let fused =
        fuse(hybrid.method, found.each_ref().map(|it| it.hits.iter().map(|hit| (&hit.key[..], hit.score)).collect()));
    pipeline.set_total(fused.len());
    let loader = Loader::new(pipeline.inputs(), queries[0].definition(), queries[0].options().dialect, false);
    let limits = limits(queries[0].options(), &cx.settings, Instant::now());
    let (mut rows, mut lost) = (replies::Rows::new(cx.reply), 0);
    let outcome = working(cx, fused.len(), |cx| {
        let mut rest = fused.iter();
        let mut source = Rows(|budget: &mut Budget| {
            for fused in rest.by_ref() {
                // A document that has changed stays if it still matches on either side.
                for (query, hit) in
                    queries.iter().zip(&hits).filter_map(|(query, hits)| Some((query, hits.get(fused.key)?)))
                {
                    if let Some(row) = loader.row(cx, args, query, hit, budget, |_| first_columns(&hybrid, fused))? {
                        return Ok(Some(row));
                    }
                }
                lost += 1;
            }
            Ok(None)
        });
        pipeline.read(&mut source, limits, usize::MAX, |pipeline, row| rows.push(pipeline, &row, limits.most_bytes))
    });
    outcome.map_err(reply_error)?;
    pipeline.discount(lost);
    let labelled =
        SIDES.iter().zip(&found).flat_map(|(side, it)| it.warnings.iter().map(move |text| format!("{text} ({side})")));
    let warnings = Vec::from_iter(labelled);
    rows.write_hybrid(cx.reply, pipeline.total(), &warnings, start.elapsed());
    if let Some(report) = report {
        report.add_stages(pipeline.stages());
        report.warnings = warnings;
        report.queries.extend(queries);
    }
    Ok(())
}

/// The key, the fused score, and those of the sides that have names.
fn given<'a>(hybrid: &Hybrid<'a>) -> Vec<Given<'a>> {
    let (is_shown, [text, vector, both]) = (!hybrid.request.clauses.names_fields(), hybrid.names);
    let named = [text, vector, both].into_iter().flatten().map(|name| Given { name, is_shown: true });
    let fixed = [Given { name: KEY, is_shown }, Given { name: SCORE, is_shown: is_shown && both.is_none() }];
    fixed.into_iter().chain(named).collect()
}

fn first_columns(hybrid: &Hybrid, fused: &Fused<&[u8]>) -> Row {
    let mut row = Row::default();
    row.set(0, Value::text(fused.key));
    row.set(1, Value::Number(fused.score));
    let scores = [fused.parts[0], fused.parts[1], Some(fused.score)];
    for (place, (_, score)) in hybrid.names.iter().zip(scores).filter(|(name, _)| name.is_some()).enumerate() {
        if let Some(score) = score {
            row.set(2 + place, Value::Number(score));
        }
    }
    row
}

/// The best hits of one side. A distance becomes a score that is higher for what is nearer.
fn rank(
    cx: &mut ServerContext,
    args: Args,
    query: &Query,
    window: usize,
    report: Option<&mut Report>,
) -> Result<Found> {
    let start = Instant::now();
    let vector = query.tree().vectors.first().and_then(|clause| query.definition().attributes[clause.field].vector);
    let order = if vector.is_some() { Order::Distance { number: 0, is_descending: false } } else { Order::Score };
    let mut found =
        query.run(cx, args, &Wanted { order, limit: window, has_scores: vector.is_none(), columns: &[] })?;
    if let Some(vector) = vector {
        for Hit { score, distances, .. } in &mut found.hits {
            let distance = distances[0].unwrap_or(f64::INFINITY);
            *score = if vector.space.metric() == Metric::L2 { 1.0 / (1.0 + distance) } else { 1.0 - distance / 2.0 };
        }
    }
    if let Some(report) = report {
        report.add_search(start, found.total);
    }
    Ok(found)
}

fn open_cursors(cx: &mut ServerContext, queries: [Query; 2], found: [Found; 2], paging: Paging) -> Result {
    let mut request = Request::new(&cx.settings);
    request.clauses.read(&mut Words(&[b"LOAD", b"1", KEY])).map_err(reply_error)?;
    let (cursors, mut ids) = (cx.engine.service::<Cursors>(), Vec::new());
    for (query, found) in queries.into_iter().zip(found) {
        let distances = query.distance_names().into_iter().map(|name| Given { name, is_shown: false });
        let given = Vec::from_iter(distances.chain([Given { name: SCORE, is_shown: true }]));
        let pipeline = request.plan(&given, &query, &cx.settings)?;
        let loader = Loader::new(pipeline.inputs(), query.definition(), query.options().dialect, false);
        let cursor = Cursor::new(cx, Results::new(query, pipeline, loader, found, true), paging);
        let kept = cursors.keep(cx, cursor, None).inspect_err(|_| ids.drain(..).for_each(|id| cursors.close(id)))?;
        ids.push(kept);
    }
    cx.reply.map(2);
    for (side, id) in SIDES.iter().zip(ids) {
        cx.reply.simple(side);
        cx.reply.integer(id as i64);
    }
    Ok(())
}
