//! What the page asks for every second. A part that the user may not see is null.

use ruddle_admin::health::{ClusterView, Link, NodeView, PrimarySummary, Problem, WatchedState};
use ruddle_admin::statistics;
use ruddle_admin::viewer::Viewer;
use ruddle_engine::stats::Report;
use ruddle_engine::stats::slowlog::SlowCommand;
use ruddle_types::UnixMs;
use serde_json::{Value, json};

use crate::answer::Refusal;
use crate::routes::Query;
use crate::{Site, figures, json};

const MOST_SLOW_COMMANDS: usize = 50;

pub async fn overview(site: &Site, viewer: &Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let (since, era) = (UnixMs(query.number("since")?), statistics::era(&site.engine));
    let (report, health) = (figures::read(&site.engine, viewer).await.ok(), viewer.health());
    let labelled = |name| report.as_ref().map_or(json!({}), |report| by_label(report, name));
    Ok(json!({
        "problems": health.problems.iter().map(problem).collect::<Value>(),
        "primary": health.primary.as_ref().map(link),
        "replicas": health.replicas.iter().map(link).collect::<Value>(),
        "shards": health.cluster.as_ref().map(shards),
        "watched": health.watched.map(|primaries| primaries.iter().map(watched).collect::<Value>()),
        "slowlog": viewer.slow_commands(MOST_SLOW_COMMANDS, slow_command).ok(),
        "history": report.is_some().then(|| site.history.after(since)),
        "info": report.as_ref().map(plain_fields),
        // Figures that were read across a reset belong to no era.
        "era": (report.is_some() && era == statistics::era(&site.engine)).then_some(era),
        "databases": labelled("db"),
        "commands": labelled("cmdstat_"),
        "members": labelled("group_member"),
        "mode": site.engine.mode.name(),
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

fn problem(Problem { kind, details, .. }: &Problem) -> Value {
    json!({ "name": kind.name(), "impact": kind.impact().name(), "summary": kind.summary(), "details": details })
}

fn link(Link { address, state, silence, behind }: &Link) -> Value {
    json!({ "address": address, "state": state.name(), "silence": silence.map(|it| it.as_secs()), "behind": behind })
}

fn shards(cluster: &ClusterView) -> Value {
    let node = |node: &NodeView| json!({ "address": node.address, "isThis": node.is_this, "state": node.state.name() });
    let shards = cluster.shards.iter().map(|shard| {
        let slots: Vec<_> = shard.slots.iter().map(|range| [range.start(), range.end()]).collect();
        json!({ "slots": slots, "nodes": shard.nodes.iter().map(node).collect::<Value>() })
    });
    shards.collect()
}

fn watched(primary: &PrimarySummary) -> Value {
    let state = match primary.health {
        _ if primary.is_failing_over => "failing over",
        WatchedState::Up => "online",
        WatchedState::SubjectivelyDown => "unreachable",
        WatchedState::ObjectivelyDown => "down",
    };
    json!({
        "name": primary.name,
        "address": format!("{}:{}", primary.host, primary.port),
        "state": state,
        "replicas": [primary.usable_replicas, primary.replicas],
        "sentinels": [primary.usable_sentinels, primary.sentinels],
        "needed": primary.needed_sentinels,
    })
}

fn slow_command(id: i64, command: &SlowCommand) -> Value {
    json!({
        "id": id,
        "time": command.ended.0,
        "micros": command.duration.as_micros() as u64,
        "words": command.words.iter().map(|word| json::slow_word(word)).collect::<Value>(),
        "address": command.address,
        "name": json::text(&command.client_name),
    })
}
