//! The grammar of expressions and of text.
//!
//! From dialect 2 on, `|` binds most loosely, then comes standing side by side, and `-`, `~` and `@field:` take only
//! the next item. In dialect 1 a run of plain words is one item, and `|` binds more tightly than standing side by side.
//!
//! Punctuation that means nothing to the grammar counts as a space. A stop word parses to no node.

use std::borrow::Cow;

use super::scanner::{Result, Scanner, unescape};
use super::{Kind, Node, Pattern, Symbol, Tree, VectorClause};
use crate::text::{Language, lowercase, tokenize};
use crate::{FieldKind, FieldMask, Schema, Space};

/// Everything that walks a tree recurses.
const DEEPEST: usize = 100;
const MOST_ITEMS: usize = 100_000;
/// Parameters are copied wherever they are named.
const MOST_PARAMETER_BYTES: usize = 64 << 20;
const LONGEST_PATTERN: usize = 512;

/// What decides the meaning of a query besides its text.
pub struct Syntax<'a> {
    pub schema: &'a Schema,
    pub dialect: u8,
    /// In the order of their names.
    pub parameters: &'a [(Vec<u8>, Vec<u8>)],
    pub language: Language,
    /// What a word stands for besides itself.
    pub adds_stems: bool,
    pub adds_synonyms: bool,
    pub drops_stop_words: bool,
    /// The text fields that words are looked for in.
    pub fields: FieldMask,
    /// These two hold for each intersection whose attributes do not say otherwise.
    pub slop: Option<u32>,
    pub is_in_order: bool,
}

impl<'a> Syntax<'a> {
    pub fn new(schema: &'a Schema, dialect: u8) -> Self {
        Self {
            schema,
            dialect,
            parameters: &[],
            language: schema.language,
            adds_stems: true,
            adds_synonyms: true,
            drops_stop_words: true,
            fields: FieldMask::MAX,
            slop: None,
            is_in_order: false,
        }
    }
}

pub fn parse(text: &[u8], syntax: &Syntax) -> Result<Tree> {
    let mut parser = Parser {
        scanner: Scanner { text, at: 0 },
        syntax,
        stemmed_fields: syntax.schema.mask(|field| matches!(field.kind, FieldKind::Text { is_stemmed: true, .. })),
        fields: syntax.fields,
        is_in_field: false,
        depth: 0,
        items: 0,
        parameter_bytes: 0,
        vectors: Vec::new(),
    };
    if text.trim_ascii() == b"*" {
        return Ok(Tree { root: Some(Kind::All.into()), vectors: Vec::new() });
    }
    let root = if text.trim_ascii().is_empty() { None } else { parser.expression()? };
    if syntax.dialect > 1 && parser.scanner.accept("=>") {
        parser.nearest()?;
    }
    match parser.next_sign() {
        None => Ok(Tree { root, vectors: parser.vectors }),
        Some(_) => Err(parser.scanner.syntax_error()),
    }
}

pub(super) struct Parser<'a> {
    pub scanner: Scanner<'a>,
    pub syntax: &'a Syntax<'a>,
    stemmed_fields: FieldMask,
    /// The text fields that words at this point are looked for in.
    pub fields: FieldMask,
    pub is_in_field: bool,
    depth: usize,
    items: usize,
    parameter_bytes: usize,
    pub vectors: Vec<VectorClause>,
}

fn joined(mut nodes: Vec<Node>, join: impl FnOnce(Vec<Node>) -> Node) -> Option<Node> {
    if nodes.len() > 1 { Some(join(nodes)) } else { nodes.pop() }
}

pub(super) fn union_of(nodes: Vec<Node>) -> Option<Node> {
    joined(nodes, |children| Kind::Union(children).into())
}

impl<'a> Parser<'a> {
    pub fn is_first_dialect(&self) -> bool {
        self.syntax.dialect == 1
    }

