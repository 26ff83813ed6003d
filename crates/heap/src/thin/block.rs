//! A pointer that knows the length of its block.
//!
//! ```text
//! short:  | tag: 16 | length: 8 | address: 38 | 0 | flag: 1 |    the block is just the bytes
//! long:   | tag: 16 | address: 46             | 1 | flag: 1 |    the block is the length in 8 bytes, and the bytes
//! ```
//!
//! The heap asks for low addresses, which leave room for the length. A short string that gets none takes the long form.
//!
//! A block does not store its capacity: that is the size class of its length.

use std::alloc::Layout;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use crate::allocator::{allocate, free};
use crate::class::{FINE_STEP, usable_size};
use crate::system::LOW_MEMORY;

const _: () = assert!(usize::BITS == 64, "Ruddle needs a 64-bit target");

pub(super) const FLAG: usize = 1;
const SPARE_BITS: usize = 0xffff << 48 | FLAG;
const LONG: usize = 2;
const LONG_ADDRESS: usize = (1 << 48) - FINE_STEP;
const SHORT_ADDRESS: usize = LOW_MEMORY - FINE_STEP;
const LEN_SHIFT: u32 = LOW_MEMORY.ilog2();
const LONGEST_SHORT: usize = u8::MAX as usize;

/// A block that begins with `LEAD` bytes of its owner's.
#[derive(Clone, Copy)]
pub(super) struct Block<const LEAD: usize>(NonNull<u8>);

// SAFETY: the handles are to a block what `Box` and `Arc` are to theirs.
unsafe impl<const LEAD: usize> Send for Block<LEAD> {}
// SAFETY: as above.
unsafe impl<const LEAD: usize> Sync for Block<LEAD> {}

impl<const LEAD: usize> Block<LEAD> {
    #[inline]
    fn layout_for(is_long: bool, len: usize) -> Layout {
        let size = LEAD + if is_long { size_of::<usize>() } else { 0 } + len;
        Layout::from_size_align(size, FINE_STEP).expect("the string fits the address space")
    }

    /// A block with its length set and its bytes unwritten.
    #[inline]
    pub fn allocate(len: usize) -> Self {
        if len <= LONGEST_SHORT {
            let layout = Self::layout_for(false, len);
            let start = allocate(layout);
            if start.addr().get() < LOW_MEMORY {
                return Self(start.map_addr(|address| address | len << LEN_SHIFT));
            }
            // SAFETY: just allocated, and never used.
            unsafe { free(start, layout) };
        }
        Self::allocate_long(len)
    }

    fn allocate_long(len: usize) -> Self {
        let start = allocate(Self::layout_for(true, len));
        assert!(start.addr().get() & !LONG_ADDRESS == 0, "the allocator returned an address above 48 bits");
        let mut block = Self(start.map_addr(|address| address | LONG));
        // SAFETY: allocated for that length.
        unsafe { block.set_len(len) };
        block
    }

    #[inline]
    pub fn concat(parts: &[&[u8]]) -> Self {
        let block = Self::allocate(total_len(parts));
        // SAFETY: the block is fresh and as long as the parts together.
        unsafe { write_parts(block.bytes().0, parts) };
        block
    }

    #[inline]
    pub fn word(self) -> usize {
        self.0.addr().get()
    }

    /// # Safety
    /// `mask` has no bit of the address.
    #[inline]
    unsafe fn with_bits(self, mask: usize, bits: usize) -> Self {
        // SAFETY: the address stays, and is not null.
        Self(self.0.with_addr(unsafe { NonZeroUsize::new_unchecked(self.word() & !mask | bits & mask) }))
    }

    #[inline]
    fn is_long(self) -> bool {
        self.word() & LONG != 0
    }

    #[inline]
    pub fn start(self) -> *mut u8 {
        self.0.as_ptr().with_addr(self.word() & if self.is_long() { LONG_ADDRESS } else { SHORT_ADDRESS })
    }

    /// Whether the block would have this size class and form if it were as long as `len`.
    ///
    /// # Safety
    /// The block is live.
    #[inline]
    pub unsafe fn suits(self, len: usize) -> bool {
        let size = |len| usable_size(Self::layout_for(self.is_long(), len).size());
        // SAFETY: by the contract.
        (self.is_long() || len <= LONGEST_SHORT) && size(len) == size(unsafe { self.bytes() }.1)
    }

    /// # Safety
    /// The block is ours alone, and [suits](Self::suits) `len`.
    #[inline]
    pub unsafe fn set_len(&mut self, len: usize) {
        // SAFETY: a long block has room for its length, and the pointer to a short one has.
        unsafe {
            if self.is_long() {
                self.start().add(LEAD).cast::<usize>().write_unaligned(len);
            } else {
                *self = self.with_bits(LONGEST_SHORT << LEN_SHIFT, len << LEN_SHIFT);
            }
        }
    }

    /// # Safety
    /// The block is live.
    #[inline]
    pub unsafe fn bytes(self) -> (*mut u8, usize) {
        // SAFETY: a live block has its lead, and a long one its length.
        unsafe {
            if self.is_long() {
                let len = self.start().add(LEAD).cast::<usize>();
                (len.add(1).cast(), len.read_unaligned())
            } else {
                (self.start().add(LEAD), self.word() >> LEN_SHIFT & LONGEST_SHORT)
            }
        }
    }

    /// # Safety
    /// The block is live.
    #[inline]
    pub unsafe fn layout(self) -> Layout {
        // SAFETY: by the contract.
        Self::layout_for(self.is_long(), unsafe { self.bytes() }.1)
    }

    /// # Safety
    /// The block is live, and is not used again.
    #[inline]
    pub unsafe fn free(self) {
        // SAFETY: the length gives the size class that the block was allocated in.
        unsafe { free(NonNull::new_unchecked(self.start()), self.layout()) }
    }

    #[inline]
    pub fn with_spare_bits(self, bits: usize) -> Self {
        // SAFETY: they are spare in both forms.
        unsafe { self.with_bits(SPARE_BITS, bits) }
    }
}

#[inline]
pub(super) fn total_len(parts: &[&[u8]]) -> usize {
    parts.iter().fold(0, |len, part| len.strict_add(part.len()))
}

/// # Safety
/// There is room at `to` for all parts, which lie elsewhere.
#[inline]
pub(super) unsafe fn write_parts(mut to: *mut u8, parts: &[&[u8]]) {
    for part in parts {
        // SAFETY: by the contract.
        unsafe {
            to.copy_from_nonoverlapping(part.as_ptr(), part.len());
            to = to.add(part.len());
        }
    }
}
