//! Copy-on-write slices.
//!
//! Cloning all elements for the first write takes long if they own memory: a cache miss or an allocation for each.
//! [`SharedSlice::element_mut`] copies only their bits, which makes the old slice and the new *twins*. An element that both
//! have is *aliased*, and is owned by the two together. A twin that writes to it clones it first, and leaves the original to the
//! other. A twin that is dropped leaves all aliased elements to the other.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::Mutex;

use crate::allocator::{allocate, free};
use crate::shared::{Owners, boxed};
use crate::{Moves, Relocate, Shared};

/// Values that may be read through a copy of their bits.
///
/// # Safety
/// Nothing can change those bits through a shared reference, and they hold no `Box` or mutable reference.
pub unsafe trait Aliasable: Clone {}

/// A bit for each element that is aliased. In a long slice, one bit stands for every 128th element.
type Aliased = u128;

const BITS: usize = Aliased::BITS as usize;

fn bit(index: usize) -> Aliased {
    1 << (index % BITS)
}

/// What the owners of one slice have in common.
struct Sharing {
    owners: Owners,
    twins: Mutex<Option<Shared<Mutex<Aliased>>>>,
}

impl Sharing {
    fn boxed(twins: Option<Shared<Mutex<Aliased>>>) -> NonNull<Self> {
        boxed(Self { owners: Owners::one(), twins: Mutex::new(twins) })
    }

    /// # Safety
    /// It came from [`Self::boxed`], and is not used again.
    unsafe fn free(sharing: NonNull<Self>) {
        // SAFETY: by the contract.
        unsafe {
            sharing.drop_in_place();
            free(sharing.cast(), Layout::new::<Self>());
        }
    }

    fn has_aliases(&self) -> bool {
        self.twins.lock().as_ref().is_some_and(|aliased| *aliased.lock() != 0)
    }

    /// Marks all elements as aliased, unless the slice has a twin already.
    fn begin_twin(&self, len: usize) -> Option<Shared<Mutex<Aliased>>> {
        let mut twins = self.twins.lock();
        let is_single = twins.as_ref().is_none_or(|aliased| *aliased.lock() == 0);
        is_single.then(|| twins.insert(Shared::new(Mutex::new(Aliased::MAX >> (BITS - len.clamp(1, BITS))))).clone())
    }
}

/// A shared slice. Its count lies apart from the elements, which keep their alignment and fill their size class.
pub struct SharedSlice<T> {
    elements: NonNull<[T]>,
    /// Null until the first clone, so that a slice that was never shared is written without a look elsewhere.
    sharing: AtomicPtr<Sharing>,
    owns: PhantomData<T>,
}

// SAFETY: as for `Shared`.
unsafe impl<T: Send + Sync> Send for SharedSlice<T> {}
// SAFETY: as for `Shared`.
unsafe impl<T: Send + Sync> Sync for SharedSlice<T> {}

impl<T> SharedSlice<T> {
    pub fn from_fn(len: usize, mut element: impl FnMut(usize) -> T) -> Self {
        let first = allocate(Self::layout(len)).cast::<T>();
        for index in 0..len {
            // SAFETY: inside the fresh block. A panic in `element` only leaks it.
            unsafe { first.add(index).write(element(index)) };
        }
        Self { elements: NonNull::slice_from_raw_parts(first, len), sharing: AtomicPtr::default(), owns: PhantomData }
    }

    fn layout(len: usize) -> Layout {
        Layout::array::<T>(len).expect("the slice fits the address space")
    }

    fn sharing(&self) -> Option<&Sharing> {
        // SAFETY: it lives while it has an owner.
        unsafe { self.sharing.load(Ordering::Acquire).as_ref() }
    }

    /// Mutable access, after making a private copy if there are other owners.
    #[inline]
    pub fn make_mut(&mut self) -> &mut [T]
    where
        T: Clone,
    {
        self.make_mut_with(|elements, index| elements[index].clone())
    }

    /// As [`Self::make_mut`], where `copy` makes the copy of the element at an index.
    #[inline]
    pub fn make_mut_with(&mut self, copy: impl Fn(&[T], usize) -> T) -> &mut [T] {
        if !self.sharing.get_mut().is_null() {
            self.unshare(copy);
        }
        // SAFETY: we are the only owner of all elements, and are borrowed exclusively.
        unsafe { self.elements.as_mut() }
    }

    #[cold]
    fn unshare(&mut self, copy: impl Fn(&[T], usize) -> T) {
        if self.sharing().is_some_and(|sharing| sharing.owners.is_one()) {
            self.replace_aliases(Aliased::MAX, copy);
        } else {
            *self = Self::from_fn(self.len(), |index| copy(self, index));
        }
    }

    /// Mutable access to one element. Of the others, it copies at most the bits.
    #[inline(always)]
    pub fn element_mut(&mut self, index: usize) -> &mut T
    where
        T: Aliasable,
    {
        assert!(index < self.elements.len(), "no such element");
        if !self.sharing.get_mut().is_null() {
            self.unshare_element(index);
        }
        // SAFETY: the index is checked. We are the only owner of that element, and are borrowed exclusively.
        unsafe { self.elements.cast::<T>().add(index).as_mut() }
    }

