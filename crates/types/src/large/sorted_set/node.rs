//! The nodes of the tree: rows stored column by column, so that a search in a branch reads scores and nothing else.
//!
//! A leaf has no column of scores, which would be a sixth of the set's memory. A search there asks the members.

use std::ops::Range;
use std::ptr;

use ruddle_heap::{Shared, Tagged, prefetch};

use super::scored::Scored;
use crate::table::Item;

/// With its length and its count of owners, a leaf of this many rows fills four cache lines.
pub(crate) const ROWS: usize = 30;

/// A search in a leaf asks the last member of each group of this many, and then the rest of one group.
const GROUP: usize = 5;

/// Sorted members. In a leaf they are the content; in a branch, each is the first member below its row.
#[repr(C)]
pub(crate) struct Keys {
    len: usize,
    members: [Option<Scored>; ROWS],
}

impl Clone for Keys {
    /// Each member gets another owner, so all start loading first.
    fn clone(&self) -> Self {
        self.members().iter().flatten().for_each(|member| member.pointer().prefetch());
        Self { members: self.members.clone(), len: self.len }
    }
}

impl Keys {
    pub fn new() -> Self {
        Self { len: 0, members: [const { None }; ROWS] }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn members(&self) -> &[Option<Scored>] {
        &self.members[..self.len]
    }

    /// How many rows at the front are `is_before`. It waits for memory twice, where bisecting would five times.
    #[inline]
    pub fn partition(&self, is_before: impl Fn(&Scored) -> bool) -> usize {
        let is_before = |row: &Option<Scored>| usize::from(row.as_ref().is_some_and(&is_before));
        let groups: usize = self.members.as_chunks::<GROUP>().0.iter().map(|group| is_before(&group[GROUP - 1])).sum();
        groups * GROUP + self.members[groups * GROUP..].iter().take(GROUP - 1).map(is_before).sum::<usize>()
    }

    /// The row of a member that is here. Its address finds it without reading any other.
    #[inline]
    pub fn row_of(&self, key: &Scored) -> usize {
        let same = self.members().iter().position(|row| row.as_ref().is_some_and(|row| row.same_block(key)));
        same.unwrap_or_else(|| self.partition(|member| member.precedes(key)))
    }

    #[inline]
    pub fn insert(&mut self, row: usize, key: Scored) {
        insert(&mut self.members[row..=self.len], Some(key));
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, rows: Range<usize>) {
        remove(&mut self.members[rows.start..self.len], rows.len(), None);
        self.len -= rows.len();
    }

    fn deal(&mut self, right: &mut Self, keep: usize) {
        let lens = (self.len, right.len);
        deal(&mut self.members, &mut right.members, lens, keep);
        (self.len, right.len) = (keep, lens.0 + lens.1 - keep);
    }
}

#[derive(Clone)]
pub(crate) struct Branch {
    /// Those of the keys. Infinite after the last, so that counting the lower ones needs no bound.
    scores: [f64; ROWS],
    pub keys: Keys,
    /// How many members are below each row.
    pub sizes: [usize; ROWS],
    children: [Option<Node>; ROWS],
}

impl Branch {
    pub fn of(children: impl IntoIterator<Item = Node>) -> Self {
        let mut branch = Self {
            scores: [f64::INFINITY; ROWS],
            keys: Keys::new(),
            sizes: [0; ROWS],
            children: [const { None }; ROWS],
        };
        for child in children {
            branch.insert(branch.keys.len, child);
        }
        branch
    }

    /// How many rows have a score below `score`. Comparing all beats bisecting: it vectorizes and never mispredicts.
    #[inline]
    pub fn below(&self, score: f64) -> usize {
        self.scores.iter().map(|&own| usize::from(own < score)).sum()
    }

    #[inline]
    pub fn up_to(&self, score: f64) -> usize {
        self.scores.iter().map(|&own| usize::from(own <= score)).sum::<usize>().min(self.keys.len)
    }

    /// How many rows sort before `key` or equal it. Only members with the same score are read.
    #[inline]
    pub fn through(&self, key: &Scored) -> usize {
        let score = key.score();
        let below = self.below(score);
        if self.scores.get(below) != Some(&score) {
            return below;
        }
        let tied = &self.keys.members[below..self.up_to(score)];
        below + tied.partition_point(|row| row.as_ref().is_some_and(|row| row.member() <= key.member()))
    }

    /// The child at `row`. A leaf is probably not in the cache, so all its lines start loading at once.
    #[inline]
    pub fn child(&self, row: usize) -> &Node {
        let child = self.children[row].as_ref().expect("the row is in use");
        if let Node::Leaf(leaf) = child {
            let start = ptr::from_ref::<Keys>(leaf).cast::<u8>();
            (0..size_of::<Keys>()).step_by(64).for_each(|offset| prefetch(start.wrapping_add(offset)));
        }
        child
    }

    #[inline]
    pub fn child_mut(&mut self, row: usize) -> &mut Node {
        self.child(row);
        self.children[row].as_mut().expect("the row is in use")
    }

