//! Borrowed views of the values in a document.

use std::borrow::Cow;

use ruddle_heap::Shared;

use super::large::{Large, LargeContainer, LongString};
use super::number::{Number, Precision};
use super::packed::{self, HEADER, MOST_BYTES, Shape};
use super::sequence::{Chunk, Sequence, Slot};

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Number(Number),
    String(Text<'a>),
    Array(Container<'a>),
    Object(Container<'a>),
}

impl<'a> Value<'a> {
    pub(crate) const EMPTY_ARRAY: Self = Self::Array(Container(Form::Packed(&[Shape::ARRAY.0, 0, HEADER as u8, 0])));
    pub(crate) const EMPTY_OBJECT: Self = Self::Object(Container(Form::Packed(&[Shape::OBJECT.0, 0, HEADER as u8, 0])));

    #[inline]
    pub(crate) fn of_packed(bytes: &'a [u8]) -> Self {
        match bytes[0] {
            ..packed::SMALL_INTEGER | packed::STRING => Self::String(Text::of(packed::string(bytes))),
            packed::NULL => Self::Null,
            packed::FALSE => Self::Bool(false),
            packed::TRUE => Self::Bool(true),
            packed::CONTAINER.. => Self::of_container(Container(Form::Packed(bytes))),
            _ => Self::Number(packed::number(bytes)),
        }
    }

    pub(super) fn of_large(large: &'a Large) -> Self {
        match large {
            Large::String(string) => Self::String(Text(Form::Large(string))),
            Large::Container(container) => Self::of_container(Container(Form::Large(container))),
        }
    }

    #[inline]
    fn of_container(container: Container<'a>) -> Self {
        if container.shape().is_object() { Self::Object(container) } else { Self::Array(container) }
    }

    /// Appends the value's packed form or, if it has none, returns it as a large one. That shares its blocks.
    #[inline]
    pub(super) fn pack(self, out: &mut Vec<u8>) -> Option<Large> {
        match self {
            Self::Null => out.push(packed::NULL),
            Self::Bool(value) => out.push(packed::FALSE + u8::from(value)),
            Self::Number(number) => packed::push_number(out, number),
            Self::String(Text(Form::Packed(bytes))) if bytes.len() < MOST_BYTES => {
                packed::push_string(out, bytes, false)
            }
            Self::String(Text(Form::Packed(bytes))) => return Some(Large::String(Shared::new(LongString::new(bytes)))),
            Self::String(Text(Form::Large(string))) => return Some(Large::String(string.clone())),
            Self::Array(Container(form)) | Self::Object(Container(form)) => match form {
                Form::Packed(bytes) => out.extend_from_slice(bytes),
                Form::Large(container) => return Some(Large::Container(container.clone())),
            },
        }
        None
    }

    /// The items of an array or an object.
    #[inline]
    pub fn container(self) -> Option<Container<'a>> {
        match self {
            Self::Array(container) | Self::Object(container) => Some(container),
            _ => None,
        }
    }

    /// The name that `JSON.TYPE` gives.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(Number::Float(_)) => "number",
            Self::Number(_) => "integer",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// About how many bytes the value takes in memory. It is known without a walk.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Null | Self::Bool(_) => 1,
            Self::Number(_) => 8,
            Self::String(Text(Form::Packed(bytes))) => 1 + bytes.len(),
            Self::String(Text(Form::Large(string))) => string.heap_size(),
            Self::Array(Container(form)) | Self::Object(Container(form)) => match form {
                Form::Packed(bytes) => bytes.len(),
                Form::Large(container) => container.heap_size(),
            },
        }
    }

    #[inline]
    pub(crate) fn has_narrow(self) -> bool {
        self.container().is_some_and(|container| container.shape().has_narrow())
    }

    /// The shape that a container has once it holds this value.
    #[inline]
    pub(super) fn added_to(self, mut shape: Shape) -> Shape {
        let precision = shape.precision();
        if precision != Precision::F64 && !matches!(self, Self::Number(Number::Float(it)) if precision.holds(it)) {
            shape.widen();
        }
        if self.has_narrow() {
            shape.note_narrow_child();
        }
        shape
    }

    /// The value that these positions lead to, which must exist.
    pub(crate) fn at(self, location: &[u32]) -> Self {
        let child = |value: Self, &position: &u32| value.container()?.get(position as usize);
        location.iter().try_fold(self, child).expect("the location was found in this value")
    }
}

/// The order of an object's members does not matter.
impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Number(left), Self::Number(right)) => left == right,
            (Self::String(left), Self::String(right)) => left.len() == right.len() && left.bytes() == right.bytes(),
            (Self::Array(left), Self::Array(right)) => left.len() == right.len() && left.values().eq(right.values()),
            (Self::Object(left), Self::Object(right)) => {
                left.len() == right.len() && left.items().all(|(name, value)| right.member(name) == Some(value))
            }
            _ => false,
        }
    }
}

