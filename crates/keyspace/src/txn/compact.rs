//! Offering a shard's blocks to a compaction of the heap, a step at a time.
//!
//! Moving a block changes nothing that a client, the log or a snapshot can see.

use ruddle_heap::Moves;
use ruddle_types::Entry;
use ruddle_types::table::KeyHash;

use super::Txn;
use crate::{DbIndex, ShardId};

/// Where the walk over one shard goes on.
pub struct ShardWalk {
    shard: ShardId,
    /// `None` after the last.
    db: Option<DbIndex>,
    part: usize,
    /// Large values of that database that are not finished, each with its next part.
    unfinished: Vec<(KeyHash, usize)>,
}

impl ShardWalk {
    pub fn new(shard: ShardId) -> Self {
        Self { shard, db: Some(DbIndex(0)), part: 0, unfinished: Vec::new() }
    }
}

/// What steps have done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Compacted {
    pub blocks: Moves,
    pub keys_moved: usize,
    pub keys_left: usize,
}

/// What came of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    More,
    ShardInUse,
    Finished,
}

impl Txn<'_> {
    /// Takes one step, which includes about `limit` elements of large values. Nothing is held before or after.
    pub fn compact(&mut self, walk: &mut ShardWalk, limit: usize, done: &mut Compacted) -> Step {
        if !self.try_lock(walk.shard) {
            return Step::ShardInUse;
        }
        let placement = self.placement();
        let dbs = &mut self.held.get_mut(walk.shard).dbs;
        if let Some(db) = walk.db
            && dbs.get_mut(db).is_none_or(|db| walk.unfinished.is_empty() && walk.part >= db.table.parts())
        {
            (walk.db, walk.part) = (dbs.next_after(db), 0);
            walk.unfinished.clear();
        }
        let mut left = limit;
        let step = match walk.db.and_then(|db| dbs.get_mut(db)) {
            None => Step::Finished,
            Some(db) if walk.unfinished.is_empty() => {
                if walk.part == 0 {
                    db.labels.relocate(&mut done.blocks);
                }
                db.table.relocate(walk.part, &mut done.blocks, |entry, moves| {
                    let moved_before = moves.moved;
                    if entry.relocate(moves)
                        && let Some(next) = relocate_value(entry, 0, &mut left, moves)
                    {
                        walk.unfinished.push((placement.hash(entry.key()), next));
                    }
                    if moves.moved > moved_before {
                        done.keys_moved += 1;
                    } else {
                        done.keys_left += 1;
                    }
                });
                walk.part += 1;
                Step::More
            }
            Some(db) => {
                while left > 0
                    && let Some((hash, part)) = walk.unfinished.pop()
                {
                    if let Some(entry) = db.table.find_hash(hash)
                        && let Some(next) = relocate_value(entry, part, &mut left, &mut done.blocks)
                    {
                        walk.unfinished.push((hash, next));
                    }
                }
                Step::More
            }
        };
        self.commit();
        step
    }
}

/// Goes on from `part` until the value is finished or the effort is spent. In that case it returns the next part.
fn relocate_value(entry: &mut Entry, mut part: usize, effort: &mut usize, moves: &mut Moves) -> Option<usize> {
    while *effort > 0 {
        let before = moves.effort();
        let next = entry.relocate_value(part, moves);
        *effort = effort.saturating_sub(1 + moves.effort() - before);
        part = next?;
    }
    Some(part)
}
