//! A document's terms and numbers, made ready before the index is locked.

use std::ops::Range;

use super::numbers::key_of;
use super::{Place, Space};
use crate::text::{Language, push_lowercase, tokenize};
use crate::{FieldKind, Point, Schema};

pub(super) struct Occurrence {
    pub space: Space,
    text: Range<usize>,
    pub place: Place,
}

pub struct Analysis<'a> {
    pub(super) schema: &'a Schema,
    language: Language,
    /// The texts of all occurrences, end to end.
    texts: Vec<u8>,
    occurrences: Vec<Occurrence>,
    position: u32,
    last_text_field: Option<usize>,
    /// Fields and keys.
    pub(super) numbers: Vec<(usize, u64)>,
    /// The number of words, each counted by the weight of its field.
    pub(super) length: f32,
    pub(super) score: f32,
}

impl<'a> Analysis<'a> {
    pub fn new(schema: &'a Schema, language: Language, score: f32) -> Self {
        let (texts, occurrences, numbers) = Default::default();
        Self { schema, language, texts, occurrences, position: 0, last_text_field: None, numbers, length: 0.0, score }
    }

    fn add(&mut self, space: Space, text: &[u8], place: Place) {
        let start = self.texts.len();
        self.texts.extend_from_slice(text);
        self.occurrences.push(Occurrence { space, text: start..self.texts.len(), place });
    }

    /// Adds a value of a text or tag field.
    pub fn add_text(&mut self, field: usize, text: &[u8]) {
        let indexes_empty = self.schema.fields[field].indexes_empty;
        match self.schema.fields[field].kind {
            FieldKind::Text { slot, .. } if text.is_empty() && indexes_empty => {
                self.add(Space::WORDS, b"", Place::new(slot, self.position));
            }
            FieldKind::Text { slot, weight, is_stemmed } => {
                if self.last_text_field.replace(field) == Some(field) {
                    self.position = self.position.saturating_add(self.schema.text_rules.gap_between_values);
                }
                self.add_words(text, slot, weight, is_stemmed);
            }
            FieldKind::Tag { separator, is_case_sensitive } => {
                for tag in text.split(|&byte| Some(byte) == separator).map(<[u8]>::trim_ascii) {
                    if indexes_empty || !tag.is_empty() {
                        self.add_tag(field, tag, is_case_sensitive);
                    }
                }
            }
            FieldKind::Numeric | FieldKind::Geo | FieldKind::Vector => {}
        }
    }

    fn add_words(&mut self, text: &[u8], slot: u8, weight: f32, is_stemmed: bool) {
        let (schema, language) = (self.schema, self.language);
        tokenize(text, language, |token| {
            if schema.stop_words.contains(token.word) {
                return;
            }
            if !token.is_part {
                self.position = self.position.saturating_add(1);
                self.length += weight;
            }
            let place = Place::new(slot, self.position);
            self.add(Space::WORDS, token.word, place);
            if is_stemmed && let Some(stem) = language.indexed_stem(token.word, schema.text_rules.shortest_stemmed) {
                self.add(Space::STEMS, &stem, place);
            }
            for group in schema.synonym_groups(token.word) {
                self.add(Space::SYNONYMS, group, place);
            }
        });
    }

    fn add_tag(&mut self, field: usize, tag: &[u8], is_case_sensitive: bool) {
        let start = self.texts.len();
        match is_case_sensitive {
            true => self.texts.extend_from_slice(tag),
            false => push_lowercase(tag, &mut self.texts),
        }
        let text = start..self.texts.len();
        self.occurrences.push(Occurrence { space: Space::tags(field), text, place: Place::default() });
    }

    /// The number is not NaN.
    pub fn add_number(&mut self, field: usize, number: f64) {
        self.numbers.push((field, key_of(number)));
    }

    pub fn add_point(&mut self, field: usize, point: Point) {
        self.numbers.push((field, point.key()));
    }

    pub fn add_missing(&mut self, field: usize) {
        let field = &self.schema.fields[field];
        if field.indexes_missing {
            self.add(Space::MISSING, &field.name, Place::default());
        }
    }

    /// Brings the occurrences of each term together. It must follow the last value.
    pub fn finish(&mut self) {
        let key = |it: &Occurrence| (it.space, &self.texts[it.text.clone()], it.place);
        self.occurrences.sort_unstable_by(|left, right| key(left).cmp(&key(right)));
        self.occurrences.dedup_by(|left, right| key(left) == key(right));
    }

    /// Each term's text, with its occurrences.
    pub(super) fn terms(&self) -> impl Iterator<Item = (&[u8], &[Occurrence])> {
        let text = |it: &Occurrence| &self.texts[it.text.clone()];
        let groups =
            self.occurrences.chunk_by(move |left, right| left.space == right.space && text(left) == text(right));
        groups.map(move |group| (text(&group[0]), group))
    }
}
