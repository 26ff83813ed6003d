//! Sorted sets: a count and that many members with their scores, or one string that packs both as text.

use ruddle_text::DoubleText;
use ruddle_types::SortedSet;
use ruddle_types::packed::PackLimits;

use super::gathered::Gathered;
use super::listpack::ListpackReader;
use super::value::is_packed;
use super::value_type::{SORTED_SET, SORTED_SET_LISTPACK, SORTED_SET_ZIPLIST};
use super::ziplist::{ZiplistReader, ZiplistWriter};
use super::{Element, Elements, Reader, Writer};
use crate::Problem;

const BAD_SCORE: Problem = Problem::Malformed("a score is not a number");

/// The members of a set, gathered so that it can be built in one go.
struct Members {
    names: Gathered,
    scores: Vec<f64>,
}

impl Members {
    fn add_counted(&mut self, reader: &mut Reader<'_, '_>, value_type: u8) -> Result<(), Problem> {
        for _ in 0..reader.length()? {
            self.names.push(reader.string()?);
            let score =
                if value_type == SORTED_SET { f64::from_le_bytes(reader.array()?) } else { text_score(reader)? };
            self.scores.push(score);
        }
        Ok(())
    }

    fn add_packed<'a>(&mut self, mut elements: impl Elements<'a>) -> Result<(), Problem> {
        let mut digits = itoa::Buffer::new();
        while let Some(name) = elements.next()? {
            let score = match elements.element()? {
                Element::Integer(number) => number as f64,
                Element::Bytes(text) => parse_score(text)?,
            };
            self.names.push(name.text(&mut digits));
            self.scores.push(score);
        }
        Ok(())
    }
}

pub(super) fn read(
    reader: &mut Reader<'_, '_>,
    value_type: u8,
    key: &[u8],
    limits: PackLimits,
) -> Result<SortedSet, Problem> {
    let mut members = Members { names: Gathered::new(), scores: Vec::with_capacity(125) };
    match value_type {
        SORTED_SET_LISTPACK => members.add_packed(ListpackReader::new(reader.string()?)?)?,
        SORTED_SET_ZIPLIST => members.add_packed(ZiplistReader::new(reader.string()?)?)?,
        _ => members.add_counted(reader, value_type)?,
    }
    if members.scores.iter().any(|score| score.is_nan()) {
        return Err(BAD_SCORE);
    }
    let named = members.names.iter().zip(members.scores);
    SortedSet::from_members(key, named.collect(), limits).ok_or(Problem::Malformed("a sorted set has a member twice"))
}

/// A length of one byte and that much text. The three highest lengths stand for what had no text.
fn text_score(reader: &mut Reader<'_, '_>) -> Result<f64, Problem> {
    match reader.byte()? {
        253 => Err(BAD_SCORE),
        254 => Ok(f64::INFINITY),
        255 => Ok(f64::NEG_INFINITY),
        len => parse_score(reader.bytes(len.into())?),
    }
}

fn parse_score(text: &[u8]) -> Result<f64, Problem> {
    ruddle_text::parse_f64(text).ok_or(BAD_SCORE)
}

pub(super) fn write(writer: &mut Writer<'_>, set: &SortedSet, begin: impl FnOnce(&mut Writer<'_>, u8)) {
    if is_packed(set.as_ref()) {
        begin(writer, SORTED_SET_ZIPLIST);
        let mut ziplist = ZiplistWriter::default();
        for (member, score) in set.iter() {
            ziplist.push(member);
            match score as i32 {
                whole if f64::from(whole).to_bits() == score.to_bits() => ziplist.push_integer(whole.into()),
                _ => ziplist.push(DoubleText::new(score).as_bytes()),
            }
        }
        ziplist.write_to(writer);
    } else {
        begin(writer, SORTED_SET);
        writer.length(set.len() as u64);
        // Redis loads fastest from the highest score down.
        for (member, score) in set.iter().rev() {
            writer.string(member);
            writer.raw(&score.to_le_bytes());
        }
    }
}
