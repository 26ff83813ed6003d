//! The key browser's requests.

use std::time::Duration;

use hyper::StatusCode;
use ruddle_admin::viewer::{KeyFacts, Search, Viewer};
use ruddle_engine::Engine;
use ruddle_engine::Error;
use ruddle_types::excerpt::{Excerpt, TreeContent, TreeNode};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::answer::Refusal;
use crate::json;
use crate::routes::Query;

/// A search answers once it has found this many keys, or has taken this many steps. The page then asks for more.
const PAGE_KEYS: usize = 100;
const MOST_STEPS: usize = 1000;

const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// Repeats `attempt` while its keys are in use, for a while.
async fn patiently<T>(engine: &Engine, mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        match attempt() {
            Err(Error::Wait(wait))
                if Instant::now() < deadline && timeout_at(deadline, engine.keyspace.wait(wait)).await.is_ok() => {}
            result => return result,
        }
    }
}

fn facts(key: &KeyFacts) -> Value {
    json!({
        "name": json::clipped(&key.name),
        "id": (key.name.start.len() == key.name.len).then(|| hex::encode(&key.name.start)),
        "type": key.kind.name(),
        "length": key.length,
        "bytes": key.bytes,
        "ttl": key.ttl_ms,
    })
}

pub async fn search(engine: &Engine, viewer: &mut Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let (pattern, kind) = (query.text("pattern").unwrap_or("*".into()), query.text("type"));
    let (db, cursor) = (query.number("db")?, query.number("cursor")?);
    let (mut search, mut found) =
        (Search { db, pattern: pattern.as_bytes(), kind: kind.as_deref(), cursor }, Vec::new());
    for _ in 0..MOST_STEPS {
        patiently(engine, || viewer.search(&mut search, &mut found)).await?;
        if search.cursor == 0 || found.len() >= PAGE_KEYS {
            break;
        }
        tokio::task::yield_now().await;
    }
    viewer.pass_barrier().await?;
    Ok(json!({ "cursor": search.cursor, "keys": found.iter().map(facts).collect::<Vec<_>>() }))
}

pub async fn look_at(engine: &Engine, viewer: &mut Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let key = query.text("id").and_then(|id| hex::decode(&*id).ok());
    let key = key.ok_or(Refusal::new(StatusCode::BAD_REQUEST, "The parameter 'id' must be a key in hexadecimal."))?;
    let db = query.number("db")?;
    let found = patiently(engine, || viewer.look_at(db, &key)).await?;
    viewer.pass_barrier().await?;
    let (key, excerpt) = found.ok_or(Refusal::new(StatusCode::NOT_FOUND, "This key does not exist any more."))?;
    let value = excerpt.map(|excerpt| match excerpt {
        Excerpt::Text(text) => json::clipped(&text),
        Excerpt::Table { columns, rows } => {
            let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(json::clipped).collect()).collect();
            json!({ "columns": columns, "rows": rows })
        }
        Excerpt::Tree(nodes) => json!({ "nodes": nodes.iter().map(tree_node).collect::<Vec<_>>() }),
        Excerpt::Series { samples, details } => {
            let details: Vec<_> = details.iter().map(|pair| pair.each_ref().map(json::clipped)).collect();
            json!({ "samples": samples, "details": details })
        }
    });
    Ok(json!({ "key": facts(&key), "value": value }))
}

fn tree_node(TreeNode { depth, name, content }: &TreeNode) -> Value {
    let (kind, content) = match content {
        TreeContent::Object(members) => ("object", json!(members)),
        TreeContent::Array(elements) => ("array", json!(elements)),
        TreeContent::String(text) => ("string", json::clipped(text)),
        TreeContent::Literal(text) => ("literal", json::clipped(text)),
    };
    json!({ "depth": depth, "name": name.as_ref().map(json::clipped), "kind": kind, "content": content })
}
