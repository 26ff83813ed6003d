//! A hash or a JSON document, read in one way.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use ruddle_engine::{Error, Result};
use ruddle_fulltext::query::parse_number;
use ruddle_fulltext::text::Language;
use ruddle_json::{Json, Path, TooCostly};
use ruddle_keyspace::Txn;
use ruddle_types::hash::LiveHash;
use ruddle_types::{Entry, Hash, UnixMs, Value as _};

use crate::{Definition, Source, Value};

/// From this dialect on, a path gives all its matches as a JSON array.
const FIRST_MULTI_VALUE_DIALECT: u8 = 3;

/// The way to a part of a document.
#[derive(Clone)]
pub struct Accessor {
    way: Way,
    /// Whether it belongs to a numeric attribute.
    is_numeric: bool,
}

#[derive(Clone)]
enum Way {
    Nowhere,
    Field(Box<[u8]>),
    Path(Arc<Path<'static>>),
}

impl Accessor {
    pub(crate) const NOTHING: Self = Self { way: Way::Nowhere, is_numeric: false };

    pub(crate) fn new(source: Source, identifier: &[u8]) -> Result<Self> {
        let way = match source {
            Source::Hash => Way::Field(identifier.into()),
            Source::Json => {
                let path =
                    Path::compile(identifier).map_err(|_| Error::quoting("Invalid JSONPath '", identifier, "'"))?;
                Way::Path(Arc::new(path))
            }
        };
        Ok(Self { way, is_numeric: false })
    }

    pub(crate) fn of_numbers(self, is_numeric: bool) -> Self {
        Self { is_numeric, ..self }
    }

    /// Whether it leads to at most one value.
    pub(crate) fn is_definite(&self) -> bool {
        !matches!(&self.way, Way::Path(path) if !path.is_definite())
    }
}

/// A value as its key holds it.
#[derive(Clone, Copy)]
pub(crate) enum Raw<'a> {
    Bytes(&'a [u8]),
    Json(ruddle_json::Value<'a>),
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Hash(LiveHash<'a>),
    Json(ruddle_json::Value<'a>),
}

pub struct Document<'a> {
    key: &'a [u8],
    content: Content<'a>,
    deadline: Option<UnixMs>,
    /// The earliest deadline of the fields that have been read.
    fields_due: Cell<Option<UnixMs>>,
}

fn json_text(value: ruddle_json::Value) -> Vec<u8> {
    let mut text = Vec::new();
    value.write_json(&mut text);
    text
}

impl<'a> Document<'a> {
    /// The document at a locked key, if it is of the right type.
    pub(crate) fn at(db: &'a Txn, key: &[u8], source: Source) -> Option<Self> {
        let entry = db.peek::<Entry>(key).ok()??;
        let content = match source {
            Source::Hash => Content::Hash(Hash::of(entry)?.at(db.field_time())),
            Source::Json => Content::Json(Json::of(entry)?.view()),
        };
        let document = Self { key: entry.key(), content, deadline: entry.deadline(), fields_due: Cell::new(None) };
        if let Content::Hash(hash) = content {
            // The hash goes with its last field, which is no sooner than this one.
            document.note_deadline(hash.iter().next()?.deadline);
        }
        Some(document)
    }

    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    fn note_deadline(&self, deadline: Option<UnixMs>) {
        self.fields_due.set([self.fields_due.get(), deadline].into_iter().flatten().min());
    }

    /// When what has been read may change without a write.
    pub(crate) fn due(&self) -> Option<UnixMs> {
        [self.deadline, self.fields_due()].into_iter().flatten().min()
    }

    pub(crate) fn fields_due(&self) -> Option<UnixMs> {
        self.fields_due.get()
    }

    pub(crate) fn visit(
        &self,
        accessor: &Accessor,
        mut visit: impl FnMut(Raw<'a>),
    ) -> std::result::Result<(), TooCostly> {
        match (&accessor.way, self.content) {
            (Way::Field(name), Content::Hash(hash)) if let Some(field) = hash.get(name) => {
                self.note_deadline(field.deadline);
                visit(Raw::Bytes(field.value));
                Ok(())
            }
            (Way::Path(path), Content::Json(root)) => path.visit(root, |value| visit(Raw::Json(value))),
            _ => Ok(()),
        }
    }

    /// The first value, or in dialects from 3 on all matches of a path as a JSON array.
    pub fn get(&self, accessor: &Accessor, dialect: u8) -> Option<Value<'a>> {
        use ruddle_json::Value as Json;
        if dialect >= FIRST_MULTI_VALUE_DIALECT && matches!(self.content, Content::Json(_)) {
            let mut array = Vec::new();
            let visited = self.visit(accessor, |raw| {
                array.push(if array.is_empty() { b'[' } else { b',' });
                if let Raw::Json(value) = raw {
                    value.write_json(&mut array);
                }
            });
            array.push(b']');
            return (visited.is_ok() && array.len() > 1).then(|| Value::Text(array.into()));
        }
        Some(match self.first(accessor)? {
            Raw::Bytes(bytes) => Value::Text(bytes.into()),
            Raw::Json(Json::Null) => Value::Null,
            Raw::Json(Json::Bool(truth)) => Value::Number(u8::from(truth).into()),
            // A double would change the last digits of a large integer.
            Raw::Json(value @ Json::Number(number))
                if number.as_f64().abs() >= (1u64 << 53) as f64 && !accessor.is_numeric =>
            {
                Value::Text(json_text(value).into())
            }
            Raw::Json(Json::Number(number)) => Value::Number(number.as_f64()),
            Raw::Json(Json::String(text)) => Value::Text(text.bytes()),
            Raw::Json(container) => Value::Text(json_text(container).into()),
        })
    }

    fn first(&self, accessor: &Accessor) -> Option<Raw<'a>> {
        let mut first = None;
        self.visit(accessor, |raw| _ = first.get_or_insert(raw)).ok()?;
        first
    }

    /// As [`Self::get`], as a reply shows it.
    pub(crate) fn shown(&self, accessor: &Accessor, dialect: u8) -> Option<Value<'a>> {
        match self.get(accessor, dialect)? {
            Value::Number(number)
                if number.abs() >= (1u64 << 53) as f64
                    && let Raw::Json(exact) = self.first(accessor)? =>
            {
                Some(Value::Text(json_text(exact).into()))
            }
            value => Some(value),
        }
    }

    /// The first value, as a number if the attribute is numeric.
    pub fn typed(&self, accessor: &Accessor) -> Value<'a> {
        match self.get(accessor, 1).unwrap_or_default() {
            Value::Text(text)
                if accessor.is_numeric
                    && let Some(number) = parse_number(&text) =>
            {
                Value::Number(number)
            }
            value => value,
        }
    }

