//! The timers behind the engine's upkeep.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ruddle_engine::{Engine, Sweeper};
use ruddle_keyspace::steady_now;
use ruddle_recipes::Recipes;
use tokio::time::{sleep, timeout};

use crate::runtime::yield_now;

/// How long the sweep for expired keys runs before the thread's connections get a turn.
const SWEEP_SLICE: Duration = Duration::from_micros(500);

/// Empty pages are returned to the system in steps of this size, which take well under a millisecond.
const RELEASE_STEP: usize = 2 << 20;

/// How soon stored locks follow a step of the system's clock.
const CLOCK_PERIOD: Duration = Duration::from_millis(100);

/// The timers that every server has.
pub fn spawn(engine: &Arc<Engine>) {
    spawn_vital(engine, "periodic upkeep", tick(Arc::clone(engine)));
    spawn_vital(engine, "alarm timer", ring_alarms(Arc::clone(engine)));
    spawn_vital(engine, "upkeep of memory", tend_memory(Arc::clone(engine)));
    spawn_vital(engine, "release of memory", release_memory());
}

/// Runs a task that the server cannot do without. A panic in it stops the server.
pub fn spawn_vital(engine: &Arc<Engine>, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
    let (engine, task) = (Arc::clone(engine), tokio::spawn(task));
    tokio::spawn(async move {
        if task.await.is_err_and(|error| error.is_panic()) {
            engine.fail(name);
        }
    });
}

/// Runs `hz` times a second.
pub async fn tick(engine: Arc<Engine>) {
    let mut sweeper = Sweeper::new(&engine);
    loop {
        let hz = engine.settings.load().hz;
        sleep(Duration::from_secs(1) / hz).await;
        if engine.is_upkeep_off.load(Relaxed) {
            continue;
        }
        sweeper.tick(&engine);
        while !sweeper.sweep(&engine, SWEEP_SLICE) {
            yield_now().await;
        }
    }
}

async fn ring_alarms(engine: Arc<Engine>) {
    let mut session = engine.internal_session();
    loop {
        let next = engine.ring_alarms(&mut session);
        match (next.0 - steady_now().0).min(1000) {
            ..=0 => yield_now().await,
            ms => {
                let sooner = poll_fn(|context| engine.alarms.poll_before(next, context.waker()));
                let _ = timeout(Duration::from_millis(ms as u64), sooner).await;
            }
        }
    }
}

/// A task of its own, since it may wait for the disk or for a script.
pub async fn tend_clocks(engine: Arc<Engine>, recipes: Arc<Recipes>) {
    loop {
        sleep(CLOCK_PERIOD).await;
        if !engine.is_upkeep_off.load(Relaxed) {
            recipes.tend_clocks(&engine);
        }
    }
}

/// Evicts what is over the limit, and gives defragmentation its share of each round.
async fn tend_memory(engine: Arc<Engine>) {
    let (mut due, mut session) = (Duration::ZERO, engine.internal_session());
    loop {
        let settings = engine.settings.load_full();
        let period = Duration::from_secs(1) / settings.hz;
        sleep(period.saturating_sub(due)).await;
        while !engine.evict_in_background() {
            yield_now().await;
        }
        due = period * engine.defragmenter.plan(&engine.settings.load()) as u32 / 100;
        let (mut left, slice) = (due, Duration::from_micros(settings.active_defrag_cycle_us));
        while !left.is_zero() {
            let started = Instant::now();
            let is_more = engine.defragment(&mut session, slice.min(left));
            left = if is_more { left.saturating_sub(started.elapsed()) } else { Duration::ZERO };
            yield_now().await;
        }
    }
}

/// Returns the pages that were empty at two looks a second apart, and so are not just about to be used again.
async fn release_memory() {
    let mut free_before = 0;
    loop {
        sleep(Duration::from_secs(1)).await;
        ruddle_heap::flush_thread_cache();
        ruddle_heap::release_unused_tail();
        for _ in 0..free_before.min(ruddle_heap::page_usage().free).div_ceil(RELEASE_STEP) {
            ruddle_heap::release_free_pages(RELEASE_STEP);
            yield_now().await;
        }
        free_before = ruddle_heap::page_usage().free;
    }
}
