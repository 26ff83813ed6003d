//! From an accepted socket to a connection that is served, or to a refusal.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use ruddle_engine::client::{Client, Peer};
use ruddle_engine::{Engine, Mode, Session};
use ruddle_tls::{Acceptor, user_names};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::connection::serve;
use crate::group::Socket;
use crate::tls::TlsStream;

pub const TOO_MANY_CLIENTS: &str = "-ERR max number of clients reached\r\n";

const PROTECTED_MODE: &str = "-DENIED Ruddle is running in protected mode: no password is set, so it accepts \
    connections only from this machine. To accept others, set 'requirepass', or, if the network is trusted, \
    'protected-mode no'. Both can be set in the configuration file, or with CONFIG SET from this machine.\r\n";

/// A refusal takes a handshake to be read. These use descriptors that `maxclients` does not count, so they are few.
static TLS_REFUSALS: Semaphore = Semaphore::const_new(8);

fn register(engine: &Engine, peer: Peer) -> Result<Session, &'static str> {
    let settings = engine.settings.load();
    // A sentinel lets other machines in, and refuses them single commands.
    let is_protected = settings.protected_mode && engine.mode != Mode::Sentinel;
    if is_protected && !peer.is_local && !engine.accounts.default_needs_password() {
        engine.stats.local().rejected_connections.add(1);
        return Err(PROTECTED_MODE);
    }
    engine.connect(peer).ok_or(TOO_MANY_CLIENTS)
}

pub fn plain(engine: &Arc<Engine>, socket: impl Socket, peer: Peer) {
    match register(engine, peer) {
        Ok(session) => drop(tokio::spawn(serve(Arc::clone(engine), socket, session))),
        Err(refusal) => drop(tokio::spawn(refuse(socket, refusal))),
    }
}

/// The client counts against `maxclients` from before its handshake.
pub fn tls(engine: &Arc<Engine>, socket: TcpStream, peer: Peer, acceptor: Acceptor) {
    let limit = Duration::from_millis(engine.settings.load().tls_handshake_timeout);
    match register(engine, Peer { is_tls: true, ..peer }) {
        Ok(session) => drop(tokio::spawn(serve_tls(Arc::clone(engine), socket, session, acceptor, limit))),
        Err(refusal) => {
            let Ok(permit) = TLS_REFUSALS.try_acquire() else { return };
            tokio::spawn(timeout(limit, async move {
                if let Ok(socket) = TlsStream::open(acceptor.session(), socket).await {
                    refuse(socket, refusal).await;
                }
                drop(permit);
            }));
        }
    }
}

async fn serve_tls(engine: Arc<Engine>, socket: TcpStream, mut session: Session, acceptor: Acceptor, limit: Duration) {
    // Boxed, so that the task does not keep room for a handshake.
    match Box::pin(handshake(socket, &session.client, acceptor, limit)).await {
        Ok(socket) => {
            let names = user_names(socket.session(), engine.settings.load().tls_auth_clients_user);
            if !names.is_empty() {
                // A client whose certificate names no user stays `default`, and the ACL log tells of it.
                _ = engine.with_context(&mut session, |cx| cx.log_in_by_certificate(&names));
            }
            drop(names);
            serve(engine, socket, session).await;
        }
        Err(error) => {
            tracing::debug!("The TLS handshake with {} failed: {error}", session.client.peer.address);
            engine.disconnect(&mut session);
        }
    }
}

async fn handshake(
    socket: TcpStream,
    client: &Client,
    acceptor: Acceptor,
    limit: Duration,
) -> io::Result<Box<TlsStream>> {
    let killed = poll_fn(|context| {
        if client.poll_signals(context.waker()) && client.is_killed() { Poll::Ready(()) } else { Poll::Pending }
    });
    tokio::select! {
        socket = timeout(limit, TlsStream::open(acceptor.session(), socket)) => Ok(Box::new(socket??)),
        () = killed => Err(io::Error::other("the client was closed")),
    }
}

async fn refuse(mut socket: impl AsyncWrite + Unpin, refusal: &str) {
    // A client that has gone needs no reason.
    if socket.write_all(refusal.as_bytes()).await.is_ok() {
        let _ = socket.shutdown().await;
    }
}
