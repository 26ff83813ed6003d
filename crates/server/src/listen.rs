//! Listening sockets, and moving them when the settings change.

use std::fs;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ruddle_config::{BindAddress, ClientAuth, SetError, Settings};
use ruddle_engine::Engine;
use ruddle_engine::client::Peer;
use ruddle_http::Site;
use ruddle_tls::{Acceptor, Connector, TlsError, Trust};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::admit::{self, TOO_MANY_CLIENTS};
use crate::bus::Bus;
use crate::tls::{self, Certificates, CurrentCertificates, TlsStream};
use crate::{StartError, accept, bind, link};

type CurrentTls = Arc<CurrentCertificates>;

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Plain,
    Tls,
    Bus,
    Http,
    Https,
}

#[derive(Clone, PartialEq)]
enum Endpoint {
    Tcp(BindAddress, u16, Transport),
    Unix(PathBuf),
}

impl Endpoint {
    fn all(settings: &Settings, bus: Option<&Bus>) -> Vec<Self> {
        let bus_port = bus.map_or(0, |bus| bus.port);
        let http = if settings.tls_http { Transport::Https } else { Transport::Http };
        let ports = [
            (settings.port, Transport::Plain),
            (settings.tls_port, Transport::Tls),
            (bus_port, Transport::Bus),
            (settings.http_port, http),
        ];
        let tcp = ports.into_iter().filter(|&(port, _)| port != 0).flat_map(|(port, transport)| {
            settings.bind.iter().map(move |address| Self::Tcp(address.clone(), port, transport))
        });
        tcp.chain(settings.unixsocket.clone().map(Self::Unix)).collect()
    }

    fn is_http(&self) -> bool {
        matches!(self, Self::Tcp(_, _, Transport::Http | Transport::Https))
    }

    fn name(&self) -> String {
        match self {
            Self::Tcp(address, port, Transport::Plain) => format!("{}:{port}", address.host),
            Self::Tcp(address, port, Transport::Tls) => format!("{}:{port} (TLS)", address.host),
            Self::Tcp(address, port, Transport::Bus) => format!("{}:{port} (cluster bus)", address.host),
            Self::Tcp(address, port, Transport::Http) => format!("{}:{port} (HTTP)", address.host),
            Self::Tcp(address, port, Transport::Https) => format!("{}:{port} (HTTPS)", address.host),
            Self::Unix(path) => path.display().to_string(),
        }
    }
}

/// A socket and the task that accepts on it. The task only borrows the socket while it polls, so dropping this frees
/// the address at once, and an overlapping one can be bound next.
struct Listener {
    endpoint: Endpoint,
    socket: Arc<dyn Send + Sync>,
    task: AbortHandle,
    file: Option<PathBuf>,
}

impl Listener {
    fn open(endpoint: &Endpoint, engine: Arc<Engine>, settings: &Settings, all: &mut Listeners) -> io::Result<Self> {
        let (socket, task, file): (Arc<dyn Send + Sync>, _, _) = match (endpoint, &all.bus) {
            (Endpoint::Tcp(address, port, Transport::Bus), Some(bus)) => {
                let _inside = bus.runtime.enter();
                let socket = Arc::new(bind::tcp(address, *port, settings)?);
                (socket.clone(), tokio::spawn(Arc::clone(bus).accept(Arc::downgrade(&socket))), None)
            }
            (Endpoint::Tcp(address, port, transport @ (Transport::Http | Transport::Https)), _) => {
                let socket = Arc::new(bind::tcp(address, *port, settings)?);
                let tls = (*transport == Transport::Https).then(|| Arc::clone(&all.tls));
                let site = all.site.upgrade().unwrap_or_else(|| Site::new(Arc::clone(&engine)));
                all.site = Arc::downgrade(&site);
                (socket.clone(), tokio::spawn(accept_http(engine, Arc::downgrade(&socket), tls, site)), None)
            }
            (Endpoint::Tcp(address, port, transport), _) => {
                let socket = Arc::new(bind::tcp(address, *port, settings)?);
                let tls = (*transport == Transport::Tls).then(|| Arc::clone(&all.tls));
                (socket.clone(), tokio::spawn(accept_tcp(engine, Arc::downgrade(&socket), tls)), None)
            }
            (Endpoint::Unix(path), _) => {
                let file = settings.dir.join(path);
                let (socket, address) = (Arc::new(bind::unix(&file, settings)?), format!("{}:0", path.display()));
                (socket.clone(), tokio::spawn(accept_unix(engine, Arc::downgrade(&socket), address)), Some(file))
            }
        };
        Ok(Self { endpoint: endpoint.clone(), socket, task: task.abort_handle(), file })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
        if let Some(path) = &self.file
            && let Err(error) = fs::remove_file(path)
        {
            tracing::warn!("Cannot remove the socket {}: {error}", path.display());
        }
        // The task may be in the middle of a poll, which takes microseconds.
        while Arc::strong_count(&self.socket) > 1 {
            std::thread::yield_now();
        }
    }
}

