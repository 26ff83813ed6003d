//! `MIGRATE`: moving keys to another server.
//!
//! The keys' shards stay locked until the target has answered, so that no client finds a key in both places or in
//! neither. Commands on the other shards go on meanwhile.
//!
//! A value goes in the oldest format that holds all of it. A target that cannot read that is offered the others in turn.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ruddle_persist::rdb::{self, Dialect, Payload, Version, WriteOptions};
use ruddle_resp::value::encode_request;
use ruddle_types::{Entry, UnixMs};

use crate::engine::BlockingLink;
use crate::persistence::write_options;
use crate::prelude::*;
use crate::table::keys::{Begin, Find};

const KEY: KeyFlags = RW.union(ACCESS).union(DELETE);
const DEFAULT_TIMEOUT_MS: u64 = 1000;

/// The target adds its own time. Where that overflows, Redis 6.2 answers `OK` and keeps nothing.
const LONGEST_TTL_MS: i64 = i64::MAX - (1 << 43);

/// Requests are sent whenever this many bytes have gathered.
const SEND_BATCH: usize = 64 << 10;

/// The target's answers are single lines. A longer one is not from a server that we can talk to.
const LONGEST_ANSWER: u64 = 4096;

const MOST_KEPT_LINKS: usize = 64;
const KEEP_LINKS_FOR: Duration = Duration::from_secs(10);

pub(crate) fn commands() -> Vec<Spec> {
    vec![
        Spec::new("migrate", -6, WRITE, migrate)
            .key(3, KEY)
            .key_spec(Begin::Keyword("KEYS", -2), Find::Range { last: -1, step: 1, limit: 0 }, KEY | INCOMPLETE)
            .find_keys(|args, visit| {
                let keys = Order::parse(args).map_or(3..4, |order| order.keys);
                keys.for_each(|index| visit(index, KEY));
            })
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .tips("nondeterministic_output")
            .doc(
                "2.6.0",
                "host port key destination-db timeout [COPY] [REPLACE] [<AUTH password|AUTH2 username password>] \
                 [KEYS key ...]",
                "Moves keys to another server.",
            ),
    ]
}

/// The options of a request.
struct Order<'a> {
    /// Where the keys are among the arguments.
    keys: std::ops::Range<usize>,
    copy: bool,
    replace: bool,
    /// The arguments for `AUTH`, if any.
    credentials: Vec<&'a [u8]>,
}

