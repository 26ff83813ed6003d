//! A time series: its samples, its settings, and the rules that compact it.

use ruddle_config::DuplicatePolicy;
use ruddle_heap::{Heap, HeapVec, Thin};
use ruddle_types::Extended;

use crate::labels::Labels;
use crate::rule::{Rule, Source, Update, amended};
use crate::sample::{Sample, Span};
use crate::samples::Samples;

/// A key that holds a series.
pub type SeriesKey = Extended<Series>;

#[derive(Clone)]
pub struct Series {
    pub samples: Samples,
    /// How much older than the latest a sample may be; 0 for no limit.
    pub retention: u64,
    /// A series from a file may have none, and then follows the server's setting.
    pub duplicate_policy: Option<DuplicatePolicy>,
    pub ignore: Ignore,
    /// A rule is in force while its destination names this series as its `source`.
    pub rules: HeapVec<Rule>,
    pub source: Option<Thin>,
    pub labels: Labels,
    /// Redis's format repeats it inside the value.
    pub key: Thin,
}

/// A sample that is this close to the latest one is dropped, under the duplicate policy `LAST`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ignore {
    pub time: u64,
    pub value: f64,
}

/// What adding a sample comes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Addition {
    Append(Sample),
    /// It is not the latest, or replaces the latest.
    Upsert(Sample),
    /// It is too close to the latest, whose time this is.
    Ignored(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    TooOld,
    Duplicate,
}

/// What a change finds where a rule's destination should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Holds,
    /// It may be on its way between two nodes of a cluster. The rule keeps its open bucket, and catches up later.
    Away,
    Broken,
}

/// What each rule has for its destination, in the order of the rules.
pub type Updates = Vec<Vec<Update>>;

impl Series {
    pub fn new(key: &[u8], samples: Samples) -> Self {
        Self {
            samples,
            retention: 0,
            duplicate_policy: None,
            ignore: Ignore::default(),
            rules: HeapVec::new_in(Heap),
            source: None,
            labels: Labels::default(),
            key: Thin::concat(&[key]),
        }
    }

    /// Samples before this time have expired, though they stay until their whole chunk has.
    #[inline]
    pub fn kept_from(&self) -> u64 {
        match self.samples.last() {
            Some(last) if self.retention > 0 => last.time.saturating_sub(self.retention),
            _ => 0,
        }
    }

    pub fn add_rule(&mut self, rule: Rule) {
        self.rules.reserve_exact(1);
        self.rules.push(rule);
    }

    pub fn rule_for(&self, destination: &[u8]) -> Option<&Rule> {
        self.rules.iter().find(|rule| *rule.destination == *destination)
    }

    pub fn is_fed_by(&self, source: &[u8]) -> bool {
        self.source.as_deref() == Some(source)
    }

    /// Works out what a sample would do.
    #[inline]
    pub fn judge(&self, sample: Sample, policy: DuplicatePolicy) -> Result<Addition, Refusal> {
        let Some(last) = self.samples.last() else { return Ok(Addition::Append(sample)) };
        let is_close = || {
            sample.time.checked_sub(last.time).is_some_and(|later| later <= self.ignore.time)
                && (sample.value - last.value).abs() <= self.ignore.value
        };
        if policy == DuplicatePolicy::Last && is_close() {
            Ok(Addition::Ignored(last.time))
        } else if sample.time > last.time {
            Ok(Addition::Append(sample))
        } else {
            self.judge_late(sample, policy)
        }
    }

    fn judge_late(&self, sample: Sample, policy: DuplicatePolicy) -> Result<Addition, Refusal> {
        if sample.time < self.kept_from() {
            return Err(Refusal::TooOld);
        }
        let (Some(old), new) = (self.samples.value_at(sample.time), sample.value) else {
            return Ok(Addition::Upsert(sample));
        };
        let value = match policy {
            DuplicatePolicy::Block => return Err(Refusal::Duplicate),
            DuplicatePolicy::First if old.is_nan() => new,
            DuplicatePolicy::First => old,
            DuplicatePolicy::Last if new.is_nan() => old,
            DuplicatePolicy::Last => new,
            _ if old.is_nan() != new.is_nan() => return Err(Refusal::Duplicate),
            DuplicatePolicy::Min if old < new => old,
            DuplicatePolicy::Max if old > new => old,
            DuplicatePolicy::Min | DuplicatePolicy::Max => new,
            DuplicatePolicy::Sum => old + new,
        };
        Ok(Addition::Upsert(Sample { value: canonical(value), ..sample }))
    }

