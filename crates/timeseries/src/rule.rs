//! A compaction rule, which writes one sample for each bucket of its source to another series.
//!
//! The bucket of the latest sample is *open*: its samples are gathered as they come, and it is written when a later
//! one begins. A late sample or a deletion has the buckets that it touches computed again from the source. A rule only
//! says what is to become of its destination, since that is another key.

use ruddle_config::Aggregator;
use ruddle_heap::Thin;

use crate::aggregate::{Accumulator, Bucket, Buckets, State, counts};
use crate::sample::{Order, Sample, Span};
use crate::samples::Samples;

#[derive(Clone)]
pub struct Rule {
    pub destination: Thin,
    pub buckets: Buckets,
    /// There is none until a sample comes.
    pub open: Option<Bucket>,
    pub gathered: Accumulator,
}

/// A change to a destination.
#[derive(Clone, Copy, Debug)]
pub enum Update {
    Put(Sample),
    Remove(Span),
    /// The bucket at `time` may have had samples that have expired. Those that are left gave `before`, and give `after`.
    Amend {
        time: u64,
        aggregator: Aggregator,
        before: Option<f64>,
        after: f64,
    },
}

/// The value of a closed bucket after an [`Update::Amend`]. Where the change cannot be worked in, the bucket keeps
/// its value, which stands for more samples.
pub fn amended(stored: Option<f64>, aggregator: Aggregator, before: Option<f64>, after: f64) -> f64 {
    let Some(stored) = stored.filter(|&stored| Some(stored) != before) else { return after };
    match aggregator {
        _ if aggregator == Aggregator::Sum || counts(aggregator) => stored + (after - before.unwrap_or(0.0)),
        Aggregator::Min => stored.min(after),
        Aggregator::Max => stored.max(after),
        Aggregator::Last => after,
        _ => stored,
    }
}

/// What a rule sees of its source.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub samples: &'a Samples,
    /// Samples before this may be gone.
    pub kept_from: u64,
}

impl Source<'_> {
    fn has_all_of(self, bucket: Bucket) -> bool {
        bucket.start >= self.kept_from || self.samples.chunks()[0].first_time() <= bucket.start
    }

    fn number_before(self, time: u64) -> Option<Sample> {
        self.samples.find_number(Span { from: 0, to: time.checked_sub(1)? }, Order::NewestFirst)
    }

    fn number_from(self, time: u64) -> Option<Sample> {
        self.samples.find_number(Span::since(time), Order::OldestFirst)
    }
}

impl Rule {
    pub fn new(destination: &[u8], aggregator: Aggregator, buckets: Buckets) -> Self {
        Self { destination: Thin::concat(&[destination]), buckets, open: None, gathered: Accumulator::new(aggregator) }
    }

    pub fn aggregator(&self) -> Aggregator {
        self.gathered.aggregator
    }

    /// Whether a bucket's value also depends on the samples next to it.
    #[inline]
    fn has_neighbours(&self) -> bool {
        self.aggregator() == Aggregator::Twa
    }

    /// The open bucket as it stands. If the aggregator has taken none of its samples, only a sum or a count has a value.
    pub fn latest(&self) -> Option<Sample> {
        let open = self.open.filter(|_| self.gathered.has_samples || matches!(self.gathered.state, State::Total(_)))?;
        Some(Sample { time: open.start, value: self.gathered.value([open.start, open.end], None) })
    }

    /// Whether a new latest sample leaves the destination as it is.
    #[inline]
    pub fn absorbs(&self, time: u64) -> bool {
        self.open.is_some_and(|open| open.contains(time)) && (self.gathered.has_samples || !self.has_neighbours())
    }

    /// Takes a sample of the open bucket.
    #[inline]
    pub fn absorb(&mut self, sample: Sample) {
        self.gathered.add(&[sample], self.open.map_or(0, |open| open.start));
        self.gathered.forget_unsaved();
    }

    /// Takes the source's new latest sample. If the destination was away, those since the open bucket come first.
    pub fn append(&mut self, source: Source, previous: Option<Sample>, sample: Sample, updates: &mut Vec<Update>) {
        match self.open.filter(|open| previous.is_some_and(|previous| previous.time >= open.end)) {
            Some(open) => source.samples.for_each_batch(Span::since(open.end), |batch| {
                for &sample in batch {
                    self.feed(source, sample, updates);
                }
            }),
            None => self.feed(source, sample, updates),
        }
    }

    fn feed(&mut self, source: Source, sample: Sample, updates: &mut Vec<Update>) {
        let number = Some(sample).filter(|sample| !sample.value.is_nan());
        // NaN has closed the bucket of the last number, and only this one says where its line goes.
        if let State::Weighted(line) = self.gathered.state
            && let (Some(last), None, Some(_)) = (line.last, line.since, number)
        {
            self.rewrite_if_whole(source, self.buckets.of(last.time), updates);
        }
        match self.open {
            Some(open) if open.contains(sample.time) => {}
            Some(open) if sample.time < open.start => return self.reopen(source, updates),
            _ => {
                self.close(source, number, updates);
                self.open = Some(self.buckets.of(sample.time));
            }
        }
        self.absorb(sample);
    }