enum Form<'a, T> {
    Packed(&'a [u8]),
    Large(&'a Shared<T>),
}

impl<T> Clone for Form<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Form<'_, T> {}

/// A string, which is valid UTF-8 and has no escapes.
#[derive(Clone, Copy)]
pub struct Text<'a>(Form<'a, LongString>);

impl<'a> Text<'a> {
    #[inline]
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        Self(Form::Packed(bytes))
    }

    /// In bytes.
    pub fn len(self) -> usize {
        self.pieces().iter().map(|piece| piece.len()).sum()
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// They are borrowed, unless a long string was appended to while a snapshot shared it.
    #[inline]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self.pieces() {
            [whole, []] => Cow::Borrowed(whole),
            pieces => Cow::Owned(pieces.concat()),
        }
    }

    #[inline]
    pub(crate) fn pieces(self) -> [&'a [u8]; 2] {
        match self.0 {
            Form::Packed(bytes) => [bytes, &[]],
            Form::Large(string) => string.pieces(),
        }
    }
}

/// An array or an object. Both have their items at positions from 0.
#[derive(Clone, Copy)]
pub struct Container<'a>(Form<'a, LargeContainer>);

impl<'a> Container<'a> {
    #[inline]
    pub(crate) fn shape(self) -> Shape {
        match self.0 {
            Form::Packed(bytes) => Shape(bytes[0]),
            Form::Large(container) => container.shape,
        }
    }

    #[inline]
    pub(crate) fn packed(self) -> Option<&'a [u8]> {
        match self.0 {
            Form::Packed(bytes) => Some(bytes),
            Form::Large(_) => None,
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Packed(bytes) => bytes[1].into(),
            Form::Large(container) => container.items().len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, position: usize) -> Option<Value<'a>> {
        self.items_from(position).next().map(|(_, value)| value)
    }

    #[inline]
    pub fn member(self, name: &[u8]) -> Option<Value<'a>> {
        self.find(name).map(|(_, value)| value)
    }

    /// The position of a member, and its value.
    #[inline]
    pub(crate) fn find(self, name: &[u8]) -> Option<(usize, Value<'a>)> {
        match self.0 {
            _ if !self.shape().is_object() => None,
            Form::Packed(bytes) => {
                packed::find(&bytes[HEADER..], name).map(|(position, value)| (position, Value::of_packed(value)))
            }
            Form::Large(container) => container.find(name),
        }
    }

    /// Names and values, in order. The names in an array are empty.
    #[inline]
    pub fn items(self) -> Items<'a> {
        self.items_from(0)
    }

    #[inline]
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        self.items().map(|(_, value)| value)
    }

    #[inline]
    pub(crate) fn items_from(self, position: usize) -> Items<'a> {
        match self.0 {
            Form::Packed(bytes) => {
                let has_names = self.shape().is_object();
                let run = packed::skip(&bytes[HEADER..], position.min(self.len()), has_names);
                Items { run, has_names, slots: &[], sequence: None, position }
            }
            Form::Large(container) => Items::of(container.items(), position),
        }
    }
}

pub struct Items<'a> {
    /// What is left of the current run, and the slots that follow it in its leaf.
    run: &'a [u8],
    slots: &'a [Slot],
    sequence: Option<&'a Sequence>,
    has_names: bool,
    position: usize,
}

impl<'a> Items<'a> {
    pub(super) fn of(sequence: &'a Sequence, position: usize) -> Self {
        Self { run: &[], slots: &[], sequence: Some(sequence), has_names: sequence.has_names(), position }
    }

    fn next_from_slot(&mut self) -> Option<(&'a [u8], Value<'a>)> {
        let mut offset = 0;
        if self.slots.is_empty() {
            (self.slots, offset) = self.sequence?.leaf_from(self.position)?;
        }
        match self.slots.split_off_first()?.chunk() {
            Chunk::Run(run) => {
                self.run = packed::skip(run, offset, self.has_names);
                self.next()
            }
            Chunk::Large { name, value } => {
                self.position += 1;
                Some((name.as_deref().map_or(&[], packed::string), Value::of_large(value.as_ref()?)))
            }
            Chunk::Branch(_) => unreachable!("a leaf has no branches"),
        }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = (&'a [u8], Value<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.run.is_empty() {
            return self.next_from_slot();
        }
        self.position += 1;
        let name = if self.has_names { packed::string(packed::take(&mut self.run)) } else { &[] };
        Some((name, Value::of_packed(packed::take(&mut self.run))))
    }
}
