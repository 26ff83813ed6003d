//! The group as the engine's barrier: an entry is released when its batch is committed.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;

use ruddle_engine::barrier::{Barrier, Release, Round};
use ruddle_keyspace::EntryNumber;

use crate::Group;
use crate::reign::Reign;

#[derive(Default)]
pub struct Waiters {
    /// Without one, whatever is held is lost.
    reign: Option<Arc<Reign>>,
    for_entries: Vec<(EntryNumber, Waker)>,
    for_rounds: Vec<(Round, Waker)>,
}

fn take_up_to<T: Ord>(waiters: &mut Vec<(T, Waker)>, last: T) -> Vec<Waker> {
    waiters.extract_if(.., |(awaited, _)| *awaited <= last).map(|(_, waker)| waker).collect()
}

impl Barrier for Group {
    fn has_failed(&self) -> bool {
        self.waiters.lock().reign.is_none()
    }

    fn poll(&self, entry: EntryNumber, waker: &Waker) -> Release {
        let mut waiters = self.waiters.lock();
        if self.engine.gate.is_released(entry) {
            return Release::Released;
        }
        let Some(reign) = &waiters.reign else { return Release::Lost };
        if reign.is_hungry.swap(false, SeqCst) {
            reign.writes_wanted.notify_one();
        }
        waiters.for_entries.push((entry, waker.clone()));
        Release::Pending
    }

    fn poll_round(&self, round: Round, waker: &Waker) -> Release {
        let mut waiters = self.waiters.lock();
        if round <= self.engine.gate.clearance().round {
            return Release::Released;
        }
        let Some(reign) = &waiters.reign else { return Release::Lost };
        if waiters.for_rounds.is_empty() {
            reign.round_wanted.notify_one();
        }
        waiters.for_rounds.push((round, waker.clone()));
        Release::Pending
    }
}

impl Group {
    pub(crate) fn release(&self, entry: EntryNumber) {
        self.engine.keyspace.log().release(entry);
        let woken = take_up_to(&mut self.waiters.lock().for_entries, entry);
        woken.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn confirm(&self, round: Round) {
        self.engine.gate.confirm(round);
        let woken = take_up_to(&mut self.waiters.lock().for_rounds, round);
        woken.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn is_round_wanted(&self) -> bool {
        !self.waiters.lock().for_rounds.is_empty()
    }

    /// Says which reign works for those who wait. They all look again.
    pub(crate) fn set_barrier_reign(&self, reign: Option<Arc<Reign>>) {
        let old = std::mem::replace(&mut *self.waiters.lock(), Waiters { reign, ..Waiters::default() });
        old.for_entries.into_iter().for_each(|(_, waker)| waker.wake());
        old.for_rounds.into_iter().for_each(|(_, waker)| waker.wake());
    }
}
