//! A clock cheap enough to read for every command.

use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

static START: LazyLock<(Instant, u64)> = LazyLock::new(|| (Instant::now(), now()));

/// The processor's cycle counter, which runs at a constant rate.
#[cfg(all(target_arch = "x86_64", not(miri)))]
#[inline(always)]
#[allow(unsafe_code, reason = "the counter has no safe interface")]
pub fn now() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
#[inline]
pub fn now() -> u64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as u64
}

/// The rate is measured between this call and each conversion, so starting takes no time for calibration.
pub fn start() {
    LazyLock::force(&START);
}

pub fn to_micros(ticks: u64) -> f64 {
    let (instant, first) = *START;
    ticks as f64 * instant.elapsed().as_secs_f64() * 1e6 / now().saturating_sub(first).max(1) as f64
}

/// The length of a tick as it was measured once, for figures that must not wander from one reading to the next.
pub fn settled_micros() -> f64 {
    static SETTLED: OnceLock<f64> = OnceLock::new();
    if START.0.elapsed() < Duration::from_secs(1) { to_micros(1) } else { *SETTLED.get_or_init(|| to_micros(1)) }
}
