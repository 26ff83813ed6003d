//! The list of connections.

use std::cmp::Reverse;

use ruddle_admin::viewer::Viewer;
use ruddle_engine::stats::Value as Figure;
use serde_json::{Value, json};

use crate::answer::Refusal;
use crate::json;
use crate::routes::Query;

const MOST_CLIENTS: usize = 200;

/// The flags of `CLIENT LIST` that the page shows, and their words.
const STATES: [(char, &str); 7] = [
    ('b', "blocked"),
    ('P', "subscriber"),
    ('x', "in MULTI"),
    ('O', "monitor"),
    ('S', "replica"),
    ('M', "primary"),
    ('t', "tracking"),
];

/// The fields of `CLIENT LIST`.
struct Client(Vec<(&'static str, Figure)>);

impl Client {
    fn field(&self, name: &str) -> Option<&Figure> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    fn text(&self, name: &str) -> String {
        self.field(name).map(Figure::to_string).unwrap_or_default()
    }

    fn states(&self) -> Vec<&'static str> {
        let flags = self.text("flags");
        STATES.iter().filter(|(flag, _)| flags.contains(*flag)).map(|&(_, word)| word).collect()
    }

    fn command(&self) -> String {
        Some(self.text("cmd")).filter(|name| name != "NULL").unwrap_or_default().replace('|', " ").to_uppercase()
    }

    /// Each word, which is in lower case, is a part of a text that the page shows, or is a whole field such as `db=3`.
    fn matches(&self, words: &[&str]) -> bool {
        let shown = ["id", "addr", "name", "lib-name", "user"].map(|name| self.text(name)).join(" ");
        let shown = format!("{shown} {} {}", self.states().join(" "), self.command()).to_lowercase();
        let is_field = |(name, value)| self.field(name).is_some_and(|it| it.to_string().to_lowercase() == value);
        words.iter().all(|word| shown.contains(word) || word.split_once('=').is_some_and(is_field))
    }

    fn to_json(&self) -> Value {
        let mut fields: Value = self.0.iter().map(|(name, value)| (*name, json::figure(value))).collect();
        (fields["states"], fields["command"]) = (json!(self.states()), json!(self.command()));
        fields
    }
}

/// The clients that match `filter`, those with most of the field `sort` first.
pub fn list(viewer: &Viewer, query: &Query) -> Result<Value, Refusal> {
    let filter = query.text("filter").unwrap_or_default().to_lowercase();
    let (words, sort) = (Vec::from_iter(filter.split_whitespace()), query.text("sort").unwrap_or("id".into()));
    let mut clients: Vec<_> = viewer.clients()?.into_iter().map(Client).collect();
    clients.retain(|client| words.is_empty() || client.matches(&words));
    clients.sort_by_cached_key(|client| Reverse(client.field(&sort).and_then(Figure::number).map(|it| it as i64)));
    let shown: Vec<_> = clients.iter().take(MOST_CLIENTS).map(Client::to_json).collect();
    Ok(json!({ "total": clients.len(), "clients": shown }))
}
