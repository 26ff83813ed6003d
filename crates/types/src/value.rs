//! What all types of value have in common, and the places that tell them apart.

use ruddle_heap::{HeapBytes, Moves, Relocate};

use crate::{Entry, Str, UnixMs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
    Bloom,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::String, Self::List, Self::Set, Self::SortedSet, Self::Hash, Self::Stream, Self::Bloom];

    /// The name that `TYPE` gives.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
            Self::Bloom => "MBbloom--",
        }
    }
}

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
    #[inline]
    fn of(entry: &Entry) -> Option<&Self> {
        Some(entry)
    }

    #[inline]
    fn of_mut(entry: &mut Entry) -> Option<&mut Self> {
        Some(entry)
    }
}

/// Declares the wrapper for the entries of one kind.
macro_rules! value_type {
    ($(#[$doc:meta])* $name:ident, $kind:ident) => {
        $(#[$doc])*
        #[derive(Clone, ref_cast::RefCast)]
        #[repr(transparent)]
        pub struct $name($crate::Entry);

        impl $crate::Value for $name {
            #[inline]
            fn of(entry: &$crate::Entry) -> Option<&Self> {
                (entry.kind() == $crate::Kind::$kind).then(|| ref_cast::RefCast::ref_cast(entry))
            }

            #[inline]
            fn of_mut(entry: &mut $crate::Entry) -> Option<&mut Self> {
                (entry.kind() == $crate::Kind::$kind).then(|| ref_cast::RefCast::ref_cast_mut(entry))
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

/// The part of [`Item`](crate::table::Item) that is the same for every wrapper whose one field is the pointer.
///
/// The trait cannot provide it from a mutable pointer, since that would let anyone rewrite an entry's bytes.
macro_rules! held_by {
    ($pointer:ty) => {
        type Pointer = $pointer;

        #[inline]
        fn pointer(&self) -> &$pointer {
            &self.0
        }

        #[inline]
        fn set_spare_bits(&mut self, tag: u16, flag: bool) {
            ruddle_heap::Tagged::set_spare_bits(&mut self.0, tag, flag);
        }
    };
}
pub(crate) use held_by;

/// A value too large to lie in its entry. A clone shares the blocks, and takes time in their number at most.
#[derive(Clone)]
pub(crate) enum Large {
    Stream(ruddle_heap::HeapBox<crate::stream::State>),
    String(HeapBytes),
    List(crate::list::Blocks),
    Hash(crate::table::Table<crate::hash::Stored>),
    Set(crate::table::Table<crate::set::Stored>),
    SortedSet(crate::sorted_set::LargeSortedSet),
    Bloom(crate::bloom::Filter),
}

impl Large {
    fn unshare(&mut self) {
        match self {
            Self::Stream(state) => state.unshare(),
            // A clone of a string has its own bytes.
            Self::String(_) => {}
            Self::List(blocks) => blocks.unshare(),
            Self::Hash(table) => table.unshare(),
            Self::Set(table) => table.unshare(),
            Self::SortedSet(set) => set.unshare(),
            Self::Bloom(filter) => filter.unshare(),
        }
    }

    /// Offers a part of the value to a compaction, and returns the next.
    pub(crate) fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        let parts = match self {
            Self::Stream(state) => {
                state.relocate(moves);
                return state.relocate_entries(part, moves);
            }
            Self::SortedSet(set) => return set.relocate(part, moves),
            Self::Bloom(filter) => return filter.relocate(part, moves),
            Self::List(blocks) => return blocks.relocate(part, moves),
            Self::String(bytes) => {
                bytes.relocate(moves);
                1
            }
            Self::Hash(table) => {
                table.relocate(part, moves, Relocate::relocate);
                table.parts()
            }
            Self::Set(table) => {
                table.relocate(part, moves, Relocate::relocate);
                table.parts()
            }
        };
        (part + 1 < parts).then_some(part + 1)
    }
}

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

impl Entry {
    fn inspect(&self) -> &dyn Inspect {
        use ref_cast::RefCast;
        match self.kind() {
            Kind::String => Str::ref_cast(self),
            Kind::List => crate::List::ref_cast(self),
            Kind::Set => crate::Set::ref_cast(self),
            Kind::SortedSet => crate::SortedSet::ref_cast(self),
            Kind::Hash => crate::Hash::ref_cast(self),
            Kind::Stream => crate::Stream::ref_cast(self),
            Kind::Bloom => crate::Bloom::ref_cast(self),
        }
    }

    /// Copies the blocks that the value shares with others, so that it takes the memory that it would on its own.
    pub fn unshare(&mut self) {
        if let Some(value) = self.large_mut() {
            value.unshare();
        }
    }

    /// The name that `OBJECT ENCODING` gives.
    pub fn encoding(&self) -> &'static str {
        self.inspect().encoding()
    }

    /// Whether this is a collection with nothing left, so that the key must go.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.kind() != Kind::String && self.inspect().is_exhausted()
    }

    /// Roughly how many blocks dropping the entry frees.
    #[inline]
    pub fn free_effort(&self) -> usize {
        if self.is_large() { self.inspect().free_effort() } else { 1 }
    }

    /// The heap bytes of key and value, estimated from `samples` elements or, for 0, from all.
    pub fn heap_size(&self, samples: usize) -> usize {
        self.own_size() + if self.is_large() { self.inspect().large_size(samples) } else { 0 }
    }

    /// No field of the value expires before this time.
    #[inline]
    pub fn field_deadline(&self) -> Option<UnixMs> {
        crate::Hash::of(self)?.earliest_deadline()
    }
}
