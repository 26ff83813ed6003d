//! The thread that owns an embedded server.
//!
//! Starting and stopping block and handle a runtime, which the host's thread may not do if it is in a runtime itself.
//! And a client's `SHUTDOWN` has to end the server without the host's help.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ruddle_config::{Settings, ShutdownFlags};
use ruddle_engine::{Condition, Engine, Stop};
use ruddle_server::{Options, Server, StartError};
use ruddle_text::UserDataSwitch;

use super::{Error, settings};

/// Another process can take a free port before the server binds it.
const PORT_ATTEMPTS: usize = 20;

/// How often a stop that waits for a script looks whether that has become `BUSY`.
const BUSY_LOOK: Duration = Duration::from_millis(10);

pub struct Keeper {
    engine: Weak<Engine>,
    thread: Option<JoinHandle<Stop>>,
}

impl Keeper {
    /// Also returns the first address that the server listens on.
    pub fn start(settings: Settings) -> Result<(Self, SocketAddr), Error> {
        let (report, started) = mpsc::channel();
        let keep = move || match open(&settings) {
            Ok((server, address)) => {
                let _ = report.send(Ok((Arc::downgrade(server.engine()), address)));
                server.wait()
            }
            Err(error) => {
                let _ = report.send(Err(error));
                Stop::Requested
            }
        };
        let thread = thread::Builder::new().name("ruddle".into()).spawn(keep).map_err(StartError::Threads);
        let mut keeper = Self { engine: Weak::new(), thread: Some(thread.map_err(Error::new)?) };
        let (engine, address) = started.recv().map_err(|_| Error::new("the start failed on an internal error"))??;
        keeper.engine = engine;
        Ok((keeper, address))
    }

    pub fn stop(&mut self) -> Result<(), Error> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        let saved = self.engine.upgrade().map_or(Ok(()), |engine| shut_down(&engine));
        let stop = thread.join();
        ruddle_heap::flush_thread_cache();
        ruddle_heap::release_free_pages(usize::MAX);
        match stop {
            Ok(Stop::Requested) => saved,
            Ok(Stop::Failed) | Err(_) => Err(Error::new("the server stopped on an internal error, without saving")),
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::error!("{error}");
        }
    }
}

fn open(wanted: &Settings) -> Result<(Server, SocketAddr), Error> {
    let first = wanted.bind.first().ok_or_else(|| Error::new("an embedded server needs an address in bind"))?;
    let mut attempts_left = if wanted.port == 0 { PORT_ATTEMPTS } else { 1 };
    loop {
        attempts_left -= 1;
        let probe = TcpListener::bind((first.resolvable_host(), 0)).and_then(|probe| probe.local_addr());
        let mut address = probe.map_err(|error| Error::new(StartError::Listen(first.host.clone(), error)))?;
        if wanted.port != 0 {
            address.set_port(wanted.port);
        }
        let user_data = UserDataSwitch::new(wanted.hide_user_data_from_log);
        let on_change = Box::new(move |old: &Settings, new: &Settings| {
            settings::check_change(old, new).inspect(|()| user_data.set(new.hide_user_data_from_log))
        });
        let options = Options { on_change, ..Options::default() };
        match Server::open(Settings { port: address.port(), ..wanted.clone() }, options) {
            Err(StartError::Listen(_, error)) if error.kind() == ErrorKind::AddrInUse && attempts_left > 0 => {}
            opened => {
                let mut server = opened.map_err(Error::new)?;
                server.load().map_err(Error::new)?;
                return Ok((server, address));
            }
        }
    }
}

/// Stops the engine whatever happens. The error says why its data is not saved.
fn shut_down(engine: &Arc<Engine>) -> Result<(), Error> {
    let (report, done) = mpsc::channel();
    let saving = Arc::clone(engine);
    let save = move || report.send(ruddle_admin::shut_down(&saving, ShutdownFlags::default()));
    let saver = thread::Builder::new().name("ruddle-shutdown".into()).spawn(save);
    let settings = engine.settings.load();
    let has_files = settings.appendonly || !settings.save.is_empty();
    let outcome = loop {
        match done.recv_timeout(BUSY_LOOK) {
            Ok(true) => break Ok(()),
            Ok(false) | Err(RecvTimeoutError::Disconnected) => break Err("the data could not be saved"),
            // Half of a script's writes must not be saved, and it may never end.
            Err(RecvTimeoutError::Timeout) if engine.conditions.holds(Condition::Busy) => {
                break if has_files { Err("the data was not saved, since a script did not end") } else { Ok(()) };
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
    };
    engine.stop(Stop::Requested);
    saver.into_iter().for_each(|saver| _ = saver.join());
    outcome.map_err(Error::new)
}
