//! A value of any extension type, as an entry holds it.

use std::any::Any;

use ruddle_heap::{Heap, HeapBox, Moves, unsize_box, usable_size};

use super::{Extension, FieldWriter, Format, Related};
use crate::excerpt::Excerpt;

/// [`Extension`] as a trait object. Each method is described there.
pub trait AnyExtension: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn read_request(&self) -> (&'static str, &'static [&'static str]);
    fn format(&self) -> Format;
    fn save(&self, fields: &mut dyn FieldWriter);
    fn share(&self) -> HeapBox<dyn AnyExtension>;
    fn unshare(&mut self);
    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize>;
    /// Includes the box that holds the value.
    fn heap_size(&self, samples: usize) -> usize;
    fn free_effort(&self) -> usize;
    fn is_exhausted(&self) -> bool;
    fn encoding(&self) -> &'static str;
    fn digest(&self, add: &mut dyn FnMut(&[&[u8]]));
    fn length(&self) -> usize;
    fn excerpt(&self) -> Excerpt;
    fn related(&self) -> Option<&dyn Related>;
    fn related_mut(&mut self) -> Option<&mut dyn Related>;
}

/// Keeps the methods of the two traits apart, which have the same names.
struct Erased<T>(T);

impl<T: Extension> AnyExtension for Erased<T> {
    fn name(&self) -> &'static str {
        T::NAME
    }

    fn read_request(&self) -> (&'static str, &'static [&'static str]) {
        T::READ_REQUEST
    }

    fn format(&self) -> Format {
        let format = self.0.format();
        debug_assert!(T::FORMATS.contains(&format), "{} saves a format that it does not load", T::NAME);
        format
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        self.0.save(fields);
    }

    fn share(&self) -> HeapBox<dyn AnyExtension> {
        Boxed::new(self.0.share()).0
    }

    fn unshare(&mut self) {
        self.0.unshare();
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.0.relocate(part, moves)
    }

    fn heap_size(&self, samples: usize) -> usize {
        usable_size(size_of::<T>()) + self.0.heap_size(samples)
    }

    fn free_effort(&self) -> usize {
        self.0.free_effort()
    }

    fn is_exhausted(&self) -> bool {
        self.0.is_exhausted()
    }

    fn encoding(&self) -> &'static str {
        self.0.encoding()
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        self.0.digest(add);
    }

    fn length(&self) -> usize {
        self.0.length()
    }

    fn excerpt(&self) -> Excerpt {
        self.0.excerpt()
    }

    fn related(&self) -> Option<&dyn Related> {
        self.0.related()
    }

    fn related_mut(&mut self) -> Option<&mut dyn Related> {
        self.0.related_mut()
    }
}

pub(crate) struct Boxed(pub HeapBox<dyn AnyExtension>);

impl Boxed {
    pub fn new<T: Extension>(value: T) -> Self {
        Self(unsize_box!(HeapBox::new_in(Erased(value), Heap)))
    }

    pub fn downcast_ref<T: Extension>(&self) -> Option<&T> {
        let any: &dyn Any = &*self.0;
        any.downcast_ref().map(|Erased(value)| value)
    }

    pub fn downcast_mut<T: Extension>(&mut self) -> Option<&mut T> {
        let any: &mut dyn Any = &mut *self.0;
        any.downcast_mut().map(|Erased(value)| value)
    }

    /// Offers a part of the value to a compaction, and the box with the first.
    pub fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        if part == 0 && moves.wants_box(&self.0) {
            *self = self.clone();
        }
        self.0.relocate(part, moves)
    }
}

impl Clone for Boxed {
    fn clone(&self) -> Self {
        Self(self.0.share())
    }
}
