//! What the clients of a run asked, when, and what they were told.

use std::fmt;
use std::time::Duration;

/// An operation's number, from 1. It is also the value that the operation writes, so a value names its writer.
pub type Id = usize;

/// Which of the few counters, registers, lists or locks.
pub type Key = usize;
pub const KEYS: usize = 3;

/// Longer than a failover, so that locks are held across one.
pub const LEASE: Duration = Duration::from_secs(3);

/// A reply, or a part of one. It is wide enough for a stream's id.
pub type Number = i128;
pub const NULL: Number = 0;
pub const RELEASED: Number = 0;

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Increment(Key),
    ReadCounter(Key),
    SetRegister(Key),
    ReadRegister(Key),
    /// Gives a number for each step.
    Transaction(Via, Vec<Step>),
    /// Pushes to the queue, and to a journal that nobody pops. Gives the length of the journal, then of the queue.
    Enqueue,
    Dequeue,
    Acquire(Key),
    /// Gives up what the named operation acquired.
    Release(Key, Id),
    NextId,
    /// Deletes the key of the ids, after which they must still rise.
    ForgetId,
    AddToStream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Multi,
    Script,
    /// The first step runs under `WATCH`, and the rest in `MULTI`.
    Watch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Gives the list's new length.
    Push(Key),
    /// Gives the list's last element.
    Last(Key),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done(Vec<Number>),
    /// An error: it did not happen, and never will.
    Refused(String),
    /// No reply: it may have happened, or happen at any later time.
    Unknown,
    /// A reply that the request cannot have.
    Malformed(String),
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub id: Id,
    pub node: usize,
    pub start: Duration,
    /// When the client had its reply, or gave up.
    pub end: Duration,
    pub request: Request,
    pub outcome: Outcome,
}

/// The data after the last operation, read in one transaction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FinalState {
    pub counters: [Number; KEYS],
    pub registers: [Number; KEYS],
    pub lists: [Vec<Number>; KEYS],
    pub journal: Vec<Number>,
    pub queue: Vec<Number>,
    /// Each entry's id and value.
    pub stream: Vec<(Number, Number)>,
}

impl Request {
    pub const NAMES: [&str; 14] = [
        "INCR",
        "GET of a counter",
        "SET",
        "GET of a register",
        "MULTI",
        "EVAL",
        "WATCH",
        "RPUSH to the queue",
        "BLPOP",
        "LOCK.ACQUIRE",
        "LOCK.RELEASE",
        "ID.NEXT",
        "DEL of the ids",
        "XADD",
    ];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Increment(_) => 0,
            Self::ReadCounter(_) => 1,
            Self::SetRegister(_) => 2,
            Self::ReadRegister(_) => 3,
            Self::Transaction(Via::Multi, _) => 4,
            Self::Transaction(Via::Script, _) => 5,
            Self::Transaction(Via::Watch, _) => 6,
            Self::Enqueue => 7,
            Self::Dequeue => 8,
            Self::Acquire(_) => 9,
            Self::Release(..) => 10,
            Self::NextId => 11,
            Self::ForgetId => 12,
            Self::AddToStream => 13,
        }]
    }
}

impl Operation {
    /// One of the numbers in the reply, if there was a reply.
    pub fn number(&self, at: usize) -> Option<Number> {
        match &self.outcome {
            Outcome::Done(numbers) => numbers.get(at).copied(),
            _ => None,
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.outcome, Outcome::Done(_))
    }

    /// Whether it was answered, and changed nothing.
    pub fn is_read(&self) -> bool {
        match &self.request {
            _ if !self.is_done() => false,
            Request::ReadCounter(_) | Request::ReadRegister(_) => true,
            Request::Transaction(_, steps) => steps.iter().all(|step| matches!(step, Step::Last(_))),
            Request::Dequeue | Request::Acquire(_) | Request::ForgetId => self.number(0) == Some(NULL),
            Request::Release(..) => self.number(0) != Some(RELEASED),
            _ => false,
        }
    }

    pub fn is_acknowledged_write(&self) -> bool {
        self.is_done() && !self.is_read()
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.outcome, Outcome::Refused(_))
    }

    /// The last moment at which it can have taken effect.
    pub fn deadline(&self) -> Duration {
        if self.is_done() { self.end } else { Duration::MAX }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { id, node, start, end, request, outcome } = self;
        let (start, end) = (start.as_secs_f64(), end.as_secs_f64());
        write!(out, "#{id} {request:?} on node {node}, {start:.4} to {end:.4} s: {outcome:?}")
    }
}