    /// Passes over what means nothing, and returns the next byte.
    pub fn next_sign(&mut self) -> Option<u8> {
        loop {
            let byte = self.scanner.peek()?;
            let has_meaning = match byte {
                b'=' => self.scanner.rest().starts_with(b"=>"),
                b'\'' => !self.is_first_dialect() && self.scanner.rest()[1..].contains(&b'\''),
                _ => self.scanner.is_at_word() || b"\"$%()*-:;@[]{|}~".contains(&byte),
            };
            if has_meaning {
                return Some(byte);
            }
            self.scanner.at += 1;
        }
    }

    pub fn count_item(&mut self) -> Result {
        self.items += 1;
        if self.items > MOST_ITEMS {
            return Err(self.scanner.error_at(self.scanner.at, format!("The query has more than {MOST_ITEMS} items")));
        }
        Ok(())
    }

    /// Reads `$name`, which is at hand, and returns its value.
    pub fn parameter(&mut self) -> Result<&'a [u8]> {
        let (start, parameters) = (self.scanner.at, self.syntax.parameters);
        if self.is_first_dialect() || !self.scanner.take("$") || !self.scanner.is_at_word() {
            return Err(self.scanner.error_at(start, "Syntax error"));
        }
        let name = self.scanner.word();
        let Ok(found) = parameters.binary_search_by(|(known, _)| known[..].cmp(name)) else {
            let name = String::from_utf8_lossy(&name[..name.len().min(LONGEST_PATTERN)]);
            return Err(self.scanner.error_at(start, format!("No such parameter `{name}`")));
        };
        self.parameter_bytes += parameters[found].1.len();
        if self.parameter_bytes > MOST_PARAMETER_BYTES {
            return Err(self.scanner.error_at(start, "The query's parameters take more than 64 MB"));
        }
        Ok(&parameters[found].1)
    }

    /// A word without its escapes, or the value of a parameter.
    pub fn word_or_parameter(&mut self) -> Result<Cow<'a, [u8]>> {
        match self.scanner.peek() {
            Some(b'$') => self.parameter().map(Cow::Borrowed),
            _ if self.scanner.is_at_word() => Ok(unescape(self.scanner.word()).into()),
            _ => Err(self.scanner.syntax_error()),
        }
    }

    fn intersection_of(&self, nodes: Vec<Node>) -> Option<Node> {
        let Syntax { slop, is_in_order, .. } = *self.syntax;
        joined(nodes, |children| Kind::Intersection { children, slop, is_in_order, is_phrase: false }.into())
    }

    fn expression(&mut self) -> Result<Option<Node>> {
        if self.is_first_dialect() { self.sequence(Self::union_of_items) } else { self.union_of_sequences() }
    }

    fn alternatives(&mut self, part: fn(&mut Self) -> Result<Option<Node>>) -> Result<Option<Node>> {
        let mut nodes = Vec::from_iter(part(self)?);
        while self.next_sign() == Some(b'|') {
            self.scanner.at += 1;
            nodes.extend(part(self)?);
        }
        Ok(union_of(nodes))
    }

    fn union_of_sequences(&mut self) -> Result<Option<Node>> {
        self.alternatives(|parser| parser.sequence(Self::item))
    }

    fn union_of_items(&mut self) -> Result<Option<Node>> {
        self.alternatives(Self::item)
    }

    fn sequence(&mut self, part: fn(&mut Self) -> Result<Option<Node>>) -> Result<Option<Node>> {
        let mut nodes = Vec::from_iter(part(self)?);
        while !matches!(self.next_sign(), None | Some(b'|' | b')' | b'=')) {
            nodes.extend(part(self)?);
        }
        Ok(self.intersection_of(nodes))
    }

    pub fn item(&mut self) -> Result<Option<Node>> {
        self.count_item()?;
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(self
                .scanner
                .error_at(self.scanner.at, format!("The query is more than {DEEPEST} levels deep")));
        }
        let mut node = self.bare_item()?;
        while self.is_at_attributes() {
            self.attributes(node.as_mut())?;
        }
        self.depth -= 1;
        Ok(node)
    }

    fn bare_item(&mut self) -> Result<Option<Node>> {
        self.next_sign();
        match self.scanner.rest() {
            // A negative number is a word.
            [b'-', b'0'..=b'9', ..] => {
                self.scanner.at += 1;
                let number = [b"-", &unescape(self.scanner.word())[..]].concat();
                Ok(Some(self.term(Space::WORDS, lowercase(&number), self.fields, false)))
            }
            [sign @ (b'-' | b'~'), ..] => {
                self.scanner.at += 1;
                let wrap = if *sign == b'-' { Kind::Not } else { Kind::Optional };
                Ok(self.item()?.map(|child| wrap(Box::new(child)).into()))
            }
            [b'(', ..] => {
                self.scanner.at += 1;
                let node = self.expression()?;
                self.scanner.expect(")")?;
                Ok(node)
            }
            [b'@', ..] => self.field_clause(),
            [b'%', ..] => self.fuzzy().map(Some),
            [b'"' | b'\'', ..] => self.phrase(),
            [b'w', b'\'', rest @ ..] if !self.is_first_dialect() && rest.contains(&b'\'') => {
                let pattern = self.wildcard(lowercase)?;
                Ok(Some(Kind::Words { pattern, fields: self.fields }.into()))
            }
            _ if self.is_at_missing() => self.missing().map(Some),
            _ if self.is_first_dialect() && self.scanner.is_at_word() => self.run_of_words(),
            _ => self.word_or_affix(),
        }
    }

    fn run_of_words(&mut self) -> Result<Option<Node>> {
        let mut nodes = Vec::from_iter(self.word_or_affix()?);
        while self.next_sign().is_some() && self.scanner.is_at_word() {
            self.count_item()?;
            nodes.extend(self.word_or_affix()?);
        }
        Ok(self.intersection_of(nodes))
    }

    fn word_or_affix(&mut self) -> Result<Option<Node>> {
        let start = self.scanner.at;
        let is_open_before = self.scanner.take("*");
        if is_open_before && !self.scanner.is_at_word() && self.scanner.peek() != Some(b'$') {
            let is_allowed = !self.is_first_dialect() && !self.is_in_field;
            return if is_allowed {
                Ok(Some(Kind::All.into()))
            } else {
                Err(self.scanner.error_at(start, "Syntax error"))
            };
        }
        let word = lowercase(&self.word_or_parameter()?);
        let pattern = match (is_open_before, self.scanner.take("*")) {
            (false, false) if word.is_empty() => return self.empty_text(start).map(Some),
            (false, false) => return self.word(word),
            (false, true) => Pattern::Prefix(word),
            (true, false) => Pattern::Suffix(word),
            (true, true) => Pattern::Infix(word),
        };
        Ok(Some(Kind::Words { pattern, fields: self.fields }.into()))
    }

    fn term(&self, space: Space, text: Vec<u8>, fields: FieldMask, is_expansion: bool) -> Node {
        Kind::Term { space, text, fields, is_expansion }.into()
    }

    fn is_dropped(&self, word: &[u8]) -> bool {
        self.syntax.drops_stop_words && self.syntax.schema.stop_words.contains(word)
    }

    /// The words of a text, without stop words.
    fn cut(&mut self, text: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut words = Vec::new();
        tokenize(text, self.syntax.language, |token| {
            if !token.is_part && !self.is_dropped(token.word) && words.len() <= MOST_ITEMS {
                words.push(token.word.to_vec());
            }
        });
        self.items += words.len();
        self.count_item()?;
        Ok(words)
    }

    fn word(&mut self, word: Vec<u8>) -> Result<Option<Node>> {
        if self.syntax.language == Language::CHINESE && !word.is_ascii() {
            let words = self.cut(&word)?;
            return Ok(joined(words.into_iter().map(|word| self.expanded(word)).collect(), Node::intersection));
        }
        Ok((!self.is_dropped(&word)).then(|| self.expanded(word)))
    }

    /// A word, or its stem, or the words that have that stem, or its synonyms.
    fn expanded(&self, word: Vec<u8>) -> Node {
        let (mut nodes, stemmed) = (Vec::new(), self.fields & self.stemmed_fields);
        if self.syntax.adds_stems && stemmed != 0 {
            let stem = self.syntax.language.stem(&word);
            nodes.push(self.term(Space::STEMS, stem.to_vec(), self.fields, true));
            if *stem != *word {
                nodes.push(self.term(Space::WORDS, stem.into_owned(), stemmed, true));
            }
        }
        if self.syntax.adds_synonyms {
            let groups = self.syntax.schema.synonym_groups(&word).iter();
            nodes.extend(groups.map(|group| self.term(Space::SYNONYMS, group.clone(), self.fields, true)));
        }
        let word = self.term(Space::WORDS, word, self.fields, false);
        if nodes.is_empty() {
            return word;
        }
        nodes.insert(0, word);
        Kind::Union(nodes).into()
    }

    fn phrase(&mut self) -> Result<Option<Node>> {
        let start = self.scanner.at;
        let content = self.scanner.quoted().ok_or_else(|| self.scanner.syntax_error())?;
        if content.is_empty() {
            return self.empty_text(start).map(Some);
        }
        if self.scanner.take("*") {
            let pattern = Pattern::Prefix(lowercase(&unescape(content)));
            return Ok(Some(Kind::Words { pattern, fields: self.fields }.into()));
        }
        let words = self.cut(content)?;
        let children = words.into_iter().map(|word| self.term(Space::WORDS, word, self.fields, false)).collect();
        let phrase = |children| Kind::Intersection { children, slop: Some(0), is_in_order: true, is_phrase: true };
        Ok(joined(children, |children| phrase(children).into()))
    }

    fn empty_text(&self, offset: usize) -> Result<Node> {
        if self.is_first_dialect() {
            return Err(self.scanner.error_at(offset, "Syntax error"));
        }
        self.require_empty(self.fields & self.syntax.schema.mask(|field| field.indexes_empty) != 0, offset)?;
        Ok(self.term(Space::WORDS, Vec::new(), self.fields, false))
    }

    pub fn require_empty(&self, indexes_empty: bool, offset: usize) -> Result {
        let advice = "Use `INDEXEMPTY` in field creation in order to index and query for empty strings";
        if indexes_empty { Ok(()) } else { Err(self.scanner.error_at(offset, advice)) }
    }

    fn check_pattern_len(&self, len: usize, offset: usize) -> Result {
        if len > LONGEST_PATTERN {
            return Err(self.scanner.error_at(offset, format!("The pattern is longer than {LONGEST_PATTERN} bytes")));
        }
        Ok(())
    }

    fn fuzzy(&mut self) -> Result<Node> {
        let (start, mut distance) = (self.scanner.at, 0);
        while distance < 3 && self.scanner.accept("%") {
            distance += 1;
        }
        self.scanner.skip_spaces();
        let word = lowercase(&self.word_or_parameter()?);
        self.check_pattern_len(word.len(), start)?;
        for _ in 0..distance {
            self.scanner.expect("%")?;
        }
        Ok(Kind::Words { pattern: Pattern::Fuzzy(word, distance), fields: self.fields }.into())
    }

    /// Reads `w'pattern'`, which is at hand.
    pub fn wildcard(&mut self, fold: fn(&[u8]) -> Vec<u8>) -> Result<Pattern> {
        let start = self.scanner.at;
        self.scanner.at += 1;
        let mut content = self.scanner.quoted().ok_or_else(|| self.scanner.syntax_error())?;
        if content.starts_with(b"$") {
            let end = std::mem::replace(&mut self.scanner.at, start + 2);
            content = self.parameter()?;
            self.scanner.expect("'")?;
            self.scanner.at = end;
        }
        self.check_pattern_len(content.len(), start)?;
        let (content, mut symbols) = (fold(content), Vec::new());
        let mut rest = &content[..];
        loop {
            let symbol;
            (symbol, rest) = match rest {
                [] => return Ok(Pattern::Wildcard(symbols)),
                [b'*', rest @ ..] => (Symbol::AnyLetters, rest),
                [b'?', rest @ ..] => (Symbol::AnyLetter, rest),
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (Symbol::Byte(*byte), rest),
            };
            symbols.push(symbol);
        }
    }
}
