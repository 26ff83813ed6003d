//! `AROP`. Elements that are not numbers are passed over by the operations that need numbers.

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_text::{LongDouble, parse_i64};

use super::index;
use crate::array::Array;
use crate::number::operand;

enum Operation<'a> {
    Sum,
    /// Says whether a number takes the place of the best so far.
    Extreme(fn(&LongDouble, &LongDouble) -> bool),
    Bits(fn(i64, i64) -> i64),
    Match(&'a [u8]),
    Used,
}

impl<'a> Operation<'a> {
    fn parse(name: &[u8], rest: Args<'a>) -> Result<Self> {
        let operation = match (&*Keyword::new(name), rest) {
            (b"MATCH", [value]) => return Ok(Self::Match(value)),
            (b"MATCH", _) => return Err(Error::new("ERR MATCH requires a value argument")),
            (b"SUM", _) => Self::Sum,
            (b"MIN", _) => Self::Extreme(LongDouble::lt),
            (b"MAX", _) => Self::Extreme(LongDouble::gt),
            (b"AND", _) => Self::Bits(|left, right| left & right),
            (b"OR", _) => Self::Bits(|left, right| left | right),
            (b"XOR", _) => Self::Bits(|left, right| left ^ right),
            (b"USED", _) => Self::Used,
            _ => return Err(Error::new("ERR unknown operation")),
        };
        if rest.is_empty() { Ok(operation) } else { Err(Error::wrong_arity("arop")) }
    }
}

pub fn aggregate(cx: &mut Context, args: Args) -> Result {
    let (start, end, operation) = (index(args[2])?, index(args[3])?, Operation::parse(args[4], &args[5..])?);
    let elements = cx.db.read::<Array>(args[1])?.into_iter().flat_map(|array| array.between(start, end));
    let values = elements.map(|(_, value)| value);
    match operation {
        Operation::Sum => {
            let mut numbers = values.filter_map(operand);
            let sum = numbers.next().map(|first| numbers.try_fold(first, LongDouble::plus));
            cx.reply.bulk_or_null(sum.map(|sum| sum.map_or_else(|| b"nan".to_vec(), LongDouble::to_general_text)));
        }
        Operation::Extreme(beats) => {
            let best = values.filter_map(operand).reduce(|best, next| if beats(&next, &best) { next } else { best });
            cx.reply.bulk_or_null(best.map(LongDouble::to_general_text));
        }
        Operation::Bits(combine) => {
            match values.filter_map(|value| parse_i64(value).or_else(|| operand(value)?.truncated())).reduce(combine) {
                Some(bits) => cx.reply.integer(bits),
                None => cx.reply.null(),
            }
        }
        Operation::Match(wanted) => cx.reply.count(values.filter(|&value| value == wanted).count()),
        Operation::Used => cx.reply.count(values.count()),
    }
    Ok(())
}
