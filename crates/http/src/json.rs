//! Bytes, figures and replies as JSON.

use ruddle_engine::stats::Value as Figure;
use ruddle_resp::value::Value as Reply;
use ruddle_types::excerpt::Clipped;
use serde_json::{Value, json};

/// UTF-8 stays as it is, and any other byte becomes `\xff`.
pub fn text(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

pub fn clipped(bytes: &Clipped) -> Value {
    json!({ "text": text(&bytes.start), "more": bytes.len - bytes.start.len() })
}

pub fn reply(value: &Reply) -> Value {
    match value {
        Reply::Integer(number) => json!(number),
        Reply::Array(items) => items.iter().map(reply).collect(),
        Reply::Map(pairs) => {
            pairs.iter().map(|(name, value)| (text(name.as_bytes().unwrap_or_default()), reply(value))).collect()
        }
        other => json!(other.as_bytes().map(text)),
    }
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
