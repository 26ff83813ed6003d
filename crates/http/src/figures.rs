//! The server's statistics, as far as they may leave.

use std::time::Duration;

use ruddle_admin::viewer::{Viewer, check_member_data};
use ruddle_engine::stats::{Report, Section, Value};
use ruddle_engine::{Engine, Mode, Result};
use tokio::time::timeout;

/// How long an answer waits for the barrier before it leaves the counts of keys out.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// A field of the report that tells a server without keys from one whose counts were left out.
pub const KEYS_ARE_COUNTED: &str = "keys_are_counted";

/// The counts of keys are a read of the whole keyspace, and wait for the whole log. The other figures show no data, and
/// are most wanted just when the disk hangs.
pub async fn read(engine: &Engine, viewer: &Viewer<'_>) -> Result<Report> {
    let keyspace = viewer.statistics(|section| section == Section::Keyspace)?;
    let is_settled = timeout(LONGEST_WAIT, engine.gate.settled(engine.keyspace.log().last_held())).await.is_ok();
    let mut report = viewer.statistics(|section| ![Section::Keyspace, Section::Latencystats].contains(&section))?;
    if is_settled && check_member_data(engine).is_ok() && engine.mode != Mode::Sentinel {
        report.field(KEYS_ARE_COUNTED, true);
        report.fields.extend(keyspace.fields);
    }
    Ok(report)
}

/// A number among the parts of a record.
pub fn part(record: &Value, name: &str) -> Option<f64> {
    record.part(name)?.number()
}

/// How many bytes of the stream a replica has yet to confirm.
pub fn lag_bytes(report: &Report, replica: &Value) -> Option<f64> {
    Some((report.number("master_repl_offset")? - part(replica, "offset")?).max(0.0))
}
