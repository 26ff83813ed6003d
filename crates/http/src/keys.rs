//! The key browser's requests.

use std::time::Duration;

use hyper::StatusCode;
use ruddle_admin::viewer::{KeyFacts, Preview, Search, Viewer};
use ruddle_engine::Engine;
use ruddle_engine::Error;
use ruddle_types::excerpt::{Clipped, Excerpt, TreeContent, TreeNode};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};

use crate::answer::Refusal;
use crate::json;
use crate::pattern::Pattern;
use crate::routes::Query;

/// A search answers once it has found this many keys, or has taken this many steps. The page then asks for more.
const PAGE_KEYS: usize = 100;
const MOST_STEPS: usize = 1000;

const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// Repeats `attempt` while its keys are in use, for a while.
pub async fn patiently<T>(engine: &Engine, mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        match attempt() {
            Err(Error::Wait(wait))
                if Instant::now() < deadline && timeout_at(deadline, engine.keyspace.wait(wait)).await.is_ok() => {}
            result => return result,
        }
    }
}

/// What the viewer has seen may leave once this returns.
pub async fn pass_barrier(viewer: &Viewer<'_>) -> Result<(), Refusal> {
    let late = Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "The latest writes to these keys are not safe yet.");
    Ok(timeout(LONGEST_WAIT, viewer.pass_barrier()).await.or(Err(late))??)
}

/// By which the page asks for a key. A name that has been cut has none.
pub fn id(name: &Clipped) -> Option<String> {
    (name.start.len() == name.len).then(|| hex::encode(&name.start))
}

fn facts(key: &KeyFacts) -> Value {
    json!({
        "name": json::key_name(&key.name),
        "id": id(&key.name),
        "type": key.kind.name(),
        "length": key.length,
        "bytes": key.bytes,
        "ttl": key.ttl_ms,
    })
}

pub async fn search(engine: &Engine, viewer: &mut Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let (pattern, kind) = (Pattern::read(&query.text("pattern").unwrap_or("*".into())), query.text("type"));
    let (db, cursor) = (query.number("db")?, query.number("cursor")?);
    let (mut search, mut found) =
        (Search { db, pattern: &pattern.glob, names: &pattern.names, kind: kind.as_deref(), cursor }, Vec::new());
    for _ in 0..MOST_STEPS {
        patiently(engine, || viewer.search(&mut search, &mut found)).await?;
        if search.cursor == 0 || found.len() >= PAGE_KEYS {
            break;
        }
        tokio::task::yield_now().await;
    }
    pass_barrier(viewer).await?;
    Ok(json!({ "cursor": search.cursor, "keys": found.iter().map(facts).collect::<Vec<_>>() }))
}

fn key_of(id: Option<&str>) -> Result<Vec<u8>, Refusal> {
    let key = id.and_then(|id| hex::decode(id).ok());
    key.ok_or(Refusal::new(StatusCode::BAD_REQUEST, "A key's id must be its name in hexadecimal."))
}

/// The keys of a list as they are now. One that has gone is null.
pub async fn facts_of(engine: &Engine, viewer: &mut Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let (db, ids, mut found) = (query.number("db")?, query.text("ids").unwrap_or_default(), Vec::new());
    if ids.split(',').count() > PAGE_KEYS {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, format!("Ask for at most {PAGE_KEYS} keys.")));
    }
    for id in ids.split(',') {
        let key = key_of(Some(id))?;
        found.push(patiently(engine, || viewer.facts_of(db, &key)).await?.as_ref().map(facts));
    }
    pass_barrier(viewer).await?;
    Ok(json!(found))
}

pub async fn look_at(engine: &Engine, viewer: &mut Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let key = key_of(query.text("id").as_deref())?;
    let db = query.number("db")?;
    let found = patiently(engine, || viewer.look_at(db, &key)).await?;
    pass_barrier(viewer).await?;
    let (key, preview) = found.ok_or(Refusal::new(StatusCode::NOT_FOUND, "This key does not exist."))?;
    let is_cut_short = preview.as_ref().is_some_and(|preview| preview.is_cut_short);
    let value = preview.map(|Preview { excerpt, .. }| match excerpt {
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
    Ok(json!({ "key": facts(&key), "value": value, "cutShort": is_cut_short }))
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
