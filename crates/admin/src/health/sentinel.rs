//! A sentinel, and what it watches. A primary that is down is no reason to keep clients from its sentinel.

use ruddle_engine::Engine;
use ruddle_sentinel::Sentinel;
use ruddle_topology::sentinel::{Health, PrimarySummary};

use super::{Kind, Problems};

pub fn check(engine: &Engine, problems: &mut Problems) -> Vec<PrimarySummary> {
    let Some(sentinel) = engine.find_service::<Sentinel>() else { return Vec::new() };
    let summary = sentinel.summary();
    if sentinel.cannot_save() {
        problems.add(Kind::CannotVote);
    }
    if summary.tilted_ms.is_some() {
        problems.add(Kind::Tilted);
    }
    for primary in &summary.primaries {
        check_primary(primary, problems);
    }
    summary.primaries
}

fn check_primary(primary: &PrimarySummary, problems: &mut Problems) {
    let PrimarySummary { name, host, port, replicas, sentinels, usable_sentinels, needed_sentinels, .. } = primary;
    let finding = match primary.health {
        Health::Up => None,
        Health::SubjectivelyDown => Some("does not answer this sentinel"),
        Health::ObjectivelyDown if primary.is_failing_over => Some("is down, and is being replaced"),
        Health::ObjectivelyDown => Some("is down, as the quorum agrees"),
    };
    if let Some(finding) = finding {
        problems.explain(Kind::WatchedPrimaryDown, format!("'{name}' at {host}:{port} {finding}."));
    }
    if usable_sentinels < needed_sentinels {
        problems.explain(Kind::NoQuorum, format!("'{name}' needs {needed_sentinels}, and has {usable_sentinels}."));
    } else if usable_sentinels < sentinels {
        problems.explain(Kind::SentinelDown, format!("Of the {sentinels} for '{name}', {usable_sentinels} answer."));
    }
    if primary.usable_replicas < *replicas {
        let detail = format!("'{name}' has {} of {replicas} left.", primary.usable_replicas);
        problems.explain(Kind::WatchedReplicaDown, detail);
    }
}