    #[cold]
    fn unshare_element(&mut self, index: usize)
    where
        T: Aliasable,
    {
        if let Some(sharing) = self.sharing().filter(|sharing| !sharing.owners.is_one()) {
            let Some(aliased) = sharing.begin_twin(self.len()) else {
                self.make_mut();
                return;
            };
            // SAFETY: all elements are marked as aliased, and stay so while we own the old slice.
            let mut twin = Self::from_fn(self.len(), |index| unsafe { ptr::read(&raw const self[index]) });
            *twin.sharing.get_mut() = Sharing::boxed(Some(aliased)).as_ptr();
            *self = twin;
        }
        self.replace_aliases(bit(index), |elements, index| elements[index].clone());
    }

    /// Puts copies in the place of the `chosen` elements that are aliased. The slice must have one owner.
    fn replace_aliases(&mut self, chosen: Aliased, copy: impl Fn(&[T], usize) -> T) {
        let Some(sharing) = self.sharing() else { return };
        assert!(sharing.owners.is_one());
        if let Some(aliased) = &*sharing.twins.lock() {
            // The lock keeps the twin from taking an original for its own while we read it.
            let mut aliased = aliased.lock();
            let mut left = *aliased & chosen;
            while left != 0 {
                for index in (left.trailing_zeros() as usize..self.len()).step_by(BITS) {
                    let own = copy(self, index);
                    // SAFETY: the index is in the slice, which is ours alone. The original goes to the twin.
                    unsafe { self.elements.cast::<T>().add(index).write(own) };
                }
                left &= left - 1;
            }
            *aliased &= !chosen;
            if *aliased != 0 {
                return;
            }
        }
        self.leave();
    }

    /// Mutable access, unless there are other owners.
    pub fn get_mut(&mut self) -> Option<&mut [T]> {
        if self.sharing().is_some_and(|sharing| !sharing.owners.is_one() || sharing.has_aliases()) {
            return None;
        }
        self.leave();
        // SAFETY: we are the only owner of all elements, and are borrowed exclusively.
        Some(unsafe { self.elements.as_mut() })
    }

    /// Gives up the count, if there is one. To the last owner it returns which elements have gone to the twin.
    fn leave(&mut self) -> Option<Aliased> {
        let Some(sharing) = NonNull::new(mem::take(self.sharing.get_mut())) else { return Some(0) };
        // SAFETY: it lives while it has an owner, and the last one frees it.
        unsafe {
            sharing.as_ref().owners.leave().then(|| {
                let aliased = sharing.as_ref().twins.lock().as_ref().map_or(0, |it| mem::take(&mut *it.lock()));
                Sharing::free(sharing);
                aliased
            })
        }
    }
}

impl SharedSlice<u8> {
    pub fn zeros(len: usize) -> Self {
        Self::from_fn(len, |_| 0)
    }

    /// As [`Self::make_mut`], copying all bytes at once.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if !self.sharing.get_mut().is_null() {
            self.unshare_bytes();
        }
        self.make_mut()
    }

    #[cold]
    fn unshare_bytes(&mut self) {
        if self.get_mut().is_none() {
            let mut copy = Self::zeros(self.len());
            copy.make_mut().copy_from_slice(self);
            *self = copy;
        }
    }
}

impl<T> Relocate for SharedSlice<T> {
    fn relocate(&mut self, moves: &mut Moves) {
        if let Some(len) = self.get_mut().map(|elements| elements.len()) {
            // SAFETY: we are the only owner.
            let first = unsafe { moves.offer(self.elements.cast::<T>(), Self::layout(len)) };
            self.elements = NonNull::slice_from_raw_parts(first, len);
        }
    }
}

impl<T> Deref for SharedSlice<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the elements live while they have an owner.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> Clone for SharedSlice<T> {
    fn clone(&self) -> Self {
        let mut sharing = self.sharing.load(Ordering::Acquire);
        if sharing.is_null() {
            let new = Sharing::boxed(None);
            let first =
                self.sharing.compare_exchange(ptr::null_mut(), new.as_ptr(), Ordering::AcqRel, Ordering::Acquire);
            sharing = first.err().unwrap_or(new.as_ptr());
            if first.is_err() {
                // SAFETY: another clone came first, so nobody has seen our count.
                unsafe { Sharing::free(new) };
            }
        }
        // SAFETY: `self` keeps the count alive.
        unsafe { &*sharing }.owners.join();
        Self { sharing: AtomicPtr::new(sharing), ..*self }
    }
}

impl<T> Drop for SharedSlice<T> {
    fn drop(&mut self) {
        let Some(given_away) = self.leave() else { return };
        let (first, len) = (self.elements.cast::<T>(), self.elements.len());
        // SAFETY: the last owner is leaving, and drops the elements that are not the twin's.
        unsafe {
            if given_away == 0 {
                self.elements.drop_in_place();
            } else {
                for index in (0..len).filter(|&index| given_away & bit(index) == 0) {
                    first.add(index).drop_in_place();
                }
            }
            free(first.cast(), Self::layout(len));
        }
    }
}
