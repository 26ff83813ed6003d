//! A blocking client, for all tools that talk to a server.

mod access;
mod stream;

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ruddle_resp::value::{Decoder, Value, encode_request};

pub use access::{Access, Address, Family, Profile};
pub use stream::Stream;

/// How long a wait goes without looking whether it was interrupted, in case the signal came just before it.
const LONGEST_POLL: Duration = Duration::from_millis(200);

/// How many commands of a pipeline are sent before their replies are read.
const PIPELINE_WINDOW: usize = 1024;

pub struct Client {
    stream: Stream,
    decoder: Decoder,
    chunk: Box<[u8]>,
    /// How long the server may be silent when a reply is due.
    pub timeout: Option<Duration>,
    /// While this is set, waits fail with [`ErrorKind::Interrupted`].
    pub interrupt: Arc<AtomicBool>,
}

impl Client {
    /// Connects, and sends nothing.
    pub fn open(profile: &Profile) -> io::Result<Self> {
        let (stream, chunk) = (Stream::open(profile)?, vec![0; 16 << 10].into());
        Ok(Self { stream, decoder: Decoder::default(), chunk, timeout: None, interrupt: Arc::default() })
    }

    /// Connects, logs in and selects the database.
    pub fn connect(profile: &Profile) -> Result<Self> {
        let mut client = Self::open(profile)?;
        client.timeout = profile.connect_timeout;
        if let Some(refusal) = client.log_in(&profile.credentials)? {
            return Err(anyhow!("AUTH failed at {}: {refusal}", profile.address));
        }
        if profile.db != 0 {
            client.call(&["SELECT", &profile.db.to_string()]).context("SELECT failed")?;
        }
        client.timeout = None;
        Ok(client)
    }

    /// Returns the server's refusal, if any.
    pub fn log_in(&mut self, credentials: &[Vec<u8>]) -> io::Result<Option<String>> {
        if credentials.is_empty() {
            return Ok(None);
        }
        self.send(&[&[b"AUTH".to_vec()], credentials].concat())?;
        Ok(error_text(&self.receive()?))
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub fn into_stream(self) -> Stream {
        self.stream
    }

    pub fn send(&mut self, command: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut request = Vec::new();
        encode_request(command, &mut request);
        self.send_bytes(&request)
    }

    pub fn send_bytes(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.stream.write(bytes) {
                Ok(len) => bytes = &bytes[len..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait(PollFlags::POLLOUT)?,
                Err(error) => return Err(lost(error)),
            }
        }
        Ok(())
    }

    /// The next reply or push, if it has arrived.
    pub fn try_receive(&mut self) -> io::Result<Option<Value>> {
        loop {
            let decoded = self.decoder.decode();
            if let Some(value) = decoded.map_err(|error| io::Error::other(format!("protocol error: {error}")))? {
                return Ok(Some(value));
            }
            let Some(len) = self.fill_chunk()? else { return Ok(None) };
            self.decoder.feed(&self.chunk[..len]);
        }
    }

    pub fn receive(&mut self) -> io::Result<Value> {
        loop {
            match self.try_receive()? {
                Some(value) => return Ok(value),
                None => self.wait(PollFlags::POLLIN)?,
            }
        }
    }

    /// The next bytes, for what is not RESP. Every reply so far must have been received.
    pub fn receive_bytes(&mut self) -> io::Result<&[u8]> {
        loop {
            match self.fill_chunk()? {
                Some(len) => return Ok(&self.chunk[..len]),
                None => self.wait(PollFlags::POLLIN)?,
            }
        }
    }

    fn fill_chunk(&mut self) -> io::Result<Option<usize>> {
        match self.stream.read(&mut self.chunk) {
            Ok(0) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the server closed the connection")),
            Ok(len) => Ok(Some(len)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(lost(error)),
        }
    }

    fn wait(&self, event: PollFlags) -> io::Result<()> {
        let started = Instant::now();
        while !is_ready(&mut [PollFd::new(self.stream.as_fd(), event)], LONGEST_POLL)? {
            self.check_interrupt()?;
            if let Some(limit) = self.timeout.filter(|&limit| started.elapsed() >= limit) {
                return Err(io::Error::new(ErrorKind::TimedOut, format!("the server was silent for {limit:?}")));
            }
        }
        Ok(())
    }

    /// Waits until the server or `other` has something to read, and returns whether `other` has.
    pub fn wait_with(&self, other: BorrowedFd) -> io::Result<bool> {
        let mut both = [self.stream.as_fd(), other].map(|source| PollFd::new(source, PollFlags::POLLIN));
        while !is_ready(&mut both, LONGEST_POLL)? {
            self.check_interrupt()?;
        }
        Ok(both[1].any().unwrap_or(true))
    }

    pub fn check_interrupt(&self) -> io::Result<()> {
        if self.interrupt.load(Relaxed) { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
    }

    /// Runs a command. An error reply is an error.
    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Result<Value> {
        self.send(command)?;
        succeeded(self.receive()?)
    }

    pub fn call_for_text(&mut self, command: &[&str]) -> Result<String> {
        let reply = self.call(command)?;
        let bytes = reply.as_bytes().with_context(|| format!("{} did not answer with text", command[0]))?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    /// Runs many commands, and returns their replies, errors among them.
    pub fn pipeline<Word: AsRef<[u8]>>(&mut self, commands: &[Vec<Word>]) -> io::Result<Vec<Value>> {
        let mut replies = Vec::with_capacity(commands.len());
        for window in commands.chunks(PIPELINE_WINDOW) {
            let mut requests = Vec::new();
            window.iter().for_each(|command| encode_request(command, &mut requests));
            self.send_bytes(&requests)?;
            for _ in window {
                replies.push(self.receive()?);
            }
        }
        Ok(replies)
    }
}

fn is_ready(sources: &mut [PollFd], limit: Duration) -> io::Result<bool> {
    match poll(sources, PollTimeout::try_from(limit).map_err(io::Error::other)?) {
        Err(Errno::EINTR) => Ok(false),
        outcome => Ok(outcome? > 0),
    }
}

/// A broken pipe is kept to mean standard output, whose reader may leave without a complaint.
fn lost(error: io::Error) -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, format!("the connection was lost: {error}"))
}

/// The text of an error reply, without anything that could steer a terminal.
pub fn error_text(reply: &Value) -> Option<String> {
    reply.as_error().map(|text| String::from_utf8_lossy(text).replace(char::is_control, " "))
}

pub fn succeeded(reply: Value) -> Result<Value> {
    error_text(&reply).map_or(Ok(reply), |text| Err(anyhow!(text)))
}

/// One field of the text of `INFO` or `CLUSTER INFO`.
pub fn info_field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

/// The keys of all databases, by the text of `INFO`.
pub fn key_count(info: &str) -> u64 {
    let counts = info.lines().filter_map(|line| line.strip_prefix("db")?.split_once(":keys=")?.1.split(',').next());
    counts.filter_map(|count| count.parse::<u64>().ok()).sum()
}
