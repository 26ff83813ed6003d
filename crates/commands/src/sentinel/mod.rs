//! The engine as a sentinel. It holds the state machine, keeps its file and publishes its events.

mod guard;
mod rows;

use std::ffi::OsStr;
use std::net::{IpAddr, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::unistd::{AccessFlags, access};
use parking_lot::Mutex;
use ruddle_config::{Protected, Repeated, Settings};
use ruddle_topology::sentinel::{Action, Level, Line, Local, Sentinel};

use crate::admin::Page;
use crate::engine::{Condition, Engine};
use crate::pubsub::Topic;
pub use rows::offer_only_its_commands;
pub(crate) use rows::offered;

/// How long a file that could not be written is left alone, unless a reply depends on it.
const SAVE_RETRY: Duration = Duration::from_secs(1);

/// Takes the actions that need sockets, timers or processes, in order and without waiting.
pub type Orders = Box<dyn Fn(Action) + Send + Sync>;

pub struct Watch {
    state: Mutex<State>,
    orders: Orders,
}

struct State {
    machine: Sentinel,
    save_failed_at: Option<Instant>,
}

/// The address of a host. It blocks.
pub fn resolve(host: &str) -> Option<IpAddr> {
    // A name with addresses of both kinds must mean the same one to every sentinel.
    (host, 0).to_socket_addrs().ok()?.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6)
}

impl Engine {
    /// Reads the `sentinel` directives. Nothing is written or sent before [`Self::start_sentinel`].
    pub fn become_sentinel(&mut self, orders: Orders) -> Result<(), String> {
        let settings = self.settings.load_full();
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
        let machine = Sentinel::load(&settings.sentinel.0, local, self.uptime_ms());
        let machine = machine.map_err(|error| format!("Reading the configuration file\n{error}"))?;
        self.sentinel = Some(Watch { state: Mutex::new(State { machine, save_failed_at: None }), orders });
        Ok(())
    }

    /// Fails if the file cannot be written, since such a sentinel could never vote.
    pub fn start_sentinel(&self) -> Result<(), String> {
        let (watch, state) = (self.watch(), &mut *self.watch().state.lock());
        self.save_sentinel(&mut state.machine).map_err(|error| {
            format!("Sentinel cannot save its state: {error}. Its config file and that file's folder must be writable")
        })?;
        tracing::info!("Sentinel ID is {}", state.machine.id());
        self.carry_out(watch, &mut state.machine);
        self.conditions.clear(Condition::Loading);
        Ok(())
    }

    /// Gives the state machine an input with the time, and does what follows from it.
    pub fn tell_sentinel(&self, input: impl FnOnce(&mut Sentinel, u64)) {
        self.run_sentinel(input, |()| false);
    }

    /// Also returns whether the state is on disk. `insists` says whether an outcome is worth trying a failed file again.
    fn run_sentinel<T>(&self, input: impl FnOnce(&mut Sentinel, u64) -> T, insists: fn(&T) -> bool) -> (T, bool) {
        let (watch, state) = (self.watch(), &mut *self.watch().state.lock());
        let outcome = input(&mut state.machine, self.uptime_ms());
        if insists(&outcome) || state.save_failed_at.is_none_or(|at| at.elapsed() > SAVE_RETRY) {
            let failure = self.save_sentinel(&mut state.machine).err();
            if let Some(error) = failure.as_ref().filter(|_| state.save_failed_at.is_none()) {
                tracing::warn!("Sentinel cannot save its state, and will not vote until it can: {error}");
            }
            state.save_failed_at = failure.map(|_| Instant::now());
        }
        self.carry_out(watch, &mut state.machine);
        (outcome, state.save_failed_at.is_none())
    }

    fn watch(&self) -> &Watch {
        self.sentinel.as_ref().expect("only a sentinel has the commands and tasks that come here")
    }

    fn save_sentinel(&self, machine: &mut Sentinel) -> Result<(), String> {
        while let Some(lines) = machine.unsaved() {
            self.keyspace.run_blocking(|| self.write_sentinel_file(lines, machine.log_level()))?;
            tracing::info!("Sentinel new configuration saved on disk");
            machine.saved();
        }
        Ok(())
    }

    fn write_sentinel_file(&self, lines: Vec<Line>, log_level: &str) -> Result<(), String> {
        let file = self.admin.config_file.as_ref().ok_or("there is no config file")?;
        let _configuring = self.admin.configuring.lock();
        let old = self.settings.load_full();
        let changes = [(&b"loglevel"[..], log_level.as_bytes())];
        let changed = old.changed(&changes, Protected::Denied).map_err(|error| error.to_string())?.settings;
        if changed.loglevel != old.loglevel {
            self.host.reconfigure(&old, &changed, &changes).map_err(|error| error.to_string())?;
        }
        let settings =
            Arc::new(Settings { sentinel: Repeated(lines), users: self.accounts.directives(&old), ..changed });
        self.settings.store(Arc::clone(&settings));
        file.rewrite(&settings).map_err(|error| error.to_string())
    }

    fn carry_out(&self, watch: &Watch, machine: &mut Sentinel) {
        while let Some(action) = machine.next_action() {
            match action {
                Action::Event { level, kind, text } => {
                    log(level, format_args!("{kind} {text}"));
                    let limits = &self.settings.load().client_output_buffer_limit;
                    self.pubsub.publish(Topic::Channel, kind.as_bytes(), text.as_bytes(), self, limits);
                }
                Action::Log(level, text) => log(level, format_args!("{text}")),
                Action::Crash => {
                    tracing::warn!("Sentinel CRASH because of SENTINEL simulate-failure");
                    std::process::exit(99);
                }
                action => (watch.orders)(action),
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

pub(crate) fn info(page: &mut Page, engine: &Engine) {
    engine.watch().state.lock().machine.info().into_iter().for_each(|(name, value)| page.field(name, value));
}
