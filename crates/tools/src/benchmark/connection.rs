//! One non-blocking connection: bytes to send, and replies to count.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use ruddle_resp::value::{Outcome, Skipper};

use super::options::Options;
use crate::client::{Client, Profile, Stream};

pub struct Connection {
    socket: Stream,
    pub output: Vec<u8>,
    written: usize,
    skipper: Skipper,
    /// The start of a line whose end has not arrived.
    partial_line: Vec<u8>,
    /// Replies still to come.
    pub awaited: usize,
}

/// What a read leaves in the socket.
#[derive(PartialEq)]
pub enum Input {
    Empty,
    /// Empty, unless the end of the stream follows the bytes just read.
    Drained,
    MaybeMore,
    Closed,
}

impl Connection {
    /// Connects, logs in and runs `first_command`, blocking until all that is done.
    pub fn open(profile: &Profile, options: &Options, first_command: Option<&[&str]>) -> io::Result<Self> {
        let open = || {
            let mut client = Client::connect(profile)?;
            if options.enable_tracking {
                client.call(&["CLIENT", "TRACKING", "ON"])?;
            }
            for command in options.resp3.then_some(&["HELLO", "3"][..]).into_iter().chain(first_command) {
                client.call(command)?;
            }
            Ok(client.into_stream())
        };
        let socket = open().map_err(|error: anyhow::Error| io::Error::other(format!("{error:#}")))?;
        Ok(Self {
            socket,
            output: Vec::new(),
            written: 0,
            skipper: Skipper::default(),
            partial_line: Vec::new(),
            awaited: 0,
        })
    }

    pub fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(
            &mut SourceFd(&self.socket.as_fd().as_raw_fd()),
            token,
            Interest::READABLE | Interest::WRITABLE,
        )
    }

    /// Writes as much of `output` as the socket takes.
    pub fn flush(&mut self) -> io::Result<()> {
        while self.written < self.output.len() {
            match self.socket.write(&self.output[self.written..]) {
                Ok(size) => self.written += size,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        self.output.clear();
        self.written = 0;
        Ok(())
    }

    /// Reads once, and counts the replies that are now complete. `buffer` is scratch space.
    pub fn read_replies(&mut self, buffer: &mut Vec<u8>) -> io::Result<Input> {
        let kept = self.partial_line.len();
        buffer.resize(buffer.len().max(kept * 2), 0);
        buffer[..kept].copy_from_slice(&self.partial_line);
        let (size, state) = self.read(&mut buffer[kept..])?;
        let mut input = &buffer[..kept + size];
        while !input.is_empty() {
            let start = input;
            match self.skipper.skip(&mut input).map_err(io::Error::other)? {
                Some(Outcome::Success) if self.awaited > 0 => self.awaited -= 1,
                Some(Outcome::Success) => return Err(io::Error::other("the server sent more replies than requests")),
                Some(Outcome::Error) => {
                    let reply = start[..(start.len() - input.len()).min(300)].trim_ascii_end();
                    let advice =
                        if reply.starts_with(b"-MOVED") { ". Use --cluster, and {tag} in each key" } else { "" };
                    return Err(io::Error::other(format!("error from the server: {}{advice}", reply.escape_ascii())));
                }
                None => break,
            }
        }
        self.partial_line.clear();
        self.partial_line.extend_from_slice(input);
        if state == Input::Closed && self.awaited > 0 {
            return Err(io::Error::other("the server closed the connection"));
        }
        Ok(state)
    }

    /// A read that does not fill the buffer has emptied the socket, which saves the call that would say so.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<(usize, Input)> {
        match self.socket.read(buffer) {
            Ok(0) => Ok((0, Input::Closed)),
            Ok(size) if size == buffer.len() || !self.socket.short_read_drains() => Ok((size, Input::MaybeMore)),
            Ok(size) => Ok((size, Input::Drained)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok((0, Input::Empty)),
            Err(error) => Err(error),
        }
    }
}
