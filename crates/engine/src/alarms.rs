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

/// No alarm is set further ahead, so that one which nobody needs any more does not linger.
const LATEST_ALARM_MS: i64 = 10_000;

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
            self.by_time.remove(&(*set, key.clone()));
            *set = time;
            self.by_time.insert((time, key));
        }
    }

    fn take_due(&mut self, now: UnixMs) -> Option<Key> {
        if self.earliest() > now {
            return None;
        }
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}

#[derive(Default)]
pub struct Alarms {
    timetable: Mutex<Timetable>,
    ringer: AtomicWaker,
}

impl Alarms {
    /// `time` is by the steady clock.
    pub fn set(&self, db: DbIndex, key: &[u8], time: UnixMs) {
        let time = time.min(UnixMs(steady_now().0 + LATEST_ALARM_MS));
        let mut timetable = self.timetable.lock();
        let is_first = time < timetable.earliest();
        timetable.set((db, key.into()), time);
        drop(timetable);
        if is_first {
            self.ringer.wake();
        }
    }

    pub(crate) fn take_due(&self, now: UnixMs) -> Option<Key> {
        self.timetable.lock().take_due(now)
    }

    /// Some of a database's keys that have an alarm, the earliest first.
    pub fn keys(&self, db: DbIndex, most: usize) -> Vec<Arc<[u8]>> {
        let timetable = self.timetable.lock();
        timetable.by_time.iter().take(most).filter(|(_, key)| key.0 == db).map(|(_, key)| Arc::clone(&key.1)).collect()
    }

    pub fn earliest(&self) -> UnixMs {
        self.timetable.lock().earliest()
    }

    /// Is ready once there is an alarm before `time`.
    pub fn poll_before(&self, time: UnixMs, waker: &Waker) -> Poll<()> {
        self.ringer.register(waker);
        if self.earliest() < time { Poll::Ready(()) } else { Poll::Pending }
    }
}
