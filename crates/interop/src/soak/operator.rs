//! What an operator does to running servers.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::clients::{reply, words};
use super::node::{Node, Nodes};
use super::run::{HANG, Run};
use crate::differential::pick;

/// The primary's chores, each with how often it comes in a deck. `a|b` is one of the two.
const CHORES: &[(usize, &str)] = &[
    (3, "BGREWRITEAOF"),
    (5, "BGSAVE SCHEDULE"),
    (1, "SAVE"),
    (1, "CONFIG SET appendonly no ; CONFIG SET appendonly yes"),
    (4, "CONFIG SET appendfsync always|everysec|everysec|no"),
    (4, "CONFIG SET repl-diskless-sync yes|no"),
    (4, "CONFIG SET rdb-key-save-delay 0|0|100"),
    (6, "CONFIG SET maxmemory-policy allkeys-lru|allkeys-lfu|allkeys-lrm|allkeys-random"),
    (2, "CONFIG SET maxmemory-policy volatile-lru|volatile-lfu|volatile-ttl|volatile-random|noeviction"),
    (2, "CONFIG SET maxmemory 12mb|16mb|16mb"),
    (4, "SWAPDB 0|1 1|2"),
    (1, "SELECT 0|1|2 ; FLUSHDB SYNC|ASYNC"),
    (1, "FLUSHALL SYNC|ASYNC"),
    (1, "SCRIPT|FUNCTION FLUSH SYNC|ASYNC"),
    (3, "CLIENT PAUSE 30 WRITE|ALL"),
    (1, "MEMORY PURGE"),
];

/// A write of its own makes a replica need a full sync.
const DESERTION: &str = "CONFIG SET repl-diskless-load disabled|swapdb ; REPLICAOF NO ONE ; SET stray 1";
const DESERTIONS: usize = 2;

/// Deals the chores from a shuffled deck, so that even a short soak has them all.
pub fn operate(run: &Run, nodes: &Nodes, mut rng: Rng) -> Result<()> {
    let mut deck = Vec::new();
    run.repeat(|| {
        thread::sleep(Duration::from_millis(rng.u64(..2000)));
        if deck.is_empty() {
            let chores = CHORES.iter().chain(&[(DESERTIONS, DESERTION)]);
            deck.extend(chores.flat_map(|&(times, chore)| std::iter::repeat_n(chore, times)));
            rng.shuffle(&mut deck);
        }
        let chore = deck.pop().expect("the deck has been filled");
        if chore == DESERTION {
            let relay_port = nodes.flaky.info()?.number("master_port")?;
            return perform(run, &nodes.flaky, &format!("{chore} ; REPLICAOF 127.0.0.1 {relay_port}"), &mut rng);
        }
        run.count("rewrites asked for", usize::from(chore == "BGREWRITEAOF" || chore.ends_with("appendonly yes")));
        perform(run, &nodes.primary, chore, &mut rng)
    })
}

fn perform(run: &Run, node: &Node, chore: &str, rng: &mut Rng) -> Result<()> {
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
