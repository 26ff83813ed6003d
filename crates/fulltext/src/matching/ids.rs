//! Putting ids in order.

use super::matcher::Context;
use crate::DocId;

/// With more ids than one in so many, marking bits is quicker than sorting.
const SPARSEST_FOR_BITS: usize = 512;

/// The ids in order, each once.
pub fn ordered(ids: impl Iterator<Item = DocId>, cx: &Context) -> Vec<DocId> {
    let mut ids = ids.take_while(|_| cx.budget.spend(1));
    let most_sorted = cx.index.id_limit() / SPARSEST_FOR_BITS + 1;
    let mut list = Vec::from_iter(ids.by_ref().take(most_sorted));
    if list.len() < most_sorted {
        list.sort_unstable();
        list.dedup();
        return list;
    }
    let mut words = vec![0u64; cx.index.id_limit().div_ceil(64)];
    for id in list.drain(..).chain(ids) {
        words[id as usize / 64] |= 1 << (id % 64);
    }
    list.reserve_exact(words.iter().map(|word| word.count_ones() as usize).sum());
    for (number, mut word) in words.into_iter().enumerate() {
        while word != 0 {
            list.push(number as DocId * 64 + word.trailing_zeros());
            word &= word - 1;
        }
    }
    list
}
