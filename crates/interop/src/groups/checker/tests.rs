use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::Kind::{self, *};
use super::check;
use crate::groups::history::Request::{self, *};
use crate::groups::history::Step::{Last, Push};
use crate::groups::history::{FinalState, NULL, Number, Operation, Outcome, Step, Via};

/// The start and end in milliseconds, the request and its outcome. Rows are numbered from 1.
type Row = (u64, u64, Request, Outcome);

const UNKNOWN: Outcome = Outcome::Unknown;
const REFUSED: Outcome = Outcome::Refused(String::new());

fn done<const N: usize>(numbers: [Number; N]) -> Outcome {
    Outcome::Done(numbers.into())
}

fn multi<const N: usize>(steps: [Step; N]) -> Request {
    Transaction(Via::Multi, steps.into())
}

fn kinds(rows: &[Row], last: &FinalState) -> Vec<Kind> {
    let operation = |(id, (start, end, request, outcome)): (usize, Row)| {
        let (start, end) = (Duration::from_millis(start), Duration::from_millis(end));
        Operation { id, node: 0, start, end, request, outcome }
    };
    let history: Vec<_> = (1..).zip(rows.iter().cloned()).map(operation).collect();
    Vec::from_iter(check(&history, last).iter().map(|violation| violation.kind).collect::<BTreeSet<_>>())
}

fn counter(value: Number) -> FinalState {
    FinalState { counters: [value, 0, 0], ..FinalState::default() }
}

fn register(value: Number) -> FinalState {
    FinalState { registers: [value, 0, 0], ..FinalState::default() }
}

fn lists(first: &[Number], second: &[Number]) -> FinalState {
    FinalState { lists: [first.into(), second.into(), Vec::new()], ..FinalState::default() }
}

fn queue(journal: &[Number], left: &[Number]) -> FinalState {
    FinalState { journal: journal.into(), queue: left.into(), ..FinalState::default() }
}

#[test]
fn a_counter_loses_nothing_and_is_read_fresh() {
    let first = (0, 1, Increment(0), done([1]));
    assert_eq!(kinds(&[first.clone(), (2, 3, ReadCounter(0), done([1]))], &counter(1)), []);
    assert_eq!(kinds(&[first.clone(), (2, 3, ReadCounter(0), done([0]))], &counter(1)), [StaleRead]);
    assert_eq!(kinds(&[first.clone(), (2, 3, ReadCounter(0), done([2]))], &counter(1)), [Phantom]);
    assert_eq!(kinds(&[first.clone(), (2, 3, Increment(0), done([1]))], &counter(1)), [LostWrite]);
    assert_eq!(kinds(&[first], &counter(0)), [LostWrite]);
}

#[test]
fn an_error_means_no_and_silence_means_maybe() {
    assert_eq!(kinds(&[(0, 1, Increment(0), REFUSED)], &counter(1)), [Phantom]);
    assert_eq!(kinds(&[(0, 1, Increment(0), UNKNOWN)], &counter(0)), []);
    let late = [(0, 1, Increment(0), UNKNOWN), (5, 6, ReadCounter(0), done([0])), (7, 8, ReadCounter(0), done([1]))];
    assert_eq!(kinds(&late, &counter(1)), []);
    assert_eq!(kinds(&[(0, 1, ReadCounter(0), done([1])), (2, 3, Increment(0), UNKNOWN)], &counter(1)), [Disorder]);
    assert_eq!(kinds(&[(0, 1, multi([Push(0)]), REFUSED)], &lists(&[1], &[])), [Phantom]);
    assert_eq!(kinds(&[(0, 1, NextId, Outcome::Malformed(String::new()))], &counter(0)), [Malformed]);
}

#[test]
fn a_register_never_goes_back() {
    let writes = [(0, 1, SetRegister(0), done([])), (2, 9, SetRegister(0), done([]))];
    let reads = |first, second| {
        let reads = [(3, 4, ReadRegister(0), done([first])), (5, 6, ReadRegister(0), done([second]))];
        kinds(&[writes.clone(), reads].concat(), &register(2))
    };
    assert_eq!(reads(1, 2), []);
    assert_eq!(reads(2, 1), [StaleRead]);
    assert_eq!(reads(NULL, 2), [StaleRead]);
    assert_eq!(reads(1, 7), [Phantom]);
    assert!(kinds(&writes, &register(1)).contains(&LostWrite));
    assert_eq!(kinds(&writes, &register(NULL)), [LostWrite]);
}

