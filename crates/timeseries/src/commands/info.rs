//! `TS.INFO`.

use ruddle_engine::prelude::*;
use ruddle_resp::Reply;
use ruddle_text::DoubleText;
use ruddle_types::extension::Extension;

use super::many::{begin_entries, begin_entry, write_labels};
use super::{links, required, wrong_arity};
use crate::chunk::Chunk;
use crate::rule::Rule;
use crate::sample::{Order, Span};
use crate::series::{Link, SeriesKey};

fn write_number(reply: &mut Reply, name: &str, number: impl TryInto<i64>) {
    reply.simple(name);
    reply.integer(number.try_into().unwrap_or(i64::MAX));
}

pub fn info(cx: &mut Context, args: Args) -> Result {
    if args.len() > 3 {
        return Err(wrong_arity(args));
    }
    let (key, is_debug) = (args[1], args.get(2).is_some_and(|word| word.is("DEBUG")));
    links::reach(cx, key)?;
    required(cx.db.read::<SeriesKey>(key))?;
    let (series, reply) = (required(cx.db.peek::<SeriesKey>(key))?, &mut *cx.reply);
    let samples = &series.samples;
    let first = samples.find(Span::since(series.kept_from()), Order::OldestFirst, |_| true);

    reply.map(if is_debug { 16 } else { 14 });
    write_number(reply, "totalSamples", series.length());
    write_number(reply, "memoryUsage", series.as_ref().heap_size(0));
    write_number(reply, "firstTimestamp", first.unwrap_or_default().time);
    write_number(reply, "lastTimestamp", samples.last().unwrap_or_default().time);
    write_number(reply, "retentionTime", series.retention);
    write_number(reply, "chunkCount", samples.chunks().len());
    write_number(reply, "chunkSize", samples.chunk_size.bytes());
    reply.simple("chunkType");
    reply.simple(samples.encoding.name());
    reply.simple("duplicatePolicy");
    match series.duplicate_policy {
        Some(policy) => reply.simple(policy.name()),
        None => reply.null(),
    }
    reply.simple("labels");
    write_labels(reply, &Vec::from_iter(series.labels.iter().map(|(name, value)| (name, Some(value)))));
    reply.simple("sourceKey");
    reply.bulk_or_null(links::source(cx.db, series).map(|source| &*source.key));
    reply.simple("rules");
    let rules = series.rules.iter().zip(links::of_rules(cx.db, series));
    write_rules(reply, &Vec::from_iter(rules.filter(|(_, link)| *link == Link::Holds).map(|(rule, _)| rule)));
    write_number(reply, "ignoreMaxTimeDiff", series.ignore.time);
    reply.simple("ignoreMaxValDiff");
    reply.double(DoubleText::new(series.ignore.value).as_bytes());
    if is_debug {
        reply.simple("keySelfName");
        reply.bulk(key);
        reply.simple("Chunks");
        reply.array(samples.chunks().len());
        for chunk in samples.chunks() {
            write_chunk(reply, chunk);
        }
    }
    Ok(())
}

fn write_rules(reply: &mut Reply, rules: &[&Rule]) {
    begin_entries(reply, rules.len());
    for rule in rules {
        begin_entry(reply, &rule.destination, 3);
        reply.integer(rule.buckets.duration as i64);
        reply.simple(rule.aggregator().name().to_uppercase());
        reply.integer(rule.buckets.alignment as i64);
    }
}

fn write_chunk(reply: &mut Reply, chunk: &Chunk) {
    let time = |time: u64| if chunk.is_empty() { -1 } else { time as i64 };
    let bytes_per_sample = if chunk.is_empty() { 0.0 } else { chunk.size() as f32 / chunk.len() as f32 };
    reply.map(5);
    write_number(reply, "startTimestamp", time(chunk.first_time()));
    write_number(reply, "endTimestamp", time(chunk.last_time()));
    write_number(reply, "samples", chunk.len());
    write_number(reply, "size", chunk.size());
    reply.simple("bytesPerSample");
    reply.double(DoubleText::new(bytes_per_sample.into()).as_bytes());
}
