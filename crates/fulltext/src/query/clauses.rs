//! The clauses that name a field, and the attributes that may follow an item.

use std::borrow::Cow;

use super::parser::{Parser, union_of};
use super::scanner::{Result, parse_number, unescape};
use super::{Kind, Node, NumericRange, Pattern};
use crate::text::lowercase;
use crate::{Circle, FieldKind, Point};

/// A field that a query names. In dialect 1 it need not exist, and then matches nothing.
#[derive(Clone, Copy)]
pub(super) struct Named {
    field: Option<usize>,
    offset: usize,
}

/// Whether the last byte is not escaped.
fn ends_plainly(raw: &[u8]) -> bool {
    raw.iter().rev().skip(1).take_while(|&&byte| byte == b'\\').count() % 2 == 0
}

impl<'a> Parser<'a> {
    /// Reads a field's name, whose `@` is at `offset`.
    pub fn field_name(&mut self, offset: usize) -> Result<Named> {
        if !self.scanner.is_at_word() {
            return Err(self.scanner.error_at(offset, "Syntax error"));
        }
        let field = self.syntax.schema.find(&unescape(self.scanner.word()));
        if field.is_none() && !self.is_first_dialect() {
            return Err(self.scanner.error_at(offset, "Unknown field"));
        }
        Ok(Named { field, offset })
    }

    /// The field, if it is of the kind with this name.
    pub fn field_of_kind(&self, named: Named, kind: &str) -> Result<Option<usize>> {
        let field = named.field.filter(|&field| self.syntax.schema.fields[field].kind.name() == kind);
        if field.is_none() && !self.is_first_dialect() {
            return Err(self.scanner.error_at(named.offset, format!("Expected a {kind} field")));
        }
        Ok(field)
    }

    pub fn field_clause(&mut self) -> Result<Option<Node>> {
        let offset = self.scanner.at;
        if self.is_in_field && !self.is_first_dialect() {
            return Err(self.scanner.syntax_error());
        }
        self.scanner.at += 1;
        let mut names = vec![self.field_name(offset)?];
        while self.scanner.accept("|") {
            self.count_item()?;
            self.scanner.skip_spaces();
            names.push(self.field_name(self.scanner.at)?);
        }
        if !self.scanner.accept(":") {
            return self.comparison(&names).map(Some);
        }
        let kind = match names[..] {
            [named] if self.scanner.accept("{") => self.tags(named)?,
            [named] if self.scanner.accept("[") => {
                let kind = self.bracketed(named)?;
                self.scanner.expect("]")?;
                kind
            }
            _ => return self.text_in(&names),
        };
        Ok(Some(kind.into()))
    }

    fn text_in(&mut self, names: &[Named]) -> Result<Option<Node>> {
        let fields = names.iter().filter_map(|named| named.field);
        let mask = fields.fold(0, |mask, field| mask | self.syntax.schema.fields[field].mask());
        let outer = (self.fields, self.is_in_field);
        (self.fields, self.is_in_field) = (self.fields & mask, true);
        let mut nodes = Vec::from_iter(self.item()?);
        // In dialect 1 the field also holds for the alternatives that name none of their own.
        while self.is_first_dialect()
            && self.next_sign() == Some(b'|')
            && !matches!(self.scanner.rest()[1..].trim_ascii_start(), [b'@', ..] | [b'(' | b'-', b'@', ..])
        {
            self.scanner.at += 1;
            nodes.extend(self.item()?);
        }
        (self.fields, self.is_in_field) = outer;
        for &named in names {
            self.field_of_kind(named, "TEXT")?;
        }
        Ok(union_of(nodes))
    }

    fn tags(&mut self, named: Named) -> Result<Kind> {
        let field = self.field_of_kind(named, "TAG")?;
        let spec = field.map(|field| &self.syntax.schema.fields[field]);
        let is_case_sensitive =
            spec.is_some_and(|it| matches!(it.kind, FieldKind::Tag { is_case_sensitive: true, .. }));
        let mut patterns = Vec::new();
        loop {
            self.count_item()?;
            self.scanner.skip_spaces();
            let start = self.scanner.at;
            let pattern = self.tag(if is_case_sensitive { <[u8]>::to_vec } else { lowercase })?;
            if pattern == Pattern::Exact(Vec::new()) {
                self.require_empty(spec.is_none_or(|spec| spec.indexes_empty), start)?;
            }
            patterns.push(pattern);
            if !self.scanner.accept("|") {
                self.scanner.expect("}")?;
                return Ok(field.map_or(Kind::Nothing, |field| Kind::Tags { field, patterns }));
            }
        }
    }

