//! Marking a query's words in a text, and cutting out the passages around them.
//!
//! The text is cut into words again, so an index keeps no offsets for this.

use std::ops::Range;

use foldhash::HashMap;

use crate::query::{Kind, Node, Pattern};
use crate::text::{Language, is_separator, tokenize};
use crate::{Budget, FieldKind, FieldMask, Schema, Space};

/// The length of a passage is given in words, and its context is measured in bytes.
const BYTES_PER_WORD: usize = 6;

#[derive(Clone, Debug)]
pub struct Summary {
    pub fragments: usize,
    /// In words.
    pub len: usize,
    pub separator: Vec<u8>,
}

impl Default for Summary {
    fn default() -> Self {
        Self { fragments: 3, len: 20, separator: b"... ".to_vec() }
    }
}

struct Mark {
    range: Range<usize>,
    /// The number of its word in the text.
    position: usize,
    /// Which of the query's terms it is.
    term: usize,
}

pub struct Highlighter<'a> {
    schema: &'a Schema,
    terms: HashMap<(Space, &'a [u8]), (usize, FieldMask)>,
    patterns: Vec<(&'a Pattern, FieldMask)>,
    /// For trying patterns on words. Once it is spent, marks are missing.
    budget: &'a Budget,
}

impl<'a> Highlighter<'a> {
    pub fn new(schema: &'a Schema, root: Option<&'a Node>, budget: &'a Budget) -> Self {
        let (mut terms, mut patterns) = (HashMap::default(), Vec::new());
        if let Some(root) = root {
            root.each_leaf(false, &mut |leaf| match leaf {
                Kind::Term { space, text, fields, .. } => {
                    let number = terms.len();
                    terms.entry((*space, &text[..])).or_insert((number, 0)).1 |= fields;
                }
                Kind::Words { pattern, fields } => patterns.push((pattern, *fields)),
                _ => {}
            });
        }
        Self { schema, terms, patterns, budget }
    }

    fn marks(&self, field: usize, text: &[u8], language: Language) -> Vec<Mark> {
        let (mut marks, mut position) = (Vec::<Mark>::new(), 0);
        let FieldKind::Text { slot, is_stemmed, .. } = self.schema.fields[field].kind else { return marks };
        let is_here = |fields: FieldMask| fields >> slot & 1 != 0;
        let find = |space, text: &[u8]| self.terms.get(&(space, text)).filter(|it| is_here(it.1)).map(|it| it.0);
        tokenize(text, language, |token| {
            position += usize::from(!token.is_part);
            let is_marked = marks.last().is_some_and(|last| last.range.end > token.range.start);
            if is_marked || self.schema.stop_words.contains(token.word) {
                return;
            }
            let stem = || language.indexed_stem(token.word, self.schema.text_rules.shortest_stemmed);
            let by_stem = || find(Space::STEMS, &stem().filter(|_| is_stemmed)?);
            let by_synonym = || self.schema.synonym_groups(token.word).iter().find_map(|id| find(Space::SYNONYMS, id));
            let by_pattern = || {
                let mut patterns = self.patterns.iter().take_while(|_| self.budget.spend(token.word.len()));
                let number = patterns.position(|(it, fields)| is_here(*fields) && it.fits(token.word))?;
                Some(self.terms.len() + number)
            };
            if let Some(term) = find(Space::WORDS, token.word).or_else(by_stem).or_else(by_synonym).or_else(by_pattern)
            {
                marks.push(Mark { range: token.range, position, term });
            }
        });
        marks
    }

    /// A field's text with `tags` around the query's words, and with a `summary` only its best passages.
    pub fn render(
        &self,
        field: usize,
        text: &[u8],
        language: Language,
        tags: Option<[&[u8]; 2]>,
        summary: Option<&Summary>,
    ) -> Vec<u8> {
        let (marks, mut out) = (self.marks(field, text, language), Vec::new());
        let Some(summary) = summary else {
            write_marked(text, 0..text.len(), &marks, tags, &mut out);
            return out;
        };
        if marks.is_empty() {
            let len = summary.len.saturating_mul(summary.fragments).saturating_mul(BYTES_PER_WORD);
            return text[..if len < text.len() { end_of_context(text, 0, len) } else { text.len() }].to_vec();
        }
        let mut written_to = 0;
        let chosen = best_fragments(&marks, summary);
        for (number, fragment) in chosen.iter().enumerate() {
            let (first, last) = (&fragment[0], &fragment[fragment.len() - 1]);
            let spare_words = summary.len.saturating_sub(last.position - first.position);
            let reach = spare_words.div_ceil(2).saturating_mul(BYTES_PER_WORD);
            let limit = chosen.get(number + 1).map_or(text.len(), |next| next[0].range.start);
            let start =
                start_of_context(text, first.range.start.saturating_sub(reach).max(written_to), first.range.start);
            written_to = end_of_context(text, last.range.end, last.range.end.saturating_add(reach).min(limit));
            write_marked(text, start..written_to, fragment, tags, &mut out);
            out.extend_from_slice(&summary.separator);
        }
        out
    }
}

/// Runs of marks that stand close together. The best have the most different terms. They come in the text's order.
fn best_fragments<'m>(mut marks: &'m [Mark], summary: &Summary) -> Vec<&'m [Mark]> {
    let mut fragments = Vec::new();
    while let Some(first) = marks.first() {
        let len = marks.partition_point(|mark| mark.position - first.position < summary.len.max(1));
        fragments.extend(marks.split_off(..len));
    }
    fragments.sort_by_cached_key(|fragment| {
        let terms = foldhash::HashSet::from_iter(fragment.iter().map(|mark| mark.term));
        std::cmp::Reverse((terms.len(), fragment.len()))
    });
    fragments.truncate(summary.fragments);
    fragments.sort_by_key(|fragment| fragment[0].position);
    fragments
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// The first start of a word from `earliest` on. Text without separators starts at a letter.
fn start_of_context(text: &[u8], earliest: usize, mark: usize) -> usize {
    let starts_word = |&at: &usize| !is_separator(text[at]) && (at == 0 || is_separator(text[at - 1]));
    let starts_letter = |&at: &usize| !text[at].is_ascii() && !is_continuation(text[at]);
    (earliest..mark).find(starts_word).or_else(|| (earliest..mark).find(starts_letter)).unwrap_or(mark)
}

/// The end of the last word that a separator follows before `latest`. Text without separators ends after a letter.
fn end_of_context(text: &[u8], mark: usize, latest: usize) -> usize {
    match (mark..latest).rfind(|&at| is_separator(text[at])) {
        Some(separator) => mark + text[mark..=separator].trim_ascii_end().len().max(1),
        None => (mark..=latest).rfind(|&at| text.get(at).is_none_or(|&byte| !is_continuation(byte))).unwrap_or(mark),
    }
}

fn write_marked(text: &[u8], range: Range<usize>, marks: &[Mark], tags: Option<[&[u8]; 2]>, out: &mut Vec<u8>) {
    let mut at = range.start;
    if let Some([open, close]) = tags {
        for mark in marks {
            for piece in [&text[at..mark.range.start], open, &text[mark.range.clone()], close] {
                out.extend_from_slice(piece);
            }
            at = mark.range.end;
        }
    }
    out.extend_from_slice(&text[at..range.end]);
}
