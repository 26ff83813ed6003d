//! The commands that change numbers, strings and booleans.

use ruddle_engine::prelude::*;

use super::arguments::{self, NOT_STRING};
use super::change::{Change, Growth};
use super::output;
use crate::document::{Document, Number, Scratch, Value};

pub fn toggle(cx: &mut Context, args: Args) -> Result {
    let change = Change::new("json.toggle", |value| matches!(value, Value::Bool(_)));
    let flip = |target: &mut Document| {
        let flipped = target.value() == Value::Bool(false);
        *target = Value::Bool(flipped).into();
        Ok(flipped)
    };
    let flipped = change.apply(cx, args[1], args[2], flip, |_| true)?;
    let is_legacy = flipped.is_legacy;
    flipped.reply(cx.reply, Error::new("ERR Path does not exist or not a bool"), |reply, &value| {
        if is_legacy { output::compact(reply, Value::Bool(value)) } else { reply.flag(value) }
    })
}

pub fn strappend(cx: &mut Context, args: Args) -> Result {
    let (path, suffix) = if args.len() == 3 { (&b"."[..], args[2]) } else { (args[2], args[3]) };
    let growth = Growth { bytes: suffix.len(), depth: 0 };
    let change = Change { growth, ..Change::new("json.strappend", |value| matches!(value, Value::String(_))) };
    // As in Redis, a bad operand is an error only where there is something to apply it to.
    let suffix = arguments::operand(suffix);
    let append = |target: &mut Document| {
        let suffix = suffix.as_ref().map_err(Error::clone)?.document.value();
        let (Value::String(old), Value::String(suffix)) = (target.value(), suffix) else { return Err(NOT_STRING) };
        let len = old.len() + suffix.len();
        target.append_string(&suffix.bytes());
        Ok(len)
    };
    let lengths = change.apply(cx, args[1], path, append, |_| true)?;
    lengths.reply(cx.reply, Error::new("ERR Path does not exist or not a string"), |reply, len| reply.count(*len))
}

pub fn incrby(cx: &mut Context, args: Args) -> Result {
    compute(cx, args, "json.numincrby", i64::checked_add, |left, right| left + right)
}

pub fn multby(cx: &mut Context, args: Args) -> Result {
    compute(cx, args, "json.nummultby", i64::checked_mul, |left, right| left * right)
}

pub fn powby(cx: &mut Context, args: Args) -> Result {
    compute(cx, args, "json.numpowby", |base, exponent| base.checked_pow(exponent.try_into().ok()?), f64::powf)
}

/// Two integers give an integer, and anything else a float.
fn compute(
    cx: &mut Context,
    args: Args,
    event: &'static str,
    on_integers: fn(i64, i64) -> Option<i64>,
    on_floats: fn(f64, f64) -> f64,
) -> Result {
    let change = Change::new(event, |value| matches!(value, Value::Number(_)));
    let operand = arguments::operand(args[3]);
    let apply = |target: &mut Document| {
        let result = match (target.value(), operand.as_ref().map_err(Error::clone)?.document.value()) {
            (Value::Number(Number::Integer(left)), Value::Number(Number::Integer(right))) => {
                Number::Integer(on_integers(left, right).ok_or(Error::new("ERR numeric overflow"))?)
            }
            (Value::Number(left), Value::Number(right)) => {
                let result = Some(on_floats(left.as_f64(), right.as_f64())).filter(|result| result.is_finite());
                Number::Float(result.ok_or(Error::new("ERR result is not a number"))?)
            }
            _ => return Err(Error::new("bad input number")),
        };
        *target = Value::Number(result).into();
        Ok(result)
    };
    let mut results = change.apply(cx, args[1], args[2], apply, |_| true)?;
    let missing = Error::new("ERR Path does not exist or does not contains a number");
    if cx.reply.is_resp3() {
        results.is_legacy = false;
        return results.reply(cx.reply, missing, |reply, result| output::number(reply, *result));
    }
    if results.is_legacy {
        return results.reply(cx.reply, missing, |reply, result| output::compact(reply, Value::Number(*result)));
    }
    let mut text = Scratch::copy_of(b"[");
    for (index, result) in results.each.iter().enumerate() {
        text.extend((index > 0).then_some(b','));
        result.map_or(Value::Null, Value::Number).write_json(&mut text);
    }
    text.push(b']');
    cx.reply.bulk(&*text);
    Ok(())
}