pub struct Listeners {
    runtime: Handle,
    engine: Weak<Engine>,
    open: Vec<Listener>,
    tls: CurrentTls,
    bus: Option<Arc<Bus>>,
    /// It lives as long as an HTTP listener or connection does.
    site: Weak<Site>,
}

impl Listeners {
    pub fn new(runtime: Handle) -> Self {
        Self {
            runtime,
            engine: Weak::new(),
            open: Vec::new(),
            tls: CurrentTls::default(),
            bus: None,
            site: Weak::new(),
        }
    }

    pub fn start(&mut self, engine: &Arc<Engine>, bus: Option<Arc<Bus>>) -> Result<(), StartError> {
        (self.engine, self.bus) = (Arc::downgrade(engine), bus);
        let settings = engine.settings.load();
        accept::reserve_descriptor();
        self.load_tls(&settings)?;
        self.runtime.spawn(tls::watch(Arc::downgrade(&self.tls)));
        self.apply(&settings)
    }

    /// Takes on the new certificates and addresses, or keeps the old ones. Connections stay open either way.
    pub fn reconfigure(&mut self, old: &Settings, new: &Settings, changes: &[(&[u8], &[u8])]) -> Result<(), SetError> {
        let old_tls = self.tls.load_full();
        if let Some((name, _)) = changes.iter().find(|(name, _)| name.to_ascii_lowercase().starts_with(b"tls-")) {
            self.load_tls(new)
                .map_err(|error| SetError::refused(name, format!("Unable to update TLS configuration. {error}")))?;
        }
        self.relocate(old, new).inspect_err(|_| self.tls.store(old_tls))
    }

    fn load_tls(&self, settings: &Settings) -> Result<(), TlsError> {
        if settings.tls_port != 0 || settings.tls_http {
            self.tls.store(Some(Arc::new(Certificates::load(settings)?)));
        }
        // Each link of the bus reads the files for itself, too late to tell the operator.
        if settings.cluster_enabled && settings.tls_cluster {
            Acceptor::new(settings, ClientAuth::Yes)?;
            Connector::new(settings, Trust::Configured)?;
        }
        Ok(())
    }

    fn relocate(&mut self, old: &Settings, new: &Settings) -> Result<(), SetError> {
        if Endpoint::all(old, None) == Endpoint::all(new, None) {
            return Ok(());
        }
        let Err(error) = self.apply(new) else { return Ok(()) };
        tracing::warn!("Keeping the old addresses: {error}");
        if let Err(error) = self.apply(old) {
            tracing::error!("The old addresses are lost too: {error}");
        }
        Err(if old.port != new.port || old.tls_port != new.tls_port {
            let name = if old.port != new.port { "port" } else { "tls-port" };
            SetError::refused(name, "Unable to listen on this port. Check server logs.")
        } else if old.http_port != new.http_port {
            SetError::refused("http-port", "Unable to listen on this port. Check server logs.")
        } else if old.bind != new.bind {
            SetError::refused("bind", "Failed to bind to specified addresses.")
        } else {
            SetError::refused("unixsocket", error.to_string())
        })
    }

