//! The server around the engine: listening, connections and background work.

mod accept;
mod admit;
mod bind;
mod buffers;
mod bus;
mod cgroup;
mod connection;
mod container;
mod gate;
mod group;
pub mod link;
mod listen;
mod lookup;
pub mod node;
mod runtime;
mod sentinel;
mod tls;
mod upkeep;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use ruddle_admin::Admin;
use ruddle_config::{ConfigFile, SetError, Settings};
use ruddle_engine::{BlockingLink, Condition, Engine, Host, Mode, Plugins, Stop};
use ruddle_group::Group;
pub use ruddle_http::MOST_CONNECTIONS as HTTP_CONNECTIONS;
use ruddle_persist::storage::{Disk, Storage};
use ruddle_sentinel::Sentinel;
use tokio::runtime::{Handle, Runtime};

use container::Container;
use listen::Listeners;
use node::{Node, SENTINEL_COMMANDS, Surroundings};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot start the worker threads: {0}")]
    Threads(io::Error),
    #[error("cannot listen on {0}: {1}")]
    Listen(String, io::Error),
    #[error("there is nowhere to listen: set bind and port or tls-port, or unixsocket")]
    NoListener,
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] ruddle_tls::TlsError),
    #[error("{0}")]
    Files(String),
    #[error("{0}")]
    Access(String),
    #[error("{0}")]
    Sentinel(String),
    #[error("{0}")]
    Cluster(String),
}

/// Told the old and the new settings of a `CONFIG SET`, which it may refuse.
pub type OnChange = Box<dyn Fn(&Settings, &Settings) -> Result<(), SetError> + Send + Sync>;

/// What a server is given besides its settings.
pub struct Options {
    /// Where the data files are kept.
    pub storage: Arc<dyn Storage>,
    /// The file that `CONFIG REWRITE` updates.
    pub config_file: Option<ConfigFile>,
    /// Applies the settings that concern the whole process.
    pub on_change: OnChange,
    /// Whether the server is a sentinel, which has other commands and no data.
    pub is_sentinel: bool,
    /// The folder whose `proc` and `sys` tell of the container's memory.
    pub system_root: PathBuf,
    /// Has the general allocator give back what it keeps for the calling thread.
    pub trim_allocator: fn(),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            storage: Arc::new(Disk),
            config_file: None,
            on_change: Box::new(|_, _| Ok(())),
            is_sentinel: false,
            system_root: "/".into(),
            trim_allocator: || {},
        }
    }
}

/// A running server. It stops when dropped.
pub struct Server {
    engine: Arc<Engine>,
    stops: mpsc::Receiver<Stop>,
    _listeners: Arc<Mutex<Listeners>>,
    bus: Option<bus::Threads>,
    sentinel_port: Option<group::sentinel_port::OpenPort>,
    /// Dropped before the connections, so that those which wait for the group are let go.
    _group: Option<GroupThread>,
    runtime: Runtime,
    /// Dropped after the connections, to sync what they wrote.
    threads: Option<Threads>,
    services: Services,
}

enum Services {
    Data(Node),
    Sentinel { _sentinel: Arc<Sentinel>, _admin: Arc<Admin> },
}

/// Stops the member's node when dropped.
struct GroupThread(Arc<Group>);

impl Drop for GroupThread {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// In the order in which they are ended.
type Threads = (ruddle_replication::Threads, ruddle_durability::Threads);

struct ServerHost {
    stops: mpsc::Sender<Stop>,
    listeners: Weak<Mutex<Listeners>>,
    on_change: OnChange,
}

impl Host for ServerHost {
    fn stop(&self, reason: Stop) {
        // Nobody listens any more once the server is being dropped.
        let _ = self.stops.send(reason);
    }

    fn reconfigure(&self, old: &Settings, new: &Settings, changes: &[(&[u8], &[u8])]) -> Result<(), SetError> {
        (self.on_change)(old, new)?;
        let Some(listeners) = self.listeners.upgrade() else { return Ok(()) };
        listeners.lock().reconfigure(old, new, changes).or_else(|error| (self.on_change)(new, old).and(Err(error)))
    }

    fn dial(
        &self,
        settings: &Settings,
        host: &str,
        port: u16,
        use_tls: bool,
        limit: Duration,
    ) -> io::Result<Box<dyn BlockingLink>> {
        link::dial_blocking(settings, host, port, use_tls, limit)
    }
}

impl Server {
    /// Returns once the files are loaded. Connections are accepted before, and told that the server is loading.
    pub fn start(settings: Settings) -> Result<Self, StartError> {
        Self::start_on(settings, Arc::new(Disk))
    }

    /// As [`Self::start`], with the files kept in `storage`.
    pub fn start_on(settings: Settings, storage: Arc<dyn Storage>) -> Result<Self, StartError> {
        let mut server = Self::open(settings, Options { storage, ..Options::default() })?;
        server.load()?;
        Ok(server)
    }

