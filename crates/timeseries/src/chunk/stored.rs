//! A chunk in a file. Its bytes are padded to its size.
//!
//! ```text
//! compressed:   size, count, bits, first value, first time, last time, last step, last value, leading, trailing, bytes
//! uncompressed: first time, count, size, bytes
//! ```

use ruddle_config::ChunkEncoding;
use ruddle_types::extension::{Damaged, FieldReader, FieldWriter};

use super::gorilla::{Decoder, State};
use super::{Chunk, PLAIN_SAMPLE, Reader, SLACK, Source, block};
use crate::sample::{LATEST_TIME, Sample};

const DAMAGED: Damaged = Damaged("a chunk of a time series is damaged");

/// Far above what a chunk can grow to, and low enough for its bits to be counted in 32.
const LARGEST_SIZE: usize = 64 << 20;

impl Chunk {
    pub fn save(&self, fields: &mut dyn FieldWriter) {
        let Self { first, last, .. } = self;
        let (size, len) = (self.size.into(), self.len.into());
        if self.encoding == ChunkEncoding::Compressed {
            let (bits, leading, trailing) = (self.bits.into(), last.leading.into(), last.trailing.into());
            for number in [size, len, bits, first.value.to_bits(), first.time] {
                fields.unsigned(number);
            }
            for number in [last.time, last.step, last.value, leading, trailing] {
                fields.unsigned(number);
            }
        } else {
            for number in [first.time, len, size] {
                fields.unsigned(number);
            }
        }
        if self.bytes.len() == self.size() {
            fields.string(&self.bytes);
        } else {
            let mut padded = self.used_bytes().to_vec();
            padded.resize(self.size(), 0);
            fields.string(&padded);
        }
    }

    /// Whatever the samples can tell is taken from them, and not from the fields.
    pub fn load(encoding: ChunkEncoding, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let mut header = [0; 10];
        let header_len = if encoding == ChunkEncoding::Compressed { 10 } else { 3 };
        for number in &mut header[..header_len] {
            *number = fields.unsigned()?;
        }
        let bytes = fields.string()?;
        let (source, most) = match (encoding, header) {
            (ChunkEncoding::Compressed, [_, _, _, value, time, ..]) => {
                let first = Sample { time, value: f64::from_bits(value) };
                (Source::Coded(Some(first), Decoder::new(bytes, first)), 1 + 4 * bytes.len())
            }
            (ChunkEncoding::Uncompressed, _) => (Source::Plain(bytes.as_chunks().0), bytes.len() / PLAIN_SAMPLE),
        };
        // Redis reads and writes whole words.
        let size = bytes.len().next_multiple_of(8);
        let len = usize::try_from(header[1]).ok().filter(|&len| len <= most && size <= LARGEST_SIZE).ok_or(DAMAGED)?;
        let mut reader = Reader { source, left: len };
        let Some([first, last]) = ends_if_in_order(&mut reader)? else { return Ok(Self::new(encoding, size)) };
        let (bits, last) = match reader.source {
            Source::Coded(_, decoder) => (decoder.position, decoder.state().ok_or(DAMAGED)?),
            Source::Plain(_) => (len * PLAIN_SAMPLE * 8, State::at(last)),
        };
        let used = bytes.get(..bits.div_ceil(8)).ok_or(DAMAGED)?;
        let mut bytes = block(used, size.min(used.len() + SLACK));
        if bits % 8 != 0 {
            bytes.make_mut()[bits / 8] &= (1 << (bits % 8)) - 1;
        }
        Ok(Self { bytes, size: size as u32, len: len as u32, bits: bits as u32, encoding, first, last })
    }
}

/// The first and the last sample, if there are any.
fn ends_if_in_order(reader: &mut Reader) -> Result<Option<[Sample; 2]>, Damaged> {
    let (mut buffer, mut ends) = ([Sample::default(); 64], None::<[Sample; 2]>);
    while let samples @ &mut [first, ..] = reader.read(&mut buffer) {
        let last = samples[samples.len() - 1];
        let follows = ends.is_none_or(|[_, before]| before.time < first.time);
        if !follows || !samples.is_sorted_by(|a, b| a.time < b.time) || last.time > LATEST_TIME {
            return Err(DAMAGED);
        }
        ends = Some([ends.map_or(first, |ends| ends[0]), last]);
    }
    Ok(ends)
}