    /// Whether an addition may change another key.
    #[inline]
    pub fn reaches_destinations(&self, addition: Addition) -> bool {
        match addition {
            Addition::Append(sample) => !self.rules.iter().all(|rule| rule.absorbs(sample.time)),
            Addition::Upsert(_) => !self.rules.is_empty(),
            Addition::Ignored(_) => false,
        }
    }

    /// Makes an addition that does not [reach any destination](Self::reaches_destinations).
    #[inline]
    pub fn add_alone(&mut self, addition: Addition) {
        match addition {
            Addition::Append(sample) => {
                self.samples.push(sample, self.kept_from());
                for rule in &mut self.rules {
                    rule.absorb(sample);
                }
            }
            Addition::Upsert(sample) => self.samples.upsert(sample),
            Addition::Ignored(_) => {}
        }
    }

    /// Drops the rules whose links are broken, and returns the links of the others.
    fn drop_broken(&mut self, links: &[Link]) -> Vec<Link> {
        let mut of_rules = links.iter();
        self.rules.retain(|_| of_rules.next() != Some(&Link::Broken));
        links.iter().copied().filter(|&link| link != Link::Broken).collect()
    }

    fn for_each_rule(&mut self, mut work: impl FnMut(usize, &mut Rule, Source, &mut Vec<Update>)) -> Updates {
        let source = Source { samples: &self.samples, kept_from: self.kept_from() };
        let mut updates = vec![Vec::new(); self.rules.len()];
        for (index, rule) in self.rules.iter_mut().enumerate() {
            work(index, rule, source, &mut updates[index]);
        }
        updates
    }

    /// Makes any addition. `links` has one for each rule.
    pub fn add(&mut self, addition: Addition, links: &[Link]) -> Updates {
        let links = self.drop_broken(links);
        match addition {
            Addition::Append(sample) => {
                let previous = self.samples.last();
                self.samples.push(sample, self.kept_from());
                self.for_each_rule(|index, rule, source, updates| {
                    if links[index] == Link::Holds || rule.open.is_none_or(|open| sample.time < open.end) {
                        rule.append(source, previous, sample, updates);
                    }
                })
            }
            Addition::Upsert(sample) => {
                let source = Source { samples: &self.samples, kept_from: self.kept_from() };
                let before: Vec<_> = self.rules.iter().map(|rule| rule.before_upsert(source, sample.time)).collect();
                self.samples.upsert(sample);
                self.for_each_rule(|index, rule, source, updates| {
                    rule.upserted(source, sample.time, before[index], updates);
                })
            }
            Addition::Ignored(_) => Updates::new(),
        }
    }

    /// Whether the rules whose links hold can compute the buckets that a deletion from this time on would touch.
    pub fn can_remove_from(&self, time: u64, links: &[Link]) -> bool {
        let mut rules = self.rules.iter().zip(links).filter(|(_, link)| **link == Link::Holds);
        rules.all(|(rule, _)| rule.buckets.of(time).start >= self.kept_from())
    }

    /// Returns how many samples it has removed. If none, nothing has changed.
    pub fn remove(&mut self, span: Span, links: &[Link]) -> (usize, Updates) {
        match self.samples.remove(span) {
            0 => (0, Updates::new()),
            count => {
                self.drop_broken(links);
                (count, self.for_each_rule(|_, rule, source, updates| rule.removed(source, span, updates)))
            }
        }
    }

    /// Stores a sample whatever the duplicate policy and its age.
    pub fn put(&mut self, sample: Sample) {
        if self.samples.last().is_some_and(|last| sample.time <= last.time) {
            self.samples.upsert(sample);
        } else {
            self.samples.push(sample, self.kept_from());
        }
    }

    /// Takes what the rule of its source has for it. Returns how many samples that changes.
    pub fn update(&mut self, update: Update) -> usize {
        let (time, value) = match update {
            Update::Remove(span) => return self.samples.remove(span),
            Update::Put(Sample { time, value }) => (time, value),
            Update::Amend { time, aggregator, before, after } => {
                (time, amended(self.samples.value_at(time), aggregator, before, after))
            }
        };
        self.put(Sample { time, value: canonical(value) });
        1
    }
}

/// Processors differ in the bits of a NaN that they compute, and those would decide where a chunk ends.
pub fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}
