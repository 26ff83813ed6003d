//! Reading the wanted fields of a JSON object, and no further than the last of them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use smallvec::{SmallVec, smallvec};

use super::Value;

type Fields<T> = SmallVec<[T; 4]>;

/// The values by the numbers of their fields. `None` if one is missing, or holds an object.
pub(super) fn read<'a>(json: &'a [u8], wanted: &BTreeMap<&[u8], usize>) -> Option<Fields<Value<'a>>> {
    let mut found = smallvec![None; wanted.len()];
    if !wanted.is_empty() {
        // Stopping early is an error to the parser too. What counts is whether all were found before it.
        _ = serde_json::Deserializer::from_slice(json).deserialize_map(Object { wanted, found: &mut found });
    }
    found.into_iter().collect()
}

struct Object<'w, 'a> {
    wanted: &'w BTreeMap<&'w [u8], usize>,
    found: &'w mut Fields<Option<Value<'a>>>,
}

impl<'a> Visitor<'a> for Object<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let mut missing = self.found.len();
        while missing > 0
            && let Some(Value::Text(name)) = map.next_key()?
        {
            match self.wanted.get(&*name).map(|&number| &mut self.found[number]) {
                Some(field @ None) => {
                    *field = Some(map.next_value()?);
                    missing -= 1;
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl<'a> Deserialize<'a> for Value<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'a> Visitor<'a> for AnyValue {
    type Value = Value<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("anything but an object")
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value<'a>, E> {
        Ok(Value::Number(truth.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value<'a>, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value<'a>, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value<'a>, E> {
        Ok(Value::Number(number))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value<'a>, E> {
        Ok(Value::Text(Cow::Borrowed(text.as_bytes())))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'a>, E> {
        Ok(Value::Text(Cow::Owned(text.into())))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Value<'a>, A::Error> {
        let mut values = Vec::new();
        while let Some(value) = items.next_element()? {
            values.push(value);
        }
        Ok(Value::List(values))
    }
}
