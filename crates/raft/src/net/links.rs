//! The open links to other nodes. They are kept between uses, so that an election needs no handshake.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::wire::{self, Request, Response, Stream};
use crate::BoxFuture;

const MOST_IDLE_LINKS: usize = 4;

pub trait Dial: Send + Sync {
    /// Connects to `host:port`, and has the other end [serve](super::serve) the link. It gives up by itself.
    fn dial(&self, address: &str) -> BoxFuture<io::Result<Box<dyn Stream>>>;
}

pub(super) struct Link {
    pub stream: Box<dyn Stream>,
    pub input: BytesMut,
}

impl Link {
    /// Nothing arrives on an idle link but its end, as when the other node has restarted.
    fn is_open(&mut self) -> bool {
        self.stream.read_u8().now_or_never().is_none()
    }

    pub async fn call(&mut self, request: &Request, limit: Duration) -> io::Result<Response> {
        let exchange = async {
            wire::send(&mut self.stream, request).await?;
            wire::receive(&mut self.stream, &mut self.input).await
        };
        timeout(limit, exchange).await.map_err(|_| silence())?
    }
}

pub(super) fn silence() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "it does not answer")
}

pub struct Links {
    dial: Box<dyn Dial>,
    idle: Mutex<HashMap<String, Vec<Link>>>,
}

impl Links {
    pub fn new(dial: Box<dyn Dial>) -> Arc<Self> {
        Arc::new(Self { dial, idle: Mutex::default() })
    }

    /// A link that no request is under way on.
    pub(super) async fn take(&self, address: &str) -> io::Result<Link> {
        let idle = self.idle.lock().get_mut(address).and_then(|links| {
            links.retain_mut(Link::is_open);
            links.pop()
        });
        match idle {
            Some(link) => Ok(link),
            None => Ok(Link { stream: self.dial.dial(address).await?, input: BytesMut::new() }),
        }
    }

    /// Keeps a link whose work has ended well. When one fails, the others to that address are of no more use.
    pub(super) fn give_back(&self, address: &str, link: Link, is_sound: bool) {
        let mut idle = self.idle.lock();
        if !is_sound {
            idle.remove(address);
        } else if let Some(links) = idle.get_mut(address) {
            links.extend((links.len() < MOST_IDLE_LINKS).then_some(link));
        } else {
            idle.insert(address.into(), vec![link]);
        }
    }

    pub(super) async fn call(&self, address: &str, request: &Request, limit: Duration) -> io::Result<Response> {
        let mut link = self.take(address).await?;
        let response = link.call(request, limit).await;
        self.give_back(address, link, response.is_ok());
        response
    }

    /// Has the other end's [`Responder::answer`](super::Responder::answer) called.
    pub async fn ask(&self, address: &str, question: Bytes, limit: Duration) -> io::Result<Bytes> {
        match self.call(address, &Request::Ask(question), limit).await? {
            Response::Answer(answer) => Ok(answer),
            other => Err(other.into_error()),
        }
    }
}
