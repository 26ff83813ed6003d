//! From an address or a path in the settings to a socket that listens.

use std::fs::{self, Permissions};
use std::io;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::path::Path;

use dns_lookup::{AddrInfoHints, getaddrinfo};
use nix::unistd::Group;
use ruddle_config::{BindAddress, Settings};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::{TcpListener, UnixListener};

pub fn tcp(address: &BindAddress, port: u16, settings: &Settings) -> io::Result<TcpListener> {
    let address = resolve(address.resolvable_host(), port)?;
    let socket = tcp_socket(Domain::for_address(address), settings)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    TcpListener::from_std(listen(socket, settings)?.into())
}

/// As in Redis, a server that is refused one of these options starts without it.
#[cfg(target_os = "linux")]
fn tcp_socket(domain: Domain, settings: &Settings) -> io::Result<Socket> {
    let mut socket = Socket::new(domain, Type::STREAM, None)?;
    if settings.mptcp {
        match Socket::new(domain, Type::STREAM, Some(socket2::Protocol::MPTCP)) {
            Ok(multipath) => socket = multipath,
            Err(error) => tracing::warn!("Listening without mptcp: {error}"),
        }
    }
    if settings.socket_mark_id != 0
        && let Err(error) = socket.set_mark(settings.socket_mark_id)
    {
        tracing::warn!("Listening without socket-mark-id, which takes CAP_NET_ADMIN: {error}");
    }
    Ok(socket)
}

#[cfg(not(target_os = "linux"))]
fn tcp_socket(domain: Domain, settings: &Settings) -> io::Result<Socket> {
    if settings.mptcp || settings.socket_mark_id != 0 {
        return Err(io::Error::other("mptcp and socket-mark-id need Linux"));
    }
    Socket::new(domain, Type::STREAM, None)
}

/// A name means its IPv4 address, as in Redis, and its IPv6 address only if it has no other. That takes a lookup of its
/// own, since one for any family may stop at the first line of the hosts file.
fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let hints = AddrInfoHints { address: libc::AF_INET, socktype: libc::SOCK_STREAM, ..AddrInfoHints::default() };
    match getaddrinfo(Some(host), None, Some(hints)).ok().and_then(|mut found| found.next()?.ok()) {
        Some(found) => Ok(SocketAddr::new(found.sockaddr.ip(), port)),
        None => (host, port).to_socket_addrs()?.next().ok_or(io::ErrorKind::AddrNotAvailable.into()),
    }
}

/// Whether binding failed because the kernel has no IPv6, or has it turned off even on the loopback interface.
pub fn lacks_ipv6(address: &BindAddress, error: &io::Error) -> bool {
    match error.raw_os_error() {
        Some(libc::EAFNOSUPPORT | libc::EPROTONOSUPPORT) => true,
        Some(libc::EADDRNOTAVAIL) => address.host.parse() == Ok(Ipv6Addr::LOCALHOST),
        _ => false,
    }
}

pub fn unix(path: &Path, settings: &Settings) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err() {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Nobody can connect before the socket listens.
    restrict(path, settings).inspect_err(|_| _ = fs::remove_file(path))?;
    UnixListener::from_std(listen(socket, settings)?.into())
}

fn restrict(path: &Path, settings: &Settings) -> io::Result<()> {
    if !settings.unixsocketgroup.is_empty() {
        let name = String::from_utf8_lossy(&settings.unixsocketgroup);
        let give = || {
            let group = Group::from_name(&name)?.ok_or_else(|| io::Error::other("there is no such group"))?;
            chown(path, None, Some(group.gid.as_raw()))
        };
        give().map_err(|error| io::Error::other(format!("unixsocketgroup {name:?}: {error}")))?;
    }
    if settings.unixsocketperm != 0 {
        fs::set_permissions(path, Permissions::from_mode(settings.unixsocketperm))?;
    }
    Ok(())
}

fn listen(socket: Socket, settings: &Settings) -> io::Result<Socket> {
    socket.listen(settings.tcp_backlog.try_into().unwrap_or(i32::MAX))?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
