//! Making a document in one pass, as a parser meets its values.
//!
//! Everything is packed into one buffer. A container that outgrows the packed form moves its items out of the buffer
//! into a large one, so the buffer holds at most a kilobyte or so for each container that is open.

use ruddle_heap::Shared;

use super::large::{Large, LargeContainer};
use super::packed::{self, HEADER, MOST_BYTES, MOST_ITEMS, Shape};
use super::sequence::Stored;
use super::{Document, Form, Precision, Scratch, Text, Value};

#[derive(Debug)]
pub struct TooDeep;

pub struct Builder {
    bytes: Scratch,
    /// The latest value, if it is not at the end of `bytes`.
    large: Option<Large>,
    depth: usize,
    deepest: usize,
    most_depth: usize,
}

/// A container whose items are being added.
pub struct Open {
    shape: Shape,
    /// Where in the buffer its header, its next item and that item's value start.
    start: usize,
    item_start: usize,
    value_start: usize,
    /// The items in the buffer. They follow those in `large`.
    count: usize,
    large: Option<LargeContainer>,
    /// One bit for each name, so that most names need no search for an earlier member of the same name.
    names: u64,
    is_name_repeated: bool,
}

impl Builder {
    pub fn new(most_depth: usize) -> Self {
        Self { bytes: Scratch::new(), large: None, depth: 0, deepest: 0, most_depth }
    }

    /// How deeply containers were nested.
    pub fn deepest(&self) -> usize {
        self.deepest
    }

    /// Must follow exactly one whole value.
    pub fn finish(self) -> Document {
        Document(self.large.map_or(Form::Packed(self.bytes), Form::Large))
    }

    #[inline]
    pub fn value(&mut self, value: Value) {
        self.large = value.pack(&mut self.bytes);
    }

    /// For `is_plain`, see [`packed::push_string`].
    #[inline]
    pub fn string(&mut self, text: &str, is_plain: bool) {
        if text.len() < MOST_BYTES {
            packed::push_string(&mut self.bytes, text.as_bytes(), is_plain);
        } else {
            self.value(Value::String(Text::of(text.as_bytes())));
        }
    }

    #[inline]
    pub fn open(&mut self, shape: Shape) -> Result<Open, TooDeep> {
        if self.depth == self.most_depth {
            return Err(TooDeep);
        }
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; HEADER]);
        let (item_start, value_start) = (start + HEADER, start + HEADER);
        Ok(Open { shape, start, item_start, value_start, count: 0, large: None, names: 0, is_name_repeated: false })
    }

    /// Comes before each value of an object.
    #[inline]
    pub fn name(&mut self, open: &mut Open, name: &str, is_plain: bool) {
        let name = name.as_bytes();
        let ends = usize::from(*name.first().unwrap_or(&0)) * 5 + usize::from(*name.last().unwrap_or(&0));
        let bit = 1 << ((ends + name.len() * 11) % 64);
        open.is_name_repeated =
            open.names & bit != 0 && packed::find(&self.bytes[open.start + HEADER..], name).is_some();
        open.names |= bit;
        packed::push_string(&mut self.bytes, name, is_plain);
        open.value_start = self.bytes.len();
    }

    /// Comes after each value of a container.
    #[inline]
    pub fn add(&mut self, open: &mut Open) {
        if let Some(large) = &self.large {
            open.shape = Value::of_large(large).added_to(open.shape);
        } else if self.bytes[open.value_start] >= packed::CONTAINER || open.shape.precision() != Precision::F64 {
            open.shape = Value::of_packed(&self.bytes[open.value_start..]).added_to(open.shape);
        }
        let fits = self.large.is_none() && open.count < MOST_ITEMS && self.bytes.len() - open.start <= MOST_BYTES;
        if fits && !(open.shape.is_object() && (open.is_name_repeated || open.large.is_some())) {
            open.count += 1;
        } else {
            self.spill(open);
        }
        (open.item_start, open.value_start) = (self.bytes.len(), self.bytes.len());
    }

    /// Moves the items in the buffer to the large form.
    fn spill(&mut self, open: &mut Open) {
        let earlier = open.start + HEADER..open.item_start;
        let container = match &mut open.large {
            Some(container) => {
                container.push_run(open.count, &self.bytes[earlier.clone()]);
                container
            }
            None => open.large.insert(LargeContainer::new(open.shape, open.count, &self.bytes[earlier.clone()])),
        };
        if !open.shape.is_object() && self.large.is_none() {
            // This element begins the next run.
            self.bytes.drain(earlier);
            open.count = 1;
            return;
        }
        let (name, value) = self.bytes[open.item_start..].split_at(open.value_start - open.item_start);
        let value = self.large.take().map_or(Stored::Packed(value), Stored::Large);
        match open.shape.is_object().then(|| container.find(packed::string(name))).flatten() {
            Some((position, _)) => container.replace(position, value),
            None => container.insert(container.items().len(), name, value),
        }
        self.bytes.truncate(earlier.start);
        open.count = 0;
    }

    /// Makes the container the latest value.
    #[inline]
    pub fn close(&mut self, mut open: Open) {
        self.depth -= 1;
        let Some(mut container) = open.large else {
            if open.count == 0 {
                open.shape.widen();
            }
            let header = packed::header(open.shape, open.count, self.bytes.len() - open.start);
            return self.bytes[open.start..][..HEADER].copy_from_slice(&header);
        };
        container.shape = open.shape;
        container.push_run(open.count, &self.bytes[open.start + HEADER..]);
        self.bytes.truncate(open.start);
        match container.shrunk() {
            Some(bytes) => self.bytes.extend_from_slice(&bytes),
            None => self.large = Some(Large::Container(Shared::new(container))),
        }
    }
}