    fn tag(&mut self, fold: fn(&[u8]) -> Vec<u8>) -> Result<Pattern> {
        if self.scanner.rest().starts_with(b"w'") && !self.is_first_dialect() {
            return self.wildcard(fold);
        }
        let is_open_before = self.scanner.take("*");
        let start = self.scanner.at;
        let (text, is_open_after) = match self.scanner.peek() {
            Some(b'$') => (fold(self.parameter()?), self.scanner.take("*")),
            Some(b'"' | b'\'') if let Some(content) = self.scanner.quoted() => {
                (fold(&unescape(content)), self.scanner.take("*"))
            }
            _ => {
                let mut raw = self.scanner.until(|byte| b"{|}".contains(&byte));
                while raw.last().is_some_and(u8::is_ascii_whitespace) && ends_plainly(raw) {
                    raw = &raw[..raw.len() - 1];
                }
                let is_open = raw.ends_with(b"*") && ends_plainly(raw);
                raw = &raw[..raw.len() - usize::from(is_open)];
                if raw.is_empty() {
                    return Err(self.scanner.error_at(start, "Syntax error"));
                }
                (fold(&unescape(raw)), is_open)
            }
        };
        Ok(match (is_open_before, is_open_after) {
            // Tags are stored without the spaces around them.
            (false, false) => Pattern::Exact(text.trim_ascii().to_vec()),
            (false, true) => Pattern::Prefix(text),
            (true, false) => Pattern::Suffix(text),
            (true, true) => Pattern::Infix(text),
        })
    }

