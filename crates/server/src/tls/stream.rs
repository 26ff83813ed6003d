//! A TCP connection through TLS.
//!
//! OpenSSL writes each record of 16 KB by itself, and after a write that had to wait it insists on the same bytes again.
//! So the records of one write are gathered here, and leave together. A write is then whole once it is taken, and has to
//! be followed by a flush.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ruddle_tls::{Ssl, SslRef, forget_errors, handshake_error, plain_error};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

/// The most that one write takes, and so about the most that is kept for a client that does not read.
const LARGEST_WRITE: usize = 64 << 10;

/// Enough for the headers and tags of the records of most writes.
const RECORD_OVERHEAD: usize = 256;

pub struct TlsStream(SslStream<Wire>);

impl TlsStream {
    /// Shakes hands, as the end that `session` was made for.
    pub async fn open(session: io::Result<Ssl>, socket: TcpStream) -> io::Result<Self> {
        let mut stream = SslStream::new(session?, Wire { socket, records: Vec::new(), sent: 0, is_gathering: false })?;
        Pin::new(&mut stream).do_handshake().await.map_err(|error| handshake_error(stream.ssl(), error))?;
        Ok(Self(stream))
    }

    pub fn session(&self) -> &SslRef {
        self.0.ssl()
    }

    pub fn socket(&self) -> &TcpStream {
        &self.0.get_ref().socket
    }

    pub fn socket_mut(&mut self) -> &mut TcpStream {
        &mut self.0.get_mut().socket
    }

    /// Turns the first `len` bytes of `parts` into records. The wire takes them all, so this does not wait.
    fn encrypt(&mut self, context: &mut Context, parts: &[IoSlice], mut len: usize) -> io::Result<()> {
        forget_errors();
        for part in parts {
            let mut rest = &part[..part.len().min(len)];
            len -= rest.len();
            while !rest.is_empty() {
                let Poll::Ready(taken) = Pin::new(&mut self.0).poll_write(context, rest) else {
                    return Err(io::Error::other("the other end has begun a second handshake"));
                };
                rest = &rest[taken.map_err(plain_error)?..];
            }
        }
        Ok(())
    }
}

impl AsyncRead for TlsStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        forget_errors();
        Pin::new(&mut self.0).poll_read(context, buffer).map_err(plain_error)
    }
}

impl AsyncWrite for TlsStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let (wire, len) = (self.0.get_mut(), parts.iter().map(|part| part.len()).sum::<usize>().min(LARGEST_WRITE));
        ready!(wire.poll_drain(context))?;
        wire.records.reserve_exact(len + RECORD_OVERHEAD);
        wire.is_gathering = true;
        let encrypted = self.encrypt(context, parts, len);
        let wire = self.0.get_mut();
        wire.is_gathering = false;
        encrypted?;
        // What the socket has no room for waits for the next write or flush.
        _ = wire.poll_drain(context)?;
        Poll::Ready(Ok(len))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.0.get_mut().poll_drain(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.0.get_mut().poll_drain(context))?;
        forget_errors();
        Pin::new(&mut self.0).poll_shutdown(context).map_err(plain_error)
    }
}

/// The socket as OpenSSL sees it.
struct Wire {
    socket: TcpStream,
    /// It holds memory only while there is something to send.
    records: Vec<u8>,
    sent: usize,
    /// At other times, what OpenSSL writes of its own accord goes straight to the socket, and cannot pile up.
    is_gathering: bool,
}

impl Wire {
    fn poll_drain(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while self.sent < self.records.len() {
            self.sent += ready!(Pin::new(&mut self.socket).poll_write(context, &self.records[self.sent..]))?;
        }
        (self.records, self.sent) = (Vec::new(), 0);
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Wire {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.is_gathering {
            self.records.extend_from_slice(bytes);
            return Poll::Ready(Ok(bytes.len()));
        }
        ready!(self.poll_drain(context))?;
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    /// OpenSSL flushes only what it has written of its own accord.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
