//! The sockets of the cluster bus.
//!
//! They have a thread of their own, so a node that is busy with a long command is not taken for dead. One task carries
//! out the state machine's actions, and each link has a task that reads its packets and writes what it is handed.

use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use ruddle_cluster::{Cluster, Member};
use ruddle_engine::Engine;
use ruddle_topology::cluster::packet::{self, MAX_LEN, PREFIX_LEN};
use ruddle_topology::cluster::{Action, LinkId, TICK_MS};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::TcpListener;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::AbortHandle;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::link::Link;
use crate::{StartError, accept};

/// How often a replica looks whether it has caught up with its paused primary.
const CATCH_UP_PERIOD: Duration = Duration::from_millis(1);
/// How often to look whether the lost log entries that messages wait for have been released after all.
const LOST_MESSAGE_PERIOD: Duration = Duration::from_millis(100);
/// Beyond this, a link's buffer for packets is freed after use.
const KEPT_BUFFER: usize = 64 << 10;
/// The most packets that are written between two reports to the state machine.
const WRITE_BATCH: usize = 256;

type Packet = Arc<Vec<u8>>;

/// Passes published messages to the bus as their log entries are released. It may write the AOF, so it runs among the
/// workers and not on the bus's thread.
pub async fn forward_held_messages(cluster: Arc<Cluster>) {
    loop {
        poll_fn(|context| cluster.poll_held_messages(context.waker())).await;
        sleep(LOST_MESSAGE_PERIOD).await;
    }
}

/// The thread of the bus, and the one that applies its news to the data. They end when this is dropped.
pub struct Threads {
    bus: Arc<Bus>,
    duties: Option<JoinHandle<()>>,
    _runtime: Runtime,
}

impl Threads {
    pub fn start(cluster: &Arc<Cluster>) -> Result<Self, StartError> {
        let port = cluster.join().map_err(StartError::Cluster)?;
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("cluster-bus").enable_all().build();
        let runtime = runtime.map_err(StartError::Threads)?;
        let bus = Arc::new(Bus {
            port,
            runtime: runtime.handle().clone(),
            engine: Arc::clone(cluster.engine()),
            cluster: Arc::clone(cluster),
            links: Mutex::default(),
            is_loaded: AtomicBool::new(false),
        });
        bus.spawn(Arc::clone(&bus).drive());
        Ok(Self { bus, duties: None, _runtime: runtime })
    }

    pub fn bus(&self) -> Arc<Bus> {
        Arc::clone(&self.bus)
    }

    /// Call it once the files are loaded. Until then the node only answers the others.
    pub fn take_up_duties(&mut self) -> Result<(), StartError> {
        let cluster = Arc::clone(&self.bus.cluster);
        self.bus.is_loaded.store(true, Relaxed);
        let duties = thread::Builder::new()
            .name("cluster-duties".into())
            .spawn(move || cluster.engine().run_vital("cluster-duties", || cluster.keep_duties()));
        self.duties = Some(duties.map_err(StartError::Threads)?);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.bus.cluster.end_duties();
        if let Some(duties) = self.duties.take() {
            // A thread that panicked has said so.
            _ = duties.join();
        }
    }
}

/// A node whose view of the cluster is half changed, or no longer kept, must not go on serving slots.
struct StopOnPanic(Arc<Engine>);

impl Drop for StopOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.fail("cluster bus");
        }
    }
}

pub struct Bus {
    pub port: u16,
    pub runtime: Handle,
    engine: Arc<Engine>,
    cluster: Arc<Cluster>,
    links: Mutex<HashMap<LinkId, (UnboundedSender<Packet>, AbortHandle)>>,
    is_loaded: AtomicBool,
}

