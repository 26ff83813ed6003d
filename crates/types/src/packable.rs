//! Entries of an [extension type](crate::extension) whose small values lie in the entry itself.
//!
//! An [`Extended`] value takes three blocks before its own data, which is more than a small value is worth.

use std::marker::PhantomData;

use ref_cast::RefCast;
use ruddle_heap::{HeapBox, Moves};

use crate::entry::{PACKED_EXTENSIONS, Payload, Tag};
use crate::excerpt::Excerpt;
use crate::extension::{AnyExtension, Boxed, Extension, FieldWriter, Format, Related};
use crate::large::Large;
use crate::{Entry, Extended, Value};

/// An extension type whose small values are plain bytes. It has no labels or links, and is never exhausted.
pub trait Pack: Extension {
    /// Marks the entries that hold such bytes. It is below 4, and no two types share one.
    const VARIANT: u8;

    /// What a reader sees of a value in either form.
    type View<'a>;

    /// The bytes, if the value is small.
    fn packed(&self) -> Option<&[u8]>;
    fn unpack(bytes: &[u8]) -> Self;
    fn view(&self) -> Self::View<'_>;
    fn view_packed(bytes: &[u8]) -> Self::View<'_>;
    /// As [`Extension::format`].
    fn format_packed(bytes: &[u8]) -> Format;
}

/// A key whose value is a `T`, packed whenever it can be.
#[derive(RefCast)]
#[repr(transparent)]
pub struct Packable<T>(Entry, PhantomData<T>);

impl<T: Pack> Packable<T> {
    pub fn with_value(key: &[u8], value: T) -> Self {
        PACKED_EXTENSIONS[usize::from(T::VARIANT)].get_or_init(|| |entry| Packed::<T>::ref_cast(entry));
        let mut entry = Entry::new(key, Tag::Extension, T::VARIANT, value.packed().unwrap_or_default());
        if value.packed().is_none() {
            entry.set_large(Large::Extension(Boxed::new(value)));
        }
        Self(entry, PhantomData)
    }

    #[inline]
    pub fn view(&self) -> T::View<'_> {
        match self.0.payload() {
            Payload::Inline(bytes) => T::view_packed(bytes),
            Payload::Large(_) => T::view(Extended::<T>::ref_cast(&self.0)),
        }
    }

    #[inline]
    pub fn set(&mut self, value: T) {
        match value.packed() {
            Some(bytes) => self.0.set_inline(&[bytes]),
            None => self.0.set_large(Large::Extension(Boxed::new(value))),
        }
    }

    #[inline]
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut T) -> R) -> R {
        if let Payload::Inline(bytes) = self.0.payload() {
            let mut value = T::unpack(bytes);
            let result = change(&mut value);
            self.set(value);
            return result;
        }
        let value: &mut T = Extended::<T>::ref_cast_mut(&mut self.0);
        let result = change(value);
        if let Some(small) = value.packed().map(T::unpack) {
            self.set(small);
        }
        result
    }

    #[inline]
    fn fits(entry: &Entry) -> bool {
        let is_marked = entry.tag() == Tag::Extension && entry.variant() == T::VARIANT;
        is_marked && (!entry.is_large() || Extended::<T>::of(entry).is_some())
    }
}

impl<T: Pack> Value for Packable<T> {
    #[inline]
    fn of(entry: &Entry) -> Option<&Self> {
        Self::fits(entry).then(|| Self::ref_cast(entry))
    }

    #[inline]
    fn of_mut(entry: &mut Entry) -> Option<&mut Self> {
        Self::fits(entry).then(|| Self::ref_cast_mut(entry))
    }
}

impl<T> From<Packable<T>> for Entry {
    fn from(value: Packable<T>) -> Self {
        value.0
    }
}

impl<T> AsRef<Entry> for Packable<T> {
    fn as_ref(&self) -> &Entry {
        &self.0
    }
}

/// An entry that holds a packed `T`, for those who do not know the type.
#[derive(RefCast)]
#[repr(transparent)]
struct Packed<T>(Entry, PhantomData<T>);

impl<T: Pack> Packed<T> {
    fn bytes(&self) -> &[u8] {
        let Payload::Inline(bytes) = self.0.payload() else { unreachable!("the form was checked") };
        bytes
    }

    fn value(&self) -> T {
        T::unpack(self.bytes())
    }
}

impl<T: Pack> AnyExtension for Packed<T> {
    fn name(&self) -> &'static str {
        T::NAME
    }

    fn read_request(&self) -> (&'static str, &'static [&'static str]) {
        T::READ_REQUEST
    }

    fn format(&self) -> Format {
        T::format_packed(self.bytes())
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        self.value().save(fields);
    }

    fn share(&self) -> HeapBox<dyn AnyExtension> {
        Boxed::new(self.value()).0
    }

    /// The bytes are the entry's own.
    fn unshare(&mut self) {}

    fn relocate(&mut self, _part: usize, _moves: &mut Moves) -> Option<usize> {
        None
    }

    fn heap_size(&self, _samples: usize) -> usize {
        0
    }

    fn free_effort(&self) -> usize {
        1
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        self.value().encoding()
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        self.value().digest(add);
    }

    fn length(&self) -> usize {
        self.value().length()
    }

    fn excerpt(&self) -> Excerpt {
        self.value().excerpt()
    }

    fn related(&self) -> Option<&dyn Related> {
        None
    }

    fn related_mut(&mut self) -> Option<&mut dyn Related> {
        None
    }
}
