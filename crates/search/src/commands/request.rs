//! The arguments of `FT.SEARCH`.

use std::sync::Arc;

use foldhash::HashSet;
use ruddle_config::Settings;
use ruddle_engine::prelude::*;
use ruddle_fulltext::query::{Kind, NumericRange, parse_number};
use ruddle_fulltext::{Circle, FieldKind, Point, Summary};

use crate::arguments::{Arguments, named_error};
use crate::{Accessor, Definition, Index, Query, QueryOptions};

/// Where a value of the reply comes from.
pub enum Origin {
    /// By its number among the named distances.
    Distance(usize),
    /// With the field of the schema that it is, if any.
    Document(Accessor, Option<usize>),
}

pub struct Output<'a> {
    pub name: &'a [u8],
    pub origin: Origin,
}

pub struct Sort<'a> {
    pub by: Output<'a>,
    pub is_descending: bool,
}

/// `SUMMARIZE` or `HIGHLIGHT`.
pub struct Decoration<'a, T> {
    /// If there are none, it is for all text fields.
    fields: Args<'a>,
    how: T,
}

impl<T> Decoration<'_, T> {
    pub fn of_field(&self, definition: &Definition, field: usize) -> Option<&T> {
        let names = [&definition.schema.fields[field].name[..], &definition.attributes[field].identifier[..]];
        (self.fields.is_empty() || self.fields.iter().any(|name| names.contains(name))).then_some(&self.how)
    }
}

#[derive(Default)]
pub struct Shape<'a> {
    pub has_content: bool,
    pub has_scores: bool,
    pub has_payloads: bool,
    pub has_sort_keys: bool,
    /// Absent for the whole document.
    pub outputs: Option<Vec<Output<'a>>>,
    pub sort: Option<Sort<'a>>,
    pub offset: usize,
    pub count: usize,
    pub summary: Option<Decoration<'a, Summary>>,
    pub tags: Option<Decoration<'a, [&'a [u8]; 2]>>,
}

pub fn parse<'a>(index: &Arc<Index>, args: Args<'a>, settings: &Settings) -> Result<(Query, Shape<'a>)> {
    let (mut options, mut rest, definition) = (QueryOptions::new(settings), Options(&args[3..]), index.definition());
    let mut shape = Shape { has_content: true, count: 10, ..Shape::default() };
    let (mut filters, mut returned, mut sort, mut explains_scores) = (Vec::new(), None::<Vec<_>>, None, false);
    while let Some((word, keyword)) = rest.word_and_keyword() {
        match &*keyword {
            b"NOCONTENT" => shape.has_content = false,
            b"WITHSCORES" => shape.has_scores = true,
            b"WITHPAYLOADS" => shape.has_payloads = true,
            b"WITHSORTKEYS" => shape.has_sort_keys = true,
            b"EXPLAINSCORE" => explains_scores = true,
            // The count is always exact.
            b"WITHCOUNT" | b"WITHOUTCOUNT" => {}
            b"LIMIT" => (shape.offset, shape.count) = (rest.count_of("LIMIT")?, rest.count_of("LIMIT")?),
            b"RETURN" => parse_returned(rest.list_of("RETURN")?, returned.get_or_insert_default())?,
            b"SORTBY" if sort.is_some() => return Err(Error::new("Multiple SORTBY steps are not allowed")),
            b"SORTBY" => sort = Some((rest.value_of("SORTBY")?, !rest.accept("ASC") && rest.accept("DESC"))),
            b"FILTER" => filters.push(parse_numeric_filter(&definition, &mut rest)?),
            b"GEOFILTER" => filters.push(parse_geo_filter(&definition, &mut rest)?),
            b"SUMMARIZE" => shape.summary = Some(parse_summary(&mut rest)?),
            b"HIGHLIGHT" => shape.tags = Some(parse_highlight(&mut rest)?),
            b"FORMAT" if rest.accept("STRING") => {}
            b"FORMAT" => return Err(Error::new("Only FORMAT STRING is supported")),
            _ if options.parse(&keyword, &mut rest)? => {}
            _ => {
                let place = format!("` at position {} for <main>", args.len() - rest.0.len() - 3);
                return Err(Error::quoting("Unknown argument `", word, &place));
            }
        }
    }
    let most = settings.search_max_search_results;
    if shape.offset.saturating_add(shape.count) > most {
        let option = if shape.count > most { "LIMIT" } else { "OFFSET" };
        return Err(Error::text(format!("{option} exceeds maximum of {most}")));
    } else if explains_scores && !shape.has_scores {
        return Err(Error::new("EXPLAINSCORE must be accompanied with WITHSCORES"));
    }
    check_decorations(&definition, &shape)?;

    let mut query = Query::parse(index, args[2], options)?;
    query.explains_scores = explains_scores;
    if !filters.is_empty() {
        query.restrict(filters);
    }
    if let Some((name, is_descending)) = sort {
        let name = name.strip_prefix(b"@").filter(|_| definition.schema.find(name).is_none()).unwrap_or(name);
        let alias = returned.iter().flatten().find(|it| it.1 == name).map(|it| it.0);
        let by =
            output(&query, if definition.schema.find(name).is_some() { name } else { alias.unwrap_or(name) }, name);
        if matches!(by.origin, Origin::Document(_, None)) && alias.is_none() {
            return Err(Error::quoting("Property `", name, "` not loaded nor in schema"));
        }
        shape.sort = Some(Sort { by, is_descending });
    }
    if let Some(returned) = returned {
        let mut names = HashSet::default();
        let distinct = returned.into_iter().filter(|(_, name)| names.insert(*name));
        let outputs = Vec::from_iter(distinct.map(|(source, name)| output(&query, source, name)));
        shape.has_content &= !outputs.is_empty();
        shape.outputs = Some(outputs);
    }
    Ok((query, shape))
}

