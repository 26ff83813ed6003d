//! Single bits, ranges of bits, and whole strings combined.

use std::borrow::Cow;
use std::ops::Range;

use ruddle_engine::args::{Keyword, index_range};
use ruddle_engine::prelude::*;
use ruddle_types::bitmap::{self, Operator};
use ruddle_types::{Collection, Str};

use super::{SETBIT, offset_limit, parse_offset};
use crate::stored_result::{log_either, readers_of_result};

/// Who knows `DIFF`, `DIFF1`, `ANDOR` and `ONE`.
const NEW_OPERATORS: Peers = Peers::redis(8, 2);

pub fn setbit(cx: &mut Context, args: Args) -> Result {
    let offset = parse_offset(args[2], 1, offset_limit(cx))?;
    let bit = parse_bit(args[3]).ok_or(Error::new("ERR bit is not an integer or out of range"))?;
    let mut string = cx.db.edit_or_create::<Str>(args[1])?;
    let index = bitmap::len_to_hold(offset) - 1;
    let old_byte = byte_at(&string, index);
    let mut byte = [old_byte.unwrap_or(0)];
    let old = bitmap::get(&byte, offset % 8);
    let changes = old != bit || old_byte.is_none();
    bitmap::set(&mut byte, offset % 8, bit);
    string.write_at(index, &byte);
    string.record(SETBIT, changes.into());
    cx.reply.flag(old);
    Ok(())
}

pub fn getbit(cx: &mut Context, args: Args) -> Result {
    let offset = parse_offset(args[2], 1, offset_limit(cx))?;
    let byte = cx.db.read::<Str>(args[1])?.and_then(|string| byte_at(string, bitmap::len_to_hold(offset) - 1));
    cx.reply.flag(bitmap::get(byte.as_slice(), offset % 8));
    Ok(())
}

fn byte_at(string: &Str, index: usize) -> Option<u8> {
    string.part(index..index + 1).first().copied()
}

/// The pieces of a string that hold `bits`, each with the index of its first bit and its own part of `bits`.
fn pieces_with(string: &Str, bits: Range<u64>) -> impl Iterator<Item = (u64, Cow<'_, [u8]>, Range<u64>)> {
    string.pieces((bits.start / 8) as usize..bits.end.div_ceil(8) as usize).map(move |(offset, piece)| {
        let first = offset as u64 * 8;
        let within = bits.start.saturating_sub(first)..(bits.end - first).min(piece.len() as u64 * 8);
        (first, piece, within)
    })
}

pub fn bitcount(cx: &mut Context, args: Args) -> Result {
    let span = match args[2..] {
        [] => Span::WHOLE,
        [start, end, ref unit @ ..] if unit.len() <= 1 => {
            Span { start: start.integer()?, end: Some(end.integer()?), unit_bits: parse_unit(unit.first())? }
        }
        _ => return Err(Error::SYNTAX),
    };
    // Two indexes that are both before the string would otherwise meet at its first unit.
    let backwards = span.start < 0 && span.end.is_some_and(|end| end < span.start);
    let count: u64 = cx.db.read::<Str>(args[1])?.filter(|_| !backwards).map_or(0, |string| {
        pieces_with(string, span.bits(string.len())).map(|(_, piece, bits)| bitmap::count(&piece, bits)).sum()
    });
    cx.reply.integer(count as i64);
    Ok(())
}

pub fn bitpos(cx: &mut Context, args: Args) -> Result {
    // What is no integer at all has its own error.
    args[2].integer()?;
    let bit = parse_bit(args[2]).ok_or(Error::new("ERR The bit argument must be 1 or 0."))?;
    let span = match args[3..] {
        [] => Span::WHOLE,
        [start] => Span { start: start.integer()?, ..Span::WHOLE },
        [start, end, ref unit @ ..] if unit.len() <= 1 => {
            Span { start: start.integer()?, unit_bits: parse_unit(unit.first())?, end: Some(end.integer()?) }
        }
        _ => return Err(Error::SYNTAX),
    };
    let position = match cx.db.read::<Str>(args[1])? {
        None => (!bit).then_some(0),
        Some(string) => {
            let bits = span.bits(string.len());
            let goes_on_in_zeros = span.end.is_none() && !bits.is_empty();
            let mut pieces = pieces_with(string, bits.clone());
            let found = pieces.find_map(|(first, piece, bits)| Some(first + bitmap::find(&piece, bits, bit)?));
            found.or((goes_on_in_zeros && !bit).then_some(bits.end))
        }
    };
    cx.reply.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}

