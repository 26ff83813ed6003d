//! An ordered map on the data heap whose clones share their nodes: a B+tree that copies the path it changes.
//!
//! Streams and arrays mostly add at the high end and remove at the low end, so both of those leave the other nodes full.

use std::borrow::Borrow;
use std::iter;
use std::ops::Bound;

use ruddle_heap::{Heap, HeapVec, Moves, Relocate, Shared};

const WIDTH: usize = if cfg!(test) { 8 } else { 32 };

#[derive(Clone)]
pub struct Tree<K, V> {
    root: Option<Shared<Node<K, V>>>,
    len: usize,
}

/// No node is empty. A child's key is a lower bound of all keys in it; the first child's key is never consulted.
#[derive(Clone)]
enum Node<K, V> {
    Leaf(HeapVec<(K, V)>),
    Branch(HeapVec<Child<K, V>>),
}

type Child<K, V> = (K, Shared<Node<K, V>>);

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self { root: None, len: 0 }
    }
}

impl<K: Ord + Clone, V: Clone> Tree<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes of the nodes, taking them to be full.
    pub fn heap_size(&self) -> usize {
        self.len * size_of::<(K, V)>() + self.len.div_ceil(WIDTH) * (size_of::<Child<K, V>>() + size_of::<Node<K, V>>())
    }

    /// Offers one leaf, and the nodes above it, to a compaction. Returns the path of the next leaf.
    ///
    /// A path has one digit for each level, and the root's is the lowest. The first path is 0.
    pub fn relocate(
        &mut self,
        path: usize,
        moves: &mut Moves,
        relocate_value: fn(&mut V, &mut Moves),
    ) -> Option<usize> {
        relocate_leaf(self.root.as_mut()?, path, moves, relocate_value)
    }

    /// A tree with the same order, and no node in common with this one.
    pub fn rebuilt(&self, mut copy: impl FnMut(&K, &V) -> (K, V)) -> Self {
        let mut tree = Self::default();
        for (key, value) in self.iter() {
            let (key, value) = copy(key, value);
            tree.insert(key, value);
        }
        tree
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let mut node = &**self.root.as_ref()?;
        loop {
            match node {
                Node::Branch(children) => node = &children[child_for(children, key)].1,
                Node::Leaf(items) => return search(items, key).ok().map(|index| &items[index].1),
            }
        }
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let mut node = self.root.as_mut()?.make_mut();
        loop {
            match node {
                Node::Branch(children) => {
                    let index = child_for(children, key);
                    node = children[index].1.make_mut();
                }
                Node::Leaf(items) => return search(items, key).ok().map(|index| &mut items[index].1),
            }
        }
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut V> {
        let mut node = self.root.as_mut()?.make_mut();
        loop {
            match node {
                Node::Branch(children) => node = children.last_mut()?.1.make_mut(),
                Node::Leaf(items) => return items.last_mut().map(|(_, value)| value),
            }
        }
    }

    /// Returns the value that the key had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let root = self.root.get_or_insert_with(|| Shared::new(Node::Leaf(HeapVec::with_capacity_in(1, Heap))));
        let (old, sibling) = root.make_mut().insert(key, value);
        if let Some(sibling) = sibling {
            let mut children = HeapVec::new_in(Heap);
            children.extend([(root.first_key().clone(), root.clone()), sibling]);
            *root = Shared::new(Node::Branch(children));
        }
        if old.is_none() {
            self.len += 1;
        }
        old
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let value = self.root.as_mut()?.make_mut().remove(key)?;
        self.len -= 1;
        if self.len == 0 {
            self.root = None;
        }
        while let Some(Node::Branch(children)) = self.root.as_deref()
            && let [(_, only)] = &children[..]
        {
            self.root = Some(only.clone());
        }
        Some(value)
    }

    pub fn first(&self) -> Option<&(K, V)> {
        self.iter().next()
    }

    pub fn last(&self) -> Option<&(K, V)> {
        self.descending(Bound::Unbounded).next()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.ascending(Bound::Unbounded)
    }

    /// Each leaf is found from the root again, which costs little beside its items and needs no stack.
    pub fn ascending<'a>(&'a self, from: Bound<&K>) -> impl Iterator<Item = &'a (K, V)> + use<'a, K, V> {
        let mut run = self.root.as_ref().map_or(&[][..], |root| root.run_from(from)).iter();
        let mut last = None;
        iter::from_fn(move || {
            let item = run.next().or_else(|| {
                run = self.root.as_ref()?.run_from(Bound::Excluded(last?)).iter();
                run.next()
            })?;
            last = Some(&item.0);
            Some(item)
        })
    }

    pub fn descending<'a>(&'a self, from: Bound<&K>) -> impl Iterator<Item = &'a (K, V)> + use<'a, K, V> {
        let mut run = self.root.as_ref().map_or(&[][..], |root| root.run_until(from)).iter();
        let mut last = None;
        iter::from_fn(move || {
            let item = run.next_back().or_else(|| {
                run = self.root.as_ref()?.run_until(Bound::Excluded(last?)).iter();
                run.next_back()
            })?;
            last = Some(&item.0);
            Some(item)
        })
    }
}

