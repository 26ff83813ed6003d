//! The order of a large sorted set: a B+tree whose branches count the members below them.
//!
//! Every search ends in a rank, and every range is walked by rank. So leaves need no links to their neighbours, which
//! copy-on-write could not keep: a clone shares the root, and a write copies one path.
//!
//! A full node first passes rows to a sibling, and splits only if both siblings are full too. That keeps leaves about
//! 85 % full under random insertion where splitting alone gives 69 %, and full but for one row under appending.

use std::ops::Range;

use ruddle_heap::{Moves, Relocate, Shared, Tagged, usable_size};

use super::node::{Branch, Keys, Node, ROWS};
use super::scored::Scored;
use crate::table::Item;

/// A node with fewer rows merges with a sibling or takes rows from it.
const FEWEST_ROWS: usize = ROWS / 3;

#[derive(Clone)]
pub(crate) struct Tree {
    root: Node,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Key(&'a Scored),
    /// Ranks within the node. Only the part in the leaf of the first is removed.
    Ranks {
        first: usize,
        count: usize,
    },
}

/// What a removal took from a node.
struct Removed {
    count: usize,
    the_first: bool,
}

impl Tree {
    /// Builds the tree level by level from members in ascending order.
    pub fn from_sorted(members: Vec<Scored>) -> Self {
        let mut level = group(members, |members| {
            let mut leaf = Keys::new();
            for member in members {
                leaf.insert(leaf.len(), member);
            }
            Node::Leaf(Shared::new(leaf))
        });
        while level.len() > 1 {
            level = group(level, |children| Node::Branch(Shared::new(Branch::of(children))));
        }
        Self { root: level.pop().unwrap_or_else(|| Node::Leaf(Shared::new(Keys::new()))) }
    }

    /// The rank of a member that is in the tree.
    #[inline]
    pub fn rank(&self, key: &Scored) -> usize {
        self.count(|branch| branch.through(key), |leaf| leaf.row_of(key))
    }

    /// How many members have a lower score.
    #[inline]
    pub fn count_below(&self, score: f64) -> usize {
        self.count(|branch| branch.below(score), |leaf| leaf.partition(|member| member.score() < score))
    }

    /// How many members have a lower score or the same.
    #[inline]
    pub fn count_up_to(&self, score: f64) -> usize {
        self.count(|branch| branch.up_to(score), |leaf| leaf.partition(|member| member.score() <= score))
    }

    /// How many members at the front are `is_before`.
    #[inline]
    pub fn count_before(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let is_before = |row: &Option<Scored>| row.as_ref().is_some_and(|row| is_before(row.member()));
        let rows = |keys: &Keys| keys.members().partition_point(is_before);
        self.count(|branch| rows(&branch.keys), rows)
    }

    /// How many members come before a point, given how many rows do so in a branch and in a leaf.
    #[inline]
    fn count(&self, in_branch: impl Fn(&Branch) -> usize, in_leaf: impl Fn(&Keys) -> usize) -> usize {
        let (mut node, mut count) = (&self.root, 0);
        while let Node::Branch(branch) = node {
            let Some(row) = in_branch(branch).checked_sub(1) else { return count };
            node = branch.child(row);
            count += branch.sizes[..row].iter().sum::<usize>();
        }
        count + in_leaf(node.keys())
    }

    /// Offers the nodes on the way to `rank` to a compaction. Returns how many members that has dealt with.
    pub fn relocate_leaf(&mut self, mut rank: usize, moves: &mut Moves) -> usize {
        let mut node = &mut self.root;
        loop {
            match node {
                Node::Leaf(leaf) => {
                    leaf.relocate(moves);
                    return leaf.len() - rank;
                }
                Node::Branch(branch) => {
                    branch.relocate(moves);
                    let size: usize = branch.sizes.iter().sum();
                    let Some(branch) = branch.get_mut() else { return size - rank };
                    let (row, rest) = branch.locate(rank);
                    (node, rank) = (branch.child_mut(row), rest);
                }
            }
        }
    }

    /// The leaf that holds the member at `rank`, and its row there.
    #[inline]
    fn leaf_at(&self, mut rank: usize) -> (&[Option<Scored>], usize) {
        let mut node = &self.root;
        while let Node::Branch(branch) = node {
            let (row, rest) = branch.locate(rank);
            (node, rank) = (branch.child(row), rest);
        }
        (node.keys().members(), rank)
    }

    /// The members at `ranks`, which all exist.
    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Walk<'_> {
        Walk { tree: self, ranks, front: &[], back: &[] }
    }

    /// Adds a member that is not in the tree. Room is made on the way down, so nothing has to climb back.
    pub fn insert(&mut self, key: Scored) {
        if self.root.keys().len() == ROWS {
            self.root = Node::Branch(Shared::new(Branch::of([self.root.clone()])));
        }
        let mut node = &mut self.root;
        loop {
            let branch = match node {
                Node::Leaf(leaf) => {
                    let row = leaf.partition(|member| member.precedes(&key));
                    return leaf.make_mut().insert(row, key);
                }
                Node::Branch(branch) => branch.make_mut(),
            };
            let mut before = branch.through(&key);
            if branch.child_rows(before.saturating_sub(1)) == Some(ROWS) {
                make_room(branch, before.saturating_sub(1));
                before = branch.through(&key);
            }
            if before == 0 {
                branch.set_key(0, key.clone());
            }
            let row = before.saturating_sub(1);
            branch.sizes[row] += 1;
            node = branch.child_mut(row);
        }
    }

