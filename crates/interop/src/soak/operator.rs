//! What an operator does to running servers.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::clients::{reply, words};
use super::node::Node;
use super::run::{HANG, Run};
use crate::differential::pick;

/// The chores of every deployment, each with how often it comes in a deck. `a|b` is one of the two.
const CHORES: &[(usize, &str)] = &[
    (3, "BGREWRITEAOF"),
    (5, "BGSAVE SCHEDULE"),
    (1, "SAVE"),
    (4, "CONFIG SET rdb-key-save-delay 0|0|100"),
    (6, "CONFIG SET maxmemory-policy allkeys-lru|allkeys-lfu|allkeys-lrm|allkeys-random"),
    (2, "CONFIG SET maxmemory-policy volatile-lru|volatile-lfu|volatile-ttl|volatile-random|noeviction"),
    (2, "CONFIG SET list-compress-depth 0|1|1|3"),
    (1, "FT._DROPINDEXIFX text|record"),
    (4, "SWAPDB 0|1 1|2"),
    (1, "SELECT 0|1|2 ; FLUSHDB SYNC|ASYNC"),
    (1, "FLUSHALL SYNC|ASYNC"),
    (1, "SCRIPT|FUNCTION FLUSH SYNC|ASYNC"),
    (3, "CLIENT PAUSE 30 WRITE|ALL"),
    (1, "MEMORY PURGE"),
];

/// Deals these chores and a deployment's own from a shuffled deck, so that even a short soak has them all.
pub fn deal(
    run: &Run,
    own: &[(usize, &'static str)],
    mut rng: Rng,
    mut perform: impl FnMut(&'static str, &mut Rng) -> Result<()>,
) -> Result<()> {
    let mut deck = Vec::new();
    run.repeat(|| {
        thread::sleep(Duration::from_millis(rng.u64(..2000)));
        if deck.is_empty() {
            deck.extend(CHORES.iter().chain(own).flat_map(|&(times, chore)| std::iter::repeat_n(chore, times)));
            rng.shuffle(&mut deck);
        }
        let chore = deck.pop().expect("the deck has been filled");
        perform(chore, &mut rng).context(chore)
    })
}

pub fn perform(run: &Run, node: &Node, chore: &str, rng: &mut Rng) -> Result<()> {
    let mut client = node.connect()?;
    for command in chore.split(" ; ") {
        let chosen: Vec<_> = command.split(' ').map(|word| *pick(rng, &word.split('|').collect::<Vec<_>>())).collect();
        let command = chosen.join(" ");
        let deadline = run.now() + HANG;
        let error = loop {
            client.send(&words(&command))?;
            let reply = reply(run, &mut client).with_context(|| command.clone())?;
            let error = String::from_utf8_lossy(reply.as_error().unwrap_or_default()).into_owned();
            if !error.starts_with("LOADING") || run.now() > deadline {
                break error;
            }
            thread::sleep(Duration::from_millis(10));
        };
        ensure!(error.is_empty() || error.contains("in progress"), "{command}: {error}");
    }
    Ok(())
}
