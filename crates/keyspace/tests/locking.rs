//! Model-checks the locking rule: loom runs the real lock code under every interleaving of a few transactions, and
//! reports any deadlock, lost wake-up or overlapping access.

#[path = "../src/lock/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the model uses only part of the module")]
#[allow(clippy::reversed_empty_ranges, reason = "the model spins zero times")]
mod lock;

mod sync {
    pub use loom::hint::spin_loop;
    pub use loom::sync::atomic::AtomicU8;

    /// Spinning only repeats attempts that the model already covers.
    pub const SPINS: u32 = 0;

    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use lock::{Held, ShardId, Shards};
use loom::cell::Cell;
use loom::future::block_on;

/// Accounts, whose cells loom checks for accesses that no lock orders.
type Bank = Shards<Cell<i32>>;

const A: u64 = 0;
const B: u64 = 1;

fn transfer(held: &mut Held<Cell<i32>>, [from, to]: [ShardId; 2]) {
    held.get(from).set(held.get(from).get() - 1);
    held.get(to).set(held.get(to).get() + 1);
}

/// A command that knows its keys: all or nothing, and the global lock after a second failure.
fn command(bank: &Bank, keys: [u64; 2]) {
    let shards = keys.map(ShardId::from_low_bits);
    for _ in 0..2 {
        let mut held = Held::new(bank);
        let Some(&busy) = shards.iter().find(|&&shard| !held.try_lock(shard)) else {
            return transfer(&mut held, shards);
        };
        held.release();
        block_on(bank.released(busy));
    }
    script(bank, keys);
}

/// A script: the global lock first, then each shard as it is touched.
fn script(bank: &Bank, keys: [u64; 2]) {
    let (shards, mut held) = (keys.map(ShardId::from_low_bits), Held::new(bank));
    held.set_global_lock(Some(bank.global_lock.try_take().unwrap_or_else(|| block_on(bank.global_lock.take()))));
    for shard in shards {
        if !held.try_lock(shard) {
            block_on(held.lock(shard));
        }
    }
    transfer(&mut held, shards);
}

/// A client that joins the queue for the global lock and then disconnects.
fn quitter(bank: &Bank, _: [u64; 2]) {
    let _ = pin!(bank.global_lock.take()).poll(&mut Context::from_waker(Waker::noop()));
}

type Actor = (fn(&Bank, [u64; 2]), [u64; 2]);

fn check(preemptions: usize, actors: &'static [Actor], balance_of_b: i32) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let bank = Arc::new(Bank::new([A, B].into_iter().map(|_| Cell::new(0))));
        let spawn = |&(act, keys): &Actor| {
            let bank = Arc::clone(&bank);
            loom::thread::spawn(move || act(&bank, keys))
        };
        let threads: Vec<_> = actors[1..].iter().map(spawn).collect();
        actors[0].0(&bank, actors[0].1);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        let (mut held, shards) = (Held::new(&*bank), [A, B].map(ShardId::from_low_bits));
        assert!(shards.iter().all(|&shard| held.try_lock(shard)) && bank.global_lock.try_take().is_some());
        assert_eq!(shards.map(|shard| held.get(shard).get()), [-balance_of_b, balance_of_b]);
    });
}

#[test]
fn commands_that_lock_in_opposite_orders() {
    check(4, &[(command, [A, B]), (command, [B, A])], 0);
}

#[test]
fn a_script_against_a_command() {
    check(5, &[(script, [A, B]), (command, [B, A])], 0);
}

#[test]
fn two_scripts_against_a_command() {
    check(2, &[(script, [A, B]), (script, [B, A]), (command, [A, B])], 1);
}

#[test]
fn a_script_against_two_commands() {
    check(2, &[(script, [A, B]), (command, [B, A]), (command, [A, B])], 1);
}

#[test]
fn leaving_the_queue_passes_the_global_lock_on() {
    check(3, &[(script, [A, B]), (quitter, [A, B]), (script, [A, B])], 2);
}

#[test]
fn the_global_lock_is_first_come_first_served() {
    loom::model(|| {
        let bank = Bank::new(std::iter::empty());
        let holder = bank.global_lock.try_take();
        let (mut first, mut second) = (pin!(bank.global_lock.take()), pin!(bank.global_lock.take()));
        let context = &mut Context::from_waker(Waker::noop());
        assert!(first.as_mut().poll(context).is_pending() && second.as_mut().poll(context).is_pending());
        drop(holder);
        assert!(bank.global_lock.try_take().is_none() && second.as_mut().poll(context).is_pending());
        assert!(first.poll(context).is_ready());
        assert!(second.poll(context).is_ready());
    });
}
