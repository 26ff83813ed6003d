//! Reading a range of a series: filtered, in either order, and as it is or bucket by bucket.

use std::ops::ControlFlow::{self, Break, Continue};

use ruddle_config::Aggregator;
use smallvec::SmallVec;

use crate::aggregate::{Accumulator, Bucket, Buckets, State, counts};
use crate::sample::{LATEST_TIME, Order, Sample, Span};
use crate::series::Series;

pub const MOST_AGGREGATORS: usize = 16;

/// Empty buckets take no memory in a series, so only this bounds the values that one command gives for them.
pub const MOST_EMPTY_VALUES: u64 = 10_000_000;

#[derive(Clone)]
pub struct Query {
    pub span: Span,
    pub order: Order,
    /// Only samples at these times, which are sorted.
    pub times: Option<Vec<u64>>,
    /// Only samples with values between these.
    pub values: Option<[f64; 2]>,
    pub most_rows: usize,
    pub aggregation: Option<Aggregation>,
}

#[derive(Clone)]
pub struct Aggregation {
    pub aggregators: SmallVec<[Aggregator; MOST_AGGREGATORS]>,
    pub buckets: Buckets,
    /// How long after a bucket's start its row is dated.
    pub offset: u64,
    pub reports_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyEmpty;

/// Where the rows of a command's queries go. Each has a time, and a value for each aggregator.
pub struct Output<'a> {
    pub write: &'a mut dyn FnMut(u64, &[f64]),
    /// How many more values of empty buckets there may be.
    pub allowance: &'a mut u64,
}

impl Query {
    /// The query for each series of a group. As in Redis, their buckets are filled oldest first.
    pub fn for_members(&self) -> Self {
        match (&self.aggregation, self.order) {
            (Some(_), Order::NewestFirst) => Self { order: Order::OldestFirst, most_rows: usize::MAX, ..self.clone() },
            _ => self.clone(),
        }
    }

    /// Returns the number of rows. `latest` is a sample to be taken as the last of the series.
    pub fn run(&self, series: &Series, latest: Option<Sample>, output: Output) -> Result<usize, TooManyEmpty> {
        let mut rows = Rows { output, left: self.most_rows, has_failed: false };
        match &self.aggregation {
            None => {
                _ = self.scan(series, latest, &mut |batch| {
                    batch.iter().try_for_each(|sample| rows.write(sample.time, &[sample.value]))
                });
            }
            Some(aggregation) => _ = Aggregating::new(self, aggregation, series, &mut rows).run(latest),
        }
        if rows.has_failed { Err(TooManyEmpty) } else { Ok(self.most_rows - rows.left) }
    }

    fn scan(
        &self,
        series: &Series,
        latest: Option<Sample>,
        visit: &mut dyn FnMut(&[Sample]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut span = self.span.within(Span::since(series.kept_from()));
        if let Some(times) = &self.times {
            span = span.within(Span { from: times[0], to: times[times.len() - 1] });
        }
        let mut visit = |batch: &mut [Sample]| visit(self.filtered(batch));
        let mut latest = latest.filter(|latest| span.contains(latest.time));
        if self.order == Order::NewestFirst {
            visit(latest.take().as_mut_slice())?;
        }
        series.samples.scan(span, self.order, &mut visit)?;
        visit(latest.as_mut_slice())
    }

    fn filtered<'b>(&self, batch: &'b mut [Sample]) -> &'b [Sample] {
        if self.times.is_none() && self.values.is_none() {
            return batch;
        }
        let mut kept = 0;
        for index in 0..batch.len() {
            let Sample { time, value } = batch[index];
            batch[kept] = batch[index];
            kept += usize::from(
                self.values.is_none_or(|[min, max]| (min..=max).contains(&value))
                    && self.times.as_ref().is_none_or(|times| times.binary_search(&time).is_ok()),
            );
        }
        &batch[..kept]
    }
}

struct Rows<'a> {
    output: Output<'a>,
    left: usize,
    has_failed: bool,
}