    /// The first half of starting: the server listens, and tells clients that it is loading until [`Self::load`].
    pub fn open(settings: Settings, options: Options) -> Result<Self, StartError> {
        let Options { storage, config_file, on_change, is_sentinel, system_root, trim_allocator } = options;
        let runtime = runtime::start(settings.threads, trim_allocator).map_err(StartError::Threads)?;
        let (sender, stops) = mpsc::channel();
        let listeners = Arc::new(Mutex::new(Listeners::new(runtime.handle().clone())));
        let surroundings = Surroundings {
            host: Box::new(ServerHost { stops: sender, listeners: Arc::downgrade(&listeners), on_change }),
            run_blocking: runtime::run_blocking,
            storage,
            config_file: config_file.map(Arc::new),
        };
        let (engine, services, bus) = if is_sentinel {
            open_sentinel(settings, surroundings, &runtime, &listeners)?
        } else {
            open_node(settings, surroundings, system_root, &runtime, &listeners)?
        };
        let (sentinel_port, _group) = match &services {
            Services::Data(node) => {
                let _inside = runtime.enter();
                (group::sentinel_port::open(node)?, Some(GroupThread(Arc::clone(&node.group))))
            }
            Services::Sentinel { .. } => (None, None),
        };
        Ok(Self { engine, stops, _listeners: listeners, bus, sentinel_port, _group, runtime, threads: None, services })
    }

    pub fn load(&mut self) -> Result<(), StartError> {
        let Services::Data(Node { durability, replication, group, .. }) = &self.services else { return Ok(()) };
        // A `SHUTDOWN` cuts loading short, which is no error.
        if let Err(error) = group.load()
            && !self.engine.conditions.holds(Condition::Stopping)
        {
            return Err(StartError::Files(error));
        }
        let of_durability = durability.start_threads().map_err(StartError::Threads)?;
        self.threads = Some((replication.start_threads().map_err(StartError::Threads)?, of_durability));
        self.bus.as_mut().map_or(Ok(()), bus::Threads::take_up_duties)
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub fn runtime(&self) -> &Handle {
        self.runtime.handle()
    }

    /// Blocks until the server is told to stop.
    pub fn wait(&self) -> Stop {
        self.stops.recv().expect("the engine keeps the sender")
    }

    /// Closes the listeners, and leaves threads and memory to the end of the process, which frees them faster.
    pub fn abandon(self) {
        drop(self.sentinel_port);
        self.runtime.shutdown_background();
        std::mem::forget((self.engine, self.bus, self.services, self._group));
    }
}

type Opened = (Arc<Engine>, Services, Option<bus::Threads>);

fn open_node(
    settings: Settings,
    surroundings: Surroundings,
    system_root: PathBuf,
    runtime: &Runtime,
    listeners: &Mutex<Listeners>,
) -> Result<Opened, StartError> {
    let node = Node::new(settings, surroundings).map_err(StartError::Access)?;
    let engine = Arc::clone(&node.engine);
    let container = Container::find(Arc::clone(&engine), system_root);
    node.durability.begin_loading();
    node.group.set_dial(Box::new(group::Dialler(Arc::downgrade(&engine))));
    let bus = node.cluster.as_ref().map(bus::Threads::start).transpose()?;
    listeners.lock().start(&engine, bus.as_ref().map(bus::Threads::bus))?;
    let _inside = runtime.enter();
    upkeep::spawn(&engine);
    upkeep::spawn_vital(&engine, "watch of the container", container.watch());
    let clocks = upkeep::tend_clocks(Arc::clone(&engine), Arc::clone(&node.recipes));
    upkeep::spawn_vital(&engine, "upkeep of the clocks", clocks);
    if let Some(cluster) = &node.cluster {
        upkeep::spawn_vital(&engine, "forwarding of messages", bus::forward_held_messages(Arc::clone(cluster)));
    }
    Ok((engine, Services::Data(node), bus))
}

fn open_sentinel(
    settings: Settings,
    Surroundings { host, run_blocking, config_file, .. }: Surroundings,
    runtime: &Runtime,
    listeners: &Mutex<Listeners>,
) -> Result<Opened, StartError> {
    let engine = Engine::new(Mode::Sentinel, &SENTINEL_COMMANDS, settings, host, run_blocking);
    let engine = Arc::new(engine.map_err(StartError::Access)?);
    ruddle_admin::load_users(&engine).map_err(StartError::Access)?;
    let (sentinel, orders) =
        sentinel::install(Arc::clone(&engine), config_file.clone()).map_err(StartError::Sentinel)?;
    let (mut plugins, admin) = (Plugins::default(), Arc::new(Admin::new(config_file)));
    plugins.add_service(&admin);
    sentinel.plug_into(&mut plugins);
    engine.plug_in(plugins);
    listeners.lock().start(&engine, None)?;
    sentinel.start().map_err(StartError::Sentinel)?;
    let _inside = runtime.enter();
    upkeep::spawn(&engine);
    upkeep::spawn_vital(&engine, "sentinel", sentinel::drive(Arc::clone(&sentinel), orders));
    Ok((engine, Services::Sentinel { _sentinel: sentinel, _admin: admin }, None))
}
