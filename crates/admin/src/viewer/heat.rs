//! The hot keys, for a viewer.

use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::ticks;
use ruddle_types::excerpt::Clipped;

use super::Viewer;
use crate::hot_keys::{HotKeys, Metric};

/// The figures are for a second.
pub struct HotKey {
    pub name: Clipped,
    pub calls: f64,
    pub micros: f64,
    pub bytes: f64,
}

/// The last two seconds, in all databases.
pub struct Heat {
    /// One command in so many was counted.
    pub sample_ratio: u32,
    /// Of all commands that have keys, for a second.
    pub calls: f64,
    /// The most called first.
    pub keys: Vec<HotKey>,
}

impl Viewer<'_> {
    /// The server counts for as long as somebody keeps asking, and has nothing to show for the first two seconds.
    pub fn heat(&mut self) -> Result<Option<Heat>> {
        self.permit(&[b"hotkeys", b"get"])?;
        let Some(window) = self.engine.service::<HotKeys>().watch(self.engine) else { return Ok(None) };
        self.seen = self.seen.max(self.engine.keyspace.log().last_held());
        let (seconds, sample_ratio) = (window.elapsed().0.as_secs_f64(), window.plan.sample_ratio);
        let rate = |count: u64| count as f64 * f64::from(sample_ratio) / seconds;
        let hottest = window.hottest(Metric::Calls).into_iter().flatten();
        let keys =
            hottest.filter(|(name, _)| self.permit(&[b"type", &name.start]).is_ok()).map(|(name, cost)| HotKey {
                name,
                calls: rate(cost.calls),
                micros: rate(cost.ticks) * ticks::settled_micros(),
                bytes: rate(cost.bytes),
            });
        Ok(Some(Heat { sample_ratio, calls: window.totals().all.calls as f64 / seconds, keys: keys.collect() }))
    }
}
