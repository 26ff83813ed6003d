//! A run of entries in one byte string.
//!
//! ```text
//! block:   | shared field names | record | record | ...
//! record:  | body length << 1, plus 1 if it has its own names | ms - base ms | seq | body |
//! body:    | values |   or   | number of fields | name | value | name | value | ...
//! ```
//!
//! Numbers are varints, and each name and value begins with its length. A deleted record is cut out at once.
//!
//! Approximate trimming drops whole blocks, so clients can see where they end. A block therefore keeps count of what
//! the same entries would take in a node of Redis, where deleted entries stay, and is full when that node would be.

use ruddle_heap::{HeapBytes, Moves, Relocate, usable_size};

use super::StreamId;
use crate::packed::{Varint, listpack_integer_size, listpack_size, take_item};

/// The most bytes of names and values in one entry, and in one block.
pub const LARGEST_ENTRY: usize = 1 << 30;

/// `stream-node-max-entries` and `stream-node-max-bytes`, where 0 means no limit.
#[derive(Clone, Copy, Debug)]
pub struct BlockLimits {
    pub entries: usize,
    pub bytes: usize,
}

#[derive(Clone)]
pub struct Block {
    bytes: HeapBytes,
    /// No entry lies before this id.
    base: StreamId,
    /// The id added last, even if it was deleted since.
    top: StreamId,
    names_len: usize,
    name_count: usize,
    len: usize,
    deleted: usize,
    /// The size of Redis's listpack, without its two counts of entries.
    node_size: usize,
}

/// What [`Block::sweep`] does with an entry.
pub(crate) enum Verdict {
    Keep,
    Remove,
    Stop,
}

impl Relocate for Block {
    fn relocate(&mut self, moves: &mut Moves) {
        self.bytes.relocate(moves);
    }
}

impl Block {
    /// An empty block, whose entries need not repeat these field names.
    pub fn new(base: StreamId, names: impl Iterator<Item: AsRef<[u8]>>) -> Self {
        const HEADER_AND_ENDS: usize = 6 + 2 + 1;
        let (mut bytes, mut name_count, mut node_size) = (HeapBytes::with_capacity(0), 0, HEADER_AND_ENDS);
        for name in names {
            node_size += push_item(&mut bytes, name.as_ref());
            name_count += 1;
        }
        node_size += listpack_integer_size(name_count as i64);
        Self { names_len: bytes.len(), bytes, base, top: base, name_count, len: 0, deleted: 0, node_size }
    }

    pub fn base(&self) -> StreamId {
        self.base
    }

    pub(crate) fn top(&self) -> StreamId {
        self.top
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn heap_size(&self) -> usize {
        size_of::<usize>() + size_of::<Self>() + usable_size(self.bytes.capacity().max(1))
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut names = &self.bytes[..];
        (0..self.name_count).map(move |_| take_item(&mut names))
    }

    /// Whether Redis would start a new node for an entry with this many bytes of names and values.
    #[inline]
    pub(crate) fn is_full(&self, entry_size: usize, limits: BlockLimits) -> bool {
        let most_bytes = if limits.bytes == 0 { LARGEST_ENTRY } else { limits.bytes.min(LARGEST_ENTRY) };
        let counts = listpack_integer_size(self.len as i64) + listpack_integer_size(self.deleted as i64);
        self.node_size + counts + entry_size >= most_bytes
            || limits.entries != 0 && self.len + self.deleted >= limits.entries
    }

    /// Gives back the spare room of a block that will not grow. Returns the bytes that it holds.
    pub(crate) fn seal(&mut self) -> usize {
        if usable_size(self.bytes.len().max(1)) < self.bytes.capacity() {
            self.bytes.shrink_to_fit();
        }
        self.bytes.len()
    }

    pub(crate) fn reserve(&mut self, bytes: usize) {
        let more = usable_size(bytes).saturating_sub(self.bytes.len());
        self.bytes.reserve_exact(more);
    }

    /// Adds an entry given as names and values in turn. Its id must lie at or after the base, and after all others.
    #[inline]
    pub fn push(&mut self, id: StreamId, words: &[impl AsRef<[u8]>]) {
        let words = words.iter().map(AsRef::as_ref);
        if self.name_count * 2 == words.len() && self.names().eq(words.clone().step_by(2)) {
            self.push_record(id, None, words.skip(1).step_by(2));
        } else {
            self.push_record(id, Some(words.len() / 2), words);
        }
    }

    /// Like [`Self::push`], for an entry that has one value for each of the block's names.
    pub fn push_values(&mut self, id: StreamId, values: &[impl AsRef<[u8]>]) {
        assert_eq!(values.len(), self.name_count);
        self.push_record(id, None, values.iter().map(AsRef::as_ref));
    }

    #[inline]
    fn push_record<'a>(
        &mut self,
        id: StreamId,
        own_fields: Option<usize>,
        items: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) {
        let body_len = own_fields.map_or(0, |count| Varint::new(count as u64).len())
            + items.clone().map(|item| Varint::len_of(item).len() + item.len()).sum::<usize>();
        let ms = id.ms - self.base.ms;
        for number in [(body_len as u64) << 1 | u64::from(own_fields.is_some()), ms, id.seq] {
            push_varint(&mut self.bytes, number);
        }
        let mut elements = 3 + items.len();
        if let Some(count) = own_fields {
            push_varint(&mut self.bytes, count as u64);
            self.node_size += listpack_integer_size(count as i64);
            elements += 1;
        }
        self.node_size += items.map(|item| push_item(&mut self.bytes, item)).sum::<usize>();
        let numbers = [0, ms as i64, id.seq.wrapping_sub(self.base.seq) as i64, elements as i64];
        self.node_size += numbers.into_iter().map(listpack_integer_size).sum::<usize>();
        self.top = id;
        self.len += 1;
    }

