//! Bytes and figures as JSON.

use ruddle_engine::stats::Value as Figure;
use ruddle_types::excerpt::Clipped;
use serde_json::{Value, json};

/// UTF-8 stays as it is, and any other byte becomes `\xff`.
pub fn text(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Leaves out a character that has lost its last bytes.
fn whole_characters(start: &[u8]) -> &[u8] {
    let rest = start.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(rest).is_err_and(|error| error.error_len().is_none());
    if is_unfinished { &start[..start.len() - rest.len()] } else { start }
}

fn start_of(bytes: &[u8], len: usize, spell: fn(&[u8]) -> String) -> Value {
    let start = if bytes.len() < len { whole_characters(bytes) } else { bytes };
    json!({ "text": spell(start), "more": len - start.len() })
}

pub fn clipped(bytes: &Clipped) -> Value {
    start_of(&bytes.start, bytes.len, text)
}

/// A backslash is doubled, so that no two keys look the same and [a search](crate::pattern) can read the name back.
pub fn key_name(name: &Clipped) -> Value {
    start_of(&name.start, name.len, |bytes| {
        bytes.split(|&byte| byte == b'\\').map(text).collect::<Vec<_>>().join(r"\\")
    })
}

/// The slow log cuts a long word at any byte, and ends it with `... (7 more bytes)`.
pub fn slow_word(word: &[u8]) -> Value {
    let cut = word.strip_suffix(b" more bytes)").and_then(|rest| {
        let (before, digits) = rest.split_at(rest.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
        Some((before.strip_suffix(b"... (")?, str::from_utf8(digits).ok()?.parse::<u32>().ok()? as usize))
    });
    let (start, more) = cut.unwrap_or((word, 0));
    start_of(start, start.len() + more, text)
}

pub fn figure(value: &Figure) -> Value {
    match value {
        Figure::Integer(number) | Figure::Counter(number) => json!(number),
        Figure::Decimal(number, _) | Figure::Percent(number) => json!(number),
        Figure::Size(bytes) => json!(bytes),
        Figure::State(_, word) => json!(word),
        Figure::Text(text) => json!(text),
        Figure::Record(parts) => parts.iter().map(|(name, part)| (name.as_ref(), figure(part))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_never_cut_inside_a_character() {
        let whole = "a中😀".as_bytes();
        let shown = |len: usize| clipped(&Clipped { start: whole[..len].into(), len: whole.len() });
        for (len, text, more) in [(1, "a", 7), (2, "a", 7), (3, "a", 7), (4, "a中", 4), (7, "a中", 4), (8, "a中😀", 0)]
        {
            assert_eq!(shown(len), json!({ "text": text, "more": more }));
        }
        assert_eq!(clipped(&Clipped { start: b"a\xe4".into(), len: 2 })["text"], r"a\xe4");
        assert_eq!(clipped(&Clipped { start: b"a\xff".into(), len: 9 })["text"], r"a\xff");
        assert_eq!(slow_word(b"a\xe4\xb8... (10 more bytes)"), json!({ "text": "a", "more": 12 }));
        assert_eq!(slow_word(b"7 more bytes)"), json!({ "text": "7 more bytes)", "more": 0 }));
    }
}
