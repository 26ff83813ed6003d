//! What a server needs when the process is its own: a log, signals, descriptors and a place in the background.

mod allocator;
mod container;
mod daemon;
mod descriptors;
mod log;
mod os;
mod signals;
mod supervisor;

use std::error::Error;
use std::ffi::OsString;
use std::io;
use std::mem::ManuallyDrop;
use std::panic::PanicHookInfo;
use std::sync::Arc;

use ruddle_config::{ConfigFile, Loaded, SetError, Settings};
use ruddle_engine::Stop;
use ruddle_server::{Options, Server};
use ruddle_text::{REDACTED, UserDataSwitch, is_user_data_hidden};

use daemon::{Daemon, PidFile};
use log::{Log, Role};
use signals::Signals;
use supervisor::Systemd;

type Outcome = Result<Stop, Box<dyn Error>>;

/// Runs a server until it is told to stop.
pub fn serve(arguments: &[OsString]) -> Outcome {
    let Loaded { settings, file, notices } =
        ruddle_config::load(&container::with_default_bind(arguments), io::stdin())?;
    let role = if file.as_ref().is_some_and(ConfigFile::is_sentinel) {
        Role::Sentinel
    } else if settings.replicaof.is_some() {
        Role::Replica
    } else {
        Role::Primary
    };
    let logfile = settings.logfile.as_ref().map(|file| settings.dir.join(file));
    let log =
        Log::open(logfile.clone(), settings.loglevel, role).map_err(|e| format!("Can't open the log file: {e}"))?;
    let log = Arc::new(log.with_syslog(&settings)?);
    log.apply_settings(&settings);
    tracing::subscriber::set_global_default(Arc::clone(&log))?;
    // systemd watches the process that it started.
    let detaches = settings.daemonize && !settings.supervised.is_in_effect();
    // Kept until the process ends if the start fails, so that the error is printed before the parent exits.
    let daemon = detaches.then(Daemon::detach).transpose()?.map(ManuallyDrop::new);
    std::panic::set_hook(Box::new(log_panic));

    let (version, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
    tracing::info!("Ruddle {version} is starting. PID: {pid}, threads: {}, port: {}", settings.threads, settings.port);
    notices.iter().for_each(|notice| tracing::info!("{notice}"));
    // The caller prints the error, but whoever gave a log file looks there.
    run(settings, file, log, daemon).inspect_err(|error| {
        if logfile.is_some() {
            tracing::error!("Cannot start: {error}");
        }
    })
}

fn log_panic(panic: &PanicHookInfo) {
    // A message that was put together at run time may quote a key or a value. A literal one cannot.
    match panic.location().filter(|_| is_user_data_hidden() && !panic.payload().is::<&str>()) {
        Some(location) => tracing::error!("panicked at {location}: {REDACTED}"),
        None => tracing::error!("{panic}"),
    }
}

fn run(
    mut settings: Settings,
    config_file: Option<ConfigFile>,
    log: Arc<Log>,
    daemon: Option<ManuallyDrop<Daemon>>,
) -> Outcome {
    let signals = Signals::hold()?;
    allocator::keep_trimming()?;
    let systemd = Systemd::find(&settings);
    settings.maxclients = descriptors::fit_at_start(settings.maxclients)?;
    let pidfile = settings.pidfile.as_ref().map(|file| settings.dir.join(file));
    let user_data = UserDataSwitch::new(settings.hide_user_data_from_log);
    let on_change = Box::new({
        let log = Arc::clone(&log);
        move |old: &Settings, new: &Settings| reconfigure(&log, &user_data, old, new)
    });
    let is_sentinel = config_file.as_ref().is_some_and(ConfigFile::is_sentinel);
    let options =
        Options { config_file, on_change, is_sentinel, trim_allocator: allocator::trim_thread, ..Options::default() };
    let mut server = Server::open(settings, options)?;
    log.follow_role_of(server.engine());
    // Written only now, so that a second start, which fails to listen, leaves the first one's file alone.
    let _pidfile = pidfile.and_then(PidFile::create);
    signals.deliver_to(Arc::clone(server.engine()))?;
    container::answer_health_checks(&server)?;
    systemd.report_loading();
    server.load()?;
    tracing::info!("Server initialized");
    tracing::info!("Ready to accept connections");
    daemon.map(|daemon| ManuallyDrop::into_inner(daemon).report_ready()).transpose()?;
    systemd.report_ready();

    let stop = server.wait();
    systemd.report_stopping();
    server.abandon();
    tracing::warn!("Ruddle is now ready to exit, bye bye...");
    Ok(stop)
}

fn reconfigure(log: &Log, user_data: &UserDataSwitch, old: &Settings, new: &Settings) -> Result<(), SetError> {
    if new.maxclients > old.maxclients {
        descriptors::require(new.maxclients).map_err(|reason| SetError::refused("maxclients", reason))?;
    }
    log.apply_settings(new);
    user_data.set(new.hide_user_data_from_log);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::panic::{catch_unwind, set_hook, take_hook};

    use ruddle_config::LogLevel;

    use super::*;

    #[test]
    fn a_panic_quotes_no_user_data_while_that_is_hidden() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = Log::open(Some(file.path().into()), LogLevel::Notice, Role::Primary).unwrap();
        let usual_hook = take_hook();
        set_hook(Box::new(log_panic));
        tracing::subscriber::with_default(log, || {
            for (hides, key) in [(false, "shown"), (true, "private")] {
                let _switch = UserDataSwitch::new(hides);
                catch_unwind(|| panic!("bad key {key}")).unwrap_err();
            }
        });
        set_hook(usual_hook);
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(text.contains("bad key shown") && text.contains(REDACTED) && !text.contains("private"), "{text}");
    }
}
