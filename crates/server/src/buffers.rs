//! A connection's input and output.
//!
//! A connection holds a buffer only while there are bytes in it. In between, buffers wait with the thread, so an idle
//! connection costs next to nothing, and busy ones share memory that stays in the cache.

use std::cell::RefCell;

use ruddle_resp::Reply;

const BUFFER_SIZE: usize = 64 << 10;
const LARGEST_SPARE: usize = 512 << 10;
const MOST_SPARES: usize = 4;

/// A connection that waits with at most this much input keeps a copy of it, and not a buffer.
const LARGEST_REMNANT: usize = 4 << 10;

/// A longer reply keeps its buffer while it waits.
const LONGEST_WAITING_REPLY: usize = 16 << 10;

thread_local! {
    static SPARES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[inline]
fn borrow(buffer: &mut Vec<u8>) {
    if buffer.capacity() == 0 {
        *buffer = spare();
    }
}

#[inline]
fn spare() -> Vec<u8> {
    SPARES.with_borrow_mut(Vec::pop).unwrap_or_else(|| Vec::with_capacity(BUFFER_SIZE))
}

/// Forgets the first `done` bytes. They are moved out only once they are the larger part, to keep that linear.
#[inline]
fn release(buffer: &mut Vec<u8>, done: &mut usize) {
    if *done == buffer.len() {
        let mut spare = std::mem::take(buffer);
        spare.clear();
        *done = 0;
        if (BUFFER_SIZE..=LARGEST_SPARE).contains(&spare.capacity()) {
            SPARES.with_borrow_mut(|spares| spares.extend((spares.len() < MOST_SPARES).then_some(spare)));
        }
    } else if *done >= buffer.len() / 2 {
        buffer.drain(..std::mem::take(done));
        // The limits count bytes, so a few that are left must not keep the room of a large request or reply.
        if buffer.capacity() > LARGEST_SPARE.max(buffer.len() * 4) {
            buffer.shrink_to(BUFFER_SIZE.max(buffer.len() * 2));
        }
    }
}

#[derive(Default)]
pub struct Input {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Input {
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.consumed..]
    }

    #[inline]
    pub fn consume(&mut self, len: usize) {
        self.consumed += len;
        release(&mut self.bytes, &mut self.consumed);
    }

    /// The buffer, with room to read into. It grows with what has arrived, not with what was announced.
    #[inline]
    pub fn room(&mut self) -> &mut Vec<u8> {
        if (1..=LARGEST_REMNANT).contains(&self.bytes.capacity()) {
            self.move_to(spare());
        }
        borrow(&mut self.bytes);
        self.bytes.reserve(BUFFER_SIZE / 4);
        &mut self.bytes
    }

    /// No more has arrived, and maybe never will.
    #[inline]
    pub fn rest(&mut self) {
        if (1..=LARGEST_REMNANT).contains(&self.unread().len()) {
            self.move_to(Vec::with_capacity(self.unread().len()));
        }
    }

    #[cold]
    fn move_to(&mut self, mut bytes: Vec<u8>) {
        bytes.extend_from_slice(self.unread());
        self.consume(self.unread().len());
        self.bytes = bytes;
    }
}

#[derive(Default)]
pub struct Output {
    reply: Reply,
    sent: usize,
}

impl Output {
    #[inline]
    pub fn reply(&mut self) -> &mut Reply {
        borrow(self.reply.buffer());
        &mut self.reply
    }

    #[inline]
    pub fn unsent(&self) -> &[u8] {
        &self.reply.as_bytes()[self.sent..]
    }

    #[inline]
    pub fn advance(&mut self, len: usize) {
        self.sent += len;
        release(self.reply.buffer(), &mut self.sent);
    }

    /// Trades the buffer for a copy while a short reply waits. Returns whether it did.
    #[inline]
    pub fn rest(&mut self) -> bool {
        let buffer = self.reply.buffer();
        let is_short = (1..=LONGEST_WAITING_REPLY).contains(&buffer.len()) && buffer.capacity() >= BUFFER_SIZE;
        if is_short {
            let mut spare = std::mem::replace(buffer, buffer.clone());
            spare.clear();
            release(&mut spare, &mut 0);
        }
        is_short
    }

    /// What is to be sent, if `lent` belongs at `place` in the reply.
    pub fn unsent_around<'a>(&'a self, place: usize, lent: &'a [u8]) -> [&'a [u8]; 3] {
        let (before, after) = self.unsent().split_at(place - self.sent);
        [before, lent, after]
    }

    /// Notes that `len` bytes of [`Self::unsent_around`] have left, and copies in what has not of `lent`.
    pub fn advance_around(&mut self, len: usize, place: usize, lent: &[u8]) {
        let (gone, left) = lent.split_at(len.saturating_sub(place - self.sent).min(lent.len()));
        if !left.is_empty() {
            self.reply.insert(place, left);
        }
        self.advance(len - gone.len());
    }
}

#[cfg(test)]
mod tests {
    use super::Output;

    #[test]
    fn a_short_reply_waits_without_its_buffer() {
        let mut output = Output::default();
        output.reply().bulk(b"hello");
        output.advance(2);
        assert!(output.rest());
        assert!(output.reply().buffer().capacity() < 100);
        output.reply().bulk([b'x'; 20_000]);
        assert!(!output.rest());
        assert!(output.unsent().starts_with(b"\r\nhello\r\n$20000\r\nxxx"));
    }

    #[test]
    fn a_write_may_stop_anywhere_around_a_loan() {
        let whole = b"OK\r\n$5\r\nhello\r\n:1\r\n";
        for len in 0..=whole.len() {
            let mut output = Output::default();
            output.reply().ok();
            output.advance(1);
            let place = output.reply().hollow_bulk(5);
            output.reply().integer(1);
            assert_eq!(output.unsent_around(place, b"hello").concat(), whole);
            output.advance_around(len, place, b"hello");
            assert_eq!(output.unsent(), &whole[len..]);
        }
    }
}
