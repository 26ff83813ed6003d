//! `FT.SEARCH` and `FT.EXPLAIN`.
//!
//! A search finds its hits in one view of the index, and then reads their keys one at a time. If an indexed field of
//! one has changed in between, it starts again. On its last try it matches such a document again instead, and leaves it
//! out if it has stopped matching.

use std::time::Instant;

use ruddle_engine::server_prelude::*;
use ruddle_fulltext::{FieldKind, Highlighter};
use ruddle_resp::Reply;
use ruddle_text::DoubleText;

use super::request::{self, Origin, Output, Shape, Sort};
use crate::access::Rights;
use crate::query::{SortKey, TIMEOUT};
use crate::{Document, Found, Hit, Order, Query, Source, Value, Wanted, find_index};

const TRIES: usize = 4;

/// A search that reads more keys than this first hands its thread's other connections to another.
const MOST_LOADED_IN_PLACE: usize = 2000;

pub fn search(cx: &mut ServerContext, args: Args) -> Result {
    search_watched(cx, args, None).map(drop)
}

/// `watch` hears, after each search of the index, when it began and how many documents matched.
pub fn search_watched(
    cx: &mut ServerContext,
    args: Args,
    mut watch: Option<&mut dyn FnMut(Instant, usize)>,
) -> Result<(Query, Found)> {
    let (rights, start) = (Rights::of(cx, args), cx.reply.len());
    for tries_left in (0..TRIES).rev() {
        let index = find_index(cx, args[1])?;
        let (query, shape) = request::parse(&index, args, &cx.settings)?;
        let began = watch.is_some().then(Instant::now);
        let found = find(cx, args, &rights, &query, &shape)?;
        if let (Some(watch), Some(began)) = (&mut watch, began) {
            watch(began, found.total);
        }
        if index.is_dropped() && tries_left > 0 {
            continue;
        }
        let is_decorated = shape.summary.is_some() || shape.tags.is_some();
        let (schema, budget) = (&query.definition().schema, query.budget());
        let highlighter = is_decorated.then(|| Highlighter::new(schema, query.tree().root.as_ref(), &budget));
        let writer = Writer { distance_names: query.distance_names(), query: &query, shape: &shape, highlighter };
        let is_written = loading(cx, found.hits.len(), |cx| writer.write(cx, &rights, &found, tries_left == 0));
        if is_written && !budget.is_spent() {
            return Ok((query, found));
        }
        cx.reply.truncate(start);
        if budget.is_spent() {
            return Err(Error::new(TIMEOUT));
        }
    }
    unreachable!("the last try always writes a reply")
}

fn loading<T>(cx: &mut ServerContext, keys: usize, work: impl FnOnce(&mut ServerContext) -> T) -> T {
    if keys > MOST_LOADED_IN_PLACE { cx.engine.keyspace.run_blocking(|| work(cx)) } else { work(cx) }
}

/// The hits of the page. If they are sorted by a field, each has its value as its one column.
fn find(cx: &mut ServerContext, args: Args, rights: &Rights, query: &Query, shape: &Shape) -> Result<Found> {
    let end = if shape.count == 0 { 0 } else { shape.offset + shape.count };
    let wanted = |order, limit, columns| Wanted { order, limit, has_scores: shape.has_scores, columns };
    let mut found = match &shape.sort {
        Some(Sort { by, is_descending }) if end > 0 => match (&by.origin, *is_descending) {
            (&Origin::Distance(number), is_descending) => {
                query.run(cx, args, &wanted(Order::Distance { number, is_descending }, end, &[]))?
            }
            (Origin::Document(_, Some(field)), is_descending) if query.definition().has_column(*field) => {
                let order = Order::Column { field: *field, is_descending };
                query.run(cx, args, &wanted(order, end, std::slice::from_ref(field)))?
            }
            (Origin::Document(accessor, _), is_descending) => {
                let mut found = query.run(cx, args, &wanted(Order::Unsorted, usize::MAX, &[]))?;
                loading(cx, found.hits.len(), |cx| {
                    for hit in &mut found.hits {
                        let value =
                            query.load_current(cx, rights, hit, true, |it, _, _| it.typed(accessor).into_owned());
                        hit.columns = vec![value.unwrap_or_default()];
                    }
                    let hits = &mut found.hits;
                    hits.sort_by(|a, b| SortKey::of(&a.columns[0]).compare(SortKey::of(&b.columns[0]), is_descending));
                    hits.truncate(end);
                });
                found
            }
        },
        _ => query.run(cx, args, &wanted(Order::Score, end, &[]))?,
    };
    found.hits.drain(..shape.offset.min(found.hits.len()));
    Ok(found)
}

