//! What an index takes from a document. It is gathered and analysed before the index is locked.

use std::borrow::Cow;

use ruddle_fulltext::query::parse_number;
use ruddle_fulltext::text::{Language, push_lowercase};
use ruddle_fulltext::{Analysis, FieldKind, Point};
use ruddle_hnsw::{Space, Vector};
use ruddle_json::Value as Json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::stored::{PAYLOAD, push_column};
use crate::document::Raw;
use crate::{Definition, Document};

/// Why a document is left out of an index.
pub struct Failure {
    pub field: usize,
    pub reason: &'static str,
}

enum Item<'a> {
    Missing,
    Text(Cow<'a, [u8]>),
    Number(f64),
    /// With its text.
    Point(Point, Cow<'a, [u8]>),
    Vector(Vector),
}

pub struct Extract<'a> {
    definition: &'a Definition,
    /// In the order of their fields.
    items: Vec<(usize, Item<'a>)>,
    language: Language,
    score: f32,
    payload: Option<Cow<'a, [u8]>>,
    /// A hash of all that was read. While it stays the same, a write has not concerned the index.
    pub fingerprint: u64,
}

impl<'a> Extract<'a> {
    pub fn new(definition: &'a Definition, document: &Document<'a>, seed: u64) -> Result<Self, Failure> {
        let mut extract = Self {
            definition,
            items: Vec::with_capacity(definition.attributes.len()),
            language: document.language(definition),
            score: document.score(definition) as f32,
            payload: document.payload(definition),
            fingerprint: seed.wrapping_add(definition.revision),
        };
        for (field, attribute) in definition.attributes.iter().enumerate() {
            if !definition.schema.fields[field].is_indexed && !attribute.is_sortable {
                continue;
            }
            let (mut outcome, mut is_missing) = (Ok(()), true);
            let visited = document.visit(&attribute.accessor, |raw| {
                is_missing &= matches!(raw, Raw::Json(Json::Null));
                outcome = outcome.and_then(|()| extract.add(field, raw));
            });
            outcome.and(visited.map_err(|_| "The path is too costly")).map_err(|reason| Failure { field, reason })?;
            if is_missing {
                extract.push(field, Item::Missing, b"");
            }
        }
        let payload = extract.payload.as_deref().map_or(0, |payload| xxh3_64_with_seed(payload, seed));
        extract.mix(&[payload, extract.score.to_bits().into()].map(u64::to_le_bytes).concat());
        extract.mix(extract.language.name().as_bytes());
        Ok(extract)
    }

    fn mix(&mut self, bytes: &[u8]) {
        self.fingerprint = xxh3_64_with_seed(bytes, self.fingerprint);
    }

    fn push(&mut self, field: usize, item: Item<'a>, content: &[u8]) {
        self.mix(&(2 * field + usize::from(matches!(item, Item::Missing))).to_le_bytes());
        self.mix(content);
        self.items.push((field, item));
    }

    fn add(&mut self, field: usize, raw: Raw<'a>) -> Result<(), &'static str> {
        match (raw, self.definition.attributes[field].vector) {
            (Raw::Json(Json::Null), _) => Ok(()),
            (_, Some(spec)) => self.add_vector(field, raw, &spec.space),
            (Raw::Json(Json::Array(array)), _) => {
                array.values().try_for_each(|it| self.add_scalar(field, Raw::Json(it)))
            }
            _ => self.add_scalar(field, raw),
        }
    }

    fn add_scalar(&mut self, field: usize, raw: Raw<'a>) -> Result<(), &'static str> {
        let kind = self.definition.schema.fields[field].kind;
        let text: Cow<[u8]> = match (raw, kind) {
            (Raw::Json(Json::Null), _) => return Ok(()),
            (Raw::Bytes(bytes), FieldKind::Numeric) => {
                self.push(field, Item::Number(parse_number(bytes).ok_or("Invalid numeric value")?), bytes);
                return Ok(());
            }
            (Raw::Json(Json::Number(number)), FieldKind::Numeric) => {
                self.push(field, Item::Number(number.as_f64()), &number.as_f64().to_le_bytes());
                return Ok(());
            }
            (Raw::Bytes(bytes), _) => bytes.into(),
            (Raw::Json(Json::Bool(truth)), FieldKind::Tag { .. }) => {
                if truth { "true" } else { "false" }.as_bytes().into()
            }
            (Raw::Json(Json::String(text)), _) if kind != FieldKind::Numeric => text.bytes(),
            (Raw::Json(_), _) => return Err("Invalid JSON type for the field"),
        };
        let item = match kind {
            FieldKind::Geo => Item::Point(Point::parse(&text).ok_or("Invalid geo string")?, text.clone()),
            _ => Item::Text(text.clone()),
        };
        self.push(field, item, &text);
        Ok(())
    }

    fn add_vector(&mut self, field: usize, raw: Raw, space: &Space) -> Result<(), &'static str> {
        const WRONG_SIZE: &str = "The vector's size is not that of the field";
        match raw {
            Raw::Bytes(blob) => self.push(field, Item::Vector(space.vector(blob).ok_or(WRONG_SIZE)?), blob),
            Raw::Json(Json::Array(array)) if array.len() == space.dimension() => {
                let numbers =
                    array.values().map(|it| if let Json::Number(number) = it { Some(number.as_f64()) } else { None });
                let numbers = numbers.collect::<Option<Vec<_>>>().ok_or("A vector's element is not a number")?;
                let content = Vec::from_iter(numbers.iter().map(|number| number.to_le_bytes()));
                let vector = space.vector_from_f64(&numbers).ok_or(WRONG_SIZE)?;
                self.push(field, Item::Vector(vector), content.as_flattened());
            }
            Raw::Json(_) => return Err(WRONG_SIZE),
        }
        Ok(())
    }

    pub fn analyse(&self) -> Analysis<'a> {
        let schema = &self.definition.schema;
        let mut analysis = Analysis::new(schema, self.language, self.score);
        for (field, item) in &self.items {
            match item {
                // The numbers of a field that is only sortable are its column.
                Item::Number(number) => analysis.add_number(*field, *number),
                _ if !schema.fields[*field].is_indexed => {}
                Item::Missing => analysis.add_missing(*field),
                Item::Text(text) => analysis.add_text(*field, text),
                Item::Point(point, _) => analysis.add_point(*field, *point),
                Item::Vector(_) => {}
            }
        }
        analysis.finish();
        analysis
    }

    /// The payload, and the first value of each sortable field that is not numeric.
    pub fn columns(&self) -> Vec<u8> {
        let mut columns = Vec::new();
        for values in self.items.chunk_by(|left, right| left.0 == right.0) {
            let (field, Item::Text(text) | Item::Point(_, text)) = &values[0] else { continue };
            match &self.definition.attributes[*field] {
                it if it.is_unnormalized => push_column(&mut columns, *field, |to| to.extend_from_slice(text)),
                it if it.is_sortable => push_column(&mut columns, *field, |to| push_lowercase(text, to)),
                _ => {}
            }
        }
        if let Some(payload) = &self.payload {
            push_column(&mut columns, PAYLOAD, |to| to.extend_from_slice(payload));
        }
        columns
    }

    pub fn vectors(&self, field: usize) -> impl Iterator<Item = &Vector> {
        self.items.iter().filter_map(move |item| match item {
            (of, Item::Vector(vector)) if *of == field => Some(vector),
            _ => None,
        })
    }
}
