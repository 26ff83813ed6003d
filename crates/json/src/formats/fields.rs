//! How RedisJSON 1 saved a document: each value as a number for its type, and then its own fields.

use ruddle_types::extension::{Damaged, FieldReader};

use crate::document::packed::Shape;
use crate::document::{Builder, Document, MOST_STORED_DEPTH, Number, Precision, Value};

const NULL: u64 = 1;
const STRING: u64 = 2;
const DOUBLE: u64 = 4;
const INTEGER: u64 = 8;
const BOOLEAN: u64 = 16;
const OBJECT: u64 = 32;
const ARRAY: u64 = 64;
const MEMBER: u64 = 128;

pub const DAMAGED: Damaged = Damaged("a JSON document is damaged");

pub fn read(fields: &mut dyn FieldReader) -> Result<Document, Damaged> {
    let mut builder = Builder::new(MOST_STORED_DEPTH);
    value(&mut builder, fields)?;
    Ok(builder.finish())
}

pub fn text(fields: &mut dyn FieldReader) -> Result<&str, Damaged> {
    str::from_utf8(fields.string()?).map_err(|_| DAMAGED)
}

fn value(builder: &mut Builder, fields: &mut dyn FieldReader) -> Result<(), Damaged> {
    match fields.unsigned()? {
        NULL => builder.value(Value::Null),
        STRING => builder.string(text(fields)?, false),
        DOUBLE => builder.value(Value::Number(Number::Float(Precision::F64.round(fields.double()?).ok_or(DAMAGED)?))),
        INTEGER => builder.value(Value::Number(Number::Integer(fields.signed()?))),
        BOOLEAN => builder.value(Value::Bool(fields.string()? == b"1")),
        kind @ (OBJECT | ARRAY) => {
            let shape = if kind == OBJECT { Shape::OBJECT } else { Shape::ARRAY };
            let mut open = builder.open(shape).map_err(|_| DAMAGED)?;
            for _ in 0..fields.unsigned()? {
                if kind == OBJECT {
                    if fields.unsigned()? != MEMBER {
                        return Err(DAMAGED);
                    }
                    builder.name(&mut open, text(fields)?, false);
                }
                value(builder, fields)?;
                builder.add(&mut open);
            }
            builder.close(open);
        }
        _ => return Err(DAMAGED),
    }
    Ok(())
}
