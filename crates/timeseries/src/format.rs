//! A series in a file, as Redis's module stores it. All its versions are read, and the last is written.
//!
//! ```text
//! key, retention, chunk size, encoding [1], last time [2], last value [2], samples [2], duplicate policy [3],
//! has a source [2] and then its key, ignored time [8], ignored value [8], labels, rules, chunks [2] or else samples
//! rule: destination, duration, alignment [6], aggregator, start of the open bucket, has samples [9], what is gathered
//! ```
//!
//! The numbers in brackets are the versions that brought the fields.

use ruddle_config::{Aggregator, ChunkEncoding, ChunkSize, DuplicatePolicy};
use ruddle_heap::Thin;
use ruddle_types::extension::{Damaged, FieldReader, FieldWriter};

use crate::aggregate::{Accumulator, Bucket, Buckets, Mean, Moments, State, Sums, TimeWeighted};
use crate::chunk::Chunk;
use crate::labels::Labels;
use crate::rule::Rule;
use crate::sample::{LATEST_TIME, Sample};
use crate::samples::Samples;
use crate::series::{Ignore, Series};

pub const LATEST_VERSION: u16 = 9;

const DAMAGED: Damaged = Damaged("a time series is damaged");

/// The start of the open bucket, in a rule that has none.
const NOT_OPEN: u64 = u64::MAX;

pub fn save(series: &Series, fields: &mut dyn FieldWriter) {
    let (samples, last) = (&series.samples, series.samples.last().unwrap_or_default());
    fields.string(&series.key);
    for number in [series.retention, samples.chunk_size.bytes() as u64, samples.encoding.number(), last.time] {
        fields.unsigned(number);
    }
    fields.double(last.value);
    fields.unsigned(samples.len() as u64);
    fields.unsigned(series.duplicate_policy.map_or(0, DuplicatePolicy::number));
    fields.unsigned(series.source.is_some().into());
    if let Some(source) = &series.source {
        fields.string(source);
    }
    fields.unsigned(series.ignore.time);
    fields.double(series.ignore.value);
    fields.unsigned(series.labels.iter().count() as u64);
    for (name, value) in series.labels.iter() {
        fields.string(name);
        fields.string(value);
    }
    fields.unsigned(series.rules.len() as u64);
    for rule in &series.rules {
        save_rule(rule, fields);
    }
    fields.unsigned(samples.chunks().len() as u64);
    for chunk in samples.chunks() {
        chunk.save(fields);
    }
}

fn save_rule(rule: &Rule, fields: &mut dyn FieldWriter) {
    let (Accumulator { aggregator, has_samples, state }, buckets) = (rule.gathered, rule.buckets);
    fields.string(&rule.destination);
    let start = rule.open.map_or(NOT_OPEN, |open| open.start);
    for number in [buckets.duration, buckets.alignment, aggregator.number(), start, has_samples.into()] {
        fields.unsigned(number);
    }
    match state {
        State::Total(total) => fields.double(total),
        State::One(first) if aggregator == Aggregator::First => {
            fields.double(first.unwrap_or(0.0));
            fields.unsigned(first.is_none().into());
        }
        State::One(last) => fields.double(last.unwrap_or(f64::NAN)),
        State::Extremes { min, max } => {
            fields.double(if has_samples { max } else { f64::MIN });
            fields.double(if has_samples { min } else { f64::MAX });
        }
        State::Mean(mean) => {
            fields.double(mean.sum);
            fields.double(mean.count);
            fields.unsigned(mean.is_divided.into());
        }
        State::Moments(moments) => {
            fields.double(moments.sums.values);
            fields.double(moments.sums.squares);
            fields.unsigned(moments.count);
        }
        State::Weighted(line) => save_line(line, rule.open.unwrap_or(Bucket { start: 0, end: 0 }), fields),
    }
}

/// Area, last sample, the bucket, the area's ends, whether no sample came before the bucket, whether one has come in
/// it, and whether time runs backwards.
fn save_line(line: TimeWeighted, open: Bucket, fields: &mut dyn FieldWriter) {
    let last = line.last.unwrap_or_default();
    fields.double(line.area);
    fields.unsigned(last.time);
    fields.double(last.value);
    let (since, until) = line.since.map_or((0, 0), |since| (since, last.time));
    let is_first = line.since.map_or(line.last.is_none(), |since| since != open.start);
    for number in [open.start, open.end, since, until, is_first.into(), line.since.is_some().into(), 0] {
        fields.unsigned(number);
    }
}

pub fn load(version: u16, fields: &mut dyn FieldReader) -> Result<Series, Damaged> {
    let mut loader = Loader { version, fields };
    let mut series = loader.settings()?;
    series.labels = loader.labels()?;
    for _ in 0..loader.fields.unsigned()? {
        series.rules.push(loader.rule()?);
    }
    series.rules.shrink_to_fit();
    let mut destinations: Vec<&[u8]> = series.rules.iter().map(|rule| &*rule.destination).collect();
    destinations.push(&series.key);
    destinations.sort_unstable();
    if destinations.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(DAMAGED);
    }
    for _ in 0..loader.fields.unsigned()? {
        if version < 2 {
            let sample = Sample { time: loader.time()?, value: loader.fields.double()? };
            if series.samples.last().is_some_and(|last| sample.time < last.time) {
                return Err(DAMAGED);
            }
            series.put(sample);
        } else if !series.samples.add_loaded(Chunk::load(series.samples.encoding, loader.fields)?) {
            return Err(DAMAGED);
        }
    }
    Ok(series)
}

