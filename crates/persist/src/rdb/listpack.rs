//! Listpacks: how Redis packs small collections and the nodes of lists and streams since 7.0.
//!
//! ```text
//! | total bytes: 4 | items: 2, or 65535 for many | items | 0xff |
//! item: | encoding and data | the size of that, to be read backwards: 1 to 5 |
//!
//! 0NNNNNNN            integer below 128        1110LLLL LLLLLLLL   string
//! 10LLLLLL            string                   0xf0, length: 4     string
//! 110NNNNN NNNNNNNN   signed integer           0xf1 to 0xf4        integer of 2, 3, 4 or 8 bytes
//! ```
//!
//! Three sizes are disputed: the largest that fit in two, three and four bytes. Before Redis 8.8 and Valkey 9.1 they were
//! padded with one byte more. Neither side notices the other's form, and both then read garbage.

use ruddle_text::parse_i64;

use super::{Element, Elements, WriteOptions, signed_le};
use crate::Problem;
use crate::error::ensure;

const HEADER_LEN: usize = 6;
const END: u8 = 0xff;
const MANY: u16 = u16::MAX;

const DAMAGED: &str = "a listpack is damaged";

pub struct ListpackReader<'a> {
    rest: &'a [u8],
    announced: u16,
    seen: usize,
}

impl<'a> ListpackReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Problem> {
        let &[a, b, c, d, low, high, ref rest @ .., END] = bytes else { return Err(Problem::Malformed(DAMAGED)) };
        ensure(u32::from_le_bytes([a, b, c, d]) as usize == bytes.len(), DAMAGED)?;
        Ok(Self { rest, announced: u16::from_le_bytes([low, high]), seen: 0 })
    }

    #[inline]
    fn take_item(&mut self) -> Option<Element<'a>> {
        let rest = &mut self.rest;
        let before = rest.len();
        let first = *rest.split_off_first()?;
        let element = match first {
            ..0x80 => Element::Integer(first.into()),
            0x80..0xc0 => Element::Bytes(rest.split_off(..usize::from(first & 0x3f))?),
            0xc0..0xe0 => Element::Integer((i16::from_be_bytes([first, *rest.split_off_first()?]) << 3 >> 3).into()),
            0xe0..0xf0 => {
                let len = u16::from_be_bytes([first & 0xf, *rest.split_off_first()?]);
                Element::Bytes(rest.split_off(..usize::from(len))?)
            }
            0xf0 => {
                let len = signed_le(rest.split_off(..4)?) as u32;
                Element::Bytes(rest.split_off(..len as usize)?)
            }
            0xf1..=0xf3 => Element::Integer(signed_le(rest.split_off(..usize::from(first - 0xef))?)),
            0xf4 => Element::Integer(signed_le(rest.split_off(..8)?)),
            _ => return None,
        };
        let size = before - rest.len();
        if is_disputed(size)
            && let [0, padded @ ..] = rest
        {
            *rest = padded;
            let stored = rest.split_off(..back_size_len(size))?;
            return stored.iter().all(|&byte| byte == 0xff).then_some(element);
        }
        let stored = rest.split_off(..back_size_len(size))?;
        stored.iter().copied().eq(back_size(size)).then_some(element)
    }
}

impl<'a> Elements<'a> for ListpackReader<'a> {
    #[inline]
    fn next(&mut self) -> Result<Option<Element<'a>>, Problem> {
        if self.rest.is_empty() {
            ensure(self.announced == MANY || usize::from(self.announced) == self.seen, DAMAGED)?;
            return Ok(None);
        }
        self.seen += 1;
        self.take_item().map(Some).ok_or(Problem::Malformed(DAMAGED))
    }
}

#[inline]
fn is_disputed(size: usize) -> bool {
    matches!(size, 0x3fff | 0x1f_ffff | 0xfff_ffff)
}

#[inline]
fn back_size_len(size: usize) -> usize {
    (size | 1).ilog2() as usize / 7 + 1
}

/// Seven bits to a byte, highest first, the top bit set on all bytes but the first.
#[inline]
fn back_size(size: usize) -> impl Iterator<Item = u8> {
    let len = back_size_len(size);
    (0..len).map(move |index| (size >> (7 * (len - 1 - index))) as u8 & 0x7f | u8::from(index > 0) << 7)
}

/// Builds listpacks, which the caller must keep below 4 GiB.
pub struct ListpackWriter {
    bytes: Vec<u8>,
    count: usize,
    is_padded: bool,
    has_disputed_size: bool,
}

impl Default for ListpackWriter {
    fn default() -> Self {
        Self { bytes: vec![0; HEADER_LEN], count: 0, is_padded: false, has_disputed_size: false }
    }
}

impl ListpackWriter {
    pub fn new(options: WriteOptions) -> Self {
        Self { is_padded: options.pads_listpacks, ..Self::default() }
    }

    /// Adds text, as an integer if it is one.
    pub fn push(&mut self, text: &[u8]) {
        if let Some(number) = parse_i64(text) {
            return self.push_integer(number);
        }
        match text.len() {
            len @ ..0x40 => self.push_item(&[0x80 | len as u8], text),
            len @ ..0x1000 => self.push_item(&(0xe000 | len as u16).to_be_bytes(), text),
            len => self.push_item(&(0xf0 | (len as u64) << 8).to_le_bytes()[..5], text),
        }
    }

    pub fn push_integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            0..0x80 => self.push_item(&bytes[..1], &[]),
            -0x1000..0x1000 => self.push_item(&[0xc0 | bytes[1] & 0x1f], &bytes[..1]),
            -0x8000..0x8000 => self.push_item(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.push_item(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.push_item(&[0xf3], &bytes[..4]),
            _ => self.push_item(&[0xf4], &bytes),
        }
    }

    #[inline]
    fn push_item(&mut self, encoding: &[u8], data: &[u8]) {
        self.bytes.extend_from_slice(encoding);
        self.bytes.extend_from_slice(data);
        let size = encoding.len() + data.len();
        self.has_disputed_size |= is_disputed(size);
        if self.is_padded && is_disputed(size) {
            self.bytes.push(0);
            self.bytes.extend(std::iter::repeat_n(0xff, back_size_len(size)));
        } else {
            self.bytes.extend(back_size(size));
        }
        self.count += 1;
    }

    /// Writes the listpack as an RDB string, and starts the next.
    pub fn write_to(&mut self, writer: &mut super::Writer<'_>) {
        self.bytes.push(END);
        let total = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&total.to_le_bytes());
        self.bytes[4..HEADER_LEN].copy_from_slice(&u16::try_from(self.count).unwrap_or(MANY).to_le_bytes());
        writer.string(&self.bytes);
        self.bytes.truncate(HEADER_LEN);
        self.count = 0;
        if std::mem::take(&mut self.has_disputed_size) {
            writer.note_disputed_size();
        }
    }
}
