//! Taking connections from a listening socket, also when the process has run out of descriptors.

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::fd::AsFd;
use std::sync::Weak;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use ruddle_engine::Engine;
use socket2::SockRef;

/// A descriptor to give up for a moment, so that a client can be refused instead of left waiting in the backlog.
static SPARE: Mutex<Option<File>> = Mutex::new(None);

pub fn reserve_descriptor() {
    let mut spare = SPARE.lock();
    if spare.is_none() {
        *spare = File::open("/dev/null").ok();
    }
}

pub type Accept<L, S, A> = fn(&L, &mut Context) -> Poll<io::Result<(S, A)>>;

/// The next connection, or `None` once the listener is closed. Those for which there is no descriptor get `refusal`.
pub async fn next<L, S: AsFd, A>(
    engine: &Engine,
    listener: &Weak<L>,
    accept: Accept<L, S, A>,
    refusal: &str,
) -> Option<(S, A)> {
    let poll = |context: &mut Context| match listener.upgrade() {
        Some(listener) => accept(&listener, context).map(Some),
        None => Poll::Ready(None),
    };
    let mut warned = false;
    loop {
        let error = match poll_fn(poll).await? {
            Ok(accepted) => return Some(accepted),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => error,
        };
        if !std::mem::replace(&mut warned, true) {
            tracing::warn!("Cannot accept connections: {error}");
        }
        let lacks_descriptor = matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
        if !lacks_descriptor || SPARE.lock().take().is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        } else if let Poll::Ready(Some(Ok((socket, _)))) = poll_fn(|context| Poll::Ready(poll(context))).await {
            engine.stats.local().rejected_connections.add(1);
            // A client that has gone needs no reason.
            let _ = SockRef::from(&socket).send(refusal.as_bytes());
        }
        reserve_descriptor();
    }
}
