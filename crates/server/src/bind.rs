//! From an address or a path in the settings to a socket that listens.

use std::fs::{self, Permissions};
use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::path::Path;

use nix::unistd::Group;
use ruddle_config::{BindAddress, Settings};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::{TcpListener, UnixListener};

use crate::lookup;

pub fn tcp(address: &BindAddress, port: u16, settings: &Settings) -> io::Result<TcpListener> {
    // A name means its IPv4 address, as in Redis, and its IPv6 address only if it has no other.
    let found = lookup::addresses(address.resolvable_host(), port)?;
    let address = found.into_iter().min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?;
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
