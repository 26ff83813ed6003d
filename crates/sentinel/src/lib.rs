//! The server as a sentinel. It holds the state machine, keeps its file and publishes its events.

mod guard;
mod report;
mod rows;

use std::ffi::OsStr;
use std::net::{IpAddr, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::unistd::{AccessFlags, access};
use parking_lot::Mutex;
use ruddle_config::{ConfigFile, Protected, Repeated, Settings};
use ruddle_engine::acl::directives;
use ruddle_engine::pubsub::Message;
use ruddle_engine::table::Topic;
use ruddle_engine::{Condition, Engine, Error, ErrorKind, Plugins};
use ruddle_topology::sentinel::{Action, Level, Line, Local, Sentinel as Machine};

pub use rows::family;

/// How long a file that could not be written is left alone, unless a reply depends on it.
const SAVE_RETRY: Duration = Duration::from_secs(1);

const STARTING: Error = Error::of(ErrorKind::Unavailable, "LOADING Redis is loading the dataset in memory");

/// Takes the actions that need sockets, timers or processes, in order and without waiting.
pub type Orders = Box<dyn Fn(Action) + Send + Sync>;

pub struct Sentinel {
    engine: Arc<Engine>,
    config_file: Option<Arc<ConfigFile>>,
    state: Mutex<State>,
    orders: Orders,
}

struct State {
    machine: Machine,
    /// `None` while the file is up to date.
    save_failed_at: Option<Instant>,
}

/// The address of a host. It blocks.
pub fn resolve(host: &str) -> Option<IpAddr> {
    // A name with addresses of both kinds must mean the same one to every sentinel.
    (host, 0).to_socket_addrs().ok()?.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6)
}

impl Sentinel {
    /// Reads the `sentinel` directives. Until [`Self::start`], its commands are refused and nothing is written or sent.
    pub fn new(engine: Arc<Engine>, config_file: Option<Arc<ConfigFile>>, orders: Orders) -> Result<Arc<Self>, String> {
        let settings = engine.settings.load_full();
        let dir = settings.dir.clone();
        let local = Local {
            port: settings.replication_port(),
            password: settings.requirepass.clone(),
            log_level: String::from_utf8_lossy(&settings.get(b"loglevel").unwrap_or_default()).into(),
            is_executable: Box::new(move |path| {
                let path = dir.join(OsStr::from_bytes(path));
                path.is_file() && access(&path, AccessFlags::X_OK).is_ok()
            }),
            seed: getrandom::u64().map_err(|error| format!("cannot draw a random id: {error}"))?,
        };
        let machine = Machine::load(&settings.sentinel.0, local, engine.uptime_ms());
        let machine = machine.map_err(|error| {
            let origin = config_file.as_ref().and_then(|file| file.origin_of_sentinel_line(error.index));
            format!("{}\n{error}", origin.unwrap_or("Reading the settings"))
        })?;
        engine.conditions.raise(Condition::Loading, STARTING);
        Ok(Arc::new(Self { engine, config_file, state: Mutex::new(State { machine, save_failed_at: None }), orders }))
    }

    pub fn plug_into(self: &Arc<Self>, plugins: &mut Plugins) {
        plugins.add_service(self);
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Fails if the file cannot be written, since such a sentinel could never vote.
    pub fn start(&self) -> Result<(), String> {
        let machine = &mut self.state.lock().machine;
        self.save(machine)
            .map_err(|error| format!("Sentinel cannot save its state: {error}. Its config file must be writable"))?;
        tracing::info!("Sentinel ID is {}", machine.id());
        self.carry_out_actions(machine);
        self.engine.conditions.clear(Condition::Loading);
        Ok(())
    }

    /// Gives the state machine an input with the time, and does what follows from it.
    pub fn tell(&self, input: impl FnOnce(&mut Machine, u64)) {
        let mut state = self.state.lock();
        input(&mut state.machine, self.engine.uptime_ms());
        self.follow_up(&mut state, false);
    }

    /// Saves what an input has changed, then acts on it. With `must_save`, even a file that has just failed is tried.
    fn follow_up(&self, state: &mut State, must_save: bool) {
        if must_save || state.save_failed_at.is_none_or(|at| at.elapsed() > SAVE_RETRY) {
            match self.save(&mut state.machine) {
                Ok(()) => state.save_failed_at = None,
                Err(error) => {
                    if state.save_failed_at.is_none() {
                        tracing::warn!("Sentinel cannot save its state, and will not vote until it can: {error}");
                    }
                    state.save_failed_at = Some(Instant::now());
                }
            }
        }
        self.carry_out_actions(&mut state.machine);
    }

    fn save(&self, machine: &mut Machine) -> Result<(), String> {
        while let Some(lines) = machine.unsaved() {
            self.engine.keyspace.run_blocking(|| self.write_file(lines, machine.log_level()))?;
            tracing::info!("Sentinel new configuration saved on disk");
            machine.saved();
        }
        Ok(())
    }

    fn write_file(&self, lines: Vec<Line>, log_level: &str) -> Result<(), String> {
        let (engine, file) = (&self.engine, self.config_file.as_ref().ok_or("there is no config file")?);
        let _configuring = engine.configuring.lock();
        let old = engine.settings.load_full();
        let changes = [(&b"loglevel"[..], log_level.as_bytes())];
        let changed = old.changed(&changes, Protected::Denied).map_err(|error| error.to_string())?.settings;
        if changed.loglevel != old.loglevel {
            engine.host.reconfigure(&old, &changed, &changes).map_err(|error| error.to_string())?;
        }
        let users = directives::current(&engine.accounts, engine.table, &old);
        let settings = Arc::new(Settings { sentinel: Repeated(lines), users, ..changed });
        engine.settings.store(Arc::clone(&settings));
        file.rewrite(&settings).map_err(|error| error.to_string())
    }

    fn carry_out_actions(&self, machine: &mut Machine) {
        while let Some(action) = machine.next_action() {
            match action {
                Action::Event { level, kind, text } => {
                    log(level, format_args!("{kind} {text}"));
                    let (channel, payload) = (kind.as_bytes(), text.as_bytes());
                    self.engine.deliver_message(Message { topic: Topic::Channel, channel, payload });
                }
                Action::Log(level, text) => log(level, format_args!("{text}")),
                Action::Crash => {
                    tracing::warn!("Sentinel CRASH because of SENTINEL simulate-failure");
                    std::process::exit(99);
                }
                action => (self.orders)(action),
            }
        }
    }
}

fn log(level: Level, text: std::fmt::Arguments) {
    match level {
        Level::Verbose => tracing::debug!("{text}"),
        Level::Notice => tracing::info!("{text}"),
        Level::Warning => tracing::warn!("{text}"),
    }
}
