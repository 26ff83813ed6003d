//! Serving the connections that are ready together: read all, prefetch their keys, run all, write all.
//!
//! A connection that waits for a short request leaves its task asleep and takes a [`Seat`]. When its socket is ready, one
//! of a few *runners* serves it in a *round* with the others. That spares each request the scheduler, and lets the cache
//! misses of different connections overlap. Our code and the kernel's each stay in the cache. And a client on the same
//! machine is woken once for the round, where it would fall asleep between one reply and the next.
//!
//! A round is only a short cut. After any step a connection's own task can take over, and does so if anything has to be
//! waited for. So a round that is held up by a slow command is *broken up*, by waking the tasks of its seats.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::task::{Context, Poll, Waker};
use std::thread::{self, ThreadId};

use arrayvec::ArrayVec;
use parking_lot::Mutex;
use ruddle_keyspace::{DbIndex, Keyspace, Lookahead};
use ruddle_types::table::KeyHash;
use tokio::runtime::Handle;
use tokio::task::coop::unconstrained;

/// A larger round is served in parts, since each seat holds a buffer meanwhile.
pub const MOST_SEATS: usize = Lookahead::KEYS;

thread_local! {
    static OF_THIS_THREAD: OnceCell<Arc<Rounds>> = const { OnceCell::new() };
}

/// Where a connection waits for a round. A step does nothing if the connection is not there, or not ready for it.
pub trait Seat: Send + Sync {
    fn keyspace(&self) -> &Keyspace;

    /// Reads. If `wants_key`, it names the key of a lone request.
    fn receive(&self, wants_key: bool) -> Option<(DbIndex, KeyHash)>;

    fn run(&self);

    /// Writes, and has the seat [queued](queue) again when more can be read.
    fn send(&self);

    /// Whether the connection needs its task, or the task has found it in use.
    fn wants_task(&self) -> bool;

    fn wake_task(&self);
}

pub struct Rounds {
    queue: Mutex<Queue>,
    /// What each runner is serving, unless that is a single seat.
    running: Box<[Mutex<Option<Arc<Round>>>]>,
}

#[derive(Default)]
struct Queue {
    seats: VecDeque<Arc<dyn Seat>>,
    /// The runners that sleep, and those that were woken and have not taken their share of the seats yet.
    asleep: Vec<Waker>,
    woken: usize,
}

struct Round {
    seats: Vec<Arc<dyn Seat>>,
    thread: ThreadId,
    /// Whether the watchdog has seen it before.
    is_overdue: AtomicBool,
    /// Whether it has been broken up. Nobody watches it then, so its runner must begin no other step.
    is_broken: AtomicBool,
}

/// A task that only [`queue`] wakes.
struct Runner {
    rounds: Arc<Rounds>,
    number: usize,
    has_slept: bool,
}