impl<K: Ord + Clone, V: Clone> Node<K, V> {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn first_key(&self) -> &K {
        match self {
            Self::Leaf(items) => &items[0].0,
            Self::Branch(children) => &children[0].0,
        }
    }

    /// Returns the replaced value, and the new right sibling if the node split.
    fn insert(&mut self, key: K, value: V) -> (Option<V>, Option<Child<K, V>>) {
        let (old, sibling) = match self {
            Self::Leaf(items) => match search(items, &key) {
                Ok(index) => (Some(std::mem::replace(&mut items[index].1, value)), None),
                Err(index) => (None, insert_or_split(items, index, (key, value)).map(Self::Leaf)),
            },
            Self::Branch(children) => {
                let index = child_for(children, &key);
                let (old, sibling) = children[index].1.make_mut().insert(key, value);
                (old, sibling.and_then(|child| insert_or_split(children, index + 1, child)).map(Self::Branch))
            }
        };
        (old, sibling.map(|node| (node.first_key().clone(), Shared::new(node))))
    }

    fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        match self {
            Self::Leaf(items) => search(items, key).ok().map(|index| items.remove(index).1),
            Self::Branch(children) => {
                let index = child_for(children, key);
                let value = children[index].1.make_mut().remove(key)?;
                match children[index].1.len() {
                    0 => drop(children.remove(index)),
                    len if len <= WIDTH / 4 => merge_with_neighbour(children, index),
                    _ => {}
                }
                Some(value)
            }
        }
    }

    /// The rest of the first leaf that has items at or after the bound.
    fn run_from(&self, bound: Bound<&K>) -> &[(K, V)] {
        match (self, bound) {
            (Self::Leaf(items), Bound::Unbounded) => items,
            (Self::Leaf(items), Bound::Included(from)) => &items[items.partition_point(|(key, _)| key < from)..],
            (Self::Leaf(items), Bound::Excluded(from)) => &items[items.partition_point(|(key, _)| key <= from)..],
            (Self::Branch(children), Bound::Unbounded) => children[0].1.run_from(bound),
            (Self::Branch(children), Bound::Included(from) | Bound::Excluded(from)) => {
                let mut runs = children[child_for(children, from)..].iter().map(|(_, child)| child.run_from(bound));
                runs.find(|run| !run.is_empty()).unwrap_or_default()
            }
        }
    }

    /// The start of the last leaf that has items at or before the bound.
    fn run_until(&self, bound: Bound<&K>) -> &[(K, V)] {
        match (self, bound) {
            (Self::Leaf(items), Bound::Unbounded) => items,
            (Self::Leaf(items), Bound::Included(to)) => &items[..items.partition_point(|(key, _)| key <= to)],
            (Self::Leaf(items), Bound::Excluded(to)) => &items[..items.partition_point(|(key, _)| key < to)],
            (Self::Branch(children), Bound::Unbounded) => children[children.len() - 1].1.run_until(bound),
            (Self::Branch(children), Bound::Included(to) | Bound::Excluded(to)) => {
                let mut runs = children[..=child_for(children, to)].iter().map(|(_, child)| child.run_until(bound));
                runs.rfind(|run| !run.is_empty()).unwrap_or_default()
            }
        }
    }
}

