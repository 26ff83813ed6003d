//! Writing the numbers and strings that RDB values are made of. `reader.rs` shows the layouts.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use ruddle_text::parse_i64;

use super::{Dialect, Version, lzf};

/// How much gathers before it goes to the sink.
const SPILL_AT: usize = 256 << 10;

/// A longer string is compressed and written piece by piece.
pub(super) const PIECE: usize = 256 << 10;

/// So much of a long string's compressed form is kept while its length is found. The rest is compressed again.
const MOST_KEPT: usize = 4 << 20;

/// Shorter strings rarely shrink.
const SHORTEST_COMPRESSED: usize = 21;

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    pub dialect: Dialect,
    pub compress: bool,
    /// The last version that the reader knows, if it is not the latest of the dialect. What only a later one notes about
    /// a stream is left out. Keys, fields and their deadlines never are, so the output may need a later one even so.
    pub newest: Option<Version>,
    /// Whether the reader is from before Redis 8.8 and Valkey 9.1, which changed [a size](super::listpack) in listpacks.
    pub pads_listpacks: bool,
    /// Whether neither an AOF nor a replication stream goes on from the output.
    pub is_final: bool,
}

impl WriteOptions {
    /// For a release of Redis before 8.8, whose format ends with `newest`.
    pub fn for_older_redis(self, newest: Version) -> Self {
        Self { dialect: Dialect::Redis, newest: Some(newest), pads_listpacks: true, ..self }
    }
}

/// No method fails: the first error of the sink is kept for [`Writer::check`], and later output is dropped.
pub struct Writer<'a> {
    buffer: Vec<u8>,
    sink: Option<&'a mut dyn Write>,
    error: Option<io::Error>,
    options: WriteOptions,
    version: Version,
    has_disputed_size: bool,
    compressor: lzf::Compressor,
    compressed: Vec<u8>,
}

impl<'a> Writer<'a> {
    /// A writer that keeps its output for [`Writer::into_bytes`].
    pub fn in_memory(options: WriteOptions) -> Self {
        Self {
            buffer: Vec::new(),
            sink: None,
            error: None,
            options,
            version: Version::REDIS_6_2,
            has_disputed_size: false,
            compressor: lzf::Compressor::default(),
            compressed: Vec::new(),
        }
    }

    /// A writer that passes its output on in pieces, so that a large value needs no large buffer.
    pub fn to_sink(sink: &'a mut dyn Write, options: WriteOptions) -> Self {
        Self { sink: Some(sink), ..Self::in_memory(options) }
    }

    pub fn dialect(&self) -> Dialect {
        self.options.dialect
    }

    pub(super) fn options(&self) -> WriteOptions {
        self.options
    }

    /// Whether a listpack was written that only one side of [`WriteOptions::pads_listpacks`] reads right.
    pub fn has_disputed_size(&self) -> bool {
        self.has_disputed_size
    }

    /// The later form came without a version of its own, so the latest is claimed, to turn older readers away.
    pub(super) fn note_disputed_size(&mut self) {
        self.has_disputed_size = true;
        if !self.options.pads_listpacks {
            self.require(if self.dialect() == Dialect::Redis { Version::REDIS_8_8 } else { Version::VALKEY_9 });
        }
    }

    /// The oldest version that can hold what was written.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Notes that what is being written needs `version`, which must be of the writer's dialect.
    pub fn require(&mut self, version: Version) {
        debug_assert!(version <= Version::COMMON || version.dialect() == self.dialect());
        self.version = self.version.max(version);
    }

    /// Valkey's dialect has no arrays. They are written even so, which makes Valkey refuse the file.
    pub(super) fn require_arrays(&mut self) {
        self.version = self.version.max(Version::REDIS_8_8);
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.buffer.push(byte);
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        if self.buffer.len() + bytes.len() >= SPILL_AT && self.sink.is_some() {
            self.spill(bytes);
        } else {
            self.buffer.extend_from_slice(bytes);
        }
    }

    /// Eight bytes, little-endian: the form of times in milliseconds.
    #[inline]
    pub fn i64(&mut self, number: i64) {
        self.raw(&number.to_le_bytes());
    }

