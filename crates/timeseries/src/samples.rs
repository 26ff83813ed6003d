//! The samples of a series, in order of time, as a list of chunks.

use std::ops::ControlFlow;

use ruddle_config::{ChunkEncoding, ChunkSize};
use ruddle_heap::{Heap, HeapVec, Moves, Relocate, usable_size};
use ruddle_types::table::size::estimate;

use crate::chunk::Chunk;
use crate::sample::{Order, Sample, Span};

/// So many samples are decoded at a time, and stay in the nearest cache until they are used.
const BATCH: usize = 256;

/// Removing chunks from the front moves the others, so it waits until one in so many has expired.
const TRIMMED_SHARE: usize = 256;

#[derive(Clone)]
pub struct Samples {
    /// There is always one, and only a lone one may be empty.
    chunks: HeapVec<Chunk>,
    len: usize,
    pub encoding: ChunkEncoding,
    /// The size of new chunks.
    pub chunk_size: ChunkSize,
}

impl Samples {
    pub fn new(encoding: ChunkEncoding, chunk_size: ChunkSize) -> Self {
        let mut samples = Self { chunks: HeapVec::new_in(Heap), len: 0, encoding, chunk_size };
        samples.insert_chunk(0, Chunk::new(encoding, chunk_size.bytes()));
        samples
    }

    fn insert_chunk(&mut self, index: usize, chunk: Chunk) {
        if self.chunks.len() == self.chunks.capacity() {
            self.chunks.reserve_exact(1 + self.chunks.len() / 8);
        }
        self.chunks.insert(index, chunk);
    }

