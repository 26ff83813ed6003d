//! Writing replies, in the protocol version that the client chose.

mod loans;

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::Write;

use loans::{Loan, SHORTEST_LOAN};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// More than the lines around a bulk string take.
const BULK_FRAME: usize = 32;

/// Longer strings are copied in pieces: glibc's `memcpy` of a long one is slow on recent AMD processors.
const COPY_PIECE: usize = 2048;

/// The lines of small numbers, without their first byte, and with their length in the eighth. Writing all eight and
/// taking some back needs no branch on the number of digits.
static NUMBER_LINES: [u64; SHORTEST_LOAN] = {
    let (mut lines, mut number) = ([0; SHORTEST_LOAN], 0);
    while number < lines.len() {
        let (mut line, mut len, mut rest) = (u16::from_le_bytes(*b"\r\n") as u64, 3, number as u64);
        while rest > 0 || len == 3 {
            (line, len, rest) = (line << 8 | (b'0' as u64 + rest % 10), len + 1, rest / 10);
        }
        lines[number] = line << 8 | len << 56;
        number += 1;
    }
    lines
};

/// A buffer of replies. Callers name the RESP3 shape, and RESP2 clients get what Redis sends in its place.
#[derive(Debug, Default)]
pub struct Reply {
    bytes: Vec<u8>,
    pub protocol: Protocol,
    /// The length beyond which the buffer does not grow for a bulk string.
    limit: Option<usize>,
    /// Where the first bulk string was left out for that reason.
    cut_at: Option<usize>,
    accepts_loans: bool,
    loans: VecDeque<Loan>,
    /// The length of all loans together.
    lent_len: usize,
    /// The total length at which the running batch is full.
    batch_end: usize,
}

/// The place of an aggregate whose length is known only after its elements are written.
#[must_use = "pass it to one of the `finish_` methods"]
pub struct Deferred(usize);

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    /// Bounds the bulk strings from here on to about `len` bytes. Those that the buffer has room for are still written.
    #[inline]
    pub fn allow(&mut self, len: usize) {
        self.limit = self.total_len().checked_add(len);
    }

    /// Whether a bulk string was left out because it passed the limit. The bytes then mean nothing, and must not be sent.
    #[inline]
    pub fn is_cut(&self) -> bool {
        self.cut_at.is_some()
    }

    fn has_allowance(&self, len: usize) -> bool {
        self.limit.is_none_or(|limit| self.total_len() + len <= limit)
    }

    #[cold]
    fn grow_for_bulk(&mut self, len: usize) -> bool {
        let allowed = self.has_allowance(len);
        if allowed {
            self.bytes.reserve(len + BULK_FRAME);
        } else if self.cut_at.is_none() {
            self.cut_at = Some(self.len());
            // Without a byte here, truncating a later reply would truncate to `cut_at` and clear it.
            self.bytes.push(b'$');
        }
        allowed
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Takes back what was written since the buffer was `len` bytes long.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        if self.lent_len > 0 {
            self.end_loans_from(len);
        }
        if self.cut_at.is_some_and(|at| at >= len) {
            self.cut_at = None;
        }
    }

    /// The buffer itself, for whoever sends and recycles it.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Bytes that are already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    /// A status line. Line breaks in it become spaces.
    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// An error line, beginning with its code. Line breaks in it become spaces.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        self.bytes.extend(text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }));
        self.raw(b"\r\n");
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, number: usize) {
        let Some(&line) = NUMBER_LINES.get(number) else { return self.number(kind, number) };
        let end = self.len() + (line >> 56) as usize;
        self.raw(&(line | u64::from(kind)).to_le_bytes());
        self.bytes.truncate(end);
    }

    fn number(&mut self, kind: u8, number: impl itoa::Integer) {
        self.bytes.push(kind);
        self.raw(itoa::Buffer::new().format(number).as_bytes());
        self.raw(b"\r\n");
    }

    #[inline]
    pub fn integer(&mut self, number: i64) {
        match usize::try_from(number) {
            Ok(count) => self.count(count),
            Err(_) => self.number(b':', number),
        }
    }

    /// An integer that is a length or a count.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.header(b':', count);
    }

    /// The integer 1 or 0, in both protocols.
    #[inline]
    pub fn flag(&mut self, flag: bool) {
        self.count(flag.into());
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.flag(value),
            Protocol::Resp3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        if bytes.len() >= SHORTEST_LOAN {
            self.long_bulk(bytes);
        } else if self.make_room_for_bulk(bytes.len()) {
            self.header(b'$', bytes.len());
            self.raw(bytes);
            self.raw(b"\r\n");
        }
    }

    #[inline(always)]
    fn make_room_for_bulk(&mut self, len: usize) -> bool {
        self.bytes.capacity() - self.len() >= len + BULK_FRAME || self.grow_for_bulk(len)
    }

    #[inline(never)]
    fn long_bulk(&mut self, bytes: &[u8]) {
        if self.overflows_batch(bytes.len()) && self.may_borrow(bytes.len()) {
            self.borrow_bulk(bytes, || {
                let mut copy = Vec::with_capacity(bytes.len());
                extend_in_pieces(&mut copy, bytes);
                copy
            });
        } else if self.make_room_for_bulk(bytes.len()) {
            self.header(b'$', bytes.len());
            extend_in_pieces(&mut self.bytes, bytes);
            self.raw(b"\r\n");
        }
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// A number as a bulk string.
    pub fn bulk_integer(&mut self, number: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(number));
    }

    /// A double, given as its text.
    #[inline]
    pub fn double(&mut self, text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(b',', text),
        }
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(digits),
            Protocol::Resp3 => self.line(b'(', digits),
        }
    }

    /// Text for people to read, in a three-letter format such as `txt`.
    pub fn verbatim(&mut self, format: &[u8; 3], text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        for part in [format, &b":"[..], text, b"\r\n"] {
            self.raw(part);
        }
    }

    /// The absence of a string.
    #[inline]
    pub fn null(&mut self) {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"$-1\r\n") }
    }

    /// The absence of an array.
    pub fn null_array(&mut self) {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"*-1\r\n") }
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// An array of bulk strings.
    pub fn bulks(&mut self, items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>) {
        let items = items.into_iter();
        self.array(items.len());
        for item in items {
            self.bulk(item);
        }
    }

    #[inline]
    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len);
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs) } else { self.header(b'*', pairs * 2) }
    }

    /// A message that no command asked for.
    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len);
    }

    /// Facts about the next reply, which only RESP3 can carry.
    pub fn attributes(&mut self, pairs: usize) {
        self.header(b'|', pairs);
    }

    /// An array of pairs, which is nested in RESP3 and flat in RESP2. Begin each with [`Self::pair`].
    #[inline]
    pub fn pairs(&mut self, pairs: usize) {
        self.array(if self.is_resp3() { pairs } else { pairs * 2 });
    }

    #[inline]
    pub fn pair(&mut self) {
        if self.is_resp3() {
            self.array(2);
        }
    }

    /// The lines of a `HELP` subcommand.
    pub fn lines(&mut self, lines: impl IntoIterator<Item: Display, IntoIter: ExactSizeIterator>) {
        let lines = lines.into_iter();
        self.array(lines.len());
        for line in lines {
            write!(self.bytes, "+{line}\r\n").expect("a vector accepts every write");
        }
    }

    /// Begins an aggregate of unknown length. Nested ones must be finished innermost first.
    pub fn defer(&mut self) -> Deferred {
        Deferred(self.len())
    }

    pub fn finish_array(&mut self, start: Deferred, len: usize) {
        self.finish(start, |reply| reply.array(len));
    }

    pub fn finish_set(&mut self, start: Deferred, len: usize) {
        self.finish(start, |reply| reply.set(len));
    }

    pub fn finish_map(&mut self, start: Deferred, pairs: usize) {
        self.finish(start, |reply| reply.map(pairs));
    }

    /// Moves whatever `header` writes in front of the elements.
    pub fn finish(&mut self, start: Deferred, header: impl FnOnce(&mut Self)) {
        let end = self.len();
        header(self);
        self.move_tail(end, start.0);
    }

    /// Moves the bytes behind `end`, among which there is no loan, to the earlier `place`.
    pub fn move_tail(&mut self, end: usize, place: usize) {
        let len = self.len() - end;
        self.bytes[place..].rotate_right(len);
        self.note_insertion(place, len);
    }
}

