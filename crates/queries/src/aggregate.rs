//! `FT.AGGREGATE`.

use std::time::Instant;

use ruddle_aggregate::{Given, Words};
use ruddle_config::TimeoutPolicy;
use ruddle_engine::server_prelude::*;
use ruddle_search::{Order, Query, Wanted, find_index};

use crate::cursors::{Cursor, Cursors};
use crate::loader::{Loader, SCORE, wants_terms};
use crate::profile::Report;
use crate::request::{Paging, Request};
use crate::results::Results;

pub fn aggregate(cx: &mut ServerContext, args: Args) -> Result {
    let start = Instant::now();
    let (mut results, paging) = find(cx, args, None)?;
    match paging {
        Some(paging) => {
            let cursor = Cursor::new(cx, results, paging);
            cx.engine.service::<Cursors>().write_page(cx, args, cursor, None, start)
        }
        None => results.write(cx, args, usize::MAX, start).map(drop),
    }
}

pub fn profile(cx: &mut ServerContext, args: Args, report: &mut Report) -> Result {
    let start = Instant::now();
    let (mut results, None) = find(cx, args, Some(report))? else {
        return Err(Error::new("FT.PROFILE does not support cursors"));
    };
    results.write(cx, args, usize::MAX, start)?;
    report.add_stages(results.pipeline.stages());
    report.warnings = results.warnings;
    report.queries.push(results.query);
    Ok(())
}

fn find(cx: &mut ServerContext, args: Args, report: Option<&mut Report>) -> Result<(Results, Option<Paging>)> {
    let index = find_index(cx, args[1])?;
    let (mut request, mut words, mut has_scores) = (Request::new(&cx.settings), Words(&args[3..]), false);
    while words.peek().is_some() {
        if words.accept("addscores") {
            has_scores = true;
        } else {
            request.read(&mut words, &cx.settings)?;
        }
    }
    // A sum over some of the matches looks just like one over all.
    if request.options.on_timeout == TimeoutPolicy::Auto {
        request.options.on_timeout = TimeoutPolicy::Fail;
    }
    let mut query = Query::parse(&index, args[2], request.options.clone())?;
    let names = query.distance_names().into_iter().chain(has_scores.then_some(SCORE));
    let given = Vec::from_iter(names.map(|name| Given { name, is_shown: true }));
    let mut pipeline = request.plan(&given, &query, &cx.settings)?;
    query.lists_terms = wants_terms(pipeline.inputs());
    // A cursor's later rows must not show what has been deleted since.
    let loader = Loader::new(pipeline.inputs(), query.definition(), query.options().dialect, request.paging.is_none());
    let wanted =
        Wanted { order: Order::Unsorted, limit: pipeline.rows_needed(), has_scores, columns: loader.columns() };
    let parsed = Instant::now();
    let found = query.run(cx, args, &wanted)?;
    if let Some(report) = report {
        report.add_search(parsed, found.total);
        pipeline.measure_time();
    }
    Ok((Results::new(query, pipeline, loader, found, has_scores), request.paging))
}
