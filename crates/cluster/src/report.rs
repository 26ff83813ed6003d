//! The cluster's statistics.

use ruddle_engine::stats::{Report, Section, Value};
use ruddle_topology::cluster::Flags;
use ruddle_topology::cluster::packet::Kind;

use crate::{Cluster, Member};

impl Cluster {
    pub(crate) fn report_section(&self, section: Section, report: &mut Report) {
        match section {
            Section::Clients => {
                report.field("cluster_connections", self.lock_if_joined().map_or(0, |member| member.links().count()));
            }
            Section::Memory => {
                let queued_bytes = |member: Member| member.links().map(|link| link.queued_bytes).sum::<usize>();
                report.field("mem_cluster_links", self.lock_if_joined().map_or(0, queued_bytes));
            }
            Section::ClusterInfo => {
                let Some(member) = self.lock_if_joined() else { return };
                // A client that is told "ok" must find the node serving, so the routes in force have a say.
                let is_up = member.is_up() && self.routing.load().is_up;
                report.field("cluster_state", Value::State(is_up, if is_up { "ok" } else { "fail" }));
                report_nodes(&member, report);
                report_traffic(&member, report);
            }
            _ => {}
        }
    }
}

fn report_nodes(member: &Member, report: &mut Report) {
    let owners: Vec<_> = member.nodes().filter(|node| node.serves()).map(|node| (node, node.slots.len())).collect();
    let slots = |flag| owners.iter().filter(|(node, _)| node.is(flag)).map(|(_, count)| count).sum::<usize>();
    let [assigned, suspected, failed] = [Flags::PRIMARY, Flags::SUSPECTED, Flags::FAILED].map(slots);
    report.field("cluster_slots_assigned", assigned);
    report.field("cluster_slots_ok", assigned.saturating_sub(suspected + failed));
    report.field("cluster_slots_pfail", suspected);
    report.field("cluster_slots_fail", failed);
    report.field("cluster_known_nodes", member.nodes().len());
    report.field("cluster_size", owners.len());
    report.field("cluster_current_epoch", member.current_epoch());
    report.field("cluster_my_epoch", member.head_of(member.me()).epoch);
}

/// These are no counters of the report's, since the state machine starts them from zero itself.
fn report_traffic(member: &Member, report: &mut Report) {
    let traffic = member.traffic();
    for (verb, counts) in [("sent", traffic.sent), ("received", traffic.received)] {
        for ((_, name), count) in Kind::ALL.into_iter().zip(counts).filter(|&(_, count)| count > 0) {
            report.field(format!("cluster_stats_messages_{name}_{verb}"), count);
        }
        report.field(format!("cluster_stats_messages_{verb}"), counts.iter().sum::<u64>());
    }
    report.field("total_cluster_links_buffer_limit_exceeded", traffic.links_over_limit);
    if traffic.links_refused > 0 {
        report.field("total_cluster_links_refused", traffic.links_refused);
    }
    if let Some(count) = member.unsealed_members() {
        report.field("cluster_nodes_without_proof", count);
    }
}
