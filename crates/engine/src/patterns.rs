//! Finding, among many glob patterns, those that match a name.
//!
//! A pattern is filed under the plain text that it starts with, or under the plain text that it ends with if that is
//! longer. Only those whose text the name has are then tried. Patterns such as `*a*` have neither, and are always tried.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use ruddle_text::Glob;
use smallvec::SmallVec;

/// Up to this many patterns, trying each is quicker than searching.
const FEW: usize = 8;

/// The positions of the patterns that are filed under each text.
type Index = BTreeMap<Vec<u8>, BTreeSet<usize>>;

/// A value for each pattern. They keep the order in which they came, until one is removed.
#[derive(Clone, Debug)]
pub struct PatternMap<V> {
    entries: IndexMap<Box<[u8]>, (Glob, V), RandomState>,
    by_start: Index,
    /// Its texts are reversed.
    by_end: Index,
}

impl<V> Default for PatternMap<V> {
    fn default() -> Self {
        Self { entries: IndexMap::default(), by_start: Index::new(), by_end: Index::new() }
    }
}

impl<V: PartialEq> PartialEq for PatternMap<V> {
    fn eq(&self, other: &Self) -> bool {
        self.entries.iter().eq(&other.entries)
    }
}

impl<V: Eq> Eq for PatternMap<V> {}

impl<V> PatternMap<V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &V)> {
        self.entries.iter().map(|(pattern, (_, value))| (&**pattern, value))
    }

    pub fn get(&self, pattern: &[u8]) -> Option<&V> {
        self.entries.get(pattern).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, pattern: &[u8]) -> Option<&mut V> {
        self.entries.get_mut(pattern).map(|(_, value)| value)
    }

    pub fn get_or_insert(&mut self, pattern: &[u8], value: V) -> &mut V {
        if !self.entries.contains_key(pattern) {
            self.file(pattern, self.entries.len());
            self.entries.insert(pattern.into(), (Glob::new(pattern), value));
        }
        &mut self.entries[pattern].1
    }

    pub fn remove(&mut self, pattern: &[u8]) {
        let Some((position, ..)) = self.entries.swap_remove_full(pattern) else { return };
        self.unfile(pattern, position);
        if let Some((moved, _)) = self.entries.get_index(position) {
            let ((is_by_end, text), former) = (text_of(moved), self.entries.len());
            let positions = self.index(is_by_end).get_mut(&text).expect("every pattern is filed");
            positions.insert(position);
            positions.remove(&former);
        }
    }

    fn index(&mut self, is_by_end: bool) -> &mut Index {
        if is_by_end { &mut self.by_end } else { &mut self.by_start }
    }

    fn file(&mut self, pattern: &[u8], position: usize) {
        let (is_by_end, text) = text_of(pattern);
        self.index(is_by_end).entry(text).or_default().insert(position);
    }

    fn unfile(&mut self, pattern: &[u8], position: usize) {
        let (is_by_end, text) = text_of(pattern);
        if let Entry::Occupied(mut positions) = self.index(is_by_end).entry(text) {
            positions.get_mut().remove(&position);
            if positions.get().is_empty() {
                positions.remove();
            }
        }
    }

    /// Gives `is_done` the patterns that may match, until it returns true. Returns whether it did.
    pub fn search(&self, name: &[u8], mut is_done: impl FnMut(&Glob, &V) -> bool) -> bool {
        if self.entries.len() <= FEW {
            return self.entries.values().any(|(glob, value)| is_done(glob, value));
        }
        let mut reversed = SmallVec::<[u8; 128]>::new();
        if !self.by_end.is_empty() {
            reversed.extend(name.iter().rev().copied());
        }
        let filed = prefixes_of(&self.by_start, name).chain(prefixes_of(&self.by_end, &reversed));
        filed.flat_map(|(_, positions)| positions).any(|&position| {
            let (glob, value) = &self.entries[position];
            is_done(glob, value)
        })
    }

    /// Whether a pattern matches whose value is `wanted`.
    pub fn any_match(&self, name: &[u8], wanted: impl Fn(&V) -> bool) -> bool {
        self.search(name, |glob, value| wanted(value) && glob.matches(name))
    }

    pub fn for_each_match(&self, name: &[u8], mut visit: impl FnMut(&[u8], &V)) {
        self.search(name, |glob, value| {
            if glob.matches(name) {
                visit(glob.as_bytes(), value);
            }
            false
        });
    }
}

/// Whether a pattern is filed by its end, and under which text.
fn text_of(pattern: &[u8]) -> (bool, Vec<u8>) {
    let is_plain = |byte: &&u8| !matches!(byte, b'*' | b'?' | b'[' | b'\\');
    let (start, end) = (pattern.iter().take_while(is_plain).count(), pattern.iter().rev().take_while(is_plain).count());
    // What looks like plain text at the end may lie in a class.
    if end > start && !pattern.contains(&b'[') {
        (true, pattern.iter().rev().take(end).copied().collect())
    } else {
        (false, pattern[..start].to_vec())
    }
}

/// The entries whose keys `name` starts with, longest first. Most of the others are not looked at.
pub(crate) fn prefixes_of<'m, V>(
    map: &'m BTreeMap<Vec<u8>, V>,
    name: &[u8],
) -> impl Iterator<Item = (&'m [u8], &'m V)> {
    let mut remaining = Some(name);
    std::iter::from_fn(move || {
        loop {
            let rest = remaining?;
            let (candidate, value) = map.range::<[u8], _>((Unbounded, Included(rest))).next_back()?;
            let shared = candidate.iter().zip(rest).take_while(|(one, other)| one == other).count();
            if shared == candidate.len() {
                remaining = shared.checked_sub(1).map(|shorter| &rest[..shorter]);
                return Some((&candidate[..], value));
            }
            remaining = Some(&rest[..shared]);
        }
    })
}
