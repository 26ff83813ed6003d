//! Counters, registers and ids.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Checker, Kind};
use crate::groups::history::{Key, NULL, Number, Operation, Request};

/// The time in which a register surely had a value, if `first_end` is the earlier. Otherwise it had the value at some
/// moment between the two.
#[derive(Clone, Copy)]
struct Zone {
    first_end: Duration,
    last_start: Duration,
}

impl Zone {
    fn of(operation: &Operation) -> Self {
        Self { first_end: operation.deadline(), last_start: operation.start }
    }

    fn include(&mut self, read: &Operation) {
        self.first_end = self.first_end.min(read.end);
        self.last_start = self.last_start.max(read.start);
    }
}

impl Checker<'_> {
    pub(super) fn counter(&mut self, key: Key, last: Number) {
        let Some(total) = usize::try_from(last).ok().filter(|&total| total <= self.history.len()) else {
            return self.report(Kind::Phantom, format!("counter {key} ends at {last}"));
        };
        let increments = self.fill_places(Request::Increment(key), total, self.answered(Request::Increment(key)));
        for (value, read) in self.answered(Request::ReadCounter(key)) {
            self.place_read(read, usize::try_from(value).ok(), &increments);
        }
    }

    /// `SET` does not tell what it replaced, so the order of the values comes from their zones. A must precede B if
    /// A's first end is before B's last start. Unless the reverse holds too, which no order could mend, the sum of A's
    /// two times is then the smaller. So sorting by that sum finds a valid order if there is one.
    pub(super) fn register(&mut self, key: Key, last: Number) {
        let write_of =
            |checker: &Self, value| checker.writer(value).filter(|it| it.request == Request::SetRegister(key));
        let mut zones: BTreeMap<_, _> =
            self.all(Request::SetRegister(key)).filter(|it| it.is_done()).map(|it| (it.id, Zone::of(it))).collect();
        for (value, read) in self.answered(Request::ReadRegister(key)) {
            if let Some(write) = write_of(self, value) {
                zones.entry(write.id).or_insert(Zone::of(write)).include(read);
            }
        }
        let mut zones: Vec<_> = zones.into_iter().collect();
        zones.sort_by_key(|(_, zone)| zone.first_end + zone.last_start);
        let mut writes: Vec<_> = zones.iter().map(|(id, _)| &self.history[id - 1]).collect();

        match write_of(self, last) {
            Some(survivor) => {
                writes.retain(|write| write.id != survivor.id);
                if let Some(later) = writes.iter().find(|it| it.is_done() && it.start > survivor.deadline()) {
                    self.report(Kind::LostWrite, format!("{later}, but the register ends with {survivor}"));
                }
                writes.push(survivor);
            }
            None if last != NULL => self.report(Kind::Phantom, format!("register {key} ends with {last}")),
            None if !writes.is_empty() => self.report(Kind::LostWrite, format!("register {key} ends empty")),
            None => {}
        }

        self.order.chain(writes.iter().copied());
        let places: BTreeMap<_, _> = writes.iter().map(|it| it.id as Number).zip(1..).chain([(NULL, 0)]).collect();
        let writes: Vec<_> = writes.into_iter().map(Some).collect();
        for (value, read) in self.answered(Request::ReadRegister(key)) {
            self.place_read(read, places.get(&value).copied(), &writes);
        }
    }

    pub(super) fn ids(&mut self) {
        let ids = self.rising(self.answered(Request::NextId).collect());
        self.order.chain(ids);
    }

    /// Sorts operations by the numbers that they were given, of which no two may be equal.
    pub(super) fn rising<'a>(&mut self, mut given: Vec<(Number, &'a Operation)>) -> Vec<&'a Operation> {
        given.sort_by_key(|&(number, _)| number);
        for pair in given.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            self.report(Kind::Disorder, format!("{} and {} got the same number", pair[0].1, pair[1].1));
        }
        given.into_iter().map(|(_, operation)| operation).collect()
    }
}
