//! Reading the numbers and strings that RDB values are made of.
//!
//! ```text
//! length: 00LLLLLL | 01LLLLLL LLLLLLLL | 0x80, 4 bytes big-endian | 0x81, 8 bytes big-endian
//! string: length, bytes | 0xc0 to 0xc2, an integer of 1, 2 or 4 bytes | 0xc3, two lengths, LZF
//! ```

use super::{Version, lzf, signed_le};
use crate::{Input, Problem};

pub struct Reader<'r, 'a> {
    input: &'r mut Input<'a>,
    version: Version,
    expanded: Vec<u8>,
    digits: itoa::Buffer,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub fn new(input: &'r mut Input<'a>, version: Version) -> Self {
        Self { input, version, expanded: Vec::new(), digits: itoa::Buffer::new() }
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn input(&self) -> &Input<'a> {
        self.input
    }

    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<&[u8], Problem> {
        self.input.take(len)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Problem> {
        self.input.take(N)?.first_chunk().copied().ok_or(Problem::Truncated)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Problem> {
        self.array().map(|[byte]| byte)
    }

    /// Eight bytes, little-endian: the form of times in milliseconds.
    #[inline]
    pub fn i64(&mut self) -> Result<i64, Problem> {
        self.array().map(i64::from_le_bytes)
    }

    /// A count or other unsigned number. It may be a lie, so nothing must be allocated for it.
    #[inline]
    pub fn length(&mut self) -> Result<u64, Problem> {
        let first = self.byte()?;
        self.rest_of_length(first)
    }

    #[inline]
    fn rest_of_length(&mut self, first: u8) -> Result<u64, Problem> {
        match first {
            ..0x40 => Ok(first.into()),
            0x40..0x80 => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            0x80 => Ok(u32::from_be_bytes(self.array()?).into()),
            0x81 => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(Problem::Malformed("a length has an unknown encoding")),
        }
    }

    /// A string, which is borrowed until the next read.
    #[inline]
    pub fn string(&mut self) -> Result<&[u8], Problem> {
        let first = self.byte()?;
        self.rest_of_string(first)
    }

    /// A string whose first byte has been read.
    #[inline]
    pub fn rest_of_string(&mut self, first: u8) -> Result<&[u8], Problem> {
        match first {
            first @ 0xc0..=0xc2 => {
                let number = signed_le(self.input.take(1 << (first & 3))?);
                Ok(self.digits.format(number).as_bytes())
            }
            0xc3 => {
                let (packed_len, len) = (size(self.length()?)?, size(self.length()?)?);
                lzf::decompress(self.input.take(packed_len)?, len, &mut self.expanded)?;
                Ok(&self.expanded)
            }
            first => {
                let len = size(self.rest_of_length(first)?)?;
                self.input.take(len)
            }
        }
    }

    /// Replaces the contents of `buffer` with a string.
    #[inline]
    pub fn string_into(&mut self, buffer: &mut Vec<u8>) -> Result<(), Problem> {
        self.string()?.clone_into(buffer);
        Ok(())
    }
}

#[inline]
fn size(length: u64) -> Result<usize, Problem> {
    usize::try_from(length).map_err(|_| Problem::Truncated)
}
