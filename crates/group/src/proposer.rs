//! The tasks of a reign: one proposes its batches, and one has the majority confirm it for the reads.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use ruddle_raft::Node;
use tokio::time::{sleep, sleep_until};

use crate::Group;
use crate::reign::{Reign, Room};

/// Raft refuses while it has not heard from a majority of late. The reign ends if that lasts.
const RETRY: Duration = Duration::from_millis(2);

/// With more than this uncommitted, writers wait.
const MOST_UNCOMMITTED: usize = 32 << 20;

pub async fn propose(group: Arc<Group>, node: Node, reign: Arc<Reign>) {
    let (keyspace, mut outstanding, mut was_congested) = (&group.engine.keyspace, FuturesUnordered::new(), false);
    loop {
        // Before the look at the log, so that a write just behind that is not missed.
        reign.is_hungry.store(true, SeqCst);
        let room = reign.next_pieces(keyspace, |piece| {
            let number = piece.number;
            outstanding.push(node.propose(piece, reign.leadership).map(move |()| number));
        });
        if room != Room::Now {
            reign.is_hungry.store(false, SeqCst);
        }
        let is_congested = reign.uncommitted_bytes() + keyspace.log().untaken_len() > MOST_UNCOMMITTED;
        if std::mem::replace(&mut was_congested, is_congested) != is_congested {
            group.update(|standing| standing.is_congested = is_congested);
        }
        let gathered = async {
            let Room::At(instant) = room else { return pending().await };
            sleep_until(instant.into()).await;
        };
        tokio::select! {
            biased;
            Some(number) = outstanding.next() => {
                if reign.is_pending(number) {
                    outstanding.clear();
                    sleep(RETRY).await;
                    reign.rewind();
                }
            }
            () = reign.writes_wanted.notified() => {}
            () = gathered => {}
        }
    }
}

pub async fn confirm_reads(group: Arc<Group>, node: Node, reign: Arc<Reign>) {
    loop {
        while group.is_round_wanted() {
            if !confirm_round(&group, &node, &reign).await {
                sleep(RETRY).await;
            }
        }
        reign.round_wanted.notified().await;
    }
}

/// One round serves all the reads that have run before it.
pub async fn confirm_round(group: &Group, node: &Node, reign: &Reign) -> bool {
    let round = group.engine.gate.begin_round();
    let is_confirmed = node.confirm(reign.leadership).await;
    if is_confirmed {
        group.confirm(round);
    }
    is_confirmed
}
