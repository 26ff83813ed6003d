//! CBOR (RFC 8949) with typed arrays (RFC 8746), as Redis 8.8 saves a document.

use crate::document::packed::{Shape, little_endian};
use crate::document::{Builder, Document, MOST_STORED_DEPTH, Number, Precision, Value};

const UNSIGNED: u8 = 0;
const NEGATIVE: u8 = 1;
const BYTES: u8 = 2;
const TEXT: u8 = 3;
const ARRAY: u8 = 4;
const MAP: u8 = 5;
const TAG: u8 = 6;
const SIMPLE: u8 = 7;

const FALSE: u8 = 20;
const TRUE: u8 = 21;
const NULL: u8 = 22;

/// The tags of arrays of little-endian floats. The RFC has none for `Bf16`, so that one is Redis's own.
const FLOAT_ARRAYS: [(u64, Precision); 4] =
    [(84, Precision::F16), (85, Precision::F32), (86, Precision::F64), (0x1_0000, Precision::Bf16)];

pub fn read(bytes: &[u8]) -> Option<Document> {
    let mut reader = Reader { rest: bytes, builder: Builder::new(MOST_STORED_DEPTH) };
    reader.value()?;
    reader.rest.is_empty().then(|| reader.builder.finish())
}

struct Reader<'a> {
    rest: &'a [u8],
    builder: Builder,
}

impl<'a> Reader<'a> {
    /// The major type, the five bits that follow it, and the number that they give.
    fn head(&mut self) -> Option<(u8, u8, u64)> {
        let first = *self.rest.split_off_first()?;
        let argument = match first & 31 {
            small @ ..24 => small.into(),
            size @ 24..28 => {
                let bytes = self.rest.split_off(..1 << (size - 24))?;
                bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))
            }
            _ => return None,
        };
        Some((first >> 5, first & 31, argument))
    }

    fn string(&mut self, major: u8) -> Option<&'a [u8]> {
        let (_, _, len) = self.head().filter(|head| head.0 == major)?;
        self.rest.split_off(..len as usize)
    }

    fn value(&mut self) -> Option<()> {
        let float = |precision, bits| float(precision, bits).map(Value::Number);
        let scalar = match self.head()? {
            (UNSIGNED, _, number) => Value::Number(Number::of_unsigned(number)),
            (NEGATIVE, _, number) => Value::Number(Number::Integer(!i64::try_from(number).ok()?)),
            (TEXT, _, len) => {
                self.builder.string(str::from_utf8(self.rest.split_off(..len as usize)?).ok()?, false);
                return Some(());
            }
            (ARRAY, _, count) => return self.container(Shape::ARRAY, count),
            (MAP, _, count) => return self.container(Shape::OBJECT, count),
            (TAG, _, tag) => return self.typed_array(tag),
            (SIMPLE, FALSE, _) => Value::Bool(false),
            (SIMPLE, TRUE, _) => Value::Bool(true),
            (SIMPLE, NULL, _) => Value::Null,
            (SIMPLE, 25, bits) => float(Precision::F16, bits)?,
            (SIMPLE, 26, bits) => float(Precision::F32, bits)?,
            (SIMPLE, 27, bits) => float(Precision::F64, bits)?,
            _ => return None,
        };
        self.builder.value(scalar);
        Some(())
    }

    fn container(&mut self, shape: Shape, count: u64) -> Option<()> {
        let mut open = self.builder.open(shape).ok()?;
        for _ in 0..count {
            if shape.is_object() {
                let name = str::from_utf8(self.string(TEXT)?).ok()?;
                self.builder.name(&mut open, name, false);
            }
            self.value()?;
            self.builder.add(&mut open);
        }
        self.builder.close(open);
        Some(())
    }

    fn typed_array(&mut self, tag: u64) -> Option<()> {
        let precision = FLOAT_ARRAYS.iter().find(|known| known.0 == tag).map(|known| known.1);
        let width = match tag {
            // Integers of one byte, and wider ones that are little-endian. Those from 72 on are signed.
            64 | 69..=72 | 77..=79 => 1 << (tag & 3),
            _ => precision?.width(),
        };
        let bytes = self.string(BYTES).filter(|bytes| bytes.len() % width == 0)?;
        let mut open = self.builder.open(precision.map_or(Shape::ARRAY, Shape::array_of)).ok()?;
        let unused = 64 - 8 * width;
        for bits in bytes.chunks(width).map(little_endian) {
            self.builder.value(Value::Number(match precision {
                Some(precision) => float(precision, bits)?,
                None if tag < 72 => Number::of_unsigned(bits),
                None => Number::Integer((bits << unused) as i64 >> unused),
            }));
            self.builder.add(&mut open);
        }
        self.builder.close(open);
        Some(())
    }
}

fn float(precision: Precision, bits: u64) -> Option<Number> {
    precision.round(precision.decode(bits)).map(Number::Float)
}

pub fn write(out: &mut Vec<u8>, value: Value) {
    match value {
        Value::Null => head(out, SIMPLE, NULL.into()),
        Value::Bool(value) => head(out, SIMPLE, if value { TRUE } else { FALSE }.into()),
        Value::Number(Number::Integer(number @ ..0)) => head(out, NEGATIVE, !number as u64),
        Value::Number(Number::Integer(number)) => head(out, UNSIGNED, number as u64),
        Value::Number(Number::Unsigned(number)) => head(out, UNSIGNED, number),
        Value::Number(Number::Float(number)) => {
            out.push(SIMPLE << 5 | 27);
            out.extend(number.to_be_bytes());
        }
        Value::String(string) => text(out, &string.bytes()),
        Value::Array(array) if array.shape().precision() != Precision::F64 => {
            let precision = array.shape().precision();
            FLOAT_ARRAYS.iter().filter(|known| known.1 == precision).for_each(|known| head(out, TAG, known.0));
            head(out, BYTES, (array.len() * precision.width()) as u64);
            for element in array.values() {
                let Value::Number(number) = element else { unreachable!("a narrow array holds only floats") };
                out.extend_from_slice(&precision.encode(number.as_f64()).to_le_bytes()[..precision.width()]);
            }
        }
        Value::Array(array) => {
            head(out, ARRAY, array.len() as u64);
            array.values().for_each(|element| write(out, element));
        }
        Value::Object(object) => {
            head(out, MAP, object.len() as u64);
            for (name, member) in object.items() {
                text(out, name);
                write(out, member);
            }
        }
    }
}

fn text(out: &mut Vec<u8>, bytes: &[u8]) {
    head(out, TEXT, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn head(out: &mut Vec<u8>, major: u8, argument: u64) {
    let (low_bits, width) = match argument {
        ..24 => (argument as u8, 0),
        24..0x100 => (24, 1),
        0x100..0x1_0000 => (25, 2),
        0x1_0000..0x1_0000_0000 => (26, 4),
        _ => (27, 8),
    };
    out.push(major << 5 | low_bits);
    out.extend_from_slice(&argument.to_be_bytes()[8 - width..]);
}
