//! A blocking client. The methods that return no `Result` panic on failure, as a test wants.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use ruddle_resp::value::{Decoder, Value, encode_request};

use crate::PATIENCE;
use crate::transcript::{Pattern, render};

pub struct Client {
    stream: TcpStream,
    decoder: Decoder,
    chunk: Box<[u8]>,
}

impl Client {
    /// Connects to a port on the loopback address.
    pub fn connect(port: u16) -> io::Result<Self> {
        Self::connect_to((Ipv4Addr::LOCALHOST, port).into())
    }

    pub fn connect_to(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream, decoder: Decoder::default(), chunk: vec![0; 64 * 1024].into() })
    }

    pub fn send(&mut self, arguments: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut request = Vec::new();
        encode_request(arguments, &mut request);
        self.send_raw(&request)
    }

    pub fn send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes)
    }

    /// Waits for the next reply or push. Fails with `UnexpectedEof` once the server has closed the
    /// connection, and with `TimedOut` when it stays silent.
    pub fn receive(&mut self) -> io::Result<Value> {
        loop {
            if let Some(value) = self.decoder.decode().map_err(io::Error::other)? {
                return Ok(value);
            }
            match self.stream.read(&mut self.chunk).map_err(|error| (error.kind(), error)) {
                Ok(0) | Err((ErrorKind::ConnectionReset, _)) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(size) => self.decoder.feed(&self.chunk[..size]),
                Err((ErrorKind::Interrupted, _)) => {}
                Err((ErrorKind::WouldBlock, _)) => return Err(ErrorKind::TimedOut.into()),
                Err((_, error)) => return Err(error),
            }
        }
    }

    /// As [`Self::receive`], with a limit of its own on silence.
    pub fn receive_within(&mut self, limit: Duration) -> io::Result<Value> {
        self.stream.set_read_timeout(Some(limit))?;
        let result = self.receive();
        self.stream.set_read_timeout(Some(PATIENCE))?;
        result
    }

    pub fn try_call(&mut self, arguments: &[impl AsRef<[u8]>]) -> io::Result<Value> {
        self.send(arguments)?;
        self.receive()
    }

    #[track_caller]
    pub fn call(&mut self, arguments: &[impl AsRef<[u8]>]) -> Value {
        self.try_call(arguments).expect("the server replies")
    }

    /// Runs a command written as at a terminal: `SET k "a b"`.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> Value {
        self.call(&ruddle_text::split_words(command.as_bytes()).expect("the command's quotes are balanced"))
    }

    /// Runs a command and checks its reply, which is written as in a transcript.
    #[track_caller]
    pub fn check(&mut self, command: &str, expected: &str) {
        let reply = self.run(command);
        let pattern = Pattern::parse(expected).expect("the expected reply is well formed");
        assert!(pattern.matches(&reply), "> {command}\nexpected {expected}\n  actual {}", render(&reply));
    }

    /// Repeats a command until its reply is the expected one.
    #[track_caller]
    pub fn check_eventually(&mut self, command: &str, expected: &str) {
        let pattern = Pattern::parse(expected).expect("the expected reply is well formed");
        if crate::poll(|| pattern.matches(&self.run(command)).then_some(())).is_none() {
            self.check(command, expected);
        }
    }

    /// The value of one field of INFO.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> Option<String> {
        let reply = self.call(&["INFO", "everything"]);
        reply.as_str()?.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }
}