#[inline]
fn search<K: Borrow<Q>, Q: Ord + ?Sized, V>(items: &[(K, V)], key: &Q) -> Result<usize, usize> {
    match items {
        [.., (last, _)] if last.borrow() < key => Err(items.len()),
        _ => items.binary_search_by(|(other, _)| other.borrow().cmp(key)),
    }
}

#[inline]
fn child_for<K: Borrow<Q>, Q: Ord + ?Sized, C>(children: &[(K, C)], key: &Q) -> usize {
    search(&children[1..], key).map_or_else(|before| before, |at| at + 1)
}

fn relocate_leaf<K, V>(
    node: &mut Shared<Node<K, V>>,
    path: usize,
    moves: &mut Moves,
    relocate_value: fn(&mut V, &mut Moves),
) -> Option<usize> {
    node.relocate(moves);
    match node.get_mut()? {
        Node::Leaf(items) => {
            items.relocate(moves);
            for (_, value) in items.iter_mut() {
                relocate_value(value, moves);
            }
            None
        }
        Node::Branch(children) => {
            children.relocate(moves);
            let index = path % WIDTH;
            match relocate_leaf(&mut children.get_mut(index)?.1, path / WIDTH, moves, relocate_value) {
                Some(below) => Some(below * WIDTH + index),
                None => (index + 1 < children.len().min(WIDTH)).then_some(index + 1),
            }
        }
    }
}

/// Returns the items of a new right sibling if `items` was full.
fn insert_or_split<T>(items: &mut HeapVec<T>, index: usize, item: T) -> Option<HeapVec<T>> {
    if items.len() < WIDTH {
        items.insert(index, item);
        return None;
    }
    let kept = if index == WIDTH { WIDTH } else { WIDTH / 2 };
    let mut right = HeapVec::with_capacity_in(WIDTH, Heap);
    right.extend(items.drain(kept..));
    match index.checked_sub(kept) {
        Some(index) => right.insert(index, item),
        None => items.insert(index, item),
    }
    Some(right)
}

/// Leaves room in the merged node, so that one insertion does not split it again.
fn merge_with_neighbour<K: Ord + Clone, V: Clone>(children: &mut HeapVec<Child<K, V>>, index: usize) {
    let fits = |&right: &usize| {
        (1..children.len()).contains(&right) && children[right - 1].1.len() + children[right].1.len() <= WIDTH * 3 / 4
    };
    let Some(right) = [index, index + 1].into_iter().find(fits) else { return };
    let (bound, mut node) = children.remove(right);
    match (children[right - 1].1.make_mut(), node.make_mut()) {
        (Node::Leaf(into), Node::Leaf(from)) => into.append(from),
        (Node::Branch(into), Node::Branch(from)) => {
            from[0].0 = bound;
            into.append(from);
        }
        _ => unreachable!("siblings have one height"),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn assert_same(tree: &Tree<u16, usize>, model: &BTreeMap<u16, usize>, probe: u16) {
        let pair = |(key, value): (&u16, &usize)| (*key, *value);
        assert_eq!(tree.len(), model.len());
        assert_eq!(tree.get(&probe), model.get(&probe));
        assert!(tree.ascending(Bound::Included(&probe)).copied().eq(model.range(probe..).map(pair)));
        assert!(tree.descending(Bound::Included(&probe)).copied().eq(model.range(..=probe).rev().map(pair)));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]

        #[test]
        fn behaves_like_a_btree_map(runs in prop::collection::vec((any::<bool>(), 0..900u16, 0..300u16, 1..4usize), 1..30)) {
            let (mut tree, mut model) = (Tree::default(), BTreeMap::new());
            for (round, (adding, start, len, step)) in runs.into_iter().enumerate() {
                let (old_tree, old_model) = (tree.clone(), model.clone());
                for key in (start..start + len).step_by(step) {
                    if adding {
                        assert_eq!(tree.insert(key, round), model.insert(key, round));
                    } else {
                        assert_eq!(tree.remove(&key), model.remove(&key));
                    }
                }
                assert_same(&tree, &model, start + len / 2);
                assert_same(&old_tree, &old_model, start);
            }
        }
    }
}
