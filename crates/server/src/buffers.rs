//! A connection's input and output.
//!
//! A connection holds a buffer only while there are bytes in it. In between, buffers wait with the thread, so an idle
//! connection costs next to nothing, and busy ones share memory that stays in the cache.

use std::cell::RefCell;
use std::io::IoSlice;

use ruddle_resp::Reply;

use crate::runtime::rounds::MOST_SEATS;

const BUFFER_SIZE: usize = 64 << 10;
const LEAST_ROOM: usize = BUFFER_SIZE / 4;
const LARGEST_SPARE: usize = 512 << 10;

/// A thread keeps enough buffers for a round, but only a few that have grown.
const MOST_SPARES: usize = MOST_SEATS + 2;
const MOST_LARGE_SPARES: usize = 4;

/// A full buffer grows by at most this factor. Room that is not written to takes no memory.
const LONGEST_STEP: usize = 32;

/// A connection that waits with at most this much input keeps a copy of it, and not a buffer.
const LARGEST_REMNANT: usize = 4 << 10;

/// A longer reply keeps its buffer while it waits.
const LONGEST_WAITING_REPLY: usize = 16 << 10;

/// One write takes at most this many loans, with the bytes between them.
const MOST_LOANS_PER_WRITE: usize = 128;

thread_local! {
    static SPARES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Frees the buffers that wait with this thread.
pub fn free_spares() {
    SPARES.take();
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
        *done = 0;
        give_back(std::mem::take(buffer));
    } else if *done >= buffer.len() / 2 {
        move_out(buffer, std::mem::take(done));
    }
}

#[inline]
fn give_back(mut buffer: Vec<u8>) {
    buffer.clear();
    if buffer.capacity() >= BUFFER_SIZE {
        SPARES.with_borrow_mut(|spares| {
            if spares.len() < MOST_SPARES && (buffer.capacity() == BUFFER_SIZE || keeps_large(spares, &buffer)) {
                spares.push(buffer);
            }
        });
    }
}

#[inline(never)]
fn keeps_large(spares: &[Vec<u8>], buffer: &Vec<u8>) -> bool {
    let large = spares.iter().filter(|spare| spare.capacity() > BUFFER_SIZE);
    buffer.capacity() <= LARGEST_SPARE && large.count() < MOST_LARGE_SPARES
}

