//! The HTTP port: Prometheus metrics, probes and the dashboard. Nothing here changes data.
//!
//! A request passes [`guard`], which stands in for what a connection goes through: protected mode and `AUTH`. What it
//! then sees comes from a [`Viewer`](ruddle_admin::viewer::Viewer), which applies the user's rules.

mod answer;
mod clients;
mod figures;
mod guard;
mod history;
mod json;
mod keys;
mod load;
mod metrics;
mod overview;
mod pattern;
mod probes;
mod routes;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use ruddle_engine::Engine;
use ruddle_engine::client::Peer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use history::History;

/// They do not count against `maxclients`, so that a server which is full can still be watched.
pub const MOST_CONNECTIONS: usize = 128;

/// With so many open, a new one closes the oldest. Otherwise idle ones would keep out the probe that decides on a restart.
/// The places above this are for those that are still closing.
const CROWDED: usize = MOST_CONNECTIONS - 16;

/// For a request's head to arrive, and for a last response to be taken.
const PATIENCE: Duration = Duration::from_secs(10);

/// A connection ends after this long, so that none which has stopped reading keeps its place.
const LIFETIME: Duration = Duration::from_secs(60);

const LONGEST_HEAD: usize = 16 << 10;

/// What all HTTP listeners of a server share.
pub struct Site {
    engine: Arc<Engine>,
    history: Arc<History>,
    sampler: AbortHandle,
    places: Arc<Semaphore>,
    /// The tasks of the connections, oldest first.
    open: Mutex<VecDeque<AbortHandle>>,
}

impl Site {
    /// Starts recording the history for the charts. It must be called inside the runtime.
    pub fn new(engine: Arc<Engine>) -> Arc<Self> {
        let history = Arc::new(History::default());
        let sampler = tokio::spawn(history::record(Arc::clone(&engine), Arc::clone(&history))).abort_handle();
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        Arc::new(Self { engine, history, sampler, places, open: Mutex::default() })
    }

    /// Serves the connection that `opening` gives, in a task of its own. With no place left, it is closed at once.
    pub fn serve<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
        self: &Arc<Self>,
        peer: Peer,
        opening: impl Future<Output = std::io::Result<S>> + Send + 'static,
    ) {
        let Ok(place) = Arc::clone(&self.places).try_acquire_owned() else {
            return self.engine.stats.local().rejected_connections.add(1);
        };
        let mut open = self.open.lock();
        open.retain(|task| !task.is_finished());
        if open.len() >= CROWDED
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            self.engine.stats.local().rejected_connections.add(1);
        }
        let site = Arc::clone(self);
        let task = tokio::spawn(async move {
            if let Err(error) = site.converse(&peer, opening).await {
                tracing::debug!("The HTTP connection from {} failed: {error}", peer.address);
            }
            drop(place);
        });
        open.push_back(task.abort_handle());
    }

    async fn converse<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        peer: &Peer,
        opening: impl Future<Output = std::io::Result<S>>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let socket = TokioIo::new(timeout(PATIENCE, opening).await??);
        let service = service_fn(|request: hyper::Request<_>| async move {
            Ok::<_, Infallible>(self.respond(peer, &request.into_parts().0).await)
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(LONGEST_HEAD).half_close(true);
        let mut connection = pin!(builder.serve_connection(socket, service));
        if let Ok(result) = timeout(LIFETIME, &mut connection).await {
            return Ok(result?);
        }
        connection.as_mut().graceful_shutdown();
        Ok(timeout(PATIENCE, connection).await??)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.sampler.abort();
    }
}
