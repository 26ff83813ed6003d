//! Connections between servers, plain or through TLS.

use std::io::{self, IoSlice, Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use ruddle_config::Settings;
use ruddle_engine::BlockingLink;
use ruddle_tls::{SslStream, forget_errors, plain_error};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::lookup;
use crate::tls::{TlsStream, link_acceptor, link_connector};

/// TLS may keep bytes that the socket had no room for, so a write has to be followed by a flush.
pub enum Link {
    Plain(TcpStream),
    Tls(Box<TlsStream>),
}

impl Link {
    /// Connects to the first address of `host` that answers. `limit` covers the lookup and the handshake too.
    pub async fn dial(settings: &Settings, host: &str, port: u16, use_tls: bool, limit: Duration) -> io::Result<Self> {
        let connector = use_tls.then(|| link_connector(settings)).transpose()?;
        let dialing = async {
            let socket = connect(settings, host, port).await?;
            let Some(connector) = connector else { return Ok(Self::Plain(socket)) };
            Ok(Self::Tls(Box::new(TlsStream::open(connector.session(host), socket).await?)))
        };
        timeout(limit, dialing).await?
    }

    /// Takes a socket that a listener for other servers has accepted.
    pub async fn accept(settings: &Settings, socket: TcpStream, use_tls: bool) -> io::Result<Self> {
        tune(SockRef::from(&socket), settings)?;
        if !use_tls {
            return Ok(Self::Plain(socket));
        }
        let handshake = TlsStream::open(link_acceptor(settings)?.session(), socket);
        let socket = timeout(Duration::from_millis(settings.tls_handshake_timeout), handshake).await??;
        Ok(Self::Tls(Box::new(socket)))
    }

    /// For its addresses and options.
    pub fn socket(&self) -> &TcpStream {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream.socket(),
        }
    }

    fn stream(self: Pin<&mut Self>) -> Pin<&mut dyn Stream> {
        match self.get_mut() {
            Self::Plain(socket) => Pin::new(socket),
            Self::Tls(stream) => Pin::new(&mut **stream),
        }
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

impl AsyncRead for Link {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.stream().poll_read(context, buffer)
    }
}

impl AsyncWrite for Link {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream().poll_write(context, bytes)
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        self.stream().poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream().poll_shutdown(context)
    }
}

async fn connect(settings: &Settings, host: &str, port: u16) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in lookup::addresses_async(host, port).await? {
        let attempt = async {
            let socket = socket_for(address, settings)?;
            socket.set_nonblocking(true)?;
            TcpSocket::from_std_stream(socket.into()).connect(address).await
        };
        outcome = attempt.await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// As [`Link::dial`], on the calling thread. `limit` holds for each step but the lookup, and for later reads and writes.
pub fn dial_blocking(
    settings: &Settings,
    host: &str,
    port: u16,
    use_tls: bool,
    limit: Duration,
) -> io::Result<Box<dyn BlockingLink>> {
    let connector = use_tls.then(|| link_connector(settings)).transpose()?;
    let attempt = |address: SocketAddr| {
        let socket = socket_for(address, settings)?;
        socket.connect_timeout(&address.into(), limit)?;
        Ok(std::net::TcpStream::from(socket))
    };
    let none: io::Result<_> = Err(io::ErrorKind::AddrNotAvailable.into());
    let addresses = lookup::addresses(host, port)?.into_iter();
    let socket = addresses.fold(none, |outcome, address| outcome.or_else(|_| attempt(address)))?;
    set_timeout(&socket, limit)?;
    Ok(Box::new(match connector {
        Some(connector) => Blocking::Tls(connector.connect(host, socket)?),
        None => Blocking::Plain(socket),
    }))
}

enum Blocking {
    Plain(std::net::TcpStream),
    Tls(SslStream<std::net::TcpStream>),
}

impl BlockingLink for Blocking {
    fn set_timeout(&mut self, limit: Duration) -> io::Result<()> {
        match self {
            Self::Plain(socket) => set_timeout(socket, limit),
            Self::Tls(stream) => set_timeout(stream.get_ref(), limit),
        }
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.write_all(bytes),
            Self::Tls(stream) => {
                forget_errors();
                stream.write_all(bytes).map_err(plain_error)
            }
        }
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => {
                forget_errors();
                stream.read(buffer).map_err(plain_error)
            }
        }
    }
}

fn set_timeout(socket: &std::net::TcpStream, limit: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(limit))?;
    socket.set_write_timeout(Some(limit))
}

fn socket_for(address: SocketAddr, settings: &Settings) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    tune(SockRef::from(&socket), settings)?;
    if !settings.bind_source_addr.is_empty() {
        let source = String::from_utf8_lossy(&settings.bind_source_addr);
        let bound = source.parse::<IpAddr>().map_err(io::Error::other);
        let bound = bound.and_then(|source| socket.bind(&SocketAddr::new(source, 0).into()));
        bound.map_err(|error| io::Error::other(format!("bind-source-addr {source}: {error}")))?;
    }
    Ok(socket)
}

/// The options of every TCP connection, those of clients too.
pub(crate) fn tune(socket: SockRef, settings: &Settings) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    if settings.tcp_keepalive == 0 {
        return Ok(());
    }
    // Linux takes no more than this.
    let idle = Duration::from_secs(settings.tcp_keepalive.min(32767).into());
    let probes = TcpKeepalive::new().with_time(idle).with_interval((idle / 3).max(Duration::from_secs(1)));
    socket.set_tcp_keepalive(&probes.with_retries(3))
}
