//! Showing how far a long step has come: as a bar at a terminal, and otherwise as a line now and then, for a log.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount};
use ruddle_tools::progress::{percent, spinner};

const BAR_PERIOD: Duration = Duration::from_millis(100);
const LINE_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Unit {
    Bytes,
    Keys,
}

/// Does `work`, and meanwhile shows what `done` counts.
pub fn watch<T>(
    step: &str,
    (unit, total): (Unit, Option<u64>),
    done: impl Fn() -> u64 + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let (bar, mut last_line) = (total.map_or_else(|| spinner(step.into()), percent), Instant::now());
            while ended.recv_timeout(BAR_PERIOD) == Err(RecvTimeoutError::Timeout) {
                let done = done();
                let text = match unit {
                    Unit::Bytes => format!("{step}: {}", HumanBytes(done)),
                    Unit::Keys => format!("{step}: {} keys", HumanCount(done)),
                };
                if bar.is_hidden() && last_line.elapsed() >= LINE_PERIOD {
                    last_line = Instant::now();
                    let share = total.map(|total| format!(", {} %", (done * 100 / total.max(1)).min(100)));
                    _ = writeln!(io::stderr(), "{text}{}", share.unwrap_or_default());
                }
                bar.set_position(done);
                bar.set_message(text);
            }
        });
        let _working = working;
        work()
    })
}