    /// A number or a word, or a parameter in its place.
    pub fn value(&mut self) -> Result<Cow<'a, [u8]>> {
        self.scanner.skip_spaces();
        if self.scanner.peek() == Some(b'$') {
            return self.parameter().map(Cow::Borrowed);
        }
        match self.scanner.until(|byte| byte <= b' ' || b"$(),;@[]{|}".contains(&byte)) {
            [] => Err(self.scanner.syntax_error()),
            raw => Ok(unescape(raw).into()),
        }
    }

    /// Reads a [value](Self::value) that `parse` must accept.
    pub fn value_as<T>(&mut self, problem: &str, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        self.scanner.skip_spaces();
        let start = self.scanner.at;
        parse(&self.value()?).ok_or_else(|| self.scanner.error_at(start, problem))
    }

    /// A number, and whether it is excluded.
    fn bound(&mut self) -> Result<(f64, bool)> {
        self.scanner.accept(",");
        let is_excluded = self.scanner.accept("(");
        let has_sign = matches!(self.scanner.rest(), [b'-' | b'+', b'$', ..]);
        let sign = if has_sign && self.scanner.peek() == Some(b'-') { -1.0 } else { 1.0 };
        self.scanner.at += usize::from(has_sign);
        self.value_as("Syntax error: expected a number", |text| {
            let number = text.strip_prefix(b"(");
            Some((sign * parse_number(number.unwrap_or(text))?, is_excluded || number.is_some()))
        })
    }

    fn is_at_bracket(&mut self) -> bool {
        self.scanner.skip_spaces();
        self.scanner.peek() == Some(b']')
    }

    fn bracketed(&mut self, named: Named) -> Result<Kind> {
        if !self.is_first_dialect() && self.scanner.accept_keyword("VECTOR_RANGE") {
            return self.vector_range(named);
        }
        let start = self.scanner.at;
        if ["WITHIN", "CONTAINS", "INTERSECTS", "DISJOINT"].iter().any(|word| self.scanner.accept_keyword(word)) {
            return Err(self.scanner.error_at(start, "GEOSHAPE queries are not supported"));
        }
        let (min, excludes_min) = self.bound()?;
        let is_single = !self.is_first_dialect() && !excludes_min && self.is_at_bracket();
        let (max, excludes_max) = if is_single { (min, false) } else { self.bound()? };
        if self.is_at_bracket() {
            return self.numeric(named, NumericRange { min, max, excludes_min, excludes_max });
        }
        let (radius, _) = self.bound()?;
        let unit = self.value_as("Invalid GeoFilter unit", Circle::unit)?;
        let centre = Point::new(min, max).ok_or_else(|| self.scanner.error_at(start, "Invalid GeoFilter lat/lon"))?;
        if radius <= 0.0 {
            return Err(self.scanner.error_at(start, "Invalid GeoFilter radius"));
        }
        let circle = Circle { centre, radius, unit };
        Ok(self.field_of_kind(named, "GEO")?.map_or(Kind::Nothing, |field| Kind::Geo { field, circle }))
    }

    fn numeric(&self, named: Named, range: NumericRange) -> Result<Kind> {
        Ok(self.field_of_kind(named, "NUMERIC")?.map_or(Kind::Nothing, |field| Kind::Numeric { field, range }))
    }

    fn comparison(&mut self, names: &[Named]) -> Result<Node> {
        let (false, &[named]) = (self.is_first_dialect(), names) else { return Err(self.scanner.syntax_error()) };
        let operator = ["==", "!=", ">=", "<=", ">", "<"].into_iter().find(|operator| self.scanner.take(operator));
        let operator = operator.ok_or_else(|| self.scanner.syntax_error())?;
        let (number, false) = self.bound()? else { return Err(self.scanner.syntax_error()) };
        let range = NumericRange {
            min: if operator.starts_with('<') { f64::NEG_INFINITY } else { number },
            max: if operator.starts_with('>') { f64::INFINITY } else { number },
            excludes_min: operator == ">",
            excludes_max: operator == "<",
        };
        let node = self.numeric(named, range)?.into();
        Ok(if operator == "!=" { Kind::Not(Box::new(node)).into() } else { node })
    }

    /// Takes `ismissing(` if it is at hand.
    pub fn is_at_missing(&mut self) -> bool {
        let start = self.scanner.at;
        let is_there = !self.is_first_dialect() && self.scanner.accept_keyword("ismissing") && self.scanner.accept("(");
        if !is_there {
            self.scanner.at = start;
        }
        is_there
    }

    pub fn missing(&mut self) -> Result<Node> {
        self.scanner.expect("@")?;
        let named = self.field_name(self.scanner.at - 1)?;
        self.scanner.expect(")")?;
        match named.field.filter(|&field| self.syntax.schema.fields[field].indexes_missing) {
            Some(field) => Ok(Kind::Missing { field }.into()),
            None => Err(self.scanner.error_at(named.offset, "'ismissing' requires the field to have 'INDEXMISSING'")),
        }
    }

    /// Takes `=> {` if it is at hand.
    pub fn is_at_attributes(&mut self) -> bool {
        let start = self.scanner.at;
        let is_there = self.scanner.accept("=>") && self.scanner.accept("{");
        if !is_there {
            self.scanner.at = start;
        }
        is_there
    }

    /// Reads `$name: value; ... }`. `apply` reads the value, or returns false for a name that it does not know.
    pub fn each_attribute(&mut self, mut apply: impl FnMut(&mut Self, &[u8]) -> Result<bool>) -> Result {
        while !self.scanner.accept("}") {
            self.scanner.expect("$")?;
            let (start, name) = (self.scanner.at, self.scanner.word().to_ascii_uppercase());
            self.scanner.expect(":")?;
            if !apply(self, &name)? {
                return Err(self.scanner.error_at(start, "Invalid attribute"));
            }
            if !self.scanner.accept(";") {
                return self.scanner.expect("}");
            }
        }
        Ok(())
    }

    pub fn attributes(&mut self, node: Option<&mut Node>) -> Result {
        let mut of_stop_word = Kind::Nothing.into();
        let node = node.unwrap_or(&mut of_stop_word);
        self.each_attribute(|parser, name| {
            match (name, &mut node.kind) {
                (b"WEIGHT", _) => {
                    let weight = |text: &[u8]| parse_number(text).filter(|it| it.is_finite() && *it >= 0.0);
                    node.weight = parser.value_as("Invalid value for `weight`", weight)?;
                }
                (b"SLOP", kind) => {
                    let number = |text: &[u8]| str::from_utf8(text).ok()?.parse().ok().filter(|&it: &i32| it >= -1);
                    let value = parser.value_as("Invalid value for `slop`", number)?;
                    if let Kind::Intersection { slop, is_phrase, .. } = kind {
                        (*slop, *is_phrase) = (value.try_into().ok(), *is_phrase && value == 0);
                    }
                }
                (b"INORDER", kind) => {
                    let value = parser.value_as("Invalid value for `inorder`", parse_boolean)?;
                    if let Kind::Intersection { is_in_order, is_phrase, .. } = kind {
                        (*is_in_order, *is_phrase) = (value, *is_phrase && value);
                    }
                }
                (b"PHONETIC", _) => {
                    parser
                        .value_as("Phonetic matching is not supported", |text| parse_boolean(text).filter(|on| !on))?;
                }
                (_, Kind::Listed(clause)) => return parser.vector_attribute(*clause, name),
                _ => return Ok(false),
            }
            Ok(true)
        })
    }
}

fn parse_boolean(text: &[u8]) -> Option<bool> {
    match &text.to_ascii_lowercase()[..] {
        b"true" | b"1" => Some(true),
        b"false" | b"0" => Some(false),
        _ => None,
    }
}
