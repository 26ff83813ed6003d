//! Size classes: steps of 8 bytes up to 128, then eight steps to each doubling.

pub(crate) const CLASS_COUNT: usize = 88;

/// A larger block is a run of system pages.
pub(crate) const LARGEST_SLAB_BLOCK: usize = 64 << 10;

/// The bytes really taken by a request for `size`, which is not zero.
#[inline]
pub fn usable_size(size: usize) -> usize {
    let step = 1 << step_log(size.max(1));
    (size + step - 1) & !(step - 1)
}

#[inline]
fn step_log(size: usize) -> u32 {
    ((size - 1) | 64).ilog2() - 3
}

#[inline]
pub(crate) fn class_of(size: usize) -> usize {
    let step_log = step_log(size);
    (step_log as usize - 3) * 8 + ((size - 1) >> step_log)
}

pub(crate) const fn block_size(class: usize) -> usize {
    if class < 16 { (class + 1) * 8 } else { (class % 8 + 9) << (class / 8 + 2) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_maps_to_the_smallest_class_that_holds_it() {
        for size in 1..=LARGEST_SLAB_BLOCK {
            let class = class_of(size);
            assert_eq!(block_size(class), usable_size(size));
            assert!(size <= block_size(class) && (class == 0 || size > block_size(class - 1)));
        }
        assert_eq!(class_of(LARGEST_SLAB_BLOCK), CLASS_COUNT - 1);
    }
}