impl<'a> Order<'a> {
    fn parse(args: Args<'a>) -> Result<Self> {
        let mut order = Self { keys: 3..4, copy: false, replace: false, credentials: Vec::new() };
        let mut options = Options(&args[6..]);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"COPY" => order.copy = true,
                b"REPLACE" => order.replace = true,
                b"AUTH" => order.credentials = vec![options.value()?],
                b"AUTH2" => order.credentials = vec![options.value()?, options.value()?],
                b"KEYS" if args[3].is_empty() => {
                    return Ok(Self { keys: args.len() - options.0.len()..args.len(), ..order });
                }
                b"KEYS" => {
                    return Err(Error::new(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(order)
    }
}

/// What a link can be used again for. With the credentials in it, nobody inherits another client's login.
#[derive(Clone, PartialEq, Eq)]
struct Target {
    host: Vec<u8>,
    port: Vec<u8>,
    use_tls: bool,
    credentials: Vec<Vec<u8>>,
}

struct Link {
    stream: BufReader<Box<dyn BlockingLink>>,
    selected_db: i64,
}

/// Idle links, oldest first, kept because a resharding sends many requests to one target.
#[derive(Default)]
pub(crate) struct Targets(Mutex<Vec<(Target, Link, Instant)>>);

impl Targets {
    fn take(&self, target: &Target) -> Option<Link> {
        let mut kept = self.0.lock();
        let place = kept.iter().rposition(|(other, ..)| other == target)?;
        Some(kept.remove(place).1)
    }

    fn keep(&self, target: Target, link: Link) {
        let mut kept = self.0.lock();
        if kept.len() == MOST_KEPT_LINKS {
            kept.remove(0);
        }
        kept.push((target, link, Instant::now()));
    }

    pub fn close_idle(&self) {
        self.0.lock().retain(|(.., last_use)| last_use.elapsed() < KEEP_LINKS_FOR);
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }
}

enum Failure {
    Connecting,
    Writing(io::Error),
    Reading(io::Error),
    /// The target's first error.
    Refused(Vec<u8>),
}

impl Failure {
    /// Whether this is how a link fails that the target closed while it was idle.
    fn suggests_stale_link(&self) -> bool {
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

type Outcome<T = ()> = std::result::Result<T, Failure>;

impl Link {
    fn send(&mut self, requests: &mut Vec<u8>) -> Outcome {
        self.stream.get_mut().send(requests).map_err(Failure::Writing)?;
        requests.clear();
        Ok(())
    }

    /// Reads one answer. Only `+OK` says that the target has the key, which is deleted here on its word.
    fn expect_ok(&mut self) -> Outcome {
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

struct Migration<'a> {
    order: Order<'a>,
    target: Target,
    db: i64,
    timeout: Duration,
    /// Those that exist.
    keys: Vec<&'a [u8]>,
    /// Those that the target has taken.
    arrived: Vec<&'a [u8]>,
}

impl Migration<'_> {
    fn run(&mut self, cx: &Context) -> Outcome {
        if let Some(link) = cx.engine.routing.targets.take(&self.target) {
            match self.use_link(cx, link) {
                Err(failure) if failure.suggests_stale_link() && self.arrived.is_empty() => {}
                outcome => return outcome,
            }
        }
        let link = self.dial(cx).map_err(|error| {
            tracing::debug!("MIGRATE cannot connect: {error}");
            Failure::Connecting
        })?;
        self.use_link(cx, link)
    }

    fn dial(&self, cx: &Context) -> io::Result<Link> {
        let Target { host, port, use_tls, .. } = &self.target;
        let host = str::from_utf8(host).map_err(io::Error::other)?;
        let port = String::from_utf8_lossy(port).parse().map_err(io::Error::other)?;
        let stream = cx.engine.host.dial(&cx.settings, host, port, *use_tls, self.timeout)?;
        Ok(Link { stream: BufReader::new(stream), selected_db: 0 })
    }

    fn use_link(&mut self, cx: &Context, mut link: Link) -> Outcome {
        let outcome = self.prepare(&mut link).and_then(|()| self.transfer(cx, &mut link));
        if matches!(outcome, Ok(()) | Err(Failure::Refused(_))) {
            cx.engine.routing.targets.keep(self.target.clone(), link);
        }
        outcome
    }

    /// These are answered before any key is sent, or one that failed would have the keys land in the wrong place.
    fn prepare(&self, link: &mut Link) -> Outcome {
        link.stream.get_mut().set_timeout(self.timeout).map_err(Failure::Writing)?;
        if !self.order.credentials.is_empty() {
            link.call(&[&[&b"AUTH"[..]], &self.order.credentials[..]].concat())?;
        }
        if link.selected_db != self.db {
            link.call(&[b"SELECT", self.db.to_string().as_bytes()])?;
            link.selected_db = self.db;
        }
        Ok(())
    }

    fn transfer(&mut self, cx: &Context, link: &mut Link) -> Outcome {
        let mut left: Vec<_> =
            self.keys.iter().map(|&key| Offer { key, versions: Vec::new(), refusal: None }).collect();
        for options in formats(write_options(&cx.settings)) {
            for index in self.offer(cx, link, &mut left, options)? {
                left[index].refusal = match link.expect_ok() {
                    Ok(()) => None,
                    Err(Failure::Refused(error)) => Some(error),
                    broken => return broken,
                };
                self.arrived.extend(left[index].refusal.is_none().then_some(left[index].key));
            }
            left.retain(|offer| offer.refusal.is_some());
        }
        left.into_iter().find_map(|offer| offer.refusal).map_or(Ok(()), |error| Err(Failure::Refused(error)))
    }

    /// Sends the keys for which this format is worth a try, and returns their indexes.
    fn offer(&self, cx: &Context, link: &mut Link, offers: &mut [Offer], options: WriteOptions) -> Outcome<Vec<usize>> {
        let restore: &[u8] = if cx.is_clustered { b"RESTORE-ASKING" } else { b"RESTORE" };
        let (mut requests, mut sent) = (Vec::new(), Vec::new());
        for (index, offer) in offers.iter_mut().enumerate().filter(|(_, offer)| offer.may_suit_otherwise()) {
            let entry = cx.db.peek::<Entry>(offer.key).ok().flatten().expect("the key was found under this lock");
            let payload = rdb::dump(entry, options);
            let version = Payload::without_checksum(&payload).expect("Ruddle reads what it writes").version();
            // A common version in Valkey's dialect may leave out what a later Redis would still take.
            let is_premature = offer.refusal.is_some() && version.dialect() != options.dialect;
            if is_premature || offer.versions.contains(&version) {
                continue;
            }
            offer.versions.push(version);
            let left = |deadline: UnixMs| (deadline.0 - cx.db.now_for(entry).0).clamp(1, LONGEST_TTL_MS);
            let ttl = entry.deadline().map_or(0, left).to_string();
            let request = [restore, offer.key, ttl.as_bytes(), &payload, b"REPLACE"];
            encode_request(&request[..4 + usize::from(self.order.replace)], &mut requests);
            sent.push(index);
            if requests.len() >= SEND_BATCH {
                link.send(&mut requests)?;
            }
        }
        if !requests.is_empty() {
            link.send(&mut requests)?;
        }
        Ok(sent)
    }
}

/// A key on its way to the target.
struct Offer<'a> {
    key: &'a [u8],
    /// Those in which it has been sent.
    versions: Vec<Version>,
    refusal: Option<Vec<u8>>,
}

impl Offer<'_> {
    fn may_suit_otherwise(&self) -> bool {
        let is_about_format = |error: &Vec<u8>| error.starts_with(b"ERR DUMP payload version");
        self.refusal.as_ref().is_none_or(is_about_format) && !self.versions.contains(&Version::REDIS_6_2)
    }
}

/// The configured format, and then all from the one that leaves out least.
fn formats(configured: WriteOptions) -> impl Iterator<Item = WriteOptions> {
    let latest = WriteOptions { compress: configured.compress, ..WriteOptions::default() };
    let older = [Version::REDIS_8_6, Version::COMMON, Version::REDIS_7_0, Version::REDIS_6_2];
    let newer = [configured, latest, WriteOptions { dialect: Dialect::Valkey, ..latest }];
    newer.into_iter().chain(older.map(|newest| latest.for_older_redis(newest)))
}

fn migrate(cx: &mut Context, args: Args) -> Result {
    let order = Order::parse(args)?;
    let timeout_ms = u64::try_from(args[5].integer()?).ok().filter(|&ms| ms > 0).unwrap_or(DEFAULT_TIMEOUT_MS);
    let db = args[4].integer()?;
    let mut keys = args[order.keys.clone()].to_vec();
    keys.retain(|key| matches!(cx.db.read::<Entry>(key), Ok(Some(_))));
    if keys.is_empty() {
        cx.reply.simple("NOKEY");
        return Ok(());
    }
    let credentials = order.credentials.iter().map(|word| word.to_vec()).collect();
    let target = Target { host: args[1].into(), port: args[2].into(), use_tls: cx.settings.tls_cluster, credentials };
    // The system's timers take no more than this, which is still 24 days.
    let timeout = Duration::from_millis(timeout_ms.min(i32::MAX as u64));
    let mut migration = Migration { order, target, db, timeout, keys, arrived: Vec::new() };
    let outcome = cx.engine.keyspace.run_blocking(|| migration.run(cx));
    if !migration.order.copy {
        migration.arrived.retain(|key| cx.db.delete(key));
        if !migration.arrived.is_empty() {
            cx.db.log_as(&[&[&b"DEL"[..]], &migration.arrived[..]].concat());
        }
    }
    outcome?;
    cx.reply.ok();
    Ok(())
}
