//! What searches take and give, and the exact search.

use std::cmp::Ordering;

use ruddle_heap::prefetch;

use crate::{Rows, Space};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbor {
    pub id: u32,
    /// Never NaN. It has the precision of an `f32`, unless the elements are `f64`.
    pub distance: f64,
}

impl Neighbor {
    pub(crate) fn nearest_first(a: &Self, b: &Self) -> Ordering {
        a.distance.total_cmp(&b.distance).then(a.id.cmp(&b.id))
    }
}

/// Says whether an id may be in the result. A search asks at most once about each.
pub type Filter<'a> = Option<&'a mut dyn FnMut(u32) -> bool>;

#[inline(always)]
pub(crate) fn prefetch_all<T>(cells: &[T]) {
    let (start, len) = (cells.as_ptr().cast::<u8>(), size_of_val(cells));
    for line in 0..len.div_ceil(64) {
        prefetch(start.wrapping_add(line << 6));
    }
    prefetch(start.wrapping_add(len).wrapping_sub(1));
}

/// The `count` nearest to `query` among `rows`, of those within `radius`.
pub(crate) fn scan(
    space: &Space,
    vectors: &Rows<u8>,
    query: &[u8],
    rows: impl Iterator<Item = u32>,
    count: usize,
    mut radius: f64,
) -> Vec<Neighbor> {
    let mut found = Vec::new();
    if count == 0 {
        return found;
    }
    let mut rows = rows.peekable();
    while let Some(id) = rows.next() {
        if let Some(&next) = rows.peek() {
            prefetch_all(vectors.get(next));
        }
        let distance = space.between(query, vectors.get(id));
        if distance <= radius {
            found.push(Neighbor { id, distance });
            if found.len() / 2 >= count {
                radius = found.select_nth_unstable_by(count - 1, Neighbor::nearest_first).1.distance;
                found.truncate(count);
            }
        }
    }
    found.sort_unstable_by(Neighbor::nearest_first);
    found.truncate(count);
    found
}
