use proptest::prelude::*;
use ruddle_heap::{
    Heap, HeapVec, Shared, SharedSlice, SharedThin, Tagged, Thin, release_free_pages, release_unused_tail, take_metered,
};

/// Miri is thousands of times slower.
const fn scaled(count: usize) -> usize {
    if cfg!(miri) { count / 50 } else { count }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: scaled(256) as u32, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn splicing_matches_a_vector(
        edits in prop::collection::vec((any::<usize>(), 0..300usize, prop_oneof![0..20usize, 0..300usize, 0..scaled(9000)]), 1..40)
    ) {
        take_metered();
        let (mut thin, mut model) = (Thin::concat(&[]), Vec::new());
        thin.set_spare_bits(0xbeef, true);
        for (step, (at, removed, added)) in edits.into_iter().enumerate() {
            let start = at % (model.len() + 1);
            let range = start..(start + removed).min(model.len());
            let new = vec![step as u8; added];
            thin.splice(range.clone(), &[&new[..added / 2], &new[added / 2..]]);
            model = [&model[..range.start], &new, &model[range.end..]].concat();
            prop_assert_eq!(&*thin, &*model);
            prop_assert_eq!((thin.tag(), thin.flag()), (0xbeef, true));
        }
        prop_assert_eq!(take_metered(), thin.heap_size() as isize);
    }
}

#[test]
fn blocks_keep_their_bytes_while_other_threads_free_and_release() {
    let make = |seed: usize| {
        (0..if cfg!(miri) { 30 } else { 20_000 }).map(move |i| Thin::concat(&[&vec![(i + seed) as u8; i * 7 % 600]]))
    };
    let check = |seed: usize, blocks: Vec<Thin>| assert!(make(seed).zip(blocks).all(|(a, b)| *a == *b));
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let blocks: Vec<Thin> = make(seed).collect();
            scope.spawn(move || {
                check(seed, blocks);
                release_free_pages(usize::MAX);
                release_unused_tail();
                check(seed + 9, make(seed + 9).collect());
            });
        }
    });
}

#[test]
fn the_meter_returns_to_zero() {
    take_metered();
    let mut vector = HeapVec::new_in(Heap);
    vector.extend((0..scaled(5000)).map(|i| Shared::new(SharedThin::concat(&[&vec![1; 150 + i * 7 % 200]]))));
    assert!(take_metered() > scaled(5000) as isize * 200);
    let copy = vector.clone();
    drop((vector, copy));
    assert!(take_metered() < scaled(5000) as isize * -200);
    drop(SharedSlice::from_fn(300, |_| Thin::concat(&[b"x"])));
    assert_eq!(take_metered(), 0);
}

#[test]
fn writing_to_a_shared_value_leaves_the_other_owner_alone() {
    let mut value = Shared::new(1);
    let mut slice = SharedSlice::from_fn(3, |index| index);
    let (old_value, old_slice) = (value.clone(), slice.clone());
    *value.make_mut() = 2;
    slice.make_mut()[0] = 7;
    assert_eq!((*old_value, *value), (1, 2));
    assert_eq!((&*old_slice, &*slice), (&[0, 1, 2][..], &[7, 1, 2][..]));
}

#[test]
fn a_full_count_makes_copies() {
    let original = SharedThin::concat(&[b"member"]);
    let clones = vec![original.clone(); 600];
    assert!(clones[0].same_block(&original) && !clones[400].same_block(&original));
    drop(original);
    assert!(clones.iter().all(|clone| **clone == *b"member"));
}

#[test]
fn alignment_is_honoured() {
    #[repr(align(64))]
    struct Line(#[expect(dead_code)] u8);
    #[repr(align(256))]
    struct Wide(#[expect(dead_code)] u8);
    for len in (1..200).step_by(if cfg!(miri) { 9 } else { 1 }) {
        let lines = [(); 2].map(|()| SharedSlice::from_fn(len, |_| Line(0)));
        assert!(lines.iter().all(|slice| slice.as_ptr().addr() % 64 == 0));
        let wide = [(); 2].map(|()| SharedSlice::from_fn(len % 32, |_| Wide(0)));
        assert!(wide.iter().all(|slice| slice.as_ptr().addr() % 256 == 0));
    }
}

#[test]
fn large_blocks_keep_their_bytes_while_their_neighbours_are_released() {
    let sizes = [6600, 9000, 40_000, 65_000, 70_000, 300_000, 17 << 20];
    let make = |index: usize| Thin::concat(&[&vec![index as u8; sizes[index % sizes.len()]]]);
    let mut blocks: Vec<_> = (0..20).map(|index| (index, make(index))).collect();
    blocks.retain(|(index, _)| index % 2 == 0);
    release_free_pages(usize::MAX);
    blocks.extend((20..27).map(|index| (index, make(index))));
    assert!(blocks.iter().all(|(index, block)| **block == *make(*index)));
}

#[test]
#[cfg(not(feature = "unpooled"))]
fn a_compaction_empties_sparse_pages() {
    use ruddle_heap::{Compaction, Moves, Relocate, class_usage};

    // No other test uses this class.
    const SIZE: usize = 48 << 10;
    const LEN: usize = SIZE - 100;
    let pages = || class_usage().find(|class| class.block_size == SIZE).unwrap().pages;
    let mut blocks: Vec<_> = (0..210).map(|number| Thin::concat(&[&vec![number as u8; LEN]])).collect();
    blocks.retain(|block| block[0] % 10 == 0);
    assert_eq!(pages(), 10);
    let (compaction, mut moves) = (Compaction::begin().unwrap(), Moves::default());
    blocks.iter_mut().for_each(|block| block.relocate(&mut moves));
    drop(compaction);
    assert_eq!(pages(), 1);
    assert!(blocks.iter().zip((0..=200).step_by(10)).all(|(block, number)| **block == [number; LEN]));
}

#[test]
#[cfg(all(target_os = "linux", not(feature = "unpooled")))]
fn a_short_string_takes_only_its_bytes() {
    for len in 8..=128 {
        assert_eq!(Thin::concat(&[&vec![7; len]]).heap_size(), len.next_multiple_of(4));
    }
}
