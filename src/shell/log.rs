//! The log, in Redis's line format, `pid:role day month year time mark message`, or in one of Valkey's for programs.

use std::ffi::CString;
use std::fmt::{self, Write as _};
use std::fs::OpenOptions;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use ruddle_config::{LogFormat, LogLevel, Settings, TimestampFormat};
use ruddle_engine::Engine;
use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::os;

/// What the server is, with the letter that Redis logs for it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Role {
    Primary = b'M',
    Replica = b'S',
    Sentinel = b'X',
}

pub struct Log {
    /// Standard output if there is none.
    file: Option<PathBuf>,
    threshold: AtomicU8,
    formats: Mutex<(LogFormat, TimestampFormat)>,
    copies_to_syslog: bool,
    /// Holds until there is an engine to ask.
    first_role: Role,
    engine: OnceLock<Arc<Engine>>,
}

impl Log {
    /// Fails if the file cannot be written.
    pub fn open(file: Option<PathBuf>, level: LogLevel, first_role: Role) -> io::Result<Self> {
        let threshold = AtomicU8::new(level as u8);
        let log = Log {
            file,
            threshold,
            formats: Mutex::default(),
            copies_to_syslog: false,
            first_role,
            engine: OnceLock::new(),
        };
        log.write("")?;
        Ok(log)
    }

    pub fn with_syslog(self, settings: &Settings) -> io::Result<Self> {
        if settings.syslog_enabled {
            os::open_syslog(CString::new(settings.syslog_ident.clone())?, settings.syslog_facility);
        }
        Ok(Self { copies_to_syslog: settings.syslog_enabled, ..self })
    }

    pub fn apply_settings(&self, settings: &Settings) {
        self.threshold.store(settings.loglevel as u8, Ordering::Relaxed);
        *self.formats.lock().unwrap_or_else(PoisonError::into_inner) =
            (settings.log_format, settings.log_timestamp_format);
    }

    /// From now on, each line has the role that `engine` has at that moment.
    pub fn follow_role_of(&self, engine: &Arc<Engine>) {
        self.engine.get_or_init(|| Arc::clone(engine));
    }

    /// Takes no lock, since lines are logged under most of them.
    fn role(&self) -> Role {
        match self.engine.get().filter(|_| self.first_role != Role::Sentinel) {
            Some(engine) if engine.keyspace.is_replica() => Role::Replica,
            Some(_) => Role::Primary,
            None => self.first_role,
        }
    }

    fn line(&self, level: LogLevel, mark: char, message: &str) -> String {
        let (format, timestamps) = *self.formats.lock().unwrap_or_else(PoisonError::into_inner);
        let (pid, role, level, now) = (std::process::id(), self.role(), level.name(), SystemTime::now());
        let time = match timestamps {
            TimestampFormat::Legacy => os::local_time(now),
            TimestampFormat::Iso8601 => os::iso_time(now),
            TimestampFormat::Milliseconds => now.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().to_string(),
        };
        let name = match role {
            Role::Primary => "primary",
            Role::Replica => "replica",
            Role::Sentinel => "sentinel",
        };
        // Control characters are escaped already, which leaves these two for either format.
        let quoted = || message.replace('\\', "\\\\").replace('"', "\\\"");
        match format {
            LogFormat::Legacy => format!("{pid}:{} {time} {mark} {message}", char::from(role as u8)),
            LogFormat::Logfmt => {
                format!(r#"pid={pid} role={name} timestamp="{time}" level={level} message="{}""#, quoted())
            }
            LogFormat::Json => format!(
                r#"{{"pid":{pid},"role":"{name}","timestamp":"{time}","level":"{level}","message":"{}"}}"#,
                quoted()
            ),
        }
    }

    fn write(&self, line: &str) -> io::Result<()> {
        match &self.file {
            // Opened for each line, so that a rotated file needs no signal.
            Some(file) => OpenOptions::new().create(true).append(true).open(file)?.write_all(line.as_bytes()),
            None => io::stdout().write_all(line.as_bytes()),
        }
    }
}

fn level_and_mark(metadata: &Metadata<'_>) -> (LogLevel, char) {
    match *metadata.level() {
        Level::TRACE => (LogLevel::Debug, '.'),
        Level::DEBUG => (LogLevel::Verbose, '-'),
        Level::INFO => (LogLevel::Notice, '*'),
        _ => (LogLevel::Warning, '#'),
    }
}

impl Subscriber for Log {
    /// The level can change at any time, so no answer of `enabled` may be cached.
    ///
    /// `openraft` tells of every retry, and with the contents of entries. The group says itself what matters.
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.target().starts_with("openraft") { Interest::never() } else { Interest::sometimes() }
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && level_and_mark(metadata).0 as u8 >= self.threshold.load(Ordering::Relaxed)
    }

    fn event(&self, event: &Event<'_>) {
        let (level, mark) = level_and_mark(event.metadata());
        let mut line = Line(String::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        let message = line.0.trim_start();
        if self.copies_to_syslog
            && let Ok(message) = CString::new(message)
        {
            os::syslog(level, &message);
        }
        // A log that cannot be written has nowhere to say so, and is no reason to stop serving.
        let _ = self.write(&(self.line(level, mark, message) + "\n"));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

/// Escapes control characters, so that a client's text cannot add a line or drive a terminal.
struct Line(String);

impl fmt::Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            if c.is_control() { self.0.extend(c.escape_debug()) } else { self.0.push(c) }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_at_or_above_the_level_is_one_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = Log::open(Some(file.path().into()), LogLevel::Notice, Role::Primary).unwrap();
        tracing::subscriber::with_default(log, || {
            tracing::debug!("hidden");
            tracing::warn!(id = 7, "name {}", "a\r\n1:M forged");
        });
        let text = std::fs::read_to_string(file.path()).unwrap();
        assert!(text.ends_with(" # name a\\r\\n1:M forged id=7\n") && text.lines().count() == 1, "{text}");
    }

    #[test]
    fn the_formats_for_programs_keep_a_message_in_its_field() {
        let log = Log::open(None, LogLevel::Notice, Role::Replica).unwrap();
        let line = |log_format, log_timestamp_format| {
            log.apply_settings(&Settings { log_format, log_timestamp_format, ..Settings::default() });
            log.line(LogLevel::Warning, '#', r#"a "b" \"#)
        };
        let json: serde_json::Value = serde_json::from_str(&line(LogFormat::Json, TimestampFormat::Iso8601)).unwrap();
        assert_eq!([&json["role"], &json["level"], &json["message"]], ["replica", "warning", r#"a "b" \"#]);
        let shape = json["timestamp"].as_str().unwrap().replace(char::is_numeric, "0").replace('+', "-");
        assert_eq!(shape, "0000-00-00T00:00:00.000-00:00");
        let logfmt = line(LogFormat::Logfmt, TimestampFormat::Milliseconds).replace(char::is_numeric, "");
        assert_eq!(logfmt, r#"pid= role=replica timestamp="" level=warning message="a \"b\" \\""#);
    }
}
