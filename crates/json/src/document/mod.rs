//! JSON values in memory.
//!
//! A value of up to a kilobyte is [packed] into bytes, which lie in the key's own entry or in a run of its parent's
//! items. A larger container is a B-tree of such runs, and a large object also has an index of its names. So a change
//! rewrites at most a kilobyte and the branches above it, whatever the size of the document and whoever shares it.
//!
//! Members stay in the order in which they came, except that the last one takes the place of one that is removed.
//! That is Redis's order, and it means that a removal changes the position of only one other member.

mod builder;
mod index;
mod large;
mod number;
pub(crate) mod packed;
mod scratch;
mod sequence;
#[cfg(test)]
mod tests;
mod value;

use std::ops::Range;

pub(crate) use builder::{Builder, TooDeep};
use large::{Large, LargeContainer, Sweep};
pub use number::Number;
pub(crate) use number::Precision;
use packed::{HEADER, MOST_BYTES, MOST_ITEMS, Shape};
use ruddle_heap::{Moves, Shared};
pub(crate) use scratch::Scratch;
use sequence::Stored;
pub use value::{Container, Items, Text, Value};

/// How many containers a command may nest.
pub(crate) const MOST_DEPTH: usize = 127;

/// How many a file may nest. Older releases of Redis let a document grow deeper than its parser allows.
pub(crate) const MOST_STORED_DEPTH: usize = 255;

/// The bytes that one step of defragmentation covers.
const SWEEP_BYTES: usize = 32 << 10;

/// An owned value: a whole document, or a part of one while it is changed.
pub struct Document(Form);

enum Form {
    Packed(Scratch),
    Large(Large),
}

/// The blocks of a large value are shared.
impl From<Value<'_>> for Document {
    fn from(value: Value) -> Self {
        let mut bytes = Scratch::new();
        Self(value.pack(&mut bytes).map_or(Form::Packed(bytes), Form::Large))
    }
}

