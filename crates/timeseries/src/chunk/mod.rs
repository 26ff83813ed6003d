//! A run of samples in one block, in Redis's layouts.
//!
//! A chunk has a *size*, which says when it is full. That follows Redis's rules, so that both cut the same samples into
//! the same chunks. The block itself grows towards that size as samples come, and a short series takes little.

mod gorilla;
mod stored;

use ruddle_config::ChunkEncoding;
use ruddle_heap::{Moves, Relocate, SharedSlice, usable_size};

use crate::sample::Sample;
use gorilla::{Decoder, State};

/// The time and the value of an uncompressed sample.
const PLAIN_SAMPLE: usize = 16;

/// By how much a compressed chunk's size grows when a late sample does not fit.
const GROWTH: usize = 32;

/// Coding is quickest with this many bytes after the last bit.
const SLACK: usize = 16;

#[derive(Clone)]
pub struct Chunk {
    /// Only zeros follow the bits in use.
    bytes: SharedSlice<u8>,
    size: u32,
    len: u32,
    bits: u32,
    encoding: ChunkEncoding,
    /// A compressed chunk has no bits for this one.
    first: Sample,
    last: State,
}

fn block(start: &[u8], len: usize) -> SharedSlice<u8> {
    let mut block = SharedSlice::from_fn(len, |_| 0);
    block.make_mut()[..start.len()].copy_from_slice(start);
    block
}

impl Chunk {
    pub fn new(encoding: ChunkEncoding, size: usize) -> Self {
        let first = Sample::default();
        Self { bytes: block(&[], 0), size: size as u32, len: 0, bits: 0, encoding, first, last: State::at(first) }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// In an empty chunk, this and the last time are 0.
    pub fn first_time(&self) -> u64 {
        self.first.time
    }

    pub fn last_time(&self) -> u64 {
        self.last.time
    }

    #[inline]
    pub fn last(&self) -> Option<Sample> {
        (!self.is_empty()).then(|| self.last.sample())
    }

    fn used_bytes(&self) -> &[u8] {
        &self.bytes[..self.bits.div_ceil(8) as usize]
    }

    /// Adds a sample that is later than all others, unless the chunk is full.
    #[inline]
    pub fn push(&mut self, sample: Sample) -> bool {
        let (start, mut last) = (self.bits as usize, State::at(sample));
        match self.encoding {
            ChunkEncoding::Compressed if self.is_empty() => {}
            ChunkEncoding::Compressed => {
                last = self.last;
                let code = last.encode(sample);
                let Some(bytes) = self.take_room(code.width()) else { return false };
                code.write(bytes, start);
            }
            ChunkEncoding::Uncompressed => {
                let Some(bytes) = self.take_room(8 * PLAIN_SAMPLE as u32) else { return false };
                let word = u128::from(sample.time) | u128::from(sample.value.to_bits()) << 64;
                bytes[start / 8..][..PLAIN_SAMPLE].copy_from_slice(&word.to_le_bytes());
            }
        }
        if self.is_empty() {
            self.first = sample;
        }
        (self.last, self.len) = (last, self.len + 1);
        true
    }

    #[inline]
    fn take_room(&mut self, bits: u32) -> Option<&mut [u8]> {
        let needed = (self.bits + bits).div_ceil(8) as usize;
        if needed > self.size() {
            return None;
        }
        if self.bytes.len() < self.size().min(needed + SLACK) {
            self.grow(needed + SLACK);
        }
        self.bits += bits;
        Some(self.bytes.make_mut())
    }

    #[cold]
    fn grow(&mut self, least: usize) {
        self.bytes = block(self.used_bytes(), usable_size(least + least / 2).min(self.size()));
    }

    /// A chunk like this one with other samples. It is larger if they do not fit.
    pub fn with_samples(&self, samples: &[Sample]) -> Self {
        let growth = if self.encoding == ChunkEncoding::Compressed { GROWTH } else { PLAIN_SAMPLE };
        let mut chunk = Self::new(self.encoding, self.size());
        chunk.grow(self.used_bytes().len().min(samples.len() * PLAIN_SAMPLE) + SLACK);
        for &sample in samples {
            while !chunk.push(sample) {
                chunk.size += growth as u32;
            }
        }
        chunk
    }

    /// Two chunks that are no larger than their halves of the samples need.
    pub fn halves(&self) -> [Self; 2] {
        let samples = self.to_vec();
        let (first, second) = samples.split_at(samples.len().div_ceil(2));
        [first, second].map(|samples| {
            let mut half = self.with_samples(samples);
            let used = half.used_bytes().len();
            let size = if self.encoding == ChunkEncoding::Compressed { (used + 1) / 8 * 8 + 8 } else { used };
            half.size = half.size.min(size as u32);
            half.bytes = block(half.used_bytes(), half.size());
            half
        })
    }

    pub fn reader(&self) -> Reader<'_> {
        let source = match self.encoding {
            ChunkEncoding::Compressed => Source::Coded(Some(self.first), Decoder::new(&self.bytes, self.first)),
            ChunkEncoding::Uncompressed => Source::Plain(self.bytes.as_chunks().0),
        };
        Reader { source, left: self.len() }
    }

    pub fn to_vec(&self) -> Vec<Sample> {
        let mut samples = Vec::with_capacity(self.len() + 1);
        samples.resize(self.len(), Sample::default());
        self.reader().read(&mut samples);
        samples
    }

    pub fn heap_size(&self) -> usize {
        usable_size(self.bytes.len().max(1))
    }

    pub fn unshare(&mut self) {
        self.bytes.make_mut();
    }
}

impl Relocate for Chunk {
    fn relocate(&mut self, moves: &mut Moves) {
        self.bytes.relocate(moves);
    }
}

enum Source<'a> {
    /// The first sample, until it is read, and the others.
    Coded(Option<Sample>, Decoder<'a>),
    Plain(&'a [[u8; PLAIN_SAMPLE]]),
}

/// Gives a chunk's samples, oldest first.
pub struct Reader<'a> {
    source: Source<'a>,
    left: usize,
}

impl Reader<'_> {
    /// Returns the part of the buffer that it has filled, which is empty at the end.
    pub fn read<'b>(&mut self, buffer: &'b mut [Sample]) -> &'b mut [Sample] {
        let len = self.left.min(buffer.len());
        let samples = &mut buffer[..len];
        self.left -= len;
        match &mut self.source {
            Source::Coded(first, decoder) => match first.take_if(|_| len > 0) {
                Some(first) => {
                    samples[0] = first;
                    decoder.fill(&mut samples[1..]);
                }
                None => decoder.fill(samples),
            },
            Source::Plain(words) => {
                for (sample, word) in samples.iter_mut().zip(*words) {
                    let word = u128::from_le_bytes(*word);
                    *sample = Sample { time: word as u64, value: f64::from_bits((word >> 64) as u64) };
                }
                *words = &words[len..];
            }
        }
        samples
    }
}
