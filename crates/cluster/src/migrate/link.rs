//! Links to the targets of `MIGRATE`.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_engine::args::Args;
use ruddle_engine::stats::{Report, Section};
use ruddle_engine::{BlockingLink, Error, Plugins, ServerContext, Service};
use ruddle_resp::value::encode_request;

/// The target's answers are single lines. A longer one is not from a server that we can talk to.
const LONGEST_ANSWER: u64 = 4096;

const MOST_KEPT_LINKS: usize = 64;
const KEEP_LINKS_FOR: Duration = Duration::from_secs(10);

/// What a link can be used again for. With the credentials in it, nobody inherits another client's login.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    pub host: Vec<u8>,
    pub port: Vec<u8>,
    pub use_tls: bool,
    pub credentials: Vec<Vec<u8>>,
}

pub struct Link {
    stream: BufReader<Box<dyn BlockingLink>>,
    selected_db: i64,
}

/// The idle links of `MIGRATE`, oldest first. They are kept because a resharding sends many requests to one target.
#[derive(Default)]
pub struct Migrations(Mutex<Vec<(Target, Link, Instant)>>);

impl Migrations {
    pub fn plug_into(self: &Arc<Self>, plugins: &mut Plugins) {
        plugins.add_service(self);
    }

    pub(super) fn take(&self, target: &Target) -> Option<Link> {
        let mut kept = self.0.lock();
        let place = kept.iter().rposition(|(other, ..)| other == target)?;
        Some(kept.remove(place).1)
    }

    pub(super) fn keep(&self, target: Target, link: Link) {
        let mut kept = self.0.lock();
        if kept.len() == MOST_KEPT_LINKS {
            kept.remove(0);
        }
        kept.push((target, link, Instant::now()));
    }
}

impl Service for Migrations {
    fn tick(&self, _: &mut ServerContext) {
        self.0.lock().retain(|(.., last_use)| last_use.elapsed() < KEEP_LINKS_FOR);
    }

    fn report(&self, section: Section, report: &mut Report) {
        if section == Section::Stats {
            report.field("migrate_cached_sockets", self.0.lock().len());
        }
    }
}

pub enum Failure {
    Connecting,
    Writing(io::Error),
    Reading(io::Error),
    /// The target's first error.
    Refused(Vec<u8>),
}

impl Failure {
    /// Whether this is how a link fails that the target closed while it was idle.
    pub fn suggests_stale_link(&self) -> bool {
        matches!(self, Self::Writing(error) | Self::Reading(error)
            if !matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock | ErrorKind::InvalidData))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Connecting => Self::new("IOERR error or timeout connecting to the client"),
            Failure::Writing(_) => Self::new("IOERR error or timeout writing to target instance"),
            Failure::Reading(_) => Self::new("IOERR error or timeout reading to target instance"),
            Failure::Refused(error) => Self::quoting("ERR Target instance replied with error: ", &error, ""),
        }
    }
}

pub type Outcome<T = ()> = std::result::Result<T, Failure>;

impl Link {
    pub fn dial(cx: &ServerContext, target: &Target, timeout: Duration) -> io::Result<Self> {
        let host = str::from_utf8(&target.host).map_err(io::Error::other)?;
        let port = String::from_utf8_lossy(&target.port).parse().map_err(io::Error::other)?;
        let stream = cx.engine.host.dial(&cx.settings, host, port, target.use_tls, timeout)?;
        Ok(Self { stream: BufReader::new(stream), selected_db: 0 })
    }

    /// Logs in and selects the database. Both are answered before any key is sent, so none lands in the wrong place.
    pub fn prepare(&mut self, target: &Target, db: i64, timeout: Duration) -> Outcome {
        self.stream.get_mut().set_timeout(timeout).map_err(Failure::Writing)?;
        if !target.credentials.is_empty() {
            let mut request: Vec<&[u8]> = vec![b"AUTH"];
            request.extend(target.credentials.iter().map(Vec::as_slice));
            self.call(&request)?;
        }
        if self.selected_db != db {
            self.call(&[b"SELECT", db.to_string().as_bytes()])?;
            self.selected_db = db;
        }
        Ok(())
    }

    pub fn send(&mut self, requests: &mut Vec<u8>) -> Outcome {
        self.stream.get_mut().send(requests).map_err(Failure::Writing)?;
        requests.clear();
        Ok(())
    }

    /// Reads one answer. Only `+OK` says that the target has the key, which is deleted here on its word.
    pub fn expect_ok(&mut self) -> Outcome {
        let mut line = Vec::new();
        self.stream.by_ref().take(LONGEST_ANSWER).read_until(b'\n', &mut line).map_err(Failure::Reading)?;
        match &line[..] {
            b"+OK\r\n" => Ok(()),
            [b'-', error @ .., b'\r', b'\n'] => Err(Failure::Refused(error.to_vec())),
            [] => Err(Failure::Reading(ErrorKind::UnexpectedEof.into())),
            _ => Err(Failure::Reading(ErrorKind::InvalidData.into())),
        }
    }

    fn call(&mut self, command: Args) -> Outcome {
        let mut request = Vec::new();
        encode_request(command, &mut request);
        self.send(&mut request)?;
        self.expect_ok()
    }
}