impl Future for Runner {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if self.has_slept {
            self.rounds.serve_share(self.number);
        }
        self.has_slept = true;
        self.rounds.queue.lock().asleep.push(context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Runner {
    /// The runtime is ending, and the wakers in the queue would keep it alive.
    fn drop(&mut self) {
        let queue = std::mem::take(&mut *self.rounds.queue.lock());
        drop(queue);
    }
}

/// Has a seat served whose socket is ready. The first few wake a runner each, so that all workers get their share.
pub fn queue(seat: Arc<dyn Seat>) {
    let mut seat = Some(seat);
    // A thread that is ending may still close sockets.
    _ = OF_THIS_THREAD.try_with(|rounds| {
        let Some(rounds) = rounds.get() else { return };
        let mut queue = rounds.queue.lock();
        let runner = queue.asleep.pop();
        queue.woken += usize::from(runner.is_some());
        if queue.woken > 0 {
            queue.seats.extend(seat.take());
        }
        drop(queue);
        if let Some(waker) = runner {
            waker.wake();
        }
    });
    if let Some(seat) = seat {
        seat.wake_task();
    }
}

/// Breaks up the round that the calling thread is serving, if any.
pub(super) fn break_up_own() {
    let thread = thread::current().id();
    if let Some(rounds) = OF_THIS_THREAD.with(|rounds| rounds.get().cloned()) {
        rounds.break_up(|round| round.thread == thread);
    }
}

impl Rounds {
    pub(super) fn new(runners: usize) -> Self {
        Self { queue: Mutex::default(), running: (0..runners).map(|_| Mutex::default()).collect() }
    }

    pub(super) fn adopt_this_thread(self: &Arc<Self>) {
        OF_THIS_THREAD.with(|rounds| _ = rounds.set(Arc::clone(self)));
    }

    pub(super) fn start(self: &Arc<Self>, runtime: &Handle) {
        for number in 0..self.running.len() {
            // A runner's turn is bounded by its share, and the scheduler's budget would only cut it short.
            runtime.spawn(unconstrained(Runner { rounds: Arc::clone(self), number, has_slept: false }));
        }
    }

    fn serve_share(&self, runner: usize) {
        let mut queue = self.queue.lock();
        let len = queue.seats.len().div_ceil(queue.woken.max(1));
        queue.woken = queue.woken.saturating_sub(1);
        if len <= 1 {
            let seat = queue.seats.pop_front();
            drop(queue);
            return serve(seat.as_slice(), &AtomicBool::new(false));
        }
        let (seats, thread) = (queue.seats.drain(..len).collect(), thread::current().id());
        drop(queue);
        let round = Arc::new(Round { seats, thread, is_overdue: false.into(), is_broken: false.into() });
        *self.running[runner].lock() = Some(Arc::clone(&round));
        serve(&round.seats, &round.is_broken);
        *self.running[runner].lock() = None;
    }

    /// Breaks up the rounds that were being served at the last call too.
    pub(super) fn break_up_overdue(&self) {
        self.break_up(|round| round.is_overdue.swap(true, Relaxed));
    }

    fn break_up(&self, is_chosen: impl Fn(&Round) -> bool) {
        for running in &self.running {
            let Some(round) = running.lock().take_if(|round| is_chosen(round)) else { continue };
            round.is_broken.store(true, Relaxed);
            round.seats.iter().for_each(|seat| seat.wake_task());
        }
    }
}

fn serve(seats: &[Arc<dyn Seat>], is_broken: &AtomicBool) {
    let part_len = seats.len().div_ceil(seats.len().div_ceil(MOST_SEATS).max(1)).max(1);
    let is_finished = seats.chunks(part_len).try_for_each(|part| serve_part(part, is_broken)).is_continue();
    // A task says that it wants its connection and then tries the lock. We have unlocked, and now look.
    fence(SeqCst);
    // Not sooner: the task that a worker wakes last is one that no other worker can take over.
    for seat in seats.iter().filter(|seat| !is_finished || seat.wants_task()) {
        seat.wake_task();
    }
}

fn serve_part(seats: &[Arc<dyn Seat>], is_broken: &AtomicBool) -> ControlFlow<()> {
    let go_on = || if is_broken.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let (mut keys, mut has_key, mut place) = (ArrayVec::<_, MOST_SEATS>::new(), [false; MOST_SEATS], None);
    for (seat, has_key) in seats.iter().zip(&mut has_key) {
        go_on()?;
        if let Some((db, key)) = seat.receive(seats.len() > 1) {
            // They are only prefetched, so those of another database do no harm.
            place.get_or_insert_with(|| (seat.keyspace(), db));
            keys.push(key);
            *has_key = true;
        }
    }
    let mut lookahead = place.map(|(keyspace, db)| Lookahead::new(keyspace, db, &keys));
    for (seat, has_key) in seats.iter().zip(has_key) {
        if let Some(lookahead) = lookahead.as_mut().filter(|_| has_key) {
            lookahead.advance();
        }
        go_on()?;
        seat.run();
    }
    for seat in seats {
        go_on()?;
        seat.send();
    }
    ControlFlow::Continue(())
}