impl Rows<'_> {
    #[inline]
    fn write(&mut self, time: u64, values: &[f64]) -> ControlFlow<()> {
        (self.output.write)(time, values);
        self.left -= 1;
        if self.left == 0 { Break(()) } else { Continue(()) }
    }

    /// Comes before a run of empty buckets, so that one which is too long is refused before it is written.
    fn allow_empty(&mut self, buckets: u64, columns: usize) -> ControlFlow<()> {
        let values = buckets.min(self.left as u64).saturating_mul(columns as u64);
        self.has_failed = values > *self.output.allowance;
        *self.output.allowance = self.output.allowance.saturating_sub(values);
        if self.has_failed { Break(()) } else { Continue(()) }
    }
}

/// Turns samples into a row for each bucket. "Ahead" and "behind" are meant in the order of the query.
struct Aggregating<'a, 'o> {
    query: &'a Query,
    aggregation: &'a Aggregation,
    series: &'a Series,
    rows: &'a mut Rows<'o>,
    columns: SmallVec<[Accumulator; 2]>,
    values: SmallVec<[f64; MOST_AGGREGATORS]>,
    open: Option<Bucket>,
    /// Whether a column needs the samples next to a bucket.
    is_weighted: bool,
    /// What the last search for a number beyond a NaN has found, so that a run of NaN is searched once.
    beyond_nan: Option<Option<Sample>>,
}

impl<'a, 'o> Aggregating<'a, 'o> {
    fn new(query: &'a Query, aggregation: &'a Aggregation, series: &'a Series, rows: &'a mut Rows<'o>) -> Self {
        let columns = aggregation.aggregators.iter().copied().map(Accumulator::new).collect();
        let is_weighted = aggregation.aggregators.contains(&Aggregator::Twa);
        let values = SmallVec::from_elem(0.0, aggregation.aggregators.len());
        Self { query, aggregation, series, rows, columns, values, open: None, is_weighted, beyond_nan: None }
    }

    fn is_forward(&self) -> bool {
        self.query.order == Order::OldestFirst
    }

    fn in_order(&self, earlier: u64, later: u64) -> [u64; 2] {
        if self.is_forward() { [earlier, later] } else { [later, earlier] }
    }

    /// Where the query enters and leaves a bucket.
    fn edges(&self, bucket: Bucket) -> [u64; 2] {
        self.in_order(bucket.start.max(self.query.span.from), bucket.end.min(self.query.span.to))
    }

    /// The nearest number outside a span, ahead of it or behind it. The query's filters do not apply to it.
    fn number_outside(&self, span: Span, is_ahead: bool) -> Option<Sample> {
        let (samples, kept) = (&self.series.samples, Span::since(self.series.kept_from()));
        if is_ahead == self.is_forward() {
            samples.find_number(Span::since(span.to + 1).within(kept), Order::OldestFirst)
        } else {
            samples.find_number(Span { to: span.from.checked_sub(1)?, ..kept }, Order::NewestFirst)
        }
    }

    fn run(&mut self, latest: Option<Sample>) -> ControlFlow<()> {
        let (query, series) = (self.query, self.series);
        query.scan(series, latest, &mut |batch| self.feed(batch))?;
        self.finish()
    }

    fn feed(&mut self, mut batch: &[Sample]) -> ControlFlow<()> {
        while let Some(&first) = batch.first() {
            let bucket = match self.open {
                Some(open) if open.contains(first.time) => open,
                _ => self.advance(first)?,
            };
            let (run, rest) = batch.split_at(batch.partition_point(|sample| bucket.contains(sample.time)));
            let [entry, _] = self.edges(bucket);
            for column in &mut self.columns {
                column.add(run, entry);
            }
            batch = rest;
        }
        Continue(())
    }

    /// Opens the bucket of a sample, after writing those before it.
    fn advance(&mut self, sample: Sample) -> ControlFlow<(), Bucket> {
        let bucket = self.aggregation.buckets.of(sample.time);
        let next = if self.is_weighted { self.number_from(sample) } else { None };
        match self.open.replace(bucket) {
            Some(done) => {
                self.write(done, next)?;
                self.write_empty(self.step(done), bucket, next)?;
            }
            None if self.is_weighted => {
                let has_line = self.follow_number_behind();
                if has_line {
                    self.write_empty(self.end_buckets()[0], bucket, next)?;
                }
            }
            None => {}
        }
        Continue(bucket)
    }

