//! What the keyspace asks of an entry and only the entry's type can answer.

use ref_cast::RefCast;
use ruddle_heap::Thin;

use crate::entry::Tag;
use crate::extended::AnyExtended;
use crate::table::Item;
use crate::value::Inspect;
use crate::{Entry, Hash, List, Set, SortedSet, Str, Stream, UnixMs, Value};

impl Entry {
    fn inspect(&self) -> &dyn Inspect {
        match self.tag() {
            Tag::String => Str::ref_cast(self),
            Tag::List => List::ref_cast(self),
            Tag::Set => Set::ref_cast(self),
            Tag::SortedSet => SortedSet::ref_cast(self),
            Tag::Hash => Hash::ref_cast(self),
            Tag::Stream => Stream::ref_cast(self),
            Tag::Extension => AnyExtended::ref_cast(self),
        }
    }

    /// The name that `OBJECT ENCODING` gives.
    pub fn encoding(&self) -> &'static str {
        self.inspect().encoding()
    }

    /// Whether this is a collection with nothing left, so that the key must go.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.tag() != Tag::String && self.inspect().is_exhausted()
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

    /// Whether neither it nor a field of it has a deadline, and it is of a type that every server loads.
    #[inline(always)]
    pub fn is_ordinary(&self) -> bool {
        self.deadline().is_none()
            && match self.tag() {
                Tag::Hash => self.field_deadline().is_none(),
                tag => tag != Tag::Extension,
            }
    }

    /// No field of the value expires before this time.
    #[inline]
    pub fn field_deadline(&self) -> Option<UnixMs> {
        Hash::of(self)?.earliest_deadline()
    }
}

impl Item for Entry {
    type Pointer = Thin;

    #[inline]
    fn pointer(&self) -> &Thin {
        self.block()
    }

    #[inline]
    fn set_spare_bits(&mut self, tag: u16, flag: bool) {
        self.set_pointer_bits(tag, flag);
    }

    #[inline]
    fn key(&self) -> &[u8] {
        self.key()
    }

    #[inline]
    fn due(&self) -> Option<UnixMs> {
        match (self.deadline(), self.field_deadline()) {
            (Some(key), Some(field)) => Some(key.min(field)),
            (key, field) => key.or(field),
        }
    }
}