    /// Removes a member that is in the tree.
    pub fn remove(&mut self, key: &Scored) {
        self.remove_target(Target::Key(key));
    }

    /// Removes the members at `ranks`, which all exist, a leaf at a time.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let mut count = ranks.len();
        while count > 0 {
            count -= self.remove_target(Target::Ranks { first: ranks.start, count });
        }
    }

    fn remove_target(&mut self, target: Target) -> usize {
        let removed = remove_below(&mut self.root, target);
        if let Node::Branch(root) = &self.root
            && root.keys.len() == 1
        {
            self.root = root.child(0).clone();
        }
        removed.count
    }

    /// The heap bytes of the nodes, without the members. Unless `samples` is 0, a large branch is judged by its middle child.
    pub fn heap_size(&self, samples: usize) -> usize {
        const MOST_MEASURED: usize = 1 << 12;
        fn size(node: &Node, is_sampled: bool) -> usize {
            let Node::Branch(branch) = node else { return usable_size(size_of::<(usize, Keys)>()) };
            let (members, middle): (usize, _) = (branch.sizes.iter().sum(), branch.keys.len() / 2);
            let children = match is_sampled && members > MOST_MEASURED {
                true => {
                    (size(branch.child(middle), true) as f64 * members as f64 / branch.sizes[middle] as f64) as usize
                }
                false => branch.children().map(|child| size(child, is_sampled)).sum(),
            };
            usable_size(size_of::<(usize, Branch)>()) + children
        }
        size(&self.root, samples > 0)
    }
}

/// Deals `items` evenly to the fewest nodes that hold them.
fn group<T>(items: Vec<T>, node: impl Fn(&mut dyn Iterator<Item = T>) -> Node) -> Vec<Node> {
    let mut items = items.into_iter();
    let nodes_left = (1..=items.len().div_ceil(ROWS)).rev();
    nodes_left
        .map(|left| {
            let rows = items.len() / left;
            node(&mut items.by_ref().take(rows))
        })
        .collect()
}

/// Leaves a free row in the full child at `row`, and in any sibling that takes over some of its rows.
fn make_room(branch: &mut Branch, row: usize) {
    let free = |row: Option<usize>| row.and_then(|row| branch.child_rows(row)).map_or(0, |rows| ROWS - rows);
    match (free(row.checked_sub(1)), free(Some(row + 1))) {
        (left @ 2.., right) if left >= right => branch.rebalance(row - 1, ROWS - left.div_ceil(2)),
        (_, right @ 2..) => branch.rebalance(row, ROWS - right / 2),
        _ => branch.split(row),
    }
}

fn remove_below(node: &mut Node, target: Target) -> Removed {
    let branch = match node {
        Node::Branch(branch) => branch.make_mut(),
        Node::Leaf(leaf) => {
            let (first, count) = match target {
                Target::Key(key) => (leaf.row_of(key), 1),
                Target::Ranks { first, count } => (first, count.min(leaf.len() - first)),
            };
            leaf.make_mut().remove(first..first + count);
            return Removed { count, the_first: first == 0 };
        }
    };
    let (row, target) = match target {
        Target::Key(key) => (branch.through(key) - 1, target),
        Target::Ranks { first, count } => {
            let (row, first) = branch.locate(first);
            (row, Target::Ranks { first, count })
        }
    };
    let removed = remove_below(branch.child_mut(row), target);
    branch.sizes[row] -= removed.count;
    if branch.child_rows(row) < Some(FEWEST_ROWS) {
        let left = row.saturating_sub(1);
        let rows: usize = (left..left + 2).filter_map(|row| branch.child_rows(row)).sum();
        branch.rebalance(left, if rows < ROWS { rows } else { rows / 2 });
    } else if removed.the_first {
        branch.refresh(row);
    }
    Removed { the_first: removed.the_first && row == 0, ..removed }
}

/// Members by rank, from either end. The members of a leaf start loading together when the walk reaches it.
#[derive(Clone)]
pub(crate) struct Walk<'a> {
    tree: &'a Tree,
    ranks: Range<usize>,
    /// The rest of the leaves at the two ends. They may overlap: `ranks` alone says when the walk is over.
    front: &'a [Option<Scored>],
    back: &'a [Option<Scored>],
}

fn prefetched(members: &[Option<Scored>]) -> &[Option<Scored>] {
    members.iter().flatten().for_each(|member| member.pointer().prefetch());
    members
}

impl<'a> Iterator for Walk<'a> {
    type Item = &'a Scored;

    #[inline]
    fn next(&mut self) -> Option<&'a Scored> {
        let rank = self.ranks.next()?;
        if self.front.is_empty() {
            let (leaf, row) = self.tree.leaf_at(rank);
            self.front = prefetched(&leaf[row..leaf.len().min(row + 1 + self.ranks.len())]);
        }
        self.front.split_off_first()?.as_ref()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}

impl DoubleEndedIterator for Walk<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let rank = self.ranks.next_back()?;
        if self.back.is_empty() {
            let (leaf, row) = self.tree.leaf_at(rank);
            self.back = prefetched(&leaf[row.saturating_sub(self.ranks.len())..=row]);
        }
        self.back.split_off_last()?.as_ref()
    }
}
