//! Lists, the queue and the stream. Their final elements tell which writes happened, and in what order.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Checker, Kind};
use crate::groups::history::{KEYS, NULL, Number, Operation, Request, Step};

struct Sequence<'a> {
    writes: Vec<Option<&'a Operation>>,
    /// The place of each value, from 1.
    places: BTreeMap<Number, usize>,
}

impl Sequence<'_> {
    fn place_of(&self, write: &Operation) -> Option<usize> {
        self.places.get(&(write.id as Number)).copied()
    }
}

impl<'a> Checker<'a> {
    fn sequence(&mut self, name: &str, values: &[Number], is_write: impl Fn(&Request) -> bool) -> Sequence<'a> {
        let mut sequence = Sequence { writes: Vec::new(), places: BTreeMap::from([(NULL, 0)]) };
        for (place, &value) in (1..).zip(values) {
            let is_new = *sequence.places.entry(value).or_insert(place) == place;
            let write = self.writer(value).filter(|write| is_new && is_write(&write.request));
            if write.is_none() {
                let why = if is_new { "which was refused or never sent" } else { "for the second time" };
                self.report(Kind::Phantom, format!("{name} has #{value} at {place}, {why}"));
            }
            sequence.writes.push(write);
        }
        for write in self.history.iter().filter(|it| it.is_done() && is_write(&it.request)) {
            if sequence.place_of(write).is_none() {
                self.report(Kind::LostWrite, format!("{write} is not in {name}"));
            }
        }
        self.order.chain(sequence.writes.iter().flatten().copied());
        sequence
    }

    /// A push was told the length that it made.
    fn check_length(&mut self, push: &Operation, length: Number, sequence: &Sequence) {
        if let Some(place) = sequence.place_of(push).filter(|&place| place as Number != length) {
            self.report(Kind::Disorder, format!("{push} was told place {length}, and ends at {place}"));
        }
    }

    pub(super) fn lists(&mut self, last: &[Vec<Number>; KEYS]) {
        let lists: [_; KEYS] = std::array::from_fn(|key| {
            let pushes =
                |it: &Request| matches!(it, Request::Transaction(_, steps) if steps.contains(&Step::Push(key)));
            self.sequence(&format!("list {key}"), &last[key], pushes)
        });
        for transaction in self.history {
            let Request::Transaction(_, steps) = &transaction.request else { continue };
            let (mut kept, mut missing) = (false, false);
            for (at, &step) in steps.iter().enumerate() {
                match (step, transaction.number(at)) {
                    (Step::Push(key), Some(length)) => self.check_length(transaction, length, &lists[key]),
                    (Step::Push(key), None) if lists[key].place_of(transaction).is_some() => kept = true,
                    (Step::Push(_), None) => missing = true,
                    // No transaction reads a list after it has pushed to it.
                    (Step::Last(key), Some(value)) => {
                        let seen = lists[key].places.get(&value).filter(|_| value != transaction.id as Number);
                        self.place_read(transaction, seen.copied(), &lists[key].writes);
                    }
                    (Step::Last(_), None) => {}
                }
            }
            if kept && missing {
                self.report(Kind::Phantom, format!("only a part of {transaction} happened"));
            }
        }
    }

    pub(super) fn stream(&mut self, last: &[(Number, Number)]) {
        let values: Vec<_> = last.iter().map(|&(_, value)| value).collect();
        let entries = self.sequence("the stream", &values, |request| *request == Request::AddToStream);
        if let Some(pair) = last.windows(2).find(|pair| pair[0].0 >= pair[1].0) {
            self.report(Kind::Disorder, format!("the stream's ids do not rise at #{}", pair[1].1));
        }
        for (id, add) in self.answered(Request::AddToStream) {
            if entries.place_of(add).is_some_and(|place| last[place - 1].0 != id) {
                self.report(Kind::Disorder, format!("{add} ends with another id"));
            }
        }
    }

    /// The n-th pop takes the n-th element of the journal, so the pops are ordered like a counter's increments.
    pub(super) fn queue(&mut self, journal: &[Number], left: &[Number]) {
        let pushes = self.sequence("the journal", journal, |request| *request == Request::Enqueue);
        if !journal.ends_with(left) {
            return self.report(Kind::Disorder, "the queue is not the end of its journal".into());
        }
        let mut told = Vec::new();
        for (value, pop) in self.answered(Request::Dequeue).filter(|&(value, _)| value != NULL) {
            match pushes.places.get(&value) {
                Some(&place) => told.push((place as Number, pop)),
                None => self.report(Kind::Phantom, format!("{pop} took what does not count in the end")),
            }
        }
        let pops = self.fill_places(Request::Dequeue, journal.len() - left.len(), told);
        for (&push, &pop) in pushes.writes.iter().zip(&pops) {
            self.order.chain([push, pop].into_iter().flatten());
        }
        for (length, push) in self.answered(Request::Enqueue) {
            self.check_length(push, length, &pushes);
            let popped = popped_before(push).and_then(|count| usize::try_from(count).ok());
            self.place_read(push, popped, &pops);
        }
        self.empty_pops(&pushes.writes, &pops);
    }

    /// A pop that gave null stands between some n-th pop and the next push. It does not tell n. The largest that its
    /// time allows is the best choice, since that holds back the fewest pushes.
    fn empty_pops(&mut self, pushes: &[Option<&Operation>], pops: &[Option<&Operation>]) {
        let mut can_be_empty = vec![true; pushes.len() + 1];
        let mut popped_before_next_push = Number::MAX;
        for (n, push) in pushes.iter().enumerate().rev() {
            popped_before_next_push = push.and_then(popped_before).unwrap_or(popped_before_next_push);
            can_be_empty[n] = popped_before_next_push >= n as Number;
        }
        // Each n after which the queue can have been empty, and the earliest time for that.
        let mut chances = vec![(0, Duration::ZERO)];
        let mut earliest = Duration::ZERO;
        for (n, (push, pop)) in (1..).zip(pushes.iter().zip(pops)) {
            earliest = [push, pop].into_iter().flatten().map(|it| it.start).fold(earliest, Duration::max);
            chances.extend(can_be_empty[n].then_some((n, earliest)));
        }
        for (_, pop) in self.answered(Request::Dequeue).filter(|&(value, _)| value == NULL) {
            let (n, _) = chances[chances.partition_point(|&(_, earliest)| earliest <= pop.end) - 1];
            let (before, after) = (pops[..n].last().copied().flatten(), pushes.get(n).copied().flatten());
            self.order.chain([before, Some(pop), after].into_iter().flatten());
        }
    }
}

/// How many elements had been popped when this one was pushed, by the two lengths in its reply.
fn popped_before(push: &Operation) -> Option<Number> {
    Some(push.number(0)? - push.number(1)?)
}
