//! A member's standing in its group, and that of the others.

use std::time::{Duration, Instant};

use ruddle_engine::Engine;
use ruddle_engine::stats::{Section, Value};

use super::{Kind, Problems};
use crate::statistics;

pub fn check(engine: &Engine, in_service: &mut Option<Instant>, problems: &mut Problems) {
    if !engine.is_member() {
        return;
    }
    let group = statistics::section(engine, Section::Group);
    let is_own = |member: &Value| member.part("id") == group.get("group_node_id");
    let members = || group.all("group_member").map(|(_, member)| member);
    let votes = members().any(|member| is_own(member) && member.part("role") != Some(&"learner".into()));
    let own = match group.get("group_state") {
        Some(Value::State(_, "failed")) => Some(Kind::MemberFailed),
        Some(Value::State(_, "removed")) => Some(Kind::Removed),
        Some(Value::State(_, "forming")) => Some(Kind::NotJoined),
        // A rolling restart goes on to the next member once this one is ready, so it must have caught up, and vote.
        Some(Value::State(true, _)) if votes && group.number("group_serves_reads") == Some(1.0) => None,
        Some(Value::State(true, _)) => Some(Kind::CatchingUp),
        _ => Some(Kind::NoLeader),
    };
    let leader_wait = Duration::from_millis(engine.settings.load().group_leader_wait);
    match own {
        None => *in_service = Some(Instant::now()),
        // Requests wait for the next leader. Every member lacks one in a handover, and all would go out of service.
        Some(Kind::NoLeader) if in_service.is_some_and(|last| last.elapsed() < leader_wait) => {}
        Some(kind) => {
            *in_service = None;
            let cause = group.get("group_problem").filter(|_| kind != Kind::Removed);
            problems.add(kind).details.extend(cause.map(|cause| format!("The cause: {cause}.")));
        }
    }
    for member in members().filter(|member| !is_own(member)) {
        if let (Some(address), Some(Value::State(false, fault))) = (member.part("address"), member.part("health")) {
            let verb = if *fault == "failed" { "has" } else { "is" };
            problems.explain(Kind::MemberDown, format!("The member {address} {verb} {fault}."));
        }
    }
}
