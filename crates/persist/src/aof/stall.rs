//! How long the disk has been busy with one operation, for other threads to read without waiting for it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const IDLE: u64 = u64::MAX;

/// Times one operation at a time.
pub(super) struct Stopwatch {
    origin: Instant,
    /// Microseconds from `origin` to the start of the running operation.
    started_us: AtomicU64,
}

impl Default for Stopwatch {
    fn default() -> Self {
        Self { origin: Instant::now(), started_us: AtomicU64::new(IDLE) }
    }
}

impl Stopwatch {
    pub fn time<T>(&self, operation: impl FnOnce() -> T) -> T {
        self.started_us.store(self.origin.elapsed().as_micros() as u64, Ordering::Relaxed);
        let result = operation();
        self.started_us.store(IDLE, Ordering::Relaxed);
        result
    }

    /// Zero while no operation runs.
    pub fn elapsed(&self) -> Duration {
        // The clock is read first, so that a thread which is held up here cannot blame the disk.
        let now = self.origin.elapsed();
        now.saturating_sub(Duration::from_micros(self.started_us.load(Ordering::Relaxed)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_running_operation_counts() {
        let (stopwatch, nap) = (Stopwatch::default(), Duration::from_millis(2));
        assert_eq!(stopwatch.elapsed(), Duration::ZERO);
        stopwatch.time(|| {
            std::thread::sleep(nap);
            assert!(stopwatch.elapsed() >= nap);
        });
        assert_eq!(stopwatch.elapsed(), Duration::ZERO);
    }
}
