//! Size classes: steps of 4 bytes from 8 to 128, then eight steps to each doubling.
//!
//! Between 4 and 8 KB even steps would leave up to a tenth of each page over. There a class is a whole fraction of
//! a page, from a 15th to an 8th, cut to whole cache lines.

pub(crate) const CLASS_COUNT: usize = FINE_CLASSES + 72;

/// A larger block is a run of system pages.
pub(crate) const LARGEST_SLAB_BLOCK: usize = 64 << 10;

/// The size of the pages for blocks of up to [`LARGEST_FRACTION`].
pub(crate) const SMALL_PAGE: usize = 64 << 10;
pub(crate) const LARGEST_FRACTION: usize = SMALL_PAGE / 8;

/// Every block is aligned to this at least.
pub(crate) const FINE_STEP: usize = 4;

/// A free block holds a pointer.
const SMALLEST: usize = size_of::<usize>();
const LARGEST_FINE: usize = 128;
const FINE_CLASSES: usize = (LARGEST_FINE - SMALLEST) / FINE_STEP + 1;

/// The class that fills a page with eight blocks.
const LAST_FRACTION: usize = FINE_CLASSES + 47;

/// A multiple of this, or of a smaller power of two, has a class that is such a multiple too.
pub(crate) const LINE: usize = 64;

/// The bytes really taken by a request for `size`, which is not zero.
#[inline]
pub fn usable_size(size: usize) -> usize {
    if size <= LARGEST_FINE {
        size.max(SMALLEST).next_multiple_of(FINE_STEP)
    } else if is_fraction(size) {
        block_size(class_of(size))
    } else {
        let step = 1 << step_log(size);
        (size + step - 1) & !(step - 1)
    }
}

#[inline]
const fn is_fraction(size: usize) -> bool {
    size > LARGEST_FRACTION / 2 && size <= LARGEST_FRACTION
}

#[inline]
const fn step_log(size: usize) -> usize {
    (size - 1).ilog2() as usize - 3
}

#[inline]
pub(crate) const fn class_of(size: usize) -> usize {
    if size <= LARGEST_FINE {
        size.saturating_sub(SMALLEST).div_ceil(FINE_STEP)
    } else if is_fraction(size) {
        LAST_FRACTION + 8 - SMALL_PAGE / size.next_multiple_of(LINE)
    } else {
        FINE_CLASSES + (step_log(size) - 4) * 8 + ((size - 1) >> step_log(size)) - 8
    }
}

pub(crate) const fn block_size(class: usize) -> usize {
    if class < FINE_CLASSES {
        SMALLEST + class * FINE_STEP
    } else if class > LAST_FRACTION - 8 && class <= LAST_FRACTION {
        SMALL_PAGE / (LAST_FRACTION + 8 - class) / LINE * LINE
    } else {
        let coarse = class - FINE_CLASSES;
        (coarse % 8 + 9) << (coarse / 8 + 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_maps_to_the_smallest_class_that_holds_it() {
        for size in (1..=LARGEST_SLAB_BLOCK).rev().step_by(if cfg!(miri) { 97 } else { 1 }) {
            let class = class_of(size);
            assert_eq!(block_size(class), usable_size(size));
            assert!(size <= block_size(class) && (class == 0 || size > block_size(class - 1)));
            assert!(block_size(class).is_multiple_of(LINE.min(1 << size.trailing_zeros())));
        }
        assert_eq!(class_of(LARGEST_SLAB_BLOCK), CLASS_COUNT - 1);
    }
}