    #[inline]
    pub fn records(&self) -> Records<'_> {
        self.records_at(self.names_len)
    }

    #[inline]
    fn records_at(&self, offset: usize) -> Records<'_> {
        Records { block: self, rest: &self.bytes[offset..] }
    }

    /// Removes the entries that `judge` condemns, in one pass from the front. Returns their number.
    pub(crate) fn sweep(&mut self, mut judge: impl FnMut(StreamId) -> Verdict) -> usize {
        let (mut read, mut write, mut removed) = (self.names_len, self.names_len, 0);
        loop {
            let mut records = self.records_at(read);
            let Some(record) = records.next() else { break };
            let end = self.bytes.len() - records.rest.len();
            match judge(record.id) {
                Verdict::Stop => break,
                Verdict::Remove => removed += 1,
                Verdict::Keep if write == read => write = end,
                Verdict::Keep => {
                    self.bytes.copy_within(read..end, write);
                    write += end - read;
                }
            }
            read = end;
        }
        self.bytes.drain(write..read);
        if self.bytes.len() < self.bytes.capacity() / 4 {
            self.bytes.shrink_to_fit();
        }
        self.len -= removed;
        self.deleted += removed;
        removed
    }
}

#[inline]
fn push_varint(bytes: &mut HeapBytes, number: u64) {
    if number < 0x80 { bytes.push(number as u8) } else { bytes.extend_from_slice(&Varint::new(number)) }
}

/// Returns the size of the item in a listpack.
#[inline]
fn push_item(bytes: &mut HeapBytes, item: &[u8]) -> usize {
    push_varint(bytes, item.len() as u64);
    bytes.extend_from_slice(item);
    listpack_size(item)
}

/// The entries of a block, oldest first.
pub struct Records<'a> {
    block: &'a Block,
    rest: &'a [u8],
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        let head = Varint::take(&mut self.rest);
        let id = StreamId { ms: self.block.base.ms + Varint::take(&mut self.rest), seq: Varint::take(&mut self.rest) };
        let body;
        (body, self.rest) = self.rest.split_at((head >> 1) as usize);
        Some(Record { id, shares_names_of: (head & 1 == 0).then_some(self.block), body })
    }
}

/// One entry of a stream.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub id: StreamId,
    shares_names_of: Option<&'a Block>,
    body: &'a [u8],
}

impl<'a> Record<'a> {
    /// Whether the field names are those of the block.
    pub fn shares_names(&self) -> bool {
        self.shares_names_of.is_some()
    }

    /// The names with their values.
    #[inline]
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let mut body = self.body;
        let (count, mut names) = match self.shares_names_of {
            Some(block) => (block.name_count, Some(&block.bytes[..])),
            None => (Varint::take(&mut body) as usize, None),
        };
        (0..count).map(move |_| (take_item(names.as_mut().unwrap_or(&mut body)), take_item(&mut body)))
    }
}