#[inline(never)]
fn move_out(buffer: &mut Vec<u8>, done: usize) {
    buffer.drain(..done);
    // The limits count bytes, so a few that are left must not keep the room of a large request or reply.
    if buffer.capacity() > LARGEST_SPARE.max(buffer.len() * 4) {
        buffer.shrink_to(BUFFER_SIZE.max(buffer.len() * 2));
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

    /// The buffer, with room to read into. It grows towards the `needed` length of the unread input in a few long steps,
    /// each of which takes some of it to have arrived.
    #[inline]
    pub fn room(&mut self, needed: usize) -> &mut Vec<u8> {
        if (1..=LARGEST_REMNANT).contains(&self.bytes.capacity()) {
            self.move_to(spare());
        }
        borrow(&mut self.bytes);
        if self.bytes.capacity() - self.bytes.len() < LEAST_ROOM {
            let arrived = self.unread().len();
            self.bytes.reserve(needed.saturating_sub(arrived).min(arrived * LONGEST_STEP) + LEAST_ROOM);
        }
        &mut self.bytes
    }

    /// No more has arrived, and maybe never will.
    #[inline]
    pub fn rest(&mut self) {
        if (1..=LARGEST_REMNANT).contains(&self.unread().len()) {
            self.move_to(Vec::with_capacity(self.unread().len()));
        }
    }

    /// Keeps little more room than a short input takes, while it waits to be run.
    pub fn shrink(&mut self) {
        if (1..BUFFER_SIZE).contains(&self.unread().len()) && self.bytes.capacity() >= 2 * self.unread().len() {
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

pub struct Output {
    reply: Reply,
    /// How much has left of the reply's buffer, and of its first loan.
    sent: usize,
    sent_of_loan: usize,
}

impl Default for Output {
    fn default() -> Self {
        Self { reply: Reply::accepting_loans(), sent: 0, sent_of_loan: 0 }
    }
}

impl Output {
    #[inline]
    pub fn reply(&mut self) -> &mut Reply {
        borrow(self.reply.buffer());
        &mut self.reply
    }

    /// How many bytes have yet to be sent.
    #[inline]
    pub fn len(&self) -> usize {
        self.reply.total_len() - self.sent - self.sent_of_loan
    }

    /// How many of those are lent.
    #[inline]
    pub fn lent_len(&self) -> usize {
        self.reply.lent_len() - self.sent_of_loan
    }

    /// What is to be sent, if nothing is lent.
    #[inline]
    pub fn unsent(&self) -> &[u8] {
        &self.reply.as_bytes()[self.sent..]
    }

    /// The start of what is to be sent, at most `len` bytes, with the loans in their places.
    pub fn parts(&self, mut len: usize) -> Vec<IoSlice<'_>> {
        let (bytes, mut loans) = (self.reply.as_bytes(), self.reply.loans());
        let (mut parts, mut start, mut sent_of_loan) = (Vec::new(), self.sent, self.sent_of_loan);
        for _ in 0..MOST_LOANS_PER_WRITE {
            let (place, lent) = loans.next().unwrap_or((bytes.len(), &[]));
            for part in [&bytes[start..place], &lent[sent_of_loan..]] {
                let part = &part[..part.len().min(len)];
                len -= part.len();
                parts.extend((!part.is_empty()).then(|| IoSlice::new(part)));
            }
            if len == 0 || lent.is_empty() {
                break;
            }
            (start, sent_of_loan) = (place, 0);
        }
        parts
    }

    /// Notes that `len` bytes have left.
    #[inline]
    pub fn advance(&mut self, len: usize) {
        if self.reply.lent_len() > 0 {
            return self.advance_over_loans(len);
        }
        self.sent += len;
        release(self.reply.buffer(), &mut self.sent);
    }

    #[inline(never)]
    fn advance_over_loans(&mut self, mut len: usize) {
        loop {
            let first = self.reply.loans().next().map(|(place, lent)| (place, lent.len()));
            let Some((place, lent_len)) = first.filter(|(place, _)| self.sent + len >= *place) else { break };
            self.sent_of_loan += self.sent + len - place;
            self.sent = place;
            len = self.sent_of_loan.saturating_sub(lent_len);
            if self.sent_of_loan < lent_len {
                break;
            }
            self.sent_of_loan = 0;
            self.reply.end_first_loan();
        }
        self.sent += len;
        let sent = self.sent;
        release(self.reply.buffer(), &mut self.sent);
        if self.sent < sent {
            self.reply.note_removal(sent);
        }
    }

    /// Keeps little more room than the output takes, while it waits for a slow reader.
    pub fn shrink(&mut self) {
        if self.reply.buffer().capacity() > 2 * self.unsent().len() {
            let copy = self.unsent().to_vec();
            give_back(std::mem::replace(self.reply.buffer(), copy));
            self.reply.note_removal(std::mem::take(&mut self.sent));
        }
    }

    /// Trades the buffer for a copy while a short reply waits.
    #[inline]
    pub fn rest(&mut self) {
        let buffer = self.reply.buffer();
        if (1..=LONGEST_WAITING_REPLY).contains(&buffer.len()) && buffer.capacity() >= BUFFER_SIZE {
            give_back(std::mem::replace(buffer, buffer.clone()));
        }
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
        output.rest();
        assert!(output.reply().buffer().capacity() < 100);
        output.reply().bulk([b'x'; 20_000]);
        let room = output.reply().buffer().capacity();
        output.rest();
        assert_eq!(output.reply().buffer().capacity(), room);
        let unsent: Vec<u8> = output.parts(output.len()).iter().flat_map(|part| part.to_vec()).collect();
        assert!(unsent.starts_with(b"\r\nhello\r\n$20000\r\nxxx"));
    }

    #[test]
    fn writes_may_stop_anywhere_around_loans() {
        let whole = b"+OK\r\n$5\r\nhello\r\n$5\r\nworld\r\n:1\r\n";
        for (step, shrinks) in (1..=whole.len()).flat_map(|step| [(step, false), (step, true)]) {
            let mut output = Output::default();
            output.reply().ok();
            for word in ["hello", "world"] {
                output.reply().borrow_bulk(word.as_bytes(), || word);
            }
            output.reply().integer(1);
            for (index, piece) in whole.chunks(step).enumerate() {
                assert_eq!(output.len(), whole.len() - index * step);
                assert_eq!(output.parts(step).iter().flat_map(|part| part.to_vec()).collect::<Vec<_>>(), piece);
                output.advance(piece.len());
                if shrinks {
                    output.shrink();
                }
            }
            assert_eq!((output.len(), output.reply.loans().count()), (0, 0));
        }
    }
}
