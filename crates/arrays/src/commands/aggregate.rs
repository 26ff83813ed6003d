//! `AROP`. Elements that are not numbers are passed over by the operations that need numbers.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use ruddle_engine::args::Keyword;
use ruddle_engine::prelude::*;
use ruddle_text::{LongDouble, parse_i64};
use ruddle_types::packed::is_same;

use super::index;
use crate::array::Array;
use crate::number::operand;

enum Operation<'a> {
    Sum,
    /// How a number compares that takes the place of the best so far.
    Extreme(Ordering),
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
            (b"MIN", _) => Self::Extreme(Ordering::Less),
            (b"MAX", _) => Self::Extreme(Ordering::Greater),
            (b"AND", _) => Self::Bits(|left, right| left & right),
            (b"OR", _) => Self::Bits(|left, right| left | right),
            (b"XOR", _) => Self::Bits(|left, right| left ^ right),
            (b"USED", _) => Self::Used,
            _ => return Err(Error::new("ERR unknown operation")),
        };
        if rest.is_empty() { Ok(operation) } else { Err(Error::wrong_arity("arop")) }
    }
}

/// A long double holds every integer exactly, so the slow arithmetic waits until there is a fraction or an overflow.
#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Long(LongDouble),
    /// A sum of opposite infinities.
    Undefined,
}

impl Number {
    #[inline(always)]
    fn parse(value: &[u8]) -> Option<Self> {
        parse_i64(value).map(Self::Integer).or_else(|| operand(value).map(Self::Long))
    }

    #[inline]
    fn long(self) -> Option<LongDouble> {
        match self {
            Self::Integer(integer) => Some(LongDouble::from_i64(integer)),
            Self::Long(long) => Some(long),
            Self::Undefined => None,
        }
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        self.long().zip(other.long()).and_then(|(left, right)| left.plus(right)).map_or(Self::Undefined, Self::Long)
    }

    #[inline]
    fn compare(self, other: Self) -> Option<Ordering> {
        self.long()?.partial_cmp(&other.long()?)
    }

    fn text(self) -> Vec<u8> {
        self.long().map_or_else(|| b"nan".to_vec(), LongDouble::to_general_text)
    }
}

/// The values from one index to another.
#[derive(Clone, Copy)]
struct Values<'a> {
    array: Option<&'a Array>,
    start: u64,
    end: u64,
}

impl Values<'_> {
    /// Combines what `read` makes of each value.
    #[inline]
    fn reduce<T: Copy>(self, read: impl Fn(&[u8]) -> Option<T>, combine: impl Fn(T, T) -> T) -> Option<T> {
        let mut result = None;
        self.array?.visit(self.start, self.end, |(_, value)| {
            if let Some(next) = read(value) {
                result = Some(result.map_or(next, |so_far| combine(so_far, next)));
            }
            ControlFlow::Continue(())
        });
        result
    }

    /// Combines the numbers: by `integers` for as long as that can, which spares the usual array any long double.
    #[inline]
    fn reduce_numbers(
        self,
        integers: impl Fn(i64, i64) -> Option<i64>,
        longs: impl Fn(Number, Number) -> Number,
    ) -> Option<Number> {
        let mut result = None;
        self.array?.visit(self.start, self.end, |(_, value)| {
            if let Some(Number::Integer(so_far)) = &mut result
                && let Some(combined) = parse_i64(value).and_then(|next| integers(*so_far, next))
            {
                *so_far = combined;
            } else if let Some(next) = Number::parse(value) {
                result = Some(result.map_or(next, |so_far| longs(so_far, next)));
            }
            ControlFlow::Continue(())
        });
        result
    }

    fn count(self, is_wanted: impl Fn(&[u8]) -> bool) -> usize {
        self.reduce(|value| is_wanted(value).then_some(1), |left, right| left + right).unwrap_or(0)
    }
}

pub fn aggregate(cx: &mut Context, args: Args) -> Result {
    let (start, end, operation) = (index(args[2])?, index(args[3])?, Operation::parse(args[4], &args[5..])?);
    let values = Values { array: cx.db.read::<Array>(args[1])?, start, end };
    match operation {
        Operation::Sum => {
            cx.reply.bulk_or_null(values.reduce_numbers(i64::checked_add, Number::plus).map(Number::text))
        }
        Operation::Extreme(wanted) => {
            let better_integer = |best, next: i64| Some(if next.cmp(&best) == wanted { next } else { best });
            let better = |best, next: Number| if next.compare(best) == Some(wanted) { next } else { best };
            cx.reply.bulk_or_null(values.reduce_numbers(better_integer, better).map(Number::text));
        }
        Operation::Bits(combine) => {
            match values.reduce(|value| parse_i64(value).or_else(|| operand(value)?.truncated()), combine) {
                Some(bits) => cx.reply.integer(bits),
                None => cx.reply.null(),
            }
        }
        Operation::Match(wanted) => cx.reply.count(values.count(|value| is_same(value, wanted))),
        Operation::Used => cx.reply.count(values.count(|_| true)),
    }
    Ok(())
}