struct Loader<'a> {
    version: u16,
    fields: &'a mut dyn FieldReader,
}

impl Loader<'_> {
    /// A field that is 0 in earlier versions.
    fn unsigned_since(&mut self, version: u16) -> Result<u64, Damaged> {
        if self.version >= version { self.fields.unsigned() } else { Ok(0) }
    }

    fn time(&mut self) -> Result<u64, Damaged> {
        Some(self.fields.unsigned()?).filter(|&time| time <= LATEST_TIME).ok_or(DAMAGED)
    }

    fn name(&mut self) -> Result<Thin, Damaged> {
        Ok(Thin::concat(&[self.fields.string()?]))
    }

    fn settings(&mut self) -> Result<Series, Damaged> {
        let (key, retention) = (self.name()?, self.time()?);
        // The first versions count a chunk's size in samples.
        let unit = if self.version < 2 { 16 } else { 1 };
        let chunk_size = ChunkSize::nearest(self.fields.unsigned()?.saturating_mul(unit));
        let is_plain = self.version == 0 || self.fields.unsigned()? & ChunkEncoding::Uncompressed.number() != 0;
        let encoding = if is_plain { ChunkEncoding::Uncompressed } else { ChunkEncoding::Compressed };
        let mut series = Series { retention, ..Series::new(&key, Samples::new(encoding, chunk_size)) };
        if self.version >= 2 {
            // The chunks tell the last sample and the count.
            self.fields.unsigned()?;
            self.fields.double()?;
            self.fields.unsigned()?;
        }
        series.duplicate_policy = match self.unsigned_since(3)? {
            0 => None,
            number => Some(DuplicatePolicy::numbered(number).ok_or(DAMAGED)?),
        };
        if self.unsigned_since(2)? != 0 {
            series.source = Some(self.name()?);
        }
        if self.version >= 8 {
            series.ignore = Ignore { time: self.time()?, value: self.fields.double()? };
        }
        Ok(series)
    }

    fn labels(&mut self) -> Result<Labels, Damaged> {
        let mut pairs = Vec::new();
        for _ in 0..self.fields.unsigned()? {
            pairs.push((self.fields.string()?.to_vec(), self.fields.string()?.to_vec()));
        }
        Ok(Labels::new(pairs.iter().map(|(name, value)| (&name[..], &value[..]))))
    }

    fn rule(&mut self) -> Result<Rule, Damaged> {
        let (destination, duration) = (self.name()?, self.time()?);
        let buckets = Buckets { duration, alignment: if self.version >= 6 { self.time()? } else { 0 } };
        let aggregator = Aggregator::numbered(self.fields.unsigned()?).filter(|_| duration > 0).ok_or(DAMAGED)?;
        let open = match self.fields.unsigned()? {
            NOT_OPEN => None,
            start @ ..=LATEST_TIME => Some(buckets.of(start)),
            _ => return Err(DAMAGED),
        };
        let has_samples = self.version < 9 || self.fields.unsigned()? != 0;
        let state = self.state(aggregator)?;
        let mut gathered = Accumulator { aggregator, has_samples, state };
        if open.is_none() {
            gathered = Accumulator::new(aggregator);
        } else if !has_samples {
            gathered.reset();
        }
        Ok(Rule { destination, buckets, open, gathered })
    }

    fn state(&mut self, aggregator: Aggregator) -> Result<State, Damaged> {
        let first = self.fields.double()?;
        let has_reset_flag = (3..7).contains(&self.version) || self.version >= 7 && aggregator == Aggregator::First;
        Ok(match Accumulator::new(aggregator).state {
            State::Total(_) | State::One(_) => {
                let is_reset = has_reset_flag && self.fields.unsigned()? != 0;
                match aggregator {
                    Aggregator::First => State::One(Some(first).filter(|_| !is_reset)),
                    Aggregator::Last => State::One(Some(first).filter(|last| !last.is_nan())),
                    _ => State::Total(first),
                }
            }
            State::Extremes { .. } => {
                let min = self.fields.double()?;
                if self.version < 6 {
                    self.fields.string()?;
                }
                State::Extremes { min, max: first }
            }
            State::Mean(_) => {
                let count = self.fields.double()?;
                State::Mean(Mean { sum: first, count, is_divided: self.unsigned_since(4)? != 0 })
            }
            State::Moments(_) => {
                let sums = Sums { values: first, squares: self.fields.double()? };
                State::Moments(Moments { sums, count: self.fields.unsigned()?, centered: None })
            }
            State::Weighted(_) => {
                let last = Sample { time: self.time()?, value: self.fields.double()? };
                let mut numbers = [0; 7];
                for number in &mut numbers {
                    *number = self.fields.unsigned()?;
                }
                let [_, _, since, _, is_first, seen, _] = numbers;
                let last = (seen > 0 || is_first == 0).then_some(last);
                State::Weighted(TimeWeighted { area: first, since: (seen > 0).then_some(since), last })
            }
        })
    }
}