pub fn bitop(cx: &mut Context, args: Args) -> Result {
    let (destination, keys) = (args[2], &args[3..]);
    let operator = parse_operator(args[1], keys.len())?;
    let strings = cx.db.read_all::<Str>(keys)?;
    let sources: Vec<_> = strings.into_iter().map(|string| string.map_or(&[][..], Str::bytes)).collect();
    let result = bitmap::combine(operator, &sources);
    cx.reply.count(result.len());
    if result.is_empty() {
        if cx.db.delete(destination) {
            cx.db.log_as(&[b"DEL", destination]);
        }
        return Ok(());
    }
    let mut string = Str::new(destination);
    string.take_raw(result);
    let logged = (!is_known_to_all(operator) && cx.db.is_logging()).then(|| string.clone());
    cx.db.put(string, Event::string("set"));
    if let Some(result) = logged {
        let readers = readers_of_result(cx, NEW_OPERATORS);
        log_either(cx.db, args, readers, |db| db.log_as(&[b"SET", destination, result.bytes()]));
    }
    Ok(())
}

fn is_known_to_all(operator: Operator) -> bool {
    matches!(operator, Operator::And | Operator::Or | Operator::Xor | Operator::Not)
}

pub fn bitop_for_peer(args: Args, replica: Identity) -> Verdict {
    let is_old = parse_operator(args[1], args.len() - 3).is_ok_and(is_known_to_all);
    Verdict::send_if(is_old || replica.is_among(NEW_OPERATORS))
}

fn parse_operator(word: &[u8], sources: usize) -> Result<Operator> {
    let name = Keyword::new(word);
    let operator = match &*name {
        b"AND" => Operator::And,
        b"OR" => Operator::Or,
        b"XOR" => Operator::Xor,
        b"NOT" => Operator::Not,
        b"DIFF" => Operator::Diff,
        b"DIFF1" => Operator::Diff1,
        b"ANDOR" => Operator::AndOr,
        b"ONE" => Operator::One,
        _ => return Err(Error::SYNTAX),
    };
    match (operator, sources) {
        (Operator::Not, 2..) => Err(Error::new("ERR BITOP NOT must be called with a single source key.")),
        (Operator::Diff | Operator::Diff1 | Operator::AndOr, 1) => {
            Err(Error::quoting("ERR BITOP ", &name, " must be called with at least two source keys."))
        }
        _ => Ok(operator),
    }
}

fn parse_bit(word: &[u8]) -> Option<bool> {
    match word {
        b"0" => Some(false),
        b"1" => Some(true),
        _ => None,
    }
}

fn parse_unit(word: Option<&&[u8]>) -> Result<usize> {
    match word {
        Some(word) if word.is("BIT") => Ok(1),
        Some(word) if !word.is("BYTE") => Err(Error::SYNTAX),
        _ => Ok(8),
    }
}

/// A part of a string, both ends included. Negative indexes count from the end.
struct Span {
    start: i64,
    end: Option<i64>,
    unit_bits: usize,
}

impl Span {
    const WHOLE: Self = Self { start: 0, end: None, unit_bits: 8 };

    fn bits(&self, bytes: usize) -> Range<u64> {
        let len = bytes * 8 / self.unit_bits;
        // An end before the string stands for its first unit.
        let units = index_range(self.start, self.end.unwrap_or(-1).max(-(len as i64)), len);
        (units.start * self.unit_bits) as u64..(units.end * self.unit_bits) as u64
    }
}
