//! Bytes that grow.

use std::ops::{Deref, DerefMut};

use crate::{Heap, HeapVec, Moves, Relocate, usable_size};

/// Above about this length glibc copies with an instruction that recent AMD processors run at a fraction of their speed.
const COPY_PIECE: usize = 2048;

/// A value of this length would only push other things out of the processor's nearest caches.
const SHORTEST_UNCACHED: usize = 64 << 10;

/// A [`HeapVec`] of bytes. That alone would copy and fill byte by byte, since only `std` can specialize.
#[derive(Debug)]
pub struct HeapBytes(HeapVec<u8>);

impl HeapBytes {
    pub fn with_capacity(capacity: usize) -> Self {
        Self(HeapVec::with_capacity_in(capacity, Heap))
    }

    /// A copy of `bytes` that is for keeping, and not about to be read.
    pub fn stored(bytes: &[u8], capacity: usize) -> Self {
        let mut copy = Self::with_capacity(capacity.max(bytes.len()));
        if bytes.len() >= SHORTEST_UNCACHED {
            copy.fill_past_the_cache(bytes);
        }
        copy.extend_from_slice(&bytes[copy.len()..]);
        copy
    }

    /// Copies most of `bytes` into an empty vector. Ordinary stores would first load what they overwrite.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    fn fill_past_the_cache(&mut self, bytes: &[u8]) {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        let (head, rest) = bytes.split_at(self.as_ptr().align_offset(64));
        self.extend_from_slice(head);
        let lines = rest.as_chunks::<64>().0.as_flattened();
        let room = &mut self.spare_capacity_mut()[..lines.len()];
        // SAFETY: both sides have 16 bytes at each step, and the room is aligned. The fence orders the stores before
        // any other access to the bytes that they have initialized.
        unsafe {
            for (to, from) in room.as_chunks_mut::<16>().0.iter_mut().zip(lines.as_chunks::<16>().0) {
                _mm_stream_si128(to.as_mut_ptr().cast(), _mm_loadu_si128(from.as_ptr().cast()));
            }
            _mm_sfence();
            self.set_len(head.len() + lines.len());
        }
    }

    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    fn fill_past_the_cache(&mut self, _: &[u8]) {}

    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        for piece in bytes.chunks(COPY_PIECE) {
            let len = self.len();
            self.spare_capacity_mut()[..piece.len()].write_copy_of_slice(piece);
            // SAFETY: those bytes were just written.
            unsafe { self.set_len(len + piece.len()) };
        }
    }

    /// Appends zeros until there are at least `min_len` bytes.
    pub fn pad_to(&mut self, min_len: usize) {
        let len = self.len();
        if min_len > len {
            // Size classes grow by an eighth, which spreads the cost of copying without doubling the memory.
            self.reserve_exact(usable_size(min_len) - len);
            self.pad(min_len - len);
        }
    }

    /// Appends `count` zeros.
    pub fn pad(&mut self, count: usize) {
        self.reserve(count);
        let len = self.len();
        // SAFETY: there is room for them, and they are written first.
        unsafe {
            self.as_mut_ptr().add(len).write_bytes(0, count);
            self.set_len(len + count);
        }
    }
}

impl Clone for HeapBytes {
    fn clone(&self) -> Self {
        let mut copy = Self::with_capacity(self.len());
        copy.extend_from_slice(self);
        copy
    }
}

impl Deref for HeapBytes {
    type Target = HeapVec<u8>;

    #[inline]
    fn deref(&self) -> &HeapVec<u8> {
        &self.0
    }
}

impl DerefMut for HeapBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut HeapVec<u8> {
        &mut self.0
    }
}

impl Relocate for HeapBytes {
    fn relocate(&mut self, moves: &mut Moves) {
        self.0.relocate(moves);
    }
}

#[cfg(test)]
mod tests {
    use super::{COPY_PIECE, HeapBytes, SHORTEST_UNCACHED};

    #[test]
    #[cfg_attr(miri, ignore = "the instructions that it tests are not used")]
    fn a_stored_copy_is_whole() {
        let bytes: Vec<u8> = (0..SHORTEST_UNCACHED + 200).map(|index| (index % 251) as u8).collect();
        for skipped in [0, 1, 63, 136, 200, 201, bytes.len()] {
            assert_eq!(HeapBytes::stored(&bytes[skipped..], 0)[..], bytes[skipped..]);
        }
    }

    #[test]
    fn it_grows_as_a_vector_does() {
        let (mut bytes, mut model) = (HeapBytes::with_capacity(0), Vec::new());
        for len in [0, 1, COPY_PIECE - 1, COPY_PIECE, 3 * COPY_PIECE + 7] {
            let part: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
            bytes.extend_from_slice(&part);
            bytes.pad(len / 2);
            model.extend(part.into_iter().chain(vec![0; len / 2]));
            assert_eq!(bytes.clone()[..], model);
        }
    }
}
