//! What the rest of the server needs of a series.

use std::ops::ControlFlow;

use ruddle_heap::{Moves, Relocate, Thin, usable_size};
use ruddle_resp::peers::Module;
use ruddle_types::excerpt::{Excerpt, MOST_ROWS, MOST_SAMPLES, cell};
use ruddle_types::extension::{
    Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId, Related,
};

use crate::format::{self, LATEST_VERSION};
use crate::rule::Rule;
use crate::sample::{Order, Span};
use crate::series::{Series, canonical};

const fn version(number: u16) -> Format {
    let framing = Framing::Module(ModuleId::new(b"TSDB-TYPE", number));
    Format { framing, loaded_by: LoadedBy::Module(Module::TimeSeries) }
}

/// By their numbers.
const VERSIONS: [Format; LATEST_VERSION as usize + 1] = {
    let (mut all, mut number) = ([version(0); LATEST_VERSION as usize + 1], 0);
    while number < all.len() {
        all[number] = version(number as u16);
        number += 1;
    }
    all
};

impl Extension for Series {
    const NAME: &str = "TSDB-TYPE";
    const PLURAL: &str = "time series";
    const READ_REQUEST: (&str, &[&str]) = ("ts.range", &["-", "+"]);
    const FORMATS: &[Format] = &VERSIONS;

    fn load(format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let version = VERSIONS.iter().position(|&known| known == format).expect("it is one of the formats");
        format::load(version as u16, fields)
    }

    fn format(&self) -> Format {
        VERSIONS[LATEST_VERSION as usize]
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        format::save(self, fields);
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        self.samples.unshare();
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        if part == 0 {
            self.labels.relocate(moves);
            self.rules.relocate(moves);
            let destinations = self.rules.iter_mut().map(|rule| &mut rule.destination);
            for name in destinations.chain(&mut self.source).chain([&mut self.key]) {
                name.relocate(moves);
            }
        }
        self.samples.relocate(part, moves)
    }

    fn heap_size(&self, samples: usize) -> usize {
        let names = self.rules.iter().map(|rule| &rule.destination).chain(&self.source).chain([&self.key]);
        let rules = self.rules.capacity() * size_of::<Rule>();
        let rules = if rules == 0 { 0 } else { usable_size(rules) };
        self.samples.heap_size(samples) + self.labels.heap_size() + rules + names.map(Thin::heap_size).sum::<usize>()
    }

    fn free_effort(&self) -> usize {
        self.samples.chunks().len()
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    /// Each element starts with its place, since the order of labels and rules shows in replies.
    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        for (place, (name, value)) in self.details().enumerate() {
            add(&[&place.to_le_bytes(), &name, &value]);
        }
        for latest in self.rules.iter().filter_map(Rule::latest) {
            add(&[b"open", &latest.time.to_le_bytes(), &canonical(latest.value).to_le_bytes()]);
        }
        self.samples.for_each_batch(Span::since(self.kept_from()), |batch| {
            for sample in batch {
                add(&[&sample.time.to_le_bytes(), &sample.value.to_le_bytes()]);
            }
        });
    }

    fn length(&self) -> usize {
        self.samples.len() - self.samples.count_before(self.kept_from())
    }

    fn excerpt(&self) -> Excerpt {
        let mut samples = Vec::new();
        _ = self.samples.scan(Span::since(self.kept_from()), Order::NewestFirst, &mut |batch| {
            samples.extend(batch.iter().take(MOST_SAMPLES - samples.len()).map(|sample| (sample.time, sample.value)));
            if samples.len() < MOST_SAMPLES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        samples.reverse();
        let details = self.details().take(MOST_ROWS).map(|(name, value)| [cell(name), cell(value)]).collect();
        Excerpt::Series { samples, details }
    }

    fn related(&self) -> Option<&dyn Related> {
        Some(self)
    }

    fn related_mut(&mut self) -> Option<&mut dyn Related> {
        Some(self)
    }
}

impl Series {
    /// The settings, labels and rules, in words.
    fn details(&self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        let settings = [
            ("retention", if self.retention == 0 { "unlimited".into() } else { format!("{} ms", self.retention) }),
            ("encoding", self.samples.encoding.name().into()),
            ("chunk size", self.samples.chunk_size.bytes().to_string()),
            ("duplicate policy", self.duplicate_policy.map_or("the server's", |policy| policy.name()).into()),
            ("ignores", format!("{} ms, {}", self.ignore.time, self.ignore.value)),
        ];
        let labels = self.labels.iter().map(|(name, value)| ([b"label ", name].concat(), value.to_vec()));
        let source = self.source.iter().map(|source| (b"source".to_vec(), source.to_vec()));
        let rules = self.rules.iter().map(|rule| {
            let (name, buckets) = (rule.aggregator().name(), rule.buckets);
            let text = format!("{name} of {} ms, aligned to {}", buckets.duration, buckets.alignment);
            ([b"rule for ", &*rule.destination].concat(), text.into())
        });
        settings.into_iter().map(|(name, value)| (name.into(), value.into())).chain(labels).chain(source).chain(rules)
    }
}

impl Related for Series {
    fn labels(&self, visit: &mut dyn FnMut(&[u8], &[u8])) {
        self.labels.iter().for_each(|(name, value)| visit(name, value));
    }

    fn links(&self) -> Vec<&[u8]> {
        self.rules.iter().map(|rule| &*rule.destination).chain(self.source.as_deref()).collect()
    }

    fn relink(&mut self, from: &[u8], to: Option<&[u8]>) {
        let to = to.map(|to| Thin::concat(&[to]));
        if self.is_fed_by(from) {
            self.source = to.clone();
        }
        match (self.rules.iter().position(|rule| *rule.destination == *from), to) {
            (Some(index), Some(to)) => self.rules[index].destination = to,
            (Some(index), None) => _ = self.rules.remove(index),
            (None, _) => {}
        }
    }

    fn key(&self) -> &[u8] {
        &self.key
    }

    fn set_key(&mut self, key: &[u8]) {
        self.key = Thin::concat(&[key]);
    }

    fn unlink(&mut self) {
        self.source = None;
        self.rules.clear();
        self.rules.shrink_to_fit();
    }
}
