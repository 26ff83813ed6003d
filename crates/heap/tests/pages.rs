//! What the heap does with its pages. That is the state of the whole process, so one test takes the cases in turn.
#![cfg(not(feature = "unpooled"))]

use ruddle_heap::{SharedSlice, Thin, class_usage, flush_thread_cache, release_unused_tail};

#[test]
fn pages_are_not_wasted() {
    the_unused_part_of_a_huge_page_goes_back();
    slices_settle_into_few_pages();
}

fn the_unused_part_of_a_huge_page_goes_back() {
    let make = |index: usize| Thin::concat(&[&[index as u8; 1600]]);
    let mut blocks = Vec::new();
    for _ in 0..4 {
        blocks.extend((blocks.len()..blocks.len() + if cfg!(miri) { 50 } else { 1000 }).map(make));
        release_unused_tail();
        #[cfg(all(target_os = "linux", not(miri)))]
        assert!(!is_resident(blocks.iter().map(|block| block.as_ptr().addr()).max().unwrap() + (128 << 10)));
    }
    assert!(blocks.iter().enumerate().all(|(index, block)| **block == *make(index)));
}

#[cfg(all(target_os = "linux", not(miri)))]
#[allow(unsafe_code, reason = "only the system knows")]
fn is_resident(address: usize) -> bool {
    let (page, mut state) = (std::ptr::without_provenance_mut(address & !0xffff), 0);
    // SAFETY: it writes one byte for the one page that is asked about.
    assert_eq!(unsafe { libc::mincore(page, 1, &mut state) }, 0);
    state & 1 != 0
}

fn slices_settle_into_few_pages() {
    let pages = || class_usage().find(|class| class.block_size == 4096).unwrap().pages;
    let make = |number: usize| SharedSlice::from_fn(1, |_| [number as u8; 4096]);
    let mut slices: Vec<_> = (0..160).map(|number| (number, make(number))).collect();
    slices.retain(|(number, _)| number % 4 == 0);
    flush_thread_cache();
    assert_eq!(pages(), 10);
    slices.iter_mut().for_each(|(_, slice)| slice.settle());
    flush_thread_cache();
    assert!(pages() <= 4, "{} pages for 40 blocks", pages());

    // Pages whose owners stay are used again before any new one.
    slices.extend((160..280).map(|number| (number, make(number))));
    slices.retain(|(number, _)| number % 2 == 0);
    slices.extend((280..340).map(|number| (number, make(number))));
    assert_eq!((slices.len(), pages()), (160, 10));
    assert!(slices.iter().all(|(number, slice)| slice[0] == [*number as u8; 4096]));
}
