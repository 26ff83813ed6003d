//! One line of a configuration file.

use ruddle_text::{UnbalancedQuotes, Words, quote};

use crate::Word;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Default)]
pub(crate) struct Line<'a> {
    /// The directive's name and its arguments; empty for a blank line or a comment.
    pub words: Vec<Word>,
    /// From the `#` to the end of the line.
    pub comment: &'a [u8],
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, UnbalancedQuotes> {
        let mut rest = trimmed(text);
        let mut words = Vec::new();
        while !starts_comment(&words, rest) {
            let mut splitter = Words::new(rest);
            let Some(word) = splitter.next() else { return Ok(Line { words, comment: b"" }) };
            words.push(word?);
            rest = rest[rest.len() - splitter.rest().len()..].trim_ascii_start();
        }
        Ok(Line { words, comment: rest })
    }
}

/// What lies between two line feeds of a file that people edit, without what their editors put around it.
pub fn plain_line(text: &[u8]) -> Result<&[u8], &'static str> {
    match trimmed(text) {
        line if line.contains(&0) => Err("The line holds a zero byte. If the file is UTF-16, save it as UTF-8"),
        // Were this let through, a comment on the first line would hide the whole file.
        line if line.contains(&b'\r') => Err("The line holds a carriage return. End lines with LF or CRLF"),
        line => Ok(line),
    }
}

fn trimmed(text: &[u8]) -> &[u8] {
    // Joining files with `cat` leaves their marks at the start of any line.
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii()
}

fn starts_comment(before: &[Word], rest: &[u8]) -> bool {
    match before {
        // The directive is not complete, so this is its value: `requirepass #1secret`.
        [_name] => false,
        // In an ACL rule, `#` introduces the hash of a password. A sentinel's password may begin with it.
        [name, words @ ..] if name.eq_ignore_ascii_case(b"user") || is_unfinished_sentinel_line(name, words) => {
            rest == b"#" || rest.starts_with(b"# ")
        }
        _ => rest.starts_with(b"#"),
    }
}

fn is_unfinished_sentinel_line(name: &[u8], words: &[Word]) -> bool {
    let needed = |kind: &Word| match &kind.to_ascii_lowercase()[..] {
        b"monitor" => 5,
        b"known-replica" | b"known-slave" | b"known-sentinel" | b"rename-command" => 4,
        b"myid" | b"current-epoch" | b"deny-scripts-reconfig" | b"resolve-hostnames" => 2,
        kind if kind.starts_with(b"announce-") || kind.starts_with(b"sentinel-") => 2,
        _ => 3,
    };
    name.eq_ignore_ascii_case(b"sentinel") && words.first().is_none_or(|kind| words.len() < needed(kind))
}

/// Writes a word so that it reads back as the same one word, whatever bytes it holds.
pub(crate) fn quote_if_needed(word: &[u8]) -> String {
    let plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\#".contains(byte);
    if !word.is_empty() && word.iter().all(plain) { String::from_utf8_lossy(word).into_owned() } else { quote(word) }
}