    fn close(&mut self, source: Source, next: Option<Sample>, updates: &mut Vec<Update>) {
        if let Some(open) = self.open.filter(|_| self.gathered.has_samples) {
            let mut gathered = self.gathered;
            if let State::Moments(plain) = gathered.state
                && plain.are_sums_imprecise()
                && let again @ Accumulator { state: State::Moments(moments), .. } = self.gather(source, open)
                && moments.count == plain.count
            {
                gathered = again;
            }
            updates.push(Update::Put(Sample { time: open.start, value: gathered.value([open.start, open.end], next) }));
        }
        self.gathered.reset();
    }

    fn gather(&self, source: Source, bucket: Bucket) -> Accumulator {
        let mut gathered = Accumulator::new(self.aggregator());
        if self.has_neighbours() {
            gathered.follow(source.number_before(bucket.start));
        }
        source.samples.for_each_batch(bucket.span(), |batch| gathered.add(batch, bucket.start));
        gathered
    }

    fn closed_value(&self, source: Source, bucket: Bucket, gathered: &Accumulator) -> Option<f64> {
        let next = if self.has_neighbours() { source.number_from(bucket.end) } else { None };
        gathered.has_samples.then(|| gathered.value([bucket.start, bucket.end], next))
    }

    /// Computes a bucket again, be it open or closed.
    fn rewrite(&mut self, source: Source, bucket: Bucket, updates: &mut Vec<Update>) {
        let last = source.samples.last().map(|last| self.buckets.of(last.time));
        let Some(open) = self.open.or(last).filter(|open| bucket.start <= open.start) else { return };
        let gathered = self.gather(source, bucket);
        if bucket == open {
            (self.open, self.gathered) = (Some(open), gathered);
            return self.gathered.forget_unsaved();
        }
        updates.push(match self.closed_value(source, bucket, &gathered) {
            Some(value) => Update::Put(Sample { time: bucket.start, value }),
            None => Update::Remove(Span::at(bucket.start)),
        });
    }

    fn rewrite_if_whole(&mut self, source: Source, bucket: Bucket, updates: &mut Vec<Update>) {
        if source.has_all_of(bucket) {
            self.rewrite(source, bucket, updates);
        }
    }

    /// Computes the buckets whose lines lead into a changed span or out of it, if they lie outside it.
    fn rewrite_neighbours(&mut self, source: Source, changed: Span, updates: &mut Vec<Update>) {
        if self.has_neighbours() {
            let (before, after) = (source.number_before(changed.from), source.number_from(changed.to + 1));
            for neighbour in before.into_iter().chain(after) {
                let bucket = self.buckets.of(neighbour.time);
                if !bucket.contains(changed.from) && !bucket.contains(changed.to) {
                    self.rewrite_if_whole(source, bucket, updates);
                }
            }
            if let Some(open) = self.open.filter(|_| after.is_none() && !self.gathered.has_samples) {
                self.gathered.follow(source.number_before(open.start));
            }
        }
    }

    /// Makes the bucket of the latest sample the open one, after the samples of the open one have gone.
    fn reopen(&mut self, source: Source, updates: &mut Vec<Update>) {
        self.open = source.samples.last().map(|last| self.buckets.of(last.time));
        self.gathered = Accumulator::new(self.aggregator());
        if let Some(open) = self.open {
            updates.push(Update::Remove(Span::at(open.start)));
            self.rewrite(source, open, updates);
        }
    }

    /// Comes before a late sample is stored. If its bucket may have lost samples, it notes what the rest give.
    pub fn before_upsert(&self, source: Source, time: u64) -> Option<(Accumulator, Option<f64>)> {
        let bucket = self.buckets.of(time);
        let gathered = (!source.has_all_of(bucket)).then(|| self.gather(source, bucket))?;
        Some((gathered, self.closed_value(source, bucket, &gathered)))
    }

    pub fn upserted(
        &mut self,
        source: Source,
        time: u64,
        before: Option<(Accumulator, Option<f64>)>,
        updates: &mut Vec<Update>,
    ) {
        let bucket = self.buckets.of(time);
        match (before, self.open) {
            (Some((mut before, _)), Some(open)) if bucket == open => {
                let mut after = self.gather(source, bucket);
                before.forget_unsaved();
                after.forget_unsaved();
                if self.gathered == before { self.gathered = after } else { self.gathered.amend(&before, &after) }
            }
            (Some((_, before)), Some(open)) if bucket.start < open.start => {
                let (time, aggregator) = (bucket.start, self.aggregator());
                let after = self.closed_value(source, bucket, &self.gather(source, bucket));
                updates.extend(after.map(|after| Update::Amend { time, aggregator, before, after }));
            }
            _ => self.rewrite(source, bucket, updates),
        }
        self.rewrite_neighbours(source, Span::at(time), updates);
    }

    /// The samples of a span have been removed from the source.
    pub fn removed(&mut self, source: Source, span: Span, updates: &mut Vec<Update>) {
        let (first, last) = (self.buckets.of(span.from), self.buckets.of(span.to));
        if first != last {
            updates.push(Update::Remove(Span { from: first.end, to: last.start - 1 }));
        }
        let latest = source.samples.last();
        match self.open {
            Some(open) if latest.is_none_or(|latest| latest.time < open.start) => self.reopen(source, updates),
            Some(open) if first.start < open.start && open.start < last.start => self.rewrite(source, open, updates),
            _ => {}
        }
        for bucket in [first].into_iter().chain((first != last).then_some(last)) {
            if latest.is_none_or(|latest| latest.time < bucket.start) {
                updates.push(Update::Remove(Span::at(bucket.start)));
            } else {
                self.rewrite(source, bucket, updates);
            }
        }
        self.rewrite_neighbours(source, span, updates);
    }
}
