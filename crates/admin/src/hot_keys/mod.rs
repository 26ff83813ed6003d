//! Which keys the load is on. Nothing is counted until `HOTKEYS START` or the dashboard asks.
//!
//! Each of those two has a tracker of its own, so that looking at the dashboard spoils no operator's measurement.

mod commands;
mod ranking;
mod tracker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
pub(crate) use commands::row;
use parking_lot::Mutex;
use ranking::Cost;
pub(crate) use ranking::Metric;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::{CommandUsage, Observer, Plugins, Service, UsageListener};
use smallvec::SmallVec;
use tracker::Plan;
pub(crate) use tracker::Tracker;

/// The dashboard shows one window while the next is counted.
const WINDOW: Duration = Duration::from_secs(2);

/// Counting ends this long after the dashboard has last asked.
const LINGER: Duration = Duration::from_secs(10);

/// A window with more commands than this makes the next one take a sample.
const SAMPLE_SIZE: u64 = 50_000;

const WATCHED_KEYS: usize = 64;

#[derive(Default)]
struct Watch {
    asked: Option<Instant>,
    last_window: Option<Arc<Tracker>>,
}

#[derive(Default)]
pub struct HotKeys {
    commanded: ArcSwapOption<Tracker>,
    watched: ArcSwapOption<Tracker>,
    /// Held while a tracker is started or stopped.
    watch: Mutex<Watch>,
}

impl HotKeys {
    pub fn plug_into(plugins: &mut Plugins) {
        let hot_keys = Arc::new(Self::default());
        plugins.add_service(&hot_keys);
        plugins.usage_listener = Some(hot_keys);
    }

    /// Every look and change goes through here, so that the engine calls exactly while a tracker is active.
    fn update<T>(&self, engine: &Engine, change: impl FnOnce(&mut Watch) -> T) -> T {
        let mut watch = self.watch.lock();
        if let Some(tracker) = self.commanded.load().as_ref().filter(|tracker| tracker.is_due()) {
            tracker.stop();
        }
        if watch.asked.take_if(|asked| asked.elapsed() > LINGER).is_some() {
            watch.last_window = None;
            self.watched.store(None);
        }
        if let Some(ended) = self.watched.load_full().filter(|tracker| tracker.is_due()) {
            self.begin_window(ended.totals().all.calls / SAMPLE_SIZE + 1);
            ended.stop();
            watch.last_window = Some(ended);
        }
        let result = change(&mut watch);
        let is_commanded = self.commanded.load().as_ref().is_some_and(|tracker| tracker.is_active());
        let is_counting = is_commanded || watch.asked.is_some();
        if is_counting != engine.observers().contains(Observer::USAGE) {
            engine.set_observer(Observer::USAGE, is_counting);
        }
        result
    }

    fn begin_window(&self, sample_ratio: u64) {
        let plan = Plan {
            metrics: vec![Metric::Calls],
            count: WATCHED_KEYS,
            duration: Some(WINDOW),
            sample_ratio: sample_ratio.try_into().unwrap_or(u32::MAX),
            slots: Default::default(),
        };
        self.watched.store(Some(Arc::new(Tracker::start(plan))));
    }

    /// Counts for the dashboard from now on, for a while. Returns the last whole window, if there is one yet.
    pub(crate) fn watch(&self, engine: &Engine) -> Option<Arc<Tracker>> {
        self.update(engine, |watch| {
            if watch.asked.replace(Instant::now()).is_none() {
                self.begin_window(1);
            }
            watch.last_window.clone()
        })
    }
}

impl UsageListener for HotKeys {
    fn used(&self, cx: &ServerContext, spec: &Spec, args: Args, usage: CommandUsage) {
        let mut keys = SmallVec::<[&[u8]; 4]>::new();
        spec.for_each_key(args, |index, _| keys.push(args[index]));
        if keys.is_empty() {
            return;
        }
        // A blocked command has had its call when it arrived.
        let calls = u64::from(cx.origin != Origin::Waiter);
        let cost = Cost { calls, ticks: usage.ticks, bytes: (usage.request_bytes + usage.reply_bytes) as u64 };
        for tracker in [&self.commanded, &self.watched] {
            if let Some(tracker) = tracker.load().as_ref().filter(|tracker| tracker.is_active()) {
                tracker.count(cx.session.client.id, &keys, cost);
            }
        }
    }
}

impl Service for HotKeys {
    fn report(&self, section: Section, report: &mut Report) {
        if let Some(tracker) = self.commanded.load().as_ref().filter(|_| section == Section::Hotkeys) {
            report.field("hotkeys-tracking-active", tracker.is_active());
        }
    }

    fn tick(&self, cx: &mut ServerContext) {
        if cx.engine.observers().contains(Observer::USAGE) {
            self.update(cx.engine, |_| {});
        }
    }
}