struct Writer<'a> {
    query: &'a Query,
    shape: &'a Shape<'a>,
    distance_names: Vec<&'a [u8]>,
    highlighter: Option<Highlighter<'a>>,
}

impl Writer<'_> {
    /// Returns false, with a part of the reply written, if a document has changed and this is not the last try.
    fn write(&self, cx: &mut ServerContext, rights: &Rights, found: &Found, is_last_try: bool) -> bool {
        let Shape { has_content, has_scores, has_payloads, has_sort_keys, .. } = *self.shape;
        let (start, mut written) = (cx.reply.defer(), 0);
        for hit in &found.hits {
            if has_content || has_payloads {
                let write = |document: &Document, current: &Hit, reply: &mut Reply| {
                    self.write_hit(reply, hit, Some((document, current)));
                };
                match self.query.load_current(cx, rights, hit, is_last_try, write) {
                    Some(()) => {}
                    None if is_last_try => continue,
                    None => return false,
                }
            } else {
                self.write_hit(cx.reply, hit, None);
            }
            written += 1;
        }
        let total = found.total - (found.hits.len() - written);
        if !cx.reply.is_resp3() {
            let width = 1 + [has_content, has_scores, has_payloads, has_sort_keys].into_iter().filter(|&it| it).count();
            cx.reply.finish(start, |reply| {
                reply.array(1 + written * width);
                reply.count(total);
            });
            return true;
        }
        cx.reply.finish(start, |reply| {
            reply.raw(b"%5\r\n+attributes\r\n*0\r\n+format\r\n+STRING\r\n+results\r\n");
            reply.array(written);
        });
        cx.reply.simple("total_results");
        cx.reply.count(total);
        cx.reply.simple("warning");
        cx.reply.lines(&found.warnings);
        true
    }

    /// `loaded` has the document and its present distances, if the reply needs them.
    fn write_hit(&self, reply: &mut Reply, hit: &Hit, loaded: Option<(&Document, &Hit)>) {
        let Shape { has_content, has_scores, has_payloads, has_sort_keys, .. } = *self.shape;
        let label = |reply: &mut Reply, name: &str| {
            if reply.is_resp3() {
                reply.simple(name);
            }
        };
        if reply.is_resp3() {
            reply.map(2 + [has_content, has_scores, has_payloads, has_sort_keys].into_iter().filter(|&it| it).count());
        }
        label(reply, "id");
        reply.bulk(&hit.key);
        if has_scores {
            label(reply, "score");
            write_score(reply, hit);
        }
        if has_payloads {
            label(reply, "payload");
            reply.bulk_or_null(loaded.and_then(|(document, _)| document.payload(self.query.definition())));
        }
        if has_sort_keys {
            label(reply, "sortkey");
            reply.bulk_or_null(self.sort_key(hit));
        }
        if let Some((document, current)) = loaded.filter(|_| has_content) {
            label(reply, "extra_attributes");
            self.write_content(reply, document, current);
        }
        if reply.is_resp3() {
            reply.raw(b"+values\r\n*0\r\n");
        }
    }

    fn sort_key(&self, hit: &Hit) -> Option<Vec<u8>> {
        let value = match self.shape.sort.as_ref()?.by.origin {
            Origin::Distance(number) => Value::Number(hit.distances[number]?),
            Origin::Document(..) => hit.columns[0].clone(),
        };
        let sign: &[u8] = if matches!(value, Value::Number(_)) { b"#" } else { b"$" };
        Some([sign, &value.into_text()?].concat())
    }

    fn write_content(&self, reply: &mut Reply, document: &Document, hit: &Hit) {
        let (start, mut pairs) = (reply.defer(), 0);
        if let Some(outputs) = &self.shape.outputs {
            for output in outputs {
                pairs += usize::from(self.write_output(reply, document, hit, output));
            }
            return reply.finish_map(start, pairs);
        }
        // Distances and the sort key come first, and a hash field of the same name gives way.
        let (definition, mut taken) = (self.query.definition(), Vec::new());
        for (number, &name) in self.distance_names.iter().enumerate() {
            if self.write_output(reply, document, hit, &Output { name, origin: Origin::Distance(number) }) {
                taken.push(name);
            }
        }
        if let Some(Sort { by: by @ Output { origin: Origin::Document(..), .. }, .. }) = &self.shape.sort
            && self.write_output(reply, document, hit, by)
        {
            taken.push(by.name);
        }
        let (is_hash, payload_field) = (definition.source == Source::Hash, definition.payload_field.as_ref());
        document.each_field(self.query.options().dialect, |name, value| {
            let is_payload = is_hash && payload_field.is_some_and(|field| field.name == name);
            if !is_payload && !taken.contains(&name) {
                reply.bulk(name);
                let field = self.highlighter.as_ref().filter(|_| is_hash).and_then(|_| definition.field_at(name));
                self.write_text(reply, document, field, value);
                pairs += 1;
            }
        });
        reply.finish_map(start, taken.len() + pairs);
    }

    /// Returns whether there was a value to write.
    fn write_output(&self, reply: &mut Reply, document: &Document, hit: &Hit, output: &Output) -> bool {
        match &output.origin {
            Origin::Distance(number) => {
                let Some(distance) = hit.distances[*number] else { return false };
                reply.bulk(output.name);
                reply.bulk(ruddle_aggregate::number_text(distance));
            }
            Origin::Document(accessor, field) => {
                let Some(value) = document.shown(accessor, self.query.options().dialect) else { return false };
                reply.bulk(output.name);
                match value.into_text() {
                    Some(text) => self.write_text(reply, document, *field, &text),
                    None => reply.null(),
                }
            }
        }
        true
    }

    fn write_text(&self, reply: &mut Reply, document: &Document, field: Option<usize>, text: &[u8]) {
        let definition = self.query.definition();
        let text_field = field.filter(|&field| matches!(definition.schema.fields[field].kind, FieldKind::Text { .. }));
        let (Some(highlighter), Some(field)) = (&self.highlighter, text_field) else { return reply.bulk(text) };
        let tags = self.shape.tags.as_ref().and_then(|tags| tags.of_field(definition, field)).copied();
        let summary = self.shape.summary.as_ref().and_then(|summary| summary.of_field(definition, field));
        reply.bulk(highlighter.render(field, text, document.language(definition), tags, summary));
    }
}

fn write_score(reply: &mut Reply, hit: &Hit) {
    let score = DoubleText::new(hit.score);
    let Some(explanation) = &hit.explanation else { return reply.double(score.as_bytes()) };
    reply.array(2);
    reply.double(score.as_bytes());
    reply.array(2);
    reply.bulk(&explanation.summary);
    reply.bulks(&explanation.terms);
}

fn plan(cx: &mut ServerContext, args: Args) -> Result<String> {
    let index = find_index(cx, args[1])?;
    crate::access::see_definitions(cx);
    Ok(request::parse(&index, args, &cx.settings)?.0.explain())
}

pub fn explain(cx: &mut ServerContext, args: Args) -> Result {
    let plan = plan(cx, args)?;
    cx.reply.bulk(plan);
    Ok(())
}

pub fn explain_lines(cx: &mut ServerContext, args: Args) -> Result {
    let plan = plan(cx, args)?;
    cx.reply.lines(Vec::from_iter(plan.split('\n')));
    Ok(())
}
