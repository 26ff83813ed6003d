//! Fills a row with what a pipeline needs of a document.

use ruddle_aggregate::{Budget, Inputs, MATCHED_TERMS, Row, Value};
use ruddle_engine::server_prelude::*;
use ruddle_fulltext::FieldKind;
use ruddle_fulltext::text::lowercase;
use ruddle_search::{Accessor, Definition, Document, Hit, Query, Source};

pub const KEY: &[u8] = b"__key";
pub const SCORE: &[u8] = b"__score";

/// From this dialect on, a loaded JSON path shows all its matches. Steps still see the first.
const FIRST_MULTI_VALUE_DIALECT: u8 = 3;

pub fn is_built_in(name: &[u8]) -> bool {
    name == KEY || name == MATCHED_TERMS
}

pub fn wants_terms(inputs: &Inputs) -> bool {
    inputs.fields.iter().any(|input| *input.field == *MATCHED_TERMS)
}

enum Part {
    Key,
    MatchedTerms,
    /// A place among the columns of a hit.
    Column(usize),
    Field {
        accessor: Accessor,
        is_lowered: bool,
        shows_all: bool,
    },
}

pub struct Loader {
    /// Each with the column of the row that it goes to.
    parts: Vec<(usize, Part)>,
    /// The fields that the query is to give with each hit.
    columns: Vec<usize>,
    loads_all: bool,
    reads_keys: bool,
}

impl Loader {
    /// If `may_use_index`, and the index has all that is needed, no key is read.
    pub fn new(inputs: &Inputs, definition: &Definition, dialect: u8, may_use_index: bool) -> Self {
        let is_multi_valued = definition.source == Source::Json && dialect >= FIRST_MULTI_VALUE_DIALECT;
        let indexed = |input: &ruddle_aggregate::Input| {
            let field = definition.schema.find(&input.field).filter(|&field| definition.has_column(field))?;
            let is_as_written =
                definition.schema.fields[field].kind == FieldKind::Numeric && definition.source == Source::Hash;
            (!input.is_requested || is_as_written).then_some(field)
        };
        let is_in_index = |input| indexed(input).is_some() || is_built_in(&input.field);
        let reads_keys = inputs.loads_all || !may_use_index || !inputs.fields.iter().all(is_in_index);
        let (mut parts, mut columns) = (Vec::new(), Vec::new());
        for input in &inputs.fields {
            let part = match (&input.field[..], indexed(input)) {
                (KEY, _) => Part::Key,
                (MATCHED_TERMS, _) => Part::MatchedTerms,
                (_, Some(field)) if !reads_keys => {
                    if !columns.contains(&field) {
                        columns.push(field);
                    }
                    Part::Column(columns.iter().take_while(|other| **other != field).count())
                }
                (name, field) => Part::Field {
                    accessor: definition.accessor(name),
                    is_lowered: !inputs.loads_all && field.is_some_and(|it| !definition.attributes[it].is_unnormalized),
                    shows_all: is_multi_valued && input.is_requested,
                },
            };
            parts.push((input.column, part));
        }
        Self { parts, columns, loads_all: inputs.loads_all, reads_keys }
    }

    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// There is no row if the document has stopped matching. `start` gives the row its first columns.
    pub fn row(
        &self,
        cx: &mut ServerContext,
        args: Args,
        query: &Query,
        hit: &Hit,
        budget: &mut Budget,
        start: impl FnOnce(&Hit) -> Row,
    ) -> ruddle_aggregate::Result<Option<Row>> {
        if !self.reads_keys {
            return self.fill(start(hit), query, hit, None, budget).map(Some);
        }
        let fill = |document: &Document, current: &Hit| self.fill(start(current), query, hit, Some(document), budget);
        query.load(cx, args, hit, fill).transpose()
    }

    fn fill(
        &self,
        mut row: Row,
        query: &Query,
        hit: &Hit,
        document: Option<&Document>,
        budget: &mut Budget,
    ) -> ruddle_aggregate::Result<Row> {
        let dialect = query.options().dialect;
        for &(column, ref part) in &self.parts {
            budget.check_loading(&row)?;
            let value = match (part, document) {
                (Part::Key, _) => Some(Value::text(&hit.key)),
                (Part::Column(place), _) => convert(&hit.columns[*place], false),
                (Part::MatchedTerms, _) => Some(Value::list(hit.terms.iter().map(Value::text).collect())),
                (Part::Field { accessor, is_lowered, .. }, Some(document)) => {
                    convert(&document.typed(accessor), *is_lowered)
                }
                (_, None) => None,
            };
            let Some(value) = value else { continue };
            row.set(column, value);
            if let Part::Field { accessor, shows_all: true, .. } = part
                && let Some(all) = document.and_then(|it| convert(&it.get(accessor, dialect)?, false))
            {
                row.set_display(column, all);
            }
        }
        if let Some(document) = document.filter(|_| self.loads_all) {
            document.each_field(dialect, |name, value| row.push_other(name, Value::text(value)));
        }
        Ok(row)
    }
}

fn convert(value: &ruddle_search::Value, is_lowered: bool) -> Option<Value> {
    match value {
        ruddle_search::Value::Null => None,
        ruddle_search::Value::Number(number) => Some(Value::Stored(*number)),
        ruddle_search::Value::Text(text) if is_lowered => Some(Value::text(lowercase(text))),
        ruddle_search::Value::Text(text) => Some(Value::text(text)),
    }
}
