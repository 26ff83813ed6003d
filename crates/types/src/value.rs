//! What all types of value have in common.

use crate::Entry;

/// An [`Entry`] seen as its type. `Entry` itself is the view that fits every kind.
pub trait Value: Into<Entry> {
    /// The view, if the entry is of this type.
    fn of(entry: &Entry) -> Option<&Self>;
    fn of_mut(entry: &mut Entry) -> Option<&mut Self>;
}

/// A value that starts empty.
pub trait Collection: Value {
    fn new(key: &[u8]) -> Self;
}

impl Value for Entry {
    #[inline(always)]
    fn of(entry: &Entry) -> Option<&Self> {
        Some(entry)
    }

    #[inline(always)]
    fn of_mut(entry: &mut Entry) -> Option<&mut Self> {
        Some(entry)
    }
}

/// Declares the wrapper for the entries of one kind.
macro_rules! value_type {
    ($(#[$doc:meta])* $name:ident, $tag:ident) => {
        $(#[$doc])*
        #[derive(Clone, ref_cast::RefCast)]
        #[repr(transparent)]
        pub struct $name($crate::Entry);

        impl $crate::Value for $name {
            #[inline(always)]
            fn of(entry: &$crate::Entry) -> Option<&Self> {
                (entry.tag() == $crate::entry::Tag::$tag).then(|| ref_cast::RefCast::ref_cast(entry))
            }

            #[inline(always)]
            fn of_mut(entry: &mut $crate::Entry) -> Option<&mut Self> {
                (entry.tag() == $crate::entry::Tag::$tag).then(|| ref_cast::RefCast::ref_cast_mut(entry))
            }
        }

        impl From<$name> for $crate::Entry {
            #[inline]
            fn from(value: $name) -> Self {
                value.0
            }
        }

        impl AsRef<$crate::Entry> for $name {
            #[inline]
            fn as_ref(&self) -> &$crate::Entry {
                &self.0
            }
        }
    };
}
pub(crate) use value_type;

/// The questions that the keyspace asks of every value. Each type answers them in methods of the same names.
pub(crate) trait Inspect {
    /// The name that `OBJECT ENCODING` gives.
    fn encoding(&self) -> &'static str;

    /// Whether nothing is left, so that the key must go.
    fn is_exhausted(&self) -> bool;

    /// Roughly how many blocks dropping the value frees.
    fn free_effort(&self) -> usize;

    /// The heap bytes outside the entry, estimated from `samples` elements or, for 0, from all.
    fn large_size(&self, samples: usize) -> usize;
}
