//! A non-blocking socket, plain or through TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ruddle_tls::{SslStream, plain_error};
use socket2::{Socket, TcpKeepalive};

use super::{Address, Family, Profile};

/// A server that speaks no TLS waits for the end of a request, and would never answer the handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Keeps an idle prompt or subscription from being dropped by a firewall.
const KEEPALIVE: Duration = Duration::from_secs(15);

/// A write that would block must be repeated with the same bytes, and perhaps more.
pub enum Stream {
    Plain(Socket),
    Tls(SslStream<Socket>),
}

impl Stream {
    /// Blocks until the connection and its handshake are complete.
    pub fn open(profile: &Profile) -> io::Result<Self> {
        let opened = Self::connect(profile).and_then(|stream| stream.socket().set_nonblocking(true).map(|()| stream));
        opened.map_err(|error| io::Error::other(format!("cannot connect to {}: {error}", profile.address)))
    }

    fn connect(profile: &Profile) -> io::Result<Self> {
        let (socket, host) = match &profile.address {
            Address::Unix(path) => (Socket::from(UnixStream::connect(path)?), "localhost"),
            Address::Tcp { host, port } => (connect_tcp(host, *port, profile)?, host.as_str()),
        };
        let Some(connector) = &profile.tls else { return Ok(Self::Plain(socket)) };
        socket.set_read_timeout(Some(profile.connect_timeout.unwrap_or(HANDSHAKE_TIMEOUT)))?;
        let opened = connector.connect(profile.server_name.as_deref().unwrap_or(host), socket);
        opened.map(Self::Tls).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::other("no answer to the TLS handshake. Is this a TLS port?"),
            _ => io::Error::other(format!("the TLS handshake failed: {error}")),
        })
    }

    fn socket(&self) -> &Socket {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream.get_ref(),
        }
    }

    /// Whether a read that does not fill its buffer has emptied the socket.
    pub fn short_read_drains(&self) -> bool {
        matches!(self, Self::Plain(_))
    }

    pub fn peer_ip(&self) -> io::Result<std::net::IpAddr> {
        Ok(self.socket().peer_addr()?.as_socket().ok_or(ErrorKind::Unsupported)?.ip())
    }
}

fn connect_tcp(host: &str, port: u16, profile: &Profile) -> io::Result<Socket> {
    let mut addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
    // The lookup may have stopped at a first line of the hosts file that gives `::1`.
    if host == "localhost" && !addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.push((Ipv4Addr::LOCALHOST, port).into());
    }
    addresses.sort_by_key(|address| profile.preferred_family.map(|family| (family == Family::V4) != address.is_ipv4()));
    let attempt = |address| match profile.connect_timeout {
        Some(limit) => TcpStream::connect_timeout(address, limit),
        None => TcpStream::connect(address),
    };
    let none = Err(ErrorKind::AddrNotAvailable.into());
    let socket = Socket::from(addresses.iter().fold(none, |outcome, address| outcome.or_else(|_| attempt(address)))?);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    Ok(socket)
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket().as_fd()
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read(buffer),
            Self::Tls(stream) => stream.read(buffer).map_err(plain_error),
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.write(bytes),
            Self::Tls(stream) => stream.write(bytes).map_err(plain_error),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
