//! From host names to addresses.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use dns_lookup::{AddrInfoHints, getaddrinfo};

/// The addresses of `host`, in the system's order. A lookup for any family may stop at the first line of the hosts file,
/// which for `localhost` can be `::1`, so IPv4 gets one of its own if need be.
pub fn addresses(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let mut found: Vec<_> = (host, port).to_socket_addrs()?.collect();
    if host.parse::<IpAddr>().is_err() && !found.iter().any(SocketAddr::is_ipv4) {
        let hints = AddrInfoHints { address: libc::AF_INET, socktype: libc::SOCK_STREAM, ..AddrInfoHints::default() };
        let ipv4 = getaddrinfo(Some(host), None, Some(hints)).into_iter().flatten().flatten();
        found.extend(ipv4.map(|info| SocketAddr::new(info.sockaddr.ip(), port)));
    }
    Ok(found)
}

/// The same without holding up the thread.
pub async fn addresses_async(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = host.parse() {
        return Ok(vec![SocketAddr::new(address, port)]);
    }
    let host = host.to_owned();
    tokio::task::spawn_blocking(move || addresses(&host, port)).await?
}
