//! Times at which a key needs a look although it has not changed: a lease ends, or one is to be renewed.
//!
//! They go by the steady clock, so that setting the system's does not hold them up.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::task::{Poll, Waker};

use atomic_waker::AtomicWaker;
use parking_lot::Mutex;
use ruddle_keyspace::{DbIndex, steady_now};
use ruddle_types::UnixMs;

use super::{Context, Engine, Session};

/// No alarm is set further ahead, so that one which nobody needs any more does not linger.
const LATEST_ALARM_MS: i64 = 10_000;

/// How many are rung before the thread's connections get a turn.
const BATCH: usize = 128;

type Key = (DbIndex, Arc<[u8]>);

/// A key has one alarm, the earliest that was asked for.
#[derive(Default)]
struct Timetable {
    by_key: HashMap<Key, UnixMs>,
    by_time: BTreeSet<(UnixMs, Key)>,
}

impl Timetable {
    fn earliest(&self) -> UnixMs {
        self.by_time.first().map_or(UnixMs::MAX, |(time, _)| *time)
    }

    fn set(&mut self, key: Key, time: UnixMs) {
        let set = self.by_key.entry(key.clone()).or_insert(UnixMs::MAX);
        if time < *set {
            self.by_time.remove(&(std::mem::replace(set, time), key.clone()));
            self.by_time.insert((time, key));
        }
    }

    fn take_due(&mut self, now: UnixMs) -> Option<Key> {
        let (_, key) = (self.earliest() <= now).then(|| self.by_time.pop_first())??;
        self.by_key.remove(&key);
        Some(key)
    }
}

#[derive(Default)]
pub(super) struct Alarms {
    timetable: Mutex<Timetable>,
    ringer: AtomicWaker,
}

impl Context<'_> {
    /// Has a key's waiters tried again, and its kept leases renewed, by that time. Whoever needs more must ask anew.
    pub(crate) fn set_alarm(&self, key: &[u8], time: UnixMs) {
        self.set_steady_alarm(key, UnixMs(steady_now().0.saturating_add(time.0.saturating_sub(self.db.now().0))));
    }

    /// The same, for a time by the steady clock.
    pub(crate) fn set_steady_alarm(&self, key: &[u8], time: UnixMs) {
        let time = time.min(UnixMs(steady_now().0 + LATEST_ALARM_MS));
        let mut timetable = self.engine.alarms.timetable.lock();
        let is_first = time < timetable.earliest();
        timetable.set((self.db.db(), key.into()), time);
        drop(timetable);
        if is_first {
            self.engine.alarms.ringer.wake();
        }
    }
}

impl Engine {
    /// Rings some alarms that are due, and returns the steady time of the next.
    pub fn ring_alarms(&self, session: &mut Session) -> UnixMs {
        let now = steady_now();
        for (db, key) in std::iter::from_fn(|| self.alarms.timetable.lock().take_due(now)).take(BATCH) {
            self.with_context(session, |cx| {
                cx.db.select(db);
                if cx.db.lock_shard_of(&key).is_err() {
                    return cx.set_alarm(&key, UnixMs(cx.db.now().0 + 1));
                }
                cx.renew_kept_leases(&key);
                cx.db.wake_waiters(&key);
            });
        }
        self.alarms.timetable.lock().earliest()
    }

    /// Is ready once there is an alarm before `time`.
    pub fn poll_alarm_before(&self, time: UnixMs, waker: &Waker) -> Poll<()> {
        self.alarms.ringer.register(waker);
        if self.alarms.timetable.lock().earliest() < time { Poll::Ready(()) } else { Poll::Pending }
    }
}
