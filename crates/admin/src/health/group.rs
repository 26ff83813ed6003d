//! A member's standing in its group, and that of the others.

use ruddle_engine::Engine;
use ruddle_engine::stats::{Section, Value};

use super::{Kind, Problems};
use crate::statistics;

pub fn check(engine: &Engine, problems: &mut Problems) {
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
    if let Some(kind) = own {
        problems.add(kind).details.extend(group.get("group_problem").map(|cause| format!("The cause: {cause}.")));
    }
    for member in members().filter(|member| !is_own(member)) {
        if let (Some(address), Some(Value::State(false, fault))) = (member.part("address"), member.part("health")) {
            let verb = if *fault == "failed" { "has" } else { "is" };
            problems.explain(Kind::MemberDown, format!("The member {address} {verb} {fault}."));
        }
    }
}
