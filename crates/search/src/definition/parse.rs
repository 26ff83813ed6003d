//! The arguments of `FT.CREATE` and `FT.ALTER`.

use ruddle_aggregate::Expression;
use ruddle_engine::prelude::*;
use ruddle_fulltext::query::parse_number;
use ruddle_fulltext::text::{Language, StopWords};
use ruddle_fulltext::{Field, FieldKind, MOST_FIELDS, MOST_TEXT_FIELDS};

use super::{Attribute, Definition, Filter, Source, Special, VectorSpec};
use crate::Accessor;
use crate::arguments::{Arguments, named_error};

const FLAGS: [&str; 5] = ["NOFREQS", "NOFIELDS", "NOOFFSETS", "NOHL", "MAXTEXTFIELDS"];

/// An index that began with at most so many text fields can only get more if it has `MAXTEXTFIELDS`.
const FEW_TEXT_FIELDS: usize = 32;

impl Definition {
    /// Reads what follows the name in `FT.CREATE`.
    pub(crate) fn parse(args: Args) -> Result<Self> {
        let mut it = Self { default_score: 1.0, ..Self::default() };
        let (mut rest, mut filter, mut specials) = (Options(args), None, [None; 3]);
        loop {
            let (word, keyword) = rest.word_and_keyword().ok_or(Error::new("No schema found"))?;
            match &*keyword {
                b"SCHEMA" => break,
                b"ON" => {
                    it.source = match rest.value_of("ON")? {
                        source if source.is("HASH") => Source::Hash,
                        source if source.is("JSON") => Source::Json,
                        _ => return Err(Error::new("Invalid rule type")),
                    }
                }
                b"PREFIX" => it.prefixes = rest.list_of("PREFIX")?.iter().map(|prefix| prefix.to_vec()).collect(),
                b"FILTER" => filter = Some(rest.value_of("FILTER")?),
                b"LANGUAGE" => {
                    let name = rest.value_of("LANGUAGE")?;
                    it.schema.language = Language::named(name).ok_or_else(|| named_error("Invalid language", name))?;
                }
                b"LANGUAGE_FIELD" => specials[0] = Some(rest.value_of("LANGUAGE_FIELD")?),
                b"SCORE_FIELD" => specials[1] = Some(rest.value_of("SCORE_FIELD")?),
                b"PAYLOAD_FIELD" => specials[2] = Some(rest.value_of("PAYLOAD_FIELD")?),
                b"SCORE" => {
                    let score = parse_number(rest.value_of("SCORE")?).filter(|score| (0.0..=1.0).contains(score));
                    it.default_score = score.ok_or(Error::new("Invalid score"))?;
                }
                b"TEMPORARY" => it.lifetime = Some(rest.count_of("TEMPORARY")? as u64),
                b"STOPWORDS" => {
                    it.schema.stop_words = StopWords::new(rest.list_of("STOPWORDS")?.iter().copied());
                    it.has_own_stop_words = true;
                }
                b"SKIPINITIALSCAN" => it.skips_initial_scan = true,
                b"INDEXALL" => {
                    it.indexes_all = match rest.value_of("INDEXALL")? {
                        choice if choice.is("ENABLE") || choice.is("DISABLE") => choice.is("ENABLE"),
                        choice => return Err(named_error("Invalid argument for `INDEXALL`:", choice)),
                    }
                }
                _ => match FLAGS.into_iter().find(|flag| word.is(flag)) {
                    Some(flag) => it.flags.push(flag),
                    None => return Err(named_error("Unknown argument", word)),
                },
            }
        }
        if it.prefixes.is_empty() {
            it.prefixes.push(Vec::new());
        }
        it.parse_fields(rest)?;
        if it.text_fields() > FEW_TEXT_FIELDS {
            it.flags.push("MAXTEXTFIELDS");
        }
        it.flags = FLAGS.into_iter().filter(|flag| it.has_flag(flag)).collect();
        let special = |name: Option<&[u8]>| {
            name.map(|name| Accessor::new(it.source, name).map(|accessor| Special { name: name.into(), accessor }))
        };
        let [language, score, payload] = specials.map(|name| special(name).transpose());
        (it.language_field, it.score_field, it.payload_field) = (language?, score?, payload?);
        it.filter = filter.map(|expression| it.compile(expression)).transpose()?;
        it.history.push(args.iter().map(|word| word.to_vec()).collect());
        Ok(it)
    }

    fn compile(&self, expression: &[u8]) -> Result<Filter> {
        let test = Expression::parse(expression).map_err(|error| Error::text(error.to_string()))?;
        let inputs = test.properties().iter().map(|name| (**name != *b"__key").then(|| self.accessor(name))).collect();
        Ok(Filter { expression: expression.into(), test: test.into(), inputs })
    }

    /// This definition with the fields that follow `SCHEMA ADD` in `FT.ALTER`.
    pub(crate) fn altered(&self, args: Args) -> Result<Self> {
        let mut it = self.clone();
        it.parse_fields(Options(args))?;
        if it.text_fields() > FEW_TEXT_FIELDS && !it.has_flag("MAXTEXTFIELDS") {
            return Err(Error::new(
                "Cannot add more fields. Declare index with wide fields to allow adding unlimited fields",
            ));
        }
        it.history.push(args.iter().map(|word| word.to_vec()).collect());
        it.revision += 1;
        Ok(it)
    }