    #[inline]
    pub fn length(&mut self, length: u64) {
        match length {
            ..0x40 => self.byte(length as u8),
            0x40..0x4000 => self.raw(&(0x4000 | length as u16).to_be_bytes()),
            0x4000..=0xffff_ffff => {
                self.byte(0x80);
                self.raw(&(length as u32).to_be_bytes());
            }
            _ => {
                self.byte(0x81);
                self.raw(&length.to_be_bytes());
            }
        }
    }

    /// A string in its shortest form: as an integer, compressed, or as it is.
    #[inline]
    pub fn string(&mut self, bytes: &[u8]) {
        if bytes.len() <= "-2147483648".len()
            && let Some(number) = parse_i64(bytes).and_then(|number| i32::try_from(number).ok())
        {
            let size_log = u8::from(i8::try_from(number).is_err()) + u8::from(i16::try_from(number).is_err());
            self.byte(0xc0 | size_log);
            self.raw(&number.to_le_bytes()[..1 << size_log]);
        } else if bytes.len() > PIECE {
            self.long_string(bytes.len(), |range| Cow::Borrowed(&bytes[range]));
        } else if !(self.options.compress && bytes.len() >= SHORTEST_COMPRESSED && self.try_compressed(bytes)) {
            self.length(bytes.len() as u64);
            self.raw(bytes);
        }
    }

    /// A string of `len` bytes, which `part` supplies in pieces.
    pub(super) fn long_string<'s>(&mut self, len: usize, part: impl Fn(Range<usize>) -> Cow<'s, [u8]>) {
        let pieces = (0..len).step_by(PIECE).map(|start| start..len.min(start + PIECE));
        let (mut compressed, mut kept) = (std::mem::take(&mut self.compressed), Vec::new());
        let (mut compressed_len, mut kept_pieces) = (0, 0);
        // The format puts the compressed length first. Pieces that are compressed apart can simply be joined.
        for range in pieces.clone().filter(|_| self.options.compress) {
            self.compressor.compress_afresh(&part(range), &mut compressed);
            compressed_len += compressed.len();
            if compressed_len <= MOST_KEPT {
                kept.extend_from_slice(&compressed);
                kept_pieces += 1;
            }
        }
        let is_compressed = self.options.compress && compressed_len + 4 < len;
        if is_compressed {
            self.byte(0xc3);
            self.length(compressed_len as u64);
        }
        self.length(len as u64);
        if is_compressed {
            self.raw(&kept);
        }
        for range in pieces.skip(if is_compressed { kept_pieces } else { 0 }) {
            if self.error.is_some() {
                break;
            } else if is_compressed {
                self.compressor.compress_afresh(&part(range), &mut compressed);
                self.raw(&compressed);
            } else {
                self.raw(&part(range));
            }
        }
        self.compressed = compressed;
    }

    fn try_compressed(&mut self, bytes: &[u8]) -> bool {
        let mut compressed = std::mem::take(&mut self.compressed);
        self.compressor.compress(bytes, &mut compressed);
        let shorter = compressed.len() + 4 < bytes.len();
        if shorter {
            self.byte(0xc3);
            self.length(compressed.len() as u64);
            self.length(bytes.len() as u64);
            self.raw(&compressed);
        }
        self.compressed = compressed;
        shorter
    }

    #[cold]
    fn spill(&mut self, more: &[u8]) {
        let Some(sink) = &mut self.sink else { return };
        let (small, large) = if more.len() < SPILL_AT { (more, &[][..]) } else { (&[][..], more) };
        self.buffer.extend_from_slice(small);
        if self.error.is_none() {
            self.error = sink.write_all(&self.buffer).and_then(|()| sink.write_all(large)).err();
        }
        self.buffer.clear();
    }

    /// Fails if the sink has failed, after which the writer is of no use.
    #[inline]
    pub fn check(&mut self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// Passes everything on to the sink.
    pub fn flush(&mut self) -> io::Result<()> {
        self.spill(&[]);
        self.check()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.buffer
    }
}