#[inline]
fn extend_in_pieces(buffer: &mut Vec<u8>, bytes: &[u8]) {
    for piece in bytes.chunks(COPY_PIECE) {
        buffer.extend_from_slice(piece);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(protocol: Protocol, write: impl Fn(&mut Reply)) -> String {
        let mut reply = Reply::new(protocol);
        write(&mut reply);
        String::from_utf8(reply.bytes).unwrap()
    }

    #[test]
    fn shapes_follow_the_protocol() {
        let write = |reply: &mut Reply| {
            let map = reply.defer();
            reply.bulk("0123456789");
            reply.double(b"1.5");
            reply.integer(-100);
            reply.null();
            reply.finish_map(map, 2);
        };
        assert_eq!(written(Protocol::Resp2, write), "*4\r\n$10\r\n0123456789\r\n$3\r\n1.5\r\n:-100\r\n$-1\r\n");
        assert_eq!(written(Protocol::Resp3, write), "%2\r\n$10\r\n0123456789\r\n,1.5\r\n:-100\r\n_\r\n");
    }

    #[test]
    fn a_cut_lasts_until_its_own_reply_is_taken_back() {
        let mut reply = Reply::default();
        reply.allow(1000);
        reply.bulk([0; 1000]);
        let whole = reply.len();
        assert!(!reply.is_cut());
        (0..100).for_each(|_| reply.bulk([0; 1000]));
        reply.truncate(reply.len());
        assert!(reply.is_cut() && reply.len() < 3000);
        reply.truncate(whole);
        assert!(!reply.is_cut());
    }

    #[test]
    fn text_cannot_add_a_line() {
        assert_eq!(written(Protocol::Resp2, |reply| reply.error("ERR a\r\n+OK")), "-ERR a  +OK\r\n");
    }
}
