//! The server around the engine: listening, connections and background work.

mod accept;
mod admit;
mod buffers;
mod burst;
mod bus;
mod connection;
mod gate;
pub mod link;
mod listen;
mod runtime;
mod sentinel;
mod upkeep;

use std::io;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use ruddle_commands::engine::{BlockingLink, Condition, Engine, Host, Stop, Workers};
use ruddle_config::{ConfigFile, SetError, Settings};
pub use ruddle_http::MOST_CONNECTIONS as HTTP_CONNECTIONS;
use ruddle_persist::storage::{Disk, Storage};
use ruddle_sketches::bloom;
pub use ruddle_tls as tls;
use ruddle_types::{Registration, Registry};
use tokio::runtime::{Handle, Runtime};

use listen::Listeners;

/// The types that are defined outside `ruddle_types`.
pub const EXTENSIONS: Registry = Registry::new(&[Registration::of::<bloom::Filter>()]);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot start the worker threads: {0}")]
    Threads(io::Error),
    #[error("cannot listen on {0}: {1}")]
    Listen(String, io::Error),
    #[error("there is nowhere to listen: set bind and port or tls-port, or unixsocket")]
    NoListener,
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] tls::TlsError),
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
}

impl Default for Options {
    fn default() -> Self {
        Self { storage: Arc::new(Disk), config_file: None, on_change: Box::new(|_, _| Ok(())) }
    }
}

/// A running server. It stops when dropped.
pub struct Server {
    engine: Arc<Engine>,
    stops: mpsc::Receiver<Stop>,
    _listeners: Arc<Mutex<Listeners>>,
    bus: Option<bus::Threads>,
    runtime: Runtime,
    /// Dropped last, to sync what the connections wrote.
    workers: Option<Workers>,
}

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
        let Options { storage, config_file, on_change } = options;
        let runtime = runtime::start(settings.threads).map_err(StartError::Threads)?;
        let (sender, stops) = mpsc::channel();
        let listeners = Arc::new(Mutex::new(Listeners::new(runtime.handle().clone())));
        let host = Box::new(ServerHost { stops: sender, listeners: Arc::downgrade(&listeners), on_change });
        let mut engine =
            Engine::new(settings, EXTENSIONS, host, |work| tokio::task::block_in_place(work)).with_storage(storage);
        engine.admin.config_file = config_file;
        engine.configure_access().map_err(StartError::Access)?;
        let orders = sentinel::install(&mut engine).map_err(StartError::Sentinel)?;
        let engine = Arc::new(engine);
        engine.begin_loading();
        {
            let _inside = runtime.enter();
            upkeep::spawn(&engine);
        }
        let bus = engine.settings.load().cluster_enabled.then(|| bus::Threads::start(&engine)).transpose()?;
        listeners.lock().start(&engine, bus.as_ref().map(bus::Threads::bus))?;
        if let Some(orders) = orders {
            engine.start_sentinel().map_err(StartError::Sentinel)?;
            runtime.spawn(sentinel::drive(Arc::clone(&engine), orders));
        }
        Ok(Self { engine, stops, _listeners: listeners, bus, runtime, workers: None })
    }

    pub fn load(&mut self) -> Result<(), StartError> {
        if self.engine.sentinel.is_some() {
            return Ok(());
        }
        // A `SHUTDOWN` cuts loading short, which is no error.
        if let Err(error) = self.engine.load_files()
            && !self.engine.conditions.holds(Condition::Stopping)
        {
            return Err(StartError::Files(error));
        }
        self.workers = Some(Workers::start(&self.engine).map_err(StartError::Threads)?);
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
        self.runtime.shutdown_background();
        std::mem::forget((self.engine, self.bus));
    }
}