impl Bus {
    /// The state machine, once it knows the passwords as they are.
    fn lock_with_access(&self) -> Member<'_> {
        let mut member = self.cluster.lock();
        member.update_access(&self.engine);
        member
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let engine = Arc::clone(&self.engine);
        let guarded = async move {
            let _guard = StopOnPanic(engine);
            task.await;
        };
        self.runtime.spawn(guarded).abort_handle()
    }

    async fn drive(self: Arc<Self>) {
        let mut ticks = interval(Duration::from_millis(TICK_MS));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (seen, is_catching_up) = {
                let member = self.cluster.lock();
                (member.saved_version(), member.is_catching_up())
            };
            for action in self.cluster.take_bus_actions() {
                self.carry_out(action);
            }
            // News that never ceases must not keep the links from their turn.
            tokio::task::yield_now().await;
            tokio::select! {
                biased;
                _ = ticks.tick() => if self.is_loaded.load(Relaxed) && !self.engine.is_upkeep_off.load(Relaxed) {
                    self.lock_with_access().tick();
                },
                () = poll_fn(|context| self.cluster.lock().poll_news(seen, context.waker())) => {}
                () = sleep(CATCH_UP_PERIOD), if is_catching_up => self.cluster.lock().settle(),
            }
        }
    }

    fn carry_out(self: &Arc<Self>, action: Action) {
        match action {
            Action::Connect(id, host, port) => {
                let (bus, settings) = (Arc::clone(self), self.engine.settings.load_full());
                self.open(id, async move {
                    let limit = Duration::from_millis(settings.cluster_node_timeout.max(1000));
                    let link = Link::dial(&settings, &host, port, settings.tls_cluster, limit).await?;
                    bus.lock_with_access().connected(id);
                    Ok(link)
                });
            }
            Action::Send(id, packet) => {
                if let Some((sender, _)) = self.links.lock().get(&id) {
                    // A link that has just broken takes nothing more.
                    _ = sender.send(packet);
                }
            }
            Action::Close(id) => {
                if let Some((_, task)) = self.links.lock().remove(&id) {
                    task.abort();
                }
            }
        }
    }

    pub async fn accept(self: Arc<Self>, listener: Weak<TcpListener>) {
        let host = |address: SocketAddr| address.ip().to_canonical().to_string();
        while let Some((socket, peer)) = accept::next(&self.engine, &listener, TcpListener::poll_accept, "").await {
            let Ok(local) = socket.local_addr() else { continue };
            let id = self.lock_with_access().accepted(host(local), host(peer));
            let settings = self.engine.settings.load_full();
            self.open(id, async move { Link::accept(&settings, socket, settings.tls_cluster).await });
        }
    }

    fn open(self: &Arc<Self>, id: LinkId, opening: impl Future<Output = io::Result<Link>> + Send + 'static) {
        let (bus, (sender, packets)) = (Arc::clone(self), mpsc::unbounded_channel());
        let mut links = self.links.lock();
        let task = self.spawn(async move {
            let outcome = async {
                let link = opening.await?;
                let peer = link.socket().peer_addr()?;
                let (input, output) = tokio::io::split(link);
                tokio::try_join!(bus.read(id, peer, input), bus.write(id, output, packets))
            };
            match outcome.await {
                // A node that is down is dialled ten times a second.
                Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => {
                    tracing::debug!("A link of the cluster bus has ended: {error}");
                }
                _ => {}
            }
            bus.links.lock().remove(&id);
            bus.cluster.lock().closed(id);
        });
        links.insert(id, (sender, task));
    }

    async fn read(&self, id: LinkId, peer: SocketAddr, input: impl AsyncRead + Unpin) -> io::Result<()> {
        let malformed = |reason: &dyn std::fmt::Display| {
            tracing::warn!("Closing the cluster bus link with {peer}, which sent a malformed packet: {reason}");
            io::Error::from(io::ErrorKind::InvalidData)
        };
        let (mut input, mut bytes, mut prefix) = (BufReader::new(input), Vec::new(), [0; PREFIX_LEN]);
        loop {
            input.read_exact(&mut prefix).await?;
            let len = packet::packet_len(&prefix).map_err(|reason| malformed(&reason))?;
            if len > MAX_LEN && !self.cluster.lock().is_trusted(id) {
                return Err(malformed(&"too long for a stranger"));
            }
            // The buffer grows with what arrives, not with what is announced.
            bytes.extend_from_slice(&prefix);
            if (&mut input).take((len - PREFIX_LEN) as u64).read_to_end(&mut bytes).await? < len - PREFIX_LEN {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.cluster.receive_packet(id, &bytes).map_err(|reason| malformed(&reason))?;
            bytes.clear();
            bytes.shrink_to(KEPT_BUFFER);
        }
    }

    async fn write(
        &self,
        id: LinkId,
        output: impl AsyncWrite + Unpin,
        mut packets: UnboundedReceiver<Packet>,
    ) -> io::Result<()> {
        let (mut output, mut batch) = (output, Vec::new());
        while packets.recv_many(&mut batch, WRITE_BATCH).await > 0 {
            let len: usize = batch.iter().map(|packet| packet.len()).sum();
            let mut output = BufWriter::with_capacity(len.min(KEPT_BUFFER), &mut output);
            for packet in batch.drain(..) {
                output.write_all(&packet).await?;
            }
            output.flush().await?;
            self.cluster.lock().written(id, len);
        }
        Ok(())
    }
}
