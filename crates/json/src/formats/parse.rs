//! From JSON text straight to a document.

use std::fmt;
use std::str::FromStr;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{ParseError, Parsed};
use crate::document::packed::Shape;
use crate::document::{Builder, Document, MOST_DEPTH, Number, Precision, TooDeep, Value};

/// With a `precision`, the numbers that an array begins with become floats of that precision.
pub fn parse(text: &str, precision: Option<Precision>, most_depth: usize) -> Result<Parsed, ParseError> {
    let mut builder = Builder::new(most_depth);
    let mut parser = serde_json::Deserializer::from_str(text);
    if most_depth > MOST_DEPTH {
        parser.disable_recursion_limit();
    }
    let seed = Seed { builder: &mut builder, precision, rounding: None };
    seed.deserialize(&mut parser).and_then(|_| parser.end()).map_err(|error| ParseError(error.to_string()))?;
    Ok(builder.into())
}

impl FromStr for Document {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Ok(parse(text, None, MOST_DEPTH)?.document)
    }
}

struct Seed<'b> {
    builder: &'b mut Builder,
    /// For the arrays in this value.
    precision: Option<Precision>,
    /// For this value, if it is a number.
    rounding: Option<Precision>,
}

enum Outcome {
    Rounded,
    OutOfRange(Precision),
    Kept,
}

impl Seed<'_> {
    #[inline]
    fn keep<E>(self, value: Value) -> Result<Outcome, E> {
        self.builder.value(value);
        Ok(Outcome::Kept)
    }

    #[inline]
    fn number<E>(self, number: Number) -> Result<Outcome, E> {
        let Some(precision) = self.rounding else { return self.keep(Value::Number(number)) };
        let Some(rounded) = precision.round(number.as_f64()) else { return Ok(Outcome::OutOfRange(precision)) };
        self.builder.value(Value::Number(Number::Float(rounded)));
        Ok(Outcome::Rounded)
    }
}

fn too_deep<E: Error>(_: TooDeep) -> E {
    E::custom("recursion limit exceeded")
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Outcome;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Outcome, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Outcome;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Outcome, E> {
        self.keep(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Outcome, E> {
        self.keep(Value::Bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Outcome, E> {
        self.number(Number::Integer(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Outcome, E> {
        self.number(Number::of_unsigned(number))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Outcome, E> {
        self.number(Number::Float(number))
    }

    /// Only a string without escapes can be borrowed from the text.
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Outcome, E> {
        self.builder.string(text, true);
        Ok(Outcome::Kept)
    }

    fn visit_str<E>(self, text: &str) -> Result<Outcome, E> {
        self.builder.string(text, false);
        Ok(Outcome::Kept)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Outcome, A::Error> {
        let Self { builder, precision, .. } = self;
        let mut open = builder.open(precision.map_or(Shape::ARRAY, Shape::array_of)).map_err(too_deep)?;
        let mut rounding = precision;
        while let Some(outcome) = elements.next_element_seed(Seed { builder, precision, rounding })? {
            match outcome {
                Outcome::Rounded => {}
                Outcome::Kept => rounding = None,
                Outcome::OutOfRange(precision) => {
                    let name = format!("{precision:?}").to_uppercase();
                    return Err(A::Error::custom(format!("value out of range for {name}")));
                }
            }
            builder.add(&mut open);
        }
        builder.close(open);
        Ok(Outcome::Kept)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Outcome, A::Error> {
        let Self { builder, precision, .. } = self;
        let mut open = builder.open(Shape::OBJECT).map_err(too_deep)?;
        while members.next_key_seed(Name(|name: &str, is_plain| builder.name(&mut open, name, is_plain)))?.is_some() {
            members.next_value_seed(Seed { builder, precision, rounding: None })?;
            builder.add(&mut open);
        }
        builder.close(open);
        Ok(Outcome::Kept)
    }
}

/// Passes on a member's name, and whether it was free of escapes.
struct Name<F>(F);

impl<'de, F: FnOnce(&str, bool)> DeserializeSeed<'de> for Name<F> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_str(self)
    }
}

impl<'de, F: FnOnce(&str, bool)> Visitor<'de> for Name<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_borrowed_str<E>(self, name: &'de str) -> Result<(), E> {
        self.0(name, true);
        Ok(())
    }

    fn visit_str<E>(self, name: &str) -> Result<(), E> {
        self.0(name, false);
        Ok(())
    }
}