    /// Adds a chunk from a file. Returns false if its samples are not later than the others.
    pub fn add_loaded(&mut self, chunk: Chunk) -> bool {
        let len = chunk.len();
        match self.last() {
            None => self.chunks[0] = chunk,
            Some(_) if chunk.is_empty() => {}
            Some(last) if last.time < chunk.first_time() => self.insert_chunk(self.chunks.len(), chunk),
            Some(_) => return false,
        }
        self.len += len;
        true
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// Counts those that have expired but are still stored.
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn last(&self) -> Option<Sample> {
        self.chunks.last()?.last()
    }

    /// Adds a sample that is later than all others. When it begins a chunk, those that end before `kept_from` go.
    #[inline]
    pub fn push(&mut self, sample: Sample, kept_from: u64) {
        self.len += 1;
        if !self.chunks.last_mut().is_some_and(|chunk| chunk.push(sample)) {
            self.begin_chunk(sample, kept_from);
        }
    }

    #[cold]
    fn begin_chunk(&mut self, sample: Sample, kept_from: u64) {
        let expired = self.chunks.partition_point(|chunk| chunk.is_empty() || chunk.last_time() < kept_from);
        if expired * TRIMMED_SHARE >= self.chunks.len() {
            self.len -= self.chunks.drain(..expired).map(|chunk| chunk.len()).sum::<usize>();
            self.shrink();
        }
        let chunk = Chunk::new(self.encoding, self.chunk_size.bytes()).with_samples(&[sample]);
        self.insert_chunk(self.chunks.len(), chunk);
    }

    fn shrink(&mut self) {
        if self.chunks.len() + self.chunks.len() / 4 + 1 < self.chunks.capacity() {
            self.chunks.shrink_to_fit();
        }
    }

    /// Adds or replaces a sample that is not the latest, by coding its chunk anew.
    pub fn upsert(&mut self, sample: Sample) {
        let mut index = self.chunks.partition_point(|chunk| chunk.first_time() <= sample.time).saturating_sub(1);
        let chunk = &self.chunks[index];
        if chunk.size() * 5 > self.chunk_size.bytes() * 6 && chunk.len() > 1 {
            let [first, second] = chunk.halves();
            let is_in_second = second.first_time() <= sample.time;
            self.chunks[index] = first;
            self.insert_chunk(index + 1, second);
            index += usize::from(is_in_second);
        }
        let mut samples = self.chunks[index].to_vec();
        match samples.binary_search_by_key(&sample.time, |sample| sample.time) {
            Ok(place) => samples[place] = sample,
            Err(place) => {
                samples.insert(place, sample);
                self.len += 1;
            }
        }
        self.chunks[index] = self.chunks[index].with_samples(&samples);
    }

    fn overlapping(&self, span: Span) -> std::ops::Range<usize> {
        let start = self.chunks.partition_point(|chunk| chunk.last_time() < span.from);
        let end = self.chunks.partition_point(|chunk| chunk.first_time() <= span.to);
        if span.from <= span.to { start..end } else { 0..0 }
    }

    /// Returns how many samples it has removed.
    pub fn remove(&mut self, span: Span) -> usize {
        let (overlapping, before) = (self.overlapping(span), self.len);
        let mut kept = Vec::new();
        for chunk in &self.chunks[overlapping.clone()] {
            self.len -= chunk.len();
            if !(span.contains(chunk.first_time()) && span.contains(chunk.last_time())) {
                let mut samples = chunk.to_vec();
                samples.retain(|sample| !span.contains(sample.time));
                self.len += samples.len();
                kept.push(chunk.with_samples(&samples));
            }
        }
        if self.len == 0 && !overlapping.is_empty() {
            kept.push(Chunk::new(self.encoding, self.chunks[overlapping.end - 1].size()));
        }
        drop(self.chunks.splice(overlapping, kept));
        self.shrink();
        before - self.len
    }

    /// Gives the samples of a span in batches, none of them empty, which `visit` may change.
    pub fn scan(
        &self,
        span: Span,
        order: Order,
        visit: &mut dyn FnMut(&mut [Sample]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let chunks = &self.chunks[self.overlapping(span)];
        let mut buffer = vec![Sample::default(); BATCH.min(self.len)];
        if order == Order::OldestFirst {
            return chunks.iter().try_for_each(|chunk| scan_chunk(chunk, span, &mut buffer, visit));
        }
        let mut whole = Vec::new();
        for chunk in chunks.iter().rev() {
            scan_chunk(chunk, span, &mut buffer, &mut |batch| {
                whole.extend_from_slice(batch);
                ControlFlow::Continue(())
            })?;
            if !whole.is_empty() {
                whole.reverse();
                visit(&mut whole)?;
                whole.clear();
            }
        }
        ControlFlow::Continue(())
    }

    pub fn for_each_batch(&self, span: Span, mut visit: impl FnMut(&[Sample])) {
        _ = self.scan(span, Order::OldestFirst, &mut |batch| {
            visit(batch);
            ControlFlow::Continue(())
        });
    }

    pub fn find(&self, span: Span, order: Order, wanted: fn(&Sample) -> bool) -> Option<Sample> {
        let mut found = None;
        _ = self.scan(span, order, &mut |batch| {
            found = batch.iter().copied().find(wanted);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }

    /// The first sample of a span that is not NaN.
    pub fn find_number(&self, span: Span, order: Order) -> Option<Sample> {
        self.find(span, order, |sample| !sample.value.is_nan())
    }

    pub fn value_at(&self, time: u64) -> Option<f64> {
        let last = self.last().filter(|last| last.time == time);
        Some(last.or_else(|| self.find(Span::at(time), Order::OldestFirst, |_| true))?.value)
    }

    pub fn count_before(&self, time: u64) -> usize {
        let (whole, rest) = self.chunks.split_at(self.chunks.partition_point(|chunk| chunk.last_time() < time));
        let mut count = whole.iter().map(Chunk::len).sum();
        if let Some(chunk) = rest.first().filter(|chunk| chunk.first_time() < time) {
            self.for_each_batch(Span { from: chunk.first_time(), to: time - 1 }, |batch| count += batch.len());
        }
        count
    }

    /// It is estimated from so many chunks or, for 0, summed over all.
    pub fn heap_size(&self, sampled: usize) -> usize {
        let (last, others) = self.chunks.split_last().expect("there is always a chunk");
        let of_others = estimate(others.iter().map(Chunk::heap_size), others.len(), sampled);
        usable_size(self.chunks.capacity() * size_of::<Chunk>()) + of_others + last.heap_size()
    }

    pub fn unshare(&mut self) {
        self.chunks.iter_mut().for_each(Chunk::unshare);
    }

    /// A part is one chunk.
    pub fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        if part == 0 {
            self.chunks.relocate(moves);
        }
        self.chunks.get_mut(part)?.relocate(moves);
        Some(part + 1).filter(|&next| next < self.chunks.len())
    }
}

fn scan_chunk(
    chunk: &Chunk,
    span: Span,
    buffer: &mut [Sample],
    visit: &mut dyn FnMut(&mut [Sample]) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut reader = chunk.reader();
    while let batch @ [_, ..] = reader.read(buffer) {
        let start = batch.partition_point(|sample| sample.time < span.from);
        let end = batch.partition_point(|sample| sample.time <= span.to);
        if start < end {
            visit(&mut batch[start..end])?;
        }
        if end < batch.len() {
            break;
        }
    }
    ControlFlow::Continue(())
}
