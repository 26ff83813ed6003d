//! `INCREX`: adding within bounds, and setting the expiry in the same step.

use ruddle_engine::prelude::*;
use ruddle_keyspace::NewDeadline;
use ruddle_resp::Reply;
use ruddle_text::{LongDouble, parse_i64};
use ruddle_types::Str;

use super::expiry::ExpiryOption;
use super::set::log_set;
use crate::generic::expire_at;

#[derive(Default)]
struct Request<'a> {
    by_integer: Option<i64>,
    by_float: Option<LongDouble>,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
    only_first_expiry: bool,
    expiry: ExpiryOption<'a>,
}

impl<'a> Request<'a> {
    fn parse(args: Args<'a>) -> Result<Self> {
        let (mut request, mut options) = (Self::default(), Options(args));
        while let Some(keyword) = options.keyword() {
            let has_amount = request.by_integer.is_some() || request.by_float.is_some();
            match &*keyword {
                b"BYINT" if !has_amount => request.by_integer = Some(argument("Increment", options.value()?)?),
                b"BYFLOAT" if !has_amount => request.by_float = Some(float_amount(options.value()?)?),
                b"LBOUND" if request.lower.is_none() => request.lower = Some(options.value()?),
                b"UBOUND" if request.upper.is_none() => request.upper = Some(options.value()?),
                b"SATURATE" if !request.saturate => request.saturate = true,
                b"ENX" if !request.only_first_expiry => request.only_first_expiry = true,
                _ if matches!(request.expiry, ExpiryOption::Absent) => {
                    request.expiry.parse(&keyword, &mut options, b"PERSIST")?
                }
                _ => return Err(Error::SYNTAX),
            }
            if request.only_first_expiry && matches!(request.expiry, ExpiryOption::Opposite) {
                return Err(Error::SYNTAX);
            }
        }
        Ok(request)
    }
}

/// The two kinds of arithmetic.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: Event;
    /// Ends the error for an argument that does not parse.
    const PARSE_ERROR: &str;
    const OVERFLOW: Error;

    fn parse(text: &[u8]) -> Option<Self>;
    fn stored(text: &[u8]) -> Result<Self>;
    fn limits() -> (Self, Self);
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn store(self, string: &mut Str);
    fn write(self, reply: &mut Reply);
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: Event = Event::string("incrby");
    const PARSE_ERROR: &str = "not an integer or out of range";
    const OVERFLOW: Error = Error::new("ERR applied increment would overflow");

    fn parse(text: &[u8]) -> Option<Self> {
        parse_i64(text)
    }

    fn stored(text: &[u8]) -> Result<Self> {
        text.integer()
    }

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn store(self, string: &mut Str) {
        string.set_integer(self);
    }

    fn write(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: Event = Event::string("incrbyfloat");
    const PARSE_ERROR: &str = "not a valid float";
    const OVERFLOW: Error = Error::new("ERR applied increment would be Infinity");

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn stored(text: &[u8]) -> Result<Self> {
        let number = Self::parse(text).ok_or(Error::NOT_FLOAT)?;
        if number.is_finite() { Ok(number) } else { Err(Error::new("ERR value cannot be Infinity")) }
    }

    fn limits() -> (Self, Self) {
        (Self::largest().negated(), Self::largest())
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_add(other.negated())
    }

    fn store(self, string: &mut Str) {
        string.set_float(&self.to_text());
    }

    fn write(self, reply: &mut Reply) {
        reply.double(&self.to_text());
    }
}

fn argument<N: Number>(name: &str, text: &[u8]) -> Result<N> {
    N::parse(text).ok_or_else(|| Error::text(format!("ERR {name} is {}", N::PARSE_ERROR)))
}

fn float_amount(text: &[u8]) -> Result<LongDouble> {
    let amount: LongDouble = argument("Increment", text)?;
    if amount.is_finite() { Ok(amount) } else { Err(Error::new("ERR BYFLOAT increment cannot be Infinity")) }
}

pub fn increx(cx: &mut Context, args: Args) -> Result {
    let request = Request::parse(&args[2..])?;
    match request.by_float {
        Some(amount) => add(cx, args[1], amount, &request),
        None => add(cx, args[1], request.by_integer.unwrap_or(1), &request),
    }
}

fn add<N: Number>(cx: &mut Context, key: &[u8], amount: N, request: &Request) -> Result {
    let lower = request.lower.map_or(Ok(N::limits().0), |bound| argument("LBOUND", bound))?;
    let upper = request.upper.map_or(Ok(N::limits().1), |bound| argument("UBOUND", bound))?;
    if lower > upper {
        return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
    }
    if request.only_first_expiry && matches!(request.expiry, ExpiryOption::Absent) {
        return Err(Error::new("ERR ENX flag requires an expiration"));
    }
    let deadline = request.expiry.resolve(b"increx", cx.db.now(), NewDeadline::Keep)?;
    let old = cx.db.find::<Str>(key)?.map_or(Ok(N::ZERO), |string| N::stored(string.bytes()))?;
    let new = match old.plus(amount) {
        Some(sum) if (lower..=upper).contains(&sum) => Some(sum),
        Some(sum) => request.saturate.then_some(if sum < lower { lower } else { upper }),
        None => request.saturate.then_some(if amount < N::ZERO { lower } else { upper }),
    };
    let applied = new.map_or(Some(N::ZERO), |new| new.minus(old)).ok_or(N::OVERFLOW)?;
    cx.reply.array(2);
    new.unwrap_or(old).write(cx.reply);
    applied.write(cx.reply);
    if let Some(new) = new {
        store(cx, key, new, deadline, request.only_first_expiry)?;
    }
    Ok(())
}

fn store<N: Number>(cx: &mut Context, key: &[u8], new: N, deadline: NewDeadline, only_first_expiry: bool) -> Result {
    let had_deadline = cx.db.peek::<Str>(key)?.is_some_and(|string| string.as_ref().deadline().is_some());
    let deadline = if only_first_expiry && had_deadline { NewDeadline::Keep } else { deadline };
    if let NewDeadline::At(deadline) = deadline
        && cx.db.has_come(deadline)
    {
        expire_at(cx, key, deadline);
        return Ok(());
    }
    let mut string = cx.db.edit_or_create::<Str>(key)?;
    new.store(&mut string);
    string.record(N::EVENT, 1);
    match deadline {
        NewDeadline::At(deadline) => {
            string.entry_mut().set_deadline(Some(deadline));
            string.announce(Event::EXPIRE);
        }
        NewDeadline::Clear if had_deadline => {
            string.entry_mut().set_deadline(None);
            string.announce(Event::PERSIST);
        }
        _ => {}
    }
    let text = string.bytes().to_vec();
    drop(string);
    log_set(cx, key, &text, deadline);
    Ok(())
}
