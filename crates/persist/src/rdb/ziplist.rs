//! Ziplists: how Redis packed small collections and the nodes of lists before 7.0. Every later release reads them
//! too, so they are what Ruddle writes.
//!
//! ```text
//! | total bytes: 4 | offset of the last item: 4 | items: 2, or 65535 for many | items | 0xff |
//! item: | size of the item before: 1, or 0xfe and 4 | encoding | data |
//!
//! 00LLLLLL, 01LLLLLL LLLLLLLL, or 10000000 and 4 bytes big-endian   string
//! 0xfe, 0xc0, 0xf0, 0xd0, 0xe0                                       integer of 1, 2, 3, 4 or 8 bytes
//! 0xf1 to 0xfd                                                       the integers 0 to 12
//! ```

use ruddle_text::parse_i64;

use super::{Element, Elements, Writer, signed_le};
use crate::Problem;
use crate::error::ensure;

const HEADER_LEN: usize = 10;
const DAMAGED: &str = "a ziplist is damaged";

pub struct ZiplistReader<'a> {
    rest: &'a [u8],
    announced: u16,
    seen: usize,
    previous_size: usize,
    /// The size that the header implies for the last item.
    last_size: usize,
}

impl<'a> ZiplistReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Problem> {
        let Some((header, [rest @ .., 0xff])) = bytes.split_at_checked(HEADER_LEN) else {
            return Err(Problem::Malformed(DAMAGED));
        };
        ensure(signed_le(&header[..4]) as u32 as usize == bytes.len(), DAMAGED)?;
        let last_size = (bytes.len() - 1).checked_sub(signed_le(&header[4..8]) as u32 as usize);
        let last_size = last_size.ok_or(Problem::Malformed(DAMAGED))?;
        Ok(Self { rest, announced: signed_le(&header[8..]) as u16, seen: 0, previous_size: 0, last_size })
    }

    #[inline(always)]
    fn take_item(&mut self) -> Option<Element<'a>> {
        let rest = &mut self.rest;
        let before = rest.len();
        let stated_previous = match *rest.split_off_first()? {
            0xff => return None,
            0xfe => signed_le(rest.split_off(..4)?) as u32 as usize,
            size => size.into(),
        };
        let first = *rest.split_off_first()?;
        let element = match first {
            ..0xc0 => {
                let (high, more) = if first < 0x80 { (first & 0x3f, usize::from(first >> 6)) } else { (0, 4) };
                let len = rest.split_off(..more)?.iter().fold(high.into(), |len, &byte| len << 8 | usize::from(byte));
                Element::Bytes(rest.split_off(..len)?)
            }
            0xf1..=0xfd => Element::Integer((first - 0xf1).into()),
            0xfe => Element::Integer(signed_le(rest.split_off(..1)?)),
            0xc0 => Element::Integer(signed_le(rest.split_off(..2)?)),
            0xf0 => Element::Integer(signed_le(rest.split_off(..3)?)),
            0xd0 => Element::Integer(signed_le(rest.split_off(..4)?)),
            0xe0 => Element::Integer(signed_le(rest.split_off(..8)?)),
            _ => return None,
        };
        (std::mem::replace(&mut self.previous_size, before - rest.len()) == stated_previous).then_some(element)
    }
}

impl<'a> Elements<'a> for ZiplistReader<'a> {
    #[inline]
    fn next(&mut self) -> Result<Option<Element<'a>>, Problem> {
        if self.rest.is_empty() {
            ensure(self.announced == u16::MAX || usize::from(self.announced) == self.seen, DAMAGED)?;
            ensure(self.seen == 0 || self.previous_size == self.last_size, DAMAGED)?;
            return Ok(None);
        }
        self.seen += 1;
        self.take_item().map(Some).ok_or(Problem::Malformed(DAMAGED))
    }
}

/// Builds ziplists, which the caller must keep below 4 GiB.
pub struct ZiplistWriter {
    bytes: Vec<u8>,
    count: usize,
    last_size: usize,
}

impl Default for ZiplistWriter {
    fn default() -> Self {
        let mut bytes = Vec::with_capacity(1000);
        bytes.resize(HEADER_LEN, 0);
        Self { bytes, count: 0, last_size: 0 }
    }
}

impl ZiplistWriter {
    /// Adds text, as an integer if it is one.
    #[inline]
    pub fn push(&mut self, text: &[u8]) {
        if let Some(number) = parse_i64(text) {
            return self.push_integer(number);
        }
        match text.len() {
            len @ ..0x40 => self.push_item(&[len as u8], text),
            len @ ..0x4000 => self.push_item(&(0x4000 | len as u16).to_be_bytes(), text),
            len => self.push_item(&(0x80 << 32 | len as u64).to_be_bytes()[3..], text),
        }
    }

    pub fn push_integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            0..=12 => self.push_item(&[0xf1 + bytes[0]], &[]),
            -0x80..0x80 => self.push_item(&[0xfe], &bytes[..1]),
            -0x8000..0x8000 => self.push_item(&[0xc0], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.push_item(&[0xf0], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.push_item(&[0xd0], &bytes[..4]),
            _ => self.push_item(&[0xe0], &bytes),
        }
    }

    #[inline(always)]
    fn push_item(&mut self, encoding: &[u8], data: &[u8]) {
        let start = self.bytes.len();
        if self.last_size < 0xfe {
            self.bytes.push(self.last_size as u8);
        } else {
            self.bytes.push(0xfe);
            self.bytes.extend_from_slice(&(self.last_size as u32).to_le_bytes());
        }
        self.bytes.extend_from_slice(encoding);
        self.bytes.extend_from_slice(data);
        self.last_size = self.bytes.len() - start;
        self.count += 1;
    }

    /// Writes the ziplist as an RDB string, and starts the next.
    pub fn write_to(&mut self, writer: &mut Writer<'_>) {
        let last_offset = (self.bytes.len() - self.last_size) as u32;
        self.bytes.push(0xff);
        let total = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&total.to_le_bytes());
        self.bytes[4..8].copy_from_slice(&last_offset.to_le_bytes());
        self.bytes[8..HEADER_LEN].copy_from_slice(&u16::try_from(self.count).unwrap_or(u16::MAX).to_le_bytes());
        writer.string(&self.bytes);
        self.bytes.truncate(HEADER_LEN);
        (self.count, self.last_size) = (0, 0);
    }
}