    fn apply(&mut self, settings: &Settings) -> Result<(), StartError> {
        let Some(engine) = self.engine.upgrade() else { return Ok(()) };
        let runtime = self.runtime.clone();
        let _inside = runtime.enter();
        let mut wanted = Endpoint::all(settings, self.bus.as_deref());
        self.open.retain(|listener| wanted.contains(&listener.endpoint));
        wanted.retain(|endpoint| self.open.iter().all(|listener| listener.endpoint != *endpoint));
        for endpoint in wanted {
            let optional = matches!(&endpoint, Endpoint::Tcp(address, ..) if address.optional);
            match Listener::open(&endpoint, Arc::clone(&engine), settings, self) {
                Ok(listener) => {
                    tracing::info!("Listening on {}", endpoint.name());
                    self.open.push(listener);
                }
                Err(error) if optional && error.kind() != io::ErrorKind::AddrInUse => {
                    tracing::info!("Not listening on the optional address {}: {error}", endpoint.name());
                }
                Err(error) if matches!(&endpoint, Endpoint::Tcp(address, ..) if bind::lacks_ipv6(address, &error)) => {
                    tracing::warn!("Not listening on {}, since this machine has no IPv6: {error}", endpoint.name());
                }
                Err(error) => return Err(StartError::Listen(endpoint.name(), error)),
            }
        }
        if self.open.iter().all(|listener| listener.endpoint.is_http()) { Err(StartError::NoListener) } else { Ok(()) }
    }
}

async fn accept_tcp(engine: Arc<Engine>, listener: Weak<TcpListener>, tls: Option<CurrentTls>) {
    // Without a handshake, a TLS client could not read the reason.
    let refusal = if tls.is_some() { "" } else { TOO_MANY_CLIENTS };
    while let Some((socket, address)) = accept::next(&engine, &listener, TcpListener::poll_accept, refusal).await {
        match (prepare_tcp(&socket, address, &engine.settings.load()), tls.as_ref().map(|tls| tls.load_full())) {
            (Ok(peer), None) => admit::plain(&engine, socket, peer),
            (Ok(peer), Some(Some(loaded))) => admit::tls(&engine, socket, peer, loaded.acceptor.clone()),
            (Ok(_), Some(None)) => tracing::debug!("The connection from {address} came as TLS was turned off"),
            (Err(error), _) => tracing::debug!("The connection from {address} failed: {error}"),
        }
    }
}

async fn accept_http(engine: Arc<Engine>, listener: Weak<TcpListener>, tls: Option<CurrentTls>, site: Arc<Site>) {
    while let Some((socket, address)) = accept::next(&engine, &listener, TcpListener::poll_accept, "").await {
        match (prepare_tcp(&socket, address, &engine.settings.load()), tls.as_ref().map(|tls| tls.load_full())) {
            (Ok(peer), None) => site.serve(peer, std::future::ready(Ok(socket))),
            (Ok(peer), Some(Some(loaded))) => {
                let limit = Duration::from_millis(engine.settings.load().tls_handshake_timeout);
                let handshake = timeout(limit, TlsStream::open(loaded.acceptor.session(), socket));
                site.serve(Peer { is_tls: true, ..peer }, async { handshake.await? })
            }
            (Ok(_), Some(None)) => tracing::debug!("The connection from {address} came as TLS was turned off"),
            (Err(error), _) => tracing::debug!("The connection from {address} failed: {error}"),
        }
    }
}

fn prepare_tcp(socket: &TcpStream, address: SocketAddr, settings: &Settings) -> io::Result<Peer> {
    link::tune(SockRef::from(socket), settings)?;
    Ok(Peer {
        address: address.to_string(),
        local_address: socket.local_addr()?.to_string(),
        descriptor: socket.as_raw_fd(),
        is_local: address.ip().to_canonical().is_loopback(),
        is_unix: false,
        is_tls: false,
    })
}

async fn accept_unix(engine: Arc<Engine>, listener: Weak<UnixListener>, address: String) {
    while let Some((socket, _)) = accept::next(&engine, &listener, UnixListener::poll_accept, TOO_MANY_CLIENTS).await {
        let (address, local_address, descriptor) = (address.clone(), address.clone(), socket.as_raw_fd());
        admit::plain(
            &engine,
            socket,
            Peer { address, local_address, descriptor, is_local: true, is_unix: true, is_tls: false },
        );
    }
}
