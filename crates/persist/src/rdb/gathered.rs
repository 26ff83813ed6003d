//! The strings of a collection, gathered so that it can be built in one go.

/// Gathering takes memory beside the collection's own. A set or hash takes what comes after so much one by one.
const MOST_BYTES: usize = 32 << 20;
const MOST_STRINGS: usize = 1 << 20;

pub(super) struct Gathered {
    bytes: Vec<u8>,
    lens: Vec<usize>,
}

impl Gathered {
    /// With room for a typical packed collection.
    pub fn new() -> Self {
        Self { bytes: Vec::with_capacity(1000), lens: Vec::with_capacity(125) }
    }

    pub fn has_room_for(&self, len: usize) -> bool {
        self.bytes.len() + len <= MOST_BYTES && self.lens.len() < MOST_STRINGS
    }

    #[inline]
    pub fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.lens.push(string.len());
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lens.iter().map(move |&len| rest.split_off(..len).expect("the lengths add up"))
    }
}
