//! The threads that serve connections.

mod rest;
pub mod rounds;
mod watchdog;
mod yielding;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use rounds::Rounds;
use watchdog::Watchdog;
pub use yielding::{let_others_run, yield_now};

/// How long a thread that has stood in for a worker waits for more such work. Those that wait take turns, so with a
/// longer time a little work would keep all of them alive, each with its own caches.
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(200);

/// A worker that runs out of work offers its core to others before it sleeps, unless it is the last one awake.
///
/// Asleep, it would be woken for each single request. Where it shares a core with the client, each waking would
/// interrupt that client, and the two would take turns request by request. Those that are awake watch the sockets
/// meanwhile. On a core that nobody else wants, the offer is over at once.
pub fn start(threads: usize, trim_allocator: fn()) -> io::Result<Runtime> {
    let rounds = Arc::new(Rounds::new(threads));
    let watchdog = Arc::new(Watchdog::new(threads, Arc::clone(&rounds)));
    let (on_start, on_park, on_unpark) = (Arc::clone(&watchdog), Arc::clone(&watchdog), Arc::clone(&watchdog));
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("ruddle-worker")
        .thread_keep_alive(SPARE_THREAD_LIFE)
        .on_thread_start(move || on_start.watch_this_thread())
        .on_thread_park(move || {
            if on_park.note_sleep() > 0 {
                std::thread::yield_now();
            }
        })
        .on_thread_unpark(move || on_unpark.note_waking())
        .enable_all()
        .build()?;
    rounds.start(runtime.handle());
    runtime.spawn(rest::rest_when_quiet(trim_allocator));
    // A lone worker has nobody to stand in for it.
    if threads > 1 {
        watchdog.start(runtime.handle())?;
    }
    Ok(runtime)
}

/// Does work that may take long on a worker, whose connections another thread serves meanwhile.
pub fn run_blocking(work: &mut dyn FnMut()) {
    rounds::break_up_own();
    tokio::task::block_in_place(work);
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tokio::time::sleep;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    #[test]
    fn timers_and_tasks_that_yielded_go_on_while_a_worker_is_held_up() {
        let runtime = start(3, || {}).unwrap();
        for _ in 0..10 {
            let ((done, dones), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
            let timer_done = done.clone();
            runtime.spawn(async move {
                sleep(Duration::from_millis(20)).await;
                timer_done.send(()).unwrap();
            });
            runtime.spawn(async move {
                // By then all workers sleep, and the timer wakes only one. The new task is the next that it runs.
                sleep(Duration::from_millis(10)).await;
                tokio::spawn(async move { released.recv() });
                yield_now().await;
                done.send(()).unwrap();
            });
            let went_on = [(); 2].map(|()| dones.recv_timeout(PATIENCE).is_ok());
            drop(release);
            assert_eq!(went_on, [true; 2]);
        }
    }
}
