//! The sockets of a group: dialling other members, and giving the group the links that they open.

pub mod sentinel_port;

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use ruddle_config::{MemberAddress, Settings};
use ruddle_engine::Engine;
use ruddle_group::{BoxFuture, Dial, Group, Stream, peer_request};
use ruddle_resp::Reply;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;

use crate::link::Link;
use crate::tls::TlsStream;

/// For connecting, and again for the answer to the first request.
const PATIENCE: Duration = Duration::from_secs(1);

const LONGEST_ANSWER: usize = 4 << 10;

/// Connects to a member's ordinary port, logs in as a replica would, and sends a request that turns the connection into
/// something else. Returns the simple string that answers it.
pub async fn open_link(settings: &Settings, address: &str, request: &[Vec<u8>]) -> io::Result<(Link, String)> {
    let (host, port) = MemberAddress::split(address).ok_or(io::ErrorKind::InvalidInput)?;
    let mut link = Link::dial(settings, host, port, settings.tls_replication, PATIENCE).await?;
    let (mut requests, logs_in) = (Reply::default(), !settings.masterauth.is_empty());
    if logs_in {
        let user: &[u8] = if settings.masteruser.is_empty() { b"default" } else { &settings.masteruser };
        requests.bulks([b"AUTH", user, &settings.masterauth]);
    }
    requests.bulks(request);
    let exchange = async {
        link.write_all(requests.as_bytes()).await?;
        link.flush().await?;
        let mut answers = Vec::new();
        while answers.iter().filter(|&&byte| byte == b'\n').count() <= logs_in.into() && answers.len() < LONGEST_ANSWER
        {
            if link.read_buf(&mut answers).await? == 0 {
                break;
            }
        }
        Ok::<_, io::Error>(String::from_utf8_lossy(&answers).into_owned())
    };
    let answers = timeout(PATIENCE, exchange).await.map_err(|_| io::Error::other("it does not answer"))??;
    if let Some(refusal) = answers.lines().find_map(|line| line.strip_prefix('-')) {
        let is_login = ["NOAUTH ", "WRONGPASS ", "NOPERM "].iter().any(|code| refusal.starts_with(code));
        let advice = if is_login { " (members log in to each other with masterauth and masteruser)" } else { "" };
        return Err(io::Error::other(format!("it answers {refusal}{advice}")));
    }
    let answer = answers.lines().nth(logs_in.into()).and_then(|line| line.strip_prefix('+'));
    Ok((link, answer.ok_or_else(|| io::Error::other("it closed the connection, or is no Ruddle"))?.into()))
}

pub struct Dialler(pub Weak<Engine>);

impl Dial for Dialler {
    fn dial(&self, address: &str) -> BoxFuture<io::Result<Box<dyn Stream>>> {
        let (settings, address) = (self.0.upgrade().map(|engine| engine.settings.load_full()), address.to_owned());
        Box::pin(async move {
            let settings = settings.ok_or(io::ErrorKind::NotConnected)?;
            Ok(Box::new(open_link(&settings, &address, &peer_request()).await?.0) as _)
        })
    }
}

/// A client's socket, which may turn out to be a member's.
pub trait Socket: Stream + Sized + 'static {
    /// Has the caller's runtime watch it, in place of the workers', which a command could hold up.
    fn move_here(&mut self) -> io::Result<()>;

    /// It is pending only if a read would be, and then has the waker woken as that would.
    fn poll_readable(&self, _: &mut Context) -> Poll<()> {
        Poll::Ready(())
    }

    fn give_to_group(mut self, engine: &Arc<Engine>) {
        engine.service::<Group>().serve_link(move || self.move_here().map(|()| Box::new(self) as _));
    }
}

impl Socket for TcpStream {
    #[inline]
    fn poll_readable(&self, context: &mut Context) -> Poll<()> {
        self.poll_read_ready(context).map(drop)
    }

    fn move_here(&mut self) -> io::Result<()> {
        *self = Self::from_std(self.as_fd().try_clone_to_owned()?.into())?;
        Ok(())
    }
}

impl Socket for Box<TlsStream> {
    fn move_here(&mut self) -> io::Result<()> {
        self.socket_mut().move_here()
    }
}

impl Socket for UnixStream {
    fn move_here(&mut self) -> io::Result<()> {
        *self = Self::from_std(self.as_fd().try_clone_to_owned()?.into())?;
        Ok(())
    }
}
