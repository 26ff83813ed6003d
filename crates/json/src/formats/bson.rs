//! `FORMAT BSON`: the value is the first element of a BSON document, and has only the types that JSON has.

use super::{ParseError, Parsed};
use crate::document::packed::Shape;
use crate::document::{Builder, Document, MOST_DEPTH, Number, Precision, Value};

type Result<T = ()> = std::result::Result<T, &'static str>;

const CUT_SHORT: &str = "failed to fill whole buffer";
const MALFORMED: &str = "ERR malformed BSON";

pub fn read(mut bytes: &[u8]) -> std::result::Result<Parsed, ParseError> {
    let mut builder = Builder::new(MOST_DEPTH);
    let first = elements(&mut bytes).and_then(|mut rest| {
        let Some((kind, _)) = element(&mut rest)? else {
            builder.value(Value::Null);
            return Ok(());
        };
        value(&mut builder, kind, &mut rest)
    });
    first.map(|()| builder.into()).map_err(|text| ParseError(text.into()))
}

impl Document {
    pub fn from_bson(bytes: &[u8]) -> std::result::Result<Self, ParseError> {
        Ok(read(bytes)?.document)
    }
}

fn fixed<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N]> {
    rest.split_off(..N).and_then(<[u8]>::first_chunk).copied().ok_or(CUT_SHORT)
}

/// The bytes between a length and a closing NUL. `counted` is how much of the length's own field it includes.
fn terminated<'a>(rest: &mut &'a [u8], counted: usize) -> Result<&'a [u8]> {
    let len = (u32::from_le_bytes(fixed(rest)?) as usize).checked_sub(counted).ok_or(MALFORMED)?;
    rest.split_off(..len).ok_or(CUT_SHORT)?.strip_suffix(&[0]).ok_or(MALFORMED)
}

fn elements<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    terminated(rest, 4)
}

/// The type and the name of the next element.
fn element<'a>(rest: &mut &'a [u8]) -> Result<Option<(u8, &'a str)>> {
    let Some(&kind) = rest.split_off_first() else { return Ok(None) };
    let end = memchr::memchr(0, rest).ok_or(MALFORMED)?;
    let name = str::from_utf8(&rest[..end]).map_err(|_| MALFORMED)?;
    *rest = &rest[end + 1..];
    Ok(Some((kind, name)))
}

fn value(builder: &mut Builder, kind: u8, rest: &mut &[u8]) -> Result {
    let number = |builder: &mut Builder, number| builder.value(Value::Number(number));
    match kind {
        1 => number(builder, Number::Float(Precision::F64.round(f64::from_le_bytes(fixed(rest)?)).ok_or(MALFORMED)?)),
        2 => builder.string(str::from_utf8(terminated(rest, 0)?).map_err(|_| MALFORMED)?, false),
        3 => container(builder, Shape::OBJECT, elements(rest)?)?,
        4 => container(builder, Shape::ARRAY, elements(rest)?)?,
        8 => builder.value(Value::Bool(fixed(rest)? != [0])),
        10 => builder.value(Value::Null),
        16 => number(builder, Number::Integer(i32::from_le_bytes(fixed(rest)?).into())),
        18 => number(builder, Number::Integer(i64::from_le_bytes(fixed(rest)?))),
        _ => return Err("ERR the BSON value has a type that JSON lacks"),
    }
    Ok(())
}

fn container(builder: &mut Builder, shape: Shape, mut rest: &[u8]) -> Result {
    let mut open = builder.open(shape).map_err(|_| "ERR recursion limit exceeded")?;
    while let Some((kind, name)) = element(&mut rest)? {
        if shape.is_object() {
            builder.name(&mut open, name, false);
        }
        value(builder, kind, &mut rest)?;
        builder.add(&mut open);
    }
    builder.close(open);
    Ok(())
}