fn output<'a>(query: &Query, source: &[u8], name: &'a [u8]) -> Output<'a> {
    let definition = query.definition();
    let field = || definition.schema.find(source).or_else(|| definition.field_at(source));
    let origin = match query.distance_names().iter().position(|known| *known == source) {
        Some(number) => Origin::Distance(number),
        None => Origin::Document(definition.accessor(source), field()),
    };
    Output { name, origin }
}

/// Adds pairs of what to read and what to call it.
fn parse_returned<'a>(words: Args<'a>, returned: &mut Vec<(&'a [u8], &'a [u8])>) -> Result {
    let mut rest = Options(words);
    while let Ok(source) = rest.value() {
        let unnamed = Error::new("RETURN path AS name - must be accompanied with NAME");
        returned.push((source, if rest.accept("AS") { rest.value().map_err(|_| unnamed)? } else { source }));
    }
    Ok(())
}

fn field_of_kind(definition: &Definition, name: &[u8], kind: FieldKind) -> Result<usize> {
    let field = definition.schema.find(name).filter(|&field| definition.schema.fields[field].kind == kind);
    field.ok_or_else(|| named_error(&format!("There is no {} field", kind.name()), name))
}

fn parse_numeric_filter(definition: &Definition, rest: &mut Options) -> Result<Kind> {
    let field = field_of_kind(definition, rest.value_of("FILTER")?, FieldKind::Numeric)?;
    let mut bound = |which: &str| {
        let text = rest.value_of("FILTER")?;
        let number = parse_number(text.strip_prefix(b"(").unwrap_or(text));
        number
            .map(|it| (it, text.starts_with(b"(")))
            .ok_or_else(|| Error::quoting(&format!("Bad {which} range: "), text, ""))
    };
    let ((min, excludes_min), (max, excludes_max)) = (bound("lower")?, bound("upper")?);
    Ok(Kind::Numeric { field, range: NumericRange { min, max, excludes_min, excludes_max } })
}

fn parse_geo_filter(definition: &Definition, rest: &mut Options) -> Result<Kind> {
    let field = field_of_kind(definition, rest.value_of("GEOFILTER")?, FieldKind::Geo)?;
    let mut number =
        || parse_number(rest.value_of("GEOFILTER")?).ok_or(Error::new("Bad arguments for GEOFILTER: not a number"));
    let centre = Point::new(number()?, number()?).ok_or(Error::new("Invalid GeoFilter lat/lon"))?;
    let radius = Some(number()?).filter(|&radius| radius > 0.0).ok_or(Error::new("Invalid GeoFilter radius"))?;
    let unit = rest.value_of("GEOFILTER")?;
    let unit = Circle::unit(unit).ok_or_else(|| Error::quoting("Unknown distance unit ", unit, ""))?;
    Ok(Kind::Geo { field, circle: Circle { centre, radius, unit } })
}

fn parse_fields<'a>(rest: &mut Options<'a>) -> Result<Args<'a>> {
    if rest.accept("FIELDS") { rest.list_of("FIELDS") } else { Ok(&[]) }
}

fn parse_summary<'a>(rest: &mut Options<'a>) -> Result<Decoration<'a, Summary>> {
    let (fields, mut how) = (parse_fields(rest)?, Summary::default());
    loop {
        if rest.accept("FRAGS") {
            how.fragments = rest.count_of("FRAGS")?;
        } else if rest.accept("LEN") {
            how.len = rest.count_of("LEN")?;
        } else if rest.accept("SEPARATOR") {
            how.separator = mark(rest, "SEPARATOR")?.into();
        } else {
            return Ok(Decoration { fields, how });
        }
    }
}

/// What is put into a text, perhaps once for each of its words.
fn mark<'a>(rest: &mut Options<'a>, option: &str) -> Result<&'a [u8]> {
    const LONGEST: usize = 1024;
    let mark = Some(rest.value_of(option)?).filter(|mark| mark.len() <= LONGEST);
    mark.ok_or_else(|| Error::text(format!("Bad arguments for {option}: longer than {LONGEST} bytes")))
}

fn parse_highlight<'a>(rest: &mut Options<'a>) -> Result<Decoration<'a, [&'a [u8]; 2]>> {
    let fields = parse_fields(rest)?;
    let how = if rest.accept("TAGS") { [mark(rest, "TAGS")?, mark(rest, "TAGS")?] } else { [&b"<b>"[..], b"</b>"] };
    Ok(Decoration { fields, how })
}

fn check_decorations(definition: &Definition, shape: &Shape) -> Result {
    let lists = [shape.summary.as_ref().map(|it| it.fields), shape.tags.as_ref().map(|it| it.fields)];
    for fields in lists.into_iter().flatten() {
        if definition.has_flag("NOOFFSETS") || definition.has_flag("NOHL") {
            return Err(Error::new("Cannot use highlight/summarize because NOOFSETS was specified at index level"));
        }
        if let Some(name) =
            fields.iter().find(|name| definition.schema.find(name).or(definition.field_at(name)).is_none())
        {
            return Err(named_error("No such property", name));
        }
    }
    Ok(())
}
