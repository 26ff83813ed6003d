//! Entries whose value is of an [extension type](crate::extension).

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use ref_cast::RefCast;

use crate::entry::{Payload, Tag};
use crate::extension::{AnyExtension, Boxed, Extension};
use crate::large::Large;
use crate::value::Inspect;
use crate::{Collection, Entry, Kind, Value};

/// A key whose value is a `T`, to which it dereferences.
#[derive(RefCast)]
#[repr(transparent)]
pub struct Extended<T>(Entry, PhantomData<T>);

impl<T: Extension> Extended<T> {
    pub const KIND: Kind = Kind::Extension(T::NAME);

    /// A value that was saved under another key loses its links.
    pub fn with_value(key: &[u8], mut value: T) -> Self {
        if let Some(related) = value.related_mut().filter(|related| related.key() != key) {
            related.unlink();
            related.set_key(key);
        }
        let mut entry = Entry::new(key, Tag::Extension, 0, &[]);
        entry.set_large(Large::Extension(Boxed::new(value)));
        Self(entry, PhantomData)
    }
}

fn downcast<T: Extension>(entry: &Entry) -> Option<&T> {
    match entry.payload() {
        Payload::Large(Large::Extension(boxed)) => boxed.downcast_ref(),
        _ => None,
    }
}

impl<T: Extension> Value for Extended<T> {
    fn of(entry: &Entry) -> Option<&Self> {
        downcast::<T>(entry)?;
        Some(Self::ref_cast(entry))
    }

    fn of_mut(entry: &mut Entry) -> Option<&mut Self> {
        downcast::<T>(entry)?;
        Some(Self::ref_cast_mut(entry))
    }
}

impl<T: Extension + Default> Collection for Extended<T> {
    fn new(key: &[u8]) -> Self {
        Self::with_value(key, T::default())
    }
}

impl<T: Extension> Deref for Extended<T> {
    type Target = T;

    fn deref(&self) -> &T {
        downcast(&self.0).expect("the type was checked")
    }
}

impl<T: Extension> DerefMut for Extended<T> {
    fn deref_mut(&mut self) -> &mut T {
        let Some(Large::Extension(boxed)) = self.0.large_mut() else { unreachable!("the type was checked") };
        boxed.downcast_mut().expect("the type was checked")
    }
}

impl<T> Clone for Extended<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> From<Extended<T>> for Entry {
    fn from(value: Extended<T>) -> Self {
        value.0
    }
}

impl<T> AsRef<Entry> for Extended<T> {
    fn as_ref(&self) -> &Entry {
        &self.0
    }
}

/// An entry of any extension type.
#[derive(RefCast)]
#[repr(transparent)]
pub(crate) struct AnyExtended(Entry);

impl AnyExtended {
    fn value(&self) -> &dyn AnyExtension {
        self.0.extension().expect("the tag was checked")
    }
}

impl Inspect for AnyExtended {
    fn encoding(&self) -> &'static str {
        self.value().encoding()
    }

    fn is_exhausted(&self) -> bool {
        self.value().is_exhausted()
    }

    fn free_effort(&self) -> usize {
        self.value().free_effort()
    }

    fn large_size(&self, samples: usize) -> usize {
        self.value().heap_size(samples)
    }
}
