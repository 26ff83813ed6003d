//! Finding the terms that fit a pattern.

use memchr::memmem;

use super::Budget;
use crate::query::{Pattern, Symbol};
use crate::{InvertedIndex, Space, TermId};

/// The letters of a text, each as its bytes. A stray byte is a letter of its own or joins the one before.
fn letters(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.chunk_by(|before, byte| !before.is_ascii() && byte & 0xc0 == 0x80)
}

/// After a mismatch only the last star takes more, so the time is at most the product of the lengths.
fn fits_wildcard(symbols: &[Symbol], text: &[u8]) -> bool {
    let letter_len = |at: usize| letters(&text[at..]).next().map_or(0, <[u8]>::len);
    let (mut next, mut at, mut last_star) = (0, 0, None);
    while at < text.len() {
        match (symbols.get(next), last_star) {
            (Some(Symbol::AnyLetters), _) => last_star = Some((next, at)),
            (Some(Symbol::AnyLetter), _) => at += letter_len(at),
            (Some(&Symbol::Byte(byte)), _) if byte == text[at] => at += 1,
            (_, Some((star, taken))) => {
                (next, at) = (star, taken + letter_len(taken));
                last_star = Some((star, at));
            }
            (_, None) => return false,
        }
        next += 1;
    }
    symbols[next..].iter().all(|symbol| *symbol == Symbol::AnyLetters)
}

/// Levenshtein's table, a row for each letter of a term. The rows of the letters that it shares with the term before stay.
struct Distances<'a> {
    word: Vec<&'a [u8]>,
    limit: usize,
    term: Vec<&'a [u8]>,
    rows: Vec<usize>,
}

enum Nearness {
    Near,
    Far,
    /// No term that starts with so many bytes of this one is near.
    Hopeless(usize),
}

impl<'a> Distances<'a> {
    fn new(word: &'a [u8], limit: u8) -> Self {
        let word = Vec::from_iter(letters(word));
        Self { rows: (0..=word.len()).collect(), word, limit: limit.into(), term: Vec::new() }
    }

    fn judge(&mut self, term: &'a [u8]) -> Nearness {
        let width = self.word.len() + 1;
        let shared = letters(term).zip(&self.term).take_while(|(new, old)| new == *old).count();
        self.term.truncate(shared);
        self.rows.truncate((shared + 1) * width);
        for letter in letters(term).skip(shared) {
            let above = self.rows.len() - width;
            self.term.push(letter);
            self.rows.push(self.term.len());
            for (column, wanted) in self.word.iter().enumerate() {
                let replaced = self.rows[above + column] + usize::from(*wanted != letter);
                self.rows.push(replaced.min(self.rows[above + column + 1].min(self.rows[above + width + column]) + 1));
            }
            if self.rows[above + width..].iter().all(|&distance| distance > self.limit) {
                return Nearness::Hopeless(self.term.iter().map(|letter| letter.len()).sum());
            }
        }
        if self.rows[self.rows.len() - 1] <= self.limit { Nearness::Near } else { Nearness::Far }
    }
}

impl Pattern {
    /// Whether a word or tag fits.
    pub fn fits(&self, text: &[u8]) -> bool {
        match self {
            Self::Exact(whole) => text == whole,
            Self::Prefix(start) => text.starts_with(start),
            Self::Suffix(end) => text.ends_with(end),
            Self::Infix(part) => memmem::find(text, part).is_some(),
            Self::Wildcard(symbols) => fits_wildcard(symbols, text),
            Self::Fuzzy(word, limit) => matches!(Distances::new(word, *limit).judge(text), Nearness::Near),
        }
    }

    /// What all that fits starts with.
    fn start(&self) -> Vec<u8> {
        match self {
            Self::Exact(start) | Self::Prefix(start) => start.clone(),
            Self::Wildcard(symbols) => symbols
                .iter()
                .map_while(|symbol| if let Symbol::Byte(byte) = symbol { Some(*byte) } else { None })
                .collect(),
            Self::Suffix(_) | Self::Infix(_) | Self::Fuzzy(..) => Vec::new(),
        }
    }
}

impl InvertedIndex {
    /// Adds the terms that fit a pattern to `found`, in order.
    pub fn expand(&self, space: Space, pattern: &Pattern, budget: &Budget, found: &mut Vec<TermId>) {
        match pattern {
            Pattern::Exact(text) => found.extend(self.terms.find(space, text)),
            Pattern::Fuzzy(word, limit) => {
                let (mut walk, mut distances) = (self.terms.walk(space, b""), Distances::new(word, *limit));
                while let Some((term, text)) = walk.next().filter(|_| budget.spend(word.len() + 1)) {
                    match distances.judge(text) {
                        Nearness::Near if !text.is_empty() => found.push(term),
                        Nearness::Hopeless(len) if str::from_utf8(&text[..len]).is_ok() => {
                            walk.skip_prefix(&text[..len])
                        }
                        _ => {}
                    }
                }
            }
            _ => {
                let start = pattern.start();
                let walk = self.terms.walk(space, &start);
                let candidates = walk.take_while(|(_, text)| text.starts_with(&start) && budget.spend(text.len() + 1));
                found.extend(candidates.filter(|(_, text)| pattern.fits(text)).map(|(term, _)| term));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn distance(left: &[char], right: &[char]) -> usize {
        let ([first, left_rest @ ..], [other, right_rest @ ..]) = (left, right) else {
            return left.len() + right.len();
        };
        let replaced = distance(left_rest, right_rest) + usize::from(first != other);
        replaced.min(distance(left_rest, right).min(distance(left, right_rest)) + 1)
    }

    fn fits(pattern: &[char], text: &[char]) -> bool {
        match (pattern, text) {
            (['*', rest @ ..], _) => (0..=text.len()).any(|taken| fits(rest, &text[taken..])),
            ([wanted, rest @ ..], [letter, later @ ..]) => (wanted == letter || *wanted == '?') && fits(rest, later),
            _ => pattern.is_empty() && text.is_empty(),
        }
    }

    fn chars(text: &str) -> Vec<char> {
        text.chars().collect()
    }

    proptest! {
        #[test]
        fn distances_are_levenshteins(word in "[abé]{0,5}", terms in prop::collection::vec("[abé]{0,5}", 5), limit in 0..3u8) {
            let mut distances = Distances::new(word.as_bytes(), limit);
            for term in &terms {
                let is_near = matches!(distances.judge(term.as_bytes()), Nearness::Near);
                prop_assert_eq!(is_near, distance(&chars(&word), &chars(term)) <= limit.into());
            }
        }

        #[test]
        fn wildcards_go_by_letters(pattern in "[aé*?]{0,5}", text in "[abé]{0,6}") {
            let symbols = pattern.bytes().map(|byte| match byte {
                b'*' => Symbol::AnyLetters,
                b'?' => Symbol::AnyLetter,
                _ => Symbol::Byte(byte),
            });
            prop_assert_eq!(fits_wildcard(&Vec::from_iter(symbols), text.as_bytes()), fits(&chars(&pattern), &chars(&text)));
        }
    }
}