    pub fn children(&self) -> impl Iterator<Item = &Node> {
        self.children.iter().flatten()
    }

    /// The rows in use in a child, without loading it if it is a leaf.
    #[inline]
    pub fn child_rows(&self, row: usize) -> Option<usize> {
        Some(match self.children.get(row)?.as_ref()? {
            Node::Leaf(_) => self.sizes[row],
            Node::Branch(branch) => branch.keys.len,
        })
    }

    /// The row that holds the member at `rank`, and its rank there.
    #[inline]
    pub fn locate(&self, mut rank: usize) -> (usize, usize) {
        let mut row = 0;
        while rank >= self.sizes[row] {
            rank -= self.sizes[row];
            row += 1;
        }
        (row, rank)
    }

    fn insert(&mut self, row: usize, child: Node) {
        let len = self.keys.len;
        insert(&mut self.scores[row..=len], child.first().score());
        self.keys.insert(row, child.first().clone());
        insert(&mut self.sizes[row..=len], child.size());
        insert(&mut self.children[row..=len], Some(child));
    }

    fn remove(&mut self, row: usize) {
        remove(&mut self.scores[row..self.keys.len], 1, f64::INFINITY);
        remove(&mut self.sizes[row..self.keys.len], 1, 0);
        remove(&mut self.children[row..self.keys.len], 1, None);
        self.keys.remove(row..row + 1);
    }

    #[inline]
    pub fn set_key(&mut self, row: usize, key: Scored) {
        self.scores[row] = key.score();
        self.keys.members[row] = Some(key);
    }

    /// Brings a row up to date with its child, or drops it if the child is empty.
    pub fn refresh(&mut self, row: usize) {
        let child = self.child(row);
        if child.keys().len == 0 {
            return self.remove(row);
        }
        let (key, size) = (child.first().clone(), child.size());
        self.set_key(row, key);
        self.sizes[row] = size;
    }

    /// Moves rows between the children at `left` and after it, so that the first has `keep`.
    pub fn rebalance(&mut self, left: usize, keep: usize) {
        let [Some(first), Some(second)] = &mut self.children[left..left + 2] else { unreachable!("both are in use") };
        first.deal(second, keep);
        self.refresh(left + 1);
        self.refresh(left);
    }

    /// Moves the upper half of a child to a new one.
    pub fn split(&mut self, row: usize) {
        let child = self.child_mut(row);
        let mut upper = match child {
            Node::Leaf(_) => Node::Leaf(Shared::new(Keys::new())),
            Node::Branch(_) => Node::Branch(Shared::new(Self::of([]))),
        };
        child.deal(&mut upper, ROWS / 2);
        self.sizes[row] = child.size();
        self.insert(row + 1, upper);
    }

    fn deal(&mut self, right: &mut Self, keep: usize) {
        let lens = (self.keys.len, right.keys.len);
        deal(&mut self.scores, &mut right.scores, lens, keep);
        deal(&mut self.sizes, &mut right.sizes, lens, keep);
        deal(&mut self.children, &mut right.children, lens, keep);
        self.keys.deal(&mut right.keys, keep);
    }
}

#[derive(Clone)]
pub(crate) enum Node {
    Leaf(Shared<Keys>),
    Branch(Shared<Branch>),
}

impl Node {
    #[inline]
    pub fn keys(&self) -> &Keys {
        match self {
            Self::Leaf(leaf) => leaf,
            Self::Branch(branch) => &branch.keys,
        }
    }

    fn first(&self) -> &Scored {
        self.keys().members[0].as_ref().expect("only a root is ever empty")
    }

    /// How many members are in or below the node.
    fn size(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.len,
            Self::Branch(branch) => branch.sizes.iter().sum(),
        }
    }

    fn deal(&mut self, right: &mut Self, keep: usize) {
        match (self, right) {
            (Self::Leaf(left), Self::Leaf(right)) => left.make_mut().deal(right.make_mut(), keep),
            (Self::Branch(left), Self::Branch(right)) => left.make_mut().deal(right.make_mut(), keep),
            _ => unreachable!("siblings are equally high"),
        }
    }
}

/// Puts `value` first in a column that ends with an unused cell.
#[inline]
fn insert<T>(column: &mut [T], value: T) {
    column.rotate_right(1);
    column[0] = value;
}

/// Drops the first `count` cells of a column, and leaves unused ones at its end.
#[inline]
fn remove<T: Clone>(column: &mut [T], count: usize, unused: T) {
    column[..count].fill(unused);
    column.rotate_left(count);
}

/// Moves cells between neighbouring columns with `lens` in use, so that the left has `keep`. Order is kept.
fn deal<T>(left: &mut [T], right: &mut [T], (left_len, right_len): (usize, usize), keep: usize) {
    let moved = keep.abs_diff(left_len);
    if keep > left_len {
        left[left_len..keep].swap_with_slice(&mut right[..moved]);
        right[..right_len].rotate_left(moved);
    } else {
        right[..right_len + moved].rotate_right(moved);
        left[keep..left_len].swap_with_slice(&mut right[..moved]);
    }
}