impl Document {
    #[inline]
    pub fn value(&self) -> Value<'_> {
        match &self.0 {
            Form::Packed(bytes) => Value::of_packed(bytes),
            Form::Large(large) => Value::of_large(large),
        }
    }

    #[inline]
    pub(crate) fn of_packed(bytes: &[u8]) -> Self {
        Self(Form::Packed(Scratch::copy_of(bytes)))
    }

    #[inline]
    pub(crate) fn as_packed(&self) -> Option<&[u8]> {
        match &self.0 {
            Form::Packed(bytes) => Some(bytes),
            Form::Large(_) => None,
        }
    }

    /// A copy that shares nothing, and so counts in full toward `maxmemory`.
    pub(crate) fn copy_of(value: Value) -> Self {
        let mut copy = Self::from(value);
        copy.copy_shared_blocks();
        copy
    }

    pub(crate) fn copy_shared_blocks(&mut self) {
        if let Form::Large(large) = &mut self.0 {
            large.unshare();
        }
    }

    pub(crate) fn relocate_part(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        let Form::Large(large) = &mut self.0 else { return None };
        let bytes = part.saturating_mul(SWEEP_BYTES)..part.saturating_add(1).saturating_mul(SWEEP_BYTES);
        let is_last = bytes.end >= large.heap_size();
        large.relocate(0, &mut Sweep { bytes, moves });
        (!is_last).then(|| part + 1)
    }

    /// The number of items. This and the methods below must fit the type of the value.
    pub(crate) fn len(&self) -> usize {
        self.value().container().map_or(0, Container::len)
    }

    /// Changes the value that these positions lead to.
    pub(crate) fn update<R>(&mut self, location: &[u32], change: impl FnOnce(&mut Self) -> R) -> R {
        let Some((&position, rest)) = location.split_first() else { return change(self) };
        let large = match &mut self.0 {
            Form::Large(Large::Container(container)) => container.make_mut().take_large(position as usize),
            _ => None,
        };
        let mut child = large.map_or_else(|| self.value().at(&[position]).into(), |large| Self(Form::Large(large)));
        let result = child.update(rest, change);
        self.replace(position as usize, child.value());
        result
    }

    /// Replaces the value that these positions lead to.
    pub(crate) fn set(&mut self, location: &[u32], value: Value) {
        match location.split_last() {
            Some((&position, parent)) => self.update(parent, |parent| parent.replace(position as usize, value)),
            None => *self = value.into(),
        }
    }

    pub(crate) fn replace(&mut self, position: usize, value: Value) {
        let mut bytes = Scratch::new();
        let large = self.admit(value, &mut bytes);
        if let (Form::Packed(own), None) = (&mut self.0, &large) {
            let has_names = Shape(own[0]).is_object();
            let mut rest = packed::skip(&own[HEADER..], position, has_names);
            if has_names {
                packed::take(&mut rest);
            }
            let start = own.len() - rest.len();
            let (old, count) = (start..start + packed::take(&mut rest).len(), own[1].into());
            if splice(own, old, &bytes, count) {
                return;
            }
        }
        self.edit_large(|own| own.replace(position, large.map_or(Stored::Packed(&bytes), Stored::Large)));
    }

    /// Adds an element to an array.
    pub(crate) fn insert(&mut self, position: usize, value: Value) {
        self.insert_item(position, Scratch::new(), value);
    }

    /// Adds a member whose name the object does not have.
    pub(crate) fn add_member(&mut self, name: &[u8], value: Value) {
        let mut bytes = Scratch::new();
        packed::push_string(&mut bytes, name, false);
        self.insert_item(self.len(), bytes, value);
    }

    /// `bytes` holds the packed name, if there is one.
    fn insert_item(&mut self, position: usize, mut bytes: Scratch, value: Value) {
        let name_len = bytes.len();
        let large = self.admit(value, &mut bytes);
        if let (Form::Packed(own), None) = (&mut self.0, &large) {
            let (start, count) = (offset_of(own, position), usize::from(own[1]) + 1);
            if splice(own, start..start, &bytes, count) {
                return;
            }
        }
        let (name, value) = bytes.split_at(name_len);
        self.edit_large(|own| own.insert(position, name, large.map_or(Stored::Packed(value), Stored::Large)));
    }

    /// Removes elements of an array.
    pub(crate) fn remove(&mut self, range: Range<usize>) {
        match (self.len() - range.len(), &mut self.0) {
            (0, _) => *self = Value::EMPTY_ARRAY.into(),
            (left, Form::Packed(own)) => {
                let old = offset_of(own, range.start)..offset_of(own, range.end);
                splice(own, old, &[], left);
            }
            (_, Form::Large(_)) => self.edit_large(|own| own.remove(range)),
        }
    }

    /// Returns whether the object had the member.
    pub(crate) fn remove_member(&mut self, name: &[u8]) -> bool {
        let Some((position, _)) = self.value().container().and_then(|object| object.find(name)) else { return false };
        let last = self.len() - 1;
        let Form::Packed(own) = &mut self.0 else {
            self.edit_large(|own| own.swap_remove(position));
            return true;
        };
        let (old, last_start) = (offset_of(own, position)..offset_of(own, position + 1), offset_of(own, last));
        if position < last {
            let moved = Scratch::copy_of(&own[last_start..]);
            own.truncate(last_start);
            splice(own, old, &moved, last);
        } else {
            splice(own, old, &[], last);
        }
        true
    }

    pub(crate) fn append_string(&mut self, suffix: &[u8]) {
        match &mut self.0 {
            Form::Large(Large::String(string)) => string.make_mut().append(suffix),
            Form::Packed(bytes) => {
                let mut joined = Scratch::copy_of(packed::string(bytes));
                joined.extend_from_slice(suffix);
                *self = Value::String(Text::of(&joined)).into();
            }
            Form::Large(Large::Container(_)) => unreachable!("the caller checked the type"),
        }
    }

    /// Applies a merge patch, as RFC 7396 defines it.
    pub(crate) fn merge(&mut self, patch: Value) {
        let Value::Object(patch) = patch else {
            *self = patch.into();
            return;
        };
        if !matches!(self.value(), Value::Object(_)) {
            *self = Value::EMPTY_OBJECT.into();
        }
        for (name, value) in patch.items() {
            match (self.value().container().and_then(|object| object.find(name)), value) {
                (_, Value::Null) => _ = self.remove_member(name),
                (Some((position, _)), _) => self.update(&[position as u32], |member| member.merge(value)),
                (None, _) => {
                    let mut member = Self::from(Value::Null);
                    member.merge(value);
                    self.add_member(name, member.value());
                }
            }
        }
    }

    /// Fits the container's shape to a new value, and [packs](Value::pack) that.
    #[inline]
    fn admit(&mut self, value: Value, bytes: &mut Vec<u8>) -> Option<Large> {
        match &mut self.0 {
            Form::Packed(own) => own[0] = value.added_to(Shape(own[0])).0,
            Form::Large(Large::Container(own)) => own.make_mut().shape = value.added_to(own.shape),
            Form::Large(Large::String(_)) => unreachable!("the caller checked the type"),
        }
        value.pack(bytes)
    }

    /// Changes a container in its large form, and packs it if it has become small.
    fn edit_large(&mut self, change: impl FnOnce(&mut LargeContainer)) {
        if let Form::Packed(own) = &self.0 {
            let container = LargeContainer::new(Shape(own[0]), own[1].into(), &own[HEADER..]);
            self.0 = Form::Large(Large::Container(Shared::new(container)));
        }
        let Form::Large(Large::Container(own)) = &mut self.0 else { unreachable!("the caller checked the type") };
        change(own.make_mut());
        if let Some(bytes) = own.shrunk() {
            self.0 = Form::Packed(bytes);
        }
    }
}

/// Where an item of a packed container starts.
fn offset_of(container: &[u8], position: usize) -> usize {
    container.len() - packed::skip(&container[HEADER..], position, Shape(container[0]).is_object()).len()
}

/// Replaces some bytes of a packed container, which then has `count` items. Does nothing if it would be too large.
#[inline]
fn splice(container: &mut Vec<u8>, old: Range<usize>, new: &[u8], count: usize) -> bool {
    let (old_size, size) = (container.len(), container.len() - old.len() + new.len());
    if size > MOST_BYTES || count > MOST_ITEMS {
        return false;
    }
    if size != old_size {
        container.resize(size.max(old_size), 0);
        container.copy_within(old.end..old_size, old.start + new.len());
        container.truncate(size);
    }
    container[old.start..][..new.len()].copy_from_slice(new);
    let header = packed::header(Shape(container[0]), count, size);
    container[..HEADER].copy_from_slice(&header);
    true
}
