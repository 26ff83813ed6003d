//! Copy-on-write ownership, by which a snapshot or a copy shares a large collection block by block.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering, fence};
use std::{fmt, mem};

use crate::allocator::{allocate, free};
use crate::{Moves, Relocate};

pub(crate) struct Owners(AtomicUsize);

impl Owners {
    pub fn one() -> Self {
        Self(AtomicUsize::new(1))
    }

    #[inline]
    pub fn is_one(&self) -> bool {
        self.0.load(Ordering::Acquire) == 1
    }

    #[inline]
    pub fn join(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns whether the caller was the last owner.
    #[inline]
    pub fn leave(&self) -> bool {
        let last = self.0.fetch_sub(1, Ordering::Release) == 1;
        if last {
            fence(Ordering::Acquire);
        }
        last
    }
}

pub(crate) fn boxed<T>(value: T) -> NonNull<T> {
    let block = allocate(Layout::new::<T>()).cast();
    // SAFETY: a fresh block with the layout of `T`.
    unsafe { block.write(value) };
    block
}

#[repr(C)]
struct Counted<T> {
    owners: Owners,
    value: T,
}

/// Like `Arc`, on the data heap and without weak references, so that checking for sole ownership is a plain load.
pub struct Shared<T>(NonNull<Counted<T>>, PhantomData<T>);

// SAFETY: as for `Arc`: owners on several threads read the value, and any of them may drop it.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(boxed(Counted { owners: Owners::one(), value }), PhantomData)
    }

    #[inline]
    fn counted(&self) -> &Counted<T> {
        // SAFETY: the block lives while it has an owner.
        unsafe { self.0.as_ref() }
    }

    /// Mutable access, after making a private copy if there are other owners.
    #[inline]
    pub fn make_mut(&mut self) -> &mut T
    where
        T: Clone,
    {
        if !self.counted().owners.is_one() {
            self.unshare();
        }
        // SAFETY: we are the only owner, and are borrowed exclusively.
        unsafe { &mut self.0.as_mut().value }
    }

    #[cold]
    fn unshare(&mut self)
    where
        T: Clone,
    {
        *self = Self::new(T::clone(self));
    }

    /// Mutable access, unless there are other owners.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        if !self.counted().owners.is_one() {
            return None;
        }
        // SAFETY: we are the only owner, and are borrowed exclusively.
        Some(unsafe { &mut self.0.as_mut().value })
    }

    /// Gives up the handle without releasing its share.
    pub fn into_raw(self) -> NonNull<()> {
        mem::ManuallyDrop::new(self).0.cast()
    }

    /// # Safety
    /// `raw` came from `into_raw` of this type, and the share it stands for is released only once.
    #[inline]
    pub unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.cast(), PhantomData)
    }
}

impl<T> Relocate for Shared<T> {
    fn relocate(&mut self, moves: &mut Moves) {
        if self.get_mut().is_some() {
            // SAFETY: we are the only owner.
            self.0 = unsafe { moves.offer(self.0, Layout::new::<Counted<T>>()) };
        }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.counted().value
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        self.counted().owners.join();
        Self(self.0, PhantomData)
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        if self.counted().owners.leave() {
            // SAFETY: the last owner is leaving.
            unsafe {
                self.0.drop_in_place();
                free(self.0.cast(), Layout::new::<Counted<T>>());
            }
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        T::fmt(self, f)
    }
}
