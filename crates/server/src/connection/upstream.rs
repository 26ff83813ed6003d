//! A member's link to the leader for one client, and finding the leader's notes among the replies on it.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use ruddle_engine::{Note, Ties};
use ruddle_group::Leader;
use ruddle_resp::{Reply, Request, RequestLimits, RequestParser};
use tokio::io::{AsyncReadExt, AsyncWrite};

use crate::buffers::Input;
use crate::link::Link;

pub struct Upstream {
    link: Link,
    pub leader: Leader,
    received: Input,
    scanner: Scanner,
    /// How much of the client's input has been sent. That stays in its buffer until the leader has run it.
    pub sent: usize,
    pub ties: Ties,
    is_flushed: bool,
    /// Whether nothing more can be sent.
    is_shut: bool,
}

/// It steps over strings by their lengths, and needs nothing else of RESP, since a note may stand wherever a value may.
#[derive(Default)]
struct Scanner {
    /// How much is left of a string.
    skipped: usize,
    is_raw: bool,
    parser: RequestParser,
}

fn broken() -> io::Error {
    io::Error::other("the leader broke the protocol")
}

impl Scanner {
    /// Copies replies from the start of `bytes` up to the first note. Returns how many bytes are done with, and that note.
    fn scan(&mut self, bytes: &[u8], reply: &mut Reply) -> io::Result<(usize, Option<Note>)> {
        let mut end = if self.is_raw { bytes.len() } else { 0 };
        loop {
            let within = self.skipped.min(bytes.len() - end);
            (end, self.skipped) = (end + within, self.skipped - within);
            let rest = &bytes[end..];
            let Some(len) = memchr::memchr(b'\n', rest).filter(|_| rest[0] != Note::MARK) else { break };
            if let [b'$' | b'=' | b'!', digits @ .., b'\r'] = &rest[..len]
                && let Some(len) = ruddle_text::parse_u64(digits)
            {
                self.skipped = usize::try_from(len).map_err(|_| broken())?.saturating_add(2);
            }
            end += len + 1;
        }
        reply.raw(&bytes[..end]);
        let Some((&Note::MARK, rest)) = bytes[end..].split_first() else { return Ok((end, None)) };
        let (mut words, limits) = (Vec::new(), RequestLimits::Authenticated { max_bulk_len: usize::MAX });
        match self.parser.parse(rest, limits, |word| words.push(word)) {
            Ok(Request::Incomplete { .. }) => Ok((end, None)),
            Ok(Request::Array { len }) => {
                let note = Note::parse(&words).ok_or_else(broken)?;
                self.is_raw = matches!(note, Note::Raw);
                Ok((end + 1 + len, Some(note)))
            }
            _ => Err(broken()),
        }
    }
}

impl Upstream {
    pub fn new(link: Link, leader: Leader) -> Self {
        let (received, scanner) = Default::default();
        Self { link, leader, received, scanner, sent: 0, ties: Ties::Free, is_flushed: true, is_shut: false }
    }

    /// Whether the session could go on anywhere, and the leader has nothing of it to answer.
    pub fn is_idle(&self) -> bool {
        self.sent == 0 && self.ties == Ties::Free && !self.scanner.is_raw
    }

    /// Whether the client is a replica, whose bytes are not run.
    pub fn is_raw(&self) -> bool {
        self.scanner.is_raw
    }

    /// Adds to `reply` what has arrived, up to the next note, and returns that. It reads only if nothing has. An error is
    /// the end of the link.
    pub fn poll_receive(&mut self, context: &mut Context, reply: &mut Reply) -> Poll<io::Result<Option<Note>>> {
        loop {
            let (len, note) = self.scanner.scan(self.received.unread(), reply)?;
            if len > 0 {
                self.received.consume(len);
                return Poll::Ready(Ok(note));
            }
            let read = pin!(self.link.read_buf(self.received.room(0))).poll(context);
            self.received.consume(0);
            if read.is_pending() {
                self.received.rest();
            }
            if ready!(read)? == 0 {
                return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
            }
        }
    }

    /// Sends what the link takes of the client's `input`, and then its end if it `is_over`. A failure shows in reading,
    /// after all that the leader has said before it.
    pub fn send(&mut self, context: &mut Context, input: &[u8], is_over: bool) {
        let mut poll = || {
            while self.sent < input.len() {
                self.sent += ready!(Pin::new(&mut self.link).poll_write(context, &input[self.sent..]))?;
                self.is_flushed = false;
            }
            if !self.is_flushed {
                ready!(Pin::new(&mut self.link).poll_flush(context))?;
                self.is_flushed = true;
            }
            if is_over { Pin::new(&mut self.link).poll_shutdown(context) } else { Poll::Pending }
        };
        self.is_shut = self.is_shut || poll().is_ready();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_found_between_values_and_never_in_strings() {
        let stream = b"*3\r\n$16\r\n^*1\r\n$5\r\nleave\r\n\r\n^*2\r\n$3\r\nrun\r\n$4\r\nROLE\r\n$-1\r\n^*2\r\n$4\r\nfree\r\n$1\r\n7\r\n";
        for step in 1..stream.len() {
            let (mut scanner, mut reply, mut notes, mut pending) =
                (Scanner::default(), Reply::default(), 0, Vec::new());
            for piece in stream.chunks(step) {
                pending.extend(piece);
                while let (len @ 1.., note) = scanner.scan(&pending, &mut reply).unwrap() {
                    pending.drain(..len);
                    notes += usize::from(matches!(note, Some(Note::Run { .. } | Note::Ran(7, Ties::Free))));
                }
            }
            assert_eq!((reply.as_bytes(), notes), (&b"*3\r\n$16\r\n^*1\r\n$5\r\nleave\r\n\r\n$-1\r\n"[..], 2));
        }
    }
}
