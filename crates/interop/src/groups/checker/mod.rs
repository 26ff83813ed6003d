//! Decides whether a history is strictly serializable, in about linear time.
//!
//! In general that takes a search. Here the requests are chosen so that the data tells the order of each key's writes:
//! a counter by its values, a list by its elements, a lock by its tokens. A read names the write that it saw, so it
//! stands between that write and the next. What is left is to see whether all these orders, joined by the transactions
//! that span keys, fit into the times at which the operations ran.

mod locks;
mod order;
mod sequences;
mod strings;
#[cfg(test)]
mod tests;

use std::fmt;

use super::history::{FinalState, KEYS, Number, Operation, Outcome, Request};
use order::Order;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    LostWrite,
    StaleRead,
    /// A value was seen, or stayed, that no write which counts can explain.
    Phantom,
    /// No order of the operations agrees with their replies and times.
    Disorder,
    TwoHolders,
    Malformed,
    /// Members at the same place in the log hold different data.
    Divergence,
}

#[derive(Debug)]
pub struct Violation {
    pub kind: Kind,
    pub evidence: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}: {}", self.kind, self.evidence)
    }
}

/// `history` holds the operations in the order of their ids, with none left out.
pub fn check(history: &[Operation], last: &FinalState) -> Vec<Violation> {
    let mut checker = Checker { history, order: Order::new(history.len()), violations: Vec::new() };
    for operation in history.iter().filter(|it| matches!(it.outcome, Outcome::Malformed(_))) {
        checker.report(Kind::Malformed, operation.to_string());
    }
    for key in 0..KEYS {
        checker.counter(key, last.counters[key]);
        checker.register(key, last.registers[key]);
        checker.lock(key);
    }
    checker.lists(&last.lists);
    checker.queue(&last.journal, &last.queue);
    checker.stream(&last.stream);
    checker.ids();
    checker.violations.extend(checker.order.violations(history));
    checker.violations
}

struct Checker<'a> {
    history: &'a [Operation],
    order: Order,
    violations: Vec<Violation>,
}

impl<'a> Checker<'a> {
    fn report(&mut self, kind: Kind, evidence: String) {
        self.violations.push(Violation { kind, evidence });
    }

    fn all(&self, request: Request) -> impl Iterator<Item = &'a Operation> + use<'a> {
        self.history.iter().filter(move |operation| operation.request == request)
    }

    /// The operations that were answered, each with the first number of its reply.
    fn answered(&self, request: Request) -> impl Iterator<Item = (Number, &'a Operation)> + use<'a> {
        self.all(request).filter_map(|operation| Some((operation.number(0)?, operation)))
    }

    /// The operation that wrote a value, unless it is known not to have happened.
    fn writer(&self, value: Number) -> Option<&'a Operation> {
        self.history.get(usize::try_from(value).ok()?.checked_sub(1)?).filter(|writer| !writer.is_refused())
    }

    /// Orders writes that are all alike, such as increments, of which `total` happened. Those with a reply have told
    /// their place, from 1. The others fill the gaps, and it is never worse to give an earlier gap to the earlier one.
    fn fill_places(
        &mut self,
        request: Request,
        total: usize,
        told: impl IntoIterator<Item = (Number, &'a Operation)>,
    ) -> Vec<Option<&'a Operation>> {
        let mut places = vec![None; total];
        for (place, operation) in told {
            match usize::try_from(place - 1).ok().and_then(|at| places.get_mut(at)) {
                Some(free @ None) => *free = Some(operation),
                Some(Some(other)) => self.report(Kind::LostWrite, format!("{other} and {operation} have one place")),
                None => self.report(Kind::LostWrite, format!("{operation}, but only {total} count in the end")),
            }
        }
        let mut unknown: Vec<_> = self.all(request.clone()).filter(|it| it.outcome == Outcome::Unknown).collect();
        unknown.sort_by_key(|operation| operation.start);
        let mut unknown = unknown.into_iter();
        for place in places.iter_mut().filter(|place| place.is_none()) {
            *place = unknown.next();
        }
        if let Some(at) = places.iter().position(Option::is_none) {
            self.report(Kind::Phantom, format!("no {request:?} can have been number {} of {total}", at + 1));
        }
        self.order.chain(places.iter().flatten().copied());
        places
    }

    /// Puts a read after the first `seen` writes, and before the others.
    fn place_read(&mut self, read: &Operation, seen: Option<usize>, writes: &[Option<&Operation>]) {
        let Some(seen) = seen.filter(|&seen| seen <= writes.len()) else {
            return self.report(Kind::Phantom, format!("{read} saw a write that does not count in the end"));
        };
        let before = writes[..seen].last().copied().flatten();
        let after = writes.get(seen).copied().flatten();
        self.order.chain([before, Some(read), after].into_iter().flatten());
    }
}
