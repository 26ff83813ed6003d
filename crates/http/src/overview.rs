//! What the page asks for every second. A part that the user may not see is null.

use std::cmp::Reverse;

use ruddle_admin::viewer::Viewer;
use ruddle_engine::Mode;
use ruddle_engine::stats::slowlog::SlowCommand;
use ruddle_engine::stats::{Report, Value as Figure};
use ruddle_types::UnixMs;
use serde_json::{Value, json};

use crate::answer::Refusal;
use crate::routes::Query;
use crate::{Site, figures, json};

const MOST_CLIENTS: usize = 200;
const MOST_SLOW_COMMANDS: usize = 50;

pub async fn overview(site: &Site, viewer: &mut Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let since = UnixMs(query.number("since")?);
    let report = figures::read(&site.engine, viewer).await.ok();
    let labelled = |name| report.as_ref().map_or(json!({}), |report| by_label(report, name));
    let is_clustered = site.engine.mode == Mode::Cluster;
    let mut ask =
        |subcommand| is_clustered.then(|| viewer.ask(&[b"cluster", subcommand]).ok().as_ref().map(json::reply));
    Ok(json!({
        "shards": ask(b"shards"),
        "self": ask(b"myid"),
        "slowlog": viewer.slow_commands(MOST_SLOW_COMMANDS, slow_command).ok(),
        "history": report.is_some().then(|| site.history.after(since)),
        "info": report.as_ref().map(plain_fields),
        "databases": labelled("db"),
        "commands": labelled("cmdstat_"),
        "replicas": labelled("slave"),
        "members": labelled("group_member"),
        "user": json::text(viewer.user()),
        "now": UnixMs::now().0,
    }))
}

fn plain_fields(report: &Report) -> Value {
    let plain = report.fields.iter().filter(|field| field.label.is_none());
    plain.map(|field| (field.name.as_ref(), json::figure(&field.value))).collect()
}

fn by_label(report: &Report, name: &str) -> Value {
    report.all(name).map(|(label, value)| (label, json::figure(value))).collect()
}

/// In the order of `SLOWLOG GET`.
fn slow_command(id: i64, command: &SlowCommand) -> Value {
    let words: Vec<_> = command.words.iter().map(|word| json::text(word)).collect();
    let (second, micros) = (command.ended.0 / 1000, command.duration.as_micros() as u64);
    json!([id, second, micros, words, command.address, json::text(&command.client_name)])
}

type Client = Vec<(&'static str, Figure)>;

/// The clients that have the text `filter` in a field, written as `name=value`, those with most of `sort` first.
pub fn clients(viewer: &Viewer, query: &Query) -> Result<Value, Refusal> {
    let (filter, sort) = (query.text("filter").unwrap_or_default(), query.text("sort").unwrap_or("id".into()));
    let mut clients = viewer.clients()?;
    clients.retain(|client| client.iter().any(|(name, value)| format!("{name}={value}").contains(&*filter)));
    let rank = |client: &Client| client.iter().find(|(name, _)| *name == sort)?.1.number().map(|it| it as i64);
    clients.sort_by_cached_key(|client| Reverse(rank(client)));
    let as_json = |client: &Client| client.iter().map(|(name, value)| (*name, json::figure(value))).collect();
    let shown: Vec<Value> = clients.iter().take(MOST_CLIENTS).map(as_json).collect();
    Ok(json!({ "total": clients.len(), "clients": shown }))
}
