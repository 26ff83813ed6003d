//! Creating a series, with the default rules where they apply, and changing its settings.
//!
//! The log gets every setting spelt out, so that whoever reads it needs none of the server's.

use ruddle_config::DefaultRule;
use ruddle_engine::prelude::*;
use ruddle_heap::Thin;
use ruddle_keyspace::Txn;
use ruddle_resp::Slot;
use ruddle_text::DoubleText;

use super::options::SeriesOptions;
use super::required;
use crate::aggregate::Buckets;
use crate::labels::Labels;
use crate::rule::Rule;
use crate::samples::Samples;
use crate::series::{Series, SeriesKey};

const OTHER_SLOT: Error = Error::new(
    "ERR TSDB: ts-compaction-policy needs a hash tag in the key, so that the series of its rules are in the same slot",
);

pub fn create(cx: &mut Context, args: Args) -> Result {
    let options = SeriesOptions::parse(args, 2)?;
    if cx.db.exists(args[1]) {
        return Err(Error::new("ERR TSDB: key already exists"));
    }
    store(cx.db, options.into_series(args[1], cx.settings), Event::module("ts.create"));
    cx.reply.ok();
    Ok(())
}

fn store(db: &mut Txn, series: Series, event: Event) {
    let command = db.is_logging().then(|| creation(&series));
    let key = series.key.clone();
    db.put(SeriesKey::with_value(&key, series), event);
    if let Some(command) = command {
        db.log_as(&command);
    }
}

/// The labels come last, so none of them is the first word to be spelt as an option.
fn creation(series: &Series) -> Vec<Vec<u8>> {
    let number = |number: u64| number.to_string().into_bytes();
    let mut command = vec![b"TS.CREATE".to_vec(), series.key.to_vec()];
    command.extend([b"RETENTION".to_vec(), number(series.retention)]);
    command.extend([b"ENCODING".to_vec(), series.samples.encoding.name().into()]);
    command.extend([b"CHUNK_SIZE".to_vec(), number(series.samples.chunk_size.bytes() as u64)]);
    command.extend([b"DUPLICATE_POLICY".to_vec(), series.duplicate_policy.unwrap_or_default().name().into()]);
    let ignored_value = DoubleText::new(series.ignore.value).as_bytes().to_vec();
    command.extend([b"IGNORE".to_vec(), number(series.ignore.time), ignored_value, b"LABELS".to_vec()]);
    command.extend(series.labels.iter().flat_map(|(name, value)| [name.to_vec(), value.to_vec()]));
    command
}

/// Creates the series that a command is about to add a sample to. Its options begin at `start`.
pub fn create_for_sample(cx: &mut Context, args: Args, start: usize) -> Result {
    let (key, settings) = (args[1], cx.settings);
    let mut series = SeriesOptions::parse(args, start)?.into_series(key, settings);
    let mut wanted = Vec::new();
    for rule in &settings.ts_compaction_policy {
        let name = destination_name(key, rule);
        if !settings.cluster_enabled || Slot::of(&name) == Slot::of(key) {
            cx.lock_also(&name)?;
            wanted.push((name, rule));
        } else if !cx.origin.is_replay() {
            return Err(OTHER_SLOT);
        }
    }
    let mut destinations = Vec::new();
    for (name, rule) in wanted {
        if cx.db.is_live(&name) || series.rule_for(&name).is_some() {
            continue;
        }
        let buckets = Buckets { duration: rule.duration_ms, alignment: rule.alignment_ms };
        series.add_rule(Rule::new(&name, rule.aggregator, buckets));
        let (aggregator, duration) = (rule.aggregator.name().to_uppercase(), rule.duration_ms.to_string());
        let own_labels = [(&b"aggregation"[..], aggregator.as_bytes()), (b"time_bucket", duration.as_bytes())];
        let destination = Series {
            retention: rule.retention_ms,
            duplicate_policy: Some(settings.ts_duplicate_policy),
            labels: Labels::new(series.labels.iter().chain(own_labels)),
            source: Some(Thin::concat(&[key])),
            ..Series::new(&name, Samples::new(settings.ts_encoding, settings.ts_chunk_size_bytes))
        };
        destinations.push((destination, name, rule));
    }
    store(cx.db, series, Event::UNNAMED);
    for (destination, name, rule) in destinations {
        store(cx.db, destination, Event::UNNAMED);
        let [duration, alignment] = [rule.duration_ms, rule.alignment_ms].map(|ms| ms.to_string().into_bytes());
        let aggregator = rule.aggregator.name().as_bytes();
        cx.db.log_as(&[b"TS.CREATERULE", key, &name, b"AGGREGATION", aggregator, &duration, &alignment]);
    }
    Ok(())
}

fn destination_name(key: &[u8], rule: &DefaultRule) -> Vec<u8> {
    let mut suffix = format!("_{}_{}", rule.aggregator.name().to_uppercase(), rule.duration_ms);
    if rule.alignment_ms > 0 {
        suffix += &format!("_{}", rule.alignment_ms);
    }
    [key, suffix.as_bytes()].concat()
}

/// The encoding of a series stays.
pub fn alter(cx: &mut Context, args: Args) -> Result {
    let options = SeriesOptions::parse(args, 2)?;
    let mut edit = required(cx.db.edit::<SeriesKey>(args[1]))?;
    if let Some(labels) = options.labels {
        edit.change_relations(|series| series.labels = labels);
    }
    let series: &mut Series = &mut edit;
    series.retention = options.retention.unwrap_or(series.retention);
    series.samples.chunk_size = options.chunk_size.unwrap_or(series.samples.chunk_size);
    series.duplicate_policy = options.duplicate_policy.or(series.duplicate_policy);
    series.ignore = options.ignore.unwrap_or(series.ignore);
    edit.record(Event::module("ts.alter"), 1);
    cx.reply.ok();
    Ok(())
}
