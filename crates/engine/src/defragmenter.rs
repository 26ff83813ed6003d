//! `activedefrag`: passes over all keys that empty the heap's sparse pages.
//!
//! The background runs a pass at the pace that the settings give. That is too slow when values change their size
//! under a full `maxmemory`: evictions riddle the old pages with holes while writes fill new ones. So once the pages
//! exceed the limit by a margin, each writer advances the pass in proportion to what it writes.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_config::Settings;
use ruddle_heap::{Compaction, class_usage, page_usage};
use ruddle_keyspace::{Compacted, ShardId, ShardWalk, Step, Txn};

/// Writers help while the pages exceed the limit by this part of it, which is 7 %.
const MARGIN: usize = 14;

/// They begin a pass if it would free this part of the limit.
const WORTHWHILE: usize = 32;

/// With less to gain than this, the pages that each size class has begun are most of it.
const LEAST_GAIN: usize = 2 << 20;

/// A write owes so much [effort](ruddle_heap::Moves::effort), and one more for every two bytes. A pass then ends
/// before the heap has grown by much more than two bytes for each key.
const LEAST_HELP: usize = 16;

/// About two milliseconds.
const MOST_HELP: usize = 1 << 16;

/// What taking a shard's lock counts for.
const STEP_EFFORT: usize = 8;

/// The bytes of the process's heap that a pass could free, if every block could move.
pub fn surplus_bytes() -> usize {
    class_usage().map(|class| class.surplus_pages() * class.page_size).sum()
}

struct Pass {
    _compaction: Compaction,
    /// The shards that are not finished, but for those on which a step is being taken.
    waiting: VecDeque<ShardWalk>,
    in_hand: usize,
    surplus_before: usize,
    moved_bytes: usize,
}

#[derive(Default)]
struct State {
    pass: Option<Pass>,
    /// The surplus that the last pass could not move, such as a running snapshot's. It is forgotten by and by.
    stuck: usize,
    totals: Totals,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub hits: usize,
    pub misses: usize,
    pub key_hits: usize,
    pub key_misses: usize,
    pub time: Duration,
}

#[derive(Default)]
pub struct Defragmenter {
    state: Mutex<State>,
    is_running: AtomicBool,
    /// The effort that writers owe. A step overpays, and the next writers go free.
    debt: AtomicI64,
    /// Writers do not consider a pass again before the pages have grown to this size, or the background has looked.
    next_look: AtomicUsize,
    /// The percentage of a thread that the background gives the running pass.
    share: AtomicUsize,
}

impl Defragmenter {
    pub fn totals(&self) -> Totals {
        self.state.lock().totals
    }

    /// As `INFO` has it: 0 between passes.
    pub fn running_share(&self) -> usize {
        if self.is_running.load(Relaxed) { self.share.load(Relaxed).max(1) } else { 0 }
    }

    fn begin_if_gaining(&self, least: usize) {
        let (mut state, surplus) = (self.state.lock(), surplus_bytes());
        state.stuck = state.stuck.min(surplus);
        if state.pass.is_none()
            && surplus - state.stuck >= least.max(1)
            && let Some(_compaction) = Compaction::begin()
        {
            let waiting = ShardId::all().map(ShardWalk::new).collect();
            state.pass = Some(Pass { _compaction, waiting, in_hand: 0, surplus_before: surplus, moved_bytes: 0 });
            self.debt.store(0, Relaxed);
            self.is_running.store(true, Relaxed);
        }
    }

