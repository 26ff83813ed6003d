//! Reading the numbers and strings that RDB values are made of.
//!
//! ```text
//! length: 00LLLLLL | 01LLLLLL LLLLLLLL | 0x80, 4 bytes big-endian | 0x81, 8 bytes big-endian
//! string: length, bytes | 0xc0 to 0xc2, an integer of 1, 2 or 4 bytes | 0xc3, two lengths, LZF
//! ```

use super::{Version, lzf, signed_le};
use crate::error::ensure;
use crate::{Input, Problem};

/// A longer string can be read in pieces of about this length.
const PIECE: usize = 64 << 10;

/// How a string is stored, as its first bytes tell.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Integer { size: usize },
    Plain { len: usize },
    Compressed { packed_len: usize, len: usize },
}

impl Form {
    /// The length of a string that is better read [in pieces](Reader::pieces).
    #[inline]
    pub fn long_len(self) -> Option<usize> {
        match self {
            Self::Plain { len } | Self::Compressed { len, .. } if len > 4 * PIECE => Some(len),
            _ => None,
        }
    }
}

pub struct Reader<'r, 'a> {
    input: &'r mut Input<'a>,
    version: Version,
    expanded: Vec<u8>,
    digits: itoa::Buffer,
    /// Set when a module's data is refused at the tag of one of its fields, from where the rest can be stepped over.
    pub(super) is_at_tag: bool,
}

impl<'r, 'a> Reader<'r, 'a> {
    pub fn new(input: &'r mut Input<'a>, version: Version) -> Self {
        Self { input, version, expanded: Vec::new(), digits: itoa::Buffer::new(), is_at_tag: false }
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
        let form = self.form(first)?;
        self.contents(form)
    }

    /// The form of a string whose first byte has been read.
    #[inline]
    pub(super) fn form(&mut self, first: u8) -> Result<Form, Problem> {
        Ok(match first {
            0xc0..=0xc2 => Form::Integer { size: 1 << (first & 3) },
            0xc3 => Form::Compressed { packed_len: size(self.length()?)?, len: size(self.length()?)? },
            _ => Form::Plain { len: size(self.rest_of_length(first)?)? },
        })
    }

    /// A string whose form has been read.
    #[inline]
    pub(super) fn contents(&mut self, form: Form) -> Result<&[u8], Problem> {
        match form {
            Form::Integer { size } => {
                let number = signed_le(self.input.take(size)?);
                Ok(self.digits.format(number).as_bytes())
            }
            Form::Compressed { packed_len, len } => {
                lzf::decompress(self.input.take(packed_len)?, len, &mut self.expanded)?;
                Ok(&self.expanded)
            }
            Form::Plain { len } => self.input.take(len),
        }
    }

    /// As [`Self::contents`], without holding all of the string at once.
    pub(super) fn pieces(&mut self, form: Form, mut take: impl FnMut(&[u8])) -> Result<(), Problem> {
        match form {
            Form::Integer { .. } => take(self.contents(form)?),
            Form::Compressed { packed_len, len } => self.expand_in_pieces(packed_len, len, take)?,
            Form::Plain { len } => {
                for start in (0..len).step_by(PIECE) {
                    take(self.input.take(PIECE.min(len - start))?);
                }
            }
        }
        Ok(())
    }

    fn expand_in_pieces(
        &mut self,
        mut packed_left: usize,
        mut left: usize,
        mut take: impl FnMut(&[u8]),
    ) -> Result<(), Problem> {
        self.expanded.clear();
        while packed_left > 0 {
            let wanted = packed_left.min(lzf::LONGEST_INSTRUCTION);
            if !self.input.fill(wanted)? {
                return Err(Problem::Truncated);
            }
            let arrived = self.input.available().len().min(packed_left);
            // An instruction that may be cut off waits for the next round, unless nothing more will come.
            let least = if arrived == packed_left { 1 } else { lzf::LONGEST_INSTRUCTION };
            let (mut packed, history) = (&self.input.available()[..arrived], self.expanded.len());
            while packed.len() >= least && self.expanded.len() < history + PIECE {
                lzf::expand_next(&mut packed, &mut self.expanded)?;
            }
            let used = arrived - packed.len();
            self.input.consume(used);
            packed_left -= used;
            left = left.checked_sub(self.expanded.len() - history).ok_or(Problem::Malformed(lzf::DAMAGED))?;
            take(&self.expanded[history..]);
            self.expanded.drain(..self.expanded.len().saturating_sub(lzf::FARTHEST_COPY));
        }
        ensure(left == 0, lzf::DAMAGED)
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