    /// The time-weighted average also has values for the empty buckets at either end, if the line runs through them.
    fn finish(&mut self) -> ControlFlow<()> {
        let span = self.query.span;
        let fills_ends = self.is_weighted && self.aggregation.reports_empty && span.from <= span.to;
        if !fills_ends {
            let Some(open) = self.open else { return Continue(()) };
            let next = self.is_weighted.then(|| self.number_outside(span, true)).flatten();
            return self.write(open, next);
        }
        let (next, [first, last]) = (self.number_outside(span, true), self.end_buckets());
        let start = match self.open {
            Some(open) if open == last || next.is_none() => return self.write(open, next),
            Some(open) => {
                self.write(open, next)?;
                self.step(open)
            }
            None => {
                if next.is_none() || !self.follow_number_behind() {
                    return Continue(());
                }
                first
            }
        };
        self.write_empty(start, last, next)?;
        self.write(last, next)
    }

    fn end_buckets(&self) -> [Bucket; 2] {
        self.in_order(self.query.span.from, self.query.span.to).map(|time| self.aggregation.buckets.of(time))
    }

    /// Starts the line at the nearest number behind the query's span. Returns whether there is one.
    fn follow_number_behind(&mut self) -> bool {
        let previous = self.number_outside(self.query.span, false);
        for column in &mut self.columns {
            column.follow(previous);
        }
        previous.is_some()
    }

    /// The sample itself or, if it is NaN, the next that is not.
    fn number_from(&mut self, sample: Sample) -> Option<Sample> {
        if !sample.value.is_nan() {
            return Some(sample);
        }
        let is_ahead = |found: Sample| (found.time > sample.time) == self.is_forward();
        let known = self.beyond_nan.filter(|found| found.is_none_or(is_ahead));
        *self.beyond_nan.insert(known.unwrap_or_else(|| self.number_outside(Span::at(sample.time), true)))
    }

    /// The next bucket, which must exist.
    fn step(&self, bucket: Bucket) -> Bucket {
        let Buckets { duration, .. } = self.aggregation.buckets;
        match self.query.order {
            Order::OldestFirst => Bucket { start: bucket.end, end: bucket.end + duration },
            Order::NewestFirst => Bucket { start: bucket.start.saturating_sub(duration), end: bucket.start },
        }
    }

    /// Writes the buckets from `bucket` up to `until`, without that, if empty ones are wanted.
    fn write_empty(&mut self, mut bucket: Bucket, until: Bucket, next: Option<Sample>) -> ControlFlow<()> {
        if self.aggregation.reports_empty {
            let count = bucket.end.abs_diff(until.end) / self.aggregation.buckets.duration;
            self.rows.allow_empty(count, self.columns.len())?;
            for _ in 0..count {
                self.write(bucket, next)?;
                bucket = self.step(bucket);
            }
        }
        Continue(())
    }

    fn write(&mut self, bucket: Bucket, next: Option<Sample>) -> ControlFlow<()> {
        let (edges, mut is_wanted) = (self.edges(bucket), self.aggregation.reports_empty);
        for (column, value) in self.columns.iter_mut().zip(&mut self.values) {
            is_wanted |= column.has_samples;
            *value = column.value(edges, next);
            column.reset();
        }
        let time = (bucket.start + self.aggregation.offset).min(LATEST_TIME);
        if is_wanted { self.rows.write(time, &self.values) } else { Continue(()) }
    }
}

/// Makes one row for each time out of the rows of several series.
pub fn reduce(samples: &mut [Sample], reducer: Aggregator, order: Order) -> impl Iterator<Item = Sample> {
    // The sort is stable, and merges the runs that it is given.
    samples.sort_by_key(|sample| if order == Order::OldestFirst { sample.time } else { !sample.time });
    samples.chunk_by(|a, b| a.time == b.time).map(move |samples| {
        let mut reduced = Accumulator::new(reducer);
        debug_assert!(!matches!(reduced.state, State::Weighted(_)), "all have one time");
        reduced.add(samples, 0);
        let value = if reduced.has_samples || counts(reducer) { reduced.value([0, 0], None) } else { f64::NAN };
        Sample { time: samples[0].time, value }
    })
}
