//! The Sentinel section of the statistics.

use ruddle_engine::Service;
use ruddle_engine::stats::{Report, Section, Value};
use ruddle_topology::sentinel::{Health, PrimarySummary, Summary};

use crate::Sentinel;

impl Sentinel {
    pub fn summary(&self) -> Summary {
        self.state.lock().machine.summary()
    }

    /// Until it can again, it does not vote.
    pub fn cannot_save(&self) -> bool {
        self.state.lock().save_failed_at.is_some()
    }
}

impl Service for Sentinel {
    fn report(&self, section: Section, report: &mut Report) {
        if section != Section::Sentinel {
            return;
        }
        let summary = self.summary();
        report.field("sentinel_masters", summary.primaries.len());
        report.field("sentinel_tilt", summary.tilted_ms.is_some());
        report.field("sentinel_tilt_since_seconds", summary.tilted_ms.map_or(-1, |ms| ms / 1000));
        report.field("sentinel_total_tilt", summary.tilts);
        report.field("sentinel_running_scripts", summary.running_scripts);
        report.field("sentinel_scripts_queue_length", summary.queued_scripts);
        report.field("sentinel_simulate_failure_flags", summary.simulated_failures);
        for (number, primary) in summary.primaries.into_iter().enumerate() {
            report.labelled("master", number, record(primary));
        }
    }
}

fn record(primary: PrimarySummary) -> Value {
    let status = match primary.health {
        Health::Up => "ok",
        Health::SubjectivelyDown => "sdown",
        Health::ObjectivelyDown => "odown",
    };
    Value::record([
        ("name", primary.name.into()),
        ("status", Value::State(primary.health == Health::Up, status)),
        ("address", format!("{}:{}", primary.host, primary.port).into()),
        ("slaves", primary.replicas.into()),
        ("sentinels", primary.sentinels.into()),
    ])
}