    /// Takes a step on some shard and returns the effort, unless there is none to take right now.
    fn step(&self, txn: &mut Txn, settings: &Settings) -> Option<usize> {
        let mut walk = {
            let mut state = self.state.lock();
            let pass = state.pass.as_mut()?;
            let walk = pass.waiting.pop_front()?;
            pass.in_hand += 1;
            walk
        };
        let (mut done, started) = (Compacted::default(), Instant::now());
        let step = txn.compact(&mut walk, settings.active_defrag_max_scan_fields, &mut done);

        let mut state = self.state.lock();
        state.totals.hits += done.blocks.moved;
        state.totals.misses += done.blocks.left;
        state.totals.key_hits += done.keys_moved;
        state.totals.key_misses += done.keys_left;
        state.totals.time += started.elapsed();
        let pass = state.pass.as_mut().expect("a pass outlasts its steps");
        pass.in_hand -= 1;
        pass.moved_bytes += done.blocks.moved_bytes;
        match step {
            Step::More => pass.waiting.push_front(walk),
            Step::ShardInUse => pass.waiting.push_back(walk),
            Step::Finished => {}
        }
        if pass.in_hand == 0 && pass.waiting.is_empty() {
            let (before, moved_bytes) = (pass.surplus_before, pass.moved_bytes);
            self.end(&mut state);
            let surplus = surplus_bytes();
            // A surplus that is still there although much has moved is a new one.
            state.stuck = if surplus > before / 2 && moved_bytes < before / 16 { surplus } else { 0 };
        }
        (step != Step::ShardInUse).then(|| done.blocks.effort() + STEP_EFFORT)
    }

    fn end(&self, state: &mut State) {
        state.pass = None;
        self.is_running.store(false, Relaxed);
        self.next_look.store(0, Relaxed);
    }

    /// Has a writer do its share. The transaction holds no shard before or after.
    pub(crate) fn help(&self, txn: &mut Txn, settings: &Settings, limit: usize, incoming_bytes: usize) {
        let active = page_usage().active;
        if active.saturating_sub(limit) <= limit / MARGIN {
            return;
        }
        if !self.is_running.load(Relaxed) {
            if active > self.next_look.load(Relaxed) {
                self.next_look.store(active + limit / 256, Relaxed);
                self.begin_if_gaining(LEAST_GAIN.max(limit / WORTHWHILE));
            }
            return;
        }
        let owed = MOST_HELP.min(LEAST_HELP + incoming_bytes / 2) as i64;
        let (mut debt, mut paid) = (self.debt.fetch_add(owed, Relaxed) + owed, 0);
        while debt > 0
            && paid < MOST_HELP
            && let Some(effort) = self.step(txn, settings)
        {
            debt = self.debt.fetch_sub(effort as i64, Relaxed) - effort as i64;
            paid += effort;
        }
    }

    /// Begins a pass if the settings call for one. Returns the percentage of a thread that the running pass is due.
    pub fn plan(&self, settings: &Settings) -> usize {
        self.next_look.store(0, Relaxed);
        let mut state = self.state.lock();
        state.stuck -= state.stuck.div_ceil(256);
        if !settings.activedefrag {
            if state.pass.as_ref().is_some_and(|pass| pass.in_hand == 0) {
                self.end(&mut state);
            }
            return 0;
        }
        // The pace is that of the pass's start, unless the waste has grown since.
        let surplus = surplus_bytes().max(state.pass.as_ref().map_or(0, |pass| pass.surplus_before));
        drop(state);
        let used = page_usage().active.saturating_sub(surplus).max(1);
        let (lower, upper) = (settings.active_defrag_threshold_lower, settings.active_defrag_threshold_upper);
        let least_gain = settings.active_defrag_ignore_bytes.max(used / 100 * lower);
        if surplus >= least_gain {
            self.begin_if_gaining(least_gain);
        }
        let (least, most) = (settings.active_defrag_cycle_min, settings.active_defrag_cycle_max);
        let span = upper.saturating_sub(lower).max(1);
        let urgency = (surplus * 100 / used).saturating_sub(lower).min(span);
        self.share.store(least + most.saturating_sub(least) * urgency / span, Relaxed);
        self.running_share()
    }

    /// Advances the running pass for about `budget`. Returns whether there is more to do right now.
    pub fn advance(&self, txn: &mut Txn, settings: &Settings, budget: Duration) -> bool {
        let started = Instant::now();
        while self.step(txn, settings).is_some() {
            if started.elapsed() >= budget {
                return true;
            }
        }
        false
    }
}