#[test]
fn transactions_are_atomic_and_isolated() {
    let both = (0, 9, multi([Push(0), Push(1)]), done([1, 1]));
    let reading = |seen| kinds(&[both.clone(), (0, 9, multi([Last(0), Last(1)]), done(seen))], &lists(&[1], &[1]));
    assert_eq!(reading([1, 1]), []);
    assert_eq!(reading([NULL, NULL]), []);
    assert_eq!(reading([1, NULL]), [Disorder]);
    assert_eq!(kinds(std::slice::from_ref(&both), &lists(&[1], &[])), [LostWrite]);
    assert_eq!(kinds(&[both], &lists(&[1, 1], &[1])), [Phantom]);
    assert_eq!(kinds(&[(0, 9, multi([Push(0), Push(1)]), UNKNOWN)], &lists(&[1], &[])), [Phantom]);

    let skew = [(0, 9, multi([Last(0), Push(1)]), done([NULL, 1])), (0, 9, multi([Last(1), Push(0)]), done([NULL, 1]))];
    assert_eq!(kinds(&skew, &lists(&[2], &[1])), [Disorder]);
    let overtaken = [(0, 9, multi([Push(0)]), done([1])), (0, 9, multi([Last(0), Push(0)]), done([NULL, 2]))];
    assert_eq!(kinds(&overtaken, &lists(&[1, 2], &[])), [Disorder]);
    assert_eq!(kinds(&[(0, 9, multi([Push(0)]), done([2]))], &lists(&[1], &[])), [Disorder]);
}

#[test]
fn a_queue_gives_each_element_once_and_in_order() {
    let pushes = [(0, 1, Enqueue, done([1, 1])), (2, 3, Enqueue, done([2, 2]))];
    let popping = |first, second, left: &[Number]| {
        kinds(&[pushes.clone(), [(4, 5, Dequeue, first), (6, 7, Dequeue, second)]].concat(), &queue(&[1, 2], left))
    };
    assert_eq!(popping(done([1]), done([2]), &[]), []);
    assert_eq!(popping(UNKNOWN, done([2]), &[]), []);
    assert_eq!(popping(done([2]), done([1]), &[]), [Disorder]);
    assert_eq!(popping(done([1]), done([1]), &[2]), [LostWrite]);
    assert_eq!(popping(done([1]), done([2]), &[2]), [LostWrite]);
    assert_eq!(popping(REFUSED, done([2]), &[]), [Phantom]);
    assert_eq!(popping(done([1]), done([NULL]), &[2]), [StaleRead]);
    let overlapping = [(0, 4, Enqueue, done([1, 1])), (2, 6, Dequeue, done([NULL]))];
    assert_eq!(kinds(&overlapping, &queue(&[1], &[1])), []);
}

#[test]
fn a_lock_has_one_holder_and_its_tokens_rise() {
    let after_grant = |rows: &[Row]| kinds(&[&[(10, 11, Acquire(0), done([50]))], rows].concat(), &counter(0));
    assert_eq!(after_grant(&[(12, 13, Release(0, 1), done([0])), (14, 15, Acquire(0), done([51]))]), []);
    assert_eq!(after_grant(&[(12, 13, Release(0, 1), UNKNOWN), (14, 15, Acquire(0), done([51]))]), []);
    assert_eq!(after_grant(&[(4000, 4001, Acquire(0), done([51])), (4002, 4003, Release(0, 1), done([-1]))]), []);
    assert_eq!(after_grant(&[(12, 13, Release(0, 1), REFUSED), (14, 15, Acquire(0), done([51]))]), [TwoHolders]);
    assert_eq!(after_grant(&[(12, 13, Release(0, 1), done([-1]))]), [LostWrite]);
    assert_eq!(after_grant(&[(4000, 4001, Acquire(0), done([49]))]), [Disorder]);
    assert_eq!(after_grant(&[(4000, 4001, Acquire(0), done([50]))]), [Disorder]);
    let both = [(4000, 4001, Acquire(0), done([51])), (4002, 4003, Release(0, 1), done([0]))];
    assert_eq!(after_grant(&both), [Disorder]);
}

#[test]
fn ids_and_stream_ids_rise() {
    let ids = |second| kinds(&[(0, 1, NextId, done([5])), (2, 3, NextId, done([second]))], &counter(0));
    assert_eq!([ids(6), ids(5), ids(4)], [vec![], vec![Disorder], vec![Disorder]]);
    let adds = [(0, 1, AddToStream, done([5])), (2, 3, AddToStream, done([6]))];
    let ending = |stream: &[_]| kinds(&adds, &FinalState { stream: stream.into(), ..FinalState::default() });
    assert_eq!(ending(&[(5, 1), (6, 2)]), []);
    assert_eq!(ending(&[(6, 2)]), [LostWrite]);
    assert_eq!(ending(&[(5, 1), (7, 2)]), [Disorder]);
}

