//! The sockets, timer and processes behind a sentinel.

mod script;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ruddle_config::ConfigFile;
use ruddle_engine::Engine;
use ruddle_resp::value::{Decoder, encode_request};
use ruddle_sentinel::{Sentinel, resolve};
use ruddle_topology::sentinel::{Action, ConnectionId};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use crate::link::Link;

const DIAL_LIMIT: Duration = Duration::from_secs(5);

/// The longest reply that a sentinel needs is an `INFO`.
const LONGEST_REPLY: usize = 4 << 20;

type Request = Vec<Vec<u8>>;

/// The actions that a sentinel leaves to [`drive`].
pub type Orders = UnboundedReceiver<Action>;

pub fn install(engine: Arc<Engine>, config_file: Option<Arc<ConfigFile>>) -> Result<(Arc<Sentinel>, Orders), String> {
    let (sender, orders) = unbounded_channel();
    // Nobody receives once the server is stopping.
    let sentinel = Sentinel::new(engine, config_file, Box::new(move |action| _ = sender.send(action)))?;
    Ok((sentinel, orders))
}

/// The queues need no bound of their own, since the state machine stops asking what does not answer.
pub async fn drive(sentinel: Arc<Sentinel>, mut orders: Orders) {
    let mut links = HashMap::<ConnectionId, (UnboundedSender<Request>, AbortHandle)>::new();
    let mut scripts = HashMap::new();
    let mut tick_at = Some(Instant::now());
    loop {
        let action = tokio::select! {
            Some(action) = orders.recv() => action,
            () = sleep_until(tick_at.unwrap_or_else(Instant::now)), if tick_at.is_some() => {
                tick_at = None;
                sentinel.tell(|machine, clock_ms| machine.tick(clock_ms));
                continue;
            }
        };
        let sentinel = Arc::clone(&sentinel);
        match action {
            Action::TickIn(ms) => tick_at = Some(Instant::now() + Duration::from_millis(ms)),
            Action::Dial(id, address) => {
                links.retain(|_, (_, task)| !task.is_finished());
                let (sender, requests) = unbounded_channel();
                links.insert(id, (sender, tokio::spawn(run_link(sentinel, id, address, requests)).abort_handle()));
            }
            Action::Send(id, request) => {
                if let Some((sender, _)) = links.get(&id) {
                    // It fails on a connection that has ended, which has reported that itself.
                    _ = sender.send(request);
                }
            }
            Action::Close(id) => {
                if let Some((_, task)) = links.remove(&id) {
                    task.abort();
                }
            }
            Action::Resolve(host) => drop(spawn_blocking(move || {
                let ip = resolve(&host);
                sentinel.tell(|machine, clock_ms| machine.resolved(&host, ip, clock_ms));
            })),
            Action::RunScript(id, words) => {
                scripts.retain(|_, kill: &mut oneshot::Sender<()>| !kill.is_closed());
                let (kill, killed) = oneshot::channel();
                scripts.insert(id, kill);
                tokio::spawn(script::run(sentinel, id, words, killed));
            }
            Action::KillScript(id) => {
                if let Some(kill) = scripts.remove(&id) {
                    _ = kill.send(());
                }
            }
            Action::Event { .. } | Action::Log(..) | Action::Crash => unreachable!("the sentinel does these itself"),
        }
    }
}

async fn run_link(
    sentinel: Arc<Sentinel>,
    id: ConnectionId,
    address: SocketAddr,
    requests: UnboundedReceiver<Request>,
) {
    if let Err(error) = exchange(&sentinel, id, address, requests).await {
        tracing::debug!("The link to {address} has ended: {error}");
    }
    sentinel.tell(|machine, clock_ms| machine.closed(id, clock_ms));
}

async fn exchange(
    sentinel: &Sentinel,
    id: ConnectionId,
    address: SocketAddr,
    mut requests: UnboundedReceiver<Request>,
) -> io::Result<()> {
    let settings = sentinel.engine().settings.load_full();
    let mut link =
        Link::dial(&settings, &address.ip().to_string(), address.port(), settings.tls_replication, DIAL_LIMIT).await?;
    let local_ip = link.socket().local_addr()?.ip();
    sentinel.tell(|machine, clock_ms| machine.connected(id, local_ip, clock_ms));
    let (mut decoder, mut undecoded) = (Decoder::default(), 0);
    let (mut input, mut batch) = (vec![0; 4096], Vec::new());
    loop {
        tokio::select! {
            1.. = requests.recv_many(&mut batch, 64) => {
                let mut output = Vec::new();
                for request in batch.drain(..) {
                    encode_request(&request, &mut output);
                }
                link.write_all(&output).await?;
                link.flush().await?;
            }
            read = link.read(&mut input) => {
                let len = read?;
                if len == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                decoder.feed(&input[..len]);
                undecoded += len;
                while let Some(reply) = decoder.decode().map_err(io::Error::other)? {
                    undecoded = 0;
                    sentinel.tell(|machine, clock_ms| machine.received(id, reply, clock_ms));
                }
                if undecoded > LONGEST_REPLY {
                    return Err(io::Error::other(format!("a reply is longer than {} MB", LONGEST_REPLY >> 20)));
                }
            }
        }
    }
}