    /// The name of the first field that these arguments would add.
    pub(crate) fn first_name<'a>(args: Args<'a>) -> Option<&'a [u8]> {
        match args {
            [_, keyword, name, ..] if keyword.is("AS") => Some(name),
            _ => args.first().copied(),
        }
    }

    fn text_fields(&self) -> usize {
        self.schema.mask(|_| true).count_ones() as usize
    }

    fn parse_fields(&mut self, mut rest: Options) -> Result {
        if rest.0.is_empty() {
            return Err(Error::new("Fields arguments are missing"));
        }
        while let Some(identifier) = rest.0.split_off_first() {
            let name = if rest.accept("AS") { rest.value_of("AS")? } else { identifier };
            if self.schema.find(name).is_some() {
                return Err(Error::quoting("Duplicate field in schema - ", name, ""));
            } else if self.attributes.len() == MOST_FIELDS {
                return Err(Error::text(format!("Schema is limited to {MOST_FIELDS} fields")));
            }
            let (field, attribute) = self.parse_field(identifier, name, &mut rest)?;
            self.schema.fields.push(field);
            self.attributes.push(attribute);
        }
        Ok(())
    }

    fn parse_field(&self, identifier: &[u8], name: &[u8], rest: &mut Options) -> Result<(Field, Attribute)> {
        let (is_json, mut vector) = (self.source == Source::Json, None);
        let kind = match &*rest.keyword().ok_or_else(|| Error::quoting("Field `", name, "` does not have a type"))? {
            b"TEXT" if self.text_fields() == MOST_TEXT_FIELDS => {
                return Err(Error::text(format!("Schema is limited to {MOST_TEXT_FIELDS} TEXT fields")));
            }
            b"TEXT" => FieldKind::Text { slot: self.text_fields() as u8, weight: 1.0, is_stemmed: true },
            b"TAG" => FieldKind::Tag { separator: (!is_json).then_some(b','), is_case_sensitive: false },
            b"NUMERIC" => FieldKind::Numeric,
            b"GEO" => FieldKind::Geo,
            b"VECTOR" => {
                vector = Some(VectorSpec::parse(rest)?);
                FieldKind::Vector
            }
            b"GEOSHAPE" => return Err(named_error("GEOSHAPE is not supported, in field", name)),
            _ => return Err(named_error("Invalid field type for field", name)),
        };
        let mut field = Field::new(name, kind);
        let mut attribute = Attribute {
            identifier: identifier.into(),
            is_sortable: false,
            is_unnormalized: false,
            has_suffix_trie: false,
            accessor: Accessor::new(self.source, identifier)?.of_numbers(kind == FieldKind::Numeric),
            vector,
        };
        while parse_option(&mut field, &mut attribute, rest)? {}
        if !field.is_indexed && field.indexes_missing {
            return Err(Error::quoting("Field `", name, "` cannot be defined with both `NOINDEX` and `INDEXMISSING`"));
        }
        let keeps_case = matches!(field.kind, FieldKind::Tag { is_case_sensitive: true, .. } | FieldKind::Numeric);
        attribute.is_unnormalized |= attribute.is_sortable && (is_json || keeps_case);
        Ok((field, attribute))
    }
}

/// Takes one option of a field. Any other word begins the next field.
fn parse_option(field: &mut Field, attribute: &mut Attribute, rest: &mut Options) -> Result<bool> {
    let before = rest.0;
    let Some(keyword) = rest.keyword() else { return Ok(false) };
    match (&*keyword, &mut field.kind) {
        (b"NOSTEM", FieldKind::Text { is_stemmed, .. }) => *is_stemmed = false,
        (b"WEIGHT", FieldKind::Text { weight, .. }) => {
            let number = parse_number(rest.value_of("WEIGHT")?).filter(|weight| (0.0..=1e9).contains(weight));
            *weight = number
                .ok_or(Error::new("Bad arguments for WEIGHT: Could not convert argument to expected type"))?
                as f32;
        }
        (b"PHONETIC", FieldKind::Text { .. }) => {
            return Err(named_error("PHONETIC is not supported, in field", &field.name));
        }
        (b"SEPARATOR", FieldKind::Tag { separator, .. }) => {
            let &[byte] = rest.value_of("SEPARATOR")? else {
                return Err(Error::new("Tag separator must be a single character"));
            };
            *separator = Some(byte);
        }
        (b"CASESENSITIVE", FieldKind::Tag { is_case_sensitive, .. }) => *is_case_sensitive = true,
        (b"WITHSUFFIXTRIE", FieldKind::Text { .. } | FieldKind::Tag { .. }) => attribute.has_suffix_trie = true,
        (b"INDEXEMPTY", FieldKind::Text { .. } | FieldKind::Tag { .. }) => field.indexes_empty = true,
        (b"INDEXMISSING", _) => field.indexes_missing = true,
        (b"SORTABLE" | b"NOINDEX", FieldKind::Vector) => {
            return Err(Error::quoting("Vector field `", &field.name, "` can be neither SORTABLE nor NOINDEX"));
        }
        (b"SORTABLE", _) => attribute.is_sortable = true,
        (b"UNF", _) if attribute.is_sortable => attribute.is_unnormalized = true,
        (b"NOINDEX", _) => field.is_indexed = false,
        _ => {
            rest.0 = before;
            return Ok(false);
        }
    }
    Ok(true)
}
