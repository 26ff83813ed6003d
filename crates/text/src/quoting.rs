//! Words and quotes, as in redis.conf, inline commands and redis-cli.

use std::ffi::CStr;

/// A quote is not closed, or its closing mark is followed by something other than a space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// The letter after a backslash, and the control byte it stands for.
const ESCAPES: [(u8, u8); 5] = [(b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'a', 0x07), (b'b', 0x08)];

/// Splits a line into [`Words`].
pub fn split_words(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    Words::new(line).collect()
}

/// The words of a line. Ends after the first error.
///
/// A quote may open anywhere in a word, and closing it ends the word. Double quotes know `\n`, `\r`, `\t`, `\a`, `\b`
/// and `\xHH`, and take any other byte after a backslash literally. Single quotes know only `\'`.
#[derive(Clone, Debug)]
pub struct Words<'a> {
    rest: &'a [u8],
}

impl<'a> Words<'a> {
    pub fn new(line: &'a [u8]) -> Self {
        Self { rest: skip_spaces(line) }
    }

    /// The unread part of the line, from the start of the next word.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

impl Iterator for Words<'_> {
    type Item = Result<Vec<u8>, UnbalancedQuotes>;

    fn next(&mut self) -> Option<Self::Item> {
        let line = std::mem::take(&mut self.rest);
        if line.is_empty() {
            return None;
        }
        let bare_len = line.iter().take_while(|byte| !b" \t\r\n\"'".contains(byte)).count();
        let mut word = line[..bare_len].to_vec();
        let rest = match &line[bare_len..] {
            [mark @ (b'"' | b'\''), quoted @ ..] => read_quoted(*mark, quoted, &mut word),
            rest => Ok(rest),
        };
        let Ok(rest) = rest else { return Some(Err(UnbalancedQuotes)) };
        self.rest = skip_spaces(rest);
        Some(Ok(word))
    }
}

/// Adds the text up to the closing `mark` to `word`, and returns what follows the mark.
fn read_quoted<'a>(mark: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, rest) = match text {
            [] => return Err(UnbalancedQuotes),
            [b'\\', b'x', high, low, rest @ ..]
                if mark == b'"'
                    && let Some(byte) = hex_byte(*high, *low) =>
            {
                (byte, rest)
            }
            [b'\\', escaped, rest @ ..] if mark == b'"' || *escaped == mark => {
                (ESCAPES.iter().find(|(letter, _)| letter == escaped).map_or(*escaped, |&(_, byte)| byte), rest)
            }
            [byte, rest @ ..] if *byte == mark => {
                return if rest.first().is_none_or(is_space) { Ok(rest) } else { Err(UnbalancedQuotes) };
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn hex_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

/// C's `isspace`, which unlike Rust's counts the vertical tab.
fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_space(byte)).count()..]
}

/// One double-quoted word of printable ASCII that [`split_words`] reads back as `bytes`.
pub fn quote(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len() + 2);
    text.push('"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend(['\\', char::from(byte)]),
            b' '..=b'~' => text.push(char::from(byte)),
            _ => match ESCAPES.iter().find(|&&(_, control)| control == byte) {
                Some(&(letter, _)) => text.extend(['\\', char::from(letter)]),
                None => text.extend(byte.escape_ascii().map(char::from)),
            },
        }
    }
    text.push('"');
    text
}

/// The part of a string that C sees, which is all that Redis repeats of it in many places.
#[inline]
pub fn until_nul(text: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(text).map_or(text, CStr::to_bytes)
}