    /// Visits all fields of a hash, or `$` and the text of a JSON document.
    pub fn each_field(&self, dialect: u8, mut visit: impl FnMut(&[u8], &[u8])) {
        match self.content {
            Content::Hash(hash) => {
                for field in hash.iter() {
                    visit(field.name, field.value);
                }
            }
            Content::Json(root) if dialect >= FIRST_MULTI_VALUE_DIALECT => {
                visit(b"$", &[b"[", &json_text(root)[..], b"]"].concat());
            }
            Content::Json(root) => visit(b"$", &json_text(root)),
        }
    }

    pub(crate) fn language(&self, definition: &Definition) -> Language {
        let name = definition.language_field.as_ref().and_then(|field| self.typed(&field.accessor).into_text());
        name.and_then(|name| Language::named(&name)).unwrap_or(definition.schema.language)
    }

    pub(crate) fn score(&self, definition: &Definition) -> f64 {
        let text = definition.score_field.as_ref().and_then(|field| self.typed(&field.accessor).into_text());
        let score = text.and_then(|text| parse_number(&text)).filter(|&score| (score as f32).is_finite());
        score.unwrap_or(definition.default_score)
    }

    pub(crate) fn payload(&self, definition: &Definition) -> Option<Cow<'a, [u8]>> {
        self.typed(&definition.payload_field.as_ref()?.accessor).into_text()
    }

    pub(crate) fn passes_filter(&self, definition: &Definition) -> bool {
        let Some(filter) = &definition.filter else { return true };
        let input = |number: usize| match filter.inputs[number].as_ref().map(|accessor| self.typed(accessor)) {
            None => Some(ruddle_aggregate::Value::text(self.key)),
            Some(Value::Text(text)) => Some(ruddle_aggregate::Value::text(text)),
            Some(Value::Number(number)) => Some(ruddle_aggregate::Value::Stored(number)),
            Some(Value::Null) => None,
        };
        filter.test.evaluate(&input).is_ok_and(|verdict| verdict.is_true())
    }
}