/// Runs a request on a plain model, and gives its reply.
fn apply(state: &mut FinalState, id: usize, request: &Request) -> Vec<Number> {
    let push = |list: &mut Vec<Number>| {
        list.push(id as Number);
        list.len() as Number
    };
    match request {
        Increment(key) => {
            state.counters[*key] += 1;
            vec![state.counters[*key]]
        }
        ReadCounter(key) => vec![state.counters[*key]],
        SetRegister(key) => {
            state.registers[*key] = id as Number;
            Vec::new()
        }
        ReadRegister(key) => vec![state.registers[*key]],
        Transaction(_, steps) => Vec::from_iter(steps.iter().map(|&step| match step {
            Push(key) => push(&mut state.lists[key]),
            Last(key) => state.lists[key].last().copied().unwrap_or(NULL),
        })),
        Enqueue => vec![push(&mut state.journal), push(&mut state.queue)],
        Dequeue if state.queue.is_empty() => vec![NULL],
        Dequeue => vec![state.queue.remove(0)],
        other => unreachable!("the model has no {other:?}"),
    }
}

/// A valid history, with overlapping operations of which some have no reply.
fn simulate(rng: &mut Rng, requests: &[Request], length: usize) -> (Vec<Row>, FinalState) {
    let mut state = FinalState::default();
    let mut rows = Vec::new();
    for id in 1..=length {
        let (request, moment) = (rng.choice(requests).unwrap().clone(), 100 + 10 * id as u64);
        let outcome = match rng.u8(..10) {
            0 => REFUSED,
            1 => UNKNOWN,
            2 => {
                apply(&mut state, id, &request);
                UNKNOWN
            }
            _ => Outcome::Done(apply(&mut state, id, &request)),
        };
        rows.push((moment - rng.u64(..30), moment + rng.u64(..30), request, outcome));
    }
    (rows, state)
}

fn families() -> [Vec<Request>; 4] {
    [
        vec![Increment(0), ReadCounter(0)],
        vec![SetRegister(0), ReadRegister(0)],
        vec![
            multi([Push(0), Push(1)]),
            multi([Last(0), Last(1)]),
            multi([Last(1), Push(0)]),
            multi([Last(0), Push(0)]),
        ],
        vec![Enqueue, Dequeue, Dequeue],
    ]
}

#[test]
fn a_long_valid_history_passes() {
    let (rows, last) = simulate(&mut Rng::with_seed(1), &families().concat(), 50_000);
    assert_eq!(kinds(&rows, &last), []);
}

/// Tries every order of the rows that are `left`.
fn has_valid_order(rows: &[Row], left: &[usize], state: &FinalState, last: &FinalState) -> bool {
    let awaited = || left.iter().map(|&at| &rows[at]).filter(|row| matches!(row.3, Outcome::Done(_)));
    if awaited().count() == 0 && state == last {
        return true;
    }
    left.iter().any(|&at| {
        let (start, _, request, outcome) = &rows[at];
        let mut state = state.clone();
        let reply = Outcome::Done(apply(&mut state, at + 1, request));
        let rest: Vec<_> = left.iter().copied().filter(|&other| other != at).collect();
        awaited().all(|other| other.1 >= *start)
            && [UNKNOWN, reply].contains(outcome)
            && has_valid_order(rows, &rest, &state, last)
    })
}

#[test]
fn it_agrees_with_a_search_of_all_orders() {
    let mut rng = Rng::with_seed(2);
    let mut invalid = 0;
    for requests in families().iter().cycle().take(4000) {
        let (mut rows, last) = simulate(&mut rng, requests, 6);
        let row = &mut rows[rng.usize(..6)];
        match &mut row.3 {
            Outcome::Done(numbers) if !numbers.is_empty() && rng.bool() => numbers[0] = rng.i128(0..=6),
            _ => {
                row.0 = rng.u64(50..220);
                row.1 = row.0 + rng.u64(..20);
            }
        }
        let all: Vec<_> = (0..rows.len()).collect();
        let is_valid = has_valid_order(&rows, &all, &FinalState::default(), &last);
        assert_eq!(kinds(&rows, &last).is_empty(), is_valid, "{rows:?} {last:?}");
        invalid += usize::from(!is_valid);
    }
    assert!((1000..3000).contains(&invalid), "{invalid}");
}
